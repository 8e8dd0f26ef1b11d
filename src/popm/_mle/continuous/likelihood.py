"""The likelihood of a continuous response, with all thresholds but one profiled out.

It is the cumulative probability model of Liu, Shepherd, Li and Harrell (2017). A point holds the
middle threshold and the slopes, so errors, tests and profiles treat it as a model of two classes.
The other thresholds are measured from the middle one, and the core finds them for each point.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ..._backend.memory import require_memory
from ..._backend.native import core, threads
from ..._families.family import class_mass
from ..._families.links import LINKS
from ..._typing import Array
from ..cuts import CutModel, Matrix, dense, gram
from ..information import BandedInformation
from ..likelihood import Likelihood
from ..solver import Optimum, climb

# For the start: scores are held within this, and at least this share of their spread is noise.
_FAR, _LEAST_LEFT = 6.0, 0.01
_ROUNDS, _ROUND = 25, 6  # of so many iterations


class Settled(NamedTuple):
    """The best thresholds for a point. Rows are in order of rank.

    `columns` give the latent scores less the middle threshold. `terms` are those of
    cpp/continuous/settle.h.
    """

    point: Array
    loss: float
    thresholds: Array
    ranks: Array
    columns: Matrix
    terms: Array
    information: BandedInformation

    def by_threshold(self, lower: Array, upper: Array) -> sparse.csr_array:
        """(n, K - 1), with each row's two values at the thresholds around its class."""
        rows, size = len(self.ranks), len(self.thresholds)
        values = np.column_stack([lower * (self.ranks > 0), upper * (self.ranks < size)])
        places = np.column_stack([np.maximum(self.ranks - 1, 0), np.minimum(self.ranks, size - 1)])
        starts = np.arange(0, 2 * rows + 1, 2)
        return sparse.csr_array((values.ravel(), places.ravel(), starts), (rows, size))

    def pulls(self) -> Array:
        """Minus the information between the thresholds and the point."""
        return dense(self.by_threshold(*self.terms[2:]).T @ self.columns)

    def threshold_scores(self, weights: Array | float) -> sparse.csr_array:
        """Each row's gradient of the loss in the thresholds, for a weight of 1."""
        by_shift, by_upper = self.terms[:2] / weights
        return self.by_threshold(by_upper - by_shift, -by_upper)


