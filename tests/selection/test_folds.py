"""One rule for folds, in every tuned model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.model_selection import KFold
from support import assert_close, having, labelled, make, problem

from popm._data.rows import read_dataset
from popm._selection.splits import make_splits, tuning_rows
from popm.baselines import compare


def sides(X, Y, cv, **groups):
    """For each split, the numbers of the rows that stand for each side, and the total weight."""
    data = read_dataset(X, Y, None, None, True, **groups)
    rows = tuning_rows(data, 1000)
    splits = make_splits(cv, data, rows, 0)
    return [(rows.index[s.train], rows.index[s.test]) for s in splits], rows.weights.sum()


@settings(max_examples=25)
@given(
    st.integers(0, 1000),
    st.sampled_from([3, KFold(2)]),
    st.sampled_from([np.asarray, csr_array]),
    st.booleans(),
)
def test_copies_and_votes_on_one_item_never_straddle_a_split(seed, cv, form, votes):
    rng = np.random.default_rng(seed)
    (X, Y), item = problem(30, seed=seed), rng.integers(30, size=60)
    target = rng.permutation(60) % 3 if votes else Y[item]
    splits, weight = sides(form(X[item]), target, cv)
    assert weight == 60
    for train, test in splits:
        assert not {*item[train]} & {*item[test]}


def test_votes_in_a_few_cells_are_dealt_one_by_one():
    cell, labels = np.arange(200) % 4, np.random.default_rng(0).integers(3, size=200)
    splits, _ = sides(np.eye(4)[cell], labels, 5)
    assert [(len(test), len({*cell[test]})) for _, test in splits] == [(40, 4)] * 5


def test_the_classes_of_a_long_table_of_counts_share_a_fold():
    cell = np.repeat(np.arange(6), 3)
    splits, _ = sides(np.eye(6)[cell], np.tile([0, 1, 2], 6), 3)
    assert [(len(test), len({*cell[test]})) for _, test in splits] == [(6, 2)] * 3


@pytest.mark.parametrize("cv", [None, 4])
def test_a_group_stays_in_one_fold(cv):
    groups = np.array(list("abcdefgh") * 5)
    splits, _ = sides(*problem(), cv, groups=groups)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(40))
    for train, test in splits:
        assert not {*groups[train]} & {*groups[test]}


@pytest.mark.parametrize("name", having("cv"))
@pytest.mark.parametrize("draw", [problem, labelled])
def test_a_number_of_folds_ignores_order_and_units_and_takes_repeats_as_weights(name, draw):
    X, Y = draw(24)
    times = 1 + np.arange(24) % 2
    rows = np.repeat(np.arange(24), times)
    rows = rows[np.argsort(X[rows, 0])]
    moved = X * [1000, 1, 0.01] + 7
    expected = make(name, cv=3).fit(X, Y, times)
    found = make(name, cv=3).fit(moved[rows], Y[rows])
    assert found.best_score_ == pytest.approx(expected.best_score_, rel=1e-4)
    assert_close(found.predict(moved), expected.predict(X), 1e-4)


def test_compare_hands_groups_to_a_tuned_model():
    with pytest.raises(ValueError, match="2 groups"):
        compare({"cv": make("ProportionalOddsCV")}, *problem(), cv=2, groups=np.arange(40) % 2)
