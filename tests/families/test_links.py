"""Each link's entry in Python, against scipy and against its definition in the core."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import DISTRIBUTIONS

from popm._backend.native import core
from popm._families.links import LINKS, quantile, tails


def test_every_link_of_the_core_has_an_entry_and_a_truth_to_test_by():
    assert set(core.link_names()) == set(LINKS) == set(DISTRIBUTIONS)


@pytest.mark.parametrize("link", DISTRIBUTIONS)
def test_quantiles_keep_their_digits_in_both_tails(link):
    tail, law = np.geomspace(1e-200, 0.4, 50), DISTRIBUTIONS[link]
    for side, z in enumerate([quantile(link, tail, 1 - tail), quantile(link, 1 - tail, tail)]):
        near = abs(z) < 1e100  # the core holds cuts within this
        assert_allclose(core.tails(link, z, 1)[side, near], tail[near], rtol=1e-11)
    assert_allclose(quantile(link, np.array(0.3), np.array(0.7)), law.ppf(0.3))


@pytest.mark.parametrize("link", DISTRIBUTIONS)
def test_densities_and_moments(isa, link):
    z, law = np.linspace(-5, 5, 42).reshape(6, 7), DISTRIBUTIONS[link]
    height, slope = tails(link, z)[2:]
    assert_allclose(height, law.pdf(z), rtol=1e-12)
    assert_allclose(slope, (law.pdf(z + 1e-6) - law.pdf(z - 1e-6)) / 2e-6, atol=1e-9)
    assert not np.any(tails(link, np.array([-np.inf, np.inf]))[2:])
    mean, variance = law.stats()
    assert_allclose(LINKS[link].mean, law.median() if np.isnan(mean) else mean, atol=1e-15)
    assert_allclose(LINKS[link].variance, variance if np.isfinite(variance) else np.nan)
