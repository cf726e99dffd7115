"""The jobs: each has a problem, its solvers, and the accuracy that they must reach."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import accuracy, data, graphical_models
from benchmarks.problem import Problem
from benchmarks.solvers import (
    ADELIE,
    CELER,
    DENSE_FISTA,
    ESTIMATOR,
    GGLASSO,
    GLMNET,
    JAXOPT,
    PLAIN_FISTA,
    PROXJAX,
    READ_X,
    SKGLM,
    SKLEARN,
    Solver,
    replace_function,
    use_defaults,
    vary_memory_order,
    vary_thread_count,
)


class Job(NamedTuple):
    """One comparison of solvers on one problem.

    Attributes:
        solvers: The solvers, with the probably fastest baseline first, so that slow ones are stopped early.
        compute_error: A function from the problem and a fit to the error, which must be at most `max_error`.
        timeout: The limit on one call of a baseline, in seconds.
    """

    name: str
    build_problem: Callable[[], Problem]
    solvers: tuple[Solver, ...]
    compute_error: Callable[..., float] = accuracy.compute_duality_gap
    max_error: float = 1e-6
    timeout: float = 20


type DataLoader = Callable[[], data.Dataset]

_WIDE_DATA: DataLoader = partial(data.make_gaussian_data, 200, 5000)
_COLLINEAR_DATA: DataLoader = partial(data.make_gaussian_data, 300, 3000, 20, 0.98)
_LARGE_DATA: DataLoader = partial(data.make_gaussian_data, 1000, 20_000, 100, 0.6)
_TALL_DATA: DataLoader = partial(data.make_gaussian_data, 10_000, 500, 50, 0.6)
_TINY_DATA: DataLoader = partial(data.make_gaussian_data, 442, 10, 5, 0.6)
_SPARSE_DATA: DataLoader = partial(data.make_sparse_data, 2000, 50_000, 0.005)
_BINARY_DATA: DataLoader = partial(data.make_binary_data, 200, 5000, 10)
_COUNT_DATA: DataLoader = partial(data.make_count_data, 200, 5000)
_UNIT_NORM_DATA: DataLoader = partial(data.make_unit_norm_data, 200, 5000)
_GROUPED_DATA: DataLoader = partial(data.make_grouped_data, 200, 5000, 5)
_MULTI_RESPONSE_DATA: DataLoader = partial(data.make_multi_response_data, 200, 5000, 5)
# The end of the estimators' default grid.
_DEEP_LAM_RATIO = 1e-3
_FIT_BASELINES = (CELER, SKGLM, SKLEARN, ADELIE, GLMNET)
_PATH_BASELINES = (ADELIE, GLMNET, SKLEARN, CELER, SKGLM)
_PROXJAX_NETWORK = PROXJAX._replace(function="solve_network", initial_tol=1e-6)
_PROXJAX_ON_DEVICE = PROXJAX._replace(on_device=True)
_PROXJAX_BATCHED = PROXJAX._replace(function="solve_batch", is_batched=True)
# Above this many variables, one step of dense FISTA takes seconds.
_MAX_DENSE_NETWORK_VARIABLES = 2000
# A larger network gets a larger λ, which limits its support to a few hundred entries.
_MAX_SMALL_NETWORK_VARIABLES = 200


def _defer_regression(load_data: DataLoader, lam_ratio: float, **options: object) -> Callable[[], Problem]:
    """Return a function that loads the data and calls `data.build_regression`."""
    return lambda: data.build_regression(load_data(), lam_ratio, **options)


def _get_lasso_lam_ratio(load_data: DataLoader) -> float:
    return 0.2 if load_data is _WIDE_DATA else 0.1


def _select_error_function(model_options: dict[str, object]) -> Callable[..., float]:
    is_convex = model_options.get("penalty") != "mcp"
    return accuracy.compute_duality_gap if is_convex else accuracy.compute_kkt_violation


def _build_fit_and_path_jobs(
    name: str,
    load_data: DataLoader,
    fit_lam_ratio: float = 0.1,
    path_lam_ratio: float = 0.01,
    solvers: tuple[Solver, ...] = (PROXJAX,),
    unsupported: tuple[Solver, ...] = (),
    **model_options: object,
) -> Iterator[Job]:
    """Yield a single fit and a path, each with `solvers` and the baselines that are not in `unsupported`."""
    compute_error = _select_error_function(model_options)
    for kind, lam_ratio, baselines in (
        ("fit", fit_lam_ratio, _FIT_BASELINES),
        ("path", path_lam_ratio, _PATH_BASELINES),
    ):
        supported = [baseline for baseline in baselines if baseline not in unsupported]
        build_problem = _defer_regression(load_data, lam_ratio, path=kind == "path", **model_options)
        yield Job(name.replace("/", f"-{kind}/"), build_problem, (*solvers, *supported), compute_error)


def _build_lasso_jobs(regression_data: dict[str, DataLoader]) -> Iterator[Job]:
    solvers = vary_memory_order(PROXJAX)
    for name, load_data in regression_data.items():
        yield from _build_fit_and_path_jobs(
            f"lasso/{name}", load_data, _get_lasso_lam_ratio(load_data), solvers=solvers
        )
    for name, load_data, lower_bounds in (
        ("1000x20000", _LARGE_DATA, (READ_X,)),
        ("300x3000-collinear", _COLLINEAR_DATA, ()),
        ("10000x500", _TALL_DATA, (READ_X,)),
        ("442x10", _TINY_DATA, ()),
    ):
        yield from _build_fit_and_path_jobs(f"lasso/{name}", load_data, solvers=solvers + lower_bounds)
    working_set = PROXJAX._replace(function="solve_with_working_set", initial_tol=1e-11)
    yield Job(
        "lasso-example/200x5000",
        _defer_regression(_WIDE_DATA, 0.2),
        (working_set, *vary_thread_count(PLAIN_FISTA)),
        accuracy.compute_kkt_violation,
        max_error=1e-11,
    )


def _build_network_job(name: str, build_problem: Callable[[], Problem], is_small: bool) -> Job:
    baselines = vary_thread_count(DENSE_FISTA) if is_small else (DENSE_FISTA,)
    return Job(f"network/{name}", build_problem, (_PROXJAX_NETWORK, *baselines), accuracy.compute_network_violation)


def _build_network_path_job(n: int, p: int) -> Job:
    def build_problem() -> Problem:
        return data.build_network_path(data.build_chain_network(n, p, p // 20, 1), 0.4, 50)

    solvers = replace_function("solve_network_path", _PROXJAX_NETWORK, DENSE_FISTA)
    return Job(f"network-path/p{p}", build_problem, solvers, accuracy.compute_network_path_violation, timeout=40)


def _build_deep_path_jobs(wide_data: dict[str, DataLoader], binary_data: dict[str, DataLoader]) -> Iterator[Job]:
    """Yield the paths to λmax/1000. Those of generalized linear models have an intercept."""
    for name, load_data in wide_data.items():
        build_problem = _defer_regression(load_data, _DEEP_LAM_RATIO, path=True)
        yield Job(f"lasso-deep-path/{name}", build_problem, (PROXJAX, GLMNET, SKLEARN, ADELIE, CELER, SKGLM))
    data_by_family = {
        "logistic": {
            "200x5000": _BINARY_DATA,
            **binary_data,
            "5000x100": partial(data.make_binary_data, 5000, 100, 20),
            "5800x85-dummies": partial(data.make_dummy_data, 5800, 17, 6),
        },
        "multinomial": {
            "200x2000x4": partial(data.make_multiclass_data, 200, 2000, 4),
            "3000x50x4": partial(data.make_multiclass_data, 3000, 50, 4),
        },
        "poisson": {"200x5000": _COUNT_DATA, "5000x100": partial(data.make_count_data, 5000, 100)},
    }
    for family, family_data in data_by_family.items():
        baselines = (GLMNET,) if family == "multinomial" else (GLMNET, ADELIE, SKGLM)
        for name, load_data in family_data.items():
            build_problem = _defer_regression(load_data, _DEEP_LAM_RATIO, path=True, family=family, intercept=True)
            yield Job(f"{family}-deep-path/{name}", build_problem, (PROXJAX, use_defaults(GLMNET), *baselines))


def _build_model_jobs(binary_data: dict[str, DataLoader]) -> Iterator[Job]:
    """Yield the jobs for losses and penalties other than those of the dense lasso."""
    for name, load_data in binary_data.items():
        yield from _build_fit_and_path_jobs(f"logistic/{name}", load_data, family="logistic")
    yield from _build_fit_and_path_jobs(
        "logistic/1000x10000", partial(data.make_binary_data, 1000, 10_000, 30), path_lam_ratio=0.05, family="logistic"
    )
    yield from _build_fit_and_path_jobs(
        "poisson/200x5000",
        _COUNT_DATA,
        path_lam_ratio=0.05,
        unsupported=(CELER, SKLEARN),
        family="poisson",
    )
    for n, p, path_lam_ratio in ((200, 5000, 0.05), (5000, 100, 0.01)):
        for family, make_data, unsupported in (
            ("cox", data.make_survival_data, (CELER, SKLEARN)),
            ("gamma", data.make_cost_data, (CELER, SKLEARN, ADELIE)),
        ):
            yield from _build_fit_and_path_jobs(
                f"{family}/{n}x{p}",
                partial(make_data, n, p),
                path_lam_ratio=path_lam_ratio,
                solvers=(PROXJAX, use_defaults(GLMNET)),
                unsupported=unsupported,
                family=family,
                intercept=family == "gamma",
            )
    yield from _build_fit_and_path_jobs("elastic-net/200x5000", _WIDE_DATA, penalty="elastic-net", l1_ratio=0.5)
    yield from _build_fit_and_path_jobs(
        "mcp/200x5000",
        _UNIT_NORM_DATA,
        path_lam_ratio=0.05,
        unsupported=(CELER, SKLEARN, ADELIE, GLMNET),
        penalty="mcp",
    )
    yield from _build_fit_and_path_jobs(
        "group/200x5000",
        _GROUPED_DATA,
        unsupported=(SKLEARN, GLMNET),
        penalty="groups",
        group_size=5,
    )
    yield from _build_fit_and_path_jobs("multi-response/200x5000x5", _MULTI_RESPONSE_DATA, penalty="rows")
    yield from _build_fit_and_path_jobs(
        "slope/200x5000", _WIDE_DATA, path_lam_ratio=0.05, unsupported=(CELER, SKLEARN, ADELIE, GLMNET), penalty="slope"
    )
    # The true coefficients of the standardized response are about ±0.3, so these bounds are active for all of them.
    yield from _build_fit_and_path_jobs(
        "bounded-lasso/200x5000", _WIDE_DATA, unsupported=(CELER, SKGLM, SKLEARN, ADELIE), bound=0.2
    )
    yield from _build_fit_and_path_jobs("sparse/2000x50000", _SPARSE_DATA, path_lam_ratio=0.05)


def _build_graphical_jobs(p: int = 500, joint_p: int = 200) -> Iterator[Job]:
    """Yield the graphical lasso with one connected component and with many, and the joint graphical lasso."""
    proxjax, skglm, sklearn = replace_function(
        "fit_graphical_model", ESTIMATOR._replace(initial_tol=1e-4), SKGLM, SKLEARN
    )
    baselines = (skglm._replace(initial_tol=1e-3), sklearn._replace(initial_tol=1e-2), GGLASSO)
    build_job = partial(Job, compute_error=graphical_models.compute_graphical_gap, timeout=40)

    def build_problem(load_samples: Callable[[], np.ndarray], lam: float) -> Problem:
        return graphical_models.build_graphical_model([load_samples()], lam)

    for name, load_samples, lam in (
        ("chain", partial(graphical_models.make_chain_samples, p // 2, p), 0.15),
        ("components", partial(graphical_models.make_chain_samples, p // 2, p, 25), 0.3),
        ("factors", partial(graphical_models.make_factor_samples, p // 2, p), 0.1),
    ):
        solvers = (proxjax, use_defaults(sklearn), *baselines)
        yield build_job(f"GraphicalLasso/p{p}-{name}", partial(build_problem, load_samples, lam), solvers)

    def build_joint_problem(penalty: str, group_count: int) -> Problem:
        tables = [
            graphical_models.make_chain_samples(joint_p, joint_p, 1 + 4 * index, seed=index)
            for index in range(group_count)
        ]
        return graphical_models.build_graphical_model(tables, 0.1, joint_lam=0.05, penalty=penalty)

    for penalty, group_count in (("fused", 2), ("group", 3)):
        name = f"JointGraphicalLasso/p{joint_p}x{group_count}-{penalty}"
        yield build_job(name, partial(build_joint_problem, penalty, group_count), (proxjax, GGLASSO))


def _build_transformation_jobs() -> Iterator[Job]:
    """Yield the jobs for `jax.vmap`, `jax.jit` and `jax.grad`."""
    build_batch = partial(data.build_batch, 1000, 50, 100, 0.2)
    solvers = (_PROXJAX_BATCHED, SKLEARN, CELER, SKGLM, ADELIE, GLMNET)
    yield Job("vmap/1000x50x100", build_batch, solvers, accuracy.compute_batch_gap)
    solvers = replace_function("solve_jitted", _PROXJAX_ON_DEVICE, JAXOPT)
    yield Job("jit/200x5000", _defer_regression(_WIDE_DATA, 0.2), solvers)

    build_problem = partial(data.build_held_out_regression, 200, 5000, 0.2)
    proxjax, jaxopt = replace_function("compute_hypergradient", _PROXJAX_ON_DEVICE, JAXOPT)
    forward_pass = _PROXJAX_ON_DEVICE._replace(
        name="the solve and the loss", function="solve_and_validate", role="baseline"
    )
    for name, baseline in (("hypergradient", jaxopt), ("hypergradient-over-solve", forward_pass)):
        yield Job(f"{name}/200x5000", build_problem, (proxjax, baseline), accuracy.compute_hypergradient_error)


def _build_estimator_jobs(regression_data: dict[str, DataLoader]) -> Iterator[Job]:
    """Yield single fits with an intercept, through each library's estimator if it has one."""
    celer, skglm, sklearn = replace_function("fit_estimator", CELER, SKGLM, SKLEARN)
    all_baselines = (celer, skglm, sklearn, ADELIE, GLMNET)
    shapes = {
        "1000x20000": _LARGE_DATA,
        "300x3000-collinear": _COLLINEAR_DATA,
        "10000x500": _TALL_DATA,
        "442x10": _TINY_DATA,
    }
    for name, load_data in (regression_data | shapes).items():
        build_problem = _defer_regression(load_data, _get_lasso_lam_ratio(load_data), intercept=True)
        yield Job(f"Lasso/{name}", build_problem, vary_memory_order(ESTIMATOR) + all_baselines)
    for name, load_data, model_options, baselines in (
        ("Lasso/2000x50000-sparse", _SPARSE_DATA, {}, all_baselines),
        ("ElasticNet/200x5000", _WIDE_DATA, {"penalty": "elastic-net", "l1_ratio": 0.5}, all_baselines),
        (
            "MultiTaskLasso/200x5000x5",
            _MULTI_RESPONSE_DATA,
            {"penalty": "rows"},
            (skglm, sklearn, ADELIE, GLMNET, celer),
        ),
        ("GroupLasso/200x5000", _GROUPED_DATA, {"penalty": "groups", "group_size": 5}, (ADELIE, celer, skglm)),
        ("MCPRegression/200x5000", _UNIT_NORM_DATA, {"penalty": "mcp"}, (skglm,)),
        ("SparseLogisticRegression/200x5000", _BINARY_DATA, {"family": "logistic"}, (skglm, ADELIE, GLMNET)),
        ("SparsePoissonRegression/200x5000", _COUNT_DATA, {"family": "poisson"}, (skglm, ADELIE, GLMNET)),
    ):
        build_problem = _defer_regression(load_data, 0.1, intercept=True, **model_options)
        yield Job(name, build_problem, (ESTIMATOR, *baselines), _select_error_function(model_options))


