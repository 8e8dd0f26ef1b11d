"""KernelProportionalOddsCV against real refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    StratifiedKFold,
    cross_val_score,
)

from popm import KernelProportionalOdds, KernelProportionalOddsCV, kernels
from popm.datasets import make_paper_problem


def wavy(rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 2))
    latent = 2 * np.sin(2 * X[:, 0]) + X[:, 1]
    cumulative = 1 / (1 + np.exp(latent[:, None] - [-1.0, 1.0]))
    Y = np.random.default_rng(seed).gamma(15 * np.diff(cumulative, prepend=0, append=1))
    return X, Y / Y.sum(axis=1, keepdims=True)


def score_at(model, alpha, gamma):
    return model.cv_results_["mean_test_score"][
        model.cv_results_["params"].index({"alpha": alpha, "gamma": gamma})
    ]


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("alpha", [1.0, 0.1, 0.01])
def test_approximate_leave_one_out_is_near_the_real_thing(alpha, link):
    X, Y = wavy(80)
    shared = {"standardize": False, "link": link}
    model = KernelProportionalOddsCV(alphas=[alpha], gammas=[0.5], scoring="maec", **shared)
    model.fit(X, Y)
    plain = KernelProportionalOdds(alpha=alpha, gamma=0.5, **shared)
    real = cross_val_score(plain, X, Y, cv=LeaveOneOut()).mean()
    assert model.best_score_ == pytest.approx(real, rel=0.02)
    assert plain.fit(X, Y).score(X, Y) != pytest.approx(real, rel=0.04)


def test_a_splitter_gives_the_scores_of_a_grid_search():
    X, Y = wavy(90)
    alphas, gammas, cv = [0.01, 0.1, 1.0], [0.1, 0.5, 2.5], KFold(3, shuffle=True, random_state=0)
    model = KernelProportionalOddsCV(alphas=alphas, gammas=gammas, cv=cv, standardize=False)
    model.set_params(scoring="maec")
    search = GridSearchCV(
        KernelProportionalOdds(standardize=False), {"alpha": alphas, "gamma": gammas}, cv=cv
    )
    model.fit(X, Y), search.fit(X, Y)
    ours = [score_at(model, **params) for params in search.cv_results_["params"]]
    assert_allclose(ours, search.cv_results_["mean_test_score"], rtol=2e-3)
    assert {"alpha": model.alpha_, "gamma": model.gamma_} == search.best_params_
    assert_allclose(model.predict(X), search.predict(X), atol=1e-6)
    splits = [model.cv_results_[f"split{fold}_test_score"] for fold in range(3)]
    assert_allclose(np.mean(splits, axis=0), model.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    ("alphas", "gammas"),
    [([100, 1000], [0.3, 1]), ([0.1, 1], [30, 100]), ([30, 300], [1e-3, 1e-2])],
)
def test_the_search_widens_from_a_poor_grid(alphas, gammas):
    X, Y = wavy(150)
    model = KernelProportionalOddsCV(alphas=alphas, gammas=gammas, scoring="maec").fit(X, Y)
    assert model.best_score_ == pytest.approx(
        KernelProportionalOddsCV(scoring="maec").fit(X, Y).best_score_, rel=0.05
    )
    assert model.alpha_ not in alphas or model.gamma_ not in gammas


def test_groups_stop_near_copies_from_leaking():
    X, Y = wavy(40)
    groups = np.repeat(np.arange(40), 3)
    X, Y = X[groups] + 1e-6 * np.random.default_rng(0).normal(size=(120, 2)), Y[groups]
    leaky = KernelProportionalOddsCV().fit(X, Y)
    grouped = KernelProportionalOddsCV().fit(X, Y, groups=groups)
    assert grouped.score(*wavy(500, seed=1)) > leaky.score(*wavy(500, seed=1))
    assert -grouped.best_score_ > -2 * leaky.best_score_


def test_stratified_folds_work_with_shares():
    X, Y = wavy(60)
    model = KernelProportionalOddsCV(cv=StratifiedKFold(3)).fit(X, Y)
    assert model.cv_results_["rank_test_score"].min() == 1
    assert "split2_test_score" in model.cv_results_


def test_a_precomputed_kernel_tunes_alpha_alone():
    X, Y = wavy(60)
    given = KernelProportionalOddsCV(kernel="precomputed").fit(kernels.rbf(X, gamma=0.5), Y)
    named = KernelProportionalOddsCV(gammas=[0.5], standardize=False).fit(X, Y)
    assert (given.alpha_, given.gamma_) == (named.alpha_, None)
    assert given.best_score_ == pytest.approx(named.best_score_)


def test_a_rich_fit_is_scored_again_on_more_landmarks():
    X, Y = make_paper_problem(700, random_state=0)
    settings = {"alphas": [0.01], "gammas": [1 / 7], "cv": KFold(4), "scoring": "maec"}
    closely = KernelProportionalOddsCV(**settings).fit(X, Y)
    few = KernelProportionalOddsCV(n_components=288, random_state=0, **settings).fit(X, Y)
    exact = cross_val_score(KernelProportionalOdds(alpha=0.01), X, Y, cv=KFold(4)).mean()
    assert closely.best_score_ == pytest.approx(exact, rel=0.005)
    assert few.best_score_ < 1.02 * exact
