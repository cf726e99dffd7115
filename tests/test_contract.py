"""Every loss and penalty satisfies the contract. A new one needs a line in one of the two lists."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import proxjax as px
from proxjax.core.solver_penalty import get_max_finite_lambda
from proxjax.testing import check_loss, check_penalty

rng = np.random.default_rng(0)
X = rng.standard_normal((12, 6))
Y = rng.standard_normal((12, 2))
y = Y[:, 0]
S = X.T @ X / 12
T = np.cov(rng.standard_normal((6, 12)))
REGRESSION_OPTIONS = {"weights": np.arange(12) % 3, "offset": 0.3 * Y[:, 1], "fit_intercept": True}

LOSSES = [
    (px.LeastSquaresLoss(y, scipy.sparse.csr_array(X * (X > 0)), **REGRESSION_OPTIONS), None),
    (px.LeastSquaresLoss(Y, X), None),
    (px.LeastSquaresLoss(Y, jnp.flipud, weights=Y**2, fit_intercept=True), None),
    (px.LogisticLoss(y > 0, X, **REGRESSION_OPTIONS), None),
    (px.MultinomialLoss(np.arange(12) % 3, X), None),
    (px.PoissonLoss(np.arange(12) % 4, X, **REGRESSION_OPTIONS), None),
    (px.TweedieLoss(np.arange(12) % 4, X, **REGRESSION_OPTIONS), None),
    (px.CoxLoss(np.c_[np.arange(12) % 5, y > 0], X, strata=np.arange(12) // 8, **REGRESSION_OPTIONS), None),
    (px.HuberLoss(y, X, delta=0.5), None),
    (px.SqrtLeastSquaresLoss(y, X), None),
    (px.QuantileLoss(y, X, quantile=0.33, **REGRESSION_OPTIONS), None),
    (px.HingeLoss(y > 0, X), None),
    (px.QuadraticFunction(S, X[0]), None),
    (px.KronQuadratic(S, T[:2, :2], Y[:6]), None),
    (px.DTraceLoss(S, T), None),
    (px.LogDetLoss(S), None),
    (px.SmoothLoss(lambda x, X: jnp.sum(jnp.tanh(X @ x["w"] + x["b"])), X), {"w": X[0], "b": 0.5}),
]

MATRIX = np.ones((6, 2))
SQUARE = np.ones((4, 4))
WEIGHTS = np.array([1, 0, 2, np.inf, 0.5, 1])
GROUPS = list("cacbdc")
GROUP_WEIGHTS = [0, np.inf, 1.5, 1]

PENALTIES = [
    (px.NormL1(0.7, WEIGHTS), MATRIX),
    (px.NormL1(0.7, positive=True), MATRIX),
    (px.ElasticNet(0.7, 0.4, WEIGHTS, positive=True), MATRIX),
    (px.SqrNormL2(0.7, WEIGHTS), MATRIX),
    (px.MCP(0.7, 3, WEIGHTS), MATRIX),
    (px.SCAD(0.4, 3.7, WEIGHTS), MATRIX),
    (px.NormL0(0.7, WEIGHTS), MATRIX),
    (px.ZeroFunction(), MATRIX),
    (px.GroupNormL2(0.7, GROUPS), MATRIX),
    (px.GroupNormL2(0.7, GROUPS, GROUP_WEIGHTS, positive=True), MATRIX),
    (px.SparseGroup(0.7, 0.4, GROUPS, GROUP_WEIGHTS), MATRIX),
    (px.GroupMCP(0.7, 3, GROUPS, GROUP_WEIGHTS), MATRIX),
    (px.GroupSCAD(0.7, 3.7, GROUPS), MATRIX),
    (px.RowNormL2(0.7, WEIGHTS), MATRIX),
    (px.RowElasticNet(0.7, 0.4, WEIGHTS), MATRIX),
    (px.PairwiseFused(0.3, 0.5, WEIGHTS), MATRIX),
    (px.NormL2(0.7), MATRIX),
    (px.NormLinf(0.7), MATRIX),
    (px.SortedL1(0.7, np.linspace(2, 0, 12).reshape(6, 2)), MATRIX),
    (px.NuclearNorm(0.7), MATRIX),
    (px.TotalVariation(0.7, axes=0), MATRIX),
    (px.IndBox(-WEIGHTS, 0.5), MATRIX),
    (px.IndBox(0.2, 0.9), MATRIX),
    (px.IndNonnegative(), MATRIX),
    (px.IndPoint(X[0]), MATRIX),
    (px.IndBallL1(2.0), MATRIX),
    (px.IndBallL2(2.0), MATRIX),
    (px.IndBallL0(3), MATRIX),
    (px.IndSimplex(2.0), MATRIX),
    (px.IndPSD(), SQUARE),
]
WITHOUT_PROX = [px.Composed, px.GraphTotalVariation, px.TrendFilter]


@pytest.fixture(autouse=True, scope="module")
def _disable_optimizations():
    """These programs are many and tiny, so optimizing them takes far longer than running them."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def parametrize_cases(cases):
    return pytest.mark.parametrize(("instance", "x"), cases, ids=[type(case[0]).__name__ for case in cases])


