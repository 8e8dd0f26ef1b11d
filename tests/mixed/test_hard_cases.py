"""Boundaries, awkward groups, the cauchit, and terms that are refused."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mixed_support import dense, indicators, ratings, slope_columns
from support import LINKS, allowing, assert_close, numeric_gradient

from popm import anova, clm
from popm._backend import memory

TABLE = ratings().assign(one="a", row=range(240))
TABLE = TABLE.assign(name="r" + TABLE["g"].astype(str), odd=TABLE["g"] % 2, age=TABLE["g"] ** 1.5)


def notes(fit):
    return " ".join(fit.summary().notes)


def test_a_variance_of_0_gives_the_fixed_fit_and_says_so():
    table = TABLE.loc[TABLE.index.repeat(3)].assign(copy=np.arange(720) % 3)
    fit, fixed = clm("y ~ x + (1 | copy)", table, quadrature=1), clm("y ~ x", table)
    assert fit.converged
    assert fit.random_sd["copy"].tolist() == fit.icc.tolist() == [0.0]
    assert not fit.random_effects["copy"].to_numpy().any()
    assert "(1 | copy) is on the boundary: its variance is estimated as 0" in notes(fit)
    assert_close(fit.parameter_se, fixed.parameter_se, 1e-5)
    assert anova(fixed, fit)["p"].iloc[1] > 0.499
    lower, upper = fit.confint("profile").loc["sd(Intercept | copy)"]
    at_upper = fixed.parameters
    assert lower == 0
    assert (
        3.84
        < 2 * (fit.log_likelihood - dense(table, at_upper, upper * indicators(table["copy"]))[0])
        < 4.2
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_a_correlation_of_1_is_exact_and_is_said(sign):
    table = TABLE.assign(x=sign * TABLE["x"])
    fit = clm("y ~ x + (1 + x | g)", table, quadrature=1)
    correlation = fit.random_correlation["g"].iloc[0, 1]
    assert fit.converged
    assert abs(correlation) == 1
    assert "a correlation of 1 or -1" in notes(fit)
    assert fit.parameter_se.notna().all()
    at, inside = (
        dense(table, fit.parameters, slope_columns(table, fit.random_sd["g"], part * correlation))[
            0
        ]
        for part in (1.0, 0.95)
    )
    assert_close(fit.log_likelihood, at, 1e-8)
    assert inside < at
    assert correlation in fit.confint("profile").iloc[-1].tolist()


@settings(max_examples=8)
@given(
    st.sampled_from(LINKS[:4]),
    st.sampled_from([60, 200]),
    st.tuples(*[st.sampled_from([0.0, 0.4, 1.2])] * 3),
    st.integers(0, 999),
)
def test_a_larger_model_never_fits_worse(link, rows, deviations, seed):
    table = ratings(rows, 10, *deviations, link, seed)
    terms = ["1", "(1 | g)", "(x || g)", "(x | g)", "(x | g) + (1 | h)"]
    fits = [clm(f"y ~ x + {term}", table, link=link, quadrature=1) for term in terms]
    assert all(fit.converged for fit in fits)
    assert np.diff([fit.log_likelihood for fit in fits]).min() > -1e-6


@pytest.mark.parametrize("seed", range(4))
def test_a_slope_without_any_intercept_converges(seed):
    table = ratings(400, 40, rater=0.0, slope=1.0, seed=seed)
    fit, alone = (clm(f"y ~ x + ({e} | g)", table, quadrature=1) for e in ("1 + x", "0 + x"))
    assert fit.converged
    assert fit.log_likelihood > alone.log_likelihood - 1e-8
    assert_close(fit.coef_se, alone.coef_se, 0.02)
    effects = slope_columns(table, fit.random_sd["g"], fit.random_correlation["g"].iloc[0, 1])
    assert_close(fit.log_likelihood, dense(table, fit.parameters, effects)[0], 1e-7)
    assert_close(fit.predict(table), fit.predict())


def test_errors_are_right_after_a_second_search_has_moved_the_mode():
    table = ratings(300, 30, rater=2.5, item=0.3, seed=3)
    fit = clm("y ~ x + (1 | g) + (1 | h)", table)
    point = np.concatenate([fit.parameters, *fit.random_sd.values()])
    assert 0 < point[-1] < 0.5
    raters, items = indicators(table["g"]), indicators(table["h"])

    def value(at):
        return dense(table, at[:3], np.hstack([at[3] * raters, at[4] * items]))[0]

    steps = 1e-3 * np.eye(5)
    upper = [[value(point + a + b) for b in steps[: i + 1]] for i, a in enumerate(steps)]
    single, top = np.array([value(point + step) for step in steps]), value(point)
    hessian = np.array([[upper[max(i, j)][min(i, j)] for j in range(5)] for i in range(5)])
    hessian = (hessian - single - single[:, None] + top) / 1e-6
    assert_close(fit.parameter_se, np.sqrt(np.linalg.inv(-hessian).diagonal()[:3]), 1e-3)


@pytest.mark.parametrize("link", LINKS)
def test_groups_of_one_row_and_one_that_always_gives_the_top_class(link):
    table = TABLE.assign(g=np.where(TABLE["row"] < 20, 100 + TABLE["row"], TABLE["g"]))
    table.loc[table["g"] == 3, "y"] = 2
    fit = clm("y ~ x + (1 | g)", table, link=link, quadrature=1)
    effects = fit.random_sd["g"].iloc[0] * indicators(table["g"])
    assert fit.converged
    assert fit.random_effects["g"]["Intercept"].idxmax() == 3
    within = 0.2 if link == "cauchit" else 1e-8  # some of its pivots are levelled off
    assert_close(fit.log_likelihood, dense(table, fit.parameters, effects, link)[0], within)


@pytest.mark.parametrize("terms", ["(1 | g)", "(1 | g) + (1 | h)", "(1 + x | g)"])
def test_the_cauchit_with_groups_that_have_two_modes(terms):
    table = ratings(400, 100, rater=2.5, slope=0.5, item=0.7, link="cauchit", seed=2)
    fit = clm(f"y ~ x + {terms}", table, link="cauchit", quadrature=1)
    exact = clm("y ~ x + (1 | g)", table, link="cauchit", quadrature=30)
    assert fit.converged
    assert "two modes" in notes(fit)
    assert not notes(exact)
    assert abs(fit.coef - exact.coef).iloc[0] < 2 * exact.coef_se.iloc[0]
    assert 0.5 < (fit.coef_se / exact.coef_se).iloc[0] < 1.5


@pytest.mark.parametrize(
    ("terms", "nodes"),
    [("(1 | g)", 1), ("(1 | g)", 4), ("(x | g)", 3), ("(1 + x | g) + (1 | h)", 1)],
)
def test_the_gradient_is_exact_where_pivots_are_levelled_off(terms, nodes):
    table = ratings(120, 40, link="cauchit").assign(h=np.arange(120) // 4)
    fit = clm(f"y ~ x + {terms}", table, link="cauchit", quadrature=nodes)
    model, point = (
        fit._fitted.model,
        np.append(fit._fitted.point[:3], np.full(len(fit._fitted.point) - 3, 0.4)),
    )
    levelled, plain = (replace(fit._fitted.likelihood, knee=knee) for knee in (1.3, 0.0))
    levelled.evaluate(model, point)  # from far away the mode is found only loosely
    expected = numeric_gradient(lambda at: levelled.evaluate(model, at)[0], point)
    loss, gradient = levelled.evaluate(model, point)
    assert abs(loss - plain.evaluate(model, point)[0]) > 1e-3
    assert_close(gradient, expected)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("(1 | one)", r"\(1 \| one\) has only one level"),
        ("(1 | row)", r"\(1 \| row\) cannot be identified: each of its levels has one row"),
        ("(1 | g) + (1 | name)", r"\(1 \| name\) cannot be identified: it repeats what \(1 \| g\)"),
        ("(x | g) + (1 | g)", r"\(1 \| g\) cannot be identified: it repeats what \(1 \+ x \| g\)"),
        ("name + (1 | g)", r"\(1 \| g\) cannot be identified: the fixed effects"),
        ("(1 + odd | g)", r"\(1 \+ odd \| g\) cannot be identified: a slope varies too little"),
        ("(1 | answer)", r"\(1 \| answer\) cannot be identified: the response never varies"),
        ("(1 + x + I(2 * x) | g)", r"the random slope I\(2 \* x\) of g is constant, or follows"),
        ("(1 + one | g)", "the random slope one of g is constant"),
        ("(1 + age | g)", r"age is constant within each level of g.*\(0 \+ age \| g\)"),
        ("(C(row) | g)", r"slopes on C\(row\) give each level of g 240 effects"),
        ("(C(row) || g)", r"slopes on C\(row\) give each level of g 240 effects"),
        ("(1 | long)", "'long' holds numbers too long for floating point"),
        ("(1 | rater)", "no column 'rater'"),
        ("(1 | y)", "both sides"),
        ("( | g)", "needs effects and a group"),
        ("(1 | np.abs(g))", "must be a column"),
        ("f * (1 | g)", r"\(1 \| group\)"),
    ],
)
def test_a_term_that_cannot_be_fitted_is_named(terms, message):
    table = TABLE.assign(answer=TABLE["y"] + 3 * TABLE["h"], long=2.0**60 + 1000 * TABLE["g"])
    with pytest.raises(ValueError, match=message):
        clm(f"y ~ x + {terms}", table)


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("(1 | g) + (1 | h)", {"quadrature": 5}, "needs one grouping factor with one or two"),
        ("(1 + f | g)", {"quadrature": 5}, "needs one grouping factor with one or two"),
        ("(1 | g)", {"quadrature": 500}, "at most 100"),
        ("(1 | g)", {"clusters": "h"}, "model-based errors only"),
        ("(1 | g)", {"quadrature": "best"}, "quadrature must be"),
    ],
)
def test_options_that_do_not_go_with_the_terms(terms, options, message):
    with pytest.raises(ValueError, match=message):
        clm(f"y ~ x + {terms}", TABLE, **options)


@pytest.mark.parametrize("quadrature", [1, "auto"])
def test_a_variance_that_runs_off_is_refused(quadrature):
    table = TABLE.assign(y=np.digitize(TABLE["x"] + TABLE["g"] - 8, [-2, 2]))
    with pytest.raises(ValueError, match=r"\(1 \| g\) leaves almost nothing to chance"):
        clm("y ~ x + (1 | g)", table, quadrature=quadrature)


def test_a_huge_variance_that_many_classes_bound_is_an_ordinary_result():
    rng, g = np.random.default_rng(0), np.arange(600) % 60
    effects = rng.normal(0, 20, 60)
    y = np.digitize(effects[g] + rng.logistic(size=600), np.arange(-30, 31, 3))
    fit = clm("y ~ (1 | g)", {"y": y, "g": g})
    assert fit.converged
    assert 0.8 < fit.random_sd["g"].iloc[0] / effects.std() < 1.25


def test_separation_is_named_beside_random_effects():
    table = TABLE.assign(sure=(TABLE["y"] == 2) & (TABLE["h"] == 0))
    with allowing("separation"):
        fit = clm("y ~ x + sure + (1 | g)", table)
    assert fit.convergence.separated == ("sure",)
    assert np.isfinite(fit.coef_se["x"])


def test_terms_that_cannot_fit_in_memory_are_refused_with_their_size(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**28)
    rows = np.arange(1_000_000)
    with pytest.raises(ValueError, match=r"a fit of \(1 \| a\) \+ \(1 \| b\) needs about"):
        clm("y ~ (1 | a) + (1 | b)", {"y": rows % 3, "a": rows // 5, "b": rows % 19_997})
