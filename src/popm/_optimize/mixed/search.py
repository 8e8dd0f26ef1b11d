"""The maximum of a mixed model's likelihood, and its curvature there."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from ..._designs.cuts import CutModel
from ..._typing import Array
from ..likelihood import MAX_ITER, Optimum, Whitening, whitening
from ..solver import minimize
from .integral import Integral

# Distances to the optimum, in standard errors: of the fit, and of the rough search for its start.
_TOLERANCE, _ROUGH_TOLERANCE = 1e-5, 0.1
# The gradient is right to about 1e-10 standard errors, and third derivatives are below 1. So a
# difference over this many errors is right to about five digits.
_STEP = 2e-5
# An entry of a factor below this is tried at 0, and stays if it loses no more than rounding.
_NEAR_ZERO, _NO_LOSS = 1e-2, 1e-9
# A deviation that starts at 0 would stay there, so it starts here.
_OFF_ZERO = 0.1
# Effects within this many errors of 0 are also fitted at 0, which may be a second maximum.
_WEAK = 3.0


@dataclass(eq=False)
class Search:
    """`places` is like the terms' factors, and gives each entry's position in a point."""

    integral: Integral
    model: CutModel
    nodes: int
    places: list[Array]
    # The last curvature, which sets the size of steps.
    guide: Array | None = None
    # From `information`: for each term, the derivatives of its spherical modes in the point.
    mode_slopes: list[Array] | None = None

    def maximise(self, start: Array, held: Array | None, verbose: bool) -> Optimum:
        free = np.ones(len(start), dtype=bool) if held is None else ~held
        start = start.copy()
        diagonal = np.concatenate([places.diagonal() for places in self.places])
        start[diagonal[(start[diagonal] == 0) & free[diagonal]]] = _OFF_ZERO
        best = self._climb(start, free, verbose)
        for absent in self._weak_effects(best.point) if held is None else ():
            smaller = self._climb(np.where(absent, 0.0, start), ~absent, False)
            if smaller.loss < best.loss - 1e3 * _NO_LOSS:
                best = self._climb(smaller.point + absent * _NEAR_ZERO**2, free, verbose)
                best = min(best, smaller, key=lambda found: found.loss)
        return self._on_boundary(best, free)

    def _climb(self, start: Array, free: Array, verbose: bool) -> Optimum:
        def report(iteration: int, loss: float, error: float) -> None:
            print(f"iteration {iteration}: log likelihood {-loss:.6f}, {error:.1e} errors to go")

        problem = _Problem(self, start, free, self.nodes)
        point, iterations = start[free], 0
        with np.errstate(over="ignore", invalid="ignore"):
            if self.integral.is_mostly_dense:
                problem.nodes = 0
                found = minimize(problem, point, tolerance=_ROUGH_TOLERANCE, max_iter=30)
                point, iterations = found.point, found.iterations
                problem.nodes, problem.first_nodes = self.nodes, 0
            found = minimize(
                problem,
                point,
                tolerance=_TOLERANCE,
                max_iter=MAX_ITER,
                report=report if verbose else None,
            )
        iterations += found.iterations
        whole = problem.whole(found.point)
        return Optimum(whole, found.value, found.converged, iterations, found.error)

    def _weak_effects(self, point: Array) -> list[Array]:
        """Masks of the last rows of factors that are not clearly above 0."""
        assert self.guide is not None
        masks = []
        for places in self.places:
            for first in range(len(places)):
                rows, columns = np.tril_indices(len(places))
                entries = places[rows, columns][rows >= first]
                if point[entries] ** 2 @ abs(self.guide[entries, entries]) < _WEAK**2:
                    masks.append(np.isin(np.arange(len(point)), entries))
        return masks

    def _on_boundary(self, found: Optimum, free: Array) -> Optimum:
        """The solver only nears a boundary. Zero each column of a factor that belongs on one."""
        for places in self.places:
            for column in range(len(places)):
                entries = places[column:, column]
                if free[entries].all() and abs(found.point[entries]).max() < _NEAR_ZERO:
                    point = found.point.copy()
                    point[entries] = 0.0
                    loss = self.integral.evaluate(self.model, point, self.nodes)[0]
                    if loss <= found.loss + _NO_LOSS + 1e-14 * abs(loss):
                        found = found._replace(point=point, loss=loss)
        return found

    def curvature(self, point: Array, nodes: int) -> Array:
        """A cheap Hessian: Gauss and Newton's among the model's parameters, else differences."""
        size, matrix = self.model.size, np.zeros((len(point), len(point)))
        gradient = self.integral.evaluate(self.model, point, nodes)[1]
        matrix[:size, :size] = self.integral.fixed_curvature(self.model)
        for at in range(size, len(point)):
            moved = point.copy()
            moved[at] += (step := _STEP * (_NEAR_ZERO + abs(point[at])))
            slope = self.integral.evaluate(self.model, moved, nodes)[1]
            matrix[at] = matrix[:, at] = (slope - gradient) / step
        self.guide = matrix
        return matrix

    def information(self, point: Array) -> Array:
        """Differences of the exact gradient, along axes in which the Hessian is near the identity.

        Along the parameters themselves, collinear columns would magnify their errors.
        """
        guide = self.curvature(point, self.nodes) if self.guide is None else self.guide.copy()
        own = np.arange(self.model.size, len(point))
        guide[own, own] = abs(guide[own, own]) + 1.0  # a flat profile must not make a step long
        frame = whitening(guide)
        inverse = frame.factor.T * frame.size  # from a move to its coordinates
        axes = solve_triangular(inverse, np.eye(len(point)))
        gradient = self.integral.evaluate(self.model, point, self.nodes)[1]
        modes = self.integral.modes()
        moves = [np.empty((*mode.shape, len(point))) for mode in modes]
        changes = np.empty_like(axes)
        for at, axis in enumerate(axes.T):
            slope = self.integral.evaluate(self.model, point + _STEP * axis, self.nodes)[1]
            changes[:, at] = (slope - gradient) / _STEP
            for move, before, after in zip(moves, modes, self.integral.modes(), strict=True):
                move[:, :, at] = (after - before) / _STEP
        self.mode_slopes = [move @ inverse for move in moves]
        whitened = axes.T @ changes
        return inverse.T @ ((whitened + whitened.T) / 2) @ inverse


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
        search = self.search
        loss, gradient = search.integral.evaluate(search.model, self.whole(point), self.nodes)
        return loss, gradient[self.free]

    def prepare(self, point: Array, budget: int, slow: bool) -> tuple[Array, Whitening]:
        """The first round makes do with the curvature of a cheaper likelihood."""
        nodes, self.first_nodes = min(self.nodes, self.first_nodes), self.nodes
        matrix = self.search.curvature(self.whole(point), nodes)
        return point, whitening(matrix[np.ix_(self.free, self.free)])
