"""Write the pickles of format version 0, and the values that the release that wrote them observes.

It needs a checkout of commit afb12fb, whose package precedes this repository's on the import path:

    PYTHONPATH=<checkout>:. python -P tests/migrations/data/write_version_0.py
"""

import dataclasses
import functools
import json
import pickle
from pathlib import Path

import jax
import joblib
import numpy as np
import pandas as pd
import scipy.sparse
import sklearn
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import proxjax as px
from proxjax import estimators, networks
from proxjax.estimators.families import FAMILIES
from tests.migrations import subclasses
from tests.migrations.observations import POINT, TARGETS, X, observe

OUTPUT_DIRECTORY = Path(__file__).parent / "version_0"
JOBLIB_NAMES = ("pipeline", "path_sparse", "network_cv")
GRID = {"alphas": 4, "eps": 0.1, "cv": 2, "n_jobs": 1}


def fit_estimators():
    generalized = estimators.GeneralizedLinearEstimator
    huber_family = estimators.Family(functools.partial(px.HuberLoss, delta=2.0))
    cases = {
        "lasso": (estimators.Lasso(0.1, warm_start=True), "real"),
        "elastic_net": (estimators.ElasticNet(0.1, penalty_weights=[0, 1, 1, 2]), "real"),
        "group_lasso": (estimators.GroupLasso(0.1, groups=2), "real"),
        "mcp_regression": (estimators.MCPRegression(0.1), "real"),
        "multi_task_lasso": (estimators.MultiTaskLasso(0.1), "matrix"),
        "logistic": (estimators.SparseLogisticRegression(0.05), "binary"),
        "lasso_cv": (estimators.LassoCV(standardize=True, **GRID), "real"),
        "elastic_net_cv": (estimators.ElasticNetCV(l1_ratio=[0.5, 1.0], scoring="r2", **GRID), "real"),
        "logistic_cv": (estimators.SparseLogisticRegressionCV(**GRID), "multiclass"),
        "cross_validated": (estimators.CrossValidated(estimators.SparseLogisticRegression(), **GRID), "binary"),
        "generalized_gaussian": (generalized(0.1), "real"),
        "generalized_huber": (generalized(0.1, family="huber"), "real"),
        "generalized_poisson": (generalized(0.1, family="poisson"), "count"),
        "generalized_logistic": (generalized(0.05, family="logistic"), "binary"),
        "generalized_family": (generalized(family=huber_family, penalty=px.GroupNormL2(0.1, list("uuvv"))), "real"),
        "pipeline": (make_pipeline(StandardScaler(), estimators.LassoCV(**GRID)), "real"),
        "derived_lasso_cv": (subclasses.DerivedLassoCV(**GRID), "real"),
    }
    fitted = {name: estimator.fit(X, TARGETS[target]) for name, (estimator, target) in cases.items()}
    fitted["poisson"] = estimators.SparsePoissonRegression(0.1).fit(X, TARGETS["count"], offset=0.5)
    fitted["unfitted"] = estimators.SparseLogisticRegressionCV(cv=3)
    with sklearn.config_context(enable_metadata_routing=True):
        fitted["metadata_request"] = estimators.Lasso(0.1).set_fit_request(sample_weight=True).fit(X, TARGETS["real"])
    return fitted


def build_families():
    return {f"family_{name}": dataclasses.replace(family) for name, family in FAMILIES.items()}


def solve_problems():
    loss = px.LeastSquaresLoss(TARGETS["real"], X.to_numpy())
    float32_loss = px.LeastSquaresLoss(np.float32(TARGETS["real"]), X.to_numpy(np.float32))
    symmetric_loss = px.DTraceLoss(np.cov(X[:15].T), np.cov(X[15:].T))
    pytree_loss = px.SmoothLoss(lambda x: ((x["weights"] - 2) ** 2).sum() + (x["bias"] + 1) ** 2)
    penalty = px.NormL1(5.0)
    solutions = {
        "solution_sparse": px.working_set(loss, penalty),
        "solution_dense": px.fista(loss, penalty),
        "solution_float32": px.working_set(float32_loss, penalty),
        "solution_symmetric_sparse": px.working_set(symmetric_loss, px.NormL1(0.2)),
        "solution_symmetric_dense": px.fista(symmetric_loss, px.NormL1(0.2)),
        "solution_pytree": px.fista(pytree_loss, px.NormL1(1.0), {"weights": np.zeros(2), "bias": np.zeros(())}),
        "solution_jit": jax.jit(px.solve)(loss, penalty),
        "path_sparse": px.solve_path(loss, penalty, [20.0, 5.0]),
        "path_dense": px.solve_path(loss, px.NormL2(), [20.0, 5.0]),
        "path_symmetric": px.solve_path(symmetric_loss, penalty, [0.4, 0.2]),
        "path_jit": jax.jit(px.solve_path)(loss, penalty, np.array([20.0, 5.0])),
    }
    return solutions | {"symmetric_iterate": solutions["solution_symmetric_sparse"].x}


