"""`FrameEncoder`'s effects, its guards against leakage, and its place in scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from support import allowing, assert_close

import popm
from popm import FrameEncoder, ProportionalOdds, ProportionalOddsCV
from popm._backend import native
from popm._data.columns.table import read_frame
from popm._encoding.fitting import fit_encoding
from popm.baselines import MeanMembership


def words(prefix, codes):
    return [f"{prefix}{code}" for code in codes]


def votes(rng, latent, scale=1.0, each=20):
    cuts = (np.array([-1.5, 0, 1.5]) - latent[:, None]) / np.reshape(scale, (-1, 1))
    return rng.multinomial(each, np.diff(expit(cuts), prepend=0, append=1))


def ratings(rows=900, seed=0):
    """Raters crossed with items, who mostly rate items of their own kind; and the true effects."""
    rng = np.random.default_rng(seed)
    rater = rng.integers(0, 40, rows)
    item = np.where(rng.random(rows) < 0.7, rater, rng.integers(0, 40, rows))
    truth = {"rater": rng.normal(0, 0.6, 40)[rater], "item": rng.normal(0, 0.6, 40)[item]}
    X = pd.DataFrame(
        {
            "key": words("k", range(rows)),
            "rater": words("r", rater),
            "item": words("i", item),
            "arm": rng.choice(["a", "b", "c"], rows),
            "dose": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
        }
    )
    return X, votes(rng, truth["rater"] + truth["item"] + 0.5 * X.dose.fillna(0).to_numpy()), truth


def named():
    return FrameEncoder().set_output(transform="pandas")


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


def test_crossed_effects_are_told_apart():
    X, Y, truth = ratings()
    outputs = named().fit_transform(X, Y)
    for name, effect in truth.items():
        means = pd.Series(Y @ np.arange(4)).groupby(X[name]).transform("mean")
        assert correlation(outputs[f"{name}:effect"], effect) > 0.95 > correlation(means, effect)
    assert_close(outputs["total:effect"], outputs["rater:effect"] + outputs["item:effect"], 1e-12)


def test_a_level_may_change_the_spread_alone():
    rng = np.random.default_rng(0)
    rater, log_scale = rng.integers(0, 30, 600), rng.normal(0, 0.5, 30)
    Y = votes(rng, rng.normal(size=600), np.exp(log_scale[rater]))
    outputs = named().fit_transform(pd.DataFrame({"rater": words("r", rater)}), Y)
    assert correlation(outputs["rater:spread"], log_scale[rater]) > 0.9


@pytest.mark.parametrize(
    "kind", ["pair", "drift", "codes", "latitude", "day_of_week", "month", "hour"]
)
def test_hidden_groupings_are_found(kind):
    rng = np.random.default_rng(0)
    a, b, code = rng.integers(0, [[15], [4], [50]], (3, 1200))
    when = pd.Timestamp("2015") + pd.to_timedelta(rng.integers(0, 50_000, 1200), "h")
    X = pd.DataFrame({"a": words("a", a), "b": words("b", b), "store": code, "when": when})
    X["latitude"] = rng.uniform(40, 50, 60)[site := rng.integers(0, 60, 1200)]
    levels = {"latitude": site}
    levels |= {"pair": 4 * a + b, "drift": 2 * a + (when > X.when.median()), "codes": code}
    truth = rng.normal(size=60)[levels[kind] if kind in levels else getattr(when, kind)]
    outputs = named().fit_transform(X, votes(rng, truth))
    assert correlation(outputs["total:effect"], truth) > 0.9


def test_many_labels_in_each_cell_are_votes_and_not_copies():
    rng = np.random.default_rng(0)
    site, truth = rng.integers(0, 15, 3000), rng.normal(size=15)
    X = pd.DataFrame({"site": words("s", site), "treated": rng.random(3000) < 0.5})
    outputs = named().fit_transform(X, votes(rng, truth[site], each=1).argmax(axis=1))
    assert correlation(outputs["site:effect"], truth[site]) > 0.9


def test_measurements_do_not_name_an_item_but_a_category_does():
    rng, item = np.random.default_rng(0), np.arange(800) % 100
    X = pd.DataFrame({"length": rng.normal(size=100)[item], "width": rng.normal(size=100)[item]})
    y = votes(rng, rng.normal(0, 2, 100)[item], each=1).argmax(axis=1)
    assert list(FrameEncoder().fit(X, y).get_feature_names_out()) == ["length", "width"]
    assert "item:effect" in named().fit_transform(X.assign(item=words("i", item)), y)


def soils(sites, rng):
    """Five samples a site. A site's effect is partly smooth, and partly its own."""
    north, east = rng.uniform(-1, 1, (2, sites))
    truth = np.repeat(4 * north * east + rng.normal(size=sites), 5)
    X = pd.DataFrame({"north": north.repeat(5), "east": east.repeat(5)})
    return X.assign(depth=rng.random(5 * sites)), votes(rng, truth), truth


