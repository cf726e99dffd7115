"""Types of the estimators' arguments. Aliases are evaluated lazily, so their names need no import at run time."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from narwhals.stable.v2.typing import IntoDataFrame
    from scipy.sparse import sparray, spmatrix
    from sklearn.model_selection import BaseCrossValidator

type MatrixLike = ArrayLike | IntoDataFrame | sparray | spmatrix
type SplitterLike = int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]
type ScorerLike = str | Callable[..., float]
