"""The penalized D-trace fit at one λ, and the unpenalized refit on its support."""

import dataclasses
import enum
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import jax
import numpy as np

from proxjax.core.solution import Status
from proxjax.core.solver_loss import SolverLoss
from proxjax.core.solver_penalty import SolverPenalty
from proxjax.networks.covariances import CovariancePair
from proxjax.networks.data import TwoSampleData
from proxjax.networks.dtrace_solver import build_loss, pad_weights, solve_dtrace
from proxjax.networks.inputs import Table, read_weights
from proxjax.networks.options import NetworkOptions, get_devices, validate_memory
from proxjax.penalties import MCP, SCAD, NormL1
from proxjax.solvers.path import lambda_max
from proxjax.utils.sharding import replicate

_PENALTY_CLASSES: dict[str, Callable[..., SolverPenalty]] = {"l1": NormL1, "mcp": MCP, "scad": SCAD}
# The default limit on the support. A refit factorizes a matrix of this dimension.
_MAX_SUPPORT = 8000
# The same for factored covariances, where each step reads that matrix and a large support is nearly unbounded.
_MAX_FACTORED_SUPPORT = 1600
# The caller, the analysis, the penalty and the device each hold the weights.
_WEIGHT_MATRIX_COUNT = 4
# Unpenalized entries fill up to 40% of a working set, whose Gram matrix is built from several of its size.
_UNPENALIZED_MATRIX_COUNT = 40


class FitFailure(enum.Enum):
    """Why a fit has no estimate.

    Attributes:
        description: A predicate for messages, whose subject is "the fit".
        hint: The change of options that avoids the failure.
    """

    UNBOUNDED = ("has no minimum", "set shrinkage above 0")
    NOT_CONVERGED = ("did not converge", "raise max_iter or tol")
    MAX_SUPPORT = ("has more entries than max_support", "raise max_support")

    def __init__(self, description: str, hint: str) -> None:
        self.description = description
        self.hint = hint


class NetworkFit(NamedTuple):
    """The nonzero entries of an estimate's lower triangle, on the standardized scale.

    Attributes:
        failure: Why there is no estimate, or None.
    """

    lam: float
    rows: np.ndarray
    columns: np.ndarray
    penalized: np.ndarray
    refitted: np.ndarray
    failure: FitFailure | None = None

    @classmethod
    def from_failure(cls, lam: float, failure: FitFailure) -> Self:
        """Return a failed fit, which has no entries."""
        return cls(lam, np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0), failure)

    @property
    def is_edge(self) -> np.ndarray:
        """Whether each entry is off the diagonal."""
        return self.rows != self.columns

    @property
    def edge_count(self) -> int:
        """The number of entries off the diagonal."""
        return int(np.count_nonzero(self.is_edge))


def refit_support(
    covariances: CovariancePair, lam: float, rows: np.ndarray, columns: np.ndarray, penalized: np.ndarray | None = None
) -> NetworkFit:
    """Return the fit with this support. Without `penalized`, the penalized values equal the refitted ones."""
    refitted = covariances.minimize_loss(rows, columns)
    if refitted is None:
        return NetworkFit.from_failure(lam, FitFailure.UNBOUNDED)
    return NetworkFit(lam, rows, columns, refitted if penalized is None else penalized, refitted)


def build_penalty_weights(data: TwoSampleData, weights: Table | None) -> np.ndarray | None:
    """Return the p × p penalty weights for `weights` and `penalize_diagonal`, or None if all are 1."""
    options = data.options
    variable_count = len(data.names)
    if not options.penalize_diagonal:
        matrix_count = _WEIGHT_MATRIX_COUNT + _UNPENALIZED_MATRIX_COUNT
        validate_memory(options, "penalize_diagonal=False", variable_count, matrix_count)
    elif weights is None:
        return None
    validate_memory(options, "Giving weights", variable_count, _WEIGHT_MATRIX_COUNT)
    matrix = np.ones((variable_count, variable_count)) if weights is None else read_weights(weights, data.names)
    if not options.penalize_diagonal:
        np.fill_diagonal(matrix, 0)
    unpenalized_count = np.count_nonzero(np.tril(matrix == 0))
    gram_matrix_count = _UNPENALIZED_MATRIX_COUNT * (unpenalized_count / variable_count) ** 2
    validate_memory(options, f"Leaving {unpenalized_count} entries unpenalized", variable_count, gram_matrix_count)
    return matrix


