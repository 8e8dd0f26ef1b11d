"""Votes and scores become shares, with rows that stay beside their features."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from support import SHARED_DATA, assert_close, assert_valid_shares, refused

from popm import ProportionalOdds
from popm.targets import from_long, from_raters, from_scores

ORDER = ["low", "mid", "high"]
LONG = {
    "id": ["b", "a", "b", "c", "a", "b"],
    "vote": ["high", "low", "high", "mid", "mid", "low"],
    "n": [1, 2, 3, 4, 5, 6],
    "x": [2.0, 1.0, 2.0, 3.0, 1.0, 2.0],
}
COUNTS = np.array([[6, 0, 4], [2, 5, 0], [0, 4, 0]])
needs_raw = pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the shared data")


@pytest.fixture(params=[pd, pl], ids=["pandas", "polars"])
def library(request):
    return request.param


def read(library, changes=None, **options):
    options = {"item": "id", "label": "vote", "count": "n", "classes": ORDER} | options
    return from_long(library.DataFrame(LONG | (changes or {})), **options)


def counts_of(votes):
    assert_close(np.asarray(votes.Y) * np.asarray(votes.totals)[:, None], votes.counts, 1e-8)
    return np.asarray(votes.counts)


def test_long_table_in_order_of_first_row(library):
    votes = read(library, features="x")
    assert isinstance(votes.Y, library.DataFrame)
    assert isinstance(votes.totals, library.Series)
    assert list(votes.Y.columns) == votes.classes == ORDER
    assert_close(counts_of(votes), COUNTS)
    assert votes.items["id"].to_list() == ["b", "a", "c"]
    assert votes.X["x"].to_list() == [2, 1, 3]
    assert read(library, count=None).totals.to_list() == [3, 2, 1]


def test_pandas_tables_share_the_item_index():
    features = pd.DataFrame({"z": [30, 10, 20]}, index=pd.Index(["c", "a", "b"], name="id"))
    votes = read(pd, features=features)
    for table in (votes.X, votes.Y, votes.totals, votes.items, votes.counts):
        assert table.index.equals(features.index)
    assert_close(counts_of(votes), COUNTS[[2, 1, 0]])


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.booleans(), st.sampled_from(ORDER)), min_size=1),
    st.randoms(use_true_random=False),
    st.sampled_from([pd, pl]),
)
def test_any_long_table_agrees_with_counting(rows, random, library):
    table = library.DataFrame(dict(zip("abv", map(list, zip(*rows, strict=True)), strict=True)))
    keys = [(a, b) for a in range(4) for b in (False, True)]
    random.shuffle(keys)
    features = library.DataFrame(
        {"a": [a for a, _ in keys], "b": [b for _, b in keys], "place": range(8)}
    )
    votes = from_long(
        table, item=["a", "b"], label="v", classes=ORDER, features=features, unmatched="drop"
    )
    tally, places = Counter(rows), votes.X["place"].to_list()
    assert places == sorted(places)
    assert_close(counts_of(votes), [[tally[(*keys[at], v)] for v in ORDER] for at in places])
    assert votes.totals.sum() == len(rows)


def test_order_from_categories_and_from_numbers():
    ordered = {
        pd: pd.Categorical(LONG["vote"], ORDER, ordered=True),
        pl: pl.Series(LONG["vote"], dtype=pl.Enum(ORDER)),
    }
    for library, column in ordered.items():
        assert_close(counts_of(read(library, {"vote": column}, classes=None)), COUNTS)
        votes = read(library, {"vote": [10, 1, 10, 2, 2, 1]}, classes=None)
        assert votes.classes == [1, 2, 10]
        assert_close(counts_of(votes), COUNTS)


def test_dates_serve_as_items(library):
    days = np.array([2, 1, 2, 3, 1, 2]).astype("datetime64[D]").astype("datetime64[ms]")
    assert_close(counts_of(read(library, {"id": days})), COUNTS)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"classes": None}, "order is unknown"),
        ({"vote": ["low", "High "] * 3}, {}, r"'High ' in row 1.*did you mean 'high'"),
        ({"vote": ["low", None] * 3}, {}, "missing .* row 1"),
        ({"vote": ["1", "2", "n/a"] * 2}, {"classes": [1, 2]}, "'n/a' in row 2"),
        ({"id": ["a", "b", None] * 2}, {}, "'id' has no item in row 2"),
        ({"id": ["a", " ", "b"] * 2}, {}, "'id' has no item in row 1"),
        ({"n": [1, -2, 3] * 2}, {}, "'n' has -2 in row 1"),
        ({"n": [1, 2, None] * 2}, {}, "'n' has nan in row 2"),
        ({"n": ["1", "0,5", "2"] * 2}, {}, "'0,5' in row 1"),
        ({"n": [1, 1, 1, 0, 1, 1]}, {}, "'c' .* no votes"),
        ({"x": [2, 1, 2, 3, 1, 9]}, {"features": ["x"]}, "'x' differs .* rows 0 and 5"),
        ({}, {"label": "Vote"}, "did you mean 'vote'"),
        ({}, {"item": ["id", "vote"]}, "both the label and part of item"),
        ({}, {"unmatched": "keep"}, "unmatched must be"),
    ],
)
def test_faulty_long_table(library, changes, options, message):
    with pytest.raises(ValueError, match=message):
        read(library, changes, **options)


@pytest.mark.parametrize(
    ("ids", "unmatched", "message"),
    [
        ("ab", "raise", r"'c' \(table row 3\) has no row in features"),
        ("abcd", "raise", r"'d' \(features row 3\) has no votes"),
        ("abca", "drop", "'a' in both rows 0 and 3"),
        ("abC", "drop", "did you mean 'C'"),
        ("xyz", "drop", "no row is left"),
    ],
)
def test_features_that_do_not_match(library, ids, unmatched, message):
    features = library.DataFrame({"id": list(ids), "z": range(len(ids))})
    with pytest.raises(ValueError, match=message):
        read(library, features=features, unmatched=unmatched)


def test_an_item_without_votes_is_dropped_with_its_features(library):
    votes = read(library, {"n": [1, 0, 3, 4, 0, 6]}, features=["x"], unmatched="drop")
    assert votes.X["x"].to_list() == [2, 3]
    assert_close(counts_of(votes), COUNTS[[0, 2]])


def test_two_spellings_of_an_item(library):
    assert_close(counts_of(read(library, {"id": ["b", "a", "b ", "c", " a", "b"]})), COUNTS)
    with refused(r"both 'b' and 'B' \(row 2\)"):
        read(library, {"id": ["b", "a", "B ", "c", "a", "b"]})


def test_a_row_of_totals(library):
    table = {"id": [*"abcde", "Total"] * 2, "vote": [1] * 6 + [2] * 6}
    counts = [1, 2, 3, 4, 5, 15, 0, 1, 0, 1, 7, 9]
    with refused(r"'Total' \(table row 5\) has the counts of other items"):
        from_long(library.DataFrame(table | {"n": counts}), item="id", label="vote", count="n")


def test_raters_with_gaps(library):
    table = {"x": [1, 2, 3], "ann": [None, "low", "high"], "bo": ["mid", "", "high"]}
    votes = from_raters(library.DataFrame(table | {"cy": [None] * 3}), classes=ORDER, features="x")
    assert_close(counts_of(votes), [[0, 1, 0], [1, 0, 0], [0, 0, 2]])
    assert votes.X["x"].to_list() == [1, 2, 3]
    assert list(votes.Y.columns) == ORDER


@pytest.mark.parametrize("dtype", ["float64", "Int64", "object"])
def test_unrated_rows_take_their_features_with_them(dtype):
    table = pd.DataFrame({"a": [5, None, 1], "b": [None, None, 2]}, index=[7, 8, 9], dtype=dtype)
    with pytest.raises(ValueError, match="row 1 has no votes"):
        from_raters(table)
    votes = from_raters(table, features=csr_array(np.eye(3)), unmatched="drop")
    assert votes.classes == [1, 2, 5]
    assert votes.Y.index.to_list() == [7, 9]
    assert_array_equal(votes.items, [0, 2])
    assert_array_equal(votes.X.toarray(), np.eye(3)[[0, 2]])
    assert_close(counts_of(votes), [[0, 0, 1], [1, 1, 0]])


def test_raters_carry_their_order():
    table = pd.DataFrame({"a": ["low", None], "b": ["high", "mid"]})
    table = table.astype(pd.CategoricalDtype(ORDER, ordered=True))
    assert_close(counts_of(from_raters(table)), [[1, 0, 1], [0, 1, 0]])
    table["b"] = table["b"].cat.reorder_categories(ORDER[::-1])
    with pytest.raises(ValueError, match="'b' orders its classes"):
        from_raters(table)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([[None, "low"], [None, "low"], ["Mid", "low"]], {"classes": ORDER}, "0 has .* row 2"),
        ([["1", 2], ["-", 1]], {"classes": [1, 2]}, "'-' in row 1"),
        ([["low", "mid"]], {}, "order is unknown"),
        ([[None, None]], {}, "no votes at all"),
        ([[1, np.inf]], {}, "column 1 has an infinite label"),
        ([1, 2], {}, "one column a rater"),
        ([[1, 2]], {"features": [[0], [1]]}, "table has 1 rows but features has 2"),
    ],
)
def test_faulty_raters(table, options, message):
    with pytest.raises(ValueError, match=message):
        from_raters(table, **options)


@settings(max_examples=40)
@given(
    st.lists(st.floats(-200, 200), min_size=1),
    st.lists(st.integers(-100, 100), min_size=2, max_size=6, unique=True).map(sorted),
)
def test_memberships_are_triangles(scores, centres):
    Y = from_scores(scores, centres)
    assert_valid_shares(Y)
    assert_close(Y.T, [np.interp(scores, centres, peak) for peak in np.eye(len(centres))], 1e-12)


def test_memberships_keep_library_and_index():
    Y = from_scores(pd.Series([5.0], index=["a"]), [0, 10, 20], classes=ORDER)
    assert Y.to_dict("index") == {"a": {"low": 0.5, "mid": 0.5, "high": 0}}
    assert from_scores(pl.Series([10]), [0, 10]).to_dicts() == [{"0": 0, "10": 1}]


@pytest.mark.parametrize(
    ("scores", "centres", "classes", "message"),
    [
        ([1, np.nan], [0, 1], None, "nan in row 1"),
        ([[1, 2]], [0, 1], None, "one number a row"),
        ([1], [1, 1], None, "rise strictly"),
        ([1], 3, None, "2 or more classes"),
        ([1], [0, 1], ORDER, "3 names"),
    ],
)
def test_faulty_scores(scores, centres, classes, message):
    with pytest.raises(ValueError, match=message):
        from_scores(scores, centres, classes=classes)


@needs_raw
def test_strawberry_table_as_published(library):
    separator = {"sep" if library is pd else "separator": "\t"}
    table = library.read_csv(SHARED_DATA / "raw" / "jansen.strawberry.txt", **separator)
    plot, classes = ["male", "female", "block"], ["C1", "C2", "C3"]
    votes = from_long(
        table, item=plot, label="category", count="count", classes=classes, features=plot
    )
    X = pd.DataFrame({name: votes.X[name].to_list() for name in plot})
    found = np.hstack([pd.get_dummies(X, drop_first=True), counts_of(votes).round()])
    expected = pd.read_csv(SHARED_DATA / "strawberry.csv").to_numpy()
    assert sorted(found.tolist()) == sorted(expected.tolist())


@needs_raw
def test_goodbooks_table_as_published():
    books = pd.read_csv(SHARED_DATA / "raw" / "goodbooks_samples_books.csv")
    stars = [f"ratings_{k}" for k in range(1, 6)]
    table = books.melt("book_id", stars).sample(frac=1, random_state=0)
    features = books[["book_id", "books_count"]]
    votes = from_long(
        table, item="book_id", label="variable", count="value", classes=stars, features=features
    )
    assert votes.totals.to_list() == books["work_ratings_count"].to_list()
    direct = ProportionalOdds().fit(books[["books_count"]], books[stars])
    assert_close(ProportionalOdds().fit(votes.X, votes.Y).coef_, direct.coef_, 1e-12)
    with pytest.raises(ValueError, match=r"classes, over the limit|looks continuous"):
        from_raters(books, raters=stars)
