"""Learned links as a loss: the logit of each cumulative share is a spline of one latent score."""

from dataclasses import dataclass

import numpy as np

from .._backend.native import core
from .._data.target import as_shares
from .._predictors.heads import CurveHead, tails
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

    def bind(self, target: Array, weights: Array | None, parameters: Array) -> core.Loss:
        coefficients = parameters.reshape(-1, self.size)
        return core.curve_loss(target, weights, self.origin, self.step, coefficients)

    def head(self, parameters: Array) -> CurveHead:
        return CurveHead(self.origin, self.step, parameters.reshape(-1, self.size))

    def _basis(self, latent: Array) -> Array:
        """Each B-spline at each score, one row a B-spline."""
        return self.head(np.eye(self.size)).cuts(latent)[0]

    def curvature(
        self, target: Array, weights: Array, latent: Array, parameters: Array
    ) -> Curvature:
        # Fisher's: it leaves out the residual times a curve's bend, which has either sign.
        cuts, slopes = self.head(parameters).cuts(latent[0])
        lower, upper = tails("logit", cuts)
        by_cut, basis = lower * upper * weights, self._basis(latent[0])
        inner = np.zeros((len(cuts), self.size) * 2)
        for k, curvatures in enumerate(by_cut):
            inner[k, :, k] = (basis * curvatures) @ basis.T
        against_fall = -by_cut * slopes
        rows = -np.einsum("ki,ki->i", against_fall, slopes)
        cross = (against_fall[:, None] * basis).reshape(parameters.size, -1)
        return Curvature(rows, cross, inner.reshape(len(cross), -1), rows.sum().reshape(1, 1))

    def row_gradients(self, target: Array, latent: Array, parameters: Array) -> Array:
        """Each row's unweighted gradient by the parameters, of shape (n, parameters)."""
        cuts = self.head(parameters).cuts(latent[0])[0]
        observed = as_shares(target, len(cuts) + 1).cumsum(axis=1)[:, :-1]
        residuals = tails("logit", cuts)[0] - observed.T
        return (residuals[:, None] * self._basis(latent[0])).reshape(parameters.size, -1).T
