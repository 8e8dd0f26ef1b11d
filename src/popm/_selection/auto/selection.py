"""The automatic choice: screen candidates on a few splits, then validate the best on more."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._data.rows import Block
from ..._data.target import as_shares
from ..._predictors.models import LatentModel
from ..._typing import Array, Table
from ..boosting import bagged_rows
from ..sample import local_block, sample_rows
from ..splits import Split, count_units, make_splits
from ..weighting import Precisions, information, precision_in_use, precisions, weighted_at
from .blend import Blender
from .candidates import Candidate, KernelCandidate, LinearCandidate, TreeCandidate, in_words
from .problem import MANY_LANDMARKS, WIDE, Problem
from .search import Fold, Search
from .stages import stages_for
from .trainer import ROUGH, Trainer

# With fewer units there is nothing to validate on, and with up to the second number each is a fold.
_FEWEST_UNITS, _LEAVE_ONE_OUT = 4, 10
# Five folds waste fewer rows and three take less time. From here on, time matters more.
_MANY_UNITS = 600
# Held-out rows that screening wants. Candidates are compared on the same rows, so these tell
# apart losses that differ by about 0.3%.
_SCREENING_ROWS = 1900
# So many held-out rows place a few members' weights well, and a fold needs no more than the second.
_ENOUGH_ROWS, _MOST_ROWS = 4000, 15_000
# Designs that a fold keeps, memory allowing. Later stages come back to about so many.
_KEPT_DESIGNS = 8
# The kernels that may contend on a large table, where each fit is dear.
_LARGE_KERNELS = 2
# The shares of a time budget by which screening and validation end: on all rows, and on a sample.
_PHASES, _SAMPLE_PHASES = (0.45, 0.6), (0.3, 0.8)
# Features are encoded anew for each split, unless that would take this share of a time budget.
_ENCODING_SHARE = 0.1
# Roughly what one bag of trees takes. It only serves to fit the rows and bags to a time budget.
_SECONDS_A_ROW = 3e-5
# The share of a whole fit's time that has passed when validation starts, and when it ends.
_VALIDATION_STARTS, VALIDATION_ENDS = 0.55, 0.7
# A quick first fit, and about how many candidates a search scores.
_PILOT, _CANDIDATES = LinearCandidate(alpha=10.0), 40

# Candidates' held-out shares, and the rows that they are of.
HeldOut = tuple[dict[Candidate, Array], Block]


@dataclass(frozen=True)
class Choice:
    """A blend's members with their weights, heaviest first; held-out figures; finished models."""

    weights: dict[Candidate, float]
    held_out: dict[Candidate, float]
    loss: float = math.nan
    precisions: Precisions = None, None
    models: dict[Candidate, LatentModel] = field(default_factory=dict)


def choose(problem: Problem, cv: Any, X: Table) -> Choice:
    """A splitter in `cv` is shown X. Rows too few to validate on get an untuned linear model."""
    block, units = problem.block, count_units(problem.block)
    if cv is None and units < _FEWEST_UNITS and "groups" not in block.extras:
        return Choice({LinearCandidate(alpha=0.01): 1.0}, {})
    folds = units if units <= _LEAVE_ONE_OUT else 3 if units > _MANY_UNITS else 5
    splits = make_splits(cv, problem.data, block, problem.seed, folds, X)
    return _Selection(problem, sorted(splits, key=lambda split: -len(split.train))).run()


class _OutOfTime(Exception):
    pass


