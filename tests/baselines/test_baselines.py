"""The three baselines, and the comparison on shared folds."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import rankdata, zscore
from sklearn import config_context
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold, LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import (
    allowing,
    assert_close,
    labelled,
    logistic_regression,
    one_warning,
    problem,
    skip_on_oldest_sklearn,
)

from popm import KernelProportionalOdds, OrdinalClassifier, ProportionalOdds
from popm.baselines import KernelMultinomialLogit, MeanMembership, MembershipForest, compare
from popm.metrics import concordance_scorer, maec

WEIGHTS = np.arange(40) % 4
LINEAR = ProportionalOdds(alpha=1.0)


def forest(**settings):
    return MembershipForest(**{"n_estimators": 10, "random_state": 0} | settings)


def rbf(X):
    return np.exp(-cdist(zscore(X), zscore(X), "sqeuclidean") / X.shape[1])


@pytest.mark.parametrize("alpha", [0.01, 10])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_multinomial_equals_logistic_regression_on_kernel_features(kernel, alpha):
    X, Y = problem(classes=4)
    features = np.linalg.cholesky(rbf(X)) if kernel == "rbf" else zscore(X)
    peer = logistic_regression(alpha, solver="newton-cg", tol=1e-10)
    peer.fit(features.repeat(4, axis=0), np.tile(range(4), 40), Y.ravel())
    model = KernelMultinomialLogit(alpha=alpha, kernel=kernel).fit(X, Y)
    assert_close(model.predict(X), peer.predict_proba(features))


@pytest.mark.parametrize("landmarks", [None, 10])
def test_multinomial_attributes_are_the_model(landmarks):
    X, Y = problem()
    with one_warning("empty classes"):
        model = KernelMultinomialLogit(n_components=landmarks, random_state=0).fit(
            X, np.insert(Y, 1, 0, axis=1)
        )
    scores = rbf(X)[:, model.support_] @ model.dual_coef_.T + model.intercept_
    assert_close(model.predict(X), softmax(scores, axis=1), 1e-9)


@pytest.mark.parametrize("model", [KernelMultinomialLogit(), MeanMembership()], ids=repr)
def test_a_dask_fit_equals_a_local_one(model):
    X, Y = problem()
    expected = model.fit(X, Y, WEIGHTS).predict(X)
    model.fit(da.from_array(X, chunks=15), da.from_array(Y, chunks=15), WEIGHTS)
    assert_close(model.predict(X), expected)


def test_mean_is_the_weighted_mean():
    X, Y = problem()
    predicted = MeanMembership().fit(X, Y, WEIGHTS).predict(X[:2])
    assert_close(predicted, [np.average(Y, axis=0, weights=WEIGHTS)] * 2, 1e-15)


@pytest.mark.parametrize("classes", [2, 4])
def test_forest_is_scikit_learns_on_cumulative_shares(classes):
    X, Y = problem(100, classes=classes)
    X, Y = X[X[:, 0].argsort()], Y[X[:, 0].argsort()]
    peer = RandomForestRegressor(10, min_samples_leaf=5, max_features=0.5, random_state=0)
    peer.fit(rankdata(X, axis=0), Y.cumsum(axis=1)[:, :-1].squeeze())
    model = forest().fit(X, Y)
    expected = peer.predict(rankdata(X, axis=0)).reshape(100, -1)
    assert_close(model.predict_cumulative(X)[:, :-1], expected, 1e-9)
    assert_close(model.feature_importances_, peer.feature_importances_)


def test_forest_sees_past_offsets_scales_and_outliers():
    X, Y = problem(100)
    expected = forest().fit(X, Y).predict(X)
    wild = np.where(X.max() == X, 1e300, X)
    for moved in (X + 1e9, X * 1e-9, X * 1e60, wild):
        assert_array_equal(forest().fit(moved, Y).predict(moved), expected)


def test_forest_takes_weights_as_repeats_in_any_order():
    X, Y = problem()
    repeated = forest().fit(X.repeat(WEIGHTS, axis=0)[::-1], Y.repeat(WEIGHTS, axis=0)[::-1])
    assert_array_equal(forest().fit(X, Y, WEIGHTS).predict(X), repeated.predict(X))


@pytest.mark.parametrize("scale", [1e-3, 1, 1e9])
def test_forest_heeds_weights_of_any_size(scale):
    if scale < 1:
        skip_on_oldest_sklearn("resamples rows without regard to their weights")
    X, y, weights = np.zeros((2, 1)), [0, 1], np.array([1.0, 3.0]) * scale
    predicted = forest(n_estimators=100).fit(X, y, weights).predict(X[:1])
    assert_close(predicted, [[0.25, 0.75]], 0.13)


def test_forest_learns_from_a_few_much_repeated_rows():
    X, y = [[0]] * 400 + [[1]] * 400, [0] * 300 + [1] * 100 + [0] * 100 + [1] * 300
    assert_close(forest().fit(X, y).predict([[0], [1]]), [[0.75, 0.25], [0.25, 0.75]], 0.03)


def test_forest_is_the_same_on_any_threads():
    X, Y = problem(1100)
    assert_array_equal(*(forest(n_threads=n).fit(X, Y).predict(X) for n in (1, 3)))


def test_forest_predicts_on_dask_but_is_not_fitted_there():
    X, Y = problem()
    model, lazy = forest().fit(X, Y), da.from_array(X, chunks=15)
    assert_array_equal(model.predict(lazy).compute(), model.predict(X))
    with pytest.raises(TypeError, match=r"X\.compute\(\)"):
        model.fit(lazy, Y)


@pytest.mark.parametrize(
    "setting", [{"max_features": 1.5}, {"min_samples_leaf": 0}, {"n_estimators": 10**12}], ids=str
)
def test_forest_refuses_bad_settings(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        forest(**setting).fit(*problem())


def test_compare_equals_cross_validation_of_each():
    X, Y = problem()
    models = {"linear": LINEAR, "mean": MeanMembership()}
    result = compare(models, X, Y)
    folds = KFold(5, shuffle=True, random_state=0)
    expected = [-cross_val_score(model, X, Y, cv=folds) for model in models.values()]
    assert (result.names, result.measure) == (["linear", "mean"], "MAEC")
    assert_close(result.scores, expected, 1e-12)
    assert result.fit_times.shape == (2, 5)
    assert f"{np.mean(expected[1]):.4f}" in str(result).splitlines()[3]
    assert not hasattr(LINEAR, "coef_")


def test_compare_shares_folds_that_are_not_seeded():
    result = compare({"a": LINEAR, "b": LINEAR}, *problem(), cv=KFold(3, shuffle=True))
    assert_array_equal(*result.scores)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame])
def test_compare_weighs_both_fits_and_scores(form):
    X, Y = problem()
    train, test = np.arange(25), np.arange(25, 40)
    fit = ProportionalOdds(alpha=1.0).fit(X[train], Y[train], WEIGHTS[train])
    models = {"bare": LINEAR, "pipeline": make_pipeline(StandardScaler(), LINEAR)}
    result = compare(models, form(X), form(Y), cv=[(train, test)], sample_weight=WEIGHTS)
    assert_close(result.scores, [[maec(Y[test], fit.predict(X[test]), WEIGHTS[test])]] * 2)
    assert "nan" in str(result)  # one fold has no spread


def test_compare_under_metadata_routing():
    X, Y = problem()
    expected = compare({"": LINEAR}, X, Y, sample_weight=WEIGHTS).scores
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(ProportionalOdds(alpha=1.0).set_fit_request(sample_weight=True))
        assert_close(compare({"": routed}, X, Y, sample_weight=WEIGHTS).scores, expected)


def test_compare_keeps_groups_whole():
    X, Y = problem()
    by_number, by_group = (
        np.sort(compare({"": LINEAR}, X, Y, cv=cv, groups=WEIGHTS).scores)
        for cv in (4, LeaveOneGroupOut())
    )
    assert_array_equal(by_number, by_group)


def test_compare_cuts_kernel_matrices_and_sparse_features():
    X, Y = problem()
    expected = compare({"": KernelProportionalOdds(standardize=False)}, zscore(X), Y).scores
    precomputed = KernelProportionalOdds(kernel="precomputed")
    assert_close(compare({"": precomputed}, rbf(X), Y).scores, expected)
    assert_close(*(compare({"": LINEAR}, table, Y).scores for table in (X, csr_array(X))))


def test_compare_scores_a_class_that_a_training_fold_lacks():
    X, y = np.zeros((5, 1)), np.array([1, 2, 1, 2, 3])
    words = np.array(["", "low", "mid", "high"])
    for labels, classes in ((y, None), (words[y], words[1:])):
        with allowing("empty classes"):
            result = compare(
                {"": MeanMembership()}, X, labels, cv=[([0, 1, 2, 3], [4])], classes=classes
            )
        assert result.scores.tolist() == [[1.5]]


@pytest.mark.parametrize(
    ("scoring", "measure", "best"),
    [
        (concordance_scorer, "1 - concordance index", 1),
        ("neg_log_loss", "log_loss", 0),
        ("accuracy", "minus accuracy", 0),
    ],
)
def test_compare_reports_losses(scoring, measure, best):
    (X, y), model = labelled(), OrdinalClassifier(LINEAR)
    result = compare({"": model}, X, y, cv=KFold(2), scoring=scoring)
    assert result.measure == measure
    assert_close(
        result.scores[0], best - cross_val_score(model, X, y, cv=KFold(2), scoring=scoring)
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"estimators": [LINEAR]}, "estimators must be a dict"),
        ({"estimators": {"odd": ProportionalOdds(alpha=-1)}}, "'odd' on fold 0"),
        ({"scoring": maec}, "scoring must be a scorer"),
        ({"cv": []}, "no folds"),
        ({"X": np.zeros((3, 1))}, "X has 3 rows but Y has 40"),
        ({"X": da.zeros((40, 1))}, r"X\.compute\(\)"),
    ],
)
def test_compare_refuses_bad_arguments(change, message):
    X, Y = problem()
    with pytest.raises((ValueError, TypeError), match=message):
        compare(**{"estimators": {"": LINEAR}, "X": X, "Y": Y} | change)
