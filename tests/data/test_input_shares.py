"""What a table of shares, percents or counts gets."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import assert_close, assert_valid_shares, make, one_warning, problem

from popm import ProportionalOdds
from popm._data import check_target

X, Y = problem(24)
COUNTS = np.rint(Y * np.arange(5, 29)[:, None]).astype(int)
WORDS = ["Low", "Medium", "High"]


def test_shares_percents_and_counts_may_be_mixed_by_row(membership):
    shares = COUNTS / COUNTS.sum(axis=1, keepdims=True)
    mixed = COUNTS.astype(float)
    mixed[0::3] = shares[0::3]
    mixed[1::3] = shares[1::3] * np.resize([99, 100, 101], (8, 1))
    expected = membership.fit(X, shares).predict(X)
    assert_close(membership.fit(X, mixed).predict(X), expected)


@pytest.mark.parametrize("name", ["ProportionalOdds", "KernelProportionalOdds", "MeanMembership"])
def test_totals_as_weights_make_each_vote_count(name):
    rows, labels = np.repeat(np.indices(COUNTS.shape).reshape(2, -1), COUNTS.ravel(), axis=1)
    expected = make(name).fit(X[rows], labels).predict(X)
    assert_close(make(name).fit(X, COUNTS, COUNTS.sum(axis=1)).predict(X), expected, 2e-6)
    assert abs(make(name).fit(X, COUNTS).predict(X) - expected).max() > 1e-3


def test_weighted_counts_are_divided_by_their_totals(membership):
    uneven = membership.fit(X, Y * np.linspace(3, 400, len(Y))[:, None]).predict(X)
    assert_close(uneven, membership.fit(X, Y).predict(X))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0, 0, 0], "Y row 7 is all zeros; drop"),
        ([0.5, np.nan, 0.5], "Y has NaN in row 7, column 1; .* drop"),
        ([0.5, 0.5, np.inf], "Y has an infinite share in row 7, column 2; .* drop"),
        ([-0.1, 0.6, 0.5], "Y has a negative share in row 7, column 0; .* drop"),
        ([1e308, 1e308, 0], "Y row 7 is too large"),
    ],
)
def test_the_first_bad_row_is_named(membership, row, message):
    bad = Y.copy()
    bad[7], bad[15] = row, -1
    with pytest.raises(ValueError, match=message):
        membership.fit(X, bad)


@pytest.mark.parametrize("total", [1, 100])
def test_cumulative_rows_are_refused(membership, total):
    with pytest.raises(ValueError, match=r"Y.* look cumulative.*np\.diff"):
        membership.fit(X, Y.cumsum(axis=1) * total)


@pytest.mark.parametrize("row", [0, 1500, 2999])
def test_one_row_among_thousands_decides_the_verdict(row):
    features, shares = problem(3000)
    rising = shares.cumsum(axis=1)
    rising[row] = np.sort(shares[row])[::-1] * rising[0].sum()
    assert ProportionalOdds().fit(features, rising).converged_  # no longer cumulative
    shares[row] = 0
    with pytest.raises(ValueError, match=f"Y row {row} is all zeros"):
        ProportionalOdds().fit(features, shares)


def test_rows_that_only_happen_to_rise_are_not_cumulative():
    assert_valid_shares(ProportionalOdds().fit(X, np.sort(Y, axis=1)).predict(X))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_classes_reorders_named_columns(membership, frame):
    expected = membership.fit(X, Y).predict(X)
    shuffled = frame({"High": Y[:, 2], "Low": Y[:, 0], "Medium": Y[:, 1]})
    membership.set_params(classes=WORDS).fit(X, shuffled)
    assert list(membership.classes_) == WORDS
    assert_close(membership.predict(X), expected)
    assert membership.score(X, shuffled) == pytest.approx(membership.score(X, Y))


def test_a_column_outside_classes_names_the_near_match(membership):
    with pytest.raises(ValueError, match=r"Y has the column 'medium '.*did you mean 'Medium'"):
        membership.set_params(classes=WORDS).fit(
            X, pd.DataFrame(Y, columns=["Low", "medium ", "High"])
        )


def test_classes_must_match_the_number_of_columns(membership):
    with pytest.raises(ValueError, match="Y has 3 columns, but there are 2 classes"):
        membership.set_params(classes=[0, 1]).fit(X, Y)


@pytest.mark.parametrize(
    "columns", [WORDS, ["r1", "r2", "r3"], ["r1", "r2", "r10"], [1, 2, 3], ["0-9", "10-19", "20+"]]
)
def test_columns_in_a_plausible_order_get_no_warning(columns):
    assert list(ProportionalOdds().fit(X, pd.DataFrame(Y, columns=columns)).classes_) == columns


def with_gaps(kept, count):
    padded = np.zeros((len(Y), count))
    padded[:, kept] = Y
    return padded


def test_empty_classes_are_predicted_as_zero_and_change_nothing_else(membership):
    kept, empty = [1, 4, 5], [0, 2, 3, 6]
    expected = membership.fit(X, Y).predict(X)
    with one_warning(r"empty classes, \[0, 2, 3, 6\]"):
        shares = membership.fit(X, with_gaps(kept, 7)).predict(X)
    assert not shares[:, empty].any()
    assert_close(shares[:, kept], expected)
    assert (membership.predict_cumulative(X)[:, 5:] == 1).all()
    assert set(membership.predict_class(X)) <= set(kept)


@pytest.mark.parametrize("name", ["ProportionalOdds", "KernelProportionalOdds", "landmarks"])
@pytest.mark.parametrize("empty", range(4))
def test_an_empty_class_has_tied_or_infinite_thresholds(name, empty):
    low, high = make(name).fit(X, Y).thresholds_
    with one_warning(rf"empty classes, \[{empty}\]"):
        model = make(name).fit(X, np.insert(Y, empty, 0, axis=1))
    expected = np.insert([low, high], min(empty, 2), [-np.inf, low, high, np.inf][empty])
    assert_close(model.thresholds_, expected)


@pytest.mark.parametrize("rare", range(3))
def test_a_class_of_mass_1e_minus_12_converges(membership, rare):
    shares = np.insert(Y[:, :2] / Y[:, :2].sum(axis=1, keepdims=True), rare, 1e-12, axis=1)
    predicted = membership.fit(X, shares).predict(X)
    assert getattr(membership, "converged_", True)
    assert_valid_shares(predicted)
    if hasattr(membership, "link"):
        assert 1e-13 < predicted[:, rare].mean() < 1e-11


@pytest.mark.parametrize("classes", [2, 100])
def test_two_and_a_hundred_classes_converge(membership, classes):
    shares = membership.fit(*problem(16, classes=classes)).predict(X)
    assert getattr(membership, "converged_", True)
    assert shares.shape == (len(X), classes)
    assert_valid_shares(shares)


def test_over_a_thousand_classes_are_refused(membership):
    with pytest.raises(ValueError, match=r"Y has 1,001 classes.*merge"):
        membership.fit(X, np.ones((len(X), 1001)))


@pytest.mark.parametrize("text", ["12%", "0,5"])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_text_names_its_column(membership, frame, text):
    column = ["1"] * len(X)
    column[4] = text
    with pytest.raises(ValueError, match=f"Y column 'mid' holds text .'{text}' in row 4.; convert"):
        membership.fit(X, frame({"low": Y[:, 0], "mid": column, "high": Y[:, 2]}))


def test_one_class_with_all_the_mass_is_refused(membership):
    with pytest.raises(ValueError, match="only one class"):
        membership.fit(X, np.tile([0, 1, 0], (len(X), 1)))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (Y[:-1], "X has 24 rows but Y has 23"),
        (Y[:, :, None], r"Y must be .* shape \(24, 3, 1\)"),
        (Y[:, :0], r"Y must be .* shape \(24, 0\)"),
        ([[1, 2], [1, 2, 3]] * 12, "rows of Y differ in length"),
        (None, "y is None"),
    ],
)
def test_wrong_shapes_are_refused(membership, target, message):
    with pytest.raises(ValueError, match=message):
        membership.fit(X, target)


def test_shares_times_their_totals_are_counts():
    counts = np.random.default_rng(0).integers(1, 60, (50, 4))
    totals = counts.sum(axis=1, keepdims=True)
    rebuilt = counts / totals * totals
    assert (rebuilt != counts).any()
    target = check_target(rebuilt)
    assert target.kind == "counts"
    assert (target.totals == totals[:, 0]).all()
