"""A lasso path on several processes, each of which reads only its own shard of X.

Start it once for each rank, with the other arguments the same. docs/scale.md has the commands.
"""

import argparse
from pathlib import Path

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

import proxjax as px

PARTITION_SPECS = {"rows": PartitionSpec("devices", None), "columns": PartitionSpec(None, "devices")}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="contains X.npy and y.npy; path.npz is written there")
    parser.add_argument("--coordinator", required=True, help="address:port on which rank 0 listens")
    parser.add_argument("--processes", type=int, required=True, help="the number of processes")
    parser.add_argument("--rank", type=int, required=True, help="the index of this process, from 0")
    parser.add_argument("--split", choices=PARTITION_SPECS, default="rows", help="the axis of X to shard")
    parser.add_argument(
        "--heartbeat-timeout",
        "--patience",
        metavar="SECONDS",
        type=int,
        default=100,
        help="the time after which an unresponsive process is considered failed",
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    jax.config.update("jax_enable_x64", True)
    jax.distributed.initialize(
        arguments.coordinator,
        arguments.processes,
        arguments.rank,
        coordinator_bind_address=arguments.coordinator,  # By default it listens on every interface.
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=arguments.heartbeat_timeout,
        shutdown_timeout_seconds=arguments.heartbeat_timeout,
    )
    mesh = jax.make_mesh((jax.device_count(),), ("devices",))

    # JAX requests only the shards of this process's devices, so the rest of the file is never read.
    memory_map = np.load(arguments.data_directory / "X.npy", mmap_mode="r")
    sharding = NamedSharding(mesh, PARTITION_SPECS[arguments.split])
    X = jax.make_array_from_callback(memory_map.shape, sharding, memory_map.__getitem__)
    print(f"Of X {X.shape}, this process holds", *(shard.data.shape for shard in X.addressable_shards), flush=True)

    y = np.load(arguments.data_directory / "y.npy")
    f = px.LeastSquaresLoss(y, X)
    g = px.NormL1()
    lambda_max = px.lambda_max(f, g)
    print(f"lambda_max is {lambda_max:.6g}", flush=True)

    path = px.solve_path(f, g, lambda_max * np.geomspace(0.9, 0.2, 8))
    x = np.asarray(path.x)  # Every process has the whole solution.
    for lam, status, objective, row in zip(path.lams, path.status, path.objective, x, strict=True):
        print(f"lam {lam:.6g}: {px.Status(status).name}, objective {objective:.12g}, {np.count_nonzero(row)} nonzero")
    if arguments.rank == 0:
        np.savez(arguments.data_directory / "path.npz", lams=path.lams, x=x)


if __name__ == "__main__":
    main()
