"""Latent scores as sums of trees."""

from dataclasses import dataclass

import numpy as np

from .._backend.native import core, threads
from .._typing import Array

# No fit comes near it, and no sum of such values overflows single precision.
_LARGEST_VALUE = 1e6
_MOST_BINS = _MOST_LEAVES = 256


def _require_kinds(**arrays: tuple[Array, str, int]) -> None:
    for name, (array, dtype, axes) in arrays.items():
        if array.dtype != dtype or array.ndim != axes:
            raise ValueError(f"{name} must be {np.dtype(dtype)}, with {axes} axes")


@dataclass(frozen=True)
class Binning:
    """The features that trees split on: X's columns, then some sums of a term for each column.

    Feature f has the rising `edges` from ``starts[f]`` to ``starts[f + 1]``, and a value's bin is
    the number of them below it. `terms` has a row for each bin of each column, and a column a sum.
    """

    edges: Array
    starts: Array
    terms: Array

    @property
    def columns(self) -> int:
        return len(self.starts) - 1 - self.terms.shape[1]

    def __call__(self, X: Array) -> Array:
        """The bins, of shape (features, n)."""
        return np.concatenate(core.tree_bins(X, self, threads()), axis=1)[:, : len(X)]

    def check(self) -> None:
        _require_kinds(edges=(self.edges, "f8", 1), starts=(self.starts, "i8", 1))
        _require_kinds(terms=(self.terms, "f4", 2))
        counts = np.diff(self.starts)
        if self.columns < 1 or self.starts[0] or self.starts[-1] != len(self.edges):
            raise ValueError("starts must span the edges")
        if ((counts < 0) | (counts >= _MOST_BINS)).any():
            raise ValueError(f"a feature must have from 1 to {_MOST_BINS} bins")
        if len(self.terms) != self.starts[self.columns] + self.columns:
            raise ValueError("terms must have a row for each bin of each column")
        owners = np.repeat(np.arange(len(counts)), counts)
        if (self.edges[1:] <= self.edges[:-1])[owners[1:] == owners[:-1]].any():
            raise ValueError("each feature's edges must rise")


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

    def check(self) -> None:
        _require_kinds(sizes=(self.sizes, "i4", 1), splits=(self.splits, "i4", 2))
        _require_kinds(leaves=(self.leaves, "f4", 2))
        if ((self.sizes < 0) | (self.sizes >= _MOST_LEAVES)).any():
            raise ValueError(f"a tree must have from 1 to {_MOST_LEAVES} leaves")
        count = self.sizes.sum(dtype=np.int64)
        if self.splits.shape != (count, 3) or len(self.leaves) != count + len(self.sizes):
            raise ValueError("the trees' sizes must agree with their splits and leaves")
        (leaf, feature, cut), counts = self.splits.T, np.diff(self.binning.starts)
        if ((feature < 0) | (feature >= len(counts))).any():
            raise ValueError("a split must be on one of the features")
        made = np.arange(len(leaf)) - np.repeat(self.sizes.cumsum() - self.sizes, self.sizes)
        if ((leaf < 0) | (leaf > made)).any():
            raise ValueError("a split must divide a leaf that its tree already has")
        if ((cut < 0) | (cut >= counts[feature])).any():
            raise ValueError("a split must be at one of its feature's edges")
        if not (abs(self.leaves) <= _LARGEST_VALUE).all():
            raise ValueError(f"a leaf's values must be at most {_LARGEST_VALUE:g}")
