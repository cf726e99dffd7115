"""Check a loss or a penalty against the assumptions of the solvers.

Both checks are seeded, need no test runner, and raise an `AssertionError` that names the violated requirement.
"""

from proxjax.testing.loss_checks import check_loss
from proxjax.testing.penalty_checks import check_penalty

__all__ = ["check_loss", "check_penalty"]
