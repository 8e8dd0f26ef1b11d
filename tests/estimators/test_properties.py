"""What holds for every estimator on any shapes, scales, weights and empty classes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.base import is_classifier
from support import (
    ESTIMATORS,
    KERNELS,
    LINKS,
    allowing,
    assert_close,
    assert_valid_shares,
    labelled,
    make,
    problem,
    shares_of,
)

from popm import KernelProportionalOdds, ProportionalOdds

EXPECTED_WARNINGS = "empty classes|not unique|separation"


@st.composite
def tables(draw, labels=None, extreme=True):
    """X, Y, weights, the number of classes, and the ranks of those that are not empty."""
    rows, features = draw(st.integers(2, 30)), draw(st.integers(1, 5))
    classes = draw(st.integers(2, 6))
    used = sorted(draw(st.sets(st.integers(0, classes - 1), min_size=2, max_size=rows)))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    X, shares = problem(rows, features, len(used), rng.integers(1000))
    if draw(st.booleans()):
        X = np.rint(X)  # ties, duplicate rows and constant features
    weights = rng.integers(0, 4, rows).astype(float)
    weights[: len(used)] += 1
    if extreme:
        X = (X + draw(st.sampled_from([0, 1e6]))) * 10.0 ** rng.integers(-9, 13, features)
        weights *= draw(st.sampled_from([1e-6, 1, 1e3]))
    if labels or draw(st.booleans()):
        Y = np.array(used)[shares.argmax(axis=1)]
        Y[: len(used)] = used
    else:
        Y = np.zeros((rows, classes))
        Y[:, used] = shares
    return X, Y, weights, classes, used


@pytest.mark.parametrize("name", ESTIMATORS)
def test_predictions_are_valid_and_survive_pickling(name):
    model = make(name)

    @settings(max_examples=8 if name == "AutoMembership" else 25)
    @given(tables(labels=is_classifier(model)))
    def check(table):
        X, Y, weights, classes, used = table
        with allowing(EXPECTED_WARNINGS):
            model.set_params(classes=list(range(classes))).fit(X, Y, weights)
        rows = np.vstack([X, -1e3 * X])
        shares = shares_of(model, rows)
        assert shares.shape == (len(rows), classes)
        assert_valid_shares(shares)
        assert not np.delete(shares, used, axis=1).any()
        assert_close(shares_of(pickle.loads(pickle.dumps(model)), rows), shares, 0)
        assert_close(shares_of(model, rows[1:2]), shares[1:2], 1e-8)
        if not is_classifier(model):
            assert_close(model.predict_cumulative(rows), shares.cumsum(axis=1), 1e-12)
            assert set(model.predict_class(rows)) <= set(used)
            assert 1 - classes <= model.score(X, Y, weights) <= 0

    check()


FORMS = [
    lambda X: X.astype(np.float32),
    lambda X: np.asfortranarray(X, np.int16),
    lambda X: pd.DataFrame(X, columns=list("abc")).astype({"a": "Int64", "b": "float32[pyarrow]"}),
    lambda X: pl.DataFrame(X, list("abc"), orient="row"),
    lambda X: pa.table(dict(zip("abc", X.T, strict=True))),
]


@pytest.mark.parametrize("name", ESTIMATORS)
@settings(max_examples=2, phases=[Phase.generate])
@given(st.integers(0, 2**32))
def test_a_fit_ignores_row_order_dtype_library_and_units(name, seed):
    rng, model = np.random.default_rng(seed), make(name)
    X, labels = labelled(40, seed=seed)
    X, weights = np.rint(500 * X), rng.integers(1, 4, 40)  # every type holds these exactly
    Y = labels if is_classifier(model) or rng.random() < 0.5 else problem(40, seed=seed)[1]
    expected = shares_of(model.fit(X, Y, weights), X)
    alone = [shares_of(model, X[[row]])[0] for row in range(0, 40, 8)]
    assert_close(alone, expected[::8], 1e-8)

    form = FORMS[rng.integers(len(FORMS))]
    assert_close(shares_of(model.fit(form(X), Y, weights), form(X)), expected)
    moved = (X + rng.choice([0, 1e7], 3)) * 10.0 ** rng.integers(-9, 13, 3)
    assert_close(shares_of(model.fit(moved, Y, weights), moved), expected, 1e-5)
    if name != "landmarks":  # which are drawn by position
        rows = rng.permutation(40)
        assert_close(shares_of(model.fit(X[rows], Y[rows], weights[rows]), X), expected, 1e-5)


# Those with one optimum, and no folds or draws that depend on the rows' order.
CONVEX = [
    name
    for name, model in ESTIMATORS.items()
    if name != "landmarks" and ("alpha" in model.get_params() or name == "MeanMembership")
]


def convex(name, classes):
    model = make(name, classes=list(range(classes)))
    chosen = {"alpha": 0.5, "loss": "log", "metric": "isotropic"}
    return model.set_params(**{key: chosen[key] for key in chosen if key in model.get_params()})


@pytest.mark.parametrize("name", CONVEX)
@settings(max_examples=25)
@given(tables(extreme=False), st.randoms(use_true_random=False))
def test_weights_equal_repeats_in_any_order_and_units(name, table, random):
    X, Y, weights, classes, _ = table
    rows = np.repeat(np.arange(len(X)), weights.astype(int)).tolist()
    random.shuffle(rows)
    moved = -1e4 * X[:, ::-1] + 7
    with allowing("empty classes"):
        expected = convex(name, classes).fit(X, Y, weights).predict(X)
        assert_close(convex(name, classes).fit(moved[rows], Y[rows]).predict(moved), expected, 2e-6)


@pytest.mark.parametrize("name", CONVEX)
@settings(max_examples=15)
@given(tables(extreme=False))
def test_reversing_the_classes_reverses_the_shares(name, table):
    X, Y, weights, classes, _ = table
    mirrored = classes - 1 - Y if Y.ndim == 1 else Y[:, ::-1]
    with allowing("empty classes"):
        expected = convex(name, classes).fit(X, Y, weights).predict(X)[:, ::-1]
        assert_close(convex(name, classes).fit(X, mirrored, weights).predict(X), expected, 2e-6)


@settings(max_examples=100)
@given(tables(), st.sampled_from(LINKS), st.sampled_from([None, *KERNELS]))
def test_one_latent_score_orders_all_predictions(table, link, kernel):
    X, Y, weights, classes, _ = table
    model = KernelProportionalOdds(kernel=kernel) if kernel else ProportionalOdds()
    with allowing(EXPECTED_WARNINGS):
        model.set_params(link=link, classes=list(range(classes))).fit(X, Y, weights)
    assert (model.thresholds_[1:] >= model.thresholds_[:-1]).all()
    cumulative = model.predict_cumulative(X)[model.predict_latent(X).argsort()]
    assert (np.diff(cumulative, axis=0) <= 1e-8).all()
