"""Tests of whether each feature has the same slope at every threshold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from .._backend import native
from .._backend.memory import require_memory
from .._data import check_parameters
from .._data.frames import library_of
from .._data.messages import listing
from .._data.parameters import one_of
from .._typing import Array, Table
from ._covariance import NOT_VOTES
from ._fit import Fit, read_fit
from ._likelihood import Likelihood, inverse, maximise
from ._report import Report
from ._units import Units, read_units

# A statistic, NaN if there is none, and a remark on it.
Outcome = tuple[float, str | None]


@dataclass(frozen=True, repr=False, eq=False)
class ProportionalOddsTest(Report):
    """What `proportional_odds_test` returns; it lists the attributes."""

    features: list[str]
    method: str
    statistic: Array
    df: Array
    overall_statistic: float
    overall_df: int
    notes: tuple[str, ...]
    _title: str
    _library: str | None

    @property
    def p_value(self) -> Array:
        return chdtrc(self.df, self.statistic)

    @property
    def overall_p_value(self) -> float:
        return float(chdtrc(self.overall_df, self.overall_statistic))

    def _heading(self) -> list[str]:
        return [self._title, "A small p says that one slope does not serve every threshold"]

    def _table(self) -> tuple[list[str], dict[str, Array]]:
        return [*self.features, "(overall)"], {
            "statistic": np.append(self.statistic, self.overall_statistic),
            "df": np.append(self.df, self.overall_df),
            "p": np.append(self.p_value, self.overall_p_value),
        }


def proportional_odds_test(
    model: Any,
    X: Table,
    Y: Table,
    sample_weight: Table = None,
    method: str = "auto",
    *,
    clusters: Table = None,
    repeats: bool | None = None,
) -> ProportionalOddsTest:
    """Test whether one latent score is enough, for each feature and for all at once.

    The alternative gives the feature its own slope at each threshold. Any link will do.

    Parameters
    ----------
    model, X, Y, sample_weight, clusters, repeats
        As for `summarize`.
    method : {"auto", "likelihood-ratio", "robust"}, default="auto"
        "likelihood-ratio" is R's ``nominal_test``, and needs independent votes. "robust" is a score
        test with a sandwich variance, and needs only independent units. "auto" takes the first
        when each unit is one label, and otherwise the second.

    Returns
    -------
    result
        It prints as a table, and has ``to_frame()`` and ``to_html()``. By feature: `features`,
        `statistic`, `df` and `p_value`. Also `overall_statistic`, `overall_df`, `overall_p_value`,
        `method` and `notes`. A statistic that does not exist is NaN, and a note says why.

    Examples
    --------
    >>> from popm import ProportionalOdds
    >>> from popm.inference import proportional_odds_test
    >>> X, Y, votes = [[0.0], [1.0]], [[10, 80, 10], [35, 20, 45]], [100, 100]
    >>> model = ProportionalOdds().fit(X, Y, votes)
    >>> proportional_odds_test(model, X, Y, votes, "likelihood-ratio").overall_p_value < 0.001
    True
    """
    check_parameters({"method": method}, method=one_of("auto", "likelihood-ratio", "robust"))
    if method == "likelihood-ratio" and clusters is not None:
        raise ValueError("method='likelihood-ratio' ignores clusters; use method='robust'")
    with native.fitting(None):
        fit = read_fit(model, X, Y, sample_weight)
        if flaw := fit.flaw():
            raise ValueError(f"this model cannot be tested: {flaw}")
        gaps = fit.likelihood.shares.shape[1] - 2
        if not gaps:
            raise ValueError("Y has shares in only two classes, so there is nothing to test")
        units = read_units(fit, X, clusters, repeats)
        if method == "auto":
            votes = clusters is None and fit.is_labels() and (units.weights == 1).all()
            method = "likelihood-ratio" if votes else "robust"
        freed = [fit.standard[:, [at]] for at in range(len(fit.names))]
        freed.append(fit.standard @ fit.basis)
        outcomes = [_test(fit, columns, units if method == "robust" else None) for columns in freed]

    notes = [] if method == "robust" or fit.is_votes() else [NOT_VOTES]
    terms = [*fit.names, "(overall)"]
    for remark in dict.fromkeys(remark for _, remark in outcomes if remark):
        about = [term for term, (_, own) in zip(terms, outcomes, strict=True) if own == remark]
        notes.append(f"for {listing(about)} {remark}")
    name = f"robust score test over {units}" if method == "robust" else "likelihood ratio"
    return ProportionalOddsTest(
        features=fit.names,
        method=method,
        statistic=np.array([statistic for statistic, _ in outcomes[:-1]]),
        df=gaps * (fit.scale > 0),
        overall_statistic=outcomes[-1][0],
        overall_df=gaps * fit.basis.shape[1],
        notes=tuple(notes),
        _title=f"Test of parallel slopes, {fit.likelihood.link} link: {name}",
        _library=library_of(X),
    )


def _test(fit: Fit, columns: Array, units: Units | None) -> Outcome:
    """Free the slopes of `columns`, starting from the parallel fit."""
    if not columns.any():
        return np.nan, "there is no slope to test, as the feature is constant"
    split, width = fit.likelihood.first.shape[1], columns.shape[1]
    gaps = fit.point[split:]
    size = len(fit.point) + len(gaps) * width
    if units is not None and units.count <= 2 * (size - len(fit.point)) + split:
        return np.nan, f"{units} are too few; for votes use method='likelihood-ratio'"
    require_memory(
        8.0 * size * (6 * size + (0 if units is None else 4 * len(columns))),
        f"a test with {size:,} parameters",
        "use fewer features, or merge classes",
    )
    wider = replace(fit.likelihood, later=np.hstack([fit.likelihood.later, columns]))
    point = np.append(fit.point[:split], np.pad(gaps[:, None], ((0, 0), (0, width))))
    if units is None:
        return _likelihood_ratio(wider, point)
    extra = np.append(np.zeros(split, bool), np.tile(np.arange(width + 1) > 0, len(gaps)))
    return _robust_score(wider, point, extra, units)


def _likelihood_ratio(wider: Likelihood, point: Array) -> Outcome:
    best = maximise(wider, point)
    if best is None:
        return np.nan, (
            "the fit with a slope for each threshold did not converge, usually because a class is "
            "empty at one end of a feature; merge classes"
        )
    crossing = (wider.steps(best)[:, 1:] < 0).any()
    return max(2 * (wider.value(best) - wider.value(point)), 0.0), (
        "the freed curves cross within the data, so p is only a rough guide" if crossing else None
    )


def _robust_score(wider: Likelihood, point: Array, extra: Array, units: Units) -> Outcome:
    """Boos's generalised score statistic for the `extra` parameters being 0."""
    at = wider.derivatives(point)
    scores = wider.scores(at.by_step)
    bread = inverse(at.information[np.ix_(~extra, ~extra)])
    if bread is not None:
        # Take out what fitting the other parameters has already absorbed.
        absorbed = bread @ at.information[np.ix_(~extra, extra)]
        efficient = scores[:, extra] - scores[:, ~extra] @ absorbed
        precision = inverse(units.meat(efficient))
        if precision is not None:
            total = wider.weights @ efficient
            return float(total @ precision @ total), None
    return np.nan, "the scores vary too little to estimate their variance; merge classes"
