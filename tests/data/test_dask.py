"""Dask input, on a cluster of two worker processes and on Dask's own threads."""

import os
import signal
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import (
    MEMBERSHIP,
    assert_close,
    labelled,
    make,
    one_warning,
    problem,
    shares_of,
)

from popm import KernelProportionalOdds, ProportionalOdds
from popm._penalised import objective

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

# More rows than any design samples, so that each round of a fit goes to the workers.
X, Y = problem(4400)
RANKS = labelled(4400)[1]
WEIGHTS = np.arange(4400) % 4 / 2
UNEVEN = (0, 1500, 1, 0, 2899)
WORDS = ["low", "medium", "high"]
MODELS = {
    "linear": ProportionalOdds(),
    "stored": KernelProportionalOdds(n_components=15, random_state=0),
    "recomputed": KernelProportionalOdds(n_components=15, random_state=0, memory_budget_mb=0),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@pytest.fixture(scope="module")
def idle_client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **options,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(idle_client):
    with idle_client.as_current(), dask.config.set(scheduler="distributed"):
        yield idle_client


def array(values, chunks=UNEVEN):
    return da.from_array(values, chunks=(chunks, *values.shape[1:]))


def frame(table, chunks=UNEVEN):
    """Its partitions have lengths that Dask does not know."""
    parts = [table.iloc[start:stop] for start, stop in pairwise(np.cumsum([0, *chunks]))]
    return dd.from_map(lambda index: parts[index], range(len(parts)), meta=table.iloc[:0])


def assert_fits_alike(model, lazy, local):
    expected = shares_of(model.fit(*local), local[0])
    assert_close(shares_of(model.fit(*lazy), local[0]), expected)


@each_model
def test_arrays_in_uneven_empty_and_mismatched_blocks(client, model):
    lazy = da.from_array(X, (UNEVEN, (2, 1))), array(Y, 1300), array(WEIGHTS, (4000, 0, 400))
    assert_fits_alike(model, lazy, (X, Y, WEIGHTS))


@each_model
def test_frames_with_ordered_labels_and_classes_missing_from_a_block(client, model):
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    table["grade"] = pd.Categorical.from_codes(RANKS, WORDS, ordered=True)
    table = table.sort_values("grade", ignore_index=True)
    lazy, names = frame(table), ["a", "b", "c"]
    assert_fits_alike(model, (lazy[names], lazy["grade"]), (table[names], table["grade"]))
    assert list(model.classes_) == WORDS
    assert list(model.feature_names_in_) == names


def test_arrays_of_unknown_length(client):
    keep, features = X[:, 0] > -1, array(X, 1000)
    lazy = features[features[:, 0] > -1], array(RANKS, 1000)[features[:, 0] > -1]
    assert np.isnan(lazy[0].shape[0])
    assert_fits_alike(ProportionalOdds(), lazy, (X[keep], RANKS[keep]))


def test_a_bad_row_is_reported_from_a_worker(client):
    bad = X.copy()
    bad[[2000, 4000], 1] = np.nan
    with pytest.raises(ValueError, match="X has NaN in row 2000, column 1; drop"):
        ProportionalOdds().fit(array(bad), array(Y))


def test_rows_stay_on_the_workers_and_dask_knows_their_size(client, monkeypatch):
    rng = da.random.default_rng(0)
    features = rng.normal(size=(200_000, 3), chunks=(50_000, 3))
    labels = features[:, 0] + rng.logistic(size=200_000, chunks=50_000) > 0
    evaluate, held = objective.Objective.evaluate, []

    def evaluate_and_weigh(*args):
        held.append(sum(client.nbytes(summary=False).values()))
        return evaluate(*args)

    def sent_to_the_client(dask_worker):
        return sum(log["total"] for log in dask_worker.transfer_outgoing_log if not log["who"])

    monkeypatch.setattr(objective.Objective, "evaluate", evaluate_and_weigh)
    before = sum(client.run(sent_to_the_client).values())
    assert_close(ProportionalOdds().fit(features, labels).coef_, [1, 0, 0], 0.03)
    assert 0 < sum(client.run(sent_to_the_client).values()) - before < features.nbytes / 20
    assert min(held) >= features.nbytes


@each_model
def test_predictions_are_lazy_and_equal_the_local_ones(client, model):
    model.fit(X, Y)
    for method in (
        model.predict,
        model.predict_cumulative,
        model.predict_latent,
        model.predict_class,
    ):
        lazy = method(array(X))
        assert isinstance(lazy, da.Array)
        assert (lazy.shape, lazy.dtype) == (method(X).shape, method(X).dtype)
        assert_close(lazy.compute(), method(X), 1e-12)
    assert_close(model.predict(frame(pd.DataFrame(X))).compute(), model.predict(X), 1e-12)
    assert_close(model.score(array(X), array(Y)), model.score(X, Y), 1e-12)


def test_a_fitted_model_can_be_sent_to_a_worker_and_back(client):
    for model in MODELS.values():
        fitted = client.submit(model.fit, X[:50], Y[:50]).result()
        assert_close(fitted.predict(X), model.fit(X[:50], Y[:50]).predict(X))
        assert_close(client.submit(model.predict, X).result(), model.predict(X))


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["linear", "stored"])
def test_a_fit_survives_a_worker_killed_part_way(client, name, monkeypatch):
    model = MODELS[name]
    expected = model.fit(X, Y).predict(X)
    evaluate, passes, killed = objective.Objective.evaluate, [], []

    def evaluate_and_kill(*args):
        passes.append(len(killed))
        if len(passes) == 3:
            held = client.has_what()
            address = max(held, key=lambda worker: len(held[worker]))
            assert held[address]
            killed.append(client.run(os.getpid)[address])
            os.kill(killed[0], signal.SIGKILL)
        return evaluate(*args)

    monkeypatch.setattr(objective.Objective, "evaluate", evaluate_and_kill)
    assert_close(model.fit(array(X, 1100), array(Y, 1100)).predict(X), expected)
    assert passes[:4] == [0, 0, 0, 1]
    client.wait_for_workers(2, timeout=120)
    assert killed[0] not in client.run(os.getpid).values()


