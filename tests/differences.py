"""Comparison of gradients with central differences, with one compilation for both."""

import jax
import jax.numpy as jnp
import numpy as np

TOL = 1e-11
"""A solver `tol` at which a central difference has six correct digits."""
_DIFFERENCE_STEP = 1e-5


def project_to_scalar(tree):
    """Return a fixed random linear combination of all entries, so that one gradient tests a whole Jacobian."""
    rng = np.random.default_rng(0)
    return sum(jnp.vdot(rng.standard_normal(leaf.shape), leaf) for leaf in jax.tree.leaves(tree))


def assert_gradient(function, arguments, symmetric=()):
    """Compare the gradient of `function(**arguments)` with a central difference in each argument.

    Each direction is random. It is a symmetric matrix for the arguments named in `symmetric`.
    """
    value_and_grad = jax.jit(jax.value_and_grad(lambda arguments: project_to_scalar(function(**arguments))))
    arguments = {name: np.asarray(value, float) for name, value in arguments.items()}
    _, grads = value_and_grad(arguments)
    rng = np.random.default_rng(1)
    for name, value in arguments.items():
        direction = rng.standard_normal(value.shape) * np.where(np.isfinite(value), np.abs(value), 0)
        if name in symmetric:
            direction = direction + direction.T
        forward_value, _ = value_and_grad(arguments | {name: np.asarray(value + _DIFFERENCE_STEP * direction)})
        backward_value, _ = value_and_grad(arguments | {name: np.asarray(value - _DIFFERENCE_STEP * direction)})
        expected = (forward_value - backward_value) / (2 * _DIFFERENCE_STEP)
        assert abs(expected) > 1e-4, f"The result does not depend on {name}."
        np.testing.assert_allclose(np.vdot(grads[name], direction), expected, rtol=2e-5, atol=1e-6, err_msg=name)
