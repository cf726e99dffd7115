import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import graphical_lasso

import proxjax as px
from tests.oracles import compute_l1_violation, make_covariances

OFF_DIAGONAL = 1 - np.eye(10)


@pytest.mark.parametrize("lam", [0.02, 0.15])
def test_graphical_lasso_matches_sklearn(lam):
    S = make_covariances()[0]
    expected = graphical_lasso(S, lam, tol=1e-10, enet_tol=1e-12, max_iter=1000)[1]
    precision = np.asarray(px.solve(px.LogDetLoss(S), px.NormL1(lam, OFF_DIAGONAL), tol=1e-9).x)
    assert_allclose(precision, expected, atol=1e-6)
    assert_array_equal(precision != 0, expected != 0)


def test_logdet_elastic_net_matches_cvxpy():
    S = make_covariances()[0]
    T = cp.Variable((10, 10), symmetric=True)
    objective = cp.trace(S @ T) - cp.log_det(T) + 0.1 * cp.sum(cp.abs(T)) + 0.05 * cp.sum_squares(T)
    solution = px.solve(px.LogDetLoss(S), px.ElasticNet(0.2, 0.5), tol=1e-9)
    assert solution.objective == pytest.approx(cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL), rel=1e-7)
    assert_allclose(solution.x.to_dense(), T.value, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_logdet_singular_covariance_gives_positive_definite_optimum(seed):
    S = make_covariances(seed, n=4)[0]
    precision = np.asarray(px.solve(px.LogDetLoss(S), px.NormL1(0.05, OFF_DIAGONAL)).x)
    assert np.linalg.eigvalsh(precision)[0] > 0
    assert compute_l1_violation(precision, S - np.linalg.inv(precision), 0.05 * OFF_DIAGONAL) <= 1e-7


def test_logdet_lambda_max_is_largest_off_diagonal_covariance():
    S = make_covariances()[0]
    assert px.lambda_max(px.LogDetLoss(S), px.NormL1(1, OFF_DIAGONAL)) == pytest.approx(np.abs(S * OFF_DIAGONAL).max())


def test_logdet_value_is_infinite_outside_domain():
    assert px.LogDetLoss(np.eye(2))(-np.eye(2)) == np.inf
