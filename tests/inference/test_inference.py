"""Errors and tests of the linear model, against R, statsmodels and finite differences."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.sparse import csr_array
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import (
    DISTRIBUTIONS,
    LINKS,
    SHARED_DATA,
    allowing,
    assert_close,
    labelled,
    numeric_gradient,
    one_warning,
    problem,
)

from popm import KernelProportionalOdds, OrdinalClassifier, ProportionalOdds, clm, datasets
from popm.inference import proportional_odds_test, summarize

CLM = json.loads((Path(__file__).parents[1] / "fixtures" / "clm_expected.json").read_text())
TABLES = ("pneumo", "housing", "wine")


def fitted(X, Y, weights=None, **options):
    """The first four arguments of `summarize` and of the test."""
    return ProportionalOdds(**options).fit(X, Y, weights), X, Y, weights


def table(name):
    X, Y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return np.log(X) if name == "pneumo" else X, Y, None if name == "wine" else Y.sum(axis=1)


def check_against_clm(fit, expected):
    summary = summarize(*fit, covariance="model")
    for name in ("coef", "thresholds", "coef_se", "threshold_se", "log_likelihood"):
        assert_close(getattr(summary, name), expected[name], 1e-4)
    if "nonparallel_lr" in expected:
        found = proportional_odds_test(*fit, method="likelihood-ratio").statistic
        known = np.array(expected["nonparallel_lr"], float)  # R has none where a refit runs off
        assert_allclose(found[known >= 0], known[known >= 0], rtol=0, atol=1e-4)


@pytest.mark.parametrize(("name", "link"), [(name, link) for name in TABLES for link in CLM[name]])
def test_agrees_with_clm(name, link):
    check_against_clm(fitted(*table(name), link=link), CLM[name][link])


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the shared data")
def test_arctic_lake():
    data = np.loadtxt(SHARED_DATA / "arctic_lake.csv", delimiter=",", skiprows=1)
    expected = json.loads((SHARED_DATA / "clm_expected.json").read_text())["arctic_lake"]["logit"]
    for unit in (1, 100):
        fit = fitted(np.log(data[:, :1]), unit * data[:, 1:])
        check_against_clm(fit, expected)
        assert_close(summarize(*fit, "robust").coef_se, [0.1263], 5e-5)


def row_scores(link, X, Y, point):
    """Each row's gradient in the coefficients, the thresholds and any extra slopes of X[:, 0]."""
    features, cuts = X.shape[1], Y.shape[1] - 1

    def by_row(at):
        coef, thresholds, extra = np.split(at, [features, features + cuts])
        z = thresholds - (X @ coef)[:, None]
        z[:, 1 : len(extra) + 1] -= np.outer(X[:, 0], extra)
        return (Y * np.log(np.diff(DISTRIBUTIONS[link].cdf(z), prepend=0, append=1))).sum(axis=1)

    moves = 1e-5 * np.eye(len(point))
    return np.column_stack([(by_row(point + h) - by_row(point - h)) / 2e-5 for h in moves])


def bread_and_scores(link, X, Y, weights, point):
    def total(at):
        return weights @ row_scores(link, X, Y, at)

    moves = 1e-4 * np.eye(len(point))
    hessian = np.array([(total(point + h) - total(point - h)) / 2e-4 for h in moves])
    return np.linalg.inv(-hessian), weights[:, None] * row_scores(link, X, Y, point)


@pytest.mark.parametrize("link", LINKS)
def test_covariances_and_score_test_match_finite_differences(link):
    X, Y = problem(60, 2, 4)
    X, weights, clusters = X + 1, np.linspace(0.5, 2, 60), np.arange(60) % 20
    fit = fitted(X, Y, weights, link=link)
    point = np.append(fit[0].coef_, fit[0].thresholds_)
    bread, scores = bread_and_scores(link, X, Y, weights, point)
    grouped = scores.reshape(3, 20, -1).sum(axis=0)
    assert_close(summarize(*fit, "model").covariance, bread, 1e-5)
    assert_close(summarize(*fit, "robust").covariance, bread @ scores.T @ scores @ bread, 1e-5)
    clustered = summarize(*fit, "robust", clusters=clusters).covariance
    assert_close(clustered, bread @ grouped.T @ grouped @ bread, 1e-5)

    # The statistic in its other form: one Newton step, measured against its sandwich.
    bread, scores = bread_and_scores(link, X, Y, weights, np.append(point, [0, 0]))
    influence = scores @ bread[:, -2:]
    step = influence.sum(axis=0)
    expected = step @ np.linalg.solve(influence.T @ influence, step)
    assert_close(proportional_odds_test(*fit).statistic[0], expected, 1e-3)


