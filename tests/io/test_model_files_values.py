"""Classes and parameters that JSON has no type for."""

import enum
import inspect
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_files import assert_same, through_file
from sklearn import model_selection as sk
from sklearn.base import clone
from support import assert_close, make, one_warning, problem

import popm
from popm._io.values import SPLITTERS
from popm.baselines import MeanMembership

X, Y = problem(12, 2, 3)
RANKS = np.arange(12) % 3
DAYS = pd.date_range("2024-03-30", periods=3)
PARIS = ZoneInfo("Europe/Paris")


@pytest.fixture(scope="module")
def tuned():
    return make("KernelProportionalOddsCV").fit(X, Y)


def with_setting(model, **values):
    copy = clone(model).set_params(**values)
    vars(copy).update({name: value for name, value in vars(model).items() if name not in values})
    return copy


@pytest.mark.parametrize(
    "classes",
    [
        [0.5, 1.0, np.inf],
        [1, 2**63 + 1, 2**80],
        ["a", 1, 2.5],
        np.array(["lo", "mid", "h\u00f4t"]),
        np.array([3, 2, 1], dtype=np.uint8),
        range(5, 2, -1),
        (b"a", b"\xff", b""),
        [Decimal("0.10"), Decimal("1e30"), Fraction(1, 3)],
        [date(2024, 1, 1), time(1, 2, 3, 4), timedelta(-1, 2, 3)],
        [
            datetime(2024, 1, 1),
            datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=PARIS),
            datetime(2024, 1, 1, tzinfo=timezone(timedelta(minutes=-210))),
        ],
        DAYS.to_numpy().astype("datetime64[D]"),
        DAYS,
        DAYS.tz_localize(PARIS),
        DAYS - DAYS[0],
        DAYS.to_period("D"),
        pd.Index(["x", "y", "z"], name="grade"),
        pd.Index(["x", 1, "z"]),
        pd.Index(np.arange(3, dtype=np.int32)),
        pd.interval_range(0, 3),
        pd.IntervalIndex.from_breaks([-np.inf, 0, 1.5, np.inf], closed="left"),
        pd.interval_range(DAYS[0], periods=3),
    ],
    ids=lambda classes: f"{type(classes).__name__}-{type(classes[1]).__name__}",
)
def test_classes_keep_their_types(classes, tmp_path):
    model = MeanMembership(classes=classes).fit(X, Y)
    assert_same(through_file(model, tmp_path), model)


@pytest.mark.parametrize(
    "y",
    [RANKS > 0, RANKS.astype(np.float32) / 2, pd.cut(X[:, 0], 3), pd.Series(pd.qcut(X[:, 0], 3))],
    ids=["bool", "float32", "cut", "qcut"],
)
def test_classes_found_in_labels_keep_their_types(y, tmp_path):
    model = popm.OrdinalClassifier().fit(X, y)
    loaded = through_file(model, tmp_path)
    assert_same(loaded, model)
    assert loaded.score(X, y) == model.score(X, y)


def test_classes_found_in_columns_keep_their_types(tmp_path):
    columns = pd.MultiIndex.from_product([["votes"], [1, 2, 3]])
    model = MeanMembership().fit(X, pd.DataFrame(Y, columns=columns))
    assert_same(through_file(model, tmp_path), model)


def test_classes_of_the_users_own_type_are_refused(tmp_path):
    model = MeanMembership(classes=list(enum.Enum("Grade", "A B C"))).fit(X, Y)
    with pytest.raises(TypeError, match="classes of type Grade; name the classes by"):
        popm.save(model, tmp_path / "model.popm")


@pytest.mark.parametrize(
    "classes",
    [pd.Series(list("abc")), pd.Categorical(list("abc")), pl.Series(list("abc"))],
    ids=type,
)
def test_other_collections_become_lists_with_a_warning(classes, tmp_path):
    with one_warning("classes is saved as a list"):
        popm.save(MeanMembership(classes=classes).fit(X, Y), tmp_path / "model")
    assert popm.load(tmp_path / "model").classes == ["a", "b", "c"]


@pytest.mark.parametrize(
    "values",
    [
        {"tol": np.float32(1e-3), "max_iter": np.int16(9), "verbose": np.False_},
        {"kernel": np.str_("rbf"), "random_state": 2**100, "coef0": Fraction(1, 2)},
        {"alphas": np.logspace(-1, 1, 6)[::2], "gammas": (1, np.float64(2))},
        {"cv": list(sk.KFold(3).split(X))},
        {"cv": [([0, 1], range(2, 5)), (RANKS > 0, RANKS == 0)]},
        {"cv": sk.KFold(3, shuffle=True, random_state=np.random.RandomState(1))},
        {"cv": sk.RepeatedStratifiedKFold(n_splits=2, n_repeats=3, random_state=4)},
        {"cv": sk.GroupShuffleSplit(2, test_size=0.3)},
        {"cv": sk.TimeSeriesSplit(2, gap=1)},
    ],
    ids=lambda values: "-".join(type(value).__name__ for value in values.values()),
)
def test_parameters_keep_their_types(tuned, values, tmp_path):
    model = with_setting(tuned, **values)
    assert_same(through_file(model, tmp_path), model)


@pytest.mark.parametrize("name", SPLITTERS)
def test_each_splitter_comes_back_with_all_its_arguments(tuned, name, tmp_path):
    kind, names = SPLITTERS[name], inspect.signature(SPLITTERS[name]).parameters
    required = {"p": 2, "n_groups": 2, "test_fold": RANKS}
    model = with_setting(tuned, cv=kind(**{n: required[n] for n in names if n in required}))
    assert_same(through_file(model, tmp_path), model)


@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
@pytest.mark.parametrize("kind", [np.random.Generator, np.random.RandomState])
def test_a_generator_goes_on_where_it_stopped(tuned, kind, bits, tmp_path):
    generator = kind(getattr(np.random, bits)(1))
    generator.normal()
    loaded = through_file(with_setting(tuned, random_state=generator), tmp_path)
    assert_same(loaded.random_state.normal(size=5), generator.normal(size=5))


class Folds(sk.KFold):
    pass


def endless():
    values = []
    values.append(values)
    return values


@pytest.mark.parametrize(
    "build",
    [lambda: Folds(2), lambda: sk.KFold(2).split(X), endless, lambda: ["x" * 2**22]],
    ids=["subclass", "iterator", "endless", "large"],
)
def test_a_setting_that_cannot_be_kept_warns_and_stops_only_a_new_fit(tuned, build, tmp_path):
    with one_warning(r"cv is not saved.*set_params\(cv="):
        popm.save(with_setting(tuned, cv=build()), tmp_path / "model")
    loaded = popm.load(tmp_path / "model")
    assert_same(loaded.predict(X), tuned.predict(X))
    assert_same(through_file(loaded, tmp_path), loaded)
    with pytest.raises(ValueError, match="not saved in the model file"):
        clone(loaded).fit(X, Y)
    assert_close(loaded.set_params(cv=None).fit(X, Y).predict(X), tuned.predict(X))


def test_any_nest_of_plain_values_comes_back(tmp_path):
    model = MeanMembership().fit(X, Y)
    text = st.text('"\\[]{}a\n\u00e9\x00')
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | text | st.binary()
    nests = st.recursive(leaves, lambda inner: st.lists(inner) | st.tuples(inner), max_leaves=6)

    @settings(max_examples=30)
    @given(nests)
    def check(value):
        assert_same(through_file(model.set_params(classes=value), tmp_path).classes, value)

    check()
