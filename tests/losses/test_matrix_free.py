"""Regression losses whose X is a function or is omitted, against the same losses with a matrix."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import proxjax as px
from tests.differences import TOL, assert_gradient
from tests.oracles import soft_threshold

rng = np.random.default_rng(0)
image, weights = rng.standard_normal((6, 5)), rng.random((6, 5))
kernel = np.array([[0.0, 0.1, 0.0], [0.2, 1.0, 0.1], [0.0, 0.3, 0.0]])


def convolve(x, kernel):
    return jax.scipy.signal.convolve2d(x, kernel, "same")


def blur(x):
    return convolve(x, kernel)


def compute_matrix(function):
    return np.array(jax.vmap(function)(np.eye(image.size).reshape(-1, *image.shape))).reshape(image.size, -1).T


def solve_with_matrix(y, function, lam):
    return px.solve(px.LeastSquaresLoss(y.ravel(), compute_matrix(function)), px.NormL1(lam)).x.reshape(image.shape)


@pytest.mark.parametrize(
    ("loss_class", "y"),
    [(px.LeastSquaresLoss, image), (px.HuberLoss, image), (px.PoissonLoss, image**2), (px.LogisticLoss, image > 0)],
)
@pytest.mark.parametrize("X", [None, blur])
def test_loss_matches_loss_of_matrix(loss_class, y, X):
    f = loss_class(y, X, weights=weights, offset=image / 3, fit_intercept=True)
    matrix = np.eye(y.size) if X is None else compute_matrix(X)
    expected = loss_class(y.ravel(), matrix, weights=weights.ravel(), offset=image.ravel() / 3, fit_intercept=True)
    evaluate = jax.jit(lambda f, x: (*f.value_and_grad(x), f.intercept(x), f.curvature(x)))
    *results, curvature = evaluate(f, weights)
    *expected_results, expected_curvature = evaluate(expected, weights.ravel())
    for result, expected_result in zip(results, expected_results, strict=True):
        assert_allclose(np.ravel(result), expected_result, atol=1e-10)
    assert_allclose(np.log(curvature).ravel(), np.log(expected_curvature), atol=1e-10 if X is None else np.log(8))


def test_curvature_is_constant_for_convolution_and_follows_column_units():
    y = np.zeros(1000)
    curvature = px.LeastSquaresLoss(y, lambda x: jnp.convolve(x, np.ones(5), "same")).curvature(y)
    assert np.mean(np.isclose(curvature, np.median(curvature))) > 0.98
    assert_allclose(np.median(curvature), 5, rtol=0.1)
    X = rng.standard_normal((1000, 3)) * [1e-4, 1, 1e4]
    curvature = px.LeastSquaresLoss(y, px.LinearOperator(lambda x: X @ x, input_shape=3)).curvature(np.zeros(3))
    assert_allclose(np.log(curvature), np.log(np.sum(X**2, axis=0)), atol=np.log(16))


def test_denoising_keeps_float64_and_ignores_samples_of_weight_zero():
    is_observed = weights > 0.3
    with jax.enable_x64(False):
        solution = px.solve(px.LeastSquaresLoss(image, weights=is_observed), px.NormL1(0.5))
    assert solution.x.dtype == np.float64
    assert_allclose(solution.x, is_observed * (image - np.clip(image, -0.5, 0.5)), atol=1e-6)


def test_solve_reads_rebound_global(monkeypatch):
    f = px.LeastSquaresLoss(image, blur)
    for value in (kernel, 2 * kernel.T):
        monkeypatch.setitem(globals(), "kernel", value)
        assert_allclose(px.solve(f, px.NormL1(0.3)).x, solve_with_matrix(image, blur, 0.3), atol=1e-5)


def test_complex_samples_match_real_and_imaginary_rows():
    y = np.fft.fft2(image) + 1j * weights
    f = px.LeastSquaresLoss(y, jnp.fft.fft2, weights=weights)
    residual = np.fft.fft2(weights) - y
    value, grad = f.value_and_grad(weights)
    assert_allclose(value, np.sum(weights * np.abs(residual) ** 2) / 2)
    assert_allclose(grad, image.size * np.fft.ifft2(weights * residual).real)


def test_scipy_operator_matches_matrix():
    operator = scipy.sparse.linalg.LinearOperator((29, 30), np.diff)
    f = px.LeastSquaresLoss(np.ones(29), operator)
    assert_allclose(f(image.ravel()), np.sum((np.diff(image.ravel()) - 1) ** 2) / 2)


def test_gradient_in_operator_arguments_matches_finite_differences():
    def solve(y, kernel):
        return px.solve(px.LeastSquaresLoss(y, px.LinearOperator(convolve, kernel)), px.NormL1(0.3), tol=TOL).x

    assert_gradient(solve, {"y": image, "kernel": kernel})


def test_solve_is_mapped_and_differentiated_in_closed_over_kernel():
    def solve(kernel):
        return px.solve(px.LeastSquaresLoss(image, lambda x: convolve(x, kernel)), px.NormL1(0.3), tol=TOL).x

    expected = [solve_with_matrix(image, blur, 0.3), solve_with_matrix(image, lambda x: 2 * blur(x), 0.3)]
    assert_allclose(jax.vmap(solve)(np.stack([kernel, 2 * kernel])), expected, atol=1e-5)
    assert_gradient(solve, {"kernel": kernel})


def test_new_function_with_same_operations_does_not_recompile(caplog):
    def solve(kernel):
        return px.solve(px.LeastSquaresLoss(image, lambda x: convolve(x, kernel)), px.NormL1(0.3)).x

    first = solve(kernel)
    with jax.log_compiles():
        second = solve(-kernel)
    assert "Compiling" not in caplog.text
    assert_allclose(second, -first, atol=1e-5)


@pytest.mark.parametrize("is_operator", [True, False], ids=["operator", "SmoothLoss"])
def test_closure_works_in_float64_and_then_under_jit_in_float32(is_operator):
    scales = 1 + weights

    def solve(lam):
        if is_operator:
            return px.solve(px.HuberLoss(image, lambda x: scales * x, delta=10.0), px.NormL1(lam)).x
        return px.solve(px.SmoothLoss(lambda x: jnp.sum((scales * x - image) ** 2) / 2), px.NormL1(lam), 0 * image).x

    expected = soft_threshold(image * scales, 0.3) / scales**2
    with jax.enable_x64(False):
        eager, jitted = solve(0.3), jax.jit(solve)(0.3)
    assert (eager.dtype, jitted.dtype) == (np.float64, np.float32)
    assert_allclose([eager, jitted], [expected, expected], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": jnp.diff}, r"to shape \(6, 4\), but y has shape \(6, 5\).*input_shape"),
        ({"X": lambda x: np.ones((6, 2)) @ x}, r"called with an x of shape \(6, 5\).*input_shape"),
        ({"X": lambda x: (x, x)}, "one array, but it returned a tuple"),
        ({"X": np.fliplr}, "NumPy or SciPy, which JAX cannot trace.*jax.numpy"),
        ({"X": jnp.tanh}, "X must be a linear function"),
        ({"X": jnp.fft.fft2}, "complex numbers.*z.real"),
        ({"weights": weights.T}, r"weights must have the shape of y, \(6, 5\), but its shape is \(5, 6\)"),
    ],
)
def test_invalid_argument_raises(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        px.LeastSquaresLoss(image, **options)


def test_multinomial_loss_without_matrix_raises():
    with pytest.raises(TypeError, match="MultinomialLoss needs a matrix as X"):
        px.MultinomialLoss([0, 1, 2])
