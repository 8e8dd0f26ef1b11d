"""The precision s of the paper's equations 10 and 13: a row's shares are Dirichlet(s * p)."""

import math

import numpy as np
from scipy.optimize import brentq

from .._typing import Array


def effective_votes(totals: Array, precision: Array | float) -> Array:
    """How many independent votes hold as much information as `totals` votes from one row."""
    correlation = 1 / (1 + precision)  # of two votes in one row
    return 1 / (correlation + (1 - correlation) / totals)


def estimate_precision(
    observed: Array,
    predicted: Array,
    weights: Array | None = None,
    totals: Array | None = None,
    inflation: float = 1.0,
) -> float:
    """s from 0 to infinity, by moments of the squared errors, so shares of exactly 0 do no harm.

    With `totals`, the shares are fractions of that many votes, whose own noise is allowed for.
    Each row counts by what it tells about s, as in Williams's method for binomial data.
    `inflation` scales errors that are too small for having been fitted.
    """
    errors = inflation * np.square(observed - predicted).sum(axis=1)
    widest = (predicted * (1 - predicted)).sum(axis=1)
    weights = np.ones(len(errors)) if weights is None else weights
    if totals is None:
        error, most = float(weights @ errors), float(weights @ widest)
        return max(most / error - 1, 0.0) if error else math.inf
    inverse = 1 / totals

    def excess(correlation: float) -> float:
        variance = correlation + (1 - correlation) * inverse
        return float(weights * (1 - inverse) / variance**2 @ (errors - widest * variance))

    if excess(1.0) >= 0:
        return 0.0
    # The largest root: near 0 the few largest totals rule the sum, and their sign is luck.
    above = 1.0
    while above > 1e-3 * inverse.min():  # below this, no row's weight changes by a thousandth
        if excess(above / 2) > 0:
            return 1 / brentq(excess, above / 2, above, xtol=1e-300, rtol=1e-12) - 1
        above /= 2
    return math.inf


def draw_dirichlet(means: Array, precision: float, rng: np.random.Generator) -> Array:
    """One draw a row, made in logs: gamma variates of small shape underflow, leaving 0 / 0."""
    means = np.ascontiguousarray(means.T)
    scale = min(precision, 1.0)  # keeps the largest log finite at any precision
    # Gamma(a) is Gamma(a + 1) * exp(-Exponential / a).
    with np.errstate(all="ignore"):
        drop = rng.standard_exponential(means.shape) / (means * (precision / scale))
        logs = scale * np.log(rng.standard_gamma(precision * means + 1)) - drop
        logs[means == 0] = -np.inf
        draws = np.exp((logs - logs.max(axis=0)) / scale)
    return (draws / draws.sum(axis=0)).T
