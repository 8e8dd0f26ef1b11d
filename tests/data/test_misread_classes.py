"""Class names and labels that would be misread are refused. Honest ones are not."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import refused

from popm import clm, metrics
from popm._data import check_target
from popm.targets import from_raters

WORDS = ["Very poor", "Poor", "Fair", "Good", "Very good"]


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
            "6w|3m|1y",
            "50c|$1|$2",
            "1 in 100|1 in 10|1 in 2",
            "twice a year|3 a month|2 a week|1 a day",
            "8th grade|12th grade|2-year degree",
            "one star|two stars|three stars",
            "A1|A2|B1|B2|C1|C2",
            "none|partial|total",
            "Detractor|Passive|Promoter",
            "Not used|Sometimes used|Often used",
            "1 poor|2 fair|3 good|4 wow",
            "★|★★|★★★",
            "control|treated",
            "10-19 years|20-29 years|30 and over",
            "--|-|0|+|++",
        ]
    ),
    list(pd.IntervalIndex.from_breaks([-np.inf, -5, 0, 100, 200, 1000])),
    [0, 20, 40, 60, 80, 100],
]


@pytest.mark.parametrize("names", HONEST_NAMES, ids=str)
def test_honest_names_are_accepted(names):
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
                "3 highly|2 fairly|1 slightly",
                "rating_three_count|rating_two_count|rating_one_count",
                "Stage IV|Stage III|Stage II|Stage I",
            ]
        ),
    ],
    ids=str,
)
def test_numbered_columns_out_of_order(names):
    with refused("(numbers that do not rise|words out of order).*classes="):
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
                "$0-$25k|$100k+|$25k-$50k",
                "1 month|1 week|2 days",
                "1 kg|2 kg|500 g",
            ]
        ),
    ],
    ids=str,
)
def test_an_order_that_is_merely_alphabetical(names):
    for target in (named(names), ordered(names), pl.Series(names, dtype=pl.Enum(names))):
        with refused("alphabetical order.*classes="):
            check_target(target)
        check_target(target, names)


@pytest.mark.parametrize(
    "names", split(["Low|High|Medium", "low risk|high risk|medium risk", "Good|Fair|Poor"])
)
def test_columns_in_the_order_that_a_pivot_met_them(names):
    with refused("words out of order.*classes="):
        check_target(named(names))


@pytest.mark.parametrize(
    "label",
    [
        *("Don\u2019t know", "DK/NA", "dont_know", "N/A", "Refused", "Prefer not to say"),
        *("No opinion", "Did not answer", "Unable to rate", "Cannot judge", "Abstained", "-9"),
    ],
)
def test_words_for_no_answer(label):
    for names in ([*WORDS, label], [label, *WORDS], [f"q1_{name}" for name in (*WORDS, label)]):
        for target in (named(names), ordered(names)):
            with refused(f"{label}.*no answer.*drop"):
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
        (range(5), [-1]),
        (range(1, 6), [255]),
        (range(1, 6), [-32768]),
        (range(-2, 3), [-99, 99]),
        (range(0, 101, 20), [-1]),
        (range(101), [999]),
        (range(21), [99]),
        (range(1, 6), [-3]),
        ([0, 5, 10, 25, 50], [-9]),
    ],
    ids=str,
)
def test_codes_for_no_answer(scale, codes):
    labels = sorted([*scale, *codes])
    with refused(f"labels .{str(codes)[1:-1]}., which seem to mean no answer"):
        check_target(np.repeat(labels, 40))
    check_target(np.repeat(labels, 40), labels)


@pytest.mark.parametrize("names", [[1, 2, 3, 99], ["y_1", "y_2", "y_3", "y_-9"], [1, 2, np.nan]])
def test_columns_named_by_codes(names):
    with refused("no answer"):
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
        [0, 25, 50, 75, 99],
        [-3, 0, 2, 4, 7, 10],
        [0, 1, 2, 3, 7, 14, 28],
        [0, 2.5, 5, 10, 100],
    ],
    ids=str,
)
def test_honest_scales_are_accepted(scale):
    labels = np.repeat(scale, 40)
    assert check_target(labels).classes.tolist() == list(scale)
    assert metrics.concordance_index(labels, labels) == 1


@pytest.mark.parametrize("top", [77, 99])
def test_no_code_is_imagined_among_measurements(top):
    values = np.append(np.random.default_rng(0).choice(top // 2, 30, replace=False) / 4, [-1, top])
    assert len(check_target(np.repeat(values, 40)).classes) == 32


@pytest.mark.parametrize("scale", ["1|2|3|4|5", "7|8|9|10|11", "0.5|1|1.5"])
def test_numbers_kept_as_text_are_ranked_as_numbers(scale):
    names = scale.split("|")
    ranks = np.tile(np.arange(len(names))[::-1], 9)
    text, numbers = np.take(names, ranks), list(map(float, names))
    for labels in (text, pd.Series(text, dtype="category"), pl.Series(text)):
        target = check_target(labels)
        assert (target.classes.tolist(), target.values.tolist()) == (names, ranks.tolist())
    for labels, classes in ((text, numbers), (np.take(numbers, ranks), names)):
        assert check_target(labels, classes).values.tolist() == ranks.tolist()
    assert check_target([*text, f" {names[0]}", numbers[1]]).classes.tolist() == numbers
    with refused("99.*no answer"):
        check_target([*text, "99"])


def test_stray_spaces_and_unicode_forms_make_no_new_class():
    classes, labels = ["très mal", "bien"], ["bien ", "tre\u0300s\u00a0mal", "\ufeffbien"]
    assert check_target(labels, classes).values.tolist() == [1, 0, 1]
    assert check_target(named(labels[:2]), classes).values[0].tolist() == [1 / 3, 2 / 3]
    assert check_target(ordered(["mal", "bien", "bien "])).values.tolist() == [0, 1, 1]


def test_the_class_none_that_pandas_read_as_a_gap():
    classes = ["None", "Mild", "Severe"]
    file = "x,a,b\n" + "".join(f"{i % 7},{classes[i % 3]},Mild\n" for i in range(30))
    table = pd.read_csv(io.StringIO(file))
    declared = table.assign(a=pd.Categorical(table.a, classes, ordered=True))
    for read in (
        lambda: check_target(table.a, classes),
        lambda: from_raters(table[["a", "b"]], classes=classes),
        lambda: clm("a ~ x", table, classes=classes, missing="drop"),
        lambda: clm("a ~ x", declared, missing="drop"),
    ):
        with refused("'None'.*keep_default_na=False"):
            read()
    table = pd.read_csv(io.StringIO(file + "1,,Mild"), keep_default_na=False, na_values=[""])
    assert len(clm("a ~ x", table, classes=classes, missing="drop").dropped) == 1


def test_a_7_beside_1_to_5_is_a_code_if_many_rows_have_it_and_none_has_6():
    with refused(r"\[7\].*no answer"):
        check_target(np.repeat([1, 2, 3, 4, 5, 7], 20))
    assert len(check_target(np.repeat([1, 2, 3, 4, 5, 7], [90, 40, 20, 9, 3, 2])).classes) == 6
