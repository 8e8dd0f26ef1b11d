"""What a fit with random effects reports, against dense algebra and plain integrals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from formula_support import SOUP, WINE
from matplotlib.figure import Figure
from mixed_support import dense, indicators, ratings, slope_columns
from scipy import integrate, optimize, special, stats
from support import assert_close

from popm import anova, clm, plots

TABLE = ratings(200, 10, rater=1.2, slope=0.9, item=0.8, seed=2)
NEW = pd.DataFrame({"x": [-1.0, 0.5], "g": [3, 4], "h": [0, 1]})


@pytest.fixture(scope="module")
def fit():
    return clm("y ~ x + (1 + x | g) + (1 | h)", TABLE, link="probit")


@pytest.fixture(scope="module")
def judges():
    return clm("rating ~ temp + contact + (1 | judge)", WINE)


def rater_variance(fit, x):
    columns = np.column_stack([np.ones(len(x)), x]) * fit.random_sd["g"].to_numpy()
    return ((columns @ fit.random_correlation["g"].to_numpy()) * columns).sum(axis=1)


def test_the_three_kinds_of_prediction_have_the_probits_closed_forms(fit):
    x, modes = NEW["x"].to_numpy(), fit.random_effects
    rater = modes["g"].loc[NEW["g"]].to_numpy()
    rater, item = rater[:, 0] + rater[:, 1] * x, modes["h"].loc[NEW["h"], "Intercept"].to_numpy()
    of_rater, of_item = rater_variance(fit, x), fit.random_sd["h"].iloc[0] ** 2
    for new, random, shift, variance in [
        (NEW, "known", rater + item, 0 * x),
        (NEW[["x"]], "typical", 0, 0 * x),
        (NEW[["x"]], "average", 0, of_rater + of_item),
        (NEW.assign(g=99), "known", item, of_rater),
        (NEW.assign(g=99, h=99), "known", 0, of_rater + of_item),
    ]:
        cuts = fit.thresholds.to_numpy() - (fit.coef["x"] * x + shift)[:, None]
        below = special.ndtr(cuts / np.sqrt(1 + variance)[:, None])
        shares = fit.predict(new, random=random)
        assert_close(shares, np.diff(below, prepend=0, append=1))
        assert shares.attrs["random"] == random


def test_new_rows_must_name_their_groups_in_the_fitted_type(fit):
    with pytest.raises(ValueError, match=r"'g'.*random='typical'"):
        fit.predict(NEW[["x", "h"]])
    with pytest.raises(ValueError, match="the column 'g' is taken as numbers"):
        fit.predict(NEW.assign(g=["a", "b"]))
    assert_close(fit.predict(NEW.assign(g=["3", "4"])), fit.predict(NEW.assign(g=[3, 4])))


def test_a_known_groups_error_is_near_that_of_the_joint_hessian():
    """That one holds the deviations fixed, and leaves out the determinant."""
    table = ratings(600, 60, item=0.8).assign(h=lambda frame: frame["g"] // 3)
    table["y"] = np.minimum(table["y"] + table["h"] % 2, 2)
    fit = clm("y ~ x + (1 | g) + (1 | h)", table)
    effects = np.hstack([fit.random_sd[name].iloc[0] * indicators(table[name]) for name in "gh"])
    covariance = dense(table, fit.parameters, effects)[2]
    given_parameters = np.sqrt(((effects @ covariance) * effects).sum(axis=1))
    ratio = fit.predict(kind="latent", interval=True)["se"] / given_parameters
    assert 1 <= ratio.min() < ratio.mean() < 1.15


def test_marginal_effects_and_means_average_over_new_groups(judges):
    deviation, cuts = judges.random_sd["judge"].iloc[0], judges.thresholds.to_numpy()

    def expected(latent, deviation):
        def score(u):
            return (1 + special.expit(latent + deviation * u - cuts).sum()) * stats.norm.pdf(u)

        return integrate.fixed_quad(np.vectorize(score), -8, 8, n=60)[0]

    warm, contact = judges.coef
    for random, spread in (("average", deviation), ("typical", 0.0)):
        means = [np.mean([expected(t + c, spread) for c in (0, contact)]) for t in (0, warm)]
        found = judges.marginal_means("temp", "expected", random=random)
        effect = judges.marginal_effects("temp", "expected", random=random)
        assert_close(found["estimate"], means, 1e-5)
        assert_close(effect["estimate"], np.diff(means), 1e-5)
        assert {table.attrs["random"] for table in (found, found.pairs(), effect)} == {random}


def test_the_intraclass_correlation_is_each_groups_share_of_the_latent_variance(fit, judges):
    variance = judges.random_sd["judge"].iloc[0] ** 2
    assert_close(judges.icc["judge"], variance / (variance + np.pi**2 / 3), 1e-12)
    parts = np.array([rater_variance(fit, TABLE["x"]).mean(), fit.random_sd["h"].iloc[0] ** 2])
    assert_close(fit.icc, parts / (parts.sum() + 1), 1e-12)


def test_profile_intervals_end_where_the_likelihood_has_fallen_by_its_quantile():
    table = ratings(160, 8, rater=1.5, slope=1.5, seed=1)
    fit = clm("y ~ x + (1 + x | g)", table, quadrature=1)
    bounds = fit.confint("profile")
    top = np.array([*fit.parameters, *fit.random_sd["g"], fit.random_correlation["g"].iloc[0, 1]])
    likelihood, model, term = (
        fit._fitted.likelihood,
        fit._fitted.model,
        fit._fitted.likelihood.terms[0],
    )

    def loss(at):
        """The native value, which other tests tie to the dense one, in the reported terms."""
        raw = at[3:5, None] * np.array([[1, 0], [at[5], np.sqrt(1 - at[5] ** 2)]])
        own = term.factor_like(raw)[np.tril_indices(2)]
        return likelihood.evaluate(model, np.append(at[:3], own))[0]

    slope = fit.summary().to_frame().loc["x"]
    quantiles = 1.959964 * np.insert(np.full(5, 1.959964), 2, stats.t.ppf(0.975, slope["df"]))
    limits = [(None, None)] * 3 + [(0, None)] * 2 + [(-1, 1)]
    for place, ends in enumerate(bounds.to_numpy(), start=2):
        assert ends[0] < top[place] < ends[1]
        for end in ends[ends != -1]:
            held = [(end, end) if at == place else limit for at, limit in enumerate(limits)]
            best = optimize.minimize(loss, top, bounds=held, options={"eps": 1e-6})
            assert_close(2 * (best.fun + fit.log_likelihood), quantiles[place], 2e-3)
    effects = slope_columns(table, top[3:5], top[5])
    assert_close(dense(table, top[:3], effects)[0], fit.log_likelihood, 1e-8)


def test_few_groups_give_an_effect_between_them_the_interval_of_their_own_regression():
    """Large groups show their effects almost exactly, which leaves a t test of ten numbers."""
    rng, g = np.random.default_rng(0), np.arange(4000) % 10
    between, x = rng.normal(size=10), rng.normal(size=4000)
    latent = (between + rng.normal(size=10))[g] + x + rng.logistic(size=4000)
    table = pd.DataFrame(
        {"y": np.digitize(latent, [-1, 0, 1]), "between": between[g], "x": x, "g": g}
    )
    fit, fixed = clm("y ~ between + x + (1 | g)", table), clm("y ~ x + C(g)", table)
    line = stats.linregress(between, [0, *fixed.coef.drop("x")])
    expected = line.slope + line.stderr * stats.t.ppf([0.025, 0.975], 8)
    rows = fit.summary().to_frame()
    for bounds in (
        rows.loc["between"],
        fit.confint().loc["between"],
        fit.confint("profile").loc["between"],
        fit.marginal_effects("between", "latent").iloc[0],
        pickle.loads(pickle.dumps(fit)).test("between").iloc[0],
    ):
        assert_close(bounds[["lower", "upper"]].astype(float), expected, 0.1 * line.stderr)
    assert rows.loc["between", "df"] < 8 < 1000 < rows.loc["x", "df"]


@pytest.mark.parametrize("arms", [2, 3])
def test_the_ratio_for_an_effect_between_few_groups_is_their_analysis_of_variance(arms):
    rng, g = np.random.default_rng(3), np.arange(4000) % 10
    latent = g % arms + np.linspace(-1.2, 1.2, 10)[g] + rng.logistic(size=4000)
    table = pd.DataFrame({"y": np.digitize(latent, [-1, 0, 1]), "arm": g % arms, "g": g})
    effects = np.append(0, clm("y ~ C(g)", table).coef)
    expected = stats.f_oneway(*(effects[arm::arms] for arm in range(arms))).pvalue
    small, large = (clm(f"y ~ {terms} + (1 | g)", table) for terms in ("1", "C(arm)"))
    found = large.drop1().iloc[0]
    np.testing.assert_allclose([found["p"], anova(small, large)["p"].iloc[1]], expected, rtol=0.12)
    assert stats.chi2.sf(found["statistic"], arms - 1) < 0.8 * expected


def test_wald_intervals_of_a_deviation_are_on_its_logarithm(judges):
    value, error = judges.summary().to_frame().loc["sd(Intercept | judge)", ["estimate", "se"]]
    expected = value * np.exp(np.array([-1, 1]) * 1.959964 * error / value)
    assert_close(judges.confint().loc["sd(Intercept | judge)"], expected)


def test_tests_of_variances_allow_for_the_boundary():
    terms = ["1", "(1 | RESP)", "(1 + PROD | RESP)"]
    fits = [clm(f"SURENESS ~ PROD + {term}", SOUP, quadrature=1) for term in terms]
    first, second = 2 * np.diff([fit.log_likelihood for fit in fits])
    expected = [stats.chi2.sf(first, 1) / 2, stats.chi2.sf(second, [1, 2]).mean()]
    np.testing.assert_allclose(anova(*fits)["p"].iloc[1:], expected, rtol=1e-6)
    np.testing.assert_allclose(fits[1].drop1().loc["(1 | RESP)", "p"], expected[0], rtol=1e-5)
    dropped = fits[2].drop1()
    np.testing.assert_allclose(dropped["p"].iloc[1], expected[1], rtol=1e-5)
    without = clm("SURENESS ~ (1 + PROD | RESP)", SOUP, quadrature=1).log_likelihood
    assert_close(dropped.loc["PROD", "log_likelihood"], without)
    assert dropped.loc["PROD", "p"] == stats.chi2.sf(dropped.loc["PROD", "statistic"], 1)


@pytest.mark.parametrize(
    ("small", "large", "nests"),
    [
        ("(1 | h)", "x + (1 | g)", False),
        ("(0 + x | g)", "x + (1 | g)", False),
        ("(1 | g)", "x + f", False),
        ("(1 | g)", "x + (1 | name)", True),
        ("(x || g)", "(x | g)", True),
        ("(1 | g/f)", "(f | g)", True),
    ],
)
def test_only_random_terms_that_nest_are_compared(small, large, nests):
    table = TABLE.assign(name=(9 - TABLE["g"]).astype(str))
    fits = [clm(f"y ~ {terms}", table, quadrature=1) for terms in (small, large)]
    if nests:
        assert 0 <= anova(*fits)["p"].iloc[1] <= 1
    else:
        with pytest.raises(ValueError, match="is not a special case"):
            anova(*fits)


@pytest.mark.parametrize("random", ["known", "typical", "average"])
def test_simulations_have_the_predicted_shares(fit, random):
    draws = fit.simulate(200, random_state=0, random=random)
    expected = fit.predict(kind="expected", random=random)
    assert draws.attrs["random"] == random
    assert np.sqrt(((draws.mean(axis=1) - expected) ** 2).mean()) < 0.09
    # Only new effects move a rater's rows together.
    spread = draws.groupby(TABLE["g"]).mean().std(axis=1).mean()
    assert (spread > 0.25) == (random == "average")


def test_residuals_for_known_groups_no_longer_show_the_groups(fit):
    known, typical = (fit.residuals(random=random) for random in ("known", "typical"))
    assert known.attrs["random"] == "known"
    spreads = [values.groupby(TABLE["g"]).mean().std() for values in (known, typical)]
    assert spreads[0] < 0.25 < 0.5 < spreads[1]


def test_the_plot_shows_the_modes_in_order_with_their_intervals(judges):
    ax = plots.random_effects(judges, level=0.9, ax=Figure().subplots())
    modes = judges.random_effects["judge"]["Intercept"].sort_values(ascending=False)
    reach = 1.644854 * np.sqrt(judges.conditional_variances["judge"]["Intercept"][modes.index])
    assert [label.get_text() for label in ax.get_yticklabels()] == modes.index.tolist()
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_close(ends, np.column_stack([modes - reach, modes + reach]))
    with pytest.raises(ValueError, match="group must be one of"):
        plots.random_effects(judges, "rater")
    with pytest.raises(TypeError, match="with a term such as"):
        plots.random_effects(clm("rating ~ temp", WINE))
