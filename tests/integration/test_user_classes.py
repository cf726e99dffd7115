"""The fields of a user's loss or penalty do not collide with the names that solvers use internally."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso

import proxjax as px
from tests.oracles import make_lasso_data


class WeightedSquaredError(px.Loss):
    """Σᵢ multiplicityᵢ·(spaceᵢ − (model·x)ᵢ)²/2, where `variable_spec` is the initial point."""

    model: jax.Array
    space: jax.Array
    multiplicity: jax.Array
    variable_spec: jax.Array

    def value(self, x):
        return jnp.sum(self.multiplicity * (self.space - self.model @ x) ** 2) / 2

    def start(self):
        return self.variable_spec

    def restrict(self, S):
        return self.replace(model=self.model[:, S] * (S >= 0), variable_spec=self.variable_spec[S])


class ScaledL1(px.Penalty):
    """The ℓ1 norm times the product of all fields."""

    model: float
    space: float
    multiplicity: float
    variable_spec: float

    def get_level(self):
        return self.model * self.space * self.multiplicity * self.variable_spec

    def value(self, x):
        return self.get_level() * jnp.sum(jnp.abs(x))

    def prox(self, v, step):
        return jnp.sign(v) * jnp.maximum(jnp.abs(v) - step * self.get_level(), 0)

    def kkt_violation(self, grad):
        return jnp.abs(grad) - self.get_level()

    def restrict(self, S):
        return self


@pytest.mark.parametrize("solver", [px.working_set, jax.jit(px.working_set)], ids=["eager", "jit"])
def test_working_set_accepts_fields_named_like_solver_internals(solver):
    y, X, lam = make_lasso_data(p=600, lam_ratio=0.5)
    sample_weights = 1.0 + np.arange(30) % 3
    f = WeightedSquaredError(model=X, space=y, multiplicity=sample_weights, variable_spec=np.zeros(600))
    g = ScaledL1(model=lam, space=2.0, multiplicity=3.0, variable_spec=1 / 6)
    solution = solver(f, g, tol=1e-10)

    reference = Lasso(lam / sample_weights.sum(), fit_intercept=False, tol=1e-13, max_iter=10**5)
    expected = reference.fit(X, y, sample_weights).coef_
    assert solution.converged
    assert 0 < np.count_nonzero(expected) <= solution.working_set_size < 600
    assert_allclose(solution.x, expected, atol=1e-7)
