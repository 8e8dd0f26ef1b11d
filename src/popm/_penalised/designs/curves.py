"""Keeps learned links falling, and pulls them towards logistic ones, on top of any design."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from ..._families.base import Loss
from ..._predictors.latent import Latent
from ..._solvers.hessian import Coordinates, Hessian
from ..._typing import Array
from .base import Design, Evaluation

# The prior of the log slopes, up to its strength. Half of their variance is shared by all
# thresholds, as when the latent axis is stretched, and half is each threshold's own.
_SHARED = 0.5
# Along a curve, their correlation falls by e over this part of the knots' range.
_LENGTH = 0.25


@lru_cache(maxsize=1)
def _prior(count: int, size: int) -> tuple[Array, Array, Array]:
    """The prior's precision matrix, and Cholesky factors of its two correlation matrices.

    Only the log slopes are penalised, and not the levels. They correlate across and along curves.
    """
    places = np.arange(size - 1) / (size - 1)
    across = _SHARED + (1 - _SHARED) * np.eye(count)
    along = np.exp(-abs(places[:, None] - places) / _LENGTH)
    precision = np.kron(np.linalg.inv(across), np.pad(np.linalg.inv(along), (1, 0)))
    return precision, np.linalg.cholesky(across), np.linalg.cholesky(along)


class FallingCurves:
    """Spline coefficients from free values: for each curve a level, then the logs of its slopes.

    Logistic links have log slopes of 0. `information` has one row a curve. It says how much the
    data tell of each coefficient, and so where each level is taken. `step` is the knots' distance.
    """

    def __init__(self, information: Array, step: float) -> None:
        self.count, self.size = self.shape = information.shape
        self._step = step
        self._centring = information / information.sum(axis=1, keepdims=True)
        # _linear[k, j] gives coefficient j of curve k from its level and its slopes.
        before = np.tri(self.size)
        self._linear = step * ((self._centring @ before)[:, None] - before)
        self._linear[:, :, 0] = 1

    def straight(self, coefficients: Array) -> Array:
        """The free values of logistic links with these coefficients."""
        free = np.zeros(self.shape)
        free[:, 0] = (self._centring * coefficients).sum(axis=1)
        return free.ravel()

    def expand(self, free: Array) -> tuple[Array, Array]:
        """The coefficients, flat, and for each curve their derivatives by its free values."""
        free = free.reshape(self.shape)
        rates = np.ones(self.shape)
        rates[:, 1:] = np.exp(free[:, 1:])
        # A running sum cannot rise by rounding, as a product with `_linear` could.
        fallen = self._step * rates.cumsum(axis=1)
        first = free[:, 0] + (self._centring * fallen).sum(axis=1)
        return (first[:, None] - fallen).ravel(), self._linear * rates[:, None]

    def pull_back(self, derivatives: Array, by_coefficient: Array) -> Array:
        """Derivatives by the free values, from those by the coefficients along the first axis."""
        given = by_coefficient.reshape(*self.shape, by_coefficient[0].size)
        return (derivatives.swapaxes(1, 2) @ given).reshape(by_coefficient.shape)

    def directions(self) -> tuple[Array, Array]:
        """Changes of logistic links' coefficients, one a row.

        First those that leave them logistic: each level, and the common slope. Then bends, on
        which the prior is standard normal.
        """
        levels, falls = np.eye(self.count).repeat(self.size, axis=1), self._linear[:, :, 1:]
        _, across, along = _prior(*self.shape)
        bends = across.T[:, None, :, None] * (falls @ along).transpose(2, 0, 1)
        return np.vstack([levels, falls.sum(axis=2).ravel()]), bends.reshape(-1, levels.shape[1])


@dataclass(frozen=True)
class CurvePenalty:
    """``f' prior f / 2 + |anchors (c - origin)|^2 / 2``.

    Here f is the free values of `curves`, and c the coefficients that they give.
    """

    curves: FallingCurves
    prior: Array
    anchors: Array
    origin: Array

    @classmethod
    def of(cls, curves: FallingCurves, smoothing: float) -> Self:
        """The prior alone."""
        prior = smoothing * _prior(*curves.shape)[0]
        return cls(curves, prior, np.zeros((0, len(prior))), np.zeros(len(prior)))

    def added(
        self, free: Array, expanded: tuple[Array, Array], loss: float, by_coefficient: Array
    ) -> tuple[float, Array]:
        """A loss with the penalty added, and the gradient of both by the free values."""
        coefficients, derivatives = expanded
        pull, moved = self.prior @ free, self.anchors @ (coefficients - self.origin)
        loss += float(pull @ free + moved @ moved) / 2
        by_coefficient = by_coefficient + moved @ self.anchors
        return loss, self.curves.pull_back(derivatives, by_coefficient) + pull

    def curvature(self, derivatives: Array, of_loss: Array) -> Array:
        """The Gauss-Newton Hessian by the free values, from the loss's by the coefficients."""
        half = self.curves.pull_back(derivatives, of_loss + self.anchors.T @ self.anchors)
        return self.curves.pull_back(derivatives, half.T) + self.prior

    def anchored(self, coefficients: Array, information: Array) -> Self:
        """With the curves held against sliding and stretching along the latent axis.

        The score can undo both, so the data cannot decide them. Left free, they would let the
        score escape its penalty, and the solver would creep along a curved valley.
        """
        slide = np.gradient(coefficients.reshape(self.curves.shape), axis=1)
        moves = np.reshape([slide, slide * np.linspace(-1, 1, self.curves.size)], (2, -1))
        felt = moves @ information
        sizes, rotation = np.linalg.eigh(felt @ moves.T)
        anchors = rotation.T @ felt / np.sqrt(np.maximum(sizes, 1e-12 * sizes[1] + 1e-300))[:, None]
        return replace(self, anchors=anchors, origin=coefficients)


