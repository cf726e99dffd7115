"""The fixed points of the optax transformations, and their input validation."""

import pickle

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.linear_model import Lasso

import proxjax as px
from proxjax.optax import apply_prox, fista, fista_params, proximal_adam, proximal_sgd
from tests.training import LAM, LEARNING_RATE, X, compute_loss, solve_reference_lasso, train, y

METHODS = {
    "apply_prox": lambda g: optax.chain(optax.sgd(LEARNING_RATE), apply_prox(g, LEARNING_RATE)),
    "sgd": lambda g: proximal_sgd(LEARNING_RATE, g),
    "momentum": lambda g: proximal_sgd(LEARNING_RATE, g, momentum=0.9),
    "adam": lambda g: proximal_adam(0.01, g),
    "fista": lambda g: fista(LEARNING_RATE, g),
}
parametrize_methods = pytest.mark.parametrize("method", METHODS)


def get_solution(method, params, state):
    return fista_params(state) if method == "fista" else params


@parametrize_methods
def test_fixed_point_matches_sklearn_lasso(method):
    x = get_solution(method, *train(METHODS[method](px.NormL1(LAM)), compute_loss, jnp.ones(12)))
    np.testing.assert_allclose(x, solve_reference_lasso(), atol=1e-9)
    np.testing.assert_array_equal(x == 0, solve_reference_lasso() == 0)
    assert 0 < np.count_nonzero(x) < 12


@parametrize_methods
def test_minimizer_is_fixed_point(method):
    params, _ = train(METHODS[method](px.NormL1(LAM)), compute_loss, jnp.asarray(solve_reference_lasso()), step_count=3)
    np.testing.assert_allclose(params, solve_reference_lasso(), atol=1e-10)


@parametrize_methods
def test_fixed_point_matches_cvxpy_group_lasso(method):
    groups = np.array([0, 1, 2, 3, 0, 1, 2, 3, 3, 3, 4, 4])
    beta = cp.Variable(12)
    penalty = sum(cp.norm2(beta[groups == k]) for k in range(5))
    cp.Problem(cp.Minimize(cp.sum_squares(y - X @ beta) / 2 + 2 * LAM * penalty)).solve(cp.CLARABEL)
    x = np.asarray(
        get_solution(method, *train(METHODS[method](px.GroupNormL2(2 * LAM, groups)), compute_loss, jnp.ones(12)))
    )
    np.testing.assert_allclose(x, beta.value, atol=1e-4)
    np.testing.assert_array_equal(x == 0, np.abs(beta.value) < 1e-6)
    norms = np.sqrt(np.bincount(groups, x**2))[groups]
    np.testing.assert_allclose((X.T @ (y - X @ x))[x != 0], 2 * LAM * x[x != 0] / norms[x != 0], atol=1e-7)


@pytest.mark.parametrize(
    ("g", "shape", "build_constraints"),
    [
        (px.IndBallL1(2.0), (12,), lambda x: [cp.norm1(x) <= 2]),
        (px.IndBallL2(1.0), (12,), lambda x: [cp.norm2(x) <= 1]),
        (px.IndSimplex(2.0), (12,), lambda x: [x >= 0, cp.sum(x) == 2]),
        (px.IndPSD(), (3, 3), lambda x: [x == x.T, x >> 0]),
    ],
    ids=["IndBallL1", "IndBallL2", "IndSimplex", "IndPSD"],
)
def test_proximal_adam_with_warmup_matches_cvxpy_under_constraint(g, shape, build_constraints):
    variable = cp.Variable(shape)
    design = X[:, : variable.size]
    objective = cp.sum_squares(y - design @ cp.vec(variable, order="C")) / 2
    cp.Problem(cp.Minimize(objective), build_constraints(variable)).solve(cp.CLARABEL)
    optimizer = proximal_adam(optax.linear_schedule(0, 0.01, 10), g)
    x, _ = train(optimizer, lambda x: jnp.sum((y - design @ x.ravel()) ** 2) / 2, jnp.ones(shape), step_count=3000)
    np.testing.assert_allclose(x, variable.value, atol=1e-4)


