"""A picture of what a formula's fit leaves unexplained."""

from typing import Any

import numpy as np

from ._style import GREY, INK, axes, level_ticks, literal, require_fit, some

_MOST_DOTS = 2000
# A group's mean is of about this many rows or more, and there are at most so many groups.
_GROUP_ROWS, _MOST_GROUPS = 25, 20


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
    require_fit(fit)
    from .._formula.results.effects import levels_of, variables_of  # here: they bring formulaic

    values, levels = fit.residuals(random_state=random_state).to_numpy(), None
    if against is None:
        column = fit.predict(kind="latent")
    else:
        against = variables_of(fit._fitted, against)[0]
        column, levels = fit._fitted.sample.frame[against], levels_of(fit._fitted, against)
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
