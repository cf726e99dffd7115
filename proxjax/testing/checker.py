"""Random test points, batched evaluation and assertions for the contract checks."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from proxjax.core.loss import Loss
from proxjax.core.penalty import Penalty
from proxjax.linalg.iterates import SparseIterate, VariableSpec
from proxjax.linalg.symmetric import densify
from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree
from proxjax.utils.tracing import to_host
from proxjax.utils.validation import validate_array

POINT_COUNT = 12
"""The number of points at which each requirement is tested, in one batch."""

# A finite difference can cross a kink or be dominated by rounding, so the best of these multiples of eps^⅓ counts.
_SPACING_FACTORS = 10.0 ** np.arange(-2, 3)

_TRACEABLE_TYPES = (jax.Array, np.ndarray, np.number, np.bool_, int, float)


def _describe_leaves(tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", tree)


class ContractChecker:
    """An object under test, and a source of random variables for it, which are stored as flat vectors.

    Args:
        instance: The loss, the penalty or the pytree of penalties under test.
        name: Its name in error messages.
        x: A variable, which gives the structure, the dtype and the scale of the test points.
        is_symmetric: Whether the variable is a symmetric matrix.
        seed: The seed of the test points.
    """

    def __init__(self, instance: Loss | Penalty | Tree, name: str, x: Tree, is_symmetric: bool, seed: int) -> None:
        self.name = name
        self.is_symmetric = is_symmetric
        self.rng = np.random.default_rng(seed)
        self.x = jax.tree.map(lambda leaf: validate_array("x", leaf), densify(x))
        flat_x, self.unravel = ravel_pytree(self.x)
        self.flat_x = np.asarray(flat_x)
        self.dtype = flat_x.dtype
        self.eps = float(jnp.finfo(self.dtype).eps)
        self.scale = float(np.max(np.abs(self.flat_x))) or 1.0
        for path, leaf in jax.tree.leaves_with_path(instance):
            field_name = jax.tree_util.keystr(path).lstrip(".")
            message = f"{field_name} is not numeric, so it must be declared with px.static()"
            self.assert_all(isinstance(leaf, _TRACEABLE_TYPES), message)
        self._instance = tree_math.cast(instance, self.dtype)

    def assert_all(self, condition: ArrayLike, requirement: str) -> None:
        """Raise an `AssertionError` with `requirement` unless every entry of `condition` is true."""
        if not np.all(condition):
            raise AssertionError(f"{self.name}: {requirement}.")

    def assert_close(self, actual: np.ndarray, expected: np.ndarray, requirement: str) -> None:
        """Assert equality up to √eps times the largest finite magnitude in `expected`."""
        magnitude = np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
        self.assert_all(np.isclose(actual, expected, rtol=0, atol=self.eps**0.5 * magnitude), requirement)

    def assert_derivative(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        points: np.ndarray,
        directions: np.ndarray,
        derivatives: np.ndarray,
        requirement: str,
    ) -> None:
        """Assert that the directional `derivatives` of the batched `function` match central differences."""
        errors = []
        for spacing in (self.eps ** (1 / 3) * _SPACING_FACTORS).tolist():
            with np.errstate(invalid="ignore"):
                differences = function(points + spacing * directions) - function(points - spacing * directions)
            entry_errors = np.abs(differences / (2 * spacing) - derivatives)
            errors.append(entry_errors.reshape(len(points), -1).max(axis=1))
        tolerance = self.eps**0.25 * np.max(np.abs(derivatives))
        self.assert_all(np.fmin.reduce(errors) <= tolerance, requirement)

    def ravel_result(self, result: Tree, method_name: str) -> Array:
        """Assert that `result` has the structure, shapes and dtypes of the variable, and return it as a vector."""
        actual = _describe_leaves(result)
        expected = _describe_leaves(self.x)
        self.assert_all(actual == expected, f"{method_name} must return {expected} like its argument, not {actual}")
        return ravel_pytree(result)[0]

    def validate_scalar(self, value: Array) -> Array:
        """Assert that the result of the method `value` is a scalar, and return it."""
        self.assert_all(jnp.ndim(value) == 0, f"value must return a scalar, not shape {jnp.shape(value)}")
        return value

    def symmetrize_points(self, points: np.ndarray) -> np.ndarray:
        """Return the symmetric part of each flattened matrix in a batch."""
        matrices = points.reshape(-1, *self.x.shape)
        return ((matrices + matrices.mT) / 2).reshape(points.shape)

    def draw_normal(self, count: int = POINT_COUNT) -> np.ndarray:
        """Return `count` flat variables with standard normal entries, symmetrized if the variable is symmetric."""
        points = self.rng.standard_normal((count, self.flat_x.size)).astype(self.dtype)
        return self.symmetrize_points(points) if self.is_symmetric else points

    def draw_sparse_iterate(self, spec: VariableSpec) -> SparseIterate:
        """Return random values on half of the coordinates, in random order."""
        coordinate_mask = np.tri(spec.shape[0]) if spec.is_symmetric else np.ones(spec.shape[: spec.index_ndim])
        indices = self.rng.permutation(np.argwhere(coordinate_mask))
        indices = indices[: (len(indices) + 1) // 2]
        values = self.scale * self.rng.standard_normal((len(indices), *spec.block_shape))
        return SparseIterate(jnp.asarray(indices, np.int32), jnp.asarray(values, self.dtype), spec)

    def compile_batched[T](self, function: Callable[..., T]) -> Callable[..., T]:
        """Return `function(instance, *arguments)` mapped over a batch of arguments, traced as a solver traces it.

        The arrays in the result are NumPy arrays.
        """

        @jax.jit
        def apply_to_batch(instance: Tree, *batches: Array) -> T:
            return jax.vmap(lambda *arguments: function(instance, *arguments))(*batches)

        def evaluate(*batches: np.ndarray) -> T:
            try:
                return to_host(apply_to_batch(self._instance, *tree_math.cast(batches, self.dtype)))
            except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
                raise AssertionError(
                    f"{self.name}: its methods must work under jit. Use jax.numpy and jnp.where, and declare a "
                    "field that determines a shape or a branch with px.static()."
                ) from error

        return evaluate
