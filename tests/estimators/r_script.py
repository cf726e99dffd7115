"""Reference results from R."""

import shutil
import subprocess

import numpy as np
import pytest

_MISSING_PACKAGE_STATUS = 42
_PRELUDE = f"""
if (!suppressMessages(require(glmnet) && require(survival))) quit(status={_MISSING_PACKAGE_STATUS})
glmnet.control(fdev=0, devmax=1)
load <- function(name) drop(as.matrix(read.table(name)))
show <- function(values) cat(sprintf("%.17g", values), "\\n")
"""


def run_r_script(directory, inputs, lines):
    """Run `lines` with each array of `inputs` as a variable, and return the lines of the output."""
    if not shutil.which("Rscript"):
        pytest.skip("Rscript is not installed")
    for name, values in inputs.items():
        np.savetxt(directory / name, values)
    assignments = [f"{name} <- load('{name}')" for name in inputs]
    (directory / "script.R").write_text("\n".join([_PRELUDE, *assignments, *lines, ""]))
    process = subprocess.run(["Rscript", "script.R"], cwd=directory, capture_output=True, text=True)
    if process.returncode == _MISSING_PACKAGE_STATUS:
        pytest.skip("R has no glmnet")
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


def evaluate_in_r(directory, inputs, definitions, expressions):
    """Return the numeric vector of each R expression in the dict `expressions`, by key, from one run of R."""
    lines = run_r_script(directory, inputs, [definitions, *(f"show({code})" for code in expressions.values())])
    return {key: np.array(line.split(), float) for key, line in zip(expressions, lines, strict=True)}
