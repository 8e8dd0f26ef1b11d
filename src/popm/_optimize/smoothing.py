"""How strongly learned links are pulled towards logistic ones: empirical Bayes at those links."""

import math

import numpy as np

from .._backend.native import core, threads
from .._data.rows import Block, Dataset
from .._designs.curves import FallingCurves
from .._typing import Array

# Variances of a log slope to choose among: from bends that no plot would show, to near steps.
_VARIANCES = np.geomspace(1e-3, 10, 41)
# Twice the log Bayes factor that bends need. Logistic links reach it in about 1 sample in 50.
_EVIDENCE = 6.0
# Shares with less scatter than those of this many votes are smoothed as if they had that much.
_MOST_VOTES = 1e4
# Rows whose scores and shares agree to this many decimals are copies.
SAME_DECIMALS = 10


def independent_units(sample: Block, scores: Array, data: Dataset) -> Block:
    """A sample's rows, with `scores` as X, and weights that stand for its own rows alone.

    ``extras["noise"]`` multiplies a row's squared gradient in the variance of their sum. A label of
    weight w is w independent votes. A row of shares is one observation however heavy it is, and
    its copies are part of it.
    """
    weights = sample.full_weights() * (len(sample) / data.rows.extent.rows)
    if data.kind == "labels":
        return Block(scores, sample.target, weights, extras={"noise": weights})
    key = scores + sample.target @ np.sqrt(np.arange(2, len(data.mass) + 2))
    _, first, unit = np.unique(key.round(SAME_DECIMALS), return_index=True, return_inverse=True)
    weights = np.bincount(unit, weights)
    return Block(scores[first], sample.target[first], weights, extras={"noise": weights**2})


def choose_smoothing(
    curves: FallingCurves, information: Array, gradients: Array, units: Block
) -> float:
    """Infinite unless the rows show bends. `gradients` has a column for each of the `units`.

    Along each principal bend, the gradient has variance ``noise + variance * curvature**2``. The
    noise is measured from the rows, since a row of shares may be worth one vote or thousands.
    """
    weights, multipliers = units.full_weights(), units.extras["noise"]
    logistic, bends = curves.directions()
    tied = logistic @ information
    bends -= np.linalg.lstsq(tied @ logistic.T, tied @ bends.T, rcond=None)[0].T @ logistic
    curvature, rotation = np.linalg.eigh(bends @ information @ bends.T)
    bends = rotation.T @ bends
    gradient = bends @ (gradients @ weights)
    noise = ((bends @ core.weighted_gram(gradients.T, multipliers, threads())) * bends).sum(axis=1)
    dispersion = max(noise.sum() / curvature.sum(), multipliers.sum() / weights.sum() / _MOST_VOTES)
    # Where few rows lie, their own scatter can be far too small by chance.
    noise = np.maximum(noise, dispersion * curvature / 2) + 1e-12 * dispersion * curvature[-1]
    total = noise + _VARIANCES[:, None] * curvature**2
    evidence = (gradient**2 * (1 / noise - 1 / total) - np.log(total / noise)).sum(axis=1)
    best = evidence.argmax()
    return float(dispersion / _VARIANCES[best]) if evidence[best] > _EVIDENCE else math.inf
