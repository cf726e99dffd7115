"""The plots of cross-validated estimators."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn import metrics

from proxjax import estimators as pe
from tests.estimators import data
from tests.estimators.data import N_FEATURES, N_SAMPLES


def test_plots_show_fit_with_literal_column_names():
    X, y = data.make_regression()
    names = ["$\\nonsense$", "_hidden", *(f"g{j}" for j in range(2, N_FEATURES))]
    model = pe.LassoCV(alphas=8, eps=0.05).fit(pd.DataFrame(X, columns=names), y)
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert (model.plot_path(left, n_labels=3), model.plot_cv(right)) == (left, right)
    figure.draw_without_rendering()

    assert {text.get_text() for text in left.get_legend().get_texts()[:3]} == set(names[:3])
    plotted_curves = {tuple(line.get_ydata()) for line in left.lines[:-2]}
    assert plotted_curves == {tuple(row) for row in model.coef_path_ if row.any()}
    assert_allclose(right.lines[0].get_xydata(), np.c_[model.alphas_, model.mse_path_.mean(axis=1)])
    assert [line.get_xdata()[0] for line in right.lines[1:]] == [model.alpha_, model.alpha_1se_]


def test_plot_path_labels_classes_and_handles_empty_path():
    X, y = data.make_classification(3)
    model = pe.SparseLogisticRegressionCV(alphas=8, eps=0.1, cv=3).fit(X, np.array(["a", "b", "c"])[y])
    output, feature = np.unravel_index(np.abs(model.coef_).argmax(), model.coef_.shape)
    legend = model.plot_path(Figure().subplots()).get_legend()
    assert legend.get_texts()[0].get_text() == f"x{feature} ({'abc'[output]})"
    assert len(pe.LassoCV(alphas=8).fit(X, np.ones(N_SAMPLES)).plot_path(Figure().subplots()).lines) == 2


def test_plot_path_shows_standardized_coefficients():
    X, y = data.make_regression()
    X[:, 10] *= 1e-6  # An irrelevant column, whose coefficient is the largest in the units of X.
    model = pe.LassoCV(alphas=8, standardize=True).fit(X, y)
    ax = model.plot_path(Figure().subplots(), n_labels=1)
    expected = model.coef_path_ * X.std(axis=0)[:, None]
    assert ax.get_ylabel() == "standardized coefficient"
    assert ax.get_legend().get_texts()[0].get_text() == "x0"
    assert_allclose(ax.lines[-3].get_ydata(), expected[0])
    assert max(np.abs(line.get_ydata()).max() for line in ax.lines[:-2]) == pytest.approx(np.abs(expected).max())


@pytest.mark.parametrize("layout", [None, "constrained"])
@pytest.mark.parametrize("method", ["plot_path", "plot_cv"])
def test_legend_is_inside_axes_and_covers_no_data(method, layout):
    X, y = data.make_regression()
    model = pe.LassoCV(alphas=8).fit(pd.DataFrame(X).add_prefix("a_long_column_name_"), y)
    figure = Figure(layout=layout)
    ax = getattr(model, method)(figure.subplots())
    figure.draw_without_rendering()
    legend_box = ax.get_legend().get_window_extent()
    assert ax.bbox.count_contains(legend_box.corners()) == 4
    paths = [line.get_transform().transform_path(line.get_path()) for line in ax.lines]
    paths += [ax.transData.transform_path(band.get_paths()[0]) for band in ax.collections]
    assert not any(path.intersects_bbox(legend_box, filled=False) for path in paths)


@pytest.mark.parametrize(
    ("estimator", "scoring", "expected"),
    [
        (pe.Lasso(), None, "mean squared error"),
        (pe.SparseLogisticRegression(), None, "log loss"),
        (pe.SparsePoissonRegression(), None, "mean Poisson deviance"),
        (pe.Lasso(), "r2", "r2"),
        (pe.Lasso(), metrics.get_scorer("neg_max_error"), "negative max_error"),
        (pe.Lasso(), lambda fit, X, y: fit.score(X, y), "score"),
    ],
)
def test_plot_cv_names_metric(estimator, scoring, expected):
    model = pe.CrossValidated(estimator, alphas=8, eps=0.1, cv=3, scoring=scoring).fit(*data.make_classification())
    assert model.plot_cv(Figure().subplots()).get_ylabel() == f"held-out {expected}"
