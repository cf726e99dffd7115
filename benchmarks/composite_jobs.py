"""The composite problems: their seeded data, their objectives in NumPy, and each library's way to solve them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import jax.numpy as jnp
import numpy as np
import pylops
import pyproximal
import scipy.fft
import skimage
from pyproximal.optimization.primaldual import PrimalDual
from sklearn.linear_model import QuantileRegressor

import proxjax as px
from benchmarks.problem import Array

_IMAGE_ERROR = 1e-4
_ERROR = 1e-6
# The squared norm of the gradient operator of an image is below this value.
_GRADIENT_NORM_SQUARED = 8
# These step sizes of pyproximal took the fewest iterations in a grid search on a part of the image.
_DENOISING_STEP_DECAY = 0.5
_DEBLURRING_STEP = 5.0
# With this many iterations, pyproximal's error is a small fraction of `_IMAGE_ERROR`.
_DENOISING_REFERENCE_ITERATION_COUNT = 800
_DEBLURRING_REFERENCE_ITERATION_COUNT = 2000


class Solver(NamedTuple):
    """One library's call, from NumPy data to a NumPy solution.

    Attributes:
        solve: A function of a tolerance, or of an iteration count if `tolerances` is empty.
        tolerances: The values to try, from the loosest. `(None,)` stands for the library's default.
        has_callback: Whether `solve` takes a `callback`, which receives each iterate.
    """

    name: str
    solve: Callable[..., Array]
    tolerances: tuple[float | None, ...] = ()
    has_callback: bool = False


class Job(NamedTuple):
    """A problem and its solvers.

    Attributes:
        max_error: The relative error of the objective that each solver must reach.
        solve: proxjax's call, as a function of `tol`.
        solve_accurately: A baseline's call whose error is far below `max_error`, or None if the baselines are exact.
    """

    compute_objective: Callable[[Array], float]
    max_error: float
    solve: Callable[[float | None], Array]
    baselines: list[Solver]
    solve_accurately: Callable[[], Array] | None = None


def _load_image(size: int) -> Array:
    """Return the central `size` × `size` pixels of a photograph that ships with scikit-image, in [0, 1]."""
    margin = max(512 - size, 0) // 2
    return skimage.data.camera()[margin : margin + size, margin : margin + size] / 255


def _compute_total_variation(x: Array) -> float:
    return np.hypot(np.diff(x, axis=0, append=x[-1:]), np.diff(x, axis=1, append=x[:, -1:])).sum()


def build_denoising_job(size: int = 512, lam: float = 0.1) -> Job:
    """Denoise a photograph with noise of standard deviation 0.1, under isotropic total variation."""
    y = _load_image(size) + 0.1 * np.random.default_rng(0).standard_normal((size, size))

    def solve_by_primal_dual(iteration_count: int, callback: Any = None) -> Array:
        # Steps that decay as 1/k exploit the strong convexity of the loss.
        steps = 1 / (1 + _DENOISING_STEP_DECAY * np.arange(iteration_count))
        f, g = pyproximal.L2(b=y.ravel()), pyproximal.L21(ndim=2, sigma=lam)
        gradient = pylops.Gradient(y.shape, kind="forward")
        dual_steps = 1 / (_GRADIENT_NORM_SQUARED * steps)
        return PrimalDual(f, g, gradient, y.flatten(), steps, dual_steps, niter=iteration_count, callback=callback)

    def compute_objective(x: Array) -> float:
        return np.sum((x.ravel() - y.ravel()) ** 2) / 2 + lam * _compute_total_variation(x.reshape(y.shape))

    def solve_by_chambolle(iteration_count: int) -> Array:
        return skimage.restoration.denoise_tv_chambolle(y, weight=lam, eps=0, max_num_iter=iteration_count)

    return Job(
        compute_objective=compute_objective,
        max_error=_IMAGE_ERROR,
        solve=lambda tol: px.solve(px.LeastSquaresLoss(y), px.TotalVariation(lam), tol=tol).x,
        baselines=[
            Solver("pyproximal, PrimalDual", solve_by_primal_dual, has_callback=True),
            Solver("scikit-image, denoise_tv_chambolle", solve_by_chambolle),
        ],
        solve_accurately=functools.partial(solve_by_primal_dual, _DENOISING_REFERENCE_ITERATION_COUNT),
    )


def _filter_with_jax(x: Any, transfer: Any) -> Any:
    return jnp.fft.irfft2(jnp.fft.rfft2(x) * transfer, x.shape)


def _filter_with_scipy(x: Array, transfer: Array) -> Array:
    return scipy.fft.irfft2(scipy.fft.rfft2(x) * transfer, x.shape)


def build_deblurring_job(size: int = 512, lam: float = 0.002) -> Job:
    """Invert a periodic Gaussian blur of width 2 pixels, with noise of standard deviation 0.01."""
    transfer = np.exp(-2 * (2 * np.pi) ** 2 * (np.fft.fftfreq(size)[:, None] ** 2 + np.fft.rfftfreq(size) ** 2))
    y = _filter_with_scipy(_load_image(size), transfer) + 0.01 * np.random.default_rng(0).standard_normal((size, size))

    def blur(x: Array) -> Array:
        return _filter_with_scipy(x.reshape(y.shape), transfer).ravel()

    def solve_by_primal_dual(iteration_count: int, callback: Any = None) -> Array:
        # With the gradient scaled to norm 1, the stack has norm 1 too. An exact Fourier prox saves no iterations.
        scale = _GRADIENT_NORM_SQUARED**-0.5
        gradient = scale * pylops.Gradient(y.shape, kind="forward")
        operator = pylops.VStack([pylops.FunctionOperator(blur, blur, y.size), gradient])
        terms = [pyproximal.L2(b=y.ravel()), pyproximal.L21(ndim=2, sigma=lam / scale)]
        f, g = pyproximal.Quadratic(), pyproximal.VStack(terms, nn=[y.size, 2 * y.size])
        step = _DEBLURRING_STEP
        return PrimalDual(f, g, operator, y.flatten(), step, 1 / step, niter=iteration_count, callback=callback)

    def compute_objective(x: Array) -> float:
        return np.sum((blur(x) - y.ravel()) ** 2) / 2 + lam * _compute_total_variation(x.reshape(y.shape))

    def solve(tol: float | None) -> Array:
        f = px.LeastSquaresLoss(y, px.LinearOperator(_filter_with_jax, transfer))
        return px.solve(f, px.TotalVariation(lam), tol=tol).x

    return Job(
        compute_objective=compute_objective,
        max_error=_IMAGE_ERROR,
        solve=solve,
        baselines=[Solver("pyproximal, PrimalDual", solve_by_primal_dual, has_callback=True)],
        solve_accurately=functools.partial(solve_by_primal_dual, _DEBLURRING_REFERENCE_ITERATION_COUNT),
    )


def _build_signal_job(y: Array, levels: dict[int, float], build_penalty: Callable[[], px.Penalty]) -> Job:
    """Return the job for ‖x − y‖²/2 plus the ℓ1 norm of each order of differences in `levels`, times its value."""

    def compute_objective(x: Array) -> float:
        return np.sum((x - y) ** 2) / 2 + sum(lam * np.abs(np.diff(x, order)).sum() for order, lam in levels.items())

    def solve_with_cvxpy(tol: float) -> Array:
        x = cp.Variable(len(y))
        penalty = sum(lam * cp.norm1(cp.diff(x, order)) for order, lam in levels.items())
        problem = cp.Problem(cp.Minimize(cp.sum_squares(x - y) / 2 + penalty))
        problem.solve(cp.CLARABEL, tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol)
        return x.value

    return Job(
        compute_objective=compute_objective,
        max_error=_ERROR,
        solve=lambda tol: px.solve(px.LeastSquaresLoss(y), build_penalty(), tol=tol).x,
        baselines=[Solver("cvxpy, Clarabel", solve_with_cvxpy, tuple(10.0 ** -np.arange(3, 13)))],
        solve_accurately=functools.partial(solve_with_cvxpy, 1e-12),
    )


def build_fused_lasso_job(size: int = 2000) -> Job:
    """Fit a noisy signal of 20 constant segments, half of which are zero."""
    rng = np.random.default_rng(0)
    segment_values = rng.normal(0, 2, 20) * (np.arange(20) % 2)
    y = segment_values[np.arange(size) * 20 // size] + rng.standard_normal(size)
    return _build_signal_job(y, {0: 0.2, 1: 10.0}, lambda: px.NormL1(0.2) + px.TotalVariation(10.0))


def build_trend_filter_job(order: int, lam: float, size: int = 2000) -> Job:
    """Fit a piecewise polynomial of degree `order` − 1 to a noisy chirp."""
    y = np.sin(4 * np.pi * np.linspace(0, 1, size) ** 2) + 0.3 * np.random.default_rng(0).standard_normal(size)
    return _build_signal_job(y, {order: lam}, lambda: px.TrendFilter(lam, order=order))


def build_quantile_job(size: int = 10_000, quantile: float = 0.8, alpha: float = 0.01) -> Job:
    """Fit a sparse quantile regression with an intercept, `size` rows and heavy-tailed noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((size, max(size // 100, 10)))
    y = X[:, :10] @ rng.standard_normal(10) + 2 + rng.standard_t(3, size)

    def compute_objective(parameters: Array) -> float:
        residuals = y - X @ parameters[1:] - parameters[0]
        return np.mean(residuals * (quantile - (residuals < 0))) + alpha * np.abs(parameters[1:]).sum()

    def solve(tol: float | None) -> Array:
        f = px.QuantileLoss(y, X, quantile=quantile, fit_intercept=True)
        x = px.solve(f, px.NormL1(size * alpha), tol=tol).x
        return np.r_[f.intercept(x), x]

    def solve_with_sklearn(method: str, _: None) -> Array:
        model = QuantileRegressor(quantile=quantile, alpha=alpha, solver=method).fit(X, y)
        return np.r_[model.intercept_, model.coef_]

    baselines = [
        Solver(f"scikit-learn, {method}", functools.partial(solve_with_sklearn, method), (None,))
        for method in ("highs", "highs-ipm")
    ]
    return Job(compute_objective, _ERROR, solve, baselines)


JOB_BUILDERS: dict[str, Callable[..., Job]] = {
    "denoising": build_denoising_job,
    "deblurring": build_deblurring_job,
    "fused-lasso": build_fused_lasso_job,
    "linear-trend": functools.partial(build_trend_filter_job, 2, 100.0),
    "quadratic-trend": functools.partial(build_trend_filter_job, 3, 10_000.0),
    "quantile": build_quantile_job,
}
