"""The log likelihood of a linear cumulative link model, with exact first and second derivatives.

A row's cuts are ``cumsum(steps)``. The first step is ``first @ a`` and each later one, a gap, is
``later @ b_k``. With `later` a column of ones the model is parallel. Gaps rather than cuts are the
coordinates because a narrow class would otherwise make the information singular to rounding.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._families import links
from .._predictors.heads import between
from .._typing import Array

_NARROW = 1e-5
_SMALLEST = 1e-290


class Derivatives(NamedTuple):
    value: float
    gradient: Array
    information: Array  # observed: minus the Hessian
    by_step: Array  # (n, K - 1): the gradient in each row's steps, for a weight of 1


@dataclass(frozen=True)
class Likelihood:
    link: str
    first: Array
    later: Array
    shares: Array
    weights: Array

    def steps(self, point: Array) -> Array:
        split = self.first.shape[1]
        gaps = self.later @ point[split:].reshape(-1, self.later.shape[1]).T
        return np.column_stack([self.first @ point[:split], gaps])

    def predicted(self, point: Array) -> Array:
        """The share of each class that was observed, and 1 for the others."""
        steps = self.steps(point)
        cuts, gaps = steps.cumsum(axis=1), steps[:, 1:]
        shares = between(self.link, cuts)
        if (narrow := gaps < _NARROW).any():
            middle = cuts[:, 1:][narrow] - gaps[narrow] / 2
            shares[:, 1:-1][narrow] = links.density(self.link, middle)[0] * gaps[narrow]
        return np.where(self.shares > 0, shares, 1.0)

    def impossible(self, point: Array) -> Array:
        """The rows with a share in a class where the model has none."""
        return np.flatnonzero(~(self.predicted(point) > _SMALLEST).all(axis=1))

    def _value(self, predicted: Array) -> float:
        return float(self.weights @ (self.shares * np.log(predicted)).sum(axis=1))

    def value(self, point: Array) -> float:
        predicted = self.predicted(point)
        return self._value(predicted) if predicted.min() > _SMALLEST else -np.inf

    def derivatives(self, point: Array) -> Derivatives:
        y, p = self.shares, self.predicted(point)
        cuts = self.steps(point).cumsum(axis=1)
        f, slope = np.zeros((2, len(cuts), cuts.shape[1] + 2))  # 0 at both infinite ends
        f[:, 1:-1], slope[:, 1:-1] = links.density(self.link, cuts)
        # A step moves both cuts of each class above it, and only the upper cut of its own class.
        both, upper = np.diff(f) / p, f[:, 1:] / p
        by_step = (y * upper)[:, :-1] + _above(y * both)
        shared = _above(y * both * both - y * np.diff(slope) / p)
        bend = y * slope[:, 1:] / p
        # Between two steps, the information depends only on which is the later.
        own = self.weights[:, None] * (shared + (y * upper * upper - bend)[:, :-1])
        pair = self.weights[:, None] * (shared + (y * both * upper - bend)[:, :-1])
        weighted = self.weights[:, None] * by_step
        gradient = np.append(weighted[:, 0] @ self.first, weighted[:, 1:].T @ self.later)
        return Derivatives(self._value(p), gradient, self._information(own, pair), by_step)

    def _information(self, own: Array, pair: Array) -> Array:
        split, width = self.first.shape[1], self.later.shape[1]
        size = split + width * (own.shape[1] - 1)
        matrix = np.zeros((size, size))
        matrix[:split, :split] = (self.first.T * own[:, 0]) @ self.first
        for step in range(1, own.shape[1]):
            start = split + width * (step - 1)
            block, scaled = slice(start, start + width), self.later.T * pair[:, step]
            matrix[block, :split] = scaled @ self.first
            matrix[block, split:start] = np.tile(scaled @ self.later, step - 1)
            matrix[block, block] = (self.later.T * own[:, step]) @ self.later
        return np.tril(matrix) + np.tril(matrix, -1).T

    def scores(self, by_step: Array) -> Array:
        """Each row's gradient, for a weight of 1."""
        gaps = by_step[:, 1:, None] * self.later[:, None, :]
        return np.hstack([by_step[:, :1] * self.first, gaps.reshape(len(gaps), -1)])


def _above(values: Array) -> Array:
    """For each class but the last, the sum over the classes above it."""
    return values[:, :0:-1].cumsum(axis=1)[:, ::-1]


def _spectrum(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues after scaling the diagonal to 1, and vectors that undo the scaling."""
    scale = 1 / np.sqrt(np.maximum(abs(matrix.diagonal()), 1e-300))
    values, vectors = linalg.eigh(matrix * scale * scale[:, None])
    return values, vectors * scale[:, None]


def inverse(matrix: Array) -> Array | None:
    """None unless the matrix is positive definite beyond rounding."""
    values, vectors = _spectrum(matrix)
    return (vectors / values) @ vectors.T if values[0] > 1e-14 * values[-1] else None


def maximise(likelihood: Likelihood, point: Array) -> Array | None:
    """Newton's method with step halving. None if it finds no finite maximum.

    A small gradient proves nothing: it also vanishes on the way to infinity. There the steps stay
    long while the gain dies away, whereas at a maximum the steps vanish too.
    """
    total, idle = likelihood.weights.sum(), 0
    for _ in range(100):
        at = likelihood.derivatives(point)
        values, vectors = _spectrum(at.information)
        if values[-1] <= 0:
            return None
        step = vectors @ (at.gradient @ vectors / np.maximum(abs(values), 1e-14))
        if values[0] > 1e-13 and abs(likelihood.steps(step)).max() < 1e-6:
            return point
        idle += step @ at.gradient < 1e-11 * total
        if idle > 2:
            return None
        for _ in range(40):
            if likelihood.value(point + step) >= at.value - 1e-14 * total:
                break
            step = step / 2
        else:
            return None
        point = point + step
    return None
