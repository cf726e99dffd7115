"""Validation and indexing of the parameters of penalties."""

from typing import Any, overload

import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from proxjax.linalg.iterates import validate_indices
from proxjax.linalg.symmetric import validate_symmetric
from proxjax.utils.tracing import get_array_namespace
from proxjax.utils.validation import validate_parameter

type Parameter = Array | np.ndarray
"""A validated parameter: a NumPy array if it is concrete, and otherwise a tracer."""

type Coordinates = ArrayLike | tuple[ArrayLike | slice, ...]
"""Indices along the first axis, or a tuple with one index array or slice for each indexed axis."""


def validate_penalty_weights(weights: ArrayLike | None, name: str = "weights") -> Parameter | None:
    """Return `weights` as a non-negative array, which may contain +∞."""
    if weights is None:
        return None
    return validate_parameter(name, weights, lambda value: value >= 0, "non-negative", scalar=False)


def validate_l1_ratio(l1_ratio: ArrayLike) -> Parameter:
    """Return `l1_ratio` as a scalar in [0, 1]."""
    return validate_parameter("l1_ratio", l1_ratio, lambda value: (value >= 0) & (value <= 1), "in [0, 1]")


def validate_gamma(gamma: ArrayLike, lower_bound: int) -> Parameter:
    """Return `gamma` as a finite scalar greater than `lower_bound`."""
    requirement = f"finite and above {lower_bound}"
    return validate_parameter("gamma", gamma, lambda value: (value > lower_bound) & (value < np.inf), requirement)


def validate_entrywise_shape(name: str, values: Parameter | None, shape: tuple[int, ...], symmetric: bool) -> None:
    """Raise unless `values` is `None`, a scalar, or has the shape of the variable or of its leading axes."""
    if values is None or values.ndim == 0:
        return
    expected_shape = shape if symmetric else shape[: values.ndim]
    if values.shape != expected_shape:
        raise ValueError(f"{name} has shape {values.shape}, but the variable has shape {shape}.")
    if symmetric:
        validate_symmetric(name, values)


def to_index(coordinates: Coordinates, length: int) -> tuple[Any, ...]:
    """Return a tuple with one entry for each indexed axis. A user's indices along the first axis are validated."""
    if isinstance(coordinates, tuple) and (isinstance(coordinates[0], slice) or np.ndim(coordinates[0])):
        return coordinates
    return (validate_indices(coordinates, length),)


@overload
def take_coordinates(values: None, coordinates: Coordinates) -> None: ...
@overload
def take_coordinates(values: Parameter, coordinates: Coordinates) -> Parameter: ...
def take_coordinates(values: Parameter | None, coordinates: Coordinates) -> Parameter | None:
    """Return an entrywise parameter at `coordinates`. `None` and scalars apply to every coordinate."""
    if values is None or values.ndim == 0:
        return values
    indices = to_index(coordinates, len(values))[: values.ndim]
    return get_array_namespace(values, indices).asarray(values)[indices]
