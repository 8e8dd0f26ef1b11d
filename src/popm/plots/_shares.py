"""Pictures of predicted shares."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._data import check_parameters
from .._data.frames import is_frame, require_in_memory, take_rows, with_constant
from .._data.labels import declared_order
from .._data.parameters import integer, one_of
from .._data.rows import Block
from .._data.tables import as_array
from .._predictors.heads import CurveHead, OrderedHead, cumulate
from .._typing import Array, Table
from ..inference._wrapped import Wrapped, unwrap
from ..targets._votes import column_names
from ._style import GREY, axes, colours, is_fit, legend, level_ticks, literal, some

_NOUNS = {"shares": "share", "cumulative": "cumulative share", "exceedance": "share above"}
_KINDS = one_of(*_NOUNS)
_MOST_DOTS = 1000
_MOST_AVERAGED = 200
_MOST_BARS = 6
_FEW_DOTS = {"s": 32, "edgecolors": "white", "linewidths": 0.6, "zorder": 4}
_MANY_DOTS = {"s": 9, "alpha": 0.45, "linewidths": 0}


def _unwrapped(model: Any) -> Wrapped:
    if is_fit(model) and model._fitted.sample.response.continuous:
        raise ValueError(
            "a continuous response has no classes to draw; use plots.residuals, or plots.effects "
            "with kind='expected'"
        )
    return unwrap(model)


def _series(shares: Array, classes: Array, kind: str) -> tuple[Array, list[str]]:
    """The curves of this kind, one a row, and their labels."""
    if kind == "shares":
        return shares.T, [str(name) for name in classes]
    if kind == "exceedance":
        return 1 - cumulate(shares).T[:-1], [f"> {name}" for name in classes[:-1]]
    return cumulate(shares).T[:-1], [f"≤ {name}" for name in classes[:-1]]


def _binned(x: Array, y: Array, weights: Array, bins: int) -> tuple[Array, Array]:
    """Means of x and y in bins of x of about equal weight. Equal x stay together."""
    _, places = np.unique(x, return_inverse=True)
    mass = np.bincount(places, weights)
    group = ((mass.cumsum() - mass / 2) / mass.sum() * bins).astype(int)[places]
    totals = np.bincount(group, weights)
    used = totals > 0
    means = [np.bincount(group, weights * values)[used] / totals[used] for values in (x, y)]
    return means[0], means[1]


def link_curves(model: Any, X: Table, Y: Table, *, kind: str = "cumulative", ax: Any = None) -> Any:
    """The model's curves over its latent score, with each row's observed shares as dots.

    Parameters
    ----------
    model : fitted estimator with one latent score
        Alone, or at the end of a pipeline or a search.
    X, Y : tables
        At most 1,000 rows are drawn. Labels are drawn as means of groups of rows.
    kind : {"cumulative", "shares", "exceedance"}, default="cumulative"
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from popm import ProportionalOdds, plots
    >>> X, Y = [[0.0], [1.0], [2.0]], [[8, 1, 1], [3, 4, 3], [1, 1, 8]]
    >>> ax = plots.link_curves(ProportionalOdds().fit(X, Y), X, Y, ax=Figure().subplots())
    """
    check_parameters({"kind": kind}, kind=_KINDS)
    wrapped = _unwrapped(model)
    estimator = wrapped.estimator
    head = getattr(getattr(estimator, "_model", None), "head", None)
    if not isinstance(head, OrderedHead | CurveHead):
        raise TypeError(
            f"model must have one latent score, which {type(estimator).__name__} has not; use "
            "stacked_shares or calibration"
        )
    rows = wrapped.observed(estimator.predict_latent(wrapped.features(X)), X, Y)
    latent, margin = rows.X, 0.04 * np.ptp(rows.X) or 1.0
    grid = np.linspace(latent.min() - margin, latent.max() + margin, 400)
    shares = np.zeros((len(grid), len(wrapped.classes)))
    shares[:, estimator._present] = head(grid[None] - estimator._latent_terms()[1])
    curves, labels = _series(shares, wrapped.classes, kind)
    observed = _series(rows.target, wrapped.classes, kind)[0]
    are_labels, shown = (rows.target.max(axis=1) == 1).all(), some(len(latent), _MOST_DOTS)

    ax, lines = axes(ax), []
    for curve, seen, colour in zip(curves, observed, colours(len(shares.T)), strict=False):
        dots = latent[shown], seen[shown]
        if are_labels:
            dots = _binned(latent, seen, rows.full_weights(), int(np.clip(len(seen) / 15, 4, 25)))
        ax.scatter(*dots, color=colour, **(_FEW_DOTS if len(dots[0]) <= 60 else _MANY_DOTS))
        ax.plot(grid, curve, color="white", linewidth=3.6)
        lines += ax.plot(grid, curve, color=colour, linewidth=2, zorder=3)
    ylabel = _NOUNS[kind].capitalize()
    ax.set(xlabel="Latent score", ylabel=ylabel, xlim=grid[[0, -1]], ylim=(-0.02, 1.02))
    legend(ax, lines, labels)
    return ax


def stacked_shares(model: Any, X: Table = None, feature: Any = None, *, ax: Any = None) -> Any:
    """Predicted shares, stacked, as one feature varies.

    At each value the feature is set to that value in all rows of `X` (at most 200 of them), and
    the predictions are averaged. Text, and numbers with up to six values, are drawn as bars.

    Parameters
    ----------
    model : fitted estimator, or result of `popm.clm`
        Any of popm's, alone or at the end of a pipeline or a search.
    X : table
        Leave it out to average over all the rows of a `clm` fit: ``stacked_shares(fit, "arm")``.
    feature : column name, or column number for an array
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from popm import ProportionalOdds, plots
    >>> X, Y = [[0.0], [1.0], [2.0]], [[8, 1, 1], [3, 4, 3], [1, 1, 8]]
    >>> ax = plots.stacked_shares(ProportionalOdds().fit(X, Y), X, 0, ax=Figure().subplots())
    """
    wrapped = _unwrapped(model)
    if is_own := is_fit(model) and (X is None or feature is None):
        X, feature = model._fitted.sample.frame, X if feature is None else feature
    X, column, name = _read_column(X, feature)
    wrapped.shares(X)  # any fault in X is reported with its own row number
    values = as_array(column, "X")
    order = declared_order(column)
    is_number = order is None and values.dtype.kind in "iuf"
    if is_number:
        values = values[np.isfinite(values)]
        levels = np.unique(values).tolist()
    else:
        seen = dict.fromkeys(value for value in values.tolist() if value is not None)
        levels = sorted(seen, key=str) if order is None else [v for v in order if v in seen]
    is_smooth = is_number and len(levels) > _MOST_BARS
    if is_smooth:
        levels = np.linspace(levels[0], levels[-1], 60).tolist()
    chosen = np.arange(len(X)) if is_own else some(X.shape[0], _MOST_AVERAGED)
    rows, weights = take_rows(X, chosen), model._fitted.sample.sizes if is_own else None
    rows = rows.toarray() if issparse(rows) else rows
    options = {"random": "average"} if is_fit(model) else {}
    predicted = (wrapped.shares(_set(rows, feature, level), **options) for level in levels)
    means = np.array([np.average(shares, axis=0, weights=weights) for shares in predicted])

    ax, palette = axes(ax), colours(len(wrapped.classes))
    if is_smooth:
        handles = ax.stackplot(levels, means.T, colors=palette, edgecolor="white", linewidth=0.6)
        rug = values[some(len(values), _MOST_AVERAGED)]
        ax.vlines(rug, 0, 0.025, color="white", linewidth=0.6, alpha=0.7)
        ax.set_xlim(levels[0], levels[-1])
    else:
        places, floors = range(len(levels)), means.cumsum(axis=1) - means
        handles = [
            ax.bar(places, heights, bottom=floor, color=colour, edgecolor="white", linewidth=0.6)
            for heights, floor, colour in zip(means.T, floors.T, palette, strict=True)
        ]
        level_ticks(ax, levels)
    ax.set(xlabel=literal(name), ylabel="Mean predicted share", ylim=(0, 1))
    legend(ax, handles, [str(name) for name in wrapped.classes])
    return ax


def _read_column(X: Table, feature: Any) -> tuple[Table, Table, Any]:
    require_in_memory(X=X)
    if not is_frame(X):
        X = X.tocsr() if issparse(X) else as_array(X, "X")
    if len(X.shape) != 2 or not X.shape[0]:
        raise ValueError(f"X must be a table with one or more rows, but has shape {X.shape}")
    if is_frame(X):
        column_names(X, [feature], "feature", "X")
        return X, X[feature], feature
    if not (integer(0).holds(feature) and feature < X.shape[1]):
        raise ValueError(
            f"feature must be a column number from 0 to {X.shape[1] - 1}, since X is not a frame; "
            f"got {feature!r}"
        )
    return X, X[:, [feature]].toarray()[:, 0] if issparse(X) else X[:, feature], f"x{feature}"


def _set(X: Table, feature: Any, value: Any) -> Table:
    """A copy of X with `value` throughout one column."""
    if is_frame(X):
        return with_constant(X, feature, value)
    changed = X.astype(np.float64) if X.dtype.kind in "biuf" else X.copy()
    changed[:, feature] = value
    return changed


def calibration(
    model: Any,
    X: Table = None,
    Y: Table = None,
    sample_weight: Table = None,
    *,
    kind: str = "shares",
    bins: int = 10,
    ax: Any = None,
) -> Any:
    """Observed against predicted shares, by class. A calibrated model follows the diagonal.

    Parameters
    ----------
    model : fitted estimator, or result of `popm.clm`
        Any of popm's, alone or at the end of a pipeline or a search.
    X, Y, sample_weight
        Best held out from the fit. A `clm` fit finds `Y` in `X`, and by default takes its own rows.
    kind : {"shares", "cumulative", "exceedance"}, default="shares"
    bins : int, default=10
        Rows are grouped by their prediction into this many bins of about equal weight.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from popm import ProportionalOdds, plots
    >>> X, Y = [[0.0], [1.0], [2.0]], [[8, 1, 1], [3, 4, 3], [1, 1, 8]]
    >>> ax = plots.calibration(ProportionalOdds().fit(X, Y), X, Y, ax=Figure().subplots())
    """
    check_parameters({"kind": kind, "bins": bins}, kind=_KINDS, bins=integer(1))
    wrapped = _unwrapped(model)
    if is_fit(model) and X is None:
        sample = model._fitted.sample
        seen = sample.response.widen(sample.response.table()) / sample.response.totals[:, None]
        rows = Block(model.predict().to_numpy(), seen, sample.sizes)
    else:
        if is_fit(model) and Y is None:
            columns = list(model._fitted.sample.response.columns)
            Y = X[columns if columns[1:] else columns[0]]
        rows = wrapped.observed(wrapped.shares(X), X, Y, sample_weight)
    predicted, labels = _series(rows.X, wrapped.classes, kind)
    observed = _series(rows.target, wrapped.classes, kind)[0]
    known = ~np.isnan(rows.X).any(axis=1)
    ax, lines, top = axes(ax), [], 0.0
    for x, y, colour in zip(predicted, observed, colours(len(wrapped.classes)), strict=False):
        means = _binned(x[known], y[known], rows.full_weights()[known], bins)
        lines += ax.plot(*means, "o-", color=colour, markersize=4, linewidth=1.2)
        top = max(top, np.max(means))
    ax.axline((0, 0), slope=1, color=GREY, linestyle="--", linewidth=1, zorder=1)
    noun, limits = _NOUNS[kind], (-0.02 * top, 1.05 * top)
    ax.set(xlabel=f"Predicted {noun}", ylabel=f"Observed {noun}", xlim=limits, ylim=limits)
    legend(ax, lines, labels)
    return ax
