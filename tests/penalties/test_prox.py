"""Values and proximal operators against brute force and closed forms, and their derivatives at singular points."""

import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import proxjax as px

apply_prox = jax.jit(lambda g, v, step: g.prox(v, step))
compute_value = jax.jit(lambda g, x: g.value(x))


def compute_mcp(magnitude, lam=0.8, gamma=3):
    return np.where(magnitude <= gamma * lam, lam * magnitude - magnitude**2 / (2 * gamma), gamma * lam**2 / 2)


def compute_scad(magnitude, lam=0.8, gamma=3):
    middle = (2 * gamma * lam * magnitude - magnitude**2 - lam**2) / (2 * (gamma - 1))
    return np.select([magnitude <= lam, magnitude <= gamma * lam], [lam * magnitude, middle], lam**2 * (gamma + 1) / 2)


# With the weight of 2, these fall below, on and above gamma − 1, gamma and gamma + 1.
STEPS = [0.05, 0.7, 1, 1.2, 1.5, 1.8, 2, 3, 20]


@pytest.mark.parametrize(
    ("g", "phi"),
    [
        (px.MCP(0.8, 3, 2), compute_mcp),
        (px.SCAD(0.8, 3, 2), compute_scad),
        (px.NormL0(0.8, 2), lambda magnitude: 0.8 * (magnitude != 0)),
    ],
    ids=["MCP", "SCAD", "NormL0"],
)
def test_nonconvex_prox_matches_grid_search(g, phi):
    v = np.arange(-240, 241) / 20
    grid = np.arange(-2400, 2401)[:, None] / 200
    np.testing.assert_allclose(compute_value(g, v), 2 * phi(np.abs(v)).sum())
    for step in STEPS:
        x = np.asarray(apply_prox(g, v, float(step)))
        actual, grid_objectives = (2 * phi(np.abs(x)) + (x - v) ** 2 / (2 * step) for x in (x, grid))
        assert np.all(actual <= grid_objectives.min(axis=0) + 1e-12)


@pytest.mark.parametrize(("cls", "phi"), [(px.GroupMCP, compute_mcp), (px.GroupSCAD, compute_scad)])
def test_nonconvex_group_prox_matches_grid_search(cls, phi):
    v = np.linspace(0, 9, 40) * np.stack([np.cos(np.arange(40)), np.sin(np.arange(40))])
    g = cls(0.8, 3, np.tile(np.arange(40), 2), np.full(40, 2))
    grid = np.stack(np.meshgrid(*[np.arange(-90, 91) / 10] * 2)).reshape(2, -1, 1)
    np.testing.assert_allclose(compute_value(g, v.ravel()), 2 * phi(np.hypot(*v)).sum())
    for step in STEPS:
        x = np.asarray(apply_prox(g, v.ravel(), float(step))).reshape(2, 1, 40)
        actual, grid_objectives = (
            2 * phi(np.hypot(*x)) + np.sum((x - v[:, None]) ** 2, axis=0) / (2 * step) for x in (x, grid)
        )
        assert np.all(actual <= grid_objectives.min(axis=0) + 1e-12)


@pytest.mark.parametrize("k", [0, 1, 3, 6, 9])
def test_l0_ball_prox_matches_enumeration_with_ties(k):
    v = np.array([2.0, -1, 1, 0, -2, 1])
    x = np.asarray(apply_prox(px.IndBallL0(k), v, 1.0))
    assert np.count_nonzero(x) <= k
    assert np.sum((x - v) ** 2) == min(
        np.sum(np.delete(v, S) ** 2) for S in map(list, itertools.combinations(range(6), min(k, 6)))
    )


def compute_nuclear_prox(v, lam):
    left, values, right = np.linalg.svd(v, full_matrices=False)
    return left * np.maximum(values - lam, 0) @ right


def compute_psd_projection(v, lam):
    values, vectors = np.linalg.eigh((v + v.T) / 2)
    return vectors * np.maximum(values, 0) @ vectors.T


