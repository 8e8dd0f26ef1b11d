"""`clm(latent_noise=True)`: the integral against the reference's, and the fit as users meet it."""

import math
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

from popm import DataWarning, anova, clm
from popm._families.dirichlet import Dirichlet, IndependentCounts
from popm._families.latent_noise import LatentNoise
from popm.datasets import simulate_ordinal
from popm.inference import posterior_shares
from popm.reference import latent_noise_likelihood

LINKS = ["logit", "probit", "cloglog", "loglog", "cauchit"]
CUTS, CLASSES = np.array([-1.5, 0.0, 1.2]), list("abcd")
Z, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def draw(rows, sd=0.6, precision=40.0, votes=None, seed=0, cuts=CUTS):
    rng = np.random.default_rng(seed)
    X, links = rng.normal(size=(rows, 1)), [stats.logistic(cut).sf for cut in cuts]
    Y = simulate_ordinal(
        X, lambda X: X[:, 0], links, latent_noise=sd, precision=precision, random_state=rng
    )
    frame = pd.DataFrame(rng.multinomial(votes, Y) if votes else Y, columns=CLASSES[: Y.shape[1]])
    return frame.assign(x=X[:, 0], g=np.arange(rows) % 2, w=1 + np.arange(rows) % 3)


def noisy(frame, right="x", family="dirichlet", **options):
    return clm(f"a + b + c + d ~ {right}", frame, family=family, latent_noise=True, **options)


def moved_shares(cuts, sd, cdf=expit):
    """(nodes, K), at each of Z."""
    return np.diff(cdf(cuts - sd * Z[:, None]), prepend=0, append=1)


ROWS = [
    ([0, 1, 0, 0], 3.0, 5.0),
    ([0, 0, 0, 3], 1.3, 100.0),
    ([50, 0, 0, 50], 1.5, 100.0),  # two peaks
    ([900, 60, 30, 10], 0.15, 300.0),  # far out in the noise
    ([100_000, 300_000, 350_000, 250_000], 1.0, 50.0),
    ([182_426, 317_574, 268_525, 231_475], 1.0, math.inf),
    ([0, 0, 0, 1_000_000], 2.0, math.inf),
    ([0.1, 0.3, 0.4, 0.2], 0.6, 1e4),
    ([1e-40, 1e-3, 0.009, 0.99], 1.0, 0.7),
]


@cache
def reference(link):
    return [latent_noise_likelihood(CUTS, *row, link) for row in ROWS]


@pytest.mark.parametrize("link", LINKS)
def test_the_integral_is_the_references_from_one_vote_to_a_million(link, isa):
    for (target, sd, precision), expected in zip(ROWS, reference(link), strict=True):
        inner = Dirichlet(link, isinstance(target[0], int), 0.0)
        nuisance = np.array([sd, math.log(precision)])
        if precision == math.inf:
            inner, nuisance = IndependentCounts(link), nuisance[:1]
        family, row = LatentNoise(link, inner), np.array([target], float)
        (value,) = family.derivatives(CUTS[None], nuisance, row, None, 1)[0]
        assert value + family.constant(row, None) == pytest.approx(expected, abs=1e-6), target


@pytest.mark.parametrize(("link", "votes"), [*zip(LINKS, [None, 2, 10**6, None, 2], strict=True)])
def test_derivatives_are_exact_with_scale_and_nominal_effects_and_weights(link, votes):
    frame = draw(40, precision=1e4 if votes == 10**6 else 8.0, votes=votes)
    frame[CLASSES] = frame[CLASSES].round(2)  # shares then have censored zeros
    fit = noisy(frame, link=link, scale="~ x", nominal="~ g", weights="w", counts=bool(votes))
    fitted = fit._fitted
    model, likelihood = fitted.model, fitted.likelihood
    point = np.append(fitted.point[:-2] + 0.01, [0.7, min(fitted.point[-1], 9)])
    steps = 1e-5 * np.eye(len(point))
    ends = [[likelihood.evaluate(model, point + side * h) for h in steps] for side in (1, -1)]
    slopes, bends = ([(u[k] - d[k]) / 2e-5 for u, d in zip(*ends, strict=True)] for k in (0, 1))
    gradient, hessian = likelihood.evaluate(model, point)[1], likelihood.hessian(model, point)
    size = np.sqrt(abs(hessian.diagonal()))
    assert_allclose(gradient / size, slopes / size, atol=1e-3, rtol=1e-6)
    assert_allclose(hessian / size / size[:, None], bends / size / size[:, None], atol=1e-4)
    assert_allclose(frame["w"] @ likelihood.scores(model, point), gradient, atol=1e-6)


