"""Hypotheses, ratios, pairs and win probabilities, against R's emmeans and closed forms."""

import numpy as np
import pandas as pd
import pytest
from formula_support import CONTRASTS, SOUP_PLUS, STRAWBERRY, WINE
from scipy import stats
from support import assert_close

from popm import clm

MEANS = CONTRASTS["means"]


@pytest.fixture(scope="module")
def fit():
    return clm("SURENESS ~ SOUPTYPE * t + PROD + x", SOUP_PLUS)


def assert_agrees(table, expected, columns=("estimate", "se", "lower", "upper", "p")):
    for column in columns:
        assert_close(table[column], expected[column], 1e-5)


def test_means_average_over_a_column_of_two_values(fit):
    assert_agrees(fit.marginal_means("SOUPTYPE"), MEANS["latent"], ["estimate", "se", "lower"])
    above = fit.marginal_means("PROD", "exceedance")
    assert_agrees(above.drop(6, level="class"), MEANS["exceedance"], ["estimate", "se"])
    assert not above.xs(6, level="class").to_numpy().any()


def test_pairs_by_holm_and_against_a_control(fit):
    means = fit.marginal_means("SOUPTYPE")
    assert_agrees(means.pairs("holm"), MEANS["holm"])
    assert_agrees(means.pairs(control="Dry-mix"), MEANS["control"])
    assert_agrees(fit.marginal_means("SOUPTYPE", by="t").pairs("holm"), MEANS["by"])


def test_pairs_as_ratios(fit):
    odds = fit.marginal_means("SOUPTYPE").pairs("holm", comparison="odds_ratio")
    for column in ("estimate", "lower", "upper"):
        assert_close(np.log(odds[column]), MEANS["holm"][column], 1e-5)
    risks = fit.marginal_means("PROD", "exceedance").pairs(control="Ref", comparison="ratio")
    assert risks.index[0] == ("Test / Ref", 1)
    assert_agrees(risks[:5], MEANS["risk_ratio"])


def test_pairs_follow_the_rows_when_they_are_sorted_or_selected(fit):
    means = fit.marginal_means("SOUPTYPE")
    expected = means.pairs("none").loc["Dry-mix - Self-made"]
    assert_close(means[1:].pairs().iloc[0], expected)
    means = means.sort_values("estimate", ascending=False)
    assert_close(means.pairs("none").iloc[0], expected)
    for changed in (np.exp(means), means.reset_index()):
        with pytest.raises(ValueError, match="pairs needs the index"):
            changed.pairs()


def test_hypotheses_singly_and_jointly(fit):
    first, second = "`SOUPTYPE[T.Dry-mix]` - `SOUPTYPE[T.Self-made]` = 0", "SOUPTYPE[T.Dry-mix]"
    table = fit.test(first, second)
    assert_agrees(table[:2], CONTRASTS["hypotheses"])
    assert_close(table.loc["joint", ["df", "p"]], [2, CONTRASTS["hypotheses"]["joint"]])
    repeated = fit.test(f"{first}, {second}", "SOUPTYPE[T.Self-made] == 0")
    assert_close(repeated.loc["joint", ["df", "p"]], table.loc["joint", ["df", "p"]])
    weights = pd.Series({"1|2": 2.0, "2|3": -0.5, "x": 1.0})
    found = fit.test("2 * `1|2` + x = `2|3` / 2 + 1e-1").iloc[0]
    assert_close(found["estimate"], weights @ fit.parameters[weights.index] - 0.1)
    assert_close(
        found["se"] ** 2, weights @ fit.covariance.loc[weights.index, weights.index] @ weights
    )


def test_a_joint_test_over_few_units_is_an_f_test():
    fit = clm("rating ~ temp + contact", WINE, clusters="judge")
    table, block = fit.test(*fit.coef.index), fit.covariance.iloc[4:, 4:]
    assert_close(table["p"][:2], fit.summary().to_frame()["p"][:2])
    wald = fit.coef @ np.linalg.solve(block, fit.coef)
    assert_close(table.loc["joint", "p"], stats.f.sf(wald / 2, 2, 8))


