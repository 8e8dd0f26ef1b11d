"""Fits, tests, intervals and means against those of R."""

import numpy as np
import pandas as pd
import pytest
from formula_support import ELECTION, EXPECTED, RECORDED, SOUP, STRAWBERRY, WINE
from support import assert_close

from popm import clm

AFTER = EXPECTED["after_a_fit"]
CALLS = {
    "null": ("rating ~ 1", WINE, {}),
    "interaction": ("SURENESS ~ PROD*DAY + SOUPTYPE", SOUP, {}),
    "scale": ("SURENESS ~ PROD", SOUP, {"scale": "~PROD", "link": "probit"}),
    "nominal": ("SURENESS ~ PROD", SOUP, {"nominal": "~DAY"}),
    "both": ("SURENESS ~ PRODID", SOUP, {"scale": "~PROD", "nominal": "~DAY"}),
    "symmetric": ("SURENESS ~ PROD", SOUP, {"thresholds": "symmetric"}),
    "equidistant": ("rating ~ temp + contact", WINE, {"thresholds": "equidistant"}),
    "counts": ("C1 + C2 + C3 ~ block + male*female", STRAWBERRY, {"covariance": "model"}),
}
EVERYTHING = {"scale": "~GENDER", "nominal": "~DAY", "weights": "times", "offset": "shift"}
CROSSED = "SURENESS ~ PROD * SOUPTYPE + x + DAY"


def assert_like_r(fit, recorded, within=1e-5):
    assert_close(fit.parameters, recorded["estimate"], within)
    assert_close(fit.parameter_se, recorded["se"], within)


def assert_same_columns(table, recorded):
    for name, values in recorded.items():
        assert_close(table[name], values, 1e-5)


@pytest.mark.parametrize("case", EXPECTED["fixed"])
def test_fixed_effects(case):
    (formula, table, options), expected = CALLS[case], EXPECTED["fixed"][case]
    fit = clm(formula, table, **options)
    assert fit.converged
    assert_like_r(fit, {key: list(expected[key].values()) for key in ("estimate", "se")})
    assert_close([fit.log_likelihood, fit.aic], [expected["log_likelihood"], expected["aic"]])
    for name, value in fit.coef.items():
        assert_close(value, expected["estimate"][name.replace("[T.", "").replace("]", "")], 1e-5)
    parts = [fit.nominal, fit.coef, fit.scale]
    assert_close(
        pd.concat(parts), fit.parameters.iloc[len(fit.parameters) - sum(map(len, parts)) :]
    )
    assert_close(np.sqrt(np.diag(fit.covariance)), fit.parameter_se)


@pytest.mark.parametrize("method", ["drop1", "nominal_test", "scale_test"])
def test_tests_by_term(method):
    table = getattr(clm(AFTER["soup_model"], SOUP), method)().drop("(overall)", errors="ignore")
    expected = pd.DataFrame(AFTER[method][1:]).set_index("term")
    assert table.index.tolist() == expected.index.tolist()
    assert_close(table[["df", "aic", "statistic", "p"]], expected[["Df", "AIC", "LRT", "Pr(>Chi)"]])


def test_tukey_pairs():
    pairs = clm(AFTER["soup_model"], SOUP).marginal_means("SOUPTYPE").pairs()
    expected = pd.DataFrame(AFTER["latent_pairs_tukey"]).set_index("contrast")
    assert pairs.index.tolist() == expected.index.str.replace(r"[()]", "", regex=True).tolist()
    assert_close(pairs[["estimate", "se", "statistic", "p"]], expected, 1e-5)


def test_clustered_errors():
    fit = clm(AFTER["soup_model"], SOUP, clusters="RESP", covariance="robust")
    assert_close(fit.coef_se, list(AFTER["cluster_se_by_RESP_HC0"].values()))


def test_profile_intervals():
    expected = pd.DataFrame(AFTER["profile_95"]).set_index("term")
    assert_close(clm(AFTER["wine_model"], WINE).confint("profile"), expected, 1e-4)
    fit = clm("SURENESS ~ PROD + DAY", SOUP, scale="~PROD")
    assert_close(fit.confint("profile"), RECORDED["profile"], 1e-4)


