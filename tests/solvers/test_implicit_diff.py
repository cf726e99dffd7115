"""Implicit differentiation, compared with the lasso's closed form and with central differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import Lasso

import proxjax as px
from tests.differences import TOL, assert_gradient, project_to_scalar

rng = np.random.default_rng(0)
X = rng.standard_normal((30, 12))
y = X[:, :3] @ [2, -1, 1] + 0.5 * rng.standard_normal(30)
WEIGHTS = rng.uniform(0.5, 1.5, 12)
SAMPLE_WEIGHTS = rng.uniform(0.5, 1.5, 30)
OFFSET = rng.normal(0, 0.1, 30)
Sx = np.cov(X[:15, :5].T)
Sy = np.cov(X[15:, :5].T)
LAM = 2.0


def solve_reference_lasso(lam, y=y, X=X):
    """Return scikit-learn's solution x, and the matrices dx/dλ and dx/dy that its support and signs imply."""
    x = Lasso(lam / len(y), fit_intercept=False, tol=1e-13, max_iter=10**5).fit(X, y).coef_
    active = np.ix_(x != 0, x != 0)
    inverse = np.zeros((len(x), len(x)))
    inverse[active] = np.linalg.inv((X.T @ X)[active])
    return x, -inverse @ np.sign(x), inverse @ X.T


def get_differentiable_outputs(solution):
    x = solution.x
    values = x.values if isinstance(x, px.SymmetricSparseIterate) else x
    return values, solution.objective


@pytest.mark.parametrize(
    ("solver", "mode"), [(px.fista, jax.jacfwd), (px.working_set, jax.jacfwd), (px.solve, jax.jacrev)]
)
def test_jacobian_matches_closed_form_from_any_initial_point(solver, mode):
    def fit(lam, y, x0):
        solution = solver(px.LeastSquaresLoss(y, X), px.NormL1(lam), x0, tol=TOL)
        return get_differentiable_outputs(solution), solution.n_iter

    jacobians = jax.jit(mode(fit, (0, 1, 2), has_aux=True))
    for lam in (LAM, 1e-9, 1e3):
        x, dx_dlam, dx_dy = solve_reference_lasso(lam)
        for x0 in (np.ones(12), x):
            (x_jacobians, objective_jacobians), n_iter = jacobians(lam, y, x0)
            expected = (dx_dlam, dx_dy, np.zeros((12, 12)), np.abs(x).sum(), y - X @ x, np.zeros(12))
            for actual, expected_jacobian in zip((*x_jacobians, *objective_jacobians), expected, strict=True):
                np.testing.assert_allclose(actual, expected_jacobian, atol=1e-8)
    assert n_iter <= 8


def test_grad_without_jit_matches_closed_form():
    actual = jax.grad(lambda lam: px.solve(px.LeastSquaresLoss(y, X), px.NormL1(lam)).x.sum())(LAM)
    np.testing.assert_allclose(actual, solve_reference_lasso(LAM)[1].sum(), rtol=1e-8)


def test_grad_stays_float32_for_any_cotangent_scale():
    f = px.LeastSquaresLoss(np.float32(y), np.float32(X))
    gradient = jax.jit(jax.grad(lambda lam, scale: scale * px.fista(f, px.NormL1(lam)).x.sum()))
    for scale in np.float32([1, 1e-25, 1e25]):
        actual = gradient(np.float32(LAM), scale)
        assert actual.dtype == np.float32
        np.testing.assert_allclose(actual / scale, solve_reference_lasso(LAM)[1].sum(), rtol=1e-3)


def test_grad_matches_closed_form_at_each_capacity_and_fallback():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((400, 600))
    y = rng.standard_normal(400)

    def fit(lam, y, X):
        return project_to_scalar(px.working_set(px.LeastSquaresLoss(y, X), px.NormL1(lam), tol=1e-9).x)

    gradient = jax.jit(jax.grad(fit, (0, 1)))
    projection = jax.grad(project_to_scalar)(np.zeros(600))
    for lam, (min_support_size, max_support_size) in {45.0: (1, 50), 25.0: (65, 200), 6.0: (257, 400)}.items():
        x, *expected = solve_reference_lasso(lam, y, X)
        assert min_support_size <= np.count_nonzero(x) <= max_support_size
        for actual, jacobian in zip(gradient(lam, y, X), expected, strict=True):
            np.testing.assert_allclose(actual, projection @ jacobian, rtol=1e-6, atol=1e-8)


