"""The one likelihood and its derivatives, against mpmath on each instruction set."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest
from exact_links import EXACT
from numpy.testing import assert_allclose, assert_array_equal
from support import LINKS

from popm._backend.native import using
from popm._families.links import log_mass
from popm._families.structures import Cumulative

# How often each term is differentiated by a shift, and by the upper cut.
ORDERS = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3)]
UPPER = [-190, -45, -20, -8.25, -7.75, -3, -1, -0.25, 0, 0.5, 1.5, 2.5, 6, 9, 30, 190]
FAR = {"probit": [-1e4, 1e4], "cauchit": [-1e12, -1e5, 1e5, 1e12], "logit": [-2000, 2000]}
WIDTHS = [2.0**-100, 2.0**-30, 2.0**-10, 15 / 256, 17 / 256, 0.125, 1, 7, 50]


def exact_terms(link, lower, upper):
    """From the share's own derivatives, as cumulants follow from moments."""

    def at(z):
        if mp.isinf(z):
            return int(z > 0), int(z < 0), [0, 0, 0]
        below, above, density, first, second = EXACT[link](z)
        return below, above, [density, density * first, density * (first**2 + second)]

    a, b = at(lower), at(upper)
    share = b[0] - a[0] if b[0] < a[1] else a[1] - b[1]
    u = [value / share for value in b[2]]
    s = [(high - low) / share for low, high in zip(a[2], b[2], strict=True)]
    return [
        mp.log(share) if share < 0.5 else mp.log1p(-a[0] - b[1]),
        s[0],
        u[0],
        s[1] - s[0] ** 2,
        u[1] - s[0] * u[0],
        u[1] - u[0] ** 2,
        s[2] - 3 * s[1] * s[0] + 2 * s[0] ** 3,
        u[2] - s[1] * u[0] - 2 * u[1] * s[0] + 2 * s[0] ** 2 * u[0],
        u[2] - u[1] * s[0] - 2 * u[1] * u[0] + 2 * s[0] * u[0] ** 2,
        u[2] - 3 * u[1] * u[0] + 2 * u[0] ** 3,
    ]


@cache
def cases(link):
    cuts = UPPER + FAR.get(link, [])
    rows = [(cut - width, cut, width) for cut in cuts for width in WIDTHS if cut - width > -200]
    rows += [(cut - width, cut, width) for cut in FAR.get(link, []) for width in WIDTHS]
    rows += [(-np.inf, cut, np.inf) for cut in cuts] + [(cut, np.inf, np.inf) for cut in cuts]
    with mp.workdps(320):  # the third derivative of a fast tail cancels 250 digits
        exact = [
            exact_terms(link, mp.mpf(b) - w if w < np.inf else mp.mpf(a), mp.mpf(b))
            for a, b, w in rows
        ]
    return np.array(rows, dtype=float).T, np.array(exact, dtype=float).T


@pytest.mark.parametrize("link", LINKS)
def test_the_likelihood_and_its_derivatives_keep_their_stated_bounds(isa, link):
    intervals, exact = cases(link)
    terms = log_mass(link, *intervals, order=3)
    assert_allclose(terms[0], exact[0], rtol=1e-13, atol=1e-300)
    assert_allclose(terms[2], exact[2], rtol=1e-12, atol=1e-30)
    for term, (_, by_upper) in list(enumerate(ORDERS))[1:]:
        scale = np.maximum(abs(exact[term]), np.maximum(1, exact[2]) ** by_upper)
        assert (abs(terms[term] - exact[term]) / scale).max() < 2e-12, term


@pytest.mark.parametrize("link", LINKS)
def test_the_end_classes_have_relative_accuracy(isa, link):
    intervals, exact = cases(link)
    ends = np.isinf(intervals[2])
    assert_allclose(
        log_mass(link, *intervals[:2, ends], order=2), exact[:6, ends], rtol=1e-12, atol=1e-300
    )


