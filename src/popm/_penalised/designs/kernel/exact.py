"""The exact kernel design: a partial Cholesky factor, and products with K for what it leaves."""

import math
from dataclasses import replace

import numpy as np

from ...._backend.linalg import times_rows
from ...._backend.memory import available_bytes
from ...._backend.native import core, threads
from ...._data.rows import Block
from ...._families.base import Loss
from ...._predictors.latent import Latent
from ...._solvers.hessian import Coordinates, Hessian
from ...._typing import Array
from ..base import Design, Evaluation, mixed, unmixed
from .factored import FactoredDesign
from .gram import Gram
from .pivots import ALL_AT_ONCE, EPSILON, NEGLIGIBLE, ROUNDINGS, PivotedCholesky
from .span import GradientSpan, SplitKernel

# Pivots cost rows * rank^2 and an evaluation rows^2, so the two balance at a few pivots for each
# root of the rows. A fit starts on the first of these, and takes the others if it needs them.
_PIVOTS_A_ROOT = (4, 6, 8)
# From this many rows, a first fit on the factor alone saves more than it costs.
_PILOT_ROWS = 1500
# Beyond this, factorising each round's Hessian costs more than the round.
_MOST_PIVOTS = 4000
# Directions that a round of the solver may hold for each function, each as two vectors.
_MOST_DIRECTIONS = 125
# An objective this large comes from a wild trial step, whose gradient must not become a direction.
_WILD = 1e100
# Sums over pivots in float64 add more rounding than the kernel's values hold.
_SUM_ROUNDING = 100 * EPSILON


def _rank(rows: int, per_root: float) -> int:
    return rows if rows <= ALL_AT_ONCE else min(int(per_root * math.sqrt(rows)), _MOST_PIVOTS)


def exact_bytes(rows: int, functions: int) -> float:
    """For K's triangle, two factors and the solver's directions."""
    pivots = 2 * _rank(rows, _PIVOTS_A_ROOT[-1])
    return 8.0 * rows * (rows / 2 + pivots + 2 * _MOST_DIRECTIONS * functions)


class CoveredDesign(FactoredDesign):
    """For a kernel that its factor covers in full: one of low rank, or one on few rows."""

    def __init__(self, cholesky: PivotedCholesky, block: Block, noise: float, alpha: float) -> None:
        super().__init__(cholesky, block, alpha)
        self.support = block.full_index()
        # A change of `noise` in k(x, x) moves that row's score by up to noise * weight / alpha.
        moved = noise * block.full_weights().max() / alpha
        self.lost_to_rounding = self.size < len(block) and moved > NEGLIGIBLE

    def latent(self, coef: Array, loss: Loss) -> Latent:
        return self._with_pivots(np.zeros((len(coef), len(self.pool))), coef, loss)

    def _with_pivots(self, dual: Array, pivoted: Array, loss: Loss) -> Latent:
        """The functions ``K dual + F' pivoted``."""
        dual[:, self.cholesky.pivots] += self._dual(pivoted)
        return self.cholesky.gram.latent(np.arange(len(self.pool)), mixed(loss, dual))


