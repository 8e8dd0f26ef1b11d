"""Held-out scores of candidates, and walks along their settings. `stages` says what to try."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ..._typing import Array
from ..scoring import DIGITS, RowLoss
from .candidates import GAMMA, Candidate, KernelCandidate, PenalisedCandidate, SparseKernelCandidate
from .trainer import Trainer

_Any = TypeVar("_Any", bound=PenalisedCandidate)
_Scored = TypeVar("_Scored", bound=Candidate)
_Kernel = TypeVar("_Kernel", KernelCandidate, SparseKernelCandidate)

# Near its least, held-out loss changes by under 1% over a step: half a decade of alpha, or this
# factor of gamma.
_GAMMA_RATIO = 3.0
# Half decades beyond which a fit is shaped by rounding, or is constant.
_ALPHA_STEPS = range(-12, 11)
# A step must gain this share of the score, over the root of the rows. Less is within the noise.
_NOISE = 0.1
# Steps of gamma in one direction: a factor of 27, beyond which a kernel is linear or a spike.
_MOST_GAMMA_STEPS = 3


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Fold:
    """A trainer on one side of a split, and the rows of the other: their X, and their numbers."""

    trainer: Trainer
    X: Array
    rows: Array

    def predict(self, candidate: Candidate) -> Array:
        return candidate.fit(self.trainer).shares(self.X)


class Search:
    """Scores each candidate once, on `folds`. `truth` and `weights` are of all tuning rows.

    `scored` is called after each new candidate, and may raise `OutOfTime`.
    """

    def __init__(
        self,
        folds: list[Fold],
        truth: Array,
        weights: Array,
        row_loss: RowLoss,
        scored: Callable[[Candidate, float], None],
    ) -> None:
        self.folds, self._row_loss, self._scored = folds, row_loss, scored
        self.rows = np.concatenate([fold.rows for fold in folds])
        self.truth, self.weights = truth[self.rows], weights[self.rows]
        self._least_gain = _NOISE / np.sqrt(len(np.unique(self.rows)))
        self.held_out: dict[Candidate, Array] = {}
        self.scores: dict[Candidate, float] = {}
        # Where the walk over widths ended. The lowest score may lie further on, by noise alone.
        self.tuned = KernelCandidate()

    def score(self, candidate: Candidate) -> float:
        if candidate not in self.scores:
            shares = np.concatenate([fold.predict(candidate) for fold in self.folds])
            loss = np.average(self._row_loss(self.truth, shares), weights=self.weights)
            self.held_out[candidate], self.scores[candidate] = shares, round(float(loss), DIGITS)
            self._scored(candidate, self.scores[candidate])
        return self.scores[candidate]

    def forget(self, candidate: Candidate) -> None:
        """So that no later stage builds on it."""
        del self.held_out[candidate], self.scores[candidate]

    def gains(self, new: Candidate, old: Candidate, share: float = 0.0) -> bool:
        """Whether `new` beats `old` by more than noise would, and by this share."""
        return self.score(old) * (1 - max(share, self._least_gain)) > self.score(new)

    def best(self, candidates: Iterable[_Scored]) -> _Scored:
        return min(candidates, key=self.score)

    def best_kernel(self) -> KernelCandidate:
        return self.best([c for c in self.scores if isinstance(c, KernelCandidate)])

    def _walk(self, start: _Any, step: Callable[[_Any, int], _Any], most: int) -> _Any:
        """Step down, or failing that up, for as long as it gains."""
        for direction in (-1, 1):
            best = start
            for _ in range(most):
                self.score(best)
                if not self.gains(further := step(best, direction), best):
                    break
                best = further
            if best != start:
                return best
        return start

    def scan_alpha(self, candidate: _Any, alphas: Iterable[float]) -> _Any:
        """For when nothing is known: scores can be flat for decades, where a walk would stop."""
        return self.tune_alpha(self.best(replace(candidate, alpha=alpha) for alpha in alphas))

    def tune_alpha(self, candidate: _Any) -> _Any:
        return self._walk(candidate, penalised, len(_ALPHA_STEPS))

    def tune_gamma(self, candidate: _Kernel) -> _Kernel:
        def step(at: _Kernel, by: int) -> _Kernel:
            return self.tune_alpha(narrowed(at, by))

        return self._walk(self.tune_alpha(candidate), step, _MOST_GAMMA_STEPS)


def penalised(candidate: _Any, steps: float) -> _Any:
    """With alpha so many steps higher, and exactly on the grid, so that no fit is made twice."""
    step = round(2 * math.log10(candidate.alpha) + steps)
    return replace(candidate, alpha=10 ** (min(max(step, _ALPHA_STEPS[0]), _ALPHA_STEPS[-1]) / 2))


def narrowed(candidate: _Kernel, steps: int) -> _Kernel:
    """With gamma so many steps higher. A shorter range goes with a heavier penalty."""
    step = round(math.log(candidate.gamma / GAMMA, _GAMMA_RATIO)) + steps
    return penalised(replace(candidate, gamma=GAMMA * _GAMMA_RATIO**step), steps)
