"""The multi-process example, as two processes that communicate only over the loopback interface."""

import contextlib
import ipaddress
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import proxjax as px
from tests.oracles import make_regression_data

EXAMPLE = Path(__file__).parents[2] / "examples" / "multi_process_lasso.py"
LOOPBACK = "127.0.0.1"
PROCESS_TIMEOUT_SECONDS = 600
HEARTBEAT_TIMEOUT_SECONDS = 10


def is_hostname_loopback():
    try:
        address_records = socket.getaddrinfo(socket.gethostname(), None)
    except OSError:
        return False
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in address_records)


pytestmark = pytest.mark.skipif(not is_hostname_loopback(), reason="CPU collectives listen on the host name's address.")

y, X = make_regression_data(n=30, p=600)
X = np.roll(X, 299, axis=1)  # The true columns lie on both sides of the split.


@contextlib.contextmanager
def start_two_processes(data_directory, *options):
    """Start the example twice. Both are killed on exit from the context, or on a timeout."""
    np.save(data_directory / "X.npy", X)
    np.save(data_directory / "y.npy", y)
    with socket.create_server((LOOPBACK, 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, EXAMPLE, data_directory, f"--coordinator={LOOPBACK}:{port}", "--processes=2", *options]
    # gRPC would send even a connection to loopback through a proxy.
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}
    with contextlib.ExitStack() as cleanup:

        def start_process(rank):
            process = subprocess.Popen([*command, f"--rank={rank}"], env=environment, stdout=subprocess.PIPE, text=True)
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            watchdog = threading.Timer(PROCESS_TIMEOUT_SECONDS, process.kill)
            watchdog.start()
            cleanup.callback(watchdog.cancel)
            return process

        yield [start_process(0), start_process(1)]


@pytest.mark.parametrize(("split", "shard_shape"), [("rows", (15, 600)), ("columns", (30, 300))])
def test_example_matches_single_device_path(tmp_path, split, shard_shape):
    with start_two_processes(tmp_path, f"--split={split}") as processes:
        outputs = [process.communicate()[0].splitlines() for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    for lines in outputs:
        assert f"Of X (30, 600), this process holds {shard_shape}" in lines
    first_lines, second_lines = ([line for line in lines if "CONVERGED" in line] for lines in outputs)
    assert len(first_lines) == 8
    assert first_lines == second_lines

    saved = np.load(tmp_path / "path.npz")
    assert saved["lams"][0] == pytest.approx(0.9 * np.abs(X.T @ y).max())
    assert_allclose(saved["x"], px.solve_path(px.LeastSquaresLoss(y, X), px.NormL1(), saved["lams"]).x, atol=1e-9)
    assert saved["x"][-1, 299:301].all()


@pytest.mark.parametrize("killed_rank", [0, 1], ids=["coordinator", "worker"])
def test_example_exits_with_error_after_other_process_is_killed(tmp_path, killed_rank):
    with start_two_processes(tmp_path, f"--heartbeat-timeout={HEARTBEAT_TIMEOUT_SECONDS}") as processes:
        for process in processes:  # By this line they have exchanged data, and are starting on the path.
            assert any(line.startswith("lambda_max") for line in process.stdout)
        processes[killed_rank].kill()
        assert processes[1 - killed_rank].wait(timeout=12 * HEARTBEAT_TIMEOUT_SECONDS) != 0
    assert not (tmp_path / "path.npz").exists()
