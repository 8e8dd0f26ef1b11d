"""What each column adds to predictions."""

from typing import Any

import numpy as np

from .._data import check_features
from .._typing import Table
from ._style import GREY, INK, colours, named_rows

_MOST_COLUMNS, _MOST_DOTS = 15, 500


def contributions(table: Table, *, ax: Any = None) -> Any:
    """The result of `popm.inference.contributions`: a bar a column for one row, and dots for more.

    The columns that matter most come first. Past 15, the last line sums the rest.

    Parameters
    ----------
    table : frame
        At most 500 of its rows are drawn.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from popm import ProportionalOdds, datasets, inference, plots
    >>> X, y = datasets.load_wine(return_X_y=True, as_frame=True)
    >>> table = inference.contributions(ProportionalOdds().fit(X, y), X[:1], X)
    >>> ax = plots.contributions(table, ax=Figure().subplots())
    """
    values, columns = check_features(table, "table")
    order = np.argsort(-abs(values).mean(axis=0), kind="stable")
    names = [f"column {at}" if columns is None else columns[at] for at in order]
    values = values[:: -(-len(values) // _MOST_DOTS), order]
    if len(names) > _MOST_COLUMNS:
        last = _MOST_COLUMNS - 1
        names[last:] = [f"{len(names) - last} others"]
        values = np.column_stack([values[:, :last], values[:, last:].sum(axis=1)])
    ax, places = named_rows(ax, names), np.arange(len(names))
    ax.axvline(0, color=GREY, linewidth=1)
    if len(values) == 1:
        bars = ax.barh(places, values[0], 0.6, color=colours(4)[1 + (values[0] > 0)])
        ax.bar_label(bars, fmt="%+.2g", padding=3)
        ax.use_sticky_edges = False
        ax.margins(x=0.2)
    else:
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, values.shape)
        ax.scatter(values, places + jitter, s=10, color=INK, alpha=0.5, linewidths=0)
    ax.set_xlabel("Contribution to the expected score")
    return ax
