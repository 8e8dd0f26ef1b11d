"""Finds the columns that earlier ones already span."""

import numpy as np
from scipy.linalg import solve_triangular

from ..._typing import Array

# A column is aliased if the earlier ones leave less than this of its sum of squares. A Gram matrix
# of many rows is good to about 1e-14, and a little more is lost in the elimination.
_ALIASED = 1e-11
_BLOCK = 64


def independent(gram: Array) -> tuple[Array, Array]:
    """Which columns to keep, from their Gram matrix, and the others as combinations of those.

    This is Cholesky's elimination in the given order, which passes over a pivot of 0.
    """
    size = np.sqrt(gram.diagonal())
    size[size == 0] = 1.0
    factor = gram / size / size[:, None]
    kept = np.ones(len(gram), dtype=bool)
    for first in range(0, len(gram), _BLOCK):
        last = first + _BLOCK
        factor[first:, first:last] -= factor[first:, :first] @ factor[first:last, :first].T
        for at in range(first, min(last, len(gram))):
            column = factor[at:, at] - factor[at:, first:at] @ factor[at, first:at]
            kept[at] = column[0] > _ALIASED
            factor[at:, at] = column / np.sqrt(column[0]) if kept[at] else 0.0
    if kept.all():
        return kept, np.zeros((len(gram), 0))
    lower = np.tril(factor)[:, kept]
    combinations = solve_triangular(lower[kept], lower[~kept].T, lower=True, trans="T")
    return kept, combinations * size[~kept] / size[kept, None]
