"""Each binding refuses arrays that it cannot read, and gives the same bits on any thread count."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import problem

from popm import KernelProportionalOdds, ProportionalOdds
from popm._backend.native import core
from popm._penalised.trees.binning import plain_binning
from popm._penalised.trees.boosting import Growth


def calls(rows, width):
    """For each binding: its name, arguments that are right, and those whose length is free."""
    rng = np.random.default_rng(0)
    X, Z = rng.normal(size=(rows, width)), rng.normal(size=(width + 1, width))
    vector, weights, free = X[0].copy(), rng.random(rows), np.array([-1.0, 0.0, 1.0])
    shares, labels = rng.dirichlet(np.ones(4), rows), rng.integers(0, 4, rows, dtype=np.int32)
    latent, square = rng.normal(size=(1, rows)), X.T @ X + np.eye(width)
    plain, kernel = core.Features(X, vector), core.Features(X, None, None, Z, "rbf", 0.01, 0.0, 1)
    loss = core.RowLoss("cumulative", "logit", shares, weights, free, 0.0)
    probit = core.RowLoss("cumulative", "probit", labels, weights, free, 0.0)
    curves = free[:, None] - np.arange(7.0) ** 2 / 9
    hessian = square, np.zeros((3, width)), np.eye(3), np.eye(3)
    shared = square, np.zeros((1, width)), np.eye(1), np.eye(3)
    strengths = np.ones(2), vector**2, np.ones((2, 2))
    group = np.zeros(rows, dtype=np.int32)
    side = min(rows, 1500)
    packed = rng.random(side * (side + 1) // 2)
    design = [
        "probit",
        X,
        vector,
        np.full(width, 0.1),
        shares[:, :2].copy(),
        shares[:, 2:].copy(),
        weights,
    ]
    linear = core.LinearModel(*design, labels, weights, 4, "cumulative")
    no_columns = [np.empty((rows, 0))] * 2
    parallel = core.LinearModel(*design[:4], *no_columns, None, labels, weights, 4, "cumulative")
    crossed = [np.zeros_like(labels), np.ones((1, 2)), np.zeros((4, 2)), np.ones((2, 2))]
    crossed += [*rng.random((3, 4, 2))]
    runs, singles = np.arange(rows + 1, dtype=np.uint64), weights.astype(np.float32)
    residuals, tested = rng.random((rows, 2, 2)), np.int32([[0, 0]])
    point = np.r_[np.zeros(1 + width), 1, 0, 0, 1, 0, 0, 0.1, 0.1]
    binning, growth = plain_binning(X), Growth.for_table(rows, width, False)
    trees = np.int32([1, 0]), np.int32([[0, 1, 2]]), np.ones((3, 2), np.float32)
    boosted = shares[:, 1:].astype("f4"), weights.astype("f4"), np.zeros((1, width), np.int8)
    roles = np.zeros((1, rows), np.uint8)
    return [
        ("Booster", [X, binning, *boosted, roles, free, growth, np.int64(0), 1], []),
        ("Features", [X, vector], []),
        ("Features", [X, vector, vector, Z, "rbf", 1.0, 0.0, 1], []),
        ("RowLoss", ["cumulative", "logit", shares, weights, free, 0.0], []),
        ("RowLoss", ["cumulative", "logit", labels, weights, free, 0.0], [4]),
        (
            "Preconditioner",
            [*hessian, None, None, np.ones(1), vector**2, np.ones((1, 2)), 1.0, 1],
            [8],
        ),
        ("Preconditioner", [*shared, np.ones((3, 2)), np.eye(2), *strengths, 1.0, 1], [8]),
        ("LinearModel", [*design, shares, weights, 4, "sequential"], [4, 5]),
        ("curve_loss", [shares, weights, -1.0, 0.5, curves], [4]),
        ("Marginal", [group[:, None], 1, latent.T, 1, False, 0.1], []),
        ("IntervalFamily", ["logit", group, labels - 1, labels, weights, rows, 3], []),
        ("standardise", [vector, vector, vector**2 + 1, 2.0], []),
        ("elementary", ["exp", vector], [1]),
        ("ordered_thresholds", [free], [0]),
        ("NoisyRows", ["probit", free - latent.T, weights, shares, 2.0, False, 0.01], []),
        ("ordered_step", [shares[:, :2].copy(), np.eye(4)[1:], np.ones(4), -np.ones(4)], []),
        ("solve_path", [rng.random((2, rows)), X], [1]),
        ("path_variances", [rng.random((2, rows))], [0]),
        ("tabulate", [kernel, "full", False, 1], []),
        ("multiply", [plain, vector[None], 1], []),
        ("multiply", [kernel, Z.T[:3].copy(), 1], []),
        ("round_trip", [X, Z, 1], []),
        ("multiply_transposed", [plain, latent, 1], []),
        ("multiply_transposed", [kernel, latent, 1], []),
        ("multiply_packed", [packed, latent[:, :side].copy(), 1], []),
        ("moments", [X, vector, weights, 1], []),
        ("normalise_shares", [7 * shares, 1], [0]),
        ("loss_of_latent", [loss, latent, 1], []),
        ("loss_of_latent", [probit, latent, 1], []),
        ("loss_of_features", [loss, plain, vector[None] / width, 1], []),
        ("loss_of_features", [probit, kernel, Z.T[:1] / width, 1], []),
        ("shares", ["logit", free, np.ones(2), latent[0], 1], [3]),
        ("information", ["logit", free, latent[0], weights, 1], [1]),
        ("tails", ["probit", latent[0], 1], [1]),
        ("log_mass", ["loglog", latent[0], latent[0] + weights, weights, np.int64(3), 1], []),
        ("row_likelihood", ["cauchit", free - latent.T, shares, weights, 1], []),
        ("row_likelihood", ["probit", free - latent.T, labels, weights, 1], [1]),
        ("linear_newton", [linear, point, 0.1, 1], []),
        ("linear_derivatives", [linear, point, np.int64(2), weights, 1], []),
        (
            "linear_refits",
            [linear, point, np.ones(len(point)), 0.0, np.int64(1), rng.random((2, rows)), 1],
            [],
        ),
        ("newton_start", [parallel, vector**2, free, np.int64(2), 0.1, 1], []),
        ("crossed_effects", [np.c_[labels, labels], weights, *crossed, 1e-6, np.int64(9), 1], [0]),
        ("level_agreement", [residuals, weights, labels[None], tested, 1], []),
        ("ngram_counts", [labels.astype(np.uint32), runs, 1], []),
        ("sparse_gram_times", [singles, labels, runs, np.int64(4), X.astype(np.float32), 1], [4]),
        ("row_keys", [X, 1], [0]),
        ("curve_information", [-1.0, 0.5, curves, latent[0], weights, True, 1], [2]),
        ("curve_scatter", [-1.0, 0.5, curves, latent[0], shares, weights, 1], [2]),
        ("dirichlet_rows", ["probit", free - latent.T, shares, weights, 2.0, False, 0.01, 1], []),
        ("curve_cuts", [-1.0, 0.5, curves, latent[0], 1], [2, 3]),
        ("loss_of_latent", [core.curve_loss(labels, None, -1.0, 0.5, curves), latent, 1], []),
        ("matrix_product", [1.0, X, square, 0.0, np.zeros(X.shape), 1], []),
        ("weighted_gram", [X, weights, 1], [0]),
        ("solve_lower", [np.linalg.cholesky(square), X.T.copy(), 1], [1]),
        ("cholesky", [square, 1], []),
        ("settle_thresholds", ["logit", labels, weights, latent[0], free, np.int64(1), 1], [4]),
        ("tree_edges", [X, 1], [0]),
        ("tree_bins", [X, binning, 1], []),
        ("tree_scores", [X, binning, *trees, 1], [4]),
    ]


NAMES = [name for name, _, _ in calls(6, 3)]
each_call = pytest.mark.parametrize("index", range(len(NAMES)), ids=NAMES)


def test_no_binding_is_left_out():
    public = {name for name in dir(core) if not name.startswith("_")}
    without_arrays = {"active_isa", "compiler", "link_names", "runnable_isas", "select_isa"}
    assert public - set(NAMES) == {*without_arrays, "limit_helpers", "ngram_buckets"}
    stub = Path(core.__file__).with_name("_core.pyi").read_text()
    assert public == set(re.findall(r"^(?:def |class )?([A-Za-z]\w*)[(:]", stub, re.M))


def spoilt(array, free_length):
    yield from (array.astype(dtype) for dtype in ("i8", "f2", "c16", "O"))
    yield array[None, None]
    yield np.array(array.flat[0])
    if array.size > 1:
        yield np.repeat(array, 2, axis=-1)[..., ::2]
    if array.itemsize > 1:
        yield array.astype(array.dtype.newbyteorder())
        yield np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    yield array.tolist()
    if not free_length:
        yield array[..., :-1].copy()
        yield np.concatenate([array, array], axis=-1)


@each_call
def test_wrong_types_shapes_and_layouts_are_refused(index):
    name, arguments, free_lengths = calls(6, 3)[index]
    function = getattr(core, name)
    function(*arguments)
    for at, argument in enumerate(arguments):
        if isinstance(argument, np.ndarray):
            wrong = spoilt(argument, at in free_lengths)
        else:
            wrong = {str: ["unknown"], int: [0, -1], float: [], bool: [], type(None): []}.get(
                type(argument), [None]
            )
        for value in wrong:
            with pytest.raises((TypeError, ValueError)):
                function(*arguments[:at], value, *arguments[at + 1 :])


ONES, RANKS = np.ones((3, 2)), np.int32([0, 1, 1])
KERNEL = core.Features(ONES, None, None, ONES[:2], "rbf", 1.0, 0.0, 1)
FROZEN = np.frombuffer(np.eye(2).tobytes()).reshape(2, 2)


def loss(target=RANKS, parameters=1, kind="cumulative", link="logit"):
    return core.RowLoss(kind, link, target, None, np.zeros(parameters), 0.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: loss(RANKS + 1), "labels must lie below"),
        (lambda: loss(RANKS - 1), "labels must lie below"),
        (lambda: loss(parameters=0), "at least 2"),
        (lambda: loss(ONES.astype(np.float32)), "wrong dtype"),
        (lambda: loss(kind="threshold_log", link="probit"), "must be the logit"),
        (lambda: core.loss_of_latent(loss(), np.ones((2, 3)), 1), "wrong shape"),
        (lambda: core.loss_of_features(loss(RANKS[:2]), KERNEL, ONES[:1], 1), "as many rows"),
        (lambda: core.tabulate(KERNEL, "packed", False, 1), "must be square"),
        (lambda: core.tabulate(KERNEL, "symmetric", False, 1), "must be square"),
        (lambda: core.tabulate(core.Features(ONES, None), "full", False, 1), "have a kernel"),
        (lambda: core.Features(np.broadcast_to(ONES[0], (3, 2)), None), "contiguous"),
        (lambda: core.Features(ONES[::-1], None), "contiguous"),
        (lambda: core.Features(ONES, None, None, ONES, "rbf", np.nan, 0.0, 1), "gamma"),
        (lambda: core.ordered_thresholds(np.zeros(0)), "must not be empty"),
        (lambda: core.shares("logit", np.zeros(0), np.zeros(0), ONES[0], 1), "must not be empty"),
        (lambda: core.weighted_gram(ONES, np.ones(3, np.float32), 1), "wrong dtype"),
        (lambda: core.cholesky(FROZEN, 1), "not writeable"),
        (lambda: core.solve_lower(np.eye(2), FROZEN, 1), "not writeable"),
        (lambda: core.matrix_product(1.0, FROZEN, FROZEN, 0.0, FROZEN, 1), "not writeable"),
        (lambda: core.log_mass("logit", ONES[0], ONES[0], None, 4, 1), "from 0 to 3"),
        (lambda: core.select_isa("sse9"), "cannot run here"),
    ],
)
def test_inconsistent_arguments_are_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_preconditioner_checks_the_vectors_that_it_maps():
    change, right = core.Preconditioner(*calls(6, 3)[NAMES.index("Preconditioner")][1]), np.ones(8)
    assert change.step(right, 1.0, right).shape == change.pull_back(right, 1.0).shape == (8,)
    for wrong in spoilt(right, free_length=False):
        for method, *arguments in [
            (change.step, wrong, 1.0, right),
            (change.step, right, 1.0, wrong),
            (change.pull_back, wrong, 1.0),
        ]:
            with pytest.raises((TypeError, ValueError)):
                method(*arguments)


def test_handles_keep_their_arrays_alive():
    features = core.Features(np.full((5000, 8), 3.0), np.ones(8))
    bound = core.RowLoss(
        "cumulative", "logit", np.zeros(5000, np.int32), np.ones(5000), np.ones(1), 0
    )
    clutter = [np.full(size, np.nan) for size in (1, 8, 2500, 5000, 40_000) * 4]
    value = core.loss_of_features(bound, features, np.full((1, 8), 1 / 16), 1)[0]
    assert value == pytest.approx(5000 * np.log(2))
    del clutter


@pytest.mark.parametrize(("rows", "width"), [(100_000, 5), (1500, 300)])
def test_any_thread_count_gives_the_same_bits(isa, rows, width):
    for name, arguments, _ in calls(rows, width)[NAMES.index("tabulate") :]:
        outputs = []
        for threads in (1, 2, 5):
            copies = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments[:-1]]
            result = getattr(core, name)(*copies, threads)
            # Some bindings write their result into an argument.
            outputs.append([*(result if isinstance(result, tuple) else [result]), *copies])
        for first, *others in zip(*outputs, strict=True):
            for other in others:
                assert first is other or pickle.dumps(first) == pickle.dumps(other), name


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (ProportionalOdds(), 50_000),
        (KernelProportionalOdds(), 800),
        (KernelProportionalOdds(n_components=100, random_state=0, memory_budget_mb=0), 5000),
    ],
)
def test_fits_give_the_same_bits_on_any_thread_count(model, rows):
    X, Y = problem(rows)
    alone, together = (model.set_params(n_threads=n).fit(X, Y).predict(X) for n in (1, 3))
    assert_array_equal(alone, together)
