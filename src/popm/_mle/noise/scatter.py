"""How rows scatter around predicted mean shares, whatever model predicted them.

Latent noise moves a row's cumulative logits, which are recentred so that its mean shares stay. The
row is Dirichlet around the result.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ..._families.dirichlet import Dirichlet
from ..._families.family import totals_of
from ..._families.latent_noise import LatentNoise, weigh
from ..._families.links import quantile
from ..._families.precision import effective_votes, estimate_precision
from ..._typing import Array
from ..information import DenseInformation
from ..solver import climb

# These many rows give each source to about 2%.
MOST_ROWS = 20_000
# An estimator's fit spends time on this many votes, of which a row's first ten tell the most.
_KEPT_VOTES, _TELLING = 10_000, 10
# Every class keeps this much room, so that a vote in it is not impossible.
_LEAST_SHARE = 1e-13
# Beyond these, nearly every row is a single label.
_MOST_SD, _LEAST_PRECISION = 6.0, 1e-3
# The distance left to the maximum, in standard errors. An estimate this near 0 is 0.
_TOLERANCE = 0.2


class Scatter(NamedTuple):
    """Sigma and s, and the standard errors of sigma squared and of 1 / (1 + s)."""

    sd: float
    precision: float
    variance_se: float = 0.0
    correlation_se: float = 0.0

    def out_of_sample(self, means: Array, votes: Array | None, share: float) -> "Scatter":
        """For new rows, if these were fitted with `share` of a parameter each, all on the score.

        A fit takes that share of a row's latent variance out of its errors, and puts as much into
        its predictions. `means` are of the logit's scale, and `votes` is None for shares.
        """
        precision = min(self.precision, 1e12)
        information = precision + 1 if votes is None else effective_votes(votes, precision)
        of_one_vote = (1 - (means**3).sum(axis=1)) / 3  # Whitehead (1993)
        variance = self.sd**2 + 1 / np.mean(information * of_one_vote)
        return self._replace(sd=math.sqrt(self.sd**2 + 2 * variance * share / max(1 - share, 0.1)))

    def widened(self) -> tuple[float, float]:
        """Sigma and s with their errors added in quadrature.

        Scatter that is too small for the rows to show is then still allowed for. The model's own
        error is such, and is all that there is where votes are independent.
        """
        correlation = math.hypot(1 / (1 + self.precision), self.correlation_se)
        precision = 1 / correlation - 1 if correlation else math.inf
        sd = math.hypot(self.sd**2, self.variance_se) ** 0.5
        return min(sd, _MOST_SD), max(precision, _LEAST_PRECISION)


def evenly(rows: int, most: int) -> Array:
    """The places of at most `most` rows. An irrational step keeps clear of a design's period."""
    if rows <= most:
        return np.arange(rows)
    return np.unique((np.arange(most) * (5**0.5 - 1) / 2 % 1 * rows).astype(np.intp))


def link_width(link: str) -> float:
    """Its interquartile range, over the logit's."""
    quartiles = np.array([0.25, 0.75])
    return float(np.ptp(quantile(link, quartiles, 1 - quartiles))) / (2 * math.log(3))


def cumulative_logits(means: Array) -> Array:
    means = np.maximum(means, _LEAST_SHARE)
    return np.log(means[:, :-1].cumsum(axis=1) / means[:, :0:-1].cumsum(axis=1)[:, ::-1])


def recentred(logits: Array, sd: float) -> tuple[Array, Array]:
    """The cuts whose shares average to those of `logits`, and their derivatives by `sd`."""
    if not sd:
        return logits, np.zeros_like(logits)
    # They are found the other way round, on a grid of cuts, and for negative ones by symmetry.
    size, signs = abs(sd), np.sign(logits)
    z = np.linspace(-7, 7 + size, 24 * math.ceil(size) + 8)
    cuts = np.sinh(np.linspace(0, math.asinh(12 + sd**2), 300))
    above, weights = expit(size * z - cuts[:, None]), np.exp(-(z**2) / 2)
    mean, density = above @ weights / weights.sum(), above * (1 - above)
    grid = np.log1p(-mean) - np.log(mean)
    moves, slopes = cuts - grid, density @ (z * weights) / (density @ weights) * np.sign(sd)
    moves, slopes = (signs * np.interp(abs(logits), grid, each) for each in (moves, slopes))
    return logits + moves, slopes


