"""The compiled trees against the numpy reference, and against their own promises."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import assert_close, problem

from popm import reference
from popm._backend import native
from popm._backend.native import core
from popm._data.rows import Block
from popm._penalised.trees import boosting
from popm._penalised.trees.binning import learn_binning, plain_binning
from popm._penalised.trees.boosting import Growth, boost


def grown(X, Y, weights=None, signs=None, bags=1, **settings):
    growth = Growth.for_table(*X.shape, False)._replace(**settings)
    held_out = np.zeros((bags, len(X)), dtype=bool)
    return boost(Block(X, Y, weights), Y.shape[1], held_out, growth, 0, signs).mean()


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_with_nothing_sampled_the_trees_are_the_references(isa, classes, monkeypatch):
    monkeypatch.setattr(boosting, "learn_binning", lambda X, *_: plain_binning(X))
    X, Y = problem(300, classes=classes)
    X, weights = X.clip(-2, 2).round(), np.random.default_rng(0).uniform(0.2, 3, 300)
    settings = {"rounds": 4, "rate": 0.5, "leaves": 5, "ridge": 12.0, "deviation": 0.7}
    new = np.random.default_rng(1).normal(size=(300, 3)).clip(-2, 2).round()
    expected = reference.fit_trees(X, Y, weights, **settings)(new)
    assert_close(grown(X, Y, weights, rows=1.0, **settings).shares(new), expected, 1e-6)
    assert np.ptp(expected[:, 0]) > 0.3


def test_bins_count_the_edges_below_a_value():
    rng = np.random.default_rng(0)
    tiny = 1 + np.finfo(float).eps * rng.integers(4, size=3000)
    huge = rng.choice([-1.7e308, 0, 5e-324, 1.7e308], 3000)
    spiked = np.where(rng.random(3000) < 0.7, 0, rng.normal(size=3000))
    X = np.c_[tiny, huge, rng.integers(256, size=3000), np.ones(3000), spiked, rng.random(3000)]
    binning = plain_binning(X)
    bins, edges = binning(X), np.split(binning.edges, binning.starts[1:-1])
    for column, own, own_edges in zip(X.T, bins, edges, strict=True):
        assert_array_equal(own, np.searchsorted(own_edges, column))
    for column, own in zip(X.T[:4], bins, strict=False):  # few values each have their own bin
        assert_array_equal(own, np.unique(column, return_inverse=True)[1])
    assert len(np.unique(X[bins[4] == bins[4][spiked == 0][0], 4])) == 1
    assert np.sort(np.bincount(bins[4]))[-2] <= 5  # the spike takes no bins from the rest
    assert set(np.bincount(bins[5])) <= {11, 12}
    for other in (np.asfortranarray(X[:, 2:]), X[:, 2:].astype(np.float32)):
        assert_array_equal(plain_binning(other)(other), bins[2:])


def test_the_linear_score_follows_a_trend_through_skewed_columns_and_skips_bound_ones():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(2000, 12))
    above = (1 / (1 + np.exp(-Z[:, 1:].sum(axis=1) / 4)))[:, None].astype(np.float32)
    X, free = np.exp(3 * Z), np.arange(12) != 3
    binning = learn_binning(X, above, np.ones(2000, np.float32), free, np.ones((1, 2000), bool))
    score = binning(X)[12]
    assert abs(np.corrcoef(score, above[:, 0])[0, 1]) > 0.9
    X[:, 3] = 0
    assert_array_equal(binning(X)[12], score)


@pytest.mark.parametrize("classes", [2, 6, 11])
def test_a_row_gets_the_same_bits_alone_in_any_batch_and_on_any_instruction_set(isa, classes):
    X, Y = problem(700, classes=classes)
    trees = grown(X, Y, rounds=3, leaves=256, ridge=0.1, rows=1.0).latent
    assert trees.sizes.max() > 128
    whole = trees(X)
    for size in (0, 1, 2, 3, 64, 65, 257):
        assert_array_equal(trees(X[:size]), whole[:, :size])
    core.select_isa("scalar")
    assert_array_equal(trees(X), whole)


def test_any_thread_count_gives_the_same_bits():
    X, Y = problem(40_000, features=6, classes=6)
    fits = []
    for count in (1, 2, 7):  # one for both bags; one each; and several each
        with native.using(count):
            fits.append(grown(X, Y, bags=2, rounds=2, rows=1.0).latent)
    for other in fits[1:]:
        assert_array_equal(other.splits, fits[0].splits)
        assert_array_equal(other.leaves, fits[0].leaves)


@pytest.mark.parametrize("seed", range(5))
def test_signs_hold_on_every_cell_of_a_grid_whatever_the_target(seed):
    rng = np.random.default_rng(seed)
    grid = np.stack(np.meshgrid(*[np.arange(6.0)] * 4, indexing="ij"), axis=-1)
    X, signs = grid.reshape(-1, 4), rng.permutation(np.int8([1, -1, 0, rng.integers(-1, 2)]))
    Y = rng.dirichlet(np.full(5, 0.3), len(X))
    trees = grown(X, Y, signs=signs, rounds=10, leaves=60, ridge=0.5, deviation=5.0).latent
    scores = trees(X).reshape(4, 6, 6, 6, 6)
    for axis, sign in enumerate(signs, 1):
        steps = np.diff(scores, axis=axis)
        assert steps.any()
        assert (sign * steps >= 0).all()


def test_the_core_refuses_trees_that_would_read_out_of_bounds():
    X, Y = problem(100)
    trees = grown(X, Y, rounds=2).latent
    binning = trees.binning
    for wrong in (
        replace(trees, splits=trees.splits + np.int32([0, 6, 0])),
        replace(trees, splits=trees.splits - np.int32([0, 6, 0])),
        replace(trees, sizes=trees.sizes + np.int32([300, -300])),
        replace(trees, sizes=trees.sizes + np.int32([1, 0])),
        replace(trees, binning=replace(binning, starts=binning.starts[::-1].copy())),
        replace(trees, binning=replace(binning, edges=binning.edges[1:])),
        replace(trees, binning=replace(binning, terms=binning.terms[1:])),
    ):
        with pytest.raises(ValueError, match=r"must|wrong shape"):
            wrong(X)