class CurveDesign(Design):
    """`inner` under a `CurveLoss`, whose parameters become the free values of falling curves."""

    def __init__(self, inner: Design, of_curves: CurvePenalty) -> None:
        self.inner, self.curves, self._of_curves = inner, of_curves.curves, of_curves
        self.size, self.penalty = inner.size, inner.penalty
        self.patience, self.lost_to_rounding = inner.patience, inner.lost_to_rounding

    def evaluate(self, coef: Array, loss: Loss, parameters: Array, alpha: float) -> Evaluation:
        expanded = self.curves.expand(parameters)
        value, d_coef, by_coefficient = self.inner.evaluate(coef, loss, expanded[0], alpha)
        value, d_parameters = self._of_curves.added(parameters, expanded, value, by_coefficient)
        return value, d_coef, d_parameters

    def hessian(self, coef: Array, loss: Loss, parameters: Array) -> Hessian:
        coefficients, derivatives = self.curves.expand(parameters)
        hessian = self.inner.hessian(coef, loss, coefficients)
        return hessian._replace(
            cross=self.curves.pull_back(derivatives, hessian.cross),
            inner=self._of_curves.curvature(derivatives, hessian.inner),
        )

    def sensitivity(self, alpha: float) -> float:
        return self.inner.sensitivity(alpha)

    def latent(self, coef: Array, loss: Loss) -> Latent:
        return self.inner.latent(coef, loss)

    def refined(self, coef: Array, hessian: Hessian, slow: bool) -> tuple[Design, Array]:
        inner, coef = self.inner.refined(coef, hessian, slow)
        return (self if inner is self.inner else CurveDesign(inner, self._of_curves)), coef

    def dimension(self, budget: int) -> int:
        return self.inner.dimension(budget)

    def coordinates(
        self, whitened: Coordinates, hessian: Hessian, alpha: float, room: tuple[int, int]
    ) -> Coordinates:
        return self.inner.coordinates(whitened, hessian, alpha, room)
