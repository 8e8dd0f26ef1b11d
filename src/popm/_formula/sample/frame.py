"""The columns of any frame as pandas: numbers in numpy's types, and text as categories."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from ..._data import DataWarning, warn
from ..._data.frames import ordered_categories, require_in_memory
from ..._data.messages import listing, show
from ..._data.rows import Block, LocalRows
from ..._penalised.designs.outliers import FLATTENS, find_outlier
from ..._typing import Array, Table

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
# A factor with more levels than this, nearly all numbers, is a measurement with a stray word.
_MANY_NUMERALS = 10
# A value that makes a deviation this many times as large leaves the rest 1e-5 of the variance.
_SWAMPS = 300.0


def open_table(data: Table, name: str = "data") -> Table:
    """A pandas or a narwhals frame."""
    require_in_memory(**{name: data})
    if isinstance(data, Mapping):
        one_row = all(np.ndim(values) == 0 for values in data.values())
        return pd.DataFrame(dict(data), index=[0] if one_row else None)
    if isinstance(data, pd.DataFrame):
        return data
    table = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        raise TypeError(
            f"{name} must be a pandas, polars or Arrow table, or a dict of columns, not "
            f"{type(data).__name__}"
        )
    return table


def column_names(table: Table) -> list[str]:
    return [str(name) for name in table.columns]


def read_frame(table: Table, wanted: Iterable[str]) -> pd.DataFrame:
    """The `wanted` columns, with the table's index if it has one. Gaps stay, as NaN."""
    names = column_names(table)
    columns = {}
    for name in dict.fromkeys(wanted):
        if names.count(name) != 1:
            raise _no_single_column(name, table)
        if isinstance(table, pd.DataFrame):
            columns[name] = _plain(table.iloc[:, names.index(name)], name)
        else:
            columns[name] = _plain(_to_pandas(table.get_column(name)), name)
    index = table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(len(table))
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False).set_axis(index)


def _no_single_column(name: str, table: Table) -> ValueError:
    names = column_names(table)
    if name in names:
        return ValueError(f"the data has several columns called {name!r}; rename all but one")
    folded = {known.casefold(): known for known in names}
    close = get_close_matches(name.casefold(), folded, 1)
    close = close or [known for known in folded if known.startswith(name.casefold())]
    remedy = f"its columns are {listing(names)}"
    if isinstance(table, pd.DataFrame) and name in table.index.names:
        remedy = "it is in the index, so call reset_index() first"
    elif re.fullmatch(r"[\w.]+\(.*\)", name):
        remedy = "a response is plain columns, as in 'rating ~ x' or 'low + mid + high ~ x'"
    elif close:
        known = folded[close[0]]
        remedy = f"did you mean {known!r}?"
        remedy += "" if known.isidentifier() else f" In a formula, write it as `{known}`"
    return ValueError(f"the data has no column {name!r}; {remedy}")


def _to_pandas(column: Any) -> pd.Series:
    """Without pyarrow, which polars' own conversion needs."""
    if column.implementation.is_pyarrow() and column.dtype == nw.Categorical:
        made = column.to_native().to_pandas()  # its levels may be numbers
        # An unordered dictionary lists its levels as they happened to come.
        return made if made.cat.ordered else made.cat.set_categories(sorted(made.cat.categories))
    if column.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return pd.Series(column.to_numpy())
    order, text = ordered_categories(column.to_native()), column.cast(nw.String)
    levels = order or text.drop_nulls().unique().sort().to_list()
    codes = np.full(len(text), -1)
    if levels:
        places = {level: place for place, level in enumerate(levels)}
        codes = text.replace_strict(places, return_dtype=nw.Int32).fill_null(-1).to_numpy()
    return pd.Series(pd.Categorical.from_codes(codes, levels, ordered=bool(order)))


