"""The automatic choice: screen candidates on a few splits, then validate the best on all."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ..._data.rows import Block
from ..._predictors.models import LatentModel
from ..._typing import Array
from ..clock import Clock
from ..scoring import ROW_LOSSES
from ..splits import Split
from ..weighting import Precisions, information, precision_in_use, precisions
from .account import in_words
from .blend import FEW_ROWS, Blender
from .candidates import Candidate, LinearCandidate, PenalisedCandidate, TreeCandidate
from .problem import Problem
from .search import Fold, OutOfTime, Search
from .stages import Task, stages_for
from .validation import HeldOut, affordable_rows, validate

# Held-out rows that screening wants. Candidates are compared on the same rows, so these tell
# apart losses that differ by about 0.3%.
_SCREENING_ROWS = 1900
# Members of a blend, and the kernels that may contend on a large table, where each fit is dear.
_MEMBERS, _LARGE_KERNELS, _LARGE = 5, 2, 20_000
# The shares of a time budget by which screening and validation end. Final fits get the rest.
# Before a validation at the real size, screening gets the last of these.
_SCREENED_BY, _VALIDATED_BY, _SAMPLE_SCREENED_BY = 0.45, 0.6, 0.3
# Features are encoded anew for each split, unless that would take this share of a time budget.
_ENCODING_SHARE = 0.1
# The share of a whole fit's time that has passed when validation starts, and when it ends.
_VALIDATION_STARTS, VALIDATION_ENDS = 0.55, 0.7
# A quick first fit, and about how many candidates a search scores.
_PILOT, _CANDIDATES = LinearCandidate(alpha=10.0), 40
# For rows too few to validate on.
UNTUNED = LinearCandidate(loss="likelihood", alpha=0.01)


@dataclass(frozen=True)
class Choice:
    """A blend's members with their weights, heaviest first; held-out figures; finished models."""

    weights: dict[Candidate, float]
    held_out: dict[Candidate, float]
    loss: float = math.nan
    precision: float | None = None
    scatter: tuple[float, ...] | None = None
    models: dict[Candidate, LatentModel] = field(default_factory=dict)


def _without_alpha(candidate: Candidate) -> Candidate:
    return replace(candidate, alpha=1.0) if isinstance(candidate, PenalisedCandidate) else candidate


def _shared_among(trees: list[Candidate], blend: dict[Candidate, float]) -> dict[Candidate, float]:
    """Runs of trees get equal weights, since held-out rows judge only one bag of each."""
    if total := sum(blend.get(run, 0.0) for run in trees):
        blend = blend | dict.fromkeys(trees, total / len(trees))
    return dict(sorted(blend.items(), key=lambda member: -member[1]))


