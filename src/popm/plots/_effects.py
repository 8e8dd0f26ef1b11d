"""A picture of how a formula's shares move with one variable."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data import check_parameters
from .._data.parameters import one_of
from .._typing import Array
from ._style import INK, colours, legend, level_ticks, literal, panels, require_fit, short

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
    require_fit(fit)
    from .._formula.results.effects import levels_of, variables_of  # here: they bring formulaic

    frame, at = fit._fitted.sample.frame, dict(at or {})
    variable, *others = variables_of(fit._fitted, variable)
    if len(others) + (by is not None) > 1:
        raise ValueError("a picture shows two columns at most; fix the others with at={...}")
    by = others[0] if others else by
    shown = variables_of(fit._fitted, [variable, *filter(None, [by])])
    numbers = [name for name in shown if levels_of(fit._fitted, name) is None]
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
    drawn = panels(ax, len(table), across)
    places = np.array(values, float) if smooth else np.arange(len(values))
    for panel, curves, group in zip(drawn, table, groups, strict=False):
        lines = [
            _curve(panel, places, curve, smooth, slot, len(curves), color=inks[slot])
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


def _curve(
    ax: Any, places: Array, table: Array, smooth: bool, slot: int, slots: int, **look: Any
) -> Any:
    """A line with a band, or for levels points with bars, set side by side."""
    estimate, lower, upper = table.T
    if smooth:
        ax.fill_between(places, lower, upper, color=look["color"], alpha=0.18, linewidth=0)
        return ax.plot(places, estimate, **look)[0]
    places = places + (slot - (slots - 1) / 2) * min(0.05, 0.5 / slots)
    ax.vlines(places, lower, upper, color=look["color"], linewidth=1.8)
    return ax.plot(places, estimate, **{"marker": "o", "linewidth": 0.8, "markersize": 5} | look)[0]