@dataclass(frozen=True, eq=False)
class Continuous(Likelihood):
    """`target` holds ranks, each of which some row has. `middle` is the threshold in the point."""

    middle: int
    # The last model's sorted columns, and the last thresholds with their derivatives by the point.
    _memory: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, plain: Likelihood) -> Self:
        mass = np.bincount(plain.target, plain.weights).cumsum()
        middle = min(int(np.searchsorted(mass, mass[-1] / 2)), len(mass) - 2)
        return cls(plain.family, plain.target, plain.weights, middle)

    @cached_property
    def profiled(self) -> int:
        return int(self.target.max()) - 1

    @cached_property
    def order(self) -> Array:
        """The rows by rank, in which order the thresholds are met one after another."""
        return np.argsort(self.target)

    @cached_property
    def _sorted(self) -> tuple[Array, Array | None]:
        return self.target[self.order], None if self.weights is None else self.weights[self.order]

    @cached_property
    def _marginal_cuts(self) -> Array:
        return self.family.marginal_cuts(class_mass(self.target, self.weights, self.profiled + 2))

    def _columns(self, model: CutModel) -> tuple[Matrix, Array | float]:
        known = self._memory.get("columns")
        if known is None or known[0] is not model:
            require_memory(
                24.0 * (self.profiled + 1) * model.size,
                f"a model of {self.profiled + 1:,} thresholds and {model.size - 1:,} columns",
                "round the response, or merge levels",
            )
            parts = [np.full((model.rows, 1), -1.0), model.location]
            if model.is_dense:  # by rows, which are then quick to sort
                columns = np.concatenate(parts, axis=1, out=np.empty((model.rows, model.size)))
            else:
                columns = sparse.hstack([sparse.csr_array(part) for part in parts], "csr")
            offset = 0.0 if model.offset is None else model.offset[self.order]
            known = self._memory["columns"] = model, columns[self.order], offset
        return known[1:]

    def settled(self, model: CutModel, point: Array, afresh: bool = False) -> Settled:
        """The terms are from before the last small step. Settling `afresh` makes them exact."""
        (columns, offset), last = self._columns(model), self._memory.get("settled")
        last = last if last is not None and last.columns is columns else None
        if last is not None and np.array_equal(last.point, point) and not afresh:
            return last
        scores = columns @ point + offset
        for start in self._starts(last, point, scores):
            given = *self._sorted, scores, start - start[self.middle], self.middle
            loss, thresholds, terms, factor = core.settle_thresholds(self.link, *given, threads())
            found = Settled(
                point.copy(), loss, thresholds, given[0], columns, terms, BandedInformation(factor)
            )
            if np.isfinite(loss):
                self._memory["settled"] = found
                return self.settled(model, point, True) if afresh and last is None else found
        return found

    def _starts(self, last: Settled | None, point: Array, scores: Array) -> Iterator[Array]:
        """Thresholds to search from, the most promising first."""
        known, moves = self._memory.get("moves", (None, None))
        if last is not None and known is last.columns:
            start = last.thresholds + moves @ (point - last.point)
            if (np.diff(start) > 0).all():
                yield start
        # The quantiles of a sum of two, if those of each have about the same shape.
        spread, noise = scores.std(), np.nan_to_num(LINKS[self.link].variance, nan=1.0) ** 0.5
        own = np.sort(scores)[np.bincount(self.target).cumsum()[:-1]]
        yield (spread * own + noise * self._marginal_cuts) / np.hypot(spread, noise)

    def evaluate(self, model: CutModel, point: Array) -> tuple[float, Array]:
        at = self.settled(model, point)
        return at.loss, at.terms[0] @ at.columns

    def hessian(self, model: CutModel, point: Array) -> Array:
        """The Schur complement of the thresholds' block."""
        at = self.settled(model, point)
        pulls = at.pulls()
        moves, curvature = at.information.solve(pulls), at.terms[2] + at.terms[3]
        self._memory["moves"] = at.columns, moves
        if model.is_dense and curvature.min() >= 0:
            matrix = core.weighted_gram(at.columns, curvature, threads())
        else:
            matrix = gram(at.columns, curvature)
        matrix -= pulls.T @ moves
        return (matrix + matrix.T) / 2

    def scores(self, model: CutModel, point: Array, sums: Matrix = None) -> Array:
        """Along the profile, where the thresholds follow the point."""
        at, weights = self.settled(model, point, afresh=True), self.sorted_weights
        scores = at.threshold_scores(weights) @ at.information.solve(at.pulls())
        scores += dense(at.columns * (at.terms[0] / weights)[:, None])
        sums = sparse.eye_array(model.rows, format="csr") if sums is None else sums
        return sums[:, self.order] @ scores

    @property
    def sorted_weights(self) -> Array | float:
        return 1.0 if self._sorted[1] is None else self._sorted[1]

    def linear(self, model: CutModel) -> None:
        return None

    def marginal(self, model: CutModel) -> Array:
        """Least squares on the link's scores of the ranks, since from 0 a strong signal is far."""
        (columns, offset), edges = self._columns(model), self._marginal_cuts.clip(-_FAR, _FAR)
        edges = np.pad(edges, 1, mode="edge")
        scores = (edges[:-1] + edges[1:])[self._sorted[0]] / 2
        square = dense(columns.T @ columns)
        size = np.sqrt(square.diagonal())
        slopes = np.linalg.lstsq(square / size / size[:, None], scores @ columns / size, 1e-12)[0]
        left = (scores - columns @ (slopes / size)).std() / scores.std()
        point = slopes / size / max(left, _LEAST_LEFT)
        point[0] += edges[self.middle + 1] / max(left, _LEAST_LEFT) + np.mean(offset)
        return point

    def climb(self, model: CutModel, point: Array, held: Array, verbose: bool) -> Optimum:
        """In short rounds: the Hessian is cheap, and changes fast where the signal is strong."""
        loss, curvature, steps = partial(self.evaluate, model), partial(self.information, model), 0
        for _ in range(_ROUNDS):
            found = climb(loss, curvature, point, held, max_iter=_ROUND, verbose=verbose)
            point, steps = found.point, steps + found.iterations
            if found.converged or not found.iterations:
                break
            if model.offset is None and self._orders_rows(self._columns(model)[0] @ point):
                raise ValueError(
                    "the terms put every row in the order of the response, so no estimate is "
                    "finite; drop the column that the response is made from"
                )
        return found._replace(iterations=steps)

    def _orders_rows(self, scores: Array) -> bool:
        starts = np.flatnonzero(np.diff(self._sorted[0], prepend=-1))
        lowest, highest = (side.reduceat(scores, starts) for side in (np.minimum, np.maximum))
        return bool((highest[:-1] < lowest[1:]).all())

    def take(self, rows: Array, weights: Array | None) -> Self:
        seen, ranks = np.unique(self.target[rows], return_inverse=True)
        middle = np.clip(np.searchsorted(seen, self.middle, side="right") - 1, 0, len(seen) - 2)
        return replace(self, target=ranks.astype(np.int32), weights=weights, middle=int(middle))
