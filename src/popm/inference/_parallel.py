"""Tests of whether each feature has the same slope at every threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc

from .._backend import native
from .._backend.memory import require_memory
from .._data import check_parameters
from .._data.frames import library_of
from .._data.messages import listing
from .._data.parameters import FLAG, NONE, one_of
from .._mle.comparisons.parallel import parallel_tests
from .._mle.comparisons.ratio import SimulatedTest, Test
from .._typing import Array, Table
from ._fit import MatrixFit, read_fit
from ._report import NamedRows, Report

# Draws of the parametric bootstrap, and its seed.
_DRAWS, _SEED = 1000, 0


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
    _p: Array | None = None  # a pickle of 0.2.0 has none, since all its tests were chi-squares

    def _table(self) -> NamedRows:
        statistic = np.append(self.statistic, self.overall_statistic)
        df = np.append(self.df, self.overall_df)
        p = chdtrc(df, statistic) if self._p is None else self._p
        return [*self.features, "(overall)"], {"statistic": statistic, "df": df, "p": p}

    @property
    def p_value(self) -> Array:
        return self._table()[1]["p"][:-1]

    @property
    def overall_p_value(self) -> float:
        return float(self._table()[1]["p"][-1])

    def _heading(self) -> list[str]:
        return [self._title, "A small p says that one slope does not serve every threshold"]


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
        "likelihood-ratio" is `clm`'s ``nominal_test``, and needs independent votes. "robust" is a
        score test with a sandwich variance, and needs only independent units. "auto" takes the
        first when each unit is one label, and otherwise the second. Where cells are sparse, both
        use a parametric bootstrap of the ratio, which "robust" divides by a design effect.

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
    methods = one_of("auto", "likelihood-ratio", "robust")
    check_parameters(locals(), method=methods, repeats=NONE | FLAG)
    if method == "likelihood-ratio" and clusters is not None:
        raise ValueError("method='likelihood-ratio' ignores clusters; use method='robust'")
    with native.fitting(None):
        wanted = "model" if method == "likelihood-ratio" else "auto", _DRAWS, _SEED
        fit = read_fit(model, (X, Y, sample_weight), clusters, repeats, wanted)
        if flaw := fit.flaw():
            raise ValueError(f"this model cannot be tested: {flaw}")
        if len(fit.model.basis) < 2:
            raise ValueError("Y has shares in only two classes, so there is nothing to test")
        if method == "auto":
            method = "likelihood-ratio" if fit.request.prefers_model else "robust"
        tests = _tests(fit, method == "robust")

    features, units = fit.wrapped.feature_names(), fit.request.groupings[0]
    remarks: dict[str, list[str]] = {}
    for term, test in zip([*features, "(overall)"], tests, strict=True):
        if remark := _remark(fit, test, method == "robust"):
            remarks.setdefault(remark, []).append(term)
    notes = [] if method == "robust" else fit.misjudged_votes()
    name = f"robust score test over {units}" if method == "robust" else "likelihood ratio"
    df, statistic, p = map(np.array, zip(*tests, strict=True))
    return ProportionalOddsTest(
        features=features,
        method=method,
        statistic=statistic[:-1],
        df=df[:-1],
        overall_statistic=tests[-1].statistic,
        overall_df=tests[-1].df,
        notes=(*notes, *(f"for {listing(terms)} {remark}" for remark, terms in remarks.items())),
        _title=f"Test of parallel slopes, {fit.likelihood.link} link: {name}",
        _library=library_of(X),
        _p=p,
    )


def _has_few_units(fit: MatrixFit, df: int) -> bool:
    return bool(fit.request.groupings[0].count <= 2 * df + 1 + fit.mixing.shape[1])


def _tests(fit: MatrixFit, robust: bool) -> list[Test]:
    """For each feature, and then for all."""
    units, rank, steps = fit.request.groupings[0], fit.mixing.shape[1], len(fit.model.basis) - 1
    size = (rank + 1) * (steps + 1)
    clusters = len(units.copies) if len(units.copies) < fit.model.rows else 0
    work = f"a test of {size:,} parameters"
    require_memory(8.0 * size * (8 * size + 2 * clusters), work, "use fewer features")
    tests, tested = [], {}
    for place, direction in enumerate([*fit.mixing[:, :, None], np.eye(rank)]):
        df = steps * direction.shape[1] if direction.any() else 0
        tests.append(Test(df, np.nan, np.nan))
        if df and not (robust and _has_few_units(fit, df)):
            tested[place] = direction / abs(direction).max()
    found = parallel_tests(fit, list(tested.values()), robust) if tested else []
    for place, test in zip(tested, found, strict=True):
        tests[place] = test
    return tests


def _remark(fit: MatrixFit, test: Test, robust: bool) -> str | None:
    if not test.df:
        return "there is no slope to test, as the feature is constant"
    if robust and _has_few_units(fit, test.df):
        remedy = fit.as_votes("method='likelihood-ratio'")
        return f"{fit.request.groupings[0]} are too few; {remedy}"
    if np.isnan(test.p):
        return "the data are too sparse for a test; merge classes"
    if isinstance(test, SimulatedTest):
        return "cells are sparse, so p is from a bootstrap of the likelihood ratio"
    return None
