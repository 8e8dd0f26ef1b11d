"""Which errors a fit gets, the tests that follow from them, and what the summary says."""

import numpy as np
import pandas as pd
import pytest
from formula_support import ELECTION, SOUP, STRAWBERRY, WINE, assert_same_fit, simulated
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from support import assert_close

import popm
from popm import clm

TRIAL = "C1 + C2 + C3 ~ block + male * female"
BLOCKS = STRAWBERRY.groupby("block", as_index=False)[["C1", "C2", "C3"]].sum()
LARGE = simulated(3000).assign(site=np.arange(3000) % 500)


@pytest.mark.parametrize(
    ("formula", "table", "options", "wording"),
    [
        ("rating ~ temp", WINE, {}, "model-based"),
        ("rating ~ temp", WINE, {"weights": "times"}, "model-based"),
        ("y ~ x", LARGE, {"weights": "z"}, "robust (sandwich) over 3,000 rows"),
        ("y ~ x", LARGE, {"clusters": "site"}, "robust (sandwich) over 500 clusters of site"),
        ("y ~ x", LARGE, {"strata": "g"}, "3,000 rows in 3 strata; t with 2,997"),
        (TRIAL, STRAWBERRY, {}, "jackknife over 48 rows; t with 47 degrees of freedom"),
        ("C1 + C2 + C3 ~ block", BLOCKS, {}, "votes are taken as independent"),
    ],
)
def test_the_default_errors(formula, table, options, wording):
    assert wording in " ".join(repr(clm(formula, table, **options)).split())


@pytest.mark.parametrize("thresholds", ["flexible", "equidistant"])
def test_the_jackknife_leaves_out_each_cluster(thresholds):
    def fit(table, **options):
        return clm("rating ~ temp + contact", table, thresholds=thresholds, **options)

    refits = np.array([fit(WINE[WINE.judge != judge]).parameters for judge in set(WINE.judge)])
    jackknifed = fit(WINE, clusters="judge")
    assert_close(jackknifed.covariance, 8 * np.cov(refits.T, bias=True), 1e-4)
    reach = jackknifed.confint()["upper"] - jackknifed.parameters
    assert np.allclose(reach / jackknifed.parameter_se, stats.t.ppf(0.975, 8))


def test_a_refit_with_no_maximum_leaves_no_error_too_small():
    """Without judge 1, no row of `rare` lies below the top class."""
    rare = (WINE.rating == 5) & (WINE.judge != 1) | (WINE.index == WINE.judge.eq(1).idxmax())
    table = WINE.assign(rare=rare, rating=WINE.rating.where(rare, WINE.rating.clip(upper=4)))
    table.loc[table.index[20::17], "rating"] = 5
    fit = clm("rating ~ contact + rare", table, clusters="judge")
    assert "1 of the refits had no finite estimate" in " ".join(repr(fit).split())
    with pytest.warns(ConvergenceWarning, match="separation"):
        refits = [clm("rating ~ contact + rare", table[table.judge != j]) for j in set(table.judge)]
    contact = [refit.coef.iloc[0] for refit in refits]
    assert_close(fit.coef_se.iloc[0], np.sqrt(8) * np.std(contact), 0.01)
    plain = clm("rating ~ contact + rare", table, clusters="judge", covariance="robust")
    assert fit.coef_se.iloc[1] > 1.5 * plain.coef_se.iloc[1]


def test_where_refits_are_dear_a_rare_level_still_gets_the_jackknifes_error():
    table = simulated(20_000).assign(rare=np.arange(20_000) < 4)
    fit = clm("y ~ x + rare", table, weights="z")
    refits = [
        clm("y ~ x + rare", table[table.index != row], weights="z", covariance="model")
        for row in range(4)
    ]
    moves = [refit.coef.iloc[1] - fit.coef.iloc[1] for refit in refits]
    assert_close(fit.coef_se.iloc[1], np.linalg.norm(moves), 0.01)


@pytest.mark.parametrize("kind", ["jackknife", "bootstrap"])
def test_resampling_a_survey_agrees_with_the_sandwich(kind):
    design = {"survey_weights": "weight", "strata": "province", "clusters": "batch"}
    design["classes"] = sorted(set(ELECTION.importance))
    fit = clm("importance ~ gender + urban", ELECTION, covariance=kind, **design)
    ratio = fit.parameter_se / clm("importance ~ gender + urban", ELECTION, **design).parameter_se
    assert np.allclose(ratio, 1, atol=0.07)


