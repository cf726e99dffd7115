"""Each regression loss, with weights, an offset and an intercept, compared with CVXPY."""

import cvxpy as cp
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import proxjax as px
from tests.oracles import make_regression_data

N, P, K = 30, 8, 3
Y, X = make_regression_data(n=N, p=P, noise=1.0)
RNG = np.random.default_rng(1)
WEIGHTS = np.arange(N) % 4
GROUPS = np.array([0, 1, 0, 2, 2, 1, 3, 0])
LABELS = np.digitize(Y, [-1, 1])


def build_multinomial_expression(y, eta, w):
    return w @ (cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(np.eye(K)[y], eta), axis=1))


# The class, y, the shape of one sample's η, and the loss in cvxpy.
FAMILIES = {
    "least squares": (px.LeastSquaresLoss, Y, (), lambda y, eta, w: w @ cp.square(y - eta) / 2),
    "responses": (
        px.LeastSquaresLoss,
        Y[:, None] * [1, -0.5, 0] + RNG.standard_normal((N, K)),
        (K,),
        lambda y, eta, w: cp.sum(w @ cp.square(y - eta)) / 2,
    ),
    "logistic": (px.LogisticLoss, 1 * (Y > 0.5), (), lambda y, eta, w: w @ (cp.logistic(eta) - cp.multiply(y, eta))),
    "multinomial": (px.MultinomialLoss, LABELS, (K,), build_multinomial_expression),
    "poisson": (
        px.PoissonLoss,
        RNG.poisson(np.exp(Y / 2)),
        (),
        lambda y, eta, w: w @ (cp.exp(eta) - cp.multiply(y, eta)),
    ),
    "huber": (px.HuberLoss, Y + 4, (), lambda y, eta, w: w @ cp.huber(y - eta, 1.0) / 2),
    "square root": (px.SqrtLeastSquaresLoss, Y, (), lambda y, eta, w: cp.norm(cp.multiply(np.sqrt(w), y - eta))),
}
parametrize_families = pytest.mark.parametrize("family", FAMILIES)


def make_penalty(kind, lam, x):
    if kind == "entries":
        return px.NormL1(lam), lam * cp.sum(cp.abs(x))
    if x.ndim == 2:
        return px.RowNormL2(lam), lam * cp.sum(cp.norm(x, axis=1))
    return px.GroupNormL2(lam, GROUPS), lam * sum(cp.norm(x[label == GROUPS]) for label in range(4))


def make_offset(block_shape):
    return 0.3 * np.random.default_rng(2).standard_normal((N, *block_shape))


@jax.jit
def evaluate_loss(f, x):
    return *f.value_and_grad(x), f.intercept(x)


@parametrize_families
@pytest.mark.parametrize("kind", ["entries", "blocks"])
def test_glm_solution_matches_cvxpy(family, kind):
    make_loss, y, block_shape, build_expression = FAMILIES[family]
    f = make_loss(y, X, weights=WEIGHTS, offset=make_offset(block_shape), fit_intercept=True)
    x = cp.Variable((P, *block_shape))
    intercept = cp.Variable((1, *block_shape))
    lam = 0.4 * np.abs(evaluate_loss(f, np.zeros(x.shape))[1]).max()
    g, penalty_expression = make_penalty(kind, lam, x)
    row_mask = WEIGHTS > 0
    eta = X @ x + make_offset(block_shape) + np.ones((N, 1)) @ intercept
    objective = build_expression(y[row_mask], eta[row_mask], WEIGHTS[row_mask]) + penalty_expression
    optimum = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)

    solver = px.working_set if kind == "entries" else px.fista
    solution = solver(f, g, tol=1e-9)
    assert solution.objective == pytest.approx(optimum, rel=1e-7)
    assert 0 < np.count_nonzero(solution.x) < x.size
    assert_allclose(solution.x, x.value, atol=1e-3)
    expected = intercept.value[0] - (intercept.value.mean() if family == "multinomial" else 0)
    assert_allclose(evaluate_loss(f, np.asarray(solution.x))[2], expected, atol=1e-3)


@parametrize_families
def test_glm_gradient_matches_differences(family):
    make_loss, y, block_shape, _ = FAMILIES[family]
    f = make_loss(y, X, weights=WEIGHTS, offset=make_offset(block_shape), fit_intercept=True)
    for x, direction in 0.3 * np.random.default_rng(3).standard_normal((5, 2, P, *block_shape)):
        difference = (evaluate_loss(f, x + 1e-6 * direction)[0] - evaluate_loss(f, x - 1e-6 * direction)[0]) / 2e-6
        assert np.vdot(evaluate_loss(f, x)[1], direction) == pytest.approx(float(difference), rel=1e-6, abs=1e-6)


@parametrize_families
def test_glm_integer_weights_match_repeated_rows(family):
    make_loss, y, block_shape, _ = FAMILIES[family]
    row_indices = np.repeat(np.arange(N), WEIGHTS)
    offset = make_offset(block_shape)
    X_with_outliers = np.where(WEIGHTS[:, None] == 0, 1e4 * X, X)
    x = 0.3 * np.random.default_rng(3).standard_normal((P, *block_shape))
    weighted = evaluate_loss(make_loss(y, X_with_outliers, weights=WEIGHTS, offset=offset, fit_intercept=True), x)
    repeated_loss = make_loss(y[row_indices], X[row_indices], offset=offset[row_indices], fit_intercept=True)
    repeated = evaluate_loss(repeated_loss, x)
    for actual, expected in zip(weighted, repeated, strict=True):
        assert_allclose(actual, expected, rtol=1e-8, atol=1e-10)