# The rest needs no cluster, and runs on Dask's threads.


@pytest.mark.parametrize("name", MEMBERSHIP)
def test_every_estimator_fits_a_small_dask_table_as_a_local_one(name):
    local = X[:30], Y[:30], WEIGHTS[:30]
    lazy = [array(values, (0, 12, 18)) for values in local]
    if name == "MembershipForest":
        with pytest.raises(TypeError, match=r"X\.compute\(\)"):
            make(name).fit(*lazy)
    else:
        assert_fits_alike(make(name), lazy, local)


@pytest.mark.parametrize("lazy", [(0,), (1,), (2,), (0, 1), (0, 2)], ids=str)
def test_dask_and_local_arguments_may_be_mixed(lazy):
    local = X, pd.Series(RANKS), WEIGHTS.tolist()
    mixed = [array(np.asarray(v)) if at in lazy else v for at, v in enumerate(local)]
    assert_fits_alike(ProportionalOdds(), mixed, local)


def test_many_blocks_are_summed_in_a_tree():
    assert_fits_alike(ProportionalOdds(alpha=1), (array(X, 60), array(Y, 60), 2.0), (X, Y, 2.0))


@each_model
def test_whole_blocks_may_have_zero_weight(model):
    weights = WEIGHTS * (np.arange(4400) >= 200)
    features = np.asfortranarray(X, np.float32)
    lazy = [array(values, (100, 100, 4200)) for values in (features, RANKS, weights)]
    assert_fits_alike(model, lazy, (features, RANKS, weights))


def test_named_columns_and_words_follow_classes():
    model = ProportionalOdds(classes=WORDS)
    for target in (pd.DataFrame(Y, columns=WORDS[::-1]), pd.Series(np.array(WORDS)[RANKS])):
        assert_fits_alike(model, (array(X), frame(target, (3000, 1400))), (X, target))
    assert model.predict_class(array(X)).compute().tolist() == model.predict_class(X).tolist()


