"""Finds sums in a table of votes: columns and rows of totals, and cumulative counts.

A sum that holds in every row holds in the column sums too. So those are searched, which costs next
to nothing, and a match is then confirmed on a few of the rows.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from .._typing import Array
from .nonanswers import words_of

_PROBE_ROWS = 64
# The first or the last group's subtotal is looked for this far from its end of the table.
_LONGEST_GROUP = 1000
# Weighted counts are rounded apart from their totals. Smaller counts than 1 / these must be exact.
_COLUMN_TOLERANCE, _ROW_TOLERANCE = 1e-2, 1e-3
# A count of c matches a sum by chance about once in c + 1 times. A match must beat these odds.
_LOG_ODDS = np.log(2000)
# Fewer different rows than the first can show any pattern, and than the second, any order.
_FEW_ROWS, _MANY_ROWS = 3, 30
# Tables that were typed in have slips, so a column of totals may be wrong in this share of rows.
_SLIPS = 0.1
# A grand total is the sum of all other rows, or half of it with subtotals, or a third with two
# levels of them.
_LEVELS = (1, 2, 3)

_TOTAL = re.compile(r"((\w+ )*(sub)?totals?( \w+)*|all|overall|sum|n|count|base|margin)")
_CUMULATIVE = re.compile(r"cum|[<>]=|[≤≥]|\+$|at.(least|most)|up.to|or.(more|less|better|worse)")


@dataclass(frozen=True)
class Margins:
    """What a block of rows says about sums. Its size does not grow with the rows."""

    rows: int
    sums: list[float]  # of the columns
    probe: Array  # rows from all over the block
    largest: Array  # the row with the largest total
    largest_at: int
    largest_total: float
    subtotal_at: int | None
    rises: bool  # in every row
    falls: bool


def margins_of(values: Array, shares: Array, totals: Array, offset: int = 0) -> Margins:
    """`values` is the table as given, which equals `shares` times `totals`."""
    sums, at = (totals @ shares).tolist(), int(totals.argmax())
    probe = np.array(values[:: -(-len(values) // _PROBE_ROWS)], np.float64)
    rises = sums == sorted(sums) and _never_fall(probe) and _never_fall(values)
    falls = sums[::-1] == sorted(sums) and all(_never_fall(v[:, ::-1]) for v in (probe, values))
    subtotal = _subtotal(values, totals)
    if subtotal is None and (subtotal := _subtotal(values[::-1], totals[::-1])) is not None:
        subtotal = len(values) - 1 - subtotal
    subtotal = None if subtotal is None else subtotal + offset
    largest = values[at].astype(np.float64)
    most = float(totals[at])
    return Margins(len(values), sums, probe, largest, at + offset, most, subtotal, rises, falls)


def _never_fall(values: Array) -> bool:
    return bool((values[:, 1:] >= values[:, :-1]).all())


def _is_sum(row: Array, sums: Array, terms: int) -> bool:
    """Whether `row` equals `sums`, of so many other rows, and not by chance."""
    if terms < 2 or abs(row - sums).max() > _ROW_TOLERANCE * row.max():
        return False
    return bool(terms >= 5 or (row % 1).any() or np.log1p(row).sum() > _LOG_ODDS)


def _subtotal(values: Array, totals: Array) -> int | None:
    """The first row that is the sum of all before it."""
    totals = totals[:_LONGEST_GROUP]
    for row in (totals.cumsum() == 2 * totals).nonzero()[0].tolist():
        if row > 1 and _is_sum(values[row], values[:row].sum(axis=0), row):
            return row
    return None


def _whole(parts: Sequence[Margins]) -> tuple[list[float], int]:
    """The sums of the columns, and the number of rows."""
    sums = zip(*(part.sums for part in parts), strict=True)
    return list(map(sum, sums)), sum(part.rows for part in parts)


def row_of_totals(parts: Sequence[Margins]) -> int | None:
    """A row that adds up all the others, or else a run of them at an end of a block."""
    top, (sums, rows) = max(parts, key=lambda part: part.largest_total), _whole(parts)
    level = round(sum(sums) / top.largest_total) - 1
    if level in _LEVELS and _is_sum(
        top.largest, (sums - top.largest) / level, rows + 1 - 2 * level
    ):
        return top.largest_at
    return next((part.subtotal_at for part in parts if part.subtotal_at is not None), None)


def weights_that_total(ranks: Array, weights: Array) -> int | None:
    """In a long table of labels with their counts, a row of totals. Each class has one."""
    top = int(weights.argmax())
    if abs(2 * weights[top] - weights @ (ranks == ranks[top])) > _ROW_TOLERANCE * weights[top]:
        return None
    sums = np.bincount(ranks, weights)
    largest = np.zeros_like(sums)
    np.maximum.at(largest, ranks, weights)
    others = int(np.count_nonzero(weights) // np.count_nonzero(sums)) - 1
    return top if _is_sum(largest, sums - largest, others) else None


def row_called_total(index: Any, shares: Array, totals: Array) -> int | None:
    """The first, last or largest row, if `index` calls it a total and it is a mean of the rest.

    A margin of percents sums to 100 like any other row, so only its name gives it away.
    """
    if index is None or index.dtype.kind != "O" or len(index) < _FEW_ROWS:
        return None
    for row in (len(index) - 1, 0, int(totals.argmax())):
        label = index[row][0] if isinstance(index[row], tuple) else index[row]
        if words_of(label) != "n" and _TOTAL.fullmatch(words_of(label)):
            others = np.delete(shares, row, axis=0)
            if ((others.min(axis=0) <= shares[row]) & (shares[row] <= others.max(axis=0))).all():
                return row
    return None


def _different_rows(parts: Sequence[Margins]) -> Array:
    """The probes, without rows that repeat the shares of another."""
    probe = np.concatenate([part.probe for part in parts])
    shares = (probe / probe.sum(axis=1, keepdims=True)).round(9)
    return probe[np.unique(shares, axis=0, return_index=True)[1]]


def _summands(sums: list[float], column: int) -> Iterator[list[int]]:
    """Columns whose sums add up to that of `column`: all the others, or a run beside it."""
    low, high = sums[column] * (1 - _COLUMN_TOLERANCE), sums[column] * (1 + _COLUMN_TOLERANCE)
    if low <= sum(sums) - sums[column] <= high:
        yield [other for other in range(len(sums)) if other != column]
    for side in (range(column - 1, -1, -1), range(column + 1, len(sums))):
        running = 0.0
        for count, other in enumerate(side, 1):
            running += sums[other]
            if running > high:
                break
            if running >= low:
                yield list(side[:count])


def column_of_totals(parts: Sequence[Margins], names: list[Any] | None) -> int | None:
    """A column that adds up or averages others, is the base of percents, or is called a total."""
    sums, rows = _whole(parts)
    whole = sum(sums)
    for column, own in enumerate(sums):
        for terms in _summands(sums, column):
            if sum(sums[term] > 0 for term in terms) > 1 and _adds_up(parts, column, terms):
                return column
        for unit in (1, 100):
            if abs((whole - own) / rows / unit - 1) < _COLUMN_TOLERANCE / 2 and _is_base(
                parts, column, unit
            ):
                return column
    fractions = sum(np.count_nonzero(part.probe % 1, axis=0) for part in parts)
    percents = abs(whole / rows / 100 - 1) < 5 * _COLUMN_TOLERANCE  # small ones may have decimals
    if len(sums) > 2 and not percents and np.max(fractions) == np.sum(fractions) >= _FEW_ROWS:
        return int(np.argmax(fractions))  # a mean among counts
    # A total may count votes that the table leaves out. "All" may also be an honest class.
    for column, name in enumerate(names or ()):
        if rows > 1 and isinstance(name, str) and _TOTAL.fullmatch(words_of(name)):
            probe = _different_rows(parts)
            votes, rest = probe[:, column], probe.sum(axis=1) - probe[:, column]
            if (votes >= 0.8 * rest).all() or ((abs(rest - 100) <= 2) & (votes > 2)).all():
                return column
    return None


def _adds_up(parts: Sequence[Margins], column: int, terms: list[int]) -> bool:
    def matches(rows: Array) -> Array:
        total = rows[:, column]
        return abs(rows[:, terms].sum(axis=1) - total) <= _COLUMN_TOLERANCE * total

    probe = np.concatenate([part.probe for part in parts])
    if matches(probe).mean() < 1 - _SLIPS:
        return False
    different, of_all = _different_rows(parts), len(terms) == probe.shape[1] - 1
    if matches(different).mean() < 1 - _SLIPS:
        return False
    # Rows of few votes repeat, and each repeat tells more, unless a rare class is the sum.
    rows = probe if of_all else different
    totals = rows[matches(rows), column]
    # One class seldom holds as much as three others, so then two rows are enough.
    of_many = of_all and len(terms) > 2 and (different[:, terms] > 0).mean() > 0.5
    evidence = np.log1p(totals).sum() + of_many * len(totals) * np.log(len(terms) / 2)
    return bool(len(different) >= _FEW_ROWS - of_many and evidence > _LOG_ODDS)


def _is_base(parts: Sequence[Margins], column: int, unit: int) -> bool:
    """Whether the other columns are shares or rounded percents, which this one spoils."""
    probe = _different_rows(parts)
    own, slack = probe[:, column], 2 * _COLUMN_TOLERANCE * unit
    rest = probe.sum(axis=1) - own
    if len(probe) < _FEW_ROWS or (abs(rest - unit) > slack).any() or (own <= slack).any():
        return False
    if (np.delete(probe, column, axis=1) % 1).any():
        return not (own % 1).any()
    # Counts may total about 100 too, but then they vary no less than any one class does.
    return bool(
        unit == 100
        and (len(probe) - 1) * np.log(max(own.std() / (np.ptp(rest) + 0.5), 1)) > _LOG_ODDS
    )


def is_cumulative(parts: Sequence[Margins], names: list[Any] | None) -> bool:
    """Whether rows look like running totals, from the lowest class or from the highest."""
    rises = all(part.rises for part in parts)
    if not (rises or all(part.falls for part in parts)):
        return False
    probe = _different_rows(parts)[:, :: 1 if rises else -1]
    rows, width = probe.shape
    named = sum(bool(_CUMULATIVE.search(str(name).casefold())) for name in names or ())
    if named >= max(width - 1, 2):
        return True
    last = np.concatenate([part.probe[:, -1 if rises else 0] for part in parts])
    if rows < _FEW_ROWS or ((probe % 1 == 0).all() and np.log1p(last).sum() < _LOG_ODDS):
        return False
    if np.ptp(last) == 0 and np.ptp(probe.sum(axis=1)) > 0:  # each row ends in the same total
        return rows * (width - 1) >= 6
    # Honest counts often rise, as for stars, but ever faster towards their largest class.
    steps = np.diff(probe, axis=1, prepend=0)
    last_step, cells = steps[:, -1] / steps.max(axis=1), rows * (width - 2)
    levels_off = cells >= 12 and (last_step < 1 / 3).all()
    enough = cells >= (12 if probe.max() <= 1 else 27)  # shares would not sum to more than 1
    if rises and (levels_off or (enough and (last_step < 1).mean() > 0.25)):
        return True
    return width > 2 and rows >= _MANY_ROWS and _log_odds_against_order(probe) > 3


def _log_odds_against_order(rows: Array) -> float:
    """Neighbours that come close in some rows would swap in others, were their leads normal."""
    pairs = rows[:, 1:] + rows[:, :-1]
    leads = np.ma.masked_array(np.diff(rows, axis=1), pairs == 0) / pairs
    scores = (leads.mean(axis=0) / leads.std(axis=0)).filled(np.inf)
    return float(-leads.count(axis=0) @ log_ndtr(scores))
