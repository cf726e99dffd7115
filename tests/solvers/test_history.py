"""`history=True`, for each solver."""

import pickle

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure

import proxjax as px

rng = np.random.default_rng(0)
X = rng.standard_normal((40, 300)) + rng.standard_normal((40, 1))
y = X[:, :5].sum(axis=1) + rng.standard_normal(40)
g = px.NormL1(2.0)

SOLVERS = {
    "fista": lambda y, **options: px.fista(px.LeastSquaresLoss(y, X), g, **options),
    "working_set": lambda y, **options: px.working_set(px.LeastSquaresLoss(y, X), g, **options),
    "splitting": lambda y, **options: px.solve(px.QuantileLoss(y, X[:, :12]), g, **options),
}


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", SOLVERS)
def test_history_ends_at_the_solution(name, transform):
    solution = transform(lambda y: SOLVERS[name](y, history=True))(y)
    history = jax.tree.map(np.asarray, solution.history)
    length = np.count_nonzero(history.n_iter >= 0)
    assert solution.converged
    assert 1 < length <= history.check_count
    assert np.all(np.diff(history.n_iter[:length]) >= 0)
    assert np.isnan(history.objective[length:]).all()
    assert history.objective[0] > 1.01 * solution.objective
    for field in ("n_iter", "objective", "residual"):
        assert getattr(history, field)[length - 1] == getattr(solution, field)


def test_history_entry_equals_a_solve_with_that_max_iter():
    history = SOLVERS["fista"](y, history=True).history
    assert history.check_count > 128
    for index in (0, 50, 130):
        truncated = SOLVERS["fista"](y, max_iter=int(history.n_iter[index]), warn=False)
        assert truncated.history is None
        np.testing.assert_allclose(history.objective[index], truncated.objective, rtol=1e-9)


def test_plot_history_draws_the_residuals():
    solution = pickle.loads(pickle.dumps(SOLVERS["working_set"](y, history=True)))
    residual_line, _ = solution.plot_history(Figure().subplots()).lines
    np.testing.assert_array_equal(residual_line.get_ydata(), solution.history.residual[solution.history.n_iter >= 0])


def test_plot_history_raises_without_history():
    with pytest.raises(ValueError, match="history=True"):
        SOLVERS["working_set"](y).plot_history()
