"""Fits the members of a chosen blend on all rows, within the memory and the time that are left."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.rows import Dataset
from .._designs.kernel.exact import exact_bytes
from .._optimize.objective import Control
from .._predictors.heads import CurveHead, OrderedHead
from .._predictors.latent import LatentBlend
from .._predictors.models import Blend, LatentModel
from .._typing import Array
from .account import in_words
from .candidates import MANY_LANDMARKS, Candidate
from .clock import Clock
from .problem import Problem
from .sample import tuning_rows
from .selection import VALIDATION_ENDS
from .trainer import FinalTrainer, Trainer
from .weighting import weighted_at

# Members are stopped well within their statistical error, not at the optimum's last digits.
_CLOSE = Control(tol=1e-3, max_iter=200, on_average=True)
# Up to here an exact fit costs about what one on landmarks does.
_EXACT_ROWS = 2500
# Beyond, landmarks grow as the root of the rows, as the fit's degrees of freedom do at most.
_LANDMARKS_A_ROOT, _MOST_LANDMARKS = 8, 1000
# The share of a time budget by which the members are fitted.
_FITTED_BY = 0.95
# A close fit takes about so many times as long as a rough one of the same size.
_CLOSE_COST = 1.5


def _size_for(member: Candidate, seconds: float, spent: float, *sizes: int) -> tuple[int, int]:
    """Rows and landmarks that `seconds` allow, given the time `spent` on a rough fit."""
    rough_rows, rows, landmarks = sizes

    def too_slow() -> bool:
        growth = member.growth(rows / rough_rows, landmarks / min(rough_rows, MANY_LANDMARKS))
        return _CLOSE_COST * spent * growth > seconds

    while too_slow() and landmarks > MANY_LANDMARKS:
        landmarks = max(int(0.9 * landmarks), MANY_LANDMARKS)
    while too_slow() and rows >= rough_rows:
        rows = int(0.9 * rows)
    return rows, landmarks


class Members:
    """Metrics and the like are learned on the tuning rows, and coefficients on all rows."""

    def __init__(self, problem: Problem, precision: float | None, clock: Clock) -> None:
        self._clock = clock
        tuning, data = problem.data.part(problem.weighted(precision)), problem.data
        self._pilot = Trainer(tuning, problem.resources)
        if problem.is_whole:
            self._data = tuning  # so that weights and repeated rows give the same digits
        else:
            self._data = data if precision is None else weighted_at(data, precision)
        rows, budget = self._data.rows.extent.rows, problem.resources.memory_budget_mb * 2**20
        exact = rows <= _EXACT_ROWS and exact_bytes(rows, len(data.mass) - 1) <= budget
        self._landmarks = min(int(_LANDMARKS_A_ROOT * math.sqrt(rows)), _MOST_LANDMARKS)
        self._full = self._trainer(self._data, None if exact else self._landmarks)

    def _trainer(self, data: Dataset, landmarks: int | None) -> FinalTrainer:
        deadline = time.monotonic() + self._clock.left()
        return FinalTrainer(data, self._pilot, landmarks, replace(_CLOSE, deadline=deadline))

    def _fit_within(self, member: Candidate, seconds: float) -> LatentModel:
        """As well as `seconds` allow. A rough fit tells the pace, and is the last resort."""
        start = self._clock.elapsed
        rough = self._pilot.fit(member)
        spent = self._clock.elapsed - start
        rough_rows, wanted = len(self._pilot.block), (self._data.rows.extent.rows, self._landmarks)
        rows, landmarks = _size_for(member, seconds - spent, spent, rough_rows, *wanted)
        if (rows, landmarks) == wanted:
            return self._full.fit(member)
        if rows < rough_rows:
            return rough
        data = self._data if rows == wanted[0] else self._data.part(tuning_rows(self._data, rows))
        return self._trainer(data, landmarks).fit(member)

    def fit(self, weights: dict[Candidate, float]) -> dict[Candidate, LatentModel]:
        """The members' models. The lightest are left out if time runs out."""
        models: dict[Candidate, LatentModel] = {}
        for member, weight in weights.items():
            done = sum(weights[fitted] for fitted in models)
            seconds = self._clock.left(_FITTED_BY) * weight / (1 - done)
            if models and seconds < 0:
                break
            if math.isinf(seconds):
                models[member] = self._full.fit(member)
            else:
                models[member] = self._fit_within(member, seconds)
            share = np.interp(len(models), [0, len(weights)], [VALIDATION_ENDS, 1])
            news = f"{len(models)} of {len(weights)}, {in_words(self.describe(member))}"
            self._clock.report(share, "final fits", news)
        return models

    def describe(self, member: Candidate) -> dict[str, Any]:
        return member.describe(self._pilot)


def joined(members: list[Any], weights: Array, monotone: bool) -> LatentModel | Blend:
    """The blend. With `monotone` it is taken over scores and thresholds, and is one score."""
    if not monotone:
        return Blend(tuple(members), weights)
    if isinstance(members[0].head, CurveHead):  # learned links stand alone
        return members[0]
    scores = tuple(replace(m.latent, coef=m.latent.coef[:1].copy()) for m in members)
    thresholds = weights @ np.array([np.sort(member.head.thresholds) for member in members])
    head = OrderedHead("logit", thresholds, np.diff(thresholds))
    latent = LatentBlend(scores, weights) if members[1:] else scores[0]
    return LatentModel(latent, head, members[0].projection)
