"""Targets that would be misread get a warning that names the culprit. Honest ones get none."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import SHARED_DATA, assert_close, labelled, one_warning

import popm
from popm import ProportionalOdds, dominance, metrics
from popm._data import check_target
from popm.baselines import MeanMembership, compare
from popm.inference import ConformalBands
from popm.targets import from_long, from_raters, from_scores

X, RANKS = labelled(120, classes=5)
ROWS = X[:12]
COUNTS = np.random.default_rng(0).multinomial(np.arange(20, 80, 5), [0.2, 0.3, 0.25, 0.15, 0.1])
TOTALS = COUNTS.sum(axis=1)
SHARES = COUNTS / TOTALS[:, None]
WORDS = ["Very poor", "Poor", "Fair", "Good", "Very good"]
TABLE = pd.DataFrame(COUNTS, columns=WORDS)


def named(names):
    return pd.DataFrame(1 + np.eye(len(names)), columns=names)


def ordered(names):
    return pd.Categorical(names, names, ordered=True)


def split(scales):
    return [scale.split("|") for scale in scales]


HONEST_NAMES = [
    *split(
        [
            "0-9|10-19|20+",
            "<5|5-10|>10",
            "Under 18|18-24|25-64|65 or over",
            "y_0_4|y_5_17|y_18_64|y_85_plus",
            "$500-$999|$1,000-$4,999|$5,000+",
            "500-999|1.000-1.999|2.000+",
            "100-500|500-1k|1k-5k|1M+",
            "30 min|2 hours|1 day|1 week",
            "500 mg|1 g|2 g",
            "0,5|1|1,5|2",
            "1/4|1/2|3/4|1",
            "-2|-1|0|+1|+2",
            "x_-2|x_-1|x_0|x_1",
            "minus 2|minus 1|0|plus 1|plus 2",
            "star-1|star-2|star-3",
            "Q7_1|Q7_2|Q7_3",
            "2020 low|2020 mid|2020 high",
            "1 - Poor|2 - Fair|3 - Good",
            "None|1-2|3+",
            "none|mild|moderate|severe",
            "Mild|Moderate|Severe",
            "None|Some|Most|All",
            "No|Yes",
            "Disagree|No opinion|Agree",
            "Not sure|Fairly sure|Very sure",
            "Declined|Stable|Improved",
            "Stage I|Stage II|Stage III|Stage IV",
            "A|B|C",
            "1e-05|0.001|0.1",
        ]
    ),
    list(pd.IntervalIndex.from_breaks([-np.inf, -5, 0, 100, 200, 1000])),
    [0, 20, 40, 60, 80, 100],
]


@pytest.mark.parametrize("names", HONEST_NAMES, ids=str)
def test_honest_names_are_quiet(names):
    for target in (named(names), ordered(names)):
        assert check_target(target).classes.tolist() == names


@pytest.mark.parametrize(
    "names",
    [
        [1, 2, 5, 3, 4],
        [2.5, 2.0, 1.5],
        *split(
            [
                "5 stars|4 stars|3 stars|2 stars|1 star",
                "star-3|star-2|star-1",
                "Q7_3|Q7_1|Q7_2",
                "5 - Good|3 - Fair|1 - Poor",
                "65+|25-64|18-24",
                ">10|5-10|<5",
                "+2|+1|0|-1|-2",
                "3 of 3|2 of 3|1 of 3",
                "2 hours|1 hour|30 min",
            ]
        ),
    ],
    ids=str,
)
def test_numbered_columns_out_of_order(names):
    with one_warning("numbers that do not rise.*classes="):
        check_target(named(names))
    check_target(named(names), names)
    check_target(ordered(names))  # put in that order on purpose


@pytest.mark.parametrize(
    "names",
    [
        sorted(WORDS),
        *split(
            [
                "High|Low",
                "Agree|Disagree|Neutral",
                "mild|moderate|none|severe",
                "never|often|rarely",
                "0-9|10-19|100+|20-99",
                "18-24|25-64|Under 18",
                "10-20|<10|>20",
                "1-2|3+|None",
                "1|10|2",
                "A|B|C|D|F",
            ]
        ),
    ],
    ids=str,
)
def test_an_order_that_is_merely_alphabetical(names):
    for target in (named(names), ordered(names), pl.Series(names, dtype=pl.Enum(names))):
        with one_warning("alphabetical order.*classes="):
            check_target(target)
        check_target(target, names)


@pytest.mark.parametrize(
    "label",
    ["Don\u2019t know", "DK/NA", "dont_know", "N/A", "Refused", "Prefer not to say", "No opinion"],
)
def test_words_for_no_answer(label):
    for names in ([*WORDS, label], [label, *WORDS], [f"q1_{name}" for name in (*WORDS, label)]):
        for target in (named(names), ordered(names)):
            with one_warning(f"{label}.*no answer.*drop"):
                check_target(target)
            check_target(target, names)


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        (range(1, 6), [99]),
        (range(1, 6), [8, 9]),
        (range(1, 6), [-9, 98, 99]),
        (range(1, 6), [-1]),
        (range(1, 6), [-2, -1]),
        (range(1, 8), [9]),
        (range(1, 3), [9]),
        (range(11), [77, 88, 99]),
        (range(-2, 3), [-9]),
        (range(0, 101, 20), [999]),
        (range(0, 101, 20), [-99]),
        ([0.5, 1.0, 1.5], [-999.0]),
    ],
    ids=str,
)
def test_codes_for_no_answer(scale, codes):
    labels = sorted([*scale, *codes])
    with one_warning(f"labels .{str(codes)[1:-1]}., which seem to mean no answer"):
        check_target(np.repeat(labels, 40))
    check_target(np.repeat(labels, 40), labels)


@pytest.mark.parametrize("names", [[1, 2, 3, 99], ["y_1", "y_2", "y_3", "y_-9"], [1, 2, np.nan]])
def test_columns_named_by_codes(names):
    with one_warning("no answer"):
        check_target(named(names))


@pytest.mark.parametrize(
    "scale",
    [
        np.arange(1, 11) / 2,
        range(0, 101, 20),
        range(-9, 10),
        range(1, 10),
        range(3, 9),
        range(101),
        [-9, -3, 0, 3, 9],
        [-2, -1, 1, 2],
        [-1, 0, 1, 2, 3],
        [-1, 1],
        [0, 1, 3, 9],
        [1, 2, 3, 5, 8],
        [1, 2, 4, 8],
        [0, 1, 5, 10, 50, 1000],
        [1, 50, 99],
        [9, 19, 49, 99],
        [0, 33, 66, 99],
    ],
    ids=str,
)
def test_honest_scales_are_quiet(scale):
    labels = np.repeat(scale, 40)
    assert check_target(labels).classes.tolist() == list(scale)
    assert metrics.concordance_index(labels, labels) == 1


SUMS = {
    "last": (np.c_[COUNTS, TOTALS], "column 5 looks like a total"),
    "first": (np.c_[TOTALS, COUNTS], "column 0 looks like a total"),
    "middle": (np.insert(COUNTS, 2, TOTALS, axis=1), "column 2 looks like a total"),
    "twice": (np.c_[COUNTS, TOTALS, TOTALS], "column 5 looks like a total"),
    "top two": (np.c_[COUNTS, COUNTS[:, 3:].sum(axis=1)], "column 5 looks like a total"),
    "of shares": (np.c_[SHARES, np.ones(12)], "column 5 looks like a total"),
    "of percents": (np.c_[(100 * SHARES).round(), np.full(12, 100)], "column 5 looks like a total"),
    "base of percents": (np.c_[(100 * SHARES).round(1), TOTALS], "column 5 looks like a total"),
    "row last": (np.r_[COUNTS, [COUNTS.sum(axis=0)]], "row 12 looks like a total"),
    "row first": (np.r_[[COUNTS.sum(axis=0)], COUNTS], "row 0 looks like a total"),
    "row within": (np.insert(COUNTS, 7, COUNTS.sum(axis=0), 0), "row 7 looks like a total"),
    "subtotals": (
        np.insert(COUNTS, [3, 12], [COUNTS[:3].sum(axis=0), COUNTS[3:].sum(axis=0)], 0),
        "row 3 looks like a total",
    ),
    "cumulative": (COUNTS.cumsum(axis=1), r"cumulative.* np\.diff"),
    "cumulative but for the last": (SHARES.cumsum(axis=1)[:, :-1], r"cumulative.* np\.diff"),
    "cumulative from the top": (SHARES[:, ::-1].cumsum(axis=1)[:, ::-1].round(3), r"-np\.diff"),
}


@pytest.mark.parametrize("case", SUMS)
def test_sums_in_a_table_are_found_here_and_on_dask(case):
    Y, message = SUMS[case]
    with one_warning(message):
        MeanMembership().fit(X[: len(Y)], Y)
    with one_warning(message):
        MeanMembership().fit(da.from_array(X[: len(Y)], chunks=(5, 3)), Y)


def test_totals_that_only_their_names_give_away():
    with one_warning("column 'N' looks like a total"):
        check_target(TABLE.assign(N=TOTALS + np.arange(12)))
    percents = pd.crosstab(X[:, 0].round(), RANKS, margins=True, normalize="index")
    with one_warning(f"row {len(percents) - 1} looks like a total"):
        check_target(percents)
    with one_warning("cumulative"):
        check_target(pd.DataFrame(COUNTS[:, ::-1].cumsum(axis=1)[:, ::-1]).add_prefix("at least "))
    with one_warning("'Unnamed: 0'.*item numbers"):
        check_target(TABLE.reset_index(names="Unnamed: 0"))


@pytest.mark.parametrize("classes", [2, 3, 5, 11])
def test_random_counts_are_quiet(classes):
    rng = np.random.default_rng(classes)
    for rows in (2, 3, 4, 8, 30, 200):
        for votes in (1, 2, 5, 20, 100, 1000):
            for totals in (np.full(rows, votes), rng.integers(1, 2 * votes + 1, rows)):
                shares = rng.dirichlet(np.full(classes, 3), rows)
                assert check_target(rng.multinomial(totals, shares)).totals.sum() == totals.sum()


@pytest.mark.parametrize("shares", [[0.02, 0.04, 0.09, 0.25, 0.6], [0.5, 0.25, 0.15, 0.07, 0.03]])
def test_counts_that_honestly_rise_or_fall_are_quiet(shares):
    counts = np.random.default_rng(0).multinomial(50 * TOTALS, shares)
    assert len(set(np.sign(np.diff(counts)).flat)) == 1
    assert check_target(counts).kind == "counts"


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the shared data")
def test_real_tables_are_quiet():
    targets = []
    for path in SHARED_DATA.rglob("*.csv"):
        names = pd.read_csv(path, nrows=0).filter(
            regex=r"^(y_.*|y|rating|SURENESS|C\d|ratings_\d)$"
        )
        targets.append(check_target(pd.read_csv(path, usecols=names.columns)))
    assert {target.kind for target in targets} == {"labels", "counts", "shares"}


def test_every_estimator_warns_once_and_the_warning_can_be_an_error(estimator):
    labels = np.where(np.arange(40) < 8, 99, RANKS[:40] % 2)
    with one_warning(r"\[99\]"):
        estimator.fit(X[:40], labels)
    with pytest.raises(popm.DataWarning):  # as the tests' own filter makes it
        estimator.fit(X[:40], labels)


ENTRY_POINTS = {
    "score": lambda Y: MeanMembership().fit(ROWS, np.full(Y.shape, 2)).score(ROWS, Y),
    "maec": lambda Y: metrics.maec(Y, np.full(Y.shape, 2)),
    "concordance": lambda Y: metrics.concordance_index(Y, ROWS[:, 0]),
    "dominance": dominance.to_cumulative,
    "bands": lambda Y: ConformalBands(MeanMembership().fit(ROWS, np.full(Y.shape, 2)), ROWS, Y),
    "compare": lambda Y: compare({"mean": MeanMembership()}, ROWS, Y, cv=2),
}


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_every_entry_point_looks(entry):
    with pytest.warns(popm.DataWarning, match="column 'All'"):
        ENTRY_POINTS[entry](TABLE.assign(All=TOTALS))
    with pytest.warns(popm.DataWarning, match="do not rise"):
        ENTRY_POINTS[entry](TABLE.set_axis([f"r{k}" for k in (1, 2, 5, 3, 4)], axis=1))


def test_the_remedies_give_the_clean_fit():
    expected = ProportionalOdds().fit(ROWS, COUNTS).coef_
    rising, falling = COUNTS.cumsum(axis=1), COUNTS[:, ::-1].cumsum(axis=1)[:, ::-1]
    for Y in (np.diff(rising, axis=1, prepend=0), -np.diff(falling, axis=1, append=0)):
        assert_close(ProportionalOdds().fit(ROWS, Y).coef_, expected)
    assert_close(ProportionalOdds(classes=WORDS).fit(ROWS, TABLE[sorted(WORDS)]).coef_, expected)
    assert check_target(rising / rising.sum(axis=1, keepdims=True)).kind == "shares"


@pytest.mark.parametrize(
    ("labels", "skipped"),
    [
        ([1, 5], "2, 3, 4"),
        ([1, 3, 5], "2, 4"),
        ([1, 2, 4, 5], "3"),
        ([-2, -1, 1, 2], "0"),
        ([1, 1.5, 2.5], "2"),
        ([0, 20, 60, 80], "40"),
    ],
)
def test_measures_of_distance_notice_a_class_on_neither_side(labels, skipped):
    for measure in (metrics.maec, metrics.ranked_probability_score):
        with one_warning(rf"labels \[{skipped}\].*classes="):
            measure(labels, labels[::-1])
        assert measure(labels, labels, classes=labels) == 0
    assert metrics.squared_loss(labels, labels) == 0


@pytest.mark.parametrize("scale", [[0, 20, 40], [1, 1.5, 2], [0, 1, 5, 10, 50], [1, 2, 4, 8]])
def test_whole_scales_are_measured_quietly(scale):
    assert metrics.maec(scale[:-1], scale[1:]) == 1


def test_measures_notice_columns_in_another_order_than_the_predictions():
    model = ProportionalOdds(classes=WORDS).fit(X, np.take(WORDS, RANKS))
    predicted = model.predict(X)
    votes = np.random.default_rng(0).multinomial(20, predicted)
    Y, mixed = (
        pd.DataFrame(votes, columns=WORDS),
        ["Good", "Poor", "Very good", "Fair", "Very poor"],
    )
    expected = metrics.maec(Y, predicted)
    for order in (mixed, WORDS[::-1]):
        with one_warning("fit far better as .'Very poor', 'Poor', 'Fair'.*classes="):
            metrics.maec(Y[order], predicted)
        assert metrics.maec(Y[order], predicted, classes=model.classes_) == pytest.approx(expected)
    for compare_frames in (metrics.maec, dominance.dominates):
        with one_warning("has its classes in the order"):
            compare_frames(Y[mixed], pd.DataFrame(predicted, columns=WORDS))


PANEL = pd.DataFrame(RANKS.reshape(30, 4) + 1, columns=list("abcd"))


@pytest.mark.parametrize(
    "column",
    [range(101, 131), range(30), np.arange(30) // 2 + 10, np.full(30, 2024), PANEL.sum(axis=1)],
    ids=["from 101", "from 0", "repeated", "a year", "a sum"],
)
def test_a_column_that_is_no_rater(column):
    with one_warning("column 'extra'.*raters="):
        from_raters(PANEL.assign(extra=column))
    assert (from_raters(PANEL.assign(extra=column), raters=list("abcd")).totals == 4).all()


def test_raters_who_differ_are_still_raters():
    panel = PANEL.clip(4).assign(harsh=PANEL["a"].clip(upper=3), rare=[2] + [None] * 29)
    assert from_raters(panel).classes == [1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match=r"column 'name' holds text.*raters="):
        from_raters(PANEL.assign(name="wine"))


def test_the_target_builders_look_too():
    long = TABLE.assign(Sum=TOTALS).reset_index().melt("index")
    with one_warning("column 'Sum' looks like a total"):
        from_long(long, item="index", label="variable", count="value", classes=[*WORDS, "Sum"])
    with one_warning(r"\[-9\].*no answer"):
        from_long(PANEL.replace({"a": {1: -9}}), item="b", label="a")
    with one_warning(r"\[99\].*no answer"):
        from_raters(PANEL.replace(5, 99))
    with one_warning("alphabetical"):
        from_raters(pd.DataFrame({"a": ordered(sorted(WORDS)), "b": ordered(sorted(WORDS))}))
    with one_warning(r"\[-99.0\].*no answer"):
        from_scores([0.3, 4.5, -99, 9.1], [0, 5, 10])