class Selection:
    """One run of the search."""

    def __init__(
        self,
        problem: Problem,
        splits: list[Split],
        scoring: str,
        monotone: bool,
        weighting: str,
        clock: Clock,
    ) -> None:
        self._problem, self._splits, self._clock = problem, splits, clock
        self._scoring, self._weighting = scoring, weighting
        self._blender = Blender(ROW_LOSSES[scoring], monotone, _MEMBERS, problem.resources.seed)
        self._is_sample = not (problem.is_whole or problem.sparse)
        self._is_large = self._is_sample and problem.data.rows.extent.rows > _LARGE
        self._screened_by = _SAMPLE_SCREENED_BY if self._is_sample else _SCREENED_BY
        # In a sample, rows hardly inform one another's effects. Across a splitter's sides they may.
        matters = not self._is_sample or splits[0].trained is not None
        self._encode_anew = matters and clock.left(_ENCODING_SHARE) > 0
        # In reported losses, rows count as `score` counts them, unless each vote is to count.
        self._fixed_precision = precision_in_use(problem.data, weighting, None)

    def _features(self, split: Split) -> Array:
        block = self._problem.block
        return self._problem.features(split, block) if self._encode_anew else block.X

    def _weights(self, rows: Block, precision: float | None) -> Array:
        """A proper score has the same optimum under the fit's weights, and is less noisy."""
        return information(rows, self._fixed_precision if self._scoring == "maec" else precision)

    def _screening_splits(self) -> int:
        """As many as give enough held-out rows, memory and time allowing."""
        problem, clock = self._problem, self._clock
        tested = np.cumsum([len(split.test) for split in self._splits])
        count = min(int(np.searchsorted(tested, _SCREENING_ROWS)) + 1, problem.designs_in_budget())
        if count > 1 and math.isfinite(clock.budget):
            start = clock.elapsed
            problem.fold(self._splits[0], problem.block.X, None).predict(_PILOT)
            each = _CANDIDATES * max(clock.elapsed - start, 1e-9)
            count = min(count, int(clock.left(self._screened_by) / each))
        return max(count, 1)

    def run(self) -> Choice:
        screening = self._splits[: self._screening_splits()]
        features = [self._features(split) for split in screening]

        def folds(precision: float | None) -> list[Fold]:
            kept = self._problem.kept_designs(len(screening))
            pairs = zip(screening, features, strict=True)
            return [self._problem.fold(split, X, precision, kept) for split, X in pairs]

        precision = self._fixed_precision
        if precision is None and precision_in_use(self._problem.data, self._weighting, 1.0):
            precision = self._first_precision(folds(None))
        search = self._screen(folds(precision), self._weights(self._problem.block, precision))
        if self._is_sample and affordable_rows(self._clock) > len(self._problem.block):
            held_out = self._validate_at_real_size(search, precision)
        else:
            held_out = self._validate(search, precision)
        return self._choose(held_out, self._weights(held_out.rows, precision), search)

    def _precisions(self, predicted: Array, rows: Block) -> Precisions:
        return precisions(
            predicted, replace(rows, weights=information(rows, self._fixed_precision))
        )

    def _first_precision(self, folds: list[Fold]) -> float | None:
        """From a linear model. Its misfit counts as scatter, which errs towards equal weights."""
        predicted = np.concatenate([fold.predict(_PILOT) for fold in folds])
        rows = np.concatenate([fold.rows for fold in folds])
        return self._precisions(predicted, self._problem.block.take(rows))[0]

    def _screened_precisions(self, search: Search) -> Precisions:
        """s is about scatter around the mean, which a fit by MAEC does not aim at."""
        means = search.best(c for c in search.scores if c.loss != "maec")
        return self._precisions(search.held_out[means], self._problem.block.take(search.rows))

    def _pool(self, search: Search) -> dict[Candidate, Array]:
        """What a blend is chosen from. On many rows, each form's best penalty is enough."""
        pool = sorted(search.scores, key=search.score)
        if len(search.rows) >= FEW_ROWS:
            pool = list({_without_alpha(c): c for c in reversed(pool)}.values())
        return {candidate: search.held_out[candidate] for candidate in pool}

    def _contenders(self, search: Search) -> list[Candidate]:
        return list(self._blender.choose(self._pool(search), search.truth, search.weights))

    def _screen(self, folds: list[Fold], weights: Array) -> Search:
        block, trainer = self._problem.block, folds[0].trainer

        def scored(candidate: Candidate, score: float) -> None:
            if self._clock.verbose:
                news = f"held-out loss {score:.5f} for {in_words(candidate.describe(trainer))}"
                self._clock.report(stage.done, stage.name, news)
            if self._clock.left(self._screened_by) < 0:
                raise OutOfTime

        search = Search(folds, block.target, weights, self._blender.row_loss, scored)
        task = Task(
            rows=len(block),
            features=block.X.shape[1],
            classes=block.target.shape[1],
            sparse=self._problem.sparse,
            outliers=self._problem.has_outliers(),
            exact_kernel=self._problem.data.rows.extent.rows <= trainer.resources.exact_rows,
            monotone=self._blender.monotone,
            constrained=trainer.resources.signs is not None,
            trees_come_later=self._is_sample,
            large=self._is_large,
            loss="maec" if self._scoring == "maec" else "log",
            contenders=self._contenders,
        )
        with suppress(OutOfTime):
            for stage in stages_for(task):
                stage.run(search, task)
        return search

    def _validate_at_real_size(self, search: Search, precision: float | None) -> HeldOut:
        linear = search.best(c for c in search.scores if isinstance(c, LinearCandidate))
        kernels = [c for c in self._contenders(search) if not isinstance(c, LinearCandidate)]
        trees = TreeCandidate(single=self._blender.monotone)
        contenders = [linear, trees, *kernels]
        if self._is_large:
            contenders = [linear, trees, *kernels[:_LARGE_KERNELS], replace(trees, fine=True)]
        if precision is not None and self._fixed_precision is None:
            precision = self._screened_precisions(search)[0] or None
        pilot = search.folds[0].trainer
        pilot = pilot.on(pilot.data.rows)
        search.folds.clear()  # their designs are done with
        return validate(self._problem, self._splits[0], contenders, pilot, precision, self._clock)

    def _validate(self, search: Search, precision: float | None) -> HeldOut:
        """The contenders' predictions on as many splits as time allows."""
        rest, block = self._splits[len(search.folds) :], self._problem.block
        if not rest:
            return HeldOut(self._pool(search), block.take(search.rows), {})
        parts = {candidate: [search.held_out[candidate]] for candidate in self._contenders(search)}
        rows = [search.rows]
        search.folds.clear()  # their designs are done with
        with suppress(OutOfTime):
            for done, split in enumerate(rest):
                share = np.interp(done, [0, len(rest)], [_VALIDATION_STARTS, VALIDATION_ENDS])
                news = f"split {len(self._splits) - len(rest) + done + 1} of {len(self._splits)}"
                self._clock.report(share, "validation", news)
                self._check_time()
                X = self._features(split)
                fold = self._problem.fold(split, X, precision, self._problem.kept_designs(1))
                for candidate, predictions in parts.items():
                    self._check_time()
                    predictions.append(fold.predict(candidate))
                rows.append(split.test)
        held_out = {c: np.concatenate(predictions[: len(rows)]) for c, predictions in parts.items()}
        return HeldOut(held_out, block.take(np.concatenate(rows)), {})

    def _check_time(self) -> None:
        if self._clock.left(_VALIDATED_BY) < 0:
            raise OutOfTime

    def _choose(self, validated: HeldOut, weights: Array, search: Search) -> Choice:
        (held_out, rows, models), blender = validated, self._blender
        truth = rows.target
        blend = _shared_among(list(models), blender.choose(held_out, truth, weights))

        def mean(losses: Array) -> float:
            return float(np.average(losses, weights=information(rows, self._fixed_precision)))

        def loss_of(members: dict[Candidate, float]) -> float:
            return mean(blender.row_losses(members, held_out, truth))

        loss = loss_of(blend)
        half = np.unique(rows.extras["units"], return_inverse=True)[1] % 2 == 0
        if not half.all():
            loss = max(loss, mean(blender.fair_losses(held_out, truth, weights, half)))
        if all(member.loss != "maec" for member in blend):
            shares = np.average([held_out[c] for c in blend], axis=0, weights=[*blend.values()])
            found = self._precisions(shares, rows)
        else:
            found = self._screened_precisions(search)
        alone = {member: loss_of({member: 1.0}) for member in blend}
        return Choice(blend, alone, loss, *found, models)
