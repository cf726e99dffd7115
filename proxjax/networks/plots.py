"""Figures. Any text that contains a user's name is drawn literally, and never parsed as mathtext.

The results import this module on first use, because Matplotlib and NetworkX take longer to import than most analyses.
"""

import math
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import pandas as pd

from proxjax.networks.layout import COMPONENT_GAP, compute_layout
from proxjax.networks.options import ColorBy
from proxjax.networks.summary import describe_sign
from proxjax.utils.extras import require_stats_extra
from proxjax.utils.plotting import get_axes

with require_stats_extra("Plotting"):
    from matplotlib import patheffects
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# These are from the Okabe–Ito palette, whose colors are distinct under the common kinds of color blindness.
_SIGN_COLORS = {True: "#d55e00", False: "#0072b2"}
_CHANGE_COLORS = {
    "gained": "#d55e00",
    "stronger": "#e69f00",
    "reversed": "#009e73",
    "weaker": "#56b4e9",
    "lost": "#0072b2",
}
_LIGHT_GRAY = "#b0b0b0"
_DARK_GRAY = "#404040"
_LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_TEXT_OUTLINE = [patheffects.withStroke(linewidth=2, foreground="white")]
# More labels than these would overlap.
_MAX_NODE_LABELS = 60
_MAX_PATH_LABELS = 8
# Path labels are at least this fraction of the vertical range apart.
_MIN_LABEL_SPACING = 0.04
_MAX_PANEL_COLUMNS = 3
_PANEL_INCHES = 5.5


def _build_sign_handles(group_names: tuple[str, str]) -> list[Line2D]:
    return [Line2D([], [], color=color, label=describe_sign(sign, group_names)) for sign, color in _SIGN_COLORS.items()]


def _add_legend(ax: Axes, handles: list[Line2D], offset: float, **style: Any) -> None:
    """Add a legend `offset` text heights below the axes."""
    legend = ax.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=offset,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        **style,
    )
    for text in (*legend.get_texts(), legend.get_title()):
        text.set(**_LITERAL_TEXT)


def _add_label(ax: Axes, text: str, point: tuple[float, float], offset: tuple[float, float], alignment: str) -> None:
    style: dict[str, Any] = {"fontsize": "x-small", "ha": alignment, "zorder": 4, "path_effects": _TEXT_OUTLINE}
    ax.annotate(text, point, offset, textcoords="offset points", **style, **_LITERAL_TEXT)


def _add_notice(ax: Axes, text: str) -> None:
    style: dict[str, Any] = {"ha": "center", "va": "center", "zorder": 5, "path_effects": _TEXT_OUTLINE}
    ax.text(0.5, 0.55, text, transform=ax.transAxes, **style)


def _validate_network_options(edges: pd.DataFrame, max_edges: int, color_by: str) -> None:
    if max_edges < 1:
        raise ValueError(f"max_edges must be at least 1, but {max_edges} was given.")
    if color_by not in get_args(ColorBy):
        raise ValueError(f"color_by must be one of {get_args(ColorBy)}, but {color_by!r} was given.")
    if color_by == "change" and edges["change"].isna().any():
        raise ValueError(
            'color_by="change" needs tested edges, but this network has none. Fit it to at least four rows of data '
            'in each group, or use color_by="sign".'
        )


def _draw_graph(ax: Axes, edges: pd.DataFrame, layout: pd.DataFrame, colors: list[str], max_strength: float) -> None:
    """Draw `edges` and all nodes of `layout`. Only nodes with an edge are dark and labeled."""
    positions = layout.to_numpy()
    endpoints = np.column_stack([layout.index.get_indexer(edges[name].to_numpy()) for name in ("source", "target")])
    for pair, color, strength in zip(endpoints, colors, edges["strength"], strict=True):
        ax.plot(*positions[pair].T, color=color, linewidth=0.6 + 3 * strength / max_strength)
    degrees = np.bincount(endpoints.ravel(), minlength=len(layout))
    node_colors = [_DARK_GRAY if degree else _LIGHT_GRAY for degree in degrees]
    node_sizes = 20 * np.sqrt(np.maximum(degrees, 0.5))
    ax.scatter(positions[:, 0], positions[:, 1], s=node_sizes, color=node_colors, edgecolors="white", zorder=3)
    label_count = min(np.count_nonzero(degrees), _MAX_NODE_LABELS)
    for node in np.argsort(-degrees, kind="stable")[:label_count]:
        _add_label(ax, str(layout.index[node]), tuple(positions[node]), (0, 5), "center")
    ax.update_datalim([positions.min(axis=0) - COMPONENT_GAP / 2, positions.max(axis=0) + COMPONENT_GAP / 2])
    ax.set_aspect("equal", adjustable="datalim")


