"""A picture of how a formula's shares move with one variable."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data import check_parameters
from .._data.parameters import one_of
from .._typing import Array
from ._style import INK, axes, colours, legend, literal

_POINTS = 60
# More names than this along an axis would overlap.
_MOST_LEVELS = 40
_NOUNS = {
    "shares": "Share",
    "cumulative": "Share up to the class",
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
    kind : {"shares", "cumulative", "expected", "latent"}, default="shares"
    by : str, optional
        A second column. Each of its levels, or each quartile of a number, gets its own lines.
    at : dict, optional
        Values for some columns, as for ``fit.marginal_means``.
    level : float, default=0.95
    random : {"typical", "average"}, default="average"
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import popm
    >>> fit = popm.clm("rating ~ temp * contact", popm.datasets.load_wine(as_frame=True).frame)
    >>> ax = popm.plots.effects(fit, "contact", ax=Figure().subplots())
    """
    check_parameters({"kind": kind}, kind=one_of(*_NOUNS))
    if not hasattr(fit, "marginal_means"):
        raise TypeError(
            f"fit must come from popm.clm, not be a {type(fit).__name__}; for an estimator use "
            "plots.stacked_shares"
        )
    from .._formula.results.effects import (
        variables_of,  # here, since it brings pandas and formulaic
    )

    design, frame, at = fit._fitted.design, fit._frame, dict(at or {})
    variable, *others = variables_of(fit._fitted, variable)
    if len(others) + (by is not None) > 1:
        raise ValueError("a picture shows two columns at most; fix the others with at={...}")
    by = others[0] if others else by
    numbers = [name for name in design.variables if name not in design.levels]
    if variable in numbers:
        at.setdefault(variable, np.linspace(frame[variable].min(), frame[variable].max(), _POINTS))
    if by and by in numbers:
        at.setdefault(by, np.unique(np.quantile(frame[by], [0.25, 0.5, 0.75], method="nearest")))
    options = {"at": at, "weights": "proportional", "level": level, "random": random}
    means = fit.marginal_means(variable, kind, by=() if by is None else by, **options)
    values = means.index.unique(0).tolist()
    panels = [None] if by is None else means.index.unique(1).tolist()
    table = (
        means[["estimate", "lower", "upper"]].to_numpy().reshape(len(values), len(panels), -1, 3)
    )
    table = table[:, :, :-1] if kind == "cumulative" else table  # the last is always 1
    if variable not in numbers and len(values) > _MOST_LEVELS:
        raise ValueError(
            f"{variable!r} has {len(values):,} levels, too many to draw; choose some with "
            f"at={{{variable!r}: [...]}}"
        )

    ax = axes(ax)
    places = np.array(values, float) if variable in numbers else np.arange(len(values))
    if kind in ("shares", "cumulative"):
        _by_class(ax, places, table, variable in numbers, fit.classes, by, panels)
        response = fit._fitted.sample.response.columns
        ax.get_legend().set_title(literal(response[0]) if len(response) == 1 else "")
    else:
        inks = colours(len(panels)) if by else [INK]
        lines = [
            _curve(
                ax, places, table[:, panel, 0], variable in numbers, panel, len(panels), color=ink
            )
            for panel, ink in enumerate(inks)
        ]
        if by:
            legend(ax, lines, list(map(_short, panels)))
            ax.get_legend().set_title(literal(by))
    if variable not in numbers:
        slanted = sum(len(str(value)) for value in values) > 50
        turn = {"rotation": 40, "ha": "right"} if slanted else {}
        ax.set_xticks(places, map(literal, values), **turn)
        ax.set_xlim(-0.5, len(values) - 0.5)
    ax.set_xlabel(literal(variable))
    ax.set_ylabel(f"{_NOUNS[kind]}, with {100 * level:g}% interval")
    return ax


def _by_class(
    ax: Any, places: Array, table: Array, smooth: bool, classes: Any, by: Any, panels: list[Any]
) -> None:
    """Colours tell the classes apart, and styles of line the levels of `by`."""
    from matplotlib.lines import Line2D

    styles: list[Any] = [("-", "o"), ("--", "s"), (":", "^"), ("-.", "D")]
    if len(panels) > len(styles):
        raise ValueError(
            f"{by!r} has {len(panels)} values, too many to tell apart; use kind='expected', or "
            f"choose up to {len(styles)} with at={{{by!r}: [...]}}"
        )
    inks = colours(len(classes))[: table.shape[2]]
    for panel, (dash, mark) in enumerate(styles[: len(panels)]):
        for rank, ink in enumerate(inks):
            look = {"color": ink, "linestyle": dash} | ({} if smooth else {"marker": mark})
            slot = rank * len(panels) + panel
            _curve(ax, places, table[:, panel, rank], smooth, slot, len(inks) * len(panels), **look)
    legend(ax, [Line2D([], [], color=ink) for ink in inks], classes[: len(inks)])
    if by:
        known = ax.get_legend()
        marks = [
            Line2D([], [], color="0.3", linestyle=dash, marker="" if smooth else mark)
            for dash, mark in styles[: len(panels)]
        ]
        labels = [text.get_text() for text in known.get_texts()]
        labels += [literal(f"{by} {_short(value)}") for value in panels]
        place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
        ax.legend([*known.legend_handles, *marks], labels, **place)
    ax.set_ylim(bottom=0)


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


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
