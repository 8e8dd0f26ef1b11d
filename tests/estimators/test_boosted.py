"""BoostedOdds as its users meet it."""

import _thread
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.special import expit
from support import assert_close, labelled, problem

import popm
from popm import BoostedOdds
from popm.metrics import ranked_probability_score


def fit(X, Y, *args, groups=None, **settings):
    return BoostedOdds(random_state=0, **settings).fit(X, Y, *args, groups=groups)


def shares_at(latent, spread=1.0):
    cuts = (np.array([-1.5, -0.5, 0.5, 1.5]) - latent[:, None]) / np.reshape(spread, (-1, 1))
    return np.diff(expit(cuts), prepend=0, append=1)


def shop(rows, seed=0):
    """A raw frame whose price matters in steps that go both ways, and its true shares."""
    rng = np.random.default_rng(seed)
    price, brand = rng.integers(1, 40, rows), rng.integers(30, size=rows)
    size, age = rng.integers(3, size=rows), rng.normal(size=rows)
    latent = np.sin(price / 2) - price / 15 * (1 + (age > 0)) + np.cos(brand) + size + 1
    X = pd.DataFrame(
        {
            "price": price,
            "brand": [f"b{at}" for at in brand],
            "size": pd.Categorical.from_codes(size, ["S", "M", "L"], ordered=True),
            "age": np.where(rng.random(rows) < 0.1, np.nan, age),
            "noise": rng.normal(size=rows),
        }
    )
    return X, shares_at(latent, 1 + (price > 20))


def votes(shares, count, seed=0):
    return np.random.default_rng(seed).multinomial(count, shares)


def test_it_finds_an_interaction_and_a_spread_that_one_score_cannot():
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 4))
    truth = shares_at(2 * np.sign(X[:, 0] * X[:, 1]), np.exp(X[:, 2]))
    Y = votes(truth[:2000], 20)
    free, single = (fit(X[:2000], Y, monotone=flag) for flag in (False, True))
    errors = [ranked_probability_score(truth[2000:], m.predict(X[2000:])) for m in (free, single)]
    constant = ranked_probability_score(truth[2000:], np.tile(truth.mean(axis=0), (1000, 1)))
    assert errors[0] < 0.05 * constant
    assert 1.3 * errors[0] < errors[1] < 0.2 * constant


def test_a_raw_frame_is_learned_and_its_columns_are_ranked():
    (X, truth), (new, new_truth) = shop(2500), shop(500, 1)
    model = fit(X, votes(truth, 10))
    assert ranked_probability_score(new_truth, model.predict(new)) < 0.02
    assert list(model.columns_) == list(X)
    importances = dict(zip(X, model.feature_importances_, strict=True))
    assert importances["price"] == max(importances.values())
    assert importances["noise"] < 0.05 < min(importances["brand"], importances["size"])


def test_noise_stops_it_early_and_the_held_out_score_is_honest():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 5)), rng.integers(3, size=1500)
    for model in (
        fit(X, y),
        fit(np.tile(X, (3, 1)), np.tile(y, 3)),
    ):  # copies are held out together
        assert model.n_iter_ <= 30
        assert -model.best_score_ == pytest.approx(4 / 9, rel=0.03)
        assert abs(model.predict(rng.normal(size=(500, 5))) - 1 / 3).mean() < 0.03


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(80), 15)
    X = rng.normal(size=(80, 2))[site] + rng.normal(0, 0.001, (1200, 2))
    y = rng.integers(3, size=80)[site]
    assert -fit(X, y).best_score_ < 0.2
    assert -fit(X, y, groups=site).best_score_ > 0.4
    with pytest.raises(ValueError, match="one group"):
        fit(X, y, groups=np.zeros(1200))


def test_one_score_orders_all_predictions():
    X, Y = problem(400, classes=5)
    model = fit(X, Y, monotone=True)
    cumulative = model.predict_cumulative(X)[np.argsort(model.predict_latent(X))]
    assert (np.diff(cumulative, axis=0) <= 1e-15).all()
    assert np.ptp(cumulative[:, 1]) > 0.5
    with pytest.raises(ValueError, match="monotone=False"):
        fit(X, Y, max_iter=2).set_params(monotone=True).predict_latent(X)


