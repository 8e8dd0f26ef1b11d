"""Unpenalised fits whose optimum is at infinity, or is not unique."""

import warnings

import numpy as np
import pytest
from scipy import linalg, optimize, sparse
from support import (
    LINKS,
    assert_close,
    assert_valid_shares,
    labelled,
    one_warning,
    problem,
)

from popm import ProportionalOdds, reference


def complete():
    X, _ = problem(60)
    return X, np.digitize(X[:, 0] + X[:, 1], [-0.5, 0.5])


def two_rows():
    return np.array([[0.0], [1.0]]), np.array([0, 1])


def quasi_complete():
    """The classes meet at one value, where both occur."""
    return np.array([[1.0], [2], [3], [3], [3], [4], [5]]), np.array([0, 0, 0, 1, 1, 1, 1])


def rare_dummy(rows=30_000):
    """Three rows have a mark, and all three are in the top class."""
    X, ranks = labelled(rows)
    mark = np.zeros(rows)
    mark[np.flatnonzero(ranks == 2)[[5, 50, 60]]] = 1
    return np.column_stack([X, mark]), ranks


def rare_sparse_dummy():
    X, ranks = rare_dummy()
    return sparse.csr_array(X), ranks


def one_group_of_shares():
    X, Y = problem(60)
    Y[:10] = [1, 0, 0]
    return np.column_stack([X, np.arange(60) < 10]), Y


SEPARATED = [complete, two_rows, quasi_complete, rare_dummy, rare_sparse_dummy, one_group_of_shares]


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("data", SEPARATED)
def test_separation_gives_valid_predictions_and_a_warning(data, link):
    X, Y = data()
    with one_warning("separation.*alpha"):
        model = ProportionalOdds(link=link).fit(X, Y)
    assert not model.converged_
    assert np.isfinite(model.coef_).all()
    assert_valid_shares(model.predict(X))


@pytest.mark.parametrize("data", SEPARATED)
def test_a_penalty_cures_separation(data):
    assert ProportionalOdds(alpha=0.01).fit(*data()).converged_


def test_separated_rows_are_predicted_right():
    X, ranks = complete()
    with one_warning("separation"):
        assert_close(ProportionalOdds().fit(X, ranks).predict(X), np.eye(3)[ranks], 1e-4)


def test_a_rare_dummy_leaves_the_other_rows_fitted_as_without_it():
    X, ranks = rare_dummy()
    others = X[:, -1] == 0
    with one_warning("separation"):
        model = ProportionalOdds().fit(X, ranks)
    assert_close(model.coef_[:-1], ProportionalOdds().fit(X[others, :-1], ranks[others]).coef_)


def steep():
    """Only the two middle rows are out of order."""
    ranks = np.repeat([0, 1], 1000)
    ranks[[999, 1000]] = 1, 0
    return np.linspace(-1, 1, 2000)[:, None], ranks


def nearly_one_hot():
    X, ranks = complete()
    return X, np.eye(3)[ranks] + 1e-4


def outlier(side=1):
    X, ranks = labelled(200, features=1)
    slope = np.sign(np.corrcoef(X[:, 0], ranks)[0, 1])
    X[np.argmax(ranks == 2)] = 1e5 * side * slope
    return X, ranks


def contrary_outlier():
    return outlier(-1)


def rare_dummy_in_the_middle_class():
    X, ranks = rare_dummy(3000)
    ranks[X[:, -1] == 1] = 1
    return X, ranks


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(
    "data", [steep, nearly_one_hot, outlier, contrary_outlier, rare_dummy_in_the_middle_class]
)
def test_finite_optima_raise_no_alarm(data, link):
    assert ProportionalOdds(link=link, standardize=False).fit(*data()).converged_


def is_separable(X, ranks):
    """Whether some direction raises the likelihood of a row and lowers none: a linear programme."""
    cuts, top = np.eye(ranks.max()), ranks.max()
    margins = np.vstack(
        [
            np.hstack([-X[ranks < top], cuts[ranks[ranks < top]]]),
            np.hstack([X[ranks > 0], -cuts[ranks[ranks > 0] - 1]]),
        ]
    )
    best = optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    return best.fun < -1e-7


@pytest.mark.parametrize("seed", [*range(60), 280, 853, 1121, 1973, 1981, 2105])
def test_the_warning_agrees_with_a_linear_programme(seed):
    rng = np.random.default_rng(seed)
    rows, features, classes = rng.integers(6, 40), rng.integers(1, 6), rng.integers(2, 5)
    X = rng.normal(size=(rows, features))
    X = np.rint(X) if rng.random() < 0.6 else X
    latent = 2 * X @ rng.normal(size=features) + rng.logistic(size=rows)
    _, ranks = np.unique(np.digitize(latent, np.linspace(-2, 2, classes - 1)), return_inverse=True)
    if not ranks.any():
        ranks[0] = 1
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ProportionalOdds(link=LINKS[seed % 5] if seed % 2 else "logit").fit(X, ranks)
    assert any("separation" in str(w.message) for w in caught) == is_separable(X, ranks)


def least_norm_coef(X, Y, standardize):
    """Fit in the row space of the centred features, where the solution is unique."""
    spread = X.std(axis=0) if standardize else np.ones(X.shape[1])
    scale = 1 / np.where(spread > 1e-12, spread, np.inf)
    centred = (X - X.mean(axis=0)) * scale
    basis = linalg.orth(centred.T, rcond=1e-10)
    return basis @ reference.fit_linear(centred @ basis, Y, tol=1e-10).coef * scale


def with_constant():
    X, Y = problem(50)
    return np.insert(X, 1, 0.1, axis=1), Y


def with_copy():
    X, Y = problem(50)
    return np.column_stack([X, 10 * X[:, 0] + 3]), Y


def with_all_dummies():
    X, Y = problem(9000)
    return np.column_stack([X, np.eye(4)[np.arange(9000) ** 2 % 7 % 4]]), Y


def wide(features=40):
    X, Y = problem(15, features)
    return X * np.geomspace(0.3, 3, features), Y


def very_wide():
    return wide(1600)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("data", [with_constant, with_copy, with_all_dummies, wide, very_wide])
def test_the_solution_of_least_norm_is_chosen_with_a_warning(data, standardize, container):
    X, Y = data()
    with one_warning("not unique.*minimum-norm"):
        model = ProportionalOdds(standardize=standardize).fit(container(X), Y)
    expected = least_norm_coef(X, Y, standardize)
    assert model.converged_
    assert_close(model.coef_, expected, 1e-5 * abs(expected).max())


def test_collinear_columns_are_noticed_among_over_1500_features():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(np.eye(1510)[np.arange(4530) % 1510])  # they sum to the intercept
    with one_warning("not unique"):
        ProportionalOdds().fit(X, rng.dirichlet([5, 5, 5], 4530))


@pytest.mark.parametrize("data", [with_constant, with_copy, wide, very_wide])
def test_a_penalty_makes_the_solution_unique(data):
    X, Y = data()
    expected = reference.fit_linear(X, Y, alpha=1.0, tol=1e-10)
    assert_close(ProportionalOdds(alpha=1.0).fit(X, Y).predict(X), expected.predict(X))


def test_nearly_collinear_features_are_not_mistaken_for_collinear_ones():
    X, Y = problem(200)
    close = np.column_stack([X[:, :2], X[:, 0] + 1e-5 * X[:, 2]])
    expected = ProportionalOdds().fit(X, Y).predict(X)
    assert_close(ProportionalOdds().fit(close, Y).predict(close), expected)
