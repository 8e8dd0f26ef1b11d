"""Checks of a target that is a row of shares, percents or counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend.native import core, threads
from .._typing import Array, Table
from .frames import index_of
from .labels import check_class_count, class_array, near_match
from .margins import (
    Margins,
    column_of_totals,
    is_cumulative,
    margins_of,
    row_called_total,
    row_of_totals,
)
from .messages import doubt, listing, show
from .names import check_names_of_classes
from .tables import as_floats, column_name, for_core

_REMEDY = "convert it to plain numbers: no percent signs, and a point for decimals"
# Rounding K percents moves their sum by about sqrt(K / 12). This times sqrt(K) is five such steps.
_ROUNDING_SLACK = 1.5
# Totals of rounded shares stay within this ratio of each other.
_EVEN_TOTALS = 1.05
_SAFE_TO_ADD = 1e150


@dataclass(frozen=True)
class Totals:
    """What some rows reveal about the table that they belong to."""

    # Least and greatest total of rows that are not counts: as given, then with percents as shares.
    lows: tuple[float, float]
    highs: tuple[float, float]
    all_rise_to_one: bool
    any_sum_to_more: bool
    least: float
    most: float
    margins: Margins | None  # None for shares that sum to 1, which can hold no totals
    called_total: int | None  # a row


def read_shares(
    Y: Table, name: str, offset: int = 0
) -> tuple[Array, Array, list[Any] | None, Totals]:
    """Rows divided by their totals, those totals, a frame's column names, and a summary."""
    values, columns = as_floats(Y, name, _REMEDY, offset)
    check_class_count(values.shape[1], name)
    shares, totals, valid, lows, highs, rise, exceed, least, most = core.normalise_shares(
        for_core(values), threads()
    )
    if not valid:
        raise _first_fault(values, columns, name, offset)
    may_hold_sums = len(values) and _EVEN_TOTALS < most < _SAFE_TO_ADD
    margins = margins_of(values, shares, totals, offset) if may_hold_sums else None
    row = row_called_total(index_of(Y), shares, totals)
    row = None if row is None else row + offset
    return shares, totals, columns, Totals(lows, highs, rise, exceed, least, most, margins, row)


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


def are_counts(parts: list[Totals], width: int) -> bool:
    """Whether the table is whole numbers, and not percents that were rounded."""
    if any(part.highs[0] for part in parts):
        return False
    slack = _ROUNDING_SLACK * width**0.5
    return any(part.least < 100 - slack or part.most > 100 + slack for part in parts)


def find_row_of_totals(parts: list[Totals]) -> int | None:
    margins = [part.margins for part in parts if part.margins]
    row = row_of_totals(margins) if len(margins) == len(parts) else None
    called = (part.called_total for part in parts if part.called_total is not None)
    return next(called, None) if row is None else row


def check_columns_are_classes(parts: list[Totals], columns: list[Any] | None, name: str) -> bool:
    """Warn of a column of totals or of cumulative counts, and say whether all is well."""
    margins = [part.margins for part in parts if part.margins]
    if len(margins) < len(parts):
        return True
    if (column := column_of_totals(margins, columns)) is not None:
        doubt(
            f"{name} {column_name(columns, column)} looks like a total of other classes, but is "
            "read as a class itself; drop it"
        )
        return False
    if is_cumulative(margins, columns):
        rises = margins[0].rises
        remedy = (
            f"np.diff({name}, axis=1, prepend=0)"
            if rises
            else f"-np.diff({name}, axis=1, append=0)"
        )
        doubt(
            f"every row of {name} {'rises' if rises else 'falls'} from class to class, so these "
            f"look cumulative. If so, pass each class's own votes, {remedy}; if not, divide each "
            "row by its total to confirm"
        )
        return False
    return True


def judge_totals(parts: list[Totals], columns: list[Any] | None, name: str) -> None:
    """Refuse cumulative shares, and warn of sums in the table and of totals that disagree."""
    if all(part.all_rise_to_one for part in parts) and any(part.any_sum_to_more for part in parts):
        raise ValueError(
            f"every row of {name}, from row 0 on, rises to 1 or 100 and sums to more, so these "
            f"look cumulative; pass each class's own share: np.diff({name}, axis=1, prepend=0)"
        )
    if (row := find_row_of_totals(parts)) is not None:
        doubt(f"{name} row {row} looks like a total of other rows, but is read as data; drop it")
    if not check_columns_are_classes(parts, columns, name) or row is not None:
        return
    lows = [min(part.lows[i] for part in parts) for i in (0, 1)]
    highs = [max(part.highs[i] for part in parts) for i in (0, 1)]
    if highs[0] > _EVEN_TOTALS * lows[0] and highs[1] > _EVEN_TOTALS * lows[1]:
        doubt(
            f"the rows of {name} are not counts, yet their totals run from {lows[0]:.4g} to "
            f"{highs[0]:.4g}; a class may be missing. Each row is divided by its total"
        )


def arrange_columns(
    columns: list[Any] | None, count: int, classes: Array | None, name: str, *, fitted: bool
) -> tuple[Array, Array | None]:
    """The classes, and each column's place among them (None if they are in order already).

    With `fitted`, the classes are a model's, and columns with quite other names go by position.
    """
    if columns is not None and len(set(columns)) < count:
        raise ValueError(f"{name} repeats a column name in {listing(columns)}; name each once")
    if classes is None:
        _check_order(columns, name)
        return (np.arange(count) if columns is None else class_array(columns)), None
    if columns is not None:
        places = {label: place for place, label in enumerate(classes.tolist())}
        places = {str(label): place for label, place in places.items()} | places
        found = [places.get(column, -1) for column in columns]
        if min(found) >= 0 and len(set(found)) == count:
            return classes, None if found == list(range(len(classes))) else np.array(found)
        if columns != list(range(count)) and not (fitted and max(found) < 0):
            stray = columns[int(np.argmin(found))]
            raise ValueError(
                f"{name} has the column {show(stray)}, which is not in classes {listing(classes)}; "
                f"{near_match(stray, classes)}"
            )
    if count != len(classes):
        raise ValueError(
            f"{name} has {count} columns, but there are {len(classes)} classes, "
            f"{listing(classes)}; give one column a class"
        )
    _check_order(columns, name)
    return classes, None


def _check_order(columns: list[Any] | None, name: str) -> None:
    if columns is not None and columns != list(range(len(columns))):
        check_names_of_classes(columns, name, "columns")


def place_columns(shares: Array, places: Array | None, count: int) -> Array:
    if places is None:
        return shares
    arranged = np.zeros((len(shares), count))
    arranged[:, places] = shares
    return arranged