@pytest.mark.parametrize("link", LINKS)
def test_a_row_does_not_depend_on_the_order_or_on_its_neighbours(isa, link):
    intervals, _ = cases(link)
    whole = log_mass(link, *intervals, order=3)
    shuffle = np.random.default_rng(0).permutation(intervals.shape[1])
    assert_array_equal(log_mass(link, *intervals[:, shuffle], order=3), whole[:, shuffle])
    for order, count in enumerate([1, 3, 6]):
        lower = log_mass(link, *intervals, order=order)
        assert_allclose(lower, whole[:count], rtol=1e-12, atol=1e-13 * (1 + whole[2].max()))


@pytest.mark.parametrize("link", LINKS)
def test_any_cuts_give_numbers_and_crossed_ones_minus_infinity(isa, link):
    sizes = np.array([0, 1e-9, 1, 40, 800, 1e8, 1e99, 1e200, 1e300, np.inf])
    lower, upper = np.meshgrid(*[np.r_[-sizes, sizes]] * 2)
    terms = log_mass(link, lower, upper, order=3)
    room = (lower < upper) & (lower < 1e290) & (upper > -1e290)
    assert np.isfinite(terms[:, room]).all()
    assert (terms[0] <= 0).all()
    assert (terms[0, ~room] == -np.inf).all()
    assert not terms[1:, ~room].any()
    lower, upper = [np.nan, 0, np.nan, -np.inf], [0, np.nan, np.inf, np.nan]
    assert np.isnan(log_mass(link, lower, upper)[:2]).all()


def row_likelihood(link, cuts, target, weights=None):
    return Cumulative(link).rows(cuts, np.zeros(0), target, weights)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("labels", [False, True])
def test_rows_have_the_derivatives_of_their_values(link, labels):
    rng = np.random.default_rng(1)
    cuts = np.cumsum(rng.uniform(0.2, 1, (300, 3)), axis=1) - rng.normal(1, 1, (300, 1))
    ranks = rng.integers(4, size=300, dtype=np.int32)
    counts = np.eye(4)[ranks] if labels else rng.poisson(1, (300, 4)).astype(float)
    target, weights = ranks if labels else counts, rng.uniform(0, 2, 300)
    at = row_likelihood(link, cuts, target, weights)
    ends = np.pad(cuts, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
    logs = log_mass(link, ends[:, :-1], ends[:, 1:], order=0)[0]
    assert_allclose(at.value, weights * (counts * logs).sum(axis=1), rtol=1e-13)
    for k, step in enumerate(1e-6 * np.eye(3)):
        up, down = (row_likelihood(link, cuts + s, target, weights) for s in (step, -step))
        assert_allclose(at.gradient[:, k], (up.value - down.value) / 2e-6, rtol=1e-6, atol=1e-7)
        second = (up.gradient - down.gradient) / 2e-6
        assert_allclose(at.bands[0][:, k], second[:, k], rtol=1e-6, atol=1e-7)
        assert_allclose(at.bands[1][:, k : k + 1], second[:, k + 1 : k + 2], rtol=1e-6, atol=1e-7)


def test_crossed_cuts_count_only_where_their_class_has_weight():
    cuts = np.array([[1.0, 0.0]] * 3)
    counts = np.array([[1.0, 1, 1], [1, 0, 1], [1, 1, 1]])
    at = row_likelihood("probit", cuts, counts, np.array([1.0, 1, 0]))
    assert_allclose(at.value, [-np.inf, float(mp.log(mp.ncdf(1) / 2)), 0])
    assert not np.hstack([at.gradient, *at.bands])[[0, 2]].any()


def test_threads_do_not_change_a_bit():
    cuts = np.sort(np.random.default_rng(2).normal(size=(50_000, 2)), axis=1)
    found = []
    for count in (1, 3):
        with using(count):
            at = row_likelihood("cauchit", cuts, np.ones(len(cuts), dtype=np.int32))
        found.append(np.column_stack([at.value, at.gradient, *at.bands]))
    assert_array_equal(*found)
