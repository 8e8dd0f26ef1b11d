"""The errors of the profiled thresholds, with no matrix of thresholds by thresholds.

Their estimates move with the point, and have an error of their own besides.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from ..._typing import Array
from ..fit import Fit
from .likelihood import Continuous


class ThresholdErrors:
    """`moves` are the thresholds' derivatives by the point, along the profile."""

    def __init__(self, fit: Fit) -> None:
        likelihood = fit.likelihood
        assert isinstance(likelihood, Continuous)
        at = likelihood.settled(fit.model, fit.point, afresh=True)
        self._information, self._middle = at.information, likelihood.middle
        self.moves, self._matrix = at.information.solve(at.pulls()), fit.errors.matrix
        self._scores, self._shared = None, np.zeros_like(self.moves)
        if fit.errors.kind == "model":
            return
        terms = (units.sandwich_terms(units.sums()) for units in fit.request.groupings)
        each, weights = zip(*terms, strict=True)
        # Two-way clusters take off the variance of their cells.
        self._weights = np.concatenate([*weights[:2], *(-cells for cells in weights[2:])])
        sums = sparse.vstack(each, "csr")
        influence = likelihood.scores(fit.model, fit.point, sums) @ fit.uncertainty.bread
        # A jackknife or bootstrap of the point widens the thresholds' own errors in proportion.
        widening = np.sqrt(self._matrix[0, 0] / (self._weights @ influence[:, 0] ** 2))
        by_row = at.threshold_scores(likelihood.sorted_weights)
        self._scores = widening * sums[:, likelihood.order] @ by_row
        self._shared = at.information.solve(self._scores.T @ (influence * self._weights[:, None]))

    @cached_property
    def with_point(self) -> Array:
        """The covariance of each threshold with the point."""
        return self.moves @ self._matrix + self._shared

    def among(self, slopes: Array) -> Array:
        """The covariance of quantities with these derivatives in the thresholds, a row each."""
        moves, solved = slopes @ self.moves, self._information.solve(slopes.T)
        following = moves @ (slopes @ self.with_point).T + slopes @ self._shared @ moves.T
        if self._scores is None:
            return following + slopes @ solved
        influence = self._scores @ solved
        return following + influence.T * self._weights @ influence

    def added(self, slopes: Array) -> Array:
        """What the thresholds add to the point's covariance, for derivatives by both in turn."""
        by_point, by_threshold = np.split(slopes, [len(self._matrix)], axis=1)
        shared = by_threshold @ self.with_point @ by_point.T
        return self.among(by_threshold) + shared + shared.T

    @cached_property
    def variances(self) -> Array:
        following = np.einsum("kj,kj->k", self.moves, self.with_point + self._shared)
        own = self._information.variances()
        if self._scores is not None:
            ratios, middle = self._information.factor[1], self._middle
            for side in (slice(0, middle), slice(middle + 1, None)):
                scores = self._scores[:, side]
                own[side] = _sandwich_diagonal(ratios[side], own[side], scores, self._weights)
        return following + own


def _sandwich_diagonal(
    ratios: Array, variances: Array, scores: sparse.csr_array, weights: Array
) -> Array:
    """For each k, the weighted sum over units of the square of ``inverse[k] @ scores[unit]``.

    A tridiagonal's inverse is ``early[j] * late[k]`` for j <= k. So each unit has a running sum
    from either end, and the sums of their products change only where some unit has a score.
    """
    early = 1 / np.append(1.0, ratios[:-1].cumprod())[: len(ratios)]
    late = variances / early
    scores = scores.sorted_indices()
    lengths, places = np.diff(scores.indptr), scores.indices
    steps = np.array([early[places], late[places]]) * scores.data
    running = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))
    up_to = running[0, 1:] - running[0, scores.indptr[:-1]].repeat(lengths)
    beyond = running[1, scores.indptr[1:]].repeat(lengths) - running[1, 1:]
    before, from_here = up_to - steps[0], beyond + steps[1]

    def changes(values: Array) -> Array:
        return np.bincount(places, weights.repeat(lengths) * values, len(ratios))

    left = changes(up_to**2 - before**2).cumsum()
    both = changes(up_to * beyond - before * from_here).cumsum()
    right = np.append(changes(from_here**2 - beyond**2)[:0:-1].cumsum()[::-1], 0.0)
    return late**2 * left + 2 * late * early * both + early**2 * right[: len(ratios)]