@dataclasses.dataclass(frozen=True)
class NetworkProblem:
    """A D-trace loss and a penalty, to be fitted at any λ.

    Every fit starts from zero, so it depends only on λ, even under a nonconvex penalty.

    Attributes:
        penalty: The penalty at λ = 1, with padded weights.
        unpenalized_entries: Shape (2, k). The rows and columns of the lower-triangle entries with a weight of 0.
        devices: The devices that share each solve. If it is empty, the default device is used.
    """

    covariances: CovariancePair
    penalty: SolverPenalty
    unpenalized_entries: np.ndarray
    options: NetworkOptions
    devices: Sequence[jax.Device] = ()

    @classmethod
    def from_data(cls, data: TwoSampleData, weights: np.ndarray | None, is_distributed: bool = True) -> Self:
        """Return the problem for `data`. Unless `is_distributed`, it ignores `n_devices`."""
        options = data.options
        return cls(
            covariances=data.compute_covariances(),
            penalty=_PENALTY_CLASSES[options.penalty](1.0, weights=None if weights is None else pad_weights(weights)),
            unpenalized_entries=np.empty((2, 0), int) if weights is None else np.argwhere(np.tril(weights == 0)).T,
            options=options,
            devices=get_devices(options) if is_distributed else (),
        )

    def with_covariances(self, covariances: CovariancePair, is_distributed: bool = False) -> Self:
        """Return the problem with the same penalty for other data."""
        return dataclasses.replace(self, covariances=covariances, devices=self.devices if is_distributed else ())

    def validate_bounded(self, context: str = "") -> None:
        """Raise if the objective is unbounded below at every λ. `context` says which data the message refers to."""
        if self.null_fit.failure:
            raise ValueError(
                f"The loss has no minimum over the {self.unpenalized_entries.shape[1]} unpenalized entries{context}, "
                "at any lam. Penalize more of them, or set shrinkage above 0."
            )

    @functools.cached_property
    def _loss(self) -> SolverLoss:
        loss = build_loss(self.covariances)
        return replicate(loss, self.devices) if self.devices else loss

    @functools.cached_property
    def null_fit(self) -> NetworkFit:
        """The estimate with every penalized entry at zero."""
        rows, columns = self.unpenalized_entries
        return refit_support(self.covariances, np.inf, rows, columns)

    @functools.cached_property
    def lambda_max(self) -> float:
        """The smallest λ at which every penalized entry is zero, or ∞ if there is none."""
        return np.inf if self.null_fit.failure else float(lambda_max(self._loss, self.penalty))

    def fit(self, lam: float) -> NetworkFit:
        """Return the estimate at `lam`."""
        options = self.options
        is_factored = self.covariances.is_factored
        default_max_support = _MAX_FACTORED_SUPPORT if is_factored else _MAX_SUPPORT
        max_support = int(options.max_support or default_max_support) + self.unpenalized_entries.shape[1]
        solution = solve_dtrace(self._loss, self.penalty.with_lam(np.float64(lam)), max_support, options)
        if solution.status == Status.UNBOUNDED:
            return NetworkFit.from_failure(lam, FitFailure.UNBOUNDED)
        (rows, columns), values = solution.get_nonzeros()
        if solution.status == Status.MAX_SUPPORT or len(rows) > max_support:
            return NetworkFit.from_failure(lam, FitFailure.MAX_SUPPORT)
        if not solution.converged:
            return NetworkFit.from_failure(lam, FitFailure.NOT_CONVERGED)
        return refit_support(self.covariances, lam, rows, columns, values)
