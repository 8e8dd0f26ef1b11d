"""Refuses sums in a table of votes: columns and rows of totals, and cumulative counts.

A sum that holds in every row holds in the column sums too. So those are searched, which costs next
to nothing, and a match is then confirmed on a few of the rows.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from .._typing import Array
from .names import words_of
from .tables import column_name

PROBE_ROWS = 64
# Totals of rounded shares stay within this ratio of each other.
EVEN_TOTALS = 1.05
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

_TOTAL = re.compile(r"((\w+ )*(sub)?totals?( \w+)*|all|overall|sum|n|count|base|margin)")
_CUMULATIVE = re.compile(r"cum|[<>]=|[≤≥]|\+$|at.(least|most)|up.to|or.(more|less|better|worse)")
_CONFIRM = "divide each row by its total to confirm"


@dataclass
class Sketch:
    """What some rows reveal about the table that they belong to. It does not grow with them.

    The fields from `sums` on are left out for shares that sum to 1, which can hold no totals.
    """

    rows: int
    probe: Array  # rows from all over the table
    fractional: bool  # some value is not a whole number
    rise_to_one: bool  # all rows do
    least: float  # of the rows' totals
    most: float
    total_at: int | None  # a row that is called a total, or that adds up a run of others
    sums: Array | None = None  # of the columns
    largest: Any = None  # the row with the largest total
    largest_at: int = 0
    rises: bool = False  # in every row
    falls: bool = False

    def add_margins(self, values: Array, shares: Array, totals: Array, offset: int) -> None:
        """`values` is the table as given, which equals `shares` times `totals`."""
        self.sums, at = totals @ shares, int(totals.argmax())
        self.largest, self.largest_at = values[at].astype(np.float64), at + offset
        sums = self.sums.tolist()
        self.rises = sums == sorted(sums) and _never_fall(self.probe, values)
        self.falls = sums[::-1] == sorted(sums) and _never_fall(
            self.probe[:, ::-1], values[:, ::-1]
        )
        if (row := _subtotal(values, totals)) is not None:
            self.total_at = offset + row
        elif (row := _subtotal(values[::-1], totals[::-1])) is not None:
            self.total_at = offset + len(values) - 1 - row

    def __add__(self, other: "Sketch") -> "Sketch":
        return replace(
            self if self.most >= other.most else other,
            rows=self.rows + other.rows,
            probe=np.concatenate([self.probe, other.probe]),
            fractional=self.fractional or other.fractional,
            rise_to_one=self.rise_to_one and other.rise_to_one,
            least=min(self.least, other.least),
            total_at=other.total_at if self.total_at is None else self.total_at,
            sums=None if self.sums is None or other.sums is None else self.sums + other.sums,
            rises=self.rises and other.rises,
            falls=self.falls and other.falls,
        )

    def different_rows(self) -> Array:
        """The probe, without rows that repeat the shares of another."""
        shares = (self.probe / self.probe.sum(axis=1, keepdims=True)).round(9)
        return self.probe[np.unique(shares, axis=0, return_index=True)[1]]


def _never_fall(*tables: Array) -> bool:
    return all((table[:, 1:] >= table[:, :-1]).all() for table in tables)


def _is_sum(row: Array, sums: Array, terms: int) -> bool:
    """Whether `row` equals `sums`, of so many other rows, and not by chance."""
    if terms < 2 or abs(row - sums).max() > _ROW_TOLERANCE * row.max():
        return False
    return bool(terms >= 5 or (row % 1).any() or np.log1p(row).sum() > _LOG_ODDS)


def _subtotal(values: Array, totals: Array) -> int | None:
    """The first row that is the sum of all before it."""
    totals = totals[:_LONGEST_GROUP]
    rows = (totals.cumsum() == 2 * totals).nonzero()[0].tolist()
    return next((at for at in rows if _is_sum(values[at], values[:at].sum(axis=0), at)), None)


def row_of_totals(table: Sketch) -> int | None:
    if table.sums is not None:
        # A grand total is the sum of all other rows, or half of it with subtotals, or a third with
        # two levels of them.
        level = round(table.sums.sum() / table.most) - 1
        terms = table.rows + 1 - 2 * level
        if 1 <= level <= 3 and _is_sum(table.largest, (table.sums - table.largest) / level, terms):
            return table.largest_at
    return table.total_at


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


def row_called_total(index: Any, shares: Array, totals: Array, offset: int) -> int | None:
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
                return row + offset
    return None


def check_rows(table: Sketch, names: list[Any] | None, name: str) -> None:
    """Refuse a row of totals, shares or percents that fall short, and cumulative votes."""
    if (row := row_of_totals(table)) is not None:
        raise ValueError(
            f"{name} row {row} looks like a total of other rows; drop it, or {_CONFIRM}"
        )
    if table.fractional and table.most > EVEN_TOTALS * table.least:
        typical, whole = np.median(table.probe.sum(axis=1)), 1 if table.most < 10 else 100
        if whole / 2 < typical < whole / EVEN_TOTALS and table.most < whole * EVEN_TOTALS:
            raise ValueError(
                f"the rows of {name} are not counts, yet their totals run from {table.least:.4g} "
                f"to {table.most:.4g}, so a class seems to be missing; add it, or {_CONFIRM}"
            )
    if (table.rises or table.falls or table.rise_to_one) and _is_cumulative(table, names):
        rises = table.rises or table.rise_to_one
        own = "np.diff({}, axis=1, prepend=0)" if rises else "-np.diff({}, axis=1, append=0)"
        raise ValueError(
            f"every row of {name} {'rises' if rises else 'falls'} from class to class, so these "
            f"look cumulative; pass each class's own votes, {own.format(name)}, or {_CONFIRM}"
        )


def check_columns(table: Sketch, names: list[Any] | None, name: str) -> None:
    if table.sums is not None and (column := next(_columns_of_totals(table, names), -1)) >= 0:
        raise ValueError(
            f"{name} {column_name(names, column)} looks like a total or a mean of the classes; "
            "drop it, or list every class in classes=[...] to rank it as one"
        )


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


def _columns_of_totals(table: Sketch, names: list[Any] | None) -> Iterator[int]:
    """Those that add up or average others, are the base of percents, or are called a total."""
    means = (np.asarray(table.sums) / table.rows).tolist()
    for column, own in enumerate(means):
        for terms in _summands(means, column):
            if sum(means[term] > 0 for term in terms) > 1 and _adds_up(table, column, terms):
                yield column
        for unit in (1, 100):
            is_whole = abs((sum(means) - own) / unit - 1) < _COLUMN_TOLERANCE / 2
            if is_whole and _is_base(table.different_rows(), column, unit):
                yield column
    percents = abs(sum(means) / 100 - 1) < 5 * _COLUMN_TOLERANCE  # small ones may have decimals
    if table.fractional and len(means) > 2 and not percents:
        fractions = np.count_nonzero(table.probe % 1, axis=0)
        if fractions.max() == fractions.sum() >= _FEW_ROWS:
            yield int(fractions.argmax())  # a mean among counts
    # A total may count votes that the table leaves out. "All" may also be an honest class.
    for column, name in enumerate(names or ()):
        if table.rows > 1 and isinstance(name, str) and _TOTAL.fullmatch(words_of(name)):
            votes, rest = table.probe[:, column], np.delete(table.probe, column, 1).sum(axis=1)
            if (votes >= 0.8 * rest).all() or ((abs(rest - 100) <= 2) & (votes > 2)).all():
                yield column


def _adds_up(table: Sketch, column: int, terms: list[int]) -> bool:
    def matches(rows: Array) -> Array:
        total = rows[:, column]
        return abs(rows[:, terms].sum(axis=1) - total) <= _COLUMN_TOLERANCE * total

    if matches(table.probe).mean() < 1 - _SLIPS:
        return False
    different, of_all = table.different_rows(), len(terms) == table.probe.shape[1] - 1
    # Rows of few votes repeat, and each repeat tells more, unless a rare class is the sum.
    rows = table.probe if of_all else different
    totals = rows[matches(rows), column]
    # One class seldom holds as much as three others, so then two rows are enough.
    of_many = of_all and len(terms) > 2 and (different[:, terms] > 0).mean() > 0.5
    evidence = np.log1p(totals).sum() + of_many * len(totals) * np.log(len(terms) / 2)
    enough = len(different) >= _FEW_ROWS - of_many and evidence > _LOG_ODDS
    return bool(enough and matches(different).mean() >= 1 - _SLIPS)


def _is_base(probe: Array, column: int, unit: int) -> bool:
    """Whether the other columns are shares or rounded percents, which this one spoils."""
    own, slack = probe[:, column], 2 * _COLUMN_TOLERANCE * unit
    rest = probe.sum(axis=1) - own
    if len(probe) < _FEW_ROWS or (abs(rest - unit) > slack).any() or (own <= slack).any():
        return False
    if (np.delete(probe, column, axis=1) % 1).any():
        return not (own % 1).any()
    # Counts may total about 100 too, but then they vary no less than any one class does.
    evidence = (len(probe) - 1) * np.log(max(own.std() / (np.ptp(rest) + 0.5), 1))
    return bool(unit == 100 and evidence > _LOG_ODDS)


def _is_cumulative(table: Sketch, names: list[Any] | None) -> bool:
    """Whether rows that all rise, or all fall, are running totals."""
    if table.rise_to_one:  # as do two votes on the top two classes, but then all rows are the same
        return table.most > EVEN_TOTALS and (table.fractional or table.least < table.most)
    probe = table.different_rows()[:, :: 1 if table.rises else -1]
    rows, width = probe.shape
    named = sum(bool(_CUMULATIVE.search(str(name).casefold())) for name in names or ())
    if named >= max(width - 1, 2):
        return True
    last = table.probe.max(axis=1)
    if rows < _FEW_ROWS or (not table.fractional and np.log1p(last).sum() < _LOG_ODDS):
        return False
    if np.ptp(last) == 0 and np.ptp(probe.sum(axis=1)) > 0:  # each row ends in the same total
        return rows * (width - 1) >= 6
    # Honest counts often rise, as for stars, but ever faster towards their largest class.
    steps = np.diff(probe, axis=1, prepend=0)
    last_step, cells = steps[:, -1] / steps.max(axis=1), rows * (width - 2)
    levels_off = cells >= 12 and (last_step < 1 / 3).all()
    enough = cells >= (12 if probe.max() <= 1 else 27)  # shares would not sum to more than 1
    if table.rises and (levels_off or (enough and (last_step < 1).mean() > 0.25)):
        return True
    # Neighbours that come close in some rows would swap in others, were their leads normal.
    pairs = probe[:, 1:] + probe[:, :-1]
    leads = np.ma.masked_array(steps[:, 1:], pairs == 0) / pairs
    scores = (leads.mean(axis=0) / leads.std(axis=0)).filled(np.inf)
    return bool(width > 2 and rows >= _MANY_ROWS and -leads.count(axis=0) @ log_ndtr(scores) > 3)
