"""Turns lists, arrays and frames into arrays of numbers."""

import sys
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._typing import Array, Table
from .frames import (
    column_labels,
    frame_columns,
    is_category,
    is_from,
    is_plain,
    with_gaps,
)
from .messages import show


def column_name(names: list[Any] | None, column: int) -> str:
    return f"column {show(names[column]) if names else column}"


def as_array(values: Table, name: str) -> Array:
    """Any array-like as an array, with missing values as NaN or None."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.where(values.mask, None, values.data)  # type: ignore[call-overload]
    if (gappy := with_gaps(values)) is not None:
        return gappy
    if is_from(values, "polars", "LazyFrame"):
        raise TypeError(f"{name} is a polars LazyFrame; call .collect() on it first")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"the rows of {name} differ in length; make them all equal") from error
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)  # numpy would have turned numbers into text
    return array


def _column_as_floats(column: Array, where: str, remedy: str, offset: int) -> Array:
    if column.dtype.kind in "biuf":
        return column
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {where} is complex; pass real numbers")
    if column.dtype.kind in "mM":
        raise TypeError(f"{where} holds dates or durations, not numbers; {remedy}")
    numbers = np.empty(len(column))
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    texts = [row for row, value in enumerate(column) if isinstance(value, str | bytes)]
    if texts:
        # "0,5" makes a whole column text, and is more telling than its neighbour "1".
        row = next((row for row in texts if not _is_number(column[row])), texts[0])
        raise ValueError(
            f"{where} holds text ({show(column[row])} in row {row + offset}); {remedy}"
        )
    for row, value in enumerate(column):
        try:
            numbers[row] = np.nan if value is None or value is missing else float(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"{where}, row {row + offset}: {error}; {remedy}") from None
    return numbers


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def as_floats(
    values: Table, name: str, remedy: str, offset: int = 0
) -> tuple[Array, list[Any] | None]:
    """A native float64 or float32 array, and a frame's column names. Copies only if it must."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values, None
    names = column_labels(values)
    if names is None:
        array = as_array(values, name)
        columns = None if array.dtype.kind in "biuf" or not array.size else _columns_of(array)
    elif (dtypes := set(getattr(values, "dtypes", ()))) and all(map(is_plain, dtypes)):
        single = dtypes == {np.dtype(np.float32)}  # pandas can hand such a frame over whole
        array, columns = values.to_numpy(np.float32 if single else np.float64), None
    else:
        array, columns = np.empty(values.shape, order="F"), frame_columns(values)
    if columns is not None:
        numbers = np.empty((len(columns), array.size // max(len(columns), 1)))
        for index, column in enumerate(columns):
            where = f"{name} {column_name(names, index)}" if array.ndim == 2 else name
            if is_category(column):
                raise TypeError(f"{where} is a category, not a number; {remedy}")
            numbers[index] = _column_as_floats(as_array(column, name), where, remedy, offset)
        array = numbers.T.reshape(array.shape)
    if array.dtype != np.float64 and array.dtype != np.float32:
        array = array.astype(np.float64)
    return array, names


def _columns_of(array: Array) -> list[Array]:
    return list(array.T) if array.ndim == 2 else [array.ravel()]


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
