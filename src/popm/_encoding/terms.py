"""Groupings of rows that have an effect on the target: levels, parts of dates, bands, pairs."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array

PARTS = ("level", "month", "weekday", "hour")
_THURSDAY = 3  # 1 January 1970, with Monday as 0


def mix(keys: Array, values: Array) -> Array:
    """64-bit `keys`, each hashed with a float. Equal floats hash alike, and so do NaNs."""
    keys = keys ^ np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    for shift, odd in ((32, 0xBF58476D1CE4E5B9), (29, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(odd)
    return (keys ^ (keys >> np.uint64(32))) + np.uint64(1)


def row_keys(columns: Array | list[Array]) -> Array:
    """A key for each row. Two given rows that differ share one with a chance of 2**-64."""
    keys = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        keys = mix(keys, column)
    return keys


@dataclass(frozen=True)
class Factor:
    """A column's level, one part of its dates, or the band between `edges` that it lies in."""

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
            return np.where(np.isnan(values), np.nan, np.searchsorted(self.edges, values))
        if self.part == "month":
            months = np.nan_to_num(np.floor(values)).astype("datetime64[D]").astype("datetime64[M]")
            return np.where(np.isnan(values), np.nan, months.astype(np.int64) % 12)
        if self.part == "weekday":
            return (np.floor(values) + _THURSDAY) % 7
        if self.part == "hour":
            return np.floor(values % 1 * 24 + 1e-7)  # a whole hour may round to just under
        return values


@dataclass(frozen=True)
class Term:
    """The levels of one factor, or the cells of two, by their rising `keys`.

    `effects` has a row for each, and a column for each component of the target. `variances` are
    those of the effects over the residual's, by component.
    """

    factors: tuple[Factor, ...]
    keys: Array
    effects: Array
    variances: Array

    def check(self) -> None:
        shapes = self.keys.shape + self.variances.shape
        if not self.factors or len(shapes) != 2 or self.effects.shape != shapes or 0 in shapes:
            raise ValueError("a term needs factors, and an effect for each level and component")
        if self.keys.dtype != np.uint64 or (self.keys[1:] <= self.keys[:-1]).any():
            raise ValueError("a term's keys must be rising 64-bit numbers")

    def __call__(self, coded: Array) -> Array:
        """Each row's effects, which are 0 for an unseen level."""
        keys = row_keys([factor(coded) for factor in self.factors])
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return self.effects[places] * (self.keys[places] == keys)[:, None]
