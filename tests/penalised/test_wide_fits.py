"""Many columns: sketched Hessians, empty columns, and separation without a full Hessian."""

import numpy as np
import pytest
from scipy import sparse
from support import LINKS, assert_close, one_warning, peak_bytes

from popm import KernelGeneralizedOdds, ProportionalOdds, reference
from popm._estimators import generalized
from popm._penalised.designs import linear


@pytest.fixture
def never_full(monkeypatch):
    """Takes 450 columns down the path of many thousands."""
    monkeypatch.setattr(linear, "MOST_FULL", 400)


def walks(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)).cumsum(axis=1)
    return X, np.digitize((X[:, 100] - X[:, 300]) / 10 + rng.logistic(size=rows), [-1.5, 0, 1.5])


def newton_step(model, X, ranks, alpha):
    """The most that a score would move, if the loss had a tenth of its curvature at the start."""
    _, d_latent, _ = reference.cumulative_logit(X @ model.coef_, model.thresholds_, ranks)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    gradient = d_latent @ Z + alpha * model.coef_ * X.std(axis=0)
    return abs(Z @ np.linalg.solve(0.03 * Z.T @ Z + alpha * np.eye(Z.shape[1]), gradient)).max()


@pytest.mark.parametrize("container", [np.float32, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("most_full", [3072, 400])
def test_correlated_columns_converge_in_few_iterations(most_full, container, monkeypatch):
    monkeypatch.setattr(linear, "MOST_FULL", most_full)
    X, ranks = walks(300, 450)
    X = X.astype(np.float32).astype(np.float64)
    model = ProportionalOdds(alpha=0.1).fit(container(X), ranks)
    assert model.converged_
    assert model.n_iter_ < 200
    assert newton_step(model, X, ranks, 0.1) < 1e-5


def test_a_wide_fit_has_the_same_bits_on_any_number_of_threads():
    X, ranks = walks(4000, 450)
    one, three = (ProportionalOdds(alpha=1, n_threads=n).fit(X, ranks) for n in (1, 3))
    assert_close(one.coef_, three.coef_, 0)


def test_empty_columns_change_nothing_and_take_next_to_no_memory():
    X = sparse.random_array((500, 60), density=0.1, random_state=0, format="csr")
    ranks, width = np.arange(500) % 3, 2**20
    padded = sparse.csr_array((X.data, X.indices * 17_000, X.indptr), shape=(500, width))
    plain, model = ProportionalOdds(alpha=1).fit(X, ranks), ProportionalOdds(alpha=1)
    assert peak_bytes(lambda: model.fit(padded, ranks)) < 6 * 8 * width
    assert_close(model.predict(padded), plain.predict(X), 1e-12)
    assert model.n_iter_ == plain.n_iter_


def levels(rows=9000, count=450):
    """A slope and a factor whose first level is the reference. Each level has every class."""
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=rows), np.arange(rows) % count
    ranks = np.digitize(x + rng.logistic(size=rows), [-1, 1])
    ranks[: 3 * count] = np.arange(3 * count) // count
    dummies = sparse.csr_array((np.ones(rows), (np.arange(rows), level)))[:, 1:]
    return x, level, ranks, lambda: sparse.hstack([dummies, x[:, None]], format="csr")


@pytest.mark.usefixtures("never_full")
@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("separated", [0, 5], ids=["by all columns together", "by one column"])
def test_separation_is_found_without_a_full_hessian(separated, link):
    _, level, ranks, features = levels()
    ranks[level == separated] = 2
    with one_warning("separation"):
        assert not ProportionalOdds(link=link).fit(features(), ranks).converged_


@pytest.mark.usefixtures("never_full")
@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("far", [30, 999_999])
def test_a_far_row_is_not_taken_for_separation(far, link):
    x, _, ranks, features = levels()
    x[-1], ranks[-1] = far, 2
    model = ProportionalOdds(link=link, standardize=False).fit(features(), ranks)
    assert model.converged_
    assert_close(
        model.coef_, ProportionalOdds(link=link).fit(features()[:-1], ranks[:-1]).coef_, 0.05
    )


@pytest.mark.usefixtures("never_full")
def test_collinearity_is_found_without_a_full_hessian():
    _, level, ranks, features = levels()
    X = sparse.hstack([features(), (level == 0)[:, None]], format="csr")
    with one_warning("not unique"):
        model = ProportionalOdds().fit(X, ranks)

    assert_close(model.predict(X), ProportionalOdds().fit(features(), ranks).predict(features()))


@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_a_full_metric_on_a_wide_table_needs_no_square_of_its_width(kernel, monkeypatch):
    X, ranks = walks(40, 600)
    model = KernelGeneralizedOdds(metric="full", kernel=kernel)
    assert peak_bytes(lambda: model.fit(X[:30], ranks[:30])) < 600**2 * 8
    narrow = model.predict(X)
    monkeypatch.setattr(generalized, "_narrowed", lambda model, _: model)
    assert_close(narrow, model.fit(X[:30], ranks[:30]).predict(X), 1e-5)
