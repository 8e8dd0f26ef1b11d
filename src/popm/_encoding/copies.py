"""Rows that must share a fold: those of one group, copies of one row, and votes on one item."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from .._data.labels import factorize, read_labels
from .._data.target import check_lengths
from .._typing import Array, Table
from .terms import mix

# Where two rows' targets agree less often than this, as real shares do, equal rows are copies.
_CHANCE = 0.02
# So are repeats if this share of the repeated items are unanimous. Fresh votes agree far less.
_AGREEMENT = 0.9
# So few items, with so many rows each, are the cells of a design even if they are unanimous.
_FEW_ITEMS, _MANY_REPEATS = 12, 10
# Values hashed at a time, so that they stay in cache.
_CHUNK = 2**15


def group_codes(groups: Table, rows: int) -> Array:
    labels = read_labels(groups, "groups")
    check_lengths(rows, len(labels), "groups")
    return factorize(labels)[1]


def _hashed(values: Array) -> Array:
    """0 for a zero, so that a sparse matrix hashes as its dense form does."""
    zero = np.zeros(1, dtype=np.uint64)
    return mix(zero, values.astype(np.float64, copy=False)) - mix(zero, np.zeros(1))


def _row_hashes(X: Any) -> Array:
    odd = mix(np.zeros(1, dtype=np.uint64), np.arange(X.shape[1], dtype=np.float64)) | np.uint64(1)
    if issparse(X):
        return csr_array((_hashed(X.data), X.indices, X.indptr), X.shape) @ odd
    step = max(1, _CHUNK // X.shape[1])
    return np.concatenate([_hashed(X[at : at + step]) @ odd for at in range(0, len(X), step)])


def find_copies(X: Any, target: Array, used: Array, groups: Array | None = None) -> Array:
    """A number for each row, which it shares with its copies in the same group alone.

    Equal rows are copies, unless they can be fresh votes that happen to agree: where other `used`
    rows of equal features disagree. The numbers do not depend on the order of the rows.
    """
    features = _row_hashes(X)
    if groups is not None:
        features = mix(features, groups.astype(np.float64))
    targets = _row_hashes(target.reshape(len(target), -1).round(12))
    # The target leads, so that where it tells rows apart, X's units cannot change the folds.
    order = np.lexsort([features, targets])
    is_new = np.append(True, (np.diff(features[order]) | np.diff(targets[order])) != 0)
    places = np.empty_like(order)
    places[order] = is_new.cumsum() - 1
    if not _are_copies(features[used], targets[used]):
        places[order] = np.arange(len(order))
    return places


def _are_copies(features: Array, targets: Array) -> bool:
    if np.square(np.unique(targets, return_counts=True)[1] / len(targets)).sum() < _CHANCE:
        return True
    _, first, items = np.unique(features, return_index=True, return_inverse=True)
    sizes = np.bincount(items)
    if len(sizes) <= _FEW_ITEMS and len(features) >= _MANY_REPEATS * len(sizes):
        return False
    disputed = np.count_nonzero(np.bincount(items, targets != targets[first][items]))
    return bool(disputed <= (1 - _AGREEMENT) * np.count_nonzero(sizes > 1))


def join_items(X: Array, copies: Array, measured: Array, levels: int = 0) -> Array:
    """`copies`, or one number for all rows of equal features if those are votes on one item.

    They are if one of the `measured` columns tells most items apart, and no category of so many
    `levels` does. New rows will then be about new items. In a design's cells they will not.
    """
    _, first, items = np.unique(_row_hashes(X), return_index=True, return_inverse=True)
    if not max(_FEW_ITEMS, 2 * levels) < len(first) <= copies.max():
        return copies
    ordered = np.sort(X[np.ix_(first, measured)], axis=0)
    steps = np.count_nonzero(ordered[1:] > ordered[:-1], axis=0)
    return items if (2 * steps >= len(first)).any() else copies


def deal(units: Array, folds: int, rng: np.random.Generator) -> Array:
    """Each row's fold, with equal `units` together."""
    distinct, places = np.unique(units, return_inverse=True)
    return rng.permutation(len(distinct))[places] % folds
