"""Randomly pivoted Cholesky: a few rows whose kernel functions span nearly all the others."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from ..._backend.linalg import product, solve_upper
from ..._backend.native import core, threads
from ..._typing import Array
from .gram import Gram

_BLOCK = 96
# Up to this many rows, all are candidates at once and no draw is needed.
ALL_AT_ONCE = 200


def not_a_kernel() -> ValueError:
    return ValueError(
        "X is not a kernel matrix: it is not positive semi-definite. Compute it in float64, or "
        "add a small constant to its diagonal"
    )


class PivotedCholesky:
    """K is about ``factor.T @ factor``, and `residual` is the diagonal of what is left.

    Row j of `factor` is a function on the rows. These functions are orthonormal in the kernel's
    norm, so a penalty on them is a plain sum of squares.
    """

    def __init__(self, gram: Gram, weights: Array, random_state: np.random.Generator | int) -> None:
        self._gram, self._weights, self._random_state = gram, weights, random_state
        self.residual = gram.diagonal.copy()
        self.largest = float(self.residual.max())
        self.factor = self._room = np.zeros((0, len(weights)))
        self.pivots = np.zeros(0, dtype=np.intp)
        self._check_residual()

    def grow(self, rank: int, cutoff: float, spare: int = 0) -> None:
        """Add pivots up to `rank`, while any residual is above `cutoff`. Leave room for `spare`."""
        cutoff = max(cutoff, max(1e-10, 1e3 * self._gram.rounding) * self.largest)
        done, count = self.factor.shape
        rank = min(rank, count)
        if rank <= done or self.residual.max() <= cutoff:
            return
        if rank > len(self._room):
            self._room = np.empty((max(rank, spare), count))
            self._room[:done] = self.factor
        factor = self._room
        while done < rank and (top := self.residual.max()) > cutoff:
            candidates = self._draw(rank - done, cutoff)
            known = factor[:done, candidates]
            square = self._gram.square(candidates)
            if done:
                square -= product(known.T, known)
            # A pivot far below the largest residual would magnify rounding.
            floor = cutoff if len(candidates) == count else max(cutoff, 1e-4 * top)
            upper, order, taken, _ = dpstrf(square.T, tol=floor, overwrite_a=True)
            taken = min(taken, rank - done)
            if not taken:
                break
            order -= 1
            new = factor[done : done + taken]
            if len(candidates) == count:  # LAPACK has factorised all rows already
                new[:, order] = np.triu(upper[:taken])
            else:
                new[:] = self._gram.rows(candidates[order[:taken]])
                if done:
                    earlier = known.T[order[:taken]]
                    core.matrix_product(-1.0, earlier, factor[:done], 1.0, new, threads())
                core.solve_lower(np.ascontiguousarray(upper[:taken, :taken].T), new, threads())
            chosen = candidates[order[:taken]]
            self.pivots = np.concatenate([self.pivots, chosen])
            self.residual -= np.einsum("ji,ji->i", new, new)
            self.residual[chosen] = 0
            done += taken
        self.factor = factor[:done]
        self._check_residual()

    def _check_residual(self) -> None:
        if self.residual.min() < -1e-3 * abs(self.largest):
            raise not_a_kernel()

    def _draw(self, wanted: int, cutoff: float) -> Array:
        """Rows drawn in proportion to their weighted residual, and the one with the most."""
        live = np.flatnonzero(self.residual > cutoff)
        size = min(wanted, _BLOCK)
        if len(live) <= size or len(live) <= min(wanted, ALL_AT_ONCE):
            return live
        self._random_state = rng = np.random.default_rng(self._random_state)
        waits = rng.standard_exponential(len(self.residual))[live]
        waits /= self.residual[live] * self._weights[live]
        waits[self.residual[live].argmax()] = -1
        return np.sort(live[np.argpartition(waits, size - 1)[:size]])

    def by_rows(self) -> Array:
        """The factor transposed, in C order. It replaces the factor, which can then not grow."""
        features = np.ascontiguousarray(self.factor.T)
        self.factor = self._room = features.T
        return features

    def triangle(self) -> Array:
        """The Cholesky factor of the pivots' own Gram matrix, in its lower triangle."""
        return np.ascontiguousarray(self.factor.take(self.pivots, axis=1).T)

    def dual(self, coef: Array) -> Array:
        """From coefficients on the rows of `factor` to coefficients on the pivots' kernels."""
        triangle = self.triangle()
        return np.array([solve_upper(triangle, row) for row in coef])
