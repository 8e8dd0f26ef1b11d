"""Ridge regression on a sparse matrix, cross-fitted, with its penalty chosen on the held-out rows.

All folds and penalties share each product with the matrix: the dual systems are solved by the
multi-shift conjugate gradients of Jegerlehner (1996, arXiv:hep-lat/9612014).
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._backend.native import core, threads
from .._typing import Array

# With the fit of all rows, these fill the eight lanes of the native product.
FOLDS = 7
# For rows of length about 1, and weights of mean 1.
_PENALTIES = 2.0 ** np.arange(-1, 7)
# Of the first residual. Predictions settle long before the coefficients do.
_TOLERANCE, _MOST_STEPS = 0.03, 50


class RidgeFit(NamedTuple):
    """`held_out` has each row's predictions from the other folds."""

    coef: Array
    held_out: Array


def fit_ridge(X: csr_array, Y: Array, weights: Array, folds: Array) -> RidgeFit:
    """Y is centred. The rows of X are centred too, so that the intercept is free."""
    (rows, width), systems = Y.shape, FOLDS + 1
    starts, roots = X.indptr.astype(np.uint64), np.sqrt(weights * (folds != np.c_[:systems]))
    roots = np.tile(roots.T, width).astype(np.float32)
    mean = X.T @ (weights / weights.sum()).astype(np.float32)
    along, square = (X @ mean)[:, None], mean @ mean

    def kernel_times(v: Array) -> Array:
        v = roots * v
        image = core.sparse_gram_times(X.data, X.indices, starts, X.shape[1], v, threads())
        return image - (along - square) * v.sum(axis=0) - along.T @ v

    # Each row needs one system for its held-out prediction, and the last for the coefficients.
    own, last = folds[:, None] + systems * np.arange(width), systems * np.arange(width) + FOLDS
    shifts = (_PENALTIES - _PENALTIES[0])[:, None]
    residual = roots * np.repeat(Y, systems, axis=1).astype(np.float32)
    size = np.einsum("ij,ij->j", residual, residual, dtype=np.float64)
    goal, image = _TOLERANCE**2 * size, np.zeros_like(residual)
    step, kept = np.ones(len(size)), np.zeros(len(size))
    scale = before = np.ones((len(shifts), len(size)))
    # For each penalty: the dual coefficients and held-out predictions, and their directions.
    found, directions = np.zeros((2, len(shifts), rows, 2 * width), dtype=np.float32)
    lanes = np.hstack([np.tile(last, (rows, 1)), own])
    direction, shifted_kept = np.zeros_like(residual), np.zeros_like(scale)
    for _ in range(_MOST_STEPS):
        product = kernel_times(residual)
        direction = residual + kept.astype(np.float32) * direction
        image = roots * product + np.float32(_PENALTIES[0]) * residual + kept.astype("f") * image
        tracked = np.hstack([residual[:, last], np.take_along_axis(product, own, axis=1)])
        directions *= shifted_kept.astype(np.float32)[:, lanes]
        directions += scale.astype(np.float32)[:, lanes] * tracked
        curvature = np.einsum("ij,ij->j", direction, image, dtype=np.float64)
        previous, step = step, (size + 1e-300) / (curvature + 1e-300)
        divisor = step * kept * (before - scale) + before * previous * (1 + shifts * step)
        ratio = before * previous / (divisor + 1e-300)
        found += (step * ratio).astype(np.float32)[:, lanes] * directions
        residual = residual - step.astype(np.float32) * image
        last_size, size = size, np.einsum("ij,ij->j", residual, residual, dtype=np.float64)
        kept, before, scale = size / (last_size + 1e-300), scale, scale * ratio
        shifted_kept = kept * ratio**2
        errors = np.einsum("i,pic->pc", weights, np.square(found[:, :, width:] - Y))
        best = errors.argmin(axis=0)
        # The penalties below the best converge later, and need not.
        reached = scale[np.repeat(np.maximum(best - 1, 0), systems), np.arange(len(size))]
        if (reached**2 * size <= goal).all():
            break
    columns = np.arange(width)
    dual = found[best, :, columns].T * roots[:, last]
    coef = X.T @ dual - np.outer(mean, dual.sum(axis=0))
    held_out = found[best, :, width + columns].T + mean @ coef
    return RidgeFit(coef.astype(np.float64), held_out.astype(np.float64))
