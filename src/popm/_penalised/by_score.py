"""A preconditioner for several latent scores whose curvatures differ from row to row.

The usual one gives all scores the same Gram matrix. Under a weak penalty that fails: a row that is
certain at one threshold can be uncertain at the next, by a factor of millions. This one takes the
inverse Hessian as a sum, over directions v among the functions, of ``v v'`` times the inverse of
that direction's own Hessian (an additive Schwarz method).
"""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from .._backend.memory import available_bytes
from .._families.base import Curvature, shared_curvature
from .._solvers.hessian import Hessian
from .._solvers.preconditioner import diagonals_of, preconditioner
from .._typing import Array
from .designs.base import Design

# The directions' factors may take this much: eight of 4,000 pivots, or a hundred of 1,000.
_MOST_BYTES = 2**30


@runtime_checkable
class SeveralScores(Protocol):
    @property
    def mixing(self) -> Array: ...

    def directions(self) -> Array:
        """One row a direction, one column a function."""

    def curvature_along(self, direction: int, target: Array, latent: Array, at: Array) -> Array:
        """Each row's, unweighted, with the loss's parameters `at`."""


@dataclass(frozen=True)
class _Along:
    """Stands in for a loss, so that a design gives the Hessian of one direction."""

    loss: SeveralScores
    direction: int
    curvature_needs_target = True

    @property
    def mixing(self) -> Array:
        return self.loss.mixing

    def curvature(self, target: Array, weights: Array, latent: Array, at: Array) -> Curvature:
        rows = weights * self.loss.curvature_along(self.direction, target, latent, at)
        return shared_curvature(rows, rows.sum().reshape(1, 1))


def suits(loss: Any, hessian: Hessian) -> bool:
    """Whether `loss` has several functions, and there is room for a factor for each direction."""
    if not (isinstance(loss, SeveralScores) and loss.mixing.shape[1] > 1 and hessian.gram.size):
        return False
    return len(loss.directions()) * hessian.gram.nbytes <= min(_MOST_BYTES, available_bytes() / 2)


class ByScore:
    """Coordinates with variables for each direction, then for what `hessian.gram` leaves out."""

    def __init__(
        self,
        design: Design,
        loss: Any,
        at: tuple[Array, Array],
        hessian: Hessian,
        penalty: Array,
        weight: float,
    ) -> None:
        coupled, size = len(hessian.gram), len(penalty)
        self._directions, self._coupled, self._size = loss.directions(), coupled, size
        self._offsets = self._directions @ loss.mixing.T
        self._blocks = []
        for direction in range(len(self._directions)):
            along: Any = _Along(loss, direction)
            directed = design.hessian(at[0], along, at[1])._replace(diagonal=0.0)
            self._blocks.append(preconditioner(directed, None, penalty[:coupled], coupled, weight))
        self._scales = np.sqrt(weight / diagonals_of(hessian, loss.mixing, penalty[coupled:]))

    def step(self, u: Array, scale: float, origin: Array, /) -> Array:
        split, zero = len(u) - self._scales.size, np.zeros(self._coupled + 1)
        pairs = zip(self._blocks, u[:split].reshape(len(self._blocks), -1), strict=True)
        moves = np.array([block.step(part, scale, zero) for block, part in pairs])
        rest = scale * self._scales * u[split:].reshape(self._scales.shape)
        coef = np.hstack([self._directions.T @ moves[:, :-1], rest])
        return origin + np.append(coef, moves[:, -1] @ self._offsets)

    def pull_back(self, gradient: Array, scale: float, /) -> Array:
        end = len(self._scales) * self._size
        by_coef = gradient[:end].reshape(-1, self._size)
        along = self._directions @ by_coef[:, : self._coupled], self._offsets @ gradient[end:]
        pairs = zip(self._blocks, np.column_stack(along), strict=True)
        slopes = [block.pull_back(part, scale) for block, part in pairs]
        return np.append(slopes, scale * self._scales * by_coef[:, self._coupled :])