def test_cases_cover_every_exported_class():
    exported = [getattr(px, name) for name in px.__all__]
    classes = {cls for cls in exported if isinstance(cls, type) and issubclass(cls, px.Loss | px.Penalty)}
    assert classes - {px.Loss, px.Penalty, *WITHOUT_PROX} == {type(case[0]) for case in LOSSES + PENALTIES}


@parametrize_cases(LOSSES)
def test_check_loss_passes(instance, x):
    check_loss(instance, x)


@parametrize_cases(PENALTIES)
def test_check_penalty_passes(instance, x):
    check_penalty(instance, x)


def test_check_penalty_passes_for_pytree():
    check_penalty({"w": px.RowNormL2(0.7), "rest": px.IndBox(0.1, 1)}, {"w": MATRIX, "rest": (y, 1.0)})


def map_parameters(g, function):
    return jax.tree.map(lambda a: function(a) if jnp.issubdtype(a.dtype, jnp.floating) else a, g)


@parametrize_cases(PENALTIES)
def test_prox_derivatives_match_finite_differences(instance, x):
    """Differentiate along a line in v, the step and every parameter. At the kinks the result must be finite."""
    rng = np.random.default_rng(1)
    random_point, direction, cotangent = rng.standard_normal((3, *x.shape))

    def compute_output(s, v, strength, perturbation):
        g = map_parameters(instance, lambda a: a + jnp.where(jnp.isinf(a), 0, a) * perturbation * s / 3)
        scaled_fields = {
            name: strength * getattr(g, name) for name in ("lam", "lam_fuse", "radius") if hasattr(g, name)
        }
        g = instance if isinstance(g, px.IndBallL0) else g.replace(**scaled_fields)
        return jnp.sum(cotangent * g.prox(v + s * direction, 1 + perturbation * s / 2))

    def compute_derivatives(s, *case):
        value, forward = jax.jvp(lambda s: compute_output(s, *case), (s,), (1.0,))
        return jnp.stack([value, forward, *jax.value_and_grad(jax.grad(compute_output))(s, *case)])

    compute_derivatives = jax.jit(compute_derivatives)
    for v in (random_point, 0.5 * random_point.ravel()[::-1].reshape(x.shape), 3 * random_point):
        before, (_, forward, reverse, second), after = (
            np.array(compute_derivatives(s, v, 1.0, 1.0)) for s in (-1e-6, 0.0, 1e-6)
        )
        expected_first, expected_second = (after - before)[:2] / 2e-6
        np.testing.assert_allclose(
            [forward, reverse, second], [expected_first, expected_first, expected_second], rtol=1e-6, atol=1e-7
        )
    for v in (0 * x, 0.7 * x, 0.7 * np.eye(*x.shape), random_point):
        for strength in (0.0, 1.0, get_max_finite_lambda(float)):
            _, forward, reverse, second = np.array(compute_derivatives(0.0, v, strength, float(strength <= 1)))
            assert np.isfinite([forward, second]).all()
            np.testing.assert_allclose(reverse, forward, atol=1e-9)
    if hasattr(instance, "lam") and not getattr(instance, "positive", False):
        is_free = np.asarray(jax.jit(lambda g: g.prox(x, 0.0))(instance)) != 0
        for v in (0 * x, x):
            np.testing.assert_allclose(
                compute_derivatives(0.0, v, 0.0, 0.0)[1], np.sum(cotangent * direction * is_free)
            )


@parametrize_cases(PENALTIES)
def test_prox_is_feasible_in_float32_and_propagates_nan_parameters(instance, x):
    @jax.jit
    def evaluate(g, v):
        x = g.prox(v, 0.5)
        return x, g.value(x)

    v = np.random.default_rng(2).standard_normal(x.shape).astype(np.float32)
    for scale in (1e-6, 1, 1e6):
        result, value = evaluate(instance, scale * v)
        assert result.dtype == value.dtype == np.float32
        assert np.isfinite(value)
    # A traced parameter that is out of range becomes NaN.
    for name, field in vars(instance).items():
        if isinstance(field, np.ndarray) and field.dtype == float:
            assert np.isnan(evaluate(instance.replace(**{name: np.full_like(field, np.nan)}), v)[0]).any(), name


@parametrize_cases(PENALTIES)
def test_float64_host_input_is_computed_in_float64_without_x64(instance, x):
    v = np.random.default_rng(3).standard_normal(x.shape)
    expected = instance.prox(v, 0.3)
    expected_value = instance.value(expected)
    with jax.enable_x64(False):
        actual = instance.prox(v, 0.3)
        actual_value = instance.value(actual)
        assert instance.prox(jnp.asarray(v), 0.3).dtype == np.float32
    assert actual.dtype == actual_value.dtype == np.float64
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(actual_value, expected_value)
