"""Coordinates for the exact kernel that span only the gradients seen so far.

L-BFGS-B needs coordinates that are orthonormal in the kernel's norm. A full Cholesky factor gives
them at a cost of n^3. But the solver only ever moves along gradients, so it is enough that the
coordinates span those. A partial factor F gives the first of them. Each gradient adds one more:
what is new in it under the remainder of the kernel, E = K - F'F, for one product with K. The
iterates are those of L-BFGS-B on the full factor.
"""

from dataclasses import dataclass

import numpy as np

from ...._backend.linalg import times_rows
from ...._backend.native import core, threads
from ...._solvers.hessian import Coordinates
from ...._typing import Array
from .pivots import not_a_kernel

# A gradient whose new part has less than this share of its squared length adds only rounding.
_NOTHING_NEW = 1e-28


@dataclass(frozen=True)
class SplitKernel:
    """K + jitter I = F'F + E, with K as its packed lower triangle and F as `factor`.

    A function ``F'w + E a`` is held as w, a, ``E a`` and its values on the rows, side by side. The
    last two follow from the first two; carrying them along spares a product with K.
    """

    packed: Array
    factor: Array
    jitter: float

    @property
    def size(self) -> int:
        return len(self.factor) + 3 * self.factor.shape[1]

    def parts(self, coef: Array) -> tuple[Array, Array, Array, Array]:
        """Views of w, a, ``E a`` and the values, each with one row a function."""
        rank, rows = self.factor.shape
        return (
            coef[:, :rank],
            coef[:, rank : -2 * rows],
            coef[:, -2 * rows : -rows],
            coef[:, -rows:],
        )


class GradientSpan:
    """The coordinates of one round of the solver, with room for `budget` gradients.

    `pull_back` first adds what is new in its gradient. Variables that are not yet in use have a
    gradient of 0, so the solver leaves them at 0, and earlier steps keep their meaning.
    """

    def __init__(
        self, kernel: SplitKernel, preconditioner: Coordinates, functions: int, budget: int
    ) -> None:
        self._kernel, self._preconditioner = kernel, preconditioner
        rank, rows = kernel.factor.shape
        self._shape = functions, rank + budget
        # By function and direction: a, and E a. They are orthonormal under E.
        self._duals, self._images = np.empty((2, functions, budget, rows))
        self._used = 0

    def step(self, u: Array, scale: float, origin: Array, /) -> Array:
        factor, (functions, width) = self._kernel.factor, self._shape
        end = functions * self._kernel.size
        size = functions * width + len(origin) - end
        move = self._preconditioner.step(u, scale, np.zeros(size))
        variables, point = move[: functions * width].reshape(self._shape), origin.copy()
        point[end:] += move[functions * width :]
        pivoted, dual, image, values = self._kernel.parts(point[:end].reshape(functions, -1))
        along = variables[:, None, len(factor) : len(factor) + self._used]
        moved = (along @ self._images[:, : self._used])[:, 0]
        pivoted += variables[:, : len(factor)]
        dual += (along @ self._duals[:, : self._used])[:, 0]
        image += moved
        values += moved + times_rows(variables[:, : len(factor)], factor.T)
        return point

    def pull_back(self, gradient: Array, scale: float, /) -> Array:
        functions, rank = self._shape[0], len(self._kernel.factor)
        end = functions * self._kernel.size
        by_pivots, _, by_image, by_values = self._kernel.parts(
            gradient[:end].reshape(functions, -1)
        )
        along, through_factor = self._extend(by_image + by_values, by_values)
        slopes = np.zeros(self._shape)
        slopes[:, :rank], slopes[:, rank : rank + self._used] = by_pivots + through_factor, along
        return self._preconditioner.pull_back(np.append(slopes, gradient[end:]), scale)

    def _extend(self, vectors: Array, others: Array) -> tuple[Array, Array]:
        """Add what is new in each function's vector to its directions.

        Returns the vectors' products with all images, and, from the same pass over F, F `others`.
        """
        kernel, used = self._kernel, self._used
        duals, images = self._duals[:, :used], self._images[:, :used]
        known = images @ vectors[:, :, None]
        new = vectors - (known.swapaxes(1, 2) @ duals)[:, 0]
        # A second pass of Gram-Schmidt; with one, the directions drift and the fit slows.
        new -= ((images @ new[:, :, None]).swapaxes(1, 2) @ duals)[:, 0]
        both = np.concatenate([new, others])
        products, explained = core.round_trip(kernel.factor, both, len(new), threads())
        image = (
            core.multiply_packed(kernel.packed, new, threads()) + kernel.jitter * new - explained
        )
        squares, lengths = np.einsum("ji,ji->j", new, image), np.einsum("ji,ji->j", new, new)
        if (squares < -kernel.jitter * lengths).any():
            raise not_a_kernel()
        novel = (squares > 0) & (lengths > _NOTHING_NEW * np.einsum("ji,ji->j", vectors, vectors))
        if used == self._duals.shape[1] or not novel.any():
            return known[:, :, 0], products[len(new) :]
        scale = (novel / np.sqrt(np.where(novel, squares, 1.0)))[:, None]
        self._duals[:, used], self._images[:, used] = new * scale, image * scale
        self._used += 1
        latest = np.einsum("ji,ji->j", image, vectors)[:, None] * scale
        return np.concatenate([known[:, :, 0], latest], axis=1), products[len(new) :]
