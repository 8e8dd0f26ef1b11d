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
# Weights made at a time, 16 MiB of them.
_DRAWN = 2**21
# The share of its weight that a unit keeps, if without it a refit has no finite maximum.
_KEPT = 0.1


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


@dataclass
class Resampler:
    """`refit` gives the estimate's move for each row of weights, (draws, n).

    That is NaN where there is no finite maximum, and `lost` counts those.
    """

    refit: Callable[[Array], Array]
    lost: int = 0

    def _moves(self, units: Units, draws: Array, copies_of: Callable[[Array], Array]) -> Array:
        """A refit with no maximum goes only part of the way to its weights (Fay's method).

        Estimates with a finite limit then move almost as far, and the others by several errors.
        """
        size, found = max(_DRAWN // max(len(units.codes), len(units.copies)), 1), []
        for batch in np.split(draws, range(size, len(draws), size)):
            weights = copies_of(batch).take(units.codes, axis=1) * units.weights
            moves = self.refit(weights)
            if (lost := np.isnan(moves[:, 0])).any():
                kept = _KEPT * units.copies[units.codes] * units.weights
                moves[lost] = self.refit(kept + (1 - _KEPT) * weights[lost]) / (1 - _KEPT)
                self.lost += int(lost.sum())
            found.append(moves)
        return np.vstack(found)

    def jackknife(self, units: Units, influence: Array, groups: Array) -> Array:
        """Leaves out a unit of each of `groups` in turn. For the others, `influence` stands in.

        That is each group's move to first order. In a survey, its stratum makes up for the unit.
        """
        strata, moves = units.stratified().strata, influence.copy()
        sizes = np.bincount(strata, units.copies)[strata]

        def without(batch: Array) -> Array:
            copies = units.copies - (batch[:, None] == np.arange(len(sizes)))
            if units.strata is not None:
                copies *= np.where(strata[batch, None] == strata, sizes / (sizes - 1), 1.0)
            return copies

        moves[groups] = self._moves(units, groups, without)
        return units.stratified().sandwich(moves * (1 - 1 / sizes)[:, None])

    def bootstrap(self, units: Units, resamples: int, generator: np.random.Generator) -> Array:
        """Draws units with replacement, within each stratum.

        It draws one fewer than there are, as Rao and Wu do, which removes the bias.
        """
        strata = units.stratified().strata
        members = [np.flatnonzero(strata == stratum) for stratum in range(strata.max() + 1)]

        def drawn(batch: Array) -> Array:
            copies = np.empty((len(batch), len(strata)))
            for groups in members:
                size = round(total := units.copies[groups].sum())
                counts = generator.multinomial(size - 1, units.copies[groups] / total, len(batch))
                copies[:, groups] = counts * (size / (size - 1))
            return copies

        return np.atleast_2d(np.cov(self._moves(units, np.arange(resamples), drawn), rowvar=False))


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