def test_proximal_adam_satisfies_kkt_with_custom_nonseparable_penalty():
    class Norm(px.Penalty):
        def prox(self, v, step):
            return v * jnp.maximum(1 - step * LAM / jnp.linalg.norm(v), 0)

    x, _ = train(proximal_adam(0.01, Norm()), compute_loss, jnp.ones(12))
    np.testing.assert_allclose(X.T @ (y - X @ x), LAM * x / np.linalg.norm(x), atol=1e-8)


@pytest.mark.parametrize(
    ("optimizer_under_test", "reference_optimizer"),
    [
        (proximal_sgd(LEARNING_RATE, px.NormL1(0), momentum=0.8), optax.sgd(LEARNING_RATE, momentum=0.8)),
        (proximal_adam(0.05, px.NormL1(0), 0.8, 0.9, 1e-3), optax.adam(0.05, 0.8, 0.9, 1e-3)),
    ],
)
def test_zero_penalty_matches_optax(optimizer_under_test, reference_optimizer):
    np.testing.assert_allclose(
        *(
            train(optimizer, compute_loss, jnp.ones(12), step_count=20)[0]
            for optimizer in (optimizer_under_test, reference_optimizer)
        ),
        atol=1e-12,
    )


def test_fista_converges_faster_than_proximal_sgd():
    design = X + 3 * X[:, :1]
    expected = Lasso(LAM / len(y), fit_intercept=False, tol=1e-14, max_iter=10**5).fit(design, y).coef_
    f = px.LeastSquaresLoss(y, design)
    rate = np.linalg.norm(design, 2) ** -2
    plain, _ = train(proximal_sgd(rate, px.NormL1(LAM)), f, jnp.zeros(12), step_count=500)
    _, state = train(fista(rate, px.NormL1(LAM)), f, jnp.zeros(12), step_count=500)
    assert np.abs(fista_params(state) - expected).max() < 1e-8 < 1e-3 < np.abs(plain - expected).max()


