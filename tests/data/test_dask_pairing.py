"""X and Y from one Dask frame stay paired, and the user's graph runs once."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import assert_close, labelled, problem, refused

from popm import OrdinalClassifier, ProportionalOdds, metrics

XS, YS = ["a", "b", "c"], ["y1", "y2", "y3"]
TABLE = pd.DataFrame(np.hstack(problem(200)), columns=XS + YS)
TABLE = TABLE.assign(label=labelled(200)[1], w=np.arange(200) % 3 + 1, id=np.arange(200) * 7 % 200)
LOCAL = ProportionalOdds().fit(TABLE[XS], TABLE[YS], TABLE["w"])
RUNS = []


def jumbled(part):
    """The rows in another order on each run, as after a shuffle."""
    RUNS.append(1)
    return part.sample(frac=1, random_state=len(RUNS))


@pytest.fixture
def lazy():
    RUNS.clear()
    return dd.from_pandas(TABLE, 4).map_partitions(jumbled, meta=TABLE[:0])


@pytest.mark.parametrize(
    "move",
    [
        lambda f: f.shuffle("id"),
        lambda f: f.set_index("id", divisions=[0, 70, 199]),
        lambda f: f[[*XS, "id"]].merge(dd.from_pandas(TABLE.drop(columns=XS), 3), on="id"),
        lambda f: f[f["w"] > 0],
    ],
    ids=["shuffle", "set_index", "merge", "filter"],
)
def test_fit_and_score_run_the_graph_once(lazy, move):
    frame = move(lazy)
    given = frame[XS], frame[YS], frame["w"]
    assert_close(ProportionalOdds().fit(*given).coef_, LOCAL.coef_)
    assert len(RUNS) == 4
    assert_close(LOCAL.score(*given), LOCAL.score(TABLE[XS], TABLE[YS], TABLE["w"]))
    assert len(RUNS) == 8
    expected = metrics.maec(TABLE[YS], LOCAL.predict(TABLE[XS]))
    assert_close(metrics.maec(frame[YS], LOCAL.predict(frame[XS])), expected)


def test_the_classifier_keeps_rows_paired(lazy):
    frame, model = lazy.shuffle("id"), OrdinalClassifier(ProportionalOdds())
    expected = model.fit(TABLE[XS], TABLE["label"]).estimator_.coef_
    assert_close(model.fit(frame[XS], frame["label"]).estimator_.coef_, expected)
    assert len(RUNS) == 4
    assert model.score(frame[XS], frame["label"]) == model.score(TABLE[XS], TABLE["label"])


def test_arrays_from_one_source_stay_paired():
    RUNS.clear()
    whole = da.from_array(TABLE.to_numpy(), chunks=(50, -1))
    whole = whole.map_blocks(lambda b: jumbled(pd.DataFrame(b)).to_numpy(), meta=whole._meta)
    assert_close(
        ProportionalOdds().fit(whole[:, :3], whole[:, 3:6], whole[:, 7]).coef_, LOCAL.coef_
    )
    assert len(RUNS) == 4


def test_arrays_from_separate_shuffles_are_refused():
    frame = dd.from_pandas(TABLE, 4).shuffle("id")
    with refused("same merges or shuffles.*persist"):
        ProportionalOdds().fit(frame[XS].to_dask_array(), frame[YS].to_dask_array())
    frame = frame.persist()
    arrays = (frame[names].to_dask_array() for names in (XS, YS, "w"))
    assert_close(ProportionalOdds().fit(*arrays).coef_, LOCAL.coef_)


def test_a_target_computed_apart_from_a_merge_is_refused():
    frame = dd.from_pandas(TABLE[[*XS, "id"]], 4).merge(dd.from_pandas(TABLE[[*YS, "id"]], 3))
    for call in (ProportionalOdds().fit, LOCAL.score):
        with refused("same merges or shuffles"):
            call(frame[XS], frame[YS].compute().to_numpy())
    ordered = TABLE.set_index("id").sort_index()
    model = ProportionalOdds().fit(frame.set_index("id")[XS], ordered[YS], ordered["w"])
    assert_close(model.coef_, LOCAL.coef_)


def test_an_index_in_another_order_is_refused():
    X, Y = dd.from_pandas(TABLE[XS], 4), TABLE[YS].sample(frac=1, random_state=0)
    for target in (Y, dd.from_pandas(Y, 3, sort=False)):
        for call in (ProportionalOdds().fit, LOCAL.score):
            with refused("X and Y have the same index labels on different rows"):
                call(X, target)
    assert ProportionalOdds().fit(X, Y.set_axis(Y.index + 1)).converged_  # other labels
