"""Intervals from the profile likelihood."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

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
