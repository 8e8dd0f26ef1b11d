"""Functions spanned by the kernels of a few pivots, on rows whose whitened features are kept."""

import math
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from ...._backend.linalg import solve_upper, times_columns, times_rows
from ...._backend.native import core, threads
from ...._data.rows import Block
from ...._families.base import Loss
from ...._predictors.latent import Latent
from ...._solvers.hessian import Hessian
from ...._typing import Array
from .. import dense
from ..base import (
    FEW_ROWS,
    ROUGH_FROM,
    Design,
    Evaluation,
    FewRows,
    curvature_on,
    linear_sensitivity,
    mixed,
    unmixed,
)
from .pivots import PivotedCholesky


class FactoredDesign(Design):
    """`alpha`, if it is known, only says which rounding matters; any penalty may be fitted."""

    def __init__(self, cholesky: PivotedCholesky, pool: Block, alpha: float = math.inf) -> None:
        self.cholesky, self.pool, self.features = cholesky, pool, cholesky.factor.T
        self.support, self.size = pool.full_index()[cholesky.pivots], len(cholesky.pivots)
        self._rough = self.size >= ROUGH_FROM and cholesky.allows_float32(alpha)
        # The Cholesky factor of the pivots' own Gram matrix, in its lower triangle.
        self._triangle = np.ascontiguousarray(self.features[cholesky.pivots])

    def reweighted(self, weights: Array) -> Self:
        """The same features under other weights. A weight of 0 holds a row out."""
        other = copy(self)
        other.pool = replace(self.pool, weights=weights)
        return other

    def _whitened(self) -> Block:
        return Block(self.features, self.pool.target, self.pool.weights)

    def evaluate(self, coef: Array, loss: Loss, parameters: Array, alpha: float) -> Evaluation:
        scores = mixed(loss, coef)
        value, d_coef, d_parameters = dense.evaluate(self._whitened(), scores, loss, parameters)
        return self._penalised((value, unmixed(loss, d_coef), d_parameters), coef, alpha)

    def _values(self, coef: Array) -> Array:
        return times_rows(coef, self.features)

    def hessian(self, coef: Array, loss: Loss, parameters: Array) -> Hessian:
        latent = np.ascontiguousarray(mixed(loss, self._values(coef)))
        rows, cross, inner, coupling = curvature_on(self.pool, latent, loss, parameters)
        gram = core.weighted_gram(self.features, rows, threads(), rough=self._rough)
        return Hessian(gram, times_columns(cross, self.features), inner, coupling, rows=rows)

    def few_rows(self) -> FewRows | None:
        if len(self.pool) > FEW_ROWS or self.size > len(self.cholesky.pivots):
            return None
        return FewRows(self._whitened(), np.zeros(self.size), np.ones(self.size), False)

    def sensitivity(self, alpha: float) -> float:
        """The penalty alone bounds the move of g(x), by the root of k(x, x) / alpha.

        A share moves a quarter as far, and one row sees under half of an error that is spread over
        many directions. A heavy penalty leaves the thresholds and a few directions, as in a linear
        model.
        """
        return max(linear_sensitivity(20), math.sqrt(self.cholesky.largest / alpha) / 8)

    def _dual(self, coef: Array) -> Array:
        """From coefficients on the features to coefficients on the pivots' kernels."""
        return np.array([solve_upper(self._triangle, row) for row in coef])

    def latent(self, coef: Array, loss: Loss) -> Latent:
        return self.cholesky.gram.latent(self.cholesky.pivots, mixed(loss, self._dual(coef)))
