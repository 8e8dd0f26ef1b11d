"""One set of terms as it is fitted: centred, and without its aliased columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from ..._mle.cuts import Matrix, dense
from ..._typing import Array
from .aliasing import find_aliasing, remainders
from .columns import Terms, learn_terms
from .evaluation import Columns
from .text import ModelTerm, columns_in, label

# How far, over its size, a new row's aliased column may lie from what the others imply.
_ESTIMABLE = 1e-4
# A column is far from 0 if its mean is this many deviations away.
_FAR = 10.0
# A scale column is, if its mean makes up this share of its mean square.
_OFF_CENTRE = 0.95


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
    means: Array  # of the kept columns, as they are fitted
    mean_squares: Array

    @cached_property
    def names(self) -> list[str]:
        return list(compress(self.terms.names, self.kept))

    @cached_property
    def labels(self) -> list[str]:
        return list(compress(self.terms.labels, self.kept))

    @property
    def aliased(self) -> list[str]:
        return [*compress(self.terms.names, ~self.kept), *self.terms.empty]

    @property
    def far(self) -> list[str]:
        """The fitted columns that lie far from 0, as only those of the scale can."""
        return list(compress(self.names, self.means**2 > _OFF_CENTRE * self.mean_squares))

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
_NO_PART = Part(Terms([], [], {}, False), _NONE, None, _NONE > 0, np.zeros((1, 0)), *[_NONE] * 3)


def learn_part(
    formula: list[ModelTerm],
    frame: pd.DataFrame,
    nominal: Array,
    part: str,
    coordinates: Mapping[str, Any] | None,
) -> tuple[Part, Matrix]:
    if not any(term.degree for term in formula):
        return _NO_PART, np.zeros((len(frame), 0))
    terms, matrix = learn_terms(formula, frame)
    before = np.column_stack([np.ones(len(frame)), nominal])
    centre = matrix.T @ before[:, 0] / len(frame)
    if issparse(matrix):  # a column with zeros is well enough conditioned as it is
        centre *= np.bincount(matrix.indices, minlength=len(centre)) == len(frame)
    centre, mixing = coordinates[part] if coordinates else (centre * (part != "scale"), None)
    matrix = _mixed(_shifted(matrix, centre), mixing)
    found = find_aliasing(matrix, before, abs(centre))
    sizes = np.sqrt(found.squares / len(frame)) + 1e-6 * abs(centre)
    without = np.array(
        [name in each.term.without for each in terms.products for name in each.names], bool
    )
    if (forced := without & found.kept).any():
        found = find_aliasing(matrix, before, np.where(without, np.inf, abs(centre)))
        found.implied[:, forced[~found.kept]] = np.nan
    if not found.kept.all() and not coordinates:
        doubtful = ~found.kept & ~without & (found.squares > 0) & _far_from_zero(terms, frame)
        if doubtful.any() and (other := remainders(matrix, before, centre, found, doubtful)):
            matrix, centre, mixing, found = other
            if part != "location" or nominal.size:
                raise ValueError(
                    f"{terms.names[(doubtful & found.kept).argmax()]} reads a column so far from 0 "
                    "that it nearly follows from the terms before it; put that column inside "
                    "center(), or write its powers with poly()"
                )
    kept, implied, squares = found
    moments = np.array([matrix.T @ before[:, 0], squares])[:, kept] / len(frame)
    learnt = Part(terms, centre, mixing, kept, implied, sizes, *moments)
    return learnt, matrix if kept.all() else matrix[:, kept]


def _far_from_zero(terms: Terms, frame: pd.DataFrame) -> Array:
    """Which columns are computed from one like a year. The data's own may hold rounding errors."""
    far = {
        name
        for name in terms.columns
        if name not in terms.levels and frame[name].dtype.kind in "iuf"
        if abs(frame[name].mean()) > _FAR * frame[name].std() > 0
    }
    return np.array(
        [
            bool(far.intersection(columns_in([each.term]))) and label(each.term) not in far
            for each in terms.products
            for _ in each.names
        ]
    )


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