def test_glm_intercept_is_zero_without_fit_intercept():
    value, _, intercept = evaluate_loss(px.HuberLoss([3.0, 0.25], np.eye(2), delta=0.5), np.zeros(2))
    assert (value, intercept) == (0.5 * (3 - 0.25) + 0.25**2 / 2, 0)


@pytest.mark.parametrize("family", ["logistic", "multinomial"])
def test_classification_loss_is_finite_at_large_margins(family):
    make_loss, y, block_shape, _ = FAMILIES[family]
    f = make_loss(y, X, weights=WEIGHTS, offset=make_offset(block_shape), fit_intercept=True)
    x = 1e3 * np.random.default_rng(4).standard_normal((P, *block_shape))
    assert all(np.isfinite(output).all() for output in evaluate_loss(f, x))


def test_glm_lipschitz_is_tight_upper_bound():
    centered = np.sqrt(WEIGHTS)[:, None] * (X - np.average(X, axis=0, weights=WEIGHTS))
    f = px.LogisticLoss(Y > 0, X, weights=WEIGHTS, fit_intercept=True)
    assert 1 <= f.lipschitz() / (np.linalg.norm(centered, 2) ** 2 / 4) <= 1.05
    with pytest.raises(NotImplementedError, match="no Lipschitz constant"):
        px.PoissonLoss(Y**2, X).lipschitz()


@pytest.mark.parametrize("S", [[5, 0, 2], np.array([7]), range(3), np.arange(P) % 3 == 0])
def test_glm_restrict_keeps_column_order(S):
    columns = X[:, np.asarray(S)]
    x = np.arange(1.0, columns.shape[1] + 1)
    assert_allclose(evaluate_loss(px.LeastSquaresLoss(Y, X).restrict(S), x)[1], columns.T @ (columns @ x - Y))


@pytest.mark.parametrize(
    ("S", "error"), [([P], IndexError), ([-1], IndexError), ([1, 1], ValueError), ([0.5], ValueError)]
)
def test_glm_restrict_raises_on_invalid_indices(S, error):
    with pytest.raises(error, match=r"^S "):
        px.LeastSquaresLoss(Y, X).restrict(S)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: px.LogisticLoss(np.sign(Y), X), "y must be 0 or 1, but -1"),
        (lambda: px.LogisticLoss(np.ones(N), X, fit_intercept=True), "no sample of class 0"),
        (lambda: px.LogisticLoss(Y > 0, X, weights=Y <= 0, fit_intercept=True), "no sample of class 1"),
        (lambda: px.MultinomialLoss(LABELS - 1, X), "labels 0"),
        (lambda: px.MultinomialLoss(LABELS / 2, X), "labels 0"),
        (lambda: px.MultinomialLoss(2 * LABELS, X, fit_intercept=True), "no sample of class 1"),
        (lambda: px.MultinomialLoss(np.ones((N, K)), X), "one-hot in every row"),
        (lambda: px.MultinomialLoss(LABELS[:, None], X), r"vector of labels.*\(30, 1\)"),
        (lambda: px.PoissonLoss(Y, X), "y must be non-negative"),
        (lambda: px.PoissonLoss(0 * LABELS, X, fit_intercept=True), "zero in every sample"),
        (lambda: px.HuberLoss(Y, X, delta=0), "delta must be finite and positive"),
    ],
)
def test_glm_raises_on_invalid_response(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.filterwarnings("ignore::proxjax.ConvergenceWarning")
@pytest.mark.parametrize("solver", [px.fista, px.working_set])
@pytest.mark.parametrize("seed", [0, 1, 11])
def test_sqrt_least_squares_converges_unless_solution_interpolates(solver, seed):
    y, X = make_regression_data(seed)
    x = cp.Variable(60)
    lam = cp.Parameter(nonneg=True)
    problem = cp.Problem(cp.Minimize(cp.norm(y - X @ x) + lam * cp.norm1(x)))
    interpolates = []
    for lam_ratio in (0.8, 0.5, 0.3, 0.25, 0.2, 0.18, 0.05):
        lam.value = lam_ratio * np.abs(X.T @ y).max() / np.linalg.norm(y)
        optimum = problem.solve(cp.CLARABEL)
        solution = solver(px.SqrtLeastSquaresLoss(y, X), px.NormL1(lam.value))
        interpolates.append(np.linalg.norm(y - X @ x.value) < 1e-5)
        assert solution.converged or interpolates[-1], (lam_ratio, solution.status)
        assert not solution.converged or solution.objective == pytest.approx(optimum, rel=1e-6)
    assert set(interpolates) == {False, True}


def test_multinomial_avoids_cancellation_near_certain_class():
    f = px.MultinomialLoss(np.array([[1, 0, 0]]), [[1.0]])
    x = np.array([[40.0, 0.0, 0.0]])
    assert_allclose(f(x), 2 * np.exp(-40), rtol=1e-12)
    assert_allclose(f.grad(x), np.exp(-40) * np.array([[-2, 1, 1]]), rtol=1e-12)
