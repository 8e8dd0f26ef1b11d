"""Objective = design x loss x penalty, and the one path by which every model is fitted."""

import time
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from .._data.rows import Dataset
from .._designs.base import Design, Hessian
from .._families.base import Loss, function_count
from .._families.per_threshold import ThresholdLoss
from .._predictors.models import LatentModel
from .._typing import Array
from .preconditioner import preconditioner
from .solver import Coordinates, minimize


@dataclass(frozen=True)
class Control:
    """Settings for the solver.

    `tol` bounds the error of any prediction or, with `on_average`, of a typical training row's.
    """

    tol: float
    max_iter: int
    verbose: bool = False
    on_average: bool = False


@dataclass(frozen=True)
class Solution:
    coef: Array
    parameters: Array
    value: float
    iterations: int
    converged: bool
    error: float  # roughly, the most that a prediction may be off


class _Progress:
    """Prints the first iteration, then one every second or so."""

    def __init__(self, weight: float, reach: float) -> None:
        self._weight, self._reach = weight, reach
        self._start, self._next = time.monotonic(), 0.0

    def __call__(self, iterations: int, value: float, error: float, last: bool = False) -> None:
        elapsed = time.monotonic() - self._start
        if last or elapsed >= self._next:
            self._next = elapsed + 1
            print(
                f"popm: {'stopped at ' * last}iteration {iterations}, objective "
                f"{value * self._weight:.10g}, error {error * self._reach:.1e}, {elapsed:.1f} s",
                flush=True,
            )


class Objective:
    """The summed loss plus ``alpha / 2`` times the squared norm, per unit of weight."""

    def __init__(self, design: Design, loss: Loss, alpha: float, data: Dataset) -> None:
        self.design, self.loss, self.alpha = design, loss, float(alpha)
        self.weight = data.rows.extent.weight
        self._given: Hessian | None = None
        self.may_flatten = alpha == 0
        self._start = loss.start(data.mass)
        self._functions = function_count(loss)

    def _unpack(self, point: Array) -> tuple[Array, Array]:
        split = len(point) - len(self._start)
        return point[:split].reshape(self._functions, split // self._functions), point[split:]

    def evaluate(self, point: Array) -> tuple[float, Array]:
        coef, parameters = self._unpack(point)
        value, d_coef, d_parameters = self.design.evaluate(coef, self.loss, parameters, self.alpha)
        gradient = np.concatenate((d_coef.ravel(), d_parameters))
        gradient /= self.weight
        return value / self.weight, gradient

    def prepare(self, point: Array, budget: int, slow: bool) -> tuple[Array, Coordinates]:
        coef, parameters = self._unpack(point)
        rebased = self.design.rebase(coef, budget, slow)
        if rebased is not coef:
            point = np.concatenate([rebased.ravel(), parameters])
        self.hessian = self._given or self.design.hessian(rebased, self.loss, parameters)
        self._given = None
        size, penalty = self.design.size, self.alpha * self.design.penalty
        return point, preconditioner(self.hessian, self.loss.mixing, penalty, size, self.weight)

    def solve(
        self, control: Control, start: Solution | None = None, hessian: Hessian | None = None
    ) -> Solution:
        """Minimise, from the marginal shares or from `start`, a solution on the same design.

        `hessian`, from near the start, saves making the first one.
        """
        self._given = hessian
        if start is None and isinstance(self.loss, ThresholdLoss) and self.loss.absolute:
            # This loss is not convex, so it starts from the log-loss fit.
            convex = copy(self)
            convex.loss = replace(self.loss, absolute=False)
            start = convex.solve(replace(control, tol=1e-2, on_average=True))
        if start is None:
            point = np.concatenate([np.zeros(self._functions * self.design.size), self._start])
        else:
            point = np.concatenate([start.coef.ravel(), start.parameters])
        # The cap keeps the tolerance above the gradient's own rounding.
        reach = 1.0 if control.on_average else min(self.design.reach(self.alpha / self.weight), 1e4)
        progress = _Progress(self.weight, reach) if control.verbose else None
        with np.errstate(over="ignore", invalid="ignore"):  # the solver rejects such trial steps
            end = minimize(
                self,
                point,
                tolerance=control.tol / reach,
                max_iter=control.max_iter,
                report=progress,
            )
        if progress:
            progress(end.iterations, end.value, end.error, last=True)
        coef, parameters = self._unpack(end.point)
        return Solution(
            coef, parameters, end.value, end.iterations, end.converged, end.error * reach
        )

    def model(self, solution: Solution) -> LatentModel:
        latent = self.design.latent(solution.coef, self.loss)
        return LatentModel(latent, self.loss.head(solution.parameters.copy()))