def _build_cv_jobs(regression_data: dict[str, DataLoader], binary_data: dict[str, DataLoader]) -> Iterator[Job]:
    """Yield cross-validation on one grid and one set of folds, at equal accuracy."""
    for name, load_data in regression_data.items():
        build_problem = _defer_regression(load_data, 0.01, path=True, intercept=True)
        solvers = replace_function("cross_validate", ESTIMATOR, GLMNET, SKLEARN, ADELIE, CELER)
        yield Job(f"LassoCV/{name}", build_problem, solvers)
    for name, load_data in ({"200x5000": _BINARY_DATA} | binary_data).items():
        build_problem = _defer_regression(load_data, 0.01, path=True, intercept=True, family="logistic")
        yield Job(f"LogisticCV/{name}", build_problem, replace_function("cross_validate", ESTIMATOR, GLMNET, ADELIE))


def _build_default_cv_jobs(wide_data: dict[str, DataLoader]) -> Iterator[Job]:
    """Yield cross-validation with each library's own grid, folds and tolerance."""

    def build_problem(load_data: DataLoader, **options: object) -> Problem:
        # glmnet standardizes by default, so all solve the same problem only on standardized columns.
        return data.build_regression(data.standardize_dataset(load_data()), 1, intercept=True, **options)

    solvers = tuple(map(use_defaults, replace_function("cross_validate_with_defaults", ESTIMATOR, SKLEARN, GLMNET)))
    for model, options in (("LassoCV", {}), ("ElasticNetCV", {"penalty": "elastic-net", "l1_ratio": 0.5})):
        for name, load_data in wide_data.items():
            build_default_problem = partial(build_problem, load_data, **options)
            yield Job(f"{model}-defaults/{name}", build_default_problem, solvers, accuracy.compute_selected_gap)


