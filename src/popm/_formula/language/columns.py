"""The columns that a formula's terms make of a frame, remembered for new data."""

import math
import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from scipy.sparse import csr_array, issparse

from ..._backend.memory import require_memory
from ..._data.messages import listing, show
from ..._mle.cuts import Matrix, dense
from ..._typing import Array
from ..sample.frame import is_factor
from .materializer import Materializer
from .text import FUNCTIONS, columns_in, decode, factor_names, names_in, parse

# Beyond this many columns, a design of mostly zeros is quicker in sparse form.
_WIDE = 40
_MOSTLY_ZEROS = 0.25
# The name of a set of levels whose column holds plain numbers or flags, not categories.
_PLAIN = "plain"
_AS_FACTOR = re.compile(r"C\((\w+)[,)]")
_INTERCEPT = list(parse("1"))
_FROM_R = {
    "factor": "write C(x)",
    "relevel": "write C(x, contr.treatment('reference'))",
    "ns": "write cr(x, df=3, constraints='center')",
    "offset": "pass offset='column'",
    "ifelse": "write np.where(...)",
}


@dataclass(frozen=True, eq=False)
class Terms:
    """`labels` gives each column's term. `levels` is for the data's columns that are factors."""

    spec: ModelSpec
    names: list[str]
    labels: list[str]
    levels: dict[str, pd.Index]
    intercept: bool
    # A few fitted rows and their columns, to notice a term that depends on the other rows.
    probe: tuple[pd.DataFrame, Array] | None

    @property
    def formula(self) -> list[Any]:
        """formulaic's terms, without the intercept."""
        return [term for term in self.spec.formula if term.degree]

    @property
    def empty(self) -> list[str]:
        """The terms that make no column, such as a factor with one level."""
        return [name for name in map(label, self.formula) if name not in set(self.labels)]

    @property
    def columns(self) -> list[str]:
        return columns_in(self.formula)

    def matrix(self, frame: pd.DataFrame) -> Matrix:
        """The same columns for new rows, which have no gaps."""
        if not self.names:
            return np.zeros((len(frame), 0))
        columns = {name: conform(frame[name], self.levels.get(name)) for name in self.columns}
        frame = pd.DataFrame(columns, index=pd.RangeIndex(len(frame)), copy=False)
        if self.probe is None:
            return _checked(_materialise(self.spec, frame, self.intercept)[0], self.names)
        rows, expected = self.probe
        both = _materialise(self.spec, pd.concat([rows, frame]), self.intercept)[0]
        moved = ~np.isclose(dense(both[: len(rows)]), expected, rtol=1e-9).all(axis=0)
        if moved.any():
            raise ValueError(
                f"the term {self.labels[moved.argmax()]} depends on the other rows, so it means "
                "something else for new data; use center(), scale() or fixed numbers in it"
            )
        return _checked(both[len(rows) :], self.names)


_NO_TERMS = Terms(ModelSpec(SimpleFormula(_INTERCEPT)), [], [], {}, False, None)


def label(term: Any) -> str:
    return decode(":".join(factor.expr for factor in term.factors))


def learn_terms(
    formula: str | list[Any], frame: pd.DataFrame, intercept: bool = False
) -> tuple[Terms, Matrix]:
    """The terms of a right side, and their columns.

    With `intercept` it stands as written. Otherwise the columns are coded beside an intercept,
    which the thresholds supply.
    """
    terms = list(parse(formula)) if isinstance(formula, str) else formula
    if not intercept:
        terms = [*_INTERCEPT, *(term for term in terms if term.degree)]
    if terms == _INTERCEPT and not intercept:  # formulaic takes a millisecond even for this
        return _NO_TERMS, np.zeros((len(frame), 0))
    levels = _levels(terms, frame)
    width = sum(math.prod(_width(factor, levels) for factor in term.factors) for term in terms)
    require_memory(
        6 * 8.0 * width**2,
        f"a model with about {width:,} coefficients",
        "make a factor with many levels a random effect, (1 | factor), or merge levels",
    )
    output = "sparse" if width > _WIDE and levels else "numpy"
    spec = ModelSpec(SimpleFormula(terms), na_action="ignore", output=output)
    matrix, spec = _materialise(spec, frame, intercept)
    parts = spec.structure[0 if intercept else 1 :]
    names = [decode(name) for part in parts for name in part.columns]
    labels = [label(part.term) for part in parts for _ in part.columns]
    learnt = Terms(spec, names, labels, levels, intercept, None)
    matrix = _checked(matrix, names)
    if issparse(matrix) and matrix.nnz > _MOSTLY_ZEROS * math.prod(matrix.shape):
        matrix = matrix.toarray()
    if any(factor.eval_method.value == "python" for term in terms for factor in term.factors):
        rows = np.linspace(0, len(frame) - 1, 5).astype(int)
        learnt = replace(learnt, probe=(frame[learnt.columns].iloc[rows], dense(matrix[rows])))
    return learnt, matrix


