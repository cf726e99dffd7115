"""What the public interface shows of an object. The same code runs on the release that wrote the pickles."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

import proxjax as px
from proxjax.estimators import Family
from proxjax.networks import DifferentialNetwork, PermutationTest

X = pd.DataFrame(np.random.default_rng(0).standard_normal((30, 4)), columns=list("abcd"))
RESPONSE = 2 * X["a"].to_numpy() - X["c"].to_numpy() + np.random.default_rng(1).standard_normal(30)
TARGETS = {
    "real": RESPONSE,
    "matrix": np.column_stack([RESPONSE, X["a"] - RESPONSE]),
    "count": np.floor(np.exp(RESPONSE / 3)),
    "binary": np.where(RESPONSE > 0, "yes", "no"),
    "multiclass": np.digitize(RESPONSE, [-1, 1]),
}
POINT = np.array([[2.0, -0.5], [-0.5, 0.25]])

_ESTIMATOR_ATTRIBUTES = (
    "coef_ intercept_ classes_ n_iter_ converged_ residual_ dual_gap_ feature_names_in_ alpha_ alpha_1se_ alphas_ "
    "l1_ratio_ scores_ mse_path_ coef_path_ intercept_path_ row_count_"
)
_EDGE_COLUMNS = ["source", "target", "delta", "delta_penalized", "strength"]


def _observe_attributes(instance, names):
    return {name: getattr(instance, name) for name in names.split() if hasattr(instance, name)}


def _observe_estimator(estimator):
    model = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    values = _observe_attributes(model, _ESTIMATOR_ATTRIBUTES)
    if "coef_" not in values:
        return {"repr": repr(estimator)}
    options = {"offset": 0.5} if model._needs_offset else {}
    predictions = estimator.predict(X, **options)
    values["predict"] = predictions[:3]
    values["score"] = estimator.score(X, np.roll(predictions, 1, axis=0), **options)
    if hasattr(estimator, "predict_proba"):
        values["predict_proba"] = estimator.predict_proba(X[:3])
    return values


def _observe_solution(solution):
    values = _observe_attributes(solution, "status converged residual objective n_iter working_set_size step lams")
    for key_path, leaf in jax.tree.leaves_with_path(solution.x):
        name = "x" + jax.tree_util.keystr(key_path)
        values[name] = leaf
        values[f"{name}.dtype"] = str(leaf.dtype)
    return values


def _observe_network(network):
    values = {"delta": network.delta.toarray(), "lam": network.lam, "group_names": network.group_names}
    values |= {f"edges.{name}": network.edges[name] for name in _EDGE_COLUMNS}
    values |= {"nodes": network.nodes, "hubs": network.hubs(), "graph": list(network.to_networkx().edges)}
    values |= {"path.columns": list(network.path.columns), "path.lams": network.path.index[::5]}
    values |= {"path": network.path.iloc[::5], "headline": repr(network).splitlines()[0]}
    return values if network.cv is None else values | {"cv": network.cv}


def _observe_loss(loss):
    x = POINT if isinstance(loss, px.DTraceLoss | px.KronQuadratic | px.LogDetLoss) else POINT.ravel()
    return {"value": loss.value(x), "grad": loss.grad(x)}


def _observe(instance):
    match instance:
        case px.Solution():
            return _observe_solution(instance)
        case px.Penalty():
            x = instance.prox(POINT, 0.5)
            return {"prox": x, "value": instance.value(x)}
        case px.Loss():
            return _observe_loss(instance)
        case px.SymmetricSparseIterate():
            return {"values": instance.values, "mask": instance.mask, "entry": instance[1, 0]}
        case DifferentialNetwork():
            return _observe_network(instance)
        case PermutationTest():
            return _observe_attributes(instance, "statistic pvalue null_distribution")
        case Family():
            return {"error": instance.error(POINT[0], POINT), "mean": instance.mean(POINT[0])}
        case _:
            return _observe_estimator(instance)


def observe(instance):
    """Return the attributes and results of `instance` by name, as JSON values."""
    values = {"type": type(instance).__name__} | _observe(instance)
    return {name: np.asarray(value).tolist() for name, value in values.items()}


def render_plot(plot):
    """Call a plot method, render its figure and return the axes."""
    ax = plot()
    ax.figure.canvas.draw()
    plt.close(ax.figure)
    return ax