def test_ratios_within_groups_and_the_win_probability_are_standardised(fit):
    ratios = fit.marginal_effects("PROD", "exceedance", by="SOUPTYPE", comparison="ratio")
    within = ratios.loc["PROD: Test - Ref", "Dry-mix"][:5]
    assert_agrees(within, CONTRASTS["ratio_within"], ["estimate", "se"])
    assert_close(within["lower"] * within["upper"], within["estimate"] ** 2)
    win = fit.win_probability("PROD").loc["Test"]
    assert_agrees(win, CONTRASTS["win"], ["estimate", "se"])
    odds = win[["win_odds", "odds_lower", "odds_upper"]].to_numpy()
    assert_close(odds / (1 + odds), win[["estimate", "lower", "upper"]])


def test_a_saturated_model_gives_mann_and_whitneys_statistic():
    test, reference = (SOUP_PLUS.SURENESS[arm == SOUP_PLUS.PROD] for arm in ("Test", "Ref"))
    expected = stats.mannwhitneyu(test, reference).statistic / len(test) / len(reference)
    fit = clm("SURENESS ~ 1", SOUP_PLUS, nominal="~PROD")
    assert_close(fit.win_probability("PROD")["estimate"], [expected])


def test_without_covariates_the_marginal_odds_ratio_is_the_coefficients():
    fit = clm("rating ~ temp", WINE)
    odds = fit.marginal_effects(kind="exceedance", comparison="odds_ratio")[:4]
    assert_close(odds[["estimate", "lower"]], np.exp([[*fit.coef, fit.confint().iloc[0, 0]]] * 4))


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("", {"family": "dirichlet"}),
        ("+ (1 | plot)", {}),
        ("", {"structure": "sequential", "clusters": "plot"}),
        ("", {"structure": "adjacent", "nominal": "~female"}),
        ("", {"scale": "~male", "link": "probit", "survey_weights": "times", "strata": "block"}),
    ],
)
def test_contrasts_agree_with_predictions_in_any_model(terms, options):
    fit = clm(f"C1 + C2 + C3 ~ male + x {terms}", STRAWBERRY, **options)
    sizes = STRAWBERRY[fit.classes].sum(axis=1) * (STRAWBERRY.times if "strata" in options else 1)
    first, second = (
        np.average(fit.predict(STRAWBERRY.assign(male=male), random="average"), 0, sizes)
        for male in sorted(set(STRAWBERRY.male))[:2]
    )
    both = np.outer(second, first)
    assert_close(fit.win_probability("male").iloc[0, 0], np.tril(both).sum() - both.trace() / 2)
    assert_close(fit.marginal_effects("male", comparison="ratio").iloc[:3, 0], second / first)
    assert_close(fit.test("x").loc["x", "p"], fit.summary().to_frame().loc["x", "p"])


@pytest.mark.filterwarnings("ignore:there is separation")
def test_a_contrast_that_separation_sends_off_is_infinite():
    arm = np.where((WINE.rating == 5) & (WINE.index % 2 == 0), "top", WINE.contact)
    fit = clm("rating ~ arm", WINE.assign(arm=arm))
    assert np.isinf(fit.test("arm[T.top]", "arm[T.yes]")["estimate"][:2]).tolist() == [True, False]
    odds = fit.marginal_means("arm").pairs(comparison="odds_ratio")["estimate"]
    assert_close(odds[:2], [0, np.exp(-fit.coef["arm[T.yes]"])])
    assert odds["top / yes"] == fit.marginal_effects(kind="latent").iloc[0, 0] == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.test(), "one or more hypotheses"),
        (lambda fit: fit.test("`PROD` = 0"), r"no parameter 'PROD'; it has \['PROD\[T.Test"),
        (lambda fit: fit.test("x * t = 0"), "no linear equation"),
        (lambda fit: fit.test("x = 0", "x = 1"), "contradict"),
        (lambda fit: fit.win_probability("x"), r"fit C\(x\)"),
        (lambda fit: fit.marginal_effects("t", by="x"), "groups, and 50 is the most"),
        (lambda fit: fit.marginal_effects("t", "latent", comparison="ratio"), "must be one of"),
        (lambda fit: fit.marginal_means("PROD").pairs(control="ref"), r"\['Ref', 'Test'\]"),
    ],
)
def test_what_has_no_answer_is_refused(fit, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(fit)