def _plain(column: pd.Series, name: str) -> Any:
    kind = column.dtype.kind
    if kind == "c":
        raise TypeError(f"the column {name!r} is complex; pass real numbers")
    if kind in "mM":
        return column.array
    if kind in "biuf":
        # Small integer types would overflow in a term such as I(x**2).
        whole = kind != "f" and not column.hasnans
        dtype = (bool if kind == "b" else np.int64) if whole else np.float64
        return column.to_numpy(dtype) if whole else column.to_numpy(dtype, na_value=np.nan)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _without_blanks(column.array)
    if hasattr(column.dtype, "pyarrow_dtype") and (order := ordered_categories(column)):
        return pd.Categorical(column.astype(object), order, ordered=True)
    try:
        codes, levels = pd.factorize(column)
    except TypeError:
        raise TypeError(f"the column {name!r} holds collections; give it one value a row") from None
    held = pd.api.types.infer_dtype(levels)
    if held in _NUMBERS:
        whole = held in ("integer", "boolean") and codes.min() >= 0
        values = np.array(levels.tolist(), dtype=None if whole else float)
        return values[codes] if whole else np.append(values, np.nan)[codes]
    distinct, places = np.unique(
        np.array([str(level) for level in levels.tolist()], object), False, True
    )
    codes = np.append(places, -1).astype(np.int32)[codes]
    return _without_blanks(pd.Categorical.from_codes(codes, distinct, validate=False))


def _without_blanks(column: pd.Categorical) -> pd.Categorical:
    """polars reads an empty cell as a blank where pandas reads a gap."""
    blanks = [level for level in column.categories.tolist() if not str(level).strip()]
    return column.remove_categories(blanks) if blanks else column


def is_factor(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def find_gaps(frame: pd.DataFrame) -> dict[str, Array]:
    """For each column that has gaps, their rows."""
    gaps = {name: np.asarray(pd.isna(column.array)) for name, column in frame.items()}
    return {name: rows for name, rows in gaps.items() if rows.any()}


def describe_gaps(gaps: dict[str, Array], index: pd.Index) -> str:
    return ", ".join(
        f"{name!r} has {rows.sum():,} (first in row {show(index[rows.argmax()])})"
        for name, rows in gaps.items()
    )


def keep_rows(frame: pd.DataFrame, rows: Array, whole: Iterable[str]) -> pd.DataFrame:
    """A copy of the marked rows, without the levels that they lack, except in columns `whole`."""
    kept = frame if rows.all() else frame[rows]
    columns = {}
    for name, column in kept.items():
        values = column.array
        if is_factor(column) and name not in whole:
            used = np.bincount(values.codes, minlength=len(values.categories)) > 0
            values = values if used.all() else values.remove_unused_categories()
        columns[name] = values.copy()
    return pd.DataFrame(columns, index=pd.RangeIndex(len(kept)), copy=False)


def far_values(name: str, values: Array, index: pd.Index) -> list[str]:
    """A note on any value, such as -999 for "missing", that alone decides a column's effect."""
    with np.errstate(all="ignore"):
        scale = 1 / values.std(keepdims=True)
    rows = LocalRows(Block(values[:, None], values))
    found = find_outlier(rows, scale, FLATTENS) if 0 < scale[0] < np.inf else None
    if not found:
        return []
    note = (
        f"the column {name!r} has {found.value:.10g} in row {show(index[found.row])}, so far out "
        "that it hides the other rows' differences. If it means missing, make it NaN; if it is "
        f"real, transform the column, or write I({name}) to confirm"
    )
    if found.ratio > _SWAMPS:
        warn(note, DataWarning)
    return [note]


def doubt_levels(name: str, levels: pd.Index) -> None:
    """Warn of a factor whose levels look like slips."""
    texts = [level for level in levels.tolist() if isinstance(level, str)]
    if len(texts) > _MANY_NUMERALS:
        cleaned = pd.Series(texts).str.replace(r"[,%$\s]", "", regex=True)
        numbers = pd.to_numeric(cleaned, errors="coerce").notna().to_numpy()
        if numbers.mean() > 0.8:
            example = texts[numbers.argmin()]
            warn(
                f"the column {name!r} holds numbers as text, such as {example!r}, so it is a "
                f"factor with {len(texts):,} levels; convert it with pd.to_numeric, or write "
                f"C({name}) to confirm",
                DataWarning,
            )
    seen: dict[str, str] = {}
    for text in texts:
        # Among many levels, such as codes, two may well differ by case alone.
        key = text.strip().casefold() if len(texts) <= 100 else text.strip()
        if seen.setdefault(key, text) != text:
            warn(
                f"the column {name!r} has the levels {seen[key]!r} and {text!r}, which are fitted "
                f"apart; give them one spelling, or write C({name}) to confirm",
                DataWarning,
            )
            return
