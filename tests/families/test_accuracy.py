"""Elementary functions, tails and shares against mpmath."""

from functools import cache
from itertools import pairwise

import mpmath as mp
import numpy as np
import pytest
from exact_links import EXACT
from support import LINKS, assert_valid_shares, problem

from popm import ProportionalOdds
from popm._backend.native import core

EPSILON = np.finfo(np.float64).eps
RNG = np.random.default_rng(0)
HALF_LOGS = (np.arange(-1020, 1020, 7) + 0.5) * np.log(2)  # where exp changes its power of two
# The ranges, and the bounds in ULP, that cpp/simd/math.h states.
ELEMENTARY = {
    "exp": (
        2,
        np.r_[-708, 708, 0, RNG.uniform(-708, 708, 3000), RNG.normal(size=3000), HALF_LOGS],
    ),
    "log1p": (4, np.r_[0, 1, RNG.uniform(0, 1, 5000), np.geomspace(1e-300, 1, 1000)]),
    "exp2": (2, np.r_[RNG.uniform(-1020, 1020, 2000), RNG.uniform(-2, 2, 2000), -1020, 0.5]),
    "log": (
        4,
        np.r_[
            np.finfo(np.float64).max,
            2.0 ** np.arange(20),
            RNG.uniform(1, 4, 4000),
            1 + np.geomspace(1e-16, 1, 500),
            np.geomspace(1, 1e308, 1000),
        ],
    ),
}


@cache
def exact_values(name):
    """The nearest double to each true value, and what is left over."""
    function = (lambda x: mp.mpf(2) ** x) if name == "exp2" else getattr(mp, name)
    with mp.workdps(40):
        exact = [function(x) for x in ELEMENTARY[name][1].tolist()]
        return np.array([(float(y), float(y - float(y))) for y in exact]).T


@pytest.mark.parametrize("name", ELEMENTARY)
def test_elementary_functions_keep_their_stated_bounds(isa, name):
    bound, x = ELEMENTARY[name]
    nearest, rest = exact_values(name)
    error = abs(core.elementary(name, x) - nearest - rest) / np.spacing(nearest)
    assert error.max() <= bound


def test_exp_is_zero_far_below_its_range(isa):
    assert not core.elementary("exp", np.array([-709, -710, -1e4, -1e300, -np.inf])).any()


def lower_tail(link, z):
    return EXACT[link](z)[0]


def upper_tail(link, z):
    return EXACT[link](z)[1]


def exact_shares(link, cuts, latent):
    z = [mp.mpf(cut) - latent for cut in cuts]
    inner = [
        lower_tail(link, b) - lower_tail(link, a)
        if b < 0
        else upper_tail(link, a) - upper_tail(link, b)
        for a, b in pairwise(z)
    ]
    return [lower_tail(link, z[0]), *inner, upper_tail(link, z[-1])]


def assert_relatively_accurate(actual, exact, bound=None):
    """By default within 16 (1 + |log p|) roundings. Rounding z alone can cost |log p| of them."""
    exact = np.array(exact, dtype=float)
    normal = exact > 1e-300
    bound = bound or 16 * EPSILON * (1 - np.log(exact[normal]))
    assert (abs(actual[normal] / exact[normal] - 1) <= bound).all()
    assert ((actual[~normal] >= 0) & (actual[~normal] < 1e-299)).all()


LATENT = np.r_[np.arange(-45, 45.1, 0.75), np.linspace(-7, 7, 41), -300, 300, -600, 600]


@pytest.mark.parametrize("link", LINKS)
def test_tails_have_full_relative_accuracy(isa, link):
    with mp.workdps(60):
        exact = [[tail(link, mp.mpf(z)) for z in LATENT] for tail in (lower_tail, upper_tail)]
    assert_relatively_accurate(core.tails(link, LATENT, 1)[:2], exact)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("gaps", [[1.0, 2.5], [1e-12, 1e-6], [1e-3, 0.02], [0.1, 30]], ids=str)
def test_shares_have_full_relative_accuracy(link, gaps):
    with mp.workdps(60):
        cuts = [-1 + mp.fsum(gaps[:count]) for count in range(3)]
        exact = [exact_shares(link, cuts, latent) for latent in LATENT.tolist()]
    shares = core.shares(link, np.array(cuts, dtype=float), np.array(gaps), LATENT, 1)
    # The logit has a product formula. Other links subtract log tails, which costs some digits.
    assert_relatively_accurate(shares, exact, None if link == "logit" else 1e-11)


@pytest.mark.parametrize("link", LINKS)
def test_the_loss_is_accurate_far_into_the_tails(isa, link):
    cuts, labels = np.array([-1.0, 0.0, 2.0]), np.arange(4, dtype=np.int32)
    for latent in (-45.0, -12.0, 0.5, 12.0, 45.0):
        with mp.workdps(60):
            exact = [-mp.log(share) for share in exact_shares(link, cuts, latent)]
        for label in labels:
            for target in (labels[[label]], np.eye(4)[[label]]):
                bound = core.RowLoss("cumulative_at_thresholds", link, target, None, cuts, 0.0)
                loss = core.loss_of_latent(bound, np.array([[latent]]), 1)[0]
                assert loss == pytest.approx(float(exact[label]), rel=1e-13, abs=1e-50)


def test_a_model_predicts_positive_shares_at_latent_45():
    model = ProportionalOdds().fit(*problem(features=1, classes=5))
    X = np.array([[-45], [45]]) / model.coef_
    with mp.workdps(60):
        exact = [exact_shares("logit", model.thresholds_, g) for g in model.predict_latent(X)]
    assert_relatively_accurate(model.predict(X), exact)


@pytest.mark.parametrize("link", LINKS)
def test_a_model_predicts_valid_shares_at_any_latent_value(link):
    model = ProportionalOdds(link=link).fit(*problem(features=1, classes=5))
    X = np.array([[-1e300], [-1e4], [-45], [45], [1e4], [1e300]]) / model.coef_
    assert_valid_shares(model.predict(X))
    assert model.predict_class(X).tolist() == [0, 0, 0, 4, 4, 4]
