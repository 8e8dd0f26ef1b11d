"""The maximum of a mixed model's likelihood."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from ..._families.links import spread
from ..._typing import Array
from ..information import DenseInformation
from ..solver import Optimum, climb
from .information import Examined, examine
from .integral import Approximation, Integral
from .rows import CumulativeVotes
from .terms import RandomTerm, packed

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
# A first guess is at least where a typical level's data have this much of the prior's precision,
# and at most this many of the link's own deviations, beyond which a score says little.
_LEAST_PRECISION, _LARGEST_GUESS = 0.1, 2.0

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
    rule: Approximation
    places: list[Array]
    is_ordered: bool
    guide: Any = None  # the last curvature, which sets the size of steps
    examined: Examined | None = None

    def first_guess(self, link: str, plain: Array) -> Array:
        """From the scores of the levels at `plain`, the maximum without random effects."""
        point = np.pad(plain, (0, len(packed(self.places))))
        self.integral.evaluate(point, Approximation(is_rough=True))
        sources, scores, curvatures = self.integral.row_slopes(plain)
        curvatures, unit = curvatures.clip(0), spread(link)
        for term, places in zip(self.integral.terms, self.places, strict=True):
            codes = term.codes[sources]
            for place, z in zip(places.diagonal(), term.slopes[sources].T, strict=True):
                sums = np.bincount(codes, scores * z), np.bincount(codes, curvatures * z**2)
                point[place] = min(_variance(*sums) ** 0.5, _LARGEST_GUESS * unit)
        # Effects that are left out flatten the link, and so shrink the other parameters.
        growth = np.sqrt(1 + (point[len(plain) :] ** 2).sum() / unit**2)
        point[len(plain) :] *= growth
        point[: self.integral.model.slices.location.stop] *= growth
        return point

    def maximise(self, start: Array, held: Array, verbose: bool) -> Optimum:
        free, start = ~held, start.copy()
        diagonal = np.concatenate([places.diagonal() for places in self.places])
        start[diagonal[(start[diagonal] == 0) & free[diagonal]]] = _OFF_ZERO
        best = self._highest(start, free, verbose, None if held.any() else set())
        return self._on_boundary(best, free)

    def advance(self, start: Array, held: Array, steps: int, verbose: bool) -> Optimum:
        """Some steps towards the nearest maximum."""
        found = self._climb_by(self.rule, self.rule, start, ~held, verbose, steps)
        return self._on_boundary(found, ~held)

    def _highest(self, start: Array, free: Array, verbose: bool, seen: set[bytes] | None) -> _Peak:
        """Also searches the models without each weak effect, so that none of them fits better.

        `seen` holds those that have been searched. With None, none is.
        """
        best = self._climb(start, free, verbose)
        for shake in _SHAKES:
            if not best.optimum.converged and not self.integral.core.is_concave():
                found = self._climb(shake * best.optimum.point, free, verbose)
                best = found if found.beats(best) else best
        if seen is None:
            return best
        for other, absent in list(self._other_starts(best, start, free)):
            smaller = free & ~absent
            if absent.any() and (smaller.tobytes() in seen or len(seen) >= _MOST_SMALLER):
                continue
            self.integral.start_from(np.zeros_like(best.mode))
            if absent.any():
                seen.add(smaller.tobytes())
                found = self._highest(other, smaller, False, seen)
            else:
                found = self._climb(other, free, False)
            if found.beats(best):
                best = found
                if absent.any():
                    self.integral.start_from(found.mode)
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
        return peak._replace(optimum=peak.optimum.after(iterations))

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
        evaluate = partial(self.integral.evaluate, rule=rule)
        found = climb(
            _smoothed(evaluate, rule.tolerances.loss) if rule.probes else evaluate,
            lambda point: DenseInformation(self.curvature(point, next(rules))),
            start,
            ~free,
            ordered=self.integral.model if self.is_ordered else None,
            tolerance=rule.tolerances.optimum,
            max_iter=most,
            verbose=verbose,
            has_state=True,
        )
        return _Peak(found, self.integral.core.mode(), self.guide)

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

    def _on_boundary(self, peak: _Peak, free: Array) -> Optimum:
        """The solver only nears a boundary. Zero each column of a factor that belongs on one."""
        found, self.guide = peak.optimum, peak.guide
        self.integral.start_from(peak.mode)
        for places in self.places:
            for column in range(len(places)):
                entries = places[column:, column]
                if free[entries].all() and abs(found.point[entries]).max() < _NEAR_ZERO:
                    point = found.point.copy()
                    point[entries] = 0.0
                    loss = self.integral.settled(point, self.rule)[0]
                    if loss <= found.loss + self.rule.tolerances.loss + 1e-14 * abs(loss):
                        found = found._replace(point=point, loss=loss)
        return found

    def curvature(self, point: Array, rule: Approximation) -> Array:
        """A cheap Hessian: the core's own as far as it goes, and else coarse differences."""
        integral, model = self.integral, self.integral.model
        matrix, gradient = np.zeros((len(point), len(point))), integral.evaluate(point, rule)[1]
        sizes, rest = _OFF_ZERO + abs(point), np.arange(len(point))
        if isinstance(integral.family, CumulativeVotes):
            matrix[: model.size, : model.size] = integral.family.curvature(integral.core, model)
            rest = rest[model.size :]
        else:
            sizes[: model.size] = _OFF_ZERO / np.sqrt(model.mean_squares())
        for term, places in zip(integral.terms, self.places, strict=True):
            if term.is_wide:
                own, rows = packed([places]), integral.row_slopes(point)
                matrix[np.ix_(own, own)] = _factor_curvature(term, np.tril(point[places]), *rows)
                rest = np.setdiff1d(rest, own)
        for at in rest:
            moved = point.copy()
            moved[at] += (step := _COARSE_STEP * sizes[at])
            matrix[at] = matrix[:, at] = (integral.evaluate(moved, rule)[1] - gradient) / step
        self.guide = matrix
        return matrix

    def axes(self, point: Array) -> Array:
        """Columns of an upper triangular matrix, each a move of about one standard error."""
        guide = (self.curvature(point, self.rule) if self.guide is None else self.guide).copy()
        own = np.arange(self.integral.model.size, len(point))
        guide[own, own] = abs(guide[own, own]) + 1.0  # a flat profile must not make a step long
        frame = DenseInformation(guide).coordinates()
        return solve_triangular(frame.factor.T * frame.size, np.eye(len(point)))

    def examine(self, point: Array) -> Examined:
        if self.examined is None or not np.array_equal(self.examined.point, point):
            self.examined = examine(self.integral, point.copy(), self.rule, self.axes(point))
        return self.examined


