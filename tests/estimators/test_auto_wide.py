"""AutoMembership on wide and sparse tables."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.special import expit
from support import assert_close, peak_bytes

import popm
from popm import AutoMembership, ProportionalOddsCV, kernels
from popm._predictors.wide import sparse_matern


def shares_at(latent):
    return np.diff(expit([-1.0, 1.0] - latent[:, None]), prepend=0, append=1)


def reviews(rows=900, words=300):
    """Counts of rare words, and last a price whose effect no correlation shows."""
    rng = np.random.default_rng(0)
    counts, price = rng.random((rows, words)) < 3 / np.arange(10, words + 10), rng.normal(size=rows)
    latent = counts @ rng.normal(0, 0.3, words) + 1.5 * np.cos(2 * price)
    return sparse.csr_array(np.c_[counts, 500 + 100 * price]), shares_at(latent - latent.mean())


@pytest.fixture(scope="module")
def fitted():
    X, Y = reviews()
    return AutoMembership(cv=2, random_state=0).fit(X[:400], Y[:400])


def test_a_measurement_among_words_is_found(fitted):
    X, Y = reviews()
    linear = ProportionalOddsCV().fit(X[:400], Y[:400])
    assert -fitted.score(X[400:], Y[400:]) < 0.6 * -linear.score(X[400:], Y[400:])
    assert fitted.feature_importances_.argmax() == 300


def test_a_sparse_model_reads_any_format_and_is_saved(fitted, tmp_path):
    X = reviews()[0][:50]
    popm.save(fitted, tmp_path / "reviews.popm")
    assert_array_equal(popm.load(tmp_path / "reviews.popm").predict(X), fitted.predict(X))
    for form in (X.toarray(), X.tocsc(), sparse.coo_matrix(X)):
        assert_close(fitted.predict(form), fitted.predict(X), 1e-12)


def test_the_sparse_kernel_is_the_dense_one():
    X = reviews(300)[0][:, :-1]
    expected = kernels.matern32(X.toarray(), X[:20].toarray(), gamma=0.1)
    assert_close(sparse_matern(X, X[:20], 0.1), expected, 1e-12)


def test_empty_columns_take_little_memory():
    X, Y = reviews(200)
    hashed = sparse.csr_array((X.data, X.indices * 3001, X.indptr), shape=(200, 2**20))
    model = AutoMembership(cv=2, memory_budget_mb=128, random_state=0)
    assert peak_bytes(lambda: model.fit(hashed, Y)) < 1.2 * 128 * 2**20
    assert model.feature_importances_.argmax() == 300 * 3001


def test_a_few_of_many_columns_are_found_within_the_memory_budget():
    X = np.random.default_rng(0).normal(size=(300, 1500))
    Y = shares_at(X[:, 7] + 1.5 * abs(X[:, 1000]))
    model = AutoMembership(cv=2, memory_budget_mb=40, random_state=0)
    assert peak_bytes(lambda: model.fit(X[:200], Y[:200])) < 1.2 * 40 * 2**20
    assert {*np.argsort(model.feature_importances_)[-2:]} == {7, 1000}
    assert -model.score(X[200:], Y[200:]) < 0.1  # the mean scores 0.4
