"""The rows that tuning works on."""

from dataclasses import replace

import numpy as np

from .._data.rows import Block, Dataset
from .._data.target import as_shares
from .._typing import Array


def tuning_rows(data: Dataset, size: int) -> Block:
    """At most about `size` rows, with weights on the scale of the data's own.

    Since the loss is a sum, a penalty tuned on these rows then carries over to all of them.
    """
    block = data.rows.sample(size)
    if block.weights is None:
        return block
    return replace(block, weights=block.weights * len(block) / data.rows.extent.rows)


def distinct_rows(table: Array) -> tuple[Array, Array]:
    """One row number for each distinct row, in sorted order, and each row's place among them."""
    order = np.lexsort(table.T[::-1])
    ordered = table[order]
    is_first = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    places = np.empty(len(table), dtype=np.intp)
    places[order] = is_first.cumsum() - 1
    return order[is_first], places


def merged(block: Block, classes: int) -> Block:
    """Repeated rows as weights, in an order of their own, with labels as shares."""
    shares = as_shares(block.target, classes)
    first, places = distinct_rows(np.hstack([block.X, shares.round(12)]))
    X = np.ascontiguousarray(block.X[first], dtype=np.float64)
    return Block(X, shares[first], np.bincount(places, block.full_weights()))
