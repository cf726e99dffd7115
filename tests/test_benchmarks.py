"""The accuracy measures and the harness of the benchmarks."""

import json
import time
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from benchmarks import (
    accelerator,
    accuracy,
    data,
    fresh_process,
    graphical_models,
    jobs,
    many_shapes,
    memory,
    memory_map,
    report,
    summary,
)
from benchmarks.__main__ import main
from benchmarks.dense_fista import solve_network_with_fista
from benchmarks.harness import Harness
from benchmarks.measure import TOLERANCE_GRID, Row
from benchmarks.problem import Fit, Network
from benchmarks.solvers import PLAIN_FISTA, SKLEARN, numpy, sklearn, use_defaults

PROBLEMS = {
    "lasso": data.build_regression(data.make_gaussian_data(20, 30), 0.2, intercept=True),
    "elastic net": data.build_regression(data.make_gaussian_data(20, 30), 0.2, penalty="elastic-net", l1_ratio=0.5),
    "groups": data.build_regression(data.make_grouped_data(20, 30, 3, 2), 0.2, penalty="groups", group_size=3),
    "rows": data.build_regression(data.make_multi_response_data(20, 30, 2), 0.2, penalty="rows", intercept=True),
    "multinomial": data.build_regression(
        data.make_multiclass_data(20, 30, 3), 0.2, family="multinomial", intercept=True
    ),
    "logistic": data.build_regression(data.make_binary_data(20, 30, 3), 0.2, family="logistic", intercept=True),
    "poisson": data.build_regression(data.make_count_data(20, 30), 0.2, family="poisson"),
    "gamma": data.build_regression(data.make_cost_data(20, 30), 0.2, family="gamma", intercept=True),
    "cox": data.build_regression(data.make_survival_data(20, 30), 0.2, family="cox"),
}


@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
def test_duality_gap_is_zero_at_minimum_and_bounds_suboptimality(problem):
    y = problem.y
    coef = cp.Variable((30, *y.shape[1:]))
    intercept = cp.Variable((1, *y.shape[1:]))
    eta = problem.X @ coef + np.ones((20, 1)) @ intercept * problem.intercept
    if problem.family == "gaussian":
        loss = cp.sum_squares(y - eta) / 2
    elif problem.family == "multinomial":
        loss = cp.sum(cp.log_sum_exp(eta, axis=1)) - cp.sum(cp.multiply(y, eta))
    elif problem.family == "gamma":
        loss = cp.sum(eta - np.log(y) + cp.exp(np.log(y) - eta) - 1)
    elif problem.family == "cox":
        loss = sum(cp.log_sum_exp(eta[problem.times >= t]) for t in problem.times[y == 1]) - y @ eta
    else:
        loss = cp.sum(cp.logistic(eta) if problem.family == "logistic" else cp.exp(eta)) - y @ eta
    block_count = coef.size if problem.penalty == "l1" else 30 // problem.group_size
    norms = cp.sum(cp.norm(cp.reshape(coef, (block_count, -1), order="C"), axis=1))
    objective = loss + problem.lams[0] * (problem.l1_ratio * norms + (1 - problem.l1_ratio) * cp.sum_squares(coef) / 2)
    optimal_value = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    optimal_coef = coef.value
    optimal_intercept = intercept.value * problem.intercept
    assert abs(accuracy.compute_duality_gap(problem, Fit(optimal_coef[None], optimal_intercept))) < 1e-5

    coef.value = np.zeros(coef.shape)
    intercept.value = np.zeros(intercept.shape)
    null_value = objective.value
    coef.value = 0.9 * optimal_coef
    intercept.value = optimal_intercept + 0.1 * problem.intercept
    assert (
        accuracy.compute_duality_gap(problem, Fit(coef.value[None], intercept.value))
        > (objective.value - optimal_value) / null_value
    )


@pytest.mark.parametrize("options", [{"penalty": "slope"}, {"bound": 0.1}], ids=["slope", "bounded"])
def test_duality_gap_of_slope_and_bounded_lasso_bounds_suboptimality(options):
    problem = data.build_regression(data.make_gaussian_data(20, 30), 0.2, **options)
    coef = cp.Variable(30)
    weights = problem.rank_weights if problem.penalty == "slope" else np.ones(30)
    objective = cp.sum_squares(problem.y - problem.X @ coef) / 2 + problem.lams[0] * cp.dotsort(cp.abs(coef), weights)
    minimum = cp.Problem(cp.Minimize(objective), [cp.abs(coef) <= min(problem.bound, 10)]).solve(cp.CLARABEL)
    coef.value = coef.value.clip(-problem.bound, problem.bound)
    assert abs(accuracy.compute_duality_gap(problem, Fit(coef.value[None]))) < 1e-5
    coef.value = 0.9 * coef.value
    assert accuracy.compute_duality_gap(problem, Fit(coef.value[None])) >= (objective.value - minimum) / 10 > 1e-4


