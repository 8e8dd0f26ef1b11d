"""Fits the members of a chosen blend on all rows, within the memory and the time that are left."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..._penalised.designs.kernel.choice import AUTO_LANDMARKS
from ..._penalised.designs.kernel.exact import exact_bytes
from ..._penalised.objective import Control
from ..._predictors.heads import CurveHead, OrderedHead
from ..._predictors.latent import LatentBlend
from ..._predictors.models import Blend, LatentModel
from ..._typing import Array
from ..sample import sample_rows
from ..weighting import precision_in_use, weighted_at
from .candidates import Candidate, KernelCandidate, SparseKernelCandidate, in_words
from .partitioned import all_rows
from .problem import FEW_LANDMARKS, Problem
from .selection import VALIDATION_ENDS, Choice
from .trainer import Trainer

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


def _final_trainer(problem: Problem, choice: Choice) -> Trainer:
    """Metrics and the like are learned on the tuning rows, and coefficients on all rows."""
    precision = precision_in_use(problem.data, problem.weighting, choice.precisions[0])
    pilot = Trainer(problem, weighted_at(problem.data.part(problem.block), precision))
    data, is_whole = all_rows(problem), problem.rows <= problem.tuning_size
    # If the tuning rows are all, weights and repeated rows then give the same digits.
    data = pilot.data if is_whole and data is problem.data else weighted_at(data, precision)
    rows = data.rows.extent.rows
    exact = rows <= _EXACT_ROWS and exact_bytes(rows, problem.classes - 1) <= problem.budget
    detail = float(np.clip(math.sqrt(rows / _ROWS_A_DETAIL), 1, AUTO_LANDMARKS / FEW_LANDMARKS))
    if not is_whole:  # the kernels' error counts by the square of their weight
        kernels = sum(w for c, w in choice.weights.items() if isinstance(c, KernelCandidate))
        detail = 1 + (detail - 1) * kernels**2
    control = replace(_CLOSE, deadline=problem.clock.deadline())
    return Trainer(problem, data, pilot, control, None if exact else detail)


def _fit_within(member: Candidate, trainer: Trainer, seconds: float) -> LatentModel:
    """As well as `seconds` allow. A rough fit tells the pace, and is the last resort."""
    clock, data, rough_rows = trainer.problem.clock, trainer.data, len(trainer.problem.block)
    start = clock.elapsed
    rough = member.fit(trainer.pilot)
    affordable = rough_rows * (seconds / max(clock.elapsed - start, 1e-9) - 1) / _CLOSE_COST
    if affordable < rough_rows:
        return rough
    if isinstance(member, SparseKernelCandidate):  # which takes time for each pair of rows
        affordable = math.sqrt(affordable * rough_rows)
    if affordable < data.rows.extent.rows:
        data = data.part(sample_rows(data, int(affordable)))
    # Setting up grows with the square of the landmarks, and solving with their number.
    detail = max(affordable / data.rows.extent.rows, 1) ** (1 / 1.5)
    is_cut = data is not trainer.data or detail < (trainer.detail or _EXACT_DETAIL)
    return member.fit(replace(trainer, data=data, detail=detail) if is_cut else trainer)


def fit_members(
    problem: Problem, choice: Choice
) -> tuple[LatentModel | Blend, dict[Candidate, dict[str, Any]]]:
    """The blend, and each member's entry in ``chosen_``. If time runs out, the lightest go."""
    trainer, clock = _final_trainer(problem, choice), problem.clock
    models: dict[Candidate, LatentModel] = {}
    for member, weight in choice.weights.items():
        waiting = sum(w for c, w in choice.weights.items() if c not in models | choice.models)
        seconds = clock.left(_FITTED_BY) * weight / (waiting or 1.0)
        if member in choice.models:
            models[member] = choice.models[member]
        elif math.isinf(seconds):
            models[member] = member.fit(trainer)
        elif seconds >= 0 or not models:
            models[member] = _fit_within(member, trainer, seconds)
        else:
            continue
        share = np.interp(len(models), [0, len(choice.weights)], [VALIDATION_ENDS, 1])
        news = f"{len(models)} of {len(choice.weights)}, {in_words(member.describe(trainer.pilot))}"
        clock.report(share, "final fits", news)
    weights = np.array([choice.weights[member] for member in models])
    weights /= weights.sum()
    entries = {
        member: member.describe(trainer.pilot)
        | {"held_out": choice.held_out.get(member, np.nan), "weight": float(weight)}
        for member, weight in zip(models, weights, strict=True)
    }
    join = _one_score if problem.monotone else Blend
    return join(tuple(models.values()), weights), entries


def _first_score(latent: Any) -> Any:
    """A loss by threshold with no deviation gives each threshold a copy of the one score."""
    return replace(latent, coef=latent.coef[:1].copy()) if hasattr(latent, "coef") else latent


def _one_score(members: tuple[Any, ...], weights: Array) -> LatentModel:
    """The blend, taken over scores and thresholds."""
    if isinstance(members[0].head, CurveHead):  # learned links stand alone
        return members[0]
    scores = tuple(_first_score(member.latent) for member in members)
    thresholds = weights @ np.array([np.sort(member.head.thresholds) for member in members])
    head = OrderedHead("logit", thresholds, np.diff(thresholds))
    latent = LatentBlend(scores, weights) if members[1:] else scores[0]
    return LatentModel(latent, head, members[0].projection)
