"""Weighted means and population standard deviations of features, with no copy of X."""

from collections.abc import Callable

import numpy as np

from .._data.rows import Block, LocalRows, Rows
from .._predictors.kernel import InputMap
from .._typing import Array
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
    with np.errstate(all="ignore"):
        for _ in range(2):
            offset, square = (total / rows.extent.weight for total in rows.sum(moments, mean))
            mean, variance = mean + offset, square - offset * offset
            if (square <= 1e3 * variance).all():  # otherwise the guess was far out
                break
    extreme = ~(square < 1e290) | ((square < 1e-290) & (offset != 0))
    if extreme.any():
        raise ValueError(
            f"X column {int(extreme.argmax())} is too large or too small to square; rescale it"
        )
    spread = np.sqrt(np.maximum(variance, 0))
    varies = spread > 4e-16 * abs(mean)  # less is rounding
    return InputMap(mean, varies / np.where(varies, spread, 1.0))


def identity(features: int) -> InputMap:
    return InputMap(np.zeros(features), np.ones(features))
