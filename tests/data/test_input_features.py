"""What features get, in every container and on every scale."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from support import (
    ESTIMATORS,
    allowing,
    assert_close,
    assert_valid_shares,
    having,
    labelled,
    make,
    one_warning,
    problem,
    shares_of,
)

from popm import FrameEncoder, ProportionalOdds

# Whole numbers, so that every type and every offset below holds them exactly.
X, RANKS = labelled(30)
X = np.rint(20 * X)
COUNTS = np.rint(30 * problem(30)[1])
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def in_pandas(array):
    return pd.DataFrame(array) if array.ndim == 2 else pd.Series(array)


def in_polars(array):
    return pl.DataFrame(array, orient="row") if array.ndim == 2 else pl.Series(array)


CONTAINERS = {
    "list": np.ndarray.tolist,
    "int16": lambda array: array.astype(np.int16),
    "float16": lambda array: array.astype(np.float16),
    "float32": lambda array: array.astype(np.float32),
    "object": lambda array: array.astype(object),
    "big-endian": lambda array: array.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "every other row": lambda array: np.repeat(array, 2, axis=0)[::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "masked": np.ma.MaskedArray,
    "pandas": in_pandas,
    "nullable": lambda array: in_pandas(array).astype("Int64"),
    "arrow": lambda array: in_pandas(array).astype("float64[pyarrow]"),
    "polars": in_polars,
}


@pytest.mark.parametrize("name", ["ProportionalOdds", "landmarks", "OrdinalClassifier"])
def test_every_container_gives_the_same_result(name):
    model, weights = make(name), np.arange(30.0) % 3 + 1
    target = RANKS if is_classifier(model) else COUNTS
    expected = shares_of(model.fit(X, target, weights), X)
    for kind, wrap in CONTAINERS.items():
        model.fit(wrap(X), wrap(target), wrap(weights))
        assert abs(shares_of(model, wrap(X)) - expected).max() < 1e-6, kind


def test_callers_arrays_are_neither_changed_nor_kept(estimator):
    inputs = [X, RANKS.astype(np.int32) if is_classifier(estimator) else COUNTS, np.arange(1.0, 31)]
    given = [array.copy() for array in inputs]
    expected = shares_of(estimator.fit(*given), given[0])
    estimator.score(*given)
    for array, original in zip(given, inputs, strict=True):
        assert_close(array, original, 0)
        array[:] = 1
    assert_close(shares_of(estimator, X), expected, 0)


def test_constant_collinear_and_duplicate_data_fit(estimator):
    awkward = np.tile(np.column_stack([X, np.full(30, 0.1), X[:, 0] - X[:, 1]]), (2, 1))
    with allowing("not unique"):
        assert_valid_shares(shares_of(estimator.fit(awkward, np.tile(RANKS, 2)), awkward))


def test_more_features_than_rows_fit(membership):
    wide, shares = problem(12, features=30)
    with allowing("not unique"):
        assert_valid_shares(membership.fit(wide, shares).predict(wide))


def test_features_that_are_all_constant_give_the_mean_shares(membership):
    with allowing("not unique"):
        shares = membership.fit(np.full((30, 2), 0.1), RANKS).predict([[0.1, 0.1]])
    assert_valid_shares(shares)
    if hasattr(membership, "link"):
        assert_close(shares, np.full((1, 3), 1 / 3))


# These encode text and gaps, and find columns by name.
RAW = "AutoMembership", "BoostedOdds"
strict = pytest.mark.parametrize("name", [name for name in ESTIMATORS if name not in RAW])


@strict
def test_bad_features_are_refused_in_fit_and_predict(name):
    estimator = make(name).fit(X, RANKS)
    for value, kind in [(np.nan, "NaN"), (np.inf, "an infinite value")]:
        bad = X.copy()
        bad[8, 2] = bad[20, 0] = value
        with pytest.raises(ValueError, match=f"X has {kind} in row 8, column 2; drop"):
            estimator.fit(bad, RANKS)
        with pytest.raises(ValueError, match=f"X has {kind} in row 8, column 2; drop"):
            estimator.predict(bad)
    with pytest.raises(ValueError, match=r"X has 2 features, but .* is expecting 3"):
        estimator.predict(X[:, :2])
    with pytest.raises(ValueError, match=r"X must be a 2-D table.*reshape"):
        estimator.predict(X[0])


HOLE = (np.arange(30)[:, None] == 8) & (np.arange(3) == 1)


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (FRAME.mask(HOLE), "'b'"),
        (FRAME.astype("Int64").mask(HOLE), "'b'"),
        (pl.from_pandas(FRAME.astype("Int64").mask(HOLE)), "'b'"),
        (np.ma.MaskedArray(X, HOLE), "1"),
        (np.where(HOLE, None, X).tolist(), "1"),
        (sparse.csc_array(np.where(HOLE, np.nan, X)), "1"),
    ],
)
def test_every_kind_of_missing_value_is_found(table, column):
    with pytest.raises(ValueError, match=f"X has NaN in row 8, column {column};"):
        ProportionalOdds().fit(table, RANKS)


@pytest.mark.parametrize(
    "table",
    [
        FRAME.assign(b="red"),
        FRAME.assign(b=pd.Categorical(RANKS)),
        FRAME.assign(b=pd.Timestamp("2020-01-01")),
        pl.DataFrame({"a": X[:, 0], "b": ["red"] * 30}),
        pl.DataFrame({"a": X[:, 0], "b": pl.Series(["red"] * 30, dtype=pl.Categorical)}),
    ],
    ids=["text", "category", "date", "polars text", "polars category"],
)
@strict
def test_columns_that_are_not_numbers_are_named(name, table):
    with pytest.raises((TypeError, ValueError), match=r"X column 'b' .*FrameEncoder"):
        make(name).fit(table, RANKS)


@strict
def test_feature_names_must_match_at_predict(name):
    estimator = make(name).fit(FRAME, RANKS)
    assert list(estimator.feature_names_in_) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="must be in the same order"):
        estimator.predict(FRAME[["b", "a", "c"]])
    with pytest.raises(ValueError, match="unseen at fit time:\n- d"):
        estimator.predict(FRAME.rename(columns={"c": "d"}))
    with one_warning("does not have valid feature names"):
        estimator.predict(X)
    assert not hasattr(estimator.fit(X, RANKS), "feature_names_in_")


def test_rows_in_another_order_are_refused(estimator):
    with pytest.raises(ValueError, match=r"index labels on different rows.*Y.loc\[X.index\]"):
        estimator.fit(FRAME, pd.Series(RANKS, index=FRAME.index[::-1]))


def test_indexes_that_lost_different_rows_are_refused_and_fresh_ones_are_not():
    rows = np.arange(len(RANKS) + 1)
    days = pd.date_range("2020", periods=len(rows))
    for ours, theirs in ((np.delete(rows, 3), np.delete(rows, 9)), (days[1:], days[:-1])):
        with pytest.raises(ValueError, match="index labels on different rows"):
            ProportionalOdds().fit(FRAME.set_axis(ours), pd.Series(RANKS, theirs))
    fresh = FRAME.reset_index(drop=True), pd.Series(RANKS, np.delete(rows, 9))
    assert_close(ProportionalOdds().fit(*fresh).coef_, ProportionalOdds().fit(FRAME, RANKS).coef_)


def test_predict_needs_a_fit(estimator):
    with pytest.raises(NotFittedError):
        estimator.predict(X)


def test_no_rows_give_no_predictions(membership):
    assert membership.fit(X, RANKS).predict(X[:0]).shape == (0, 3)


BAD_SETTINGS = {
    "alpha": [-1, np.nan, np.inf, "1", None],
    "gamma": [0, "scale"],
    "kernel": ["gaussian", None],
    "degree": [0, 2.5],
    "link": ["logistic"],
    "n_components": [0, 0.5, "all"],
    "memory_budget_mb": [-1],
    "max_iter": [0, 10.0],
    "n_threads": [0, -1, True],
    "random_state": ["seed"],
    "standardize": ["yes"],
    "tol": [0],
}


@pytest.mark.parametrize(
    ("name", "setting"), [(name, setting) for setting in BAD_SETTINGS for name in having(setting)]
)
def test_bad_settings_are_named(name, setting):
    for value in BAD_SETTINGS[setting]:
        with pytest.raises(ValueError, match=f"{setting} must be"):
            make(name, **{setting: value}).fit(X, RANKS)


def test_indexes_of_different_depths_are_matched_by_position():
    flat = pd.DataFrame({"x": [0.0, 1, 2, 3]})
    deep = pd.Series([1, 2, 1, 2], pd.MultiIndex.from_product([["a", "b"], [1, 2]]))
    expected = ProportionalOdds().fit(flat.to_numpy(), deep.to_numpy()).coef_
    assert ProportionalOdds().fit(flat, deep).coef_ == expected
    assert ProportionalOdds().fit(flat.set_axis(deep.index), deep.set_axis(flat.index)).coef_


def test_the_remedies_for_gaps_work():
    gappy, y = np.array([[0.0], [np.nan], [2], [3], [1]]), [1, 2, 1, 2, 2]
    for table, name, step in (
        (gappy, "FrameEncoder", FrameEncoder()),
        (sparse.csr_array(gappy), "SimpleImputer", SimpleImputer()),
    ):
        with pytest.raises(ValueError, match=name):
            ProportionalOdds().fit(table, y)
        assert make_pipeline(step, ProportionalOdds(alpha=1)).fit(table, y)[-1].converged_
