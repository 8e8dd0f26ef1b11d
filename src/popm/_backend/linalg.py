"""Dense linear algebra on the core's threads. Call it inside `native.fitting`."""

import numpy as np
from scipy.linalg.blas import dtrsv

from .._typing import Array
from .native import core, threads


def product(A: Array, B: Array) -> Array:
    out = np.empty((A.shape[0], B.shape[1]))
    core.matrix_product(1.0, A, B, 0.0, out, threads())
    return out


def times_rows(coef: Array, features: Array) -> Array:
    """``coef @ features.T``, for a few rows of coefficients."""
    return core.multiply(core.Features(features, None), np.ascontiguousarray(coef), threads())


def times_columns(values: Array, features: Array) -> Array:
    """``values @ features``, for a few rows of values."""
    values = np.ascontiguousarray(values)
    return core.multiply_transposed(core.Features(features, None), values, threads())


def is_definite(matrix: Array, margin: float) -> bool:
    """Whether all eigenvalues are above `margin`."""
    lowered = matrix.copy()
    lowered.ravel()[:: len(matrix) + 1] -= margin
    return core.cholesky(lowered, threads())


def solve_lower(factor: Array, vector: Array) -> Array:
    """``inv(factor) @ vector``."""
    return dtrsv(factor.T, vector, trans=1) if len(vector) else vector


def solve_upper(factor: Array, vector: Array) -> Array:
    """``inv(factor.T) @ vector``."""
    return dtrsv(factor.T, vector) if len(vector) else vector
