"""scipy's L-BFGS-B, run in rounds, each in coordinates where the Hessian is near the identity.

scipy's own stopping rules are switched off. In those coordinates the length of the gradient is
the distance to the optimum, so convergence is judged from that alone.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import fmin_l_bfgs_b

from .._typing import Array
from .hessian import Coordinates

# Evaluations in each round. The first only has to get near enough for a better Hessian; later ones
# are long, since a new round forgets the curvature that L-BFGS-B has learned.
_BUDGETS = (15, 70, 90, 120)
# Rounds in a row without progress, after which rounding has won.
_IDLE_ROUNDS = 3
# Rounding in a sum over rows, relative to its value.
_VALUE_NOISE = 1e-11
# L-BFGS-B's longest memory. More saves no iterations, and its own work grows with the square.
_MEMORY = 30
# Trial steps in a line search: enough to back off from an overflow.
_MOST_TRIALS = 30
# A step that overflows meets a wall this high, so that the line search backs off.
_WALL = 1e6
# The error is scaled up by the least curvature of this many steps, down to a floor for rounding.
_RECENT, _LEAST_CURVATURE = 4, 1e-4
# Where curvature has fallen below this share of the Hessian's, a round cannot confirm convergence.
_TRUSTED = 0.01
# The same where it can vanish. Towards an infinite optimum it falls by e with each Newton step.
_HELD = 0.75
# The first round ends early once the error has fallen to this share, since a new Hessian is then
# nearly the last; but not while each evaluation still cuts the error to the second share.
_NEAR, _BRISK = 0.03, 0.3
# Evaluations that tell a round's pace. In the first few, the error has often yet to fall.
_TELLING = 8


class Differentiable(Protocol):
    # Whether curvature can vanish, so that stale coordinates may feign convergence.
    may_flatten: bool

    def evaluate(self, point: Array) -> tuple[float, Array]: ...

    def prepare(self, point: Array, budget: int, slow: bool) -> tuple[Array, Coordinates]:
        """Coordinates for up to `budget` evaluations. `point` may come back re-expressed."""


class Outcome(NamedTuple):
    point: Array
    value: float
    iterations: int
    converged: bool
    error: float


class _Stop(Exception):
    pass


class Round:
    """The function that scipy sees during one round, and the best point it has asked for.

    Lengths are in units of the first gradient, since L-BFGS-B's first step has length 1.
    """

    def __init__(
        self,
        problem: Differentiable,
        coordinates: Coordinates,
        point: Array,
        at: tuple[float, Array],
    ) -> None:
        self._problem, self._coordinates, self._origin = problem, coordinates, point
        self.point, self.at = point, at
        slope = coordinates.pull_back(at[1], 1.0)
        self.first_error = self.error = math.sqrt(slope @ slope)
        self._u, self._level = np.zeros(len(slope)), 0.0
        self._slope = slope / (self.first_error or 1.0)
        self._curvatures = [1.0]
        self.evaluations = self.iterations = 0

    def run(self, stop: Callable[["Round"], bool]) -> None:
        """Iterate until `stop` says so, which it is asked after each evaluation."""
        level, slope = 0.0, self._slope
        started = False

        def value(u: Array) -> float:
            nonlocal level, slope, started
            if started:  # scipy asks for the start first, which is known
                level, slope = self._visit(u)
                if stop(self):
                    raise _Stop
            started = True
            return level

        memory = min(_MEMORY, 4 + len(self._u) // 3)
        with suppress(_Stop):
            fmin_l_bfgs_b(
                value, self._u, lambda _: slope, m=memory, factr=0, pgtol=0, maxls=_MOST_TRIALS
            )

    def _visit(self, u: Array) -> tuple[float, Array]:
        """The value and the gradient to give scipy at `u`."""
        unit = self.first_error
        point = self._coordinates.step(u, unit, self._origin)
        value, gradient = at = self._problem.evaluate(point)
        self.evaluations += 1
        slope = self._coordinates.pull_back(gradient, 1 / unit)
        move = u - self._u
        before, after = float(self._slope.dot(move)), float(slope.dot(move))
        rise = (value - self.at[0]) / unit**2
        # Near the optimum, values differ by less than their rounding; slopes still tell the rise.
        if abs(rise - (before + after) / 2) * unit**2 <= _VALUE_NOISE * abs(self.at[0]):
            rise = (before + after) / 2
        level = self._level + rise
        if not math.isfinite(level + after):
            level, slope = _WALL, _WALL * move
        elif rise < 0 and (length := float(move.dot(move))) > 0:
            self.point, self.at = point, at
            self._u, self._level, self._slope = u.copy(), level, slope
            self.iterations += 1
            self._curvatures.append((after - before) / length)
            self.error = unit * math.sqrt(float(slope.dot(slope)) / self.flatness)
        # A huge rise would make the line search collapse, so rises are compressed.
        return (math.log1p(level), slope / (1 + level)) if level > 0 else (level, slope)

    @property
    def flatness(self) -> float:
        """The least curvature along recent steps. Where it is low, the gradient understates."""
        return min(1.0, max(_LEAST_CURVATURE, min(self._curvatures[-_RECENT:])))

    def has_held(self) -> bool:
        """Whether every step has met about the curvature that the coordinates assume."""
        return min(self._curvatures) > _HELD

    def evaluations_to(self, tolerance: float) -> float:
        """How many more it takes to get the error that low, at this round's pace."""
        if self.error <= tolerance:
            return 0.0
        gain = math.log(self.first_error / self.error)
        return self.evaluations * math.log(self.error / tolerance) / gain if gain > 0 else math.inf

    def has_gone_stale(self) -> bool:
        """Whether the fit has neared its optimum, but too slowly to go on as it is."""
        gain = self.error / self.first_error
        return _BRISK**self.evaluations < gain < _NEAR


