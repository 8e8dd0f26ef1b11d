"""Weighted means and population standard deviations of features, with no copy of X."""

from collections.abc import Callable

import numpy as np

from ..._backend.native import core
from ..._data.rows import Block, LocalRows, Rows
from ..._predictors.kernel import InputMap
from ..._typing import Array
from . import dense

Moments = Callable[[Block, Array], tuple[Array, ...]]


def _first_guess(rows: Rows) -> Array:
    """A row with weight. Measured from it, a constant column is exactly 0."""
    if isinstance(rows, LocalRows) and rows.block.weights is None:
        row = rows.block.X[:1]
    else:
        row = rows.sample(1).X
    return np.array(row[0] if isinstance(row, np.ndarray) else row.T @ np.ones(1), np.float64)


def standardizer(rows: Rows, moments: Moments = dense.moments) -> InputMap:
    """The map to mean 0 and variance 1. A constant feature gets scale 0, so it is ignored."""
    mean = _first_guess(rows)
    for _ in range(2):
        first, second = rows.sum(moments, mean)
        mean, scale, settled, extreme = core.standardise(mean, first, second, rows.extent.weight)
        if settled:
            break
    if extreme >= 0:
        raise ValueError(f"X column {extreme} is too large or too small to square; rescale it")
    return InputMap(mean, scale)


def identity(features: int) -> InputMap:
    return InputMap(np.zeros(features), np.ones(features))
