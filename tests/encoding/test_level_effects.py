"""The crossed random intercepts behind the encoder, against dense linear algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.sparse import csr_array
from support import assert_close

from popm._data.folds import find_copies
from popm._encoding import effects
from popm._encoding.effects import Crossed, estimate_variances
from popm._encoding.screening import agreement


def simulate(rng, rows, sizes, deviations):
    X = np.column_stack([rng.normal(size=(rows, 2)), np.ones(rows)])
    codes = [rng.permutation(np.arange(rows) % size) for size in sizes]
    weights = rng.uniform(0.5, 1.5, rows)
    Y = X @ rng.normal(size=(3, 2)) + rng.normal(size=(rows, 2)) / np.sqrt(weights)[:, None]
    for each, size, deviation in zip(codes, sizes, deviations, strict=True):
        Y += rng.normal(0, deviation, (size, 2))[each]
    full = np.hstack([X, *(np.eye(size)[each] for each, size in zip(codes, sizes, strict=True))])
    return Crossed.of(X, weights).with_terms(codes), Y, full


@settings(max_examples=20)
@given(st.lists(st.integers(1, 15), min_size=1, max_size=3), st.integers(0, 20), st.integers(0, 99))
def test_effects_solve_the_mixed_model_equations(sizes, left_out, seed):
    rng = np.random.default_rng(seed)
    design, Y, full = simulate(rng, 40, sizes, np.ones(len(sizes)))
    variances, folds = rng.uniform(0.1, 3, (len(sizes) + 1, 2)), np.int32(np.arange(40) < left_out)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(effects, "_TOLERANCE", 1e-7)
        solved = np.vstack(design.solve(Y, variances))
        without = design.cross_fit(Y, variances, folds, np.array([[1.0] * 5, [1, 0, 1, 1, 0]]))

    def exact(columns, weights, penalty, y):
        left = columns.T * weights
        return np.linalg.solve(left @ columns + np.diag(penalty), left @ y)

    for at in range(2):
        penalty, weights = np.repeat(1 / variances[:, at], [3, *sizes]), design.weights
        assert_close(solved[:, at], exact(full, weights, penalty, Y[:, at]), 1e-4)
        for fit in (1, 4):
            expected = exact(full[:, 3:], weights * (1 - folds), penalty[3:], Y[:, at])
            assert_close(without[:, fit, at], expected, 1e-4)


def test_variances_are_near_those_of_exact_reml():
    rng, sizes = np.random.default_rng(0), [150, 100]
    design, Y, full = simulate(rng, 2000, sizes, [0.5, 1.5])
    gram = full.T * design.weights @ full

    def deviance(logs, y):
        penalty, right = np.repeat([0, *np.exp(-logs)], [3, *sizes]), full.T * design.weights @ y
        matrix = gram + np.diag(penalty)
        squares = design.weights @ y**2 - right @ np.linalg.solve(matrix, right)
        return (len(y) - 3) * np.log(squares) + np.linalg.slogdet(matrix)[1] + logs @ sizes

    exact = np.exp([minimize(deviance, [0, 0], (y,), "L-BFGS-B").x for y in Y.T]).T
    found = estimate_variances(design, Y, np.full((3, 2), 0.1), rng).variances[1:]
    assert_allclose(found, exact, rtol=0.2)


@pytest.mark.parametrize("targets", [2, 4])
def test_z_scores_are_standard_when_levels_have_no_effect(targets):
    rng, tested = np.random.default_rng(0), np.array([[0, 0], [1, 2]])
    weights, level = rng.uniform(0.2, 2, 600), rng.integers(0, 150, 600)
    codes = np.int32([level, 1000 * (level // 10), 1000 * (level % 10)])
    draws = rng.normal(size=(200, 600, targets, 2)) / np.sqrt(weights)[:, None, None]
    scores = np.array([agreement(each, weights, codes, tested) for each in draws])
    assert_close(scores[:, 0], scores[:, 1], 1e-12)  # the pair's cells are the same levels
    assert_close([scores[:, 0, :2].mean(), scores[:, 0, :2].std()], [0, 1], 0.12)
    assert scores[0, 0, 2] == len({*level})
    draws[0, :, 0] += rng.normal(size=(150, 2))[level]
    assert agreement(draws[0], weights, codes, tested)[0, :2].min() > 4


def test_copies_are_found_in_dense_and_sparse_rows_but_fresh_votes_are_not_copies():
    X, used = np.array([[1.0, 0], [0, 1], [1, 0], [0, 1], [0, 0]]), np.ones(5, dtype=bool)
    units = find_copies(X, np.array([0, 1, 0, 1, 1]), used)
    assert len(set(units)) == 3
    assert_array_equal(units[:2], units[2:4])
    assert_array_equal(find_copies(csr_array(X), np.array([0, 1, 0, 1, 1]), used), units)
    assert len(set(find_copies(X, np.array([0, 1, 0, 0, 1]), used))) == 5


def test_equal_shares_are_copies_though_other_rows_have_the_same_features():
    Y, rows = np.random.default_rng(0).dirichlet(np.ones(3), 100), np.arange(300) % 100
    assert len(set(find_copies(np.eye(5)[rows % 5], Y[rows], rows >= 0))) == 100
