"""Arrow tables keep their names and their order, in and out."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import assert_close, labelled, problem, refused, shares_of

from popm import ProportionalOdds, metrics
from popm.baselines import compare
from popm.inference import DirichletIntervals, predict_frame
from popm.targets import from_long, from_raters, from_scores

X, Y = problem()
RANKS = labelled()[1]
WORDS = ["low", "mid", "high"]
FEATURES = pa.table(dict(zip("abc", X.T, strict=True)))
SHARES = pa.table(dict(zip(WORDS, Y.T, strict=True)))
LABELS = pa.DictionaryArray.from_arrays(pa.array(RANKS), WORDS, ordered=True)


@pytest.mark.parametrize("form", [lambda table: table, lambda table: table.to_batches()[0]])
def test_columns_are_matched_by_name(form):
    expected = ProportionalOdds().fit(X, Y).predict(X)
    model = ProportionalOdds(classes=WORDS).fit(form(FEATURES), form(SHARES.select([2, 0, 1])))
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    assert_close(model.predict(form(FEATURES)), expected)
    assert_close(model.score(FEATURES, form(SHARES.select([1, 2, 0]))), -metrics.maec(Y, expected))
    with pytest.raises(ValueError, match="same order"):
        model.predict(form(FEATURES.select([1, 0, 2])))
    with refused("alphabetical"):
        ProportionalOdds().fit(X, form(SHARES.select(sorted(WORDS))))


@pytest.mark.parametrize(
    "labels",
    [
        LABELS,
        pa.chunked_array([LABELS[:9], LABELS[9:]]),
        pa.table({"y": LABELS}),
        pd.Series(pd.arrays.ArrowExtensionArray(LABELS)),
    ],
    ids=["array", "chunks", "table", "pandas"],
)
def test_an_ordered_dictionary_gives_the_order(labels):
    model = ProportionalOdds().fit(X, labels, pa.array(np.ones(40)))
    assert list(model.classes_) == WORDS
    assert_close(model.coef_, ProportionalOdds().fit(X, RANKS).coef_)


def test_every_estimator_takes_them(estimator):
    expected = shares_of(estimator.fit(X, RANKS), X)
    assert_close(shares_of(estimator.fit(FEATURES, LABELS), FEATURES), expected)


def test_gaps_and_categories_are_named():
    gappy = pa.array(RANKS, mask=np.arange(40) == 6)
    with pytest.raises(ValueError, match=r"missing \(NaN\) label in row 6"):
        ProportionalOdds().fit(X, pa.chunked_array([gappy.dictionary_encode()]))
    with pytest.raises(ValueError, match=r"NaN in row 6, column 'd'.*FrameEncoder"):
        ProportionalOdds().fit(FEATURES.append_column("d", gappy), Y)
    with pytest.raises(TypeError, match=r"column 'd' is a category.*FrameEncoder"):
        ProportionalOdds().fit(FEATURES.append_column("d", LABELS), Y)


def test_results_come_back_as_arrow():
    model = ProportionalOdds().fit(FEATURES, SHARES)
    lower, _ = DirichletIntervals(model, FEATURES, SHARES).interval(FEATURES)
    assert lower.column_names == predict_frame(model, FEATURES).column_names == WORDS
    assert from_scores(pa.array([5]), [0, 10]).to_pydict() == {"0": [0.5], "10": [0.5]}
    scores = (compare({"m": model}, *pair).scores for pair in ((FEATURES, SHARES), (X, Y)))
    assert_close(*scores)


def test_votes_from_arrow_tables():
    table = pa.table({"id": ["b", "a", "b"], "vote": [2, 1, 1], "other": [2, None, 2]})
    for features in ("other", pa.table({"id": ["b", "a"], "other": [2, None]})):
        votes = from_long(table, item="id", label="vote", features=features)
        assert votes.Y.to_pydict() == {"1": [0.5, 1], "2": [0.5, 0]}
        assert (votes.X["other"].to_pylist(), votes.totals.to_pylist()) == ([2, None], [2, 1])
    votes = from_raters(table, features="id")
    assert votes.Y.to_pydict() == {"1": [0, 1, 0.5], "2": [1, 0, 0.5]}
    assert votes.X["id"].to_pylist() == ["b", "a", "b"]
