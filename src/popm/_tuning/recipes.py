"""Candidate models of the automatic search, and how to fit them on given rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.rows import Block, Dataset
from .._designs.base import Design, Hessian
from .._designs.kernel.choice import Sizing
from .._designs.kernel.gram import Space
from .._designs.kernel.landmarks import PoolDesign
from .._designs.linear import LinearDesign
from .._designs.scaling import standardizer
from .._families.base import Loss, function_count
from .._families.cumulative import CumulativeLoss
from .._families.per_threshold import ThresholdLoss
from .._optimize.objective import Control, Objective, Solution
from .._predictors.kernel import InputMap, Kernel
from .._predictors.models import LatentModel
from .inputs import METRIC_ROWS, learn_metric, rank_inputs

# Enough to rank recipes: their held-out scores settle long before their coefficients.
_ROUGH = Control(tol=3e-3, max_iter=40, on_average=True)


@dataclass(frozen=True)
class Recipe:
    """A model's settings. Those on a grid are whole steps, so that recipes compare exactly.

    With a `parent`, inputs are the parent's, stretched by a `metric` learned from its fit.
    """

    kernel: str  # "linear" is the linear model
    loss: str  # "likelihood" is the paper's; "log" and "maec" are by threshold
    deviation: float = 0.0
    alpha_step: int = 0
    gamma_step: int = 0
    ranks: bool = False
    metric: str = "isotropic"
    parent: "Recipe | None" = None

    def alpha(self, mean_weight: float) -> float:
        return 0.1 * mean_weight * 10 ** (self.alpha_step / 2)

    def gamma(self, features: int) -> float:
        return 0.3 * 3.0**self.gamma_step / features

    def stretched(self, metric: str) -> "Recipe":
        return replace(self, metric=metric, parent=self)

    def metrics(self) -> list[str]:
        return [] if self.parent is None else [*self.parent.metrics(), self.metric]

    def loss_for(self, classes: int) -> Loss:
        if self.loss == "likelihood":
            return CumulativeLoss()
        return ThresholdLoss(classes - 1, self.deviation, self.loss == "maec")

    @property
    def space(self) -> tuple[Any, ...]:
        """All that its design depends on."""
        return self.kernel, self.gamma_step, self.ranks, self.metric, self.parent


class Workshop:
    """Fits recipes roughly on one block of rows, sharing work between neighbouring recipes."""

    def __init__(self, data: Dataset, block: Block, landmarks: int, seed: int) -> None:
        self._data, self._block = data.part(block), block
        self._landmarks, self._seed = landmarks, seed
        self.mean_weight = float(block.full_weights().mean())
        self._inputs: dict[tuple[Any, ...], InputMap] = {}
        self._designs: dict[tuple[Any, ...], Design] = {}
        self._starts: dict[Recipe, tuple[Solution, Hessian]] = {}
        self._models: dict[Recipe, LatentModel] = {}

    def _space(self, recipe: Recipe) -> Space:
        key = recipe.ranks, recipe.metric, recipe.parent
        if key not in self._inputs:
            rows = self._data.rows
            if recipe.parent is not None:
                sample, full = rows.sample(METRIC_ROWS), recipe.metric == "full"
                self._inputs[key] = learn_metric(self.fit(recipe.parent), sample, full)
            else:
                self._inputs[key] = rank_inputs(self._block) if recipe.ranks else standardizer(rows)
        return Space(Kernel(recipe.kernel, recipe.gamma(self._block.X.shape[1])), self._inputs[key])

    def _design(self, recipe: Recipe) -> Design:
        design = self._designs.pop(recipe.space, None)
        if design is None and recipe.kernel == "linear":
            design = LinearDesign(self._data.rows, standardize=True, unpenalised=False)
        elif design is None:
            rng = np.random.default_rng(self._seed)
            design = PoolDesign(self._space(recipe), self._block, self._landmarks, rng)
        self._designs = dict(list(self._designs.items())[-2:]) | {recipe.space: design}
        return design

    def fit(self, recipe: Recipe) -> LatentModel:
        if recipe not in self._models:
            loss = recipe.loss_for(len(self._data.mass))
            objective = Objective(
                self._design(recipe), loss, recipe.alpha(self.mean_weight), self._data
            )
            neighbours = (replace(recipe, alpha_step=recipe.alpha_step + s) for s in (1, -1))
            start = next((self._starts[n] for n in neighbours if n in self._starts), (None, None))
            solution = objective.solve(_ROUGH, *start)
            self._starts = dict(list(self._starts.items())[-5:])
            self._starts[recipe] = solution, objective.hessian
            self._models[recipe] = objective.model(solution)
        return self._models[recipe]

    def refit(self, recipe: Recipe, data: Dataset, sizing: Sizing, control: Control) -> LatentModel:
        """Fit on all of `data`, with the inputs that were learned here."""
        loss, alpha = recipe.loss_for(len(data.mass)), recipe.alpha(self.mean_weight)
        design: Design
        if recipe.kernel == "linear":
            design = LinearDesign(data.rows, standardize=True, unpenalised=False)
        else:
            design = sizing.design(self._space(recipe), data.rows, alpha, function_count(loss))
        objective = Objective(design, loss, alpha, data)
        return objective.model(objective.solve(control))
