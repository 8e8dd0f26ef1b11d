"""Held-out scores of candidates, and walks along their settings. `stages` says what to try."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.sparse import issparse

from ..._data.rows import Block
from ..._typing import Array
from ..scoring import DIGITS, ROW_LOSSES
from ..splits import Split
from .blend import FEW_ROWS, Blender
from .candidates import GAMMA, Candidate, KernelCandidate, PenalisedCandidate, SparseKernelCandidate
from .problem import Problem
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
# Trees may gain tens of percents on kernels with more rows, but hardly this factor.
_FAR_BEHIND = 2.0
# Steps of gamma in one direction: a factor of 27, beyond which a kernel is linear or a spike.
_MOST_GAMMA_STEPS = 3


class Fold:
    """A trainer on one side of a split of `block`, and the other's `X` and numbers of `rows`."""

    def __init__(self, problem: Problem, split: Split, block: Block, most_bases: int = 1) -> None:
        if issparse(block.X) and block.X.nnz and problem.signs is None:
            # A candidate is only settings, so empty columns can go.
            block = replace(block, X=block.X[:, np.unique(block.X.indices)])
        data = problem.data.part(block.take(split.train))
        self.trainer = Trainer(problem, data, most_bases=most_bases)
        self.X, self.rows = block.X[split.test], split.test

    def predict(self, candidate: Candidate) -> Array:
        return candidate.fit(self.trainer).shares(self.X)


class Search:
    """Scores each candidate once, on `folds`, and then calls `scored`.

    `weights` are those of all tuning rows.
    """

    def __init__(
        self,
        problem: Problem,
        folds: list[Fold],
        weights: Array,
        scored: Callable[[Candidate, float], None],
    ) -> None:
        self.problem, self.folds, self._scored = problem, folds, scored
        self.rows = np.concatenate([fold.rows for fold in folds])
        self._truth, self._weights = problem.block.target[self.rows], weights[self.rows]
        self._least_gain = _NOISE / np.sqrt(len(np.unique(self.rows)))
        self.held_out: dict[Candidate, Array] = {}
        self.scores: dict[Candidate, float] = {}
        # Where the walk over widths ended. The lowest score may lie further on, by noise alone.
        self.tuned = KernelCandidate()

    def score(self, candidate: Candidate) -> float:
        if candidate not in self.scores:
            shares = np.concatenate([fold.predict(candidate) for fold in self.folds])
            losses = ROW_LOSSES[self.problem.scoring](self._truth, shares)
            loss = np.average(losses, weights=self._weights)
            self.held_out[candidate], self.scores[candidate] = shares, round(float(loss), DIGITS)
            self._scored(candidate, self.scores[candidate])
        return self.scores[candidate]

    def forget(self, candidate: Candidate) -> None:
        """So that no later stage builds on it."""
        del self.held_out[candidate], self.scores[candidate]

    def gains(self, new: Candidate, old: Candidate, share: float = 0.0) -> bool:
        """Whether `new` beats `old` by more than noise would, and by this share."""
        return self.score(old) * (1 - max(share, self._least_gain)) > self.score(new)

    def lags_far(self, candidate: Candidate) -> bool:
        """Whether it has been scored, and more rows are unlikely to close its gap to the best."""
        return self.scores.get(candidate, 0.0) > _FAR_BEHIND * min(self.scores.values())

    def best(self, candidates: Iterable[_Scored]) -> _Scored:
        return min(candidates, key=self.score)

    def best_kernel(self) -> KernelCandidate:
        return self.best([c for c in self.scores if isinstance(c, KernelCandidate)])

    def pool(self) -> dict[Candidate, Array]:
        """What a blend is chosen from. On many rows, each form's best penalty is enough."""
        pool = sorted(self.scores, key=self.score)
        if len(self.rows) >= FEW_ROWS:
            pool = list({_without_alpha(c): c for c in reversed(pool)}.values())
        return {candidate: self.held_out[candidate] for candidate in pool}

    def contenders(self) -> list[Candidate]:
        """The members of the best blend so far."""
        return list(Blender(self.problem, self.pool(), self._truth, self._weights).choose())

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


def _without_alpha(candidate: Candidate) -> Candidate:
    return replace(candidate, alpha=1.0) if isinstance(candidate, PenalisedCandidate) else candidate


def penalised(candidate: _Any, steps: float) -> _Any:
    """With alpha so many steps higher, and exactly on the grid, so that no fit is made twice."""
    step = round(2 * math.log10(candidate.alpha) + steps)
    return replace(candidate, alpha=10 ** (min(max(step, _ALPHA_STEPS[0]), _ALPHA_STEPS[-1]) / 2))


def narrowed(candidate: _Kernel, steps: int) -> _Kernel:
    """With gamma so many steps higher. A shorter range goes with a heavier penalty."""
    step = round(math.log(candidate.gamma / GAMMA, _GAMMA_RATIO)) + steps
    return penalised(replace(candidate, gamma=GAMMA * _GAMMA_RATIO**step), steps)
