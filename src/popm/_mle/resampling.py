"""An estimate's covariance from the variance between units.

`influence` has a row for each group: to first order, how far the estimate moves when one of the
group's units is left out. A `Refit` gives the estimate's move for each row of weights, (draws, n),
and NaN where there is no finite maximum.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._typing import Array
from .units import Units

Refit = Callable[[Array], Array]

# Weights made at a time, 16 MiB of them.
_DRAWN = 2**21
# The share of its weight that a unit keeps, if without it a refit has no finite maximum.
_KEPT = 0.1


@dataclass
class Resampler:
    """`lost` counts the refits that had no finite maximum."""

    refit: Refit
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

        In a survey, the rest of a unit's stratum makes up for it.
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
