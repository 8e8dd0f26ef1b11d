"""The information: the Hessian of a loss, as an object that solves and gives its determinant.

It is dense or banded here. The block of crossed random effects is dense or iterative, and stays in
the core behind the same two operations: see cpp/mixed/schur.h.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg

from .._backend.linalg import solve_lower, solve_upper
from .._backend.native import core, threads
from .._typing import Array

# Curvature below this, in a matrix of unit diagonal, is rounding.
_FLAT = 1e-13


class Information(Protocol):
    def solve(self, values: Array) -> Array:
        """Its inverse times a vector, or times each column of a matrix."""

    def log_determinant(self) -> float: ...


@dataclass(frozen=True, eq=False)
class BandedInformation(Information):
    """Of a continuous response's thresholds, as the factor of cpp/continuous/tridiagonal.h."""

    factor: Array

    def solve(self, values: Array) -> Array:
        return core.solve_path(self.factor, np.ascontiguousarray(values))

    def log_determinant(self) -> float:
        """The one threshold that is held has a huge pivot, which does not count."""
        pivots = self.factor[0]
        return float(np.log(np.delete(pivots, pivots.argmax())).sum())

    def variances(self) -> Array:
        """The diagonal of its inverse."""
        return core.path_variances(self.factor)


@dataclass(frozen=True, eq=False)
class DenseInformation(Information):
    """Its inverse and its determinant are NaN unless it is positive definite."""

    matrix: Array

    @cached_property
    def _factor(self) -> tuple[Array, Array]:
        """The upper Cholesky factor at a unit diagonal, and the root of the true diagonal."""
        size = np.sqrt(abs(self.matrix.diagonal()))
        with np.errstate(all="ignore"):
            factor, failed = linalg.lapack.dpotrf(self.matrix / size / size[:, None])
        return factor + np.nan if failed or not np.isfinite(factor).all() else factor, size

    def solve(self, values: Array) -> Array:
        factor, size = self._factor
        with np.errstate(all="ignore"):
            return (linalg.lapack.dpotrs(factor, (values.T / size).T)[0].T / size).T

    def inverse(self) -> Array:
        factor, size = self._factor
        upper = linalg.lapack.dpotri(factor)[0]
        whole = upper + upper.T
        whole.flat[:: len(size) + 1] /= 2
        return whole / size / size[:, None]

    def log_determinant(self) -> float:
        factor, size = self._factor
        return 2 * float(np.log(factor.diagonal() * size).sum())

    def among(self, free: Array) -> "DenseInformation":
        """Of the parameters that the mask `free` marks, with the others held."""
        return self if free.all() else DenseInformation(self.matrix[np.ix_(free, free)])

    def coordinates(self, ridge: float = _FLAT) -> "Whitening":
        """In which it is about the identity, once its diagonal has grown by the share `ridge`.

        Far from the optimum it may bend the wrong way; then its size alone is kept.
        """
        size = np.sqrt(abs(self.matrix.diagonal()))
        size[size == 0] = 1.0
        factor = self.matrix / size / size[:, None]
        if not np.isfinite(factor).all():
            raise ValueError("the fit met numbers too large to work with; rescale the columns")
        factor.flat[:: len(size) + 1] += ridge
        if not core.cholesky(factor, threads()):
            values, vectors = linalg.eigh(self.matrix / size / size[:, None])
            # A step along an axis that bends the wrong way is kept short.
            values = np.maximum(abs(values), np.where(values < -_FLAT, 0.01, max(ridge, 1e-10)))
            factor = np.linalg.cholesky((vectors * values) @ vectors.T)
        return Whitening(factor, size)


@dataclass(frozen=True)
class Whitening:
    """Coordinates that whiten a Hessian. `factor` is its Cholesky factor, scaled by 1 / `size`."""

    factor: Array
    size: Array

    def step(self, u: Array, scale: float, origin: Array) -> Array:
        return origin + scale * solve_upper(self.factor, u) / self.size

    def pull_back(self, gradient: Array, scale: float) -> Array:
        return scale * solve_lower(self.factor, gradient / self.size)
