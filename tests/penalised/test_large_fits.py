"""Landmarks, and inputs too large to copy."""

import numpy as np
import pytest
from scipy import linalg, sparse
from support import (
    KERNELS,
    assert_close,
    gram,
    having,
    labelled,
    make,
    peak_bytes,
    problem,
    standardised,
)

from popm import KernelProportionalOdds, ProportionalOdds, kernels, reference
from popm.metrics import maec

# Landmarks are drawn from a pool of 4,000 rows, so these take passes over rows outside it.
ROWS = 4500


def landmarks(count=30, **settings):
    return KernelProportionalOdds(n_components=count, **{"random_state": 0} | settings)


@pytest.mark.parametrize(("rows", "budget"), [(300, 512), (ROWS, 512), (ROWS, 0)])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_landmark_fit_is_the_optimum_on_its_landmarks(kernel, rows, budget):
    X, Y = problem(rows, features=4)
    X, weights = X * [1, 10, 0.1, 1] + 50, np.arange(rows) % 3
    model = landmarks(kernel=kernel, alpha=3, memory_budget_mb=budget).fit(X, Y, weights)
    assert len(set(model.support_)) == (4 if kernel == "linear" else 30)
    assert weights[model.support_].all()

    points = standardised(X, X, weights)
    values = gram(kernel, points, points[model.support_])
    whitened = linalg.solve(linalg.cholesky(values[model.support_], lower=True), values.T).T
    expected = reference.fit_linear(
        whitened, Y, alpha=3, sample_weight=weights, standardize=False, tol=1e-10
    )
    assert_close(model.predict(X), expected.predict(whitened), 1e-5)
    assert_close(model.predict_latent(X), values @ model.dual_coef_, 1e-9)


@pytest.mark.parametrize("name", sorted(set(having("n_components")) - {"landmarks"}))
def test_stored_and_recomputed_kernel_values_agree(name):
    X, ranks = labelled(ROWS)
    stored, recomputed = (
        make(name, n_components=12, memory_budget_mb=budget).fit(X, ranks) for budget in (512, 0)
    )
    assert_close(stored.predict(X), recomputed.predict(X))


@pytest.mark.parametrize("kernel", KERNELS)
def test_landmarks_come_near_the_exact_model(kernel):
    X, Y = problem(1500, features=2)
    train, test = (X[:1000], Y[:1000]), (X[1000:], Y[1000:])
    exact = KernelProportionalOdds(kernel=kernel, alpha=1, n_components=None).fit(*train)
    model = landmarks(150, kernel=kernel, alpha=1).fit(*train)
    assert model.score(*test) == pytest.approx(exact.score(*test), rel=0.01)
    assert maec(exact.predict(X), model.predict(X)) < 0.02


@pytest.mark.parametrize("count", [99, 100, 5000])
def test_enough_landmarks_give_the_exact_model(count):
    X, Y = problem(100, features=1)
    exact = KernelProportionalOdds(n_components=None).fit(X, Y)
    assert_close(landmarks(count).fit(X, Y).predict(X), exact.predict(X), 1e-5)


@pytest.mark.parametrize("rows", [300, 4100])
def test_landmarks_of_a_precomputed_kernel(rows):
    X, Y = problem(rows)
    expected = landmarks(standardize=False).fit(X, Y).predict(X)
    values = kernels.rbf(X)  # the same bits, so that ties between landmarks fall alike
    assert_close(landmarks(kernel="precomputed").fit(values, Y).predict(values), expected, 2e-6)


def test_auto_takes_landmarks_beyond_5000_rows():
    X, Y = problem(5001, features=7)
    model = KernelProportionalOdds(alpha=100, random_state=0)
    assert len(model.fit(X, Y).support_) == 1000
    assert len(model.fit(X[1:], Y[1:]).support_) == 5000


def test_random_state_decides_the_landmarks():
    X, Y = problem(300)

    def chosen(state):
        return landmarks(random_state=state).fit(X, Y).support_.tolist()

    assert chosen(1) == chosen(1) == chosen(np.random.default_rng(1)) != chosen(2)
    assert chosen(np.random.RandomState(1)) == chosen(np.random.RandomState(1))


def test_the_memory_budget_decides_whether_kernel_values_are_kept():
    X, ranks = labelled(100_000)
    block = 100_000 * 50 * 8

    def peak(budget):
        return peak_bytes(lambda: landmarks(50, memory_budget_mb=budget / 2**20).fit(X, ranks))

    assert peak(block - 1) < block / 4
    assert block < peak(block) < 1.25 * block


@pytest.fixture(scope="module")
def tall():
    X, ranks = labelled(150_000, features=48)
    return X.astype(np.float32), ranks


@pytest.mark.parametrize("form", ["float32", "Fortran", "mapped float32", "mapped float64"])
@pytest.mark.parametrize(
    "model", [ProportionalOdds(), landmarks(10, memory_budget_mb=0)], ids=["linear", "landmarks"]
)
def test_large_features_are_not_copied(model, form, tall, tmp_path):
    values, ranks = tall
    X = np.asfortranarray(values) if form == "Fortran" else values
    if form.startswith("mapped"):
        np.save(tmp_path / "X.npy", values.astype(form.split()[1]))
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert peak_bytes(lambda: model.fit(X, ranks).predict(X)) < values.nbytes / 2
    predicted = model.predict(X[:100])
    assert_close(predicted, model.fit(values.astype(np.float64), ranks).predict(values[:100]))


@pytest.mark.parametrize(("features", "alpha"), [(300, 0), (300, 1), (5000, 10)])
def test_sparse_features_are_never_made_dense(features, alpha):
    rows, rng = 40_000, np.random.default_rng(0)
    places = np.arange(3 * rows) // 3, rng.integers(0, features, 3 * rows)
    X = sparse.csr_array((rng.normal(size=3 * rows), places))
    ranks = np.digitize(X @ rng.normal(0, 0.3, features) + rng.logistic(size=rows), [-1, 1])
    model = ProportionalOdds(alpha=alpha)
    assert peak_bytes(lambda: model.fit(X, ranks).predict(X)) < 40_000 * 300 * 8 / 6

    _, d_latent, d_thresholds = reference.cumulative_logit(
        X @ model.coef_, model.thresholds_, ranks
    )
    variance = (X * X).mean(axis=0) - X.mean(axis=0) ** 2
    gradient = np.append(d_latent @ X + alpha * variance * model.coef_, d_thresholds)
    assert abs(gradient).max() < 1e-7 * rows
