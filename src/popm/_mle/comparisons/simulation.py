"""A parametric bootstrap of the likelihood ratio for nominal effects, where cells are sparse.

A chi-square needs several votes of each class at each level of a term. With fewer, the maximum
often lies on a boundary or at infinity, and the ratio's distribution must be simulated.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.special import chdtrc, fdtrc

from ..._data.parameters import random_generator
from ..._families.family import votes_of
from ..._typing import Array
from ..covariance import Request
from ..cuts import CutModel, dense
from ..fit import Fit
from ..likelihood import Likelihood
from ..linear import LinearPass
from .nesting import projection

# The sum of 1 / expected count over one class's cells, for each column, from which they are sparse.
# For two equal groups that is 8 votes a cell.
_SPARSE = 0.25
# Draws are made this many at a time, and no more once they put the p-value above this.
_BATCH, _UNREMARKABLE = 100, 0.25
# Operations for one test, where a draw of n rows and p parameters counts n (1,000 + p²).
_BUDGET = 4e9
# A refit ends with a step that gains less than this.
_ENOUGH = 1e-3
# A draw that lacks a class is made again, at most this often, since the data has them all.
_REDRAWS = 5


def affordable_batches(rows: int, parameters: int, request: Request) -> int:
    most = _BUDGET / (rows * (1000 + parameters**2))
    return int(min(most, max(request.resamples, _BATCH))) // _BATCH


@dataclass(frozen=True, eq=False)
class Simulation:
    """Row i holds `votes[i]` independent votes, each of weight `each[i]`."""

    likelihood: Likelihood
    small: CutModel
    large: CutModel
    point: Array  # the maximum of `small`
    votes: Array
    each: Array
    request: Request

    @classmethod
    def if_sparse(cls, fit: Fit, large: CutModel) -> "Simulation | None":
        """For the test of `fit` against more nominal effects. None where a chi-square must do.

        Random effects are left out, since they hardly change what sparse cells do.
        """
        likelihood, small = fit.likelihood.plain(), fit.model
        if not (
            large.nominal.shape[1] > small.nominal.shape[1]
            and fit.likelihood.family.has_linear_pass(large.scale.shape[1] > 0)
            and all(model.has_free_thresholds and len(model.basis) > 1 for model in (small, large))
            and affordable_batches(large.rows, large.size, fit.request)
        ):
            return None
        target, ones = likelihood.target, np.ones(small.rows)
        weights = ones if likelihood.weights is None else likelihood.weights
        table = ones[:, None] if target.ndim == 1 else target
        if fit.request.groupings[0].strata is None and _are_whole(table * weights[:, None]):
            votes, each = likelihood.totals * weights, ones
        elif _are_whole(table):
            votes, each = likelihood.totals, weights
        else:
            return None
        point = likelihood.fit(small).point if fit.nuisance.size else fit.point
        found = cls(likelihood, small, large, point, votes, each, fit.request)
        return found if _is_sparse(large.nominal, found._shares * votes[:, None]) else None

    @cached_property
    def _shares(self) -> Array:
        shares = self.likelihood.at_mean(self.small, self.point).target
        return shares / shares.sum(axis=1, keepdims=True)

    @cached_property
    def _mapping(self) -> Array:
        return projection(self.small, self.large)[0]

    def p_value(self, ratio: float, df: float = np.inf) -> float:
        """The tail of a scaled chi-square with the simulated ratios' mean and variance.

        That is Halekoh and Højsgaard's gamma test: it is smooth, and has no floor of 1 / draws. A
        ratio over a design effect with `df` degrees of freedom is read as an F.
        """
        family, large, classes = self.likelihood.family, self.large, self._shares.shape[1]
        starts = self.point @ self.small.to_steps, self._mapping @ self.point @ large.to_steps
        # Equal rows are merged, which also makes the draws independent of the rows' order.
        offset = np.zeros(large.rows) if large.offset is None else large.offset
        keys = np.column_stack([large.columns, dense(large.scale), offset, self.each])
        _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        votes = np.rint(np.bincount(group.ravel(), self.votes)).astype(np.int64)
        labels = np.arange(classes, dtype=np.int32).repeat(len(first))
        models = (model.take(np.tile(first, classes)) for model in (self.small, large))
        passes = [LinearPass(m, family, labels, None, np.asfortranarray(m.nominal)) for m in models]
        generator, ratios, p = random_generator(self.request.random_state), np.zeros(0), np.nan
        for _ in range(affordable_batches(large.rows, large.size, self.request)):
            drawn = _draw(generator, votes, self._shares[first]) * self.each[first, None]
            weights = drawn.transpose(0, 2, 1).reshape(_BATCH, -1)
            narrow, wide = (
                linear.least_losses(start, weights, _ENOUGH * self.each.mean(), classes)
                for linear, start in zip(passes, starts, strict=True)
            )
            ratios = np.append(ratios, 2 * np.maximum(narrow - wide, 0)[~np.isnan(narrow - wide)])
            if ratios.any():
                shape, relative = 2 * ratios.mean() ** 2 / ratios.var(), ratio / ratios.mean()
                p = chdtrc(shape, shape * relative)
                if df < np.inf:
                    p = fdtrc(shape, shape * df, relative)
            if p > _UNREMARKABLE:
                break
        return float(p)

    def design_effect(self) -> float:
        """The variance of the tested scores between units, over that between single votes.

        Both are observed, so a vote in a rare class adds to both alike. Against the model's
        variance, as Rao and Scott have it, a few such votes would decide the effect.
        """
        family, large, point = self.likelihood.family, self.large, self._mapping @ self.point
        expected = Likelihood(family, self._shares, self.votes * self.each)
        tested = linalg.null_space(self._mapping.T)
        efficient = expected.information(large, point).solve(tested)
        if not np.isfinite(efficient).all():
            return np.nan
        variances, axes = linalg.eigh(tested.T @ efficient)
        efficient = efficient @ axes / np.sqrt(abs(variances))
        parts = []
        for units in self.request.groupings:
            scores = self.likelihood.scores(large, point, units.sums()) @ efficient
            parts.append(np.trace(units.stratified().sandwich(scores)))
        factors = self.votes / self.likelihood.totals * self.each**2
        rows, labels, counts = votes_of(self.likelihood.target, factors)
        single = Likelihood(family, labels.astype(np.int32), None).scores(large.take(rows), point)
        between = max(sum(parts[:2]) - sum(parts[2:]), min(parts))
        return float(between / (counts @ ((single @ efficient) ** 2).sum(axis=1)))


def _are_whole(values: Array) -> bool:
    return bool(np.allclose(values, np.rint(values), rtol=1e-9, atol=1e-6) and values.max() > 0.5)


def _is_sparse(nominal: Array, expected: Array) -> bool:
    """For a factor, a row's leverage within a class is 1 over its cell's expected count."""
    columns, roots = np.column_stack([np.ones(len(nominal)), nominal]), np.sqrt(expected).T
    leverages = (np.linalg.qr(columns * roots[:, :, None])[0] ** 2).sum(axis=2)
    inverses = (leverages**2 / np.maximum(expected.T, 1e-12)).sum(axis=1)
    return bool(inverses.max() > _SPARSE * nominal.shape[1])


def _draw(generator: np.random.Generator, votes: Array, shares: Array) -> Array:
    drawn = generator.multinomial(votes, shares, (_BATCH, len(votes)))
    for _ in range(_REDRAWS):
        again = np.flatnonzero(drawn.sum(axis=1).min(axis=1) == 0)
        drawn[again] = generator.multinomial(votes, shares, (len(again), len(votes)))
    return drawn
