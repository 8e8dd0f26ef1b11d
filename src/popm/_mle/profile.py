"""Intervals from the profile likelihood."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from .fit import Fit

# Each try goes twice as far, so a side is open if the likelihood is still high 2**12 errors away.
_DOUBLINGS = 12


def profile_bounds(
    deviance: Callable[[float], float],
    estimate: float,
    se: float,
    level: float,
    limits: tuple[float, float] = (-np.inf, np.inf),
) -> tuple[float, float]:
    """Where `deviance`, twice the fall of the profile from its top, reaches its quantile.

    `se` is only the size of the first step. A side that never gets there ends at its limit.
    """
    quantile = float(ndtri((1 + level) / 2))
    seen = {estimate: -quantile}

    def excess(value: float) -> float:
        # The root of the deviance is nearly straight, so a few steps find where it crosses.
        if value not in seen:
            seen[value] = min(max(deviance(value), 0.0) ** 0.5, 1e3) - quantile
        return seen[value]

    def bound(direction: int, limit: float) -> float:
        inner = estimate
        for doubling in range(_DOUBLINGS):
            outer = float(np.clip(estimate + direction * quantile * se * 2**doubling, *limits))
            if excess(outer) >= 0:
                return float(brentq(excess, inner, outer, xtol=1e-6 * se))
            inner = outer
        return limit

    return bound(-1, limits[0]), bound(1, limits[1])


def profile_interval(
    fit: Fit, index: int, level: float, limits: tuple[float, float] = (-np.inf, np.inf)
) -> tuple[float, float]:
    """Of one parameter. Errors that are not from the model rescale the deviance."""
    errors, bread, _ = fit.uncertainty
    model, likelihood, top = fit.model, fit.likelihood, fit.point
    held = np.arange(len(top)) == index
    se, infinite, inflation = float(np.sqrt(bread[index, index])), fit.infinite[index], 1.0
    if errors.kind != "model" and se != 0:
        widening = fit.quantile(level) / ndtri((1 + level) / 2)
        inflation = np.nan if infinite else errors.matrix[index, index] / se**2 * widening**2
    elif errors.doubts is not None and not infinite:
        # With few groups the deviance's quantile grows by about the root of what Wald's does.
        inflation = float(fit.quantile(level, 1.0 * held) / ndtri((1 + level) / 2))
    if not np.isfinite(se * inflation):
        return np.nan, np.nan
    # The others follow along their regression on this one, which leaves each refit little to do.
    follow, step = held, se * inflation**0.5
    if index >= model.size:  # near its boundary, a nuisance parameter's error can be any size
        step = step if 0 < step < 1 else 1.0
    elif not infinite:
        follow = bread[index] / bread[index, index]

    def deviance(value: float) -> float:
        if infinite and (value - top[index]) * top[index] > 0:
            return 0.0  # further along the way that it ran off
        for direction in (follow, held):
            start = top + (value - top[index]) * direction
            start[index] = value
            if np.isfinite(likelihood.evaluate(model, start)[0]):
                fall = likelihood.maximise(model, start, held).loss - fit.optimum.loss
                return 2 * fall / inflation
        return np.inf

    return profile_bounds(deviance, float(top[index]), step, level, limits)
