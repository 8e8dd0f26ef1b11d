"""The paper's data model (equations 10 and 13): a row's shares are Dirichlet(s * p).

Votes drawn from those shares are Dirichlet-multinomial. The one own parameter is log s.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

from .._backend.native import core, threads
from .._data.tables import for_core
from .._families.draws import draw_dirichlet
from .._families.precision import estimate_precision
from .._predictors.heads import between
from .._typing import Array
from .cuts import CutModel, Matrix, Predictors
from .likelihood import Likelihood, Optimum
from .multinomial import Multinomial

# What stands for an infinite s. Counts then differ from independent votes by total / s a row.
# Shares are then on the model to five decimals, and their density has no maximum.
_INFINITE_FOR_COUNTS, _INFINITE_FOR_SHARES = math.log(1e20), math.log(1e10)
# A finite s must gain this much log likelihood, which is more than the solver's own error.
_LEAST_GAIN = 1e-7
# Where moments say 0, the search starts here.
_LEAST_START = 0.1


class _Rows(NamedTuple):
    """Each row's weighted log likelihood and its derivatives, in the core's order."""

    value: Array
    by_precision: Array
    by_precision_twice: Array
    gradient: Array  # (n, K - 1), by the cuts
    mixed: Array  # by a cut and by log s
    diagonal: Array
    beside: Array


def _weighted_sum(values: Array, weights: Array | None) -> float:
    return float(values.sum() if weights is None else weights @ values)


def _log_coefficients(counts: Array) -> Array:
    """Each row's log multinomial coefficient."""
    return gammaln(counts.sum(axis=1) + 1) - gammaln(counts + 1).sum(axis=1)


class _IndependentVotes(Multinomial):
    """The limit of an infinite s: the multinomial, with its coefficients."""

    @cached_property
    def constant(self) -> float:
        return -_weighted_sum(_log_coefficients(self.target), self.weights)

    def evaluate(self, model: CutModel, point: Array) -> tuple[float, Array]:
        loss, gradient = super().evaluate(model, point)
        return loss + self.constant, gradient


@dataclass(frozen=True, eq=False)
class Dirichlet(Likelihood):
    """`target` is counts or else shares, of which a 0 stands for any share under `zero_below`."""

    counts: bool
    zero_below: float
    family = "dirichlet"

    @property
    def own_names(self) -> tuple[str, ...]:
        return ("log precision",)

    @property
    def infinite(self) -> float:
        """The value of log s from which s counts as infinite."""
        return _INFINITE_FOR_COUNTS if self.counts else _INFINITE_FOR_SHARES

    def precision(self, own: Array) -> float:
        return math.inf if own[-1] >= self.infinite else math.exp(own[-1])

    @cached_property
    def _votes(self) -> _IndependentVotes:
        return _IndependentVotes(self.link, self.target, self.weights)

    @cached_property
    def _left_out(self) -> float:
        """The terms of the loss that the core leaves out."""
        if not self.counts:
            return 0.0
        totals = self.totals()
        saturated = xlogy(self.target, self.target / totals[:, None]).sum(axis=1)
        return self._votes.constant - _weighted_sum(saturated, self.weights)

    def _rows(self, at: Predictors, log_precision: float, weights: Array | None) -> _Rows:
        cuts, target = for_core(at.cuts()), for_core(self.target)
        out = core.dirichlet_rows(
            self.link, cuts, target, weights, log_precision, self.counts, self.zero_below, threads()
        )
        return _Rows(*out[:3], *np.split(out[3:].T, cuts.shape[1] * np.arange(1, 4), axis=1))

    def evaluate(self, model: CutModel, point: Array) -> tuple[float, Array]:
        if point[-1] > _INFINITE_FOR_COUNTS:
            return math.inf, np.zeros(len(point))
        at = model.predictors(point)
        rows = self._rows(at, point[-1], self.weights)
        gradient = np.append(model.pull_back(at.chain(rows.gradient)), rows.by_precision.sum())
        return self._left_out - float(rows.value.sum()), -gradient

    def information(self, model: CutModel, point: Array) -> Array:
        at = model.predictors(point)
        rows = self._rows(at, point[-1], self.weights)
        matrix = np.empty((len(point), len(point)))
        matrix[:-1, :-1] = model.information(at, rows.gradient, rows.diagonal, rows.beside)
        matrix[-1, :-1] = matrix[:-1, -1] = model.pull_back(at.chain(rows.mixed))
        matrix[-1, -1] = rows.by_precision_twice.sum()
        return -matrix

    def scores(self, model: CutModel, point: Array, sums: Matrix = None) -> Array:
        at = model.predictors(point)
        rows = self._rows(at, point[-1], None)
        own = rows.by_precision if sums is None else sums @ rows.by_precision
        return -np.column_stack([model.scores(at, rows.gradient, sums), own])

    def start(self, model: CutModel, fixed: Array) -> Array:
        predicted = between(self.link, np.sort(model.predictors(fixed).cuts(), axis=1))
        totals = self.totals()
        observed = self.target / totals[:, None]
        if self.counts:
            precision = estimate_precision(observed, predicted, self.weights, totals.clip(1))
            # Past the largest total the likelihood levels off, and would show no way back.
            precision = min(precision, totals.max())
        else:
            precision = estimate_precision(observed, predicted, self.weights)
        return np.append(fixed, min(math.log(max(precision, _LEAST_START)), self.infinite))

    def maximise(
        self, model: CutModel, point: Array, held: Array | None = None, verbose: bool = False
    ) -> Optimum:
        """The better of a finite s and an infinite one, since counts can have a maximum at each."""
        held = np.zeros(len(point), dtype=bool) if held is None else held
        if held[-1]:
            return super().maximise(model, point, held, verbose)
        limit = self._votes.maximise(model, point[:-1], held[:-1])
        fresh = self.start(model, limit.point)
        if self.pinned(fresh)[0]:
            return super().maximise(model, fresh, np.append(held[:-1], True), verbose)
        finite = super().maximise(model, fresh if self.pinned(point)[0] else point, held, verbose)
        if self.counts and finite.loss > limit.loss - _LEAST_GAIN:
            return limit._replace(point=np.append(limit.point, self.infinite))
        return finite

    def pinned(self, point: Array) -> Array:
        return point[-1:] >= self.infinite

    def draw(self, shares: Array, own: Array, generator: np.random.Generator) -> Array:
        if math.isfinite(precision := self.precision(own)):
            shares = draw_dirichlet(shares, precision, generator)
        return super().draw(shares, own, generator) if self.counts else shares

    def inflation(self, own: Array) -> Array | float:
        precision = math.exp(own[-1])
        return (precision + self.totals() if self.counts else 1.0) / (1 + precision)

    def observations(self) -> float:
        return _weighted_sum(np.ones(len(self.target)), self.weights)

    def nest(self, smaller: Likelihood) -> float:
        if self.counts and type(smaller) is Multinomial:
            return self._votes.constant
        return super().nest(smaller)

    def p_value(self, statistic: float, df: int, smaller: Likelihood) -> float:
        if isinstance(smaller, Dirichlet):
            return super().p_value(statistic, df, smaller)
        # An infinite s is on the boundary, where half of all samples put the estimate.
        fewer = chdtrc(df - 1, statistic) if df > 1 else statistic <= _LEAST_GAIN
        return float(fewer + chdtrc(df, statistic)) / 2

    def reductions(self, own: Array) -> dict[str, tuple[Likelihood, Array]]:
        testable = self.counts and not self.pinned(own)[0]
        return {"precision": (self._votes, own[:0])} if testable else {}
