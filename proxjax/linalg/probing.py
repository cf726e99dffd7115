"""Properties of an operator that are found by applying it to concrete vectors, also while JAX traces the caller."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from proxjax.linalg.operator import Operator
from proxjax.utils.pytree import Tree, static
from proxjax.utils.tracing import is_traced

# A linear map commutes with this factor exactly. It is negative and large, to expose `abs` and a distant `clip`.
_PROBE_SCALE = -(2.0**40)
# A GPU may round to three digits in a convolution, and a non-linear function has a relative error near 1.
_LINEARITY_TOLERANCE = 1e-2
# The search takes twice this many products. A wider band is too costly to factorize in each step.
_MAX_PROBED_BANDWIDTH = 8
# The rounding error of a product, in machine epsilons of the largest entry of its row. An FFT leaves no exact zeros.
_BAND_ERROR_EPS = 256


def _create_placeholder(leaf: Any, rng: np.random.Generator) -> Any:
    """Return a concrete `leaf` as it is, and for a tracer a positive random array, or zeros if it holds integers."""
    if not is_traced(leaf):
        return leaf
    if jnp.issubdtype(leaf.dtype, jnp.inexact):
        return rng.uniform(0.5, 1.5, leaf.shape).astype(leaf.dtype)
    return jnp.zeros(leaf.shape, leaf.dtype)


def _make_concrete(operator: Operator, x: Tree) -> tuple[Callable[..., list[Array]], bool]:
    """Return `operator` as a function of the leaves of `x`, with placeholders for its traced parameters and closure.

    The second result is whether its sparsity pattern is preserved, which a traced index or mask prevents.
    """
    jaxpr = jax.make_jaxpr(lambda x: operator.apply(x))(x)
    rng = np.random.default_rng(0)
    with jax.core.eval_context():
        constants = [_create_placeholder(constant, rng) for constant in jaxpr.consts]
    has_same_pattern = all(jnp.issubdtype(c.dtype, jnp.inexact) for c in jaxpr.consts if is_traced(c))
    return functools.partial(jax.core.eval_jaxpr, jaxpr, constants), has_same_pattern


def validate_linearity(name: str, operator: Operator, x: Tree) -> None:
    """Raise unless `operator` is linear on variables with the shapes and dtypes of `x`."""
    apply, _ = _make_concrete(operator, x)
    rng = np.random.default_rng(0)
    u, v = ([rng.standard_normal(leaf.shape).astype(leaf.dtype) for leaf in jax.tree.leaves(x)] for _ in range(2))

    def evaluate(u_factor: float, v_factor: float) -> np.ndarray:
        with jax.core.eval_context():
            outputs = apply(*(np.asarray(u_factor * a + v_factor * b) for a, b in zip(u, v, strict=True)))
        return np.concatenate([np.ravel(np.asarray(output)) for output in outputs])

    if np.any(np.abs(evaluate(0, 0)) > 0):
        raise ValueError(
            f"{name} must be a linear function, but it does not map zero to zero. Pass a constant term as offset."
        )
    image_u, image_v = evaluate(1, 0), evaluate(0, 1)
    with np.errstate(all="ignore"):
        error = np.abs(evaluate(_PROBE_SCALE, _PROBE_SCALE) / _PROBE_SCALE - image_u - image_v).max(initial=0)
    if not error <= _LINEARITY_TOLERANCE * (np.abs(image_u) + np.abs(image_v)).max(initial=0):
        raise ValueError(
            f"{name} must be a linear function with finite values, but {name}(a·u + a·v) differs from "
            f"a·{name}(u) + a·{name}(v) for random u and v. Use SmoothLoss for a non-linear model."
        )


def find_bandwidth(operator: Operator, x: jax.ShapeDtypeStruct) -> int | None:
    """Return the bandwidth of AᵀDA for a random diagonal D, or None if it is large or depends on traced indices.

    Columns that are more than two bandwidths apart share no row, so one product with their sum gives all of them
    (Curtis, Powell and Reid, 1974). A product with a random vector then verifies the band.
    """
    apply, has_same_pattern = _make_concrete(operator, x)
    if not has_same_pattern:
        return None
    rng = np.random.default_rng(0)

    def multiply_by_gram(v: Array) -> Array:
        outputs, apply_adjoint = jax.vjp(apply, v)
        return apply_adjoint([u * rng.uniform(1, 2, u.shape).astype(u.dtype) for u in outputs])[0]

    offsets = np.arange(-_MAX_PROBED_BANDWIDTH, _MAX_PROBED_BANDWIDTH + 1)[:, None]
    rows = np.arange(x.size)
    test_vector = rng.uniform(1, 2, x.size)
    probes = np.vstack([rows % len(offsets) == np.arange(len(offsets))[:, None], test_vector]).astype(x.dtype)
    with jax.core.eval_context():
        products = np.asarray(jax.jit(jax.vmap(multiply_by_gram))(probes))
    columns = rows + offsets
    band = np.where((columns >= 0) & (columns < x.size), products[columns % len(offsets), rows], 0)
    tolerance = _BAND_ERROR_EPS * np.finfo(x.dtype).eps * np.abs(band).max(axis=0)
    error = np.abs(np.sum(band * test_vector.take(columns, mode="clip"), axis=0) - products[-1])
    if not np.all(error <= tolerance):
        return None
    return int(np.max(np.abs(offsets) * (np.abs(band) > tolerance)))


class ProbedOperator(Operator):
    """An operator on vectors like `input_spec`, whose bandwidth is found when a solver asks for it."""

    operator: Operator
    input_spec: jax.ShapeDtypeStruct = static()

    @functools.cached_property
    def bandwidth(self) -> int | None:
        return find_bandwidth(self.operator, self.input_spec)

    def apply(self, x: Array) -> Tree:
        return self.operator.apply(x)

    def apply_adjoint(self, u: Tree, x: Array) -> Array:
        return self.operator.apply_adjoint(u, x)