def _draw_panel(
    ax: Axes,
    edges: pd.DataFrame,
    group_names: tuple[str, str],
    layout: pd.DataFrame,
    max_strength: float,
    max_edges: int,
    color_by: ColorBy,
) -> None:
    shown = edges.head(max_edges)
    ax.set_axis_off()
    truncation = f": the {len(shown)} strongest of {len(edges)} edges" if len(shown) < len(edges) else ""
    ax.set_title(f"{group_names[0]} − {group_names[1]}{truncation}", **_LITERAL_TEXT)
    if color_by == "sign":
        colors = [_SIGN_COLORS[delta > 0] for delta in shown["delta"]]
        _add_legend(ax, _build_sign_handles(group_names), 0.5)
    else:
        colors = [_CHANGE_COLORS[change] for change in shown["change"]]
        handles = [Line2D([], [], color=color, label=change) for change, color in _CHANGE_COLORS.items()]
        title = f"partial correlation, from {group_names[0]} to {group_names[1]}"
        _add_legend(ax, handles, 0.5, title=title, ncols=len(handles), columnspacing=1.0, handlelength=1.5)
    if shown.empty:
        _add_notice(ax, "No edge changed detectably")
    if not layout.empty:
        _draw_graph(ax, shown, layout, colors, max_strength)


def draw_networks(
    axes: Sequence[Axes] | None,
    networks: Sequence[tuple[pd.DataFrame, tuple[str, str]]],
    max_edges: int,
    random_state: int,
    color_by: ColorBy,
) -> list[Axes]:
    """Draw the strongest edges of each (edges, group_names) in its own axes, with one layout and one width scale."""
    for edges, _ in networks:
        _validate_network_options(edges, max_edges, color_by)
    if axes is None:
        axes = _create_panels(len(networks))
    if len(axes) != len(networks):
        raise ValueError(f"axes must have one item for each of the {len(networks)} networks, but it has {len(axes)}.")
    shown = pd.concat([edges.head(max_edges) for edges, _ in networks])
    layout = compute_layout(shown, random_state)
    for ax, (edges, group_names) in zip(axes, networks, strict=True):
        _draw_panel(ax, edges, group_names, layout, shown["strength"].max(), max_edges, color_by)
    return list(axes)


def _create_panels(panel_count: int) -> list[Axes]:
    if panel_count == 1:
        return [get_axes(None, (7, 7))]
    column_count = min(panel_count, _MAX_PANEL_COLUMNS)
    row_count = math.ceil(panel_count / column_count)
    placeholder = get_axes(None, (_PANEL_INCHES * column_count, _PANEL_INCHES * row_count))
    figure = placeholder.figure
    placeholder.remove()
    grid = figure.add_gridspec(row_count, column_count)
    return [figure.add_subplot(grid[index]) for index in range(panel_count)]


def _mark_lambda(ax: Axes, lam: float) -> Line2D:
    ax.set_xlabel("lam")
    ax.xaxis.set_inverted(True)
    return ax.axvline(lam, color="black", linestyle="--", linewidth=0.8, label=f"lam = {lam:.3g}")


def _label_paths(ax: Axes, path: pd.DataFrame) -> None:
    final_values = path.iloc[-1]
    min_spacing = _MIN_LABEL_SPACING * np.ptp([0, *final_values])
    occupied_values = [0.0]
    for (source, target), value in final_values.sort_values(key=np.abs, ascending=False).items():
        if len(occupied_values) > _MAX_PATH_LABELS:
            return
        if np.abs(np.subtract(occupied_values, value)).min() > min_spacing:
            _add_label(ax, f"{source} – {target}", (path.index[-1], value), (-3, 2), "right")
            occupied_values.append(value)


def draw_path(
    ax: Axes | None, path: pd.DataFrame, edges: pd.DataFrame, lam: float, group_names: tuple[str, str]
) -> Axes:
    """Draw each penalized entry against λ. The network's edges are colored, and the largest entries are labeled."""
    ax = get_axes(ax, (7, 5))
    edge_colors = {
        (source, target): _SIGN_COLORS[delta > 0]
        for source, target, delta in zip(edges["source"], edges["target"], edges["delta"], strict=True)
    }
    ax.plot(path.index, np.zeros(len(path)), color=_LIGHT_GRAY, linewidth=0.5)
    if path.empty:
        _add_notice(ax, "No edge enters in this range")
    for pair, values in path.items():
        zorder = 3 if pair in edge_colors else 2
        ax.plot(path.index, values.to_numpy(), color=edge_colors.get(pair, _LIGHT_GRAY), linewidth=1, zorder=zorder)
    _label_paths(ax, path)
    ax.set_ylabel("penalized delta, standardized")
    handles = _build_sign_handles(group_names)
    if any(pair not in edge_colors for pair in path):
        handles.append(Line2D([], [], color=_LIGHT_GRAY, label="not in the network"))
    handles.append(_mark_lambda(ax, lam))
    _add_legend(ax, handles, 4)
    return ax


def draw_cross_validation(ax: Axes | None, cv: pd.DataFrame, lam: float) -> Axes:
    """Draw the validation loss against λ, with its standard errors."""
    ax = get_axes(ax, (7, 4))
    ax.axhline(0, color=_LIGHT_GRAY, linewidth=0.5)
    ax.errorbar(cv["lam"], cv["loss"], cv["standard_error"], color=_DARK_GRAY, marker="o", markersize=4, capsize=2)
    ax.set_ylabel("validation loss, minus the empty network's")
    ax.legend(handles=[_mark_lambda(ax, lam)], frameon=False)
    return ax
