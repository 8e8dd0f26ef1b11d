"""The maximum of a mixed model's likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._solvers.lbfgs import minimize
from ..._typing import Array
from ..cuts import CutModel
from ..information import Whitening, whitening
from ..solver import Optimum
from .information import Examined, examine
from .integral import ROUGH, Integral

# Distances to the optimum, in standard errors: of the fit, and of the rough search for its start.
_TOLERANCE, _ROUGH_TOLERANCE = 1e-5, 0.1
# An ordinary fit takes about ten, and one whose variance runs off about a hundred.
_MOST_ITERATIONS = 150
# A difference over this part of a factor's entry is right to about 1%, enough to precondition.
_COARSE_STEP = 2e-3
# An entry of a factor below this is tried at 0, and stays if it loses no more than rounding.
_NEAR_ZERO, _NO_LOSS = 1e-2, 1e-9
# A deviation that starts at 0 would stay there, so it starts here.
_OFF_ZERO = 0.1
# A deviation within this many errors of 0 may have two maxima: one at 0, and one above. The search
# for the latter starts from a deviation about as large as a link's own.
_WEAK, _WELL_ABOVE_ZERO = 3.0, 1.0
# A maximum must be this much higher than another to be a different one.
_HIGHER = 1e-6
# About how high the steps are in a cauchit's likelihood, on whose edge a search can stall.
_STEP_HEIGHT = 1.0
# A search that stalls is tried again from its point times each of these.
_SHAKES = (1.05, 0.95, 1.15, 0.85)
# All the smaller models of four weak terms. Beyond that their number would double with each term.
_MOST_SMALLER = 15


class _Peak(NamedTuple):
    optimum: Optimum
    mode: Array
    guide: Array

    def beats(self, other: "_Peak") -> bool:
        mine, theirs = self.optimum, other.optimum
        allowance = _STEP_HEIGHT * (mine.converged - theirs.converged)
        return mine.loss < theirs.loss - _HIGHER + allowance


@dataclass(eq=False)
class Search:
    """`places` is like the terms' factors, and gives each entry's position in a point."""

    integral: Integral
    model: CutModel
    nodes: int
    places: list[Array]
    guide: Array | None = None  # the last curvature, which sets the size of steps
    examined: Examined | None = None

    def evaluate(self, point: Array, nodes: int) -> tuple[float, Array]:
        return self.integral.evaluate(self.model, point, nodes)[:2]

    def maximise(self, start: Array, held: Array | None, verbose: bool) -> Optimum:
        free = np.ones(len(start), dtype=bool) if held is None else ~held
        start = start.copy()
        diagonal = np.concatenate([places.diagonal() for places in self.places])
        start[diagonal[(start[diagonal] == 0) & free[diagonal]]] = _OFF_ZERO
        best = self._highest(start, free, verbose, set() if held is None else None)
        optimum, self.integral.mode, self.guide = self._with_plain_signs(best)
        return self._on_boundary(optimum, free)

    def _highest(self, start: Array, free: Array, verbose: bool, seen: set[bytes] | None) -> _Peak:
        """Also searches the models without each weak effect, so that none of them fits better.

        `seen` holds those that have been searched. With None, none is.
        """
        best = self._climb(start, free, verbose)
        for shake in _SHAKES:
            if not best.optimum.converged and not self.integral.is_concave():
                found = self._climb(shake * best.optimum.point, free, verbose)
                best = found if found.beats(best) else best
        if seen is None:
            return best
        for other, absent in list(self._other_starts(best, start, free)):
            smaller = free & ~absent
            if absent.any() and (smaller.tobytes() in seen or len(seen) >= _MOST_SMALLER):
                continue
            self.integral.mode = np.zeros_like(best.mode)
            if absent.any():
                seen.add(smaller.tobytes())
                found = self._highest(other, smaller, False, seen)
            else:
                found = self._climb(other, free, False)
            if found.beats(best):
                best, self.integral.mode = found, found.mode
                if absent.any():
                    freed = self._climb(found.optimum.point + absent * _NEAR_ZERO, free, verbose)
                    best = freed if freed.beats(best) else best
        return best

    def _climb(self, start: Array, free: Array, verbose: bool) -> _Peak:
        def report(iteration: int, loss: float, error: float) -> None:
            print(f"iteration {iteration}: log likelihood {-loss:.6f}, {error:.1e} errors to go")

        problem = _Problem(self, start, free, self.nodes)
        point, iterations = start[free], 0
        with np.errstate(over="ignore", invalid="ignore"):
            if self.integral.cheaper(self.nodes) == ROUGH:
                problem.nodes = ROUGH
                found = minimize(problem, point, tolerance=_ROUGH_TOLERANCE, max_iter=30)
                point, iterations = found.point, found.iterations
                problem.nodes, problem.first_nodes = self.nodes, ROUGH
            found = minimize(
                problem,
                point,
                tolerance=_TOLERANCE,
                max_iter=_MOST_ITERATIONS,
                report=report if verbose else None,
            )
        iterations += found.iterations
        whole = problem.whole(found.point)
        optimum = Optimum(whole, found.value, found.converged, iterations, found.error)
        assert self.guide is not None
        return _Peak(optimum, self.integral.mode, self.guide)

    def _other_starts(
        self, peak: _Peak, start: Array, free: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Starts that may lead higher, each with the further entries that it holds at 0."""
        point = peak.optimum.point
        squares = point**2 * abs(peak.guide.diagonal())
        for places in self.places:
            rows, columns = np.tril_indices(len(places))
            for first, own in enumerate(places.diagonal()):
                absent = free & np.isin(np.arange(len(point)), places[rows, columns][rows >= first])
                is_weak = squares[absent].sum() < _WEAK**2 or not peak.optimum.converged
                if is_weak and (abs(point[absent]) > _NEAR_ZERO).any():
                    yield np.where(absent, 0.0, start), absent
                if free[own] and abs(point[own]) < _NEAR_ZERO:
                    other = start.copy()
                    other[places[first, :first]] = -point[places[first, :first]]
                    other[own] = _WELL_ABOVE_ZERO
                    yield other, np.zeros_like(absent)

    def _with_plain_signs(self, peak: _Peak) -> _Peak:
        """Negating a factor's column and its effects changes nothing, so diagonals are positive."""
        point, mode = peak.optimum.point, peak.mode.copy()
        signs = np.ones(len(point))
        for places, columns in zip(self.places, self.integral.columns, strict=True):
            for column in np.flatnonzero(point[places.diagonal()] < 0):
                signs[places[column:, column]] = -1.0
                mode[columns[:, column]] *= -1.0
        optimum = peak.optimum._replace(point=point * signs + 0.0)
        return _Peak(optimum, mode, peak.guide * signs * signs[:, None])

    def _on_boundary(self, found: Optimum, free: Array) -> Optimum:
        """The solver only nears a boundary. Zero each column of a factor that belongs on one."""
        for places in self.places:
            for column in range(len(places)):
                entries = places[column:, column]
                if free[entries].all() and abs(found.point[entries]).max() < _NEAR_ZERO:
                    point = found.point.copy()
                    point[entries] = 0.0
                    loss = self.integral.settled(self.model, point, self.nodes).loss
                    if loss <= found.loss + _NO_LOSS + 1e-14 * abs(loss):
                        found = found._replace(point=point, loss=loss)
        return found

    def curvature(self, point: Array, nodes: int) -> Array:
        """A cheap Hessian: Gauss and Newton's among the model's parameters, else differences."""
        size, matrix = self.model.size, np.zeros((len(point), len(point)))
        gradient = self.evaluate(point, nodes)[1]
        matrix[:size, :size] = self.integral.fixed_curvature(self.model)
        for at in range(size, len(point)):
            moved = point.copy()
            moved[at] += (step := _COARSE_STEP * (_OFF_ZERO + abs(point[at])))
            matrix[at] = matrix[:, at] = (self.evaluate(moved, nodes)[1] - gradient) / step
        self.guide = matrix
        return matrix

    def examine(self, point: Array) -> Examined:
        if self.examined is None or not np.array_equal(self.examined.point, point):
            guide = self.curvature(point, self.nodes) if self.guide is None else self.guide
            self.examined = examine(self.integral, self.model, point.copy(), self.nodes, guide)
        return self.examined


@dataclass
class _Problem:
    search: Search
    origin: Array
    free: Array
    nodes: int
    first_nodes: int = 1
    may_flatten: bool = False

    def whole(self, point: Array) -> Array:
        whole = self.origin.copy()
        whole[self.free] = point
        return whole

    def evaluate(self, point: Array) -> tuple[float, Array]:
        loss, gradient = self.search.evaluate(self.whole(point), self.nodes)
        return loss, gradient[self.free]

    def prepare(self, point: Array, budget: int, slow: bool) -> tuple[Array, Whitening]:
        """The first round makes do with the curvature of a cheaper likelihood.

        Under the cauchit a group may since have moved to another mode. Handing back a copy of the
        point makes the solver evaluate it anew.
        """
        nodes, self.first_nodes = min(self.nodes, self.first_nodes), self.nodes
        matrix = self.search.curvature(self.whole(point), nodes)
        return point.copy(), whitening(matrix[np.ix_(self.free, self.free)])
