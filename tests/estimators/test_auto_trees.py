"""AutoMembership's trees: at the real size, under constraints and within budgets."""

import numpy as np
import pandas as pd
import pytest
from model_files import assert_same, through_file
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.model_selection import TimeSeriesSplit
from support import peak_bytes

from popm import AutoMembership
from popm.dominance import is_monotone
from popm.metrics import ranked_probability_score


def shares_at(latent):
    return np.diff(expit([-1.0, 1.0] - latent[:, None]), prepend=0, append=1)


def chequered(rows, seed=0):
    """Sharp steps in two features together, which no kernel follows; votes; and the truth."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 3, size=(rows, 3))
    shares = shares_at(3 * ((X[:, 0] > 0.7) & (X[:, 1] % 1.5 > 0.5)) - 1.5)
    return X, rng.multinomial(5, shares), shares


@pytest.fixture
def small_sample(monkeypatch):
    """So that a few thousand rows are a large table."""
    monkeypatch.setattr("popm._selection.auto.problem._TUNING_ROWS", 100)
    monkeypatch.setattr("popm._selection.auto.problem._LARGE", 1000)


def weight_of_trees(model):
    return sum(member["weight"] for member in model.chosen_ if "trees" in member["kernel"])


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(2)])
def test_the_blend_and_its_score_are_those_of_the_real_size(small_sample, cv, tmp_path):
    (X, counts, _), (new, new_counts, truth) = chequered(3000), chequered(3000, seed=1)
    model = AutoMembership(cv=cv, random_state=0).fit(X, counts)
    assert weight_of_trees(model) > 0.8
    assert ranked_probability_score(truth, model.predict(new)) < 0.01  # the mean scores 0.15
    found = ranked_probability_score(new_counts, model.predict(new))
    assert -model.best_score_ == pytest.approx(found, rel=0.12)
    loaded = through_file(model, tmp_path)
    assert_same(loaded, model)
    loaded.refit(X, counts[:, ::-1])
    assert ranked_probability_score(truth[:, ::-1], loaded.predict(new)) < 0.01


def test_kernels_keep_a_smooth_table(small_sample):
    X = np.random.default_rng(0).normal(size=(2000, 2))
    model = AutoMembership(random_state=0).fit(X, shares_at(np.sin(X[:, 0] + X[:, 1])))
    assert weight_of_trees(model) < 0.3


def test_trees_that_lag_far_behind_are_not_grown_at_the_real_size(
    small_sample, monkeypatch, capsys
):
    monkeypatch.setattr("popm._selection.auto.problem._TUNING_ROWS", 900)
    X = np.random.default_rng(0).normal(size=(2000, 3))
    truth = shares_at(2 * np.sin(X.sum(axis=1)))
    model = AutoMembership(random_state=0, verbose=True).fit(X, truth)
    assert "trees, on 2,000 rows" not in capsys.readouterr().out
    assert len(model.chosen_) == 1
    assert ranked_probability_score(truth, model.predict(X)) < 1e-3


def test_trees_join_one_latent_score_on_any_number_of_threads(small_sample):
    X, counts, _ = chequered(1200)
    one, two = (
        AutoMembership(monotone=True, random_state=0, n_threads=n).fit(X, counts) for n in (1, 2)
    )
    assert weight_of_trees(one) > 0.5
    assert is_monotone(one, X[:200])
    assert_array_equal(one.predict_latent(X), two.predict_latent(X))


def test_a_long_table_stays_within_the_memory_budget(small_sample):
    X, counts, truth = chequered(40_000)
    model = AutoMembership(memory_budget_mb=4, monotonic_cst=[1, 0, 0], random_state=0)
    model.fit(X[:20], counts[:20])  # imports take memory too
    assert peak_bytes(lambda: model.fit(X, counts)) < 1.2 * 4 * 2**20 + 3 * counts.nbytes
    assert ranked_probability_score(truth, model.predict(X)) < 0.01


@pytest.mark.parametrize("rows", [3, 40, 400])
@pytest.mark.parametrize("form", ["frame", "sparse"])
def test_a_constraint_holds_everywhere_even_against_the_data(rows, form):
    rng = np.random.default_rng(rows)
    price, size = rng.normal(size=(2, rows))
    counts = rng.multinomial(20, shares_at(np.sin(3 * price) + price / 2 + size)) + 1

    def table(price, size):
        if form == "frame":
            return pd.DataFrame({"size": size, "price": price})
        return sparse.csr_array(np.c_[size, price, np.zeros((len(size), 300))])

    signs = {"price": -1, "size": 1} if form == "frame" else {1: -1, 0: 1}
    model = AutoMembership(monotonic_cst=signs, random_state=0).fit(table(price, size), counts)
    assert {member["kernel"] for member in model.chosen_} <= {"linear", "trees"}
    grid = np.linspace(-5, 5, 30)
    prices, sizes = (each.ravel() for each in np.meshgrid(grid, grid, indexing="ij"))
    below = model.predict_cumulative(table(prices, sizes)).reshape(30, 30, -1)
    assert np.diff(below, axis=0).min() > -1e-12
    assert np.diff(below, axis=1).max() < 1e-12
    assert rows < 40 or (below[:, 0, 0] - below[:, -1, 0]).min() > 0.3


def test_a_blend_of_kernels_is_not_refitted_under_a_constraint():
    X = np.linspace(-2, 2, 20)[:, None]
    Y = shares_at(np.sin(3 * X[:, 0]))
    model = AutoMembership(random_state=0).fit(X, Y).set_params(monotonic_cst=[1])
    with pytest.raises(ValueError, match="chosen without monotonic_cst"):
        model.refit(X, Y)
