"""Boosted trees for all thresholds at once."""

from dataclasses import field, replace
from typing import ClassVar, Self

from .._data.dask import DaskTable
from .._data.parameters import NONE, POSITIVE, Rule, integer
from .._data.rows import Dataset, LocalRows
from .._penalised.trees.boosting import Growth, boost
from .._selection.auto.partitioned import sample_of, sampling_note
from .._selection.auto.problem import Problem
from .._selection.boosting import bagged_rows, held_out_precisions, mixed_features
from .._selection.weighting import FIRST_GUESS, weighted
from .._typing import Table
from .raw import RawFrameEstimator

# A quick fit on so many rows shows the precision well enough to weigh rows by.
_PILOT_ROWS = 3000


class BoostedOdds(RawFrameEstimator):
    """Gradient-boosted trees, each of which serves every threshold. For large tables.

    X may be a raw frame, as for `AutoMembership`, or an array. Several bags of trees are averaged.
    Each holds out other rows, and all stop when those rows' ranked probability score stops falling.

    Parameters
    ----------
    learning_rate : float, optional
        The share of each tree's Newton step that is taken, up to 1. A lower rate is slower, and a
        little more accurate. By default it suits the number of rows.
    max_iter : int, default=1000
        The most rounds. A round adds a tree to each bag.
    max_leaf_nodes : int, optional
        The most leaves in a tree, from 2 to 256. By default it suits the number of rows.
    monotonic_cst : dict or list, optional
        1 for a column that predictions must rise with, and -1 for one that they must fall with, as
        in ``{"price": -1}``. This holds for every cumulative share, at any values of the columns.
    random_state : int or generator, optional
        Seeds the held-out rows, and the rows, columns and cuts that each tree tries.
    memory_budget_mb : float, default=512
        Of a Dask table, the trees see as many rows as fit in about so much memory.
    verbose : bool, default=False
        Print the held-out loss as the fit goes on.
    monotone, weighting, classes, n_threads
        As for `AutoMembership`.

    Attributes
    ----------
    n_iter_ : int
        The rounds that were kept.
    best_score_ : float
        Minus a single bag's held-out ranked probability score. Their mean does a little better. NaN
        if there were under four distinct rows, when none is held out.
    feature_importances_, columns_, precision_, classes_
        As for `AutoMembership`.

    Examples
    --------
    >>> from popm import BoostedOdds, datasets
    >>> X, Y = datasets.make_paper_problem(2000, random_state=0)
    >>> model = BoostedOdds(random_state=0).fit(X, Y)
    >>> model.predict(X[:3]).shape
    (3, 4)
    """

    learning_rate: float | None = None
    max_iter: int = 1000
    max_leaf_nodes: int | None = None
    n_iter_: int = field(init=False)
    _rules: ClassVar[dict[str, Rule]] = RawFrameEstimator._rules | {
        "learning_rate": NONE
        | Rule("above 0 and at most 1", lambda v: POSITIVE.holds(v) and v <= 1),
        "max_leaf_nodes": NONE
        | Rule("an integer from 2 to 256", lambda v: integer(2).holds(v) and v <= 256),
    }

    def _fit_problem(self, problem: Problem, X: Table) -> Self:
        def report(rounds: int, loss: float) -> None:
            clock.report(rounds / self.max_iter, f"round {rounds}", f"held-out RPS {loss:.6g}")

        if not isinstance(problem.data.rows, LocalRows):
            sample = sample_of(DaskTable(problem.data, [], 0), self.memory_budget_mb)
            problem = replace(problem, data=sample)
        data, seed, clock = problem.data, problem.seed, problem.clock
        is_piloted = self.weighting == "auto" and data.kind == "counts"
        data = weighted(data, self.weighting, _pilot_precision(data, seed) if is_piloted else None)
        block, held_out = bagged_rows(data.rows.sample(problem.rows), seed)
        usual = Growth.for_table(len(block), problem.width, problem.monotone)
        rate, leaves = self.learning_rate or usual.rate, self.max_leaf_nodes or usual.leaves
        growth = usual._replace(rate=float(rate), rounds=int(self.max_iter), leaves=int(leaves))
        signs, mixed = problem.signs, mixed_features(problem.encoded, problem.width)
        boosted = boost(block, problem.classes, held_out, growth, seed, signs, report, mixed)
        clock.report(1, f"kept {boosted.rounds} rounds", f"held-out RPS {boosted.loss:.6g}")
        precisions = held_out_precisions(block, held_out, boosted)
        fitted = self._fit_of(problem, boosted.mean(), boosted.loss, precisions)
        fitted |= {"n_iter_": boosted.rounds, "_sampling": sampling_note(problem, blended=False)}
        return self._keep_fit(data, fitted)

    def summary(self) -> str:
        """How well the trees did, which rows they saw, and what each column became and is worth.

        Examples
        --------
        >>> from popm import BoostedOdds, datasets
        >>> X, Y = datasets.load_housing(return_X_y=True)
        >>> print(BoostedOdds(random_state=0).fit(X, Y).summary())  # doctest: +ELLIPSIS
        Held-out ranked probability score: 0.0...
        """
        self._fitted()
        score = f"Held-out ranked probability score: {-self.best_score_:.4g}"
        lines = [f"{score}, after {self.n_iter_} rounds", *self._sampling.splitlines()]
        return "\n".join(lines + self._column_lines())


def _pilot_precision(data: Dataset, seed: int) -> float | None:
    rows = weighted(data, "auto", FIRST_GUESS).rows
    block, held_out = bagged_rows(rows.sample(_PILOT_ROWS), seed)
    growth = Growth.for_table(len(block), block.X.shape[1], False)
    growth = growth._replace(rate=0.3, rounds=100, leaves=12)
    boosted = boost(block, len(data.mass), held_out, growth, seed)
    return held_out_precisions(block, held_out, boosted)[0]
