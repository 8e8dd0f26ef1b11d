"""Formulas, and the tables that they read."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from formula_support import STRAWBERRY, assert_same_fit, simulated
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import assert_close, peak_bytes

import popm
from popm import clm

TABLE = simulated()
WORDS = ["poor", "fair", "good", "best"]
WORDED = TABLE.assign(y=pd.Categorical.from_codes(TABLE.y - 1, WORDS, ordered=True))


@pytest.fixture(scope="module")
def plain():
    return clm("y ~ x * g", TABLE)


@pytest.mark.parametrize(
    "table",
    [
        WORDED,
        WORDED.convert_dtypes(),
        TABLE.convert_dtypes(dtype_backend="pyarrow"),
        TABLE.astype({"g": object, "x": object, "y": np.int8}).set_index(["z", "k"]),
        TABLE.assign(g=pd.Categorical(TABLE.g, ["unused", "a", "b", "c"])),
        TABLE.to_dict("list"),
        pa.Table.from_pandas(WORDED).to_pandas(types_mapper=pd.ArrowDtype),
        pl.from_pandas(TABLE),
        pl.from_pandas(WORDED).cast({"y": pl.Enum(WORDS), "g": pl.Categorical}),
        pa.Table.from_pandas(TABLE),
        pa.Table.from_pandas(WORDED),
        pa.Table.from_pandas(TABLE.assign(y=pd.Categorical(TABLE.y * 2.5))),
        pa.Table.from_pandas(TABLE.assign(y=pd.Categorical(5 - TABLE.y, [4, 3, 2, 1], True))),
    ],
)
@pytest.mark.filterwarnings("ignore:the categories of:popm.DataWarning")
def test_every_kind_of_table_gives_the_same_fit(table, plain):
    fit = clm("y ~ x * g", table)
    assert_same_fit(fit, plain)
    assert fit.coef.index.tolist() == ["x", "g[T.b]", "g[T.c]", "x:g[T.b]", "x:g[T.c]"]
    assert_close(fit.predict(table), plain.predict())


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("I(k^2) + I(x**2)", lambda t: [t.k**2, t.x**2]),
        ("(x + z)^2", lambda t: [t.x, t.z, t.x * t.z]),
        ("log(z) + sqrt(z) + center(x)", lambda t: [np.log(t.z), t.z**0.5, t.x]),
        ("scale(z)", lambda t: [t.z / t.z.std()]),
        ("C(k)", lambda t: [t.k == 2, t.k == 3]),
        ("0 + g", lambda t: [t.g == "b", t.g == "c"]),
        ("C(g, contr.treatment('b'))", lambda t: [t.g == "a", t.g == "c"]),
        ("C(g, contr.sum)", lambda t: [1 * (t.g == level) - (t.g == "c") for level in "ab"]),
        ("x:g", lambda t: [t.x * (t.g == level) for level in "abc"]),
        ("pd.cut(z, [0, 2, 9])", lambda t: [t.z > 2]),
        ("np.where(x > 0, 'hi', 'lo')", lambda t: [t.x <= 0]),
        (". - g - k", lambda t: [t.x, t.z]),
    ],
)
def test_terms_make_the_columns_that_they_say(terms, columns):
    fit, X = clm(f"y ~ {terms}", TABLE), np.column_stack(columns(TABLE)).astype(float)
    by_hand = popm.ProportionalOdds().fit(X, TABLE.y)
    assert_close(fit.coef, by_hand.coef_, 1e-5)
    # A few rows lack levels and have another mean, so this needs what the fit remembers.
    restored = pickle.loads(pickle.dumps(fit))
    assert_close(restored.predict(TABLE[:2]), by_hand.predict(X[:2]), 1e-5)


NAMES = st.text(st.characters(exclude_characters="`", exclude_categories=["Cs"]), min_size=1)


@settings(max_examples=8)
@given(
    st.lists(NAMES.filter(str.strip), min_size=6, max_size=6, unique_by=lambda n: n.strip().lower())
)
@example(["my rating", 'it\'s "x"', "a:b ~ c + d", "{x}", "__b", "<b>"])
@example(["class", "log", "C", "1", "_q41q_", "Intercept"])
@example(["np", "1/0", "x^2 | y", "1/0", "%s", "\\"])
def test_any_text_can_name_a_column_or_a_level(names):
    y, z, g, *levels = names
    words = pd.Categorical(TABLE.g).rename_categories(levels)
    fit = clm(f"`{y}` ~ log(`{z}`) * C(`{g}`)", pd.DataFrame({y: TABLE.y, z: TABLE.z, g: words}))
    assert_same_fit(fit, clm("y ~ log(z) * g", TABLE))
    assert fit.coef.index[0] == f"log({z})"
    assert fit.marginal_means(g).index.tolist() == levels


def test_a_column_may_share_a_functions_name():
    table = TABLE.rename(columns={"k": "C", "z": "scale"})
    fit = clm("y ~ C(C) + scale(scale, center=True)", table)
    assert_same_fit(fit, clm("y ~ C(k) + scale(z)", TABLE))


def test_names_and_levels_are_never_run_and_stay_text(capsys):
    code = "print('<i>ran</i>')"
    table = TABLE[["y", "g"]].replace({"g": {"b": code}}).assign(**{code: TABLE.x})
    fit = clm("y ~ .", table)
    assert code in fit.coef
    assert len(fit.drop1()) == 2
    assert "&lt;i&gt;ran" in fit._repr_html_()
    assert "<i>" not in fit._repr_html_()
    assert not capsys.readouterr().out


def test_aliased_columns_are_dropped_and_named():
    table = TABLE.assign(sum=TABLE.x + TABLE.z, one=3.0, site="here")
    fit = clm("y ~ x + z + sum + one + site + g", table, nominal="~g")
    assert fit.aliased == {"location": ["sum", "one", "g[T.b]", "g[T.c]", "site"]}
    assert_same_fit(fit, clm("y ~ x + z", TABLE, nominal="~g"))
    with pytest.warns(UserWarning, match="1 rows are predicted as NaN"):
        shares = fit.predict(table[:2].assign(sum=[table["sum"][0], 99]))
    assert shares.isna().all(axis=1).tolist() == [False, True]


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 1e12), (1, 2020)])
def test_a_columns_unit_and_origin_change_no_test(unit, origin, plain):
    fit = clm("y ~ x * g", TABLE.assign(x=TABLE.x * unit + origin))
    assert_close(fit.coef["x"] * unit, plain.coef["x"], 1e-5)
    assert_close(fit.drop1(), plain.drop1(), 1e-5)


def test_a_factor_with_many_levels_stays_sparse():
    rows, levels = 60_000, 400
    table = simulated(rows).assign(site=(np.arange(rows) % levels).astype(str))
    table["site"] = "s" + table["site"]
    fits = []
    assert peak_bytes(lambda: fits.append(clm("y ~ x + site", table))) < 8 * rows * levels / 3
    assert fits[0].coef["x"] == pytest.approx(1, abs=0.1)
    assert "6 of 400 rows" in repr(fits[0])
    assert len(fits[0].summary().to_frame()) == levels + 3


def test_sparse_and_dense_columns_give_the_same_fit():
    table = simulated(2000).assign(site=np.arange(2000) % 50)
    dummies = pd.get_dummies(table.site, prefix="s", drop_first=True, dtype=float)
    options = {"scale": "~g", "nominal": "~k", "covariance": "robust"}
    fit = clm("y ~ x + C(site)", table, **options)
    assert not fit._fitted.model.is_dense
    assert_same_fit(fit, clm(f"y ~ x + {' + '.join(dummies)}", table.join(dummies), **options))


CLASSES = ["C1", "C2", "C3"]
TOTALS = STRAWBERRY[CLASSES].sum(axis=1)
SHARES = STRAWBERRY[CLASSES].div(TOTALS, axis=0)


def test_counts_fit_as_their_votes_do():
    fit = clm("C1 + C2 + C3 ~ block", STRAWBERRY, covariance="model")
    long = STRAWBERRY.melt(["block", "plot"], CLASSES, "damage", "plants")
    merged = clm("damage ~ block", long, weights="plants", classes=CLASSES)
    single = clm("damage ~ block", long.loc[long.index.repeat(long.plants)], classes=CLASSES)
    for other in (merged, single):
        assert_same_fit(fit, other)
        assert_close([fit.log_likelihood, fit.bic], [other.log_likelihood, other.bic])
    by_plot = clm("damage ~ block", long, weights="plants", classes=CLASSES, clusters="plot")
    assert_same_fit(clm("C1 + C2 + C3 ~ block", STRAWBERRY), by_plot)
    assert "48 rows of counts, with 473 votes that each count" in repr(fit)


@pytest.mark.parametrize(
    ("columns", "counts", "within"),
    [
        (STRAWBERRY[CLASSES], False, 1e-6),
        (100 * SHARES, None, 1e-6),
        ((100 * SHARES).round().astype(int), None, 0.01),
    ],
)
def test_shares_and_percents_count_each_row_once(columns, counts, within):
    fit = clm("C1 + C2 + C3 ~ block", STRAWBERRY.assign(**columns), counts=counts)
    assert_same_fit(fit, clm("C1 + C2 + C3 ~ block", STRAWBERRY.assign(**SHARES)), within)
    assert "48 rows of shares, each counted once" in repr(fit)


def test_rows_with_gaps_are_dropped_on_request_and_reported():
    table = TABLE.assign(x=TABLE.x.mask(TABLE.index == 3), g=TABLE.g.mask(TABLE.index == 7, " "))
    table = table.set_axis(table.index + 100).assign(unread=np.nan)
    fit = clm("y ~ x * g", table, missing="drop")
    assert_same_fit(fit, clm("y ~ x * g", TABLE.drop([3, 7])))
    assert fit.dropped.tolist() == [103, 107]
    assert "2 rows, [103, 107]; 1 in 'x', 1 in 'g'" in repr(fit)
    assert fit.residuals().index.equals(table.index.drop([103, 107]))


def test_the_table_is_left_alone_and_not_kept():
    table = TABLE.copy()
    fit = clm("y ~ x * g", table)
    pd.testing.assert_frame_equal(table, TABLE)
    before = fit.drop1()
    table.loc[:, "x"] = 0.0
    pd.testing.assert_frame_equal(fit.drop1(), before)