@pytest.mark.parametrize("monotone", [False, True])
def test_constraints_hold_everywhere(monotone):
    X, truth = shop(1500)
    Y, rows = votes(truth, 10), shop(40, 1)[0].assign(brand=[f"b{at}" for at in range(40)])

    def most_rise(model, name, values):
        """Of any cumulative share, and so the most that a prediction falls."""
        grid = pd.concat([rows.assign(**{name: value}) for value in values])
        return np.diff(model.predict_cumulative(grid).reshape(len(values), -1), axis=0).max()

    prices = [1e9, 200, *np.arange(41, 0, -0.5), -50, -1e9]
    assert most_rise(fit(X, Y, monotone=monotone, max_iter=60), "price", prices) > 0.02
    signs = {"price": -1, "size": 1, "noise": 1}
    model = fit(X, Y, monotone=monotone, monotonic_cst=signs, max_iter=60)
    assert most_rise(model, "price", prices) <= 1e-15
    assert most_rise(model, "size", ["S", "M", "L"]) <= 1e-15
    assert most_rise(model, "noise", np.linspace(-4, 4, 60)) <= 1e-15
    assert most_rise(model, "price", [1, 39]) > 0.3


def test_constraints_on_an_array_go_by_position():
    X, Y = problem(300)
    listed, named = (fit(X, Y, monotonic_cst=signs) for signs in ([-1, 0, 1], {0: -1, 2: 1}))
    assert_array_equal(listed.predict(X), named.predict(X))
    numbered = pd.DataFrame(X, columns=[2, 1, 0])  # these are names, not positions
    by_name = fit(numbered, Y, monotonic_cst={2: -1, 0: 1})
    assert_array_equal(by_name.predict(numbered), listed.predict(X))
    step = np.array([-0.3, 0, 0.3])
    assert (listed.predict_cumulative(X + step) <= listed.predict_cumulative(X) + 1e-15).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotonic_cst": {"cost": 1}}, "names.*cost.*columns of X are.*price"),
        ({"monotonic_cst": {"brand": 1}}, "brand.*no order"),
        ({"monotonic_cst": [1, 0]}, "2 signs, but X has 5"),
        ({"monotonic_cst": {"price": 2}}, "-1, 0 and 1"),
        ({"monotonic_cst": "price"}, "-1, 0 and 1"),
        ({"learning_rate": 2}, "at most 1"),
        ({"max_leaf_nodes": 257}, "2 to 256"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        fit(*shop(100), **settings)


def test_a_constraint_on_digits_that_may_be_codes_is_refused():
    X, Y = shop(200)  # a far one would be read as a gap, out of order
    with pytest.raises(ValueError, match=r"price.*cast it to numbers"):
        fit(X.assign(price=(X.price + 10_000).astype(str)), Y, monotonic_cst={"price": -1})


def test_sparse_rows_are_refused():
    X, y = labelled()
    with pytest.raises(TypeError, match=r"sparse.*toarray"):
        fit(sparse.csr_array(X), y)


def test_the_unit_of_the_weights_does_not_matter_and_rows_of_weight_0_do_not_count():
    X, Y = problem(200)
    weights = np.random.default_rng(0).integers(4, size=200).astype(float)
    expected = fit(X[weights > 0], Y[weights > 0], weights[weights > 0]).predict(X)
    for scale in (2.0**-300, 2.0**300):
        assert_array_equal(fit(X, Y, weights * scale).predict(X), expected)


def test_rows_with_more_votes_weigh_more_and_the_precision_is_found():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2000, 2))
    truth = shares_at(2 * X[:, 0])
    drawn = rng.gamma(30 * truth)
    Y = rng.multinomial(rng.choice([1, 200], 2000, p=[0.8, 0.2]), drawn / drawn.sum(1)[:, None])
    auto, by_rows = fit(X, Y), fit(X, Y, weighting="rows")
    assert auto.precision_ == pytest.approx(30, rel=0.25)
    assert by_rows.precision_ is None
    errors = [ranked_probability_score(truth, model.predict(X)) for model in (auto, by_rows)]
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.parametrize("rows", [2, 3, 8])
def test_a_few_rows_are_enough(rows):
    X = np.arange(rows, dtype=float)[:, None]
    model = fit(X, votes(shares_at(np.linspace(-2, 2, rows)), 500))
    assert model.predict(X)[0, 0] > model.predict(X)[-1, 0] + 0.2
    assert np.isnan(model.best_score_) == (rows < 4)