@pytest.mark.parametrize(
    ("build_penalty", "compute_expected", "shape", "spectra"),
    [
        (px.NuclearNorm, compute_nuclear_prox, (4, 6), [[2, 2, 2, 2], [2, 2, 0, 0], [3, 0.5, 0.5, 0], [0, 0, 0, 0]]),
        (lambda _: px.IndPSD(), compute_psd_projection, (4, 4), [[1, 1, 1, 1], [2, 2, -2, -2], [-1, -1, -1, -1]]),
    ],
    ids=["NuclearNorm", "IndPSD"],
)
def test_spectral_prox_derivatives_at_repeated_values(build_penalty, compute_expected, shape, spectra):
    rng = np.random.default_rng(0)
    direction, cotangent = rng.standard_normal((2, *shape))
    rotation = np.linalg.qr(rng.standard_normal((4, 4)))[0]

    def compute_output(s, v):
        return jnp.sum(cotangent * build_penalty(1 + s).prox(v + s * direction, 1.0))

    compute_derivatives = jax.jit(lambda v: jax.jvp(lambda s: jax.value_and_grad(compute_output)(s, v), (0.0,), (1.0,)))
    for spectrum, basis in itertools.product(spectra, [np.eye(4), rotation]):
        v = basis * spectrum @ basis.T @ np.eye(*shape)
        before, center, after = (
            np.sum(cotangent * compute_expected(v + s * direction, 1 + s)) for s in (-1e-4, 0, 1e-4)
        )
        first_derivative = (after - before) / 2e-4
        second_derivative = (after - 2 * center + before) / 1e-8
        np.testing.assert_allclose(
            np.ravel(compute_derivatives(v)), [center, first_derivative, first_derivative, second_derivative], atol=1e-5
        )


@pytest.mark.parametrize("cls", [px.IndBallL1, px.IndBallL2, px.IndSimplex])
def test_large_float32_projection_is_on_boundary(cls):
    noise = np.random.default_rng(0).standard_normal(20_000).astype(np.float32)
    spike = np.where(np.arange(20_000) == 0, np.float32(0.5), np.float32(1e-5) * noise) + np.float32(0.3)
    for v in (noise, 1e8 * noise, 1e4 + noise, spike):
        x = np.asarray(apply_prox(cls(0.7), v, 1.0))
        assert compute_value(cls(0.7), x) == 0
        assert compute_value(cls(0.7), 1.001 * x) == np.inf
        assert not np.any(apply_prox(cls(0), v, 1.0))


@pytest.mark.parametrize(
    ("g", "x"),
    [
        (px.IndBox(0, 1), [0.5, 1 + 1e-9]),
        (px.IndNonnegative(), [1, -1e-9]),
        (px.IndSimplex(), [1.5, -0.5]),
        (px.IndBallL0(1), [1, 1e-30]),
        (px.IndPSD(), np.diag([1, -1e-9])),
        (px.IndPSD(), np.array([[1, 0.1], [0, 1]])),
        (px.GroupNormL2(1, [0, 0], positive=True), [1, -1]),
        (px.GroupNormL2(1, [0, 1], [1, np.inf]), [0, 1]),
    ],
)
def test_value_is_infinite_outside_domain(g, x):
    assert compute_value(g, np.array(x, float)) == np.inf


def test_box_prox_derivative_is_zero_where_bounds_are_equal():
    g = px.IndBox([1, 0], [1, 2])
    np.testing.assert_array_equal(jax.jit(jax.jacobian(lambda v: g.prox(v, 1.0)))(np.ones(2)), np.diag([0, 1]))


LABELS = ["b", "a", "b", "c"]


@pytest.mark.parametrize(
    "labels",
    [
        LABELS,
        [7, -1, 7, 10**12],
        [0.5, 0.25, 0.5, 3],
        pd.Series(LABELS),
        pd.Categorical(LABELS),
        np.array([1, 0, 1, 2], np.uint8),
    ],
)
def test_group_weights_follow_sorted_labels(labels):
    g = px.GroupNormL2(2, labels, [1, 10, 100])
    x = np.array([3.0, 1, 4, 2])
    assert compute_value(g, x) == 2 * (1 + 50 + 200)
    np.testing.assert_allclose(g.kkt_violation(x), [1 - 2, 5 - 20, 2 - 200])


def test_scalar_group_weight_is_broadcast():
    assert compute_value(px.GroupNormL2(1, LABELS, 10), np.array([3.0, 1, 4, 2])) == 80


def test_group_labels_are_traced_without_retracing():
    x = np.array([3.0, 1, 4, 2])
    compute_traced_once = jax.jit(chex.assert_max_traces(lambda g: g.value(x), 1))
    assert compute_traced_once(px.GroupNormL2(1, LABELS)) == 8
    assert compute_traced_once(px.GroupNormL2(1, [3, 2, 1, 0])) == 10
    build_and_evaluate = jax.jit(lambda labels: px.GroupNormL2(1, labels, [1, 10, 100]).value(x))
    assert build_and_evaluate(np.array([7, -1, 7, 9])) == 251


def test_group_restrict_keeps_weights_and_separates_unused_entries():
    g = px.GroupNormL2(1, LABELS, [1, 10, 100])
    assert compute_value(g.restrict([3, 0]), np.array([2.0, 3])) == 230
    compute_scores = jax.jit(lambda S, nonzero: g.restrict(S).urgency(jnp.ones(4), nonzero))
    is_retained = compute_scores(np.array([2, 3, -1, 0]), np.array([True, True, False, False])) == np.inf
    assert is_retained.tolist() == [True, True, False, True]


@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
def test_sparse_group_lambda_max_matches_prox_threshold(l1_ratio):
    grad = np.array([1.0, 9, -3, 0.5])
    g = px.SparseGroup(1, l1_ratio, LABELS, [0, 2, 1], l1_weights=[0, 0, 1, 1])
    lam = float(jax.jit(lambda g: g.compute_lambda_max(grad))(g))
    penalized_indices = [2, 3] if l1_ratio == 1 else [0, 2, 3]
    assert not np.any(np.asarray(apply_prox(g.with_lam(lam * (1 + 1e-9)), grad, 1.0))[penalized_indices])
    assert np.any(np.asarray(apply_prox(g.with_lam(lam * (1 - 1e-9)), grad, 1.0))[penalized_indices])


@pytest.mark.parametrize(
    ("build_penalty", "message"),
    [
        (lambda: px.ElasticNet(1, 1.5), "l1_ratio must be in"),
        (lambda: px.MCP(1, 0), "gamma must be"),
        (lambda: px.GroupSCAD(1, 1, [0]), "gamma must be finite and above 1"),
        (lambda: px.RowNormL2(-1), "lam must be"),
        (lambda: px.PairwiseFused(1, np.nan), "lam_fuse must be"),
        (lambda: px.GroupNormL2(1, [0, 1, 1], [1, 1, 1]), "each of 2 groups"),
        (lambda: px.GroupNormL2(1, [0, 1], [1, -1]), "weights must be non-negative"),
        (lambda: px.GroupNormL2(1, [0, np.nan]), "missing"),
        (lambda: px.GroupNormL2(1, ["a", np.nan]), "sortable"),
        (lambda: px.GroupNormL2(1, ["a", None]), "sortable"),
        (lambda: px.GroupNormL2(1, [1, "1"]), "sortable"),
        (lambda: px.GroupNormL2(1, [[0, 1], [2]]), "one label for each coordinate"),
        (lambda: px.GroupNormL2(1, 3), "one label for each coordinate"),
        (lambda: px.IndBox([0, 2], 1), "at most upper"),
        (lambda: px.IndBox([0, 0], [1, 1, 1]), "upper has shape"),
        (lambda: px.IndBox(np.inf), "lower must be"),
        (lambda: px.IndBallL1(-1), "radius must be"),
        (lambda: px.IndBallL0(1.5), "non-negative integer"),
    ],
)
def test_constructor_raises_on_invalid_parameters(build_penalty, message):
    with pytest.raises(ValueError, match=message):
        build_penalty()
