"""The distribution of rows' true shares: Dirichlets, mixed over the nodes of the latent noise."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv, betaln, expit, logit, ndtri

from .._backend.native import threads
from .._families.dirichlet import Dirichlet
from .._families.latent_noise import LatentNoise
from .._families.precision import effective_votes
from .._mle.noise.scatter import cumulative_logits, recentred
from .._predictors.heads import between
from .._typing import Array

# Stands in for an infinite precision, at which a Dirichlet has no density.
MOST_PRECISION = 1e12
# Quantiles are summed exactly up to this many votes, with a precision whose logs do not cancel.
_EXACT_VOTES, _EXACT_PRECISION = 100, 1e8
MOST_VOTES = 2.0**53  # beyond this, floats are not whole numbers
# Shares at a time, each with its twenty or so nodes. An interval drops nodes of less weight.
_BLOCK, _LEAST_WEIGHT = 2**14, 1e-6
# The Gauss-Hermite rule of three points.
_PLACES, _MASSES = (-(3**0.5), 0.0, 3**0.5), np.array([1, 4, 1]) / 6


class Prior(NamedTuple):
    """Rows' shares before any vote. `sd` is each row's latent noise, in the units of its cuts."""

    means: Array
    precision: float
    cuts: Array
    sd: Array
    link: str = "logit"

    @classmethod
    def around(cls, means: Array, sd: float, precision: float) -> "Prior":
        cuts = recentred(cumulative_logits(means), sd)[0] if sd else means[:, :0]
        return cls(means, precision, cuts, np.full(len(means), sd))

    def shares(self, rows: Array, z: Array) -> Array:
        """The Dirichlet's mean in these rows, whose noise is z deviations."""
        if not self.cuts.size:
            return self.means[rows]
        moved = between(self.link, self.cuts[rows] - self.sd[rows, None] * z)
        return moved * (self.means[rows] > 0)

    def posteriors(self, counts: Array) -> Iterator[tuple[Array, "Posterior"]]:
        """Some rows at a time, leaving out those that the model predicts as NaN."""
        size = max(_BLOCK // self.means.shape[1], 1)
        known = np.flatnonzero(~np.isnan(self.means).any(axis=1))
        for rows in (known[start : start + size] for start in range(0, len(known), size)):
            part = self._replace(means=self.means[rows], cuts=self.cuts[rows], sd=self.sd[rows])
            yield rows, Posterior(part, counts[rows])


class Betas(NamedTuple):
    """For each row and output, a mixture of betas. Node j belongs to row ``rows[j]``."""

    rows: Array
    weights: Array  # (nodes, 1)
    mean: Array  # (nodes, outputs)
    precision: Array

    def average(self, values: Array) -> Array:
        return _sum_by_row(self.rows, self.weights * values)

    def take(self, chosen: Array) -> "Betas":
        nodes = chosen[self.rows]
        return Betas((chosen.cumsum() - 1)[self.rows[nodes]], *(part[nodes] for part in self[1:]))

    def quantile(self, probability: float) -> Array:
        """By Newton's method on probits against logits, from the beta with the same moments."""
        mean = self.average(self.mean).clip(0, 1)
        if len(mean) == len(self.mean):
            return _beta_quantile(mean, self.precision, probability)
        within = self.mean * (1 - self.mean) / (1 + self.precision)
        variance = self.average(within + (self.mean - mean[self.rows]) ** 2)
        ends = _beta_quantile(mean, _precision(mean, variance), probability)
        a, b = self._shapes()
        log_beta, active = betaln(a, b), (ends > 1e-200) & (ends < 1)
        low, high = np.full_like(ends, -460.0), np.full_like(ends, 36.0)
        at = logit(ends).clip(low, high)
        for _ in range(60):
            if not active.any():
                break
            nodes, (below, density) = active[self.rows], np.zeros((2, *a.shape))
            t, first, second = at[self.rows][nodes], a[nodes], b[nodes]
            below[nodes] = betainc(first, second, expit(t))
            logs = first * t - (first + second) * np.logaddexp(0, t) - log_beta[nodes]
            density[nodes] = np.exp(logs)
            probit = ndtri(self.average(below).clip(0, 1))
            miss = probit - ndtri(probability)
            low, high = np.where(miss < 0, at, low), np.where(miss < 0, high, at)
            with np.errstate(all="ignore"):
                step = miss * np.exp(-(probit**2) / 2) / (2.506628 * self.average(density))
            is_inside = (low <= at - step) & (at - step <= high)
            at = np.where(active, np.where(is_inside, at - step, (low + high) / 2), at)
            ends[active] = expit(at[active])
            active &= ~(is_inside & (abs(miss) < 0.01)) & (high > -40) & (low < 35)
        return ends

    def vote_quantile(self, votes: Array, probability: float) -> Array:
        """Of the share of each row's `votes`, moved outwards to a whole number of them."""
        few, ends = votes <= _EXACT_VOTES, np.empty((len(votes), self.mean.shape[1]))
        if few.any():
            ends[few] = self.take(few)._summed_quantile(votes[few, None], probability)
        if not few.all():
            # Each beta takes on the variance of that many votes.
            part, many = self.take(~few), votes[~few, None]
            precision = effective_votes(many[part.rows], part.precision) - 1
            smooth = part._replace(precision=precision).quantile(probability)
            steps = np.minimum(many, MOST_VOTES)
            outwards = np.floor if probability < 0.5 else np.ceil
            ends[~few] = np.where(many == np.inf, smooth, outwards(smooth * steps) / steps)
        return ends

    def _shapes(self, most: float = MOST_PRECISION) -> tuple[Array, Array]:
        precision = np.minimum(self.precision, most)
        a, b = (np.maximum(precision * share, 1e-200) for share in (self.mean, 1 - self.mean))
        return a, b

    def _summed_quantile(self, votes: Array, probability: float) -> Array:
        """Adds up the chances of 0, 1, ... votes in a class, each found from the one before."""
        (a, b), total = self._shapes(_EXACT_PRECISION), votes[self.rows]
        log_chance = betaln(a, b + total) - betaln(a, b)
        running, quantile = np.zeros((2, len(votes), a.shape[1]))
        for count in range(int(votes.max())):
            running += self.average(np.exp(np.minimum(log_chance, 0)))
            quantile += (running < probability) & (count < votes)
            left = np.maximum(total - count, 1)
            log_chance += np.log(left * (a + count) / (count + 1)) - np.log(b + (left - 1))
        return quantile / votes


class Posterior:
    """Given its noise, a row's shares are Dirichlet with the parameters ``s * shares + counts``."""

    def __init__(self, prior: Prior, counts: Array) -> None:
        self._prior, self._counts, size = prior, counts, len(counts)
        sizes, weights, (self._steps, z) = np.ones(size, int), np.ones(size), np.zeros((2, size))
        if prior.cuts.size:
            family = LatentNoise(prior.link, Dirichlet(prior.link, True, 0.0))
            nuisance = np.array([1.0, math.log(prior.precision)])
            integral = family.integral(prior.cuts, nuisance, counts, prior.sd)
            sizes, self._steps, z, weights = integral.posterior(threads())
        self._rows, self._weights = np.repeat(np.arange(size), sizes), weights[:, None]
        self._z = z[:, None]

    def _average(self, values: Array) -> Array:
        return _sum_by_row(self._rows, self._weights * values)

    def _shares(self, rows: Array, z: Array) -> tuple[Array, Array]:
        """The Dirichlet's mean and precision at each z."""
        counts, shares = self._counts[rows], self._prior.shares(rows, z)
        totals = counts.sum(axis=1, keepdims=True)
        strength = self._prior.precision + totals
        return shares + (counts - totals * shares) / np.where(totals > 0, strength, 1), strength

    def mean(self) -> Array:
        shares = self._average(self._shares(self._rows, self._z)[0])
        return np.where(self._counts.any(axis=1, keepdims=True), shares, self._prior.means)

    def betas(self, unit: Array) -> Betas:
        """Of ``shares @ unit``, for `unit` from 0 to 1. A share or a sum of shares is beta exactly.

        Narrow betas at the nodes would add up to a comb. So each also takes in the noise within
        half a step, and the nodes draw together to keep the variance.
        """
        centre, half = self._average(self._z), self._steps[:, None] / 2
        variance = self._average((self._z - centre[self._rows]) ** 2)
        shrink = np.sqrt(1 - half**2 / np.maximum(variance, 2 * half**2 + 1e-300))
        kept = self._weights[:, 0] > _LEAST_WEIGHT
        rows, weights = self._rows[kept], self._weights[kept]
        z = centre[rows] + (self._z[kept] - centre[rows]) * shrink[rows]
        sides = [self._shares(rows, z + place * half[rows]) for place in _PLACES]
        shares, strength = np.array([side for side, _ in sides]), sides[0][1]
        values = shares @ unit
        mean = np.tensordot(_MASSES, values, 1).clip(0, 1)
        between_sides = np.tensordot(_MASSES, (values - mean) ** 2, 1)
        one_vote = mean * (1 - mean) - np.tensordot(_MASSES, shares, 1) @ (unit - unit**2)
        variance = between_sides + (one_vote - between_sides) / (1 + strength)
        weights = weights / _sum_by_row(rows, weights)[rows]
        return Betas(rows, weights, mean, _precision(mean, variance))


def _sum_by_row(rows: Array, values: Array) -> Array:
    return np.add.reduceat(values, np.flatnonzero(np.diff(rows, prepend=-1)))


def _precision(mean: Array, variance: Array) -> Array:
    """Of the beta with this mean and variance."""
    most = mean * (1 - mean)
    ratio = np.divide(variance, most, out=np.zeros_like(most), where=most > 0)
    return (1 / ratio.clip(1 / MOST_PRECISION, 1) - 1).clip(1e-6)


def _beta_quantile(mean: Array, precision: Array, probability: float) -> Array:
    """A mean of 0 or 1 is certain."""
    inside, quantile = (mean > 1e-200) & (mean < 1), mean.copy()
    a, b = (precision[inside] * share[inside] for share in (mean, 1 - mean))
    quantile[inside] = betaincinv(a, b, probability)
    return quantile
