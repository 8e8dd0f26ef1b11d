"""A picture of estimates with their intervals."""

from typing import Any

import numpy as np

from .._data import check_parameters
from .._data.parameters import FLAG
from .._typing import Array
from ._style import GREY, INK, named_rows

# An odds ratio beyond the exponential of this cannot be labelled.
_EXTREME = 100


def coefficients(summary: Any, *, odds_ratios: bool = False, ax: Any = None) -> Any:
    """Each coefficient with its interval. One that has no error is drawn hollow.

    Parameters
    ----------
    summary : result of `popm.clm`, `popm.pool` or `popm.inference.summarize`
        All effects are drawn, and the nominal ones for each threshold.
    odds_ratios : bool, default=False
        Draw odds ratios, on a log axis. This needs the logit link. The columns of a spline or a
        polynomial are left out, since none has a meaning alone: see `effects`.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from popm import ProportionalOdds, datasets, inference, plots
    >>> X, y = datasets.load_wine(return_X_y=True)
    >>> summary = inference.summarize(ProportionalOdds().fit(X, y), X, y)
    >>> ax = plots.coefficients(summary, ax=Figure().subplots())
    """
    check_parameters({"odds_ratios": odds_ratios}, odds_ratios=FLAG)
    if hasattr(summary, "confint"):
        names, table = _of_formula(summary, odds_ratios)
        link, level = summary._fitted.likelihood.link, 0.95
    elif hasattr(summary, "coef_interval"):
        names, table = summary.features, np.column_stack([summary.coef, summary.coef_interval])
        link, level = summary.link, summary.level
    else:
        raise TypeError(
            "summary must come from popm.pool, or from popm.clm or popm.inference.summarize, "
            f"not be a {type(summary).__name__}"
        )
    known, infinite = np.isfinite(table).all(axis=1), np.isinf(table[:, 0])
    signs, table = np.sign(table[:, 0]), np.where(np.isinf(table), np.nan, table)
    if odds_ratios:
        if link != "logit":
            raise ValueError(f"odds_ratios needs the logit link, but this one is {link}")
        if (extreme := (abs(table) > _EXTREME).any(axis=1)).any():
            raise ValueError(
                f"the odds ratio of {names[extreme.argmax()]!r} is too extreme to draw; rescale "
                "that feature, or pass odds_ratios=False"
            )
        table = np.exp(table)
    ax, places = named_rows(ax, names), np.arange(len(table))
    ax.axvline(float(odds_ratios), color=GREY, linestyle="--", linewidth=1)
    ax.hlines(places[known], *table[known, 1:].T, color=INK, linewidth=2)
    ax.scatter(table[:, 0], places, c=np.where(known, INK, "white"), edgecolors=INK, zorder=3)
    for place in places[infinite]:
        text, side, edge = ("to ∞ →", "right", 1) if signs[place] > 0 else ("← to −∞", "left", 0)  # noqa: RUF001
        text = "← to 0" if odds_ratios and not edge else text
        ax.text(edge, place, text, ha=side, va="center", transform=ax.get_yaxis_transform())
    if odds_ratios:
        _plain_log_axis(ax)
    noun = "Odds ratio for a higher class" if odds_ratios else "Coefficient"
    ax.set_xlabel(f"{noun}, with {100 * level:g}% interval" if known.any() else noun)
    return ax


def _of_formula(fit: Any, odds_ratios: bool) -> tuple[list[str], Array]:
    """Names, and a row each of the estimate and its interval."""
    from .._formula.publication.labels import in_words, pieces  # here, since it brings formulaic

    design, table = fit._fitted.design, fit.summary().to_frame()
    if odds_ratios and design.scale.names:
        raise ValueError("with scale effects odds ratios vary by row; pass odds_ratios=False")
    table, parts = table[table["part"].isin(["location", "scale", "nominal"])], pieces(design)
    if odds_ratios:
        table = table[[not any(piece.is_basis for piece in parts[name]) for name in table.index]]
    if not len(table):
        raise ValueError("the model has no such effects to draw; for a spline, use plots.effects")
    values = table[["estimate", "lower", "upper"]].to_numpy(copy=True)
    if not odds_ratios:
        return table.index.tolist(), values
    # What raises a threshold lowers the odds of passing it.
    is_nominal = (table["part"] == "nominal").to_numpy()
    values[is_nominal] = -values[is_nominal][:, [0, 2, 1]]
    return [in_words(parts[name]) for name in table.index], values


def _plain_log_axis(ax: Any) -> None:
    """Round numbers: evenly spaced in a narrow range, and by decades in a wide one."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

    ax.set_xscale("log")
    low, high = ax.get_xlim()
    if high < 3 * low:
        locator: Any = MaxNLocator(8, steps=[1, 2, 2.5, 5, 10])
    else:
        span = high / low
        subs = (1, 1.5, 2, 3, 5, 7) if span < 15 else (1, 2, 5) if span < 1000 else (1,)
        locator = LogLocator(subs=subs, numticks=8)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter("{x:.12g}" if high < 3 * low else "{x:g}")
    ax.xaxis.set_minor_locator(NullLocator())
