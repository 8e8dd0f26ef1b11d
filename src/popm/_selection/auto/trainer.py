"""The rows that candidates are fitted on, how closely, and the work that those fits share."""

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ..._backend.linalg import times_rows
from ..._backend.native import core, threads
from ..._data.rows import Block, Dataset, LocalRows, Rows
from ..._families.base import Loss
from ..._penalised.designs.base import Design, curvature_on, mixed
from ..._penalised.designs.kernel.choice import AUTO_LANDMARKS, Sizing
from ..._penalised.designs.kernel.exact import FactoredDesign
from ..._penalised.designs.kernel.gram import Space
from ..._penalised.designs.kernel.pivots import PivotedCholesky
from ..._penalised.objective import Control
from ..._predictors.latent import Latent
from ..._solvers.hessian import Hessian
from ..._typing import Array

_Made = TypeVar("_Made")

# Enough to rank candidates: their held-out scores settle long before their coefficients.
ROUGH = Control(tol=3e-3, max_iter=40, on_average=True)
# On real tables these rank kernels, widths and metrics as an exact fit does. The second number
# serves wide tables, and fits that turn out too rich for the first.
FEW_LANDMARKS, MANY_LANDMARKS = 128, 256
# An exact fit needs about this many bytes for each pair of rows.
_BYTES_A_PAIR = 8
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


@dataclass(frozen=True)
class Resources:
    """What all trainers of one fit agree on. `signs` are those of `monotonic_cst`, by feature."""

    mean_weight: float
    seed: int
    memory_budget_mb: float
    signs: Array | None = None
    mixed: Array | None = None  # marks the features that are made from several columns

    @property
    def exact_rows(self) -> int:
        """As many as an exact kernel may have."""
        return max(MANY_LANDMARKS, int(np.sqrt(self.memory_budget_mb * 2**20 / _BYTES_A_PAIR)))

    def tree_rows(self, data: Dataset) -> int:
        """As many as trees may have: a copy of each, its bins, and each bag's scores and sums."""
        a_row = 10 * data.rows.n_features + 40 * len(data.mass) + 250
        return max(MANY_LANDMARKS, int(self.memory_budget_mb * 2**20 / a_row))


class Trainer:
    """Rough fits on rows in memory. Metrics and the like are learned by `pilot`, here itself."""

    control = ROUGH

    def __init__(self, data: Dataset, resources: Resources, kept: int = 1) -> None:
        self.data, self.resources, self._most_kept = data, resources, kept
        self._learned: dict[Hashable, Any] = {}
        self._kept: dict[Hashable, Any] = {}

    @property
    def pilot(self) -> "Trainer":
        return self

    @property
    def block(self) -> Block:
        assert isinstance(self.data.rows, LocalRows)
        return self.data.rows.block

    def on(self, rows: Rows) -> "Trainer":
        """One like this, for other features of the same rows."""
        other = copy(self)
        other.data, other._kept = replace(self.data, rows=rows), {}
        return other

    def learned(self, key: Hashable, learn: Callable[[], _Made]) -> _Made:
        """Something small, which is made once."""
        if key not in self._learned:
            self._learned[key] = learn()
        return self._learned[key]

    def kept(self, key: Hashable, make: Callable[[], _Made]) -> _Made:
        """Something large, of which only the last few are kept."""
        self._kept[key] = made = self._kept.pop(key, None) or make()
        if len(self._kept) > self._most_kept:
            del self._kept[next(iter(self._kept))]
        return made

    def kernel_design(
        self, space: Space, rows: Rows, landmarks: int, alpha: float, functions: int
    ) -> Design:
        assert isinstance(rows, LocalRows)
        return SearchDesign(space, rows.block, landmarks, self.resources.seed)


class FinalTrainer(Trainer):
    """Close fits on any rows, on `detail` times the search's landmarks, or exact if None."""

    def __init__(
        self, data: Dataset, pilot: Trainer, detail: float | None, control: Control
    ) -> None:
        super().__init__(data, pilot.resources)
        self._pilot, self._detail, self.control = pilot, detail, control

    @property
    def pilot(self) -> Trainer:
        return self._pilot

    def kernel_design(
        self, space: Space, rows: Rows, landmarks: int, alpha: float, functions: int
    ) -> Design:
        count = None if self._detail is None else min(int(self._detail * landmarks), AUTO_LANDMARKS)
        if count and self.data is self._pilot.data:
            return super().kernel_design(space, rows, count, alpha, functions)
        sizing = Sizing(count, self.resources.memory_budget_mb, self.resources.seed)
        return sizing.design(space, rows, alpha, functions)