def estimate_scatter(
    means: Array, target: Array, counts: bool, weights: Array | None = None
) -> Scatter:
    """By maximum likelihood, from counts or shares and their predicted means."""
    totals = totals_of(target)
    if weights is not None:  # they may repeat rows, but each row was seen
        weights = weights / min(weights.mean(), 1.0)
    zero_below = max(float(target[target > 0].min()) / 2, math.ulp(0.0))
    inner = Dirichlet("logit", counts, zero_below)
    family, logits = LatentNoise("logit", inner), cumulative_logits(means)
    votes = totals.clip(1) if counts else None
    precision = estimate_precision(target / totals[:, None], means, weights, votes)
    if not counts and precision > math.exp(inner.infinite) / 10:
        return Scatter(0.0, math.inf)

    def at(point: Array, order: int) -> tuple[float, Array, Array]:
        cuts, slopes = recentred(logits, np.clip(point[0], -_MOST_SD, _MOST_SD))
        value, gradient, hessian = weigh(family.derivatives(cuts, point, target, order), weights)
        chain = np.zeros((*gradient.shape, 2))
        chain[:, :-2, 0], chain[:, -2:] = slopes, np.eye(2)
        is_allowed = abs(point[0]) <= _MOST_SD and point[1] >= math.log(_LEAST_PRECISION)
        chained = chain.reshape(-1, 2).T
        curvature = -chained @ (hessian @ chain).reshape(-1, 2) if order > 1 else chained
        return -value.sum() if is_allowed else math.inf, -chained @ gradient.ravel(), curvature

    # The search starts with half of the scatter from each source.
    precision = np.clip(precision, 0.1, 10 * totals.max() if counts else math.inf)
    point = climb(
        lambda point: at(point, 1)[:2],
        lambda point: DenseInformation(at(point, 2)[2]),
        np.array([(3 / (1 + precision)) ** 0.5, math.log(1 + 2 * precision)]),
        tolerance=_TOLERANCE,
        max_iter=50,
    ).point
    sd, precision = abs(float(point[0])), math.exp(point[1])
    found = with_errors(family, recentred(logits, sd)[0], sd, precision, target, weights)
    if sd**2 < _TOLERANCE * found.variance_se:
        found = found._replace(sd=0.0)
    if 1 / (1 + precision) < _TOLERANCE * found.correlation_se:
        found = found._replace(precision=math.inf)
    return found


def kept_scatter(
    means: Array, shares: Array, totals: Array | None, weights: Array, share: float = 0.0
) -> tuple[float, ...] | None:
    """The widened sigma and s that an estimator keeps, from some of its predictions."""
    votes = np.full(len(shares), _TELLING) if totals is None else totals
    rows = np.flatnonzero((votes > 1) & (weights > 0))
    if not len(rows):
        return None
    rows = rows[evenly(len(rows), int(_KEPT_VOTES / votes[rows].clip(max=_TELLING).mean()))]
    target = shares[rows] if totals is None else shares[rows] * totals[rows, None]
    weights = weights[rows] / weights[rows].mean()
    found = estimate_scatter(means[rows], target, totals is not None, weights)
    return found.out_of_sample(
        means[rows], None if totals is None else totals[rows], share
    ).widened()


def with_errors(
    family: LatentNoise,
    cuts: Array,
    sd: float,
    precision: float,
    target: Array,
    weights: Array | None,
    units: Any = 1.0,
) -> Scatter:
    """The errors come from the squares of the rows' scores, which hold on a boundary too."""
    counts = isinstance(family.inner, Dirichlet) and family.inner.counts
    near, s = max(sd, 1e-5), min(precision, 1e4 * totals_of(target).max() if counts else 1e10)
    scores = family.derivatives(cuts, np.array([near, math.log(s)]), target, 1, units)[1][:, -2:]
    squares = (scores * [1 / (2 * near), (1 + s) ** 2 / s]) ** 2
    information = squares.sum(axis=0) if weights is None else weights @ squares
    return Scatter(sd, precision, *(np.maximum(information, 1.0) ** -0.5).tolist())
