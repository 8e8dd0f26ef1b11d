"""The loss of learned links, against scipy's B-splines and finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.special import expit, log_expit
from support import assert_valid_shares, numeric_gradient

from popm._backend.native import core
from popm._families.curves import CurveLoss
from popm._penalised.designs.curves import CurvePenalty, FallingCurves
from popm._predictors.heads import CurveHead
from popm.reference._links import Splines

RNG = np.random.default_rng(0)
ROWS, LOSS, SPLINES = 37, CurveLoss(-1.0, 0.5, 5), Splines(-1.0, 1.5, 5)
CURVES = np.array([[2.0], [3], [4]]) - RNG.random((3, 8)).cumsum(axis=1)
# Scores on both outer knots, on an inner one, and beyond them.
SCORES = np.append([-1.0, 1.5, 0.5, -30, 900], RNG.normal(size=ROWS - 5))
WEIGHTS = RNG.random(ROWS)
SHARES, RANKS = RNG.dirichlet(np.ones(4), ROWS), RNG.integers(0, 4, ROWS, dtype=np.int32)
BASIS, SLOPES = SPLINES(SCORES)
each_target = pytest.mark.parametrize("target", [SHARES, RANKS], ids=["shares", "labels"])


def below(target):
    return (target if target.ndim == 2 else np.eye(4)[target]).cumsum(axis=1).T[:-1]


def row_gradients(target):
    return ((expit(CURVES @ BASIS) - below(target))[:, None] * BASIS).reshape(CURVES.size, ROWS)


def test_cuts_are_scipys_splines(isa):
    assert_allclose(LOSS.head(CURVES).cuts(SCORES), [CURVES @ BASIS, CURVES @ SLOPES], 1e-11, 1e-13)


@each_target
def test_the_loss_is_the_log_loss_of_each_cumulative_share(isa, target):
    cuts, low = CURVES @ BASIS, below(target)
    bound = LOSS.bind(target, WEIGHTS, CURVES.ravel())
    value, by_score, by_coefficient, _ = core.loss_of_latent(bound, SCORES[None], 1)
    losses = -low * log_expit(cuts) - (1 - low) * log_expit(-cuts)
    assert_allclose(value, losses.sum(axis=0) @ WEIGHTS, 1e-12)
    expected = WEIGHTS * ((expit(cuts) - low) * (CURVES @ SLOPES)).sum(axis=0)
    assert_allclose(by_score[0], expected, 1e-11, 1e-13)
    assert_allclose(by_coefficient, row_gradients(target) @ WEIGHTS, 1e-11, 1e-13)


@each_target
def test_the_scatter_is_that_of_the_rows_gradients(target):
    gradients = row_gradients(target)
    found = LOSS.scatter(target, WEIGHTS, SCORES[None], CURVES.ravel())
    assert_allclose(found, gradients * WEIGHTS @ gradients.T, 1e-11, 1e-13)


def test_the_curvature_is_fishers_information():
    cuts, slopes = CURVES @ BASIS, CURVES @ SLOPES
    by_cut = WEIGHTS * expit(cuts) * expit(-cuts)
    found = LOSS.curvature(SHARES, WEIGHTS, SCORES[None], CURVES.ravel())
    inner = block_diag(*(BASIS * of_curve @ BASIS.T for of_curve in by_cut))
    assert_allclose(found.inner, inner, 1e-11, 1e-14)
    assert_allclose(LOSS.information(WEIGHTS, SCORES[None], CURVES.ravel()), inner, 1e-11, 1e-14)
    assert_allclose(found.rows, (by_cut * slopes**2).sum(axis=0), 1e-11, 1e-14)
    cross = -(by_cut * slopes)[:, None] * BASIS
    assert_allclose(found.cross, cross.reshape(CURVES.size, ROWS), 1e-11, 1e-14)


def test_log_slopes_of_zero_are_logistic_links():
    thresholds = np.array([-1.0, 0.2, 2.0])
    curves = FallingCurves(RNG.random((3, 8)), LOSS.step)
    coefficients = curves.expand(curves.straight(LOSS.straight(thresholds)))[0]
    expected = np.diff(expit(thresholds - SCORES[:, None]), prepend=0, append=1)
    assert_allclose(LOSS.head(coefficients)(SCORES[None]), expected, atol=1e-12)


def test_the_penalised_gradient_is_finite_differences():
    curves = FallingCurves(RNG.random((3, 8)), LOSS.step)
    information = LOSS.information(WEIGHTS, SCORES[None], CURVES.ravel())
    penalty = CurvePenalty.of(curves, 0.3).anchored(CURVES.ravel(), information)

    def evaluate(free):
        expanded = curves.expand(free)
        loss = LOSS.evaluate(SHARES, WEIGHTS, SCORES[None], expanded[0])
        return penalty.added(free, expanded, *loss)

    free = RNG.normal(size=CURVES.size) / 2
    assert_allclose(evaluate(free)[1], numeric_gradient(lambda at: evaluate(at)[0], free), 1e-6)


@given(
    st.integers(0, 1000),
    st.integers(1, 5),
    st.sampled_from([0.1, 3, 30]),
    st.lists(st.floats(allow_nan=False), min_size=1, max_size=8),
)
def test_any_free_values_give_valid_shares_in_order_of_dominance(seed, count, spread, extremes):
    rng = np.random.default_rng(seed)
    curves = FallingCurves(rng.random((count, 8)), 0.5)
    coefficients = curves.expand(spread * rng.normal(size=count * 8))[0]
    head = CurveHead(-1.0, 0.5, coefficients.reshape(count, 8))
    head.check()
    shares = head(np.sort(np.append(extremes, np.linspace(-3, 3, 200)))[None])
    assert_valid_shares(shares)
    assert np.diff(shares.cumsum(axis=1), axis=0).max() < 1e-12
