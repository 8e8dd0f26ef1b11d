"""Pictures of a formula's fit against one of its columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data import check_parameters
from .._data.parameters import one_of
from .._typing import Array
from ._style import GREY, INK, axes, colours, is_fit, legend, level_ticks, literal, short, some

_POINTS = 60
# More names than this along an axis would overlap.
_MOST_LEVELS, _MOST_PANELS = 40, 12
_NOUNS = {
    "shares": "Share",
    "cumulative": "Share up to the class",
    "exceedance": "Share above the class",
    "expected": "Expected score",
    "latent": "Latent score",
}
_MOST_DOTS = 2000
# A group's mean is of about this many rows or more, and there are at most so many groups.
_GROUP_ROWS, _MOST_GROUPS = 25, 20


def effects(
    fit: Any,
    variable: str,
    kind: str = "shares",
    *,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    random: str = "average",
    ax: Any = None,
) -> Any:
    """Each class's share against one variable, with confidence bands.

    Other numbers stay at their means, and other factors are averaged over as the data has them.

    Parameters
    ----------
    fit : result of `popm.clm`
    variable : str
        A column that the model reads, or a term. ``"a:b"`` is ``"a"`` with ``by="b"``.
    kind : {"shares", "cumulative", "exceedance", "expected", "latent"}, default="shares"
    by : str, optional
        A second column. Each of its levels, or each quartile of a number, gets its own panel; or
        for "expected" and "latent", its own line.
    at : dict, optional
        Values for some columns, as for ``fit.marginal_means``.
    level : float, default=0.95
    random : {"typical", "average"}, default="average"
    ax : matplotlib Axes, optional
        Panels divide it. The first is returned, and its `figure` has them all.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import popm
    >>> fit = popm.clm("rating ~ temp * contact", popm.datasets.load_wine(as_frame=True).frame)
    >>> ax = popm.plots.effects(fit, "contact", ax=Figure().subplots())
    """
    check_parameters({"kind": kind}, kind=one_of(*_NOUNS))
    shown = _columns(fit, variable) | _columns(fit, [] if by is None else [by])
    variable, *others = shown
    if others[1:]:
        raise ValueError("a picture shows two columns at most; fix the others with at={...}")
    frame, at, by = fit._fitted.sample.frame, dict(at or {}), others[0] if others else by
    numbers = [name for name, levels in shown.items() if levels is None]
    if variable in numbers:
        at.setdefault(variable, np.linspace(frame[variable].min(), frame[variable].max(), _POINTS))
    if by and by in numbers:
        at.setdefault(by, np.unique(np.quantile(frame[by], [0.25, 0.5, 0.75], method="nearest")))
    options = {"at": at, "weights": "proportional", "level": level, "random": random}
    means = fit.marginal_means(variable, kind, by=() if by is None else by, **options)
    values = means.index.unique(0).tolist()
    groups = [None] if by is None else means.index.unique(1).tolist()
    table = (
        means[["estimate", "lower", "upper"]].to_numpy().reshape(len(values), len(groups), -1, 3)
    )
    if kind in ("cumulative", "exceedance"):
        table = table[:, :, :-1]  # the last is always 1, or 0
    if variable not in numbers and len(values) > _MOST_LEVELS:
        raise ValueError(
            f"{variable!r} has {len(values):,} levels, too many to draw; choose some with "
            f"at={{{variable!r}: [...]}}"
        )

    smooth, by_class = variable in numbers, kind not in ("expected", "latent")
    if by_class and len(groups) > _MOST_PANELS:
        raise ValueError(
            f"{by!r} has {len(groups)} values, too many for panels; use kind='expected', or "
            f"choose up to {_MOST_PANELS} with at={{{by!r}: [...]}}"
        )

    # A panel has a curve for each class, or else the one panel has a curve for each group.
    table = table.transpose(1, 2, 0, 3) if by_class else table.transpose(2, 1, 0, 3)
    names = fit.classes if by_class else list(map(short, groups))
    inks = colours(len(names)) if by_class or by else [INK]
    across = 2 if len(table) == 4 else min(len(table), 3)
    drawn = _panels(ax, len(table), across)
    places = np.array(values, float) if smooth else np.arange(len(values))
    for panel, curves, group in zip(drawn, table, groups, strict=False):
        lines = [
            _curve(panel, places, curve, smooth, slot, len(curves), inks[slot])
            for slot, curve in enumerate(curves)
        ]
        if not smooth:
            level_ticks(panel, values, 60 / across)
        if by_class and by:
            gap = " " if len(by) + max(map(len, map(short, groups))) < 70 / across else "\n"
            panel.set_title(literal(f"{by}:{gap}{short(group)}"), fontsize="medium")
    for panel in drawn[-across:]:
        panel.set_xlabel(literal(variable))
    gap = "\n" if len(drawn) > across else " "
    for panel in drawn[::across]:
        panel.set_ylabel(f"{_NOUNS[kind]},{gap}with {100 * level:g}% interval")
    if by_class or by:
        response = fit._fitted.sample.response.columns
        title = by if not by_class else "" if response[1:] else response[0]
        legend(drawn[across - 1], lines, names[: len(lines)])
        drawn[across - 1].get_legend().set_title(literal(title))
    if by_class:
        drawn[0].set_ylim(bottom=0)
    return drawn[0]


def _curve(ax: Any, x: Array, table: Array, smooth: bool, slot: int, slots: int, ink: Any) -> Any:
    """A line with a band, or for levels points with bars, set side by side."""
    estimate, lower, upper = table.T
    if smooth:
        ax.fill_between(x, lower, upper, color=ink, alpha=0.18, linewidth=0)
        return ax.plot(x, estimate, color=ink)[0]
    x = x + (slot - (slots - 1) / 2) * min(0.05, 0.5 / slots)
    ax.vlines(x, lower, upper, color=ink, linewidth=1.8)
    return ax.plot(x, estimate, "o-", color=ink, linewidth=0.8, markersize=5)[0]


def _panels(ax: Any, count: int, columns: int) -> list[Any]:
    """Axes that share their scales, row by row. They divide `ax`, which becomes the first."""
    rows = -(-count // columns)
    ax = axes(ax, 4.0 if rows == 1 else 2.6 * rows + 0.5, max(6.8, 2.6 * columns + 1.5))
    if count == 1:
        return [ax]
    if ax.get_subplotspec() is None:
        raise ValueError("panels need an ax that lies in a grid, as those of plt.subplots() do")
    grid = ax.get_subplotspec().subgridspec(rows, columns)
    ax.set_subplotspec(grid[0])
    others = [ax.figure.add_subplot(grid[at], sharex=ax, sharey=ax) for at in range(1, count)]
    for at, other in enumerate(others, 1):
        other.tick_params(labelleft=at % columns == 0)
        for side in ("top", "right"):
            other.spines[side].set_visible(ax.spines[side].get_visible())
    return [ax, *others]


def residuals(
    fit: Any, against: str | None = None, *, random_state: Any = 0, ax: Any = None
) -> Any:
    """Surrogate residuals, with the means of groups of them and their 95% intervals.

    If the model is right, the means lie on 0 and the spread is the same everywhere. A trend asks
    for another term, and a funnel for a scale effect.

    Parameters
    ----------
    fit : result of `popm.clm`
    against : str, optional
        A column that the model reads. By default the latent score.
    random_state : int or generator, default=0
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import popm
    >>> fit = popm.clm("rating ~ temp + contact", popm.datasets.load_wine(as_frame=True).frame)
    >>> ax = popm.plots.residuals(fit, "temp", ax=Figure().subplots())
    """
    against, levels = next(iter(_columns(fit, against or []).items()), (None, None))
    values = fit.residuals(random_state=random_state).to_numpy()
    column = fit._fitted.sample.frame[against] if against else fit.predict(kind="latent")
    if levels is None:
        x = column.to_numpy(float)
        count = int(np.clip(len(x) // _GROUP_ROWS, 2, _MOST_GROUPS))
        groups = np.searchsorted(np.quantile(x, np.arange(1, count) / count), x)
    else:
        x = groups = column.astype(object).map({v: at for at, v in enumerate(levels)}).to_numpy(int)
    groups, weights = np.unique(groups, return_inverse=True)[1], fit._fitted.sample.weights
    weights = np.ones(len(x)) if weights is None else weights
    weights = weights / np.bincount(groups, weights)[groups]
    places, means = (np.bincount(groups, weights * each) for each in (x, values))
    reach = 1.96 * values.std() * np.sqrt(np.bincount(groups, weights**2))

    ax, shown = axes(ax), some(len(x), _MOST_DOTS)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(shown)) * (levels is not None)
    ax.scatter(x[shown] + jitter, values[shown], s=10, color="0.7", alpha=0.6, linewidths=0)
    ax.axhline(0, color=GREY, linestyle="--", linewidth=1)
    ax.errorbar(places, means, reach, fmt="o", color=INK, markersize=5, linewidth=1.8)
    if levels is not None:
        level_ticks(ax, levels.tolist())
    ax.set(xlabel=literal(against or "Latent score"), ylabel="Surrogate residual")
    return ax


def _columns(fit: Any, names: Any) -> dict[str, Any]:
    """The columns that `names` stands for, each with its levels, or None for a number."""
    if not is_fit(fit):
        raise TypeError(
            f"fit must come from popm.clm, not be a {type(fit).__name__}; for an estimator use "
            "plots.stacked_shares or plots.calibration"
        )
    from .._formula.results.effects import levels_of, variables_of  # here: they bring formulaic

    return {name: levels_of(fit._fitted, name) for name in variables_of(fit._fitted, names)}