class ExactDesign(CoveredDesign):
    """For any other kernel. Coefficients are laid out as `SplitKernel` says.

    `alpha` only sets how many pivots are worth taking; any penalty may be fitted.
    """

    def __init__(
        self, cholesky: PivotedCholesky, block: Block, kernel: SplitKernel, alpha: float
    ) -> None:
        super().__init__(cholesky, block, kernel.jitter, alpha)
        self._kernel, self._alpha, self.size = kernel, alpha, kernel.size

    def evaluate(self, coef: Array, loss: Loss, parameters: Array, alpha: float) -> Evaluation:
        pivoted, dual, image, values = self._kernel.parts(coef)
        bound = loss.bind(self.pool.target, self.pool.weights, parameters)
        latent = np.ascontiguousarray(mixed(loss, values))
        value, d_latent, d_parameters, _ = core.loss_of_latent(bound, latent, threads())
        value += alpha * float(np.vdot(pivoted, pivoted) + np.vdot(dual, image)) / 2
        d_coef = np.zeros(coef.shape)
        if value < _WILD:
            # a and E a always change together, so all the gradient of a'E a may go to the second.
            by_pivots, _, by_image, by_values = self._kernel.parts(d_coef)
            by_pivots += alpha * pivoted
            by_image += alpha * dual
            by_values += unmixed(loss, d_latent)
        return value, d_coef, d_parameters

    def _values(self, coef: Array) -> Array:
        return self._kernel.parts(coef)[3]

    def hessian(self, coef: Array, loss: Loss, parameters: Array) -> Hessian:
        hessian = super().hessian(coef, loss, parameters)
        # The mean eigenvalue of the curvature under E.
        remainder = hessian.rows.mean() * max(float(self.cholesky.residual.mean()), 0.0)
        return hessian._replace(diagonal=remainder)

    def pilot(self) -> tuple[Design, float] | None:
        if len(self.pool) < _PILOT_ROWS:
            return None
        return FactoredDesign(self.cholesky, self.pool, self._alpha), 1.0

    def from_pilot(self, coef: Array) -> Array:
        rest = np.zeros((len(coef), 2 * len(self.pool)))
        return np.hstack([coef, rest, times_rows(coef, self.features)])

    def refined(self, coef: Array, hessian: Hessian, slow: bool) -> tuple[Design, Array]:
        """Take more pivots while E has more degrees of freedom than half of their number."""
        count, cutoff = len(self.pool), _cutoff(self.pool, self._alpha)
        a_row = hessian.diagonal / max(float(self.cholesky.residual.mean()), 1e-300)

        def lacks_pivots(cholesky: PivotedCholesky) -> bool:
            return bool(a_row * cholesky.residual.sum() > self._alpha * len(cholesky.factor) / 2)

        if not (slow or lacks_pivots(self.cholesky)):
            return self, coef
        cholesky = self.cholesky.copy(room=_rank(count, _PIVOTS_A_ROOT[-1]))
        for per_root in _PIVOTS_A_ROOT[1:]:
            if lacks_pivots(cholesky):
                cholesky.grow(_rank(count, per_root), cutoff)
        # Twice the factor, the one that it replaces, and the Hessian's work.
        if slow and 5 * cholesky.factor.nbytes < available_bytes():
            cholesky.grow(min(2 * len(cholesky.factor), _MOST_PIVOTS), cutoff)
        pivoted, dual, image, values = self._kernel.parts(coef)
        added = cholesky.factor[pivoted.shape[1] :]
        moved = dual @ added.T
        kernel = replace(self._kernel, factor=cholesky.factor)
        design = ExactDesign(cholesky, self.pool, kernel, self._alpha)
        return design, np.hstack([pivoted, moved, dual, image - moved @ added, values])

    def dimension(self, budget: int) -> int:
        return len(self.cholesky.factor) + budget

    def coordinates(
        self, whitened: Coordinates, hessian: Hessian, alpha: float, room: tuple[int, int]
    ) -> Coordinates:
        return GradientSpan(self._kernel, whitened, hessian, alpha, *room)

    def latent(self, coef: Array, loss: Loss) -> Latent:
        pivoted, dual, _, _ = self._kernel.parts(coef)
        # a acts through E alone, so the pivots take back its part in F.
        return self._with_pivots(dual.copy(), pivoted - dual @ self.features, loss)


def _cutoff(block: Block, alpha: float) -> float:
    """A residual below which all rows together add little curvature to the penalty's."""
    return NEGLIGIBLE * alpha / block.full_weights().sum()


def exact_design(gram: Gram, block: Block, alpha: float) -> FactoredDesign:
    weights, count = block.full_weights(), len(block)
    # The optimum does not depend on the pivots, so their seed is fixed.
    cholesky = PivotedCholesky(gram, weights, 0)
    cholesky.grow(_rank(count, _PIVOTS_A_ROOT[0]), _cutoff(block, alpha))
    # Keeps E positive definite in spite of rounding.
    jitter = max(gram.rounding, _SUM_ROUNDING) * (cholesky.largest or 1.0) * math.sqrt(count)
    if cholesky.residual.max() <= ROUNDINGS * EPSILON * cholesky.largest:
        return CoveredDesign(cholesky, block, jitter, alpha)
    return ExactDesign(cholesky, block, SplitKernel(gram.packed(), cholesky.factor, jitter), alpha)
