"""OrdinalClassifier, as scikit-learn's own tools see it."""

import pickle

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from support import assert_close, labelled, one_warning, refused

from popm import AutoMembership, FrameEncoder, OrdinalClassifier, ProportionalOdds
from popm.baselines import MeanMembership

WORDS = ["low", "mid", "high"]
X, RANKS = labelled()
LABELS = np.take(WORDS, RANKS)
LINEAR = ProportionalOdds()


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (OrdinalClassifier(LINEAR, classes=WORDS), LABELS),
        (OrdinalClassifier(ProportionalOdds(classes=WORDS)), LABELS.tolist()),
        (OrdinalClassifier(LINEAR), pd.Series(pd.Categorical(LABELS, WORDS, ordered=True))),
        (OrdinalClassifier(LINEAR), pl.Series(LABELS, dtype=pl.Enum(WORDS))),
        (OrdinalClassifier(make_pipeline(StandardScaler(), LINEAR), classes=WORDS), LABELS),
        (OrdinalClassifier(GridSearchCV(LINEAR, {"alpha": [0, 1e3]}), classes=WORDS), LABELS),
    ],
)
def test_columns_are_sorted_and_the_order_is_kept(model, y):
    shares = ProportionalOdds().fit(X, RANKS).predict(X)
    model.fit(X, y)
    assert (model.classes_.tolist(), model.order_.tolist()) == (sorted(WORDS), WORDS)
    assert_close(model.estimator_.predict(X), shares)
    assert_close(model.predict_proba(X), shares[:, [2, 0, 1]])
    assert_array_equal(model.predict(X), np.take(WORDS, shares.argmax(axis=1)))
    assert_close(get_scorer("neg_log_loss")(model, X, y), np.log(shares[range(40), RANKS]).mean())
    assert model.score(X, y) == (shares.argmax(axis=1) == RANKS).mean()
    assert not hasattr(LINEAR, "coef_")


def test_mode_and_median():
    model = OrdinalClassifier(MeanMembership(), classes=WORDS).fit(X[:3], WORDS, [2, 1, 2])
    assert model.predict(X[:1]) == model.classes_[model.predict_proba(X[:1]).argmax()] == "high"
    assert model.set_params(rule="median").predict(X[:1]) == "mid"


def test_the_median_class_is_equation_2():
    model = OrdinalClassifier(LINEAR, rule="median").fit(X, RANKS)
    inner = model.estimator_
    expected = np.searchsorted(inner.thresholds_, inner.predict_latent(5 * X))
    assert set(expected) == {0, 1, 2}
    assert_array_equal(inner.predict_class(5 * X), expected)
    assert_array_equal(model.predict(5 * X), expected)


def test_half_stars_are_scored():
    model = OrdinalClassifier(MeanMembership()).fit(X[:3], [0.5, 1.5, 1.5])
    assert model.score(X[:2], [1.5, 0.5], [3, 1]) == 0.75
    with pytest.raises(ValueError, match="labels like those"):
        model.score(X[:2], ["high", "low"])


def test_a_class_without_rows_keeps_its_column():
    with one_warning("empty classes.*'awful'"):
        model = OrdinalClassifier(LINEAR, classes=["awful", *WORDS]).fit(X, LABELS)
    assert model.predict_proba(X).any(axis=0).tolist() == [False, True, True, True]


def test_auc_does_not_depend_on_the_names_of_the_classes():
    auc = get_scorer("roc_auc_ovr")
    expected = auc(OrdinalClassifier(LINEAR).fit(X, RANKS), X, RANKS)
    assert_close(auc(OrdinalClassifier(LINEAR, classes=WORDS).fit(X, LABELS), X, LABELS), expected)


@pytest.mark.parametrize("order", [WORDS, [1, 2, 3], [5, 0.5, 2], [2, 0, 1]], ids=str)
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_cross_val_predict_equals_fits_by_hand(order, method):
    model, y = OrdinalClassifier(LINEAR, classes=order), np.take(order, RANKS)
    found = cross_val_predict(model, X, y, cv=KFold(2), method=method)
    for train, test in KFold(2).split(X):
        assert_array_equal(found[test], getattr(model.fit(X[train], y[train]), method)(X[test]))


@pytest.mark.filterwarnings("ignore:Y has empty|Number of classes in training fold")
@pytest.mark.parametrize("order", [["awful", *WORDS], [1, 2, 3, 4]], ids=str)
def test_a_fold_may_lack_a_rare_class(order):
    model, y = OrdinalClassifier(LINEAR, classes=order), np.take(order, np.append(0, RANKS[1:] + 1))
    test, train = np.array_split(np.arange(len(y)), 2)
    found = cross_val_predict(model, X, y, cv=KFold(2), method="predict_proba")
    assert_array_equal(found[test], model.fit(X[train], y[train]).predict_proba(X[test]))


