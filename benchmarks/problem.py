"""The inputs and outputs of solvers. The environments of baselines import this, so it needs only NumPy."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np

if TYPE_CHECKING:
    from scipy import sparse

type Array = np.ndarray
type Matrix = np.ndarray | sparse.sparray | sparse.spmatrix
type MemoryOrder = Literal["C", "F"]


@dataclass(frozen=True, eq=False)
class Regression:
    """Minimize a loss, summed over samples, plus a penalty, for each λ in the decreasing `lams`.

    Attributes:
        X: A dense array, or a SciPy CSC matrix.
        y: A vector. For the penalty "rows", one column per response; for the family "multinomial", one-hot rows; for
            "cox", the event indicators.
        times: For the family "cox", the time of each event or censoring. Ties follow Breslow's method.
        bound: The largest magnitude of a coefficient, for the penalty "l1".
        held_out: X and y of a validation set, whose squared error is to be differentiated in λ.
    """

    X: Matrix
    y: Array
    lams: Array
    family: Literal["gaussian", "logistic", "poisson", "multinomial", "gamma", "cox"] = "gaussian"
    penalty: Literal["l1", "elastic-net", "mcp", "groups", "rows", "slope"] = "l1"
    l1_ratio: float = 1.0
    gamma: float = 3.0
    group_size: int = 1
    bound: float = np.inf
    intercept: bool = False
    n_folds: int = 5
    held_out: tuple[Array, Array] | None = None
    times: Array | None = None

    @property
    def alphas(self) -> Array:
        """λ for the loss divided by the number of samples."""
        return self.lams / len(self.y)

    @cached_property
    def rank_weights(self) -> Array:
        """The weights of the penalty "slope": those of Benjamini and Hochberg at the level 0.1."""
        p = self.X.shape[1]
        return -np.vectorize(NormalDist().inv_cdf)(0.1 * np.arange(1, p + 1) / (2 * p))

    @property
    def folds(self) -> Array:
        """The fold of each sample."""
        return np.arange(len(self.y)) % self.n_folds

    @property
    def response(self) -> Array:
        """y as the solvers take it: for the family "cox", the columns time and event."""
        return self.y if self.times is None else np.column_stack([self.times, self.y])

    def copy_with_order(self, order: MemoryOrder) -> Self:
        """Return the problem with a copy of a dense X, in C or Fortran order."""
        return replace(self, X=np.array(self.X, order=order)) if isinstance(self.X, np.ndarray) else self


@dataclass(frozen=True, eq=False)
class Batch:
    """Many lassos of one shape. Each field has one row per lasso."""

    X: Array
    y: Array
    lams: Array

    def split_problems(self, order: MemoryOrder = "C") -> list[Regression]:
        return [
            Regression(X, y, lam[None]).copy_with_order(order)
            for X, y, lam in zip(self.X, self.y, self.lams, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Network:
    """Minimize the D-trace loss plus λ‖Δ‖₁.

    Attributes:
        first: The first group's covariance or, if `factored`, the Z whose ZᵀZ it is.
        second: The same for the second group.
    """

    first: Array
    second: Array
    lam: float
    factored: bool = False

    def get_covariance_blocks(self, rows: Array | slice, columns: Array | slice) -> tuple[Array, ...]:
        """Return one block of each covariance matrix."""
        matrices = (self.first, self.second)
        return tuple(M[:, rows].T @ M[:, columns] if self.factored else M[rows][:, columns] for M in matrices)


@dataclass(frozen=True, eq=False)
class NetworkPath:
    """A network for each λ in the decreasing `lams`. `first` and `second` are the covariances."""

    first: Array
    second: Array
    lams: Array


@dataclass(frozen=True, eq=False)
class GraphicalModel:
    """Minimize the sum of tr(SΘ) − log det Θ over the groups, plus penalties on the off-diagonal entries.

    Attributes:
        tables: The centered samples of each group. The penalty "fused" requires two groups.
        lam: The strength of the ℓ1 penalty.
        joint_lam: The strength of `penalty`.
    """

    tables: tuple[Array, ...]
    lam: float
    joint_lam: float = 0.0
    penalty: Literal["group", "fused"] = "group"

    def compute_covariances(self) -> Array:
        return np.array([X.T @ X / len(X) for X in self.tables])


type Problem = Regression | Batch | Network | NetworkPath | GraphicalModel


class Timing(NamedTuple):
    """The wall time, and the CPU time summed over all threads, in seconds."""

    wall: float
    cpu: float


class Fit(NamedTuple):
    """The result of a solver.

    Attributes:
        coef: One row per λ or per lasso of a batch; for networks, each Δ stacked vertically; for a graphical
            model, each Θ. Dense or SciPy sparse.
        intercept: One per row.
        derivative: The derivative of the held-out loss in λ.
        lam: The λ that cross-validation selected, if the solver chose the grid.
        timing: The timing, if the solver measures it itself.
    """

    coef: Matrix
    intercept: Array | float = 0.0
    derivative: float | None = None
    lam: float | None = None
    timing: Timing | None = None
