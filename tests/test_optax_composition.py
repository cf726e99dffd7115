"""The optax transformations inside optax's own combinators, on pytrees of parameters."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import proxjax as px
from proxjax.optax import apply_prox, fista, fista_params, proximal_adam, proximal_sgd
from tests.training import LAM, LEARNING_RATE, X, compute_loss, solve_reference_lasso, train, y


def chain_sgd_and_prox(learning_rate, g):
    return optax.chain(optax.sgd(learning_rate), apply_prox(g, learning_rate))


def build_momentum_sgd(learning_rate, g, momentum=0.5):
    return proximal_sgd(learning_rate, g, momentum)


parametrize_methods = pytest.mark.parametrize("method", [chain_sgd_and_prox, build_momentum_sgd, proximal_adam, fista])

INITIAL_PARAMS = {"a": (jnp.ones(2), jnp.ones(4)), "b": jnp.ones(6)}
PENALTIES = {"a": (px.NormL1(LAM), px.NormL1(LAM / 2)), "b": px.NormL1(2 * LAM)}
LAMS = LAM * np.repeat([1, 0.5, 2], [2, 4, 6])


def assert_solution(expected, method, params, state, atol=1e-8):
    x = np.concatenate(jax.tree.leaves(fista_params(state, params) if method is fista else params))
    np.testing.assert_allclose(x, expected, atol=atol)
    np.testing.assert_array_equal(x == 0, expected == 0)


@parametrize_methods
def test_chain_with_clipping_and_schedule_matches_lasso(method):
    rate = optax.warmup_cosine_decay_schedule(0, LEARNING_RATE, 10, 2000, LEARNING_RATE / 2)
    optimizer = optax.chain(optax.clip(4 * LAM), method(rate, PENALTIES))
    assert_solution(solve_reference_lasso(LAMS), method, *train(optimizer, compute_loss, INITIAL_PARAMS))


@parametrize_methods
def test_penalty_prefix_applies_to_subtree(method):
    optimizer = method(LEARNING_RATE, {"a": px.NormL1(LAM), "b": px.NormL1(2 * LAM)})
    assert_solution(
        solve_reference_lasso(LAM * np.repeat([1, 2], 6)), method, *train(optimizer, compute_loss, INITIAL_PARAMS)
    )


@parametrize_methods
def test_penalty_schedule_matches_inject_hyperparams(method):
    lam = optax.linear_schedule(8 * LAM, LAM, 5)
    rate = optax.linear_schedule(LEARNING_RATE, LEARNING_RATE / 2, 5)
    scheduled = method(rate, lambda count: px.NormL1(lam(count)))
    injected = optax.inject_hyperparams(lambda rate, lam: method(rate, px.NormL1(lam)))(rate, lam)
    early_params = [
        jax.tree.leaves(train(optimizer, compute_loss, INITIAL_PARAMS, step_count=4)[0])
        for optimizer in (scheduled, injected)
    ]
    np.testing.assert_allclose(*map(np.concatenate, early_params), rtol=1e-5)
    assert_solution(solve_reference_lasso(), method, *train(scheduled, compute_loss, INITIAL_PARAMS))


@parametrize_methods
def test_inject_hyperparams_allows_changing_learning_rate(method):
    optimizer = optax.inject_hyperparams(method, static_args="g")(0.0, PENALTIES)
    params, state = train(optimizer, compute_loss, INITIAL_PARAMS, step_count=2)
    assert_solution(np.ones(12), method, params, state)
    state.hyperparams["learning_rate"] = jnp.array(LEARNING_RATE)
    assert_solution(solve_reference_lasso(LAMS), method, *train(optimizer, compute_loss, params, state=state))


@parametrize_methods
@pytest.mark.parametrize("g", [PENALTIES, PENALTIES["b"]], ids=["pytree", "single"])
def test_masked_matches_lasso(method, g):
    complement = optax.masked(proximal_sgd(LEARNING_RATE, PENALTIES), {"a": True, "b": False})
    optimizer = optax.chain(complement, optax.masked(method(LEARNING_RATE, g), {"a": False, "b": True}))
    assert_solution(solve_reference_lasso(LAMS), method, *train(optimizer, compute_loss, INITIAL_PARAMS))


@parametrize_methods
def test_multi_transform_matches_lasso(method):
    transforms = {label: method(LEARNING_RATE, PENALTIES) for label in ("first", "second", "unused")}
    optimizer = optax.multi_transform(transforms, {"a": ("first", "second"), "b": "second"})
    assert_solution(solve_reference_lasso(LAMS), method, *train(optimizer, compute_loss, INITIAL_PARAMS))


def test_fista_params_merges_masked_states():
    inner_optimizer = fista(LEARNING_RATE, PENALTIES)
    state = optax.multi_transform({0: inner_optimizer, 1: inner_optimizer}, {"a": 0, "b": 1}).init(INITIAL_PARAMS)
    assert jax.tree.all(jax.tree.map(np.array_equal, fista_params(state), INITIAL_PARAMS))
    with pytest.raises(ValueError, match=r"fista_params\(state, params\)"):
        fista_params(optax.masked(inner_optimizer, {"a": True, "b": False}).init(INITIAL_PARAMS))


@parametrize_methods
def test_multi_steps_applies_one_prox_per_accumulated_step(method):
    accumulated, _ = train(
        optax.MultiSteps(method(LEARNING_RATE, PENALTIES), 3), compute_loss, INITIAL_PARAMS, step_count=16
    )
    plain, _ = train(method(LEARNING_RATE, PENALTIES), compute_loss, INITIAL_PARAMS, step_count=5)
    accumulated, plain = (np.concatenate(jax.tree.leaves(x)) for x in (accumulated, plain))
    np.testing.assert_allclose(accumulated, plain, atol=1e-6)  # It accumulates in float32.


@parametrize_methods
def test_tree_map_params_maps_state(method):
    optimizer = method(LEARNING_RATE, PENALTIES)
    shapes = optax.tree_map_params(
        optimizer, jnp.shape, optimizer.init(INITIAL_PARAMS), transform_non_params=lambda _: None
    )
    copy_count = {chain_sgd_and_prox: 0, proximal_adam: 2}.get(method, 1)
    assert jax.tree.leaves(shapes) == [2, 4, 6] * copy_count


def test_proximal_adam_prunes_irrelevant_inputs_of_linen_model():
    model = nn.Sequential([nn.Dense(8), nn.tanh, nn.Dense(1)])
    params = model.init(jax.random.key(0), X)["params"]
    g = {"layers_0": {"kernel": px.RowNormL2(0.5), "bias": px.ZeroFunction()}, "layers_2": px.SqrNormL2(0.01)}

    def compute_error(params):
        return jnp.mean((model.apply({"params": params}, X)[:, 0] - y) ** 2)

    params, _ = train(proximal_adam(optax.cosine_decay_schedule(0.02, 2000), g), compute_error, params, step_count=2000)
    row_norms, gradient_norms = (
        np.linalg.norm(p["layers_0"]["kernel"], axis=1) for p in (params, jax.grad(compute_error)(params))
    )
    assert np.flatnonzero(row_norms > 0.1 * row_norms.max()).tolist() == [0, 1, 7]
    assert np.count_nonzero(row_norms) < 6
    np.testing.assert_allclose(gradient_norms[row_norms > 0], 0.5, rtol=1e-2)
    assert (gradient_norms[row_norms == 0] < 0.5).all()
    assert params["layers_0"]["kernel"].dtype == jnp.float32
    assert compute_error(params) < 0.05 * y.var()


def test_nnx_optimizer_matches_lasso():
    model = nnx.Linear(12, 1, use_bias=False, param_dtype=jnp.float64, rngs=nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, proximal_sgd(LEARNING_RATE, px.NormL1(LAM), momentum=0.3), wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer):
        optimizer.update(model, nnx.grad(lambda model: jnp.sum((model(X)[:, 0] - y) ** 2) / 2)(model))

    for _ in range(100):
        step(model, optimizer)
    assert_solution(solve_reference_lasso(), proximal_sgd, model.kernel[:, 0], None)


class SplitLinear(nnx.Module):
    """A linear model whose coefficients are the parameters of nested modules."""

    def __init__(self):
        options = {"use_bias": False, "param_dtype": jnp.float64, "rngs": nnx.Rngs(0)}
        self.layers = nnx.List([nnx.Linear(2, 1, **options), nnx.Linear(4, 1, **options)])
        self.output = nnx.Linear(6, 1, **options)

    def get_coefficients(self):
        return jnp.concatenate([layer.kernel[:, 0] for layer in (*self.layers, self.output)])


@parametrize_methods
@pytest.mark.parametrize("container", [list, lambda items: dict(enumerate(items))], ids=["list", "dict"])
def test_nnx_optimizer_accepts_dict_of_penalties(method, container):
    model = SplitLinear()
    g = {"layers": container([{"kernel": px.NormL1(LAM)}, px.NormL1(LAM / 2)]), "output": px.NormL1(2 * LAM)}
    learning_rate = 0.02 if method is proximal_adam else LEARNING_RATE
    optimizer = nnx.Optimizer(model, method(learning_rate, g), wrt=nnx.Param)

    def take_step(_, carry):
        model, optimizer = carry
        optimizer.update(model, nnx.grad(lambda model: compute_loss(model.get_coefficients()))(model))
        return carry

    nnx.fori_loop(0, 8000, take_step, (model, optimizer))
    np.testing.assert_allclose(model.get_coefficients(), solve_reference_lasso(LAMS), atol=1e-8)


def test_nnx_optimizer_raises_on_mismatched_keys():
    g = {"layers": px.NormL1(LAM), "output": {"weight": px.NormL1(LAM)}}
    with pytest.raises(ValueError, match=r"at '/output'.*\['weight'\].*\['kernel'\]"):
        nnx.Optimizer(SplitLinear(), proximal_sgd(LEARNING_RATE, g), wrt=nnx.Param)
