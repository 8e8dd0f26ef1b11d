"""Checks of a target that is a row of shares, percents or counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend.native import core, threads
from .._typing import Array, Table
from .frames import index_of
from .labels import check_class_count, class_array, near_match, places_among
from .margins import (
    Margins,
    column_of_totals,
    is_cumulative,
    margins_of,
    row_called_total,
    row_of_totals,
)
from .messages import listing, show
from .names import check_names_of_classes
from .tables import as_floats, column_name, for_core

_REMEDY = "convert it to plain numbers: no percent signs, and a point for decimals"
# Rounding K percents moves their sum by about sqrt(K / 12). This times sqrt(K) is five such steps.
_ROUNDING_SLACK = 1.5
# Totals of rounded shares stay within this ratio of each other.
_EVEN_TOTALS = 1.05
_SAFE_TO_ADD = 1e150
_CONFIRM = "divide each row by its total to confirm"


@dataclass(frozen=True)
class Totals:
    """What some rows reveal about the table that they belong to."""

    width: int
    fractional: bool  # some value is not a whole number
    all_rise_to_one: bool
    any_sum_to_more: bool
    least: float  # of the rows' totals
    typical: float
    most: float
    margins: Margins | None  # None for shares that sum to 1, which can hold no totals
    called_total: int | None  # a row


def read_shares(
    Y: Table, name: str, offset: int = 0
) -> tuple[Array, Array, list[Any] | None, Totals]:
    """Rows divided by their totals, those totals, a frame's column names, and a summary."""
    values, columns = as_floats(Y, name, _REMEDY, offset)
    check_class_count(values.shape[1], name)
    shares, totals, valid, fractional, rise, exceed, least, most = core.normalise_shares(
        for_core(values), threads()
    )
    if not valid:
        raise _first_fault(values, columns, name, offset)
    uneven = most > _EVEN_TOTALS * least
    may_hold_sums = len(values) and _EVEN_TOTALS < most < _SAFE_TO_ADD
    margins = margins_of(values, shares, totals, offset) if may_hold_sums else None
    row = row_called_total(index_of(Y), shares, totals)
    row = None if row is None else row + offset
    typical = float(np.median(totals[:: len(totals) // 64 + 1])) if fractional and uneven else most
    summary = Totals(values.shape[1], fractional, rise, exceed, least, typical, most, margins, row)
    return shares, totals, columns, summary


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


def are_counts(parts: list[Totals]) -> bool:
    """Whether the table is whole numbers, and not percents that were rounded."""
    if any(part.fractional for part in parts):
        return False
    slack = _ROUNDING_SLACK * parts[0].width ** 0.5
    return any(part.least < 100 - slack or part.most > 100 + slack for part in parts)


def find_row_of_totals(parts: list[Totals]) -> int | None:
    margins = [part.margins for part in parts if part.margins]
    row = row_of_totals(margins) if len(margins) == len(parts) else None
    called = (part.called_total for part in parts if part.called_total is not None)
    return next(called, None) if row is None else row


def check_columns_are_classes(parts: list[Totals], columns: list[Any] | None, name: str) -> None:
    margins = [part.margins for part in parts if part.margins]
    if len(margins) == len(parts) and (column := column_of_totals(margins, columns)) is not None:
        raise ValueError(
            f"{name} {column_name(columns, column)} looks like a total or a mean of the classes; "
            "drop it, or list every class in classes=[...] to rank it as one"
        )


def check_not_cumulative(parts: list[Totals], columns: list[Any] | None, name: str) -> None:
    margins = [part.margins for part in parts if part.margins]
    rises = all(part.all_rise_to_one for part in parts) and any(p.any_sum_to_more for p in parts)
    # Two votes on the top two classes rise to 1 as well, but then all rows are the same.
    rises &= any(p.fractional or not p.least == p.most == parts[0].most for p in parts)
    if rises or (len(margins) == len(parts) and is_cumulative(margins, columns)):
        rises = rises or margins[0].rises
        own = (
            f"np.diff({name}, axis=1, prepend=0)"
            if rises
            else f"-np.diff({name}, axis=1, append=0)"
        )
        raise ValueError(
            f"every row of {name} {'rises' if rises else 'falls'} from class to class, so these "
            f"look cumulative; pass each class's own votes, {own}, or {_CONFIRM}"
        )


def check_rows(parts: list[Totals], name: str) -> None:
    """Refuse a row of totals, and shares or percents that fall short."""
    if (row := find_row_of_totals(parts)) is not None:
        raise ValueError(
            f"{name} row {row} looks like a total of other rows; drop it, or {_CONFIRM}"
        )
    if not any(part.fractional for part in parts):
        return
    typical = float(np.median([part.typical for part in parts]))
    least, most = min(part.least for part in parts), max(part.most for part in parts)
    for whole in (1, 100):
        short = whole / 2 < typical < whole / _EVEN_TOTALS and most < whole * _EVEN_TOTALS
        if short and most > _EVEN_TOTALS * least:
            raise ValueError(
                f"the rows of {name} are not counts, yet their totals run from {least:.4g} to "
                f"{most:.4g}, so a class seems to be missing; add it, or {_CONFIRM}"
            )


def arrange_columns(
    parts: list[Totals], columns: list[Any] | None, classes: Array | None, name: str, fitted: bool
) -> tuple[Array, Array | None]:
    """The classes, and each column's place among them (None if they are in order already).

    With `fitted`, the classes are a model's, and columns with quite other names go by position.
    Columns that `classes` accounts for are confirmed, and any others must look like classes.
    """
    count = parts[0].width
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
        check_columns_are_classes(parts, columns, name)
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
