"""Latent scores as sums of trees."""

from dataclasses import dataclass

import numpy as np

from .._backend.native import core, threads
from .._typing import Array


@dataclass(frozen=True)
class Binning:
    """The features that trees split on: X's columns, then some sums of a term for each column.

    Feature f has the rising `edges` from ``starts[f]`` to ``starts[f + 1]``, and a value's bin is
    the number of them below it. `terms` has a row for each bin of each column, and a column a sum.
    """

    edges: Array
    starts: Array
    terms: Array

    def __call__(self, X: Array) -> Array:
        """The bins, of shape (features, n)."""
        return np.concatenate(core.tree_bins(X, self, threads()), axis=1)[:, : len(X)]


@dataclass(frozen=True)
class TreeLatent:
    """Trees as flat arrays. Tree t has ``sizes[t]`` rows of `splits`, and one more of `leaves`.

    All rows start in leaf 0. A tree's split s, a row (leaf, feature, cut), moves those of that leaf
    whose bin is above the cut to leaf s + 1. So there are no links to follow, and no cycles.
    """

    binning: Binning
    sizes: Array
    splits: Array
    leaves: Array  # a column for each score

    def __call__(self, X: Array) -> Array:
        return core.tree_scores(X, self.binning, self.sizes, self.splits, self.leaves, threads())