def test_new_sites_do_as_well_as_with_groups_and_known_ones_better():
    rng = np.random.default_rng(0)
    (X, Y, truth), (new, counts, _) = soils(400, rng), soils(400, rng)
    plain = popm.BoostedOdds(random_state=0).fit(X, Y)
    grouped = popm.BoostedOdds(random_state=0).fit(X, Y, groups=X.north)
    assert "north*east:effect" in plain.columns_["north"].replace("east*north", "north*east")
    assert plain.score(new, counts) > 1.05 * grouped.score(new, counts)
    again = X.assign(depth=0.5), votes(rng, truth)
    assert plain.score(*again) > 0.8 * grouped.score(*again)


def test_a_rounded_measurement_with_a_curved_effect_names_no_sites():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(0, 30, 3000).round(1), "x": rng.normal(size=3000)})
    Y = votes(rng, 2 * np.sin(X.age.to_numpy() / 2))
    assert len({*fit_encoding(read_frame(X), Y / 20, None, None, 0).units}) == 3000


def test_unseen_levels_have_no_effect_and_rare_ones_are_shrunk():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"rater": ["rare"] + ["common"] * 20 + words("r", np.arange(300) % 30)})
    Y = votes(rng, rng.normal(size=321))
    Y[:21] = [0, 0, 0, 20]
    new = pd.DataFrame({"rater": ["new", None, "rare", "common"]})
    unseen, gap, rare, common = named().fit(X, Y).transform(new)["rater:effect"]
    assert unseen == gap == 0 < rare < 0.5 * common


@pytest.mark.parametrize("repeats", [1, 3])
def test_nothing_leaks_from_a_target_of_noise(repeats):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"key": words("k", range(1600)), "x": rng.normal(size=1600)})
    X = X.assign(**{f"c{n}": words("v", rng.integers(0, n, 1600)) for n in (20, 200, 1000)})
    Y, train = rng.dirichlet(np.ones(4), 1600), np.tile(np.arange(600), repeats)
    model = make_pipeline(FrameEncoder(), ProportionalOddsCV(scoring="maec")).fit(
        X.iloc[train], Y[train]
    )
    mean = MeanMembership().fit(X[["x"]][:600], Y[:600])
    assert model.score(X[600:], Y[600:]) == pytest.approx(
        mean.score(X[["x"]][600:], Y[600:]), rel=0.01
    )
    assert model[-1].best_score_ < 0.99 * mean.score(X[["x"]][:600], Y[:600])


def test_categories_with_no_effect_get_no_column_of_their_own():
    X, Y, _ = ratings()
    codes = np.random.default_rng(1).integers(0, 30, (20, len(X)))
    X = X.assign(**{f"noise{at}": words("v", each) for at, each in enumerate(codes)})
    names = FrameEncoder().fit(X, Y).get_feature_names_out()
    assert sum(name.startswith("noise") for name in names) <= 2  # of 40, by chance


def test_a_group_never_informs_its_own_rows():
    X, Y, _ = ratings()
    encoder = named()
    outputs = encoder.fit_transform(X, Y, groups=X.rater)
    assert "rater:effect" not in outputs
    assert "item:effect" in outputs


def test_rows_that_are_held_out_inform_no_row():
    X, Y, _ = ratings()
    encoded = fit_encoding(read_frame(X), Y / 20, None, None, 0)
    test = np.arange(len(X)) % 3 == 0
    before, cross_fit = encoded.holding_out(test), encoded._cross_fits[0]
    cross_fit.Y[cross_fit.places[test]] += 5
    assert_array_equal(encoded.holding_out(test), before)
    assert abs(encoded.holding_out(~test) - before).max() > 1


def test_weights_are_repeats_and_the_order_of_rows_is_immaterial():
    X, Y, _ = ratings(300)
    X, rng = X.drop(columns="key"), np.random.default_rng(0)
    weights = rng.integers(0, 4, 300)
    rows = rng.permutation(np.repeat(np.arange(300), weights))
    weighted, repeated = named().fit(X, Y, weights), named().fit(X.iloc[rows], Y[rows])
    complete = X.dropna()
    assert "total:effect" in weighted.get_feature_names_out()
    assert_close(weighted.transform(complete), repeated.transform(complete), 0.02)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_each_library_gives_the_same_fit(convert):
    X, Y, _ = ratings(300)
    assert_array_equal(
        FrameEncoder().fit_transform(convert(X), Y), FrameEncoder().fit_transform(X, Y)
    )


