"""`clm(family="dirichlet")` as a user meets it."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, logsumexp

from popm import anova, clm

CLASSES = ["a", "b", "c"]
LEFT = "a + b + c"


def means(x, low=-0.7, high=0.9, slope=1.0):
    return np.diff(expit(np.array([low, high]) - slope * x[:, None]), prepend=0, append=1)


def draw(rows, precision, votes=None, seed=0):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, rows))
    Y = means(x)
    if precision < math.inf:
        Y = rng.gamma(precision * Y)
        Y /= Y.sum(axis=1, keepdims=True)
    if votes is not None:
        Y = rng.multinomial(votes, Y)
    return pd.DataFrame(Y, columns=CLASSES).assign(x=x, noise=noise)


def dirichlet(right, frame, **options):
    return clm(f"{LEFT} ~ {right}", frame, family="dirichlet", **options)


def scipy_loss(point, frame):
    """By the thresholds, the slope and s itself."""
    Y, alphas = frame[CLASSES].to_numpy(), point[3] * means(frame["x"].to_numpy(), *point[:3])
    if Y.dtype.kind == "i":
        return -stats.dirichlet_multinomial.logpmf(Y, alphas, Y.sum(axis=1)).sum()
    first = stats.beta.logpdf(Y[:, 0], alphas[:, 0], alphas[:, 1:].sum(axis=1))
    rest = stats.beta.logpdf(Y[:, 1] / (1 - Y[:, 0]), alphas[:, 1], alphas[:, 2])
    return -(first + rest - np.log(1 - Y[:, 0])).sum()


@pytest.mark.parametrize("votes", [None, 30])
def test_estimates_and_errors_are_those_of_scipys_density(votes):
    frame = draw(80, 12.0, votes)
    fit = dirichlet("x", frame)
    point = np.append(fit.parameters, fit.precision)
    assert_allclose(fit.log_likelihood, -scipy_loss(point, frame), rtol=1e-11)
    best = optimize.minimize(scipy_loss, [-0.7, 0.9, 1, 12], frame, "BFGS", "3-point")
    assert_allclose(point, best.x, rtol=1e-4)

    def twice(u, v):
        signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
        return sum(i * j * scipy_loss(point + i * u + j * v, frame) for i, j in signs) / 4e-6

    steps = 1e-3 * np.eye(4)
    errors = np.linalg.inv([[twice(u, v) for u in steps] for v in steps]).diagonal() ** 0.5
    assert_allclose(np.append(fit.parameter_se, fit.precision_se), errors, rtol=1e-3)
    assert_allclose(fit.bic, 4 * math.log(80) - 2 * fit.log_likelihood)


@pytest.mark.parametrize("votes", [None, 30])
def test_the_profile_of_the_precision_falls_by_the_quantile(votes):
    frame = draw(60, 12.0, votes)
    fit = dirichlet("x", frame)
    for bound in fit.confint("profile").loc["precision"]:
        best = optimize.minimize(
            lambda rest, s=bound: scipy_loss(np.append(rest, s), frame), fit.parameters
        )
        assert_allclose(2 * (best.fun + fit.log_likelihood), stats.chi2.ppf(0.95, 1), rtol=1e-4)
    lower, upper = fit.confint().loc["precision"]
    assert_allclose(np.log(upper / lower) / 2, 1.959964 * fit.precision_se / fit.precision, 1e-6)


def test_counts_with_no_extra_spread_give_the_multinomial():
    frame = draw(50, math.inf)
    frame[CLASSES] = (40 * frame[CLASSES]).round().astype(int)
    fit, plain = dirichlet("x", frame), clm(f"{LEFT} ~ x", frame, covariance="model")
    assert fit.precision == math.inf
    assert math.isnan(fit.precision_se)
    assert fit.converged
    assert_allclose(fit.parameters, plain.parameters, atol=1e-6)
    assert_allclose(fit.parameter_se, plain.parameter_se, rtol=1e-6)
    Y = frame[CLASSES].to_numpy()
    votes = stats.multinomial.logpmf(Y, Y.sum(axis=1), fit.predict(frame).to_numpy())
    assert_allclose(fit.log_likelihood, votes.sum(), rtol=1e-10)
    lower, upper = fit.confint().loc["precision"]
    assert 100 < lower < upper == math.inf
    assert "s is infinite" in " ".join(str(fit.summary()).split())
    # Without the feature the rows do scatter, and the test's smaller model finds a finite s.
    assert_allclose(fit.drop1().loc["x", "log_likelihood"], dirichlet("1", frame).log_likelihood)


def test_shares_on_the_model_give_an_infinite_precision():
    fit = dirichlet("x", draw(20, math.inf))
    assert fit.precision == math.inf
    assert fit.converged
    assert_allclose(fit.parameters, [-0.7, 0.9, 1.0], atol=1e-8)
    assert fit.coef_se["x"] < 1e-4


@pytest.mark.parametrize("precision", [0.5, 1e4, 1e8])
def test_any_precision_of_shares_is_recovered(precision):
    fit = dirichlet("x", draw(300, precision))
    assert fit.converged
    assert abs(fit.precision / precision - 1) < 0.2
    assert abs(fit.coef["x"] - 1) < 3 * fit.coef_se["x"]


def test_huge_totals_act_as_their_shares():
    counts = draw(40, 30.0, 10**9)
    votes, shares = dirichlet("x", counts), dirichlet("x", counts, counts=False)
    assert votes.converged
    assert_allclose(votes.precision, shares.precision, rtol=1e-3)
    assert_allclose(votes.parameter_se, shares.parameter_se, rtol=1e-3)


def test_rounded_zeros_are_censored():
    frame = draw(1500, 4.0)
    rounded = frame.round(dict.fromkeys(CLASSES, 2))
    assert (rounded[CLASSES] == 0).any(axis=1).mean() > 0.1
    whole, fit = dirichlet("x", frame), dirichlet("x", rounded)
    assert abs(fit.precision - whole.precision) < whole.precision_se
    assert (abs(fit.parameters - whole.parameters) < whole.parameter_se).all()
    assert "censored: somewhere below 0.00" in " ".join(str(fit.summary()).split())


def test_a_share_left_over_by_subtraction_is_the_zero_that_it_stands_for():
    frame = draw(300, 4.0).round(dict.fromkeys(CLASSES, 2))
    left_over = frame.assign(c=(1 - frame["a"] - frame["b"]).clip(0))
    assert left_over["c"].between(1e-30, 1e-10).any()
    assert_allclose(
        dirichlet("x", left_over).precision, dirichlet("x", left_over.round(12)).precision
    )


def test_fractions_of_few_votes_are_refused_and_the_advice_works():
    counts = draw(100, 10.0, 5)
    with pytest.raises(ValueError, match="pass the counts"):
        dirichlet("x", counts, counts=False)
    assert dirichlet("x", counts).converged


def test_the_two_families_are_compared_on_the_boundary():
    frame = draw(40, 60.0, 25)
    Y = frame[CLASSES].to_numpy()
    fit, plain = dirichlet("x", frame), clm(f"{LEFT} ~ x", frame)
    votes = stats.multinomial.logpmf(Y, 25, plain.predict(frame).to_numpy()).sum()
    ratio = 2 * (fit.log_likelihood - votes)
    for row in (fit.drop1().loc["precision"], anova(plain, fit).iloc[1]):
        assert_allclose(row[["statistic", "p"]], [ratio, stats.chi2.sf(ratio, 1) / 2], rtol=1e-7)
    shares = draw(40, 60.0)
    with pytest.raises(ValueError, match="same family"):
        anova(clm(f"{LEFT} ~ x", shares), dirichlet("x", shares))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog", "cauchit"])
def test_scale_and_nominal_tests_are_likelihood_ratios(link):
    frame = draw(100, 20.0, 40)
    fit = dirichlet("x + noise", frame, link=link)
    for option, table in (("scale", fit.scale_test()), ("nominal", fit.nominal_test())):
        right = "x" if option == "nominal" else "x + noise"
        wider = dirichlet(right, frame, link=link, **{option: "~ noise"})
        ratio = 2 * (wider.log_likelihood - fit.log_likelihood)
        assert_allclose(table.loc["noise", "statistic"], ratio, atol=1e-7)


@pytest.mark.parametrize("votes", [None, 20])
def test_simulations_and_residuals_have_the_fitted_spread(votes):
    frame = draw(1000, 6.0, votes)
    fit = pickle.loads(pickle.dumps(dirichlet("x", frame)))
    assert abs(fit.dispersion - 1) < 0.15
    frame[CLASSES] = fit.simulate(random_state=1).to_numpy()
    assert abs(dirichlet("x", frame).precision - fit.precision) < 3 * fit.precision_se


def test_weights_are_repeats_and_robust_errors_agree():
    frame = draw(400, 10.0, 20).assign(times=lambda f: 1 + f.index % 3)
    weighted = dirichlet("x", frame, weights="times")
    repeated = dirichlet("x", frame.loc[frame.index.repeat(frame["times"])])
    assert_allclose(weighted.confint(), repeated.confint(), rtol=1e-6)
    model, robust = dirichlet("x", frame), dirichlet("x", frame, covariance="robust")
    assert_allclose(robust.parameter_se, model.parameter_se, rtol=0.15)
    assert_allclose(robust.precision_se, model.precision_se, rtol=0.15)


def test_what_says_nothing_of_the_precision_is_refused():
    frame = draw(30, 5.0, 1).assign(label=lambda f: f["b"] + 2 * f["c"])
    for left in (LEFT, "label"):
        with pytest.raises(ValueError, match="use family='multinomial'"):
            clm(f"{left} ~ x", frame, family="dirichlet")
        assert clm(f"{left} ~ x", frame, family="multinomial").converged


@pytest.mark.parametrize("votes", [None, 30])
def test_random_effects_for_sites_are_integrated_out(votes):
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=48), np.arange(48) % 8
    Y = np.array([rng.dirichlet(15 * p) for p in means(x + 0.8 * rng.normal(size=8)[site])])
    Y = rng.multinomial(votes, Y) if votes else Y
    frame = pd.DataFrame(Y, columns=CLASSES).assign(x=x, site=site)
    fit, without = dirichlet("x + (1 | site)", frame), dirichlet("x", frame)
    low, high, slope = fit.parameters
    sd, z = fit.random_sd["site"].item(), np.linspace(-5, 5, 61)

    def of_site(rows):
        points = ([low - u, high - u, slope, fit.precision] for u in sd * z)
        logs = [-scipy_loss(point, rows) for point in points]
        return logsumexp(logs + stats.norm.logpdf(z), b=z[1] - z[0])

    expected = sum(of_site(rows) for _, rows in frame.groupby("site"))
    assert fit.log_likelihood == pytest.approx(expected, abs=0.01)
    lower, upper = fit.confint().loc["precision"]
    assert without.precision < lower < 15 < upper
    assert anova(without, fit)["p"].iloc[1] < 1e-3
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(), fit.predict())


def test_an_interval_is_open_where_independent_votes_cannot_be_ruled_out():
    frame = draw(60, 40.0, 10)
    fit = dirichlet("x", frame)
    assert fit.precision < math.inf
    assert fit.drop1().loc["precision", "p"] > 0.05
    lower, upper = fit.confint().loc["precision"]
    assert lower < fit.precision < upper == math.inf


def test_clusters_widen_the_profile_of_the_precision():
    frame = draw(150, 10.0, 20).assign(row=lambda f: f.index)
    once = dirichlet("x", frame).confint("profile").loc["precision"]
    copied = dirichlet("x", pd.concat([frame] * 4), clusters="row")
    assert_allclose(copied.confint("profile").loc["precision"], once, rtol=0.07)


def test_effects_have_the_errors_of_the_delta_method():
    frame = draw(80, 12.0, 30)
    fit, x = dirichlet("x", frame), frame["x"].to_numpy()

    def slopes(point):
        return (means(x + 1e-4, *point) - means(x - 1e-4, *point)).mean(axis=0) / 2e-4

    point = fit.parameters.to_numpy()
    by_point = (
        np.transpose([slopes(point + s) - slopes(point - s) for s in 1e-4 * np.eye(3)]) / 2e-4
    )
    effects = fit.marginal_effects()
    assert_allclose(effects["estimate"], slopes(point), rtol=1e-5)
    variances = (by_point @ fit.covariance.to_numpy() @ by_point.T).diagonal()
    assert_allclose(effects["se"], np.sqrt(variances), rtol=1e-4)
