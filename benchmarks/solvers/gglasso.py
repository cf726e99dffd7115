"""gglasso: ADMM with an eigendecomposition in each step."""

import contextlib

import numpy as np
from gglasso.solver.admm_solver import ADMM_MGL
from gglasso.solver.single_admm_solver import block_SGL

from benchmarks.problem import Fit, GraphicalModel

# High enough that only the tolerance ends a solve.
_MAX_ITER = 100_000


def fit_graphical_model(problem: GraphicalModel, tol: float) -> Fit:
    covariances = problem.compute_covariances()
    identities = np.zeros_like(covariances) + np.eye(covariances.shape[-1])
    options = {"tol": tol / covariances.shape[-1] ** 2, "rtol": tol, "max_iter": _MAX_ITER}
    with contextlib.redirect_stdout(None):  # It prints a line for each solve.
        if len(covariances) == 1:
            return Fit(block_SGL(covariances[0], problem.lam, identities[0], **options)["Theta"])
        penalty = "FGL" if problem.penalty == "fused" else "GGL"
        solution, _ = ADMM_MGL(covariances, problem.lam, problem.joint_lam, penalty, identities, **options)
    return Fit(solution["Theta"])
