"""Named predictions and intervals for new rows, and short runs of the coverage simulations."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import allowing, assert_close, assert_valid_shares, labelled, problem, shares_of

from popm import ProportionalOdds
from popm.inference import (
    ConformalBands,
    DirichletIntervals,
    predict_frame,
    proportional_odds_test,
    summarize,
)

STUDY = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage.py"))
ORDER = ["low", "mid", "high"]


def simulate(rows, precision, seed=0):
    rng = np.random.default_rng(seed)
    X = STUDY["features"](rng, rows)
    return X, STUDY["dirichlet"](rng, STUDY["mean_shares"](X), precision)


def test_frames_from_every_estimator(estimator):
    X, y = labelled()
    X = pd.DataFrame(X, index=range(140, 100, -1)).add_prefix("x")
    estimator.set_params(classes=ORDER).fit(X, np.take(ORDER, y))
    shares = shares_of(estimator, X)
    expected = {
        "shares": shares,
        "cumulative": shares.cumsum(axis=1),
        "exceedance": 1 - shares.cumsum(axis=1),
        "expected": shares @ [[1], [2], [3]],
    }
    for kind, values in expected.items():
        frame = predict_frame(estimator, X, kind)
        assert_close(frame, values, 1e-12)
        assert frame.index.equals(X.index)
        assert list(frame.columns) == (["expected"] if kind == "expected" else ORDER)
    Y = pd.DataFrame(shares * problem()[1], X.index, ORDER)
    Y = Y.div(Y.sum(axis=1), axis=0)
    for intervals in (DirichletIntervals, ConformalBands):
        lower, upper = intervals(estimator, X, Y).interval(X)
        assert lower.index.equals(X.index)
        assert list(upper.columns) == ORDER
        assert (lower.to_numpy() <= upper.to_numpy()).all()


def test_polars_through_a_search_and_a_pipeline():
    X, Y = problem()
    X, Y = pl.DataFrame(X), pl.DataFrame(Y, ["0", "5", "20"])
    pipeline = make_pipeline(StandardScaler(), "passthrough", ProportionalOdds())
    search = GridSearchCV(pipeline, {"proportionalodds__alpha": [1, 2]}, cv=2).fit(X, Y)
    frame = predict_frame(search, X)
    assert frame.schema == Y.schema
    assert_close(frame.to_numpy(), search.predict(X), 0)
    for scores, used in ((None, [0, 5, 20]), ([-1, 0, 1], [-1, 0, 1])):
        found = predict_frame(search, X, "expected", scores=scores)["expected"].to_numpy()
        assert_close(found, search.predict(X) @ used)


def test_exceedance_keeps_a_small_tail():
    model = ProportionalOdds().fit(*problem(features=1))
    far = [[-60 / model.coef_[0]]]
    found = predict_frame(model, far, "exceedance").to_numpy()[0]
    assert_allclose(found, [*stats.logistic.sf(model.thresholds_ + 60), 0], rtol=1e-10)


@pytest.mark.parametrize("precision", [0.5, 10, 1000])
def test_precision_is_recovered_despite_zeros(precision):
    X, Y = simulate(4000, precision)
    Y = Y.round(3)
    assert (Y == 0).any() or precision == 1000
    found = DirichletIntervals(ProportionalOdds().fit(X, Y), X, Y).precision
    assert found == pytest.approx(precision, rel=0.1)


def test_weights_repeat_rows_in_the_precision():
    X, Y = simulate(30, 10)
    model, weights = ProportionalOdds().fit(X, Y), np.arange(30) % 3
    repeated = DirichletIntervals(model, X.repeat(weights, 0), Y.repeat(weights, 0))
    assert_close(DirichletIntervals(model, X, Y, weights).precision, repeated.precision)


@pytest.mark.parametrize("kind", ["shares", "cumulative"])
def test_dirichlet_intervals_cover_new_rows_and_their_own_draws(kind):
    X, Y = simulate(4000, 15)
    intervals = DirichletIntervals(ProportionalOdds().fit(X, Y), X, Y)
    X, Y = simulate(4000, 15, seed=1)
    lower, upper = intervals.interval(X, 0.8, kind)
    for shares in (Y, intervals.sample(X, 2, random_state=0)[1]):
        values = shares if kind == "shares" else shares.cumsum(axis=1)
        assert_close((values < lower).mean(axis=0)[:3], [0.1] * 3, 0.02)
        assert_close((values > upper).mean(axis=0)[:3], [0.1] * 3, 0.02)


def test_shares_rounded_to_zero_are_covered():
    X, Y = simulate(4000, 3)
    Y = Y.round(2)
    lower, upper = DirichletIntervals(ProportionalOdds().fit(X, Y), X, Y).interval(X)
    assert (Y == 0).mean() > 0.1
    assert 0.88 <= ((lower <= Y) & (upper >= Y)).mean() <= 0.95


def test_empty_classes_and_extreme_rows():
    X, Y = simulate(200, 0.3)
    Y = np.insert(Y, 1, 0, axis=1)
    with allowing("empty classes"):
        intervals = DirichletIntervals(ProportionalOdds().fit(X, Y), X, Y)
    X = np.outer([0, 30, -30, 300, -600, 1e4], [1, 0, 0])
    draws = intervals.sample(X, 50, random_state=0)
    assert_valid_shares(draws.reshape(-1, 5))
    assert_close(draws, intervals.sample(X, 50, random_state=0), 0)
    lower, upper = intervals.interval(X)
    assert ((lower >= 0) & (lower <= upper) & (upper <= 1)).all()
    assert not draws[..., 1].any()
    assert not upper[:, 1].any()


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([0.5, 0.8, 0.9]))
def test_conformal_coverage_is_exact_over_exchanges(seed, level):
    # Each of 20 rows takes its turn as the new one, so the count covered is fixed, for any model.
    model, (X, Y) = ProportionalOdds().fit(*problem()), problem(20, seed=seed + 1)
    Y[0] = [0, 1, 0]
    covered = 0
    for row in range(20):
        bands = ConformalBands(model, np.delete(X, row, 0), np.delete(Y, row, 0))
        lower, upper = (band[0] for band in bands.interval(X[[row]], level))
        assert (np.diff([lower, upper], prepend=0) >= 0).all()
        assert lower[-1] == upper[-1] == 1
        covered += ((lower <= Y[row].cumsum()) & (Y[row].cumsum() <= upper))[:-1].all()
    assert covered == round(20 * level)


def test_faults():
    (X, Y), y = problem(), labelled()[1]
    model = ProportionalOdds().fit(X, Y)
    worst = 0.99 * np.eye(3)[model.predict(X).argmin(axis=1)] + 0.01 / 3
    for message, call in {
        "at least 99 calibration rows": lambda: ConformalBands(model, X, Y).interval(X, 0.99),
        "level must be": lambda: DirichletIntervals(model, X, Y).interval(X, 90),
        "one label a row": lambda: DirichletIntervals(model, X, y),
        "any Dirichlet distribution": lambda: DirichletIntervals(model, X, worst),
        "Y has 39": lambda: ConformalBands(model, X, Y[1:]),
        "kind must be": lambda: predict_frame(model, X, "proba"),
        "finite number for each": lambda: predict_frame(model, X, "expected", scores=[1, 2]),
        "no effect": lambda: predict_frame(model, X, scores=[1, 2, 3]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="a share for each class"):
        predict_frame(LogisticRegression().fit(X, y), X)


def test_robust_intervals_and_test_keep_their_level():
    covered, rejected = [], []
    for seed in range(200):
        X, Y = simulate(500, 20, seed)
        fit = ProportionalOdds().fit(X, Y), X, Y
        lower, upper = summarize(*fit).coef_interval.T
        covered.append((lower <= STUDY["COEF"]) & (upper >= STUDY["COEF"]))
        rejected.append(proportional_odds_test(*fit).p_value < 0.05)
    assert 0.93 <= np.mean(covered) <= 0.97
    assert 0.03 <= np.mean(rejected) <= 0.07


@pytest.mark.parametrize("kind", ["shares, s = 20", "labels", "clusters"])
def test_unequal_slopes_are_found(kind):
    X, Y, _, clusters = STUDY["draw"](np.random.default_rng(0), kind, rows=3000, tilt=0.8)
    test = proportional_odds_test(ProportionalOdds().fit(X, Y), X, Y, clusters=clusters)
    assert max(test.p_value[2], test.overall_p_value) < 1e-3
    assert test.p_value.argmin() == 2