def test_progress_is_printed(capsys):
    model = fit(*problem(300), verbose=True, learning_rate=0.01, max_iter=100)
    lines = capsys.readouterr().out.splitlines()
    assert "round 10: held-out RPS" in lines[0]
    assert f"kept 100 rounds: held-out RPS {-model.best_score_:.6g}" in lines[-1]


def test_an_interrupt_leaves_the_earlier_fit():
    X, Y = problem(5000)
    model = fit(X[:100], Y[:100])
    before = model.predict(X)
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(learning_rate=1e-3, max_iter=10**6).fit(X, Y)
    timer.join()
    assert_array_equal(model.predict(X), before)


def test_a_saved_model_predicts_the_same(tmp_path):
    X, Y = shop(300)
    model = fit(X, Y, monotonic_cst={"price": -1}, max_iter=20)
    popm.save(model, tmp_path / "model.popm")
    loaded = popm.load(tmp_path / "model.popm")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(X), model.predict(X))


def melted(X, counts):
    rows, labels = np.nonzero(counts)
    return X.take(rows, axis=0), labels, counts[rows, labels]


@pytest.mark.parametrize("kind", [BoostedOdds, popm.AutoMembership])
@pytest.mark.parametrize("form", [np.asarray, lambda X: pd.DataFrame(X).add_prefix("x")])
def test_a_long_table_of_counts_gives_the_wide_one_s_fit(kind, form):
    X, counts = popm.datasets.load_pneumo(return_X_y=True)
    X, counts = form(np.asarray(X)), np.asarray(counts) + 1
    wide, long = (kind(random_state=0).fit(*each) for each in ((X, counts), melted(X, counts)))
    assert_close(long.predict(X), wide.predict(X), 1e-9)


def test_weights_that_are_even_within_items_are_not_taken_for_counts():
    X, labels = np.repeat(np.arange(30.0), 2)[:, None], np.tile([0, 1, 1, 2], 15)
    weights = np.tile([99, 99, 1, 1], 15)
    model = BoostedOdds(learning_rate=1e-6, random_state=0).fit(X, labels, weights)
    assert_close(model.predict(X).mean(axis=0), [0.495, 0.5, 0.005], 1e-3)


def test_a_survey_s_weighted_votes_stay_labels_but_items_of_equal_features_are_pooled():
    rng = np.random.default_rng(0)
    X = rng.integers(30, size=(300, 1)).astype(float)
    counts = rng.multinomial(30, shares_at(X[:, 0] / 10 - 1.5))
    assert fit(*melted(X, counts)).precision_ is not None
    labels = rng.multinomial(1, counts / 30).argmax(axis=1)
    assert fit(X, labels, rng.integers(500, 2000, size=300)).precision_ is None


def test_a_constraint_keeps_the_effects_that_do_not_hold_its_column():
    rng = np.random.default_rng(0)
    shop, day, price = rng.integers([[40], [40], [12]], size=(3, 3000))
    pairs, by_price = rng.normal(0, 2, (40, 40)), rng.normal(0, 2, 12)
    X = pd.DataFrame({"shop": shop, "day": day % 10, "price": price}).astype({"shop": "category"})
    X["day"] = X["day"].astype("category")
    truth = expit(pairs[shop, day % 10] + by_price[price])
    Y = rng.multinomial(20, np.c_[1 - truth, truth])
    model = BoostedOdds(monotonic_cst={"price": -1}, max_iter=50, random_state=0).fit(X, Y)
    assert model.columns_["price"].endswith("gives price")
    assert ":effect" in model.columns_["day"]
    offers = X.iloc[[0] * 12].assign(price=np.arange(12))
    assert (np.diff(model.predict(offers)[:, 0]) >= -1e-15).all()
