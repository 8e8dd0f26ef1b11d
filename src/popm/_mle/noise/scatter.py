"""How rows scatter around predicted mean shares, whatever model predicted them.

Latent noise moves a row's cumulative logits, which are recentred so that its mean shares stay. The
row is Dirichlet around the result.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ..._families.dirichlet import Dirichlet
from ..._families.family import totals_of
from ..._families.latent_noise import LatentNoise
from ..._families.precision import effective_votes, estimate_precision
from ..._typing import Array
from ..information import DenseInformation
from ..solver import climb

# These many rows give each source to about 2%. An estimator keeps fewer, which give it to 4%.
_MOST_ROWS, _KEPT_ROWS = 20_000, 5000
# Every class keeps this much room, so that a vote in it is not impossible.
_LEAST_SHARE = 1e-13
# Beyond these, nearly every row is a single label.
_MOST_SD, _LEAST_PRECISION = 6.0, 1e-3
# The distance left to the maximum, in standard errors. An estimate this near 0 is 0.
_TOLERANCE = 0.2


class Scatter(NamedTuple):
    """Sigma and s, and the standard errors of sigma squared and of 1 / (1 + s).

    `optimism` is how much larger sigma squared is on rows that the model was not fitted on.
    """

    sd: float
    precision: float
    variance_se: float = 0.0
    correlation_se: float = 0.0
    optimism: float = 0.0

    def widened(self) -> tuple[float, float]:
        """Sigma and s for new rows, with their errors added in quadrature.

        Scatter that is too small for the rows to show is then still allowed for. The model's own
        error is such, and is all that there is where votes are independent.
        """
        correlation = math.hypot(1 / (1 + self.precision), self.correlation_se)
        precision = 1 / correlation - 1 if correlation else math.inf
        sd = math.hypot(self.sd**2 + self.optimism, self.variance_se) ** 0.5
        return min(sd, _MOST_SD), max(precision, _LEAST_PRECISION)


class LazyScatter:
    """A widened sigma and s, found when first read or stored, since most fits never need them."""

    def __init__(self, estimate: Callable[[], Scatter]) -> None:
        self._estimate = estimate

    @cached_property
    def _found(self) -> tuple[float, float]:
        return self._estimate().widened()

    def __iter__(self) -> Iterator[float]:
        return iter(self._found)

    def __reduce__(self) -> Any:
        return tuple, (self._found,)


def evenly(rows: int, most: int) -> Array:
    """The places of at most `most` rows. An irrational step keeps clear of a design's period."""
    if rows <= most:
        return np.arange(rows)
    return np.unique((np.arange(most) * (5**0.5 - 1) / 2 % 1 * rows).astype(np.intp))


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


def even_split(precision: float) -> tuple[float, float]:
    """Sigma and log s that each give half of the scatter of a Dirichlet alone."""
    return (3 / (1 + precision)) ** 0.5, math.log(1 + 2 * precision)


def estimate_scatter(
    means: Array, target: Array, counts: bool, weights: Array | None = None, fitted: float = 0.0
) -> Scatter:
    """By maximum likelihood, from counts or shares and their predicted means.

    `fitted` is the number of slopes for each row that the means were fitted to these rows with.
    """
    rows = evenly(len(target), _MOST_ROWS)
    means, target, totals = means[rows], target[rows], totals_of(target[rows])
    # Weights may repeat rows, but each row was seen.
    weights = np.ones(len(rows)) if weights is None else weights[rows] / min(weights.mean(), 1.0)
    family = LatentNoise("logit", Dirichlet.of("logit", target, counts))
    logits, votes = cumulative_logits(means), totals.clip(1) if counts else None
    alone = estimate_precision(target / totals[:, None], means, weights, votes)
    if not counts and alone > math.exp(family.dirichlet.infinite) / 10:
        return Scatter(0.0, math.inf)

    def at(point: Array, order: int) -> tuple[float, Array, Array]:
        cuts, slopes = recentred(logits, np.clip(point[0], -_MOST_SD, _MOST_SD))
        value, gradient, hessian = family.derivatives(cuts, point, target, weights, order)
        chain = np.zeros((*gradient.shape, 2))
        chain[:, :-2, 0], chain[:, -2:] = slopes, np.eye(2)
        is_allowed = abs(point[0]) <= _MOST_SD and point[1] >= math.log(_LEAST_PRECISION)
        chained = chain.reshape(-1, 2).T
        curvature = -chained @ (hessian @ chain).reshape(-1, 2) if order > 1 else chained
        return -value.sum() if is_allowed else math.inf, -chained @ gradient.ravel(), curvature

    point = climb(
        lambda point: at(point, 1)[:2],
        lambda point: DenseInformation(at(point, 2)[2]),
        np.array(even_split(np.clip(alone, 0.1, 10 * totals.max() if counts else math.inf))),
        tolerance=_TOLERANCE,
        max_iter=50,
    ).point
    sd, precision = abs(float(point[0])), math.exp(point[1])

    # The errors come from the squares of the rows' scores, which hold on a boundary too.
    near, s = max(sd, 1e-5), min(precision, 1e4 * totals.max() if counts else 1e10)
    inside = np.array([near, math.log(s)])
    scores = family.derivatives(recentred(logits, sd)[0], inside, target, None, 1)[1][:, -2:]
    information = weights @ (scores * [1 / (2 * near), (1 + s) ** 2 / s]) ** 2
    variance_se, correlation_se = (np.maximum(information, 1.0) ** -0.5).tolist()

    # A fit takes its share of a row's latent variance out of its errors, and puts as much into its
    # predictions. The information of one vote is Whitehead's (1993).
    worth = precision + 1 if votes is None else effective_votes(votes, precision)
    variance = sd**2 + 3 / np.mean(worth * (1 - (means**3).sum(axis=1)))
    return Scatter(
        sd if sd**2 > _TOLERANCE * variance_se else 0.0,
        precision if 1 / (1 + precision) > _TOLERANCE * correlation_se else math.inf,
        variance_se,
        correlation_se,
        optimism=float(2 * variance * fitted / max(1 - fitted, 0.1)),
    )


def kept_scatter(
    means: Array, shares: Array, totals: Array | None, weights: Array, fitted: float = 0.0
) -> Any:
    """What an estimator keeps for posteriors, from its predictions. It is stored as a tuple."""
    rows = np.flatnonzero((weights > 0) & (True if totals is None else totals > 1))
    if not len(rows):
        return None
    rows = rows[evenly(len(rows), _KEPT_ROWS)]
    target = shares[rows] if totals is None else shares[rows] * totals[rows, None]
    sample = means[rows], target, totals is not None, weights[rows] / weights[rows].mean()
    return LazyScatter(partial(estimate_scatter, *sample, fitted))
