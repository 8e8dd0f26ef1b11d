"""Definitions 1 to 4, and Propositions 4.1 and 4.2."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import stats
from support import LINKS, assert_close, labelled, problem

from popm import KernelProportionalOdds, OrdinalClassifier, ProportionalOdds
from popm.baselines import KernelMultinomialLogit
from popm.datasets import simulate_ordinal
from popm.dominance import (
    dominates,
    from_cumulative,
    is_monotone,
    pairwise_dominates,
    to_cumulative,
)


@st.composite
def counts(draw):
    """Small counts, so that ties are common. The first row never looks cumulative."""
    width = draw(st.integers(2, 5))
    row = st.lists(st.integers(0, 4), min_size=width, max_size=width).filter(any)
    return np.array([[2] * width, *draw(st.lists(row, min_size=1, max_size=8))])


@st.composite
def falling_links(draw):
    """Running maxima of curves of several shapes, which fall strictly and never cross."""
    shapes = st.sampled_from([stats.logistic, stats.cauchy, stats.laplace])
    parts = draw(st.lists(st.tuples(shapes, st.floats(-2, 2), st.floats(0.5, 3)), min_size=1))[:3]
    return [
        lambda u, k=k: np.max([shape.sf(u, at, width) for shape, at, width in parts[:k]], axis=0)
        for k in range(1, len(parts) + 1)
    ]


def exact_curves(Y):
    return np.array([[Fraction(int(c), int(row.sum())) for c in row.cumsum()] for row in Y])


@given(counts())
def test_cumulative_vectors_and_back(Y):
    cumulative = to_cumulative(Y)
    assert_close(cumulative, exact_curves(Y).astype(float), 1e-15)
    assert (cumulative[:, -1] == 1).all()
    for scale in (1, 100):
        assert_close(from_cumulative(cumulative * scale), Y / Y.sum(axis=1)[:, None], 1e-15)


@given(counts())
def test_dominance_equals_exact_arithmetic(Y):
    curves = exact_curves(Y)
    weak = (curves[:, None] <= curves).all(axis=2)
    differ = (curves[:, None] != curves).any(axis=2)
    for strict, expected in ((False, weak), (True, weak & differ)):
        assert_array_equal(pairwise_dominates(Y, strict=strict), expected)
        assert_array_equal(dominates(Y, Y[::-1], strict=strict), expected[:, ::-1].diagonal())
        assert_array_equal(dominates(Y, Y[0], strict=strict), expected[:, 0])


@given(counts())
def test_dominance_is_a_partial_order(Y):
    weak, shares = pairwise_dominates(Y), Y / Y.sum(axis=1)[:, None]
    assert weak.diagonal().all()
    assert_array_equal(weak & weak.T, (shares[:, None] == shares).all(axis=2))
    assert_array_equal(weak @ weak, weak)


def test_crossing_rows_are_not_ordered():
    assert dominates([1, 0, 1], [0, 1, 0]) is False
    assert dominates([0, 1, 0], [1, 0, 1]) is False
    assert dominates([0, 1, 0], [1, 0, 1], tol=0.5) is True


def test_a_large_table_of_pairs():
    p = np.random.default_rng(0).random(900)
    Y = np.column_stack([1 - p, p])
    assert_array_equal(pairwise_dominates(Y, Y[:700]), p[:, None] >= p[:700])
    with pytest.raises(ValueError, match="fewer rows"):
        pairwise_dominates(np.ones((2_000_000, 2)) * 2)


def test_frames_are_matched_by_name():
    Y = pd.DataFrame({"low": [1], "high": [3]})
    assert not dominates(Y, Y[["high", "low"]], strict=True).any()


@settings(max_examples=25)
@given(falling_links())
def test_proposition_4_1(links):
    g = np.array([0.5, -3, 2, 0.5, 4, -1])
    _, shares = simulate_ordinal(g[:, None], np.ravel, links, return_true_shares=True)
    assert_array_equal(pairwise_dominates(shares), g[:, None] >= g)


@settings(max_examples=15)
@given(falling_links(), st.floats(0, 1.5), st.floats(1, 100))
def test_proposition_4_2(links, noise, precision):
    g = np.array([2.0, -2, 0])
    options = {"latent_noise": noise, "precision": precision, "random_state": 0}
    Y = simulate_ordinal(g.repeat(3000)[:, None], np.ravel, links, **options)
    expected = Y.reshape(3, 3000, -1).mean(axis=1)
    assert_array_equal(pairwise_dominates(expected), g[:, None] >= g)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("kind", [ProportionalOdds, KernelProportionalOdds])
def test_fitted_models_are_monotone(kind, link):
    X, Y = problem(classes=4)
    assert is_monotone(kind(link=link).fit(X, Y), np.vstack([X, 30 * X]))


def test_a_multinomial_fit_need_not_be_monotone():
    X, Y = [[0], [1]], [[5, 1, 4], [1, 8, 1]]
    assert not is_monotone(KernelMultinomialLogit().fit(X, Y), X)


@given(counts(), st.data())
def test_the_monotone_check_equals_trying_every_pair(Y, data):
    Y = Y[:3]
    g = np.array(data.draw(st.lists(st.integers(0, 2), min_size=len(Y), max_size=len(Y))))
    weak, model = pairwise_dominates(Y), SimpleNamespace(predict=lambda X: Y)
    assert is_monotone(model, None) == (weak | weak.T).all()
    model.predict_latent = lambda X: g
    assert is_monotone(model, None) == weak[g[:, None] >= g].all()


def test_the_monotone_check_needs_shares():
    X, y = labelled()
    with pytest.raises(TypeError, match="estimator_"):
        is_monotone(OrdinalClassifier().fit(X, y), X)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (from_cumulative, ([[0.2, 1], [0.2, 0.7]],), "row 1 does not end in 1"),
        (from_cumulative, ([[0.5, 0.4, 1]],), "falls in row 0, column 1"),
        (from_cumulative, ([-0.1, 1],), "falls in row 0, column 0"),
        (from_cumulative, ([np.nan, 1],), "NaN"),
        (to_cumulative, ([[0.2, 0.5, 1]],), "look cumulative"),
        (to_cumulative, ([[1], [2]],), "K of 2 or more"),
        (dominates, ([2, 1], [1, 2, 3]), "2 classes but Y2 has 3"),
        (dominates, ([[2, 1]] * 2, [[2, 1]] * 3), "2 rows but Y2 has 3"),
        (pairwise_dominates, ([2, 1], [2, -1]), "Y2 has a negative share"),
    ],
)
def test_bad_rows_are_refused(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