WRAPPERS = {
    "voting": lambda model, jobs, *data: (
        VotingClassifier([("only", model)], voting="soft", n_jobs=jobs).fit(*data).predict_proba(X)
    ),
    "bagging": lambda model, jobs, *data: (
        BaggingClassifier(model, 2, bootstrap=False, n_jobs=jobs).fit(*data).predict_proba(X)
    ),
    "folds": lambda model, jobs, *data: cross_val_predict(
        model, *data, cv=KFold(2), method="predict_proba", n_jobs=jobs
    ),
}


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrappers_that_number_the_labels(wrapper, jobs):
    def encoded(classes):
        return make_pipeline(
            FrameEncoder(classes=classes), OrdinalClassifier(LINEAR, classes=classes)
        )

    run, declared = WRAPPERS[wrapper], pd.Series(pd.Categorical(LABELS, WORDS, ordered=True))
    expected = run(OrdinalClassifier(LINEAR), 1, X, RANKS)[:, [2, 0, 1]]
    with joblib.parallel_config(backend="threading"):
        for model in (OrdinalClassifier(LINEAR, classes=WORDS), encoded(WORDS)):
            assert_close(run(pickle.loads(pickle.dumps(model)), jobs, X, LABELS), expected)
        for model in (OrdinalClassifier(LINEAR), encoded(None)):
            with refused("hides their order; pass classes="):
                run(model, jobs, X, declared)


def test_numbers_are_not_taken_for_places_unless_they_can_be():
    model, (features, ranks) = OrdinalClassifier(LINEAR, classes=WORDS), labelled(600)
    with refused("not in classes"):
        model.fit(X, RANKS)
    with refused("seem to be ranks"):
        cross_val_predict(model, features, ranks)
    with refused("list just the classes that y has"):
        WRAPPERS["folds"](model.set_params(classes=["awful", *WORDS]), 1, X, LABELS)


@pytest.mark.parametrize("form", ["category", "text", "curve", "sparse", "list", "many"])
def test_a_clone_refuses_the_users_own_ranks_whatever_shows_them(form):
    rng = np.random.default_rng(0)
    level, noise = rng.integers(-3, 4, 200), rng.normal(size=(200, 30))
    latent, features = {
        "category": (level, pd.DataFrame({"a": np.take(list("qwertyu"), level)})),
        "text": (level, pd.DataFrame({"a": [f"row {i} is w{k}" for i, k in enumerate(level)]})),
        "curve": (level**2 - 4, level[:, None]),
        "sparse": (level, csr_array(level[:, None])),
        "list": (level, level[:, None].tolist()),
        "many": (noise[:, :8].sum(axis=1), noise),
    }[form]
    ranks = np.digitize(latent + rng.logistic(size=200), [-1, 1])
    for model in (OrdinalClassifier(LINEAR, classes=WORDS), FrameEncoder(classes=WORDS)):
        if not (form == "sparse" and isinstance(model, FrameEncoder)):
            with refused("seem to be ranks"):
                clone(model).fit(features, ranks)


def test_gaps_are_allowed_if_the_estimator_takes_them():
    inner = LINEAR, AutoMembership(), make_pipeline(FrameEncoder(), LINEAR)
    allowed = [get_tags(OrdinalClassifier(each)).input_tags.allow_nan for each in inner]
    assert allowed == [False, True, True]


def test_weights_reach_the_last_step_of_a_pipeline():
    inner, weights = make_pipeline(StandardScaler(), make_pipeline(LINEAR)), 1.0 + 3 * RANKS
    found = OrdinalClassifier(inner).fit(X, RANKS, weights).predict_proba(X)
    assert_close(found, ProportionalOdds().fit(X, RANKS, weights).predict(X))


def test_dask_input():
    lazy = da.from_array(X, chunks=15)
    local = OrdinalClassifier(LINEAR, classes=WORDS).fit(X, LABELS)
    model = OrdinalClassifier(LINEAR, classes=WORDS).fit(lazy, da.from_array(LABELS, chunks=9))
    assert_close(model.predict_proba(lazy).compute(), local.predict_proba(X))
    assert_array_equal(model.predict(lazy).compute(), local.predict(X))
    assert model.score(lazy, LABELS) == local.score(X, LABELS)


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, LABELS, "order is unknown"),
        ({}, np.eye(3)[RANKS], "one label a row"),
        ({}, RANKS[:5], "inconsistent"),
        ({"rule": "mean"}, RANKS, "rule must be"),
        ({"classes": [0, 1, 2, "top"]}, RANKS, "mix types"),
        ({"estimator": LogisticRegression()}, RANKS, "membership estimator"),
        ({"estimator": ProportionalOdds}, RANKS, "membership estimator"),
        ({"estimator": ProportionalOdds(classes=[2, 1, 0]), "classes": [0, 1, 2]}, RANKS, "once"),
    ],
)
def test_a_refused_fit_changes_nothing(settings, y, message):
    model = OrdinalClassifier(LINEAR).fit(X[:, :2], RANKS + 1).set_params(**settings)
    before = dict(vars(model))
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, y)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
