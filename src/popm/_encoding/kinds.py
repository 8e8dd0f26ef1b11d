"""An encoder for each kind of column.

Each `read`s a column as a block of `width` slots, each a float a row, and says which `outputs` it
makes of them. Text has its own module, `prose`.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._data.columns.column import Column
from .._data.columns.values import Values
from .._data.messages import listing
from .._typing import Array

# Up to this many levels, a column each is cheap and loses nothing.
FEW_LEVELS = 12


@dataclass(frozen=True)
class Output:
    """One output column.

    - "value": the slot in `of`, with its encoder's fill for a gap.
    - "level": 1 where that slot has level number `at`. An unseen level gets `share`.
    - "gaps": the share of the slots in `of` that have a gap.
    - "effect": the sum of the terms in `of`, for component `at`.
    """

    kind: str
    of: tuple[int, ...]
    at: int = 0
    share: float = 0.0


def are_whole(numbers: Array) -> bool:
    return numbers.dtype.kind != "f" or not (numbers > np.floor(numbers)).any()


@dataclass(frozen=True)
class _OneColumn:
    column: Column
    width: ClassVar[int] = 1

    @property
    def name(self) -> str:
        return self.column.name


@dataclass(frozen=True)
class Quantity(_OneColumn):
    """A number, a date or a rank. `fill` is its median in training, from `low` to `high`."""

    fill: float
    low: float
    high: float

    def check(self) -> None:
        if self.column.kind == "category" or not self.low <= self.fill <= self.high:
            raise ValueError(f"column {self.name!r} has a wrong kind or range")

    @property
    def kind(self) -> str:
        """A boolean and a duration are numbers here."""
        return self.column.kind if self.column.kind in ("date", "ordered") else "number"

    def read(self, values: Values, title: str) -> Array:
        coded = self.column.read(values, title)
        if self.column.may_be_codes:
            span = self.high - self.low
            coded[(coded < self.low - span) | (coded > self.high + span)] = np.nan
        _refuse_infinite(coded, title)
        return coded

    def outputs(self, slot: int, seen: Array) -> list[Output]:
        return [Output("value", (slot,))] if self.low < self.high else []

    @property
    def nature(self) -> str:
        if self.column.kind == "date":
            return f"date, as days since 1970, {np.datetime64(int(self.fill), 'D')} for a gap"
        if self.column.kind == "ordered":
            return f"ordered category, as its rank in {listing(self.column.levels)}"
        return f"number, {self.fill:g} for a gap"


def _refuse_infinite(coded: Array, title: str) -> None:
    if (infinite := np.isinf(coded)).any():
        raise ValueError(
            f"{title} is infinite in row {infinite.argmax()}; make such values gaps, as with "
            ".replace([np.inf, -np.inf], np.nan), or clip them"
        )


@dataclass(frozen=True)
class Category(_OneColumn):
    """The number of each row's level. A gap is a level like any other."""

    kind: ClassVar[str] = "category"

    def check(self) -> None:
        if self.column.kind != "category":
            raise ValueError(f"column {self.name!r} must be a category")

    def read(self, values: Values, title: str) -> Array:
        return self.column.read(values, title)

    def outputs(self, slot: int, seen: Array) -> list[Output]:
        """A category of more levels enters through its effects."""
        if (count := len(self.column.levels)) > FEW_LEVELS:
            return []
        shares = np.bincount(seen.astype(np.intp), minlength=count) / len(seen)
        levels = range(count == 2, count)  # of two levels, one says it all
        return [Output("level", (slot,), level, float(shares[level])) for level in levels]

    @property
    def nature(self) -> str:
        return f"category of {len(self.column.levels):,} levels"


@dataclass(frozen=True)
class Unused:
    """A column that the others declined: a "constant", an "identifier", or "text" of no effect."""

    name: str
    kind: str
    width: ClassVar[int] = 1

    @property
    def nature(self) -> str:
        return self.kind

    def outputs(self, slot: int, seen: Array) -> list[Output]:
        return []


def encoder_of(column: Column, values: Values, title: str, used: Array) -> tuple[Any, Array]:
    """The encoder that the `used` rows call for, and the column's slot."""
    coded, rows, kind = column.read(values, title), np.count_nonzero(used), "constant"
    _refuse_infinite(coded, title)
    if column.kind != "category" and len(filled := coded[used & ~np.isnan(coded)]):
        # The median is one of the values, as a mean of two huge ones could overflow.
        low, fill, high = np.sort(filled)[[0, (len(filled) - 1) // 2, -1]].tolist()
        if low < high or len(filled) < rows:
            return Quantity(column, fill, low, high), coded
    if column.kind == "category" and len(column.levels) > 1:
        if not FEW_LEVELS < rows == len(column.levels) - (column.levels[0] == ""):
            return Category(column), coded
        kind = "identifier"  # another level in each row
    return Unused(column.name, kind), np.zeros(len(used))
