"""Finds values, such as -9999 for "missing", that lie so far out as to hide a feature's variation.

A few rows point to the columns worth a look, so an ordinary table is not read again.
"""

import re
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from ..._data.rows import Block, LocalRows, Rows
from ..._data.tables import column_name
from ..._typing import Array

# A standard deviation this many times that of the other rows leaves them 1% of the variance.
FLATTENS = 10.0
# At this many times, nothing is left of them, however the value came about.
_SWAMPS = 1e4
# Rows that give each column's quartiles, and the most columns that are then read in full.
_PROBED_ROWS, _MOST_SUSPECTS = 64, 16
# Quartiles are at most this many standard deviations apart, by Chebyshev's inequality.
_MOST_SPREAD = 4.0
# Far values lie beyond this many empty octaves of distance. Doses in steps of ten leave three.
_GAP = 4
_OCTAVES = 2100  # beyond any ratio of two floats
# More than this share of the rows is a second cluster, unless all of them hold one value.
_FEW, _MOST = 0.02, 0.4
# In fewer rows, the largest of skewed values may lie almost anywhere.
_FEWEST_ROWS = 30
# The usual codes for "missing". One is stray this many times the others' range away from them.
_CODE, _RANGES_AWAY = re.compile(r"-?(99|99+[7-9])(\.9+)?|-9"), 4
# A code that matters leaves the quartiles of a column closer than this many deviations.
_NARROWED = 0.9


class Outlier(NamedTuple):
    """One of the far values that make the standard deviation `ratio` times as large."""

    row: int
    column: int
    value: float
    ratio: float
    stray: bool  # too far out to be the tail of the other values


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
    return (int(_holds(block, column, value).sum()),)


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
            reach = used[used < octave][-1]
            stray = rows.extent.rows >= _FEWEST_ROWS and octave >= 3 * reach
            return Outlier(int(one.full_index()[0]), column, value, ratio, stray)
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


def _suspects(rows: Rows, scale: Array, narrow: float) -> list[tuple[int, float, float]]:
    """Columns whose quartiles are under `narrow` deviations apart, with their median and spread."""
    probe, columns = _probe(rows)
    quarter, tail, scale = len(probe) // 4, len(probe) // 16, scale[columns]
    spread, middle = probe[~quarter] - probe[quarter], probe[len(probe) // 2]
    if not np.count_nonzero(spread * scale < narrow):
        return []
    if not spread.all():
        # Of a column that is mostly one value, the nearest others give the spread.
        distances = np.where(probe == middle, np.inf, abs(probe - middle))
        nearest = np.where(probe[~tail] > probe[tail], distances.min(axis=0), np.inf)
        spread = np.where(spread > 0, spread, nearest)
    with np.errstate(invalid="ignore"):
        size = spread * scale
    suspects = np.flatnonzero((size > 0) & (size < narrow))
    suspects = suspects[size[suspects].argsort()][:_MOST_SUSPECTS]
    return [(int(columns[at]), float(middle[at]), float(spread[at])) for at in suspects]


def find_outlier(rows: Rows, scale: Array, least_ratio: float) -> Outlier | None:
    """`scale` holds each feature's inverse standard deviation."""
    for column, centre, spread in _suspects(rows, scale, _MOST_SPREAD / least_ratio):
        found = _in_column(rows, column, centre, spread, float(scale[column]))
        if found and found.ratio >= least_ratio:
            return found
    return None


def _ends(block: Block, column: int, low: float, high: float) -> tuple[list[float]]:
    """The least and the greatest value between `low` and `high`. Blocks add up to one list."""
    values = _values(block.X, column)
    if block.weights is not None or high < np.inf or low > -np.inf:
        values = values[(low < values) & (values < high) & (block.full_weights() > 0)]
    return ([values.min(), values.max()] if len(values) else [],)


def find_code(rows: Rows, column: int) -> float | None:
    """A value such as 999 or -99 that lies well apart from all others of its column."""
    codes: list[float] = []
    bounds = [-np.inf, np.inf]
    while ends := rows.sum(_ends, column, *bounds)[0]:
        low, high = min(ends), max(ends)
        if found := [v for v in (low, high) if _CODE.fullmatch(f"{v:.15g}") and len(codes) < 4]:
            codes += found
            bounds = [low if low in found else bounds[0], high if high in found else bounds[1]]
            continue
        reach = _RANGES_AWAY * (high - low) * max(_FEWEST_ROWS / rows.extent.rows, 1) ** 2
        apart = (c for c in codes if not low - reach <= c <= high + reach or c <= -99 < 0 <= low)
        return next(apart, None) if high > low else None
    return None


def _holds(block: Block, column: int, value: float) -> Array:
    return (_values(block.X, column) == value) * (block.full_weights() > 0) * 1.0


def find_stray(
    rows: Rows, scale: Array, least_ratio: float = FLATTENS
) -> tuple[int, int, float] | None:
    """The row, column and value of a code, or of a far value that is no honest tail."""
    narrow = _NARROWED if least_ratio <= FLATTENS else _MOST_SPREAD / least_ratio
    suspects = _suspects(rows, scale, narrow)
    # One column is read in full at little cost, as a formula's are.
    for column in [0] if rows.n_features == 1 else [column for column, _, _ in suspects]:
        if least_ratio <= FLATTENS and (code := find_code(rows, column)) is not None:
            return (
                int(rows.reweighted(_holds, column, code).sample(1).full_index()[0]),
                column,
                code,
            )
    for column, centre, spread in suspects:
        if spread * scale[column] < _MOST_SPREAD / least_ratio:
            found = _in_column(rows, column, centre, spread, float(scale[column]))
            if found and found.ratio >= least_ratio and (found.stray or found.ratio > _SWAMPS):
                return found.row, column, found.value
    return None


def far_value(where: str, value: float, remedy: str) -> ValueError:
    return ValueError(
        f"{where} has {value:.10g}, so far out that it hides the differences between other rows. "
        f"If it means missing, drop or fill it; if it is real, {remedy}"
    )


def check_far_values(
    rows: Rows, scale: Array, names: Array | None = None, least_ratio: float = FLATTENS
) -> None:
    """Refuse a stray value. With a larger `least_ratio`, any that inflates a deviation so much."""
    if found := find_stray(rows, scale, least_ratio):
        row, column, value = found
        remedy = "clip the column or take its logarithm"
        if least_ratio <= FLATTENS:
            remedy += ", or pass standardize=False to confirm"
        place = column_name(None if names is None else list(names), column)
        raise far_value(f"X row {row}, {place},", value, remedy)
