"""The automatic choice: screen candidates on a few splits, then validate the best on all."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..._data.rows import Block
from ..._typing import Array
from ..clock import Clock
from ..scoring import ROW_LOSSES
from ..splits import Split
from ..weighting import Precisions, precision_in_use, precisions
from .account import in_words
from .blend import FEW_ROWS, Blender
from .candidates import Candidate, LinearCandidate, PenalisedCandidate
from .problem import Problem
from .search import Fold, OutOfTime, Search
from .stages import STAGES, Task

# Held-out rows that screening wants. Candidates are compared on the same rows, so these tell
# apart losses that differ by about 0.3%.
_SCREENING_ROWS = 1900
# Members of a blend. Each costs a fit on all rows, so very many rows get fewer.
_MEMBERS, _MEMBERS_OF_MANY_ROWS, _MANY_ROWS = 5, 2, 100_000
# The shares of a time budget by which screening and validation end. Final fits get the rest.
_SCREENED_BY, _VALIDATED_BY = 0.45, 0.6
# Features are encoded anew for each split, unless the table is so large that the tuning rows
# hardly inform one another's effects, or that would take this share of a time budget.
_ENCODED_ROWS, _ENCODING_SHARE = 100_000, 0.1
# The share of a whole fit's time that has passed when validation starts, and when it ends.
_VALIDATION_STARTS, VALIDATION_ENDS = 0.55, 0.7
# A quick first fit, and about how many candidates a search scores.
_PILOT, _CANDIDATES = LinearCandidate(alpha=10.0), 40
# For rows too few to validate on.
UNTUNED = LinearCandidate(loss="likelihood", alpha=0.01)


@dataclass(frozen=True)
class Choice:
    """A blend's members with their weights, heaviest first, and held-out figures if any."""

    weights: dict[Candidate, float]
    held_out: dict[Candidate, float]
    loss: float = math.nan
    precision: float | None = None
    scatter: tuple[float, ...] | None = None


