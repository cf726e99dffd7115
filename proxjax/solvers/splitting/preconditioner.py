"""The preconditioner of a Newton system: M itself if it is small, banded or of low rank, and else its diagonal."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from proxjax.linalg.banded import factorize_band, probe_band
from proxjax.linalg.conjugate_gradients import LinearMap
from proxjax.solvers.splitting.newton_system import NewtonSystem
from proxjax.solvers.splitting.scaling import create_probe
from proxjax.solvers.splitting.split_problem import TermValues, Variable
from proxjax.utils import tree_math

# Up to these dimensions, a Cholesky factorization costs less than the conjugate gradient steps that it saves: for any
# operators, and if one is a dense matrix with more rows than columns.
_MAX_DENSE_DIMENSION = 128
_MAX_TALL_DENSE_DIMENSION = 2048
# The same holds for the Woodbury identity, up to this many rows of a wide matrix.
_MAX_LOW_RANK = 512
# In that identity, the diagonal is at least machine epsilon to this power times that of the low-rank part.
_MIN_DIAGONAL_EXPONENT = 0.6
# M is built from blocks of columns whose products with the operators hold about this many values.
_MAX_WORKSPACE_VALUES = 2**23
# The code of a band factorization grows with the square of the bandwidth.
_MAX_BANDWIDTH = 8
# The diagonal of M is raised by this many machine epsilons, so that rounding leaves it a Cholesky factor.
_JITTER_EPS = 256


def _factorize_dense(system: NewtonSystem, row_count: int) -> LinearMap:
    damping, unravel = ravel_pytree(system.damping)
    identity = jnp.eye(len(damping), dtype=damping.dtype)
    matrix = lax.map(
        lambda column: ravel_pytree(system.apply(system.problem.project(unravel(column))))[0],
        identity,
        batch_size=min(max(_MAX_WORKSPACE_VALUES // row_count, 1), len(identity)),
    )
    diagonal = jnp.abs(jnp.diagonal(matrix)) + damping
    jitter = _JITTER_EPS * jnp.finfo(matrix.dtype).eps * diagonal
    factor = lax.linalg.cholesky(matrix + jnp.diag(jitter), symmetrize_input=False)
    # A loss that is not convex may leave M indefinite.
    factor = jnp.where(jnp.isnan(factor[-1, -1]), jnp.diag(jnp.sqrt(diagonal)), factor)
    return lambda b: unravel(jax.scipy.linalg.cho_solve((factor, True), ravel_pytree(b)[0]))


def _estimate_row_weights(system: NewtonSystem, arguments: TermValues) -> TermValues:
    """Return the diagonal of σW. It is exact for a separable term."""
    signs = jax.tree.map(lambda probe: jnp.where(probe > 0, 1, -1).astype(probe.dtype), create_probe(arguments))
    return jax.tree.map(jnp.abs, system.compute_multiplier_change(signs))


def _find_wide_term(system: NewtonSystem, arguments: TermValues) -> int | None:
    """Return the index of the only term that has an operator, if that is a dense matrix with few rows."""
    operators = {index: term.operator for index, term in enumerate(system.problem.terms) if term.operator is not None}
    if len(operators) != 1:
        return None
    [(index, operator)] = operators.items()
    is_wide = operator.is_dense and arguments[index].ndim == 1 and len(arguments[index]) <= _MAX_LOW_RANK
    return index if is_wide else None


def _factorize_low_rank(system: NewtonSystem, diagonals: Variable, index: int, row_weights: TermValues) -> LinearMap:
    """Invert `diagonals` plus the term `index` by the Woodbury identity."""
    diagonal, unravel = ravel_pytree(diagonals)
    zeros = jax.tree.map(jnp.zeros_like, row_weights)

    def get_row(selector: Array) -> Array:
        selectors = (*zeros[:index], selector, *zeros[index + 1 :])
        return ravel_pytree(system.problem.apply_adjoints(selectors, diagonals)[index])[0]

    rows = jax.vmap(get_row)(jnp.diag(jnp.sqrt(row_weights[index])))
    # The identity subtracts terms that exceed its result by the ratio of the two parts. Some digits must remain.
    min_diagonal = jnp.finfo(rows.dtype).eps ** _MIN_DIAGONAL_EXPONENT * jnp.sum(rows**2, axis=0)
    scales = lax.rsqrt(jnp.maximum(diagonal, min_diagonal))
    rows *= scales[None]
    gram = tree_math.matmul(rows, rows.T) + jnp.eye(len(rows), dtype=rows.dtype)
    factor = lax.linalg.cholesky(gram, symmetrize_input=False)

    def solve(b: Variable) -> Variable:
        scaled = scales * ravel_pytree(b)[0]
        coefficients = jax.scipy.linalg.cho_solve((factor, True), tree_math.matmul(rows, scaled))
        return unravel(scales * (scaled - tree_math.matmul(coefficients, rows)))

    return solve


def _factorize_sparse(system: NewtonSystem, arguments: TermValues) -> LinearMap:
    """Factorize the band of the banded terms plus the diagonal of all the rest."""
    curvature, diagonal = system.scaling.curvature, system.scaling.smooth_curvature
    is_vector = getattr(diagonal, "ndim", None) == 1
    bands, intercept_diagonals = [], []
    row_weights = _estimate_row_weights(system, arguments)
    wide_index = _find_wide_term(system, arguments)
    for index, (term, weights, unit) in enumerate(
        zip(system.problem.terms, row_weights, system.scaling.unit_parameters, strict=True)
    ):
        intercept_diagonals.append(jnp.sum(weights) * (index != wide_index) if term.has_intercept else None)
        if index == wide_index:
            continue
        if (operator := term.operator) is None:
            diagonal = tree_math.add(diagonal, weights)
        elif is_vector and 0 < (operator.bandwidth or 0) <= _MAX_BANDWIDTH:
            bands.append((operator, weights))
        elif squared_operator := operator.square_entries():
            diagonal = tree_math.add(diagonal, squared_operator.apply_adjoint(weights, curvature.x))
        else:
            mean_ratio = tree_math.sum_leaves(tree_math.divide(weights, unit)) / tree_math.count_values(weights)
            diagonal = tree_math.add_scale(diagonal, mean_ratio, curvature.x)
    diagonals = tree_math.add(Variable(diagonal, tuple(intercept_diagonals)), system.damping)
    inverse_diagonals = jax.tree.map(jnp.reciprocal, diagonals)
    if wide_index is not None:
        return _factorize_low_rank(system, diagonals, wide_index, row_weights)
    if not bands:
        return lambda b: tree_math.multiply(b, inverse_diagonals)

    def apply_bands(x: Array) -> Array:
        products = (A.apply_adjoint(tree_math.multiply(A.apply(x), weights), x) for A, weights in bands)
        return tree_math.add(diagonals.x * x, *products)

    factor = factorize_band(probe_band(apply_bands, diagonals.x, max(A.bandwidth or 0 for A, _ in bands)))
    return lambda b: tree_math.multiply(b, inverse_diagonals)._replace(x=factor.solve(b.x))


def build_preconditioner(system: NewtonSystem) -> LinearMap:
    """Return an approximate inverse of M."""
    like = system.scaling.curvature
    arguments = jax.eval_shape(system.problem.apply, like)
    dimension = tree_math.count_values(like)
    has_tall_matrix = any(
        term.operator is not None and term.operator.is_dense and argument.size >= dimension
        for term, argument in zip(system.problem.terms, arguments, strict=True)
    )
    if dimension <= (_MAX_TALL_DENSE_DIMENSION if has_tall_matrix else _MAX_DENSE_DIMENSION):
        solve = _factorize_dense(system, sum(leaf.size for leaf in jax.tree.leaves(arguments)))
    else:
        solve = _factorize_sparse(system, arguments)
    return lambda b: system.problem.project(solve(b))
