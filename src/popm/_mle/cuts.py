"""Each row's cuts as a function of the parameters, and derivatives pulled back from them.

    cut_k = (threshold_k + nominal_k(x) - x @ location - offset) / exp(z @ scale)

A point lists the thresholds' parameters, then those of each nominal column in turn, then location,
then scale. Whatever follows belongs to the likelihood.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from .._typing import Array

# A dense array, or a scipy CSR array.
Matrix = Any


class Predictors(NamedTuple):
    """What the cuts are made of, or the derivatives of a loss in those same things."""

    thresholds: Array  # (1, K - 1), or (n, K - 1) with nominal effects
    latent: Array  # (n,)
    log_scale: Array | None  # (n,)

    def precision(self) -> Any:
        """1 / scale, as a column."""
        return 1.0 if self.log_scale is None else np.exp(-self.log_scale)[:, None]

    def cuts(self) -> Array:
        return (self.thresholds - self.latent[:, None]) * self.precision()

    def chain_rows(self, gradient: Array) -> "Predictors":
        """Each row's derivatives in the predictors, from its `gradient` in the cuts."""
        by_threshold = gradient * self.precision()
        by_scale = None if self.log_scale is None else -_row_dot(gradient, self.cuts())
        return Predictors(by_threshold, -_row_sum(by_threshold), by_scale)

    def chain(self, gradient: Array) -> "Predictors":
        """Like `chain_rows`, but summed over the rows that share their thresholds."""
        slope = self.chain_rows(gradient)
        return slope._replace(thresholds=self._gather(slope.thresholds))

    def bend(self, gradient: Array, diagonal: Array, beside: Array) -> "Curvature":
        """Second derivatives in the predictors, from a tridiagonal Hessian in the cuts."""
        precision = self.precision()
        square = precision * precision
        shift = _tridiagonal_product(diagonal, beside, np.ones_like(diagonal)) * square
        plain = Curvature(
            self._gather(diagonal * square), self._gather(beside * square), -shift, _row_sum(shift)
        )
        if self.log_scale is None:
            return plain
        cuts = self.cuts()
        stretch = _tridiagonal_product(diagonal, beside, cuts) + gradient
        return plain._replace(
            threshold_scale=-stretch * precision,
            latent_scale=_row_sum(stretch * precision),
            scale=_row_dot(stretch, cuts),
        )

    def _gather(self, values: Array) -> Array:
        return values if len(self.thresholds) > 1 else np.ones((1, len(values))) @ values


class Curvature(NamedTuple):
    """Second derivatives of a loss in the predictors. The last three need a scale."""

    diagonal: Array  # shaped like the thresholds
    beside: Array  # between neighbouring thresholds
    threshold_latent: Array  # (n, K - 1)
    latent: Array  # (n,)
    threshold_scale: Any = None
    latent_scale: Any = None
    scale: Any = None


class Slices(NamedTuple):
    thresholds: slice  # with the nominal effects
    location: slice
    scale: slice


