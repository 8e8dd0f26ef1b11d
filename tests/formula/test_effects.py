"""Predictions, effects and checks, against closed forms and finite differences."""

import numpy as np
import pandas as pd
import pytest
from formula_support import SOUP, STRAWBERRY, WINE, simulated
from scipy import stats
from scipy.special import expit
from support import assert_close

from popm import clm

TABLE = simulated(500).assign(times=lambda t: t.k, shift=lambda t: t.z / 9)


@pytest.fixture(scope="module")
def fit():
    options = {"scale": "~g", "nominal": "~I(z > 3)", "offset": "shift", "weights": "times"}
    return clm("y ~ x * g + I(x**2)", TABLE, **options)


def by_hand(parameters, table, kind):
    """The fixture's model, written out."""
    thresholds, nominal, location, scale = np.split(parameters, [3, 6, 12])
    x, high = table.x.to_numpy(), (table.z > 3).to_numpy()
    b, c = ((table.g == level).to_numpy() for level in "bc")
    latent = np.column_stack([x, b, c, x**2, x * b, x * c]) @ location + table["shift"].to_numpy()
    cuts = thresholds + np.outer(high, nominal) - latent[:, None]
    cumulative = expit(cuts / np.exp(np.column_stack([b, c]) @ scale)[:, None])
    shares = np.diff(cumulative, prepend=0, append=1)
    return {
        "shares": shares,
        "cumulative": shares.cumsum(axis=1),
        "expected": shares @ [1, 2, 3, 4],
        "latent": latent - high * nominal.mean(),
    }[kind]


def delta_method(fit, quantity):
    point = fit.parameters.to_numpy()
    moves = 1e-6 * np.eye(len(point))
    slopes = np.array([quantity(point + move) - quantity(point - move) for move in moves]) / 2e-6
    return quantity(point), np.einsum("i...,ij,j...->...", slopes, fit.covariance, slopes) ** 0.5


KINDS = ["shares", "cumulative", "expected", "latent"]


@pytest.mark.parametrize("kind", KINDS)
def test_predictions_and_their_errors(fit, kind):
    new = TABLE[5:12]
    table = fit.predict(new, kind, interval=0.9)
    values, se = delta_method(fit, lambda point: by_hand(point, new, kind))
    assert_close(table["estimate"], values)
    assert_close(table["se"], se)
    assert table.index.equals(new.index)
    assert np.all(table["lower"] <= values + 1e-12)
    assert np.all(table["upper"] >= values - 1e-12)
    if kind == "latent":
        assert_close(table["upper"] - values, stats.norm.ppf(0.95) * se)


@pytest.mark.parametrize("kind", KINDS)
def test_average_marginal_effects(fit, kind):
    def change(point, first, second):
        before, after = (by_hand(point, TABLE.assign(**each), kind) for each in (first, second))
        return np.average(after - before, axis=0, weights=TABLE.times)

    table = fit.marginal_effects(["x", "g"], kind)[["estimate", "se"]]
    sides = {"x": TABLE.x - 1e-3}, {"x": TABLE.x + 1e-3}
    assert_close(table.loc["x"].T, delta_method(fit, lambda at: change(at, *sides) / 2e-3), 1e-5)
    sides = {"g": "a"}, {"g": "c"}
    assert_close(table.loc["g: c - a"].T, delta_method(fit, lambda at: change(at, *sides)))


def test_the_class_is_the_median_and_keeps_its_words():
    words = ["none", "slight", "clear", "strong", "harsh"]
    fit = clm("rating ~ temp", WINE.assign(rating=np.take(words, WINE.rating - 1)), classes=words)
    assert fit.predict({"temp": ["cold", "warm"]}, "class").tolist() == ["slight", "clear"]
    assert fit.simulate(random_state=0).cat.categories.tolist() == words


def test_an_empty_class_keeps_its_column():
    with pytest.warns(UserWarning, match="empty class"):
        fit = clm("rating ~ 1", WINE[WINE.rating != 3], classes=[1, 2, 3, 4, 5])
    assert_close(fit.predict().iloc[0], np.array([5, 22, 0, 12, 7]) / 46)


def test_pairs_with_few_units_use_the_studentised_range():
    means = clm("C1 + C2 + C3 ~ block + female", STRAWBERRY).marginal_means("female")
    pairs, plain = means.pairs(), means.pairs("none")
    assert_close(pairs["p"], stats.studentized_range.sf(abs(pairs["statistic"]) * 2**0.5, 4, 47))
    assert_close(plain["p"], 2 * stats.t.sf(abs(plain["statistic"]), 47))


def test_what_the_data_cannot_say_is_nan():
    fit = clm("SURENESS ~ PROD + PRODID", SOUP)
    with pytest.warns(UserWarning, match="never changes that column alone"):
        assert fit.marginal_effects("PROD")["estimate"].isna().all()
    table = WINE[(WINE.temp == "cold") | (WINE.contact == "no")]
    with pytest.warns(UserWarning, match="some means are NaN"):
        means = clm("rating ~ temp * contact", table).marginal_means("temp")
    assert means["estimate"].isna().tolist() == [False, True]


def test_pearson_residuals_and_dispersion():
    fit = clm("C1 + C2 + C3 ~ block + male * female", STRAWBERRY)
    counts = STRAWBERRY[fit.classes].to_numpy()
    expected = fit.predict().to_numpy() * counts.sum(axis=1, keepdims=True)
    assert_close(fit.residuals("pearson"), (counts - expected) / expected**0.5)
    assert_close(fit.dispersion, stats.chisquare(counts, expected, axis=None)[0] / (96 - 16))