def test_two_classes_agree_with_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    X, y = labelled(120, 2, 2)
    groups = np.arange(120) // 3
    peer = sm.Logit(y, sm.add_constant(X))
    by_row = peer.fit(disp=0)
    summary = summarize(*fitted(X, y), level=0.9)
    assert_close(summary.coef_se, by_row.bse[1:], 1e-5)
    assert_close(summary.p_value, by_row.pvalues[1:], 1e-5)
    assert_close(summary.odds_ratio, np.exp(by_row.params[1:]), 1e-4)
    assert_close(summary.odds_ratio_interval, np.exp(by_row.conf_int(0.1)[1:]), 1e-3)
    assert_close(summary.threshold_interval, -by_row.conf_int(0.1)[:1, ::-1], 1e-4)
    options = {"groups": groups, "use_correction": False}
    by_group = peer.fit(disp=0, cov_type="cluster", cov_kwds=options)
    robust = summarize(*fitted(X, y), "robust", clusters=groups)
    assert_close(robust.coef_se, by_group.bse[1:], 1e-5)
    assert_close(robust.p_value, 2 * stats.t.sf(abs(by_group.tvalues[1:]), 39), 1e-5)


@pytest.mark.parametrize("link", LINKS)
def test_likelihood_ratio_of_two_groups_has_a_closed_form(link):
    # With its own slope at each threshold, a 0/1 feature fits both rows exactly.
    X, Y = np.array([[0.0], [1.0]]), np.array([[20, 9, 14, 7], [6, 15, 4, 25]])
    fit = fitted(X, Y, Y.sum(axis=1), link=link)
    expected = 2 * (Y * np.log(Y / 50 / fit[0].predict(X))).sum()
    test = proportional_odds_test(*fit, "likelihood-ratio")
    assert_close([test.statistic[0], test.overall_statistic], [expected] * 2)
    assert_close([test.p_value[0], test.overall_p_value], [stats.chi2.sf(expected, 2)] * 2)


@pytest.mark.parametrize("link", LINKS)
def test_a_refit_that_runs_off_gives_the_test_of_clm(link):
    test = proportional_odds_test(*fitted(*table("wine"), link=link))
    wine = datasets.load_wine(as_frame=True).frame
    expected = clm("rating ~ temp + contact", wine, link=link).nominal_test()
    assert test.method == "likelihood-ratio"
    assert_close(test.statistic, expected["statistic"][:2], 1e-2)
    assert_close(test.p_value, expected["p"][:2], 0.15)
    assert "bootstrap" in test.notes[0]


@pytest.mark.parametrize("covariance", ["robust", "model"])
def test_weights_on_labels_are_repeats(covariance):
    X, y = labelled(50)
    weights = np.arange(50) % 4
    weighted, repeated = fitted(X, y, weights), fitted(X.repeat(weights, 0), y.repeat(weights))
    assert_close(
        summarize(*weighted, covariance).covariance, summarize(*repeated, covariance).covariance
    )
    for method in ("robust", "auto"):
        tests = [proportional_odds_test(*fit, method) for fit in (weighted, repeated)]
        assert_close(tests[0].statistic, tests[1].statistic, 1e-4)


def test_a_row_of_counts_is_a_cluster_of_votes():
    X, Y, totals = table("housing")
    rows, labels = (grid.ravel().repeat(Y.ravel()) for grid in np.indices(Y.shape))
    by_row, by_vote = fitted(X, Y, totals), fitted(X[rows], labels)
    assert_close(summarize(*by_row).covariance, summarize(*by_vote, clusters=rows).covariance)
    assert_close(
        proportional_odds_test(*by_row).statistic,
        proportional_odds_test(*by_vote, clusters=rows).statistic,
        1e-4,
    )


def test_weights_that_are_not_repeats_have_no_scale():
    X, y = labelled(60)
    plain, tripled = summarize(*fitted(X, y)), fitted(X, y, np.full(60, 3))
    assert_close(summarize(*tripled).coef_se, plain.coef_se / np.sqrt(3))
    tiny = fitted(X, y, np.full(60, 1e-9))
    assert_close(*(summarize(*fit, repeats=False).coef_se for fit in (tripled, tiny)))
    assert_close(summarize(*tiny, "robust").coef_se, summarize(*fitted(X, y), "robust").coef_se)


