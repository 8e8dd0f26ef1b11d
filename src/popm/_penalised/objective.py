"""Objective = design x loss x penalty, and the one path by which every model is fitted."""

import math
import time
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from .._data.rows import Block, Dataset
from .._families.base import Loss, function_count
from .._families.per_threshold import ThresholdLoss
from .._predictors.models import LatentModel
from .._solvers.hessian import Coordinates, Hessian
from .._solvers.lbfgs import Outcome, minimize
from .._solvers.preconditioner import preconditioner
from .._typing import Array
from .by_score import ByScore, suits
from .designs.base import Design, linear_sensitivity
from .start import Start, cold_start

# At the default tol, this keeps the solver's tolerance above the gradient's own rounding.
_MOST_SENSITIVITY = 1e4
# The design's bound on the error is about this many times too high. Under weights that are more
# uneven than that allows for, the predictions for rows of little weight are checked directly.
_SPARE = 3
# Rows on which that check is made. Half of a sample is drawn without regard to weight.
_CHECKED_ROWS = 2000


@dataclass(frozen=True)
class Control:
    """Settings for the solver.

    `tol` bounds the error of any prediction or, with `on_average`, of a typical training row's.
    """

    tol: float
    max_iter: int
    verbose: bool = False
    on_average: bool = False
    deadline: float = math.inf  # by time.monotonic


# Enough for a fit that only serves as the start of another.
_ROUGH_TOL = 1e-2


@dataclass(frozen=True)
class Solution:
    """`coef` belongs to `design`, and `hessian` is the last that the solver worked with."""

    coef: Array
    parameters: Array
    value: float
    iterations: int
    converged: bool
    error: float  # roughly, the most that a prediction may be off
    design: Design
    hessian: Hessian


class _Progress:
    """Prints the first iteration, then one every second or so."""

    def __init__(self, weight: float, sensitivity: float) -> None:
        self._weight, self._sensitivity = weight, sensitivity
        self._start, self._next = time.monotonic(), 0.0

    def __call__(self, iterations: int, value: float, error: float, last: bool = False) -> None:
        elapsed = time.monotonic() - self._start
        if last or elapsed >= self._next:
            self._next = elapsed + 1
            print(
                f"popm: {'stopped at ' * last}iteration {iterations}, objective "
                f"{value * self._weight:.10g}, error {error * self._sensitivity:.1e}, "
                f"{elapsed:.1f} s",
                flush=True,
            )


class Objective:
    """The summed loss plus ``alpha / 2`` times the squared norm, per unit of weight.

    A point is the coefficients, function by function, and then the loss's parameters.
    """

    def __init__(self, design: Design, loss: Loss, alpha: float, data: Dataset) -> None:
        self.design, self.loss, self.alpha, self.data = design, loss, float(alpha), data
        self.weight, self.functions = data.rows.extent.weight, function_count(loss)

    def on(self, design: Design) -> "Objective":
        other = copy(self)
        other.design = design
        return other

    def unpack(self, point: Array) -> tuple[Array, Array]:
        split = self.functions * self.design.size
        return point[:split].reshape(self.functions, self.design.size), point[split:]

    def evaluate(self, point: Array) -> tuple[float, Array]:
        coef, parameters = self.unpack(point)
        value, d_coef, d_parameters = self.design.evaluate(coef, self.loss, parameters, self.alpha)
        gradient = np.concatenate((d_coef.ravel(), d_parameters))
        gradient /= self.weight
        return value / self.weight, gradient

    def coordinates(self, hessian: Hessian, budget: int) -> Coordinates:
        """Coordinates in which the penalised `hessian` is the identity, for `budget` gradients."""
        penalty, size = self.alpha * self.design.penalty, self.design.dimension(budget)
        whitened = preconditioner(hessian, self.loss.mixing, penalty, size, self.weight)
        return self.design.coordinates(whitened, hessian, self.alpha, (self.functions, budget))

    def coordinates_by_score(self, point: Array, hessian: Hessian, budget: int) -> Coordinates:
        """The same at more cost, with a Hessian at `point` for each latent score."""
        penalty = np.full(self.design.dimension(budget), self.alpha * self.design.penalty)
        at = self.unpack(point)
        whitened = ByScore(self.design, self.loss, at, hessian, penalty, self.weight)
        return self.design.coordinates(whitened, hessian, self.alpha, (self.functions, budget))

    def solve(
        self, control: Control, start: Solution | None = None, hessian: Hessian | None = None
    ) -> Solution:
        """Minimise, from the marginal shares or from `start`, a solution on the same features.

        `hessian`, from near the start, saves making the first one.
        """
        opening = None
        if start is None and isinstance(self.loss, ThresholdLoss) and self.loss.absolute:
            # This loss is not convex, so it starts from the log-loss fit.
            convex = Objective(
                self.design, replace(self.loss, absolute=False), self.alpha, self.data
            )
            start = convex.solve(replace(control, tol=_ROUGH_TOL, on_average=True), None, hessian)
            hessian = None
        elif start is None and (pilot := self.design.pilot()):
            # A sample's weights stand for all rows, so it needs a heavier penalty not to overfit.
            rough = Objective(pilot[0], self.loss, self.alpha / pilot[1], self.data)
            start = rough.solve(replace(control, tol=_ROUGH_TOL, on_average=True, verbose=False))
            start = replace(start, coef=self.design.from_pilot(start.coef), design=self.design)
            hessian = start.hessian if pilot[0].size == self.design.size else None
            opening = self.design.opening
        objective = self
        if start is None:
            most = control.max_iter - 1 if hessian is None else 0
            begin = cold_start(self.design, self.loss, self.alpha, self.data, most)
        else:
            begin = Start(np.concatenate([start.coef.ravel(), start.parameters]))
            if start.design.size != self.design.size:  # that solve refined the design
                objective = self.on(start.design)
        with np.errstate(over="ignore", invalid="ignore"):  # the solver rejects such trial steps
            return _Descent(objective, begin, hessian or begin.hessian, opening).run(control)

    def model(self, solution: Solution) -> LatentModel:
        latent = solution.design.latent(solution.coef, self.loss)
        return LatentModel(latent, self.loss.head(solution.parameters.copy()))


