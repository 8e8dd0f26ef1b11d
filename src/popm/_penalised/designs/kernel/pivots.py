"""A few rows whose kernel functions span nearly all the others.

The method is randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber, 2022), in blocks.
"""

import math
from copy import copy, deepcopy
from typing import Self

import numpy as np
from scipy.linalg.lapack import dpstrf

from ...._backend.linalg import is_definite, product
from ...._backend.native import core, threads
from ...._typing import Array
from .gram import Gram

EPSILON = float(np.finfo(np.float64).eps)
# A residual within this many roundings of the largest diagonal entry is taken for rounding.
ROUNDINGS = 1e3
# Curvature below this share of the penalty's does not shape a fit.
NEGLIGIBLE = 0.01
# The same for curvature summed over all rows, of which a likelihood has a tenth or so.
_LOST = 10 * NEGLIGIBLE
# Dual coefficients grow as the inverse of the least pivot. This leaves predictions six digits.
_LEAST_PIVOT = 1e-10
# A pivot further than this below the largest residual would magnify rounding.
_PIVOT_RANGE = 1e-4
# A kernel matrix may miss being semi-definite by this share of its diagonal, as one does that was
# written out to four digits.
_SLACK = 1e-3
# float32's rounding times a likelihood's curvature, and the sizes whose sums it holds with ease.
_FLOAT32_NOISE, _FLOAT32_RANGE = 2e-8, 1e16
# Candidates drawn at a time: enough for matrix products to run at speed.
_BLOCK = 96
# Rows of a precomputed matrix whose own matrix is factorised as a check, in about 10 ms.
_CHECKED_ROWS = 1000
# Up to this many rows, all are candidates at once and no draw is needed.
ALL_AT_ONCE = 200


def not_a_kernel() -> ValueError:
    return ValueError(
        "X is not a kernel matrix: it is not positive semi-definite. If it holds distances, pass "
        "exp(-X**2 / s) or the like. If rounding has spoilt a kernel, compute it in float64, or "
        "add a small constant to its diagonal"
    )


def check_semidefinite(K: Array) -> None:
    """Refuse a symmetric matrix that fails on any pair of rows, or on evenly spaced rows together.

    The factorisation would miss that: it stops once the diagonal is 0, as that of distances is.
    """
    diagonal = K.diagonal().astype(np.float64)
    slack = _SLACK * abs(diagonal).max()
    if diagonal.min() < -slack:
        raise not_a_kernel()
    roots = np.sqrt(diagonal + slack)
    for start in range(0, len(K), _BLOCK):
        end = start + _BLOCK
        if (abs(K[start:end, :end]) > roots[start:end, None] * roots[:end]).any():
            raise not_a_kernel()
    step = math.ceil(len(K) / _CHECKED_ROWS)
    square = np.array(K[::step, ::step], np.float64, order="C")
    # Independent errors in the entries move an eigenvalue by the root of their number.
    if slack and not is_definite(square, -slack * (1 + math.sqrt(len(square)) / 10)):
        raise not_a_kernel()


class PivotedCholesky:
    """K is about ``factor.T @ factor``, and `residual` is the diagonal of what is left.

    Row j of `factor` is a function on the rows. These functions are orthonormal in the kernel's
    norm, so a penalty on them is a plain sum of squares.
    """

    def __init__(self, gram: Gram, weights: Array, random_state: np.random.Generator | int) -> None:
        self.gram, self._weights, self._random_state = gram, weights, random_state
        self.residual = gram.diagonal.copy()
        self.largest = float(self.residual.max())
        self.factor = self._room = np.zeros((0, len(weights)))
        self.pivots = np.zeros(0, dtype=np.intp)
        self._check_residual()

    def copy(self, room: int) -> Self:
        """A factor that can grow while this one stays as it is, with memory for `room` pivots."""
        other = copy(self)
        other.residual, other._random_state = self.residual.copy(), deepcopy(self._random_state)
        other._move(max(room, len(self.factor)))
        return other

    def _move(self, room: int) -> None:
        rank, count = self.factor.shape
        self._room = np.empty((room, count))
        self._room[:rank] = self.factor
        self.factor = self._room[:rank]

    def grow(self, rank: int, cutoff: float) -> None:
        """Add pivots up to `rank`, while any residual is above `cutoff`."""
        cutoff = max(cutoff, max(_LEAST_PIVOT, ROUNDINGS * self.gram.rounding) * self.largest)
        done, count = self.factor.shape
        rank = min(rank, count)
        if rank <= done or self.residual.max() <= cutoff:
            return
        if rank > len(self._room):
            self._move(rank)
        factor = self._room
        while done < rank and (top := self.residual.max()) > cutoff:
            candidates = self._draw(rank - done, cutoff)
            known = factor[:done, candidates]
            square = self.gram.between(candidates, candidates)
            if done:
                square -= product(known.T, known)
            floor = cutoff if len(candidates) == count else max(cutoff, _PIVOT_RANGE * top)
            upper, order, taken, _ = dpstrf(square.T, tol=floor, overwrite_a=True)
            taken = min(taken, rank - done)
            if not taken:
                break
            order -= 1
            new = factor[done : done + taken]
            if len(candidates) == count:  # LAPACK has factorised all rows already
                new[:, order] = np.triu(upper[:taken])
            else:
                new[:] = self.gram.between(candidates[order[:taken]])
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

    def allows_float32(self, alpha: float) -> bool:
        """Whether the penalty is known to outweigh float32's rounding in a Hessian."""
        in_range = 1 / _FLOAT32_RANGE < self.largest < _FLOAT32_RANGE
        noise = float(_FLOAT32_NOISE * self.largest * self._weights.sum())
        return in_range and noise < alpha < math.inf

    def leaves_out(self, alpha: float) -> bool:
        """Whether what rounding has kept from the factor could shape a fit.

        That takes rows of very different size in the kernel, as under a linear kernel with one
        large feature. Where all are alike, each keeps ten digits.
        """
        diagonal = self.gram.diagonal
        left = np.maximum(self.residual, self.gram.rounding * diagonal)
        return bool(diagonal.min() < self.largest and left @ self._weights > _LOST * alpha)

    def _check_residual(self) -> None:
        if self.residual.min() < -_SLACK * abs(self.largest):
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

    def keep_by_rows(self) -> None:
        """Lay the factor out for quick passes over the rows. It can then not grow."""
        self.factor = self._room = np.asfortranarray(self.factor)
