"""What `FrameEncoder` makes of each kind of column, from each library."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from support import assert_close

from popm import FrameEncoder

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]
each_library = pytest.mark.parametrize("library", LIBRARIES)
DAYS = pd.date_range("2021-03-05", periods=20)
DAY_NUMBERS = 18_691.0 + np.arange(20)
AMOUNTS = np.arange(20) * 812.25 - 1500


def fitted(column, library=pd.DataFrame, name="c"):
    return FrameEncoder().fit(library({name: column}), np.arange(len(column)) % 2)


def encode(encoder, column, library=pd.DataFrame):
    """The outputs by name."""
    matrix = encoder.transform(library({"c": column}))
    return dict(zip(encoder.get_feature_names_out(), matrix.T.tolist(), strict=True))


def encoded(column, library=pd.DataFrame):
    return encode(fitted(column, library), column, library)


@each_library
@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([1.5, None, 9.0, 2.0], {"c": [1.5, 2, 9, 2], "c:missing": [0, 1, 0, 0]}),
        ([1, None, 9, 2], {"c": [1, 2, 9, 2], "c:missing": [0, 1, 0, 0]}),
        ([Decimal("0.5"), Decimal("1.5")], {"c": [0.5, 1.5]}),
        ([True, False], {"c": [1, 0]}),
        ([True, None, False, True], {"c": [1, 1, 0, 1], "c:missing": [0, 1, 0, 0]}),
        ([1.0, None], {"c:missing": [0, 1]}),
        (["no", "yes", " no"], {"c=yes": [0, 1, 0]}),
        (["b", None, "a"], {"c:missing": [0, 1, 0], "c=a": [0, 0, 1], "c=b": [1, 0, 0]}),
        (["NA", "EU"], {"c=NA": [1, 0]}),
        (["1", "2", "3+"], {"c=1": [1, 0, 0], "c=2": [0, 1, 0], "c=3+": [0, 0, 1]}),
        (["01234", "94110"], {"c=94110": [0, 1]}),
        (["1,2", "1,3"], {"c=1,3": [0, 1]}),
        (["1.5", "n/a", "4"], {"c": [1.5, 1.5, 4], "c:missing": [0, 1, 0]}),
        ([dt.date(1970, 1, 3), dt.date(1969, 12, 31)], {"c": [2, -1]}),
        ([dt.datetime(1970, 1, 1, 6), None], {"c:missing": [0, 1]}),
        ([dt.datetime(1970, 1, 1, 6), dt.datetime(1970, 1, 2)], {"c": [0.25, 1]}),
        ([dt.time(9, 30), dt.time(17)], {"c": [9.5, 17]}),
        ([dt.timedelta(minutes=1), dt.timedelta(hours=1)], {"c": [60, 3600]}),
    ],
)
def test_each_kind_of_column(library, column, expected):
    assert encoded(column, library) == expected


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "int64[pyarrow]", "string", "Sparse[float]"])
def test_pandas_types_with_gaps(dtype):
    column = pd.Series([1, None, 9, 2], dtype=float).astype(dtype)
    assert encoded(column) == {"c": [1, 2, 9, 2], "c:missing": [0, 1, 0, 0]}


SIZES = pd.Categorical(["L", "S", None, "M", "M"], ["S", "M", "L", "XL"], ordered=True)


@pytest.mark.parametrize(
    ("column", "library"),
    [
        (SIZES, pd.DataFrame),
        (pd.arrays.ArrowExtensionArray(pa.array(SIZES)), pd.DataFrame),
        (pl.Series(["L", "S", None, "M", "M"], dtype=pl.Enum(SIZES.categories)), pl.DataFrame),
        (pa.array(SIZES), pa.table),
    ],
)
def test_ordered_categories_keep_their_order(column, library):
    encoder = fitted(column, library)
    assert encode(encoder, column, library) == {"c": [2, 0, 1, 1, 1], "c:missing": [0, 0, 1, 0, 0]}
    assert encode(encoder, ["XL", "S", "XXS"]) == {"c": [3, 0, 1], "c:missing": [0, 0, 1]}


@pytest.mark.parametrize(
    ("column", "library"),
    [
        (pd.Categorical(["b", None, "a"], ["z", "b", "a"]), pd.DataFrame),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), pl.DataFrame),
        (pa.array(["b", None, "a"]).dictionary_encode(), pa.table),
    ],
)
def test_unordered_categories_are_read_as_their_text_is(column, library):
    assert encoded(column, library) == encoded(["b", None, "a"])


@pytest.mark.parametrize(
    "spell",
    [
        str,
        "{:e}".format,
        "${:,.2f}".format,
        "{:.2f}%".format,
        "{:,.2f} kg/m²".format,
        lambda value: f"CHF {value:,.2f}".replace(",", "'"),
        lambda value: f"{value:.2f}".replace("-", "\N{MINUS SIGN}"),
        lambda value: f"($ {-value:,.2f})" if value < 0 else f"$ {value:,.2f}",
        lambda value: f"{value:,.2f} zł".replace(",", "\N{NARROW NO-BREAK SPACE}"),
        lambda value: f"{value:.2f}".replace(".", ","),
        lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", ".,")),
    ],
)
def test_numbers_kept_as_text(spell):
    encoder = fitted([*map(spell, AMOUNTS)])
    assert encode(encoder, [spell(-1234.5), spell(1e6)]) == {"c": [-1234.5, 1e6]}
    assert encode(encoder, AMOUNTS) == {"c": AMOUNTS.tolist()}


@pytest.mark.parametrize(
    "form",
    [
        *["%Y-%m-%d", "%Y/%m/%d 00:00", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d%b%Y"],
        *["%d/%m/%Y, %H:%M:%S", "%Y/%m/%d %I:%M:%S %p CET", "%A, %dth of %B %Y", "%Y年%m月%d日"],
        *["%m/%d/%y", "%d-%b-%y", "%a %b %d %H:%M:%S %Y", "%a, %d %b %Y %H:%M:%S +0530"],
    ],
)
def test_dates_kept_as_text(form):
    encoder = fitted(DAYS.strftime(form))
    assert encode(encoder, DAYS) == {"c": DAY_NUMBERS.tolist()}
    # Alone, this date would not say which of its numbers is the day.
    assert encode(encoder, DAYS[:1].strftime(form)) == {"c": [DAY_NUMBERS[0]]}


def test_months_quarters_and_clocks_kept_as_text():
    for column in (["Jan 1970", "Apr 1970"], ["1970-01", "1970-04"], ["1970Q1", "Q2 1970"]):
        assert encoded(column) == {"c": [0, 90]}
    assert encoded(["12:30 AM", "1:30 pm"]) == {"c": [0.5, 13.5]}
    assert encoded(["30:00", "1:30:00"]) == {"c": [0.5, 1.5]}
    assert encoded(["0 days 00:01:00", "PT1H"]) == {"c": [60, 3600]}


NUMERALS = [*map(str, range(18, 38))]


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([*NUMERALS, "<5"], "'<5' in row 20"),
        ([*NUMERALS, *["unknown"] * 50], "'unknown' in row 20"),
        ([f"{n} {'kg' if n > '22' else 'lb'}" for n in NUMERALS], "'18 lb' in row 0"),
        ([f"{n // 60}h {n % 60}m" for n in range(61, 120)], "several units"),
        ([f"1,2{n}" for n in NUMERALS], "decimals or thousands"),
        (["950", *(f"1.2{n}" for n in NUMERALS)], "decimals or thousands"),
        ([f"USD {n}" for n in NUMERALS], "amount or a key"),
        ([f"Rs. {n**3}" for n in range(2, 22)], "amount or a key"),
        ([f"EUR{n**2}" for n in range(2, 22)], "amount or a key"),
        (["9:30", "1:02:03"], "hours or in minutes"),
        (pd.date_range("2020", periods=20, freq="MS").strftime("%d/%m/%Y"), "order of day"),
        ([*DAYS.strftime("%d/%m/%Y"), "03/25/2021"], "'03/25/2021' in row 20"),
        (DAYS.strftime("%m/%d/55"), "'03/05/55' in row 0"),
        (DAYS.strftime("%d. März %Y"), "März"),
        (["m", "M", "f"], "differ in case"),
    ],
)
def test_a_column_that_would_be_a_guess_is_refused_until_it_is_cast(column, cause):
    with pytest.raises(ValueError, match=f"column 'c'.*{cause}.*astype"):
        fitted(column)
    assert fitted(pd.Categorical([*column] * 2)).columns_["c"].startswith("category")


@pytest.mark.parametrize(
    "column",
    [
        [f"R{n}" for n in NUMERALS],
        [f"lab {n}" for n in range(1, 21)],
        [f"{subject} 1{n}" for subject in ("CS", "ME", "ART") for n in NUMERALS],
        [f"SKU{n}7" for n in NUMERALS],
        [f"shop {n}" for n in NUMERALS],
        [f"{n}{seat}" for n in NUMERALS for seat in "ABC"],
        [f"{n}-{int(n) + 4}" for n in NUMERALS],
        [f"20{n:02}-{n + 1:02}" for n in range(5, 14)],
        [f"{a},{b}" for a in range(1, 9) for b in range(a + 1, 9)],
        [*(f"2{n}.8" for n in NUMERALS), "V27", "E888"],
        ["1 - poor", "2 - fair", "3 - good"],
        ["10 mg", "20 mg", "40 mg"],
    ],
)
def test_keys_bands_and_choices_stay_categories(column):
    assert fitted(column * 2).columns_["c"].startswith(f"category of {len(column)} levels")


@pytest.mark.parametrize(
    ("column", "new", "cause"),
    [
        (AMOUNTS, ["45%"], "'45%'"),
        (AMOUNTS, ["1,250"], "'1,250'"),
        (AMOUNTS, DAYS, "is taken as numbers"),
        (AMOUNTS, [1.0, np.inf], "infinite in row 1"),
        (NUMERALS, ["old"], "'old'"),
        (["$1", "$2"], ["€1"], "'€1'"),
        (DAYS, [1.0], "is taken as dates"),
        (DAYS, ["03/04/2021"], "'03/04/2021'"),
        (DAYS, ["2021-03-04T10:00-05:00"], "time zone"),
        (["a", "b"], [0, 1], r"such as 0, but in the fit it held \['a', 'b'\]"),
    ],
)
def test_new_rows_are_held_to_the_fitted_form(column, new, cause):
    with pytest.raises((ValueError, TypeError), match=f"column 'c'.*{cause}"):
        encode(fitted(column), new)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", dt.timezone(dt.timedelta(hours=9), "JST")])
def test_times_count_on_the_clocks_of_the_fit(zone):
    local = DAYS.tz_localize(zone)
    for column in (local, local.tz_convert("UTC"), local.astype(str)):
        assert encode(fitted(local), column) == {"c": DAY_NUMBERS.tolist()}


def test_a_zone_with_no_name_counts_in_utc():
    assert_close(encoded(DAYS.tz_localize(tz.tzoffset(None, 9 * 3600)))["c"], DAY_NUMBERS - 9 / 24)


def test_a_far_number_is_a_new_level_among_codes_but_not_among_counts():
    assert encode(fitted([str(code) for code in range(101, 122)]), ["9999"]) == {"c": [111]}
    assert encode(fitted([str(2**power) for power in range(9)]), ["9999"]) == {"c": [9999]}


@pytest.mark.parametrize(
    ("name", "column", "kind"),
    [
        ("c", ["a"] * 20, "constant"),
        ("c", [7.5] * 20, "constant"),
        ("c", [None] * 20, "constant"),
        ("c", [f"row {row}" for row in range(20)], "identifier"),
        *[(name, range(20), "identifier") for name in ("id", "user_id", "userId", "Unnamed: 0")],
        *[(name, range(20), "number") for name in ("paid", "COVID", "year")],
    ],
)
def test_constants_and_identifiers_are_dropped(name, column, kind):
    X = pd.DataFrame({name: column, "other": AMOUNTS})
    account = FrameEncoder().fit(X, np.arange(20) % 2).columns_[name]
    if kind != "number":
        with pytest.raises(ValueError, match=rf"nothing to learn from: '{name}' \({kind}\)"):
            fitted(list(column), name=name)
    assert account.startswith(kind)
    assert account.endswith("dropped") == (kind != "number")


def test_an_unseen_level_or_a_new_gap_is_the_average_level():
    outputs = encode(fitted(["a", "a", "b", "c"]), ["new", None, " B"])
    assert outputs == {"c=a": [0.5, 0.5, 0], "c=b": [0.25, 0.25, 1], "c=c": [0.25, 0.25, 0]}


def test_slips_of_case_spacing_and_accents_are_the_usual_level():
    usual = ["São Paulo"] * 30 + ["Rio"] * 30
    slips = ["SÃO PAULO", "Sa\u0303o Paulo", "São\xa0 Paulo ", "São Paulo.", *usual[4:]]
    assert encoded(slips) == encoded(usual)
    assert list(encoded(["Male", "male", "FEMALE", "Female", "Male", "Female"])) == ["c=Male"]
    assert len(encoded(pd.Categorical(["AA", "Aa", "aa"] * 30))) == 3
    assert len(encoded(["aBx1", "AbX1", "abx1"] * 30)) == 3


def test_a_new_gap_in_numbers_is_the_median():
    for gaps in ([np.nan], [None], [pd.NA], [""]):
        assert encode(fitted([1, 2, 50]), gaps) == {"c": [2]}


def test_levels_survive_a_change_of_type():
    encoder = fitted(pd.Categorical([1, 2, 1]))
    for column in ([2, 1], [2.0, 1.0], ["2", "1"], ["2.0", "01"]):
        assert encode(encoder, column) == {"c=2": [1, 0]}


def test_columns_with_the_same_gaps_share_a_flag():
    X = pd.DataFrame({"a": [1, None, 3], "b": [4, None, 2], "c": [None, 1, 5]})
    names = FrameEncoder().fit(X, [0, 1, 0]).get_feature_names_out()
    assert list(names) == ["a", "b", "c", "a:missing", "c:missing"]


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (pd.DataFrame({"c": [[1], [2]]}), TypeError, "column 'c' holds lists"),
        (pl.DataFrame({"c": [[1], [2]]}), TypeError, "column 'c' holds lists"),
        (pd.DataFrame({"c": [1j, 2]}), ValueError, "column 'c' is complex"),
        (pd.DataFrame(np.eye(2), columns=["c", "c"]), ValueError, "more than one column named"),
        (pl.LazyFrame({"c": [1, 2]}), TypeError, "collect"),
        (csr_array(np.eye(2)), TypeError, "sparse"),
        (pd.DataFrame({"c": [1, 2, 3]}), ValueError, "3 rows"),
    ],
)
def test_what_cannot_be_encoded_is_refused(X, error, message):
    with pytest.raises(error, match=message):
        FrameEncoder().fit(X, [0, 1])


VALUES = [
    st.floats(),
    st.integers(-(2**63), 2**63 - 1),
    st.booleans(),
    st.text("01259.,-/:$% aE", max_size=10),
    st.dates(dt.date(1700, 1, 1), dt.date(2200, 1, 1)) if pd.__version__ < "3" else st.dates(),
    st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1)),
]


def columns(rows):
    return st.one_of(st.lists(st.none() | kind, min_size=rows, max_size=rows) for kind in VALUES)


@settings(max_examples=25)
@given(columns(16), columns(16))
def test_any_columns_give_finite_numbers_and_the_same_from_each_library(a, b):
    y, cells = np.arange(16) % 3, {"a": a, "b": b, "x": np.arange(16.0) % 5}
    table = pa.table(cells)
    frames = [table, pl.from_arrow(table), pd.DataFrame(cells, dtype=object), table.to_pylist()]
    try:
        expected = (encoder := FrameEncoder()).fit_transform(table, y)
    except ValueError:
        for frame in frames:
            with pytest.raises(ValueError, match=r"column '[ab]'"):
                FrameEncoder().fit(frame, y)
        return
    assert np.isfinite(expected).all()
    for frame in frames:
        assert_array_equal(FrameEncoder().fit_transform(frame, y), expected)
        rows = [encoder.transform(frame[:1]), encoder.transform(frame[1:])]
        assert_array_equal(np.vstack(rows), encoder.transform(table))
