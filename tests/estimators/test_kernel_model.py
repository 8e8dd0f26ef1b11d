"""The exact kernel model against Newton's method, the reference and the linear model."""

import numpy as np
import pytest
from scipy import sparse
from support import KERNELS, LINKS, assert_close, gram, labelled, newton, problem, standardised

from popm import KernelProportionalOdds, ProportionalOdds, reference

ALPHAS = [1e-4, 1e-2, 1, 100]
# Up to 200 rows the Gram matrix is factorised whole; beyond, only in part.
SMALL, LARGE = 60, 600


def assert_optimal(X, Y, *, alpha, kernel="rbf", gamma=None, weights=None):
    """On the training rows and on new ones."""
    rows = np.vstack([X, np.random.default_rng(1).normal(size=(50, X.shape[1]))])
    points = standardised(rows, X, weights)
    values = gram(kernel, points, points[: len(X)], gamma)
    expected = newton(values[: len(X)], Y, alpha, weights)(values)
    model = KernelProportionalOdds(alpha=alpha, kernel=kernel, gamma=gamma).fit(X, Y, weights)
    assert model.converged_
    assert_close(model.predict(rows), expected)


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("features", [1, 3, 7])
@pytest.mark.parametrize("rows", [SMALL, LARGE])
def test_rbf_fits_reach_the_optimum(rows, features, alpha):
    assert_optimal(*problem(rows, features, classes=4), alpha=alpha)


@pytest.mark.parametrize("alpha", [1e-4, 1])
@pytest.mark.parametrize(("rows", "features"), [(SMALL, 3), (400, 1), (400, 6)])
@pytest.mark.parametrize("kernel", KERNELS[1:])
def test_other_kernels_reach_the_optimum(kernel, rows, features, alpha):
    assert_optimal(*problem(rows, features), alpha=alpha, kernel=kernel)


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("rows", [SMALL, 400])
def test_labels_reach_the_optimum(rows, alpha):
    X, ranks = labelled(rows, classes=5)
    assert_optimal(X, np.eye(5)[ranks], alpha=alpha)


@pytest.mark.parametrize("gamma", [1e-4, 0.02, 5, 1e3])
@pytest.mark.parametrize("rows", [2, 199, 200, 201, 400])
def test_flat_and_spiky_kernels_reach_the_optimum(rows, gamma):
    assert_optimal(*problem(rows), alpha=0.01, gamma=gamma)


@pytest.mark.parametrize("alpha", [1e-4, 1])
@pytest.mark.parametrize(("rows", "distinct"), [(SMALL, 20), (400, 3), (LARGE, 300)])
def test_duplicate_rows_with_other_targets_reach_the_optimum(rows, distinct, alpha):
    X, Y = problem(rows, features=5)
    assert_optimal(X[np.arange(rows) % distinct], Y, alpha=alpha)


@pytest.mark.parametrize("rows", [SMALL, 400])
def test_uneven_weights_reach_the_optimum(rows):
    weights = np.geomspace(1e-3, 1e3, rows) * (np.arange(rows) % 7 > 0)
    assert_optimal(*problem(rows), alpha=0.1, weights=weights)


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("rows", [SMALL, 400])
def test_precomputed_kernels_reach_the_optimum(rows, alpha):
    X, Y = problem(rows + 30, features=4)
    values, Y, weights = reference.matern52(X, X[:rows]), Y[:rows], np.arange(rows) % 5
    model = KernelProportionalOdds(kernel="precomputed", alpha=alpha).fit(values[:rows], Y, weights)
    assert_close(model.predict(values), newton(values[:rows], Y, alpha, weights)(values))
    assert_close(model.predict_latent(values), values[:, model.support_] @ model.dual_coef_, 1e-8)


@pytest.mark.parametrize("rows", [SMALL, 400])
def test_a_float32_kernel_matrix_is_fitted_to_its_own_precision(rows):
    X, Y = problem(rows)
    values = reference.rbf(X)
    model = KernelProportionalOdds(kernel="precomputed").fit(values.astype(np.float32), Y)
    assert_close(model.predict(values), newton(values, Y, 0.1)(values), 1e-3)


