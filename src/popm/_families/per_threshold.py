"""Losses with a latent score for each threshold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import helmert

from .._backend.native import core
from .._data.target import as_shares
from .._predictors.heads import SortedHead, tails
from .._typing import Array
from .base import Curvature, marginal_thresholds, shared_curvature

MAEC_SMOOTHING = 0.02


@dataclass(frozen=True)
class ThresholdLoss:
    """Each cumulative share fitted by its own score: a shared function plus a deviation.

    `absolute` chooses smoothed absolute error over binary log loss.
    """

    thresholds: int
    deviation: float
    absolute: bool = False

    @property
    def curvature_needs_target(self) -> bool:
        return self.absolute

    @cached_property
    def mixing(self) -> Array:
        # Scores have covariance 11' + deviation * I; these are its scaled eigenvectors.
        count = self.thresholds
        shared = np.full((count, 1), np.sqrt(1 + self.deviation / count))
        if not self.deviation:
            return shared
        return np.hstack([shared, np.sqrt(self.deviation) * helmert(count).T]).copy("C")

    def start(self, mass: Array) -> Array:
        return marginal_thresholds("logit", mass)

    def bind(self, target: Array, weights: Array | None, parameters: Array) -> core.RowLoss:
        kind = "threshold_absolute" if self.absolute else "threshold_log"
        return core.RowLoss(kind, "logit", target, weights, parameters, MAEC_SMOOTHING)

    def second_derivatives(self, target: Array, latent: Array, parameters: Array) -> Array:
        """Unweighted, by score and row."""
        lower, upper = tails("logit", parameters[:, None] - latent)
        if not self.absolute:
            return lower * upper
        observed = as_shares(target, self.thresholds + 1).cumsum(axis=1)[:, :-1].T
        size = np.hypot(lower - observed, MAEC_SMOOTHING)
        # Between the loss's own curvature, which vanishes for large errors, and the bound
        # 1 / size, which is far too high for them.
        return (lower * upper / size) ** 2 * MAEC_SMOOTHING

    def curvature(
        self, target: Array, weights: Array, latent: Array, parameters: Array
    ) -> Curvature:
        each = self.second_derivatives(target, latent, parameters) * weights
        return shared_curvature(each.mean(axis=0), np.diag(each.sum(axis=1)))

    def directions(self) -> Array:
        """Each score alone, and then all together."""
        alone = np.linalg.inv(self.mixing).T
        return np.vstack([alone / np.linalg.norm(alone[0]), np.eye(1, self.thresholds)])

    def curvature_along(self, direction: int, target: Array, latent: Array, at: Array) -> Array:
        moves = self.mixing @ self.directions()[direction]
        return (moves * moves) @ self.second_derivatives(target, latent, at)

    def head(self, parameters: Array) -> SortedHead:
        return SortedHead(parameters)
