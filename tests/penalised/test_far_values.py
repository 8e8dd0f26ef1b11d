"""Sentinels and outliers in X: the right fit, or a refusal that names the row."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import assert_close, refused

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
        ProportionalOdds(),
        KernelProportionalOdds(),
        KernelGeneralizedOdds(n_components=10, random_state=0),
        KernelMultinomialLogit(n_components=10, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_value_that_flattens_its_column_is_named(model):
    X, ranks = table()
    X[7, 1] = -9999
    with refused("row 7, column 'b', has -9999"):
        model.fit(pd.DataFrame(X, columns=list("abc")), ranks)


@pytest.mark.parametrize(
    "container", [np.float32, sparse.csr_array, lambda X: da.from_array(X, chunks=(70, 3))]
)
def test_the_row_and_column_are_the_users(container):
    X, ranks = table()
    X = np.column_stack([np.zeros(300), X])
    X[[0, 211], 2] = 1e6
    with refused("row 211, column 2, has 1000000"):
        ProportionalOdds(alpha=1).fit(container(X), ranks, np.arange(300) > 5)


def test_a_code_in_many_rows_is_named():
    X, ranks = table()
    X[::4, 0] = -999
    with refused("column 0, has -999"):
        ProportionalOdds(alpha=1).fit(X, ranks)


def test_a_code_in_a_column_that_is_mostly_zero_is_named():
    X, ranks = table()
    X[:, 0] = X[:, 0] > 1
    X[7, 0] = 9999
    with refused("row 7"):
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
def test_honest_columns_are_accepted(name):
    X, ranks = table(3000)
    X[:, 2] = HONEST[name](np.random.default_rng(0))
    assert ProportionalOdds(alpha=1).fit(X, ranks).converged_


@pytest.mark.parametrize("codes", [[999], [998, 999], [-99] * 40], ids=lambda codes: codes[0])
def test_a_code_among_ages_is_refused_though_it_is_not_very_far(codes):
    X, ranks = table()
    X[:, 0] = np.append(codes, np.random.default_rng(0).integers(18, 80, 300 - len(codes)))
    frame = pd.DataFrame({"age": X[:, 0], "y": ranks})
    with refused("column 0, has -?99"):
        ProportionalOdds().fit(X, ranks)
    for term in ("age", "poly(age, 2)", "scale(age)"):
        with refused(r"'age', in row \d+, has -?99.*I\(age\)"):
            popm.clm(f"y ~ {term}", frame)
    assert popm.clm("y ~ scale(I(age))", frame).converged
    confirmed = ProportionalOdds(standardize=False).fit(X[:, :1], ranks)
    assert_close(popm.clm("y ~ I(age)", frame).coef, confirmed.coef_)


@pytest.mark.parametrize("columns", [[0], [0, 1, 2]])
def test_a_confirmed_far_row_that_agrees_changes_nothing(columns):
    X, ranks = table()
    expected = ProportionalOdds().fit(X[1:], ranks[1:]).coef_
    X[0, columns], ranks[0] = 1e4, 3
    assert_close(ProportionalOdds(standardize=False).fit(X, ranks).coef_, expected, 1e-5)


@pytest.mark.parametrize(("value", "columns"), [(99_999_999, [0, 1, 2]), (1e30, [0])])
def test_a_value_that_rounds_the_others_away_cannot_be_confirmed(value, columns):
    X, ranks = table()
    X[7, columns] = value
    with refused("row 7.*logarithm$"):
        ProportionalOdds(standardize=False).fit(X, ranks)