@pytest.mark.parametrize("penalty", ["fused", "group"])
def test_graphical_gap_is_zero_at_minimum_and_bounds_suboptimality(penalty):
    tables = [graphical_models.make_chain_samples(20, 4, seed=seed) for seed in range(2)]
    problem = graphical_models.build_graphical_model(tables, 0.1, joint_lam=0.05, penalty=penalty)
    matrices = [cp.Variable((4, 4), symmetric=True) for _ in tables]
    edges = cp.vstack([cp.vec(cp.multiply(1 - np.eye(4), matrix), order="C") for matrix in matrices])
    joint_terms = cp.abs(edges[0] - edges[1]) if penalty == "fused" else cp.norm(edges, axis=0)
    objective = 0.1 * cp.sum(cp.abs(edges)) + 0.05 * cp.sum(joint_terms)
    for covariance, matrix in zip(problem.compute_covariances(), matrices, strict=True):
        objective += cp.trace(covariance @ matrix) - cp.log_det(matrix)
    minimum = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    assert abs(graphical_models.compute_graphical_gap(problem, Fit([matrix.value for matrix in matrices]))) < 1e-6
    matrices[0].value = 0.9 * matrices[0].value
    gap = graphical_models.compute_graphical_gap(problem, Fit([matrix.value for matrix in matrices]))
    assert gap >= (objective.value - minimum) / 8 > 1e-4


def test_duality_gap_is_infinite_for_truncated_path():
    problem = replace(PROBLEMS["lasso"], lams=np.array([1e3, 1.0]))
    assert accuracy.compute_duality_gap(problem, Fit(np.zeros((1, 30)))) == np.inf


def test_network_violation_of_fista_with_covariances_and_factors(monkeypatch):
    monkeypatch.setattr(accuracy, "_BLOCK_ROW_COUNT", 5)
    factored = data.build_paired_network(100, 12, 2, 0.3)
    Sx, Sy = (Z.T @ Z for Z in (factored.first, factored.second))
    delta = solve_network_with_fista(Sx, Sy, factored.lam)
    assert factored.lam == pytest.approx(0.3 * np.abs(Sx - Sy).max())
    for network in (factored, Network(Sx, Sy, factored.lam)):
        assert accuracy.compute_network_violation(network, Fit(delta)) <= 1e-6
        assert accuracy.compute_network_violation(network, Fit(np.zeros((12, 12)))) == pytest.approx(1 / 0.3 - 1)


def test_network_path_violation_is_that_of_worst_lambda():
    path = data.build_network_path(data.build_chain_network(100, 8, 2, 1), 0.4, 3)
    fit = numpy.solve_network_path(path, 1e-6)
    assert accuracy.compute_network_path_violation(path, fit) <= 1e-6
    assert accuracy.compute_network_path_violation(path, Fit(0 * fit.coef)) == pytest.approx(1 / 0.4 - 1)


def test_dummy_data_is_imbalanced_with_single_class_levels():
    X, y = data.make_dummy_data(5800, 17, 6)
    assert X.shape == (5800, 85)
    assert y.mean() == pytest.approx(0.06)
    assert any(np.ptp(y[column > 0]) == 0 for column in X.T)


def test_harness_finds_and_caches_loosest_accurate_tolerance(tmp_path):
    problem = data.build_regression(data.make_gaussian_data(20, 30), 0.05)
    file = tmp_path / "tolerances.json"
    job = jobs.Job("job", lambda: problem, (SKLEARN, SKLEARN._replace(name="absent", module="absent")))
    with Harness(tolerance_file=file) as harness:
        row, failed_row = harness.run_job(job, job.solvers)
        assert json.loads(file.read_text()) == {"job": {"scikit-learn": row.tol}}
        file.write_text(json.dumps({"job": {"scikit-learn": 0.5, "absent": "slow"}}))
        cached_row, skipped_row = harness.run_job(job, job.solvers)
    looser_fit = sklearn.solve_regression(
        problem.copy_with_order("F"), TOLERANCE_GRID[TOLERANCE_GRID.index(row.tol) - 1]
    )
    assert row.error <= 1e-6 < accuracy.compute_duality_gap(problem, looser_fit)
    assert (row.ratio, cached_row.tol) == (1, row.tol)
    assert (failed_row.outcome, skipped_row.outcome) == ("failed", "skipped")
    assert "No module named" in report.format_row(failed_row)


