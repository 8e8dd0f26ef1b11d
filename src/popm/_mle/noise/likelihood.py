"""Likelihoods of rows that scatter by the Dirichlet, by latent noise, or by both."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from ..._families.family import Family, Limit, RowDerivatives, weighted_sum
from ..._families.latent_noise import LatentNoise
from ..._typing import Array
from ..cuts import CutModel, Matrix, Predictors, dense, gram
from ..information import DenseInformation
from ..likelihood import Likelihood
from ..solver import TOLERANCE, Optimum, climb
from .scatter import even_split, evenly, link_width

# Rows that find a start, and that judge whether the two sources can be told apart.
_SAMPLE, _ROWS_A_PARAMETER = 1000, 20
# A maximum this many standard errors from every boundary has no rival on one.
_CLEAR = 6.0
# How many standard errors short a start ends, and a climb that may be heading for a boundary.
_START, _ROUGH = 0.5, 0.02
# A gain under this is the solver's error. Each vote adds the second to the rounding of the loss.
_LEAST_GAIN, _ROUNDING = 1e-7, 1e-14
# Sigma and s act as one where their scores correlate by more than this.
_CONFOUNDED = 0.95


def likelihood_of(family: Family, target: Array, weights: Array | None) -> Likelihood:
    if isinstance(family, LatentNoise):
        return NoisyLikelihood(family, target, weights)
    return (ScatterLikelihood if family.nuisance_names else Likelihood)(family, target, weights)


@dataclass(frozen=True, eq=False)
class ScatterLikelihood(Likelihood):
    """Its maximum may lie on a boundary: at a sigma of 0, or at an infinite s."""

    def with_family(self, family: Family) -> Likelihood:
        return likelihood_of(family, self.target, self.weights)

    def maximise(
        self, model: CutModel, point: Array, held: Array | None = None, verbose: bool = False
    ) -> Optimum:
        """The way to a boundary is endless, so near one the climb is rough until it beats that."""
        size, known = model.size, {}
        held = np.zeros(len(point), dtype=bool) if held is None else held
        if (stuck := np.pad(self.pinned(point), (size, 0)) & ~held).any():
            point = np.where(stuck, self.start(model, point[:size]), point)
        still = held | np.pad(self.pinned(point), (size, 0))
        limits = [limit for limit in self.family.limits() if not held[size + limit.place]]
        votes = weighted_sum(self.totals, self.weights)
        fine = max(TOLERANCE * min(votes, 1) ** 0.5, _ROUNDING * votes)

        def information(at: Array) -> DenseInformation:
            if (key := at.tobytes()) not in known:
                known[key] = DenseInformation(self.hessian(model, at))
            return known[key]

        def is_near(limit: Limit, at: Array) -> bool:
            """By the last information. 1 / s is as far from 0 as a step of 1 in log s takes it."""
            variance, place = np.full(len(at), np.inf), size + limit.place
            variance[~still] = [*known.values()][-1].among(~still).inverse().diagonal()
            distance = 1.0 if limit.name == "precision" else at[place]
            return not variance[place] * _CLEAR**2 <= distance**2

        information(point)
        ordered = model if self.keeps_order(model) else None
        loss = partial(self.evaluate, model)
        climbed = partial(climb, loss, information, held=still, ordered=ordered, verbose=verbose)
        is_rough = any(is_near(limit, point) for limit in limits)
        inside = climbed(point, tolerance=_ROUGH if is_rough else fine)
        # Independent votes cost little to fit, and uneven totals can make them a second maximum.
        found = [
            self._at_limit(limit, model, inside.point, held)
            for limit in limits
            if not limit.family.nuisance_names or is_near(limit, inside.point)
        ]
        best = min(found, key=lambda optimum: optimum.loss, default=None)
        if best is None or inside.loss < best.loss - _LEAST_GAIN - _ROUNDING * votes:
            best = climbed(inside.point, tolerance=fine) if is_rough else inside
        if isinstance(self.family, LatentNoise):
            best.point[size] = abs(best.point[size])
        return best


@dataclass(frozen=True, eq=False)
class NoisyLikelihood(ScatterLikelihood):
    """Row i's noise is sigma / scale_i, so by its log scale it moves as -sigma does by sigma."""

    family: LatentNoise

    def _derivatives(
        self, model: CutModel, point: Array, weights: Array | None, order: int
    ) -> tuple[Predictors, RowDerivatives, Array]:
        """The last is each row's second derivatives by sigma and each nuisance parameter."""
        at, m = model.predictors(point), len(model.basis)
        units = 1.0 if at.log_scale is None else np.exp(-at.log_scale)
        value, slopes, bends = self.family.derivatives(
            at.cuts(), point[model.size :], self.target, weights, order, units
        )
        bands = tuple(bends[:, :m, :m].diagonal(apart, 1, 2) for apart in range(m))
        mixed, twice = bends[:, m:, :m].swapaxes(0, 1), bends[:, m:, m:].sum(axis=0)
        rows = RowDerivatives(value, slopes[:, :m], bands, slopes[:, m:], mixed, twice)
        return at, rows, bends[:, m, m:]

    def evaluate(self, model: CutModel, point: Array) -> tuple[float, Array]:
        at, rows, _ = self._derivatives(model, point, self.weights, 1)
        gradient = np.append(model.pull_back(at.chain(rows.gradient)), rows.by_nuisance.sum(axis=0))
        gradient[model.slices.scale] -= point[model.size] * model.scale.T @ rows.by_nuisance[:, 0]
        return self.constant - float(rows.value.sum()), -gradient

    def hessian(self, model: CutModel, point: Array) -> Array:
        at, rows, twice = self._derivatives(model, point, self.weights, 2)
        matrix = model.hessian(at, rows.gradient, rows.bands)
        mixed = np.array([model.pull_back(at.chain(by)) for by in rows.by_nuisance_and_cut])
        if at.log_scale is not None:
            sd, scale, by_sd = point[model.size], model.slices.scale, rows.by_nuisance[:, 0]
            cross = sd * model.scores(at, rows.by_nuisance_and_cut[0], csr_array(model.scale.T))
            matrix[scale] -= cross
            matrix[:, scale] -= cross.T
            matrix[scale, scale] += gram(model.scale, sd * (sd * twice[:, 0] + by_sd))
            mixed[:, scale] -= sd * (model.scale.T @ twice).T
            mixed[0, scale] -= model.scale.T @ by_sd
        return -np.block([[matrix, mixed.T], [mixed, rows.by_nuisance_twice]])

    def scores(self, model: CutModel, point: Array, sums: Matrix = None) -> Array:
        at, rows, _ = self._derivatives(model, point, None, 1)
        slope = at.chain_rows(rows.gradient)
        if slope.log_scale is not None:
            slope.log_scale[:] -= point[model.size] * rows.by_nuisance[:, 0]
        by_nuisance = rows.by_nuisance if sums is None else sums @ rows.by_nuisance
        return -np.hstack([model.pull_back_rows(slope, sums), dense(by_nuisance)])

    def _sample(self, model: CutModel) -> tuple["NoisyLikelihood", CutModel]:
        rows = evenly(model.rows, max(_SAMPLE, _ROWS_A_PARAMETER * model.size))
        weights = None if self.weights is None else self.weights[rows]
        return self.take(rows, weights), model.take(rows)

    def start(self, model: CutModel, fixed: Array) -> Array:
        """A rough fit to some rows. The noise flattens the plain fit's shares, so cuts stretch."""
        (sample, model), dirichlet = self._sample(model), self.family.dirichlet
        at, size = model.predictors(fixed), model.size + len(self.nuisance_names)
        (alone,) = dirichlet.start(at.cuts(), sample.target, sample.weights)
        if alone >= dirichlet.infinite:
            return np.append(fixed, [0.0, alone])
        sd, log_precision = even_split(math.exp(alone))
        own_sd = sd * link_width(self.link) / np.mean(at.precision())
        guess = np.append(fixed, [own_sd, log_precision])[:size]
        guess[: model.slices.scale.start] *= math.sqrt(1 + 0.34 * sd**2)  # Zeger et al. (1988)
        loss, curvature = partial(sample.evaluate, model), partial(sample.information, model)
        start = climb(loss, curvature, guess, tolerance=_START, max_iter=50).point
        start[model.size] = max(abs(start[model.size]), own_sd / 3)  # near 0 there is no slope
        return start

    def is_confounded(self, model: CutModel, point: Array) -> bool:
        """Whether sigma and s explain the same scatter, so that the rows fix only their sum."""
        if len(model.basis) == 1:
            return True
        (sample, model), inside = self._sample(model), point.copy()
        inside[-2:] = max(point[-2], 1e-3), min(point[-1], math.log(1e4 * self.totals.max()))
        scores = sample.scores(model, inside)
        if model.rows > 2 * model.size:
            others, scores = scores[:, :-2], scores[:, -2:]
            scores = scores - others @ np.linalg.lstsq(others, scores, rcond=None)[0]
        first, second = scores[:, -2:].T
        return bool((first @ second) ** 2 > _CONFOUNDED**2 * (first @ first) * (second @ second))
