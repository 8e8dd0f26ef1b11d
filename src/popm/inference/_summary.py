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
from .._data.parameters import FRACTION, integer, one_of
from .._mle.covariance import KINDS, Errors
from .._typing import Array, Table
from ._fit import MatrixFit, read_fit
from ._report import Report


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

    def _table(self) -> tuple[list[str], dict[str, Array]]:
        cuts = [f"{lower}|{upper}" for lower, upper in pairwise(self.classes.tolist())]
        interval = np.vstack([self.coef_interval, self.threshold_interval])
        columns = {
            "estimate": np.append(self.coef, self.thresholds),
            "se": np.append(self.coef_se, self.threshold_se),
            "lower": interval[:, 0],
            "upper": interval[:, 1],
        }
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
    settings = {"covariance": covariance, "level": level, "n_resamples": n_resamples}
    check_parameters(
        settings | {"random_state": random_state},
        covariance=one_of(*KINDS),
        level=FRACTION,
        n_resamples=integer(2),
    )
    if covariance == "model" and clusters is not None:
        raise ValueError("covariance='model' ignores clusters; use 'auto'")
    with native.fitting(None):
        wanted = covariance, n_resamples, random_state
        fit = read_fit(model, (X, Y, sample_weight), clusters, repeats, wanted)
        found = _errors(fit)
    known, count, notes = fit.determined(), len(fit.names), list(found.notes)
    coef, thresholds = fit.estimator.coef_, fit.estimator.thresholds_
    matrix, infinite = np.full((len(known), len(known)), np.nan), np.zeros(len(known))
    if np.isnan(found.matrix).any():
        notes[0] = f"errors mean nothing: {notes[0]}"
        warn(notes[0])
    else:
        matrix = fit.reported(fit.reported(found.matrix).T)
        if not known.all():
            names = listing(compress(fit.names, ~known))
            notes.append(
                f"the features {names} are constant or collinear, so their estimates are arbitrary "
                "and have no errors; drop some of them, such as one level of each category"
            )
            warn(notes[-1])
        infinite = np.where(fit.infinite, np.copysign(np.inf, fit.reported(fit.point)), 0.0)
        known &= ~fit.infinite
        if infinite[:count].any():
            notes.append(
                f"there is separation in {listing(compress(fit.names, infinite))}, whose estimates "
                "are infinite; drop them, merge classes, or use clm with penalty='firth'"
            )
            warn(notes[-1])
        matrix[~known], matrix[:, ~known] = np.nan, np.nan

    # Thresholds are tied around an empty class, and infinite beyond the last one with a share.
    places = np.where(np.isfinite(thresholds), count + fit.estimator._present.cumsum()[:-1] - 1, -1)
    places = np.append(np.arange(count), places)
    matrix = np.pad(matrix, (0, 1), constant_values=np.nan)[np.ix_(places, places)]
    estimates = np.append(coef, thresholds) + np.append(infinite, 0.0)[places]
    errors = np.sqrt(np.maximum(matrix.diagonal(), 0))
    weights = fit.rows.block.full_weights()
    total = "" if (weights == 1).all() else f" of total weight {weights.sum():,.10g}"
    if fit.rows.precision is not None and fit.rows.precision < np.inf:
        total = f" worth {weights.sum():,.0f} independent votes at s = {fit.rows.precision:.3g}"
    reference = "" if np.isinf(found.df) else f"; t with {found.df:,.0f} degrees of freedom"
    return Summary(
        features=fit.names,
        classes=fit.classes.copy(),
        link=fit.likelihood.link,
        level=level,
        df=found.df,
        coef=estimates[:count],
        coef_se=errors[:count],
        thresholds=estimates[count:],
        threshold_se=errors[count:],
        covariance=matrix,
        log_likelihood=-fit.optimum.loss,
        notes=tuple(notes),
        _sample=f"{len(weights):,} rows{total}",
        _errors=found.wording + reference,
        _library=library_of(X),
    )


def _errors(fit: MatrixFit) -> Errors:
    """Where there are none, the first note says why."""
    flaw = fit.flaw()
    if not flaw and np.isnan(fit.uncertainty.bread).any():
        flaw = "features are nearly collinear, or nearly split the classes; drop some of them"
    if not flaw and fit.errors.wording == "none":
        remedy = fit.as_votes("covariance='model'")
        flaw = f"{fit.request.groupings[0]} are too few to show their own spread; {remedy}"
    if flaw:
        return Errors("model", np.full(1, np.nan), np.inf, "none", (flaw,))
    notes = fit.misjudged_votes() if fit.errors.kind == "model" else []
    return fit.errors._replace(notes=(*fit.errors.notes, *notes))