@pytest.mark.parametrize("rows", [SMALL, 400])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda K: K[:, 1:], "must be the square kernel matrix"),
        (np.tril, "must be symmetric, but row 0, column 1"),
        (np.negative, "not positive semi-definite"),
        (lambda K: 1 - K, "not positive semi-definite"),
        (lambda K: K - 0.5 * np.eye(len(K)), "not positive semi-definite"),
    ],
    ids=["oblong", "lopsided", "negative", "distances", "indefinite"],
)
def test_matrices_that_are_not_kernels_are_refused(spoil, message, rows):
    X, Y = problem(rows)
    with pytest.raises(ValueError, match=message):
        KernelProportionalOdds(kernel="precomputed").fit(spoil(reference.rbf(X)), Y)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("alpha", [1e-4, 10])
@pytest.mark.parametrize("rows", [SMALL, LARGE])
def test_the_linear_kernel_is_the_linear_model(rows, alpha, link):
    X, Y = problem(rows, features=4)
    X = X * [1, 2, 0.5, 1] + [0, 1, 0, 3]
    for standardize in (True, False):
        settings = {"alpha": alpha, "link": link, "standardize": standardize}
        expected = ProportionalOdds(tol=1e-9, **settings).fit(X, Y).predict(X)
        model = KernelProportionalOdds(kernel="linear", **settings).fit(X, Y)
        assert_close(model.predict(X), expected)


@pytest.mark.parametrize("rows", [SMALL, 300])
def test_weights_equal_repeated_rows(rows):
    X, Y = problem(rows)
    counts = np.arange(rows) % 4
    repeated = KernelProportionalOdds().fit(X.repeat(counts, axis=0), Y.repeat(counts, axis=0))
    assert_close(KernelProportionalOdds().fit(X, Y, counts).predict(X), repeated.predict(X))


@pytest.mark.parametrize("rows", [SMALL, 400])
def test_a_tight_tolerance_is_met(rows):
    X, Y = problem(rows)
    model = KernelProportionalOdds(tol=1e-9, standardize=False).fit(X, Y)
    assert_close(model.predict(X), newton(reference.rbf(X), Y, 0.1)(reference.rbf(X)), 1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_reference_fit_and_the_public_attributes_describe_the_same_model(kernel):
    X, Y = problem(SMALL)
    weights, settings = np.arange(SMALL) % 3, {"alpha": 1, "kernel": kernel, "degree": 2}
    model = KernelProportionalOdds(**settings).fit(X, Y, weights)
    fit = reference.fit_kernel(X, Y, sample_weight=weights, tol=1e-10, **settings)
    assert_close(model.predict(X), fit.predict(X), 2e-6)
    assert_close(model.thresholds_, fit.thresholds, 1e-4)

    values = fit.features(X)[:, model.support_]
    latent = values @ model.dual_coef_
    assert_close(model.predict_latent(X), latent, 1e-9)
    loss = reference.cumulative_logit(latent, model.thresholds_, Y, weights)[0]
    assert_close(loss + latent[model.support_] @ model.dual_coef_ / 2, fit.objective, 1e-8)


@pytest.mark.parametrize("loss", ["log", "maec"])
@pytest.mark.parametrize("deviation", [0, 0.4])
def test_the_generalized_reference_is_a_stationary_point_of_its_definition(deviation, loss):
    X, Y = problem(25, classes=4)
    weights, alpha = np.arange(25) % 3 + 1, 0.5
    fit = reference.fit_generalized(
        X, Y, alpha=alpha, deviation=deviation, loss=loss, sample_weight=weights, tol=1e-10
    )
    predicted = 1 / (1 + np.exp(fit.features(X) @ fit.coef - fit.thresholds))
    slope = predicted - Y.cumsum(axis=1)[:, :-1]
    if loss == "maec":
        slope *= predicted * (1 - predicted) / np.hypot(slope, 0.02)
    slope *= weights[:, None]
    # g takes the sum of all thresholds' slopes, and each d_k its own, over their penalties.
    dual = slope.sum(axis=1, keepdims=True) / alpha + slope * deviation / alpha
    assert_close(fit.coef, dual, 1e-4)
    assert_close(slope.sum(axis=0), np.zeros(3), 1e-5)


def test_sparse_features_are_refused_with_the_way_out():
    X, Y = problem()
    with pytest.raises(TypeError, match=r"X is sparse.*toarray"):
        KernelProportionalOdds().fit(sparse.csr_array(X), Y)
