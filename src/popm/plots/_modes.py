"""A picture of the groups' fitted effects."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from .._data import check_parameters
from .._data.messages import listing
from .._data.parameters import FRACTION
from ._style import GREY, INK, axes, literal, named_rows

# More names than this could not be read.
_MOST_NAMED = 40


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
    check_parameters({"level": level}, level=FRACTION)
    tables = getattr(fit, "random_effects", None)
    if tables is None:
        raise TypeError("fit must be a result of popm.clm with a term such as (1 | group)")
    group = _chosen("group", group, list(tables))
    effect = _chosen("effect", effect, list(tables[group]))
    order = np.argsort(-tables[group][effect].to_numpy(), kind="stable")
    modes = tables[group][effect].iloc[order]
    variances = fit.conditional_variances[group][effect].to_numpy()[order]
    reach, values = ndtri((1 + level) / 2) * np.sqrt(variances), modes.to_numpy()
    if named := len(modes) <= _MOST_NAMED:
        names = [":".join(map(str, key)) if type(key) is tuple else key for key in modes.index]
        ax = named_rows(axes(ax, 1.4 + 0.22 * len(names)), names)
    else:
        ax = axes(ax)
        ax.set_ylim(1.02 * len(modes), -0.02 * len(modes))
    places = np.arange(len(modes)) + (not named)
    ax.axvline(0.0, color=GREY, linestyle="--", linewidth=1)
    ax.hlines(
        places, values - reach, values + reach, color=INK if named else "#a9c4d6",
        linewidth=2 if named else 0.8,
    )  # fmt: skip
    ax.scatter(values, places, s=30 if named else 3, color=INK, zorder=3)
    ax.set_xlabel(f"{literal(effect)}: conditional mode, with {100 * level:g}% interval")
    ax.set_ylabel(literal(group) if named else f"{literal(group)}, by rank")
    return ax


def _chosen(name: str, given: str | None, choices: list[str]) -> str:
    if given is not None and given not in choices:
        raise ValueError(f"{name} must be one of {listing(choices)}, not {given!r}")
    return choices[0] if given is None else given
