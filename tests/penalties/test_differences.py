"""Total variation and trend filtering."""

import cvxpy as cp
import jax
import jax.numpy as jnp
import networkx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose, assert_array_equal

import proxjax as px
from tests.convex_programs import assert_matches_program, solve_program
from tests.differences import TOL, assert_gradient

N = 40
rng = np.random.default_rng(0)
SIGNAL = np.repeat([0.0, 2.0, -1.0, 0.0], N // 4) + 0.4 * rng.standard_normal(N)
IMAGE = np.kron(rng.standard_normal((3, 2)), np.ones((4, 5))) + 0.3 * rng.standard_normal((12, 10))
X = rng.standard_normal((60, N))
POSITIONS = np.cumsum(rng.uniform(0.2, 2, N))
EDGES = np.array([(first, second) for first in range(N) for second in (first + 1, first + 11) if second < N])
EDGE_WEIGHTS = rng.uniform(0.5, 2, len(EDGES))
ADJACENCY = scipy.sparse.coo_array((EDGE_WEIGHTS, EDGES.T), shape=(N, N))


def assert_chain_optimal(x, v, step, lam, rtol):
    """The partial sums of (x − v)/step lie in [−λ, λ], equal ±λ at each jump, and end at zero."""
    x = np.asarray(x, float)
    dual = np.cumsum((x - v) / step)
    jumps = np.diff(x)
    assert abs(dual).max() <= lam * (1 + rtol)
    assert_allclose(dual, np.append(np.where(jumps == 0, dual[:-1], lam * np.sign(jumps)), 0), atol=rtol * lam)


def make_trend_matrix(order, positions):
    matrix = np.diff(np.eye(len(positions)), axis=0)
    for k in range(1, order):
        matrix = np.diff(k / (positions[k:] - positions[:-k])[:, None] * matrix, axis=0)
    return matrix


@pytest.mark.parametrize("seed", range(20))
def test_chain_prox_satisfies_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    signals = [rng.standard_normal(500), rng.integers(0, 3, 500), np.linspace(0, 1, 500) ** 2, rng.random(500).cumsum()]
    scale = 10 ** rng.uniform(-8, 8)
    v, lam = scale * (signals[seed % 4] + 100.0), scale * 10 ** rng.uniform(-1, 3)
    step = 10 ** rng.uniform(-2, 2, 500) if seed % 3 else np.ones(500)
    assert_chain_optimal(px.TotalVariation(lam).prox(v, step), v, step, lam, rtol=1e-7)


@pytest.mark.parametrize(("dtype", "step"), [(np.float64, 1e-20), (np.float32, 1e-10)])
def test_chain_prox_with_tiny_steps_matches_fixed_entries(dtype, step):
    is_fixed = np.arange(N) % 13 == 5
    x = cp.Variable(N)
    objective = cp.sum_squares(x - SIGNAL) / 2 + 2 * cp.tv(x)
    expected = solve_program(objective, [x[is_fixed] == SIGNAL[is_fixed]])
    x.value = np.asarray(px.TotalVariation(2.0).prox(SIGNAL.astype(dtype), np.where(is_fixed, step, 1)), float)
    rtol = max(1e-9, 4 * np.finfo(dtype).eps)
    assert_allclose(x.value[is_fixed], SIGNAL[is_fixed], rtol=rtol)
    assert_allclose(objective.value, expected, rtol=rtol)


def test_chain_prox_in_float32_matches_float64():
    v = (np.repeat(SIGNAL, 500) + np.random.default_rng(0).standard_normal(500 * N) + 100).astype(np.float32)
    g = px.TotalVariation(30.0)
    assert_allclose(g.prox(v, 1.0), g.prox(v.astype(float), 1.0), atol=1e-4)


def test_chain_prox_at_extreme_arguments():
    assert_array_equal(px.TotalVariation(0.0).prox(SIGNAL, 1.0), SIGNAL)
    assert_array_equal(px.TotalVariation(1.0).prox(SIGNAL, 0.0), SIGNAL)
    assert_allclose(px.TotalVariation(1e100).prox(SIGNAL, 1.0), SIGNAL.mean())
    assert_array_equal(px.TotalVariation(1.0).prox([3.0], 1.0), [3.0])


def test_prox_along_one_axis_treats_each_line_separately():
    expected = np.stack([px.TotalVariation(0.5).prox(column, 1.0) for column in IMAGE.T], axis=1)
    assert_allclose(px.TotalVariation(0.5, axes=-2).prox(IMAGE, 1.0), expected)
    assert_allclose(px.TrendFilter(0.5, order=1).prox(IMAGE, 1.0), expected)
    assert_allclose(px.TotalVariation(0.5).prox(IMAGE[:, :1], 1.0), expected[:, :1])


def test_chain_prox_gradient_matches_finite_differences():
    arguments = {"v": SIGNAL, "step": POSITIONS / 20, "lam": 0.6}
    assert_gradient(lambda v, step, lam: px.TotalVariation(lam).prox(v, step), arguments)


@pytest.mark.parametrize("decades", [0, 3, 6])
def test_fused_lasso_on_raw_columns_matches_cvxpy(decades):
    scales = 10 ** np.random.default_rng(decades).uniform(0, decades, N)
    y = 1e3 + X @ SIGNAL
    f = px.LeastSquaresLoss(y, X * scales, fit_intercept=True)
    # cvxpy needs a variable in the units of the standardized columns.
    scaled_x = cp.Variable(N)
    x = cp.multiply(scaled_x, 1 / scales)
    expected = solve_program(
        cp.sum_squares((X - X.mean(0)) @ scaled_x - (y - y.mean())) / 2 + 20 * cp.norm1(x) + 50 * cp.tv(x)
    )
    solution = px.solve(f, px.NormL1(20.0) + px.TotalVariation(50.0))
    assert solution.n_iter < 2000
    assert_allclose(solution.objective, expected, rtol=1e-6)


def test_path_starts_where_solution_becomes_constant():
    f = px.LeastSquaresLoss(X @ (SIGNAL + 3), X)
    path = px.solve_path(f, px.TotalVariation(), px.lambda_max(f, px.TotalVariation()) * np.array([1.001, 0.999]))
    assert (np.ptp(path.x, axis=1) > 0).tolist() == [False, True]


def test_solve_under_vmap_matches_prox():
    lams = np.array([0.1, 1.0, 10.0])
    actual = jax.vmap(lambda lam: px.solve(px.LeastSquaresLoss(SIGNAL), px.TotalVariation(lam)).x)(lams)
    for x, lam in zip(actual, lams, strict=True):
        assert_chain_optimal(x, SIGNAL, 1.0, lam, rtol=1e-4)


@pytest.mark.parametrize("isotropic", [True, False])
def test_image_denoising_matches_cvxpy(isotropic):
    x = cp.Variable(IMAGE.shape)
    down = cp.vstack([cp.diff(x, axis=0), np.zeros((1, 10))])
    right = cp.hstack([cp.diff(x, axis=1), np.zeros((12, 1))])
    gradient = cp.vstack([cp.vec(down, "C"), cp.vec(right, "C")])
    objective = cp.sum_squares(x - IMAGE) / 2 + 0.3 * cp.sum(cp.norm(gradient, 2 if isotropic else 1, axis=0))
    g = px.TotalVariation(0.3, isotropic=isotropic) + px.IndBox(-0.5, 0.5)
    assert_matches_program(px.LeastSquaresLoss(IMAGE), g, x, objective, [cp.abs(x) <= 0.5])


def test_value_on_volume_and_color_image():
    volume = np.random.default_rng(0).standard_normal((4, 5, 3))
    gradient = [np.diff(volume, axis=axis, append=volume.take([-1], axis)) for axis in range(3)]
    assert_allclose(px.TotalVariation(2.0)(volume), 2 * np.linalg.norm(gradient, axis=0).sum())
    assert_allclose(px.TotalVariation(2.0, axes=(0, 1))(volume), 2 * np.linalg.norm(gradient[:2], axis=0).sum())
    assert_allclose(px.TotalVariation(2.0, isotropic=False)({"a": volume}), 2 * np.abs(gradient).sum())


@pytest.mark.parametrize(
    ("g", "shape"),
    [
        (px.TotalVariation(axes=(0, 2)), (3, 2, 4)),
        (px.TrendFilter(order=3, positions=POSITIONS), (N, 2)),
        (px.TrendFilter(), (N,)),
        (px.GraphTotalVariation(1.0, EDGES), (N, 2)),
    ],
)
def test_operator_adjoint_and_squares_match_its_matrix(g, shape):
    x = np.random.default_rng(0).standard_normal(shape)
    operator = g.split(x)[0].operator
    matrix = jax.jit(jax.jacfwd(lambda x: ravel_pytree(operator.apply(x.reshape(shape)))[0]))(x.ravel())
    u = operator.apply(x)
    for actual, expected in ((operator, matrix), (operator.square_entries(), matrix**2)):
        assert_allclose(ravel_pytree(actual.apply(x))[0], expected @ x.ravel())
        assert_allclose(actual.apply_adjoint(u, x).ravel(), expected.T @ ravel_pytree(u)[0])


@pytest.mark.parametrize(("order", "positions"), [(2, None), (3, 1.7e9 + 60 * POSITIONS)])
def test_trend_filter_matches_cvxpy(order, positions):
    matrix = make_trend_matrix(order, np.arange(N) if positions is None else positions)
    lam = 2 / np.median(abs(matrix).max(axis=1))
    x = cp.Variable(N)
    objective = cp.sum_squares(x - SIGNAL) / 2 + cp.norm1(lam * matrix @ x)
    assert_matches_program(px.LeastSquaresLoss(SIGNAL), px.TrendFilter(lam, order, positions=positions), x, objective)


def test_trend_filter_gradient_matches_finite_differences():
    def solve(y, lam):
        return px.solve(px.LeastSquaresLoss(y), px.TrendFilter(lam), tol=TOL).x

    assert_gradient(solve, {"y": SIGNAL, "lam": 1.5})


def test_graph_fused_lasso_on_labeled_columns_matches_cvxpy():
    names = [f"gene{index}" for index in range(N)]
    y = X @ SIGNAL
    edge_list = pd.DataFrame(np.array(names)[EDGES], columns=["source", "target"])
    g = px.GraphTotalVariation(3.0, edge_list, EDGE_WEIGHTS) + px.NormL1(5.0)
    x = cp.Variable(N)
    fusion = EDGE_WEIGHTS @ cp.abs(x[EDGES[:, 0]] - x[EDGES[:, 1]])
    objective = cp.sum_squares(X @ x - y) / 2 + 3 * fusion + 5 * cp.norm1(x)
    assert_matches_program(px.LeastSquaresLoss(y, pd.DataFrame(X, columns=names)), g, x, objective)


def test_graph_formats_give_same_value():
    graph = networkx.Graph()
    graph.add_weighted_edges_from(zip(*EDGES[::-1].T.tolist(), EDGE_WEIGHTS[::-1], strict=True))
    labeled_graph = networkx.relabel_nodes(networkx.from_scipy_sparse_array(ADJACENCY), str)
    expected = EDGE_WEIGHTS @ abs(SIGNAL[EDGES[:, 0]] - SIGNAL[EDGES[:, 1]])
    symmetric = scipy.sparse.csr_matrix(ADJACENCY + ADJACENCY.T + scipy.sparse.eye_array(N))
    for representation in (ADJACENCY, ADJACENCY.T, symmetric, graph, labeled_graph):
        assert_allclose(px.GraphTotalVariation(1.0, representation)(SIGNAL), expected)
    reversed_penalty = px.GraphTotalVariation(1.0, labeled_graph).align_to_columns(list(labeled_graph)[::-1])
    assert_allclose(reversed_penalty(SIGNAL[::-1]), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: px.TotalVariation().prox(IMAGE, 1.0), TypeError, r"shape \(12, 10\) has no prox"),
        (lambda: px.TotalVariation(axes=2)(IMAGE), ValueError, r"axes must be distinct .* \(2,\)"),
        (lambda: px.TotalVariation(axes=0.5), ValueError, "axes must be an integer"),
        (lambda: px.TotalVariation()(jnp.ones(())), ValueError, "it is a scalar"),
        (lambda: px.TrendFilter(order=0), ValueError, "order must be a positive integer"),
        (lambda: px.TrendFilter(order=3)([1.0, 2.0, 3.0]), ValueError, "at least 4 entries"),
        (lambda: px.TrendFilter(positions=[0, 2, 2]), ValueError, "difference of positions must be positive"),
        (lambda: px.TrendFilter(positions=[0, 1, 2])(SIGNAL), ValueError, "positions has 3 entries"),
        (lambda: px.GraphTotalVariation(1.0, np.eye(3)), ValueError, "scipy.sparse.csr_array"),
        (lambda: px.GraphTotalVariation(1.0, [(0, -1)]), ValueError, "but one is -1"),
        (lambda: px.GraphTotalVariation(1.0, []), ValueError, "no edges"),
        (lambda: px.GraphTotalVariation(1.0, [(0, 1)], [1, 2]), ValueError, "each of 1 edges"),
        (lambda: px.GraphTotalVariation(1.0, ADJACENCY + 2 * ADJACENCY.T), ValueError, "different weights"),
        (lambda: px.GraphTotalVariation(1.0, [(0, N)])(SIGNAL), ValueError, "has the node 40"),
        (lambda: px.GraphTotalVariation(1.0, ADJACENCY)(IMAGE), ValueError, "has 40 nodes"),
        (lambda: px.GraphTotalVariation(1.0, [("a", "b")])(SIGNAL), ValueError, "no column names"),
        (lambda: px.GraphTotalVariation(1.0, [("a", "z")]).align_to_columns(["a", "b"]), ValueError, "extra labels"),
    ],
)
def test_invalid_use_raises(call, error, message):
    with pytest.raises(error, match=message):
        call()
