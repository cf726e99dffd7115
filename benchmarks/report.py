"""Formatting of results as a Markdown table."""

from benchmarks.measure import Row

HEADER = (
    "| Job | Solver | Warm | First call | Tolerance | Accuracy | Speedup | Note |\n|---|---|--:|--:|--:|--:|--:|---|"
)


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def format_speedup(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.1f}×"


def format_cells(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _format_notes(row: Row) -> str:
    notes = []
    if row.outcome != "timed":
        notes.append(row.outcome)
    if row.note:
        words = row.note.replace("|", "/").split()
        notes.append(" ".join(words))
    return ": ".join(notes)


def format_row(row: Row) -> str:
    """Return one line of the table."""
    bound_prefix = "> " if row.outcome in ("far slower", "timeout") else ""
    cells = [
        row.job,
        row.solver,
        bound_prefix + format_duration(row.warm),
        format_duration(row.first),
        "" if row.tol is None else f"{row.tol:.0e}",
        "" if row.error is None else f"{row.error:.1e}",
        format_speedup(row.ratio),
        _format_notes(row),
    ]
    return format_cells(cells)
