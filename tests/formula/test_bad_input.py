"""Each fault gets a message that names it, and a fit that has no maximum says so."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from formula_support import STRAWBERRY, WINE, simulated
from sklearn.exceptions import ConvergenceWarning
from support import assert_close, assert_valid_shares

import popm
from popm import clm

TABLE = simulated().assign(word=lambda t: np.take(["low", "mid", "high", "top"], t.y - 1))
GAP = TABLE.assign(x=TABLE.x.mask(TABLE.index == 3))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ X", {}, "no column 'X'; did you mean 'x'"),
        ("y ~ x", {"clusters": "site"}, "no column 'site'; its columns are"),
        ("y ~ g", {"data": TABLE.set_index("g")}, "reset_index"),
        ("y ~ x", {"data": pd.concat([TABLE, TABLE.x], axis=1)}, "several columns called 'x'"),
        ("y ~ x", {"data": GAP}, r"'x' has 1 \(first in row 3\).*missing='drop'"),
        ("y ~ x", {"data": TABLE[:0]}, "no rows"),
        ("y ~ x", {"data": TABLE.to_numpy()}, "must be a pandas, polars or Arrow table"),
        ("y ~ x", {"data": pl.from_pandas(TABLE).lazy()}, "collect"),
        ("y ~ t", {"data": TABLE.assign(t=pd.Timestamp("2020"))}, "'t' holds dates"),
        ("word ~ x", {}, "'word' has word labels.*pass classes="),
        ("word ~ x", {"classes": ["low", "mid"]}, "which is not in classes"),
        ("y", {}, "needs a response"),
        ("y + y ~ x", {}, "lists 'y' twice"),
        ("factor(y) ~ x", {}, "a response is plain columns"),
        ("y ~ x + y", {}, "'y' is on both sides"),
        ("y ~ x + (1 | y)", {}, "'y' is on both sides"),
        ("y ~ my x", {}, "backticks"),
        ("y ~ factor(k)", {}, r"write C\(x\)"),
        ("y ~ log(x)", {}, r"log\(x\) is nan in row 1"),
        ("y ~ pd.cut(z, [0, 2, 3])", {}, "gives no level to"),
        ("y ~ C(g, levels=['a', 'b'])", {}, "does not list.*'c'"),
        ("y ~ x", {"scale": "~(1 | g)"}, "added to the main formula"),
        ("y ~ x", {"weights": "x"}, "'x' is negative in row 1"),
        ("y ~ x", {"offset": "g"}, "finite numbers, but row 0 holds '"),
        ("y ~ x", {"counts": True}, "needs a column for each class"),
        ("y ~ x", {"link": "identity"}, "link must be one of"),
        ("y ~ x", {"quadrature": 5}, "needs a random term"),
        ("y ~ x", {"clusters": "g", "covariance": "model"}, "ignores clusters"),
        ("y ~ x", {"strata": "g", "clusters": "g"}, "stratum 'a' of 'g' has only one unit"),
        ("y ~ x", {"classes": [1, 2], "data": TABLE[TABLE.y < 3], "thresholds": "symmetric"}, "3"),
    ],
)
def test_faults_in_a_call(formula, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        clm(formula, **{"data": TABLE} | options)


def test_a_model_too_large_for_memory_is_refused_before_it_is_built():
    table = simulated(4000).assign(a=np.arange(4000), b=np.arange(4000)[::-1])
    with pytest.raises(ValueError, match="random effect"):
        clm("y ~ C(a):C(b)", table)


@pytest.mark.parametrize(
    ("formula", "table", "message"),
    [
        ("y ~ x", TABLE.assign(y=TABLE.y.mask(TABLE.index < 20, 99)), "no answer"),
        ("word ~ x", TABLE.assign(word=pd.Categorical(TABLE.word, ordered=True)), "alphabetical"),
        ("C1 + C3 + C2 ~ block", STRAWBERRY, "do not rise"),
        ("C1 + C2 + C3 + n ~ block", STRAWBERRY.eval("n = C1 + C2 + C3"), "'n' looks like a total"),
        ("y ~ x", GAP.fillna(-9999)[1:], "'x', in row 3, has -9999"),
    ],
)
def test_tables_that_may_be_misread_are_refused(formula, table, message):
    with pytest.raises(ValueError, match=message):
        clm(formula, table)


@pytest.fixture(scope="module")
def fit():
    return clm("y ~ x + g + z.rank()", TABLE)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"g": "d"}, r"'g' has the level 'd', which the fit never saw; use one of \['a'"),
        ({"x": np.nan}, "'x' has 1"),
        ({"x": "one"}, "'x' is taken as numbers, but has 'one'"),
        ({}, r"z.rank\(\) depends on the other rows"),
    ],
)
def test_faults_in_new_rows(fit, new, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit.predict({"x": 0.0, "g": "a", "z": 2.0} | new)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predict(TABLE[["x", "z"]]), "no column 'g'"),
        (lambda fit: fit.predict(interval=95), "between 0 and 1"),
        (lambda fit: fit.confint("exact"), "'wald', 'profile'"),
        (lambda fit: fit.marginal_means("k"), "'k' is not a column of the model"),
        (lambda fit: fit.marginal_means("g", by="g"), "only once"),
        (lambda fit: popm.anova(fit), "two or more"),
        (lambda fit: popm.anova(fit, clm("y ~ k", TABLE)), "not a special case"),
        (lambda fit: popm.anova(fit, clm("y ~ x", TABLE, link="probit")), "not a special case"),
        (lambda fit: popm.anova(fit, clm("y ~ x", TABLE[1:])), "299 and 300 rows"),
        (lambda fit: popm.anova(fit, clm("y ~ x", TABLE, clusters="k")), "different clusters"),
    ],
)
def test_faults_after_a_fit(fit, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(fit)


def test_a_result_is_no_model_file(fit, tmp_path):
    with pytest.raises(TypeError, match="pickle"):
        popm.save(fit, tmp_path / "fit.popm")
    assert not list(tmp_path.iterdir())


def test_separation_is_named_and_the_rest_still_holds():
    table = WINE.assign(top=WINE.rating == 5)
    with pytest.warns(ConvergenceWarning, match=r"separation in \['top'\]"):
        fit = clm("rating ~ temp + top", table)
    assert (fit.converged, fit.convergence.separated) == (False, ("top",))
    # In the limit, the separated rows say nothing of the other effect.
    rest = clm("rating ~ temp", table[~table.top])
    assert_close([fit.coef.iloc[0], fit.coef_se.iloc[0]], [*rest.coef, *rest.coef_se], 1e-5)
    assert np.isnan(fit.coef_se["top"])
    lower, upper = fit.confint("profile").loc["top"]
    held = clm("rating ~ temp", table.assign(held=lower * table.top), offset="held")
    assert 2 * (fit.log_likelihood - held.log_likelihood) == pytest.approx(3.8415, abs=1e-3)
    assert upper == np.inf


def test_separation_in_nominal_and_scale_effects_is_named():
    with pytest.warns(ConvergenceWarning):
        fit = clm("rating ~ contact", WINE, nominal="~temp")
    assert fit.convergence.separated == ("nominal: temp",)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog", "cauchit"])
@pytest.mark.parametrize("classes", [[3], [1, 2, 4, 5], [1, 5]])
def test_a_spread_that_runs_to_zero_or_infinity_is_named(link, classes):
    table = WINE.assign(apart=WINE.rating.isin(classes))
    with pytest.warns(ConvergenceWarning):
        fit = clm("rating ~ temp", table, scale="~apart", link=link)
    assert not fit.converged
    assert "scale: apart" in fit.convergence.separated


def test_an_outlier_in_the_scale_is_no_separation():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = np.digitize(np.exp(0.5 * x) * rng.logistic(size=1000), [-1, 1])
    x[np.argmax(y == 1)] = -40
    fit = clm("y ~ 1", pd.DataFrame({"x": x, "y": y}), scale="~x")
    assert fit.converged
    assert fit.scale["x"] == pytest.approx(0.5, abs=0.15)


def test_an_outlier_or_many_votes_are_no_separation():
    assert clm("y ~ I(x)", TABLE.assign(x=TABLE.x.mask(TABLE.x == TABLE.x.max(), 1e4))).converged
    millions = STRAWBERRY.assign(**STRAWBERRY[["C1", "C2", "C3"]] * 10**7)
    assert clm("C1 + C2 + C3 ~ block + male * female", millions).converged


def test_thresholds_stay_in_order_on_the_fitted_rows_and_predict_nothing_where_they_cross():
    rng, x = np.random.default_rng(0), np.linspace(-3, 3, 300)
    y = np.where(rng.random(300) < 0.3 - 0.2 * x, 2, rng.choice([1, 3], 300))
    fit = clm("y ~ 1", {"x": x, "y": y}, nominal="~x")
    cuts = fit.thresholds.to_numpy() + np.outer(x, fit.nominal)
    assert 0 <= np.diff(cuts).min() < 1e-6
    assert_valid_shares(fit.predict({"x": x}).to_numpy())
    assert fit.marginal_effects().notna().all(axis=None)
    new = {"x": [-3, 0, 3, 100]}
    kinds = "shares", "cumulative", "exceedance", "latent", "expected", "quantile"
    asked = [{"kind": kind, "interval": level} for kind in kinds for level in (None, 0.9)]
    for options in [*asked, {"kind": "class"}, {"kind": "exceedance", "above": 1, "interval": 0.9}]:
        with pytest.warns(UserWarning, match="1 rows are predicted as NaN.*cross"):
            gaps = pd.DataFrame(fit.predict(new, **options)).isna()
        assert gaps.iloc[3].all()
        assert not gaps.iloc[:3].any(axis=None)
    with pytest.warns(UserWarning, match="means are NaN.*cross"):
        means = fit.marginal_means("x", "expected", at=new)
    assert means["estimate"].isna().tolist() == [False, False, False, True]
    assert means.pairs("none")["estimate"].isna().sum() == 3


def test_effects_that_need_crossed_thresholds_are_nan():
    """Each of two flags narrows the middle class, and no row has both."""
    cells = {(0, 0): [10, 80, 10], (1, 0): [48, 4, 48], (0, 1): [48, 4, 48]}
    table = pd.DataFrame([(*key, *votes) for key, votes in cells.items()], columns=[*"abLMH"])
    fit = clm("L + M + H ~ 1", table, nominal="~a + b", covariance="model")
    for question in (fit.marginal_effects, fit.win_probability):
        with pytest.warns(UserWarning, match="are NaN.*cross"):
            assert question("a")[["estimate", "se", "p"]].isna().all(axis=None)


def test_a_year_in_the_scale_is_tested_rightly_and_fitted_or_refused():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"year": rng.integers(1990, 2020, 400), "x": rng.normal(size=400)})
    noise = rng.logistic(size=400) * np.exp(0.1 * (table.year - 2005))
    table["y"] = np.digitize(table.x + noise, [-1, 0, 1])
    with pytest.raises(ValueError, match=r"\['year'\] lie so far from 0.*center"):
        clm("y ~ x", table, scale="~year")
    found = clm("y ~ x + year", table).scale_test().loc["year", "log_likelihood"]
    assert found == pytest.approx(clm("y ~ x + year", table, scale="~center(year)").log_likelihood)


def test_one_cluster_gives_no_errors():
    with pytest.warns(UserWarning, match="no errors.*leave out clusters"):
        assert clm("y ~ x", TABLE.assign(site=1), clusters="site").coef_se.isna().all()


def test_rows_of_totals_in_a_long_table_are_refused():
    long = STRAWBERRY.melt(["block"], ["C1", "C2", "C3"], "damage", "plants")
    totals = long.groupby("damage", as_index=False)["plants"].sum().assign(block="all")
    with pytest.raises(ValueError, match="total of the other rows"):
        clm("damage ~ 1", pd.concat([long, totals]), weights="plants", classes=["C1", "C2", "C3"])
