"""Learns links from a logistic fit: first for its score, then jointly with the score."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.sparse import csc_array

from .._data.rows import Block, Dataset
from .._families.curves import CurveLoss
from .._predictors.heads import OrderedHead
from .._predictors.models import LatentModel
from .._typing import Array
from .designs.curves import CurveDesign, CurvePenalty, FallingCurves
from .objective import Control, Objective, Solution
from .smoothing import choose_smoothing, independent_rows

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
# The first curves are fitted to bins of the score, too narrow for a spline to bend within.
_BINS_AN_INTERVAL = 8
# That takes 4 to 15 Newton steps. A step may multiply a slope by e^2 at most, and they end once the
# next would move a typical cumulative share by under `_NEAR`.
_NEWTON_STEPS, _HALVINGS, _LONGEST_STEP, _NEAR = 30, 10, 2.0, 1e-4

# Whether links with this smoothing should be learned, given a sample of rows and their scores.
Confirm = Callable[[float, Block, Array], bool]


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
    mean = weights @ near / weights.sum()
    reach = _DEVIATIONS * math.sqrt(weights @ (near - mean) ** 2 / weights.sum())
    low, high = max(near.min(), mean - reach), min(near.max(), mean + reach)
    if high - low < _NARROWEST:
        return None
    intervals = min(max(_ALL_INTERVALS // len(thresholds), _FEWEST_INTERVALS), _MOST_INTERVALS)
    return CurveLoss(float(low), float(high - low) / intervals, intervals)


def _binned(block: Block, model: LatentModel, loss: CurveLoss, classes: int) -> tuple[Array, ...]:
    """By bins of the score: each class's weight, and the weighted sum of the scores."""
    scores, weights = model.scores(block.X)[0], block.full_weights()
    count = _BINS_AN_INTERVAL * loss.intervals + 3  # centred on the knots, and one beyond each end
    places = (scores - loss.origin) * (_BINS_AN_INTERVAL / loss.step) + 1.5
    bins = places.clip(0, count - 1).astype(np.intp)
    if block.target.ndim == 1:
        mass = np.bincount(bins * classes + block.target, weights, count * classes)
    else:
        members = csc_array((weights, bins, np.arange(len(block) + 1)), (count, len(block)))
        mass = members @ block.target
    return mass.reshape(count, classes), np.bincount(bins, weights * scores, count)


def _fit_curves(
    loss: CurveLoss, penalty: CurvePenalty, free: Array, mass: Array, score_sums: Array
) -> tuple[Array, Array]:
    """The best curves for binned scores, by Newton's method, and the bins' information there."""
    used = mass.any(axis=1)
    weights = mass[used].sum(axis=1)
    shares, scores = mass[used] / weights[:, None], (score_sums[used] / weights)[None]
    curves, total = penalty.curves, weights.sum()

    def evaluate(free: Array) -> tuple[float, Array, tuple[Array, Array]]:
        expanded = curves.expand(free)
        of_bins = loss.evaluate(shares, weights, scores, expanded[0])
        return *penalty.added(free, expanded, *of_bins), expanded

    is_slope = np.arange(len(free)) % curves.size > 0
    value, gradient, (coefficients, derivatives) = evaluate(free)
    for _ in range(_NEWTON_STEPS):
        information = loss.information(weights, scores, coefficients)
        matrix = penalty.curvature(derivatives, information)
        # Add the second derivative of the exponential where it is positive, and a small ridge
        # for curves whose slopes have gone to 0.
        bend = np.maximum(gradient - penalty.prior @ free, 0) * is_slope
        matrix.flat[:: len(free) + 1] += bend + 1e-12 * total
        step = -dposv(matrix, gradient)[1]
        if -gradient @ step < _NEAR**2 * total:
            break
        step *= min(1, _LONGEST_STEP / abs(step).max())
        for _ in range(_HALVINGS):
            if (trial := evaluate(free + step))[0] < value:
                break
            step /= 2
        else:
            break
        free, (value, gradient, (coefficients, derivatives)) = free + step, trial
    return free, information


def learn_links(
    logistic: Objective,
    start: Solution,
    data: Dataset,
    control: Control,
    smoothing: float | None = None,
    confirm: Confirm | None = None,
) -> LinkFit:
    """Refit `start`, a solution of `logistic` on `data`, together with a curve for each threshold.

    By default the data choose `smoothing`, and keep logistic links unless they show bends and
    `confirm` agrees. A flexible score shows false bends in the rows that it was fitted to.
    """
    unchanged = LinkFit(logistic.model(start), start, math.inf)
    if smoothing == math.inf:
        return unchanged
    head, sample = unchanged.model.head, data.rows.sample(_SAMPLE)
    assert isinstance(head, OrderedHead)
    scores = unchanged.model.scores(sample.X)[0]
    loss = _knots(scores, sample.full_weights(), head.thresholds)
    if loss is None:
        return unchanged
    observed, straight = independent_rows(sample, scores, data), loss.straight(head.thresholds)
    information = loss.information(observed.weights, observed.latent, straight)
    curves = FallingCurves(information.diagonal().reshape(straight.shape) + 1e-300, loss.step)
    if smoothing is None:
        smoothing = choose_smoothing(loss, curves, straight, information, observed)
        if smoothing == math.inf or (confirm and not confirm(smoothing, sample, scores)):
            return unchanged

    bins = data.rows.sum(_binned, unchanged.model, loss, len(data.mass))
    penalty = CurvePenalty.of(curves, smoothing)
    free, information = _fit_curves(loss, penalty, curves.straight(straight), *bins)
    design = CurveDesign(start.design, penalty.anchored(curves.expand(free)[0], information))
    joint = _JointObjective(design, loss, logistic.alpha, data)
    left = replace(control, max_iter=control.max_iter - start.iterations)
    end = joint.solve(left, replace(start, parameters=free))
    end = replace(end, iterations=start.iterations + end.iterations)
    return LinkFit(joint.model(end), end, smoothing)