def test_a_wild_step_in_the_precision_gains_nothing():
    fit = noisy(draw(20, votes=30))._fitted
    for log_precision in (-1e4, -700, -39, 1e4):
        loss = fit.likelihood.evaluate(fit.model, np.append(fit.point[:-1], log_precision))[0]
        assert loss > -fit.log_likelihood


def test_any_thread_count_gives_the_same_bits():
    frame = draw(600, votes=20)
    one, three = (noisy(frame, n_threads=count) for count in (1, 3))
    assert one.log_likelihood == three.log_likelihood
    assert one.covariance.equals(three.covariance)


def test_a_scale_divides_the_noise_too():
    frame = draw(12, sd=1.0, votes=200)
    fit = noisy(frame, scale="~ g")
    scale = np.exp(fit.scale["g"] * frame["g"].to_numpy())
    cuts = (fit.thresholds.to_numpy() - fit.coef["x"] * frame[["x"]].to_numpy()) / scale[:, None]
    rows = zip(cuts, frame[CLASSES].to_numpy(), fit.latent_sd / scale, strict=True)
    expected = sum(latent_noise_likelihood(*row, fit.precision) for row in rows)
    assert fit.latent_sd > 0.3
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("votes", [None, 200])
def test_both_sources_are_recovered_and_simulated(votes):
    frame = draw(3000, votes=votes)
    fit = pickle.loads(pickle.dumps(noisy(frame)))
    assert_allclose([fit.coef["x"], fit.latent_sd, fit.precision], [1, 0.6, 40], rtol=0.05)
    assert fit.dispersion == pytest.approx(1, abs=0.05)
    frame[CLASSES] = fit.simulate(random_state=1).to_numpy()
    again = noisy(frame)
    assert abs(again.latent_sd - fit.latent_sd) < 3 * fit.latent_sd_se
    assert abs(again.precision - fit.precision) < 3 * fit.precision_se


def test_profiles_fall_by_the_quantile():
    frame = draw(40, votes=30)
    fit, Y, x = noisy(frame), frame[CLASSES].to_numpy(), frame["x"].to_numpy()

    def loss(point):
        cuts = (point[:3] - point[3] * x[:, None])[:, None]
        alphas = point[5] * moved_shares(cuts, point[4]).clip(1e-300)
        logs = stats.dirichlet_multinomial.logpmf(Y[:, None], alphas, 30)
        return -np.log(np.exp(logs) @ WEIGHTS).sum()

    top, bounds = np.append(fit.parameters, [fit.latent_sd, fit.precision]), fit.confint("profile")
    assert loss(top) == pytest.approx(-fit.log_likelihood, abs=1e-6)
    for place, value in (
        (4, bounds.loc["latent sd", "upper"]),
        (5, bounds.loc["precision", "lower"]),
    ):
        rest = np.delete(top, place)
        best = optimize.minimize(
            lambda u, r=rest, i=place, v=value: loss(np.insert(u * r, i, v)), rest / rest
        )
        assert 2 * (best.fun + fit.log_likelihood) == pytest.approx(3.8415, abs=2e-3)


def test_each_source_is_tested_on_its_boundary():
    frame = draw(60, sd=0.3, precision=60.0, votes=40)
    fit, without = noisy(frame), clm("a + b + c + d ~ x", frame, family="dirichlet")
    for name, small in (("latent sd", without), ("precision", noisy(frame, family="multinomial"))):
        row = anova(small, fit).iloc[1]
        assert row["statistic"] > 0.5
        assert row["p"] == pytest.approx(stats.chi2.sf(row["statistic"], 1) / 2)
        assert fit.drop1().loc[name, "p"] == pytest.approx(row["p"], rel=1e-5)


def test_noise_alone_is_a_random_effect_for_each_row():
    frame = draw(60, precision=1e12, votes=10).assign(row=range(60))
    fit = noisy(frame, family="multinomial")
    mixed = clm("a + b + c + d ~ x + (1 | row)", frame, quadrature=25)
    assert fit.log_likelihood == pytest.approx(mixed.log_likelihood, abs=1e-6)
    assert_allclose(fit.parameter_se, mixed.parameter_se, rtol=1e-3)


