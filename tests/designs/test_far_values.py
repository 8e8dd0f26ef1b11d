"""Sentinels and outliers in X: the right fit, or a warning that names the row."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import assert_close, one_warning

import popm
from popm import KernelGeneralizedOdds, KernelProportionalOdds, ProportionalOdds
from popm.baselines import KernelMultinomialLogit


def table(rows=300):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, 3))
    return X, np.digitize(X @ [1, -0.5, 0.3] + rng.logistic(size=rows), [-1.5, 0, 1.5])


@pytest.mark.parametrize(
    "model",
    [
        ProportionalOdds(alpha=1),
        KernelProportionalOdds(),
        KernelGeneralizedOdds(n_components=10, random_state=0),
        KernelMultinomialLogit(n_components=10, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_value_that_flattens_its_column_is_named(model):
    X, ranks = table()
    X[7, 1] = -9999
    with pytest.warns(popm.DataWarning, match="-9999 in row 7, column 'b'"):
        model.fit(pd.DataFrame(X, columns=list("abc")), ranks)


@pytest.mark.parametrize(
    "container", [np.float32, sparse.csr_array, lambda X: da.from_array(X, chunks=(70, 3))]
)
def test_the_row_and_column_are_the_users(container):
    X, ranks = table()
    X = np.column_stack([np.zeros(300), X])
    X[[0, 211], 2] = 1e6
    with one_warning("row 211, column 2. This value lies"):
        ProportionalOdds(alpha=1).fit(container(X), ranks, np.arange(300) > 5)


def test_a_code_in_many_rows_is_named_with_its_count():
    X, ranks = table()
    X[::4, 0] = -999
    with one_warning("-999 in row .* like 74 more"):
        ProportionalOdds(alpha=1).fit(X, ranks)


def test_a_code_in_a_column_that_is_mostly_zero_is_named():
    X, ranks = table()
    X[:, 0] = X[:, 0] > 1
    X[7, 0] = 9999
    with one_warning("row 7"):
        ProportionalOdds(alpha=1).fit(X, ranks)


HONEST = {
    "a rare mark": lambda rng: np.arange(3000) == 5,
    "rare amounts": lambda rng: (rng.random(3000) < 0.03) * rng.lognormal(9, 1, 3000),
    "incomes": lambda rng: rng.lognormal(10, 2, 3000),
    "doses in steps of ten": lambda rng: (
        10.0 ** rng.choice(6, 3000, p=[0.4, 0.3, 0.2] + [1 / 30] * 3)
    ),
    "two waves of timestamps": lambda rng: (
        1.7e9 + 3e7 * (rng.random(3000) < 0.1) + rng.random(3000)
    ),
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_columns_stay_quiet(name):
    X, ranks = table(3000)
    X[:, 2] = HONEST[name](np.random.default_rng(0))
    assert ProportionalOdds(alpha=1).fit(X, ranks).converged_


@pytest.mark.parametrize("columns", [[0], [0, 1, 2]])
@pytest.mark.parametrize("value", [1e4, 1e7])
def test_without_a_penalty_a_far_row_that_agrees_changes_nothing(value, columns):
    X, ranks = table()
    expected = ProportionalOdds().fit(X[1:], ranks[1:]).coef_
    X[0, columns], ranks[0] = value, 3
    assert_close(ProportionalOdds().fit(X, ranks).coef_, expected, 1e-5)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_very_far_value_is_named_and_still_fitted(rank):
    X, ranks = table()
    X[7, 0], ranks[7] = 9_999_999_999, rank
    with one_warning("row 7"):
        assert ProportionalOdds().fit(X, ranks).converged_


@pytest.mark.parametrize("rows", range(280, 320, 2))
def test_a_very_far_row_that_agrees_is_not_taken_for_separation(rows):
    X, ranks = table(rows)
    expected = ProportionalOdds().fit(X[1:], ranks[1:]).coef_
    X[0, 0], ranks[0] = 9_999_999_999, 3
    with one_warning("row 0"):
        assert_close(ProportionalOdds().fit(X, ranks).coef_, expected, 1e-3)


@pytest.mark.parametrize(("value", "columns"), [(99_999_999, [0, 1, 2]), (1e30, [0])])
def test_a_fit_that_rounding_may_spoil_has_not_converged(value, columns):
    X, ranks = table()
    X[7, columns] = value
    with one_warning("row 7"):
        assert not ProportionalOdds().fit(X, ranks).converged_