def test_columns_are_matched_by_name():
    X, Y, _ = ratings(300)
    encoder = FrameEncoder().fit(X, Y)
    expected = encoder.transform(X)
    assert_array_equal(encoder.transform(X.iloc[:, :0:-1].assign(extra=[[1]] * 300)), expected)
    with pytest.warns(UserWarning, match="matching by position"):
        assert_array_equal(encoder.transform(X.to_numpy()), expected)
    with pytest.raises(ValueError, match=r"lacks the columns \['item'\]"):
        encoder.transform(X.rename(columns={"item": "Item"}))


def test_it_says_what_it_did_to_each_column():
    X, Y, _ = ratings()
    account = FrameEncoder().fit(X, Y).columns_
    assert list(account) == list(X)
    assert account["key"] == "identifier; dropped"
    assert account["arm"] == "category of 3 levels; gives arm=a, arm=b, arm=c"
    assert account["rater"].startswith("category of 40 levels; gives rater:effect, total:effect")
    assert account["dose"].startswith(
        f"number, {X.dose.quantile(0.5, 'lower'):g} for a gap; gives dose"
    )


def test_a_failed_fit_keeps_the_last():
    X, Y, _ = ratings(300)
    with pytest.raises(NotFittedError):
        FrameEncoder().transform(X)
    encoder = FrameEncoder().fit(X, Y)
    expected = encoder.transform(X)
    with pytest.raises(ValueError, match="groups"):
        encoder.fit(X[["arm"]], Y, groups=[1, 2])
    assert_array_equal(encoder.transform(X), expected)


def test_a_pipeline_is_validated_saved_and_pickled(tmp_path):
    X, Y, _ = ratings(300)
    X["day"] = pd.date_range("2020", periods=300).strftime("%d/%m/%Y")
    X["price"] = [f"{row / 4:.2f}".replace(".", ",") for row in range(300)]
    model = make_pipeline(FrameEncoder(), ProportionalOdds(alpha=1.0))
    mean = cross_val_score(MeanMembership(), np.zeros((300, 1)), Y, cv=3)
    assert cross_val_score(model, X, Y, cv=3).mean() > 0.7 * mean.mean()
    new = X.assign(rater=["new", *X.rater[1:]])
    expected = model.fit(X, Y).predict(new)
    popm.save(model, tmp_path / "model.popm")
    for restored in (popm.load(tmp_path / "model.popm"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(restored.predict(pl.from_pandas(new)), expected)
        assert restored[0].columns_ == model[0].columns_


def test_groups_are_routed_to_it_in_a_pipeline():
    X, Y, _ = ratings(300)
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(
            FrameEncoder().set_fit_request(groups=True), ProportionalOdds(alpha=1)
        )
        model.fit(X, Y, groups=X.rater)
    assert model[0].columns_ == FrameEncoder().fit(X, Y, groups=X.rater).columns_
    assert model[0].columns_ != FrameEncoder().fit(X, Y).columns_


def test_scikit_learns_checks():
    with allowing("Skipping check|feature names"):
        estimator_checks.check_estimator(FrameEncoder())
        for name in (
            "check_transformer_get_feature_names_out",
            "check_transformer_get_feature_names_out_pandas",
            "check_set_output_transform",
            "check_set_output_transform_pandas",
            "check_set_output_transform_polars",
        ):
            getattr(estimator_checks, name)("FrameEncoder", FrameEncoder())


def test_threads_give_the_same_bits():
    rng, found = np.random.default_rng(0), []
    shop, x = rng.integers(300, size=12_000), rng.normal(size=(12_000, 30))
    X = pd.DataFrame(x).add_prefix("x").assign(shop=[f"{at}a" for at in shop], lot=shop // 7)
    y = np.digitize(x[:, 0] + rng.normal(size=300)[shop] + rng.logistic(size=12_000), [-1, 1])
    for count in (1, 3):
        with native.using(count):
            encoder = FrameEncoder()
            found.append(np.vstack([encoder.fit_transform(X, y), encoder.transform(X)]))
    assert_array_equal(*found)


def test_a_melted_table_keeps_its_cells_together_though_some_repeat():
    cells = np.repeat(np.append(np.arange(200), np.arange(20)), 5)
    X, labels = pd.DataFrame({"a": cells % 15, "b": cells // 15}), np.arange(len(cells)) % 5
    counts = np.random.default_rng(0).integers(1, 30, len(cells)).astype(float)
    assert len({*fit_encoding(read_frame(X), labels, counts, None, 0).units}) == 200
