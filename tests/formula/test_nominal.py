"""Nominal effects keep thresholds in order, and their tests hold on sparse cells."""

import numpy as np
import pandas as pd
import pytest
from formula_support import SOUP, WINE, simulated
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, xlogy
from support import allowing, assert_close, refused

from popm import anova, clm


def long_table(cells):
    group, label = np.indices(cells.shape).reshape(2, -1)
    return (
        pd.DataFrame({"g": group.astype(str), "y": label})
        .iloc[np.arange(cells.size).repeat(cells.ravel())]
        .assign(g=lambda table: "g" + table.g)
    )


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from(["logit", "probit", "cloglog"]))
def test_a_nominal_factor_is_the_saturated_model_whatever_cells_are_empty(seed, link):
    rng = np.random.default_rng(seed)
    cells = (
        rng.poisson(6, (3, 5)) * (rng.random((3, 5)) < 0.7)
        + np.eye(3, dtype=int)[:, [0, 1, 2, 0, 1]]
    )
    shares = cells / cells.sum(axis=1, keepdims=True)
    with allowing("separation"):
        fit = clm("y ~ 1", long_table(cells), nominal="~g", link=link)
    assert -1e-4 < fit.log_likelihood - xlogy(cells, shares).sum() < 1e-9
    assert_close(fit.predict({"g": ["g0", "g1", "g2"]}), shares, 1e-5)


def test_an_empty_cell_is_a_boundary_with_the_errors_of_plain_shares():
    cells = np.array([[20, 5, 7, 20, 9], [20, 0, 0, 20, 20]])
    fit = clm("y ~ 1", long_table(cells), nominal="~g")
    shares = cells[1] / 60
    assert fit.converged
    errors = fit.predict({"g": "g1"}, interval=True)["se"].iloc[0]
    assert_close(errors, np.sqrt(shares * (1 - shares) / 60), 1e-5)


def test_the_maximum_in_order_is_that_of_a_general_solver():
    table = simulated(120, seed=3)
    table.loc[(table.y == 2) & (table.x > -0.3), "y"] = 3
    fit, ones = clm("y ~ 1", table, nominal="~x + z"), np.c_[np.ones(120), table.x, table.z]

    def loss(point):
        shares = np.diff(expit(ones @ point.reshape(3, 3)), prepend=0, append=1)
        return -np.log(shares[np.arange(120), table.y - 1].clip(1e-12)).sum()

    order = {"type": "ineq", "fun": lambda point: np.diff(ones @ point.reshape(3, 3)).ravel()}
    best = minimize(loss, [-1, 0, 1, 0, 0, 0, 0, 0, 0], constraints=order, tol=1e-12)
    assert order["fun"](best.x).min() < 1e-8
    assert_close(fit.parameters, best.x, 1e-4)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("a + b + c ~ 1", {"family": "dirichlet"}), ("a + b + c ~ (1 | r)", {})],
)
def test_other_likelihoods_keep_the_order_too(formula, options):
    rng, g = np.random.default_rng(0), np.arange(40) % 2
    counts = rng.multinomial(12, rng.dirichlet([3, 1, 3], 40))
    counts[g == 1, 1] = 0
    table = pd.DataFrame(counts, columns=list("abc")).assign(g=g, r=np.arange(40) // 4)
    fit = clm(formula, table, nominal="~g", **options)
    assert fit.converged
    assert 0 <= np.diff(fit.thresholds.to_numpy() + fit.nominal.to_numpy())[0] < 1e-5


def test_a_sparse_table_gets_about_the_p_of_a_permutation_test():
    cells = np.array([[30, 2, 0, 1, 2, 20], [30, 0, 3, 0, 0, 22]])
    table = long_table(cells)
    test = clm("y ~ g", table).nominal_test()
    drawn = stats.random_table(cells.sum(axis=1), cells.sum(axis=0), seed=0).rvs(4000)
    # With no effect to speak of, the ratio is that of independence less a chi-square of one.
    ratios = 2 * xlogy(drawn, 2 * drawn / cells.sum(axis=0)).sum(axis=(1, 2))
    assert test.attrs["simulated"] == ["g", "(overall)"]
    assert 0 < test.loc["g", "p"] < (ratios > test.loc["g", "statistic"]).mean()
    shuffled = clm("y ~ g", table.sample(frac=1, random_state=0))
    assert_close(shuffled.nominal_test()["p"], test["p"], 1e-4)
    assert_close(
        anova(shuffled, clm("y ~ 1", table.sample(frac=1, random_state=0), nominal="~g"))["p"].iloc[
            1
        ],
        test.loc["g", "p"],
        1e-4,
    )


def test_the_overall_row_frees_every_term():
    fit = clm("SURENESS ~ PROD + DAY", SOUP)
    expected = anova(fit, clm("SURENESS ~ 1", SOUP, nominal="~PROD + DAY")).iloc[1, 1:]
    assert_close(fit.nominal_test().loc["(overall)"], expected)
    assert not fit.nominal_test().attrs["simulated"]


@pytest.mark.parametrize("thresholds", ["flexible", "equidistant"])
def test_nominal_terms_print_odds_ratios_with_the_sense_of_a_location_effect(thresholds):
    fit = clm("rating ~ 1", WINE, nominal="~contact", thresholds=thresholds)
    table = fit.summary().to_frame().dropna(subset="odds_ratio")
    below = fit.predict({"contact": ["no", "yes"]}, "cumulative").to_numpy()[:, :-1]
    assert table.index.tolist() == [f"{cut}.contact[T.yes]" for cut in fit.thresholds.index]
    assert_close(table["odds_ratio"], np.divide(*below / (1 - below)))
    assert (table["or_lower"] < table["odds_ratio"]).all()


def test_large_whole_weights_are_refused_unless_they_are_frequencies():
    table = WINE.assign(w=2400 + WINE.index)
    with refused("survey_weights='w'"):
        clm("rating ~ temp", table, weights="w")
    confirmed = clm("rating ~ temp", table, weights="w", covariance="model")
    cells = table.groupby(["temp", "rating"], observed=True, as_index=False)["w"].sum()
    assert_close(clm("rating ~ temp", cells, weights="w").coef_se, confirmed.coef_se)


def test_a_domain_counts_its_own_units_and_ignores_other_strata():
    table = simulated(240).assign(unit=lambda table: table.index % 24)
    table = table.assign(s=np.minimum(table.unit, 22) // 2 + (table.unit == 23), w=table.z)
    options = {"clusters": "unit", "strata": "s", "survey_weights": "w"}
    fit = clm("y ~ x", table.assign(w=table.w * (table.unit < 9)), **options)
    alone = clm("y ~ x", table.assign(w=table.w * (table.unit < 9))[table.unit < 10], **options)
    assert "t with 4 degrees of freedom" in repr(fit)
    assert_close(fit.coef_se, alone.coef_se)
