"""Coordinates for the exact kernel that span only the gradients seen so far.

L-BFGS-B needs coordinates that are orthonormal in the kernel's norm. A full Cholesky factor gives
them at a cost of n^3. But the solver only ever moves along gradients, so it is enough that the
coordinates span those. A partial factor F gives the first of them. Each gradient adds one more:
what is new in it under the remainder of the kernel, E = K - F'F, for one product with K. The
iterates are those of L-BFGS-B on the full factor.

On the rows, F can mimic much of such a direction. Each move along one therefore comes with the move
on F that undoes that part, which halves the iterations (a block Cholesky factor of the Hessian).
"""

from dataclasses import dataclass

import numpy as np

from ...._backend.linalg import solve_lower, solve_upper, times_columns, times_rows
from ...._backend.native import core, threads
from ...._solvers.hessian import Coordinates, Hessian
from ...._typing import Array
from .pivots import not_a_kernel

# A gradient whose new part has less than this share of its squared length adds only rounding.
_NOTHING_NEW = 1e-28
# Covers float32's rounding in the Hessian, as a share of its diagonal.
_RIDGE = 1e-5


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
        self,
        kernel: SplitKernel,
        whitened: Coordinates,
        hessian: Hessian,
        alpha: float,
        functions: int,
        budget: int,
    ) -> None:
        self._kernel, self._whitened, self._curvature = kernel, whitened, hessian.rows
        rank, rows = kernel.factor.shape
        self._shape = functions, rank + budget
        # By function and direction: a, and E a. They are orthonormal under E.
        self._duals, self._images = np.empty((2, functions, budget, rows))
        self._used = 0
        self._cholesky = hessian.gram + np.diag(alpha + _RIDGE * hessian.gram.diagonal())
        if not core.cholesky(self._cholesky, threads()):
            raise ValueError("the fit met numbers too large to work with; rescale X")

    def _newton(self, slopes: Array) -> Array:
        """For each function's slopes by w, Newton's step on F alone."""
        factor = self._cholesky
        return -np.array([solve_upper(factor, solve_lower(factor, row)) for row in slopes])

    def step(self, u: Array, scale: float, origin: Array, /) -> Array:
        features, (functions, width) = self._kernel.factor.T, self._shape
        end, rank = functions * self._kernel.size, features.shape[1]
        move = self._whitened.step(u, scale, np.zeros(functions * width + len(origin) - end))
        variables, point = move[: functions * width].reshape(self._shape), origin.copy()
        point[end:] += move[functions * width :]
        along = variables[:, None, rank : rank + self._used]
        moved = (along @ self._images[:, : self._used])[:, 0]
        undone = self._newton(times_columns(self._curvature * moved, features))
        pivoted, dual, image, values = self._kernel.parts(point[:end].reshape(functions, -1))
        pivoted += variables[:, :rank] + undone
        dual += (along @ self._duals[:, : self._used])[:, 0]
        image += moved
        values += moved + times_rows(variables[:, :rank] + undone, features)
        return point

    def pull_back(self, gradient: Array, scale: float, /) -> Array:
        features, functions = self._kernel.factor.T, self._shape[0]
        end, rank = functions * self._kernel.size, features.shape[1]
        by_pivots, _, by_image, by_values = self._kernel.parts(
            gradient[:end].reshape(functions, -1)
        )
        slopes = np.zeros(self._shape)
        slopes[:, :rank] = by_pivots + times_columns(by_values, features)
        undone = self._curvature * times_rows(self._newton(slopes[:, :rank]), features)
        vectors = by_image + by_values + undone
        self._extend(vectors)
        along = self._images[:, : self._used] @ vectors[:, :, None]
        slopes[:, rank : rank + self._used] = along[:, :, 0]
        return self._whitened.pull_back(np.append(slopes, gradient[end:]), scale)

    def _extend(self, vectors: Array) -> None:
        """Add what is new in each function's vector to its directions."""
        kernel, used, new = self._kernel, self._used, vectors
        duals, images = self._duals[:, :used], self._images[:, :used]
        for _ in range(2):  # after one pass of Gram-Schmidt, the directions drift and the fit slows
            new = new - ((images @ new[:, :, None]).swapaxes(1, 2) @ duals)[:, 0]
        image = kernel.jitter * new - core.round_trip(kernel.factor, new, threads())
        image += core.multiply_packed(kernel.packed, new, threads())
        squares, lengths = np.einsum("ji,ji->j", new, image), np.einsum("ji,ji->j", new, new)
        if (squares < -kernel.jitter * lengths).any():
            raise not_a_kernel()
        novel = (squares > 0) & (lengths > _NOTHING_NEW * np.einsum("ji,ji->j", vectors, vectors))
        if used < self._duals.shape[1] and novel.any():
            scale = (novel / np.sqrt(np.where(novel, squares, 1.0)))[:, None]
            self._duals[:, used], self._images[:, used] = new * scale, image * scale
            self._used += 1
