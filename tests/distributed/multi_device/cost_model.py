"""The cost model of docs/scale.md, compared with the programs compiled for its lasso. No data is allocated."""

import functools

import jax
import numpy as np
import pytest

import proxjax as px
from tests.distributed.collectives import count_bytes, find_iteration_transfers, find_transfers
from tests.distributed.meshes import make_mesh, make_sharding

N, P = 500_000, 1_000_000
DEVICE_COUNT = 40
VALUE_BYTES = 4
SHARD_BYTES = VALUE_BYTES * N * P // DEVICE_COUNT
CAPACITIES = (1024, 2048)
# The table in docs/scale.md, by sharded axis and capacity.
DOCUMENTED_MEGABYTES = {"rows": {1024: 8.5, 2048: 21.4}, "columns": {1024: 2048.3, 2048: 4096.7}}

pytestmark = pytest.mark.parametrize("sharded_axis", ["rows", "columns"])


def predict_iteration_bytes(sharded_axis, capacity):
    """Return the bytes that the collectives of one working-set iteration deliver to each device."""
    violator_bytes = 8 * capacity * DEVICE_COUNT
    if sharded_axis == "rows":
        return VALUE_BYTES * (P + capacity + capacity**2) + violator_bytes
    return VALUE_BYTES * N * capacity + violator_bytes


@functools.cache
def compile_lasso(sharded_axis, solver=px.solve):
    mesh = make_mesh("make_mesh", **{sharded_axis: DEVICE_COUNT})
    y = jax.ShapeDtypeStruct((N,), np.float32, sharding=make_sharding(mesh, 1))
    X = jax.ShapeDtypeStruct((N, P), np.float32, sharding=make_sharding(mesh, 2))
    return jax.jit(lambda y, X: solver(px.LeastSquaresLoss(y, X), px.NormL1(1.0))).lower(y, X).compile()


def test_iteration_bytes_match_cost_model(sharded_axis):
    iterations = find_iteration_transfers(compile_lasso(sharded_axis))
    for capacity, transfers in zip(CAPACITIES, iterations, strict=True):
        byte_count = count_bytes(transfers)
        print(f"\n{sharded_axis}, capacity {capacity}: {byte_count:,} bytes in {len(transfers)} arrays", end="")
        assert byte_count == pytest.approx(predict_iteration_bytes(sharded_axis, capacity), rel=1e-3)
        assert round(byte_count / 1e6, 1) == DOCUMENTED_MEGABYTES[sharded_axis][capacity]


def test_largest_transfer_is_working_set_columns_or_gram_matrix(sharded_axis):
    max_bytes = max(transfer.byte_count for transfer in find_transfers(compile_lasso(sharded_axis)))
    max_capacity = CAPACITIES[-1]
    row_count = N if sharded_axis == "columns" else max_capacity
    assert max_bytes == VALUE_BYTES * row_count * max_capacity


def test_temporary_memory_is_one_shard_and_less_with_max_support(sharded_axis):
    memory = compile_lasso(sharded_axis).memory_analysis()
    assert memory.argument_size_in_bytes == pytest.approx(SHARD_BYTES, rel=1e-3)
    assert memory.temp_size_in_bytes < 1.1 * SHARD_BYTES

    limited_solver = functools.partial(px.working_set, max_support=50)
    limited_bytes = compile_lasso(sharded_axis, limited_solver).memory_analysis().temp_size_in_bytes
    print(f"\n{sharded_axis}: {memory.temp_size_in_bytes:,} temporary bytes, {limited_bytes:,} at capacity 64")
    assert limited_bytes < 4 * VALUE_BYTES * (N * 64 + P)
