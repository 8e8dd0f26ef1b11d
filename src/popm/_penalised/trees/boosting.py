"""Gradient boosting (Friedman 2001) of every threshold's logit at once, in bags."""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
from scipy.special import logit

from ..._backend.memory import require_memory
from ..._backend.native import core, threads
from ..._data.rows import Block
from ..._predictors.heads import SortedHead
from ..._predictors.latent import Binning, TreeLatent
from ..._predictors.models import LatentModel
from ..._typing import Array
from .binning import learn_binning

# Rounds between looks at the held-out loss. Long tables take fewer, so that Ctrl-C is heard.
_STRIDE, _VALUES_IN_STRIDE = 10, 5 * 10**7
# Boosting stops when the loss has not fallen by this share in so many whole steps, or more rounds.
_PROGRESS, _PATIENCE, _LEAST_PATIENCE = 2e-4, 2.0, 20
# From here on the best trees are deep, with a light ridge.
_MANY_ROWS = 20_000
# The sign of a feature that trees must not use.
_UNUSED = 2
# With no row held out there are too few rows to overfit in this many rounds.
_BLIND_ROUNDS = 100

# Takes the rounds so far and their held-out loss, and says whether to stop now.
Watch = Callable[[int, float], bool | None]


class Growth(NamedTuple):
    """How trees grow. `for_table` gives the defaults."""

    rate: float
    rounds: int  # at most
    leaves: int  # at most
    features: int  # that each tree may split on
    rows: float  # the share that choose a tree's splits; all set its leaves
    ridge: float  # on a leaf's common shift, in rows
    deviation: float  # how freely a threshold leaves that shift; 0 gives one latent score

    @classmethod
    def for_table(cls, rows: int, features: int, single: bool) -> "Growth":
        sampled = min(rows, max(rows / 2, 32), 160 * math.sqrt(rows))
        return cls(
            rate=min(max(0.05 * (rows / 2000) ** (1 / 3), 0.05), 0.25),
            rounds=1000,
            leaves=min(max(round(math.sqrt(rows) / 2), 8), 256),
            features=4 * math.ceil(math.sqrt(features + 3) / 2.5 + 0.5),
            rows=sampled / rows,
            ridge=min(sampled / 10, 50 if rows < _MANY_ROWS else 25),
            deviation=0.0 if single else 0.3,
        )


class Boosted(NamedTuple):
    """Each bag's model after the best number of `rounds`, and their mean held-out `loss` then."""

    bags: list[LatentModel]
    rounds: int
    loss: float

    def mean(self) -> LatentModel:
        """One model, whose logits are the mean of the bags'."""
        trees = [cast(TreeLatent, bag.latent) for bag in self.bags]
        grown = ((each.sizes, each.splits, each.leaves / len(trees)) for each in trees)
        joined = TreeLatent(trees[0].binning, *map(np.concatenate, zip(*grown, strict=True)))
        thresholds = np.mean([cast(SortedHead, bag.head).thresholds for bag in self.bags], axis=0)
        return LatentModel(joined, SortedHead(thresholds))


def shares_above(target: Array, classes: int) -> Array:
    """For each row of ranks or shares, the share above each threshold."""
    if target.ndim == 1:
        return (target[:, None] > np.arange(classes - 1)).astype(np.float32)
    return np.ascontiguousarray(target[:, :0:-1].cumsum(axis=1, dtype=np.float32)[:, ::-1])


def boost(
    block: Block,
    classes: int,
    held_out: Array,
    growth: Growth,
    seed: int,
    signs: Array | None = None,
    watch: Watch | None = None,
    mixed: Array | None = None,
) -> Boosted:
    """A bag for each row of the mask `held_out`. They stop together, by the held-out rows' loss.

    That is the ranked probability score. `signs` has 1 for each feature that predictions must rise
    with, -1 for each that they must fall with, and 0 for the others.

    `mixed` marks the features that are made from several columns. Trees can lean on those too much,
    so with it every second bag goes without them, and without linear scores.
    """
    (rows, width), bags = block.X.shape, len(held_out)
    size = rows * (width + 8 * classes + bags * (4 * classes + 32))
    require_memory(size, "boosting", "use fewer rows or classes")
    weights = block.full_weights()
    weights = (weights / weights[weights > 0].mean()).astype(np.float32)
    above = shares_above(block.target, classes)
    counted = weights * ~held_out.all(axis=0)
    start = np.einsum("i,ik->k", counted, above, dtype=np.float64) / counted.sum(dtype=np.float64)
    signs = np.zeros(width, np.int8) if signs is None else signs
    is_plain = (np.arange(bags) % 2 == 1) & (mixed is not None)
    binning = learn_binning(block.X, above, weights, signs == 0, ~held_out[~is_plain])
    # A bag uses only the scores that were learned without its held-out rows.
    is_own = np.eye(bags, dtype=bool)[:, ~is_plain]
    is_own = np.repeat(is_own, binning.terms.shape[1] // is_own.shape[1], axis=1)
    of_columns = np.where(is_plain[:, None] & (False if mixed is None else mixed), _UNUSED, signs)
    booster = core.Booster(
        block.X,
        binning,
        above,
        weights,
        np.hstack([of_columns, np.where(is_own, 0, _UNUSED)]).astype(np.int8),
        np.where(weights > 0, held_out, np.uint8(2)),
        logit(start.clip(1e-9, 1 - 1e-9)),
        growth,
        seed,
        threads(),
    )
    held_weight = float(weights.astype(np.float64) @ held_out.sum(axis=0))
    most = growth.rounds if held_weight else min(growth.rounds, _BLIND_ROUNDS)
    stride = min(max(_VALUES_IN_STRIDE // above.size, 1), _STRIDE)
    patience = math.ceil(max(_PATIENCE / growth.rate, _LEAST_PATIENCE) / stride)
    steps: list[list[tuple[float, Array, Array, Array, Array]]] = []
    losses: list[float] = []
    for done in range(0, most, stride):
        steps.append(booster.grow(min(stride, most - done), threads()))
        losses.append(sum(bag[0] for bag in steps[-1]) / held_weight if held_weight else math.nan)
        earlier = min(losses[:-patience], default=math.inf)
        is_told = watch is not None and watch(min(done + stride, most), losses[-1])
        if is_told or min(losses) > (1 - _PROGRESS) * earlier:
            break
    kept = int(np.argmin(losses)) + 1 if held_weight else len(steps)
    models = [_model(binning, bag) for bag in zip(*steps[:kept], strict=True)]
    return Boosted(models, min(kept * stride, most), losses[kept - 1])


def _model(binning: Binning, steps: tuple[tuple, ...]) -> LatentModel:
    _, intercepts, *grown = zip(*steps, strict=True)
    sizes, splits, values = map(np.concatenate, grown)
    trees = TreeLatent(binning, sizes, splits.reshape(-1, 3), values.reshape(sum(sizes + 1), -1))
    return LatentModel(trees, SortedHead(-intercepts[-1]))
