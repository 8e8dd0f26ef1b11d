"""The likelihood of a family with latent noise, which a scale divides as it does the cuts."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from ..._families.dirichlet import Dirichlet
from ..._families.family import Family, Limit, RowDerivatives
from ..._families.latent_noise import LatentNoise, as_rows, weigh
from ..._typing import Array
from ..cuts import CutModel, Matrix, Predictors, dense, gram
from ..information import DenseInformation, Information
from ..likelihood import Likelihood
from ..solver import TOLERANCE, Optimum, climb
from .scatter import estimate_scatter, evenly, link_width

# Rows that find a start, and that judge whether the two sources can be told apart.
_SAMPLE = 1000
# A maximum this many standard errors from every boundary has no rival on one.
_CLEAR = 6.0
# A rough climb ends this many standard errors short. A gain under the second is the solver's error.
_ROUGH, _LEAST_GAIN = 0.02, 1e-7
# Sigma and s act as one where their scores correlate by more than this.
_CONFOUNDED = 0.95


@dataclass(frozen=True, eq=False)
class NoisyLikelihood(Likelihood):
    """Row i's noise is sigma / scale_i, so by its log scale it moves as -sigma does by sigma."""

    family: LatentNoise

    def with_family(self, family: Family) -> Likelihood:
        kind = NoisyLikelihood if isinstance(family, LatentNoise) else Likelihood
        return kind(family, self.target, self.weights)  # type: ignore[arg-type]

    def _derivatives(
        self, model: CutModel, point: Array, weights: Array | None, order: int
    ) -> tuple[Predictors, RowDerivatives, Array]:
        """The last is each row's second derivatives by sigma and each nuisance parameter."""
        at, count = model.predictors(point), len(model.basis)
        units = 1.0 if at.log_scale is None else np.exp(-at.log_scale)
        parts = self.family.derivatives(at.cuts(), point[model.size :], self.target, order, units)
        return at, as_rows(*weigh(parts, weights), count), parts[2][:, count, count:]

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

    def start(self, model: CutModel, fixed: Array) -> Array:
        """The scatter around the plain fit's shares. The noise flattens those, so cuts stretch."""
        rows, inner = evenly(model.rows, _SAMPLE), self.family.inner
        at = model.take(rows).predictors(fixed)
        means, weights = inner.shares(at.cuts(), fixed[:0]), self.weights
        counts = not isinstance(inner, Dirichlet) or inner.counts
        weights = None if weights is None else weights[rows]
        sd, precision = estimate_scatter(means, self.target[rows], counts, weights).widened()
        start = np.append(fixed, sd * link_width(self.link) / np.mean(at.precision()))
        start[: model.slices.scale.start] *= math.sqrt(1 + 0.34 * sd**2)  # Zeger et al. (1988)
        if isinstance(inner, Dirichlet):
            return np.append(start, min(math.log(precision), inner.infinite))
        return start

    def maximise(
        self, model: CutModel, point: Array, held: Array | None = None, verbose: bool = False
    ) -> Optimum:
        """The way to a boundary is endless, so near one the climb is rough until it beats that."""
        size, known = model.size, {}
        held = np.zeros(len(point), dtype=bool) if held is None else held
        if (stuck := np.pad(self.pinned(point), (size, 0)) & ~held).any():
            point = np.where(stuck, self.start(model, point[:size]), point)
        still = held | np.pad(self.pinned(point), (size, 0))
        ordered = model if self.keeps_order(model) else None

        def information(at: Array) -> Information:
            if (key := at.tobytes()) not in known:
                known[key] = DenseInformation(self.hessian(model, at))
            return known[key]

        def near(at: Array) -> list[Limit]:
            """The limits within reach, by the last information."""
            variance = np.where(held, 0.0, np.inf)
            variance[~still] = [*known.values()][-1].among(~still).inverse().diagonal()
            distance = at[size], 1.0  # 1 / s is as far from 0 as a step of 1 in log s takes it
            return [
                limit
                for limit in self.family.limits()
                if not variance[size + limit.place] * _CLEAR**2 <= distance[limit.place] ** 2
            ]

        def climbed(start: Array, tolerance: float) -> Optimum:
            evaluate = partial(self.evaluate, model)
            settings = {"ordered": ordered, "tolerance": tolerance, "verbose": verbose}
            return climb(evaluate, information, start, still, **settings)  # type: ignore[arg-type]

        information(point)
        inside = climbed(point, tolerance := _ROUGH if near(point) else TOLERANCE)
        found = [self._at_limit(limit, model, inside.point, held) for limit in near(inside.point)]
        best = min(found, key=lambda optimum: optimum.loss, default=None)
        if best is None or inside.loss < best.loss - _LEAST_GAIN:
            best = climbed(inside.point, TOLERANCE) if tolerance > TOLERANCE else inside
        best.point[size] = abs(best.point[size])
        return best

    def is_confounded(self, model: CutModel, point: Array) -> bool:
        """Whether sigma and s explain the same scatter, so that the rows fix only their sum."""
        if len(model.basis) == 1:
            return True
        rows, inside = evenly(model.rows, _SAMPLE), point.copy()
        inside[-2:] = max(point[-2], 1e-3), min(point[-1], math.log(1e4 * self.totals.max()))
        scores = self.take(rows, None).scores(model.take(rows), inside)
        if len(rows) > 2 * model.size:
            others, scores = scores[:, :-2], scores[:, -2:]
            scores = scores - others @ np.linalg.lstsq(others, scores, rcond=None)[0]
        first, second = scores[:, -2:].T
        return bool((first @ second) ** 2 > _CONFOUNDED**2 * (first @ first) * (second @ second))
