"""Finds values, such as -9999 for "missing", that lie so far out as to hide a feature's variation.

A few rows point to the columns worth a look, so an ordinary table is not read again.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from ..._data.rows import Block, LocalRows, Rows
from ..._data.tables import column_name
from ..._typing import Array

# A standard deviation this many times that of the other rows leaves them 1% of the variance.
FLATTENS = 10.0
# Rows that give each column's quartiles, and the most columns that are then read in full.
_PROBED_ROWS, _MOST_SUSPECTS = 64, 16
# A code that matters leaves a column's quartiles closer than this many standard deviations.
_NARROWED = 0.9
# The usual codes for "missing".
_CODE = re.compile(r"-?(99|99+[7-9])(\.9+)?|-9")
# A code lies so many times the other values' range away from them, and any other far value so many.
_CODE_AWAY, _FAR_AWAY = 4, 12
# The most distinct values that are tried as far ones.
_MOST_FAR = 4
# In fewer rows the largest of skewed values may lie far out, so a stray one must lie farther.
_MANY_ROWS = 120


class Outlier(NamedTuple):
    """With others like it, it makes the standard deviation about `ratio` times as large."""

    column: int
    value: float
    ratio: float
    stray: bool  # a code, or too far out to be the tail of the other values


def _values(X: Any, column: int) -> Array:
    return X[:, [column]].toarray()[:, 0] if issparse(X) else X[:, column].astype(np.float64)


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
    """Columns whose quartiles are under `narrow` deviations apart: each's median, and that gap."""
    probe, columns = _probe(rows)
    quarter, tail, scale = len(probe) // 4, len(probe) // 16, scale[columns]
    width, middle = probe[~quarter] - probe[quarter], probe[len(probe) // 2]
    if not np.count_nonzero(width * scale < narrow):
        return []
    if not width.all():
        # Of a column that is mostly one value, the nearest others give the width.
        distances = np.where(probe == middle, np.inf, abs(probe - middle))
        nearest = np.where(probe[~tail] > probe[tail], distances.min(axis=0), np.inf)
        width = np.where(width > 0, width, nearest)
    with np.errstate(invalid="ignore"):
        size = width * scale
    suspects = np.flatnonzero((size > 0) & (size < narrow))
    suspects = suspects[size[suspects].argsort()][:_MOST_SUSPECTS]
    return [(int(columns[at]), float(middle[at]), float(width[at])) for at in suspects]


def _ends(block: Block, column: int, far: list[float]) -> tuple[list[float]]:
    """The least and the greatest value that is not `far`. Blocks add up to one list."""
    values = _values(block.X, column)
    if far or block.weights is not None:
        values = values[~np.isin(values, far) & (block.full_weights() > 0)]
    return ([values.min(), values.max()] if len(values) else [],)


def _peel(rows: Rows, column: int, median: float, width: float, ratio: float) -> Outlier | None:
    """Take off the outermost values, until one is seen to lie apart from all that are left."""
    far: list[float] = []
    few = max(_MANY_ROWS / rows.extent.rows, 1)
    while len(set(ends := rows.sum(_ends, column, far)[0])) > 1:
        low, high = min(ends), max(ends)
        if far:
            value = far[-1]
            away = max(low - value, value - high) / (high - low)
            if _is_code(value) and (
                away > _CODE_AWAY * max(few / 4, 1) ** 2 or value <= -99 < 0 <= low
            ):
                return Outlier(column, value, ratio, True)
            if away > _FAR_AWAY and ratio >= FLATTENS:
                # The longer the tail of the rest, the farther its last value may honestly lie.
                stray = away > max(((high - low) / width) ** 2, _FAR_AWAY) * few**4
                return Outlier(column, value, ratio, stray)
        outer = [end for end in (low, high) if _is_code(end) or ratio >= FLATTENS]
        if not outer or len(far) == _MOST_FAR:
            break
        far.append(max(outer, key=lambda end: abs(end - median)))
    return None


def _is_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.15g}"))


def find_outliers(rows: Rows, scale: Array, narrow: float = _NARROWED) -> Iterator[Outlier]:
    """`scale` holds each feature's inverse standard deviation."""
    for column, median, width in _suspects(rows, scale, narrow):
        # The quartiles of a normal column are 1.35 standard deviations apart.
        if found := _peel(rows, column, median, width, 1.35 / (width * scale[column])):
            yield found


def _holds(block: Block, column: int, value: float) -> Array:
    return (_values(block.X, column) == value) * (block.full_weights() > 0) * 1.0


def find_stray(rows: Rows, scale: Array, least_ratio: float = 0) -> tuple[int, int, float] | None:
    """The row, column and value of a stray outlier. A lone column is always read in full."""
    for found in find_outliers(rows, scale, np.inf if rows.n_features == 1 else _NARROWED):
        if found.stray and found.ratio >= least_ratio:
            one = rows.reweighted(_holds, found.column, found.value).sample(1)
            return int(one.full_index()[0]), found.column, found.value
    return None


def far_value(where: str, value: float, remedy: str) -> ValueError:
    return ValueError(
        f"{where} has {value:.10g}, so far out that it hides the differences between other rows. "
        f"If it means missing, drop or fill it; if it is real, {remedy}"
    )


def check_far_values(
    rows: Rows, scale: Array, names: Array | None = None, least_ratio: float = 0
) -> None:
    """Refuse a stray value, if it inflates a standard deviation at least `least_ratio` times."""
    if found := find_stray(rows, scale, least_ratio):
        row, column, value = found
        remedy = "clip the column or take its logarithm"
        if not least_ratio:
            remedy += ", or pass standardize=False to confirm"
        place = column_name(None if names is None else list(names), column)
        raise far_value(f"X row {row}, {place},", value, remedy)
