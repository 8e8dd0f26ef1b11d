"""The exact kernel design, whitened without factorising the Gram matrix.

L-BFGS-B needs coordinates that are orthonormal in the kernel's norm. A full Cholesky factor gives
them at a cost of n^3. But the solver only ever moves along gradients, so it is enough that the
coordinates span the gradients seen so far. They come in two parts:

* the head: the leading pivots of a Cholesky factor, which also carry the preconditioner;
* the tail: one more direction for each evaluation, namely what is new in its gradient under the
  rest of the kernel, E = K - head' head. It costs one product with K.

The iterates are those of L-BFGS-B on the full factor, at n^2 each.
"""

import math

import numpy as np

from ..._backend.linalg import times_rows
from ..._backend.memory import available_bytes
from ..._backend.native import core, threads
from ..._data import warn
from ..._data.rows import Block
from ..._families.base import Loss
from ..._predictors.latent import Latent
from ..._typing import Array
from ..base import Design, Evaluation, Hessian, hessian_at, hessian_of, kernel_reach, mixed, unmixed
from .gram import Gram
from .pivots import ALL_AT_ONCE, PivotedCholesky, not_a_kernel

_MOST_PIVOTS = 4000
_EPSILON = float(np.finfo(np.float64).eps)


def _rank(rows: int, per_root: float) -> int:
    """Pivots cost rows * rank^2 and an evaluation rows^2, so rank follows the root of rows."""
    return rows if rows <= ALL_AT_ONCE else min(int(per_root * math.sqrt(rows)), _MOST_PIVOTS)


def exact_bytes(rows: int, functions: int) -> float:
    return 8.0 * rows * (rows / 2 + 2 * _rank(rows, 14) + 250 * functions)


