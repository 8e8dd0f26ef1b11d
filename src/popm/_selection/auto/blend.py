"""Weights for a blend of candidates, from their held-out predictions.

The method is ensemble selection with replacement (Caruana and others, 2004).
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from ..._predictors.heads import between
from ..._typing import Array
from ..scoring import DIGITS, RowLoss
from .candidates import Candidate

# From outputs of shape (candidates, rows, columns) to losses of shape (candidates, rows).
Losses = Callable[[Array], Array]

# Weights come in steps of 1 / `_STEPS` at the finest. A light member can still gain 0.1%.
_STEPS = 12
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


def blend_weights(
    outputs: Array, losses: Losses, weights: Array, most: int, rng: np.random.Generator
) -> Array:
    """One weight a candidate, summing to 1. At most `most` are above 0, or 12 on few rows."""
    if len(weights) >= FEW_ROWS:
        return _select(outputs, losses, weights, _STEPS, most)
    draws = weights * (rng.gamma(_DRAW_SHAPE, size=(_DRAWS, len(weights))) + 1e-12)
    choices = [_select(outputs, losses, draw, _DRAW_MEMBERS, _DRAW_MEMBERS) for draw in draws]
    votes = np.sum(choices, axis=0).round(DIGITS)
    votes[np.argsort(-votes, kind="stable")[_FEW_ROWS_MEMBERS:]] = 0
    return votes / votes.sum()


class Blender(NamedTuple):
    """Blends of up to `most` members. With `monotone`, scores are averaged in place of shares."""

    row_loss: RowLoss
    monotone: bool
    most: int
    seed: int

    def _outputs(self, shares: Array) -> Array:
        if not self.monotone:
            return shares
        return logit(shares.cumsum(axis=-1)[..., :-1].clip(_EDGE, 1 - _EDGE))

    def _losses(self, truth: Array) -> Losses:
        def losses(outputs: Array) -> Array:
            flat = outputs.reshape(-1, outputs.shape[2])
            shares = between("logit", flat) if self.monotone else flat
            tiled = np.tile(truth, (len(outputs), 1))
            return self.row_loss(tiled, shares).reshape(len(outputs), -1)

        return losses

    def row_losses(
        self, blend: Mapping[Candidate, float], held_out: Mapping[Candidate, Array], truth: Array
    ) -> Array:
        mean = sum(weight * self._outputs(held_out[member]) for member, weight in blend.items())
        return self._losses(truth)(np.array([mean]))[0]

    def choose(
        self, held_out: Mapping[Candidate, Array], truth: Array, weights: Array
    ) -> dict[Candidate, float]:
        """Members with their weights, heaviest first."""
        pool = [c for c in held_out if c.is_plain or not self.monotone]
        blends = [{c: 1.0} for c in held_out if c not in pool]
        if pool:
            outputs = self._outputs(np.array([held_out[c] for c in pool]))
            rng = np.random.default_rng(self.seed)
            shares = blend_weights(outputs, self._losses(truth), weights, self.most, rng)
            order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
            blends.insert(0, {pool[at]: float(shares[at]) for at in order})
        return min(blends, key=lambda blend: weights @ self.row_losses(blend, held_out, truth))

    def fair_losses(
        self, held_out: Mapping[Candidate, Array], truth: Array, weights: Array, half: Array
    ) -> Array:
        """Each row's loss under a blend that was chosen on the other `half`."""
        losses = np.empty(len(truth))
        for seen in (half, ~half):
            blend = self.choose(
                {c: p[seen] for c, p in held_out.items()}, truth[seen], weights[seen]
            )
            losses[~seen] = self.row_losses(blend, held_out, truth)[~seen]
        return losses