def minimize(
    problem: Differentiable,
    point: Array,
    at: tuple[float, Array] | None = None,
    *,
    tolerance: float,
    max_iter: int,
    deadline: float = math.inf,
    patience: float = math.inf,
    opening: int | None = None,
    report: Callable[[int, float, float], None] | None = None,
) -> Outcome:
    """Minimise until the preconditioned gradient is shorter than `tolerance`.

    `at` is the value and the gradient at `point`, if they are known.
    `deadline` is a value of `time.monotonic` after which no further step is tried. The first round
    is slow if, at its pace, the rest would take more evaluations than `patience`. From a start
    near the minimum, `opening` may cut that round to so many evaluations, or to none.
    """
    iterations, rounds, idle_rounds = 0, int(opening == 0), 0
    slow = False

    # Where coordinates are dear, the first round goes on for as long as its pace will do.
    first, *later = _BUDGETS if patience == math.inf else _BUDGETS[1:]
    budgets = [opening or first, *later]

    def is_worth_renewing(now: Round) -> bool:
        if patience == math.inf:
            return now.has_gone_stale()
        return now.evaluations >= _TELLING and now.evaluations_to(tolerance) > patience

    def stop(now: Round) -> bool:
        if report:
            report(iterations + now.iterations, now.at[0], now.error)
        return (
            now.error <= tolerance
            or now.evaluations >= budget
            or iterations + now.iterations >= max_iter
            or time.monotonic() > deadline
            or (rounds == 0 and is_worth_renewing(now))
        )

    while True:
        budget = budgets[min(rounds, len(budgets) - 1)]
        prepared, coordinates = problem.prepare(point, budget + 1, slow)
        if at is None or prepared is not point:
            at = problem.evaluate(prepared)
        now = Round(problem, coordinates, prepared, at)
        if not math.isfinite(now.error):
            raise ValueError("the fit met numbers too large to work with; rescale X")
        fresh = now.error <= tolerance or iterations >= max_iter
        if not fresh:
            now.run(stop)
        progress = at[0] - now.at[0] > _VALUE_NOISE * abs(at[0]) or now.error < now.first_error / 2
        idle_rounds = 0 if progress else idle_rounds + 1
        point, at, iterations = now.point, now.at, iterations + now.iterations
        trusted = now.has_held() if problem.may_flatten else now.flatness > _TRUSTED
        converged = now.error <= tolerance and (fresh or trusted)
        if converged or fresh or idle_rounds == _IDLE_ROUNDS or time.monotonic() > deadline:
            return Outcome(point, at[0], iterations, converged, now.error)
        # A later round is slow if another like it would not finish.
        limit = patience if rounds == 0 else budget if now.evaluations >= budget else math.inf
        slow = now.evaluations_to(tolerance) > limit
        rounds += 1