def test_harness_times_out_nonterminating_call_and_keeps_worker():
    job = jobs.Job("job", lambda: replace(PROBLEMS["lasso"], lams=np.r_[np.nan]), (PLAIN_FISTA,), timeout=0.1)
    with Harness() as harness:
        worker = harness._get_worker(PLAIN_FISTA)
        (row,) = harness.run_job(job, job.solvers)
        assert worker.is_alive
    assert (row.outcome, row.ratio) == ("timeout", None)


def test_reference_is_timed_whatever_its_accuracy():
    problem = data.build_regression(data.make_gaussian_data(20, 30), 1, intercept=True)
    solver = use_defaults(SKLEARN._replace(function="cross_validate_with_defaults"))
    job = jobs.Job("job", lambda: problem, (solver,), accuracy.compute_selected_gap, max_error=0.0)
    with Harness() as harness:
        (row,) = harness.run_job(job, job.solvers)
    assert (row.role, row.outcome, row.tol, row.ratio) == ("reference", "timed", None, None)
    assert 0 < row.error < 1e-2


def test_fresh_process_compiles_only_with_empty_cache():
    job = fresh_process.ProcessJob("proxjax.estimators", "Lasso", (40, 10))
    timings = fresh_process.measure_job(job, 1, np.random.default_rng(0))
    (empty,), (filled,), (baseline,) = timings.values()
    assert empty.compilation_count > 0
    assert filled.compilation_count == baseline.compilation_count == 0
    assert fresh_process.format_rows("job", timings)[-1].endswith("| 1.00 |")


def test_fit_shapes_starts_with_largest_and_repeats_no_shape():
    results = list(many_shapes.fit_shapes("Lasso", (40, 12), 4))
    assert results[0].shape == (40, 12)
    assert sorted(result.shape[0] for result in results) == [10, 20, 30, 40]
    assert [result.compilation_count for result in results[1:]] == [0, 0, 0]


def test_memory_map_path_is_accurate_and_counts_passes(tmp_path):
    X = memory_map.write_genotypes(tmp_path / "genotypes", 100, 700)
    result = memory_map.measure_path(X, "gaussian", 0.5)
    assert set(np.unique(X)) == {0, 1, 2}
    assert result.converged_count == 100
    assert result.violation < 1e-5
    assert result.pass_count > 0
    assert result.gathered_column_count >= result.support_size > 0


def test_measure_peak_bytes_sees_released_array():
    def hold_array():
        array = np.ones(10**8, np.int8)
        time.sleep(0.5)
        return array.size

    initial_bytes = memory.read_allocated_bytes()
    size, peak_bytes = memory.measure_peak_bytes(hold_array)
    assert peak_bytes - initial_bytes == pytest.approx(size, rel=0.2)


def test_main_lists_jobs_for_data_files(tmp_path, capsys):
    X = np.eye(4)
    np.savez(tmp_path / "my-labels.npz", X=X, y=[0, 1, 1, 0])
    np.savez(tmp_path / "my-groups.npz", X=X, Y=X)
    np.savez(tmp_path / "my-other.npz", coef=X)
    main(["--data", str(tmp_path), "--only", "^(logistic-(fit|path)|network)/my-|other", "--list"])
    assert capsys.readouterr().out.split() == ["network/my-groups", "logistic-fit/my-labels", "logistic-path/my-labels"]


@pytest.mark.parametrize(
    ("name", "build_small_problem"),
    [
        (
            "lasso-path/10000x200000",
            lambda: data.build_regression(data.make_large_gaussian_data(30, 40, 3), 0.1, path=True),
        ),
        ("vmap/10000x50x100", lambda: data.build_batch(3, 10, 20, 0.2)),
        ("network/p20000", lambda: Network(*data.make_paired_factors(200, 20, 2), lam=0.45, factored=True)),
    ],
)
def test_accelerator_case_is_accurate_at_small_size(name, build_small_problem):
    times, error = accelerator.measure_case(accelerator.CASES[name]._replace(build_problem=build_small_problem))
    assert len(times) == accelerator.HEADER.count("--:") - 1
    assert error <= 1e-6


def test_build_comparisons_selects_fastest_accurate_baseline_and_references():
    rows = [
        Row("job", "proxjax", "proxjax", warm=0.5, first=3.0, ratio=4.0),
        Row("job", "slow", "baseline", warm=5.0),
        Row("job", "fast", "baseline", warm=2.0),
        Row("job", "terminated", "baseline", outcome="timeout", warm=1.0),
        Row("job", "defaults", "reference", warm=0.25),
    ]
    assert [comparison.format_line() for comparison in summary.build_comparisons(rows)] == [
        "| job | 500 ms | fast | 2 s | 4.0× |",
        "| job | 500 ms | defaults | 250 ms | 0.5× |",
    ]
