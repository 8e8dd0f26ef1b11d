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
from support import allowing, assert_close, one_warning

from popm import DataWarning, FrameEncoder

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
        lambda value: f"{value:.2f}".replace(".", ","),
        lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", ".,")),
    ],
)
def test_numbers_kept_as_text(spell):
    encoder = fitted([*map(spell, AMOUNTS)])
    assert encode(encoder, [spell(-1234.5), spell(1e6)]) == {"c": [-1234.5, 1e6]}
    assert encode(encoder, AMOUNTS) == {"c": AMOUNTS.tolist()}


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y/%m/%d 00:00", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]
)
def test_dates_kept_as_text(form):
    encoder = fitted(DAYS.strftime(form))
    assert encode(encoder, DAYS) == {"c": DAY_NUMBERS.tolist()}
    # Alone, this date would not say which of its numbers is the day.
    assert encode(encoder, DAYS[:1].strftime(form)) == {"c": [DAY_NUMBERS[0]]}


def test_dates_that_would_be_a_guess_are_named():
    with one_warning("column 'c' looks like dates.*to_datetime"):
        fitted(pd.date_range("2020", periods=20, freq="MS").strftime("%d/%m/%Y"))


@pytest.mark.parametrize("zone", ["Asia/Tokyo", dt.timezone(dt.timedelta(hours=9))])
def test_times_count_on_the_clocks_of_the_fit(zone):
    local = DAYS.tz_localize(zone)
    for column in (local, local.tz_convert("UTC"), local.astype(str)):
        assert encode(fitted(local), column) == {"c": DAY_NUMBERS.tolist()}


def test_a_zone_with_no_name_counts_in_utc():
    assert_close(encoded(DAYS.tz_localize(tz.tzoffset(None, 9 * 3600)))["c"], DAY_NUMBERS - 9 / 24)


def test_a_slip_among_numbers_is_a_gap_and_is_named():
    with one_warning("column 'c' is taken as numbers, but has '<5' in row 20"):
        encoder = fitted([*map(str, AMOUNTS), "<5"])
    assert encoder.columns_["c"].endswith("gives c, c:missing")


def test_an_infinity_is_the_end_of_the_range_and_is_named():
    with pytest.warns(DataWarning, match="column 'c' is infinite in row 1"):
        assert encoded([1.0, np.inf, -np.inf, 2.0]) == {"c": [1, 2, 1, 2]}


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
    account = fitted(list(column), name=name).columns_[name]
    assert account.startswith(kind)
    assert account.endswith("dropped") == (kind != "number")


def test_an_unseen_level_or_a_new_gap_is_the_average_level():
    outputs = encode(fitted(["a", "a", "b", "c"]), ["new", None, " B"])
    assert outputs == {"c=a": [0.5, 0.5, 0], "c=b": [0.25, 0.25, 1], "c=c": [0.25, 0.25, 0]}


def test_slips_of_case_spacing_and_accents_are_the_usual_level():
    usual = ["São Paulo"] * 30 + ["Rio"] * 30
    slips = ["SÃO PAULO", "Sa\u0303o Paulo", "São\xa0 Paulo ", *usual[3:]]
    assert encoded(slips) == encoded(usual)
    assert len(encoded(["a", "A", "b"] * 30)) == 3


def test_a_new_gap_in_numbers_is_the_median():
    for gaps in ([np.nan], [None], [pd.NA], [""]):
        assert encode(fitted([1, 2, 50]), gaps) == {"c": [2]}


def test_levels_survive_a_change_of_type():
    encoder = fitted(pd.Categorical([1, 2, 1]))
    for column in ([2, 1], [2.0, 1.0], ["2", "1"], ["2.0", "01"]):
        assert encode(encoder, column) == {"c=2": [1, 0]}


def test_a_column_of_another_type_is_named():
    with pytest.warns(
        DataWarning, match=r"'c' holds numbers, such as 0, but in fit it held \['a', 'b'\]"
    ):
        encode(fitted(["a", "b"]), [0, 1])
    with pytest.raises(TypeError, match="column 'c' is taken as dates"):
        encode(fitted(DAYS), [1.0, 2.0])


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
    y, table = np.arange(16) % 3, pa.table({"a": a, "b": b})
    frames = [table, pl.from_arrow(table), pd.DataFrame({"a": a, "b": b}, dtype=object)]
    with allowing("such values count|looks like dates"):
        encoder = FrameEncoder()
        expected = encoder.fit_transform(table, y)
        assert np.isfinite(expected).all()
        for frame in frames:
            assert_array_equal(FrameEncoder().fit_transform(frame, y), expected)
            rows = [encoder.transform(frame[:5]), encoder.transform(frame[5:])]
            assert_array_equal(np.vstack(rows), encoder.transform(table))
