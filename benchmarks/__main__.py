"""Time proxjax and the baseline solvers at equal, recomputed accuracy, and print a Markdown table."""

import argparse
import dataclasses
import json
import os
import re
import shutil
import sys
from pathlib import Path

from benchmarks import jobs, report
from benchmarks.harness import Harness


def _compile_pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    pattern_options = {"type": _compile_pattern, "default": "", "metavar": "PATTERN"}
    parser.add_argument(
        "--data", type=Path, metavar="DIRECTORY", help="also time its .npz files: X with y, or X with Y"
    )
    parser.add_argument("--only", **pattern_options, help="run the jobs that match this regular expression")
    parser.add_argument("--solvers", **pattern_options, help="run the solvers that match this regular expression")
    parser.add_argument("--adelie", metavar="PYTHON", help="the interpreter of an environment that has adelie")
    parser.add_argument("--tolerances", type=Path, metavar="FILE", help="cache tolerances and skipped baselines here")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the rows here")
    parser.add_argument("--list", action="store_true", help="print the names of the jobs and exit")
    return parser


def main(argv: list[str] | None = None) -> int:
    """Run the benchmarks, and return the exit status: 1 if proxjax failed a job, and otherwise 0."""
    parser = _build_parser()
    arguments = parser.parse_args(argv)
    if arguments.data and not any(arguments.data.glob("*.npz")):
        parser.error(f"--data: {arguments.data} is not a directory with .npz files")
    adelie_python = None
    if arguments.adelie:
        executable = shutil.which(arguments.adelie) or parser.error(f"--adelie: {arguments.adelie} is not executable")
        adelie_python = os.path.abspath(executable)
    selected_jobs = [job for job in jobs.build_jobs(arguments.data) if arguments.only.search(job.name)]
    if not selected_jobs:
        parser.error(f"--only: no job matches {arguments.only.pattern!r}; --list prints their names")
    if arguments.list:
        print(*(job.name for job in selected_jobs), sep="\n")
        return 0

    print(report.HEADER, flush=True)
    rows = []
    with Harness(adelie_python, arguments.tolerances) as harness:
        for job in selected_jobs:
            solvers = [solver for solver in job.solvers if arguments.solvers.search(solver.name)]
            for row in harness.run_job(job, solvers):
                rows.append(row)
                print(report.format_row(row), flush=True)
            if arguments.json:
                arguments.json.write_text(json.dumps([dataclasses.asdict(row) for row in rows], indent=1) + "\n")
    return int(any(row.role == "proxjax" and row.outcome != "timed" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