def _variance(scores: Array, curvatures: Array) -> float:
    """Fisher scoring, as if each level's score were normal with the variance w + variance w**2."""
    least = variance = _LEAST_PRECISION / max(curvatures.mean(), 1e-3)
    excess = scores**2 - curvatures
    for _ in range(4):
        weights = 1 / (1 + variance * curvatures) ** 2
        variance = max(least, weights @ excess / (weights @ curvatures**2 + 1e-300))
    return float(variance)


def _factor_curvature(
    term: RandomTerm, factor: Array, sources: Array, slopes: Array, curvatures: Array
) -> Array:
    """The Hessian in a factor's entries if rows were normal, and the other effects known.

    See `Integral.row_slopes`. With a level's score s, whose marginal variance is V, the loss has
    the gradient (V - s s') / 2 in the covariance.
    """
    z, width = term.slopes[sources], term.width
    levels = csr_array((np.ones(len(z)), (term.codes[sources], np.arange(len(z)))))
    scores, weighted = levels @ (z * slopes[:, None]), z * curvatures.clip(0)[:, None]
    precisions = np.stack([levels @ (weighted * column[:, None]) for column in z.T], axis=1)
    variances = np.linalg.solve(np.eye(width) + precisions @ (factor @ factor.T), precisions)
    squares = scores[:, :, None] * scores[:, None]
    rows, columns = np.tril_indices(width)
    changes = np.eye(width)[rows, :, None] * factor.T[columns, None]  # of the covariance
    changes = changes + changes.transpose(0, 2, 1)
    both = np.tensordot(squares - variances / 2, variances, (0, 0))
    curved = np.tensordot(np.tensordot(changes, both, ([1, 2], [1, 2])), changes, ([1, 2], [1, 2]))
    by_covariance = (variances - squares).sum(axis=0)[np.ix_(rows, rows)]
    return curved + by_covariance * (columns == columns[:, None])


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