def test_blocks_that_disagree_on_the_order_of_categories_are_refused():
    parts = [
        pd.Series(pd.Categorical.from_codes(RANKS[:2200], words, ordered=True))
        for words in (WORDS, WORDS[::-1])
    ]
    target = dd.from_map(lambda at: parts[at], range(2), meta=parts[0][:0], enforce_metadata=False)
    with pytest.raises(ValueError, match=r"blocks of Y .* different orders.*classes="):
        ProportionalOdds().fit(array(X, 2200), target)


def spoilt(values, *changes):
    values = values.astype(float)
    for row, value in changes:
        values[row] = value
    return values


FAULTS = {
    "NaN feature": (spoilt(X, (3000, np.nan), (4399, np.inf)), Y),
    "row of zeros": (X, spoilt(Y, (1500, 0), (1600, -1))),
    "cumulative": (X, Y.cumsum(axis=1)),
    "NaN label": (X, spoilt(RANKS, (1501, np.nan))),
    "continuous": (X, X[:, 0]),
    "one class": (X, np.ones(4400)),
    "words": (X, np.array(WORDS)[RANKS]),
    "negative weight": (X, Y, spoilt(WEIGHTS, (4000, -1))),
    "no weight": (X, Y, np.zeros(4400)),
    "short target": (X, Y[1:]),
    "short weights": (X, Y, WEIGHTS[1:]),
    "no rows": (X[:0], Y[:0]),
    "no features": (X[:, :0], Y),
    "flat features": (X[:, 0], Y),
    "deep target": (X, Y[:, :, None]),
    "no target": (X, None),
    "wide weights": (X, Y, Y),
}


@pytest.mark.parametrize("fault", [*FAULTS, "stray label"])
def test_bad_input_gets_the_local_message(fault):
    local = FAULTS.get(fault, (X, spoilt(RANKS, (3000, 7), (4000, 5))))
    model = ProportionalOdds(classes=None if fault in FAULTS else [0, 1, 2])
    with pytest.raises(ValueError, match=r"X|Y|sample_weight") as expected:
        model.fit(*local)
    with pytest.raises(ValueError, match=r"X|Y|sample_weight") as actual:
        model.fit(*(None if v is None else da.from_array(v, chunks=1500) for v in local))
    assert str(actual.value) == str(expected.value)


def test_the_table_is_judged_as_a_whole():
    totals = np.where(np.arange(4400) < 3000, 0.8, 1)[:, None]  # even within each block
    with pytest.raises(ValueError, match="a class seems to be missing"):
        ProportionalOdds().fit(array(X), array(Y * totals))
    with one_warning(r"empty classes, \[3\]"):
        model = ProportionalOdds(classes=range(4)).fit(array(X), array(RANKS))
    assert_close(model.predict(X)[:, :3], ProportionalOdds().fit(X, RANKS).predict(X))


def test_prediction_computes_nothing_until_asked_and_then_names_the_bad_row():
    model, bad = ProportionalOdds().fit(X, Y), spoilt(X, (1600, np.nan))
    known, unknown = model.predict(array(bad)), model.predict(frame(pd.DataFrame(bad)))
    with pytest.raises(ValueError, match="X has NaN in row 1600, column 0"):
        known.compute()
    with pytest.raises(ValueError, match=r"in block 4, counting .* X has NaN in row 99"):
        unknown.compute()
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(array(X[:, :2]))


def test_sparse_features_and_a_precomputed_kernel_must_be_in_memory():
    with pytest.raises(TypeError, match=r"X has sparse blocks.*X\.compute\(\)"):
        ProportionalOdds().fit(array(X, 2200).map_blocks(sparse.csr_matrix), Y)
    with pytest.raises(TypeError, match=r"X\.compute\(\)"):
        KernelProportionalOdds(kernel="precomputed").fit(da.eye(30, chunks=10), Y[:30])