def _without_alpha(candidate: Candidate) -> Candidate:
    return replace(candidate, alpha=1.0) if isinstance(candidate, PenalisedCandidate) else candidate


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
        rows = problem.data.rows.extent.rows
        most = _MEMBERS if rows <= _MANY_ROWS else _MEMBERS_OF_MANY_ROWS
        self._blender = Blender(ROW_LOSSES[scoring], monotone, most, problem.resources.seed)
        self._encode_anew = rows <= _ENCODED_ROWS and clock.left(_ENCODING_SHARE) > 0
        self._truth = problem.block.target
        # In reported losses, rows count as `score` counts them, unless each vote is to count.
        self._fixed_precision = precision_in_use(problem.data, weighting, None)
        self._weights = problem.weighted(self._fixed_precision).full_weights()

    def _screening_splits(self) -> int:
        """As many as give enough held-out rows, memory and time allowing."""
        problem, clock = self._problem, self._clock
        tested = np.cumsum([len(split.test) for split in self._splits])
        count = min(int(np.searchsorted(tested, _SCREENING_ROWS)) + 1, problem.designs_in_budget())
        if count > 1 and math.isfinite(clock.budget):
            start = clock.elapsed
            problem.fold(self._splits[0], problem.block.X, None).predict(_PILOT)
            each = _CANDIDATES * max(clock.elapsed - start, 1e-9)
            count = min(count, int(clock.left(_SCREENED_BY) / each))
        return max(count, 1)

    def run(self) -> Choice:
        screening = self._splits[: self._screening_splits()]
        features = [self._problem.features(split, self._encode_anew) for split in screening]

        def folds(precision: float | None) -> list[Fold]:
            kept = self._problem.kept_designs(len(screening))
            pairs = zip(screening, features, strict=True)
            return [self._problem.fold(split, X, precision, kept) for split, X in pairs]

        precision = self._fixed_precision
        if precision is None and precision_in_use(self._problem.data, self._weighting, 1.0):
            precision = self._first_precision(folds(None))
        # A proper score has the same optimum under the fit's weights, and is less noisy.
        proper = self._scoring != "maec"
        weights = self._problem.weighted(precision).full_weights() if proper else self._weights
        search = self._screen(folds(precision), weights)
        held_out, rows = self._validate(search, precision)
        return self._choose(held_out, rows, weights[rows], search)

    def _precisions(self, predicted: Array, rows: Array) -> Precisions:
        if self._truth.ndim == 1:
            return None, None
        totals = {k: v[rows] for k, v in self._problem.block.extras.items() if k == "totals"}
        seen = Block(predicted, self._truth[rows], self._weights[rows], extras=totals)
        return precisions(predicted, seen)

    def _first_precision(self, folds: list[Fold]) -> float | None:
        """From a linear model. Its misfit counts as scatter, which errs towards equal weights."""
        predicted = np.concatenate([fold.predict(_PILOT) for fold in folds])
        return self._precisions(predicted, np.concatenate([fold.rows for fold in folds]))[0]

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
            if self._clock.left(_SCREENED_BY) < 0:
                raise OutOfTime

        search = Search(folds, self._truth, weights, self._blender.row_loss, scored)
        task = Task(
            rows=len(block),
            features=block.X.shape[1],
            classes=block.target.shape[1],
            sparse=self._problem.sparse,
            outliers=self._problem.has_outliers(),
            exact_kernel=self._problem.data.rows.extent.rows <= trainer.resources.exact_rows,
            monotone=self._blender.monotone,
            loss="maec" if self._scoring == "maec" else "log",
            contenders=self._contenders,
        )
        with suppress(OutOfTime):
            for stage in STAGES:
                stage.run(search, task)
        return search

    def _validate(
        self, search: Search, precision: float | None
    ) -> tuple[dict[Candidate, Array], Array]:
        """The contenders' predictions on as many splits as time allows, and their rows."""
        rest = self._splits[len(search.folds) :]
        if not rest:
            return self._pool(search), search.rows
        parts = {candidate: [search.held_out[candidate]] for candidate in self._contenders(search)}
        rows = [search.rows]
        search.folds.clear()  # their designs are done with
        with suppress(OutOfTime):
            for done, split in enumerate(rest):
                share = np.interp(done, [0, len(rest)], [_VALIDATION_STARTS, VALIDATION_ENDS])
                news = f"split {len(self._splits) - len(rest) + done + 1} of {len(self._splits)}"
                self._clock.report(share, "validation", news)
                self._check_time()
                X = self._problem.features(split, self._encode_anew)
                fold = self._problem.fold(split, X, precision, self._problem.kept_designs(1))
                for candidate, predictions in parts.items():
                    self._check_time()
                    predictions.append(fold.predict(candidate))
                rows.append(split.test)
        held_out = {c: np.concatenate(predictions[: len(rows)]) for c, predictions in parts.items()}
        return held_out, np.concatenate(rows)

    def _check_time(self) -> None:
        if self._clock.left(_VALIDATED_BY) < 0:
            raise OutOfTime

    def _choose(
        self, held_out: dict[Candidate, Array], rows: Array, weights: Array, search: Search
    ) -> Choice:
        truth, blender = self._truth[rows], self._blender
        blend = blender.choose(held_out, truth, weights)

        def mean(losses: Array) -> float:
            return float(np.average(losses, weights=self._weights[rows]))

        def loss_of(members: dict[Candidate, float]) -> float:
            return mean(blender.row_losses(members, held_out, truth))

        loss = loss_of(blend)
        half = np.unique(self._problem.block.extras["units"][rows], return_inverse=True)[1] % 2 == 0
        if not half.all():
            loss = max(loss, mean(blender.fair_losses(held_out, truth, weights, half)))
        if all(member.loss != "maec" for member in blend):
            shares = np.average([held_out[c] for c in blend], axis=0, weights=[*blend.values()])
            found = self._precisions(shares, rows)
        else:  # s is about scatter around the mean, which a fit by MAEC does not aim at
            means = search.best(c for c in search.scores if c.loss != "maec")
            found = self._precisions(search.held_out[means], search.rows)
        return Choice(blend, {member: loss_of({member: 1.0}) for member in blend}, loss, *found)
