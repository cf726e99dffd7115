"""The solvers lower for CUDA without a GPU, have no host callback, and multiply in full precision."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import proxjax as px
from tests.oracles import make_covariances, make_regression_data

y, X = (a.astype(np.float32) for a in make_regression_data(n=30, p=600))
Sx, Sy = (S.astype(np.float32) for S in make_covariances(p=100))
g = px.NormL1(1.0)


def solve_l1(f, lam):
    return px.solve(f, px.NormL1(lam)).x


def compute_network_gradient(f, lam):
    return jax.grad(lambda f, lam: jnp.sum(solve_l1(f, lam).values), argnums=(0, 1))(f, lam)


PROGRAMS = {
    "lasso": (solve_l1, lambda: px.LeastSquaresLoss(y, X)),
    "path": (lambda f, lam: px.solve_path(f, g, lam_ratio=lam).x, lambda: px.LeastSquaresLoss(y, X)),
    "batch": (lambda f, lam: jax.vmap(solve_l1, (None, 0))(f, lam * jnp.ones(3)), lambda: px.LeastSquaresLoss(y, X)),
    "logistic": (solve_l1, lambda: px.LogisticLoss(y > 0, X, fit_intercept=True)),
    "multinomial": (solve_l1, lambda: px.MultinomialLoss(np.arange(30) % 3, X[:, :60], fit_intercept=True)),
    "sparse": (solve_l1, lambda: px.LeastSquaresLoss(y, scipy.sparse.csc_array(X * (X > 1)))),
    "network": (solve_l1, lambda: px.DTraceLoss(Sx, Sy)),
    "factored network": (solve_l1, lambda: px.DTraceLoss.from_factors(X[:15, :100], X[15:, :100], 0.1)),
    "derivative": (jax.grad(lambda f, lam: jnp.sum(solve_l1(f, lam)), (0, 1)), lambda: px.LeastSquaresLoss(y, X)),
    "network derivative": (compute_network_gradient, lambda: px.DTraceLoss(Sx[:10, :10], Sy[:10, :10])),
    "quantile derivative": (jax.grad(lambda f, lam: solve_l1(f, lam).sum(), 1), lambda: px.QuantileLoss(y, X[:, :9])),
    "trend filter": (
        lambda f, lam: px.solve(f, px.Composed(px.NormL1(lam), lambda x: jnp.diff(x, 2)), history=True).x,
        lambda: px.LeastSquaresLoss(X[0]),
    ),
    "lipschitz": (lambda f, _: f.lipschitz(), lambda: px.DTraceLoss(Sx, Sy)),
}


def lower_for_cuda(function, *arguments):
    """Return the program's StableHLO text. Its arguments are flattened, so no pytree class has to be serializable."""
    leaves, structure = jax.tree.flatten(arguments)
    flat_function = jax.jit(lambda *leaves: jax.tree.leaves(function(*structure.unflatten(leaves))))
    return jax.export.export(flat_function, platforms=["cuda"])(*leaves).mlir_module()


def find_reduced_precision_products(text):
    """Return the floating-point products that a GPU may compute in TF32."""
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    full_precision_pattern = (
        r"\[HIGHEST, HIGHEST\]|lhs_precision_type = f32, rhs_precision_type = f32, accumulation_type = f32"
    )
    return [line for line in products if re.search(r"[x<]f\d\d>", line) and not re.search(full_precision_pattern, line)]


def test_find_reduced_precision_products_detects_default_matmul():
    assert len(find_reduced_precision_products(lower_for_cuda(jnp.matmul, y, X))) == 1


@pytest.mark.parametrize("name", PROGRAMS)
def test_solver_lowers_for_cuda(name):
    function, make_loss = PROGRAMS[name]
    with jax.enable_x64(False):
        text = lower_for_cuda(function, make_loss(), np.float32(0.1))
    assert "xf64>" not in text
    assert not find_reduced_precision_products(text)
    assert not re.findall(r"stablehlo\.(?:send|recv|infeed|outfeed)|custom_call @\w*(?:callback|lapack)", text)
    assert "stablehlo.while" in text
    # XLA's GPU compiler evaluates the indices of a slice in a loop, and crashes if they pass through a barrier.
    assert not re.findall(r"stablehlo\.optimization_barrier.*tensor<(?:\dx)?i\d\d>", text)
