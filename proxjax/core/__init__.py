"""The contracts between losses, penalties and solvers."""
