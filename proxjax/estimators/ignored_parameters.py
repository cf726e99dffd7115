"""The parameters of scikit-learn's coordinate descent, which the least-squares estimators accept and ignore."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(kw_only=True, eq=False, repr=False)
class IgnoredParametersMixin:
    """Parameters that let a program switch from scikit-learn by changing only its import."""

    precompute: bool | str | ArrayLike = False
    copy_X: bool = True
    random_state: int | np.random.RandomState | None = None
    selection: str = "cyclic"
