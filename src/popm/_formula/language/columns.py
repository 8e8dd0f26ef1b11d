"""The columns that a formula's terms make of a frame, remembered for new data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, compress, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack, issparse

from ..._backend.memory import require_memory
from ..._data.messages import listing, show
from ..._mle.cuts import Matrix, dense
from ..._typing import Array
from ..sample.frame import is_factor
from .evaluation import Coding, Columns
from .text import ModelTerm, columns_in, label

# Beyond this many columns, a design of mostly zeros is quicker in sparse form.
_WIDE = 40
_MOSTLY_ZEROS = 0.25


class Product(NamedTuple):
    """Some columns of a term: the product of factors, each with or without its first level."""

    term: ModelTerm
    factors: list[tuple[Coding, bool]]
    scale: float  # the 2 of 2:x
    columns: list[tuple[str, ...]]  # for each, the name of each factor's own column


@dataclass(frozen=True, eq=False)
class Terms:
    """`formula` is without the intercept."""

    formula: list[ModelTerm]
    codings: list[Coding]
    products: list[Product]
    sparse: bool

    @cached_property
    def names(self) -> list[str]:
        return [":".join(names) or "Intercept" for each in self.products for names in each.columns]

    @cached_property
    def labels(self) -> list[str]:
        """The term of each column."""
        return [label(each.term) for each in self.products for _ in each.columns]

    @cached_property
    def empty(self) -> list[str]:
        """The terms that make no column, such as a factor with one level."""
        present = set(self.labels)
        return [name for name in map(label, self.formula) if name not in present]

    @cached_property
    def columns(self) -> list[str]:
        return columns_in(self.formula)

    @cached_property
    def levels(self) -> dict[str, pd.Index]:
        """Of the data's columns that are factors."""
        return {
            name: x.dtype.categories if is_factor(x) else pd.Index(pd.unique(x)).sort_values()
            for coding in self.codings
            for name, x in coding.data.items()
            if is_factor(x) or x.dtype == bool or coding.expression.marked == name
        }

    def matrix(self, frame: pd.DataFrame) -> Matrix:
        """The same columns for new rows, which have no gaps and the fitted types."""
        columns = {name: frame[name].reset_index(drop=True) for name in self.columns}
        for name, levels in self.levels.items():
            if len(unseen := columns[name][~columns[name].isin(levels)]):
                raise ValueError(
                    f"the column {name!r} has the level {show(unseen.iloc[0])}, which the fit "
                    f"never saw; use one of {listing(levels)}, or drop those rows"
                )
        values = {coding: coding.values(columns) for coding in self.codings}
        return _checked(_build(self.products, values, len(frame), self.sparse), self.names)

    def changed(self, columns: Columns, name: str) -> tuple[Array, Matrix]:
        """For the fitted rows with other values in `name`: the columns that differ, and where."""
        values = {each: each.values(columns) for each in self.codings if name in each.data}
        reads = [any(coding in values for coding, _ in each.factors) for each in self.products]
        places = np.flatnonzero(np.repeat(reads, [len(each.columns) for each in self.products]))
        products = list(compress(self.products, reads))
        return places, _build(products, values, len(columns[name]), self.sparse)


def count_rows(data: Columns) -> int:
    return len(data[next(iter(data))])


def learn_terms(
    formula: Sequence[ModelTerm], data: Columns, intercept: bool = False
) -> tuple[Terms, Matrix]:
    """The terms of a right side, and their columns.

    With `intercept` it stands as written. Otherwise the columns are coded beside an intercept,
    which the thresholds supply.
    """
    rows = count_rows(data)
    written = [term for term in formula if term.degree]
    expressions = dict.fromkeys(factor for term in written for factor in term.factors)
    codings = {each: Coding(each, data, rows) for each in expressions if not each.is_number}
    widths = {each: coding.width for each, coding in codings.items()}
    width = sum(math.prod(widths.get(each, 1) for each in term.factors) for term in written)
    require_memory(
        6 * 8.0 * width**2,
        f"a model with about {width:,} coefficients",
        "make a factor with many levels a random effect, (1 | factor), or merge levels",
    )
    products = []
    spanned: set[frozenset[Any]] = set() if intercept else {frozenset()}
    for term in formula:
        factors = [codings[each] for each in term.factors if each in codings]
        scale = math.prod(float(each.code) for each in term.factors if each not in codings)
        for part in map(dict, _new_parts(factors, spanned)):
            coded = [(each, part[each]) for each in factors if each in part]
            names = product(*(each.names(reduced) for each, reduced in coded[::-1]))
            if columns := [each[::-1] for each in names]:  # the first factor varies fastest
                products.append(Product(term, coded, scale, columns))
    sparse = width > _WIDE and any(each.levels is not None for each in codings.values())
    terms = Terms(written, list(codings.values()), products, sparse)
    matrix = _checked(_build(products, {}, rows, sparse), terms.names)
    if sparse and matrix.nnz > _MOSTLY_ZEROS * math.prod(matrix.shape):
        matrix = matrix.toarray()
    return terms, matrix


