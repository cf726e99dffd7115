"""The manual's conversion table, against glmnet itself."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import PredefinedSplit

import proxjax as px
from proxjax import estimators as pe
from tests.estimators import data
from tests.estimators.data import N_FEATURES, N_SAMPLES
from tests.estimators.r_script import evaluate_in_r, run_r_script

X, y = data.make_regression()
_, counts, offset = data.make_counts()
costs = data.make_costs()[1]
weights = data.make_sample_weights()
folds = np.arange(N_SAMPLES) % 5 + 1
factor = np.r_[0, np.linspace(0.5, 4, N_FEATURES - 1)]
factor_with_exclusion = np.where(np.arange(N_FEATURES) == 2, np.inf, factor)
tasks = data.make_multi_task()[1]
binary_labels = data.make_classification(2)[1]
ternary_labels = data.make_classification(3)[1]
INPUTS = {"X": X, "y": y, "counts": counts, "tasks": tasks, "two": binary_labels, "three": ternary_labels}
INPUTS |= {"o": offset, "w": weights, "v": factor, "folds": folds, "costs": costs}
MANUAL = (Path(__file__).parents[2] / "docs" / "glmnet.md").read_text(encoding="utf-8")


def load_manual_converter():
    names = {}
    exec(re.search(r"```python\n(import numpy.*?)```", MANUAL, re.DOTALL)[1], names)
    return names["from_glmnet"]


convert_glmnet_arguments = load_manual_converter()

# glmnet's arguments after X, and our estimator with its arguments after X.
FITS = {
    "y, standardize=FALSE": (pe.Lasso(0.1), [y]),
    "y, lower.limits=0": (pe.Lasso(0.1, standardize=True, positive=True), [y]),
    "y, lower.limits=-0.2, upper.limits=v": (pe.Lasso(0.1, standardize=True, bounds=(-0.2, factor)), [y]),
    "two, 'binomial', lower.limits=-v/10, upper.limits=0.3": (
        pe.SparseLogisticRegression(0.1, standardize=True, bounds=(-factor / 10, 0.3)),
        [binary_labels],
    ),
    "counts, 'poisson', lower.limits=-0.02, upper.limits=0.1, offset=o": (
        pe.SparsePoissonRegression(0.1, standardize=True, bounds=(-0.02, 0.1)),
        [counts, None, offset],
    ),
    "y, alpha=0.3": (pe.ElasticNet(**convert_glmnet_arguments(0.1, 0.3, y=y)), [y]),
    "y, alpha=0.3, intercept=FALSE": (pe.ElasticNet(**convert_glmnet_arguments(0.1, 0.3, y=y, intercept=False)), [y]),
    "y, alpha=0.3, weights=w, offset=o, penalty.factor=v, exclude=3": (
        pe.ElasticNet(**convert_glmnet_arguments(0.1, 0.3, factor_with_exclusion, y - offset, weights)),
        [y, weights, offset],
    ),
    "tasks, 'mgaussian'": (pe.MultiTaskLasso(0.1, standardize=True), [tasks]),
    "two, 'binomial', alpha=0.3, weights=w, offset=o, penalty.factor=v": (
        pe.SparseLogisticRegression(**convert_glmnet_arguments(0.1, 0.3, factor)),
        [binary_labels, weights, offset],
    ),
    "three, 'multinomial'": (pe.SparseLogisticRegression(**convert_glmnet_arguments(0.1)), [ternary_labels]),
    "three, 'multinomial', type.multinomial='grouped'": (
        pe.GeneralizedLinearEstimator(family="logistic", penalty=px.RowNormL2(0.1), standardize=True),
        [ternary_labels],
    ),
    "counts, 'poisson', alpha=0.3, offset=o": (
        pe.SparsePoissonRegression(**convert_glmnet_arguments(0.1, 0.3)),
        [counts, None, offset],
    ),
    "costs, Gamma('log'), alpha=0.3, weights=w, offset=o": (
        pe.SparseGammaRegression(**convert_glmnet_arguments(0.1, 0.3)),
        [costs, weights, offset],
    ),
}
# The same for cross-validation, with the factor between glmnet's deviance and our error.
GRID = {"alphas": 8, "eps": 0.2, "cv": PredefinedSplit(folds), "standardize": True}
CURVES = {
    "y": (pe.LassoCV(**GRID), [y], 1),
    "two, family='binomial'": (pe.SparseLogisticRegressionCV(**GRID), [binary_labels], 2),
    "costs, family=Gamma('log')": (pe.SparseGammaRegressionCV(**GRID), [costs], 1),
}

# The same for the relaxed lasso.
RELAXED_GRID = GRID | {"relax": True, "eps": 0.3}
RELAXED_CURVES = {
    "y": (pe.LassoCV(**RELAXED_GRID), [y], 1),
    "counts, family='poisson', offset=o": (pe.SparsePoissonRegressionCV(**RELAXED_GRID), [counts, None, offset], 1),
}

DEFINITIONS = """
fit <- function(...) unlist(lapply(c(coef(glmnet(X, ..., lambda=0.1, thresh=1e-20, maxit=1e7))), as.vector))
curve <- function(...) {
    lambda <- glmnet(X, ..., nlambda=8, lambda.min.ratio=0.2)$lambda
    cv <- cv.glmnet(X, ..., lambda=lambda, foldid=folds, thresh=1e-20)
    c(cv$lambda.min, cv$lambda.1se, cv$lambda, cv$cvm, cv$cvsd)
}
relaxed <- function(...) {
    lambda <- glmnet(X, ..., nlambda=8, lambda.min.ratio=0.3)$lambda
    cv <- do.call(cv.glmnet, list(X, ..., lambda=lambda, foldid=folds, thresh=1e-20, relax=TRUE))
    r <- cv$relaxed
    curves <- c(sapply(r$statlist, "[[", "cvm"), sapply(r$statlist, "[[", "cvsd"))
    coefficients <- as.vector(coef(cv, s="lambda.min", gamma="gamma.min"))
    c(r$lambda.min, r$lambda.1se, r$gamma.min, curves, coefficients, r$gamma.1se)
}
glmnet.control(epsnr=1e-14, mxitnr=200)
"""


@pytest.fixture(scope="module")
def glmnet(tmp_path_factory):
    """Return glmnet's result for each call, from one run of R."""
    expressions = {call: f"fit({call})" for call in FITS} | {call: f"curve({call})" for call in CURVES}
    expressions |= {("relaxed", call): f"relaxed({call})" for call in RELAXED_CURVES}
    return evaluate_in_r(tmp_path_factory.mktemp("glmnet"), INPUTS, DEFINITIONS, expressions)


