"""Finds values, such as -9999 for "missing", that lie so far out as to hide a feature's variation.

A few rows point to the columns worth a look, so an ordinary table is not read again.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from ..._data.messages import doubt
from ..._data.rows import Block, Dataset, LocalRows, Rows
from ..._data.tables import column_name
from ..._typing import Array

# A standard deviation this many times that of the other rows leaves them 1% of the variance.
FLATTENS = 10.0
# Rows that give each column's quartiles, and the most columns that are then read in full.
_PROBED_ROWS, _MOST_SUSPECTS = 64, 16
# Quartiles are at most this many standard deviations apart, by Chebyshev's inequality.
_MOST_SPREAD = 4.0
# Far values lie beyond this many empty octaves of distance. Doses in steps of ten leave three.
_GAP = 4
_OCTAVES = 2100  # beyond any ratio of two floats
# More than this share of the rows is a second cluster, unless all of them hold one value.
_FEW, _MOST = 0.02, 0.4


class Outlier(NamedTuple):
    """One of `rows` far values, which make the standard deviation `ratio` times as large."""

    row: int
    column: int
    value: float
    rows: int
    ratio: float


def _values(X: Any, column: int) -> Array:
    return X[:, [column]].toarray()[:, 0] if issparse(X) else X[:, column].astype(np.float64)


def _octaves(values: Array, centre: float, spread: float) -> Array:
    return np.maximum(np.frexp(values - centre)[1] - np.frexp(spread)[1], 0) * (values != centre)


def _histogram(block: Block, column: int, centre: float, spread: float) -> tuple[Array, ...]:
    """By octave of distance: the rows, their weight, and their weighted squares."""
    kept = slice(None) if block.weights is None else block.weights > 0
    values, weights = _values(block.X, column)[kept], block.full_weights()[kept]
    octaves = _octaves(values, centre, spread)
    terms = None, weights, weights * (values - centre) ** 2
    return tuple(np.bincount(octaves, term, _OCTAVES) for term in terms)


def _beyond(block: Block, column: int, centre: float, spread: float, octave: int) -> Array:
    far = _octaves(_values(block.X, column), centre, spread) >= octave
    return (far & (block.full_weights() > 0)).astype(np.float64)


def _copies(block: Block, column: int, value: float) -> tuple[int]:
    return (int(((_values(block.X, column) == value) & (block.full_weights() > 0)).sum()),)


def _in_column(
    rows: Rows, column: int, centre: float, spread: float, scale: float
) -> Outlier | None:
    counts, weights, squares = rows.sum(_histogram, column, centre, spread)
    used = np.flatnonzero(counts)
    for octave in used[1:][np.diff(used) > _GAP]:
        count, near = int(counts[octave:].sum()), squares[:octave].sum() / weights[:octave].sum()
        if count > _MOST * rows.extent.rows or not near:
            continue
        one = rows.reweighted(_beyond, column, centre, spread, octave).sample(1)
        value, ratio = float(_values(one.X, column)[0]), float(near**-0.5 / scale)
        if count <= max(_FEW * rows.extent.rows, rows.sum(_copies, column, value)[0]):
            return Outlier(int(one.full_index()[0]), column, value, count, ratio)
    return None


def _probe(rows: Rows) -> tuple[Array, Array]:
    """A few rows' sorted values in the columns that are not nearly empty, and those columns."""
    if isinstance(rows, LocalRows) and rows.block.weights is None:
        # An odd step keeps clear of the commonest periods in the order of rows.
        X = rows.block.X[:: rows.extent.rows // _PROBED_ROWS | 1]
    else:
        X = rows.sample(_PROBED_ROWS).X
    if not issparse(X):
        return np.sort(X, axis=0), np.arange(X.shape[1])
    columns, filled = np.unique(X.indices, return_counts=True)
    columns = columns[filled > X.shape[0] // 8]
    return np.sort(X[:, columns].toarray(), axis=0), columns


def find_outlier(rows: Rows, scale: Array, least_ratio: float) -> Outlier | None:
    """`scale` holds each feature's inverse standard deviation."""
    probe, columns = _probe(rows)
    quarter, tail, scale = len(probe) // 4, len(probe) // 16, scale[columns]
    spread, narrow = probe[~quarter] - probe[quarter], _MOST_SPREAD / least_ratio
    if not np.count_nonzero(spread * scale < narrow):
        return None
    if not spread.all():
        middle = probe[len(probe) // 2]
        # Of a column that is mostly one value, the nearest others give the spread.
        distances = np.where(probe == middle, np.inf, abs(probe - middle))
        nearest = np.where(probe[~tail] > probe[tail], distances.min(axis=0), np.inf)
        spread = np.where(spread > 0, spread, nearest)
    with np.errstate(invalid="ignore"):
        size = spread * scale
    suspects = np.flatnonzero((size > 0) & (size < narrow))
    for at in suspects[size[suspects].argsort()][:_MOST_SUSPECTS]:
        centre = float(probe[len(probe) // 2, at])
        found = _in_column(rows, int(columns[at]), centre, float(spread[at]), float(scale[at]))
        if found and found.ratio >= least_ratio:
            return found
    return None


def warn_of_outlier(data: Dataset, scale: Array, least_ratio: float = FLATTENS) -> Outlier | None:
    """Name a far value that inflates a standard deviation `least_ratio` times, and return it."""
    found = find_outlier(data.rows, scale, least_ratio)
    if found:
        names = None if data.feature_names is None else list(data.feature_names)
        others = f", like {found.rows - 1:,} more," if found.rows > 1 else ""
        doubt(
            f"X has {found.value:.10g} in row {found.row}, {column_name(names, found.column)}. "
            f"This value{others} lies so far out that the fit can hardly tell the other rows' "
            "values apart. If it stands for a missing value, drop the row or impute the value; if "
            "it is real, clip the column or take its logarithm"
        )
    return found
