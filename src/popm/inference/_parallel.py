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
from .._data.parameters import one_of
from .._mle.comparisons.parallel import parallel_tests
from .._mle.comparisons.ratio import SimulatedTest, Test
from .._typing import Array, Table
from ._fit import MatrixFit, read_fit
from ._report import Report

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
    _simulated: tuple[tuple[int, float], ...] = ()  # rows of the table, each with its p

    def _p_values(self) -> Array:
        df = np.append(self.df, self.overall_df)
        values = chdtrc(df, np.append(self.statistic, self.overall_statistic))
        for row, p in self._simulated:
            values[row] = p
        return values

    @property
    def p_value(self) -> Array:
        return self._p_values()[:-1]

    @property
    def overall_p_value(self) -> float:
        return float(self._p_values()[-1])

    def _heading(self) -> list[str]:
        return [self._title, "A small p says that one slope does not serve every threshold"]

    def _table(self) -> tuple[list[str], dict[str, Array]]:
        return [*self.features, "(overall)"], {
            "statistic": np.append(self.statistic, self.overall_statistic),
            "df": np.append(self.df, self.overall_df),
            "p": self._p_values(),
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
    check_parameters({"method": method}, method=one_of("auto", "likelihood-ratio", "robust"))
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
        tests, remarks = _tests(fit, method)

    notes = [] if method == "robust" else fit.misjudged_votes()
    terms = [*fit.names, "(overall)"]
    for remark in dict.fromkeys(filter(None, remarks)):
        about = [term for term, own in zip(terms, remarks, strict=True) if own == remark]
        notes.append(f"for {listing(about)} {remark}")
    units = fit.request.groupings[0]
    name = f"robust score test over {units}" if method == "robust" else "likelihood ratio"
    df, statistic, _ = map(np.array, zip(*tests[:-1], strict=True))
    return ProportionalOddsTest(
        features=fit.names,
        method=method,
        statistic=statistic,
        df=df,
        overall_statistic=tests[-1].statistic,
        overall_df=tests[-1].df,
        notes=tuple(notes),
        _title=f"Test of parallel slopes, {fit.likelihood.link} link: {name}",
        _library=library_of(X),
        _simulated=tuple((at, t.p) for at, t in enumerate(tests) if isinstance(t, SimulatedTest)),
    )


def _tests(fit: MatrixFit, method: str) -> tuple[list[Test], list[str]]:
    """For each feature and then for all, each with a remark, which may be empty."""
    units, rank, steps = fit.request.groupings[0], fit.mixing.shape[1], len(fit.model.basis) - 1
    size = (rank + 1) * (steps + 1)
    clusters = len(units.copies) if len(units.copies) < fit.model.rows else 0
    require_memory(
        8.0 * size * (8 * size + 2 * clusters),
        f"a test of {size:,} parameters",
        "use fewer features",
    )
    directions = [*(row[:, None] for row in fit.mixing), np.eye(rank)]
    directions = [
        direction / max(abs(direction).max(initial=0), 1e-300) for direction in directions
    ]
    tests, remarks = [], []
    for direction in directions:
        df, remark = steps * direction.shape[1] * int(direction.any()), ""
        if not df:
            remark = "there is no slope to test, as the feature is constant"
        elif method == "robust" and units.count <= 2 * df + 1 + rank:
            remark = f"{units} are too few; " + fit.as_votes("method='likelihood-ratio'")
        tests.append(Test(df, np.nan, np.nan))
        remarks.append(remark)
    places = [place for place, remark in enumerate(remarks) if not remark]
    tested = [directions[place] for place in places]
    found = parallel_tests(fit, tested, method == "robust") if places else []
    for place, test in zip(places, found, strict=True):
        tests[place] = test
        if np.isnan(test.p):
            remarks[place] = "the data are too sparse for a test; merge classes"
        elif isinstance(test, SimulatedTest):
            remarks[place] = "cells are sparse, so p is from a bootstrap of the likelihood ratio"
    return tests, remarks
