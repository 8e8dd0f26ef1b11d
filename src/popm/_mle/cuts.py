"""Each row's cuts as a function of the parameters, and derivatives pulled back from them.

    cut_k = (threshold_k + nominal_k(x) - x @ location - offset) / exp(z @ scale)

A point lists the thresholds' parameters, then those of each nominal column in turn, then location,
then scale. The nuisance parameters of the likelihood follow.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv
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
        return slope._replace(thresholds=self.gather(slope.thresholds))

    def gather(self, values: Array) -> Array:
        return values if len(self.thresholds) > 1 else np.ones((1, len(values))) @ values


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

    @cached_property
    def slices(self) -> Slices:
        first = self.basis.shape[1] * (1 + self.nominal.shape[1])
        second = first + self.location.shape[1]
        third = second + self.scale.shape[1]
        return Slices(slice(0, first), slice(first, second), slice(second, third))

    @property
    def size(self) -> int:
        return int(self.slices.scale.stop)

    @property
    def is_dense(self) -> bool:
        return not issparse(self.location) and not issparse(self.scale)

    @property
    def has_free_thresholds(self) -> bool:
        return len(self.basis) == self.basis.shape[1]

    @cached_property
    def columns(self) -> Array:
        """All that move the first threshold, as a dense matrix: location, then nominal."""
        location = dense(self.location)
        if not (location.size and self.nominal.size):
            return self.nominal if self.nominal.size else location
        return np.hstack([location, self.nominal])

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
        offset = None if self.offset is None else self.offset[rows]
        matrices = self.nominal[rows], self.location[rows], self.scale[rows]
        return CutModel(self.basis, *matrices, offset)

    def mean_squares(self) -> Array:
        """Of the change that each parameter makes to the cuts, or to the log scale."""
        nominal, location, scale = map(_mean_squares, (self.nominal, self.location, self.scale))
        steps = np.outer(np.append(1.0, nominal), _mean_squares(self.basis)).ravel()
        return np.concatenate([steps, location, scale])

    def thresholds(self, point: Array) -> Array:
        """(1, K - 1), or (n, K - 1) with nominal effects."""
        steps = point[self.slices.thresholds].reshape(-1, self.basis.shape[1]) @ self.basis.T
        return steps[:1] + self.nominal @ steps[1:] if len(steps) > 1 else steps

    def predictors(self, point: Array) -> Predictors:
        slices = self.slices
        latent = self.location @ point[slices.location]
        if self.offset is not None:
            latent += self.offset
        log_scale = self.scale @ point[slices.scale] if self.scale.shape[1] else None
        return Predictors(self.thresholds(point), latent, log_scale)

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
        return self.pull_back_rows(at.chain_rows(gradient), sums)

    def pull_back_rows(self, slope: Predictors, sums: Matrix = None) -> Array:
        """Like `scores`, from each row's derivatives in the predictors."""
        steps = slope.thresholds @ self.basis
        blocks = [(steps, np.ones(self.rows)), *((steps, column) for column in self.nominal.T)]
        blocks.append((self.location, slope.latent))
        if slope.log_scale is not None:
            blocks.append((self.scale, slope.log_scale))
        if sums is None:
            return np.hstack([dense(matrix) * factor[:, None] for matrix, factor in blocks])
        return np.hstack([dense((sums * factor).tocsr() @ matrix) for matrix, factor in blocks])

    def hessian(self, at: Predictors, gradient: Array, bands: tuple[Array, ...]) -> Array:
        """In the parameters, from each row's derivatives in the cuts."""
        (first, location, scale), precision = self.slices, at.precision()
        shift = _banded_product(bands, np.ones_like(bands[0])) * precision**2
        matrix = np.zeros((self.size, self.size))
        matrix[first, first] = self._among_thresholds([at.gather(b * precision**2) for b in bands])
        matrix[location, first] = -self._with_thresholds(self.location, shift)
        matrix[location, location] = gram(self.location, _row_sum(shift))
        if self.scale.shape[1]:
            cuts = at.cuts()
            stretch = _banded_product(bands, cuts) + gradient
            scaled = self.scale * _row_sum(stretch * precision)[:, None]
            matrix[scale, first] = -self._with_thresholds(self.scale, stretch * precision)
            matrix[scale, location] = dense(self.location.T @ scaled).T
            matrix[scale, scale] = gram(self.scale, _row_dot(stretch, cuts))
        matrix[first, location] = matrix[location, first].T
        matrix[: scale.start, scale] = matrix[scale, : scale.start].T
        return matrix

    def _among_thresholds(self, bands: list[Array]) -> Array:
        columns = np.ones((1, 1))
        if self.nominal.shape[1]:
            columns = np.column_stack([np.ones(self.rows), self.nominal])
        count = len(self.basis)
        blocks = np.zeros((count, count, columns.shape[1], columns.shape[1]))
        for apart, band in enumerate(bands):
            for cut, values in enumerate(band.T):
                blocks[cut, cut + apart] = blocks[cut + apart, cut] = gram(columns, values)
        matrix = (self.basis.T @ blocks.transpose(2, 3, 0, 1) @ self.basis).transpose(0, 2, 1, 3)
        return matrix.reshape(self.slices.thresholds.stop, -1)

    def _with_thresholds(self, matrix: Matrix, values: Array) -> Array:
        parts = [matrix.T @ values, *(matrix.T @ (values * x[:, None]) for x in self.nominal.T)]
        return np.hstack([part @ self.basis for part in parts])


def nearest_parameters(basis: Array, thresholds: Array) -> Array:
    """By least squares."""
    return dposv(basis.T @ basis, thresholds @ basis)[1]


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if issparse(matrix) else matrix


def gram(matrix: Matrix, weights: Array) -> Array:
    """``matrix.T @ diag(weights) @ matrix``, dense. The weights may be negative."""
    return dense(matrix.T @ (matrix * weights[:, None]))


def _mean_squares(matrix: Matrix) -> Array:
    sums = (matrix**2).sum(axis=0) if issparse(matrix) else np.einsum("ik,ik->k", matrix, matrix)
    return sums / matrix.shape[0]


def _row_sum(values: Array) -> Array:
    return values @ np.ones(values.shape[1])  # several times quicker than sum(axis=1)


def _row_dot(first: Array, second: Array) -> Array:
    return np.einsum("ik,ik->i", first, second)


def _banded_product(bands: tuple[Array, ...], vectors: Array) -> Array:
    """Each row's symmetric matrix, given by its bands, times its vector."""
    product = bands[0] * vectors
    for apart, band in enumerate(bands[1:], 1):
        product[:, apart:] += band * vectors[:, :-apart]
        product[:, :-apart] += band * vectors[:, apart:]
    return product
