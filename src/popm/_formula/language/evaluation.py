"""The values of one factor of a term, for the fitted rows and in the same way for new ones."""

import ast
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar
from scipy.sparse import csr_array

from ..._data.frames import is_plain
from ..._data.messages import listing, show
from ..._mle.cuts import Matrix
from ..._typing import Array
from ..sample.frame import is_factor
from .functions import FUNCTIONS, STATEFUL, Marked
from .library import contrast_columns, fields_of
from .text import Expression, decode, encode

# Arrays or series of one length, by name. A frame will do.
Columns = Mapping[str, Any]
_FROM_R = {
    "factor": "write C(x)",
    "relevel": "write C(x, contr.treatment('reference'))",
    "offset": "pass offset='column'",
    "ifelse": "write np.where(...)",
    "cut": "write pd.cut(x, [edges])",
    "c": "write a list in square brackets",
    "pmin": "write np.minimum",
    "pmax": "write np.maximum",
    "sd": "write x.std()",
}


class Coding:
    """Learns a factor from the fitted rows: its summaries and knots, and any levels.

    Its values, such as the `fitted` ones, are a code a row if it has `levels`, and otherwise
    numbers, (fields, rows).
    """

    def __init__(self, expression: Expression, columns: Columns, rows: int) -> None:
        self.expression, self.label = expression, expression.label
        self.data = {name: columns[name] for name in expression.columns}
        self._summaries: dict[int, Any] = {}
        self._states: dict[int, dict[str, Any]] = defaultdict(dict)
        self.levels: pd.Index | None = None
        self.contrasts, self.is_flag = None, False
        made, values, self.spans_intercept = self._run(self.data, rows)
        self.fields = list(values) if isinstance(values, dict) else None
        if not self.fields and np.shape(values) != (rows,):
            raise ValueError(f"the term {self.label} gives no value for each row")
        kind = "f" if self.fields else _array(values).dtype.kind
        if type(made) is Marked:
            self.contrasts, self.spans_intercept = made.contrasts, made.spans_intercept
            self.levels = self._found(values) if made.levels is None else pd.Index(made.levels)
        elif kind in "bO":
            self.is_flag, self.spans_intercept = kind == "b", True
            self.levels = pd.Index([False, True]) if self.is_flag else self._found(values)
        elif kind in "mM":
            raise TypeError(
                f"{self.label!r} holds dates or durations; make it a number, such as the days "
                f"since the start, or a factor with C({self.label})"
            )
        self.fitted = self._converted(values)

    @property
    def width(self) -> int:
        return len(self.levels) if self.levels is not None else len(self.fields or "1")

    def values(self, columns: Columns) -> Array:
        """For new rows."""
        if self._depends_on_other_rows:
            raise ValueError(
                f"the term {self.label} depends on the other rows, so it means something else for "
                "new values; add it to the table as a column"
            )
        return self._converted(self._run(columns)[1])

    def names(self, reduced: bool) -> list[str]:
        """`reduced` leaves out what an intercept already spans."""
        if self.levels is None:
            fields = self.fields and self.fields[reduced:]
            return [f"{self.label}[{field}]" for field in fields] if fields else [self.label]
        if self.is_flag and reduced:
            return [self.label]
        if self.contrasts is not None and len(self.levels) > 1:
            return self._contrast(reduced)[0]
        mark = "T." if reduced else ""
        return [f"{self.label}[{mark}{level}]" for level in self.levels.tolist()[reduced:]]

    def block(self, values: Array, reduced: bool, sparse: bool) -> Matrix:
        """The columns: sparse, or else dense and transposed."""
        if self.levels is None:
            return csr_array(values[reduced:].T) if sparse else values[reduced:]
        count = len(self.levels)
        if self.contrasts is not None and count > 1:
            table = self._contrast(reduced)[1]
            return csr_array(table)[values] if sparse else table.T[:, values]
        if not sparse:
            return np.arange(reduced, count)[:, None] == values
        rows = values >= reduced
        parts = np.ones(rows.sum()), values[rows] - reduced, np.append(0, rows.cumsum())
        return csr_array(parts, shape=(len(values), count - reduced))

    def _contrast(self, reduced: bool) -> tuple[list[str], Array]:
        assert self.levels is not None
        try:
            return contrast_columns(self.contrasts, self.label, self.levels.tolist(), reduced)
        except ValueError as error:
            raise ValueError(f"the term {self.label} fails on this data: {error}") from error

    def _run(self, columns: Columns, fitted_rows: int | None = None) -> tuple[Any, Any, bool]:
        """What the code makes, and `fields_of` that. On the fitted rows, summaries are kept."""
        names = self.expression.columns
        if self.expression.is_column:
            return None, columns[names[0]], False

        def summary(key: int, compute: Callable[[], Any]) -> Any:
            if key in self._summaries:
                return self._summaries[key]
            value = compute()
            if fitted_rows and _is_summary(value, fitted_rows):
                self._summaries[key] = value
            return value

        def stateful(name: str, key: int) -> Callable[..., Any]:
            return lambda *args, **named: STATEFUL[name](*args, **named, _state=self._states[key])

        scope = FUNCTIONS | {encode(name): pd.Series(columns[name], copy=False) for name in names}
        scope |= {"_summary": summary, "_stateful": stateful}
        try:
            with np.errstate(all="ignore"):
                made = eval(_compiled(self.expression.code), scope)
        except NameError as error:
            name, remedy = str(error.name), "add a column with those values to the table"
            remedy = _FROM_R.get(name, f"write np.{name}" if hasattr(np, name) else remedy)
            raise ValueError(f"a formula has no {name}(), as in {self.label}; {remedy}") from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            reason = decode(str(error))
            raise ValueError(f"the term {self.label} fails on this data: {reason}") from error
        return made, *fields_of(made.data if type(made) is Marked else made)

    def _found(self, values: Any) -> pd.Index:
        column = _array(values)
        if is_factor(column):
            return column.dtype.categories
        levels = pd.Categorical(column).categories
        # Arithmetic on whole columns gives whole levels, although it is done in floats.
        was_whole = all(column.dtype.kind in "biu" for column in self.data.values())
        is_whole = levels.dtype.kind == "f" and (levels.to_numpy() % 1 == 0).all()
        return levels.astype(np.int64) if was_whole and is_whole else levels

    def _converted(self, values: Any) -> Array:
        if self.fields:
            return np.array([values[field] for field in self.fields], float)
        if self.levels is None:
            return np.asarray(values, float)[None]
        if self.is_flag:
            return np.asarray(values, np.int8)
        column = _array(values)
        column = column if isinstance(column, pd.Categorical) else pd.Categorical(column)
        codes = column.codes
        if gaps := np.count_nonzero(codes < 0):
            raise ValueError(f"{self.label} gives no level to {gaps:,} rows; make it cover all")
        if not column.categories.equals(self.levels):
            codes = self.levels.get_indexer(column.categories)[codes]
            if (codes < 0).any():
                raise ValueError(
                    f"{self.label} makes a level that it does not list, or that the fit never saw: "
                    f"{show(column[codes.argmin()])}; it has {listing(self.levels)}"
                )
        return codes

    @cached_property
    def _depends_on_other_rows(self) -> bool:
        """As a rank or a running sum does. Parts of the fitted rows then get other values."""
        if self.expression.is_column or self.expression.marked:
            return False
        whole, every = self.fitted, np.arange(self.fitted.shape[-1])
        for rows in (every[::2], every[::-2], every[1:2], every[-1:]):
            part = {name: _array(x)[rows] for name, x in self.data.items()}
            try:
                found = self._converted(self._run(part)[1])
            except (ValueError, KeyError):
                return True
            if not np.allclose(found, whole[..., rows], 1e-9, 1e-12 * abs(whole).max()):
                return True
        return False


