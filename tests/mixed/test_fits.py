"""Fits with random effects, against R's, against dense ones, and against each other."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from formula_support import SOUP, STRAWBERRY, WINE
from hypothesis import given, settings
from hypothesis import strategies as st
from mixed_support import dense, indicators, ratings, slope_columns
from support import LINKS, assert_close, numeric_gradient, run_python

from popm import clm
from popm._mle.mixed.integral import Integral
from popm.reference import laplace

EXPECTED = json.loads(Path(__file__).with_name("clmm_expected.json").read_text())["fits"]
JUDGE = "rating ~ temp + contact + (1 | judge)"
CALLS = {
    "judge": (JUDGE, WINE, {}),
    "quadrature": (JUDGE, WINE, {"quadrature": 10}),
    "nested": ("SURENESS ~ PROD + (1 | RESP/PROD)", SOUP, {"link": "probit"}),
    "slope": ("SURENESS ~ PROD + (1 + PROD | RESP)", SOUP, {}),
    "crossed": ("SURENESS ~ DAY + (1 | RESP) + (1 | PRODID)", SOUP, {"link": "cloglog"}),
    "counts": ("C1 + C2 + C3 ~ block + male + female + (1 | plot)", STRAWBERRY, {}),
    "scale_nominal": (
        "SURENESS ~ PROD + (1 | RESP)",
        SOUP,
        {"scale": "~PROD", "nominal": "~DAY", "link": "probit", "quadrature": 15},
    ),
}
TABLE = ratings(slope=0.7, item=0.7)
SLOPES = "y ~ x + (1 + x | g) + (1 | h)"


def numbers(fit):
    return np.concatenate([fit.parameters, fit.parameter_se, *fit.random_sd.values()])


@pytest.mark.parametrize("case", EXPECTED)
def test_fits_agree_with_clmm(case):
    (formula, table, options), expected = CALLS[case], EXPECTED[case]
    fit = clm(formula, table, **{"quadrature": 1} | options)
    assert fit.converged
    if case != "judge":  # see the next test
        assert -1e-9 < fit.log_likelihood - expected["log_likelihood"] < 2e-4
    assert_close(fit.parameters, list(expected["estimate"].values()), 5e-5)
    if "se" in expected:
        assert_close(fit.parameter_se, list(expected["se"].values()), 5e-5)
    for group, deviations in expected["sd"].items():
        assert_close(fit.random_sd[group], np.atleast_1d(deviations), 5e-5)
    if expected.get("correlation"):
        assert_close(fit.random_correlation["RESP"].iloc[0, 1], expected["correlation"], 1e-4)


def test_the_judges_modes_agree_with_clmm_whose_own_value_is_a_little_off():
    fit, expected = clm(JUDGE, WINE, quadrature=1), EXPECTED["judge"]
    assert_close(fit.random_effects["judge"]["Intercept"], list(expected["modes"].values()), 1e-4)
    variances = fit.conditional_variances["judge"]["Intercept"]
    assert_close(variances, expected["conditional_variances"], 1e-4)
    *thresholds, warm, contact = expected["estimate"].values()
    latent = (
        warm * (WINE[["temp"]] == "warm").values + contact * (WINE[["contact"]] == "yes").values
    )
    effects = expected["sd"]["judge"] * indicators(WINE["judge"])
    at_theirs = laplace(thresholds - latent, indicators(WINE["rating"]), effects)[0]
    assert 0 <= fit.log_likelihood - at_theirs < 1e-8
    assert_close(at_theirs, expected["log_likelihood"], 5e-6)


@pytest.mark.parametrize("link", LINKS)
def test_every_option_at_once_reaches_the_dense_maximum(link):
    rng = np.random.default_rng(0)
    table = TABLE.head(96).assign(w=rng.integers(1, 3, 96), o=rng.normal(0, 0.3, 96))
    table["z"] = rng.random(96)
    latent = (table["x"] + table["g"] % 5 / 2 + table["h"] / 2).to_numpy()[:, None]
    draws = np.digitize(latent + rng.logistic(0, 1.5, (96, 4)), [1, 2, 3])
    table[list("ABCD")] = counts = np.eye(4, dtype=int)[draws].sum(axis=1)
    options = {"scale": "~x", "nominal": "~z", "thresholds": "equidistant", "offset": "o"}
    fit = clm("A + B + C + D ~ x + (1 | g) + (1 | h)", table, link=link, weights="w", **options)
    x, z, w, o = (table[[name]].to_numpy() for name in "xzwo")

    def value(point):
        first, spacing, by_z, spacing_by_z, slope, scale, raters, items = point
        cuts = first + by_z * z + (spacing + spacing_by_z * z) * np.arange(3) - slope * x - o
        effects = np.hstack([raters * indicators(table["g"]), items * indicators(table["h"])])
        return laplace(cuts / np.exp(scale * x), counts * w, effects / np.exp(scale * x), link)[0]

    point = np.concatenate([fit.parameters, *fit.random_sd.values()])
    assert point[-2:].min() > 0.1
    assert_close(fit.log_likelihood, value(point), 1e-8)
    assert_close(numeric_gradient(value, point), np.zeros(8), 1e-3)


def test_slopes_are_reported_in_the_columns_own_units():
    table = TABLE.assign(x=3 * TABLE["x"] + 5)
    fit = clm("y ~ x + (1 + x | g)", table, quadrature=1)
    deviations, correlation = fit.random_sd["g"], fit.random_correlation["g"].iloc[0, 1]
    value, mode, covariance = dense(
        table, fit.parameters, slope_columns(table, deviations, correlation)
    )
    assert_close(fit.log_likelihood, value, 1e-8)
    assert_close(fit.random_effects["g"]["Intercept"], deviations.iloc[0] * mode[::2])
    variances = deviations.iloc[0] ** 2 * covariance.diagonal()[::2]
    assert_close(fit.conditional_variances["g"]["Intercept"], variances)


def test_weights_counts_and_shares_are_repeated_rows():
    table = TABLE.assign(n=1 + TABLE.index % 3)
    repeated = clm(SLOPES, table.loc[table.index.repeat(table["n"])])
    assert_close(numbers(clm(SLOPES, table, weights="n")), numbers(repeated), 1e-5)
    table = TABLE.assign(n=4)
    counts = indicators(table["y"]) * 3 + [0, 1, 0]
    formula = SLOPES.replace("y", "A + B + C")
    table[list("ABC")] = counts
    by_votes = clm(formula, table)
    table[list("ABC")] = counts / 4
    assert_close(numbers(clm(formula, table, weights="n")), numbers(by_votes), 1e-5)


def test_heavy_weights_leave_the_thresholds_as_uncertain_as_the_mean_of_nine_judges():
    fit = clm("rating ~ temp + (1 | judge)", WINE.assign(n=10**6), weights="n", covariance="model")
    assert fit.converged
    assert_close(fit.threshold_se, np.repeat(fit.random_sd["judge"].iloc[0] / 3, 4), 1e-3)


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("(1 | g/f)", "(1 | g) + (1 | g:f)"),
        ("(x | g)", "(1 + x | g)"),
        ("(x || g)", "(1 | g) + (0 + x | g)"),
        ("(f || h)", "(1 | h) + (0 + b | h) + (0 + c | h)"),
        ("(1 | C(g))", '(1 | `a "b" | (c)`)'),
    ],
)
def test_two_spellings_of_one_model(short, long):
    table = TABLE.assign(**{name: (TABLE["f"] == name) * 1.0 for name in "bc"})
    table['a "b" | (c)'] = table["g"]
    first, second = (clm(f"y ~ {terms} + x", table) for terms in (short, long))
    assert_close(numbers(first), numbers(second), 1e-5)
    assert_close(first.predict(table), second.predict(), 1e-5)


@settings(max_examples=6)
@given(st.sampled_from(["text", "category", "float", "date", "polars"]), st.integers(0, 99))
def test_neither_the_order_of_rows_nor_the_type_of_a_group_matters(kind, seed):
    table = TABLE.sample(frac=1, random_state=seed)
    text = "rater " + table["g"].astype(str)
    table["g"] = {
        "category": pd.Categorical(text, ["unused", *text.unique()]),
        "float": table["g"] / 4,
        "date": pd.Timestamp("2020") + pd.to_timedelta(table["g"], "D"),
    }.get(kind, text)
    data = pl.DataFrame(table.to_dict("list")) if kind == "polars" else table
    fit, expected = clm(SLOPES, data), clm(SLOPES, TABLE)
    assert_close(numbers(fit), numbers(expected), 1e-5)
    assert_close(fit.predict(data), expected.predict().loc[table.index], 1e-5)


@pytest.mark.parametrize(("terms", "nodes"), [("(1 | g)", 12), ("(1 | g) + (1 | h)", 1)])
def test_errors_from_the_cheaper_likelihood_are_the_true_ones(terms, nodes, monkeypatch):
    table = ratings(3000, 400)
    table["h"] = np.random.default_rng(0).integers(300, size=3000)
    table["y"] = np.minimum(table["y"] + (table["h"] % 3 == 0), 2)
    quick = clm(f"y ~ x + f + {terms}", table, quadrature=nodes)
    search = quick._fitted.likelihood.search(quick._fitted.model)
    assert search.integral.cheaper(search.rule) != search.rule
    monkeypatch.setattr(Integral, "cheaper", lambda _, rule: rule)
    slow = clm(f"y ~ x + f + {terms}", table, quadrature=nodes)
    np.testing.assert_allclose(quick.parameter_se, slow.parameter_se, rtol=1e-4)


def test_a_whole_fit_has_the_same_bits_on_any_number_of_threads():
    table = ratings(12_000, 800, item=0.5)
    table["h"] = table["h"] * 70 + np.random.default_rng(0).integers(70, size=12_000)
    fits = [clm("y ~ x + (1 | g) + (1 | h)", table, n_threads=count) for count in (1, 3)]
    assert numbers(fits[0]).tobytes() == numbers(fits[1]).tobytes()
    assert fits[0].conditional_variances["h"].equals(fits[1].conditional_variances["h"])


def test_a_pickle_predicts_and_tests_the_same():
    fit = clm(SLOPES, TABLE)
    loaded = pickle.loads(pickle.dumps(fit))
    assert loaded.predict(TABLE, interval=True).equals(fit.predict(TABLE, interval=True))
    assert_close(loaded.drop1(), fit.drop1())


def test_verbose_reports_the_climb(capsys):
    fit = clm(JUDGE, WINE, quadrature=1, verbose=True)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) >= fit.convergence.iterations
    assert f"log likelihood {fit.log_likelihood:.6f}" in lines[-1]


def test_ctrl_c_stops_the_inversion_of_a_dense_or_an_iterative_block():
    result = run_python("""
        import signal, threading
        import numpy as np
        from popm._families.structures import Cumulative
        from popm._mle.cuts import CutModel
        from popm._mle.mixed.likelihood import Mixed
        from popm._mle.mixed.terms import RandomTerm

        signal.signal(signal.SIGINT, signal.default_int_handler)
        rows, rng = np.arange(5 * 5000), np.random.default_rng(0)
        y, *codes = (rng.permutation(rows) % 5000 for _ in range(3))
        ones, none = np.ones((len(rows), 1)), np.zeros((len(rows), 0))
        terms = tuple(RandomTerm("", ("",), ("",), c, 5000, ones, ones[:1]) for c in codes)
        model, first = CutModel(np.eye(1), none, none, none), np.zeros(1, dtype=np.int32)
        for probes in (0, 5000):
            mixed = Mixed(Cumulative("logit"), y % 2, None, terms, 1, probes=probes)
            core = mixed.search(model).integral.core
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            try:
                mixed.evaluate(model, np.array([0.0, 1.0, 1.0]))
            except KeyboardInterrupt:
                print("variances found:", core.covariances(first, first, 1)[0] > 0)
    """)
    assert result.stdout == 2 * "variances found: False\n", result.stderr


@pytest.mark.parametrize("terms", ["(C(h) | g)", "(0 + C(h) | g) + (1 | f)"])
def test_a_wide_term_reaches_a_maximum_over_all_covariances(terms):
    """The dense likelihood is the same there, and no covariance nearby has a higher one."""
    table = ratings(400, 16, item=0.5)
    fit = clm(f"y ~ x + {terms}", table)
    assert fit.converged
    assert fit.parameter_se.notna().all()
    deviations, columns = fit.random_sd["g"].to_numpy(), indicators(table["h"]).copy()
    columns[:, 0] = columns[:, 0] if "0 +" in terms else 1.0
    variances, axes = np.linalg.eigh(fit.random_correlation["g"].to_numpy())
    root = deviations[:, None] * axes * np.sqrt(variances.clip(0))
    assert variances[0] < 1e-12
    others = [
        fit.random_sd[name].iloc[0] * indicators(table[name])
        for name in fit.random_sd
        if name != "g"
    ]

    def value(root):
        effects = np.einsum("il,ik->ilk", indicators(table["g"]), columns @ root).reshape(400, -1)
        return dense(table, fit.parameters, np.hstack([effects, *others]))[0]

    assert_close(value(root), fit.log_likelihood, 1e-7)
    for move in 1e-3 * np.random.default_rng(0).normal(size=(2, 6, 6)):
        assert max(value(root + move), value(root - move)) < fit.log_likelihood
