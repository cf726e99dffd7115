"""The options that all analyses share, and their validation."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any, Literal, get_args

import jax
import numpy as np

from proxjax.utils.validation import validate_parameter, validate_positive_integer

type RandomState = int | np.random.Generator | None

SelectionMethod = Literal["fdr", "cv"]
Scale = Literal["pooled", "within"]
Correlation = Literal["pearson", "spearman", "kendall"]
PenaltyName = Literal["l1", "mcp", "scad"]
ColorBy = Literal["sign", "change"]

_CHOICES = {
    "selection": get_args(SelectionMethod),
    "scale": get_args(Scale),
    "correlation": get_args(Correlation),
    "penalty": get_args(PenaltyName),
}


@dataclasses.dataclass(frozen=True)
class NetworkOptions:
    """The scalar keyword arguments of `differential_network`, which documents them."""

    selection: SelectionMethod = "fdr"
    fdr: float = 0.1
    scale: Scale = "pooled"
    correlation: Correlation = "pearson"
    shrinkage: float = 0.0
    penalty: PenaltyName = "l1"
    penalize_diagonal: bool = True
    n_folds: int = 5
    tol: float | None = None
    max_iter: int = 10_000
    max_support: int | None = None
    max_gigabytes: float = 4.0
    n_devices: int = 1
    progress: bool = True

    @property
    def uses_ranks(self) -> bool:
        """Whether the loss is built from rank correlations."""
        return self.correlation != "pearson"

    @property
    def is_pooled(self) -> bool:
        """Whether both groups share one scale, so that the estimate has units."""
        return self.scale == "pooled" and not self.uses_ranks


def parse_options(keywords: Mapping[str, Any]) -> NetworkOptions:
    """Return the validated options for the keyword arguments of a call."""
    known_names = [field.name for field in dataclasses.fields(NetworkOptions)]
    unknown_names = keywords.keys() - set(known_names)
    if unknown_names:
        raise TypeError(f"{min(unknown_names)} is not an option here. The options are {', '.join(known_names)}.")
    options = NetworkOptions(**keywords)
    for name, choices in _CHOICES.items():
        value = getattr(options, name)
        if value not in choices:
            raise ValueError(f"{name} must be one of {choices}, but {value!r} was given.")
    if not isinstance(options.n_folds, numbers.Integral) or options.n_folds < 2:
        raise ValueError(f"n_folds must be an integer of at least 2, but {options.n_folds!r} was given.")
    if options.max_support is not None:
        validate_positive_integer("max_support", options.max_support)
    device_count = jax.local_device_count()
    if validate_positive_integer("n_devices", options.n_devices) > device_count:
        raise ValueError(f"n_devices is {options.n_devices}, but this process has {device_count}.")
    validate_probability("fdr", options.fdr)
    validate_parameter("shrinkage", options.shrinkage, lambda value: (value >= 0) & (value < 1), "in [0, 1)")
    validate_parameter("max_gigabytes", options.max_gigabytes, lambda value: value > 0, "positive")
    return options


def validate_probability(name: str, value: float) -> None:
    """Raise unless `value` is strictly between 0 and 1."""
    validate_parameter(name, value, lambda probability: (probability > 0) & (probability < 1), "in (0, 1)")


def validate_pair(name: str, value: object) -> None:
    """Raise unless `value` has one item for each group."""
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise ValueError(f"{name} must be a pair, with one item for X and one for Y.")


def validate_memory(options: NetworkOptions, feature: str, variable_count: int, matrix_count: float) -> None:
    """Raise if the `matrix_count` p × p matrices that `feature` needs exceed `max_gigabytes`."""
    gigabytes = matrix_count * 8 * variable_count**2 / 1e9
    if gigabytes > options.max_gigabytes:
        max_variable_count = int(variable_count * (options.max_gigabytes / gigabytes) ** 0.5)
        raise ValueError(
            f"{feature} needs p × p matrices: about {gigabytes:.3g} GB for {variable_count} variables, and "
            f"max_gigabytes is {options.max_gigabytes:g}. Drop that option, keep at most {max_variable_count} "
            "variables, or raise max_gigabytes."
        )


def get_devices(options: NetworkOptions) -> list[jax.Device]:
    """Return the first `n_devices` devices of this process."""
    return jax.local_devices()[: int(options.n_devices)]
