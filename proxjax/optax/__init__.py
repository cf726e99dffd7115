"""Proximal steps as optax transformations.

Each takes the gradient of the smooth loss alone, needs `params` in `update`, and must come last in a chain.
Its `g` is a penalty, a pytree of penalties that is a prefix of the parameters, or a function from the step
count to either.
"""

from proxjax.optax.accelerated import FistaState, fista, fista_params
from proxjax.optax.adam import proximal_adam
from proxjax.optax.prox_step import apply_prox
from proxjax.optax.sgd import MomentumState, proximal_sgd
from proxjax.optax.transformation import ProximalState

__all__ = ["apply_prox", "fista", "fista_params", "proximal_adam", "proximal_sgd"]

# A pickled optimizer state then names this package, and no private module.
FistaState.__module__ = MomentumState.__module__ = ProximalState.__module__ = __name__
