"""Splits of the tuning rows that keep groups, copies and the votes on one item together."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.model_selection import check_cv

from .._data.labels import factorize, read_labels
from .._data.parameters import NONE, Rule, integer
from .._data.rows import Block, Dataset, LocalRows
from .._typing import Array, Table
from .sample import comparable, distinct_rows, merged, tuning_rows, with_shares

# With fewer units there is nothing to validate on, and with up to `_LEAVE_ONE_OUT` each is a fold.
_FEWEST_UNITS, _LEAVE_ONE_OUT = 4, 10
# Five folds waste fewer rows and three take less time. From here on, time matters more.
_MANY_UNITS = 600
# Rows are votes in cells if repeats, and labels that disagree, each add this factor of rows.
_REPEATED = 1.25

CV = (
    NONE
    | integer(2)
    | Rule(
        "a splitter or a list of splits",
        lambda cv: not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable)),
    )
)


class Split(NamedTuple):
    """Numbers of tuning rows. `trained` marks, among all rows, a splitter's training side."""

    train: Array
    test: Array
    trained: Array | None = None


def _are_votes_in_cells(sample: Block, distinct: Block, items: Array) -> bool:
    """Whether rows are separate votes in the cells of a few factors.

    New rows then fall in the same cells, so leaving whole cells out would ask the wrong question,
    and would hide every interaction.
    """
    cells = items.max() + 1
    if len(sample) < _REPEATED * len(distinct) or len(distinct) < _REPEATED * cells:
        return False
    columns = distinct.X.T
    values = (column.toarray() for column in columns) if issparse(columns) else columns
    return all(len(np.unique(column)) <= cells / 2 for column in values)


def tuning_items(data: Dataset, size: int) -> tuple[Block, Array]:
    """Rows to tune on, with repeats as weights, and the number of the item that each is about.

    Labels with the same features are votes on one item.
    """
    sample = tuning_rows(data, size)
    if "groups" in sample.extras:
        codes = factorize(read_labels(sample.extras["groups"], "groups"))[1]
        sample = replace(sample, extras={**sample.extras, "groups": codes})
    block = merged(sample, len(data.mass))
    is_label = block.target.max(axis=1, keepdims=True) == 1
    keys = [comparable(block.X), np.where(is_label, 0, block.target.round(12))]
    keys += [block.extras[name] for name in ("groups", "units") if name in block.extras]
    items = distinct_rows(np.column_stack(keys))[1]
    if "groups" not in block.extras and _are_votes_in_cells(sample, block, items):
        return with_shares(sample, len(data.mass)), np.arange(len(sample))
    return block, items


def own_splits(block: Block, items: Array, folds: int | None, seed: int) -> list[Split]:
    """Random folds of groups, or else of items. None at all if there are too few of those."""
    grouped = "groups" in block.extras
    units = block.extras["groups"] if grouped else items
    count = int(units.max()) + 1
    if grouped and count < 2:
        raise ValueError("groups holds one group only, so none can be held out; leave it out")
    if folds is None:
        if count < _FEWEST_UNITS and not grouped:
            return []
        folds = count if count <= _LEAVE_ONE_OUT else 3 if count > _MANY_UNITS else 5
    if folds > count:
        what = "groups" if grouped else "distinct rows"
        raise ValueError(f"cv={folds} needs as many {what}, but there are {count}; lower cv")
    fold = np.random.default_rng(seed).permutation(count)[units] % folds
    return [Split(np.flatnonzero(fold != at), np.flatnonzero(fold == at)) for at in range(folds)]


def run_splitter(cv: Any, data: Dataset, X: Table, groups: Table) -> Iterator[list[Array]]:
    """For each split, how often each row is on its training side and on its test side."""
    if not isinstance(data.rows, LocalRows):
        raise TypeError("a splitter needs X in memory; leave cv=None for Dask input")
    block = data.rows.block
    labels = block.target if block.target.ndim == 1 else block.target.argmax(axis=1)
    for split in check_cv(cv).split(X, labels, groups):
        yield [np.bincount(np.arange(len(block))[rows], minlength=len(block)) for rows in split]


def no_split() -> ValueError:
    return ValueError("cv gave no split with weight on both sides; use another splitter")


def given_splits(block: Block, items: Array, counts: Iterable[list[Array]]) -> list[Split]:
    """A splitter's splits. Every row of an item goes where the item's first row does."""
    first = np.full(items.max() + 1, np.iinfo(np.intp).max)
    np.minimum.at(first, items, block.full_index())
    splits = [
        Split(np.flatnonzero(train[first[items]]), np.flatnonzero(test[first[items]]), train > 0)
        for train, test in counts
    ]
    splits = [split for split in splits if len(split.train) and len(split.test)]
    if not splits:
        raise no_split()
    # Screening takes the first, so those should be most like the final fit.
    return sorted(splits, key=lambda split: -len(split.train))
