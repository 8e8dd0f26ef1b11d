"""Firth's penalty, against brglm2, closed forms and the reference."""

import json
import pickle

import numpy as np
import pytest
from formula_support import HERE, STRAWBERRY, WINE, simulated
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit
from support import DISTRIBUTIONS, assert_close, one_warning, refused

from popm import anova, clm, reference

RECORDED = json.loads((HERE / "formula" / "structures.json").read_text())
# Every row of the arm is in the top class.
TABLE = simulated(30).assign(arm=lambda table: 1.0 * (table.index < 4))
TABLE.loc[:3, "y"] = 4


def assert_like_r(fit, recorded):
    assert_close(fit.parameters, recorded["estimate"], 1e-5)
    assert_close(fit.parameter_se, recorded["se"], 1e-5)
    assert_close(fit.log_likelihood, recorded["log_likelihood"], 1e-5)


@pytest.mark.parametrize("link", RECORDED["firth"])
def test_two_classes_match_brglm2(link):
    table = WINE.assign(top=WINE.rating == 5)
    assert_like_r(
        clm("top ~ temp + contact", table, link=link, penalty="firth"), RECORDED["firth"][link]
    )


@pytest.mark.parametrize("case", ["parallel", "nominal"])
def test_adjacent_classes_match_bracl(case):
    nominal = "~temp + contact" if case == "nominal" else None
    options = {"structure": "adjacent", "penalty": "firth", "nominal": nominal}
    assert_like_r(clm("rating ~ temp + contact", WINE, **options), RECORDED["bracl"][case])


@pytest.mark.parametrize("link", ["logit", "cloglog"])
@pytest.mark.parametrize("structure", ["cumulative", "sequential"])
def test_separated_fits_match_the_reference(structure, link):
    fit = clm("y ~ x + arm", TABLE, structure=structure, link=link, penalty="firth")
    X, counts = TABLE[["x", "arm"]].to_numpy(), np.eye(4)[TABLE.y - 1]
    options = {"distribution": DISTRIBUTIONS[link], "firth": True}
    truth = reference.fit_structure(X, counts, structure, **options)
    assert fit.converged
    assert_close(fit.parameters, truth.parameters, 1e-5)
    assert_close(fit.covariance, truth.covariance, 1e-4)
    assert_close(fit.log_likelihood, truth.log_likelihood, 1e-5)


def test_tests_and_profiles_keep_the_larger_models_penalty():
    """In a table of two by two, the penalty adds half a vote to each cell."""
    table = {"arm": [0, 0, 1], "y": [0, 1, 1], "n": [6, 3, 5]}
    fit, cells = (
        clm("y ~ arm", table, weights="n", penalty="firth"),
        np.array([[6, 3], [0, 5]]) + 0.5,
    )

    def deviance(slope):
        def loss(threshold):
            return -(cells * np.log(expit(np.outer(threshold - [0, slope], [1, -1])))).sum()

        top = (cells * np.log(cells / cells.sum(axis=1, keepdims=True))).sum()
        return 2 * (top + minimize_scalar(lambda at: loss(np.full(2, at))).fun)

    assert_close(fit.coef["arm"], np.log(6.5 * 5.5 / 3.5 / 0.5))
    for bound in fit.confint("profile").loc["arm"]:
        assert_close(deviance(bound), stats.chi2.ppf(0.95, 1), 1e-4)
    assert_close(fit.drop1().loc["arm", "statistic"], deviance(0.0))
    smaller = clm("y ~ 1", table, weights="n", penalty="firth")
    assert_close(anova(smaller, fit)["statistic"].iloc[1], deviance(0.0))
    assert_close(anova(smaller, fit)["log_likelihood"].iloc[1], fit.log_likelihood)


def test_separation_prints_as_infinite_and_points_to_the_penalty():
    with one_warning("separation in .'arm'.*penalty='firth'"):
        plain = clm("y ~ x + arm", TABLE)
    assert plain.coef["arm"] == plain.summary().to_frame().loc["arm", "odds_ratio"] == np.inf
    assert np.isfinite([*plain.thresholds, plain.coef["x"]]).all()
    fit = clm("y ~ x + arm", TABLE, penalty="firth")
    assert np.isfinite(fit.confint("profile")).all(axis=None)
    assert "Firth" in repr(fit)
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)
    assert_close(fit.scale_test()["df"], [1, 1])


def test_errors_of_counts_stay_robust():
    plain, fit = (clm("C1 + C2 + C3 ~ male", STRAWBERRY, penalty=each) for each in (None, "firth"))
    np.testing.assert_allclose(fit.coef_se, plain.coef_se, rtol=0.03)


@pytest.mark.parametrize(
    ("terms", "options", "name"),
    [
        ("x + (1 | g)", {}, "random effects"),
        ("x", {"scale": "~z"}, "scale="),
        ("x", {"nominal": "~g"}, "nominal="),
        ("x", {"family": "dirichlet"}, "family='dirichlet'"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(terms, options, name):
    with refused(f"penalty='firth' cannot go with {name}"):
        clm(f"y ~ {terms}", TABLE, penalty="firth", **options)


def test_a_penalised_fit_is_not_tested_against_a_plain_one():
    with refused("penalty"):
        anova(clm("y ~ 1", TABLE), clm("y ~ x", TABLE, penalty="firth"))


def test_many_sparse_cumulative_classes_are_refused_since_slopes_would_shrink():
    with refused("half a vote from each middle class"):
        clm("y ~ x", TABLE.assign(y=TABLE.index % 15), penalty="firth", classes=list(range(15)))
