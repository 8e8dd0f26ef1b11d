"""What weights mean to errors and tests, which fits they take, and whether their advice works."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from support import LINKS, allowing, assert_close, labelled, one_warning, problem

from popm import ProportionalOdds, ProportionalOddsCV, clm, datasets
from popm.inference import proportional_odds_test, summarize


def fitted(X, Y, weights=None, **options):
    return ProportionalOdds(**options).fit(X, Y, weights), X, Y, weights


def counts(rows=150, precision=10, seed=0):
    """Dirichlet-multinomial rows, of one to hundreds of votes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    below = 1 / (1 + np.exp((X @ [1, -0.5])[:, None] - [-1, 0, 1.5]))
    draws = rng.gamma(precision * np.diff(below, prepend=0, append=1))
    totals = np.ceil(np.exp(rng.normal(2, 1.5, rows))).astype(int)
    return X, rng.multinomial(totals, draws / draws.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("even", [True, False])
@pytest.mark.parametrize("call", [summarize, proportional_odds_test])
def test_whole_survey_weights_are_refused_with_advice_that_works(call, even):
    X, y = labelled(80)
    weights = np.full(80, 2500) if even else np.random.default_rng(0).integers(300, 4000, 80)
    fit = fitted(X, y, weights)
    with pytest.raises(ValueError, match="repeats=False for a survey"):
        call(*fit)
    call(*fit, repeats=True)
    rescaled = call(*fitted(X, y, weights / 7001), repeats=False).to_frame().to_numpy()
    assert_allclose(call(*fit, repeats=False).to_frame().to_numpy(), rescaled, rtol=1e-4)


def test_the_likelihood_alone_cannot_honour_survey_weights():
    fit = fitted(*labelled(80), np.full(80, 2500))
    with pytest.raises(ValueError, match="repeats=False denies"):
        summarize(*fit, "model", repeats=False)
    with pytest.raises(ValueError, match="repeats=False denies"):
        proportional_odds_test(*fit, "likelihood-ratio", repeats=False)


def test_a_table_of_frequencies_is_not_doubted():
    X, Y = datasets.load_housing(return_X_y=True)
    rows, labels = (grid.ravel() for grid in np.indices(Y.shape))
    by_cell = summarize(*fitted(X[rows], labels, Y.ravel()))
    assert_close(by_cell.coef_se, summarize(*fitted(X, Y, Y.sum(axis=1)), "model").coef_se)


@pytest.mark.parametrize("weighting", ["votes", "auto"])
@pytest.mark.parametrize("covariance", ["robust", "model", "bootstrap"])
def test_rows_weigh_as_in_the_fit(weighting, covariance):
    X, Y = counts()
    fit, n = fitted(X, Y, weighting=weighting), Y.sum(axis=1)
    s = fit[0].precision_
    by_hand = fitted(X, Y, n if weighting == "votes" else n * (1 + s) / (n + s))
    options = {"covariance": covariance, "n_resamples": 20, "random_state": 0}
    summary, expected = summarize(*fit, **options), summarize(*by_hand, **options)
    assert_close(summary.covariance, expected.covariance)
    assert_close(summary.log_likelihood, expected.log_likelihood, 1e-5)
    assert summary.notes == expected.notes or covariance == "model"
    assert ("independent votes at s" in str(summary)) == (weighting == "auto")
    method = "likelihood-ratio" if covariance == "model" else "robust"
    tests = [proportional_odds_test(*each, method).statistic for each in (fit, by_hand)]
    assert_close(*tests, 1e-3)


@pytest.mark.parametrize("case", ["labels", "counts", "clusters", "survey", "repeats", "weights"])
def test_a_formula_gives_the_same_errors_by_default(case):
    X, Y = counts(60)
    y, rows = Y.argmax(axis=1), np.arange(60)
    table = pd.DataFrame(np.hstack([X, Y]), columns=list("uvabcd"))
    table = table.assign(y=y, g=rows % 9, w=1 + rows % 3 + 0.5 * (case == "weights"))
    weighted = fitted(X, y, table.w)
    fit, options, named = {
        "labels": (fitted(X, y), {}, {}),
        "counts": (fitted(X, Y, weighting="votes"), {}, {}),
        "clusters": (fitted(X, y), {"clusters": table.g}, {"clusters": "g"}),
        "survey": (weighted, {"repeats": False}, {"survey_weights": "w"}),
    }.get(case, (weighted, {}, {"weights": "w"}))
    by_formula = clm(("a + b + c + d" if case == "counts" else "y") + " ~ u + v", table, **named)
    expected = by_formula.summary().to_frame()[["se", "lower", "p"]].to_numpy()
    assert_allclose(
        summarize(*fit, **options).to_frame()[["se", "lower", "p"]], expected, 1e-3, 1e-9
    )


def test_weights_repeat_rows_of_votes():
    X, Y = counts(60)
    weights = np.arange(60) % 3
    weighted = summarize(*fitted(X, Y, weights, weighting="votes"), repeats=True)
    repeated = summarize(*fitted(X.repeat(weights, 0), Y.repeat(weights, 0), weighting="votes"))
    assert_close(weighted.covariance, repeated.covariance)


@pytest.mark.parametrize("weighting", ["rows", "votes"])
def test_a_tuned_model_has_estimates_and_says_how_to_get_errors(weighting):
    X, Y = counts(60)
    model = ProportionalOddsCV(alphas=[3, 30], weighting=weighting).fit(X, Y)
    with one_warning("the penalty .* fit ProportionalOdds with alpha=0"):
        summary = summarize(model, X, Y)
    assert_close(summary.coef, model.coef_, 0)
    assert np.isnan(summary.coef_se).all()
    with pytest.raises(ValueError, match="the penalty"):
        proportional_odds_test(model, X, Y)
    with pytest.raises(ValueError, match="not the data"):
        summarize(model, X[::-1], Y)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("distance", [60, 1e4])
def test_a_row_far_in_the_wrong_tail_still_gives_errors(link, distance):
    X, y = labelled(2000, 2)
    X[0], y[0] = distance * ProportionalOdds().fit(X, y).coef_, 0
    fit = fitted(X, y, link=link, standardize=False)
    assert fit[0].converged_
    summary = summarize(*fit, "model")
    assert (summary.coef_se > 0).all()
    assert np.isfinite(summary.log_likelihood)


def test_a_penalised_fit_of_nearly_collinear_features_is_known_as_its_own():
    X, y = labelled(300, 2)
    X[:, 1], X[0] = X[:, 0] + 1e-3 * X[:, 1], 5e5
    with one_warning("the penalty"):
        summarize(*fitted(X, y, alpha=0.01, standardize=False))


def test_sparse_features_far_from_zero_give_the_errors_of_dense_ones():
    X, y = labelled(400, 2)
    X = np.column_stack([X[:, 0], X[:, 0] + 1e-4 * X[:, 1]]) + 1e7
    errors = [summarize(*fitted(each, y, tol=1e-7)).coef_se for each in (X, csr_array(X))]
    assert_allclose(*errors, rtol=1e-3)


@pytest.mark.parametrize("clusters", [None, [0, 0, 1]])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_advice_for_too_few_units_works(clusters, weighted):
    X, Y = [[0], [1], [1]], np.array([[5, 3, 2], [2, 3, 5], [1, 4, 5]])
    rows = 2 if clusters is None else 3
    X, Y, totals = X[:rows], Y[:rows], [10] * rows
    with one_warning("too few"):
        fit = fitted(X, Y, totals if weighted else None)
        note = summarize(*fit, "robust", clusters=clusters).notes[0]
    assert ("leave out clusters" in note) == (clusters is not None)
    assert ("as sample_weight" in note) != weighted
    followed = fitted(X, Y, totals)
    assert not summarize(*followed, "model").notes
    assert np.isfinite(proportional_odds_test(*followed, "likelihood-ratio").overall_p_value)


def test_a_bootstrap_that_mostly_lacks_some_class_still_has_the_slopes_error():
    X, y = labelled(40, 1)
    y[:3] = [3, 4, 5]
    drawn = summarize(*fitted(X, y), "bootstrap", n_resamples=200, random_state=0)
    assert_allclose(drawn.coef_se, summarize(*fitted(X, y), "jackknife").coef_se, rtol=0.2)


def test_the_advice_for_an_unfinished_fit_works():
    X, Y = problem()
    with allowing("did not converge"):
        unfinished = fitted(X, Y, max_iter=3)
    with one_warning("raise max_iter or tol"):
        summarize(*unfinished)
    loose = summarize(*fitted(X, Y, max_iter=3, tol=0.1))
    assert_allclose(loose.coef_se, summarize(*fitted(X, Y)).coef_se, rtol=0.05)
