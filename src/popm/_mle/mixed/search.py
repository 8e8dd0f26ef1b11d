"""The maximum of a mixed model's likelihood."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ..._typing import Array
from ..cuts import CutModel
from ..information import DenseInformation, whitening
from ..solver import Optimum, climb
from .approximation import Approximation
from .information import Examined, examine, factor_curvature
from .integral import Integral
from .terms import packed

# An ordinary fit takes about ten, and one whose variance runs off about a hundred.
_MOST_ITERATIONS, _MOST_ROUGH = 150, 30
# A difference over this part of a factor's entry is right to about 1%, enough to precondition.
_COARSE_STEP = 2e-3
# An entry of a factor below this is tried at 0, and stays if it loses no more than noise.
_NEAR_ZERO = 1e-2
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

_Loss = Callable[[Array], tuple[float, Array]]


class _Peak(NamedTuple):
    optimum: Optimum
    mode: Array
    guide: Array

    def beats(self, other: "_Peak") -> bool:
        mine, theirs = self.optimum, other.optimum
        allowance = _STEP_HEIGHT * (mine.converged - theirs.converged)
        return mine.loss < theirs.loss - _HIGHER + allowance


@dataclass(eq=False)
class PeakSearch:
    """`places` is like the terms' factors, and gives each entry's position in a point.

    If `is_ordered`, the model's thresholds must not cross on any row.
    """

    integral: Integral
    model: CutModel
    rule: Approximation
    places: list[Array]
    is_ordered: bool
    guide: Array | None = None  # the last curvature, which sets the size of steps
    examined: Examined | None = None

    def evaluate(self, point: Array, rule: Approximation) -> tuple[float, Array]:
        return self.integral.evaluate(self.model, point, rule)[:2]

    def maximise(self, start: Array, held: Array, verbose: bool) -> Optimum:
        free = ~held
        start = start.copy()
        diagonal = np.concatenate([places.diagonal() for places in self.places])
        start[diagonal[(start[diagonal] == 0) & free[diagonal]]] = _OFF_ZERO
        best = self._highest(start, free, verbose, None if held.any() else set())
        return self._finished(best, free)

    def advance(self, start: Array, held: Array, steps: int, verbose: bool) -> Optimum:
        """Some steps towards the nearest maximum."""
        found = self._climb_by(self.rule, self.rule, start, ~held, verbose, steps)
        return self._finished(found, ~held)

    def _finished(self, peak: _Peak, free: Array) -> Optimum:
        optimum, self.integral.mode, self.guide = self._with_plain_signs(peak)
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
        """The first round makes do with the curvature of a cheaper likelihood."""
        cheap, iterations = self.integral.cheaper(self.rule), 0
        first = cheap if cheap.is_rough else self.rule._replace(nodes=1)
        if cheap.is_rough and not self.rule.probes:
            rough = self._climb_by(cheap, cheap, start, free, False, _MOST_ROUGH).optimum
            start, iterations = rough.point, rough.iterations
        peak = self._climb_by(self.rule, first, start, free, verbose, _MOST_ITERATIONS)
        found = peak.optimum._replace(iterations=peak.optimum.iterations + iterations)
        return peak._replace(optimum=found)

    def _climb_by(
        self,
        rule: Approximation,
        first: Approximation,
        start: Array,
        free: Array,
        verbose: bool,
        most: int,
    ) -> _Peak:
        rules = chain([first], repeat(rule))
        evaluate = partial(self.evaluate, rule=rule)
        found = climb(
            _smoothed(evaluate, rule.tolerances.loss) if rule.probes else evaluate,
            lambda point: DenseInformation(self.curvature(point, next(rules))),
            start,
            ~free,
            ordered=self.model if self.is_ordered else None,
            tolerance=rule.tolerances.optimum,
            max_iter=most,
            verbose=verbose,
            has_state=True,
        )
        assert self.guide is not None
        return _Peak(found, self.integral.mode, self.guide)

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
                    loss = self.integral.settled(self.model, point, self.rule).loss
                    if loss <= found.loss + self.rule.tolerances.loss + 1e-14 * abs(loss):
                        found = found._replace(point=point, loss=loss)
        return found

    def curvature(self, point: Array, rule: Approximation) -> Array:
        """A cheap Hessian: the core's own as far as it goes, and else coarse differences."""
        matrix, gradient = np.zeros((len(point), len(point))), self.evaluate(point, rule)[1]
        known = len(fixed := self.integral.fixed_curvature(self.model))
        matrix[:known, :known] = fixed
        sizes = _OFF_ZERO + abs(point)
        if not known:
            sizes[: self.model.size] = _OFF_ZERO / np.sqrt(self.model.mean_squares())
        rest = np.arange(known, len(point))
        for term, places in zip(self.integral.terms, self.places, strict=True):
            if term.is_wide:
                own, rows = packed([places]), self.integral.row_slopes(self.model, point)
                matrix[np.ix_(own, own)] = factor_curvature(term, np.tril(point[places]), *rows)
                rest = np.setdiff1d(rest, own)
        for at in rest:
            moved = point.copy()
            moved[at] += (step := _COARSE_STEP * sizes[at])
            matrix[at] = matrix[:, at] = (self.evaluate(moved, rule)[1] - gradient) / step
        self.guide = matrix
        return matrix

    def axes(self, point: Array) -> Array:
        """Columns of an upper triangular matrix, each a move of about one standard error."""
        guide = (self.curvature(point, self.rule) if self.guide is None else self.guide).copy()
        own = np.arange(self.model.size, len(point))
        guide[own, own] = abs(guide[own, own]) + 1.0  # a flat profile must not make a step long
        frame = whitening(guide)
        return solve_triangular(frame.factor.T * frame.size, np.eye(len(point)))

    def examine(self, point: Array) -> Examined:
        if self.examined is None or not np.array_equal(self.examined.point, point):
            axes = self.axes(point)
            self.examined = examine(self.integral, self.model, point.copy(), self.rule, axes)
        return self.examined


def _smoothed(evaluate: _Loss, noise: float) -> _Loss:
    """Where a change of the loss is within its noise, the gradients tell it better."""
    last: tuple[Array, float, Array] | None = None

    def smooth(point: Array) -> tuple[float, Array]:
        nonlocal last
        loss, gradient = evaluate(point)
        if last is not None:
            guess = last[1] + (point - last[0]) @ (gradient + last[2]) / 2
            loss = guess if abs(guess - loss) < noise else loss
        last = point, loss, gradient
        return loss, gradient

    return smooth
