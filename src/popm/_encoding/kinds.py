"""An encoder for each kind of column.

Each `learn`s a column or declines it, `read`s it as a block of `width` slots, each a float a row,
and says which `outputs` it makes of them. Text has its own module, `prose`.
"""

import re
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from .._data.columns import Column, Numbers, Values, as_text, settle
from .._data.messages import listing
from .._typing import Array

# Up to this many levels, a column each is cheap and loses nothing.
FEW_LEVELS = 12
_KEY_NAME = re.compile(
    r"(^|[\W_])(?i:id|uuid)$|[a-z](Id|ID)$|^(?i:id)[\W_]|^Unnamed: 0$|^index$|^$"
)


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


def is_key(name: str) -> bool:
    return bool(_KEY_NAME.search(name))


def settle_feature(values: Values, name: str, title: str, used: Array) -> Column:
    """Whole numbers, and any text, are labels if their name is that of a key."""
    if is_key(name) and isinstance(values, Numbers) and are_whole(values.array):
        values = as_text(values)
    return settle(values, name, title, used, labels=is_key(name))


@dataclass(frozen=True)
class Quantity:
    """A number, a date or a rank. `fill` is its median in training, from `low` to `high`."""

    column: Column
    fill: float
    low: float
    high: float
    width: ClassVar[int] = 1

    def check(self) -> None:
        if self.column.kind == "category" or not self.low <= self.fill <= self.high:
            raise ValueError(f"column {self.name!r} has a wrong kind or range")

    @classmethod
    def learn(cls, column: Column, coded: Array, title: str, used: Array) -> Self | None:
        """`coded` is as `column` reads it."""
        _refuse_infinite(coded, title)
        filled = coded[used & ~np.isnan(coded)]
        if column.kind == "category" or not len(filled):
            return None
        # The median is one of the values, as a mean of two huge ones could overflow.
        filled.sort()
        low, fill, high = filled[[0, (len(filled) - 1) // 2, -1]].tolist()
        return cls(column, fill, low, high) if low < high or len(filled) < used.sum() else None

    @property
    def name(self) -> str:
        return self.column.name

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
class Category:
    """The number of each row's level. A gap is a level like any other."""

    column: Column
    kind: ClassVar[str] = "category"
    width: ClassVar[int] = 1

    def check(self) -> None:
        if self.column.kind != "category":
            raise ValueError(f"column {self.name!r} must be a category")

    @classmethod
    def learn(cls, column: Column, coded: Array, title: str, used: Array) -> Self | None:
        """It declines a constant, and an identifier: another level in each row."""
        if column.kind != "category" or len(column.levels) < 2:
            return None
        filled = len(column.levels) - (column.levels[0] == "")
        return None if FEW_LEVELS < used.sum() == filled else cls(column)

    @property
    def name(self) -> str:
        return self.column.name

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
