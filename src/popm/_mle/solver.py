"""The maximum of a likelihood, by L-BFGS-B in coordinates that whiten its information."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._solvers.hessian import Coordinates
from .._solvers.lbfgs import minimize
from .._typing import Array
from . import order
from .cuts import CutModel
from .information import DenseInformation

# The distance left to the maximum, in standard errors.
TOLERANCE = 1e-6
# An ordinary fit takes about ten iterations, and one that separates about a hundred.
MAX_ITER = 1000
# The gradient stays large across a boundary, so rounding in a width hides the last of the distance.
# A step that is shorter than this many errors, and gains less than this, is the last.
_SHORT, _NO_GAIN = 1e-2, 1e-9
# Empty cells leave directions without curvature, along which a step must stay within its digits.
_RIDGE = 1e-7
# Steps under constraints, and halvings of one. A fit that separates takes about forty steps.
_MOST_STEPS, _MOST_HALVINGS = 200, 40
# Rounding in a sum over rows, relative to its value.
_VALUE_NOISE = 1e-12


class Optimum(NamedTuple):
    point: Array
    loss: float
    converged: bool
    iterations: int
    error: float  # the distance left, in standard errors

    @property
    def is_near(self) -> bool:
        """Enough for a test. Rounding ends a run to infinity before the tolerance does."""
        return self.converged or self.error < _SHORT

    def after(self, iterations: int) -> "Optimum":
        return self._replace(iterations=self.iterations + iterations)


def climb(
    evaluate: Callable[[Array], tuple[float, Array]],
    curvature: Callable[[Array], DenseInformation],
    start: Array,
    held: Array | None = None,
    *,
    ordered: CutModel | None = None,
    tolerance: float = TOLERANCE,
    max_iter: int = MAX_ITER,
    verbose: bool = False,
    has_state: bool = False,
) -> Optimum:
    """`evaluate` gives the loss and its gradient. Coordinates that `held` marks stay as they are.

    The thresholds of an `ordered` model stay in order on each of its rows. `has_state` says that
    `curvature` may change what `evaluate` gives, as it does by moving a mode of random effects.
    """
    free = np.ones(len(start), dtype=bool) if held is None else ~held
    problem = _FreeCoordinates(evaluate, curvature, start, free, has_state)
    with np.errstate(over="ignore", invalid="ignore"):
        report = _progress if verbose else None
        found = minimize(
            problem, start[free], tolerance=tolerance, max_iter=max_iter, report=report
        )
        point = problem.whole(found.point)
        if ordered is None or (found.converged and (order.widths(ordered, point) >= 0).all()):
            return Optimum(point, found.value, found.converged, found.iterations, found.error)
        return _climb_in_order(problem, ordered, tolerance)


def _progress(iteration: int, loss: float, error: float) -> None:
    print(f"iteration {iteration}: log likelihood {-loss:.6f}, {error:.1e} errors to go")


@dataclass
class _FreeCoordinates:
    """The solver's `Differentiable`, in the coordinates that are not held."""

    loss: Callable[[Array], tuple[float, Array]]
    curvature: Callable[[Array], DenseInformation]
    origin: Array
    free: Array
    has_state: bool
    may_flatten: bool = False

    def whole(self, point: Array) -> Array:
        whole = self.origin.copy()
        whole[self.free] = point
        return whole

    def evaluate(self, point: Array) -> tuple[float, Array]:
        loss, gradient = self.loss(self.whole(point))
        return loss, gradient[self.free]

    def prepare(self, point: Array, budget: int, slow: bool) -> tuple[Array, Coordinates]:
        """The solver evaluates a point anew if it is handed a copy."""
        coordinates = self.curvature(self.whole(point)).among(self.free).coordinates()
        return point.copy() if self.has_state else point, coordinates


def _climb_in_order(problem: _FreeCoordinates, model: CutModel, tolerance: float) -> Optimum:
    """Sequential quadratic programming, since L-BFGS-B knows no constraints but bounds."""
    point = problem.origin.copy()
    if not (order.widths(model, point) >= 0).all():  # start without nominal effects
        point[model.basis.shape[1] : model.slices.thresholds.stop] = 0.0
    point = point[problem.free]
    (loss, gradient), steps, error = problem.evaluate(point), 0, np.inf
    while steps < _MOST_STEPS and np.isfinite(loss):
        information = problem.curvature(problem.whole(point)).among(problem.free)
        coordinates = information.coordinates(_RIDGE)
        step = order.newton_step(model, problem.whole(point), problem.free, gradient, coordinates)
        error = float(np.sqrt(abs(gradient @ step)))
        if not error > tolerance:
            break
        for halving in range(_MOST_HALVINGS):
            trial = point + step / 2**halving
            if (at := problem.evaluate(trial))[0] <= loss + _VALUE_NOISE * abs(loss):
                break
        else:
            break
        gain, point, (loss, gradient), steps = loss - at[0], trial, at, steps + 1
        if error < _SHORT and gain < _NO_GAIN:
            break
    return Optimum(problem.whole(point), loss, error < _SHORT, steps, error)