def build_penalties():
    weights = [1.0, 2.0]
    groups = ["u", "v"]
    penalties = [
        px.MCP(0.5, 2.0, weights),
        px.SCAD(0.5, 3.0),
        px.ElasticNet(0.5, 0.3, positive=True),
        px.GroupMCP(0.5, 2.0, groups),
        px.GroupNormL2(0.5, groups, weights),
        px.GroupSCAD(0.5, 3.0, groups),
        px.IndBallL0(1),
        px.IndBallL1(0.5),
        px.IndBallL2(0.5),
        px.IndBox(0.0, weights),
        px.IndNonnegative(),
        px.IndPSD(),
        px.IndSimplex(2.0),
        px.NormL0(0.5),
        px.NormL1(0.5, weights),
        px.NormL2(0.5),
        px.NormLinf(0.5),
        px.NuclearNorm(0.5),
        px.PairwiseFused(0.5, 0.2),
        px.RowNormL2(0.5),
        px.SparseGroup(0.5, 0.3, groups, l1_weights=weights),
        px.SqrNormL2(0.5),
        px.ZeroFunction(),
        subclasses.Ridge(0.5),
        subclasses.DerivedNormL1(0.5),
    ]
    return {f"penalty_{type(penalty).__name__}": penalty for penalty in penalties}


def build_losses():
    design = X.to_numpy()[:6]
    response = TARGETS["real"][:6]
    matrix = POINT @ POINT
    return {
        "loss_least_squares": px.LeastSquaresLoss(response, design, fit_intercept=True),
        "loss_sparse_design": px.LeastSquaresLoss(response, scipy.sparse.csr_array(design * (design > 0))),
        "loss_sqrt_least_squares": px.SqrtLeastSquaresLoss(response, design),
        "loss_logistic": px.LogisticLoss(response > 0, design),
        "loss_dtrace": px.DTraceLoss(matrix, np.eye(2)),
        "loss_kron_quadratic": px.KronQuadratic(matrix, np.eye(2), POINT),
        "loss_subclass": subclasses.ScaledDistance(jax.numpy.arange(4.0), scale=2.0),
    }


def fit_networks():
    rng = np.random.default_rng(2)
    first, second = (pd.DataFrame(table, columns=X.columns) for table in rng.standard_normal((2, 30, 4)))
    second["b"] = second["a"] + 0.5 * second["b"]
    covariates = [pd.DataFrame({"age": values}) for values in rng.standard_normal((2, 30))]
    weights = pd.DataFrame(1 + np.eye(4)[::-1], X.columns, X.columns)
    fit = functools.partial(networks.differential_network, progress=False)
    results = {
        "network_cv": fit(first, second, group_names=("control", "case"), n_folds=3),
        "network_lam": fit(first, second, lam=0.3, scale="within", shrinkage=0.1),
        "network_cached_path": fit(first, second, lam=0.3),
        "network_empty": fit(first, second, lam=5.0),
        "network_n_edges": fit(first.to_numpy(), second.to_numpy(), n_edges=2, penalty="mcp"),
        "network_covariances": fit(first.cov(), second.cov(), lam=0.3, covariances=True, sample_sizes=(30, 60)),
        "network_ranks": fit(first, second, lam=0.3, correlation="spearman", covariates=(covariates[0], None)),
        "network_weights": fit(first, second, lam=0.3, weights=weights, penalize_diagonal=False),
        "network_covariates": fit(first, second, lam=0.3, covariates=covariates),
        "permutation_test": networks.permutation_test(first, second, 9, progress=False),
    }
    results["network_cached_path"].path  # noqa: B018
    return results


def main():
    if hasattr(px.Status, "MAX_SUPPORT"):
        raise SystemExit(f"proxjax must be imported from commit afb12fb, but it is imported from {px.__file__}.")
    jax.config.update("jax_enable_x64", True)
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    lines = []
    for build in (fit_estimators, build_families, solve_problems, build_penalties, build_losses, fit_networks):
        for name, instance in build().items():
            (OUTPUT_DIRECTORY / f"{name}.pickle").write_bytes(pickle.dumps(instance))
            if name in JOBLIB_NAMES:
                joblib.dump(instance, OUTPUT_DIRECTORY / f"{name}.joblib")
            lines.append(f'"{name}": {json.dumps(observe(instance))}')
    (OUTPUT_DIRECTORY / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
