"""Families of independent votes, which differ in how the cuts give the shares."""

from dataclasses import dataclass

import numpy as np

from .._backend.native import core, threads
from .._data.tables import for_core
from .._predictors.heads import between
from .._typing import Array
from .base import marginal_thresholds
from .family import Family, RowDerivatives
from .links import density


@dataclass(frozen=True)
class Cumulative(Family):
    """McCullagh's model: the share up to class k is F(cut_k)."""

    structure = "cumulative"
    odds = "a higher class against a lower one, wherever the scale is cut"
    needs_order = True
    has_linear_pass = True

    def shares(self, cuts: Array, nuisance: Array) -> Array:
        """Where cuts cross, the later one waits for the earlier."""
        return between(self.link, np.maximum.accumulate(cuts, axis=1))

    def rows(
        self, cuts: Array, nuisance: Array, target: Array, weights: Array | None, order: int = 2
    ) -> RowDerivatives:
        out = core.row_likelihood(self.link, for_core(cuts), *for_rows(target, weights), threads())
        count = cuts.shape[1]
        gradient, *bands = np.split(out[1:].T, [count, 2 * count], axis=1)
        return RowDerivatives(out[0], gradient, tuple(bands))

    def marginal_cuts(self, mass: Array) -> Array:
        return marginal_thresholds(self.link, mass)

    def cumulative_slopes(self, cuts: Array, nuisance: Array) -> Array:
        return density(self.link, cuts)[0]


def for_rows(target: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Laid out as the core reads them."""
    target = for_core(target) if target.ndim == 2 else np.ascontiguousarray(target)
    return target, None if weights is None else np.ascontiguousarray(weights, dtype=np.float64)