def test_the_bootstrap_is_seeded_and_ignores_the_threads():
    options = {"covariance": "bootstrap", "n_resamples": 50, "scale": "~PROD"}
    first, second = (clm("SURENESS ~ PROD", SOUP, n_threads=n, **options) for n in (1, 2))
    assert first.covariance.equals(second.covariance)
    other = clm("SURENESS ~ PROD", SOUP, random_state=1, **options)
    assert not first.covariance.equals(other.covariance)


@pytest.mark.parametrize("kind", ["robust", "jackknife"])
def test_weights_are_repeats(kind):
    repeated = WINE.loc[WINE.index.repeat(WINE.times)]
    fit = clm("rating ~ temp", WINE, weights="times", covariance=kind)
    assert_same_fit(fit, clm("rating ~ temp", repeated, covariance=kind))


def test_the_unit_of_survey_weights_changes_nothing():
    tables = LARGE, LARGE.eval("z = z * 2500")
    small, large = (clm("y ~ x + g", table, survey_weights="z") for table in tables)
    assert_same_fit(small, large)
    assert_close(small.drop1(), large.drop1())
    assert "Pseudo log likelihood" in repr(large)


def test_copies_of_a_row_add_no_evidence_to_a_robust_test():
    once = clm("y ~ x + C(k)", LARGE, clusters="site")
    thrice = clm("y ~ x + C(k)", pd.concat([LARGE] * 3), clusters="site")
    for method in ("drop1", "nominal_test", "scale_test"):
        table = getattr(thrice, method)()
        assert table.columns.name == "Rao-Scott F"
        assert_close(table[["statistic", "p"]], getattr(once, method)()[["statistic", "p"]], 1e-4)
    assert_close(thrice.confint("profile"), once.confint("profile"), 1e-5)
    # With independent rows, the correction all but vanishes.
    plain = clm("y ~ x + C(k)", LARGE).drop1()
    assert np.allclose(once.drop1().eval("statistic * df"), plain["statistic"], rtol=0.15)


def test_drop1_respects_marginality_and_anova_agrees():
    options = {"scale": "~GENDER", "nominal": "~LOCATION"}
    large = clm("SURENESS ~ PROD * DAY + SOUPTYPE", SOUP, **options)
    table = large.drop1()
    terms = {"SOUPTYPE": 2, "PROD:DAY": 1, "scale: GENDER": 1, "nominal: LOCATION": 10}
    assert table["df"].to_dict() == terms
    small = clm("SURENESS ~ PROD * DAY", SOUP, **options)
    ratio = 2 * (large.log_likelihood - small.log_likelihood)
    expected = [ratio, stats.chi2.sf(ratio, 2)]
    assert_close(table.loc["SOUPTYPE", ["statistic", "p"]], expected)
    assert_close(popm.anova(large, small).iloc[1][["statistic", "p"]], expected)


def test_anova_tests_the_structure_of_thresholds():
    kinds = ("flexible", "equidistant", "symmetric")
    table = popm.anova(*(clm("rating ~ temp", WINE, thresholds=kind) for kind in kinds))
    assert table["parameters"].tolist() == [3, 4, 5]
    assert_close(table["statistic"][1:], 2 * np.diff(table["log_likelihood"]))


def test_intervals_cover_on_the_strawberry_design():
    """With an effect for each plot, and none for the treatments."""
    rng, covered = np.random.default_rng(0), []
    totals = STRAWBERRY[["C1", "C2", "C3"]].sum(axis=1)
    for _ in range(100):
        below = stats.logistic.cdf([-1.3, 0.3] - rng.normal(0, 0.7, (48, 1)))
        counts = rng.multinomial(totals, np.diff(below, prepend=0, append=1))
        fit = clm(TRIAL, STRAWBERRY.assign(**dict(zip(["C1", "C2", "C3"], counts.T, strict=True))))
        covered.append(fit.confint().loc[fit.coef.index].prod(axis=1) < 0)
    assert 0.93 < np.mean(covered) < 0.985


def test_the_summary_holds_the_estimates_in_every_form():
    fit = clm("rating ~ temp + contact", WINE)
    summary = fit.summary(0.9)
    row = summary.to_frame().loc["temp[T.warm]"]
    estimate, se = 2.503102, 0.528680  # R's
    lower = estimate - stats.norm.ppf(0.95) * se
    expected = [estimate, se, lower, 2 * stats.norm.sf(estimate / se), np.exp(lower)]
    assert_close(row[["estimate", "se", "lower", "p", "or_lower"]].astype(float), expected, 1e-5)
    for text in (repr(summary), summary.to_html()):
        for piece in ("temp[T.warm]", "2.503", "0.5287", "72 labels", "model-based", "90%", "4|5"):
            assert piece in text
    assert "odds" not in repr(clm("rating ~ temp", WINE, link="probit"))
