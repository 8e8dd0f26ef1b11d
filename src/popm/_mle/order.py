"""Keeps thresholds in order on the fitted rows, as nominal effects do not by themselves.

A class with a negative width lends its share to the others, so the "likelihood" can exceed the
saturated model's. Each row's width of each class is a linear constraint on the parameters.
"""

import numpy as np
from scipy.optimize import nnls

from .._solvers.hessian import Coordinates
from .._typing import Array
from .cuts import CutModel

# The least width of a class on the latent scale. It is above rounding, and no figure shows it.
_MARGIN = 1e-9
# A step that no set of this many constraints for each parameter settles is lost to rounding.
_MOST_ROUNDS = 10


def widths(model: CutModel, point: Array) -> Array:
    """Of the inner classes, (n, K - 2)."""
    return np.diff(model.thresholds(point))


def holds(model: CutModel, point: Array) -> bool:
    return bool((widths(model, point) >= 0).all())


def restored(model: CutModel, point: Array) -> Array:
    """The point, without its nominal effects if they make thresholds cross."""
    if holds(model, point):
        return point
    point = point.copy()
    point[model.basis.shape[1] : model.slices.thresholds.stop] = 0.0
    return point


def _slopes(model: CutModel, rows: Array, classes: Array, size: int) -> Array:
    """The derivatives of these rows' widths of these inner classes, by `size` parameters."""
    columns = np.column_stack([np.ones(len(rows)), model.nominal[rows]])
    slopes = np.zeros((len(rows), size))
    products = columns[:, :, None] * np.diff(model.basis, axis=0)[classes, None]
    slopes[:, model.slices.thresholds] = products.reshape(len(rows), model.slices.thresholds.stop)
    return slopes


def boundary(model: CutModel, point: Array) -> Array:
    """A row of derivatives for each width that the data have closed."""
    closed = np.nonzero(abs(widths(model, point) - _MARGIN) < _MARGIN)
    return np.unique(_slopes(model, closed[0], closed[1], len(point)), axis=0)


def newton_step(
    model: CutModel, point: Array, free: Array, gradient: Array, coordinates: Coordinates
) -> tuple[Array, float]:
    """The best step of the `free` parameters that keeps the order, and its length in errors.

    In whitened coordinates that is Lawson and Hanson's least distance problem. The most violated
    constraint of each class joins it in turn, so that most rows never do.
    """
    move = descent = -coordinates.pull_back(gradient, 1.0)
    system, zero = np.zeros((0, len(move) + 1)), np.zeros(len(move))
    for _ in range(_MOST_ROUNDS * len(point)):
        step, trial = coordinates.step(move, 1.0, zero), point.copy()
        trial[free] += step
        found = widths(model, trial)
        classes = np.flatnonzero(found.min(axis=0) < _MARGIN / 2)
        if not classes.size:
            return step, float(np.linalg.norm(move))
        for slope in _slopes(model, found.argmin(axis=0)[classes], classes, len(point)):
            normal = coordinates.pull_back(slope[free], 1.0)
            needed = _MARGIN - slope @ point - normal @ descent
            system = np.vstack([system, np.append(normal, needed) / np.linalg.norm(normal)])
        # The solution keeps its digits only if it is not much longer than 1.
        unit = np.append(np.ones(len(move)), max(system[:, -1].max(), 1e-300))
        scaled = (system / unit).T
        residual = scaled @ nnls(scaled, np.append(zero, 1.0), maxiter=100 * len(system))[0]
        move = descent + unit[-1] * residual[:-1] / (1 - residual[-1])
    return zero, np.nan
