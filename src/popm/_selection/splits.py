"""The rows that tuning works on, and what `cv` makes of them."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from .._data.folds import copies_and_units, deal
from .._data.frames import is_lazy
from .._data.parameters import NONE, Rule, integer
from .._data.rows import Block, Dataset, LocalRows
from .._typing import Array, Table
from .sample import sample_rows

_SPLITTER = Rule(
    "a splitter or a list of splits",
    lambda cv: not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable)),
)
CV = NONE | integer(2) | _SPLITTER


class Split(NamedTuple):
    """Numbers of tuning rows. `trained` and `tested` mark a splitter's sides among all rows."""

    train: Array
    test: Array
    trained: Array | None = None
    tested: Array | None = None


def tuning_rows(data: Dataset, size: int) -> Block:
    """A sample with copies as weights, in an order of its own, and its "units" from 0 up."""
    block = sample_rows(data, size)
    copies, units = copies_and_units(block)
    first = np.unique(copies, return_index=True)[1]
    distinct, units = block.take(first), np.unique(units[first], return_inverse=True)[1]
    weights, extras = np.bincount(copies, block.weights), {**distinct.extras, "units": units}
    return Block(distinct.X, distinct.target, 1.0 * weights, block.full_index()[first], extras)


def count_units(rows: Block) -> int:
    return int(rows.extras["units"].max()) + 1


def make_splits(
    cv: Any, data: Dataset, rows: Block, seed: int, folds: int = 5, X: Table = None
) -> list[Split]:
    """Splits of the tuning `rows`. None stands for so many `folds`, or one for each unit if fewer.

    A splitter is shown `X`, where the user's table is not that of `data`.
    """
    if not (cv is None or isinstance(cv, Integral)):
        return _run_splitter(cv, data, rows, X)
    count, what = count_units(rows), "groups" if "groups" in rows.extras else "distinct rows"
    if count < 2:
        raise ValueError(f"cross-validation needs at least 2 {what}, but there is 1")
    if cv is not None and int(cv) > count:
        raise ValueError(f"cv={cv} needs as many {what}, but there are {count}; lower cv")
    fold = deal(rows.extras["units"], int(cv or folds), np.random.default_rng(seed))
    return [Split(np.flatnonzero(fold != at), np.flatnonzero(fold == at)) for at in np.unique(fold)]


def _run_splitter(cv: Any, data: Dataset, rows: Block, X: Table) -> list[Split]:
    """Copies go where the first of them does, and so do single votes on one item."""
    if not isinstance(data.rows, LocalRows) or is_lazy(X):
        raise TypeError("a splitter needs X in memory; give cv a number of folds for Dask input")
    block, splits = data.rows.block, []
    labels = block.target if block.target.ndim == 1 else block.target.argmax(axis=1)
    leaders = rows.full_index()
    if data.kind == "labels" and "groups" not in rows.extras:
        firsts = np.full(count_units(rows), len(block))
        np.minimum.at(firsts, rows.extras["units"], leaders)
        leaders = firsts[rows.extras["units"]]
    for split in check_cv(cv).split(
        block.X if X is None else X, labels, block.extras.get("groups")
    ):
        times = [np.bincount(block.full_index()[side], minlength=len(block)) for side in split]
        train, test = (np.repeat(np.arange(len(rows)), each[leaders]) for each in times)
        if len(train) and len(test):
            splits.append(Split(train, test, times[0] > 0, times[1] > 0))
    if not splits:
        raise ValueError("cv gave no split with weight on both sides; use another splitter")
    return splits
