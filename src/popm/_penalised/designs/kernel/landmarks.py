"""The landmark (Nyström) design: functions spanned by the kernels of a few rows.

As in Falkon (Rudi, Carratino and Rosasco, 2017), a sample of the rows, the pool, preconditions it.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...._backend.linalg import solve_lower, times_columns, times_rows
from ...._backend.native import core, threads
from ...._data.rows import Block, LocalRows, Rows
from ...._families.base import Loss
from ...._predictors.kernel import InputMap, Kernel
from ...._predictors.latent import KernelLatent
from ...._solvers.hessian import Hessian
from ...._typing import Array
from .. import dense
from ..base import Design, Evaluation, curvature_on, mixed, unmixed
from .factored import FactoredDesign
from .gram import Space
from .pivots import EPSILON, PivotedCholesky

# A first fit on the pool saves several passes over all rows. It pays up to this share of them.
_PILOT_SHARE = 0.2
# Where each pass makes the kernel values anew, a Hessian from more rows than the pool's saves a
# third of the passes. It costs one or two if its share of the rows is this over the landmarks.
_HESSIAN_COST, _AMPLE_ROWS_A_LANDMARK = 100, 200
# Whitening that Hessian once, and not each row, saves a third of its cost, but magnifies its
# rounding up to this many times over the least pivot.
_MAGNIFIED = 400
# Rows whose features are held at once.
_CHUNK = 4096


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
) -> Evaluation:
    bound = loss.bind(block.target, block.weights, parameters)
    return core.loss_of_features(bound, kernel.features(block.X, centres, inputs), coef, threads())


def _whitened(triangle: Array, values: Array) -> Array:
    """From rows of values on the pivots' kernels to rows on the features. May overwrite them."""
    columns = np.ascontiguousarray(values.T)
    core.solve_lower(triangle, columns, threads())
    return columns.T


def _sampled_hessian(
    block: Block,
    share: float,
    latent: KernelLatent,
    loss: Loss,
    parameters: Array,
    triangle: Array | None = None,
    rough: bool = False,
) -> tuple[Any, ...]:
    """The first four parts of a `Hessian`, from a `share` of the rows.

    They are by the dual coefficients, unless a `triangle` whitens each row.
    """

    def of_chunk(chunk: Block) -> tuple[Any, ...]:
        values = latent.kernel.gram(latent.centres, latent.inputs(chunk.X)).T
        scores = times_rows(latent.coef, values)
        rows, cross, inner, coupling = curvature_on(chunk, scores, loss, parameters)
        if triangle is not None:
            values = _whitened(triangle, values)
        gram = core.weighted_gram(values, rows, threads(), rough=rough)
        return gram, times_columns(cross, values), inner, coupling

    return LocalRows(block).sample(math.ceil(share * len(block))).sum_chunks(_CHUNK, of_chunk)


class PoolDesign(FactoredDesign):
    """Landmarks chosen from one block of rows."""

    _reads_pool_often = True

    def __init__(
        self,
        space: Space,
        pool: Block,
        landmarks: int,
        rng: np.random.Generator | int,
        alpha: float = math.inf,
    ) -> None:
        cholesky = PivotedCholesky(space.gram(pool), pool.full_weights(), rng)
        cholesky.grow(landmarks, 0.0)
        if self._reads_pool_often:
            cholesky.keep_by_rows()
        super().__init__(cholesky, pool, alpha)
        self.lost_to_rounding = self.size < landmarks and cholesky.leaves_out(alpha)


class LandmarkDesign(PoolDesign):
    """Landmarks and preconditioner from a pool, for more rows than the pool holds.

    The rows' kernel values are kept if they fit `budget` bytes, and otherwise made anew, tile by
    tile, in each pass.
    """

    _reads_pool_often = False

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
        self._share, self._alpha = len(self.pool) / rows.extent.rows, alpha
        self._pass: tuple[Any, ...] = (dense.evaluate,)
        self._all_rows, self._hessian_share = rows, 0.0
        basis = self.cholesky.gram.latent(self.cholesky.pivots, np.zeros((0, self.size)))
        if not isinstance(basis, KernelLatent):
            self._rows = rows.map(_with_columns, self.support)
        elif 8 * rows.extent.rows * self.size <= budget * rows.holders:
            self._rows = rows.map(_with_kernel_values, basis)
        else:
            native = basis.inputs.is_native
            self._rows = rows if native else rows.map(_with_inputs_mapped, basis.inputs)
            inputs = basis.inputs if native else None
            self._pass = (_evaluate_recomputed, basis.kernel, basis.centres, inputs)
            ample = _AMPLE_ROWS_A_LANDMARK * self.size / rows.extent.rows
            share = min(_HESSIAN_COST / self.size, ample)
            if share >= 2 * self._share:
                self._hessian_share, self.opening = share, 1

    def pilot(self) -> tuple[Design, float] | None:
        if self._share > _PILOT_SHARE:
            return None
        return FactoredDesign(self.cholesky, self.pool, self._alpha), self._share

    def evaluate(self, coef: Array, loss: Loss, parameters: Array, alpha: float) -> Evaluation:
        function, *arguments = self._pass
        value, d_dual, d_parameters = self._rows.sum(
            function, mixed(loss, self._dual(coef)), loss, parameters, *arguments
        )
        d_coef = np.array([solve_lower(self._triangle, row) for row in unmixed(loss, d_dual)])
        return self._penalised((value, d_coef, d_parameters), coef, alpha)

    def hessian(self, coef: Array, loss: Loss, parameters: Array) -> Hessian:
        if not self._hessian_share:
            return super().hessian(coef, loss, parameters)
        rows, triangle = self._all_rows, self._triangle
        at = self._hessian_share, self.latent(coef, loss), loss, parameters
        rounding = _MAGNIFIED * EPSILON / triangle.diagonal().min() ** 2
        # No entry is larger than this at the logit's curvature.
        if rounding * rows.extent.weight * self.cholesky.largest**2 / 4 > self._alpha:
            return Hessian(*rows.sum(_sampled_hessian, *at, triangle, self._rough))
        gram, cross, *rest = rows.sum(_sampled_hessian, *at)
        ridge = rounding * gram.max() * np.eye(self.size)  # keeps it positive semi-definite
        gram, cross = _whitened(triangle, _whitened(triangle, gram).T), _whitened(triangle, cross)
        return Hessian(np.add(gram, ridge, order="C"), np.ascontiguousarray(cross), *rest)
