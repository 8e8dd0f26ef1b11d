"""Learned links as a loss: the logit of each cumulative share is a spline of one latent score."""

from dataclasses import dataclass

import numpy as np

from .._backend.native import core, threads
from .._predictors.heads import CurveHead
from .._typing import Array
from .base import Curvature, marginal_thresholds


@dataclass(frozen=True)
class CurveLoss:
    """Binary log loss at each threshold. The parameters are a `CurveHead`'s coefficients, flat.

    Curves may cross while they are fitted, which the likelihood of the classes would not allow.
    """

    origin: float
    step: float
    intervals: int
    mixing = None
    curvature_needs_target = False

    @property
    def size(self) -> int:
        """The number of coefficients of one curve."""
        return self.intervals + 3

    def straight(self, thresholds: Array) -> Array:
        """The coefficients of logistic links, one row a threshold."""
        return thresholds[:, None] - (self.origin + self.step * (np.arange(self.size) - 1))

    def start(self, mass: Array) -> Array:
        return self.straight(marginal_thresholds("logit", mass)).ravel()

    def bind(self, target: Array, weights: Array | None, parameters: Array) -> core.RowLoss:
        coefficients = parameters.reshape(-1, self.size)
        return core.curve_loss(target, weights, self.origin, self.step, coefficients)

    def head(self, parameters: Array) -> CurveHead:
        return CurveHead(self.origin, self.step, parameters.reshape(-1, self.size))

    def _at(self, parameters: Array, latent: Array) -> tuple[float, float, Array, Array]:
        return self.origin, self.step, parameters.reshape(-1, self.size), latent[0]

    def curvature(
        self, target: Array, weights: Array, latent: Array, parameters: Array
    ) -> Curvature:
        rows, cross, inner = core.curve_information(*self._at(parameters, latent), weights, True, 1)
        return Curvature(rows, cross, inner, rows.sum().reshape(1, 1))

    def information(self, weights: Array, latent: Array, parameters: Array) -> Array:
        """The Hessian by the parameters alone."""
        return core.curve_information(*self._at(parameters, latent), weights, False, 1)[2]

    def evaluate(
        self, target: Array, weights: Array, latent: Array, parameters: Array
    ) -> tuple[float, Array]:
        """The loss, and its gradient by the parameters alone."""
        bound = self.bind(target, weights, parameters)
        value, _, gradient, _ = core.loss_of_latent(bound, latent, threads())
        return value, gradient

    def scatter(self, target: Array, weights: Array, latent: Array, parameters: Array) -> Array:
        """The weighted sum of the outer products of the rows' gradients by the parameters."""
        return core.curve_scatter(*self._at(parameters, latent), target, weights, 1)
