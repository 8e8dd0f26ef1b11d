"""The rows that tuning works on."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import issparse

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


def comparable(X: Any) -> Array:
    """A dense table whose rows are equal where those of X are."""
    if not issparse(X):
        return X
    rows = (slice(*ends) for ends in pairwise(X.indptr))
    keys = np.array([X.indices[row].tobytes() + X.data[row].tobytes() for row in rows], object)
    return np.unique(keys, return_inverse=True)[1][:, None]


def with_shares(block: Block, classes: int) -> Block:
    """Rows in float64, with labels as shares."""
    X = block.X if issparse(block.X) else np.ascontiguousarray(block.X, dtype=np.float64)
    return replace(block, X=X, target=as_shares(block.target, classes), index=block.full_index())


def merged(block: Block, classes: int) -> Block:
    """Repeated rows as weights, in an order of their own. `index` is that of the first copy."""
    block = with_shares(block, classes)
    first, places = distinct_rows(
        np.column_stack([comparable(block.X), block.target.round(12), *block.extras.values()])
    )
    weights = np.bincount(places, block.full_weights())
    return replace(block.take(first), weights=weights, index=block.full_index()[first])
