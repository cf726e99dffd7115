"""Matplotlib setup for the plots of the package."""

from typing import TYPE_CHECKING

from proxjax.utils.extras import require_stats_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def get_axes(ax: Axes | None, figsize: tuple[float, float] | None = None) -> Axes:
    """Return `ax`, or if it is None the axes of a new figure of `figsize` inches with constrained layout."""
    if ax is not None:
        return ax
    with require_stats_extra("Plotting"):
        from matplotlib import pyplot  # This import selects a backend, which only a new figure needs.
    _, new_axes = pyplot.subplots(figsize=figsize, layout="constrained")
    return new_axes
