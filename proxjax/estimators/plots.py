"""Plots of a coefficient path, a validation curve and survival functions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from proxjax.utils.plotting import get_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend
    from matplotlib.lines import Line2D

_FIGURE_SIZE_INCHES = (8, 4.8)
# The space reserved for a legend is its size plus this fraction of the axes, which allows for a change of layout.
_LEGEND_PADDING = 0.04
_MAX_LEGEND_FRACTION = 0.7
# Matplotlib's default colors repeat beyond this many curves, so a legend would be ambiguous.
_MAX_LABELED_CURVE_COUNT = 10


class ValidationCurve(NamedTuple):
    """The mean test score at each alpha, its standard error, and the two alphas that they select.

    For the relaxed lasso, the scores and their errors have a leading axis for γ.
    """

    alphas: np.ndarray
    mean_scores: np.ndarray
    standard_errors: np.ndarray
    alpha_best: float
    alpha_1se: float


def _draw_alpha_axis(ax: Axes, curve: ValidationCurve) -> list[Line2D]:
    """Set up a decreasing logarithmic x-axis, and return the vertical lines that mark the two selected alphas."""
    positive_alphas = curve.alphas[curve.alphas > 0]
    if len(positive_alphas) == len(curve.alphas):
        ax.set_xscale("log")
    elif len(positive_alphas):
        ax.set_xscale("symlog", linthresh=positive_alphas.min())
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("alpha")
    return [
        ax.axvline(curve.alpha_best, color="black", linestyle="--", linewidth=1, label="best alpha"),
        ax.axvline(curve.alpha_1se, color="black", linestyle=":", linewidth=1, label="1-SE alpha"),
    ]


def _create_legend(ax: Axes, lines: Sequence[Line2D], **options: Any) -> Legend:
    """Add a legend that shows the labels of `lines` as plain text."""
    # The labels are set afterward, because a legend omits those that start with an underscore.
    legend = ax.legend(lines, [""] * len(lines), fontsize="small", frameon=False, **options)
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)
    return legend


def _add_legend(ax: Axes, lines: Sequence[Line2D], column_count: int) -> tuple[float, float]:
    """Add a legend at the upper left, and return the fractions of the width and height of `ax` to reserve for it."""
    legend = _create_legend(ax, lines, loc="upper left", ncols=column_count)
    extent = legend.get_window_extent().transformed(ax.transAxes.inverted())
    width = min(extent.x1 + _LEGEND_PADDING, _MAX_LEGEND_FRACTION)
    height = min(1 - extent.y0 + _LEGEND_PADDING, _MAX_LEGEND_FRACTION)
    return width, height


def _convert_to_data_coordinates(ax: Axes, x: float, y: float) -> np.ndarray:
    ax.autoscale_view()
    return (ax.transScale + ax.transLimits).inverted().transform((x, y))


def plot_coefficient_path(
    ax: Axes | None, curve: ValidationCurve, coefficients: np.ndarray, labels: dict[int, str], y_label: str
) -> Axes:
    """Plot each row of `coefficients` against alpha: in color if its index is in `labels`, and otherwise in gray."""
    ax = get_axes(ax, _FIGURE_SIZE_INCHES)
    unlabeled_coefficients = np.delete(coefficients, list(labels), axis=0)
    ax.plot(curve.alphas, unlabeled_coefficients.T, color="0.75", linewidth=0.7)
    lines = [ax.plot(curve.alphas, coefficients[index], label=label)[0] for index, label in labels.items()]
    ax.set_ylabel(y_label)
    markers = _draw_alpha_axis(ax, curve)

    # Extend the x-axis to the left of the path. A legend outside the axes would be clipped in a fixed layout.
    legend_width, _ = _add_legend(ax, lines + markers, column_count=1)
    left, _ = _convert_to_data_coordinates(ax, -legend_width / (1 - legend_width), 0)
    ax.set_xlim(left=left)
    return ax


def plot_validation_curve(ax: Axes | None, curve: ValidationCurve, metric_name: str, gammas: np.ndarray) -> Axes:
    """Plot the mean scores against alpha for each of `gammas`, with a band of one standard error."""
    ax = get_axes(ax, _FIGURE_SIZE_INCHES)
    lines = []
    for gamma, means, errors in zip(gammas, *np.atleast_2d(curve.mean_scores, curve.standard_errors), strict=True):
        (line,) = ax.plot(curve.alphas, means, marker=".", label=f"γ = {gamma:g}" if len(gammas) > 1 else "mean ± SE")
        opacity = 0.2 / len(gammas) ** 0.5
        ax.fill_between(
            curve.alphas, means - errors, means + errors, color=line.get_color(), alpha=opacity, linewidth=0
        )
        lines.append(line)
    ax.set_ylabel(f"held-out {metric_name}", parse_math=False)
    markers = _draw_alpha_axis(ax, curve)

    # Extend the y-axis above the curve.
    _, legend_height = _add_legend(ax, lines + markers, column_count=3)
    _, top = _convert_to_data_coordinates(ax, 0, 1 / (1 - legend_height))
    ax.set_ylim(top=top)
    for marker in markers:
        marker.set_ydata([0, 1 - legend_height])
    return ax


def plot_survival_curves(ax: Axes | None, times: np.ndarray, probabilities: np.ndarray, labels: Sequence[str]) -> Axes:
    """Plot each row of `probabilities` against `times`, as a step function that starts from 1 at time 0."""
    ax = get_axes(ax, _FIGURE_SIZE_INCHES)
    lines = [
        ax.step(np.append(0, times), np.append(1, row), where="post", label=label)[0]
        for row, label in zip(probabilities, labels, strict=True)
    ]
    ax.set(xlabel="time", ylabel="survival probability", ylim=(0, 1.02))
    ax.set_xlim(left=0)
    if len(lines) <= _MAX_LABELED_CURVE_COUNT:
        _create_legend(ax, lines, loc="best")
    return ax
