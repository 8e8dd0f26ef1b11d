"""The scorers inside scikit-learn's searches, against folds scored by hand."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn import clone, config_context
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import assert_close, labelled, problem, skip_on_oldest_sklearn

from popm import OrdinalClassifier, ProportionalOdds, metrics
from popm.metrics import maec, maec_scorer

SCORERS = {
    metrics.maec_scorer: lambda *a, **k: -metrics.maec(*a, **k),
    metrics.ranked_probability_scorer: lambda *a, **k: -metrics.ranked_probability_score(*a, **k),
    metrics.soft_log_loss_scorer: lambda *a, **k: -metrics.soft_log_loss(*a, **k),
    metrics.squared_loss_scorer: lambda *a, **k: -metrics.squared_loss(*a, **k),
    metrics.concordance_scorer: metrics.concordance_index,
}
FOLDS = KFold(3)
MODEL = ProportionalOdds(alpha=1.0)
WEIGHTS = np.arange(40) % 5 + 0.5
WORDS = ["low", "mid", "high"]


def by_hand(scorer, X, Y, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    fits = [(clone(MODEL).fit(X[a], Y[a], weights[a]), b) for a, b in FOLDS.split(X)]
    measure = SCORERS[scorer]
    return [measure(Y[b], fit.predict(X[b]), weights[b], classes=fit.classes_) for fit, b in fits]


def split_scores(search, name="score"):
    return [search.cv_results_[f"split{fold}_test_{name}"][0] for fold in range(3)]


@pytest.mark.parametrize("scorer", SCORERS, ids=repr)
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("data", [problem, labelled])
def test_scores_of_a_pipeline(scorer, classes, data):
    X, Y = data(classes=classes)
    scores = cross_val_score(make_pipeline(StandardScaler(), MODEL), X, Y, cv=FOLDS, scoring=scorer)
    assert_close(scores, by_hand(scorer, X, Y))


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_one_scorer_or_several(routing):
    if not routing:
        skip_on_oldest_sklearn("gives scorers no weights without routing")
    X, Y = problem()
    with config_context(enable_metadata_routing=routing):
        model = clone(MODEL).set_fit_request(sample_weight=True) if routing else MODEL
        one, several = (
            GridSearchCV(model, {"alpha": [1.0]}, cv=FOLDS, scoring=scoring, refit=False)
            for scoring in (maec_scorer, {repr(scorer): scorer for scorer in SCORERS})
        )
        one.fit(X, Y, sample_weight=WEIGHTS)
        several.fit(X, Y, sample_weight=WEIGHTS)
    assert_close(split_scores(one), by_hand(maec_scorer, X, Y, WEIGHTS))
    for scorer in SCORERS:
        assert_close(split_scores(several, repr(scorer)), by_hand(scorer, X, Y, WEIGHTS))


@pytest.mark.parametrize("scoring", [None, maec_scorer])
def test_weights_are_routed_through_a_pipeline(scoring):
    if scoring is None:
        skip_on_oldest_sklearn("cannot route weights to Pipeline.score")
    X, Y = problem()
    with config_context(enable_metadata_routing=True):
        model = clone(MODEL).set_fit_request(sample_weight=True)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, model.set_score_request(sample_weight=True))
        options = {"cv": FOLDS, "scoring": scoring, "params": {"sample_weight": WEIGHTS}}
        scores = cross_val_score(pipeline, X, Y, **options)
    assert_close(scores, by_hand(maec_scorer, X, Y, WEIGHTS))


def test_named_columns_in_another_order():
    X, Y = problem()
    frame = pd.DataFrame(Y, columns=WORDS)[["mid", "high", "low"]]
    scores = cross_val_score(clone(MODEL).set_params(classes=WORDS), X, frame, cv=FOLDS)
    assert_close(scores, by_hand(maec_scorer, X, Y))


@pytest.mark.parametrize("order", [WORDS, [2, 0, 1], ["no", "maybe"]], ids=str)
def test_a_classifier_is_scored_in_its_own_order(order):
    X, ranks = labelled(classes=len(order))
    classifier = OrdinalClassifier(MODEL, classes=order)
    search = GridSearchCV(make_pipeline(classifier), {}, cv=KFold(2), scoring=maec_scorer)
    for model in (classifier, search):
        scores = cross_val_score(model, X, np.take(order, ranks), cv=FOLDS, scoring=maec_scorer)
        assert_close(scores, by_hand(maec_scorer, X, ranks))


def test_other_classifiers_need_an_order():
    X, ranks = labelled()
    words = np.take(WORDS, ranks)
    on_ranks, on_words = (LogisticRegression().fit(X, y) for y in (ranks, words))
    expected = -maec(ranks, on_ranks.predict_proba(X))
    assert_close(maec_scorer(on_ranks, X, ranks), expected)
    assert_close(maec_scorer(on_words, X, pd.Categorical(words, WORDS, ordered=True)), expected)
    with pytest.raises(ValueError, match="order of the estimator's classes"):
        maec_scorer(on_words, X, words)


def test_other_regressors_must_predict_shares():
    X, Y = problem()
    forest = RandomForestRegressor(3, random_state=0).fit(X, Y)
    assert maec_scorer(forest, X, Y) == -maec(Y, forest.predict(X))
    with pytest.raises(ValueError, match="negative share"):
        maec_scorer(LinearRegression().fit(X, Y), 10 * X, Y)
    with pytest.raises(ValueError, match="one share a class"):
        maec_scorer(LinearRegression().fit(X, Y[:, 0]), X, Y)


def test_test_rows_may_lack_classes_but_not_add_them():
    X, ranks = labelled()
    model, top = clone(MODEL).fit(X, ranks + 1), X[ranks == 2]
    assert_close(model.score(top, [3] * len(top)), -(model.predict(top) @ [2, 1, 0]).mean())
    with pytest.raises(ValueError, match="label 0"):
        model.score(X, ranks)


def test_score_of_dask_input():
    X, Y = problem()
    model = clone(MODEL).fit(X, Y)
    lazy = (da.from_array(table, chunks=15) for table in (X, Y, WEIGHTS))
    assert_close(model.score(*lazy), -maec(Y, model.predict(X), WEIGHTS), 1e-14)


@pytest.mark.parametrize("scorer", SCORERS, ids=repr)
def test_scorers_pickle(scorer):
    assert pickle.loads(pickle.dumps(scorer)) == scorer