@pytest.mark.parametrize("dtype", [jnp.float64, jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("transform", [lambda step: step, jax.jit], ids=["eager", "jit"])
def test_proximal_sgd_satisfies_bounds_exactly(dtype, transform):
    params, grads = jnp.asarray(np.random.default_rng(0).standard_normal((2, 2000)), dtype)
    optimizer = proximal_sgd(1.0, px.IndBox(0.1, 0.3))
    new = transform(lambda p, u: optax.apply_updates(p, optimizer.update(u, optimizer.init(p), p)[0]))(params, grads)
    target = jnp.clip(params - grads, 0.1, 0.3)
    assert (params + (target - params) > 0.3).any(), "The plain update would pass this test too."
    assert ((new >= 0.1) & (new <= 0.3)).all()
    np.testing.assert_allclose(np.float64(new), np.float64(target), atol=8 * float(jnp.finfo(dtype).eps))


@parametrize_methods
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_update_preserves_low_precision_dtype_and_zeros(method, dtype):
    optimizer = METHODS[method](px.NormL1(np.float64(1e3)))
    params = jnp.linspace(-1, 1, 12, dtype=dtype)
    x = get_solution(method, *train(optimizer, lambda x: jnp.sum(x**2), params, step_count=5))
    assert x.dtype == dtype and not x.any()


@parametrize_methods
def test_update_propagates_nan(method):
    optimizer = METHODS[method](px.NormL1(LAM))
    params = jnp.zeros(12)
    assert np.isnan(optimizer.update(params + jnp.nan, optimizer.init(params), params)[0]).all()


def test_proximal_sgd_unrolled_derivative_matches_closed_form():
    def fit(lam):
        return train(proximal_sgd(LEARNING_RATE, px.NormL1(lam)), compute_loss, jnp.zeros(12), step_count=500)[0]

    active = solve_reference_lasso() != 0
    expected = -np.linalg.solve(X[:, active].T @ X[:, active], np.sign(solve_reference_lasso()[active]))
    np.testing.assert_allclose(jax.jacrev(fit)(LAM)[active], expected, atol=1e-10)


def test_fista_allows_donating_params_and_state():
    optimizer = fista(1.0, px.NormL1(1.0))
    params = jnp.array([3.0, 0.5])
    step = jax.jit(lambda params, state: optimizer.update(0 * params, state, params), donate_argnums=(0, 1))
    np.testing.assert_array_equal(fista_params(step(params, optimizer.init(params))[1]), [2, 0])


@parametrize_methods
def test_init_raises_on_symmetric_iterate(method):
    with pytest.raises(TypeError, match=r"D\.to_dense\(\)"):
        METHODS[method](px.NormL1(1.0)).init({"delta": px.SymmetricSparseIterate.zeros(3)})


def test_fista_satisfies_kkt_on_dense_symmetric_matrix():
    Sx = np.cov(X[:20, :4].T)
    Sy = np.cov(X[20:, :4].T)
    f = px.DTraceLoss(Sx, Sy)
    g = px.NormL1(0.2)
    _, state = train(fista(1 / f.lipschitz(), g), lambda M: f((M + M.T) / 2), f.start().to_dense())
    D = np.asarray(px.SymmetricSparseIterate.from_dense(fista_params(state)))
    grad = (Sx @ D @ Sy + Sy @ D @ Sx) / 2 + Sx - Sy
    assert 0 < np.count_nonzero(np.triu(D, 1)) < 6
    np.testing.assert_allclose(grad[D != 0], -0.2 * np.sign(D[D != 0]), atol=1e-9)
    assert np.abs(grad[D == 0]).max() <= 0.2


PENALTY = px.NormL1(1.0)
ONES = jnp.ones(3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: proximal_sgd(PENALTY, 0.1), TypeError, "g must be a Penalty"),
        (lambda: proximal_sgd(0.1, lambda count: 0.5).init(ONES), TypeError, "g must be a Penalty"),
        (lambda: proximal_sgd(0.1, {"w": PENALTY, "b": None}), TypeError, "ZeroFunction"),
        (lambda: apply_prox(PENALTY, -0.1), ValueError, "step must be"),
        (lambda: proximal_adam(-0.1, PENALTY), ValueError, "learning_rate must be"),
        (lambda: proximal_sgd(0.1, PENALTY, momentum=1.0), ValueError, "momentum must be"),
        (lambda: fista(0.1, PENALTY).update(ONES, fista(0.1, PENALTY).init(ONES)), ValueError, "needs the parameters"),
        (lambda: fista(0.1, {"w": PENALTY}).init({"v": ONES}), ValueError, "does not match"),
        (lambda: fista(0.1, px.NormL1(1.0, [1, 2])).init(ONES), ValueError, "weights has shape"),
        (lambda: proximal_adam(0.1, PENALTY, b1=1.5), ValueError, r"b1 must be in \[0, 1\)"),
        (lambda: fista_params(optax.adam(0.1).init(ONES)), ValueError, "no state of"),
        (lambda: optax.inject_hyperparams(proximal_sgd)(0.1, PENALTY).init(ONES), TypeError, 'static_args="g"'),
    ],
)
def test_invalid_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("optimizer", [proximal_sgd(0.1, PENALTY, momentum=0.9), fista(0.1, PENALTY)])
def test_pickled_state_names_no_private_module(optimizer):
    state = optimizer.init(ONES)
    pickle_bytes = pickle.dumps(state)
    assert b"proxjax.optax." not in pickle_bytes
    assert jax.tree.structure(pickle.loads(pickle_bytes)) == jax.tree.structure(state)
