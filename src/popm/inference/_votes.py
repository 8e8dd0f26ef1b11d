"""Numbers of votes, and the scatter that they add to a row's shares."""

import numpy as np
from scipy.special import betaincinv, betaln

from .._data.frames import require_in_memory
from .._data.tables import as_floats
from .._data.target import check_lengths
from .._families.precision import effective_votes
from .._typing import Array, Table

# Stands in for an infinite precision, at which a Dirichlet has no density.
MOST_PRECISION = 1e12
# Quantiles are summed exactly up to this many votes, with a precision whose logs do not cancel.
_EXACT_VOTES, _EXACT_PRECISION = 100, 1e8
_MOST_VOTES = 2.0**53  # beyond this, floats are not whole numbers


def read_votes(votes: Table, rows: int) -> Array:
    """One number of votes a row, from a column or from one number for all. It may be infinite."""
    require_in_memory(votes=votes)
    values = as_floats(votes, "votes", "pass one number a row")[0].astype(np.float64)
    if values.ndim > 1:
        raise ValueError(f"votes must be one number a row, but has shape {values.shape}")
    values = np.full(rows, values) if values.ndim == 0 else values
    check_lengths(rows, len(values), "votes")
    bad = ~(values >= 1) | (values != np.floor(values))
    if bad.any():
        raise ValueError(
            f"votes has {values[bad.argmax()]:g} in row {bad.argmax()}; pass whole numbers from 1, "
            "or np.inf for shares with no noise of voting"
        )
    return np.where(values > _MOST_VOTES, np.inf, values)


def beta_quantile(mean: Array, precision: Array | float, probability: float) -> Array:
    """A quantile of Beta(s * mean, s * (1 - mean)). A mean of 0 or 1 is certain."""
    inside = (mean > 1e-200) & (mean < 1)
    strength = np.broadcast_to(precision, mean.shape)[inside]
    quantile = mean.copy()
    quantile[inside] = betaincinv(
        strength * mean[inside], strength * (1 - mean[inside]), probability
    )
    return quantile


def share_interval(
    mean: Array, precision: float, votes: Array, level: float
) -> tuple[Array, Array]:
    """Ends that hold a beta-binomial share of each row's `votes` with at least this chance."""
    tails = (1 - level) / 2, (1 + level) / 2
    lower, upper = np.empty_like(mean), np.empty_like(mean)
    few = votes <= _EXACT_VOTES
    for ends, tail, outwards in zip((lower, upper), tails, (np.floor, np.ceil), strict=True):
        ends[few] = _exact_quantile(mean[few], precision, votes[few, None], tail)
        # The beta with the same mean and variance, widened to whole votes.
        many = votes[~few, None]
        smooth = beta_quantile(mean[~few], effective_votes(many, precision) - 1, tail)
        steps = np.minimum(many, _MOST_VOTES)
        ends[~few] = np.where(many == np.inf, smooth, outwards(smooth * steps) / steps)
    return lower, upper


def _exact_quantile(mean: Array, precision: float, votes: Array, probability: float) -> Array:
    """Adds up the chances of 0, 1, ... votes in a class, each found from the one before."""
    precision = min(precision, _EXACT_PRECISION)
    a, b = (np.maximum(precision * share, 1e-200) for share in (mean, 1 - mean))
    log_chance = betaln(a, b + votes) - betaln(a, b)
    running, quantile = np.zeros_like(mean), np.zeros_like(mean)
    for count in range(int(votes.max(initial=0))):
        running += np.exp(np.minimum(log_chance, 0))
        quantile += (running < probability) & (count < votes)
        left = np.maximum(votes - count, 1)
        log_chance += np.log(left * (a + count) / (count + 1)) - np.log(b + (left - 1))
    return quantile / votes


def draw_votes(shares: Array, votes: Array, rng: np.random.Generator) -> Array:
    """The shares seen when each row's votes are cast. Infinitely many show the true shares."""
    finite, seen = np.isfinite(votes), shares.copy()
    seen[finite] = (
        rng.multinomial(votes[finite].astype(np.int64), shares[finite]) / votes[finite, None]
    )
    return seen