class _Selection:
    """One run of the search."""

    def __init__(self, problem: Problem, splits: list[Split]) -> None:
        self._problem, self._splits, self._clock = problem, splits, problem.clock
        self._screened_by, self._validated_by = _SAMPLE_PHASES if problem.is_sample else _PHASES
        # In a sample, rows hardly inform one another's effects. Across a splitter's sides they may.
        matters = not problem.is_sample or splits[0].trained is not None
        self._encode_anew = matters and self._clock.left(_ENCODING_SHARE) > 0
        # In reported losses, rows count as `score` counts them, unless each vote is to count.
        self._fixed_precision = precision_in_use(problem.data, problem.weighting, None)
        self._precision = self._fixed_precision  # which the fits weigh rows by
        self._models: dict[Candidate, LatentModel] = {}
        rows = len(problem.block)
        size = 8 * rows * (min(rows, MANY_LANDMARKS) + min(problem.width, 5 * WIDE))
        size = max(size, 4 * rows**2) if problem.sparse else size
        self._designs = max(int(problem.budget / 2 / size), 1)  # rough ones, in half the memory

    def run(self) -> Choice:
        problem, screening = self._problem, self._splits[: self._screening_splits()]
        features = {at: self._features(split) for at, split in enumerate(screening)}
        if self._precision is None and precision_in_use(problem.data, problem.weighting, 1.0):
            # A linear model's misfit counts as scatter, which errs towards equal weights.
            predicted = [self._fold(screening[at], X).predict(_PILOT) for at, X in features.items()]
            rows = problem.block.take(np.concatenate([split.test for split in screening]))
            self._precision = self._precisions(np.concatenate(predicted), rows)[0]
        folds = [self._fold(screening[at], X, len(screening)) for at, X in features.items()]
        search = self._screen(folds)
        affordable = self._clock.left(self._validated_by) / _SECONDS_A_ROW
        trees = TreeCandidate(single=problem.monotone)
        if problem.is_sample and affordable > len(problem.block) and not search.lags_far(trees):
            return self._blend(*self._validate_at_real_size(search, trees, affordable), search)
        return self._blend(*self._validate(search), search)

    def _features(self, split: Split) -> Array:
        block = self._problem.block
        return self._problem.features(split, block) if self._encode_anew else block.X

    def _fold(self, split: Split, X: Array, folds: int = 1) -> Fold:
        """One of so many `folds` that are held at once."""
        rows = self._problem.data.part(replace(self._problem.block, X=X))
        block = local_block(weighted_at(rows, self._precision))
        return Fold(self._problem, split, block, min(self._designs // folds, _KEPT_DESIGNS))

    def _precisions(self, predicted: Array, rows: Block) -> Precisions:
        weights = information(rows, self._fixed_precision)
        return precisions(predicted, replace(rows, weights=weights))

    def _screened_precisions(self, search: Search) -> Precisions:
        """s is about scatter around the mean, which a fit by MAEC does not aim at."""
        means = search.best(c for c in search.scores if c.loss != "maec")
        return self._precisions(search.held_out[means], self._problem.block.take(search.rows))

    def _weights(self, rows: Block) -> Array:
        """A proper score has the same optimum under the fit's weights, and is less noisy."""
        is_proper = self._problem.scoring != "maec"
        return information(rows, self._precision if is_proper else self._fixed_precision)

    def _check_time(self, share: float) -> None:
        if self._clock.left(share) < 0:
            raise _OutOfTime

    def _screening_splits(self) -> int:
        """As many as give enough held-out rows, memory and time allowing."""
        tested, clock = np.cumsum([len(split.test) for split in self._splits]), self._clock
        count = min(int(np.searchsorted(tested, _SCREENING_ROWS)) + 1, self._designs)
        if count > 1 and math.isfinite(clock.budget):
            start = clock.elapsed
            self._fold(self._splits[0], self._problem.block.X).predict(_PILOT)
            each = _CANDIDATES * max(clock.elapsed - start, 1e-9)
            count = min(count, int(clock.left(self._screened_by) / each))
        return max(count, 1)

    def _screen(self, folds: list[Fold]) -> Search:
        def scored(candidate: Candidate, score: float) -> None:
            if self._clock.verbose:
                words = in_words(candidate.describe(folds[0].trainer))
                done = _VALIDATION_STARTS * [*stages].index(name) / len(stages)
                self._clock.report(done, name, f"held-out loss {score:.5f} for {words}")
            self._check_time(self._screened_by)

        search = Search(self._problem, folds, self._weights(self._problem.block), scored)
        stages = stages_for(self._problem)
        with suppress(_OutOfTime):
            for name in stages:
                stages[name](search, self._problem)
        return search

    def _report_validation(self, done: int, total: int, news: str) -> None:
        share = np.interp(done, [0, total], [_VALIDATION_STARTS, VALIDATION_ENDS])
        self._clock.report(share, "validation", news)

    def _validate(self, search: Search) -> HeldOut:
        """The contenders' predictions on as many further splits as time allows."""
        screened, block = len(search.folds), self._problem.block
        if screened == len(self._splits):
            return search.pool(), block.take(search.rows)
        # A blend mostly lowers variance, of which fits on a large table have little.
        contenders = search.contenders()[: 1 if self._problem.is_large else None]
        parts = {candidate: [search.held_out[candidate]] for candidate in contenders}
        rows = [search.rows]
        search.folds.clear()  # their designs are done with
        with suppress(_OutOfTime):
            for at, split in enumerate(self._splits[screened:], screened + 1):
                self._report_validation(at, len(self._splits), f"split {at} of {len(self._splits)}")
                self._check_time(self._validated_by)
                fold = self._fold(split, self._features(split))
                for candidate, predictions in parts.items():
                    self._check_time(self._validated_by)
                    predictions.append(fold.predict(candidate))
                rows.append(split.test)
        shares = {c: np.concatenate(predictions[: len(rows)]) for c, predictions in parts.items()}
        return shares, block.take(np.concatenate(rows))

    def _real_folds(self, affordable: float) -> tuple[Block, Array, Array]:
        """The rows that memory and time allow, and each fold's masks to train and to test on."""
        problem, split = self._problem, self._splits[0]
        rows = sample_rows(problem.data, int(min(problem.tree_rows, affordable)))
        if split.trained is None or split.tested is None:
            rows, tests = bagged_rows(rows, problem.seed)
            tests = tests[: max(int(min(affordable / len(rows), len(tests))), 1)]
            trains = ~tests
        else:
            trains, tests = (
                side[None, rows.full_index()] for side in (split.trained, split.tested)
            )
            rows = replace(rows, X=problem.features(split, rows))
        return replace(rows, extras={"units": np.arange(len(rows)), **rows.extras}), trains, tests

    def _validate_at_real_size(
        self, search: Search, trees: TreeCandidate, affordable: float
    ) -> HeldOut:
        """As many contenders as time allows, on up to `affordable` rows, where trees may lead.

        Each bag of trees holds out other rows. So one run gives both the trees' held-out
        predictions and their final model, and the other contenders are tried on the same rows.
        """
        problem = self._problem
        linear = search.best(c for c in search.scores if isinstance(c, LinearCandidate))
        others: list[Candidate] = [c for c in search.contenders() if isinstance(c, KernelCandidate)]
        if problem.is_large:
            others = [*others[:_LARGE_KERNELS], replace(trees, fine=True)]
        precision = self._precision
        if precision is not None and self._fixed_precision is None:
            precision = self._screened_precisions(search)[0] or None
        pilot = search.folds[0].trainer
        pilot.bases.clear()
        search.folds.clear()  # their designs are done with

        rows, trains, tests = self._real_folds(affordable)
        weights = information(rows, precision)
        weights = weights * (rows.full_weights().sum() / weights.sum())
        folds = int(np.searchsorted(tests.sum(axis=1).cumsum(), _ENOUGH_ROWS)) + 1
        tested = [np.flatnonzero(test)[:: test.sum() // _MOST_ROWS + 1] for test in tests[:folds]]
        control = replace(ROUGH, deadline=self._clock.deadline(self._validated_by))
        parts = [problem.data.part(replace(rows, weights=weights * own)) for own in trains[:folds]]
        shares: dict[Candidate, Array] = {}
        for candidate in [linear, trees, *others]:
            if shares and self._clock.left(self._validated_by) < 0:
                break
            # Each fit has a trainer of its own, so that no design outlives it.
            trainers = (Trainer(problem, part, pilot, control) for part in parts)
            if isinstance(candidate, TreeCandidate) and self._splits[0].trained is None:
                block = replace(rows, weights=weights)
                boosted = candidate.boost(next(trainers), block, tests, least_bags=len(tested))
                fits, self._models[candidate] = boosted.bags, boosted.mean()
            else:
                fits = [candidate.fit(trainer) for trainer in trainers]
            pairs = zip(fits, tested, strict=False)
            shares[candidate] = np.concatenate([fit.shares(rows.X[test]) for fit, test in pairs])
            news = f"{in_words(candidate.describe(pilot))}, on {len(rows):,} rows"
            self._report_validation(len(shares), len(others) + 2, news)
        seen = rows.take(np.concatenate(tested))
        return shares, replace(seen, target=as_shares(seen.target, problem.classes))

    def _blend(self, shares: dict[Candidate, Array], rows: Block, search: Search) -> Choice:
        blender = Blender(self._problem, shares, rows.target, self._weights(rows))
        blend = blender.choose()
        # Runs of trees get equal weights, since held-out rows judge only one bag of each.
        if total := sum(blend.get(run, 0.0) for run in self._models):
            blend |= dict.fromkeys(self._models, total / len(self._models))
        blend = dict(sorted(blend.items(), key=lambda member: -member[1]))

        def mean(losses: Array) -> float:
            return float(np.average(losses, weights=information(rows, self._fixed_precision)))

        loss = mean(blender.row_losses(blend))
        half = np.unique(rows.extras["units"], return_inverse=True)[1] % 2 == 0
        if not half.all():
            loss = max(loss, mean(blender.fair_losses(half)))
        if all(member.loss != "maec" for member in blend):
            blended = np.average([shares[c] for c in blend], axis=0, weights=[*blend.values()])
            found = self._precisions(blended, rows)
        else:
            found = self._screened_precisions(search)
        alone = {member: mean(blender.row_losses({member: 1.0})) for member in blend}
        return Choice(blend, alone, loss, found, self._models)
