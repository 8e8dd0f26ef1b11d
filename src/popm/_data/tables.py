"""Turns lists, arrays and frames into arrays of numbers."""

import re
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._typing import Array, Table
from .frames import column_labels, frame_columns, is_from, is_plain, typed_series
from .messages import show

NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")


def column_name(names: list[Any] | None, column: int) -> str:
    return f"column {show(names[column]) if names else column}"


def as_array(values: Table, name: str) -> Array:
    """Any array-like as an array, with missing values as NaN or None."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.where(values.mask, None, values.data)  # type: ignore[call-overload]
    if (series := typed_series(values)) is not None:
        return series.to_numpy(object, na_value=None) if series.hasnans else np.asarray(series)
    if is_from(values, "polars", "LazyFrame"):
        raise TypeError(f"{name} is a polars LazyFrame; call .collect() on it first")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"the rows of {name} differ in length; make them all equal") from error
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)  # numpy would have turned numbers into text
    return array


def is_missing(value: Any) -> bool:
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def missing(values: Array) -> Array:
    """Where a flattened array has NaN, NaT, None or blank text."""
    if values.dtype.kind not in "OUST":
        return (values != values).ravel()
    blank = [not v.strip() if isinstance(v, str) else is_missing(v) for v in values.flat]
    return np.array(blank, dtype=bool)


def _column_as_floats(column: Table, where: str, remedy: str, offset: int) -> Array:
    series = typed_series(column)
    if hasattr(series, "cat"):
        raise TypeError(f"{where} is a category, not a number; {remedy}")
    cells = as_array(column if series is None else series, where)
    if cells.dtype.kind in "biuf":
        return cells
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {where} is complex; pass real numbers")
    if cells.dtype.kind in "mM":
        raise TypeError(f"{where} holds dates or durations, not numbers; {remedy}")
    if texts := [row for row, value in enumerate(cells) if isinstance(value, str | bytes)]:
        # "0,5" makes a whole column text, and is more telling than its neighbour "1".
        row = min(texts, key=lambda row: bool(NUMERAL.fullmatch(str(cells[row]))))
        raise ValueError(f"{where} holds text ({show(cells[row])} in row {row + offset}); {remedy}")
    numbers = np.empty(len(cells))
    for row, value in enumerate(cells):
        try:
            numbers[row] = np.nan if is_missing(value) and not np.iterable(value) else float(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"{where}, row {row + offset}: {error}; {remedy}") from None
    return numbers


def as_floats(
    values: Table, name: str, remedy: str, offset: int = 0
) -> tuple[Array, list[Any] | None]:
    """A native float64 or float32 array, and a frame's column names. Copies only if it must."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values, None
    if (names := column_labels(values)) is None:
        array = as_array(values, name)
        if array.dtype.kind in "biuf" or not array.size:
            return array.astype("f" if array.dtype == np.float32 else "d", copy=False), None
        if array.ndim != 2:
            floats = _column_as_floats(array.ravel(), name, remedy, offset)
            return floats.reshape(array.shape), None
        columns = list(array.T)
    elif (dtypes := set(getattr(values, "dtypes", ()))) and all(map(is_plain, dtypes)):
        # pandas can hand such a frame over whole.
        return values.to_numpy("f" if dtypes == {np.dtype(np.float32)} else "d"), names
    else:
        columns = frame_columns(values)
    numbers = np.empty((len(values), len(columns)), order="F")
    for at, column in enumerate(columns):
        where = f"{name} {column_name(names, at)}"
        numbers[:, at] = _column_as_floats(column, where, remedy, offset)
    return numbers, names


def for_core(array: Array) -> Array:
    """A matrix with contiguous rows or columns, as the core reads them."""
    size, (rows, columns), (row_step, column_step) = array.itemsize, array.shape, array.strides
    lines = (column_step == size and row_step >= columns * size) or (
        row_step == size and column_step >= rows * size
    )
    return array if lines and array.flags.aligned else np.array(array, order="C")


def realigned(value: Any) -> Any:
    """`value` with its arrays where the core can read them.

    Dask unpickles arrays in place within a message, so they may start at any byte.
    """
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy("K")
    if type(value) is tuple:
        return tuple(map(realigned, value))
    if type(value) is dict:
        return {name: realigned(item) for name, item in value.items()}
    if type(value) is partial:
        return partial(realigned(value.func), *realigned(value.args), **value.keywords)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: realigned(getattr(value, f.name)) for f in fields(value)})
    return value


class Caching:
    """A dataclass whose cached properties stay behind when it is pickled or copied."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
