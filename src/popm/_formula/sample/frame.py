"""The columns of any table as arrays: numbers, booleans, times, and text as categories."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache, reduce
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from ..._data.columns.column import Column, settle
from ..._data.columns.table import is_records
from ..._data.columns.values import (
    EXACT_INTEGERS,
    Numbers,
    Text,
    Times,
    Values,
    as_pandas,
    as_text,
    read_values,
    spelling,
)
from ..._data.frames import library_of, require_in_memory, take_rows
from ..._data.messages import listing, show
from ..._typing import Array, Table

# Arrays of numpy or pandas, by name. A frame of them would be much of a small fit's time.
Arrays = dict[str, Any]
# How each column of text was parsed: the fields of its `Column`.
Formats = dict[str, dict[str, Any]]
_KINDS = {"b": "boolean", "m": "duration", "M": "date"}
_FEW_LEVELS = 100


def open_table(data: Table, name: str = "data") -> Table:
    """A pandas or a narwhals frame."""
    if isinstance(data, pd.DataFrame):
        return data
    require_in_memory(**{name: data})
    if isinstance(data, Mapping):
        columns = {
            key: as_pandas(column).array if library_of(column) not in (None, "pandas") else column
            for key, column in data.items()
        }
        one_row = all(np.ndim(values) == 0 for values in columns.values())
        return pd.DataFrame(columns, index=[0] if one_row else None)
    if is_records(data):
        return pd.DataFrame(data)
    table = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        raise TypeError(
            f"{name} must be a pandas, polars or Arrow table, or a dict of columns, not "
            f"{type(data).__name__}"
        )
    return table


def column_names(table: Table) -> list[str]:
    return [str(name) for name in np.asarray(table.columns, object)]


def _columns(table: Table, wanted: Iterable[str]) -> Iterable[tuple[str, str, Values]]:
    """Each column's name, its title in messages, and its values."""
    labels = np.asarray(table.columns, object).tolist()
    names = list(map(str, labels))
    for name in dict.fromkeys(wanted):
        if names.count(name) != 1:
            raise _no_single_column(name, table)
        column, title = table[labels[names.index(name)]], f"the column {name!r}"
        yield name, title, read_values(nw.to_native(column, pass_through=True), title)


@lru_cache(maxsize=64)
def _dtype_of(words: tuple[str, ...], ordered: bool) -> pd.CategoricalDtype:
    """Kept for the next call, since making indexes is much of a small fit's time."""
    return pd.CategoricalDtype(pd.Index(words, object), ordered)


def row_labels(table: Table) -> pd.Index:
    return table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(len(table))


def read_columns(
    table: Table,
    wanted: Iterable[str],
    terms: Collection[str],
    labels: Collection[str | None],
    classes: Collection[str],
) -> tuple[Arrays, Formats]:
    """The `wanted` columns, with their gaps.

    Text is parsed if it is numbers or dates, except in `labels`. `terms` could be either. The
    words in `classes` are left for the target's reader.
    """
    columns, formats = {}, {}
    for name, title, values in _columns(table, wanted):
        if not isinstance(values, Text):
            columns[name] = _array(values)
            if name in labels:
                _refuse_rounded(columns[name], title)
            continue
        if name in classes:
            columns[name] = _as_given(values)
            continue
        is_marked = name in labels and name in terms and values.declared == "text"
        confirmed = replace(values, declared="category") if is_marked else values
        column = settle(confirmed, name, title, labels=name in labels)
        if column.has_levels:
            columns[name] = _factor(values, column, title)
        elif name in terms and column.kind == "number" and _are_digits(values):
            columns[name] = _factor_of_digits(values, name, title)
        else:
            columns[name] = _parsed(values, column, title)
            formats[name] = {
                key: getattr(column, key) for key in ("unit", "decimal", "order", "zone")
            }
    return columns, formats


def read_new(table: Table, wanted: Iterable[str], fitted: Arrays, formats: Formats) -> Arrays:
    """As `read_columns`, held to the types of the `fitted` rows. Unseen levels follow theirs."""
    columns = {}
    for name, title, values in _columns(table, wanted):
        dtype = fitted[name].dtype
        if isinstance(dtype, pd.CategoricalDtype):
            columns[name] = _with_levels(as_text(values), dtype, name, title)
        elif isinstance(values, Numbers) and values.kind == "number" and dtype.kind in "iuf":
            columns[name] = values.array if values.array.dtype.kind == "u" else _array(values)
        else:
            column = Column(name, _KINDS.get(dtype.kind, "number"), **formats.get(name, {}))
            columns[name] = _parsed(values, column, title, getattr(dtype, "tz", None))
    return columns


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


def _array(values: Numbers | Times) -> Any:
    if isinstance(values, Times):
        times = pd.DatetimeIndex(values.stamps)
        return (times.tz_localize("UTC").tz_convert(values.zone) if values.zone else times).array
    array = values.array
    if values.kind == "duration":
        return pd.to_timedelta(array, "s").array
    if values.kind == "boolean":
        return array if array.dtype == bool else pd.arrays.BooleanArray(array == 1, np.isnan(array))
    return array.astype(np.float64 if array.dtype.kind == "f" else np.int64, copy=False)


def _parsed(values: Values, column: Column, title: str, zone: Any = None) -> Any:
    if column.kind == "date":
        if isinstance(values, Times) and values.zone and zone:
            return _array(Times(values.stamps, zone))
        times = pd.DatetimeIndex(column.stamps(values, title, zone or column.zone))
        return times.tz_localize(zone, np.ones(len(times), bool), "shift_forward").array
    if isinstance(values, Text) and {*map(type, values.labels[:-1])} == {int}:
        return pd.array(values.labels[:-1], "Int64").take(values.codes, allow_fill=True)
    numbers = column.read(values, title)
    if column.kind == "boolean" and not np.isin(np.nan_to_num(numbers), (0, 1)).all():
        return numbers  # to be refused as an unseen level
    return _array(Numbers(numbers, column.kind))