def test_jacobian_with_max_support_matches_closed_form():
    def fit(lam):
        return px.working_set(px.LeastSquaresLoss(y, X), px.NormL1(lam), max_support=6).x

    np.testing.assert_allclose(jax.jit(jax.jacrev(fit))(5.0), solve_reference_lasso(5.0)[1], atol=1e-9)


@pytest.mark.parametrize(
    ("loss", "response", "solver"),
    [
        (px.LeastSquaresLoss, y + 3, px.solve),
        (px.LogisticLoss, y > 0, px.solve),
        (px.PoissonLoss, np.exp(y / 3), px.fista),
    ],
)
def test_grad_glm_with_intercept_matches_differences(loss, response, solver):
    def fit(X, sample_weights, offset, lam, weights, y=response):
        f = loss(y, X, weights=sample_weights, offset=offset, fit_intercept=True)
        solution = solver(f, px.NormL1(lam, weights), tol=TOL)
        return get_differentiable_outputs(solution), f.intercept(solution.x)

    weights = np.r_[0, np.inf, WEIGHTS[2:]]
    arrays = {"X": X, "sample_weights": SAMPLE_WEIGHTS, "offset": OFFSET, "lam": 1.0, "weights": weights}
    assert_gradient(fit, arrays if response.dtype == bool else arrays | {"y": response})


def test_grad_multinomial_with_intercept_matches_differences():
    def fit(X, lam):
        f = px.MultinomialLoss(np.digitize(y, [-1, 1]), X, fit_intercept=True)
        return get_differentiable_outputs(px.solve(f, px.NormL1(lam), tol=TOL))

    assert_gradient(fit, {"X": X, "lam": 1.0})


def test_jacobian_sparse_design_matches_closed_form():
    def fit(y):
        return px.solve(px.LeastSquaresLoss(y, scipy.sparse.csr_array(X * (X > 0))), px.NormL1(LAM)).x

    _, _, dx_dy = solve_reference_lasso(LAM, X=X * (X > 0))
    np.testing.assert_allclose(jax.jit(jax.jacrev(fit))(y), dx_dy, atol=1e-8)


def test_grad_pytree_variable_matches_differences():
    def compute_loss(x, y, X):
        return jnp.sum(jnp.logaddexp(0, -y * (X[:, :4] @ x["a"] + X[:, 4:] @ x["b"][0] + x["b"][1])))

    def fit(y, X, lam_a, lam_b):
        x0 = {"a": np.zeros(4), "b": (np.zeros(8), 0.0)}
        g = {"a": px.NormL1(lam_a), "b": px.NormL1(lam_b)}
        return get_differentiable_outputs(px.solve(px.SmoothLoss(compute_loss, y, X), g, x0, tol=TOL))

    assert_gradient(fit, {"y": y, "X": X, "lam_a": 1.0, "lam_b": 0.3})


def make_dtrace_fit(solver):
    def fit(Sx, Sy, lam, weights):
        solution = solver(px.DTraceLoss(Sx, Sy), px.NormL1(lam, weights), tol=TOL)
        return get_differentiable_outputs(solution)

    return fit


@pytest.mark.parametrize(("solver", "lam"), [(px.fista, 0.2), (px.working_set, 0.5)])
def test_grad_dtrace_matches_differences(solver, lam):
    arrays = {"Sx": Sx, "Sy": Sy, "weights": np.outer(WEIGHTS[:5], WEIGHTS[:5])}
    assert_gradient(make_dtrace_fit(solver), arrays | {"lam": lam}, symmetric=arrays)


