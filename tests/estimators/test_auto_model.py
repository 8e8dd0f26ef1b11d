"""AutoMembership: that its choices follow the data, and keep their promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from popm import AutoMembership, KernelProportionalOdds, ProportionalOdds
from popm._selection.auto.blend import blend_weights
from popm.datasets import load_pneumo, make_paper_problem
from popm.dominance import is_monotone


def shares_from(latent, rng, precision=100):
    Y = rng.gamma(precision * np.diff(expit([-1.0, 1.0] - latent[:, None]), prepend=0, append=1))
    return Y / Y.sum(axis=1, keepdims=True)


def test_it_learns_the_papers_problem_from_200_rows():
    X, Y = make_paper_problem(1200, random_state=0)
    model = AutoMembership(random_state=0).fit(X[:200], Y[:200])
    assert -model.score(X[200:], Y[200:]) < 0.15
    assert "full" in model.chosen_[0]["metric"]
    weights = [member["weight"] for member in model.chosen_]
    assert weights == sorted(weights, reverse=True)
    assert sum(weights) == pytest.approx(1)


def test_it_loses_little_where_the_linear_model_is_true():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1060, 3))
    Y = shares_from(X @ [1.0, -0.5, 0.0], rng)
    auto, linear = (
        m.fit(X[:60], Y[:60]) for m in (AutoMembership(random_state=0), ProportionalOdds())
    )
    assert -auto.score(X[60:], Y[60:]) < -1.08 * linear.score(X[60:], Y[60:])


def test_it_takes_ranks_for_skewed_features():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(600, 2))
    X, Y = np.exp(4 * hidden), shares_from(hidden.sum(axis=1), rng)
    model = AutoMembership(random_state=0).fit(X[:100], Y[:100])
    plain = KernelProportionalOdds().fit(X[:100], Y[:100])
    assert model.chosen_[0]["features"] in ("ranks", "warped")
    assert -model.score(X[100:], Y[100:]) < -0.4 * plain.score(X[100:], Y[100:])


@pytest.mark.parametrize("columns", [0, slice(None)])
def test_a_sentinel_does_not_hide_a_feature(columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    Y = shares_from(X[:, 0] + np.sin(2 * X[:, 1]), rng)
    X[7, columns] = -99999
    model = AutoMembership(cv=3, random_state=0).fit(X[:200], Y[:200])
    assert -model.score(X[200:], Y[200:]) < 0.09  # the true shares score 0.06, and the mean 0.4


def test_monotone_gives_one_latent_score():
    X, Y = make_paper_problem(300, random_state=0)
    model = AutoMembership(monotone=True, random_state=0).fit(X[:28], Y[:28])
    assert len(model.chosen_) > 1
    assert all(member["deviation"] == 0 for member in model.chosen_)
    assert is_monotone(model, X)
    cumulative = model.predict_cumulative(X)[np.argsort(model.predict_latent(X))]
    assert (np.diff(cumulative, axis=0) <= 1e-15).all()
    assert not hasattr(AutoMembership(), "predict_latent")


@pytest.mark.parametrize(
    ("scoring", "expected"), [("maec", 0.2), ("log_loss", 0.41), ("rps", 0.41)]
)
def test_scoring_chooses_between_the_median_and_the_mean(scoring, expected):
    first = np.where(np.arange(100) % 10 < 7, 0.2, 0.9)
    X = np.random.default_rng(0).normal(size=(100, 1))
    model = AutoMembership(scoring=scoring, random_state=0).fit(X, np.c_[first, 1 - first])
    assert np.median(model.predict(X)[:, 0]) == pytest.approx(expected, abs=0.05)


def test_eight_rows_are_enough_and_a_seed_repeats_the_fit():
    X, Y = load_pneumo(return_X_y=True)
    first, second = (AutoMembership(random_state=3, n_threads=n).fit(X, Y) for n in (1, 2))
    assert_array_equal(first.predict(X), second.predict(X))
    assert -first.score(X, Y) < 0.1


def test_too_few_distinct_rows_get_the_linear_model():
    model = AutoMembership(random_state=0).fit([[0], [1]], [[40, 10], [15, 35]], [50, 50])
    assert [member["kernel"] for member in model.chosen_] == ["linear"]
    assert_allclose(model.predict([[0], [1]])[:, 1], [0.2, 0.7], atol=0.01)


def test_many_rows_are_tuned_on_a_sample_and_fitted_whole(monkeypatch, capsys):
    monkeypatch.setattr("popm._selection.auto.problem._TUNING_ROWS", 60)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1))
    Y = shares_from(2 * np.sin(2 * X[:, 0]), rng, precision=30)
    model = AutoMembership(random_state=0, verbose=True).fit(X, Y)
    truth = shares_from(2 * np.sin(2 * X[:, 0]), rng, precision=1e9)
    assert -model.score(X, truth) < 0.025
    assert "held-out loss" in capsys.readouterr().out


@pytest.mark.parametrize("rows", [40, 400])
def test_a_blend_cancels_opposite_errors_and_drops_a_bad_candidate(rows):
    rng = np.random.default_rng(0)
    error = rng.normal(size=(rows, 1))
    outputs = np.array([error, -error, error + 5])
    weights = blend_weights(outputs, lambda o: abs(o).sum(axis=2), np.ones(rows), 0)
    assert_allclose(weights, [0.5, 0.5, 0])
