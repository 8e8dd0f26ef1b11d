"""`ProportionalOddsCV`, against plain fits of each setting on each split."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csc_matrix, csr_array
from scipy.special import expit
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from support import assert_close, problem, refused

from popm import ProportionalOdds, ProportionalOddsCV, metrics
from popm.baselines import MeanMembership

MEASURES = {
    "maec": metrics.maec,
    "log_loss": metrics.soft_log_loss,
    "rps": metrics.ranked_probability_score,
}


def shares(rng, latent, votes=50):
    cumulative = expit(np.array([-1.0, 1.0]) - latent[:, None])
    return rng.multinomial(votes, np.diff(cumulative, prepend=0, append=1))


def word_counts(rows=300, words=400):
    rng = np.random.default_rng(0)
    X = rng.poisson(2 / np.arange(2, words + 2), (rows, words)).astype(float)
    return X, shares(rng, X @ rng.normal(0, 0.3, words))


@pytest.mark.parametrize(
    ("scoring", "cv", "link"),
    [
        ("maec", KFold(3), "logit"),
        ("log_loss", TimeSeriesSplit(3), "probit"),
        ("rps", GroupKFold(3), "cloglog"),
    ],
)
def test_scores_are_those_of_separate_fits(scoring, cv, link):
    X, Y = problem(90, 6)
    X, weights = X * [1, 10, 0.1, 1, 1, 1], 1.0 + np.arange(90) % 3
    groups = np.arange(90) % 7 if isinstance(cv, GroupKFold) else None
    model = ProportionalOddsCV(alphas=[0.3, 30], scoring=scoring, cv=cv, link=link)
    model.set_params(standardize=link != "probit")
    results = model.fit(X, Y, weights, groups).cv_results_
    assert len(results["params"]) == 2
    for at, setting in enumerate(results["params"]):
        for fold, (train, test) in enumerate(cv.split(X, groups=groups)):
            plain = ProportionalOdds(link=link, **setting).fit(X[train], Y[train], weights[train])
            loss = MEASURES[scoring](Y[test], plain.predict(X[test]), sample_weight=weights[test])
            assert_close(results[f"split{fold}_test_score"][at], -loss, 5e-4)
    best = results["params"][results["mean_test_score"].argmax()]
    assert best == {"alpha": model.alpha_, "standardize": model.standardize_}
    assert_close(model.coef_, ProportionalOdds(link=link, **best).fit(X, Y, weights).coef_)


def test_sparse_rows_give_the_dense_fit_and_words_are_not_standardised():
    X, Y = word_counts()
    dense = ProportionalOddsCV().fit(X, Y)
    assert not dense.standardize_
    for container in (csr_array, csc_matrix):
        sparse = ProportionalOddsCV().fit(container(X), Y)
        assert (sparse.alpha_, sparse.standardize_) == (dense.alpha_, False)
        assert_close(sparse.predict(container(X)), dense.predict(X), 1e-5)


def test_features_in_different_units_are_standardised():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 60))
    Y = shares(rng, X @ rng.normal(0, 0.15, 60), votes=12)
    assert ProportionalOddsCV().fit(X * np.logspace(-3, 3, 60), Y).standardize_


@settings(max_examples=4)
@given(st.integers(0, 99), st.sampled_from([2, 30, 100]), st.sampled_from([1e-4, 1.0, 1e5]))
def test_the_default_path_finds_the_best_of_a_wide_grid(seed, features, unit):
    X, Y = problem(80, features, seed=seed)
    grid = ProportionalOddsCV(alphas=np.logspace(-1, 5, 13), standardize=False).fit(X, Y)
    found = ProportionalOddsCV(standardize=False).fit(X * unit, Y)
    assert found.best_score_ > 1.003 * grid.best_score_


@pytest.mark.parametrize("how", ["copies", "groups"])
def test_rows_that_repeat_do_not_fool_it(how):
    rng = np.random.default_rng(0)
    X, Y, rows = rng.normal(size=(200, 150)), rng.dirichlet(np.ones(3), 200), np.arange(600) % 200
    jitter, groups = (0, None) if how == "copies" else (0.01, rows)
    model = ProportionalOddsCV(alphas=[1, 1e2, 1e4], standardize=True, scoring="maec")
    model.fit(X[rows] + rng.normal(0, jitter, (600, 150)), Y[rows], groups=groups)
    assert model.best_score_ < 0.97 * MeanMembership().fit(X, Y).score(X, Y)


def test_votes_on_one_item_share_a_fold():
    rng, item = np.random.default_rng(0), np.arange(800) % 100
    X = rng.normal(size=(100, 90))[item]
    y = shares(rng, rng.normal(0, 2, 100)[item], votes=1).argmax(axis=1)
    mean = metrics.soft_log_loss(y, MeanMembership().fit(X, y).predict(X))
    assert -ProportionalOddsCV(scoring="log_loss").fit(X, y).best_score_ > 0.97 * mean


@pytest.mark.parametrize(("cells", "strength"), [(2, 50.0), (6, 1.0), (20, 1.0)])
def test_many_labels_in_a_few_cells_are_not_copies(cells, strength):
    rng, cell = np.random.default_rng(0), np.arange(1000) % cells
    X, Y = np.eye(cells)[cell], shares(rng, strength * np.linspace(-2, 2, cells)[cell], votes=1)
    y = np.unique(Y.argmax(axis=1), return_inverse=True)[1]
    best = metrics.soft_log_loss(y, ProportionalOdds(alpha=1.0).fit(X, y).predict(X))
    assert_close(-ProportionalOddsCV(scoring="log_loss").fit(X, y).best_score_, best, 0.04)


def test_a_sentinel_is_named():
    X, Y = problem(200)
    X[7, 1] = -9999
    with refused("row 7, column 1, has -9999"):
        ProportionalOddsCV().fit(X, Y)


def test_weighting_by_votes_equals_the_totals_as_weights():
    rng = np.random.default_rng(0)
    X, totals = rng.normal(size=(100, 5)), rng.integers(11, 300, 100)
    Y = shares(rng, X[:, 0], totals)
    by_votes = ProportionalOddsCV(weighting="votes").fit(X, Y)
    by_weights = ProportionalOddsCV().fit(X, Y, totals / totals.mean())
    assert_close(by_votes.predict(X), by_weights.predict(X))
    assert_close(by_votes.best_score_, by_weights.best_score_)


@pytest.mark.parametrize(
    ("parameters", "groups", "message"),
    [
        ({"alphas": [-1.0]}, None, "alphas"),
        ({"alphas": []}, None, "alphas"),
        ({"cv": 1}, None, "cv"),
        ({"cv": []}, None, "no split"),
        ({"scoring": "r2"}, None, "scoring"),
        ({"standardize": "yes"}, None, "standardize"),
        ({}, [0] * 40, "2 groups"),
        ({}, [0, 1], "groups"),
    ],
)
def test_bad_settings_are_named(parameters, groups, message):
    with pytest.raises(ValueError, match=message):
        ProportionalOddsCV(**parameters).fit(*problem(), groups=groups)
