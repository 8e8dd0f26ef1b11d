"""Checks of a target that is a row of shares, percents or counts."""

from typing import Any

import numpy as np

from .._backend.native import core, threads
from .._typing import Array, Table
from .frames import index_of
from .labels import check_class_count, class_array, near_match, places_among
from .margins import EVEN_TOTALS, PROBE_ROWS, Sketch, check_columns, row_called_total
from .messages import listing, show
from .names import check_names_of_classes
from .tables import as_floats, column_name, for_core

_REMEDY = "convert it to plain numbers: no percent signs, and a point for decimals"
_SAFE_TO_ADD = 1e150


def read_shares(
    Y: Table, name: str, offset: int = 0
) -> tuple[Array, Array, list[Any] | None, Sketch]:
    """Rows divided by their totals, those totals, a frame's column names, and a sketch."""
    values, columns = as_floats(Y, name, _REMEDY, offset)
    check_class_count(values.shape[1], name)
    shares, totals, valid, fractional, rise, _, least, most = core.normalise_shares(
        for_core(values), threads()
    )
    if not valid:
        raise _first_fault(values, columns, name, offset)
    probe = np.array(values[:: (len(values) - 1) // PROBE_ROWS + 1 or 1], np.float64)
    called = row_called_total(index_of(Y), shares, totals, offset)
    sketch = Sketch(len(values), probe, fractional, rise, least, most, called)
    if len(values) and EVEN_TOTALS < most < _SAFE_TO_ADD:
        sketch.add_margins(values, shares, totals, offset)
    return shares, totals, columns, sketch


def _first_fault(values: Array, columns: list[Any] | None, name: str, offset: int) -> ValueError:
    with np.errstate(all="ignore"):
        totals = values.sum(axis=1, dtype=np.float64)
    bad = ~np.isfinite(values) | (values < 0)
    row = int((bad.any(axis=1) | ~(totals > 0) | np.isinf(totals)).argmax())
    if not bad[row].any():
        problem = "too large; rescale it" if totals[row] else "all zeros; drop rows with no votes"
        return ValueError(f"{name} row {row + offset} is {problem}")
    column = int(bad[row].argmax())
    value = values[row, column]
    kind = "NaN" if np.isnan(value) else "an infinite share" if value > 0 else "a negative share"
    return ValueError(
        f"{name} has {kind} in row {row + offset}, {column_name(columns, column)}; shares must be "
        "finite and not negative, so correct the value (0 for no votes) or drop the row"
    )


def are_counts(table: Sketch) -> bool:
    """Whether the table is whole numbers, and not percents that were rounded."""
    # Rounding K percents moves their sum by about sqrt(K / 12), and this is five such steps.
    slack = 1.5 * table.probe.shape[1] ** 0.5
    return not table.fractional and (table.least < 100 - slack or table.most > 100 + slack)


def arrange_columns(
    table: Sketch, columns: list[Any] | None, classes: Array | None, name: str, fitted: bool
) -> tuple[Array, Array | None]:
    """The classes, and each column's place among them (None if they are in order already).

    With `fitted`, the classes are a model's, and columns with quite other names go by position.
    Columns that `classes` accounts for are confirmed, and any others must look like classes.
    """
    count = table.probe.shape[1]
    named = columns is not None and columns != list(range(count))
    if columns is not None and len(set(columns)) < count:
        raise ValueError(f"{name} repeats a column name in {listing(columns)}; name each once")
    if classes is not None and columns is not None:
        found = places_among(columns, classes)
        if found.min() >= 0 and len(set(found)) == count:
            return classes, None if found.tolist() == list(range(len(classes))) else found
        if named and not (fitted and found.max() < 0):
            stray = columns[found.argmin()]
            raise ValueError(
                f"{name} has the column {show(stray)}, which is not in classes {listing(classes)}; "
                f"{near_match(stray, classes)}"
            )
    if classes is None or named:
        check_columns(table, columns, name)
    if classes is not None and count != len(classes):
        raise ValueError(
            f"{name} has {count} columns, but there are {len(classes)} classes, "
            f"{listing(classes)}; give one column a class"
        )
    if named and columns:
        check_names_of_classes(columns, name)
    if classes is None:
        classes = np.arange(count) if columns is None else class_array(columns)
    return classes, None


def place_columns(shares: Array, places: Array | None, count: int) -> Array:
    if places is None:
        return shares
    arranged = np.zeros((len(shares), count))
    arranged[:, places] = shares
    return arranged
