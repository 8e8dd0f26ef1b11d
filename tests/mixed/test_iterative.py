"""The iterative block, against the dense one."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from mixed_support import problem
from support import LINKS, assert_close, numeric_gradient

from popm import anova, clm
from popm._mle.mixed import refinement, terms
from popm._mle.mixed.integral import Integral

CROSSED = ["crossed", "crossed slopes", "nested and crossed", "components", "crossed slopes"]
BOTH = "y ~ x + (1 | rater) + (1 | item)"


def sparse_ratings(rows=3000, raters=400, items=250, seed=0):
    """Some items are far more popular than others, and each lies in one of eight genres."""
    rng = np.random.default_rng(seed)
    rater, item = rng.integers(raters, size=rows), (items * rng.random(rows) ** 2).astype(int)
    x, z = rng.normal(size=(2, rows))
    latent = 0.5 * x + 0.05 * z + rng.normal(size=raters)[rater] + rng.logistic(size=rows)
    latent += rng.normal(size=items)[item] + rng.normal(0, 0.5, 8)[item % 8]
    latent += rng.normal(0, 0.5, items)[item] * x
    columns = {"x": x, "z": z, "rater": rater, "item": item, "genre": item % 8, "day": rater % 50}
    return pd.DataFrame(columns | {"y": np.digitize(latent, [-1, 0, 1.5])})


TABLE = sparse_ratings()


def iterative(formula, table=TABLE, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Integral, "is_dense_block_dear", True)
        return clm(formula, table, **options)


def stated_errors(fit):
    found = re.search(
        r"about (\S+) of a standard error.*and (\S+) in", " ".join(fit.summary().notes)
    )
    return float(found[1]), float(found[2])


@pytest.mark.parametrize(("kind", "link"), [*zip(CROSSED, LINKS, strict=True)])
def test_with_a_probe_for_each_level_it_is_the_dense_block(kind, link):
    likelihood, model, point = problem(kind, link, rows=300, levels=40, table=True)
    loss, gradient = likelihood.evaluate(model, point)
    covariances = likelihood.search(model).integral.covariances()
    likelihood = replace(likelihood, probes=40)
    assert_close(likelihood.evaluate(model, point)[0], loss, 1e-4)
    assert_close(likelihood.evaluate(model, point)[1], gradient, 0.01)
    for key, found in likelihood.search(model).integral.covariances().items():
        assert_close(found, covariances[key], 2e-3)


def test_the_gradient_is_that_of_the_estimate_and_not_of_the_truth():
    likelihood, model, point = problem("crossed slopes", "logit", 200, 40, whole=False)
    point[model.size :] *= 4
    exact = likelihood.evaluate(model, point)[1]
    likelihood = replace(likelihood, probes=1)
    gradient = likelihood.evaluate(model, point)[1]
    expected = numeric_gradient(lambda at: likelihood.evaluate(model, at)[0], point, 1e-3)
    assert abs(gradient - expected).max() < 0.05 * abs(gradient - exact).max()


@pytest.mark.parametrize(
    ("terms", "link"),
    [
        ("(1 | rater) + (1 | item)", "cloglog"),
        ("(1 | rater) + (1 | genre/item)", "logit"),
        ("(x | rater) + (x | item)", "probit"),
    ],
)
def test_a_fit_is_as_near_to_the_dense_one_as_it_says(terms, link):
    fit, exact = (run(f"y ~ x + {terms}", TABLE, link=link) for run in (iterative, clm))
    assert fit.converged
    assert "iterative" in str(fit)
    assert "iterative" not in str(exact)
    in_errors, in_likelihood = stated_errors(fit)
    assert in_errors < 0.1
    ours, theirs = (each.summary().to_frame().dropna(subset="se") for each in (fit, exact))
    assert (abs(ours["estimate"] - theirs["estimate"]) / theirs["se"]).max() < 3 * in_errors
    assert abs(fit.log_likelihood - exact.log_likelihood) < 3 * in_likelihood
    np.testing.assert_allclose(ours["se"], theirs["se"], rtol=0.02)
    for group, variances in exact.conditional_variances.items():
        np.testing.assert_allclose(fit.conditional_variances[group], variances, rtol=0.05)
        assert_close(fit.random_effects[group], exact.random_effects[group], 0.01)
    assert_close(*(each.predict(TABLE[:50], interval=True) for each in (fit, exact)), 0.005)


def test_likelihood_ratios_are_sound():
    large = f"{BOTH} + z + (1 | day) + (1 | genre)"
    fit, exact = iterative(large), clm(large, TABLE)
    roots = (np.sqrt(each.drop1()["statistic"]) for each in (fit, exact))
    assert_close(*roots, 0.1)
    small = clm(f"{BOTH} + (1 | genre)", TABLE)
    assert_close(*(anova(small, each)["statistic"].iloc[1] ** 0.5 for each in (fit, exact)), 0.1)


def test_a_fit_repeats_in_any_order_of_rows_and_from_a_pickle():
    fit, shuffled = iterative(BOTH), iterative(BOTH, TABLE.sample(frac=1, random_state=0))
    assert fit.parameters.equals(iterative(BOTH, n_threads=3).parameters)
    assert_close(fit.log_likelihood, shuffled.log_likelihood, 1e-4)
    assert_close(pickle.loads(pickle.dumps(fit)).drop1(), fit.drop1(), 1e-3)


def test_a_noisy_estimate_takes_more_probes_and_at_last_the_dense_block(monkeypatch):
    monkeypatch.setattr(refinement, "_FIRST_PROBES", 1)
    first = stated_errors(iterative(BOTH))[0]
    monkeypatch.setattr(refinement, "_MOST_ERROR", 0.6 * first)
    assert stated_errors(iterative(BOTH))[0] < first
    monkeypatch.setattr(refinement, "_MOST_ERROR", 0.0)
    assert_close(iterative(BOTH).parameters, clm(BOTH, TABLE).parameters)


def test_rows_laid_out_in_tiles_give_the_same_fit(monkeypatch):
    fit = iterative(BOTH)
    monkeypatch.setattr(terms, "_CACHED", 50)
    assert_close(iterative(BOTH).summary().to_frame()["se"], fit.summary().to_frame()["se"], 1e-5)
    assert_close(iterative(BOTH).log_likelihood, fit.log_likelihood, 1e-6)


def test_a_large_block_is_iterative_by_itself():
    fit = clm(BOTH, sparse_ratings(12_000, 3000, 2500))
    assert "with an iterative block" in str(fit)
    assert fit.converged
    assert 0.75 < fit.random_sd["rater"].iloc[0] < 1.1
