"""`TweedieLoss` against scikit-learn's deviance."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn.metrics import mean_tweedie_deviance

import proxjax as px

rng = np.random.default_rng(0)
X = rng.standard_normal((20, 3))
POSITIVE_Y = rng.gamma(2, size=20)
WEIGHTS = np.arange(20) % 3
OFFSET = rng.standard_normal(20)
COEF = np.array([0.3, -0.2, 0.1])


@jax.jit
def evaluate(f):
    return f.intercept(COEF), *f.value_and_grad(COEF), jax.grad(f.value)(COEF)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("power", [1, 1.2, 1.9, 2, 3])
def test_value_matches_sklearn_deviance(power, unit):
    y = unit * POSITIVE_Y * (power >= 2 or np.arange(20) % 4 > 0)
    f = px.TweedieLoss(y, X, power=power, weights=WEIGHTS, offset=OFFSET, fit_intercept=True)
    intercept, value, grad, autodiff_grad = evaluate(f)

    def compute_expected(intercept):
        means = np.exp(X @ COEF + OFFSET + intercept)
        return WEIGHTS.sum() * mean_tweedie_deviance(y, means, sample_weight=WEIGHTS, power=power) / 2

    expected = minimize_scalar(compute_expected, np.log(unit) + np.array([-1, 1]), tol=1e-10)
    assert_allclose(intercept, expected.x, atol=1e-6)
    assert_allclose(value, expected.fun, rtol=1e-10)
    assert_allclose(grad, autodiff_grad, rtol=1e-9)


@pytest.mark.parametrize("power", [1.5, 2.0])
def test_derivative_in_power_matches_finite_differences(power):
    def compute_expected(power):
        return len(X) * mean_tweedie_deviance(POSITIVE_Y, np.exp(X @ COEF), power=power) / 2

    derivative = jax.grad(lambda power: px.TweedieLoss(POSITIVE_Y, X, power=power)(COEF))(power)
    assert_allclose(derivative, (compute_expected(power + 1e-3) - compute_expected(power - 1e-3)) / 2e-3, rtol=1e-5)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, -2], {}, "y must be non-negative, but -2"),
        ([1, 0], {"power": 2}, "y must be positive for the Gamma family or power ≥ 2, but 0"),
        ([1, 1], {"power": 0.5}, "power must be finite and at least 1, but 0.5"),
        ([0, 0], {"fit_intercept": True}, "y is zero in every sample"),
    ],
)
def test_invalid_input_raises(y, options, message):
    with pytest.raises(ValueError, match=message):
        px.TweedieLoss(y, [[1.0], [0.0]], **options)
