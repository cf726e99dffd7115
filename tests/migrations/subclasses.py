"""Subclasses as users write them. The version 0 pickles refer to this module."""

import jax
import jax.numpy as jnp

import proxjax as px
from proxjax.estimators import LassoCV


class ScaledDistance(px.Loss):
    """`point` is also the name of a renamed field of `Solution`."""

    point: jax.Array
    scale: float = px.static(default=1.0)

    def value(self, x):
        return self.scale * jnp.sum((x - self.point) ** 2) / 2


class Ridge(px.Penalty):
    lam: float

    def value(self, x):
        return self.lam * jnp.sum(x**2) / 2

    def prox(self, v, step):
        return v / (1 + step * self.lam)


class DerivedNormL1(px.NormL1):
    pass


class DerivedLassoCV(LassoCV):
    def fit(self, X, y):
        self.row_count_ = len(X)
        return super().fit(X, y)
