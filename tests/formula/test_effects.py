"""Predictions, effects and checks, against closed forms and finite differences."""

import numpy as np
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