def _new_parts(factors: list[Coding], spanned: set[frozenset[Any]]) -> list[frozenset[Any]]:
    """What a term adds to those before it, by the method of patsy's `redundancy` module.

    A factor spans the intercept and its contrasts, so a product of factors is a sum of products
    of contrasts. A part is a set of pairs: a factor, and whether it stands for its contrasts alone.
    """
    choices = [
        [(each, True), None] if each.spans_intercept else [(each, False)] for each in factors
    ]
    parts = [frozenset(filter(None, chosen)) for chosen in product(*choices)]
    parts = [part for part in parts if part not in spanned]
    spanned.update(parts)
    return _merged(parts)


def _merged(parts: list[frozenset[Any]]) -> list[frozenset[Any]]:
    """A part, and the same times a factor's contrasts, make that part times all its levels."""
    done: list[frozenset[Any]] = []
    for part in sorted(parts, key=len):
        for other in done:
            if other < part and len(part - other) == 1:
                ((coding, reduced),) = part - other
                if reduced:
                    done.remove(other)
                    done = _merged([*done, other | {(coding, False)}])
                    break
        else:
            done.append(part)
    return done


def _build(products: list[Product], values: dict[Coding, Array], rows: int, sparse: bool) -> Matrix:
    """Factors without `values` have the fitted ones. A dense result is stored by columns."""

    def block(each: Product) -> Matrix:
        parts = [c.block(values.get(c, c.fitted), reduced, sparse) for c, reduced in each.factors]
        if each.scale != 1 or not parts:
            constant = np.full((1, rows), float(each.scale))
            parts.append(csr_array(constant.T) if sparse else constant)
        return reduce(_row_products, parts)

    if sparse and products:
        return csr_array(hstack(list(map(block, products)), format="csr"))
    ends = [0, *accumulate(len(each.columns) for each in products)]
    matrix = np.empty((ends[-1], rows))
    for each, first, last in zip(products, ends, ends[1:], strict=False):
        matrix[first:last] = block(each)
    return matrix.T


def _row_products(first: Matrix, second: Matrix) -> Matrix:
    """Each column of one times each of the other, with the first's varying fastest."""
    if not issparse(first):
        return (second[:, None] * first).reshape(len(first) * len(second), -1)
    few, more = np.diff(first.indptr), np.diff(second.indptr)
    starts = np.append(0, np.cumsum(few * more))
    row = np.repeat(np.arange(len(few)), few * more)
    b, a = np.divmod(np.arange(len(row)) - starts[row], few[row])
    a, b = a + first.indptr[row], b + second.indptr[row]
    places = first.indices[a] + first.shape[1] * second.indices[b]
    shape = len(few), first.shape[1] * second.shape[1]
    return csr_array((first.data[a] * second.data[b], places, starts), shape)


def _checked(matrix: Matrix, names: list[str]) -> Matrix:
    with np.errstate(all="ignore"):
        bad = ~np.isfinite(matrix.T @ np.ones(matrix.shape[0]))
    if bad.any():
        column = dense(matrix[:, [bad.argmax()]])[:, 0]
        row = np.isfinite(column).argmin()
        raise ValueError(
            f"{names[bad.argmax()]} is {column[row]} in row {row} of those used; change the "
            "transform (log needs values above 0), or drop such rows"
        )
    return matrix
