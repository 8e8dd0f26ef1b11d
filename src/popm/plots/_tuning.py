"""A picture of a search."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .._typing import Array
from ._style import INK, SCALE, axes, literal


def tuning_surface(search: Any, *, ax: Any = None) -> Any:
    """Validation error over `alpha` and `gamma`, with a star at the choice.

    A star on the edge says that the grid may be too small. If only one of the two was varied, this
    is a line. Over any other parameter of a search, the best score is shown.

    Parameters
    ----------
    search : fitted KernelProportionalOddsCV or GridSearchCV
        Alone, or at the end of a pipeline.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.model_selection import GridSearchCV
    >>> from popm import KernelProportionalOdds, datasets, plots
    >>> grid = {"alpha": [0.01, 1], "gamma": [0.01, 0.1]}
    >>> X, Y = datasets.make_paper_problem(30, random_state=0)
    >>> search = GridSearchCV(KernelProportionalOdds(), grid, cv=2).fit(X, Y)
    >>> ax = plots.tuning_surface(search, ax=Figure().subplots())
    """
    search, scores, measure = _read_search(search)
    names = ("alpha", "gamma")
    (alphas, rows), (gammas, columns) = (_settings(search.cv_results_, name) for name in names)
    if max(len(alphas), len(gammas)) < 2:
        raise ValueError("search varied neither alpha nor gamma; give it a grid over them")
    surface = np.full((len(alphas), len(gammas)), np.nan)
    np.fmin.at(surface, (rows, columns), -scores)
    best = getattr(search, "best_index_", np.nanargmax(scores))
    if hasattr(search, "alpha_"):
        same = search.cv_results_["param_alpha"] == search.alpha_
        same &= (search.cv_results_["param_gamma"] == search.gamma_) | (len(gammas) == 1)
        best = same.argmax() if same.any() else best

    ax = axes(ax)
    star = {"marker": "*", "s": 220, "color": "white", "edgecolors": "black", "zorder": 3}
    if 1 in surface.shape:
        name, ticks = ("alpha", alphas) if len(gammas) == 1 else ("gamma", gammas)
        ax.plot(surface.ravel(), "o-", color=INK)
        ax.scatter(rows[best] + columns[best], -scores[best], **star)
        _tick(ax.xaxis, name, ticks)
        ax.set_ylabel(measure)
        return ax
    from matplotlib.colors import PowerNorm

    # Most of the colours go to the basin, where the choice is made.
    norm = PowerNorm(0.5, np.nanmin(surface), np.nanmax(surface))
    image = ax.imshow(surface, cmap=f"{SCALE}_r", norm=norm, origin="lower", aspect="auto")
    ax.scatter(columns[best], rows[best], **star)
    _tick(ax.xaxis, "gamma", gammas)
    _tick(ax.yaxis, "alpha", alphas)
    ticks = norm.inverse(np.linspace(0, 1, 6))
    ax.figure.colorbar(image, ax=ax, label=measure, ticks=ticks, format="{x:#.3g}")
    return ax


def _read_search(search: Any) -> tuple[Any, Array, str]:
    while isinstance(search, Pipeline):
        search = search[-1]
    if not hasattr(search, "cv_results_"):
        raise TypeError(
            "search must be a fitted KernelProportionalOddsCV or GridSearchCV, but this "
            f"{type(search).__name__} has no cv_results_"
        )
    key = "score" if "mean_test_score" in search.cv_results_ else search.refit
    if f"mean_test_{key}" not in search.cv_results_:
        raise ValueError("search has several scorers; name the one to draw in its refit")
    scores = np.asarray(search.cv_results_[f"mean_test_{key}"], dtype=np.float64)
    if not np.isfinite(scores).any():
        raise ValueError("search has no finite score; fit it with error_score='raise' to see why")
    measure = "MAEC" if getattr(search, "scoring", None) is None else f"loss (minus {key})"
    if hasattr(getattr(search, "estimator", None), "predict_proba") and measure == "MAEC":
        measure = "loss (minus accuracy)"
    if hasattr(search, "scoring_"):
        measure = "MAEC" if search.scoring_ == "maec" else str(search.scoring_).replace("_", " ")
    return search, np.where(np.isfinite(scores), scores, np.nan), literal(f"Validation {measure}")


def _settings(results: dict[str, Any], name: str) -> tuple[Array, Array]:
    """A parameter's distinct values, with NaN last for the default, and each point's place."""
    keys = [key for key in results if key == f"param_{name}" or key.endswith(f"__{name}")]
    if keys[1:]:
        raise ValueError(f"search varied more than one {name}, {keys}; draw a search over one")
    values = np.ma.asarray(results[keys[0]]).tolist() if keys else [None] * len(results["params"])
    return np.unique(np.array(values, dtype=np.float64), return_inverse=True)


def _tick(axis: Any, name: str, values: Array) -> None:
    places = range(0, len(values), 1 + len(values) // (7 if axis.axis_name == "x" else 13))
    labels = ["default" if np.isnan(values[at]) else f"{values[at]:.3g}" for at in places]
    axis.set_ticks(places, labels)
    axis.set_label_text(name)
