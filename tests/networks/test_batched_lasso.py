"""The nodewise lassos."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Lasso

from proxjax.networks.batched_lasso import CorrelationOperator, solve_lassos


def make_scores(row_count, variable_count, factor_loading=1.0):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((row_count, variable_count))
    return stats.zscore(noise + factor_loading * rng.standard_normal((row_count, 1)))


def regress_nodes(scores, nodes, lams):
    linear = scores[:, nodes].T @ scores / len(scores)
    return solve_lassos(CorrelationOperator(scores), linear, np.array(lams), np.array(nodes))


@pytest.mark.parametrize(
    ("shape", "lams"),
    [
        pytest.param((200, 10), [0.1, 0.1, 0.1], id="few_variables"),
        pytest.param((100, 1600), [0.1, 0.1, 0.1], id="factored"),
        pytest.param((600, 200), [0.1, 0.015, 0.003], id="growing_predictor_counts"),
    ],
)
def test_solve_lassos_matches_sklearn(shape, lams):
    scores = make_scores(*shape, factor_loading=1.5 if shape[1] > shape[0] else 1.0)
    nodes = [0, 3, 9]
    for node, lam, coefficients in zip(nodes, lams, regress_nodes(scores, nodes, lams), strict=True):
        lasso = Lasso(lam, tol=1e-12, max_iter=100_000).fit(np.delete(scores, node, axis=1), scores[:, node])
        np.testing.assert_allclose(coefficients, np.insert(lasso.coef_, node, 0), atol=1e-5)


def test_duplicated_predictors_get_equal_coefficients():
    scores = make_scores(200, 6)
    expected = regress_nodes(scores, [0], [0.05])[0]
    actual = regress_nodes(scores[:, [0, 1, 2, 3, 4, 5, 1, 1]], [0], [0.05])[0]
    assert expected[1] > 0.05
    np.testing.assert_allclose(actual[[1, 6, 7]], expected[1] / 3, atol=1e-6)
    np.testing.assert_allclose(actual[2:6], expected[2:], atol=1e-6)


def test_unbounded_lasso_is_solved_at_larger_lambda():
    correlation = CorrelationOperator(make_scores(200, 2)[:, [0, 1, 1]])
    # The objective decreases along (0, 1, -1) for any λ below 0.2. The first λ above that is 0.1·1.25⁴.
    actual = solve_lassos(correlation, np.array([[0, 0.4, 0.0]]), np.array([0.1]), np.array([0]))
    np.testing.assert_allclose(actual, [[0, 0.4 - 0.1 * 1.25**4, 0]], atol=1e-6)
