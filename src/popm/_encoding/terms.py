"""Groupings of rows that have an effect on the target: levels, parts of dates, bands, pairs."""

from dataclasses import dataclass

import numpy as np

from .._backend.native import core, threads
from .._typing import Array

PARTS = ("level", "month", "weekday", "hour")
# What a term gives for a level: its effects on the target's two components, and its log count.
COMPONENTS = ("effect", "spread", "count")
_THURSDAY = 3  # 1 January 1970, with Monday as 0


@dataclass(frozen=True)
class Factor:
    """The level of the slot `column`, a part of its dates, or its band between `edges`."""

    column: int
    part: str = "level"
    edges: tuple[float, ...] = ()

    def check(self) -> None:
        if self.part not in PARTS or list(self.edges) != sorted(self.edges):
            raise ValueError(f"a factor must be one of {PARTS}, and its edges must rise")

    @property
    def suffix(self) -> str:
        """What follows the column's name in the factor's."""
        if self.edges:
            return f".bands{len(self.edges) + 1}"
        return "" if self.part == "level" else f".{self.part}"

    def __call__(self, coded: Array) -> Array:
        values = coded[:, self.column]
        if self.edges:
            bands = (values > np.array(self.edges)[:, None]).sum(axis=0, dtype=np.int8)
            return np.where(np.isnan(values), np.nan, bands)
        if self.part == "month":
            months = np.nan_to_num(np.floor(values)).astype("datetime64[D]").astype("datetime64[M]")
            return np.where(np.isnan(values), np.nan, months.astype(np.int64) % 12)
        if self.part == "weekday":
            return (np.floor(values) + _THURSDAY) % 7
        if self.part == "hour":
            return np.floor(values % 1 * 24 + 1e-7)  # a whole hour may round to just under
        return values


def level_keys(factors: tuple[Factor, ...], coded: Array) -> Array:
    """A key for each row's level. Two given levels share one with a chance of 2**-64."""
    return core.row_keys(np.array([factor(coded) for factor in factors]), threads())


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's level of some factors, as its place among the rising `keys`."""

    factors: tuple[Factor, ...]
    keys: Array
    codes: Array

    @classmethod
    def of(cls, factors: tuple[Factor, ...], coded: Array) -> "Grouping":
        import pandas as pd

        codes, keys = pd.factorize(level_keys(factors, coded), sort=True)
        return cls(factors, keys, codes.astype(np.int32))


@dataclass(frozen=True)
class Term:
    """The levels of one factor, or the cells of two, by their rising `keys`.

    `effects` has a row for each, and a column for each of the first `COMPONENTS`.
    """

    factors: tuple[Factor, ...]
    keys: Array
    effects: Array

    def check(self) -> None:
        shape = self.effects.shape
        if not self.factors or len(shape) != 2 or shape[:1] != self.keys.shape or 0 in shape:
            raise ValueError("a term needs factors, and an effect for each level and component")
        if self.keys.dtype != np.uint64 or (self.keys[1:] <= self.keys[:-1]).any():
            raise ValueError("a term's keys must be rising 64-bit numbers")

    def __call__(self, coded: Array) -> Array:
        """Of shape (components, rows). All are 0 for an unseen level."""
        keys = level_keys(self.factors, coded)
        places = self.keys.searchsorted(keys)
        is_seen = self.keys.take(places, mode="clip") == keys
        return self.effects.take(places, axis=0, mode="clip").T * is_seen
