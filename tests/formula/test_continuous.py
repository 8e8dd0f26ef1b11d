"""A continuous response, against R's rms and against the fit that keeps every threshold."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from formula_support import HERE, WINE
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import popm
from popm import clm
from popm._mle.information import DenseInformation

RMS = json.loads((HERE / "formula" / "continuous.json").read_text())
TABLE = pd.DataFrame(RMS["table"]).assign(
    w=lambda t: 1 + t.age % 3, region=lambda t: t.site % 4, shift=lambda t: t.age / 100
)
FORMULA, NEW, LIMITS = "y ~ x + ns(age, 3) + arm", TABLE[:3], ["estimate", "lower", "upper"]


@pytest.mark.parametrize("link", RMS["fits"])
def test_a_fit_equals_that_of_orm(link):
    fit, orm = clm(FORMULA, TABLE, link=link), RMS["fits"][link]
    for name in ("coef", "coef_se", "log_likelihood", "aic"):
        assert_allclose(getattr(fit, name), orm[name], atol=1e-5, err_msg=name)
    assert_allclose(fit.thresholds[::20], orm["thresholds"], 1e-5, 1e-5)
    assert_allclose(fit.threshold_se[::20], orm["threshold_se"], 1e-5)
    found = {
        "mean": fit.predict(NEW, "expected", True),
        "median": fit.predict(NEW, "quantile", True),
        "decile": fit.predict(NEW, "quantile", True, q=0.9),
        "above": fit.predict(NEW, "exceedance", True, above=12.345),
    }
    for name, table in found.items():
        # Limits of a share are on its logit here, and on the link's scale in rms.
        for column in LIMITS if link == "logit" or name == "mean" else LIMITS[:1]:
            assert_allclose(np.ravel(table[column]), orm[name][column], 1e-5, err_msg=name)


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w", "offset": "shift", "link": "loglog"},
        {"covariance": "robust"},
        {"covariance": "robust", "clusters": "site"},
        {"clusters": "site", "strata": "region", "survey_weights": "shift"},
    ],
    ids=["model", "robust", "clusters", "survey"],
)
def test_profiling_the_thresholds_changes_no_answer(options):
    fit = clm("y ~ x + arm", TABLE, **options)
    full = clm("y ~ x + arm", TABLE, classes=np.unique(TABLE.y), **options)
    assert len(fit.parameters) == 3 < len(full.parameters)
    questions = {
        "estimates": lambda fit: np.concatenate([fit.coef, fit.thresholds, [fit.aic, fit.bic]]),
        "errors": lambda fit: np.concatenate([fit.coef_se, fit.threshold_se]),
        "means": lambda fit: fit.predict(TABLE[:150], "expected", True)[["estimate", "se"]],
        "shares": lambda fit: fit.predict(NEW),
        "exceedance": lambda fit: fit.predict(NEW, "exceedance", True),
        "class": lambda fit: fit.predict(NEW, "class"),
        "effects": lambda fit: fit.marginal_effects(kind="expected"),
        "pairs": lambda fit: fit.marginal_means("arm", "expected").pairs(),
        "wins": lambda fit: fit.win_probability("arm"),
        "tests": lambda fit: fit.drop1(),
        "residuals": lambda fit: fit.residuals(),
    }
    for name, ask in questions.items():
        assert_allclose(ask(fit), ask(full), 2e-5, 1e-7, err_msg=name)


def test_the_jackknife_leaves_out_clusters_with_their_values():
    fit = clm("y ~ x + arm", TABLE, clusters="site")
    left = [clm("y ~ x + arm", TABLE[TABLE.site != site]).coef for site in TABLE.site.unique()]
    assert "jackknife" in repr(fit)
    assert_allclose(fit.coef_se, np.std(left, axis=0) * np.sqrt(len(left) - 1), 1e-5)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([np.log, lambda y: y.astype(str), lambda y: 1e9 + y**3]))
def test_only_the_order_of_the_values_matters(seed, transform):
    shuffled = TABLE.sample(frac=1, random_state=seed)
    fits = clm(FORMULA, TABLE), clm(FORMULA, shuffled.assign(y=transform(shuffled.y)))
    assert_allclose(*(np.append(fit.coef, fit.thresholds) for fit in fits), atol=1e-6)


@pytest.mark.parametrize("slope", [0.0, 6.0])
def test_many_values_give_the_model_back(slope):
    rng = np.random.default_rng(0)
    x = rng.normal(size=10_000)
    fit = clm("y ~ x", {"x": x, "y": slope * x + rng.logistic(size=len(x))})
    assert fit.converged
    assert abs(fit.coef["x"] - slope) < 3 * fit.coef_se["x"]
    means = fit.predict({"x": x}, "expected", True)
    assert (abs(means["estimate"] - slope * x) < 4 * means["se"])[abs(x) < 2].all()
    assert "10,000 distinct values" in repr(fit)
    assert len(repr(fit).splitlines()) < 12
    drawn = fit.simulate(random_state=0)
    assert np.std(drawn - slope * x) == pytest.approx(np.pi / 3**0.5, rel=0.03)


def test_a_pickle_opens_with_the_same_answers():
    fit = clm(FORMULA, TABLE, clusters="site", covariance="robust")
    fits = fit, pickle.loads(pickle.dumps(fit))
    assert_allclose(*(each.predict(NEW, "quantile", True) for each in fits), 1e-9)


def test_a_short_table_of_measurements_takes_every_option():
    fit = clm("y ~ x + (1 | region)", TABLE[:60], scale="~ arm")
    assert "Thresholds" not in repr(fit)
    assert fit.predict(NEW, "quantile", True).eval("lower < estimate < upper").all()


def test_codes_for_no_answer_are_caught_on_short_scales_only():
    with pytest.raises(ValueError, match="no answer"):
        clm("rating ~ temp", WINE.assign(rating=WINE.rating.mask(WINE.index < 4, 99)))
    assert clm("y ~ x", TABLE.assign(y=TABLE.y.mask(TABLE.index < 4, 999))).converged


def test_what_cannot_scale_is_refused_by_name():
    rng = np.random.default_rng(0)
    table = {"x": rng.normal(size=6000), "y": rng.normal(size=6000), "g": np.arange(6000) % 9}
    fit = clm("y ~ x", table)
    for cause, call in {
        "nominal='~ x'": lambda: clm("y ~ 1", table, nominal="~ x"),
        "random effects": lambda: clm("y ~ x + (1 | g)", table),
        "penalty='firth' cannot": lambda: clm("y ~ x", TABLE[:60], penalty="firth"),
        "nominal effects cannot be tested": fit.nominal_test,
        "kind='expected'": fit.marginal_effects,
        "6,000 rows by 6,000 values": fit.predict,
        "q goes with": lambda: fit.predict(kind="expected", q=0.5),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.raises(ValueError, match=r"popm\.clm"):
        popm.ProportionalOdds().fit(table["x"][:, None], table["y"] / 7)


def test_quantiles_and_exceedances_of_classes():
    words = ["none", "faint", "clear", "strong", "harsh"]
    wine = WINE.assign(rating=np.take(words, WINE.rating - 1))
    fit = clm("rating ~ temp + contact", wine, classes=words)
    below = fit.predict(kind="cumulative", interval=True)
    found = fit.predict(kind="quantile", interval=True, q=0.7)
    for name, side in zip(LIMITS, ["estimate", "upper", "lower"], strict=True):
        assert found[name].tolist() == (below[side] >= 0.7).idxmax(axis=1).tolist()
    above = fit.predict(kind="exceedance", above=["clear", "harsh"])
    assert_allclose(above, 1 - below["estimate"][["clear", "harsh"]], atol=1e-12)
    with pytest.raises(ValueError, match="'mild' is not one of the classes"):
        fit.predict(kind="exceedance", above="mild")


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_a_response_that_the_terms_all_but_decide(link):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=2000), rng.logistic(size=2000)
    fit = clm("y ~ x", {"x": x, "y": 300 * x + noise}, link=link)
    assert fit.converged
    assert np.corrcoef(fit.thresholds, np.sort(x)[1:])[0, 1] > 0.999
    with pytest.raises(ValueError, match="every row in the order of the response"):
        clm("y ~ x", {"x": x[:300], "y": np.exp(x[:300])}, link=link)


def test_the_banded_information_has_the_determinant_of_the_matrix_that_it_solves():
    rng = np.random.default_rng(0)
    x = rng.normal(size=250)
    fit = clm("y ~ x", {"x": x, "y": x + rng.logistic(size=250)})._fitted
    banded = fit.likelihood.settled(fit.model, fit.point).information
    free = np.arange(249) != fit.likelihood.middle
    dense = DenseInformation(np.linalg.inv(banded.solve(np.eye(249))[free][:, free]))
    assert banded.log_determinant() == pytest.approx(dense.log_determinant())