@pytest.mark.parametrize(
    ("link", "noise"),
    [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)],
)
def test_surrogate_residuals_follow_the_link_and_show_a_missing_term(link, noise):
    x = np.linspace(-2, 2, 3000)
    y = np.digitize(x**2 + noise.rvs(size=3000, random_state=1), [0, 1, 2])
    right, wrong = (clm(f"y ~ {terms}", {"x": x, "y": y}, link=link) for terms in ("I(x**2)", "x"))
    assert stats.kstest(right.residuals() + noise.mean(), noise.cdf).pvalue > 0.01
    assert abs(np.corrcoef(right.residuals(), x**2)[0, 1]) < 0.05
    assert np.corrcoef(wrong.residuals(), x**2)[0, 1] > 0.3


def test_simulated_counts_keep_their_totals_and_follow_the_fit():
    fit = clm("C1 + C2 + C3 ~ block", STRAWBERRY)
    draws = fit.simulate(300, random_state=0).to_numpy().reshape(48, 300, 3)
    totals = STRAWBERRY[fit.classes].sum(axis=1).to_numpy()
    assert (draws.sum(axis=2) == totals[:, None]).all()
    assert_close(draws.mean(axis=1) / totals[:, None], fit.predict(), 0.04)
    with pytest.raises(ValueError, match="no number of votes"):
        clm("C1 + C2 + C3 ~ block", STRAWBERRY, counts=False).simulate()


AGES = TABLE.assign(age=(18 + 16 * TABLE.z).astype(int), sales=np.exp(12 + 4 * TABLE.x))


def mean_change(fit, **columns):
    return (fit.predict(AGES.assign(**columns), "expected") - fit.predict(kind="expected")).mean()


@pytest.mark.parametrize(
    "terms",
    [
        "age + I(age >= 65)",
        "np.where(age > 64.5, 1, 0)",
        "age + I(age // 10)",
        "pd.qcut(age, 3)",
        "x + np.where((age > 64.5) & (g == 'b'), age, 0)",
    ],
)
def test_across_a_step_the_effect_is_the_change_for_one_unit(terms):
    fit = clm(f"y ~ {terms}", AGES)
    effect = fit.marginal_effects("age", "expected")["estimate"]
    assert_close(effect["age: +1"], mean_change(fit, age=AGES.age + 1))


@pytest.mark.parametrize(
    ("term", "name", "slope"),
    [
        ("log(sales)", "sales", lambda t: 1 / t.sales),
        ("log(sales.max() + 1 - sales)", "sales", lambda t: -1 / (t.sales.max() + 1 - t.sales)),
        ("I(1 / z)", "z", lambda t: -1 / t.z**2),
        ("I((z > 2) * (z - 2))", "z", lambda t: t.z > 2),
    ],
)
def test_slopes_of_sharp_curves(term, name, slope):
    table = AGES.assign(sales=AGES.sales.clip(upper=1e8))
    fit = clm(f"y ~ {term}", table)
    found = fit.marginal_effects(name, "latent").loc[name, ["estimate", "se"]]
    expected = np.mean(slope(table)) * np.array([*fit.coef, *fit.coef_se])
    np.testing.assert_allclose(abs(found), abs(expected), rtol=1e-3)


def test_a_step_in_a_narrow_column_is_refused():
    with pytest.raises(ValueError, match=r"no slope in I\(shift > 0.3\)"):
        clm("y ~ I(shift > 0.3)", TABLE).marginal_effects()


def test_two_values_get_a_difference_and_dates_a_day():
    days = pd.to_timedelta(AGES.age, "D") + pd.Timestamp("2021-03-01", tz="UTC")
    table = AGES.assign(dose=10 * (AGES.k == 1) + 5, day=days)
    fit = clm("y ~ dose * x + I((day - day.min()).dt.days)", table)
    same = clm("y ~ C(dose) * x + age", table)
    effects = fit.marginal_effects()
    assert effects.index.unique("term").tolist() == ["dose: 15 - 5", "x", "day: +1 day"]
    assert_close(effects.loc["dose: 15 - 5"], same.marginal_effects("dose"))
    assert_close(effects.loc["day: +1 day"], same.marginal_effects("age"), 1e-3)
    assert_close(fit.marginal_means("dose").pairs(), same.marginal_means("dose").pairs())


def test_an_effect_needs_no_new_values_of_the_other_terms():
    ranked = clm("y ~ g + z.rank()", TABLE).marginal_effects("g")
    assert_close(ranked, clm("y ~ g + r", TABLE.assign(r=TABLE.z.rank())).marginal_effects("g"))


def test_a_number_that_others_imply_has_no_slope():
    fit = clm("y ~ x + z + total + k", TABLE.assign(total=TABLE.x + TABLE.z))
    with pytest.warns(UserWarning, match=r"\['x', 'z', 'total'\] are NaN"):
        effects = fit.marginal_effects(kind="latent")
    assert_close(effects.loc["k", "estimate"], fit.coef["k"])


def test_means_of_wide_models_and_at_an_offset():
    rng = np.random.default_rng(0)
    flags = pd.DataFrame(rng.integers(2, size=(500, 70))).add_prefix("v")
    fit = clm("y ~ .", TABLE[["y", "g", "shift"]].join(flags), offset="shift")
    means = fit.marginal_means("g", at={"shift": 2.0})["estimate"]
    assert_close(means["a"], 2 + fit.coef[flags.columns].sum() / 2 - fit.thresholds.mean())
