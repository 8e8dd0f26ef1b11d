"""Fits candidates on one set of rows, and shares the work that they have in common."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from ..._data.rows import Block, Dataset, LocalRows, Rows
from ..._families.base import Loss, function_count
from ..._penalised.curves import learn_links
from ..._penalised.designs.base import Design
from ..._penalised.designs.kernel.choice import Sizing
from ..._penalised.designs.kernel.gram import Space
from ..._penalised.objective import Control, Objective, Solution
from ..._predictors.models import LatentModel
from .candidates import MANY_LANDMARKS, Basis, Candidate, KernelCandidate
from .design import SearchDesign

_Learned = TypeVar("_Learned")

# Enough to rank candidates: their held-out scores settle long before their coefficients.
ROUGH = Control(tol=3e-3, max_iter=40, on_average=True)
# Within 0.2% of the exact model's error on real tables.
MOST_LANDMARKS = 1000
# An exact fit needs about this many bytes for each pair of rows.
_BYTES_A_PAIR = 8


@dataclass(frozen=True)
class Resources:
    """What all trainers of one fit agree on."""

    mean_weight: float
    seed: int
    memory_budget_mb: float


@dataclass(frozen=True)
class _Shared:
    """A basis, the last solution on it for each loss, and the models that came of it."""

    basis: Basis
    solutions: dict[Loss, Solution] = field(default_factory=dict)
    models: dict[Candidate, LatentModel] = field(default_factory=dict)


class Trainer:
    """Rough fits on rows in memory. It keeps the last `kept` designs, with their solutions.

    Whatever is learned from the rows, such as a metric, is learned by `pilot`, here itself.
    """

    control = ROUGH

    def __init__(self, data: Dataset, resources: Resources, kept: int = 1) -> None:
        self.data, self.resources, self._kept = data, resources, kept
        self.mean_weight = resources.mean_weight
        self.exact_rows = max(
            MANY_LANDMARKS, int(np.sqrt(resources.memory_budget_mb * 2**20 / _BYTES_A_PAIR))
        )
        self._learned: dict[Hashable, Any] = {}
        self._bases: dict[Hashable, _Shared] = {}

    @property
    def pilot(self) -> "Trainer":
        return self

    @property
    def block(self) -> Block:
        assert isinstance(self.data.rows, LocalRows)
        return self.data.rows.block

    def learned(self, key: Hashable, learn: Callable[[], _Learned]) -> _Learned:
        if key not in self._learned:
            self._learned[key] = learn()
        return self._learned[key]

    def kernel_design(self, candidate: KernelCandidate, space: Space, rows: Rows) -> Design:
        assert isinstance(rows, LocalRows)
        return SearchDesign(space, rows.block, candidate.landmarks, self.resources.seed)

    def _shared(self, candidate: Candidate) -> _Shared:
        shared = self._bases.pop(candidate.basis_key, None) or _Shared(candidate.basis(self))
        self._bases[candidate.basis_key] = shared
        if len(self._bases) > self._kept:
            del self._bases[next(iter(self._bases))]
        return shared

    def fit(self, candidate: Candidate) -> LatentModel:
        shared = self._shared(candidate)
        if candidate not in shared.models:
            design, data, projection = shared.basis
            loss = candidate.loss_for(len(data.mass))
            objective = Objective(design, loss, candidate.alpha * self.mean_weight, data)
            start = shared.solutions.get(loss)
            solution = objective.solve(self.control, start, start.hessian if start else None)
            shared.solutions[loss] = solution
            if candidate.learned_links:
                model = learn_links(objective, solution, data, self.control).model
            else:
                model = objective.model(solution)
            shared.models[candidate] = replace(model, projection=projection)
        return shared.models[candidate]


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

    def kernel_design(self, candidate: KernelCandidate, space: Space, rows: Rows) -> Design:
        landmarks, seed = None, self.resources.seed
        if self._detail is not None:
            landmarks = min(int(self._detail * candidate.landmarks), MOST_LANDMARKS)
            if self.data is self._pilot.data and isinstance(rows, LocalRows):
                return SearchDesign(space, rows.block, landmarks, seed)
        sizing = Sizing(landmarks, self.resources.memory_budget_mb, seed)
        functions = function_count(candidate.loss_for(len(self.data.mass)))
        return sizing.design(space, rows, candidate.alpha * self.mean_weight, functions)