def _array(values: Any) -> Any:
    is_array = isinstance(values, np.ndarray) and is_plain(values.dtype)
    return values if is_array or isinstance(values, pd.Categorical) else pd.Series(values).array


def _is_summary(value: Any, rows: int) -> bool:
    if isinstance(value, np.ndarray | pd.Series | pd.Index | list):
        return np.shape(value)[:1] != (rows,)
    return not isinstance(value, dict) and bool(is_scalar(value))  # a spline's dict passes for one


@lru_cache(maxsize=256)
def _compiled(code: str) -> CodeType:
    return compile(ast.unparse(_Remembering().visit(ast.parse(code, mode="eval"))), "", "eval")


class _Remembering(ast.NodeTransformer):
    """Wraps whatever may summarise the rows, such as x.median(), so that its value can be kept."""

    count = 0

    def visit(self, node: ast.AST) -> Any:
        is_step = isinstance(node, ast.Call | ast.Attribute | ast.Subscript)
        name = ast.unparse(getattr(node, "func", node)) if is_step else ""
        self.generic_visit(node)
        if not is_step:
            return node
        self.count += 1
        if isinstance(node, ast.Call) and name in STATEFUL:
            node.func = ast.Name(f"_stateful({name!r}, {self.count})")
            return node
        return ast.Name(f"_summary({self.count}, lambda: {ast.unparse(node)})")
