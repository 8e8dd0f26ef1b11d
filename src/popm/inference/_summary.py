"""Estimates of a linear model, with their errors."""

from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from .._backend import native
from .._data import check_parameters, warn
from .._data.frames import library_of
from .._data.messages import listing
from .._data.parameters import FLAG, FRACTION, NONE, integer, one_of
from .._mle.covariance import KINDS
from .._typing import Array, Table
from ._fit import MatrixFit, read_fit
from ._report import NamedRows, Report

# A quantity rests on collinear features if this share of it lies where they leave a choice.
_INVOLVED = 1e-6


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Report):
    """What `summarize` returns; it lists the attributes."""

    features: list[str]
    classes: Array
    link: str
    level: float
    coef: Array
    coef_se: Array
    thresholds: Array
    threshold_se: Array
    covariance: Array
    log_likelihood: float
    notes: tuple[str, ...]
    _sample: str
    _errors: str
    _library: str | None
    df: float = np.inf

    def _interval(self, estimates: Array, errors: Array) -> Array:
        half = stdtrit(self.df, (1 + self.level) / 2) * errors
        return np.column_stack([estimates - half, estimates + half])

    def _odds(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(values) if self.link == "logit" else np.full_like(values, np.nan)

    @property
    def coef_interval(self) -> Array:
        return self._interval(self.coef, self.coef_se)

    @property
    def threshold_interval(self) -> Array:
        return self._interval(self.thresholds, self.threshold_se)

    @property
    def z(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.coef_se

    @property
    def p_value(self) -> Array:
        return 2 * stdtr(self.df, -abs(self.z))

    @property
    def odds_ratio(self) -> Array:
        return self._odds(self.coef)

    @property
    def odds_ratio_interval(self) -> Array:
        return self._odds(self.coef_interval)

    def _heading(self) -> list[str]:
        return [
            f"Cumulative {self.link} model: {self._sample}, "
            f"log likelihood {self.log_likelihood:.3f}",
            f"Errors: {self._errors}. Intervals: {100 * self.level:g}%",
        ]

    def _table(self) -> NamedRows:
        cuts = [f"{lower}|{upper}" for lower, upper in pairwise(self.classes.tolist())]
        estimates = np.append(self.coef, self.thresholds)
        errors = np.append(self.coef_se, self.threshold_se)
        lower, upper = self._interval(estimates, errors).T
        columns = {"estimate": estimates, "se": errors, "lower": lower, "upper": upper}
        for_features = {"z": self.z, "p": self.p_value}
        if self.link == "logit":
            lower, upper = self.odds_ratio_interval.T
            for_features |= {"odds_ratio": self.odds_ratio, "or_lower": lower, "or_upper": upper}
        blank = np.full(len(cuts), np.nan)
        columns |= {name: np.append(values, blank) for name, values in for_features.items()}
        return self.features + cuts, columns


def summarize(
    model: Any,
    X: Table,
    Y: Table,
    sample_weight: Table = None,
    covariance: str = "auto",
    *,
    clusters: Table = None,
    repeats: bool | None = None,
    level: float = 0.95,
    n_resamples: int = 1000,
    random_state: Any = 0,
) -> Summary:
    """Estimates, errors, intervals, p-values and odds ratios of a linear model.

    Errors that would mean nothing are NaN, with a warning and a note that say why: a penalty,
    collinearity or too few units. An estimate that separation sends to infinity is infinite.

    Parameters
    ----------
    model : fitted ProportionalOdds or ProportionalOddsCV
        Alone, or inside a pipeline, a search or an `OrdinalClassifier`. Rows weigh as its
        `weighting` says.
    X, Y, sample_weight
        As they were passed to `fit`. Data for which the model is not the best fit are refused.
    covariance : {"auto", "model", "robust", "jackknife", "bootstrap"}, default="auto"
        As for `clm`, whose errors these are. "auto" is "model" for independent labels. Otherwise it
        is "robust", the sandwich, or "jackknife" if units are few. "model" inverts the observed
        information, and takes each unit of weight for one independent vote.
    clusters : column of n labels, optional
        Rows with the same label form one unit.
    repeats : bool, optional
        Without `clusters`, whether a row of weight 3 is three units (True) or one unit that counts
        three times as much (False). By default True only for labels with whole-number weights, so
        a row of counts weighted by its total is one unit. Survey weights can be whole numbers too,
        so you must choose if they are large, unless the rows are a table of frequencies.
    level : float, default=0.95
        Of Wald's intervals, by Student's t unless the errors are the model's.
    n_resamples : int, default=1000
    random_state : int or generator, default=0
        These two are for the bootstrap.

    Returns
    -------
    result
        It prints as a table, and has ``to_frame()`` and ``to_html()``. By feature: `features`,
        `coef`, `coef_se`, `coef_interval`, `z`, `p_value`, `odds_ratio` and `odds_ratio_interval`
        (NaN unless the link is the logit). By threshold: `thresholds`, `threshold_se` and
        `threshold_interval`. Also `covariance` (coefficients, then thresholds), `log_likelihood`,
        `df`, `classes`, `link`, `level` and `notes`.

    Examples
    --------
    >>> from popm import ProportionalOdds
    >>> from popm.inference import summarize
    >>> X, Y, votes = [[0.0], [1.0], [2.0]], [[8, 1, 1], [3, 4, 3], [1, 1, 8]], [10, 10, 10]
    >>> model = ProportionalOdds().fit(X, Y, votes)
    >>> summarize(model, X, Y, votes, covariance="model").coef_se.round(2)
    array([0.59])
    """
    rules = {"covariance": one_of(*KINDS), "n_resamples": integer(2), "repeats": NONE | FLAG}
    check_parameters(locals(), level=FRACTION, **rules)
    if covariance == "model" and clusters is not None:
        raise ValueError("covariance='model' ignores clusters; use 'auto'")
    with native.fitting(None):
        wanted = covariance, n_resamples, random_state
        fit = read_fit(model, (X, Y, sample_weight), clusters, repeats, wanted)
        flaw = fit.flaw() or _flaw_of_errors(fit)
    estimator, names, count = fit.wrapped.estimator, fit.wrapped.feature_names(), len(fit.scale)
    # Thresholds are tied around an empty class, and infinite beyond the last one with a share.
    estimates = np.append(estimator.coef_, estimator.thresholds_)
    places = np.append(np.arange(count), count + estimator._present.cumsum()[:-1] - 1)
    places[np.isinf(estimates)] = 0
    if flaw:
        matrix, df, wording = np.full((len(places), len(places)), np.nan), np.inf, "none"
        notes, problems = [], [f"errors mean nothing: {flaw}"]
    else:
        errors, arbitrary, problems = fit.errors, _arbitrary(fit)[places], []
        df, wording, notes = errors.df, errors.wording, list(errors.notes)
        notes += fit.misjudged_votes() if errors.kind == "model" else []
        runs_off = fit.infinite[places] & np.isfinite(estimates)
        estimates[runs_off] = np.copysign(np.inf, fit.reported(fit.point)[places][runs_off])
        matrix = fit.reported(fit.reported(errors.matrix).T)[places][:, places]
        unknown = arbitrary | np.isinf(estimates)
        matrix[unknown], matrix[:, unknown] = np.nan, np.nan
        if arbitrary.any():
            problems.append(
                f"the features {listing(compress(names, arbitrary))} are constant or collinear, so "
                "their estimates are arbitrary and have no errors; drop some of them, such as one "
                "level of each category"
            )
        if runs_off[:count].any():
            problems.append(
                f"there is separation in {listing(compress(names, runs_off))}, whose estimates "
                "are infinite; drop them, merge classes, or use clm with penalty='firth'"
            )
    for problem in problems:
        warn(problem)
    se = np.sqrt(np.maximum(matrix.diagonal(), 0))
    return Summary(
        features=names,
        classes=fit.wrapped.classes.copy(),
        link=fit.likelihood.link,
        level=level,
        df=df,
        coef=estimates[:count],
        coef_se=se[:count],
        thresholds=estimates[count:],
        threshold_se=se[count:],
        covariance=matrix,
        log_likelihood=-fit.optimum.loss,
        notes=(*notes, *problems),
        _sample=f"{fit.model.rows:,} rows{_worth(fit)}",
        _errors=wording + ("" if np.isinf(df) else f"; t with {df:,.0f} degrees of freedom"),
        _library=library_of(X),
    )


def _flaw_of_errors(fit: MatrixFit) -> str | None:
    if np.isnan(fit.uncertainty.bread).any():
        return "features are nearly collinear, or nearly split the classes; drop some of them"
    if fit.errors.wording == "none":
        remedy = fit.as_votes("covariance='model'")
        return f"{fit.request.groupings[0]} are too few to show their own spread; {remedy}"
    return fit.errors.notes[0] if np.isnan(fit.errors.matrix).any() else None


def _arbitrary(fit: MatrixFit) -> Array:
    """Which reported parameters are a matter of choice among constant or collinear features."""
    if fit.mixing.shape[1] == len(fit.scale):
        return np.zeros(len(fit.point), dtype=bool)
    varies, offset = fit.scale > 0, fit.origin * fit.scale
    left_open = np.diag(varies) - fit.spanned @ fit.spanned.T
    free = (abs(left_open) > _INVOLVED).any(axis=1)
    drift = abs(offset[free] @ left_open[free]).max() > _INVOLVED * (1 + abs(offset[free]).sum())
    return np.append(free | ~varies, np.full(len(fit.model.basis), drift))


def _worth(fit: MatrixFit) -> str:
    if (weights := fit.likelihood.weights) is None or (weights == 1).all():
        return ""
    if fit.precision is None or fit.precision == np.inf:
        return f" of total weight {weights.sum():,.10g}"
    return f" worth {weights.sum():,.0f} independent votes at s = {fit.precision:.3g}"
