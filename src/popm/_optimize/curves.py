"""Learns links from a logistic fit: places the knots, chooses the smoothing, and fits jointly."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._backend.native import core, threads
from .._data.rows import Block, Dataset
from .._designs.curves import CurveDesign, FallingCurves
from .._families.curves import CurveLoss
from .._predictors.heads import OrderedHead
from .._predictors.models import LatentModel
from .._typing import Array
from .objective import Control, Objective, Solution

# The work of choosing the smoothing grows with the cube of the number of thresholds.
MOST_CLASSES = 200
# Rows that place the knots and choose the smoothing. A bend that so many do not show is worth
# well under 1% of the error.
_SAMPLE = 4000
# Intervals between knots: as many as resolve two sharp steps in a curve, but fewer when there are
# many curves, so that all together have about `_ALL_INTERVALS`.
_MOST_INTERVALS, _FEWEST_INTERVALS, _ALL_INTERVALS = 16, 4, 96
# Knots span the scores to this many standard deviations, and to this far past the outer
# thresholds, where a logistic share is 0.0003.
_DEVIATIONS, _PAST_THRESHOLDS = 3.0, 8.0
# Scores that span less than this move no share by more than a quarter of it: there is no curve.
_NARROWEST = 1e-3
# Variances of a log slope to choose among: from bends that no plot would show, to near steps.
_VARIANCES = np.geomspace(1e-3, 10, 41)
# Twice the log Bayes factor that bends need. Logistic links reach it in about 1 sample in 50.
_EVIDENCE = 6.0
# Shares with less scatter than those of this many votes are smoothed as if they had that much.
_MOST_VOTES = 1e4


class LinkFit(NamedTuple):
    """With `smoothing` infinite, `model` and `solution` are the logistic ones."""

    model: LatentModel
    solution: Solution
    smoothing: float


class _JointObjective(Objective):
    """On a `CurveDesign`, whose parameters are not the coefficients that the head takes."""

    def model(self, solution: Solution) -> LatentModel:
        assert isinstance(solution.design, CurveDesign)
        coefficients = solution.design.curves.expand(solution.parameters)[0]
        return super().model(replace(solution, parameters=coefficients))


def _knots(scores: Array, weights: Array, thresholds: Array) -> CurveLoss | None:
    """The loss on evenly spaced knots, or None if the scores hardly vary."""
    near = scores.clip(thresholds[0] - _PAST_THRESHOLDS, thresholds[-1] + _PAST_THRESHOLDS)
    mean = np.average(near, weights=weights)
    spread = _DEVIATIONS * math.sqrt(np.average((near - mean) ** 2, weights=weights))
    low, high = max(near.min(), mean - spread), min(near.max(), mean + spread)
    if high - low < _NARROWEST:
        return None
    intervals = min(max(_ALL_INTERVALS // len(thresholds), _FEWEST_INTERVALS), _MOST_INTERVALS)
    return CurveLoss(float(low), float(high - low) / intervals, intervals)


def _choose_smoothing(
    curves: FallingCurves, information: Array, gradients: Array, weights: Array
) -> float:
    """Empirical Bayes on a quadratic model of the loss at logistic links.

    Along each principal bend, the gradient has variance ``noise + variance * curvature**2``. The
    noise is measured from the rows, since a row of shares may be worth one vote or thousands.
    """
    logistic, bends = curves.directions()
    tied = logistic @ information
    bends -= np.linalg.lstsq(tied @ logistic.T, tied @ bends.T, rcond=None)[0].T @ logistic
    curvature, rotation = np.linalg.eigh(bends @ information @ bends.T)
    bends = rotation.T @ bends
    gradient = bends @ (weights @ gradients)
    noise = ((bends @ core.weighted_gram(gradients, weights, threads())) * bends).sum(axis=1)
    dispersion = max(noise.sum() / curvature.sum(), 1 / _MOST_VOTES)
    # Where few rows lie, their own scatter can be far too small by chance.
    noise = np.maximum(noise, dispersion * curvature / 2) + 1e-12 * dispersion * curvature[-1]
    total = noise + _VARIANCES[:, None] * curvature**2
    evidence = (gradient**2 * (1 / noise - 1 / total) - np.log(total / noise)).sum(axis=1)
    return dispersion / _VARIANCES[evidence.argmax()] if evidence.max() > _EVIDENCE else math.inf


def _own_weights(sample: Block, data: Dataset) -> Array:
    """A sample's weights stand for all rows, but it holds only its own rows' evidence."""
    return sample.full_weights() * (len(sample) / data.rows.extent.rows)


def learn_links(
    logistic: Objective,
    start: Solution,
    data: Dataset,
    control: Control,
    smoothing: float | None = None,
) -> LinkFit:
    """Refit `start`, a solution of `logistic` on `data`, together with a curve for each threshold.

    By default the data choose `smoothing`, and keep logistic links unless they show bends.
    """
    unchanged = LinkFit(logistic.model(start), start, math.inf)
    head, sample = unchanged.model.head, data.rows.sample(_SAMPLE)
    assert isinstance(head, OrderedHead)
    scores, weights = unchanged.model.scores(sample.X), _own_weights(sample, data)
    loss = _knots(scores[0], weights, head.thresholds)
    if loss is None:
        return unchanged
    straight = loss.straight(head.thresholds)
    information = loss.curvature(sample.target, weights, scores, straight.ravel()).inner
    curves = FallingCurves(information.diagonal().reshape(straight.shape) + 1e-300, loss.step)
    if smoothing is None:
        gradients = loss.row_gradients(sample.target, scores, straight.ravel())
        smoothing = _choose_smoothing(curves, information, gradients, weights)
    if smoothing == math.inf:
        return unchanged
    design = CurveDesign(start.design, curves, smoothing)
    joint = _JointObjective(design, loss, logistic.alpha, data)
    end = joint.solve(control, replace(start, parameters=curves.straight(straight)))
    end = replace(end, iterations=start.iterations + end.iterations)
    return LinkFit(joint.model(end), end, smoothing)
