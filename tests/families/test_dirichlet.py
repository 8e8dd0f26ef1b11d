"""The Dirichlet likelihoods, against scipy's densities, mpmath and finite differences."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from popm._families.dirichlet import Dirichlet
from popm._mle.cuts import CutModel
from popm._mle.likelihood import Likelihood

CDFS = {
    "logit": expit,
    "probit": stats.norm.cdf,
    "cloglog": stats.gumbel_l.cdf,
    "loglog": stats.gumbel_r.cdf,
    "cauchit": stats.cauchy.cdf,
}
ROWS = 30
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (ROWS, 4))
MODEL = CutModel(np.eye(3), X[:, :1], X[:, 1:3], X[:, 3:])
POINT = np.array([-1.0, 0.1, 1.2, 0.1, -0.1, 0.2, 0.5, -0.3, 0.2])
WEIGHTS = RNG.uniform(0.5, 2, ROWS)
SHARES = RNG.dirichlet([1.0, 2, 2, 1], ROWS)
COUNTS = RNG.multinomial(np.ceil(RNG.lognormal(2, 2, ROWS)).astype(int), SHARES).astype(float)
ROUNDED = np.where(SHARES < 0.05, 0, SHARES)
ROUNDED /= ROUNDED.sum(axis=1, keepdims=True)


def dirichlet(link, target, weights, counts, zero_below):
    return Likelihood(Dirichlet(link, counts, zero_below), target, weights)


def means(link):
    cuts = POINT[:3] + np.outer(X[:, 0], POINT[3:6]) - (X[:, 1:3] @ POINT[6:8])[:, None]
    return np.diff(CDFS[link](cuts / np.exp(X[:, 3:] * POINT[8])), prepend=0, append=1)


def log_likelihood(likelihood, precision):
    return -likelihood.evaluate(MODEL, np.append(POINT, math.log(precision)))[0]


@pytest.mark.parametrize("link", CDFS)
@pytest.mark.parametrize("precision", [0.01, 3.0, 40.0, 5000.0])
def test_the_likelihoods_are_scipys_densities(link, precision):
    alphas = precision * means(link)
    of_shares = [stats.dirichlet.logpdf(y, a) for y, a in zip(SHARES, alphas, strict=True)]
    found = log_likelihood(dirichlet(link, SHARES, WEIGHTS, False, 0.0), precision)
    assert_allclose(found, WEIGHTS @ of_shares, rtol=1e-11)
    of_counts = stats.dirichlet_multinomial.logpmf(COUNTS, alphas, COUNTS.sum(axis=1))
    found = log_likelihood(dirichlet(link, COUNTS, WEIGHTS, True, 0.0), precision)
    assert_allclose(found, WEIGHTS @ of_counts, rtol=1e-11)


def one_row(target, counts, cut, precision, zero_below=0.0):
    """The log likelihood of two classes, and its slopes by the cut and by log s."""
    empty = np.zeros((1, 0))
    likelihood = dirichlet("logit", np.array([target], dtype=float), None, counts, zero_below)
    point = np.array([cut, math.log(precision)])
    loss, gradient = likelihood.evaluate(CutModel(np.eye(1), empty, empty, empty), point)
    return -np.append(loss, gradient)


def by_mpmath(density, cut, precision):
    def function(cut, log_precision):
        s = mpmath.exp(log_precision)
        return density(s / (1 + mpmath.exp(-cut)), s / (1 + mpmath.exp(cut)))

    with mpmath.workdps(60):
        at = cut, math.log(precision)
        return [float(mpmath.diff(function, at, order)) for order in ((0, 0), (1, 0), (0, 1))]


def log_beta(a, b):
    return mpmath.loggamma(a) + mpmath.loggamma(b) - mpmath.loggamma(a + b)


@pytest.mark.parametrize("cut", [-800.0, -30.0, 0.3])
@pytest.mark.parametrize("precision", [1e-9, 7.0, 1e9, 1e19])
@pytest.mark.parametrize("votes", [(1, 2), (0, 9), (400_000, 300_000)])
def test_counts_keep_their_digits_at_any_precision(cut, precision, votes):
    def density(a, b):
        ways = mpmath.log(mpmath.binomial(sum(votes), votes[0]))
        return ways + log_beta(a + votes[0], b + votes[1]) - log_beta(a, b)

    expected = by_mpmath(density, cut, precision)
    assert_allclose(one_row(votes, True, cut, precision), expected, 1e-11, 3e-14 * sum(votes))


@pytest.mark.parametrize(
    ("share", "cut", "precision"),
    [(0.25, -800.0, 5.0), (0.5, 1e-5, 1e10), (1e-200, -3.0, 0.01), (0.75, 40.0, 1e-8)],
)
def test_shares_keep_their_digits_at_any_precision(share, cut, precision):
    def density(a, b):
        y = mpmath.mpf(share)
        return (a - 1) * mpmath.log(y) + (b - 1) * mpmath.log1p(-y) - log_beta(a, b)

    expected = by_mpmath(density, cut, precision)
    assert_allclose(one_row([share, 1 - share], False, cut, precision), expected, 1e-9, 1e-9)


@pytest.mark.parametrize(("cut", "precision"), [(-5.0, 3.0), (-4.0, 100.0), (-5.0, 2000.0)])
def test_a_zero_share_has_the_chance_of_being_under_the_limit(cut, precision):
    limit, a = 0.005, precision * expit(cut)
    exact = stats.beta.logcdf(limit, a, precision - a)
    found = one_row([0.0, 1.0], False, cut, precision, limit)[0]
    assert 0 < exact - found < limit * (a + 1)  # the stated error of the approximation


@pytest.mark.parametrize("link", CDFS)
@pytest.mark.parametrize("precision", [2.0, 300.0])
@pytest.mark.parametrize("target", [COUNTS, SHARES, ROUNDED], ids=["counts", "shares", "zeros"])
def test_derivatives_are_finite_differences(link, precision, target):
    likelihood = dirichlet(link, target, WEIGHTS, target is COUNTS, 0.03)
    point = np.append(POINT, math.log(precision))
    steps = 1e-5 * np.eye(len(point))
    up, down = ([likelihood.evaluate(MODEL, at) for at in point + s] for s in (steps, -steps))
    slopes, bends = ([(u[i] - d[i]) / 2e-5 for u, d in zip(up, down, strict=True)] for i in (0, 1))
    gradient = likelihood.evaluate(MODEL, point)[1]
    assert_allclose(gradient, slopes, 1e-6, 1e-5)
    assert_allclose(likelihood.hessian(MODEL, point), bends, 1e-6, 1e-5)
    assert_allclose(WEIGHTS @ likelihood.scores(MODEL, point), gradient, 1e-10, 1e-10)