@pytest.mark.parametrize("unit", ["rows", "repeats", "clusters"])
def test_bootstrap_is_near_the_sandwich(unit):
    X, Y = labelled(300, 2) if unit == "repeats" else problem(300, 2)
    options = {}
    if unit == "clusters":
        X, Y, options = X.repeat(2, 0), Y.repeat(2, 0), {"clusters": np.arange(600) // 2}
    fit = fitted(X, Y, 1 + 3 * (np.arange(len(X)) % 2))
    drawn = summarize(*fit, "bootstrap", n_resamples=250, random_state=0, **options)
    sandwich = summarize(*fit, **options)
    assert_allclose(drawn.coef_se, sandwich.coef_se, rtol=0.15)
    assert_allclose(drawn.threshold_se, sandwich.threshold_se, rtol=0.15)


def test_bootstrap_is_seeded_and_owns_up_to_failures():
    X, y = labelled(40, 1)
    y[0] = 3
    one, two = (summarize(*fitted(X, y), "bootstrap", n_resamples=40, random_state=1) for _ in "12")
    assert str(one) == str(two)
    assert "of the refits had no finite estimate" in one.notes[-1]


@settings(max_examples=12)
@given(st.sampled_from([0, 1e9]), st.sampled_from([1e-9, 1, 1e12]), st.booleans())
def test_units_and_storage_change_nothing(offset, scale, sparse):
    X, Y = problem()
    moved = (X + offset) * scale
    plain, other = fitted(X, Y), fitted(csr_array(moved) if sparse else moved, Y)
    assert_allclose(summarize(*other).coef_se * scale, summarize(*plain).coef_se, rtol=1e-4)
    assert_close(*(proportional_odds_test(*fit).statistic for fit in (plain, other)), 1e-3)


def test_empty_classes_are_as_if_absent():
    X, Y = problem()
    padded = np.zeros((40, 6))
    padded[:, [1, 3, 4]] = Y
    with one_warning("empty classes"):
        fit = fitted(X, padded)
    summary, plain = summarize(*fit), summarize(*fitted(X, Y))
    low, high = plain.threshold_se
    assert_allclose(summary.threshold_se, [np.nan, low, low, high, np.nan], rtol=1e-6)
    assert_close(summary.coef_se, plain.coef_se)
    assert proportional_odds_test(*fit).overall_df == 3
    assert "-inf" in str(summary)


@pytest.mark.parametrize("place", [0, 1, 3])
def test_a_class_with_a_trace_of_mass(place):
    X, Y = problem()
    summary = summarize(*fitted(X, np.insert(Y, place, 1e-12, axis=1)))
    assert_close(summary.coef_se, summarize(*fitted(X, Y)).coef_se, 1e-5)


def test_a_hundred_classes():
    X, Y = problem(60, 2, 100)
    model, *data = fitted(X, Y)

    def total(coef):
        z = model.thresholds_ - (X @ coef)[:, None]
        return (Y * np.log(np.diff(stats.logistic.cdf(z), prepend=0, append=1))).sum()

    summary = summarize(model, *data, "model")
    curvature = numeric_gradient(lambda c: numeric_gradient(total, c, 1e-3)[0], model.coef_, 1e-3)
    assert_allclose(np.linalg.inv(summary.covariance)[0, :2], -curvature, rtol=1e-4)


@pytest.mark.parametrize("alpha", [0, 5])
def test_other_data_are_noticed(alpha):
    X, Y = problem(300)
    model, weights = ProportionalOdds(alpha=alpha).fit(X, Y), np.arange(300) % 3 + 1
    emptied = Y * [1, 1, 1e-300] / Y[:, :2].sum(axis=1, keepdims=True)
    for data in ((X[1:], Y[1:]), (X, Y[::-1]), (X + 0.01, Y), (X, Y, weights), (X, emptied)):
        with pytest.raises(ValueError, match="not the data"):
            summarize(model, *data)


@pytest.mark.parametrize("link", LINKS)
def test_an_estimate_under_separation_is_infinite_and_the_others_keep_their_errors(link):
    X, y = labelled(80, 2)
    X[:, 1], y[:2] = np.arange(80) < 2, y.max()
    with allowing("separation|did not converge"):
        fit = fitted(X, y, link=link)
    with one_warning("separation in .'x1'"):
        summary = summarize(*fit)
    assert summary.coef[1] == np.inf
    assert_close(summary.coef_se[:1], summarize(*fitted(X[2:, :1], y[2:], link=link)).coef_se, 1e-3)


def unfinished():
    with allowing("did not converge"):
        return fitted(*problem(), max_iter=1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: fitted(*problem(), alpha=2), "penalty"),
        (lambda: fitted(problem()[0] * 5, problem()[1], alpha=9, standardize=False), "penalty"),
        (unfinished, "did not converge"),
    ],
)
def test_errors_that_mean_nothing(make, cause):
    fit = make()
    with one_warning(f"errors mean nothing.*{cause}"):
        summary = summarize(*fit)
    assert np.isnan([*summary.coef_se, *summary.p_value, *summary.threshold_se]).all()
    assert_close(summary.coef, fit[0].coef_, 0)
    assert cause in summary._repr_html_()
    with pytest.raises(ValueError, match=cause):
        proportional_odds_test(*fit)


