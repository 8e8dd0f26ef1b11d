"""Tables that would be misread are refused, with the culprit named. Honest ones are not."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from support import SHARED_DATA, assert_close, labelled, refused

import popm
from popm import ProportionalOdds, dominance, metrics
from popm._data import check_target
from popm.baselines import MeanMembership, compare
from popm.inference import ConformalBands
from popm.targets import from_long, from_raters, from_scores

X, RANKS = labelled(120, classes=5)
ROWS = X[:12]
COUNTS = np.random.default_rng(0).multinomial(np.arange(20, 80, 5), [0.2, 0.3, 0.25, 0.15, 0.1])
MANY = np.random.default_rng(0).multinomial(np.arange(10, 70), [0.05, 0.1, 0.15, 0.3, 0.4])
TOTALS = COUNTS.sum(axis=1)
SHARES = COUNTS / TOTALS[:, None]
WORDS = ["Very poor", "Poor", "Fair", "Good", "Very good"]
TABLE = pd.DataFrame(COUNTS, columns=WORDS)


SUMS = {
    "last": (np.c_[COUNTS, TOTALS], "column 5 looks like a total"),
    "first": (np.c_[TOTALS, COUNTS], "column 0 looks like a total"),
    "middle": (np.insert(COUNTS, 2, TOTALS, axis=1), "column 2 looks like a total"),
    "twice": (np.c_[COUNTS, TOTALS, TOTALS], "column 5 looks like a total"),
    "top two": (np.c_[COUNTS, COUNTS[:, 3:].sum(axis=1)], "column 5 looks like a total"),
    "of shares": (np.c_[SHARES, np.ones(12)], "column 5 looks like a total"),
    "of percents": (np.c_[(100 * SHARES).round(), np.full(12, 100)], "column 5 looks like a total"),
    "base of percents": (np.c_[(100 * SHARES).round(1), TOTALS], "column 5 looks like a total"),
    "of single votes": (np.c_[np.eye(5)[RANKS], np.ones(120)], "column 5 looks like a total"),
    "from the top": (MANY[:, ::-1].cumsum(axis=1)[:, ::-1], r"-np\.diff"),
    "a mean": (np.c_[COUNTS, SHARES @ np.arange(5)], "column 5 looks like a total or a mean"),
    "a class left out": (SHARES[:, 1:], "a class seems to be missing"),
    "row last": (np.r_[COUNTS, [COUNTS.sum(axis=0)]], "row 12 looks like a total"),
    "row first": (np.r_[[COUNTS.sum(axis=0)], COUNTS], "row 0 looks like a total"),
    "row within": (np.insert(COUNTS, 7, COUNTS.sum(axis=0), 0), "row 7 looks like a total"),
    "subtotals": (
        np.insert(COUNTS, [3, 12], [COUNTS[:3].sum(axis=0), COUNTS[3:].sum(axis=0)], 0),
        "row 3 looks like a total",
    ),
    "a slip": (np.c_[COUNTS, TOTALS + 2 * (TOTALS == 30)], "column 5 looks like a total"),
    "two rows": (np.c_[COUNTS, TOTALS][:2], "column 5 looks like a total"),
    "row of shares": (np.r_[SHARES[:3], [SHARES[:3].sum(axis=0)]], "row 3 looks like a total"),
    "row twice": (np.insert(COUNTS, [1, 9], COUNTS.sum(axis=0), 0), "row 1 looks like a total"),
    "labels from the top": (1 * (RANKS[:, None] >= np.arange(5)), r"-np\.diff"),
    "cumulative": (COUNTS.cumsum(axis=1), r"cumulative.* np\.diff"),
    "cumulative but for the last": (SHARES.cumsum(axis=1)[:, :-1], r"cumulative.* np\.diff"),
    "cumulative from the top": (SHARES[:, ::-1].cumsum(axis=1)[:, ::-1].round(3), r"-np\.diff"),
}


@pytest.mark.parametrize("case", SUMS)
def test_sums_in_a_table_are_found_here_and_on_dask(case):
    Y, message = SUMS[case]
    with refused(message):
        MeanMembership().fit(X[: len(Y)], Y)
    with refused(message):
        MeanMembership().fit(da.from_array(X[: len(Y)], chunks=(5, 3)), Y)


def test_totals_that_only_their_names_give_away():
    with refused("column 'N' looks like a total"):
        check_target(TABLE.assign(N=TOTALS + np.arange(12)))
    with refused("column 'N' looks like a total"):
        check_target((100 * TABLE.div(TOTALS, axis=0)).round().assign(N=20))
    percents = pd.crosstab(X[:, 0].round(), RANKS, margins=True, normalize="index")
    with refused(f"row {len(percents) - 1} looks like a total"):
        check_target(percents)
    with refused("cumulative"):
        check_target(pd.DataFrame(COUNTS[:, ::-1].cumsum(axis=1)[:, ::-1]).add_prefix("at least "))
    with refused("'Unnamed: 0'.*item numbers"):
        check_target(TABLE.reset_index(names="Unnamed: 0"))


def test_totals_in_a_long_table_of_labels_and_counts():
    labels, counts = np.tile(range(5), 13), np.append(COUNTS, COUNTS.sum(axis=0))
    with refused("sample_weight in row 61 is the total"):
        MeanMembership().fit(X[:65], labels, counts)
    for rows in (10, 60):
        MeanMembership().fit(X[:rows], labels[:rows], counts[:rows])
    MeanMembership().fit(X[:10], labels[:10], np.full(10, 500))


@pytest.mark.parametrize("classes", [2, 3, 5, 11])
def test_random_counts_are_accepted(classes):
    rng = np.random.default_rng(classes)
    for rows in (2, 3, 4, 8, 30, 200):
        for votes in (1, 2, 5, 20, 100, 1000):
            for totals in (np.full(rows, votes), rng.integers(1, 2 * votes + 1, rows)):
                shares = rng.dirichlet(np.full(classes, 3), rows)
                assert check_target(rng.multinomial(totals, shares)).totals.sum() == totals.sum()


@pytest.mark.parametrize("shares", [[0.02, 0.04, 0.09, 0.25, 0.6], [0.5, 0.25, 0.15, 0.07, 0.03]])
def test_counts_that_honestly_rise_or_fall_are_accepted(shares):
    counts = np.random.default_rng(0).multinomial(50 * TOTALS, shares)
    assert len(set(np.sign(np.diff(counts)).flat)) == 1
    assert check_target(counts).kind == "counts"


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the shared data")
def test_real_tables_are_accepted():
    targets = []
    for path in SHARED_DATA.rglob("*.csv"):
        names = pd.read_csv(path, nrows=0).filter(
            regex=r"^(y_.*|y|rating|SURENESS|C\d|ratings_\d)$"
        )
        if len(names.columns):
            targets.append(check_target(pd.read_csv(path, usecols=names.columns)))
    assert {target.kind for target in targets} == {"labels", "counts", "shares"}


def test_every_estimator_looks(estimator):
    labels = np.where(np.arange(40) < 8, 99, RANKS[:40] % 2)
    with refused(r"\[99\]"):
        estimator.fit(X[:40], labels)


ENTRY_POINTS = {
    "score": lambda Y: MeanMembership().fit(ROWS, np.full(Y.shape, 2)).score(ROWS, Y),
    "maec": lambda Y: metrics.maec(Y, np.full(Y.shape, 2)),
    "concordance": lambda Y: metrics.concordance_index(Y, ROWS[:, 0]),
    "dominance": dominance.to_cumulative,
    "bands": lambda Y: ConformalBands(MeanMembership().fit(ROWS, np.full(Y.shape, 2)), ROWS, Y),
    "encoder": lambda Y: popm.FrameEncoder().fit(ROWS, Y),
    "clm": lambda Y: popm.clm("+".join(f"`{name}`" for name in Y) + "~ x", Y.assign(x=ROWS[:, 0])),
    "compare": lambda Y: compare({"mean": MeanMembership()}, ROWS, Y, cv=2),
}


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_every_entry_point_looks(entry):
    with refused("column 'All'"):
        ENTRY_POINTS[entry](TABLE.assign(All=TOTALS))
    with refused("do not rise"):
        ENTRY_POINTS[entry](TABLE.set_axis([f"r{k}" for k in (1, 2, 5, 3, 4)], axis=1))


def test_the_remedies_give_the_clean_fit():
    expected = ProportionalOdds().fit(ROWS, COUNTS).coef_
    rising, falling = COUNTS.cumsum(axis=1), COUNTS[:, ::-1].cumsum(axis=1)[:, ::-1]
    for Y in (np.diff(rising, axis=1, prepend=0), -np.diff(falling, axis=1, append=0)):
        assert_close(ProportionalOdds().fit(ROWS, Y).coef_, expected)
    assert_close(ProportionalOdds(classes=WORDS).fit(ROWS, TABLE[sorted(WORDS)]).coef_, expected)
    assert check_target(rising / rising.sum(axis=1, keepdims=True)).kind == "shares"
    assert len(check_target(TABLE.assign(All=TOTALS), [*WORDS, "All"]).classes) == 6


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
        with refused(rf"labels \[{skipped}\].*classes="):
            measure(labels, labels[::-1])
        assert measure(labels, labels, classes=labels) == 0
    assert metrics.squared_loss(labels, labels) == 0


@pytest.mark.parametrize("scale", [[0, 20, 40], [1, 1.5, 2], [0, 1, 5, 10, 50]])
def test_whole_scales_are_measured(scale):
    assert metrics.maec(scale[:-1], scale[1:]) == 1


def test_measures_notice_columns_in_another_order_than_the_predictions():
    names = ["clay", "silt", "sand", "gravel", "boulder"]
    model = ProportionalOdds(classes=names).fit(X, np.take(names, RANKS))
    predicted = model.predict(X)
    Y = pd.DataFrame(np.random.default_rng(0).multinomial(20, predicted), columns=names)
    mixed = ["gravel", "silt", "boulder", "sand", "clay"]
    expected = metrics.maec(Y, predicted)
    for order in (mixed, names[::-1]):
        with refused("fit far better as .'clay', 'silt', 'sand'.*classes="):
            metrics.maec(Y[order], predicted)
        with refused("columns of Y_true fit far better"):
            metrics.maec(Y.to_numpy(), pd.DataFrame(predicted, columns=names)[order])
        assert metrics.maec(Y[order], predicted, classes=model.classes_) == pytest.approx(expected)
    for compare_frames in (metrics.maec, dominance.dominates):
        with refused("has its classes in the order"):
            compare_frames(Y[mixed], pd.DataFrame(predicted, columns=names))


PANEL = pd.DataFrame(RANKS.reshape(30, 4) + 1, columns=list("abcd"))


@pytest.mark.parametrize(
    "column",
    [
        *(range(101, 131), range(30), np.arange(30) // 2 + 10, np.arange(30) // 10 + 10),
        *(np.full(30, 2024), PANEL.sum(axis=1), PANEL.mean(axis=1)),
    ],
    ids=["from 101", "from 0", "repeated", "a batch", "a year", "a sum", "a mean"],
)
def test_a_column_that_is_no_rater(column):
    with refused("column 'extra'.*raters="):
        from_raters(PANEL.assign(extra=column))
    assert (from_raters(PANEL.assign(extra=column), raters=list("abcd")).totals == 4).all()


def test_raters_who_differ_are_still_raters():
    panel = PANEL.clip(4).assign(harsh=PANEL["a"].clip(upper=3), rare=[2] + [None] * 29)
    assert from_raters(panel).classes == [1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match=r"column 'name' holds text.*raters="):
        from_raters(PANEL.assign(name="wine"))
    with pytest.raises(ValueError, match="order is unknown"):
        from_raters(PANEL.map(lambda vote: WORDS[vote - 1]).assign(lot=range(30)))
    with refused("column 'sample'"):
        from_raters(PANEL[:3].assign(sample=[1, 2, 3]))


def test_the_target_builders_look_too():
    words = pd.Categorical(WORDS, sorted(WORDS), ordered=True)
    long = TABLE.assign(Sum=TOTALS).reset_index().melt("index")
    long["variable"] = pd.Categorical(long["variable"], [*WORDS, "Sum"], ordered=True)
    with refused("column 'Sum' looks like a total"):
        from_long(long, item="index", label="variable", count="value")
    with refused(r"\[-9\].*no answer"):
        from_long(PANEL.replace({"a": {1: -9}}), item="b", label="a")
    with refused(r"\[99\].*no answer"):
        from_raters(PANEL.replace(5, 99))
    with refused("alphabetical"):
        from_raters(pd.DataFrame({"a": words, "b": words}))
    with refused(r"\[-99.0\].*no answer"):
        from_scores([0.3, 4.5, -99, 9.1], [0, 5, 10])
