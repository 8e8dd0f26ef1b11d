"""The multinomial loss, which ignores the order of the classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import helmert

from .._backend.native import core
from .._predictors.heads import SoftmaxHead
from .._typing import Array
from .base import Curvature, shared_curvature


@dataclass(frozen=True)
class SoftmaxLoss:
    """Multinomial log loss. Scores sum to 0, as they do at the penalised optimum anyway."""

    classes: int
    curvature_needs_target = False

    @cached_property
    def mixing(self) -> Array:
        return np.ascontiguousarray(helmert(self.classes).T)

    def start(self, mass: Array) -> Array:
        return np.log(mass).mean() - np.log(mass)

    def bind(self, target: Array, weights: Array | None, parameters: Array) -> core.RowLoss:
        return core.RowLoss("softmax", "logit", target, weights, parameters, 0.0)

    def curvature(
        self, target: Array, weights: Array, latent: Array, parameters: Array
    ) -> Curvature:
        shares = SoftmaxHead(parameters)(latent)
        weighted = shares * weights[:, None]
        coupling = np.diag(weighted.sum(axis=0)) - weighted.T @ shares
        return shared_curvature((weighted * (1 - shares)).mean(axis=1), coupling)

    def directions(self) -> Array:
        """Each class's score."""
        return self.mixing

    def curvature_along(self, direction: int, target: Array, latent: Array, at: Array) -> Array:
        # On scores that sum to 0, the inverse of diag(p) is that of the Hessian diag(p) - p p'.
        return SoftmaxHead(at)(latent)[:, direction]

    def head(self, parameters: Array) -> SoftmaxHead:
        return SoftmaxHead(parameters)
