"""Sequential and adjacent models, against VGAM, lme4 and the reference."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from formula_support import HERE, SOUP, STRAWBERRY, WINE, simulated
from scipy.sparse import csr_array
from support import DISTRIBUTIONS, LINKS, assert_close, refused

from popm import anova, clm, reference
from popm._families.structures import STRUCTURES
from popm._mle.cuts import CutModel
from popm._mle.likelihood import Likelihood

RECORDED = json.loads((HERE / "formula" / "structures.json").read_text())
OTHERS = ("sequential", "adjacent")
MODELS = [("adjacent", "logit"), *(("sequential", link) for link in LINKS)]
TABLE = simulated(200)


@pytest.mark.parametrize(("structure", "link"), [m for m in MODELS if m[1] != "loglog"])
def test_labels_with_nominal_effects_and_weights_match_vgam(structure, link):
    options = {"nominal": "~DAY", "weights": "times", "structure": structure, "link": link}
    fit, recorded = clm("SURENESS ~ PROD + x", SOUP, **options), RECORDED[structure]
    recorded = recorded.get(link, recorded)
    assert_close(fit.parameters, recorded["estimate"])
    assert_close(fit.log_likelihood, recorded["log_likelihood"])
    assert_close(fit.parameter_se, recorded["se"])


@pytest.mark.parametrize("structure", OTHERS)
def test_counts_match_vgam(structure):
    fit = clm("C1 + C2 + C3 ~ block + male", STRAWBERRY, structure=structure, covariance="model")
    recorded = RECORDED["counts"][structure]
    assert_close(fit.parameters, recorded["estimate"])
    assert_close(fit.parameter_se, recorded["se"])
    assert_close(fit.log_likelihood, recorded["log_likelihood"])


@pytest.mark.parametrize("points", [1, 15])
def test_a_random_intercept_matches_lme4_on_expanded_rows(points):
    formula, recorded = "rating ~ temp + contact + (1 | judge)", RECORDED["mixed"][str(points)]
    fit = clm(formula, WINE, structure="sequential", quadrature=points)
    assert_close(fit.parameters, recorded["estimate"], 1e-4)
    assert_close(fit.parameter_se, recorded["se"], 1e-4)
    assert_close(fit.random_sd["judge"].iloc[0], recorded["sd"], 1e-4)
    assert_close(fit.log_likelihood, recorded["log_likelihood"], 1e-4)


@pytest.mark.parametrize(("structure", "link"), MODELS)
def test_shares_match_the_reference(structure, link):
    shares = np.random.default_rng(0).dirichlet([1, 2, 2, 1], 40)
    table = TABLE[:40].assign(**dict(zip("abcd", shares.T, strict=True)))
    options = {"structure": structure, "link": link, "covariance": "model"}
    fit = clm("a + b + c + d ~ x", table, nominal="~z", **options)
    X, Z, distribution = table[["x"]].to_numpy(), table[["z"]].to_numpy(), DISTRIBUTIONS[link]
    truth = reference.fit_structure(X, shares, structure, nominal=Z, distribution=distribution)
    assert_close(fit.parameters, truth.parameters, 1e-5)
    assert_close(fit.covariance, truth.covariance, 1e-4)
    assert_close(fit.log_likelihood, truth.log_likelihood)


@pytest.mark.parametrize(("structure", "link"), MODELS)
@pytest.mark.parametrize("labels", [True, False])
def test_the_native_pass_agrees_with_the_rows_derivatives(structure, link, labels, isa):
    rng = np.random.default_rng(0)
    nominal, location, scale = rng.uniform(-1, 1, (3, 150, 2))
    scale = scale[:, : 2 * (structure == "sequential")]
    model = CutModel(np.eye(5), nominal, location, scale, rng.normal(size=150))
    target = rng.integers(6, size=150, dtype=np.int32) if labels else rng.poisson(1, (150, 6)) * 1.0
    likelihood = Likelihood(STRUCTURES[structure](link), target, rng.integers(3, size=150) * 0.7)
    point, sparse = rng.normal(0, 0.3, model.size), replace(model, location=csr_array(location))
    assert likelihood.linear(model)
    for method in (likelihood.evaluate, likelihood.hessian):
        for found, expected in zip(method(model, point), method(sparse, point), strict=True):
            assert found == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_all_structures_agree_where_they_are_the_same_model():
    """With two classes, and with a nominal factor, which fits each cell."""
    for table, nominal in [(TABLE.assign(y=TABLE.y > 2), None), (TABLE, "~g")]:
        fits = [clm("y ~ g", table, nominal=nominal, structure=each) for each in STRUCTURES]
        for fit in fits[1:]:
            assert_close(fit.aic, fits[0].aic)
            assert_close(fit.predict(interval=True), fits[0].predict(interval=True))
            assert_close(fit.marginal_effects(), fits[0].marginal_effects())


@pytest.mark.parametrize("structure", OTHERS)
def test_a_row_of_counts_is_a_cluster_of_labels(structure):
    long = STRAWBERRY.reset_index().melt(["index", "male"], ["C1", "C2", "C3"], "y", "n")
    options = {"structure": structure, "nominal": "~male"}
    by_row = clm("C1 + C2 + C3 ~ 1", STRAWBERRY, **options)
    by_vote = clm(
        "y ~ 1", long, classes=["C1", "C2", "C3"], weights="n", clusters="index", **options
    )
    assert_close(by_row.parameter_se, by_vote.parameter_se, 1e-5)
    assert_close(by_row.drop1()["p"], by_vote.drop1()["p"], 1e-5)


@pytest.mark.parametrize("structure", OTHERS)
def test_effects_are_the_slopes_of_predictions_and_draws_follow_them(structure):
    fit = clm("y ~ x + g", TABLE, structure=structure, scale="~z")
    up, down = (fit.predict(TABLE.assign(x=TABLE.x + step)).mean() for step in (1e-4, -1e-4))
    assert_close(fit.marginal_effects("x")["estimate"], (up - down) / 2e-4)
    drawn = pd.Series(fit.simulate(50, random_state=0).to_numpy().ravel())
    assert_close(drawn.value_counts(normalize=True).sort_index(), fit.predict().mean(), 0.015)
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)
    assert repr(fit).startswith(f"{structure.capitalize()} logit model")


@pytest.mark.parametrize(
    ("structure", "words"),
    [("cumulative", "above a threshold"), ("sequential", "stopping"), ("adjacent", "one below")],
)
def test_a_summary_says_what_an_odds_ratio_means(structure, words):
    assert words in " ".join(repr(clm("y ~ x", TABLE, structure=structure)).split())


def test_what_is_not_supported_is_refused_by_name():
    with refused("structure='adjacent' has no link='probit'"):
        clm("y ~ x", TABLE, structure="adjacent", link="probit")
    with refused("structure='sequential' cannot go with family='dirichlet'"):
        clm("C1 + C2 + C3 ~ male", STRAWBERRY, structure="sequential", family="dirichlet")
    with refused("compare their aic"):
        anova(clm("y ~ x", TABLE), clm("y ~ x + g", TABLE, structure="sequential"))
