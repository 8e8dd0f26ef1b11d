"""Which rows must share a fold: those of one group, copies of one row, and votes on one item.

Such rows are a unit. Rows are numbered by their contents, so that folds depend neither on their
order nor on the scale of a feature.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from .._backend.native import core
from .._backend.side_by_side import side_by_side
from .._typing import Array, Table
from .labels import factorize, read_labels
from .rows import Block
from .target import check_lengths

# Where two rows' targets agree less often than this, as real shares do, equal rows are copies.
_CHANCE = 0.02
# So are repeats if this share of the repeated items are unanimous. Fresh votes agree far less.
_AGREEMENT = 0.9
# So few items, with so many rows each, are the cells of a design even if they are unanimous.
_FEW_ITEMS, _MANY_REPEATS = 12, 10
# A long table has at least this many different pairs of cell and label for each row.
_SINGLE_CELLS = 0.6
# Values read at a time, so that they stay in cache.
_CHUNK = 2**17


def group_codes(groups: Table, rows: int) -> Array:
    labels = read_labels(groups, "groups")
    check_lengths(rows, len(labels), "groups")
    return factorize(labels)[1]


def _row_sums(X: Any, function: Callable[[Array], Array], factors: Array) -> Array:
    """``function(X) @ factors``, the same for equal rows. `function` must keep 0 at 0."""
    if issparse(X):
        return csr_array((function(X.data), X.indices, X.indptr), X.shape) @ factors
    step = max(1, _CHUNK // X.shape[1])
    chunks = (X[at : at + step] for at in range(0, len(X), step))
    sums = side_by_side(
        lambda chunk: np.einsum("ij,j->i", function(chunk), factors), chunks, len(X)
    )
    return np.concatenate(sums)


def _hashes(values: Array) -> Array:
    """64 bits for each value, and 0 for 0. Equal floats hash alike, and so do NaNs."""
    flat = np.ascontiguousarray(values.T, np.float64).reshape(1, -1)
    return core.row_keys(flat, 1).reshape(values.T.shape).T - np.uint64(1)


def _row_hashes(X: Any) -> Array:
    """A sparse matrix hashes as its dense form does."""
    return _row_sums(X, _hashes, (_hashes(np.arange(X.shape[1])) + np.uint64(1)) | np.uint64(1))


def _positions(X: Any) -> Array:
    """The rows along one line, in an order that no change of a feature's scale or origin alters."""
    if issparse(X):
        ranges = np.ravel((X.max(axis=0) - X.min(axis=0)).toarray())
    else:
        with np.errstate(invalid="ignore", over="ignore"):  # infinite values give no range
            ranges = np.fmax.reduce(X, axis=0) - np.fmin.reduce(X, axis=0)
    direction = np.random.default_rng(0).random(X.shape[1])
    factors = direction / np.where(ranges > 1e-300, ranges, np.inf)
    return _row_sums(X, lambda values: np.where(np.isfinite(values), values, 0.0), factors)


def find_copies(X: Any, target: Array, used: Array, keys: Array | None = None) -> Array:
    """A number for each row, which it shares only with its copies that have the same `keys`.

    Equal rows are copies, unless they can be fresh votes that happen to agree: where other `used`
    rows of equal features disagree.
    """
    features = _row_hashes(X)
    if keys is not None:
        features ^= _row_hashes(keys.reshape(len(keys), -1) + 0.5)
    if target.ndim == 2 and (target.max(axis=1) == 1).all():
        target = target.argmax(axis=1)
    targets = _row_hashes(target.reshape(len(target), -1).round(12))
    order = np.lexsort([features, _positions(X), targets])
    is_new = np.append(True, (np.diff(features[order]) | np.diff(targets[order])) != 0)
    if not (is_new.all() or _are_copies(features[used], targets[used])):
        is_new[:] = True
    places = np.empty_like(order)
    places[order] = is_new.cumsum() - 1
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


def join_items(block: Block, copies: Array, measured: Any = slice(None), levels: int = 0) -> Array:
    """`copies`, or one number for all rows of equal features if those are votes on one item.

    They are if one of the `measured` columns tells most items apart, and no category of so many
    `levels` does. New rows will then be about new items. In a design's cells they will not.
    But where no cell has a label twice, its rows are the classes of one row of counts. With those
    counts as weights, some cells may hold two such rows.
    """
    _, first, items = np.unique(_row_hashes(block.X), return_index=True, return_inverse=True)
    if block.target.ndim == 1 and 1 < len(first) < len(items):
        pairs = len(np.unique(items + len(first) * block.target.astype(int)))
        are_counted = np.ptp(block.full_weights()) > 0 and len(items) >= 2 * len(first)
        if pairs >= (_SINGLE_CELLS if are_counted else 1) * len(items):
            return items
    if not max(_FEW_ITEMS, 2 * levels) < len(first) <= copies.max():
        return copies
    values = block.X[:, measured][first]
    if issparse(values):  # a column that is mostly 0 tells few items apart
        filled = np.bincount(values.indices, minlength=values.shape[1])
        values = values[:, 2 * filled >= len(first)].toarray()
    ordered = np.sort(values, axis=0)
    steps = np.count_nonzero(ordered[1:] > ordered[:-1], axis=0)
    return items if (2 * steps >= len(first)).any() else copies


def copies_and_units(block: Block) -> tuple[Array, Array]:
    """Each row's number among the distinct rows, and its unit.

    The block's extras may give the "units", as an encoder found them, or the user's "groups".
    """
    units = block.extras.get("units")
    if units is None and "groups" in block.extras:
        units = group_codes(block.extras["groups"], len(block))
    keys = [key for key in (units, block.extras.get("totals")) if key is not None]
    used = block.full_weights() > 0
    copies = find_copies(block.X, block.target, used, np.column_stack(keys) if keys else None)
    units = join_items(block, copies) if units is None else units
    units = np.unique(units, return_inverse=True)[1]
    lowest = np.full(len(block), len(block))
    np.minimum.at(lowest, units, copies)
    return copies, lowest[units]


def deal(units: Array, folds: int, rng: np.random.Generator) -> Array:
    """Each row's fold, at random, with equal `units` together."""
    distinct, places = np.unique(units, return_inverse=True)
    return rng.permutation(len(distinct))[places] % folds
