"""Summarize the rows that `python -m benchmarks --json` saved, as one table line and one bar for each job."""

import argparse
import itertools
import json
from pathlib import Path
from typing import NamedTuple

from matplotlib import pyplot as plt

from benchmarks.measure import Row
from benchmarks.report import format_cells, format_duration, format_speedup

HEADER = "| Job | proxjax | Beside | Its time | Speedup |\n|---|--:|---|--:|--:|"


class Comparison(NamedTuple):
    """The rows of proxjax on one job, one for each memory order of X, and the row to compare them with."""

    proxjax_rows: list[Row]
    baseline_row: Row

    @property
    def speedups(self) -> list[float]:
        return [self.baseline_row.warm / row.warm for row in self.proxjax_rows]

    @property
    def label(self) -> str:
        row = self.baseline_row
        return f"{row.job}, beside {row.solver}" if row.role == "reference" else row.job

    def format_line(self) -> str:
        bound_prefix = "> " if self.baseline_row.outcome == "timeout" else ""
        cells = [
            self.baseline_row.job,
            " / ".join(format_duration(row.warm) for row in self.proxjax_rows),
            self.baseline_row.solver,
            bound_prefix + format_duration(self.baseline_row.warm),
            bound_prefix + " / ".join(map(format_speedup, self.speedups)),
        ]
        return format_cells(cells)


def build_comparisons(rows: list[Row]) -> list[Comparison]:
    """Compare proxjax, on each job that it has a warm time for, with the fastest baseline and with each reference."""
    comparisons = []
    for _, job_rows in itertools.groupby(rows, lambda row: row.job):
        timed_rows = [row for row in job_rows if row.outcome in ("timed", "timeout")]
        proxjax_rows = [row for row in timed_rows if row.role == "proxjax" and row.outcome == "timed"]
        baseline_rows = [row for row in timed_rows if row.role == "baseline"]
        baseline_rows.sort(key=lambda row: (row.outcome != "timed", row.warm))
        reference_rows = [row for row in timed_rows if row.role == "reference"]
        if proxjax_rows:
            comparisons += [Comparison(proxjax_rows, row) for row in baseline_rows[:1] + reference_rows]
    return comparisons


def plot_speedups(comparisons: list[Comparison], output_file: Path) -> None:
    job_names = [comparison.label for comparison in comparisons]
    speedups = [min(comparison.speedups) for comparison in comparisons]
    colors = ["tab:blue" if speedup >= 1 else "tab:red" for speedup in speedups]
    figure, axes = plt.subplots(figsize=(7, 1 + 0.2 * len(comparisons)), layout="constrained")
    bars = axes.barh(job_names, [speedup - 1 for speedup in speedups], left=1, color=colors)
    axes.bar_label(bars, list(map(format_speedup, speedups)), padding=2, fontsize=8)
    axes.set(xscale="log", xlim=(min(*speedups, 1) / 2, 2.5 * max(speedups)), ylim=(len(comparisons), -1))
    axes.set_xlabel("Warm speedup over the fastest baseline")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.tick_params(labelsize=8)
    figure.savefig(output_file, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.summary", description=__doc__)
    parser.add_argument("rows", type=Path, help="the JSON file to read")
    parser.add_argument("plot", type=Path, help="the image file to write")
    arguments = parser.parse_args()
    rows = [Row(**fields) for fields in json.loads(arguments.rows.read_text())]
    comparisons = build_comparisons(rows)
    if not comparisons:
        parser.error(f"{arguments.rows} has no job with warm times of both proxjax and a baseline")
    print(HEADER, *(comparison.format_line() for comparison in comparisons), sep="\n")
    plot_speedups(comparisons, arguments.plot)


if __name__ == "__main__":
    main()
