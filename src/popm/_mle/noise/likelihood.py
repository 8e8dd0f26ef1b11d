"""Likelihoods of rows that scatter by the Dirichlet, by latent noise, or by both."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..._families.family import Family, RowDerivatives
from ..._families.latent_noise import LatentNoise
from ..._families.links import link_width
from ..._typing import Array
from ..cuts import CutModel, Matrix, Predictors, dense, gram
from ..information import DenseInformation
from ..likelihood import Likelihood
from ..solver import MAX_ITER, TOLERANCE, Optimum, climb
from .scatter import even_split, evenly

# Rows that find a start, and that judge whether the two sources can be told apart.
_SAMPLE, _ROWS_A_PARAMETER = 1000, 20
# A maximum this many standard errors from every boundary has no rival on one.
_CLEAR = 6.0
# How many standard errors short a start ends, and a climb that may be heading for a boundary.
_START, _ROUGH = 0.5, 0.02
# Climbs go in short rounds, since the information changes fast as s grows.
_ROUNDS, _ROUND = 10, 8
# One step leaves at least this share of 1 / s.
_LEAST_LEFT = 0.0025
# A gain under this is the solver's error. Each vote adds the second to the rounding of the loss.
_LEAST_GAIN, _ROUNDING = 1e-7, 1e-14
# Sigma and s act as one where their scores correlate by more than this.
_CONFOUNDED = 0.95


def _leap(
    loss: Callable[[Array], tuple[float, Array]],
    information: DenseInformation,
    at: Array,
    free: Array,
) -> Array:
    """Near an infinite s the loss is quadratic in 1 / s, so Newton's step is taken in that."""
    (value, gradient), step = loss(at), np.zeros(len(at))
    step[free] = -information.among(free).solve(gradient[free])
    if not 0.25 < step[-1] < 2:
        return at
    left = (1 - 2 * step[-1]) / (1 - step[-1]) if step[-1] < 0.5 else 0.0
    step[-1] = -math.log(max(left, _LEAST_LEFT))
    return at + step if loss(at + step)[0] < value else at


@dataclass(frozen=True, eq=False)
class ScatterLikelihood(Likelihood):
    """Its maximum may lie on a boundary: at a sigma of 0, or at an infinite s."""

    def with_family(self, family: Family) -> Likelihood:
        if isinstance(family, LatentNoise):
            return NoisyLikelihood(family, self.target, self.weights)
        kind = ScatterLikelihood if family.nuisance_names else Likelihood
        return kind(family, self.target, self.weights)

    def maximise(
        self, model: CutModel, point: Array, held: Array | None = None, verbose: bool = False
    ) -> Optimum:
        """The way to a boundary is endless, so near one the climb is rough until it beats that."""
        size, loss = model.size, partial(self.evaluate, model)
        held = np.zeros(len(point), dtype=bool) if held is None else held
        if (stuck := np.pad(self.pinned(point), (size, 0)) & ~held).any():
            point = np.where(stuck, self.start(model, point[:size]), point)
        free = ~(held | np.pad(self.pinned(point), (size, 0)))
        limits = [limit for limit in self.family.limits() if not held[size + limit.place]]
        rounding = _ROUNDING * self.votes.sum()
        fine = max(TOLERANCE * min(self.votes.sum(), 1) ** 0.5, rounding**0.5 / 10)
        last = {point.tobytes(): self.information(model, point)}

        def information(at: Array) -> DenseInformation:
            last[at.tobytes()] = last.get(at.tobytes()) or self.information(model, at)
            return last[at.tobytes()]

        def near(at: Array) -> list[str]:
            """By the last information. 1 / s is as far from 0 as a step of 1 in log s takes it."""
            reach = np.full(len(at), np.inf)
            reach[free] = _CLEAR * abs([*last.values()][-1].among(free).inverse().diagonal()) ** 0.5
            distances = {"latent sd": abs(at[size]), "precision": 1.0}
            return [
                own.name for own in limits if not reach[size + own.place] <= distances[own.name]
            ]

        ordered = model if self.keeps_order(model) else None
        if "precision" in near(point) and not ordered:
            point = _leap(loss, information(point), point, free)
        climbed = partial(climb, loss, information, held=~free, ordered=ordered, verbose=verbose)
        inside = Optimum(point, math.inf, False, 0, math.inf)
        for steps in (_ROUND, _ROUND, MAX_ITER):  # the first ones may bring a boundary near
            tolerance = _ROUGH if near(inside.point) else fine
            inside = climbed(inside.point, tolerance=tolerance, max_iter=steps).after(
                inside.iterations
            )
            if inside.converged:
                break
        # Independent votes cost little to fit, and uneven totals can make them a second maximum.
        found = [
            self._at_limit(limit, model, inside.point, held)
            for limit in limits
            if not limit.family.nuisance_names or limit.name in near(inside.point)
        ]
        best = min(found, key=lambda optimum: optimum.loss, default=None)
        if best is None or inside.loss < best.loss - _LEAST_GAIN - rounding:
            best = climbed(inside.point, tolerance=fine) if tolerance > fine else inside
            if not best.converged:  # the rounding of very many votes hides the last of the way
                best = climbed(best.point, tolerance=_ROUGH, max_iter=_ROUND)
        if isinstance(self.family, LatentNoise):
            best.point[size] = abs(best.point[size])
        return best


@dataclass(frozen=True, eq=False)
class NoisyLikelihood(ScatterLikelihood):
    """Row i's noise is sigma / scale_i, so by its log scale it moves as -sigma does by sigma."""

    family: LatentNoise
    # The loss and the gradient that came with the last Hessian, since a climb asks for them next.
    _known: dict[tuple[CutModel, bytes], Any] = field(default_factory=dict, init=False, repr=False)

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
        if known := self._known.get((model, point.tobytes())):
            return known
        return self._loss(model, point, *self._derivatives(model, point, self.weights, 1)[:2])

    def _loss(
        self, model: CutModel, point: Array, at: Predictors, rows: RowDerivatives
    ) -> tuple[float, Array]:
        gradient = np.append(model.pull_back(at.chain(rows.gradient)), rows.by_nuisance.sum(axis=0))
        gradient[model.slices.scale] -= point[model.size] * model.scale.T @ rows.by_nuisance[:, 0]
        return self.constant - float(rows.value.sum()), -gradient

    def hessian(self, model: CutModel, point: Array) -> Array:
        at, rows, twice = self._derivatives(model, point, self.weights, 2)
        self._known.clear()
        self._known[model, point.tobytes()] = self._loss(model, point, at, rows)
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
        start = np.append(fixed, [own_sd, log_precision])[:size]
        start[: model.slices.scale.start] *= math.sqrt(1 + 0.34 * sd**2)  # Zeger et al. (1988)
        if self.keeps_order(model):  # which a fit to some rows would not do on the others
            return start
        loss, curvature = partial(sample.evaluate, model), partial(sample.information, model)
        for _ in range(_ROUNDS):
            start, _, is_done, *_ = climb(loss, curvature, start, tolerance=_START, max_iter=_ROUND)
            if len(self.nuisance_names) > 1 and start[-1] > dirichlet.infinite - 1:
                start[-1], is_done = dirichlet.infinite, True  # shares that lie on the model
            if is_done:
                break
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
