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
from .._mle.newton import Derivatives
from .._typing import Array, Table
from ._covariance import as_votes, inverse, misjudged_votes
from ._fit import Fit, read_fit
from ._report import Report
from ._sampling import are_labels, derivatives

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
        fit = read_fit(model, X, Y, sample_weight, clusters, repeats)
        if flaw := fit.flaw():
            raise ValueError(f"this model cannot be tested: {flaw}")
        gaps = fit.likelihood.classes - 2
        if not gaps:
            raise ValueError("Y has shares in only two classes, so there is nothing to test")
        if method == "auto":
            votes = clusters is None and are_labels(fit.likelihood.target, fit.likelihood.weights)
            method = "likelihood-ratio" if votes and (fit.units.weights == 1).all() else "robust"
        freed = [column[:, None] for column in fit.features.standard.T]
        fit = replace(fit, likelihood=fit.likelihood.standardised())  # quicker to read many times
        reach = None if method == "robust" else fit.likelihood.reach()
        outcomes = [_test(fit, columns, reach) for columns in (*freed, fit.likelihood.X)]

    notes = [] if method == "robust" else misjudged_votes(fit, repeats)
    terms = [*fit.names, "(overall)"]
    for remark in dict.fromkeys(remark for _, remark in outcomes if remark):
        about = [term for term, (_, own) in zip(terms, outcomes, strict=True) if own == remark]
        notes.append(f"for {listing(about)} {remark}")
    name = f"robust score test over {fit.units}" if method == "robust" else "likelihood ratio"
    return ProportionalOddsTest(
        features=fit.names,
        method=method,
        statistic=np.array([statistic for statistic, _ in outcomes[:-1]]),
        df=gaps * (fit.features.scale > 0),
        overall_statistic=outcomes[-1][0],
        overall_df=gaps * fit.basis.shape[1],
        notes=tuple(notes),
        _title=f"Test of parallel slopes, {fit.likelihood.link} link: {name}",
        _library=library_of(X),
    )


def _test(fit: Fit, columns: Array, reach: Array | None) -> Outcome:
    """Free the slopes of `columns`: by a refit or, without its `reach`, by the robust score."""
    if not columns.any():
        return np.nan, "there is no slope to test, as the feature is constant"
    wider, point, new = fit.likelihood.freed(columns, fit.point)
    if reach is None and fit.units.count <= 2 * new.sum() + 1 + fit.basis.shape[1]:
        return np.nan, f"{fit.units} are too few; " + as_votes(fit, "method='likelihood-ratio'")
    clusters = len(fit.units.copies) if fit.units.noun == "clusters" else 0
    require_memory(
        8.0 * len(point) * (8 * len(point) + 2 * clusters),
        f"a test with {len(point):,} parameters",
        "use fewer features",
    )
    # Merging the classes helps only if three of them are left.
    merge = "; merge classes" * (wider.classes > 3)
    if reach is None:
        statistic = _robust_score(derivatives(wider, point, fit.units), new)
        flat = f"the scores vary too little to estimate their variance{merge}"
        return statistic, flat if np.isnan(statistic) else None
    (value,), (best,) = wider.refit(point, wider.weights[None], reach)
    if np.isnan(value):
        return np.nan, (
            "the fit with a slope for each threshold did not converge, usually because a class is "
            f"empty at one end of a feature{merge}"
        )
    later = best[1 + fit.basis.shape[1] :].reshape(wider.classes - 2, -1)
    ends = columns.T if columns.shape[1] > 1 else np.array([[columns.min(), columns.max()]])
    crossing = (later[:, :1] + later[:, 1:] @ ends).min() < 0
    return max(2 * (value - fit.at.value), 0.0), (
        "the freed curves cross within the data, so p is only a rough guide" if crossing else None
    )


def _robust_score(at: Derivatives, new: Array) -> float:
    """Boos's generalised score statistic for the `new` parameters being 0."""
    bread = inverse(at.information[np.ix_(~new, ~new)])
    if bread is None:
        return np.nan
    # Take out of the scores what fitting the other parameters has already absorbed.
    efficient = np.eye(len(new))[:, new]
    efficient[~new] = -bread @ at.information[np.ix_(~new, new)]
    precision = inverse(efficient.T @ at.meat @ efficient, at.meat.diagonal()[new])
    total = at.gradient @ efficient
    return np.nan if precision is None else float(total @ precision @ total)
