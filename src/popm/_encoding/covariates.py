"""The two sides of the encoder's regressions: the target's components, and the other features."""

import numpy as np
from scipy import linalg
from sklearn.utils.extmath import randomized_svd

from .._backend.side_by_side import side_by_side
from .._typing import Array
from .effects import MANY_ROWS

# The effects are adjusted for this many directions of the other features at most.
_DIRECTIONS = 64
# With this many rows a feature, their slopes are known well enough to stand for them.
_ROWS_A_FEATURE = 100
# Standard deviations at which a covariate is cut off, so that no outlier steers the adjustment.
_FAR = 4.0
# The value of the intercept's column. Its coefficient is then small, and so hardly penalised.
_INTERCEPT = 100.0


def components(target: Array, weights: Array) -> Array:
    """The three leading principal components of the cumulative shares, with variance 1.

    The first rises with the classes, and the second with the share of the outer classes.
    """
    if target.ndim == 1:
        shares, mass = np.eye(target.max() + 1), np.bincount(target, weights)
    else:
        shares, mass = target, weights
    above, mass = 1 - shares.cumsum(axis=1), mass / mass.sum()
    above -= mass @ above
    values, vectors = linalg.eigh((above.T * mass) @ above)
    Y, ranks = np.zeros((len(above), 3)), np.arange(len(values))
    centred = ranks - np.average(ranks, weights=np.square(vectors[:, -1]))
    for at in range(min(3, len(values))):
        value, vector = values[-1 - at], vectors[:, -1 - at]
        if value > 1e-10 * values[-1] + 1e-24:
            Y[:, at] = above @ vector * np.copysign(value**-0.5, centred**at @ vector)
    return Y[target] if target.ndim == 1 else Y


def covariates(matrix: Array, Y: Array, weights: Array) -> Array:
    """Standardised features or a summary of them, and a column for the intercept.

    `matrix` is overwritten. The weights have a mean of 1.
    """

    def standardise(column: Array) -> None:
        column /= max(column.max(), -column.min(), 1e-300)  # so that no square overflows
        column -= weights @ column / len(column)
        column /= np.sqrt(weights * column @ column / len(column)) + 1e-15
        column.clip(-_FAR, _FAR, out=column)

    side_by_side(standardise, matrix.T, len(matrix))
    if len(matrix) >= max(MANY_ROWS, _ROWS_A_FEATURE * matrix.shape[1]):
        # Y's linear fit, with a ridge that only settles collinear columns.
        roots = np.sqrt(weights)[:, None]
        matrix *= roots
        gram = matrix.T @ matrix + matrix.shape[1] * np.eye(matrix.shape[1])
        matrix = matrix @ linalg.solve(gram, matrix.T @ (roots * Y), assume_a="pos") / roots
        matrix /= matrix.std(axis=0) + 1e-15
    elif min(matrix.shape) > _DIRECTIONS:
        vectors, values, _ = randomized_svd(matrix, _DIRECTIONS, n_iter=1, random_state=0)
        matrix = vectors * values
    return np.ascontiguousarray(np.column_stack([matrix, np.full(len(matrix), _INTERCEPT)]))
