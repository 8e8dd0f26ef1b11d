"""`clm` on columns as people keep them: the clean table's fit, or a refusal with its cause."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_close

from popm import clm


def people(rows=240):
    rng = np.random.default_rng(0)
    age, arm, rater = rng.integers([[18], [0], [0]], [[80], [3], [12]], (3, rows))
    latent = (age - 50) / 20 + arm / 2 + rng.normal(size=12)[rater] + rng.logistic(size=rows)
    columns = {"age": age, "arm": np.take(["High", "Low", "None"], arm), "smokes": age % 3 == 0}
    day = pd.Timestamp("2021") + pd.to_timedelta(5 * age, "D")
    y = np.digitize(latent, [-1, 0, 1])
    return pd.DataFrame(columns).assign(rater=[f"R{at}" for at in rater], day=day, y=y)


TABLE = people()
THIRD = TABLE.index % 3 == 0


@pytest.mark.parametrize(
    ("terms", "column", "spelled"),
    [
        ("age", "age", TABLE.age.map("€{}".format)),
        ("log(age)", "age", TABLE.age.map("{} years".format)),
        ("age", "age", TABLE.age.map("{},0".format)),
        ("smokes", "smokes", TABLE.smokes.astype(str).str.upper()),
        ("I(day.dt.month)", "day", TABLE.day.dt.strftime("%d %b %Y")),
        ("I(day.dt.month)", "day", TABLE.day.dt.strftime("%m/%d/%Y")),
        ("arm", "arm", TABLE.arm.mask(THIRD, " " + TABLE.arm.str.upper())),
        ("arm", "arm", TABLE.arm.mask(THIRD, TABLE.arm + "\xa0").astype("category")),
        ("age + (1 | rater)", "rater", TABLE.rater.mask(THIRD, TABLE.rater.str.lower() + " ")),
    ],
)
def test_another_spelling_gives_the_same_fit_and_predictions(terms, column, spelled):
    table, clean = TABLE.assign(**{column: spelled}), clm(f"y ~ {terms}", TABLE)
    fit = pickle.loads(pickle.dumps(clm(f"y ~ {terms}", table)))
    assert fit.coef.to_dict() == pytest.approx(clean.coef.to_dict())
    for new in (TABLE, table, table[:1], pl.from_pandas(table)):
        assert_close(fit.predict(new), clean.predict()[: len(new)], 1e-7)


def test_no_spelling_or_gap_merges_or_splits_clusters():
    expected = clm("y ~ age", TABLE, clusters="rater").coef_se
    long = (10**17 + TABLE.rater.str[1:].astype(int)).astype("Int64")
    for rater in (TABLE.rater.mask(THIRD, TABLE.rater + " "), long):
        table = TABLE.assign(rater=rater).reindex([*TABLE.index, -1]).fillna({"y": 1, "age": 30})
        assert_close(clm("y ~ age", table, clusters="rater", missing="drop").coef_se, expected)
    with pytest.raises(ValueError, match="'rater' holds numbers too long"):
        clm("y ~ age", TABLE.assign(rater=long.astype(float)), clusters="rater")


def test_groups_are_known_in_another_type():
    table = TABLE.assign(rater=TABLE.rater.str[1:].map("2021-03-1{[0]}".format))
    fit = clm("y ~ age + (1 | rater)", table)
    assert_close(fit.predict(table.assign(rater=pd.to_datetime(table.rater))), fit.predict())


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (TABLE.age.astype(str), r"whole numbers as text.*to_numeric.*C\(v\)"),
        (TABLE.age.astype(str).mask(TABLE.index == 7, "old"), "'old' in row 7"),
        (TABLE.age.astype(object).mask(TABLE.age > 70, "over 70").astype("category"), "over 70"),
        (TABLE.day.astype(str), "dates"),
        (TABLE.arm.str[0].mask(THIRD, "h"), "differ in case"),
    ],
)
def test_an_unclear_column_is_refused(column, message):
    table = TABLE.assign(v=column)
    with pytest.raises((ValueError, TypeError), match=message):
        clm("y ~ v", table)


def test_marked_text_stays_levels():
    digits, letters = (TABLE.age // 30).astype(str), TABLE.arm.map({"High": "a", "Low": "A"})
    table = TABLE.assign(digits=digits, letters=letters.fillna("b"), dose=digits + " mg")
    for terms in ("C(digits)", "C(letters)", "dose"):
        assert len(clm(f"y ~ {terms}", table).coef) == 2
    assert_close(clm("y ~ I(digits == '1')", table).coef, clm("y ~ I(age // 30 == 1)", table).coef)


def test_new_rows_keep_the_fitted_order_and_zone():
    arm = pd.Categorical(TABLE.arm, ["None", "Low", "High"], ordered=True)
    day = (TABLE.day + pd.to_timedelta(TABLE.age, "h")).dt.tz_localize("Asia/Tokyo")
    fit = clm("y ~ I(arm >= 'Low') + I(day.dt.hour)", TABLE.assign(arm=arm, day=day))
    for days in (day.dt.tz_convert("UTC"), day.map(pd.Timestamp.isoformat)):
        assert_close(fit.predict(TABLE.assign(day=days)), fit.predict())


def test_blank_rows_are_no_rows():
    table = TABLE.reindex([*range(100), -1, *range(100, 240), -2])
    expected = clm("y ~ age + smokes", TABLE).coef.to_dict()
    for each in (table, pa.Table.from_pandas(table, preserve_index=False)):
        assert clm("y ~ age + smokes", each).coef.to_dict() == pytest.approx(expected)
    with pytest.raises(ValueError, match="gaps"):
        clm("y ~ age + smokes", table.fillna({"arm": "Low"}))


@pytest.mark.parametrize("kind", ["shares", "expected", "class"])
def test_rows_with_gaps_predict_as_nan_after_dropping_them(kind):
    table = TABLE.assign(age=TABLE.age.mask(THIRD), smokes=TABLE.smokes.mask(TABLE.index == 1))
    fit = clm("y ~ age + smokes + arm", table, missing="drop")
    found, expected = fit.predict(table, kind), fit.predict(kind=kind).reindex(table.index)
    np.testing.assert_allclose(found, expected)
    assert fit.predict({"age": None, "smokes": True, "arm": "Low"}, kind).isna().all(axis=None)


@settings(max_examples=6)
@given(
    st.sampled_from([pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]),
    st.sampled_from(["int8", "Int64", "float32", "int32[pyarrow]", object]),
    st.sampled_from(["string", "category", object]),
    st.permutations(range(60)),
)
def test_library_dtype_and_row_order_change_nothing(library, number, text, order):
    clean = clm("y ~ I(age**2) + arm + smokes", TABLE[:60])
    table = library(TABLE.iloc[order].astype({"age": number, "arm": text}).reset_index(drop=True))
    fit = clm("y ~ I(age**2) + arm + smokes", table)
    assert fit.coef.to_dict() == pytest.approx(clean.coef.to_dict(), rel=1e-5)
    assert_close(fit.predict(table[:1]), clean.predict().iloc[order[:1]], 1e-6)
