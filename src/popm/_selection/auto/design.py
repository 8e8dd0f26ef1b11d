"""The kernel design of the automatic search, whose many loose fits need no exact Hessian."""

import numpy as np

from ..._backend.linalg import times_rows
from ..._backend.native import core, threads
from ..._data.rows import Block
from ..._families.base import Loss
from ..._penalised.designs.base import curvature_on, mixed
from ..._penalised.designs.kernel.exact import FactoredDesign
from ..._penalised.designs.kernel.gram import Space
from ..._penalised.designs.kernel.pivots import PivotedCholesky
from ..._predictors.latent import Latent
from ..._solvers.hessian import Hessian
from ..._typing import Array

# Covers the rounding of products in float32, as a share of each feature's own square.
_RIDGE = 1e-5


class SearchDesign(FactoredDesign):
    """Landmark features whose Hessian gives every row the mean curvature.

    The features' products cost as much as 15 passes over them. This way they are made once, for
    all penalties, losses and rounds.
    """

    def __init__(self, space: Space, block: Block, landmarks: int, seed: int) -> None:
        weights = block.full_weights()
        cholesky = PivotedCholesky(space.gram(block), weights, seed)
        cholesky.grow(landmarks, 0.0)
        super().__init__(cholesky, block, noise=0.0, alpha=1.0)  # loose fits ignore rounding
        features, shares = self._block.X, weights / weights.sum()
        self._mean = times_rows(shares[None], cholesky.factor)[0]
        ones = np.ones(self.size)
        covariance = core.weighted_gram(features, shares, threads(), self._mean, ones, True)
        covariance.ravel()[:: self.size + 1] *= 1 + _RIDGE
        self._products = covariance + np.outer(self._mean, self._mean)

    def hessian(self, coef: Array, loss: Loss, parameters: Array) -> Hessian:
        latent = times_rows(mixed(loss, coef), self._block.X)
        rows, cross, inner, coupling = curvature_on(self._block, latent, loss, parameters)
        cross = np.outer(cross.sum(axis=1), self._mean)
        return Hessian(rows.sum() * self._products, cross, inner, coupling)

    def latent(self, coef: Array, loss: Loss) -> Latent:
        cholesky = self.cholesky
        return cholesky.gram.latent(cholesky.pivots, mixed(loss, cholesky.dual(coef)))