@dataclass(frozen=True, eq=False)
class CutModel:
    """`basis`, (K - 1, T), turns T parameters into thresholds. The rest have a row for each row.

    `nominal` is dense. No matrix holds an intercept, and an absent one has no columns.
    """

    basis: Array
    nominal: Array
    location: Matrix
    scale: Matrix
    offset: Array | None = None

    @property
    def rows(self) -> int:
        return int(self.location.shape[0])

    @property
    def slices(self) -> Slices:
        first = self.basis.shape[1] * (1 + self.nominal.shape[1])
        second = first + self.location.shape[1]
        return Slices(
            slice(0, first), slice(first, second), slice(second, second + self.scale.shape[1])
        )

    @property
    def size(self) -> int:
        return int(self.slices.scale.stop)

    @property
    def is_dense(self) -> bool:
        return not issparse(self.location) and not issparse(self.scale)

    @cached_property
    def columns(self) -> Array:
        """Of a dense model, all that move the first threshold: location, then nominal."""
        return np.hstack([self.location, self.nominal]) if self.nominal.size else self.location

    @cached_property
    def to_steps(self) -> Array:
        """Turns a point into the first cut's parameters, each later class's width's, and scale."""
        thresholds, location, scale = self.slices
        unit = np.eye(self.size)
        cuts = unit[:, thresholds].reshape(self.size, -1, self.basis.shape[1]) @ self.basis.T
        widths = np.diff(cuts).transpose(0, 2, 1).reshape(self.size, -1)
        first = cuts[:, :1, 0], unit[:, location], -cuts[:, 1:, 0]
        return np.hstack([*first, widths, unit[:, scale]])

    def take(self, rows: Array | slice) -> "CutModel":
        return replace(
            self,
            nominal=self.nominal[rows],
            location=self.location[rows],
            scale=self.scale[rows],
            offset=None if self.offset is None else self.offset[rows],
        )

    def predictors(self, point: Array) -> Predictors:
        slices = self.slices
        steps = point[slices.thresholds].reshape(-1, self.basis.shape[1]) @ self.basis.T
        thresholds = steps[:1] + self.nominal @ steps[1:] if len(steps) > 1 else steps
        latent = self.location @ point[slices.location]
        if self.offset is not None:
            latent += self.offset
        log_scale = self.scale @ point[slices.scale] if self.scale.shape[1] else None
        return Predictors(thresholds, latent, log_scale)

    def pull_back(self, slope: Predictors) -> Array:
        """The gradient in the parameters, from that in the predictors."""
        steps = slope.thresholds.sum(axis=0, keepdims=True)
        if self.nominal.shape[1]:
            steps = np.vstack([steps, self.nominal.T @ slope.thresholds])
        parts = [(steps @ self.basis).ravel(), self.location.T @ slope.latent]
        if slope.log_scale is not None:
            parts.append(self.scale.T @ slope.log_scale)
        return np.concatenate(parts)

    def scores(self, at: Predictors, gradient: Array, sums: Matrix = None) -> Array:
        """Each row's gradient in the parameters, from its `gradient` in the cuts.

        With `sums`, a sparse (groups, n) matrix, it is ``sums @ scores``, which is never wider
        in memory than its result.
        """
        return self.spread(at.chain_rows(gradient), sums)

    def spread(self, slope: Predictors, sums: Matrix = None) -> Array:
        """Like `scores`, from each row's derivatives in the predictors."""
        steps = slope.thresholds @ self.basis
        blocks = [(steps, np.ones(self.rows)), *((steps, column) for column in self.nominal.T)]
        blocks.append((self.location, slope.latent))
        if slope.log_scale is not None:
            blocks.append((self.scale, slope.log_scale))
        if sums is None:
            return np.hstack([dense(matrix) * factor[:, None] for matrix, factor in blocks])
        return np.hstack([dense((sums * factor).tocsr() @ matrix) for matrix, factor in blocks])

    def information(self, at: Predictors, gradient: Array, diagonal: Array, beside: Array) -> Array:
        """The Hessian in the parameters, from each row's tridiagonal one in the cuts."""
        return self.assemble(at.bend(gradient, diagonal, beside))

    def assemble(self, bend: Curvature) -> Array:
        """The Hessian in the parameters, from that in the predictors."""
        first, location, scale = self.slices
        matrix = np.zeros((self.size, self.size))
        matrix[first, first] = self._among_thresholds(bend)
        matrix[location, first] = self._with_thresholds(self.location, bend.threshold_latent)
        matrix[first, location] = matrix[location, first].T
        matrix[location, location] = gram(self.location, bend.latent)
        if self.scale.shape[1]:
            matrix[scale, first] = self._with_thresholds(self.scale, bend.threshold_scale)
            scaled = self.scale * bend.latent_scale[:, None]
            matrix[scale, location] = dense(self.location.T @ scaled).T
            matrix[: scale.start, scale] = matrix[scale, : scale.start].T
            matrix[scale, scale] = gram(self.scale, bend.scale)
        return matrix

    def _among_thresholds(self, bend: Curvature) -> Array:
        columns = np.ones((1, 1))
        if self.nominal.shape[1]:
            columns = np.column_stack([np.ones(self.rows), self.nominal])
        own = np.array([gram(columns, values) for values in bend.diagonal.T])
        matrix = np.einsum("kij,ks,kt->isjt", own, self.basis, self.basis, optimize=len(own) > 9)
        for cut, values in enumerate(bend.beside.T):
            pair = np.outer(self.basis[cut], self.basis[cut + 1])
            matrix += gram(columns, values)[:, None, :, None] * (pair + pair.T)[:, None, :]
        return matrix.reshape(self.slices.thresholds.stop, -1)

    def _with_thresholds(self, matrix: Matrix, values: Array) -> Array:
        parts = [matrix.T @ values, *(matrix.T @ (values * x[:, None]) for x in self.nominal.T)]
        return np.hstack([part @ self.basis for part in parts])


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if issparse(matrix) else matrix


def gram(matrix: Matrix, weights: Array) -> Array:
    """``matrix.T @ diag(weights) @ matrix``, dense. The weights may be negative."""
    return dense(matrix.T @ (matrix * weights[:, None]))


def _row_sum(values: Array) -> Array:
    return values @ np.ones(values.shape[1])  # several times quicker than sum(axis=1)


def _row_dot(first: Array, second: Array) -> Array:
    return np.einsum("ik,ik->i", first, second)


def _tridiagonal_product(diagonal: Array, beside: Array, vectors: Array) -> Array:
    product = diagonal * vectors
    product[:, 1:] += beside * vectors[:, :-1]
    product[:, :-1] += beside * vectors[:, 1:]
    return product
