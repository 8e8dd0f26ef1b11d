"""Keeps thresholds in order on the fitted rows, as nominal effects do not by themselves.

A class with a negative width lends its share to the others, so the "likelihood" can exceed the
saturated model's. Each row's width of each class is a linear constraint on the parameters.
"""

import numpy as np

from .._backend.native import core
from .._data.tables import for_core
from .._solvers.hessian import Coordinates
from .._typing import Array
from .cuts import CutModel

# The least width of a class on the latent scale. It is above rounding, and no figure shows it.
_MARGIN = 1e-7
# A class that is narrower than this at the maximum has been closed.
_CLOSED = 1e-5


def widths(model: CutModel, point: Array) -> Array:
    """Of the inner classes, (n, K - 2)."""
    return np.diff(model.thresholds(point))


def _to_widths(model: CutModel, size: int) -> Array:
    """From a point to each inner class's width at the origin, and the nominal effects on it."""
    steps, columns = np.diff(model.basis, axis=0), np.eye(1 + model.nominal.shape[1])
    matrix = np.einsum("kt,ij->kijt", steps, columns).reshape(-1, model.slices.thresholds.stop)
    return np.pad(matrix, ((0, 0), (0, size - matrix.shape[1])))


def boundary(model: CutModel, point: Array) -> Array:
    """A row of derivatives for each width that the data have closed."""
    found = [np.zeros((0, len(point)))]
    blocks = np.split(_to_widths(model, len(point)), len(model.basis) - 1)
    for block, width in zip(blocks, abs(widths(model, point)).T, strict=True):
        rows = np.unique(model.nominal[width < _CLOSED], axis=0)
        found.append(block[0] + rows @ block[1:])
    return np.vstack(found)


def newton_step(
    model: CutModel, point: Array, free: Array, gradient: Array, coordinates: Coordinates
) -> Array:
    """The best step of the `free` parameters that keeps the order; NaN if rounding prevents it."""

    def solve(values: Array) -> Array:
        return coordinates.step(coordinates.pull_back(values, 1.0), 1.0, np.zeros(len(values)))

    to_widths = _to_widths(model, len(point))
    room = to_widths @ point
    room[:: 1 + model.nominal.shape[1]] -= _MARGIN
    moves = np.array([solve(row) for row in [-gradient, *to_widths[:, free]]])
    moves = np.hstack([moves, moves @ to_widths[:, free].T])
    start = np.append(point[free], room)
    step = core.ordered_step(for_core(model.nominal), moves[1:], start, moves[0])
    return gradient + np.nan if step is None else step[: len(gradient)]
