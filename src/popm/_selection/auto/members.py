"""Fits the members of a chosen blend on all rows, within the memory and the time that are left."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..._data.rows import Dataset
from ..._penalised.designs.kernel.choice import AUTO_LANDMARKS
from ..._penalised.designs.kernel.exact import exact_bytes
from ..._penalised.objective import Control
from ..._predictors.heads import CurveHead, OrderedHead
from ..._predictors.latent import LatentBlend
from ..._predictors.models import Blend, LatentModel
from ..._typing import Array
from ..clock import Clock
from ..sample import sample_rows
from ..weighting import weighted_at
from .account import in_words
from .candidates import Candidate, KernelCandidate
from .partitioned import all_rows
from .problem import Problem
from .selection import VALIDATION_ENDS, Choice
from .trainer import FEW_LANDMARKS, FinalTrainer, Trainer

# Members are stopped well within their statistical error, not at the optimum's last digits.
_CLOSE = Control(tol=2e-3, max_iter=200, on_average=True)
# Up to here an exact fit gains 1-3% on real tables, and costs about as much as this detail.
_EXACT_ROWS, _EXACT_DETAIL = 2500, 3.0
# Beyond, the search's landmarks are multiplied by the root of the rows over this, since a fit's
# degrees of freedom grow no faster. At 6,000 rows, half as many again gain about 0.1%.
_ROWS_A_DETAIL = 600
# The share of a time budget by which the members are fitted.
_FITTED_BY = 0.95
# A close fit takes about so many times as long as a rough one of the same size.
_CLOSE_COST = 1.5


class Members:
    """Metrics and the like are learned on the tuning rows, and coefficients on all rows."""

    def __init__(
        self, problem: Problem, choice: Choice, precision: float | None, clock: Clock
    ) -> None:
        self._choice, self._clock = choice, clock
        tuning = problem.data.part(problem.weighted(precision))
        data = all_rows(problem.data, problem.encoded)
        self._pilot = Trainer(tuning, problem.resources)
        if problem.is_whole and data is problem.data:
            self._data = tuning  # so that weights and repeated rows give the same digits
        else:
            self._data = data if precision is None else weighted_at(data, precision)
        rows, budget = self._data.rows.extent.rows, problem.resources.memory_budget_mb * 2**20
        exact = rows <= _EXACT_ROWS and exact_bytes(rows, len(data.mass) - 1) <= budget
        detail = np.clip(math.sqrt(rows / _ROWS_A_DETAIL), 1, AUTO_LANDMARKS / FEW_LANDMARKS)
        if not problem.is_whole:  # the kernels' error counts by the square of their weight
            kernels = sum(w for c, w in choice.weights.items() if isinstance(c, KernelCandidate))
            detail = 1 + (detail - 1) * kernels**2
        self._size = rows, _EXACT_DETAIL if exact else float(detail)
        self._full = self._trainer(self._data, None if exact else float(detail))

    def _trainer(self, data: Dataset, detail: float | None) -> FinalTrainer:
        return FinalTrainer(
            data, self._pilot, detail, replace(_CLOSE, deadline=self._clock.deadline())
        )

    def _size_within(self, member: Candidate, rough_fits: float) -> tuple[int, float]:
        """The rows and the detail that take no longer than so many rough fits."""
        (rows, detail), rough_rows = self._size, len(self._pilot.block)

        def too_slow() -> bool:
            return _CLOSE_COST * member.growth(rows / rough_rows, detail) > rough_fits

        while too_slow() and detail > 1:
            detail = max(0.9 * detail, 1.0)
        while too_slow() and rows >= rough_rows:
            rows = int(0.9 * rows)
        return rows, detail

    def _fit_within(self, member: Candidate, seconds: float) -> LatentModel:
        """As well as `seconds` allow. A rough fit tells the pace, and is the last resort."""
        start = self._clock.elapsed
        rough = member.fit(self._pilot)
        spent = max(self._clock.elapsed - start, 1e-9)
        rows, detail = self._size_within(member, seconds / spent - 1)
        if (rows, detail) == self._size:
            return member.fit(self._full)
        if rows < len(self._pilot.block):
            return rough
        data = self._data
        if rows < data.rows.extent.rows:
            data = data.part(sample_rows(data, rows))
        return member.fit(self._trainer(data, detail))

    def fit(self) -> dict[Candidate, LatentModel]:
        """The members' models. The lightest are left out if time runs out."""
        weights, ready = self._choice.weights, self._choice.models
        models: dict[Candidate, LatentModel] = {}
        for member, weight in weights.items():
            waiting = sum(w for c, w in weights.items() if c not in models | ready)
            seconds = self._clock.left(_FITTED_BY) * weight / (waiting or 1.0)
            if member in ready:
                models[member] = ready[member]
            elif models and seconds < 0:
                continue
            elif math.isinf(seconds):
                models[member] = member.fit(self._full)
            else:
                models[member] = self._fit_within(member, seconds)
            share = np.interp(len(models), [0, len(weights)], [VALIDATION_ENDS, 1])
            news = f"{len(models)} of {len(weights)}, {in_words(self.describe(member))}"
            self._clock.report(share, "final fits", news)
        return models

    def describe(self, member: Candidate) -> dict[str, Any]:
        return member.describe(self._pilot)


def _first_score(latent: Any) -> Any:
    """A loss by threshold with no deviation gives each threshold a copy of the one score."""
    return replace(latent, coef=latent.coef[:1].copy()) if hasattr(latent, "coef") else latent


def joined(members: list[Any], weights: Array, monotone: bool) -> LatentModel | Blend:
    """The blend. With `monotone` it is taken over scores and thresholds, and is one score."""
    if not monotone:
        return Blend(tuple(members), weights)
    if isinstance(members[0].head, CurveHead):  # learned links stand alone
        return members[0]
    scores = tuple(_first_score(member.latent) for member in members)
    thresholds = weights @ np.array([np.sort(member.head.thresholds) for member in members])
    head = OrderedHead("logit", thresholds, np.diff(thresholds))
    latent = LatentBlend(scores, weights) if members[1:] else scores[0]
    return LatentModel(latent, head, members[0].projection)
