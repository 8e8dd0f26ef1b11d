"""Shapley values, against their definition and against closed forms."""

from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from support import assert_close, labelled, refused

from popm import FrameEncoder, KernelProportionalOdds, OrdinalClassifier, plots
from popm.inference import contributions, predict_frame

NUMBERS, RANKS = labelled(200)
FRAME = pd.DataFrame(
    {
        "dose": np.where(np.arange(200) % 9, NUMBERS[:, 0], np.nan),
        "arm": np.where(NUMBERS[:, 1] > 0, "drug", "placebo"),
        "day": pd.Timestamp("2024") + pd.to_timedelta((50 * NUMBERS[:, 2]).round(), "D"),
    }
).set_axis(np.arange(200) * 3)
MODEL = make_pipeline(FrameEncoder(), OrdinalClassifier(KernelProportionalOdds())).fit(FRAME, RANKS)


def expected(model, X):
    return predict_frame(model, X, "expected").to_numpy()[:, 0]


def test_few_columns_get_the_mean_gain_over_every_order():
    background, truth = FRAME[100:130], dict.fromkeys(FRAME, 0.0)
    for order in permutations(FRAME):
        hybrid = background
        for name in order:
            before, hybrid = hybrid, hybrid.assign(**{name: FRAME[name].iloc[0]})
            truth[name] += (expected(MODEL, hybrid) - expected(MODEL, before)).mean() / 6
    found = contributions(MODEL, FRAME[:4], background)
    assert found.index.equals(FRAME.index[:4])
    assert found.iloc[0].to_dict() == pytest.approx(truth)


def test_records_other_libraries_and_spare_columns_give_the_same_values():
    rows, background = FRAME[1:3], FRAME[100:130]
    truth = contributions(MODEL, rows, background).to_numpy()
    records = rows.assign(day=rows["day"].dt.strftime("%Y-%m-%d")).to_dict("records")
    assert_close(contributions(MODEL, records, background), truth)
    assert_close(contributions(MODEL, records[0], background), truth[:1])
    in_polars = contributions(MODEL, pl.from_pandas(rows), pl.from_pandas(background))
    assert_close(in_polars.select("dose", "arm", "day").to_numpy(), truth)
    spare = contributions(MODEL, rows.assign(id=7).iloc[:, ::-1], background)
    assert_close(spare[["dose", "arm", "day", "id"]], np.c_[truth, [0, 0]])
    assert_close(contributions(MODEL, rows, background, scores=[0, 10, 20]), 10 * truth)


class Formula(BaseEstimator):
    """Its expected score is 0.5 + function(X) / 100."""

    classes_ = np.arange(2)

    def __init__(self, function):
        self.function = function

    def fit(self, X, y):
        return self

    def __sklearn_is_fitted__(self):
        return True

    def predict(self, X):
        return 0.5 + np.outer(self.function(X), [-0.01, 0.01])


@pytest.mark.parametrize("rows", [20, 3000])
def test_many_columns_of_an_additive_model_are_exact(rows):
    X, slopes = np.random.default_rng(0).normal(size=(rows, 30)), np.arange(30) % 3
    found = contributions(Formula(lambda X: np.sin(X) @ slopes), X[:3], X)
    assert_close(found, (np.sin(X[:3]) - np.sin(X).mean(axis=0)) * slopes / 100, 1e-12)


def test_many_columns_that_interact_sum_exactly_and_are_close_to_the_truth():
    X = np.random.default_rng(0).uniform(0, 2, size=(1000, 20))
    model = Formula(lambda X: X[:, :3].prod(axis=1))
    found = contributions(model, X[:5], X).to_numpy()
    assert_close(found.sum(axis=1), expected(model, X[:5]) - expected(model, X).mean(), 1e-12)
    assert_close(found[:, :3], contributions(model, X[:5, :3], X[:, :3]).to_numpy(), 1e-3)
    assert not found[:, 3:].any()
    assert_close(contributions(model, X[[4]], X), found[4:], 1e-12)


def test_faults_name_the_users_own_row_and_column():
    with refused(r"background lacks the columns \['arm'\]"):
        contributions(MODEL, FRAME[:1], FRAME.drop(columns="arm"))
    with refused("background has no rows"):
        contributions(MODEL, FRAME[:1], FRAME[:0])
    gappy = NUMBERS.copy()
    gappy[7, 1] = np.nan
    with refused("NaN in row 7, column 1"):
        contributions(KernelProportionalOdds().fit(NUMBERS, RANKS), gappy, NUMBERS)


def test_the_plot_puts_the_largest_first_and_sums_the_rest():
    table = pd.DataFrame([np.arange(20.0) - 5]).add_prefix("$")
    ax = plots.contributions(table, ax=Figure().subplots())
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert (names[0], names[-1]) == (r"\$19", "6 others")
    assert sum(bar.get_width() for bar in ax.patches) == table.to_numpy().sum()
    dots = plots.contributions(pd.concat([table] * 3), ax=Figure().subplots()).collections[0]
    assert len(dots.get_offsets()) == 3 * 15
