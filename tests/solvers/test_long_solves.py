"""The pauses of eager solves, which serve `KeyboardInterrupt` and the progress bar."""

import functools

import jax
import numpy as np
import pytest

import proxjax as px
from proxjax.solvers import device_driver, dispatch
from proxjax.utils.progress import ProgressBar
from tests.oracles import make_regression_data

y, X = make_regression_data(n=40, p=150)


@pytest.mark.parametrize(
    "solve",
    [
        lambda: px.fista(px.LogisticLoss(y > 0, X), px.NormL1(0.05), tol=1e-9),
        lambda: px.solve_path(px.LeastSquaresLoss(y, X), px.NormL2(), n_lams=4),
        lambda: px.solve_path(px.LeastSquaresLoss(y, X), px.NormL0(), [9.0, 3.0, 1.0]),
    ],
)
def test_pauses_change_no_result(solve, monkeypatch):
    expected = solve()
    monkeypatch.setattr(device_driver, "_MAX_FIRST_STEP_COUNT", 1)
    monkeypatch.setattr(device_driver, "_MAX_GROWTH_FACTOR", 1)
    assert np.sum(expected.n_iter) > 20
    jax.tree.map(np.testing.assert_array_equal, solve(), expected)


@pytest.mark.parametrize(
    "solve",
    [
        lambda: px.fista(px.LogisticLoss(y > 0, X), px.NormL1(0.05), tol=1e-9),
        lambda: px.solve_path(px.LeastSquaresLoss(y, X), px.NormL1()),
    ],
)
def test_interrupt_between_calls_ends_solve(solve, monkeypatch):
    counts = []

    def interrupt_third_call(self, count):
        counts.append(count)
        if len(counts) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(device_driver, "_MAX_FIRST_STEP_COUNT", 1)
    with monkeypatch.context() as patches, pytest.raises(KeyboardInterrupt):
        patches.setattr(ProgressBar, "set_count", interrupt_third_call)
        solve()
    assert np.all(solve().converged)


def test_solve_path_shows_progress_after_delay_unless_disabled(monkeypatch, capsys):
    solve_path = functools.partial(px.solve_path, px.LeastSquaresLoss(y, X), px.NormL1())
    monkeypatch.setattr(dispatch, "ProgressBar", functools.partial(ProgressBar, delay_seconds=600))
    solve_path()
    monkeypatch.setattr(dispatch, "ProgressBar", functools.partial(ProgressBar, delay_seconds=0))
    solve_path(progress=False)
    assert capsys.readouterr().err == ""
    solve_path()
    assert "/100" in capsys.readouterr().err
