"""The independent units of a sample, which the sandwich adds up and the bootstrap draws."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from .._typing import Array


@dataclass(frozen=True, eq=False)
class Units:
    """Row i lies in group `codes[i]`, and group g stands for `copies[g]` independent units.

    In a survey, group g lies in stratum `strata[g]`, and may have none of the fitted rows.
    """

    codes: Array
    copies: Array
    weights: Array  # of each row, within one unit
    noun: str
    strata: Array | None = None

    @property
    def count(self) -> int:
        return round(self.copies.sum())

    @property
    def df(self) -> int:
        return self.count - (1 if self.strata is None else int(self.strata.max()) + 1)

    def __str__(self) -> str:
        strata = 0 if self.strata is None else self.strata.max() + 1
        return f"{self.count:,} {self.noun}" + f" in {strata:,} strata" * int(strata > 1)

    def sums(self) -> csr_array:
        """The sparse matrix that adds rows' scores up into one unit of each group."""
        rows = np.arange(len(self.codes))
        return csr_array((self.weights, (self.codes, rows)), (len(self.copies), len(rows)))

    def layers(self) -> tuple[Array, Array]:
        """Each group's stratum, and the number of units in that."""
        strata = np.zeros(len(self.copies), dtype=int) if self.strata is None else self.strata
        return strata, np.bincount(strata, self.copies)[strata]

    def centred(self, values: Array) -> Array:
        """A row of `values` for each group, less the mean of its stratum."""
        strata, sizes = self.layers()
        means = csr_array((self.copies / sizes, (strata, np.arange(len(strata))))) @ values
        return values - means[strata]

    def row_weights(self, copies: Array) -> Array:
        """The rows' weights, for other numbers of copies along the last axis."""
        return copies.take(self.codes, axis=-1) * self.weights
