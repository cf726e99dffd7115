"""A network's gradient tiles and resamples are divided among devices, and give the single-device result."""

import re
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import proxjax as px
from proxjax.networks import differential_network, permutation_test, stability_selection
from proxjax.utils.parallel import map_in_threads
from tests.distributed.collectives import count_bytes, find_iteration_transfers
from tests.distributed.meshes import make_mesh
from tests.oracles import compute_dtrace_violation

N, P, LAM = 150, 600, 0.55
# They lie in four of the six tiles, which four devices cannot share evenly.
EDGES = [(10, 3), (250, 40), (450, 300), (599, 500)]

X, Y = np.random.default_rng(0).standard_normal((2, N, P))
for i, j in EDGES:
    X[:, i] = 0.5 * X[:, j] + 0.75**0.5 * X[:, i]
    Y[:, i] = -0.5 * Y[:, j] + 0.75**0.5 * Y[:, i]
Zx = X / N**0.5
Zy = Y / N**0.5
Sx = Zx.T @ Zx
Sy = Zy.T @ Zy


def make_replicated_sharding(kind, **shape):
    return NamedSharding(make_mesh(kind, **shape), PartitionSpec())


def solve_network(f):
    return px.working_set(f, px.NormL1(LAM), tol=1e-10, max_support=50)


@pytest.mark.parametrize(
    ("kind", "shape", "f", "solve"),
    [
        ("Mesh", {"rows": 4}, px.DTraceLoss(Sx, Sy), solve_network),
        ("make_mesh", {"rows": 2, "columns": 2}, px.DTraceLoss.from_factors(Zx, Zy), jax.jit(solve_network)),
    ],
    ids=["covariances-eager", "factors-jit"],
)
def test_sharded_working_set_is_optimal(kind, shape, f, solve):
    solution = solve(jax.device_put(f, make_replicated_sharding(kind, **shape)))
    D = np.asarray(solution.x.to_dense())
    assert solution.converged
    assert compute_dtrace_violation(D, Sx, Sy, LAM) < 1e-9
    assert all(D[edge] for edge in EDGES)
    assert_allclose(D, solve_network(px.DTraceLoss.from_factors(Zx, Zy)).x.to_dense(), atol=1e-8)


def test_sharded_kkt_check_divides_tiles_and_bounds_traffic():
    p, capacity = 51_200, 64
    tile_count = p // 256 * (p // 256 + 1) // 2
    Z = jax.ShapeDtypeStruct((100, p), np.float64, sharding=make_replicated_sharding("make_mesh", rows=4))
    compiled = jax.jit(lambda Zx, Zy: solve_network(px.DTraceLoss.from_factors(Zx, Zy))).lower(Z, Z).compile()
    assert max(map(int, re.findall(r'known_trip_count":\{"n":"(\d+)"', compiled.as_text()))) == tile_count // 4
    # Each violator has two indices and a score, and each device adds its largest relative violation.
    assert {count_bytes(transfers) for transfers in find_iteration_transfers(compiled)} == {4 * (12 * capacity + 8)}
    assert compiled.memory_analysis().temp_size_in_bytes < 10 * 8 * 100 * p


def test_differential_network_is_independent_of_n_devices():
    one, four = (differential_network(X, Y, n_edges=4, max_support=50, tol=1e-12, n_devices=n) for n in (1, 4))
    assert len(one.edges) == 4
    assert_frame_equal(four.edges, one.edges, rtol=1e-9)


def test_resampling_is_independent_of_n_devices():
    small = X[:, :20], Y[:, :20]
    one, three = (stability_selection(*small, lam=0.4, n_resamples=10, n_devices=n) for n in (1, 3))
    assert one["frequency"].nunique() > 1
    assert_frame_equal(three, one, check_exact=True)
    one, four = (permutation_test(*small, n_permutations=19, n_devices=n).null_distribution for n in (1, 4))
    assert_array_equal(four, one)


def test_map_in_threads_uses_all_devices_and_callers_precision():
    barrier = threading.Barrier(4, timeout=300)

    def compute_root(k):
        barrier.wait()
        return jnp.sqrt(float(k))

    for x64 in (True, False):
        with jax.enable_x64(x64):
            roots = list(map_in_threads(compute_root, range(12), jax.devices()))
        assert [root.device for root in roots] == 3 * jax.devices()
        assert {root.dtype.itemsize for root in roots} == {8 if x64 else 4}
        assert_allclose(roots, np.sqrt(range(12)), rtol=1e-6)


def test_map_in_threads_propagates_exception_and_stops():
    items = iter(range(1000))
    with pytest.raises(ZeroDivisionError):
        list(map_in_threads(lambda k: 1 / (k - 5), items, jax.devices()))
    assert next(items) < 20


@pytest.mark.parametrize(("n_devices", "message"), [(5, "this process has 4"), (0, "positive integer")])
def test_invalid_n_devices_raises(n_devices, message):
    with pytest.raises(ValueError, match=f"n_devices.*{message}"):
        permutation_test(X, Y, n_devices=n_devices)
