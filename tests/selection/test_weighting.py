"""Rows of counts weigh once, once a vote, or by the information that they hold."""

import runpy
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from support import assert_close, having, labelled, make, problem

import popm
from popm import KernelProportionalOdds, ProportionalOdds
from popm._families.precision import effective_votes, estimate_precision

STUDY = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "weighting.py"))
X, COUNTS = STUDY["simulate"](10, 300, np.random.default_rng(1))
TOTALS = COUNTS.sum(axis=1)


def test_effective_votes_give_the_dirichlet_multinomials_variance():
    variance = stats.dirichlet_multinomial.var(7 * np.array([0.2, 0.8]), 40)[0] / 40**2
    assert 0.2 * 0.8 / effective_votes(np.array(40), 7) == pytest.approx(variance)
    assert effective_votes(TOTALS, np.inf) == pytest.approx(TOTALS)
    assert effective_votes(TOTALS, 0) == pytest.approx(1)


@settings(max_examples=15)
@given(st.floats(0.3, 300), st.sampled_from([None, 40, 5000]))
def test_the_precision_of_known_shares_is_recovered(precision, votes):
    rng, mean = np.random.default_rng(0), np.array([0.2, 0.5, 0.3])
    shares, totals = rng.dirichlet(precision * mean, 40_000), None
    if votes:
        totals = rng.integers(1, 10 * votes, len(shares))
        shares = rng.multinomial(totals, shares) / totals[:, None]
    estimate = estimate_precision(shares, np.tile(mean, (len(shares), 1)), totals=totals)
    assert estimate == pytest.approx(precision, rel=0.05)


@pytest.mark.parametrize(("precision", "most"), [(2, 1.05), (30, 0.6), (np.inf, 1.05)])
def test_auto_is_no_worse_than_the_better_fixed_weighting(precision, most):
    errors, estimates = STUDY["study"](precision, 40)
    assert errors[2] <= most * errors[:2].min()
    assert np.median(estimates) == pytest.approx(precision, rel=0.1) or estimates.min() > 1000


@pytest.mark.parametrize("weighting", ["votes", "auto"])
@pytest.mark.parametrize("name", ["ProportionalOdds", "landmarks", "KernelGeneralizedOdds"])
def test_a_weighting_is_a_sample_weight_of_mean_one(name, weighting):
    model = make(name, alpha=3.0, weighting=weighting).fit(X, COUNTS)
    s = model.precision_
    weights = TOTALS if weighting == "votes" else TOTALS * (1 + s) / (TOTALS + s)
    by_hand = make(name, alpha=3.0).fit(X, COUNTS, weights / weights.mean())
    assert_close(model.predict(X), by_hand.predict(X), 1e-5)


@pytest.mark.parametrize("name", having("weighting"))
def test_every_estimator_finds_about_the_true_precision(name):
    model = make(name, weighting="auto").fit(X, COUNTS)
    assert 4 < getattr(model, "precision_", None) < 14


def test_a_flexible_model_is_not_fooled_by_its_training_errors():
    model = KernelProportionalOdds(alpha=1e-3, gamma=3.0, weighting="auto").fit(X, COUNTS)
    assert model.precision_ < 10


def test_a_precomputed_kernel_gets_the_precision_of_its_function():
    settings = {"weighting": "auto", "standardize": False}
    given = KernelProportionalOdds(kernel="precomputed", **settings)
    shares = problem(len(X))[1]  # with no ties, so that both get the same folds
    given.fit(popm.kernels.rbf(X, gamma=0.2), shares)
    named = KernelProportionalOdds(gamma=0.2, **settings).fit(X, shares)
    assert given.precision_ == pytest.approx(named.precision_, rel=1e-3)


@pytest.mark.parametrize("weighting", ["votes", "auto"])
@pytest.mark.parametrize("form", [sparse.csr_array, lambda X: da.from_array(X, (70, -1))])
def test_sparse_and_dask_rows_weigh_as_dense_ones(form, weighting):
    dense = ProportionalOdds(weighting=weighting).fit(X, COUNTS)
    other = ProportionalOdds(weighting=weighting).fit(form(X), COUNTS)
    assert_close(other.coef_, dense.coef_, 1e-4)


def test_auto_is_rows_for_labels_and_shares():
    for data in (labelled(), problem()):
        auto, rows = (ProportionalOdds(weighting=w).fit(*data) for w in ("auto", "rows"))
        assert_close(auto.coef_, rows.coef_, 0)
        assert (auto.precision_ is None) == (data[1].ndim == 1)


@pytest.mark.parametrize("weighting", ["votes", "auto"])
def test_given_weights_multiply_those_of_the_weighting(weighting):
    weights = np.arange(len(X)) % 3
    model = ProportionalOdds(weighting=weighting).fit(X, COUNTS, weights)
    s = model.precision_
    each = TOTALS if weighting == "votes" else TOTALS * (1 + s) / (TOTALS + s)
    assert_close(model.coef_, ProportionalOdds().fit(X, COUNTS, weights * each).coef_, 1e-5)


@pytest.mark.parametrize("name", having("weighting"))
def test_weights_of_one_change_nothing(name):
    fits = (make(name, weighting="auto").fit(X[:12], COUNTS[:12], w) for w in (None, np.ones(12)))
    assert_close(*(fit.predict(X) for fit in fits), 1e-5)


@pytest.mark.parametrize("name", having("weighting"))
def test_votes_cannot_be_read_off_shares(name):
    with pytest.raises(ValueError, match="weighting='votes' needs counts"):
        make(name, weighting="votes").fit(*problem())