class ExactDesign(Design):
    """`alpha` only sets how many pivots are worth taking; any penalty may be fitted."""

    def __init__(self, gram: Gram, block: Block, alpha: float) -> None:
        self._gram, self._block, self._alpha = gram, block, alpha
        self.support = block.full_index()
        weights, count = block.full_weights(), len(block)
        self._cutoff = 0.01 * alpha / weights.sum()
        # The optimum does not depend on the pivots, so their seed is fixed.
        self._head = PivotedCholesky(gram, weights, 0)
        self._head.grow(_rank(count, 4), self._cutoff, spare=_rank(count, 14))
        self.size = len(self._head.factor)
        # A kernel of low rank, or few rows, leave nothing for a tail.
        has_tail = self._head.residual.max() > 1e3 * _EPSILON * self._head.largest
        self._packed = gram.packed() if has_tail else None
        # Keeps E positive definite in spite of rounding.
        self._jitter = gram.rounding * (self._head.largest or 1.0) * math.sqrt(count)
        self._jitter *= 100 if gram.rounding < 1e-10 else 1
        if self.size < count and self._jitter * weights.max() > 1e-2 * alpha:
            warn(
                f"alpha={alpha:g} is too small for a kernel of this size and precision, so "
                "rounding shapes the fit; raise alpha, or standardise X"
            )
        self._reset_tail(0, 0)

    def _reset_tail(self, functions: int, room: int) -> None:
        """``_directions[j, t]`` is function j's direction t, as duals; `_images` is E times it."""
        self._directions = np.empty((functions, room, len(self._block)))
        self._images = np.empty_like(self._directions)
        self._used = 0

    def _split(self, coef: Array) -> tuple[Array, Array]:
        rank = len(self._head.factor)
        return coef[:, :rank], coef[:, None, rank : rank + self._used]

    def _tail(self, coef: Array) -> tuple[Array, Array]:
        """The tail's part of each function: in dual form, and as values on the rows."""
        if not self._used:
            shape = (len(coef), len(self._block))
            return np.zeros(shape), np.zeros(shape)
        tail, used = self._split(coef)[1], self._used
        return (tail @ self._directions[:, :used])[:, 0], (tail @ self._images[:, :used])[:, 0]

    def _extend(self, vectors: Array, others: Array) -> tuple[Array, Array]:
        """Add what is new in each function's vector to its tail.

        Returns their coordinates there, and the head's product with `others`, from the same pass.
        """
        assert self._packed is not None
        directions, images = self._directions[:, : self._used], self._images[:, : self._used]
        known = images @ vectors[:, :, None]
        new = vectors - (known.swapaxes(1, 2) @ directions)[:, 0]
        # A second pass of Gram-Schmidt; with one, the directions drift and the fit slows.
        new -= ((images @ new[:, :, None]).swapaxes(1, 2) @ directions)[:, 0]
        both = np.concatenate([new, others])
        in_head, explained = core.round_trip(self._head.factor, both, len(new), threads())
        image = core.multiply_packed(self._packed, new, threads()) + self._jitter * new - explained
        squares, lengths = np.einsum("ji,ji->j", new, image), np.einsum("ji,ji->j", new, new)
        if (squares < -self._jitter * lengths).any():
            raise not_a_kernel()
        novel = (squares > 0) & (lengths > 1e-28 * np.einsum("ji,ji->j", vectors, vectors))
        scale = (novel / np.sqrt(np.where(novel, squares, 1.0)))[:, None]
        self._directions[:, self._used], self._images[:, self._used] = new * scale, image * scale
        self._used += 1
        latest = np.einsum("ji,ji->j", image, vectors)[:, None] * scale
        return np.concatenate([known[:, :, 0], latest], axis=1), in_head[len(new) :]

    def _grow(self, slow: bool) -> None:
        """Take more pivots while the tail has more degrees of freedom than half the head."""
        head, count = self._head, len(self._block)
        for per_root in (6, 8, 11, 14):
            if self._row_curvature * head.residual.sum() > self._alpha * len(head.factor) / 2:
                head.grow(_rank(count, per_root), self._cutoff)
        if slow and 40 * count * len(head.factor) < available_bytes():
            head.grow(min(2 * len(head.factor), _MOST_PIVOTS), self._cutoff)

    def rebase(self, coef: Array, budget: int, slow: bool) -> Array:
        if self._packed is None:
            return coef
        head, dual = self._split(coef)[0], self._tail(coef)[0]
        rank = head.shape[1]
        if self._used:  # the first round only has to get near, and does that on few pivots
            self._grow(slow)
            head = np.hstack([head, dual @ self._head.factor[rank:].T])
        self._reset_tail(len(coef), budget + 1)
        self.size = head.shape[1] + budget + 1
        rebased = np.zeros((len(coef), self.size))
        rebased[:, : head.shape[1]] = head
        if dual.any():
            rebased[:, head.shape[1]] = self._extend(dual, dual[:0])[0][:, 0]
        return rebased

    def evaluate(self, coef: Array, loss: Loss, parameters: Array, alpha: float) -> Evaluation:
        bound = loss.bind(self._block.target, self._block.weights, parameters)
        if self._packed is None:
            features = core.Features(self._head.factor.T, None)
            value, d_coef, d_parameters = core.loss_of_features(
                bound, features, mixed(loss, coef), threads()
            )
            return self._penalised((value, unmixed(loss, d_coef), d_parameters), coef, alpha)
        head, (dual, image) = self._split(coef)[0], self._tail(coef)
        latent = mixed(loss, times_rows(head, self._head.factor.T) + image)
        value, d_latent, d_parameters, _ = core.loss_of_latent(bound, latent, threads())
        # The tail's penalty is taken from E itself, so the optimum stays exact even where
        # rounding has left the directions less than orthonormal.
        value += alpha * float(np.vdot(head, head) + np.vdot(dual, image)) / 2
        d_functions, d_coef, rank = unmixed(loss, d_latent), np.zeros(coef.shape), head.shape[1]
        if value < 1e100:  # a wild trial step must not enter the basis
            d_tail, d_head = self._extend(d_functions + alpha * dual, d_functions)
            d_coef[:, :rank], d_coef[:, rank : rank + self._used] = d_head + alpha * head, d_tail
        return value, d_coef, d_parameters

    def hessian(self, coef: Array, loss: Loss, parameters: Array) -> Hessian:
        if self._packed is None:
            return hessian_at(self._head.factor.T, self._block, coef, loss, parameters)
        values = times_rows(self._split(coef)[0], self._head.factor.T) + self._tail(coef)[1]
        latent = mixed(loss, values)
        hessian = hessian_of(self._head.factor.T, self._block, latent, loss, parameters)
        self._row_curvature = hessian.inner[0, 0] / len(self._block)
        # The mean eigenvalue of the curvature under E.
        tail = self._row_curvature * max(float(self._head.residual.mean()), 0.0)
        return hessian._replace(tail=tail)

    def reach(self, alpha: float) -> float:
        return kernel_reach(self._head.largest, alpha)

    def latent(self, coef: Array, loss: Loss) -> Latent:
        dual, head = self._tail(coef)[0], self._split(coef)[0]
        # The tail acts through E alone, so the pivots take back its part in the head.
        dual[:, self._head.pivots] += self._head.dual(head - dual @ self._head.factor.T)
        return self._gram.latent(np.arange(len(self._block)), mixed(loss, dual))
