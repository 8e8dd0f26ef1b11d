"""A kernel function with its settings, and the map that inputs pass through first."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from .._backend.linalg import product
from .._backend.native import core, threads
from .._typing import Array


@dataclass(frozen=True)
class InputMap:
    """x -> (x - shift) * scale, then times `matrix` if there is one.

    With `knots`, shape (features, 2, count), each feature first goes through the broken line from
    its first row of knots to its second.
    """

    shift: Array
    scale: Array
    matrix: Array | None = None
    knots: Array | None = None

    def __call__(self, X: Array) -> Array:
        if self.knots is not None and len(X) == 1:
            X = _along_lines(X[0], self.knots)[None]
        elif self.knots is not None:
            X = np.array([np.interp(x, *line) for x, line in zip(X.T, self.knots, strict=True)]).T
        mapped = np.subtract(X, self.shift, order="C")
        mapped *= self.scale
        if self.matrix is None:
            return mapped
        return core.multiply(core.Features(self.matrix.T, None), mapped, threads())

    @property
    def is_native(self) -> bool:
        """Whether the core can apply it as it reads X, with no copy."""
        return self.matrix is None and self.knots is None


def _along_lines(row: Array, knots: Array) -> Array:
    """`np.interp` for each feature of one row, in a few calls."""
    xs, ys, features = knots[:, 0], knots[:, 1], np.arange(len(knots))
    reached = (xs <= row[:, None]).sum(axis=1)
    low, high = (features, np.maximum(reached - 1, 0)), (features, reached.clip(0, xs.shape[1] - 1))
    run = xs[high] - xs[low]
    slope = (ys[high] - ys[low]) / np.where(run > 0, run, 1)
    return slope * np.where(run > 0, row - xs[low], 0) + ys[low]


@dataclass(frozen=True)
class Kernel:
    """`profile` is the core's name for the function. The linear kernel is a polynomial."""

    profile: str
    gamma: float
    degree: int = 1
    coef0: float = 0.0

    @classmethod
    def named(
        cls, name: str, width: int, gamma: float | None = None, degree: int = 3, coef0: float = 1.0
    ) -> "Kernel":
        if name == "linear":
            return cls("polynomial", 1.0)
        gamma = 1 / width if gamma is None else float(gamma)
        if name in ("polynomial", "poly"):
            return cls("polynomial", gamma, int(degree), float(coef0))
        return cls(name, gamma)

    def features(self, X: Array, centres: Array, inputs: InputMap | None = None) -> core.Features:
        """The core's handle on k(inputs(X), centres)."""
        if inputs is not None and not inputs.is_native:
            X, inputs = inputs(X), None
        shift, scale = (None, None) if inputs is None else (inputs.shift, inputs.scale)
        return core.Features(
            X, shift, scale, centres, self.profile, self.gamma, self.coef0, self.degree
        )

    def gram(self, X: Array, centres: Array, inputs: InputMap | None = None) -> Array:
        return core.tabulate(self.features(X, centres, inputs), "full", False, threads())

    def diagonal(self, points: Array) -> Array:
        if self.profile != "polynomial":
            return np.ones(len(points))
        with np.errstate(over="ignore"):
            return (self.gamma * np.einsum("ij,ij->i", points, points) + self.coef0) ** self.degree

    def gradients(self, points: Array, centres: Array, coef: Array) -> Array:
        """Gradients of ``coef @ k(centres, x)`` at `points`: (scores, points, features)."""
        if self.profile == "laplacian":
            values = -self.gamma * self.gram(points, centres)
            by_feature = [
                coef @ (values * np.sign(x[:, None] - z)).T
                for x, z in zip(points.T, centres.T, strict=True)
            ]
            return np.stack(by_feature, axis=-1)
        slopes = self._slopes(points, centres)
        towards = np.stack([product(slopes, row[:, None] * centres) for row in coef])
        if self.profile == "polynomial":
            return towards
        return towards - (coef @ slopes.T)[:, :, None] * points

    def _slopes(self, points: Array, centres: Array) -> Array:
        """The gradient of k(x, z) is this times z - x, or for a polynomial, times z."""
        gamma = self.gamma
        if self.profile == "rbf":
            return 2 * gamma * self.gram(points, centres)
        if self.profile == "matern52":
            return 10 * gamma / 3 * Kernel("matern32", 10 * gamma / 6).gram(points, centres)
        if self.profile == "matern32":
            return 6 * gamma * np.exp(-np.sqrt(6 * gamma) * cdist(points, centres))
        return self.degree * gamma * (gamma * points @ centres.T + self.coef0) ** (self.degree - 1)
