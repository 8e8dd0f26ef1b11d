"""A long table, with a row for each class of an item and its count as the weight, made wide.

Left long, an item's rows would look like so many noisy labels, and would inform each other across
folds.
"""

from dataclasses import replace

import numpy as np

from .._data.columns.table import Frame
from .._data.columns.values import as_text
from .._data.folds import group_codes
from .._data.rows import Block, Dataset, LocalRows
from .._typing import Array

# Of Pearson's statistic over its degrees of freedom, which is 1 or more for many votes.
_MOST_DISPERSION = 0.5


def _items(frame: Frame, block: Block) -> Array | None:
    """A number for each row, shared by equal features of one group. None if most rows are alone."""
    groups = block.extras.get("groups")
    items = np.zeros(len(block), np.intp) if groups is None else group_codes(groups, len(block))
    for at in range(frame.width):
        text = as_text(frame.values(at))
        items = np.unique(items * len(text.labels) + text.codes, return_inverse=True)[1]
        if 3 * items.max() >= 2 * len(block):
            return None
    return items


def _are_votes(repeats: Array) -> bool:
    """Whether an item's classes differ in their numbers of rows. A long table lists them alike."""
    listed = np.count_nonzero(repeats, axis=1, keepdims=True)
    even = repeats.sum(axis=1, keepdims=True) / listed
    pearson = (np.square(repeats - even) / even)[repeats > 0].sum()
    return bool(pearson > _MOST_DISPERSION * (listed - 1).sum())


def widened(data: Dataset, frame: Frame, weighting: str) -> Dataset:
    """If the table is long, each item's first row stands for it, and the others have no weight."""
    if data.kind != "labels" or data.whole is not None or not isinstance(data.rows, LocalRows):
        return data
    block, classes = data.rows.block, len(data.mass)
    if block.weights is None or (items := _items(frame, block)) is None:
        return data
    first = np.unique(items, return_index=True)[1]
    cells, size = items * classes + block.target, len(first) * classes
    repeats = np.bincount(cells, minlength=size).reshape(-1, classes)
    # Weights that are even within most items say how much the items matter, and are not counts.
    uneven = np.bincount(items, block.weights != block.weights[first][items])
    counted = (uneven > 0) & (np.count_nonzero(repeats, axis=1) > 1)
    if counted.mean() <= 0.5 or _are_votes(repeats):
        return data
    counts = np.bincount(cells, block.weights, size).reshape(-1, classes)
    totals, leads = counts.sum(axis=1), first[items] == np.arange(len(items))
    counts[totals == 0] = 1
    shares = counts / counts.sum(axis=1, keepdims=True)
    wide = replace(block, target=shares[items], weights=totals[items] * leads)
    if weighting == "rows" or (block.weights % 1).any():
        return replace(data.part(wide), kind="shares")
    extras = {**block.extras, "totals": totals[items]}
    wide = replace(wide, weights=np.sign(wide.full_weights()), extras=extras)
    return replace(data.part(wide), kind="counts")