def _levels(terms: list[Any], frame: pd.DataFrame) -> dict[str, pd.Index]:
    levels = {}
    for factor in {factor for term in terms for factor in term.factors}:
        marked = _AS_FACTOR.match(factor.expr)
        for code in factor_names(factor):
            name = decode(code)
            column = frame[name]
            if is_factor(column):
                levels[name] = column.cat.categories.rename(None)
            elif (marked and marked[1] == code) or column.dtype == bool:
                levels[name] = pd.Index(np.unique(column), name=_PLAIN)
            elif column.dtype.kind in "mM" and factor.expr == code:
                raise TypeError(
                    f"the column {name!r} holds dates or durations; make it a number, such as the "
                    f"days since the start, or a factor with C({name})"
                )
    return levels


def _width(factor: Any, levels: dict[str, pd.Index]) -> int:
    marked = _AS_FACTOR.match(factor.expr)
    return len(levels.get(decode(marked[1] if marked else factor.expr), [0]))


def conform(column: pd.Series, levels: pd.Index | None) -> Any:
    """A new column with the levels, or the type, of the fitted one."""
    if levels is None:
        if is_factor(column):
            raise TypeError(
                f"the column {column.name!r} held numbers in the fit, but now holds text or "
                f"categories, {listing(column.cat.categories, 3)}; convert it with pd.to_numeric"
            )
        return column.array
    if levels.dtype == bool and column.dtype.kind in "iuf" and column.isin([0, 1]).all():
        column = column.astype(bool)
    codes, seen = pd.factorize(column)
    places = pd.Index(levels.tolist(), dtype=object).get_indexer(seen.tolist())
    if (places < 0).any():
        raise ValueError(
            f"the column {column.name!r} has the level {show(seen[places.argmin()])}, which the "
            f"fit never saw; use one of {listing(levels)}, or drop those rows"
        )
    if levels.name == _PLAIN:
        return levels.to_numpy()[places[codes]]
    return pd.Categorical.from_codes(places[codes], levels)


def _materialise(spec: ModelSpec, frame: pd.DataFrame, intercept: bool) -> tuple[Matrix, ModelSpec]:
    # formulaic sees only the columns that it needs, so that no other can hide a function.
    columns = {code: frame[decode(code)].array for code in names_in(spec.formula)}
    data = pd.DataFrame(columns, index=pd.RangeIndex(len(frame)), copy=False)
    try:
        # formulaic only warns of a level that it was not told of, and fits it as the first.
        strict = warnings.catch_warnings(action="error", category=DataMismatchWarning)
        with strict, np.errstate(all="ignore"):
            made = Materializer(data, FUNCTIONS).get_model_matrix(spec)
    except DataMismatchWarning as error:
        raise ValueError(
            "a term makes levels that it does not list, or that the fit never saw: "
            f"{str(error).partition(': ')[2].partition('. They')[0]}; list them all in levels=, "
            "give pd.cut fixed edges, or drop those rows"
        ) from None
    except (FormulaicError, ValueError, TypeError) as error:
        unknown = re.search(r"name '(\w+)' is not defined", str(error))
        remedy = "add a column with those values to the frame"
        remedy = f"; {_FROM_R.get(unknown[1], remedy)}" if unknown else ""
        raise ValueError(f"the formula fails on this data: {decode(str(error))}{remedy}") from error
    matrix = made.__wrapped__[:, 0 if intercept else 1 :]
    return csr_array(matrix, dtype=float) if issparse(matrix) else matrix, made.model_spec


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
