"""The independent units of a sample, which the sandwich adds up and the bootstrap draws."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from .._typing import Array

# Whole weights with a median from here may be a survey's. As repeats they would shrink its errors
# threefold or more.
_LARGE = 10


@dataclass(frozen=True, eq=False)
class Units:
    """Row i lies in group `codes[i]`, and group g stands for `copies[g]` independent units.

    In a survey, group g lies in stratum `strata[g]`, and may have none of the fitted rows.
    """

    codes: Array
    copies: Array
    weights: Array  # of each row, within one unit
    noun: str
    strata: Any = None

    @property
    def count(self) -> int:
        return round(self.copies.sum())

    @property
    def df(self) -> int:
        """Of a survey's domain, only the units that have fitted rows count."""
        if self.strata is None:
            return self.count - 1
        fitted = np.bincount(self.codes, minlength=len(self.copies)) > 0
        return round(self.copies[fitted].sum()) - int(self.strata.max()) - 1

    def __str__(self) -> str:
        strata = 0 if self.strata is None else self.strata.max() + 1
        return f"{self.count:,} {self.noun}" + f" in {strata:,} strata" * int(strata > 1)

    def sums(self) -> csr_array:
        """The sparse matrix that adds rows' scores up into one unit of each group."""
        rows = np.arange(len(self.codes))
        return csr_array((self.weights, (self.codes, rows)), (len(self.copies), len(rows)))

    def sandwich_terms(self, values: Any) -> tuple[Any, Array]:
        """From a row of `values` for each group: rows whose weighted squares add up to a variance.

        There is no correction for few units (HC0), unless they lie in a survey's strata.
        """
        if self.strata is None:
            return values, self.copies
        totals = csr_array((self.copies, (self.strata, np.arange(len(self.strata))))) @ values
        sizes = np.bincount(self.strata, self.copies)
        stack = vstack if issparse(values) else np.vstack
        weights = self.copies * (sizes / (sizes - 1))[self.strata]
        return stack([values, totals]), np.append(weights, -1 / (sizes - 1))

    def sandwich(self, influence: Array) -> Array:
        values, weights = self.sandwich_terms(influence)
        return (values.T * weights) @ values

    def stratified(self) -> "Units":
        """Units of no survey lie in one stratum."""
        one = np.zeros(len(self.copies), dtype=int)
        return replace(self, strata=one) if self.strata is None else self


def look_like_a_surveys(
    weights: Array, labels: Array | None, patterns: Callable[[], Array]
) -> bool:
    """Whether whole weights are large, though the rows are no table of frequencies.

    Such a table lists several labels for each of the `patterns` of its other columns, and lists
    each equally often. Rows with a count of 0 may be left out, so the odd one is listed less often.
    """
    if np.median(weights) < _LARGE:
        return False
    if labels is None:
        return True
    codes, classes = patterns(), int(labels.max()) + 1
    cells, listed = np.unique(codes * classes + labels, return_counts=True)
    several = np.bincount(cells // classes)[codes] > 1
    return not (np.mean(listed == listed.max()) > 0.75 and several.mean() > 0.5)
