"""Turns a design's Hessian into coordinates for the solver (see cpp/linalg/preconditioner.h)."""

from typing import Any

import numpy as np

from .._backend.linalg import solve_lower, solve_upper, times_columns, times_rows
from .._backend.native import core, threads
from .._typing import Array
from .hessian import Coordinates, Hessian

_ONE = np.ones(1)
# Added where a sum of curvatures may have underflowed to 0.
_TINY = 1e-300
# Offsets whose common shift has less than this share of their curvature are free to shift.
_FREE = 1e-9
# The least curvature of a function, relative to the mean score's, and of a coefficient, per unit of
# weight. They keep steps finite where the loss has gone flat.
_LEAST_STRENGTH, _LEAST_CURVATURE = 1e-12, 1e-18


class _LowRank:
    """Coordinates for ``D + s F'F``, from coordinates for the diagonal D, function by function.

    With ``B = sqrt(s) F / sqrt(D)`` and ``L L' = I + B B'``, the matrix
    ``I - B' inv(L') inv(L + I) B`` times its transpose is the inverse of ``I + B'B``.
    """

    def __init__(self, plain: Coordinates, F: Array, strengths: Array, diagonals: Array) -> None:
        self._plain, self._F = plain, F
        self._scales = np.sqrt(strengths[:, None] / diagonals)
        self._factors = []
        for scale in self._scales:
            square = core.weighted_gram(F.T, scale * scale, threads())
            square += (1 + len(F) * np.finfo(float).eps * square.max()) * np.eye(len(F))
            if not core.cholesky(square, threads()):
                raise ValueError("the fit met numbers too large to work with; rescale X")
            self._factors.append((square, square + np.eye(len(F))))

    def _apply(self, vector: Array, first: int, second: int) -> Array:
        coef = vector[: self._scales.size].reshape(self._scales.shape)
        products = times_rows(coef * self._scales, self._F)
        for row, pair in zip(products, self._factors, strict=True):
            row[:] = solve_upper(pair[second], solve_lower(pair[first], row))
        coef -= times_columns(products, self._F) * self._scales
        return vector

    def step(self, u: Array, scale: float, origin: Array, /) -> Array:
        return self._plain.step(self._apply(u.copy(), 1, 0), scale, origin)

    def pull_back(self, gradient: Array, scale: float, /) -> Array:
        return self._apply(self._plain.pull_back(gradient, scale), 0, 1)


def _between(hessian: Hessian, mixing: Array) -> Array:
    """The functions' curvature, relative to that in `hessian.gram`."""
    return mixing.T @ hessian.coupling @ mixing / (hessian.inner[0, 0] + _TINY)


def diagonals_of(hessian: Hessian, mixing: Array, penalty: Array) -> Array:
    """For each function, the penalised curvature of the coefficients beyond `hessian.gram`."""
    return _between(hessian, mixing).diagonal()[:, None] * hessian.diagonal + penalty


def preconditioner(
    hessian: Hessian, mixing: Array | None, penalty: Any, size: int, weight: float
) -> Coordinates:
    """For the summed loss plus ``sum(penalty * coef**2) / 2``, all over `weight`."""
    gram, cross, inner, coupling, diagonal, low_rank, _ = hessian
    coupled, penalty = len(gram), np.full(size, penalty)
    if mixing is None:
        own, rotation, strengths, each = inner, None, _ONE, _ONE
        diagonals = (penalty[coupled:] + diagonal)[None]
    else:
        # Softmax offsets can all move together at no cost; the outer product pins that.
        trace = coupling.trace() + _TINY
        pin = coupling.diagonal() / np.sqrt(trace) * (abs(coupling.sum()) <= _FREE * trace)
        own = coupling + np.outer(pin, pin)
        between = _between(hessian, mixing)
        strengths, rotation = np.linalg.eigh(between)
        strengths, rotation = np.maximum(strengths, _LEAST_STRENGTH), np.ascontiguousarray(rotation)
        # Functions of about equal strength share a factor.
        strengths = strengths[-1] * 2 ** np.round(np.log2(strengths / strengths[-1]))
        each, diagonals = between.diagonal(), diagonals_of(hessian, mixing, penalty[coupled:])
    blocks = gram, cross, inner, own, mixing, rotation, strengths, penalty[:coupled], diagonals
    plain = core.Preconditioner(*blocks, weight, threads())
    if low_rank is None or not low_rank.size:
        return plain
    return _LowRank(plain, low_rank, each, diagonals + _LEAST_CURVATURE * weight)
