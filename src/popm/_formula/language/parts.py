"""One set of terms as it is fitted: centred, and without the columns that earlier ones span."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import lapack, solve_triangular
from scipy.sparse import csr_array, issparse

from ..._mle.cuts import Matrix, dense
from ..._typing import Array
from .columns import Terms, learn_terms
from .evaluation import Columns
from .text import ModelTerm, columns_in, label

# A column is aliased if the earlier ones leave less than this of its sum of squares. A Gram matrix
# of many rows is good to about 1e-14, and a little more is lost in the elimination.
_ALIASED = 1e-11
# What is left of a column is rounding below this share of the numbers that were subtracted.
_ROUNDING = 1e-13
_BLOCK = 64
# How far, over its size, a new row's aliased column may lie from what the others imply.
_ESTIMABLE = 1e-4
# A column is far from 0 if its mean is this many deviations away.
_FAR = 10.0


@dataclass(frozen=True, eq=False)
class Patched:
    """A matrix with other columns at `places`. It has the products that averages need."""

    base: Matrix
    places: Array
    columns: Matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    def __matmul__(self, vector: Array) -> Array:
        rest = vector.copy()
        rest[self.places] = 0.0
        return self.base @ rest + self.columns @ vector[self.places]

    def __rmatmul__(self, sums: Matrix) -> Array:
        sums = sums if issparse(self.base) else dense(sums)
        result = dense(sums @ self.base)
        result[:, self.places] = dense(sums @ self.columns)
        return result


@dataclass(frozen=True, eq=False)
class Part:
    """The fitted columns are those `kept` of ``(the terms' columns - centre) @ mixing``.

    `implied` gives the aliased ones from 1, the nominal columns and the kept ones.
    """

    terms: Terms
    centre: Array
    mixing: Array | None
    kept: Array
    implied: Array
    sizes: Array  # of all columns: the deviation, or what rounding leaves of a constant
    mean_squares: Array  # of the kept columns, as they are fitted

    @cached_property
    def names(self) -> list[str]:
        return list(compress(self.terms.names, self.kept))

    @cached_property
    def labels(self) -> list[str]:
        return list(compress(self.terms.labels, self.kept))

    @property
    def aliased(self) -> list[str]:
        return [*compress(self.terms.names, ~self.kept), *self.terms.empty]

    @cached_property
    def origin(self) -> Array:
        """What centring took from each fitted column."""
        return (self.centre if self.mixing is None else self.centre @ self.mixing)[self.kept]

    @cached_property
    def tied(self) -> set[str]:
        """The data's columns that cannot change without a thought for other terms."""
        shares = abs(self.implied[len(self.implied) - len(self.names) :])
        shares = np.nan_to_num(shares) * np.sqrt(self.mean_squares)[:, None]
        tied = ~self.kept | (self.mixing is not None)
        tied[self.kept] |= (shares > 1e-7 * shares.max(axis=0, initial=0.0)).any(axis=1)
        labels = set(compress(self.terms.labels, tied))
        return set(columns_in(term for term in self.terms.formula if label(term) in labels))

    def columns(self, frame: pd.DataFrame, nominal: Array) -> tuple[Matrix, Array]:
        """For new rows: the kept columns, and whether the fit determines each row."""
        matrix = _mixed(_shifted(self.terms.matrix(frame), self.centre), self.mixing)
        if self.kept.all():
            return matrix, np.ones(len(frame), dtype=bool)
        kept, aliased = matrix[:, self.kept], dense(matrix[:, ~self.kept])
        first = len(self.implied) - kept.shape[1]
        implied = self.implied[0] + nominal[:, : first - 1] @ self.implied[1:first]
        implied += kept @ self.implied[first:]
        size = abs(aliased) + self.sizes[~self.kept]
        return kept, ~(abs(implied - aliased) > _ESTIMABLE * size).any(axis=1)

    def changed(self, matrix: Matrix, columns: Columns, name: str) -> Matrix:
        """`matrix`, with only those columns built again that read `name`, which is not `tied`."""
        if name not in self.terms.columns:
            return matrix
        places, block = self.terms.changed(columns, name)
        return Patched(matrix, self.kept.cumsum()[places] - 1, _shifted(block, self.centre[places]))


_NONE = np.zeros(0)
_NO_PART = Part(Terms([], [], [], False), _NONE, None, _NONE > 0, np.zeros((1, 0)), _NONE, _NONE)


def learn_part(
    formula: list[ModelTerm],
    data: Columns,
    nominal: Array,
    part: str,
    stored: tuple[Array, Array | None] | None,
) -> tuple[Part, Matrix]:
    """A `stored` fit brings its centre and mixing, since its point has no meaning in others."""
    if not any(term.degree for term in formula):
        return _NO_PART, np.zeros((len(nominal), 0))
    terms, matrix = learn_terms(formula, data)
    before = np.column_stack([np.ones(len(nominal)), nominal])
    centre = matrix.T @ before[:, 0] / len(nominal)
    if issparse(matrix):  # a column with zeros is well enough conditioned as it is
        centre *= np.bincount(matrix.indices, minlength=len(centre)) == len(nominal)
    centre, mixing = stored or (centre * (part != "scale"), None)
    matrix = _mixed(_shifted(matrix, centre), mixing)
    found = _find_aliasing(matrix, before, abs(centre))
    sizes = np.sqrt(found.squares / len(nominal)) + 1e-6 * abs(centre)
    names = {name for term in formula for name in term.without}
    without = np.array([name in names for name in terms.names], bool)
    if (forced := without & found.kept).any():
        found = _find_aliasing(matrix, before, np.where(without, np.inf, abs(centre)))
        found.implied[:, forced[~found.kept]] = np.nan
    if not found.kept.all() and not stored:
        doubtful = ~found.kept & ~without & (found.squares > 0) & _far_from_zero(terms, data)
        if doubtful.any() and (other := _remainders(matrix, before, centre, found, doubtful)):
            matrix, centre, mixing, found = other
            if part != "location" or nominal.size:
                raise ValueError(
                    f"{terms.names[(doubtful & found.kept).argmax()]} reads a column so far from 0 "
                    "that it nearly follows from the terms before it; put that column inside "
                    "center(), or write its powers with poly()"
                )
    kept, implied, squares = found
    learnt = Part(terms, centre, mixing, kept, implied, sizes, squares[kept] / len(nominal))
    return learnt, matrix if kept.all() else matrix[:, kept]


def _far_from_zero(terms: Terms, data: Columns) -> Array:
    """Which columns are computed from one like a year. The data's own may hold rounding errors."""
    far = {
        name
        for name in terms.columns
        if name not in terms.levels and data[name].dtype.kind in "iuf"
        if abs(data[name].mean()) > _FAR * data[name].std() > 0
    }
    computed = {label(term) for term in terms.formula if far.intersection(columns_in([term]))}
    return np.isin(terms.labels, [*computed - far])


class _Aliasing(NamedTuple):
    """`implied` gives the aliased columns from the columns `before` and the kept ones."""

    kept: Array
    implied: Array
    squares: Array  # each column's sum of them


def _find_aliasing(matrix: Matrix, before: Array, sizes: Array) -> _Aliasing:
    """`before` holds independent columns that come first. `sizes` gives the scale of rounding."""
    cross, gram = matrix.T @ before, dense(matrix.T @ matrix)
    whole = np.concatenate([np.hstack([before.T @ before, cross.T]), np.hstack([cross, gram])])
    floors = np.append(np.zeros(before.shape[1]), len(before) * (_ROUNDING * sizes) ** 2)
    kept, implied = _independent(whole, floors)
    return _Aliasing(kept[before.shape[1] :], implied, gram.diagonal().copy())


def _remainders(
    matrix: Matrix, before: Array, centre: Array, found: _Aliasing, doubtful: Array
) -> tuple[Matrix, Array, Array, _Aliasing] | None:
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
    mixed = _mixed(matrix, mixing) - (csr_array(left) if issparse(matrix) else left)
    sizes = np.sqrt(centre**2 + found.squares / len(before)) @ abs(mixing)
    again = _find_aliasing(mixed, before, np.where(doubtful, sizes, abs(centre)))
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


def _mixed(matrix: Matrix, mixing: Array | None) -> Matrix:
    if mixing is None:
        return matrix
    return matrix @ (csr_array(mixing) if issparse(matrix) else mixing)


def _shifted(matrix: Matrix, centre: Array) -> Matrix:
    """`matrix` less `centre`, in place where that can be."""
    if not issparse(matrix):
        matrix -= centre
    elif centre.any():
        full = np.bincount(matrix.indices, minlength=len(centre)) == matrix.shape[0]
        if not full[centre != 0].all():  # only new rows can have a zero there
            return matrix - type(matrix)(np.ones((matrix.shape[0], 1))) @ type(matrix)([centre])
        matrix.data -= centre[matrix.indices]
    return matrix
