"""Boosted trees for all thresholds at once."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse

from .._backend import native
from .._data import check_parameters
from .._data.parameters import NONE, POSITIVE, Rule, integer, random_generator
from .._data.rows import Dataset
from .._penalised.trees.boosting import Growth, boost
from .._selection.auto.account import column_lines
from .._selection.auto.importance import importances
from .._selection.auto.partitioned import in_one_place, sampling_note
from .._selection.auto.problem import Problem
from .._selection.auto.reading import read_table
from .._selection.boosting import (
    MONOTONIC_CST,
    bagged_rows,
    column_signs,
    feature_signs,
    held_out_precisions,
    mixed_features,
)
from .._selection.clock import Clock
from .._selection.weighting import FIRST_GUESS, weighted
from .._typing import Array, Table
from .base import also_y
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
    monotone : bool, default=False
        Fit one latent score only, so that any two predictions are ordered by stochastic dominance.
        The model then has `predict_latent`.
    monotonic_cst : dict or list, optional
        1 for a column that predictions must rise with, and -1 for one that they must fall with, as
        in ``{"price": -1}``. This holds for every cumulative share, at any values of the columns.
    weighting : {"auto", "rows", "votes"}, default="auto"
        How rows of counts weigh, as for `ProportionalOdds`.
    random_state : int or generator, optional
        Seeds the held-out rows, and the rows, columns and cuts that each tree tries.
    memory_budget_mb : float, default=512
        Of a Dask table, the trees see as many rows as fit in about so much memory.
    verbose : bool, default=False
        Print the held-out loss as the fit goes on.
    classes, n_threads
        As for `ProportionalOdds`.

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

    learning_rate: float | None
    max_iter: int
    max_leaf_nodes: int | None
    monotonic_cst: Any
    random_state: Any
    memory_budget_mb: float
    verbose: bool
    n_iter_: int
    best_score_: float
    feature_importances_: Array
    _rules: ClassVar[dict[str, Rule]] = {
        "learning_rate": NONE
        | Rule("above 0 and at most 1", lambda v: POSITIVE.holds(v) and v <= 1),
        "max_leaf_nodes": NONE
        | Rule("an integer from 2 to 256", lambda v: integer(2).holds(v) and v <= 256),
        "monotonic_cst": MONOTONIC_CST,
    }

    def __init__(
        self,
        *,
        learning_rate: float | None = None,
        max_iter: int = 1000,
        max_leaf_nodes: int | None = None,
        monotone: bool = False,
        monotonic_cst: Any = None,
        weighting: str = "auto",
        random_state: Any = None,
        memory_budget_mb: float = 512,
        classes: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    @also_y
    def fit(self, X: Table, Y: Table, sample_weight: Table = None, groups: Table = None) -> Self:
        """Fit the trees. A failure or an interrupt leaves the estimator as it was.

        Parameters
        ----------
        X, Y, sample_weight, groups
            As for `AutoMembership.fit`.
        """
        check_parameters(vars(self), **self._rules)
        if issparse(X):
            raise TypeError("BoostedOdds does not take a sparse X; pass X.toarray()")
        seed = int(random_generator(self.random_state).integers(2**32))
        clock = Clock(None, bool(self.verbose))

        def report(rounds: int, loss: float) -> None:
            clock.report(rounds / self.max_iter, f"round {rounds}", f"held-out RPS {loss:.6g}")

        with native.fitting(self.n_threads):
            settings = self.classes, self.weighting, seed, self.memory_budget_mb
            data, encoded = read_table(X, Y, sample_weight, groups, *settings)
            data = in_one_place(data, self.memory_budget_mb)
            encoding = None if encoded is None else encoded.encoding
            width = data.rows.n_features if encoding is None else len(encoding.columns)
            by_column = column_signs(self.monotonic_cst, data.feature_names, width, X)
            signs = feature_signs(by_column, encoding)
            is_auto = self.weighting == "auto"
            pilot = _pilot_precision(data, seed) if is_auto and data.kind == "counts" else None
            rows = weighted(data, self.weighting, pilot).rows
            block, held_out = bagged_rows(rows.sample(rows.extent.rows), seed)
            growth = self._growth(*block.X.shape)
            mixed = mixed_features(encoding, width)
            boosted = boost(block, len(data.mass), held_out, growth, seed, signs, report, mixed)
            clock.report(1, f"kept {boosted.rounds} rounds", f"held-out RPS {boosted.loss:.6g}")
            model = boosted.mean()
            held = held_out_precisions(block, held_out, boosted) if is_auto else (None, None)
            fitted = {
                "_model": model,
                "_encoding": encoding,
                "_sampling": sampling_note(data, encoded, blended=False),
                "n_iter_": boosted.rounds,
                "best_score_": -boosted.loss,
                "precision_": held[0],
                "_scatter": held[1],
                "feature_importances_": importances(
                    Problem.of(data, encoded, False, seed, self.memory_budget_mb), model, np.inf
                ),
                "classes_": data.classes,
                "n_features_in_": width,
                "_present": data.present,
            }
        if data.feature_names is not None:
            fitted["feature_names_in_"] = data.feature_names
        self._replace_fit(fitted)
        return self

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
        return "\n".join(lines + column_lines(self))

    def _growth(self, rows: int, features: int) -> Growth:
        usual = Growth.for_table(rows, features, bool(self.monotone))
        rate, leaves = self.learning_rate or usual.rate, self.max_leaf_nodes or usual.leaves
        return usual._replace(rate=float(rate), rounds=int(self.max_iter), leaves=int(leaves))


def _pilot_precision(data: Dataset, seed: int) -> float | None:
    block, held_out = bagged_rows(
        weighted(data, "auto", FIRST_GUESS).rows.sample(_PILOT_ROWS), seed
    )
    growth = Growth.for_table(len(block), block.X.shape[1], False)
    growth = growth._replace(rate=0.3, rounds=100, leaves=12)
    boosted = boost(block, len(data.mass), held_out, growth, seed)
    return held_out_precisions(block, held_out, boosted)[0]
