"""`converged_` under uneven weights, millions of votes and kernels that rounding spoils."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit
from support import assert_close, labelled, newton, problem

from popm import KernelGeneralizedOdds, KernelProportionalOdds, ProportionalOdds, kernels
from popm.baselines import KernelMultinomialLogit


@pytest.mark.parametrize("weight", [1e4, 1e9])
def test_a_heavy_row_leaves_the_light_ones_within_tol(weight):
    X, Y = problem(60)
    weights = np.where(np.arange(60) == 3, weight, 1.0)
    expected = newton(X @ X.T, Y, 1.0, weights)(X @ X.T)
    model = ProportionalOdds(alpha=1, standardize=False).fit(X, Y, weights)
    assert model.converged_
    assert_close(model.predict(X), expected)


def test_sparse_rows_of_weight_zero_do_not_count_as_zeros_of_a_timestamp():
    X, ranks = labelled(500)
    X[:, 0], weights = 1.7e9 + 60 * X[:, 0], np.ones(500)
    X[:5, 0] = weights[:5] = 0
    model = ProportionalOdds().fit(sparse.csr_array(X), ranks, weights)
    assert_close(model.coef_, ProportionalOdds().fit(X[5:], ranks[5:]).coef_, 1e-5)


@pytest.mark.parametrize("kind", [KernelGeneralizedOdds, KernelMultinomialLogit])
def test_millions_of_votes_converge_where_shares_are_often_zero(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    latent = np.sin(2 * X[:, 0]) + X[:, 1] + 0.4 * rng.normal(size=300)
    shares = np.diff(expit([-1.5, 0, 1.5] - latent[:, None]), prepend=0, append=1)
    Y, weights = rng.multinomial(rng.geometric(0.1, 300), shares), rng.uniform(1e6, 5e6, 300)
    model = kind(max_iter=500).fit(X, Y, weights)
    assert model.converged_
    if kind is KernelMultinomialLogit:  # at the optimum, alpha a = weights (y - p)
        residuals = Y / Y.sum(axis=1, keepdims=True) - model.predict(X)
        assert_close(0.1 * model.dual_coef_.T / weights[:, None], residuals, 1e-5)


@pytest.mark.parametrize("landmarks", [None, 50])
@pytest.mark.parametrize("size", [1, 1e2, 1e4, 1e6, 1e9])
def test_a_small_feature_beside_a_large_one_is_fitted_or_refused(size, landmarks):
    X, ranks = labelled(400)
    X[:, 2] *= size
    model = KernelProportionalOdds(kernel="linear", standardize=False, n_components=landmarks)
    if size > 1e4:
        with pytest.raises(ValueError, match=r"rounding.*Standardise X"):
            model.fit(X, ranks)
    else:
        expected = ProportionalOdds(alpha=0.1, standardize=False).fit(X, ranks).predict(X)
        assert_close(model.fit(X, ranks).predict(X), expected, 1e-5)


NOT_KERNELS = {
    "distances": lambda X: cdist(X, X),
    "similarities without a diagonal": lambda X: kernels.rbf(X) - np.eye(len(X)),
    "neighbours": lambda X: 1.0 * (cdist(X, X) < 1.5),
    "the sigmoid kernel": lambda X: np.tanh(X @ X.T + 1),
}


@pytest.mark.parametrize("landmarks", [None, 3])
@pytest.mark.parametrize("name", NOT_KERNELS)
def test_a_matrix_that_is_no_kernel_is_refused(name, landmarks):
    X, ranks = labelled(300)
    model = KernelProportionalOdds(kernel="precomputed", n_components=landmarks, random_state=0)
    with pytest.raises(ValueError, match="not a kernel matrix"):
        model.fit(NOT_KERNELS[name](X), ranks)


def test_a_kernel_written_to_four_digits_is_taken():
    X, ranks = labelled(150, features=8)
    exact, model = kernels.rbf(X), KernelProportionalOdds(kernel="precomputed")
    assert_close(
        model.fit(exact.round(4), ranks).predict(exact),
        model.fit(exact, ranks).predict(exact),
        0.01,
    )
