"""The landmark (Nyström) design: functions spanned by the kernels of a few rows.

As in Falkon (Rudi, Carratino and Rosasco, 2017), a sample of the rows, the pool, preconditions it.
"""

import math
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...._backend.linalg import solve_lower, solve_upper
from ...._backend.native import core, threads
from ...._data.rows import Block, Rows
from ...._families.base import Loss
from ...._predictors.kernel import InputMap, Kernel
from ...._predictors.latent import KernelLatent, Latent
from ...._solvers.hessian import Hessian
from ...._typing import Array
from ..base import (
    Design,
    Evaluation,
    evaluate_stored,
    hessian_at,
    kernel_sensitivity,
    mixed,
    unmixed,
)
from .gram import Space
from .pivots import PivotedCholesky

# A first fit on the pool saves several passes over all rows. It pays up to this share of them.
_PILOT_SHARE = 0.2


def pool_size(rows: int, landmarks: int) -> int:
    """Rows to choose landmarks from and to precondition on. More rows repay a larger pool."""
    return max(
        4000,
        min(max(10 * landmarks, rows // 20), 25 * landmarks, 2**26 // landmarks),
        2 * landmarks,
    )


def landmark_bytes(rows: int, landmarks: int) -> float:
    return 8.0 * landmarks * (min(rows, pool_size(rows, landmarks)) + 12 * landmarks)


def _with_kernel_values(block: Block, latent: KernelLatent) -> Block:
    return replace(block, X=latent.kernel.gram(block.X, latent.centres, latent.inputs))


def _with_columns(block: Block, columns: Array) -> Block:
    return replace(block, X=np.ascontiguousarray(block.X[:, columns]))


def _with_inputs_mapped(block: Block, inputs: InputMap) -> Block:
    return replace(block, X=inputs(block.X))


def _evaluate_recomputed(
    block: Block,
    coef: Array,
    loss: Loss,
    parameters: Array,
    kernel: Kernel,
    centres: Array,
    inputs: InputMap | None,
) -> tuple[float, Array, Array]:
    bound = loss.bind(block.target, block.weights, parameters)
    return core.loss_of_features(bound, kernel.features(block.X, centres, inputs), coef, threads())


class PoolDesign(Design):
    """Landmarks chosen from one block of rows, whose whitened features are all kept.

    `alpha`, if it is known, only says which rounding matters; any penalty may be fitted.
    """

    def __init__(
        self,
        space: Space,
        pool: Block,
        landmarks: int,
        rng: np.random.Generator,
        alpha: float = math.inf,
    ) -> None:
        self.pool, self._gram = pool, space.gram(pool)
        self._cholesky = PivotedCholesky(self._gram, pool.full_weights(), rng)
        self._cholesky.grow(landmarks, 0.0)
        self.support = pool.full_index()[self._cholesky.pivots]
        self.size = len(self.support)
        self.lost_to_rounding = self.size < landmarks and self._cholesky.leaves_out(alpha)
        self._rough = alpha < math.inf and self._cholesky.allows_float32(alpha)
        self._triangle = self._cholesky.triangle()
        self.features = self._cholesky.by_rows()

    def reweighted(self, weights: Array) -> Self:
        """The same features under other weights. A weight of 0 holds a row out."""
        other = copy(self)
        other.pool = replace(self.pool, weights=weights)
        return other

    def _dual(self, coef: Array) -> Array:
        return np.array([solve_upper(self._triangle, row) for row in coef])

    def evaluate(self, coef: Array, loss: Loss, parameters: Array, alpha: float) -> Evaluation:
        whitened = replace(self.pool, X=self.features)
        value, d_coef, d_parameters = evaluate_stored(whitened, mixed(loss, coef), loss, parameters)
        return self._penalised((value, unmixed(loss, d_coef), d_parameters), coef, alpha)

    def hessian(self, coef: Array, loss: Loss, parameters: Array) -> Hessian:
        return hessian_at(self.features, self.pool, coef, loss, parameters, self._rough)

    def sensitivity(self, alpha: float) -> float:
        return kernel_sensitivity(self._cholesky.largest, alpha)

    def latent(self, coef: Array, loss: Loss) -> Latent:
        return self._gram.latent(self._cholesky.pivots, mixed(loss, self._dual(coef)))


class LandmarkDesign(PoolDesign):
    """Landmarks and preconditioner from a pool, for more rows than the pool holds.

    The rows' kernel values are kept if they fit `budget` bytes, and otherwise made anew, tile by
    tile, in each pass.
    """

    def __init__(
        self,
        space: Space,
        rows: Rows,
        landmarks: int,
        budget: float,
        rng: np.random.Generator,
        alpha: float,
    ) -> None:
        super().__init__(
            space, rows.sample(pool_size(rows.extent.rows, landmarks)), landmarks, rng, alpha
        )
        self._share = len(self.pool) / rows.extent.rows
        self._pass: tuple[Any, ...] = (evaluate_stored,)
        basis = self._gram.latent(self._cholesky.pivots, np.zeros((0, self.size)))
        if not isinstance(basis, KernelLatent):
            self._rows = rows.map(_with_columns, self.support)
        elif 8 * rows.extent.rows * self.size <= budget * rows.holders:
            self._rows = rows.map(_with_kernel_values, basis)
        else:
            native = basis.inputs.is_native
            self._rows = rows if native else rows.map(_with_inputs_mapped, basis.inputs)
            inputs = basis.inputs if native else None
            self._pass = (_evaluate_recomputed, basis.kernel, basis.centres, inputs)

    def pilot(self) -> tuple[Design, float] | None:
        if self._share > _PILOT_SHARE:
            return None
        other = copy(self)
        other._share = 1.0
        return other, self._share

    def evaluate(self, coef: Array, loss: Loss, parameters: Array, alpha: float) -> Evaluation:
        if self._share == 1:
            return super().evaluate(coef, loss, parameters, alpha)
        function, *arguments = self._pass
        value, d_dual, d_parameters = self._rows.sum(
            function, mixed(loss, self._dual(coef)), loss, parameters, *arguments
        )
        d_coef = np.array([solve_lower(self._triangle, row) for row in unmixed(loss, d_dual)])
        return self._penalised((value, d_coef, d_parameters), coef, alpha)