@pytest.mark.parametrize("solver", [px.fista, px.working_set])
def test_jacfwd_matches_jacrev_on_symmetric_arguments(solver):
    arguments = (Sx, Sy, 0.5, np.ones((5, 5)))
    modes = (jax.jit(mode(make_dtrace_fit(solver), (0, 3)))(*arguments) for mode in (jax.jacfwd, jax.jacrev))
    for forward, reverse in zip(*map(jax.tree.leaves, modes), strict=True):
        np.testing.assert_allclose(forward, reverse, atol=1e-8, equal_nan=False)


@pytest.mark.parametrize(
    ("loss", "arrays"),
    [
        (px.KronQuadratic, {"A": Sx, "B": Sy[:4, :4], "C": X[:5, :4]}),
        (px.QuadraticFunction, {"A": Sx, "b": y[:5]}),
        (px.LogDetLoss, {"S": Sx}),
        (px.DTraceLoss.from_factors, {"Zx": X[:15, :5] / 4, "Zy": X[15:, :5] / 4, "ridge": 0.1}),
    ],
)
def test_grad_matrix_loss_matches_differences(loss, arrays):
    def fit(lam, **arrays):
        return get_differentiable_outputs(px.solve(loss(**arrays), px.NormL1(lam), tol=TOL))

    assert_gradient(fit, arrays | {"lam": 0.25}, symmetric=("A", "B", "S"))


@pytest.mark.parametrize("solver", [px.fista, px.working_set])
def test_hessian_matches_gradient_differences(solver):
    def compute_validation_loss(theta):
        f = px.LogisticLoss(y > 0, X * theta[1], weights=SAMPLE_WEIGHTS ** theta[2], fit_intercept=True)
        return project_to_scalar(get_differentiable_outputs(solver(f, px.NormL1(theta[0]), tol=TOL)))

    # This is `jax.hessian`, with the gradient kept so that the differences need no second compilation.
    hessian_and_grad = jax.jit(jax.jacfwd(lambda theta: (jax.grad(compute_validation_loss)(theta),) * 2, has_aux=True))
    differences = [(hessian_and_grad(1 + h)[1] - hessian_and_grad(1 - h)[1]) / 2e-5 for h in 1e-5 * np.eye(3)]
    np.testing.assert_allclose(hessian_and_grad(np.ones(3))[0], differences, rtol=1e-5, equal_nan=False)


def test_hessian_of_path_matches_closed_form():
    def sum_objectives(lams):
        return px.solve_path(px.LeastSquaresLoss(y, X), px.NormL1(), lams, tol=TOL).objective.sum()

    lams = np.array([LAM, 20, 0.5])
    expected = [np.sign(x) @ dx_dlam for x, dx_dlam, _ in map(solve_reference_lasso, lams)]
    np.testing.assert_allclose(jax.jit(jax.hessian(sum_objectives))(lams), np.diag(expected), atol=1e-9)


@pytest.mark.parametrize("weights", [WEIGHTS, np.r_[0, WEIGHTS[1:]]], ids=["penalized", "one-unpenalized"])
def test_grad_path_includes_default_grid(weights):
    def fit(y, X):
        path = px.solve_path(px.LeastSquaresLoss(y, X), px.NormL1(weights=weights), tol=TOL, n_lams=10)
        return get_differentiable_outputs(path), path.lams

    assert_gradient(fit, {"y": y, "X": X})


def test_grad_symmetric_path_matches_differences():
    def fit(Sx, lams):
        return get_differentiable_outputs(px.solve_path(px.DTraceLoss(Sx, Sy), px.NormL1(), lams, tol=TOL))

    assert_gradient(fit, {"Sx": Sx, "lams": [0.2, 0.5, 0.05]}, symmetric=["Sx"])


@pytest.mark.parametrize("mode", [jax.jacfwd, jax.jacrev])
def test_jacobian_is_nan_unless_converged(mode):
    def fit(y, X, lam, max_iter):
        solution = px.solve(px.LeastSquaresLoss(y, X), px.NormL1(lam), max_iter=max_iter)
        return get_differentiable_outputs(solution), solution.status

    jacobians = jax.jit(mode(fit, (0, 2), has_aux=True))
    for arguments, status in [((y, X, LAM, 1), px.Status.MAX_ITER), ((y * np.nan, X, LAM, 999), px.Status.NOT_FINITE)]:
        actual, actual_status = jacobians(*arguments)
        assert actual_status == status
        assert all(np.isnan(leaf).all() for leaf in jax.tree.leaves(actual))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jacobians(y, X, LAM, 999)))


