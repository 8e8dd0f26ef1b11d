"""Checks of a target that is a row of shares, percents or counts."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend.native import core, threads
from .._typing import Array, Table
from .labels import check_class_count, class_array, near_match
from .messages import listing, show, warn
from .tables import as_floats, column_name, for_core

_REMEDY = "convert it to plain numbers: no percent signs, and a point for decimals"
# Rounding K percents moves their sum by about sqrt(K / 12). This times sqrt(K) is five such steps.
_ROUNDING_SLACK = 1.5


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


def read_shares(
    Y: Table, name: str, offset: int = 0
) -> tuple[Array, Array, list[Any] | None, Totals]:
    """Rows divided by their totals, those totals, a frame's column names, and a summary."""
    values, columns = as_floats(Y, name, _REMEDY, offset)
    check_class_count(values.shape[1], name)
    shares, totals, valid, *summary = core.normalise_shares(for_core(values), threads())
    if not valid:
        raise _first_fault(values, columns, name, offset)
    return shares, totals, columns, Totals(*summary)  # type: ignore[arg-type]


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


def judge_totals(parts: list[Totals], name: str) -> None:
    """Refuse cumulative rows, and warn of totals that disagree."""
    if all(part.all_rise_to_one for part in parts) and any(part.any_sum_to_more for part in parts):
        raise ValueError(
            f"every row of {name}, from row 0 on, rises to 1 or 100 and sums to more, so these "
            f"look cumulative; pass each class's own share: np.diff({name}, axis=1, prepend=0)"
        )
    lows = [min(part.lows[i] for part in parts) for i in (0, 1)]
    highs = [max(part.highs[i] for part in parts) for i in (0, 1)]
    if highs[0] > 1.05 * lows[0] and highs[1] > 1.05 * lows[1]:
        warn(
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
        if columns is not None and _looks_alphabetical(columns):
            warn(
                f"the columns of {name} are in alphabetical order, {listing(columns)}, and are "
                "taken as lowest to highest; pass classes=[...] to confirm or change that order"
            )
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
    return classes, None


def _looks_alphabetical(columns: list[Any]) -> bool:
    if not all(isinstance(column, str) for column in columns):
        return False
    if columns != sorted(columns) and columns != sorted(columns, key=str.casefold):
        return False
    pattern = r"(?:(?<![^\s_(\[])-)?\d+(?:\.\d+)?"  # a hyphen is a minus only at a word's start
    numbers = [[float(n) for n in re.findall(pattern, column)] for column in columns]
    return not all(numbers) or numbers[0] == numbers[-1] or numbers != sorted(numbers)


def place_columns(shares: Array, places: Array | None, count: int) -> Array:
    if places is None:
        return shares
    arranged = np.zeros((len(shares), count))
    arranged[:, places] = shares
    return arranged
