"""Families of independent votes, which differ in how the cuts give the shares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax

from .._backend.native import core, threads
from .._data.tables import for_core
from .._predictors.heads import between
from .._typing import Array
from .base import marginal_thresholds
from .family import Family, RowDerivatives
from .links import log_mass, quantile, tails


@dataclass(frozen=True)
class _Native(Family):
    """The core's pass knows a structure by its name, but no nuisance parameters."""

    def has_linear_pass(self, has_scale: bool) -> bool:
        return not self.nuisance_names


@dataclass(frozen=True)
class Cumulative(_Native):
    """McCullagh's model: the share up to class k is F(cut_k)."""

    structure = "cumulative"
    odds = "being above a threshold rather than below it"
    needs_order = True

    def shares(self, cuts: Array) -> Array:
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

    def cumulative_slopes(self, cuts: Array) -> Array:
        return tails(self.link, cuts)[2]


@dataclass(frozen=True)
class Sequential(_Native):
    """Tutz's model: of those that reach class k, the share F(cut_k) stops there."""

    structure = "sequential"
    odds = "going beyond a class rather than stopping in it, among those that reach it"
    uses_expected_information = True  # as in VGAM

    def shares(self, cuts: Array) -> Array:
        stops, goes_on = tails(self.link, cuts.T)[:2]
        shares = np.vstack([stops, np.ones(len(cuts))])
        shares[1:] *= goes_on.cumprod(axis=0)
        return shares.T

    def rows(
        self, cuts: Array, nuisance: Array, target: Array, weights: Array | None, order: int = 2
    ) -> RowDerivatives:
        mass = _mass(target, weights, cuts.shape[1] + 1)
        terms = np.zeros((order + 1, *cuts.shape))
        for side, stops in ((mass[:, :-1], True), (_above(mass), False)):
            met = side > 0
            ends: Any = (-np.inf, cuts[met]) if stops else (cuts[met], np.inf)
            found = log_mass(self.link, ends[0], ends[1], order=order)
            terms[:, met] += side[met] * found[[0, 1, 3][: order + 1]]
        return RowDerivatives(terms[0].sum(axis=1), terms[1], tuple(terms[2:]))

    def marginal_cuts(self, mass: Array) -> Array:
        reach = mass[::-1].cumsum()[::-1]
        return quantile(self.link, mass[:-1] / reach[:-1], reach[1:] / reach[:-1])


@dataclass(frozen=True)
class Adjacent(_Native):
    """Cut k is the log of class k's share over the next class's. The link is the logit."""

    structure = "adjacent"
    odds = "being in a class rather than in the one below it"

    def __post_init__(self) -> None:
        if self.link != "logit":
            raise ValueError(
                f"structure='adjacent' has no link={self.link!r}; use the logit, or "
                "structure='sequential'"
            )

    def has_linear_pass(self, has_scale: bool) -> bool:
        return not has_scale and super().has_linear_pass(has_scale)

    def _log_shares(self, cuts: Array) -> Array:
        return log_softmax(_above(np.pad(cuts, ((0, 0), (1, 1)))), axis=1)

    def shares(self, cuts: Array) -> Array:
        return np.exp(self._log_shares(cuts))

    def rows(
        self, cuts: Array, nuisance: Array, target: Array, weights: Array | None, order: int = 2
    ) -> RowDerivatives:
        logs, count = self._log_shares(cuts), cuts.shape[1]
        mass, shares = _mass(target, weights, count + 1), np.exp(logs)
        lower, upper = shares[:, :-1].cumsum(axis=1), _above(shares)
        gradient = mass[:, :-1].cumsum(axis=1) * upper - _above(mass) * lower
        lower *= -mass.sum(axis=1, keepdims=True)
        apart = range(count if order > 1 else 0)
        bands = tuple(lower[:, : count - d] * upper[:, d:] for d in apart)
        return RowDerivatives((mass * logs).sum(axis=1), gradient, bands)

    def marginal_cuts(self, mass: Array) -> Array:
        return np.log(mass[:-1] / mass[1:])


STRUCTURES: dict[str, type[Family]] = {
    family.structure: family for family in (Cumulative, Sequential, Adjacent)
}


def _mass(target: Array, weights: Array | None, classes: int) -> Array:
    """Each row's weight in each class."""
    table = np.eye(classes)[target] if target.ndim == 1 else target
    return table if weights is None else table * weights[:, None]


def _above(table: Array) -> Array:
    """For each column but the last, the sum of those after it."""
    return table[:, :0:-1].cumsum(axis=1)[:, ::-1]


def for_rows(target: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Laid out as the core reads them."""
    target = for_core(target) if target.ndim == 2 else np.ascontiguousarray(target)
    return target, None if weights is None else np.ascontiguousarray(weights, dtype=np.float64)
