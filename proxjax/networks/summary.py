"""Text and HTML summaries of results."""

import html

import pandas as pd

from proxjax.networks.data import SampleData
from proxjax.networks.selection import Selection

# A summary lists at most this many edges, and this many columns with outliers.
_MAX_LISTED_COUNT = 5


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular or plural of `noun`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_sign(is_positive: bool, group_names: tuple[str, str]) -> str:
    """Return the interpretation of an edge whose `delta` has this sign."""
    higher, lower = group_names[::-1] if is_positive else group_names
    return f"delta {'>' if is_positive else '<'} 0: the dependence is more positive in {higher} than in {lower}"


def describe_selection(selection: Selection, group_names: tuple[str, str]) -> list[str]:
    """Return the lines of a network's summary."""
    fit = selection.fit
    data = selection.data
    edges = format_count(fit.edge_count, "edge")
    diagonal_changes = format_count(len(fit.rows) - fit.edge_count, "diagonal change")
    variables = format_count(len(data.names), "variable")
    shrinkage = f" and shrinkage = {data.options.shrinkage:g}" if data.options.shrinkage else ""
    lines = [
        f"Differential network, {group_names[0]} − {group_names[1]}: {edges} and {diagonal_changes} in {variables}",
        f"lam = {fit.lam:.3g}{shrinkage}, {selection.description}",
    ]
    if fit.edge_count:
        lines.append(describe_sign(True, group_names))
    if selection.detectable_change is not None:
        if not fit.edge_count and len(data.names) > 1:
            lines.append(
                f"The smallest detectable change of a partial correlation is about {selection.detectable_change:.2g} "
                "(one edge, 80% power). Smaller changes may exist: finding them takes more rows or fewer variables."
            )
    elif isinstance(data, SampleData) and not data.options.uses_ranks:
        outlier_columns = data.find_outlier_columns().tolist()
        if outlier_columns:
            lines.append(
                f"Single rows dominate {format_count(len(outlier_columns), 'column')}, such as "
                f"{outlier_columns[:_MAX_LISTED_COUNT]}. Outliers can hide edges or create them: compare with the "
                'default selection="fdr" without lam or n_edges, or with correlation="spearman".'
            )
    return lines


def format_text(lines: list[str], edges: pd.DataFrame) -> str:
    """Return `lines` followed by the first rows of `edges`."""
    if edges.empty:
        return "\n".join(lines)
    table = edges.head(_MAX_LISTED_COUNT).to_string(index=False, float_format="{:.3g}".format)
    return "\n".join([*lines, table])


def format_html(lines: list[str], edges: pd.DataFrame) -> str:
    """Return the HTML version of `format_text`, with all names escaped."""
    table = "" if edges.empty else edges.head(_MAX_LISTED_COUNT).to_html(index=False, float_format="{:.3g}".format)
    paragraph = "<br>".join(map(html.escape, lines))
    # These classes stop MathJax from interpreting names that contain dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{paragraph}</p>{table}</div>'
