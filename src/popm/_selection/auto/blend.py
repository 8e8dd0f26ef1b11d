"""Weights for a blend of candidates, from their held-out predictions.

The method is ensemble selection with replacement (Caruana and others, 2004).
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from scipy.special import logit

from ..._predictors.heads import between
from ..._typing import Array
from ..scoring import DIGITS, ROW_LOSSES
from .candidates import Candidate
from .problem import Problem

# From outputs of shape (candidates, rows, columns) to losses of shape (candidates, rows).
Losses = Callable[[Array], Array]

# Weights come in steps of 1 / `_STEPS` at the finest. A light member can still gain 0.1%.
_STEPS, _MEMBERS = 12, 5
# A further member costs time and size, so it must gain this share of the score.
_MEMBER_COST = 2e-4
# Below this many rows the winner is largely luck, so the choice is averaged over reweightings.
FEW_ROWS = 300
# Those reweightings: how many, how uneven (a bootstrap's is 1), and the members of each and of all.
_DRAWS, _DRAW_SHAPE, _DRAW_MEMBERS, _FEW_ROWS_MEMBERS = 30, 0.3, 3, 12
# Keeps the logit of a cumulative share finite.
_EDGE = 1e-15


def _select(outputs: Array, losses: Losses, weights: Array, steps: int, most: int) -> Array:
    """Add whichever candidate helps most, with repeats, and keep the best stage."""
    counts, total = np.zeros(len(outputs)), np.zeros(outputs.shape[1:])
    best, best_score = counts, np.inf
    for step in range(1, steps + 1):
        open_to = np.flatnonzero(counts if np.count_nonzero(counts) == most else counts >= 0)
        scores = (losses((total + outputs[open_to]) / step) @ weights / weights.sum()).round(DIGITS)
        pick = open_to[scores.argmin()]
        counts[pick] += 1
        total += outputs[pick]
        grown = np.count_nonzero(counts) > np.count_nonzero(best)
        if scores.min() < best_score * (1 - grown * _MEMBER_COST):
            best, best_score = counts / step, scores.min()
    return best


def blend_weights(outputs: Array, losses: Losses, weights: Array, seed: int) -> Array:
    """One weight a candidate, summing to 1."""
    if len(weights) >= FEW_ROWS:
        return _select(outputs, losses, weights, _STEPS, _MEMBERS)
    rng = np.random.default_rng(seed)
    draws = weights * (rng.gamma(_DRAW_SHAPE, size=(_DRAWS, len(weights))) + 1e-12)
    choices = [_select(outputs, losses, draw, _DRAW_MEMBERS, _DRAW_MEMBERS) for draw in draws]
    votes = np.sum(choices, axis=0).round(DIGITS)
    votes[np.argsort(-votes, kind="stable")[_FEW_ROWS_MEMBERS:]] = 0
    return votes / votes.sum()


class Blender:
    """Blends of candidates, from their held-out `shares` of rows with this `truth` and `weights`.

    For a monotone problem, scores are averaged in place of shares.
    """

    def __init__(
        self, problem: Problem, shares: Mapping[Candidate, Array], truth: Array, weights: Array
    ) -> None:
        self._problem, self._truth, self._weights = problem, truth, weights
        self._outputs = {
            candidate: logit(own.cumsum(axis=1)[:, :-1].clip(_EDGE, 1 - _EDGE))
            if problem.monotone
            else own
            for candidate, own in shares.items()
        }

    def _losses(self, truth: Array, outputs: Array) -> Array:
        flat = outputs.reshape(-1, outputs.shape[2])
        shares = between("logit", flat) if self._problem.monotone else flat
        losses = ROW_LOSSES[self._problem.scoring](np.tile(truth, (len(outputs), 1)), shares)
        return losses.reshape(len(outputs), -1)

    def row_losses(self, blend: Mapping[Candidate, float]) -> Array:
        mean = sum(weight * self._outputs[member] for member, weight in blend.items())
        return self._losses(self._truth, np.array([mean]))[0]

    def choose(self, rows: Array | slice = slice(None)) -> dict[Candidate, float]:
        """The best blend on these rows: members with their weights, heaviest first."""
        pool = [c for c in self._outputs if c.is_plain or not self._problem.monotone]
        blends, weights = [{c: 1.0} for c in self._outputs if c not in pool], self._weights[rows]
        if pool:
            outputs = np.array([self._outputs[c][rows] for c in pool])
            losses = partial(self._losses, self._truth[rows])
            shares = blend_weights(outputs, losses, weights, self._problem.seed)
            order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
            blends.insert(0, {pool[at]: float(shares[at]) for at in order})
        return min(blends, key=lambda blend: weights @ self.row_losses(blend)[rows])

    def fair_losses(self, half: Array) -> Array:
        """Each row's loss under a blend that was chosen on the other `half`."""
        return np.where(
            half, self.row_losses(self.choose(~half)), self.row_losses(self.choose(half))
        )
