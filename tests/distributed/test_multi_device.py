"""JAX fixes its device count at startup, so each module of `multi_device` runs in a separate process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TIMEOUT_SECONDS = 1200


@pytest.mark.parametrize(("module", "device_count"), [("regression", 4), ("networks", 4), ("cost_model", 40)])
def test_module_passes_on_cpu_devices(module, device_count):
    command = [sys.executable, "-m", "pytest", "-s", Path(__file__).parent / "multi_device" / f"{module}.py"]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(device_count)}
    process = subprocess.run(command, env=environment, timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0, f"Tests in {module}.py failed. Their report is in the captured stdout."
