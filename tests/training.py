"""A small lasso and a training loop, for the tests of `proxjax.optax`."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.linear_model import Lasso

_rng = np.random.default_rng(0)
X = _rng.standard_normal((40, 12))
y = X[:, [0, 1, 7]] @ [2, -1, 1] + 0.3 * _rng.standard_normal(40)
LAM = 5.0
LEARNING_RATE = float(np.linalg.norm(X, 2) ** -2)


def compute_loss(x):
    """Return the least-squares loss of the concatenated leaves of `x`."""
    return jnp.sum((y - X @ jnp.concatenate(jax.tree.leaves(x))) ** 2) / 2


def solve_reference_lasso(lams=LAM):
    """Return scikit-learn's solution for a scalar λ, or for one λ for each column."""
    model = Lasso(1 / len(y), fit_intercept=False, tol=1e-15, max_iter=10**5)
    return model.fit(X / lams, y).coef_ / lams


def train(optimizer, loss, params, step_count=8000, state=None):
    """Return the parameters and the state after `step_count` steps with exact gradients."""

    def take_step(_, carry):
        params, state = carry
        updates, state = optimizer.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, updates), state

    def run_loop(params, state):
        return jax.lax.fori_loop(0, step_count, take_step, (params, optimizer.init(params) if state is None else state))

    return jax.jit(run_loop)(params, state)
