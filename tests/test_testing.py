"""The contract checks accept correct classes, and name the violated requirement of incorrect ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import proxjax as px
from proxjax.testing import check_loss, check_penalty

X = np.ones(4)


class Quartic(px.Loss):
    target: np.ndarray

    def value(self, x):
        return jnp.sum((x - self.target) ** 4)

    def start(self):
        return jnp.zeros_like(self.target)


class Lasso(px.Penalty):
    lam: float

    def value(self, x):
        return self.lam * jnp.sum(jnp.abs(x))

    def prox(self, v, step):
        return jnp.sign(v) * jnp.maximum(jnp.abs(v) - step * self.lam, 0)

    def kkt_violation(self, grad):
        return jnp.abs(grad) - self.lam


def override_members(base, **members):
    return type("Broken", (base,), {"__annotations__": {}, **members})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_checks_accept_correct_classes(dtype):
    check_loss(Quartic(X.astype(dtype)))
    check_penalty(Lasso(0.7), X.astype(dtype))


@pytest.mark.parametrize(
    ("members", "requirement"),
    [
        ({"grad": lambda f, x: 3.99 * (x - f.target) ** 3}, "gradient of value"),
        ({"grad": lambda f, x: jax.lax.stop_gradient(4 * (x - f.target) ** 3)}, "autodiff of grad"),
        ({"value": lambda f, x: x**2}, "a scalar"),
        ({"value": lambda f, x: np.sum(np.asarray(x) ** 2)}, "under jit"),
        ({"lipschitz": lambda f: 1.0}, "lipschitz"),
        ({"restrict": lambda f, S: Quartic(f.target[S])}, "other coordinates at zero"),
    ],
)
def test_check_loss_raises_on_violated_requirement(members, requirement):
    with pytest.raises(AssertionError, match=requirement):
        check_loss(override_members(Quartic, **members)(X))


@pytest.mark.parametrize(
    ("members", "requirement"),
    [
        ({"prox": lambda g, v, step: Lasso.prox(g, v, 1.0)}, "must minimize"),
        ({"prox": lambda g, v, step: Lasso.prox(g, v, 1.02 * step)}, "must minimize"),
        ({"prox": lambda g, v, step: jnp.nan_to_num(Lasso.prox(g, v, step))}, "propagate NaN"),
        ({"prox": lambda g, v, step: Lasso.prox(g, v, step)[:, None]}, "like its argument"),
        ({"prox": lambda g, v, step: jax.lax.stop_gradient(Lasso.prox(g, v, step))}, "autodiff of prox"),
        ({"prox": lambda g, v, step: Lasso.prox(g, v, step) if g.lam > 0 else v}, "under jit"),
        ({"value": lambda g, x: g.lam * jnp.sum(jnp.sqrt(x * x))}, "finite gradient at zero"),
        ({"pool": lambda g, curvature: jnp.min(curvature)}, "largest curvature"),
        ({"kkt_violation": lambda g, grad: jnp.abs(grad) - 2 * g.lam}, "kkt_violation"),
        ({"restrict": lambda g, S: g, "urgency": lambda g, grad, nonzero: -jnp.abs(grad)}, "urgency must be positive"),
        ({"restrict": lambda g, S: g, "urgency": lambda g, grad, nonzero: jnp.max(grad)}, "urgency must have an entry"),
        ({"restrict": lambda g, S: Lasso(2 * g.lam)}, "other coordinates at zero"),
    ],
)
def test_check_penalty_raises_on_violated_requirement(members, requirement):
    with pytest.raises(AssertionError, match=requirement):
        check_penalty(override_members(Lasso, **members)(0.7), X)


def test_check_penalty_raises_on_incorrect_lambda_max():
    cls = override_members(px.NormL1, compute_lambda_max=lambda g, grad: jnp.max(grad))
    with pytest.raises(AssertionError, match="lambda_max must be"):
        check_penalty(cls(0.7), X)


def test_checks_accept_float64_host_data_without_x64():
    with jax.enable_x64(False):
        check_loss(Quartic(X))
        check_loss(px.LeastSquaresLoss(X, np.tri(4)))
        check_penalty(Lasso(0.7), X)
        check_penalty(px.NormL1(0.7, X), X)


def test_checks_accept_fields_named_like_solver_methods():
    class Loss(Quartic):
        model: float
        multiplicity: float

    class Penalty(Lasso):
        penalty: float
        has_lam: float

    check_loss(Loss(X, 1.0, 2.0))
    check_penalty(Penalty(0.7, 1.0, 0.0), X)


def test_check_penalty_raises_on_non_numeric_field():
    with pytest.raises(AssertionError, match=r"lam is not numeric.*static"):
        check_penalty(Lasso("large"), X)


def test_check_penalty_raises_on_asymmetric_prox():
    class Upper(px.Penalty):
        def value(self, x):
            return jnp.sum(jnp.triu(x) ** 2) / 2

        def prox(self, v, step):
            return v / (1 + step * jnp.triu(jnp.ones_like(v)))

    with pytest.raises(AssertionError, match="keep a matrix symmetric"):
        check_penalty(Upper(), px.SymmetricSparseIterate.zeros(3))