def build_jobs(data_directory: Path | None = None) -> list[Job]:
    """Return the simulated jobs, and those for each .npz file in `data_directory` with X and y, or X and Y."""
    regression_data = {"200x5000": _WIDE_DATA}
    binary_data: dict[str, DataLoader] = {}
    network_jobs = [_build_network_job("p1000", partial(data.build_chain_network, 2000, 1000, 50, 0.4), is_small=False)]
    files = sorted(data_directory.glob("*.npz")) if data_directory else []
    for file in files:
        with np.load(file) as arrays:
            if "X" in arrays and "y" in arrays:
                regression_data[file.stem] = partial(data.load_regression_data, file)
                if set(arrays["y"].ravel()) == {0, 1}:
                    binary_data[file.stem] = regression_data[file.stem]
            elif "X" in arrays and "Y" in arrays and arrays["X"].shape[1] <= _MAX_DENSE_NETWORK_VARIABLES:
                is_small = arrays["X"].shape[1] <= _MAX_SMALL_NETWORK_VARIABLES
                build_problem = partial(data.load_network, file, 0.3 if is_small else 0.4)
                network_jobs.append(_build_network_job(file.stem, build_problem, is_small))
    wide_data = regression_data | {"300x3000-collinear": _COLLINEAR_DATA}
    return [
        *_build_lasso_jobs(regression_data),
        *_build_deep_path_jobs(wide_data, binary_data),
        *network_jobs,
        _build_network_path_job(1000, 450),
        *_build_model_jobs(binary_data),
        *_build_graphical_jobs(),
        *_build_transformation_jobs(),
        *_build_estimator_jobs(regression_data),
        *_build_cv_jobs(regression_data, binary_data),
        *_build_default_cv_jobs(wide_data),
    ]
