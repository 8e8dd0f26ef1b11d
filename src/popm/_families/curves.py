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

    def basis(self, latent: Array) -> Array:
        """Each B-spline at each of n scores, one row a B-spline."""
        return self.head(np.eye(self.size)).cuts(latent)[0]

    def information(self, basis: Array, weights: Array, coefficients: Array) -> Array:
        """The Hessian by the coefficients, for rows at the scores that `basis` was made for."""
        lower, upper = tails("logit", coefficients.reshape(-1, self.size) @ basis)
        return _block_diagonal(basis, lower * upper * weights)

    def curvature(
        self, target: Array, weights: Array, latent: Array, parameters: Array
    ) -> Curvature:
        # Fisher's: it leaves out the residual times a curve's bend, which has either sign.
        cuts, slopes = self.head(parameters).cuts(latent[0])
        lower, upper = tails("logit", cuts)
        by_cut, basis = lower * upper * weights, self.basis(latent[0])
        against_fall = -by_cut * slopes
        rows = -np.einsum("ki,ki->i", against_fall, slopes)
        cross = (against_fall[:, None] * basis).reshape(parameters.size, -1)
        return Curvature(rows, cross, _block_diagonal(basis, by_cut), rows.sum().reshape(1, 1))

    def row_gradients(self, basis: Array, target: Array, coefficients: Array) -> Array:
        """Each row's unweighted gradient by the coefficients, one column a row."""
        observed = as_shares(target, len(coefficients) + 1).cumsum(axis=1)[:, :-1]
        residuals = tails("logit", coefficients @ basis)[0] - observed.T
        return (residuals[:, None] * basis).reshape(coefficients.size, -1)


def _block_diagonal(basis: Array, curvatures: Array) -> Array:
    """``basis diag(curvatures[k]) basis'`` for each curve k."""
    matrix = np.zeros((len(curvatures), len(basis)) * 2)
    for k, of_curve in enumerate(curvatures):
        matrix[k, :, k] = (basis * of_curve) @ basis.T
    return matrix.reshape(len(curvatures) * len(basis), -1)
