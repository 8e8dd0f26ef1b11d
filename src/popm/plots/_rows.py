"""Pictures with a named row for each coefficient, group, column or model."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from .._data import check_features, check_parameters
from .._data.messages import listing
from .._data.parameters import FLAG, FRACTION
from .._typing import Array, Table
from ._style import GREY, INK, axes, colours, literal

# An odds ratio beyond the exponential of this cannot be labelled.
_EXTREME = 100
_MOST_NAMED, _MOST_COLUMNS, _MOST_DOTS = 40, 15, 500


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
    ax, places = _named_rows(ax, names), np.arange(len(table))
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
    from .._formula.results.tables import in_words, pieces  # here, since it brings formulaic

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


def random_effects(
    fit: Any,
    group: str | None = None,
    effect: str | None = None,
    *,
    level: float = 0.95,
    ax: Any = None,
) -> Any:
    """Each level's conditional mode with its interval, highest first.

    Parameters
    ----------
    fit : result of `popm.clm` with a random term
    group : str, optional
        A key of ``fit.random_effects``. By default the first.
    effect : str, optional
        One of its columns. By default the first.
    level : float, default=0.95
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import popm, popm.plots
    >>> wine = popm.datasets.load_wine(as_frame=True).frame
    >>> fit = popm.clm("rating ~ temp + (1 | judge)", wine)
    >>> ax = popm.plots.random_effects(fit, ax=Figure().subplots())
    """
    tables = getattr(fit, "random_effects", None)
    if tables is None:
        raise TypeError("fit must be a result of popm.clm with a term such as (1 | group)")
    check_parameters({"level": level}, level=FRACTION)
    group = _chosen("group", group, list(tables))
    effect = _chosen("effect", effect, list(tables[group]))
    order = np.argsort(-tables[group][effect].to_numpy(), kind="stable")
    modes = tables[group][effect].iloc[order]
    variances = fit.conditional_variances[group][effect].to_numpy()[order]
    reach, values = ndtri((1 + level) / 2) * np.sqrt(variances), modes.to_numpy()
    if named := len(modes) <= _MOST_NAMED:
        names = [":".join(map(str, key)) if type(key) is tuple else key for key in modes.index]
        ax = _named_rows(axes(ax, 1.4 + 0.22 * len(names)), names)
    else:
        ax = axes(ax)
        ax.set_ylim(1.02 * len(modes), -0.02 * len(modes))
    places = np.arange(len(modes)) + (not named)
    ax.axvline(0.0, color=GREY, linestyle="--", linewidth=1)
    colour, width = (INK, 2) if named else ("#a9c4d6", 0.8)
    ax.hlines(places, values - reach, values + reach, color=colour, linewidth=width)
    ax.scatter(values, places, s=30 if named else 3, color=INK, zorder=3)
    ax.set_xlabel(f"{literal(effect)}: conditional mode, with {100 * level:g}% interval")
    ax.set_ylabel(literal(group) if named else f"{literal(group)}, by rank")
    return ax


def _chosen(name: str, given: str | None, choices: list[str]) -> str:
    if given not in (None, *choices):
        raise ValueError(f"{name} must be one of {listing(choices)}, not {given!r}")
    return given or choices[0]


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
    ax, places = _named_rows(ax, names), np.arange(len(names))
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


def comparison(result: Any, *, ax: Any = None) -> Any:
    """Each estimator's mean loss, best on top. Grey lines join the scores of one fold.

    Parameters
    ----------
    result : result of `popm.baselines.compare`
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from popm import ProportionalOdds, baselines, datasets, plots
    >>> models = {"linear": ProportionalOdds(), "mean": baselines.MeanMembership()}
    >>> result = baselines.compare(models, *datasets.load_housing(return_X_y=True))
    >>> ax = plots.comparison(result, ax=Figure().subplots())
    """
    if not all(hasattr(result, name) for name in ("names", "scores", "measure")):
        raise TypeError(
            f"result must come from popm.baselines.compare, not be a {type(result).__name__}"
        )
    means = np.mean(result.scores, axis=1)
    order, places = np.argsort(means, kind="stable"), np.arange(len(means))
    ax = _named_rows(ax, [result.names[at] for at in order])
    ax.plot(result.scores[order], places, "o-", color="0.78", linewidth=0.7, markersize=3)
    ax.scatter(means[order], places, s=60, color=INK, zorder=3)
    for place, mean in zip(places, means[order], strict=True):
        offset = {"xytext": (0, 7), "textcoords": "offset points", "ha": "center"}
        ax.annotate(f"{mean:#.3g}", (mean, place), fontsize="small", **offset)
    ax.set_xlabel(literal(f"{result.measure} on held-out rows (lower is better)"))
    return ax


def _named_rows(ax: Any, names: list[str]) -> Any:
    """Axes with one line for each name, from the top down."""
    ax = axes(ax, min(1.2 + 0.4 * len(names), 20))
    ax.set_yticks(range(len(names)), map(literal, names))
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax
