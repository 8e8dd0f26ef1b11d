"""Heads: the last step of a model, from latent scores to shares."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from .._backend.native import core, threads
from .._typing import Array


def tails(link: str, z: Array) -> tuple[Array, Array]:
    """F(z) and 1 - F(z), each to full relative accuracy."""
    both = core.tails(link, np.ascontiguousarray(z, dtype=np.float64).ravel(), threads())
    return both[0].reshape(np.shape(z)), both[1].reshape(np.shape(z))


def between(link: str, z: Array) -> Array:
    """The mass below, between and above rising cuts: (n, K - 1) cuts give (n, K) shares."""
    lower, upper = tails(link, z)
    inner = np.where(lower[:, 1:] < upper[:, :-1], np.diff(lower), -np.diff(upper))
    return np.concatenate([lower[:, :1], np.maximum(inner, 0), upper[:, -1:]], axis=1)


@dataclass(frozen=True)
class OrderedHead:
    """One latent score against ordered thresholds. `gaps` keeps narrow classes' digits."""

    link: str
    thresholds: Array
    gaps: Array

    def __call__(self, latent: Array) -> Array:
        return core.shares(self.link, self.thresholds, self.gaps, latent[0], threads())


@dataclass(frozen=True)
class SortedHead:
    """A latent score per threshold. Sorting each curve makes it valid and cannot raise MAEC."""

    thresholds: Array

    def __call__(self, latent: Array) -> Array:
        return between("logit", np.sort(self.thresholds - latent.T, axis=1))


@dataclass(frozen=True)
class SoftmaxHead:
    """A latent score per class, with no order among them."""

    offsets: Array

    def __call__(self, latent: Array) -> Array:
        return np.ascontiguousarray(softmax(latent.T - self.offsets, axis=1))


@dataclass(frozen=True)
class CurveHead:
    """Learned links: the logit of each cumulative share is a falling spline of one latent score.

    A curve has a row of cubic B-spline `coefficients`, on knots `step` apart from `origin`, and is
    straight beyond them. Where curves cross they are sorted, and then they still fall.
    """

    origin: float
    step: float
    coefficients: Array

    def cuts(self, latent: Array) -> Array:
        """Values and slopes at n scores, unsorted, of shape (2, curves, n)."""
        near = latent.clip(-1e200, 1e200)  # an infinite distance times a slope of 0 is no number
        return core.curve_cuts(self.origin, self.step, self.coefficients, near, threads())

    def __call__(self, latent: Array) -> Array:
        return between("logit", np.sort(self.cuts(latent[0])[0].T, axis=1))

    def check(self) -> None:
        if self.coefficients.ndim != 2 or self.coefficients.shape[1] < 4 or self.step < 1e-50:
            raise ValueError("curves must have rows of four or more coefficients, on spaced knots")
        if (np.diff(self.coefficients) > 0).any():
            raise ValueError("curves must fall")


Head = OrderedHead | SortedHead | SoftmaxHead | CurveHead


def cumulate(shares: Array) -> Array:
    """Running sums that never pass 1, and are exactly 1 from the last class with a share."""
    running = np.cumsum(shares, axis=1)
    return running / running[:, -1:]


def with_empty_classes(thresholds: Array, present: Array) -> Array:
    """Thresholds for all classes: tied around an empty one, infinite beyond the last."""
    if len(thresholds) == len(present) - 1:
        return thresholds.copy()
    return np.concatenate([[-np.inf], thresholds, [np.inf]])[np.cumsum(present)[:-1]]
