"""`CoxLoss` against its definition, which takes O(n²)."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import proxjax as px
from proxjax.utils import prefix_scan

SAMPLE_COUNT = 24
FEATURE_COUNT = 3


def make_problem(seed, has_start=True):
    """Return y, X and the options of a problem with ties of every kind, strata and weights of 0."""
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 4, SAMPLE_COUNT)
    y = np.column_stack([start, start + rng.integers(1, 4, SAMPLE_COUNT), rng.random(SAMPLE_COUNT) < 0.7])
    options = {
        "strata": rng.integers(0, 3, SAMPLE_COUNT),
        "weights": rng.uniform(0.5, 2, SAMPLE_COUNT) * (rng.random(SAMPLE_COUNT) < 0.8),
        "offset": rng.standard_normal(SAMPLE_COUNT),
    }
    return y[:, 1 - has_start :].astype(float), rng.standard_normal((SAMPLE_COUNT, FEATURE_COUNT)), options


def compute_reference(y, X, x, *, ties, strata, weights, offset):
    """Return the value, the gradient and the Hessian, from one explicit risk set for each event."""
    start = y[:, 0] if y.shape[1] == 3 else -1
    time, is_event = y[:, -2], (y[:, -1] == 1) & (weights > 0)
    eta = X @ x + offset
    value, grad, hessian = -(weights * is_event) @ eta, -(weights * is_event) @ X, 0
    for stratum, event_time in set(zip(strata[is_event], time[is_event], strict=True)):
        is_at_risk = (strata == stratum) & (start < event_time) & (event_time <= time) & (weights > 0)
        is_tied = is_at_risk & is_event & (time == event_time)
        for fraction in np.arange(is_tied.sum()) / is_tied.sum() * (ties == "efron"):
            log_risks = eta[is_at_risk] + np.log((weights * (1 - fraction * is_tied))[is_at_risk])
            probabilities = np.exp(log_risks - logsumexp(log_risks))
            mean = probabilities @ X[is_at_risk]
            centered = X[is_at_risk] - mean
            value += weights[is_tied].mean() * logsumexp(log_risks)
            grad += weights[is_tied].mean() * mean
            hessian += weights[is_tied].mean() * (centered.T * probabilities) @ centered
    return value, grad, hessian


@jax.jit
def evaluate(f, x):
    """Return the value, the gradient and the Hessian, the last both explicitly and from the quadratic model."""
    model = f.build_quadratic_model(x, jnp.zeros(()))
    return *f.value_and_grad(x), f.compute_hessian(x), jax.jacfwd(model.grad)(x)


def assert_matches_reference(f, x, expected):
    for actual_part, expected_part in zip(evaluate(f, x), (*expected, expected[-1]), strict=True):
        assert_allclose(actual_part, expected_part, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("has_start", [False, True])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_derivatives_match_definition(ties, has_start):
    for seed in range(30):
        y, X, options = make_problem(seed, has_start)
        x = np.random.default_rng(seed).standard_normal(FEATURE_COUNT)
        f = px.CoxLoss(y, X, ties=ties, **options)
        assert_matches_reference(f, x, compute_reference(y, X, x, ties=ties, **options))


def test_predictor_beyond_range_of_exp_matches_definition():
    for seed in range(10):
        y, X, options = make_problem(seed, has_start=False)
        x = np.array([900.0, -500, 100])
        assert_matches_reference(px.CoxLoss(y, X, **options), x, compute_reference(y, X, x, ties="efron", **options))


def test_sparse_design_matches_definition():
    y, X, options = make_problem(0)
    X, x = X * (X > 0), np.ones(FEATURE_COUNT)
    f = px.CoxLoss(y, scipy.sparse.csr_array(X), **options)
    assert_matches_reference(f, x, compute_reference(y, X, x, ties="efron", **options))


@pytest.mark.parametrize("has_start", [False, True])
def test_pad_samples_keeps_derivatives(has_start):
    y, X, options = make_problem(1, has_start)
    rows = slice(SAMPLE_COUNT - 7)
    short_options = {name: values[rows] for name, values in options.items()}
    expected_structure = px.CoxLoss(y, X, **options)
    f = (
        px.CoxLoss(y[rows], X[rows], **short_options)
        .pad_samples(SAMPLE_COUNT)
        .replace(design=expected_structure.design)
    )
    assert jax.tree.map(jax.typeof, f).__repr__() == jax.tree.map(jax.typeof, expected_structure).__repr__()
    x = np.ones(FEATURE_COUNT)
    assert_matches_reference(f, x, compute_reference(y[rows], X[rows], x, ties="efron", **short_options))


def test_replace_weights_updates_tied_events():
    y, X, options = make_problem(2)
    weights, x = options["weights"][::-1], np.ones(FEATURE_COUNT)
    f = px.CoxLoss(y, X, **options).replace(weights=weights)
    assert_matches_reference(f, x, compute_reference(y, X, x, ties="efron", **options | {"weights": weights}))


def test_traced_data_match_definition():
    problems = [make_problem(seed) for seed in range(3)]
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *problems)
    batch[0][-1, 0, 0] = -1
    x = np.ones(FEATURE_COUNT)
    values = jax.jit(jax.vmap(lambda y, X, options: px.CoxLoss(y, X, **options)(x)))(*batch)
    expected = [compute_reference(y, X, x, ties="efron", **options)[0] for y, X, options in problems[:-1]]
    assert_allclose(values, [*expected, np.nan])


def test_parallel_scan_matches_definition(monkeypatch):
    monkeypatch.setattr(prefix_scan, "has_accelerator", lambda: True)
    y, X, options = make_problem(3, has_start=False)
    x = np.ones(FEATURE_COUNT)
    value, grad = jax.jit(lambda f: f.value_and_grad(x))(px.CoxLoss(y, X, **options))
    expected_value, expected_grad, _ = compute_reference(y, X, x, ties="efron", **options)
    assert_allclose(np.r_[value, grad], np.r_[expected_value, expected_grad])


def test_solution_derivative_matches_implicit_function_theorem():
    y, X, options = make_problem(4, has_start=False)
    f = px.CoxLoss(y, X, **options)
    x, derivative = jax.jvp(lambda lam: px.fista(f, px.SqrNormL2(lam), tol=1e-10).x, (2.0,), (1.0,))
    _, grad, hessian = compute_reference(y, X, np.asarray(x), ties="efron", **options)
    assert_allclose(grad, -2 * x, atol=1e-8)
    assert_allclose(derivative, -np.linalg.solve(hessian + 2 * np.eye(FEATURE_COUNT), x), rtol=1e-6)


def test_float32_design_keeps_times_distinct():
    f = px.CoxLoss([[1.7e9, 1], [1.7e9 + 1, 1]], np.array([[1], [0]], np.float32), ties="breslow")
    value = f(np.zeros(1, np.float32))
    assert value.dtype == np.float32
    assert_allclose(value, np.log(2), rtol=1e-6)


RESPONSE_FORMATS = {
    "list": lambda columns: np.column_stack(list(columns.values())).tolist(),
    "jax": lambda columns: jnp.column_stack(list(columns.values())),
    "pandas": lambda columns: pd.DataFrame(columns).set_axis(["a", "b", "c"], axis=1).astype(int),
    "pandas_by_name": lambda columns: pd.DataFrame(columns)[["Status", "stop", "start"]].astype("Int64"),
    "polars": lambda columns: pl.DataFrame(columns)[["stop", "Status", "start"]],
    "structured": lambda columns: np.rec.fromarrays([columns[name] for name in ("Status", "start", "stop")]),
}


@pytest.mark.parametrize("name", RESPONSE_FORMATS)
def test_response_formats_give_same_loss(name):
    y, X, _ = make_problem(5)
    response = RESPONSE_FORMATS[name]({"start": y[:, 0], "stop": y[:, 1], "Status": y[:, 2] == 1})
    jax.tree.map(assert_array_equal, px.CoxLoss(response, X), px.CoxLoss(y, X))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([[1, 0], [2, 0]], {}, "y has no event"),
        ([[1, 1], [2, 0]], {"weights": [0, 1]}, "y has no event with positive weight"),
        ([[-3, 1], [2, 0]], {}, "time in y must be non-negative, but -3"),
        ([[np.nan, 1], [2, 0]], {}, "time column of y has 1 NaN"),
        ([[1, 2], [2, 1]], {}, r"event column of y must be 0 \(censored\) or 1 \(event\), but 2"),
        ([[1, 1, 1], [0, 2, 1]], {}, "stop in y must be greater than its start, but 1"),
        ([[-1, 1, 1], [0, 2, 1]], {}, "start in y must be non-negative, but -1"),
        ([1, 2], {}, r"columns \(time, event\).*shape is \(2,\)"),
        ([[1, 1]], {}, "X has 2 rows"),
        (pd.DataFrame({"time": [1, 2]}), {}, r"its columns are \['time'\]"),
        (pd.DataFrame({"time": [1, 2], "event": ["dead", "alive"]}), {}, "event column of y must hold real numbers"),
        (pd.DataFrame({"time": [1, 2], "event": 1, "strata": 0}), {"strata": [0, 0]}, "both as an argument"),
        ([[1, 1], [2, 0]], {"ties": "exact"}, "ties must be 'efron' or 'breslow', but 'exact'"),
        ([[1, 1], [2, 0]], {"strata": [0]}, r"strata must have shape \(2,\)"),
        ([[1, 1], [2, 0]], {"strata": ["a", None]}, "strata has 1 missing label"),
        ([[1, 1], [2, 0]], {"strata": pd.array([1, None])}, "strata has 1 missing label"),
    ],
)
def test_invalid_input_raises(y, options, message):
    with pytest.raises(ValueError, match=message):
        px.CoxLoss(y, [[1.0], [0.0]], **options)
