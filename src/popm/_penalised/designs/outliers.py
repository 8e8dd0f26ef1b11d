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
# The quartiles of a normal column are this many standard deviations apart.
_QUARTILES = 1.35
# Rows that give each column's quartiles, and the most columns that are then read in full.
_PROBED_ROWS, _MOST_SUSPECTS = 64, 16
# A code that matters leaves a column's quartiles closer than this many standard deviations.
_NARROWED = 0.9
# The usual codes for "missing".
_CODE, _LEAST_CODE = re.compile(r"-?(99|99+[7-9])(\.9+)?|-9"), 9
# The least distance of a code, and of any other far value, in ranges of the other values.
_CODE_AWAY, _FAR_AWAY = 4, 12
# The most distinct values that are tried as far ones.
_MOST_FAR = 4
# In fewer rows off the median, skewed values may hide their tail, so a stray one must lie farther.
_MANY_ROWS = 120


class Outlier(NamedTuple):
    """With others like it, it makes the standard deviation about `ratio` times as large."""

    column: int
    value: float
    ratio: float
    stray: bool  # a code, or too far out to be the tail of the other values


def _values(X: Any, column: int) -> Array:
    return X[:, [column]].toarray()[:, 0] if issparse(X) else X[:, column].astype(np.float64)


def _suspects(rows: Rows, scale: Array, narrow: float) -> list[tuple[int, float, float]]:
    """Columns whose quartiles are under `narrow` deviations apart: each's median, and that gap."""
    if isinstance(rows, LocalRows) and rows.block.weights is None:
        # An odd step keeps clear of the commonest periods in the order of rows.
        probe = rows.block.X[:: rows.extent.rows // _PROBED_ROWS | 1]
    else:
        probe = rows.sample(_PROBED_ROWS).X
    columns = np.arange(rows.n_features)
    if not isinstance(probe, np.ndarray):  # sparse, so leave out the columns that are nearly empty
        columns = np.flatnonzero(np.bincount(probe.indices) > probe.shape[0] // 8)
        probe, scale = probe[:, columns].toarray(), scale[columns]
    probe, quarter, tail = np.sort(probe, axis=0), len(probe) // 4, len(probe) // 16
    width, middle = probe[~quarter] - probe[quarter], probe[len(probe) // 2]
    if len(probe) == rows.extent.rows and abs(probe).max(initial=0) < _LEAST_CODE:
        narrow = min(narrow, _QUARTILES / FLATTENS)
    if not np.count_nonzero(width * scale < narrow):
        return []
    # Of a column that is mostly one value, the nearest others give the width.
    nearest = np.where(probe == middle, np.inf, abs(probe - middle)).min(axis=0)
    width = np.where((width == 0) & (probe[~tail] > probe[tail]), nearest, width)
    size = width * scale
    suspects = [at for at in size.argsort() if 0 < size[at] < narrow][:_MOST_SUSPECTS]
    return [(int(columns[at]), float(middle[at]), float(width[at])) for at in suspects]


def _ends(block: Block, column: int, far: list[float], median: float) -> tuple[list[float], Any]:
    """Of the values that are not `far`: the least and greatest, and how many are off the median."""
    values = _values(block.X, column)
    if far or block.weights is not None:
        values = values[~np.isin(values, far) & (block.full_weights() > 0)]
    return [values.min(), values.max()] if len(values) else [], np.count_nonzero(values != median)


def _peel(rows: Rows, column: int, median: float, width: float, ratio: float) -> Outlier | None:
    """Take off the outermost values, until one is seen to lie apart from all that are left."""
    far, others = list[float](), 0
    for _ in range(_MOST_FAR + 1):
        before, (ends, others) = others, rows.sum(_ends, column, far, median)
        low, high = min(ends), max(ends)
        if low == high:
            break
        if far:
            value = far[-1]
            away = max(low - value, value - high) / (high - low)
            # The longer the tail of the rest, the farther its last value may honestly lie.
            tail, few = max((high - low) / width, 2), max(_MANY_ROWS / others, 1)
            is_apart = away > max(tail, _CODE_AWAY) * max(few / 4, 1) ** 2
            if _is_code(value) and (is_apart or value <= -99 < 0 <= low):
                return Outlier(column, value, ratio, True)
            if away > _FAR_AWAY and ratio >= FLATTENS:
                repeats = before - others  # a value that many rows have may be a cluster's
                return Outlier(column, value, ratio, away > 2 * tail**3 * few**4 * repeats)
        if not (outer := [end for end in (low, high) if _is_code(end) or ratio >= FLATTENS]):
            break
        far.append(max(outer, key=lambda end: abs(end - median)))
    return None


def _is_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.15g}"))


def find_outliers(rows: Rows, scale: Array, narrow: float = _NARROWED) -> Iterator[Outlier]:
    """`scale` holds each feature's inverse standard deviation."""
    for column, median, width in _suspects(rows, scale, narrow):
        if found := _peel(rows, column, median, width, _QUARTILES / (width * scale[column])):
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