def _refuse_rounded(array: Any, title: str) -> None:
    if array.dtype.kind == "f" and (abs(array) >= EXACT_INTEGERS).any():
        raise ValueError(
            f"{title} holds numbers too long for floating point, which merges neighbouring ones; "
            "read the column as text"
        )


def _are_digits(text: Text) -> bool:
    return all(word.isdecimal() for word in text.words if word)


def _factor_of_digits(text: Text, name: str, title: str) -> pd.Categorical:
    """A cast to text may ask for a factor, or be left from a header row. Two levels fit alike."""
    column = settle(text, name, title, labels=True)
    if len(levels := [*filter(None, column.levels)]) > 2:
        raise ValueError(
            f"{title} holds whole numbers as text, {listing(levels, 4)}; convert it with "
            f"pandas.to_numeric. If they are labels, write C({name})"
        )
    return _factor(text, column, title)


def _as_given(text: Text) -> pd.Categorical:
    """Only blanks change: polars reads an empty cell as a blank where pandas reads a gap."""
    labels = [*map(str, text.labels)] if text.declared == "text" else text.labels
    filled = [label for label, word in zip(labels, text.words, strict=True) if word]
    levels = sorted({*filled}) if text.declared == "text" else filled
    places = dict(zip(levels, range(len(levels)), strict=True))
    codes = np.array([places.get(label, -1) for label in labels])[text.codes]
    return pd.Categorical.from_codes(codes, levels, text.declared == "ordered", validate=False)


def _factor(text: Text, column: Column, title: str) -> pd.Categorical:
    """Each level keeps the commonest of its spellings, and a category its order."""
    places = column.places(text, title).astype(np.intp).tolist()
    words, is_text = [*column.levels, ""], text.declared == "text"
    names: dict[int, Any] = {}
    for at in np.argsort(-text.counts(), kind="stable").tolist():
        if text.words[at] == words[places[at]] != "":
            label = text.labels[at]
            names.setdefault(places[at], " ".join(str(label).split()) if is_text else label)
    if is_text:
        order = sorted(names, key=names.__getitem__)
    else:
        order = [place for place in dict.fromkeys(places) if place in names]
    codes = np.full(len(column.levels) + 1, -1, dtype=np.int32)
    codes[order] = np.arange(len(order))
    levels, ordered = [names[place] for place in order], column.kind == "ordered"
    few_words = len(levels) <= _FEW_LEVELS and all(type(level) is str for level in levels)
    dtype = _dtype_of(tuple(levels), ordered) if few_words else pd.CategoricalDtype(levels, ordered)
    return pd.Categorical.from_codes(codes[places][text.codes], dtype=dtype, validate=False)


def _with_levels(text: Text, dtype: pd.CategoricalDtype, name: str, title: str) -> pd.Categorical:
    levels = dtype.categories.tolist()
    exact = dict(zip(levels, range(len(levels)), strict=True))
    places = np.array([exact.get(label, -1) for label in text.labels])
    if (places[:-1] < 0).any():
        column = Column(name, "category", np.array([*map(spelling, levels)], dtype=object))
        places = np.where(places < 0, column.places(text, title), places).astype(np.intp)
        unseen = [at for at in np.flatnonzero((places < 0) & (text.counts() > 0)) if text.words[at]]
        new = {text.words[at]: text.labels[at] for at in unseen}
        more = {word: place for place, word in enumerate(new, len(levels))}
        places[unseen] = [more[text.words[at]] for at in unseen]
        dtype = pd.CategoricalDtype([*levels, *new.values()], dtype.ordered) if new else dtype
    return pd.Categorical.from_codes(places[text.codes], dtype=dtype, validate=False)


def is_factor(column: Any) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def find_gaps(columns: Arrays) -> dict[str, Array]:
    """For each column that has gaps, their rows."""
    gaps = {name: pd.isna(values) for name, values in columns.items()}
    return {name: rows for name, rows in gaps.items() if rows.any()}


def in_any(gaps: dict[str, Array], rows: int) -> Array:
    return reduce(np.logical_or, gaps.values(), np.zeros(rows, dtype=bool))


def blank_rows(table: Table, suspects: Array) -> Array:
    """Those of the `suspects` that are empty in all of `table`, as a spreadsheet leaves them."""
    part = take_rows(nw.to_native(table, pass_through=True), np.flatnonzero(suspects))
    cells = part.to_numpy(object) if isinstance(part, pd.DataFrame) else nw.from_native(part).rows()
    blank = suspects.copy()
    blank[suspects] = [
        all(not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True for cell in row)
        for row in cells
    ]
    return blank


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * int(count != 1)


def describe_gaps(gaps: dict[str, Array], index: pd.Index) -> str:
    return ", ".join(
        f"{name!r} has {rows.sum():,} (first in row {show(index[rows.argmax()])})"
        for name, rows in gaps.items()
    )


def keep_rows(columns: Arrays, places: Array, whole: Iterable[str]) -> Arrays:
    """Some complete rows, without the levels that they lack, except in the columns `whole`."""
    kept = {name: column.take(places) for name, column in columns.items()}
    for name, values in kept.items():
        if is_factor(values) and name not in whole:
            used = np.bincount(values.codes, minlength=len(values.categories))
            kept[name] = values if used.all() else values.remove_unused_categories()
        elif isinstance(values, pd.arrays.BooleanArray | pd.arrays.IntegerArray):
            kept[name] = values.to_numpy(values.dtype.numpy_dtype)
    return kept
