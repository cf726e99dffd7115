"""A design matrix whose columns are scaled without a copy."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from proxjax.linalg.design import Design
from proxjax.linalg.host_matrix import ScaledHostMatrix
from proxjax.utils.tree_math import expand_trailing_dims


class ScaledDesign(Design):
    """`design` with each column divided by its entry of `scales`."""

    design: Design
    scales: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.design.shape

    @property
    def dtype(self) -> np.dtype:
        return self.design.dtype

    @property
    def supports_gram(self) -> bool:
        return self.design.supports_gram

    @property
    def is_dense(self) -> bool:
        return self.design.is_dense

    def _divide_rows(self, array: Array) -> Array:
        return array / expand_trailing_dims(self.scales, array.ndim)

    def to_array(self) -> Array:
        return self.design.to_array() / self.scales[None]

    def to_host_matrix(self) -> ScaledHostMatrix:
        return ScaledHostMatrix(self.design.to_host_matrix(), np.asarray(self.scales))

    def matvec(self, x: Array) -> Array:
        return self.design.matvec(self._divide_rows(x))

    def rmatvec(self, r: Array) -> Array:
        return self._divide_rows(self.design.rmatvec(r))

    def square_entries(self) -> Self:
        return self.replace(design=self.design.square_entries(), scales=jnp.square(self.scales))

    def take_columns(self, indices: Array) -> Self:
        return self.replace(design=self.design.take_columns(indices), scales=jnp.asarray(self.scales)[indices])

    def shift_columns(self, weights: Array | None) -> Self:
        return self.replace(design=self.design.shift_columns(weights))

    def rmatvec_shifted(self, r: Array, weights: Array | None) -> Array:
        return self._divide_rows(self.design.rmatvec_shifted(r, weights))

    def compute_gram(self, weights: Array | None, centered: bool) -> Array:
        return self.design.compute_gram(weights, centered) / jnp.outer(self.scales, self.scales)
