"""scikit-learn's random forest, fitted to cumulative shares."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from .._backend.memory import require_memory
from .._backend.native import threads
from .._data.parameters import NONE, POSITIVE, Rule, integer, one_of, random_generator
from .._data.rows import Block, Dataset, LocalRows
from .._data.target import as_shares
from .._estimators.base import MembershipEstimator
from .._predictors.heads import cumulate
from .._typing import Array

_SMALL_TABLE = 4096
_GRID = 2.0**-32  # shares that differ by rounding alone must not break ties between splits


def _ranks(X: Array, levels: tuple[Array, ...]) -> Array:
    """Each value's place among its feature's training values, interpolated.

    Trees work in float32 and take values within 1e-7 for equal. Places survive both.
    """
    places = np.empty(X.shape, dtype=np.float32)
    for column, known in enumerate(levels):
        places[:, column] = np.interp(X[:, column], known, np.arange(len(known)))
    return places


@dataclass(frozen=True)
class ForestModel:
    levels: tuple[Array, ...]
    forest: RandomForestRegressor

    def shares(self, X: Array) -> Array:
        curves = np.empty((len(X), self.forest.n_outputs_))
        if len(X):
            curves = self.forest.predict(_ranks(X, self.levels)).reshape(curves.shape)
        # Means of valid curves are valid, but for rounding.
        return np.diff(np.sort(curves.clip(0, 1)), prepend=0, append=1)


def _canonical(block: Block, classes: int) -> tuple[Array, Array, Array | None]:
    """Features, cumulative shares and weights, in a form that depends on no row order or repeat.

    Equal rows are merged. In a small table a heavy row is then split up again, since scikit-learn
    counts rows, not weight, for its resamples and leaves.
    """
    curves = np.rint(cumulate(as_shares(block.target, classes))[:, :-1] / _GRID) * _GRID
    weights = block.full_weights()
    table = np.hstack([block.X, curves])[weights > 0]
    table, merged = np.unique(table, axis=0, return_inverse=True)
    weights = np.bincount(merged.ravel(), weights[weights > 0])
    copies = weights.clip(1, max(_SMALL_TABLE // len(table), 1)).astype(np.intp)
    weights = (weights / copies).repeat(copies)
    X, curves = np.hsplit(table.repeat(copies, axis=0), [block.X.shape[1]])
    return X, curves, None if (weights == weights[0]).all() else weights / weights.mean()


class MembershipForest(MembershipEstimator):
    """A random forest whose trees predict all cumulative shares at once.

    The trees see the ranks of each feature, so its scale and offset do not matter. It cannot be
    fitted on Dask.

    Parameters
    ----------
    n_estimators : int, default=200
    min_samples_leaf : int, default=5
    max_features : int, float, "sqrt", "log2" or None, default=0.5
    max_depth : int, optional
        All four as for scikit-learn's ``RandomForestRegressor``.
    random_state : int or generator, optional
    classes, n_threads
        As for `popm.ProportionalOdds`.

    Attributes
    ----------
    classes_ : array of shape (K,)
    feature_importances_ : array of shape (features,)

    Examples
    --------
    >>> from popm.baselines import MembershipForest
    >>> X, y = [[x] for x in range(30)], [1] * 10 + [3] * 10 + [2] * 10
    >>> MembershipForest(n_estimators=20, random_state=0).fit(X, y).predict_class([[2], [15], [28]])
    array([1, 3, 2])
    """

    n_estimators: int = 200
    min_samples_leaf: int = 5
    max_features: int | float | str | None = 0.5
    max_depth: int | None = None
    random_state: Any = None
    n_threads: int | None = None
    _rules: ClassVar[dict[str, Rule]] = {
        "n_estimators": integer(1),
        "min_samples_leaf": integer(1),
        "max_features": integer(1)
        | Rule("a fraction above 0 and up to 1", lambda v: POSITIVE.holds(v) and v <= 1)
        | one_of("sqrt", "log2")
        | NONE,
        "max_depth": NONE | integer(1),
    }

    def _check_memory(self, rows: int, classes: int) -> None:
        leaves = min(0.6 * rows / self.min_samples_leaf, 2.0 ** min(self.max_depth or 60, 60))
        node_bytes = 64 + 8 * (classes - 1)
        require_memory(
            self.n_estimators * 2 * leaves * node_bytes,
            f"a forest of {self.n_estimators:,} trees on {rows:,} rows",
            "lower n_estimators or raise min_samples_leaf",
        )

    def _fit(self, data: Dataset) -> dict[str, Any]:
        if not isinstance(data.rows, LocalRows):
            raise TypeError(
                "X is a Dask collection, but MembershipForest needs it in memory; use X.compute()"
            )
        X, curves, weights = _canonical(data.rows.block, len(data.mass))
        self._check_memory(len(X), len(data.mass))
        levels = tuple(np.unique(column) for column in X.T)
        seed = self.random_state
        if not (isinstance(seed, Integral) and int(seed) < 2**32):
            seed = int(random_generator(seed).integers(2**32))
        forest = RandomForestRegressor(
            n_estimators=self.n_estimators,
            min_samples_leaf=self.min_samples_leaf,
            max_features=self.max_features,
            max_depth=self.max_depth,
            random_state=seed,
            n_jobs=threads() if len(X) > 1000 else 1,  # small trees hold the GIL most of the time
        )
        forest.fit(_ranks(X, levels), curves[:, 0] if curves.shape[1] == 1 else curves, weights)
        forest.n_jobs = 1  # threads would add the trees up in a different order each time
        return {"_model": ForestModel(levels, forest)}

    @property
    def feature_importances_(self) -> Array:
        return self._fitted()[0].forest.feature_importances_