def test_shares_with_intervals():
    table = clm(AFTER["wine_model"], WINE).predict(pd.DataFrame(AFTER["new"]), interval=0.95)
    assert_close(table["estimate"], AFTER["shares"])
    for part in ("se", "lower", "upper"):
        assert_close(table[part], AFTER[f"shares_{part}"])


@pytest.mark.parametrize("case", RECORDED["everything"])
def test_scale_nominal_offset_and_weights_together(case):
    link, thresholds = case.split()
    fit = clm("SURENESS ~ PROD * x", SOUP, link=link, thresholds=thresholds, **EVERYTHING)
    assert_like_r(fit, RECORDED["everything"][case])
    assert_close(fit.log_likelihood, RECORDED["everything"][case]["log_likelihood"], 1e-4)


def test_the_cauchit():
    fit = clm("SURENESS ~ PROD * x", SOUP, link="cauchit", **EVERYTHING)
    assert_like_r(fit, RECORDED["cauchit"], 1e-3)  # R's tails end at 1e5


def test_splines_are_remembered_for_new_rows():
    fit = clm("SURENESS ~ bs(x, df=5) + poly(batch, 2) + PROD", SOUP)
    new = {"x": [-0.9, 0.2], "batch": [4, 50], "PROD": ["Test", "Ref"]}
    table = fit.predict(new, interval=True)
    assert_close(table["estimate"], RECORDED["splines"]["fit"])
    assert_close(table["se"], RECORDED["splines"]["se.fit"])


def test_nested_factors():
    fit = clm("SURENESS ~ PROD + PRODID + DAY", SOUP)
    assert fit.aliased == {"location": ["PRODID[T.P6]"]}
    assert "PRODID[T.P6]" in repr(fit)
    assert_like_r(fit, RECORDED["aliased"])
    for name, recorded in RECORDED["nested_means"].items():
        assert_same_columns(fit.marginal_means(name), recorded)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("latent", {}),
        ("proportional", {"weights": "proportional"}),
        ("at", {"variables": "x", "at": {"x": [-1, 1]}}),
        ("expected", {"kind": "expected"}),
        ("shares", {"kind": "shares"}),
    ],
)
def test_marginal_means(case, options):
    means = clm(CROSSED, SOUP).marginal_means(**{"variables": "SOUPTYPE"} | options)
    assert_same_columns(means, RECORDED["means"][case])


def test_pairs_within_levels():
    pairs = clm(CROSSED, SOUP).marginal_means("SOUPTYPE", by="PROD").pairs()
    assert_same_columns(pairs, RECORDED["pairs"])


@pytest.mark.parametrize(("case", "clusters"), [("rows", None), ("two_way", ["RESP", "batch"])])
def test_sandwiches(case, clusters):
    assert_like_r(clm(CROSSED, SOUP, clusters=clusters, covariance="robust"), RECORDED[case])


def test_the_jackknife_is_the_default_for_few_clusters():
    fit = clm("SURENESS ~ PROD + DAY", SOUP, scale="~PROD", clusters="batch")
    assert_like_r(fit, RECORDED["jackknife"])
    assert "jackknife over 40 clusters of batch; t with 39 degrees of freedom" in repr(fit)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("weights", {}),
        ("strata", {"strata": "province"}),
        ("probit", {"strata": "province", "link": "probit"}),
        ("domain", {"strata": "province", "survey_weights": "in_domain"}),
        ("clusters", {"strata": "province", "clusters": "batch"}),
    ],
)
def test_surveys_match_svyolr(case, options):
    table = ELECTION.assign(in_domain=ELECTION.weight * (ELECTION.abortion == "Yes"))
    fit = clm(
        "importance ~ gender + education + urban",
        table,
        classes=["not", "notvery", "somewhat", "very"],
        **{"survey_weights": "weight"} | options,
    )
    np.testing.assert_allclose(fit.parameters, RECORDED["survey"][case]["estimate"], rtol=1e-4)
    np.testing.assert_allclose(fit.parameter_se, RECORDED["survey"][case]["se"], rtol=1e-4)
