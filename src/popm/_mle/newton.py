"""A linear model's log likelihood in one native pass, and refits from near its maximum.

A row's cuts are ``cumsum(steps)``. The first step is ``a - standard @ b - offset``, where
``standard = (X - centre) * scale``. Each later one, a class's width, is ``c_k + nominal @ d_k``.
Scale effects divide every step by ``exp(spread @ g)``. A point lists a, b, then c_k and d_k for
each k, then g. Widths rather than cuts are the coordinates because a narrow class would otherwise
make the information singular to rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._backend.memory import require_memory
from .._backend.native import core, threads
from .._typing import Array


class Derivatives(NamedTuple):
    value: float
    gradient: Array
    information: Array  # observed: minus the Hessian
    meat: Array  # the sum over units of their gradient's outer product; empty unless asked for


@dataclass(frozen=True, eq=False)
class LinearLikelihood:
    """`target` is int32 ranks, or shares or counts as given. Matrices must pass `for_core`."""

    link: str
    X: Array
    centre: Array
    scale: Array
    target: Array
    classes: int
    weights: Array
    nominal: Array  # (n, 0) where the slopes are parallel
    offset: Array | None = None
    spread: Array | None = None

    @cached_property
    def standard(self) -> Array:
        """A copy of X, which the passes themselves do without."""
        rows, width = self.X.shape
        require_memory(
            3 * 8.0 * rows * width,  # its callers work on it too
            f"inference on {rows:,} rows of {width:,} features",
            "use fewer features",
        )
        standard = np.subtract(self.X, self.centre, order="F")
        standard *= self.scale
        return standard

    def standardised(self, basis: Array | None = None) -> "LinearLikelihood":
        """With `standard` as its X, or the combinations of its columns that `basis` holds."""
        X = self.standard if basis is None else self.standard @ basis
        return replace(self, X=X, centre=np.zeros(X.shape[1]), scale=np.ones(X.shape[1]))

    def _spread(self) -> Array:
        return self.nominal[:, :0] if self.spread is None else self.spread

    def _native(self) -> core.LinearModel:
        design = self.X, self.centre, self.scale, self.nominal, self._spread(), self.offset
        return core.LinearModel(self.link, *design, self.target, self.weights, self.classes)

    def gradient(self, point: Array) -> tuple[float, Array]:
        """The value, and its gradient."""
        sums = core.linear_gradient(self._native(), point, threads())
        return float(sums[0]), sums[1:]

    def derivatives(
        self, point: Array, *, copies: Array | None = None, clusters: Array | None = None
    ) -> Derivatives:
        """For a meat, give each row's number of independent `copies`, or its cluster's code."""
        sums, by_step = core.linear_derivatives(
            self._native(),
            point,
            None if copies is None else 1 / copies,
            clusters is not None,
            threads(),
        )
        size = len(point)
        information, meat = np.split(sums[1 + size :].reshape(-1, size), [size])
        if clusters is not None:
            totals = self._cluster_gradients(by_step, clusters)
            meat = totals.T @ totals
        return Derivatives(float(sums[0]), sums[1 : 1 + size], information, meat)

    def _cluster_gradients(self, by_step: Array, clusters: Array) -> Array:
        rows, parts = np.arange(len(clusters) + 1), []
        for step, slopes in enumerate(by_step):
            adder = csr_array((slopes, clusters, rows)).T
            effects = adder @ self.nominal if step else -(adder @ self.standard)
            parts += [np.bincount(clusters, slopes), effects]
        return np.column_stack(parts)

    def reach(self) -> Array:
        """The most that each of a and b moves any cut."""
        ends = np.maximum(self.X.max(axis=0) - self.centre, self.centre - self.X.min(axis=0))
        return np.append(1.0, ends * self.scale)

    def refit(self, start: Array, weights: Array, reach: Array) -> tuple[Array, Array]:
        """The maximum, and the point where it lies, for each row of `weights`, (draws, n).

        Both are NaN where it is not finite and unique: an empty class, separation, or a feature
        left constant. Newton's method runs in the core, on threads. `reach` is ``self.reach()``.
        """
        later = np.append(1.0, abs(self.nominal).max(axis=0))
        scales = abs(self._spread()).max(axis=0)
        reach = np.concatenate([reach, np.tile(later, self.classes - 2), scales])
        weights = np.ascontiguousarray(weights, dtype=np.float64)
        found = core.linear_refits(self._native(), start, reach, weights, threads())
        return found[:, 0], found[:, 1:]

    def refitter(self, start: Array) -> Callable[[Array], Array]:
        """The function from `weights` to the points that `refit` finds."""
        reach = self.reach()
        return lambda weights: self.refit(start, weights, reach)[1]

    def freed(self, nominal: Array, point: Array) -> tuple["LinearLikelihood", Array, Array]:
        """With `nominal` columns: the likelihood, the same point in it, and its new coordinates."""
        split = 1 + self.X.shape[1]
        later = np.zeros((self.classes - 2, 1 + nominal.shape[1]))
        later[:, 0] = point[split:]
        new = np.append(np.zeros(split, bool), np.indices(later.shape)[1] > 0)
        return replace(self, nominal=nominal), np.append(point[:split], later), new
