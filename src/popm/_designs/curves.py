"""Keeps learned links falling, and pulls them towards logistic ones, on top of any design."""

from functools import cached_property

import numpy as np

from .._families.base import Loss
from .._predictors.latent import Latent
from .._typing import Array
from .base import Coordinates, Design, Evaluation, Hessian

# The prior of the log slopes, up to its strength. Half of their variance is shared by all
# thresholds, as when the latent axis is stretched, and half is each threshold's own.
_SHARED = 0.5
# Along a curve, their correlation falls by e over this part of the knots' range.
_LENGTH = 0.25


class FallingCurves:
    """Spline coefficients from free values: for each curve a level, then the logs of its slopes.

    Steeper curves and a smaller score make the same model, which would escape the score's penalty.
    So the slopes are divided by their mean, and keep the mean of logistic links, 1.

    `information` has one row a curve. It says how much the data tell of each coefficient, and so
    where that mean and each level are taken. `step` is the distance between knots.
    """

    def __init__(self, information: Array, step: float) -> None:
        self.count, self.size = information.shape
        between = information[:, :-1] + information[:, 1:]
        self._weights = between / between.sum()
        self._centring = information / information.sum(axis=1, keepdims=True)
        # _falls[k, j, s] is what slope s of curve k adds to its coefficient j.
        before = np.tri(self.size, self.size - 1, -1)
        self._falls = step * ((self._centring @ before)[:, None] - before)
        self._step = step

    def straight(self, coefficients: Array) -> Array:
        """The free values of logistic links with these coefficients."""
        free = np.zeros((self.count, self.size))
        free[:, 0] = (self._centring * coefficients).sum(axis=1)
        return free.ravel()

    def expand(self, free: Array) -> tuple[Array, Array]:
        """The coefficients, flat, and the slopes between them."""
        free = free.reshape(self.count, self.size)
        slopes = np.exp(free[:, 1:] - free[:, 1:].max())
        slopes /= np.vdot(self._weights, slopes)
        # A running sum cannot rise by rounding, as a product with `_falls` could.
        fallen = np.zeros(free.shape)
        np.cumsum(self._step * slopes, axis=1, out=fallen[:, 1:])
        first = free[:, 0] + np.einsum("kj,kj->k", self._centring, fallen)
        return (first[:, None] - fallen).ravel(), slopes

    def pull_back(self, slopes: Array, by_coefficient: Array) -> Array:
        """Derivatives by the free values, from those by the coefficients along the first axis."""
        given = by_coefficient.reshape(self.count, self.size, by_coefficient[0].size)
        pulled = np.empty(given.shape)
        pulled[:, 0] = given.sum(axis=1)
        by_log = (self._falls.swapaxes(1, 2) @ given) * slopes[:, :, None]
        pulled[:, 1:] = by_log - (self._weights * slopes)[:, :, None] * by_log.sum(axis=(0, 1))
        return pulled.reshape(by_coefficient.shape)

    @cached_property
    def _correlations(self) -> tuple[Array, Array]:
        places = np.arange(self.size - 1) / (self.size - 1)
        along = np.exp(-abs(places[:, None] - places) / _LENGTH)
        return _SHARED + (1 - _SHARED) * np.eye(self.count), along

    @cached_property
    def penalty(self) -> Array:
        """The prior's precision over the free values. Levels go free."""
        across, along = self._correlations
        padded = np.zeros((self.size, self.size))
        padded[1:, 1:] = np.linalg.inv(along)
        return np.kron(np.linalg.inv(across), padded)

    def directions(self) -> tuple[Array, Array]:
        """Changes of logistic links' coefficients, one a row.

        First those that leave them logistic: each level, and the common slope. Then bends, on
        which the prior is standard normal.
        """
        levels = np.repeat(np.eye(self.count), self.size, axis=1)
        across, along = map(np.linalg.cholesky, self._correlations)
        bends = np.einsum("kl,kjs->lskj", across, self._falls @ along)
        logistic = np.vstack([levels, self._falls.sum(axis=2).ravel()])
        return logistic, bends.reshape(-1, self.count * self.size)


class CurveDesign(Design):
    """`inner` under a `CurveLoss`, whose parameters become the free values of `curves`."""

    def __init__(self, inner: Design, curves: FallingCurves, smoothing: float) -> None:
        self.inner, self.curves, self._smoothing = inner, curves, smoothing
        self.size, self.penalty = inner.size, inner.penalty

    def evaluate(self, coef: Array, loss: Loss, parameters: Array, alpha: float) -> Evaluation:
        coefficients, slopes = self.curves.expand(parameters)
        value, d_coef, by_coefficient = self.inner.evaluate(coef, loss, coefficients, alpha)
        pull = self._smoothing * (self.curves.penalty @ parameters)
        d_parameters = self.curves.pull_back(slopes, by_coefficient) + pull
        return value + float(pull @ parameters) / 2, d_coef, d_parameters

    def hessian(self, coef: Array, loss: Loss, parameters: Array) -> Hessian:
        coefficients, slopes = self.curves.expand(parameters)
        hessian = self.inner.hessian(coef, loss, coefficients)
        half = self.curves.pull_back(slopes, hessian.inner)
        return hessian._replace(
            cross=self.curves.pull_back(slopes, hessian.cross),
            inner=self.curves.pull_back(slopes, half.T) + self._smoothing * self.curves.penalty,
        )

    def sensitivity(self, alpha: float) -> float:
        return self.inner.sensitivity(alpha)

    def latent(self, coef: Array, loss: Loss) -> Latent:
        return self.inner.latent(coef, loss)

    def refined(self, coef: Array, hessian: Hessian, slow: bool) -> tuple[Design, Array]:
        inner, coef = self.inner.refined(coef, hessian, slow)
        if inner is self.inner:
            return self, coef
        return CurveDesign(inner, self.curves, self._smoothing), coef

    def dimension(self, budget: int) -> int:
        return self.inner.dimension(budget)

    def coordinates(self, preconditioner: Coordinates, functions: int, budget: int) -> Coordinates:
        return self.inner.coordinates(preconditioner, functions, budget)
