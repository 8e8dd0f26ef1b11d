"""The rows that candidates are fitted on, how closely, and the work that those fits share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from ..._backend.linalg import times_rows
from ..._backend.native import core, threads
from ..._data.rows import Block, Dataset
from ..._families.base import Loss
from ..._penalised.designs.base import Design, curvature_on, mixed
from ..._penalised.designs.kernel.choice import AUTO_LANDMARKS, Sizing
from ..._penalised.designs.kernel.factored import FactoredDesign
from ..._penalised.designs.kernel.gram import Space
from ..._penalised.designs.kernel.pivots import PivotedCholesky
from ..._penalised.objective import Control
from ..._solvers.hessian import Hessian
from ..._typing import Array
from ..sample import local_block
from .problem import Problem

_Made = TypeVar("_Made")

# Enough to rank candidates: their held-out scores settle long before their coefficients.
ROUGH = Control(tol=3e-3, max_iter=40, on_average=True)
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
        super().__init__(cholesky, block)
        features, shares = self.features, weights / weights.sum()
        self._mean = times_rows(shares[None], cholesky.factor)[0]
        ones = np.ones(self.size)
        covariance = core.weighted_gram(features, shares, threads(), self._mean, ones, True)
        covariance.ravel()[:: self.size + 1] *= 1 + _RIDGE
        self._products = covariance + np.outer(self._mean, self._mean)

    def hessian(self, coef: Array, loss: Loss, parameters: Array) -> Hessian:
        latent = times_rows(mixed(loss, coef), self.features)
        rows, cross, inner, coupling = curvature_on(self.pool, latent, loss, parameters)
        cross = np.outer(cross.sum(axis=1), self._mean)
        return Hessian(rows.sum() * self._products, cross, inner, coupling)


@dataclass
class Trainer:
    """Fits on `data`, with `detail` times the search's landmarks, or exact kernels if None.

    Metrics and the like are learned by a `teacher` on fewer rows. Without one, fits are rough.
    """

    problem: Problem
    data: Dataset
    teacher: "Trainer | None" = None
    control: Control = ROUGH
    detail: float | None = 1.0
    most_bases: int = 1
    bases: dict[Hashable, Any] = field(default_factory=dict, init=False)
    lessons: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @property
    def pilot(self) -> "Trainer":
        return self.teacher or self

    def learned(self, key: Hashable, learn: Callable[[], _Made]) -> _Made:
        """Something small, which is made once."""
        if key not in self.lessons:
            self.lessons[key] = learn()
        return self.lessons[key]

    def kept(self, key: Hashable, make: Callable[[], _Made]) -> _Made:
        """Something large, of which only the last few are kept."""
        self.bases[key] = made = self.bases.pop(key, None) or make()
        if len(self.bases) > self.most_bases:
            del self.bases[next(iter(self.bases))]
        return made

    def kernel_design(
        self, space: Space, data: Dataset, landmarks: int, alpha: float, functions: int
    ) -> Design:
        count = None if self.detail is None else min(int(self.detail * landmarks), AUTO_LANDMARKS)
        if count and self.data is self.pilot.data:
            return SearchDesign(space, local_block(data), count, self.problem.seed)
        sizing = Sizing(count, self.problem.budget / 2**20, self.problem.seed)
        return sizing.design(space, data.rows, alpha, functions)
