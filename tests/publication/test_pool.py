"""`pool` against R's mice, and against Rubin's rules by hand."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from popm import clm, datasets, pool

MICE = json.loads(Path(__file__).with_name("mice.json").read_text())
TRIAL = datasets.load_streptomycin(as_frame=True).frame
FORMULA = "rad_num ~ arm + baseline_condition + baseline_cavitation"


def imputed(values):
    table = TRIAL.copy()
    table.loc[MICE["gaps"], "baseline_condition"] = values
    return table.assign(grade=table["baseline_condition"].str[0].astype(float))


TABLES = [imputed(values) for values in MICE["imputations"]]
FITS = [clm(FORMULA, table) for table in TABLES]
POOLED = pool(FITS)


def test_estimates_and_tests_are_mices():
    pooled = pickle.loads(pickle.dumps(POOLED))
    table, expected = pooled.summary().to_frame().loc[pooled.parameters.index], MICE
    for name in ("estimate", "se", "df", "lower", "upper", "fmi"):
        assert_allclose(table[name], expected[name], rtol=1e-4, atol=1e-6, err_msg=name)
    assert_allclose(table["p"][5:], expected["p"][5:], rtol=1e-3)
    assert_allclose([pooled.coef, pooled.coef_se], table[["estimate", "se"]][5:].T)
    assert_allclose(pooled.confint().loc[table.index, "upper"], expected["upper"], rtol=1e-4)
    assert_allclose(pooled.drop1(), MICE["d1"], rtol=1e-3)
    assert "8 imputations" in str(pooled)


def test_with_few_imputations_a_term_of_one_column_has_its_coefficients_test():
    few = pool(FITS[:3])
    p = few.summary().to_frame().loc["arm[T.Streptomycin]", "p"]
    assert few.drop1().loc["arm", "p"] == pytest.approx(p)


def test_effects_follow_rubins_rules_and_ratios_do_so_in_logs():
    for comparison, scale in (("difference", np.array), ("ratio", np.log)):
        asked = {"variables": "arm", "kind": "expected", "comparison": comparison}
        estimates, se = np.array([fit.marginal_effects(**asked).iloc[0, :2] for fit in FITS]).T
        se, estimates = se / estimates if comparison == "ratio" else se, scale(estimates)
        total = (np.mean(se**2) + estimates.var(ddof=1) * 9 / 8) ** 0.5
        row = POOLED.marginal_effects(**asked, level=0.9).iloc[0]
        bounds = stats.t.interval(0.9, row["df"], estimates.mean(), total)
        assert_allclose(scale(row[["lower", "upper"]]), bounds)


def test_copies_of_one_fit_give_that_fit():
    fit = clm("rad_num ~ gender", TRIAL, nominal="~ arm", thresholds="equidistant")
    pooled = pool([fit, fit])
    for ask in (lambda f: f.win_probability("arm"), lambda f: f.marginal_effects("arm")):
        assert_allclose(ask(pooled)[["estimate", "se"]], ask(fit)[["estimate", "se"]])
    tables = [each.summary().tables["nominal"] for each in (pooled, fit)]
    shared = tables[1].columns.intersection(["estimate", "se", "odds_ratio"])
    assert_allclose(tables[0][shared], tables[1][shared])


def test_a_continuous_response_may_be_imputed_too():
    noise = np.random.default_rng(0).normal(size=(3, 107))
    tables = [TRIAL.assign(y=TRIAL["rad_num"] + noise[0] + row * (row > 1)) for row in noise[1:]]
    fits = [clm("y ~ arm", table) for table in tables]
    pooled = pool(fits)
    assert_allclose(pooled.coef, np.mean([fit.coef for fit in fits]))
    assert pool([fits[0]] * 2).summary().to_frame()["df"].item() > 100
    assert pooled.drop1()["p"].item() == pytest.approx(pooled.summary().to_frame()["p"].item())


def test_a_designs_degrees_of_freedom_bound_the_pooled_ones():
    tables = [table.assign(site=np.arange(107) % 12) for table in TABLES[:3]]
    pooled = pool(clm(FORMULA, table, clusters="site") for table in tables)
    assert pooled.summary().to_frame()["df"].between(1, 11).all()


@pytest.mark.parametrize(
    ("message", "other"),
    [
        ("parameters", lambda: clm("rad_num ~ arm", TABLES[1])),
        ("link", lambda: clm(FORMULA, TABLES[1], link="probit")),
        ("covariance", lambda: clm(FORMULA, TABLES[1], covariance="robust")),
        ("rows", lambda: clm(FORMULA, TABLES[1][1:])),
        ("classes", lambda: clm(FORMULA, TABLES[1].replace({"rad_num": {4: 3}}))),
    ],
)
def test_different_models_are_refused(message, other):
    with pytest.raises(ValueError, match=f"different models.*{message}"):
        pool([FITS[0], other()])


def test_a_term_learned_from_imputed_values_is_refused_and_the_advice_works():
    with pytest.raises(ValueError, match=r"scale\(grade\) is learned from imputed values"):
        pool(clm("rad_num ~ scale(grade)", table) for table in TABLES[:2])
    assert pool(clm("rad_num ~ I(grade - 2)", table) for table in TABLES[:2]).coef.iloc[0] < 0
    for fits in (FITS[0], FITS[:1], TABLES):
        with pytest.raises(TypeError, match="two or more results of clm"):
            pool(fits)


def test_odds_by_threshold_keep_their_sense():
    fit = clm("rad_num ~ 1", TABLES[0], nominal="~arm", thresholds="equidistant")
    pooled, single = (each.summary().tables["by threshold"] for each in (pool([fit, fit]), fit))
    assert_allclose(pooled["odds_ratio"], single["odds_ratio"])
    assert (single["odds_ratio"] > 1).all()  # streptomycin helps