@pytest.mark.parametrize("sd", [0.0, 0.8])
def test_a_boundary_is_an_ordinary_result(sd):
    rng = np.random.default_rng(1)
    frame = draw(50)
    scores = frame[["x"]].to_numpy() + sd * rng.normal(size=(50, 1))
    frame[CLASSES] = (60 * np.diff(expit(CUTS - scores), prepend=0, append=1)).round()
    fit = noisy(frame)
    bounds = fit.confint()
    assert fit.converged
    assert fit.precision == bounds.loc["precision", "upper"] == math.inf
    assert 100 < bounds.loc["precision", "lower"] < math.inf
    assert bounds.loc["latent sd", "lower"] <= sd < bounds.loc["latent sd", "upper"] < sd + 0.4
    assert (fit.latent_sd == 0) == math.isnan(fit.latent_sd_se) == (sd == 0)
    if sd == 0:
        plain = clm("a + b + c + d ~ x", frame, covariance="model")
        assert_allclose(fit.parameter_se, plain.parameter_se, rtol=1e-5)


@pytest.mark.parametrize(("sd", "seed"), [(0.0, 0), (0.6, 2)])
def test_the_rounding_of_a_billion_votes_does_not_hide_the_boundary(sd, seed):
    frame = draw(1000, sd=sd, precision=1e15, votes=10**6, seed=seed)
    fit = clm("a + b + c + d ~ x", frame, family="dirichlet", latent_noise=bool(sd))
    assert fit.converged
    assert fit.precision == math.inf


@pytest.mark.parametrize("seed", [0, 6])
def test_nor_a_maximum_just_inside_it_where_half_of_all_samples_have_theirs(seed):
    frame = draw(1000, precision=1e15, votes=10**6, seed=seed)
    fit = noisy(frame)
    assert fit.converged
    assert 1e7 < fit.precision < math.inf
    assert 1e-3 < anova(noisy(frame, family="multinomial"), fit)["statistic"].iloc[1] < 1


def test_shares_that_only_the_noise_moves_have_an_infinite_precision():
    fit = noisy(draw(100, precision=1e18))
    assert fit.converged
    assert fit.precision == math.inf
    assert_allclose(fit.thresholds.diff()[1:], np.diff(CUTS), atol=1e-5)
    assert abs(fit.latent_sd - 0.6) < 3 * fit.latent_sd_se < 0.2


def test_predictions_and_effects_are_means_over_the_noise():
    frame = draw(200, sd=1.0, votes=50)
    fit, x = noisy(frame), frame["x"].to_numpy()

    def means(point, x):
        return WEIGHTS @ moved_shares((point[:3] - point[3] * x[:, None])[:, None], point[4])

    point = np.append(fit.parameters, fit.latent_sd)
    assert_allclose(fit.predict(), means(point, x), atol=1e-6)
    slopes = (means(point, x + 1e-4) - means(point, x - 1e-4)).mean(axis=0) / 2e-4
    assert_allclose(fit.marginal_effects("x")["estimate"], slopes, atol=1e-5)
    assert_allclose(fit.predict().mean(), frame[CLASSES].mean() / 50, atol=0.01)


def test_the_posterior_of_a_fit_uses_its_own_link():
    fit, counts = noisy(draw(2000, sd=1.0, votes=50), link="probit"), np.array([0, 0, 1, 4])
    cuts = fit.thresholds.to_numpy() - 0.3 * fit.coef["x"]
    alphas = fit.precision * moved_shares(cuts, fit.latent_sd, stats.norm.cdf).clip(1e-300)
    weights = WEIGHTS * stats.dirichlet_multinomial.pmf(counts, alphas, 5)
    expected = weights @ (alphas + counts) / (fit.precision + 5) / weights.sum()
    found = posterior_shares(fit, pd.DataFrame({"x": [0.3]}), counts[None])
    assert_allclose(found.to_numpy()[0], expected, atol=1e-3)  # the fit's own error is allowed for


def test_two_classes_cannot_tell_the_sources_apart():
    with pytest.warns(DataWarning, match="can hardly tell"):
        fit = clm("a + b ~ x", draw(100, votes=20, cuts=[0]), family="dirichlet", latent_noise=True)
    assert "can hardly tell" in " ".join(str(fit).split())


def test_what_cannot_have_latent_noise_is_refused():
    frame = draw(30, votes=10)
    for message, call in {
        "random effects": lambda: noisy(frame, "x + (1 | w)"),
        "several votes a row": lambda: clm("w ~ x", frame, latent_noise=True),
        "family='dirichlet'": lambda: noisy(draw(30), family="multinomial"),
        "latent_noise must be": lambda: clm("w ~ x", frame, latent_noise=0.5),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
