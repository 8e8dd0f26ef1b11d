"""The measures, against other libraries and direct counts."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score
from support import assert_close, refused

from popm.metrics import (
    concordance_index,
    maec,
    ranked_probability_score,
    soft_log_loss,
    squared_loss,
)

LOSSES = [maec, ranked_probability_score, soft_log_loss, squared_loss]
rng = np.random.default_rng(0)
TRUE, PREDICTED = rng.dirichlet(np.ones(4), (2, 30))
LABELS, WEIGHTS = np.arange(30) % 4, rng.integers(0, 4, 30)
WORDS = ["low", "mid", "high"]


def by_row(distance):
    return np.array([distance(range(4), range(4), *p) for p in zip(TRUE, PREDICTED, strict=True)])


def test_maec_is_the_earth_movers_distance():
    assert_close(maec(TRUE, PREDICTED, per_row=True), by_row(stats.wasserstein_distance), 1e-14)


def test_ranked_probability_score_is_half_the_squared_energy_distance():
    expected = by_row(stats.energy_distance) ** 2 / 2
    assert_close(ranked_probability_score(TRUE, PREDICTED, per_row=True), expected, 1e-14)


def test_squared_loss_sums_over_classes():
    assert_close(squared_loss(TRUE, PREDICTED), 4 * mean_squared_error(TRUE, PREDICTED), 1e-14)


def test_soft_log_loss_is_cross_entropy():
    expected = stats.entropy(TRUE, axis=1) + stats.entropy(TRUE, PREDICTED, axis=1)
    assert_close(soft_log_loss(TRUE, PREDICTED, per_row=True), expected, 1e-13)
    assert_close(soft_log_loss(LABELS, PREDICTED), log_loss(LABELS, PREDICTED), 1e-13)


def test_log_loss_of_a_zero_share():
    true, predicted = [[1, 0], [0, 1]], [[1, 0], [1, 0]]
    assert soft_log_loss(true, predicted, per_row=True).tolist() == [0, np.inf]
    assert soft_log_loss(true, predicted, [1, 0]) == 0


@pytest.mark.parametrize("measure", [*LOSSES, concordance_index])
@pytest.mark.parametrize("true", [TRUE, LABELS], ids=["shares", "labels"])
def test_weights_equal_repeats_in_any_container(measure, true):
    expected = measure(true.repeat(WEIGHTS, axis=0), PREDICTED.repeat(WEIGHTS, axis=0))
    assert expected != pytest.approx(measure(true, PREDICTED))
    for form in (np.asarray, np.ndarray.tolist, da.from_array):
        assert_close(measure(form(true * 100), form(PREDICTED), form(WEIGHTS)), expected, 1e-13)


@pytest.mark.parametrize(
    ("true", "predicted", "classes", "expected"),
    [
        ([30, 10, 20], np.eye(3), None, [2, 1, 1]),
        ([1, 2], np.eye(3)[:2], [1, 2, 3], [0, 0]),
        ([1, 2], np.eye(3)[:2], [0, 1, 2], [1, 1]),
        ([1, 1], [3, 2], None, [2, 1]),
        (np.eye(3), [2, 1, 0], None, [2, 0, 2]),
        (["high"], [[1, 0, 0]], WORDS, [2]),
        (["high"], ["mid"], WORDS, [1]),
        (pd.Categorical(["high"], WORDS, ordered=True), [[1, 0, 0]], None, [2]),
        (pl.Series(["high"], dtype=pl.Enum(WORDS)), ["low"], None, [2]),
        (["high"], pd.DataFrame([[1, 0, 0]], columns=WORDS), None, [2]),
        ([2], pd.DataFrame([[1, 0, 0]], columns=[1, 2, 3]), None, [1]),
        (pd.DataFrame({"lo": [1], "hi": [3]}), pl.DataFrame({"hi": [3], "lo": [1]}), None, [0]),
    ],
)
def test_labels_and_columns_are_lined_up(true, predicted, classes, expected):
    assert maec(true, predicted, classes=classes, per_row=True).tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], np.eye(3)[:2]), "which of the 3 columns.*classes="),
        (([0, 1], pd.DataFrame(np.eye(3)[:2])), "which of the 3 columns"),
        ((WORDS, np.eye(3)), "order is unknown"),
        (([[1, 0]], [[1.1, -0.1]]), "Y_pred has a negative share in row 0, column 1"),
        (([[1, 0]], [[1, np.nan]]), "Y_pred has NaN"),
        (([[1, 0]], [[1, 0, 0]]), "2 columns, but there are 3"),
        (([[1, 0]], [[1, 0]] * 2), "Y_true has 1 rows but Y_pred has 2"),
        (([], []), "no rows"),
        (([[1, 0]], [[1, 0]], [-1]), "sample_weight is negative"),
    ],
)
def test_bad_pairs_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        maec(*arguments)


def test_weights_do_not_go_with_row_values():
    with pytest.raises(ValueError, match="per_row"):
        maec(TRUE, PREDICTED, WEIGHTS, per_row=True)


def test_shuffled_frames_are_pointed_out():
    with refused("same index labels"):
        maec(pd.DataFrame(TRUE), pd.DataFrame(PREDICTED)[::-1])


def count_pairs(above, scores, weights):
    pairs = above * np.outer(weights, weights)
    return (pairs * (1 + np.sign(scores[:, None] - scores)) / 2).sum() / pairs.sum()


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 5), st.integers(0, 3)), max_size=25))
def test_concordance_of_labels_counts_every_pair(rows):
    labels, scores, weights = np.array([(0, 1, 1), (4, 2, 1), *rows]).T
    expected = count_pairs(labels[:, None] > labels, scores, weights)
    assert_close(concordance_index(labels, scores, weights), expected, 1e-14)
    assert_close(concordance_index(np.eye(10)[labels], scores, weights), expected, 1e-14)


def test_concordance_of_shares_counts_dominating_pairs():
    rng = np.random.default_rng(1)
    votes, weights = rng.multinomial(7, [0.3, 0.3, 0.4], 700), rng.random(700)
    scores, running = votes[:, 2] + rng.integers(0, 3, 700), votes.cumsum(axis=1)
    above = (running[:, None] <= running).all(axis=2) & (running[:, None] != running).any(axis=2)
    expected = count_pairs(above, scores, weights)
    assert_close(concordance_index(votes, scores, weights), expected, 1e-13)
    assert_close(concordance_index(votes, votes), 1, 1e-13)


def test_concordance_of_many_labels_matches_auc_and_somers_d():
    rng = np.random.default_rng(2)
    labels = rng.integers(0, 5, 200_000)
    scores = labels + rng.integers(0, 9, len(labels))
    assert_close(concordance_index(labels > 2, scores), roc_auc_score(labels > 2, scores), 1e-12)
    somers = stats.somersd(stats.contingency.crosstab(labels, scores).count * 1.0).statistic
    assert_close(concordance_index(labels, scores), (1 + somers) / 2, 1e-12)


@pytest.mark.parametrize(
    ("true", "scores", "message"),
    [
        ([1, 1], [0, 1], "undefined"),
        ([[1, 0, 1], [0, 1, 0]], [0, 1], "undefined"),
        ([1, 2], [0, np.nan], "Y_pred has NaN in row 1"),
        ([1, 2], [0, 1, 2], "inconsistent"),
        ([1, 2], pd.Categorical([5, 1], [5, 1], ordered=True), "is a category"),
    ],
)
def test_concordance_refuses_what_it_cannot_rank(true, scores, message):
    with pytest.raises((ValueError, TypeError), match=message):
        concordance_index(true, scores)
