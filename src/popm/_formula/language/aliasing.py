"""Finds the columns that earlier ones already span."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.sparse import csr_array, issparse

from ..._mle.cuts import Matrix, dense
from ..._typing import Array

# A column is aliased if the earlier ones leave less than this of its sum of squares. A Gram matrix
# of many rows is good to about 1e-14, and a little more is lost in the elimination.
_ALIASED = 1e-11
# What is left of a column is rounding below this share of the numbers that were subtracted.
_ROUNDING = 1e-13
_BLOCK = 64


class Aliasing(NamedTuple):
    """`implied` gives the aliased columns from the columns `before` and the kept ones."""

    kept: Array
    implied: Array
    squares: Array  # each column's sum of them


def find_aliasing(matrix: Matrix, before: Array, sizes: Array) -> Aliasing:
    """`before` holds independent columns that come first. `sizes` gives the scale of rounding."""
    cross, gram = matrix.T @ before, dense(matrix.T @ matrix)
    whole = np.concatenate([np.hstack([before.T @ before, cross.T]), np.hstack([cross, gram])])
    floors = np.append(np.zeros(before.shape[1]), len(before) * (_ROUNDING * sizes) ** 2)
    kept, implied = _independent(whole, floors)
    return Aliasing(kept[before.shape[1] :], implied, gram.diagonal().copy())


def remainders(
    matrix: Matrix, before: Array, centre: Array, found: Aliasing, doubtful: Array
) -> tuple[Matrix, Array, Array, Aliasing] | None:
    """A second look at the `doubtful` columns, which were found aliased. None if they are.

    The cube of a year differs from a mix of the year and its square by less than a Gram matrix can
    show. What those leave of it, computed from the rows, is far from aliased, and is fitted in its
    place. The result has those columns, their centres, and the matrix that mixes them.
    """
    first, implied = before.shape[1], found.implied[:, doubtful[~found.kept]]
    mixing = np.eye(len(centre))
    mixing[np.ix_(found.kept, doubtful)] = -implied[first:]
    left = np.zeros((len(before), len(centre)))
    left[:, doubtful] = before @ implied[:first]
    mixed = matrix @ (csr_array(mixing) if issparse(matrix) else mixing)
    mixed = mixed - (csr_array(left) if issparse(matrix) else left)
    sizes = np.sqrt(centre**2 + found.squares / len(before)) @ abs(mixing)
    again = find_aliasing(mixed, before, np.where(doubtful, sizes, abs(centre)))
    if not again.kept[doubtful].any():
        return None
    centre = centre.copy()
    centre[doubtful] += implied[0]
    return mixed, centre, mixing, again


def _independent(gram: Array, floors: Array) -> tuple[Array, Array]:
    """Which columns to keep, from their Gram matrix, and the others as combinations of those.

    This is Cholesky's elimination in the given order, which passes over a pivot of 0.
    """
    size = np.sqrt(gram.diagonal())
    size[size == 0] = 1.0
    factor, least = gram / size / size[:, None], np.maximum(_ALIASED, floors / size**2)
    kept = np.ones(len(gram), dtype=bool)
    whole, failed = lapack.dpotrf(factor)
    if not failed and (whole.diagonal() ** 2 > least).all():
        return kept, np.zeros((len(gram), 0))
    for first in range(0, len(gram), _BLOCK):
        last = first + _BLOCK
        factor[first:, first:last] -= factor[first:, :first] @ factor[first:last, :first].T
        for at in range(first, min(last, len(gram))):
            column = factor[at:, at] - factor[at:, first:at] @ factor[at, first:at]
            kept[at] = column[0] > least[at]
            factor[at:, at] = column / np.sqrt(column[0]) if kept[at] else 0.0
    lower = np.tril(factor)[:, kept]
    combinations = solve_triangular(lower[kept], lower[~kept].T, lower=True, trans="T")
    return kept, combinations * size[~kept] / size[kept, None]