@pytest.mark.parametrize("solver", [px.fista, px.working_set])
def test_jacobian_is_invariant_to_column_scales(solver):
    scales = np.logspace(-3, 3, 12)

    def fit(lam):
        return solver(px.LeastSquaresLoss(y, X * scales), px.NormL1(lam, scales), tol=TOL).x * scales

    np.testing.assert_allclose(jax.jit(jax.jacrev(fit))(LAM), solve_reference_lasso(LAM)[1], atol=1e-9)


def test_jacobian_includes_unpenalized_zero_coordinate():
    def fit(y):
        return px.working_set(px.LeastSquaresLoss(y, np.eye(3)), px.NormL1(1.0, [0, 1, 1])).x

    np.testing.assert_allclose(jax.jit(jax.jacrev(fit))(np.array([0.0, 0.0, 3.0])), np.diag([1, 0, 1]), atol=1e-12)


def test_jacobian_in_zero_sample_weight_matches_closed_form():
    def fit(weights):
        return px.fista(px.LeastSquaresLoss(y, X, weights=weights), px.NormL1(LAM), tol=TOL).x

    x, _, dx_dy = solve_reference_lasso(LAM, y[1:], X[1:])
    expected = dx_dy @ dx_dy.T @ X[0] * (y[0] - X[0] @ x)
    np.testing.assert_allclose(jax.jit(jax.jacfwd(fit))(np.r_[0, np.ones(29)])[:, 0], expected, atol=1e-9)


def test_grad_smooth_loss_supports_traced_closure():
    def fit(lam, target):
        f = px.SmoothLoss(lambda x, scale: scale * jnp.sum((x - target) ** 2), 0.5)
        return px.solve(f, px.NormL1(lam), np.array([2.0]), tol=TOL).x[0]

    assert jax.grad(jax.jit(fit), (0, 1))(1.0, 3.0) == pytest.approx((-1, 1))
    assert jax.grad(fit, 1)(1.0, 3.0) == pytest.approx(1)
    targets = jnp.array([3, -4, 5])
    assert jax.grad(lambda lam: jax.lax.map(lambda t: fit(lam, t), targets).sum())(1.0) == pytest.approx(-1)


def test_grad_raises_only_on_tangent_in_class_closure():
    def fit(target):
        class Distance(px.Loss):
            def value(self, x):
                return jnp.sum((x - target) ** 2) / 2

        return px.solve(Distance(), px.NormL1(1.0), np.array([2.0])).x[0]

    for derivative in jax.jacfwd, jax.grad:
        with pytest.raises(TypeError, match="closes over"):
            derivative(fit)(3.0)
    assert jax.jit(jax.grad(jax.jit(lambda scale: scale * fit(3.0))))(1.0) == pytest.approx(2.0)


def test_grad_with_duplicate_columns_exists_only_for_their_sum():
    X_duplicated = np.c_[X[:, :1], X[:, :-1]]

    def fit(lam, projection):
        return px.fista(px.LeastSquaresLoss(y, X_duplicated), px.NormL1(lam)).x @ projection

    gradient = jax.jit(jax.grad(fit))
    _, dx_dlam, _ = solve_reference_lasso(LAM, X=X[:, :-1])
    np.testing.assert_allclose(gradient(LAM, np.ones(12)), dx_dlam.sum(), rtol=1e-7)
    assert np.isnan(gradient(LAM, np.eye(12)[0]))


def test_grad_memory_is_independent_of_max_iter():
    def get_temp_bytes(max_iter):
        def fit(y):
            return px.fista(px.LeastSquaresLoss(y, X), px.NormL1(LAM), max_iter=max_iter).x.sum()

        return jax.jit(jax.grad(fit)).lower(y).compile().memory_analysis().temp_size_in_bytes

    assert get_temp_bytes(10**8) == get_temp_bytes(100) < 10 * X.nbytes
