from matplotlib import pyplot
from matplotlib.figure import Figure

from proxjax.utils.plotting import get_axes


def test_get_axes_returns_given_axes():
    ax = Figure().subplots()
    assert get_axes(ax, (3, 2)) is ax


def test_get_axes_creates_figure_with_figsize():
    figure = get_axes(None, (3, 2)).figure
    pyplot.close(figure)
    assert tuple(figure.get_size_inches()) == (3, 2)
