"""How strongly learned links are pulled towards logistic ones: chosen by empirical Bayes."""

import math
from typing import NamedTuple

import numpy as np

from .._data.rows import Block, Dataset
from .._families.curves import CurveLoss
from .._typing import Array
from .designs.curves import FallingCurves

# Variances of a log slope to choose among: from bends that no plot would show, to near steps.
_VARIANCES = np.geomspace(1e-3, 10, 41)
# Twice the log Bayes factor that bends need. Logistic links reach it in under 1 sample in 100.
_EVIDENCE = 6.0
# Shares with less scatter than those of this many votes are smoothed as if they had that much.
_MOST_VOTES = 1e4
# Rows whose scores and shares agree to this many decimals are copies.
SAME_DECIMALS = 10


class Observations(NamedTuple):
    """Independent rows. `noise` multiplies each one's squared gradient in the variance of a sum."""

    target: Array
    weights: Array
    latent: Array
    noise: Array


def independent_rows(sample: Block, scores: Array, data: Dataset) -> Observations:
    """A sample's rows, merged so that weights and repeats give the same evidence.

    A label of weight w is w independent votes. A row of shares is one observation however heavy it
    is, and so are its copies. But where rows of one score differ, few votes can agree by chance,
    and the lightest of those rows shows what one observation weighs.
    """
    # A sample's weights stand for all rows, but it holds only its own rows' evidence.
    weights = sample.full_weights() * (len(sample) / data.rows.extent.rows)
    if sample.target.ndim == 1 or np.count_nonzero(sample.target) == len(sample):
        return Observations(sample.target, weights, scores[None], weights)
    key = scores + sample.target @ np.sqrt(np.arange(2, len(data.mass) + 2))
    _, first, unit = np.unique(key.round(SAME_DECIMALS), return_index=True, return_inverse=True)
    merged, scores = np.bincount(unit, weights), scores[first]
    place = np.unique(scores.round(SAME_DECIMALS), return_inverse=True)[1]
    lightest = np.full(len(place), np.inf)
    np.minimum.at(lightest, place, merged)
    return Observations(sample.target[first], merged, scores[None], merged * lightest[place])


def choose_smoothing(
    loss: CurveLoss, curves: FallingCurves, straight: Array, information: Array, rows: Observations
) -> float:
    """Infinite unless the rows show bends. `information` is theirs at the `straight` curves.

    A bend is a change of the curves that no logistic links can match. Along each eigenvector of the
    bends' information, the gradient at the straight curves has variance
    ``noise + variance * curvature**2``. The
    noise is measured from the rows, since a row of shares may be worth one vote or thousands.
    """
    logistic, bends = curves.directions()
    tied = logistic @ information
    bends -= np.linalg.lstsq(tied @ logistic.T, tied @ bends.T, rcond=None)[0].T @ logistic
    curvature, rotation = np.linalg.eigh(bends @ information @ bends.T)
    bends = rotation.T @ bends
    gradient = bends @ loss.evaluate(rows.target, rows.weights, rows.latent, straight)[1]
    scatter = loss.scatter(rows.target, rows.noise, rows.latent, straight)
    noise = ((bends @ scatter) * bends).sum(axis=1)
    least = rows.noise.sum() / rows.weights.sum() / _MOST_VOTES
    dispersion = max(noise.sum() / curvature.sum(), least)
    # Where few rows lie, their own scatter can be far too small by chance.
    noise = np.maximum(noise, dispersion * curvature / 2) + 1e-12 * dispersion * curvature[-1]
    total = noise + _VARIANCES[:, None] * curvature**2
    evidence = (gradient**2 * (1 / noise - 1 / total) - np.log(total / noise)).sum(axis=1)
    best = evidence.argmax()
    return float(dispersion / _VARIANCES[best]) if evidence[best] > _EVIDENCE else math.inf