def test_manual_lists_every_glmnet_argument(tmp_path):
    names = run_r_script(tmp_path, {}, ["writeLines(names(c(formals(glmnet), formals(cv.glmnet))))"])
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", MANUAL, re.MULTILINE))
    assert len(names) > 40
    assert set(names) - {"..."} - set(re.findall(r"`([\w.]+)[`=]", first_cells)) == set()


@pytest.mark.parametrize("call", FITS)
def test_converted_arguments_match_glmnet(glmnet, call):
    model, arguments = FITS[call]
    model.fit(X, *arguments)
    assert model.coef_.any()
    assert_allclose(np.c_[model.intercept_, np.atleast_2d(model.coef_)].ravel(), glmnet[call], atol=1e-5)


def test_unconverted_glmnet_arguments_give_different_fit(glmnet):
    model = pe.ElasticNet(0.1, l1_ratio=0.3, standardize=True).fit(X, y)
    assert np.abs(model.coef_ - glmnet["y, alpha=0.3"][1:]).max() > 0.01


@pytest.mark.parametrize("call", CURVES)
def test_cv_matches_glmnet(glmnet, call):
    model, arguments, factor = CURVES[call]
    model.fit(X, *arguments)
    curve = factor * np.r_[-model.mean_scores_, model.score_errors_]
    assert_allclose(np.r_[model.alpha_best_, model.alpha_1se_, model.alphas_, curve], glmnet[call], rtol=1e-4)


@pytest.mark.parametrize("call", RELAXED_CURVES)
def test_relaxed_cv_matches_glmnet(glmnet, call):
    model, arguments, factor = RELAXED_CURVES[call]
    model.fit(X, *arguments)
    curves = factor * np.r_[-model.mean_scores_.ravel(), model.score_errors_.ravel()]
    actual = np.r_[model.alpha_best_, model.alpha_1se_, model.gamma_, curves, model.intercept_, model.coef_]
    gamma_1se = model.set_params(rule="1se").fit(X, *arguments).gamma_
    # glmnet replaces γ = 0 by 1e-5.
    assert_allclose(np.r_[actual, gamma_1se], glmnet["relaxed", call], rtol=1e-4, atol=1e-5)
