"""The paper's data model (equations 10 and 13): a row's shares are Dirichlet(s * p).

Votes drawn from those shares are Dirichlet-multinomial. The one nuisance parameter is log s.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy

from .._backend.native import core, threads
from .._data.tables import for_core
from .._typing import Array
from .family import Family, Limit, RowDerivatives, totals_of, weighted_sum
from .precision import draw_dirichlet, estimate_precision
from .structures import Cumulative, for_rows

# What stands for an infinite s. Counts then differ from independent votes by total / s a row.
# Shares are then on the model to five decimals, and their density has no maximum.
_INFINITE_FOR_COUNTS, _INFINITE_FOR_SHARES = math.log(1e20), math.log(1e10)
# Where moments say 0, the search starts here.
_LEAST_START = 0.1


@dataclass(frozen=True)
class IndependentCounts(Cumulative):
    """The limit of an infinite s: the multinomial, with its coefficients."""

    def constant(self, target: Array, weights: Array | None) -> float:
        ways = gammaln(totals_of(target) + 1) - gammaln(target + 1).sum(axis=1)
        return weighted_sum(ways, weights)


@dataclass(frozen=True)
class Dirichlet(Cumulative):
    """The target is counts or else shares, of which a 0 stands for any share under `zero_below`."""

    counts: bool
    zero_below: float

    name = "dirichlet"
    nuisance_names = ("log precision",)

    @classmethod
    def of(cls, link: str, target: Array, counts: bool) -> "Dirichlet":
        """Shares that were rounded to a unit read 0 below half of it."""
        return cls(link, counts, max(float(target[target > 0].min()) / 2, math.ulp(0.0)))

    @property
    def infinite(self) -> float:
        """The value of log s from which s counts as infinite."""
        return _INFINITE_FOR_COUNTS if self.counts else _INFINITE_FOR_SHARES

    def precision(self, nuisance: Array) -> float:
        return math.inf if nuisance[-1] >= self.infinite else math.exp(nuisance[-1])

    def rows(
        self, cuts: Array, nuisance: Array, target: Array, weights: Array | None, order: int = 2
    ) -> RowDerivatives:
        log_precision = min(nuisance[-1], _INFINITE_FOR_COUNTS)
        observed = *for_rows(target, weights), log_precision, self.counts, self.zero_below
        out = core.dirichlet_rows(self.link, for_core(cuts), *observed, threads())
        if nuisance[-1] > log_precision:
            out[0] = -math.inf
        gradient, mixed, *bands = np.split(out[3:].T, cuts.shape[1] * np.arange(1, 4), axis=1)
        twice = out[2].sum().reshape(1, 1)
        return RowDerivatives(out[0], gradient, tuple(bands), out[1:2].T, mixed[None], twice)

    def constant(self, target: Array, weights: Array | None) -> float:
        if not self.counts:
            return 0.0
        saturated = xlogy(target, target / totals_of(target)[:, None]).sum(axis=1)
        ways = IndependentCounts(self.link).constant(target, weights)
        return ways + weighted_sum(saturated, weights)

    def start(self, cuts: Array, target: Array, weights: Array | None) -> Array:
        predicted, totals = self.shares(cuts), totals_of(target)
        votes = totals.clip(1) if self.counts else None
        precision = estimate_precision(target / totals[:, None], predicted, weights, votes)
        if self.counts:  # past this the likelihood levels off, and would show no way back
            precision = min(precision, max(totals.max(), np.median(totals) * len(totals) ** 0.5))
        return np.array([min(math.log(max(precision, _LEAST_START)), self.infinite)])

    def plain(self) -> Family:
        return Cumulative(self.link)

    def limits(self) -> tuple[Limit, ...]:
        limit = Limit("precision", 0, self.infinite, IndependentCounts(self.link))
        return (limit,) if self.counts else ()

    def pinned(self, nuisance: Array) -> Array:
        return nuisance >= self.infinite

    def draw(
        self, shares: Array, nuisance: Array, totals: Array, generator: np.random.Generator
    ) -> Array:
        if math.isfinite(precision := self.precision(nuisance)):
            shares = draw_dirichlet(shares, precision, generator)
        return super().draw(shares, nuisance, totals, generator) if self.counts else shares

    def inflation(self, nuisance: Array, totals: Array) -> Array | float:
        precision = math.exp(nuisance[-1])
        return (precision + totals if self.counts else 1.0) / (1 + precision)

    def observations(self, totals: Array) -> Array:
        return np.ones(len(totals))