def test_collinear_features_lose_their_errors_and_others_keep_theirs():
    X, Y = problem()
    dummy = np.arange(40) % 2
    with allowing("not unique"):
        fit = fitted(np.column_stack([X, dummy, 1 - dummy, np.ones(40)]), Y)
    with one_warning(r"\['x3', 'x4', 'x5'\] are constant or collinear"):
        summary = summarize(*fit)
    reduced = fitted(np.column_stack([X, dummy]), Y)
    assert_close(summary.coef_se[:3], summarize(*reduced).coef_se[:3])
    assert np.isnan([*summary.coef_se[3:], *summary.threshold_se]).all()
    test, expected = proportional_odds_test(*fit), proportional_odds_test(*reduced)
    assert_close(test.overall_p_value, expected.overall_p_value, 1e-5)
    assert np.isnan(test.p_value[5])


def test_too_little_data_for_the_sandwich():
    fit = fitted([[0], [1]], [[5, 3, 2], [2, 3, 5]], [10, 10])
    assert "votes are taken as independent" in summarize(*fit).notes[0]
    with one_warning("2 rows are too few"):
        assert np.isnan(summarize(*fit, "robust").coef_se).all()
    assert "too few" in proportional_odds_test(*fit).notes[0]
    assert not summarize(*fit, "model").notes
    X, Y = problem()
    assert "not whole votes" in summarize(*fitted(X, Y), "model").notes[0]


def test_a_coefficient_that_one_unit_decides_has_the_scatter_of_the_others():
    X, Y = problem(200)
    errors = []
    for row in range(0, 200, 10):
        summary = summarize(*fitted(np.column_stack([X, np.eye(200)[row]]), Y))
        errors.append(summary.coef[-1] / summary.coef_se[-1])
    assert 0.6 < np.std(errors) < 1.5
    assert "alone decides" in summary.notes[-1]
    assert "alone" not in str(summarize(*fitted(X, Y), clusters=np.arange(200) // 40))


def test_names_are_escaped_and_frames_follow_the_input():
    X, Y = problem(features=2)
    names = ["<script>&", "two\nlines"]
    summary = summarize(*fitted(pd.DataFrame(X, columns=names), Y, classes=["<i>", "b", "c"]))
    html = summary._repr_html_()
    assert "&lt;script&gt;&amp;" in html
    assert "<script>" not in html
    assert "<i>" not in html
    assert len({len(line) for line in str(summary).split("\n\n")[1].splitlines()}) == 1
    frame = summary.to_frame()
    assert frame.index.to_list() == [*names, "<i>|b", "b|c"]
    assert_close(frame["se"], [*summary.coef_se, *summary.threshold_se], 0)
    fit = fitted(pl.DataFrame(X, names), Y, link="probit")
    assert summarize(*fit).to_frame().columns[-2:] == ["z", "p"]
    assert np.isnan(summarize(*fit).odds_ratio).all()
    assert proportional_odds_test(*fit).to_frame()["term"].to_list() == [*names, "(overall)"]


def test_pipelines_and_classifiers():
    X, y, _ = table("wine")
    words = pd.DataFrame(np.where(X, "yes", "no"), columns=["warm", "contact"])
    order = ["none", "slight", "some", "much", "all"]
    labels = np.take(order, y - 1)
    inner = make_pipeline(OneHotEncoder(drop="first"), ProportionalOdds())
    model = OrdinalClassifier(inner, classes=order).fit(words, labels)
    summary = summarize(model, words, labels, covariance="model")
    assert summary.features == ["warm_yes", "contact_yes"]
    assert_close(summary.threshold_se, CLM["wine"]["logit"]["threshold_se"], 1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": "HC3"}, "covariance must be"),
        ({"level": 95}, "level must be"),
        ({"clusters": "judge"}, "one label a row"),
        ({"clusters": [1, 2]}, "clusters has 2"),
        ({"clusters": [1, None] * 20}, "clusters has a missing .* row 1"),
        ({"clusters": range(40), "covariance": "model"}, "ignores clusters"),
        ({"repeats": True}, "row 0 is not a whole number"),
    ],
)
def test_faulty_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        summarize(*fitted(*problem(), np.full(40, 0.5)), **options)


def test_models_that_cannot_be_summarised_or_tested():
    X, Y = problem()
    with pytest.raises(TypeError, match="must be a ProportionalOdds"):
        summarize(KernelProportionalOdds().fit(X, Y), X, Y)
    with pytest.raises(ValueError, match="not fitted"):
        summarize(ProportionalOdds(), X, Y)
    with pytest.raises(ValueError, match="only two classes"):
        proportional_odds_test(*fitted(*problem(classes=2)))
