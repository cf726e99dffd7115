"""Finite differences on a grid, along a sequence and on a graph, as linear operators."""

import functools
from typing import Self

import jax.numpy as jnp
from jax import Array, lax

from proxjax.linalg.banded_operator import BandedOperator
from proxjax.linalg.operator import Operator
from proxjax.utils.pytree import static
from proxjax.utils.tree_math import expand_trailing_dims


def _pad_axis(array: Array, axis: int, before: int, after: int) -> Array:
    """Add zeros at the ends of one axis."""
    return jnp.pad(array, [(before, after) if index == axis else (0, 0) for index in range(array.ndim)])


def _apply_difference(x: Array, axis: int, sign: int = -1) -> Array:
    """Return xⱼ₊₁ + sign·xⱼ along one axis."""
    return lax.slice_in_dim(x, 1, None, axis=axis) + sign * lax.slice_in_dim(x, 0, -1, axis=axis)


def _apply_difference_adjoint(u: Array, axis: int, sign: int = -1) -> Array:
    return _pad_axis(u, axis, 1, 0) + sign * _pad_axis(u, axis, 0, 1)


class GridGradient(Operator):
    """The forward differences along each of `axes`, as a tuple of arrays with the shape of x.

    The last difference along an axis is zero, which is the Neumann boundary condition.

    Attributes:
        sign: The coefficient of the first entry of each pair. It is 1 in the result of `square_entries`.
    """

    axes: tuple[int, ...] = static()
    sign: int = static(default=-1)

    def square_entries(self) -> Self:
        return self.replace(sign=1)

    def apply(self, x: Array) -> tuple[Array, ...]:
        return tuple(_pad_axis(_apply_difference(x, axis, self.sign), axis, 0, 1) for axis in self.axes)

    def apply_adjoint(self, u: tuple[Array, ...], x: Array) -> Array:
        terms = (
            _apply_difference_adjoint(lax.slice_in_dim(component, 0, -1, axis=axis), axis, self.sign)
            for axis, component in zip(self.axes, u, strict=True)
        )
        return functools.reduce(jnp.add, terms)


class SequenceDifference(Operator):
    """The differences of one order along the first axis. Repeated subtraction rounds less than a banded product.

    Attributes:
        order: The number of times that neighbors are subtracted.
        length: The length of the first axis of x.
        spacings: For each order k below `order`, the divisors of the k-th differences. None means 1.
    """

    order: int = static()
    length: int = static()
    spacings: tuple[Array, ...] | None = None

    @property
    def bandwidth(self) -> int:
        return self.order

    def _divide_by_spacing(self, differences: Array, order: int) -> Array:
        if self.spacings is None:
            return differences
        return differences / expand_trailing_dims(self.spacings[order - 1], differences.ndim)

    def square_entries(self) -> BandedOperator:
        # A row has one entry in each residue class of the columns, so one product for each class reveals them all.
        width = self.order + 1
        products = self.apply((jnp.arange(self.length)[:, None] % width == jnp.arange(width)).astype(jnp.int32))
        columns = jnp.arange(len(products))[:, None] + jnp.arange(width)
        diagonals = jnp.take_along_axis(products, columns % width, axis=1).T
        return BandedOperator(diagonals**2, tuple(range(width)), self.length, self.order)

    def apply(self, x: Array) -> Array:
        for order in range(1, self.order):
            x = self._divide_by_spacing(_apply_difference(x, 0), order)
        return _apply_difference(x, 0)

    def apply_adjoint(self, u: Array, x: Array) -> Array:
        for order in reversed(range(1, self.order)):
            u = self._divide_by_spacing(_apply_difference_adjoint(u, 0), order)
        return _apply_difference_adjoint(u, 0)


class EdgeDifference(Operator):
    """The difference xᵢ − xⱼ for each edge (i, j) of a graph whose nodes are the first axis of x.

    Attributes:
        edges: The indices of the nodes, of shape (edge_count, 2).
        bandwidth: See `Operator.bandwidth`.
        sign: The coefficient of xⱼ. It is 1 in the result of `square_entries`.
    """

    edges: Array
    bandwidth: int | None = static(default=None)
    sign: int = static(default=-1)

    def square_entries(self) -> Self:
        return self.replace(sign=1)

    def apply(self, x: Array) -> Array:
        x = jnp.asarray(x)
        return x[self.edges[:, 0]] + self.sign * x[self.edges[:, 1]]

    def apply_adjoint(self, u: Array, x: Array) -> Array:
        return jnp.zeros(x.shape, u.dtype).at[self.edges[:, 0]].add(u).at[self.edges[:, 1]].add(self.sign * u)