def _inverse_weight(block: Block) -> tuple[float]:
    if block.weights is None:
        return (float(len(block)),)
    return (float((1 / block.weights[block.weights > 0]).sum()),)


class _Descent:
    """One minimisation, and all that changes in it: the design's refinement, and the Hessian."""

    def __init__(
        self, objective: Objective, start: Start, hessian: Hessian | None, opening: int | None
    ) -> None:
        self._objective, self._start, self._rounds, self._opening = objective, start, 0, opening
        self._hessian = hessian or self._hessian_at(start.point)
        self.may_flatten, self._was_slow = objective.alpha == 0, False

    def _hessian_at(self, point: Array) -> Hessian:
        coef, parameters = self._objective.unpack(point)
        return self._objective.design.hessian(coef, self._objective.loss, parameters)

    def evaluate(self, point: Array) -> tuple[float, Array]:
        return self._objective.evaluate(point)

    def prepare(self, point: Array, budget: int, slow: bool) -> tuple[Array, Coordinates]:
        if self._rounds or self._opening == 0:
            coef, parameters = self._objective.unpack(point)
            design, refined = self._objective.design.refined(coef, self._hessian, slow)
            if design is not self._objective.design:
                self._objective = self._objective.on(design)
            if refined is not coef:
                point = np.concatenate([refined.ravel(), parameters])
            if self._rounds or refined is not coef:
                self._hessian = self._hessian_at(point)
        self._rounds, self._was_slow = self._rounds + 1, self._was_slow or slow
        if self._was_slow and suits(self._objective.loss, self._hessian):
            return point, self._objective.coordinates_by_score(point, self._hessian, budget)
        return point, self._objective.coordinates(self._hessian, budget)

    def run(self, control: Control) -> Solution:
        objective, sensitivity, done = self._objective, 1.0, self._start.iterations
        if not control.on_average:
            bound = objective.design.sensitivity(objective.alpha / objective.weight)
            sensitivity = min(bound, _MOST_SENSITIVITY)
        progress = _Progress(objective.weight, sensitivity) if control.verbose else None
        end = minimize(
            self,
            self._start.point,
            self._start.at,
            tolerance=control.tol / sensitivity,
            max_iter=control.max_iter - done,
            deadline=control.deadline,
            patience=objective.design.patience,
            opening=self._opening,
            report=progress,
        )
        end = end._replace(iterations=done + end.iterations)
        if not control.on_average and self._light_sensitivity() > _SPARE * sensitivity:
            end, sensitivity = self._polished(end, sensitivity, control)
        if progress:
            progress(end.iterations, end.value, end.error, last=True)
        return self._solution(end, sensitivity)

    def _solution(self, end: Outcome, sensitivity: float) -> Solution:
        coef, parameters = self._objective.unpack(end.point)
        report = end.value, end.iterations, end.converged, end.error * sensitivity
        return Solution(coef, parameters, *report, self._objective.design, self._hessian)

    def _light_sensitivity(self) -> float:
        """The sensitivity of a row of little weight, if it alone determines a coefficient."""
        rows = self._objective.data.rows
        unevenness = rows.sum(_inverse_weight)[0] * rows.extent.weight / rows.extent.rows**2
        return linear_sensitivity(1) * math.sqrt(unevenness)

    def _polished(
        self, end: Outcome, sensitivity: float, control: Control
    ) -> tuple[Outcome, float]:
        """Go on until one more Newton step would move no sampled prediction by `control.tol`.

        The solver's distance is a weighted mean, so a few heavy rows can hide the others' error.
        """
        X = self._objective.data.rows.sample(_CHECKED_ROWS).X
        while end.converged:
            coordinates = self._objective.coordinates(self._hessian_at(end.point), 1)
            slope = coordinates.pull_back(self.evaluate(end.point)[1], 1.0)
            further = end._replace(point=coordinates.step(slope, -1.0, end.point))
            models = (self._objective.model(self._solution(at, 1.0)) for at in (end, further))
            moved = float(abs(np.subtract(*(model.shares(X) for model in models))).max())
            if moved <= control.tol / _SPARE:
                break
            sensitivity = _SPARE**2 * moved / math.sqrt(slope @ slope)
            more = minimize(
                self,
                end.point,
                tolerance=control.tol / sensitivity,
                max_iter=control.max_iter - end.iterations,
                deadline=control.deadline,
            )
            converged = more.converged and more.iterations > 0
            end = more._replace(iterations=end.iterations + more.iterations, converged=converged)
        return end, sensitivity
