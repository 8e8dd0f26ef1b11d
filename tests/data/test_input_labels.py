"""What a target of one label a row gets, and what weights get."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import assert_close, labelled, one_warning, order_of, shares_of

from popm import ProportionalOdds

X, RANKS = labelled(30)
WORDS = ["low", "medium", "high"]
NAMED = np.array(WORDS)[RANKS]


def test_numbers_are_ranked_in_numeric_order(estimator):
    expected = shares_of(estimator.fit(X, RANKS), X)
    for values in ([-3, 2, 10], [0.5, 1.0, 4.5]):
        estimator.fit(X, np.array(values)[RANKS])
        assert order_of(estimator) == values
        assert_close(shares_of(estimator, X), expected)


def test_booleans_are_two_classes(estimator):
    expected = shares_of(estimator.fit(X, np.minimum(RANKS, 1)), X)
    assert_close(shares_of(estimator.fit(X, RANKS > 0), X), expected)
    assert estimator.classes_.dtype == bool


def test_labels_a_column_of_labels_and_one_hot_rows_agree(membership):
    expected = membership.fit(X, RANKS).predict(X)
    assert_close(membership.fit(X, RANKS[:, None]).predict(X), expected)
    assert_close(membership.fit(X, np.eye(3)[RANKS]).predict(X), expected, 2e-6)


@pytest.mark.parametrize(
    "values",
    [
        np.array([-128, 0, 127], np.int8),
        np.array([0, 7, 255], np.uint8),
        np.array([1, 2, 2**40]),
        np.array([1, 2, 4], ">i4"),
        np.array([-1.0, 1.0, 3.0]),
        np.array([1.0, 1.5, 2.0], np.float32),
    ],
    ids=str,
)
def test_many_labels_are_ranked_as_few_are(values):
    features, ranks = labelled(1200)
    model = ProportionalOdds().fit(features, values[ranks])
    assert model.classes_.tolist() == values.tolist()
    assert_close(model.coef_, ProportionalOdds().fit(features, np.eye(3)[ranks]).coef_)


def test_a_declared_order_is_followed(estimator):
    expected = shares_of(estimator.fit(X, RANKS), X)
    for target, classes in [
        (pd.Series(pd.Categorical(NAMED, WORDS, ordered=True)), None),
        (pl.Series(NAMED, dtype=pl.Enum(WORDS)), None),
        (NAMED.tolist(), WORDS),
    ]:
        estimator.set_params(classes=classes).fit(X, target)
        assert order_of(estimator) == WORDS
        assert_close(shares_of(estimator, X), expected)


@pytest.mark.parametrize(
    "target",
    [
        pd.Categorical(NAMED, WORDS, ordered=True),
        pd.DataFrame({"grade": pd.Categorical(NAMED, WORDS, ordered=True)}),
        pl.DataFrame({"grade": pl.Series(NAMED, dtype=pl.Enum(WORDS))}),
    ],
)
def test_predicted_classes_are_the_users_labels(target):
    expected = np.array(WORDS)[ProportionalOdds().fit(X, RANKS).predict_class(X)]
    assert ProportionalOdds().fit(X, target).predict_class(X).tolist() == expected.tolist()


def test_classes_may_reverse_numbers():
    forward = ProportionalOdds().fit(X, RANKS)
    assert_close(ProportionalOdds(classes=[2, 1, 0]).fit(X, RANKS).coef_, -forward.coef_)


@pytest.mark.parametrize(
    "target",
    [NAMED, NAMED.tolist(), pd.Series(NAMED), pd.Series(NAMED, dtype="category"), pl.Series(NAMED)],
    ids=["array", "list", "pandas", "unordered", "polars"],
)
def test_words_with_no_order_are_refused(estimator, target):
    with pytest.raises(ValueError, match=r"order is unknown; pass classes="):
        estimator.fit(X, target)


@pytest.mark.parametrize(
    ("label", "remedy"),
    [("High", "did you mean 'high'"), ("top", "classes=")],
)
def test_a_label_outside_classes_is_refused(estimator, label, remedy):
    target = NAMED.tolist()
    target[5] = target[9] = label
    with pytest.raises(ValueError, match=f"label '{label}' in row 5, .*{remedy}"):
        estimator.set_params(classes=WORDS).fit(X, target)


def test_a_declared_class_that_no_row_has_is_kept(estimator):
    with one_warning(r"empty classes, \['none'\]"):
        estimator.set_params(classes=["none", *WORDS]).fit(X, NAMED)
    assert not shares_of(estimator, X)[:, 0].any()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda labels: np.array(labels, dtype=float),
        list,
        lambda labels: pd.Series(labels, dtype="Int64"),
        lambda labels: pd.Series(pd.Categorical(labels, ordered=True)),
        pl.Series,
    ],
    ids=["array", "list", "nullable", "categorical", "polars"],
)
def test_a_missing_label_is_refused(estimator, wrap):
    labels = RANKS.tolist()
    labels[6] = labels[20] = None
    with pytest.raises(ValueError, match=r"missing \(NaN\) label in row 6; drop"):
        estimator.fit(X, wrap(labels))


@pytest.mark.parametrize(
    ("rows", "target", "message"),
    [
        (X, X[:, 0], "looks continuous"),
        (X[:5], X[:5, 0], "looks continuous"),
        (X, np.arange(30) * 1000, "looks continuous"),
        (X, np.ones(30), "only one class"),
        (X[:1], RANKS[:1], "1 sample"),
        (X[:0], RANKS[:0], "no rows"),
        (np.zeros((4004, 1)), np.arange(4004) // 4, "1,001 classes.*merge"),
    ],
)
def test_targets_that_cannot_be_fitted_are_refused(estimator, rows, target, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(rows, target)


@pytest.mark.parametrize("classes", ["abc", {0, 1, 2}, 3, [0, 1, 1, 2], [0, 1, 2, np.nan]], ids=str)
def test_classes_must_be_a_list_without_repeats(estimator, classes):
    with pytest.raises((TypeError, ValueError), match="classes must"):
        estimator.set_params(classes=classes).fit(X, RANKS)


def test_rows_of_zero_weight_are_ignored(estimator):
    weights = np.linspace(0.5, 2, len(X))
    expected = shares_of(estimator.fit(X, RANKS, weights), X)
    at = [0, 0, 11, 30]
    wild = np.insert(X, at, 1e9, axis=0), np.insert(RANKS, at, 0), np.insert(weights, at, 0)
    assert_close(shares_of(estimator.fit(*wild), X), expected, 2e-6)


def test_a_class_seen_only_at_zero_weight_is_empty(estimator):
    with one_warning(r"empty classes, \[1\]"):
        estimator.fit(X, RANKS, (RANKS != 1) * 1.0)
    assert not shares_of(estimator, X)[:, 1].any()


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.where(np.arange(30) > 3, -1, 1), "sample_weight is negative in row 4; use 0"),
        (np.where(np.arange(30) > 3, np.nan, 1), "sample_weight is NaN or infinite in row 4"),
        (np.where(np.arange(30) > 3, np.inf, 1), "sample_weight is NaN or infinite in row 4"),
        (np.zeros(30), "every sample_weight is zero"),
        (np.ones(29), "X has 30 rows but sample_weight has 29"),
        (np.ones((30, 2)), "sample_weight must be one number a row"),
        (np.full(30, 1e308), "sample_weight sums to inf.*rescale"),
    ],
)
def test_bad_weights_are_refused(estimator, weights, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, RANKS, weights)
