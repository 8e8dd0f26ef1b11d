"""Held-out predictions at a large table's real size, where trees overtake kernels.

Each bag of trees holds out other rows. So one run gives both the trees' held-out predictions and
their final model, and the other contenders are tried on the same rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.rows import Block
from ..._data.target import as_shares
from ..._predictors.models import LatentModel
from ..._typing import Array
from ..boosting import bagged_rows
from ..clock import Clock
from ..sample import sample_rows
from ..splits import Split
from ..weighting import information
from .account import in_words
from .candidates import Candidate, TreeCandidate
from .problem import Problem
from .trainer import ROUGH, FinalTrainer, Trainer

# So many held-out rows place a few members' weights well, and a fold needs no more than the second.
_ENOUGH_ROWS, _MOST_ROWS = 4000, 15_000
# Roughly what one bag takes. It only serves to fit the rows and the bags to a time budget.
_SECONDS_A_ROW = 3e-5
# The share of a time budget by which this ends, and the part of a fit's time that it fills.
_VALIDATED_BY, _PROGRESS = 0.8, (0.55, 0.7)


class HeldOut(NamedTuple):
    """Candidates' `shares` for some `rows`, and the final `models` that are already made."""

    shares: dict[Candidate, Array]
    rows: Block
    models: dict[Candidate, LatentModel]


def affordable_rows(clock: Clock) -> float:
    """For one bag, in the time that is left."""
    return clock.left(_VALIDATED_BY) / _SECONDS_A_ROW


def _divided(problem: Problem, split: Split, clock: Clock) -> tuple[Block, Array, Array]:
    """The rows that memory and time allow, and each fold's masks to train and to test on."""
    affordable = max(affordable_rows(clock), len(problem.block))
    rows = sample_rows(
        problem.data, int(min(problem.resources.tree_rows(problem.data), affordable))
    )
    if split.trained is None or split.tested is None:
        rows, tests = bagged_rows(rows, problem.resources.seed)
        rows = replace(rows, extras={"units": np.arange(len(rows)), **rows.extras})
        tests = tests[: max(int(min(affordable / len(rows), len(tests))), 1)]
        return rows, ~tests, tests
    index = rows.full_index()
    rows = replace(rows, X=problem.features(split, rows), extras={"units": index, **rows.extras})
    return rows, split.trained[None, index], split.tested[None, index]


def validate(
    problem: Problem,
    split: Split,
    contenders: list[Candidate],
    pilot: Trainer,
    precision: float | None,
    clock: Clock,
) -> HeldOut:
    """As many `contenders` as time allows. `split` is followed if it is a splitter's."""
    rows, trains, tests = _divided(problem, split, clock)
    data = problem.data.part(rows)
    weights = information(rows, precision)
    block = replace(rows, weights=weights * (rows.full_weights().sum() / weights.sum()))
    folds = int(np.searchsorted(tests.sum(axis=1).cumsum(), _ENOUGH_ROWS)) + 1
    tested = [np.flatnonzero(test)[:: test.sum() // _MOST_ROWS + 1] for test in tests[:folds]]
    control = replace(ROUGH, deadline=clock.deadline(_VALIDATED_BY))
    parts = [replace(block, weights=block.full_weights() * train) for train in trains[:folds]]
    trainers = [FinalTrainer(data.part(part), pilot, 1.0, control) for part in parts]
    shares: dict[Candidate, Array] = {}
    models: dict[Candidate, LatentModel] = {}
    for done, candidate in enumerate(contenders):
        if shares and clock.left(_VALIDATED_BY) < 0:
            break
        if isinstance(candidate, TreeCandidate) and split.trained is None:
            boosted = candidate.boost(trainers[0], block, tests, least_bags=len(tested))
            fits, models[candidate] = boosted.bags, boosted.mean()
        else:  # each on a trainer of its own, so that no design outlives its fit
            fits = [candidate.fit(trainer.on(trainer.data.rows)) for trainer in trainers]
        pairs = zip(fits, tested, strict=False)
        shares[candidate] = np.concatenate([fit.shares(rows.X[test]) for fit, test in pairs])
        share = np.interp(done + 1, [0, len(contenders)], _PROGRESS)
        clock.report(
            share, f"validation on {len(rows):,} rows", in_words(candidate.describe(pilot))
        )
    seen = rows.take(np.concatenate(tested))
    return HeldOut(shares, replace(seen, target=as_shares(seen.target, len(data.mass))), models)
