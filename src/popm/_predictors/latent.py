"""Latent scores from features: linear, by a kernel, or as sums of trees."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._backend.native import core, threads
from .._data.tables import Caching
from .._typing import Array
from .kernel import InputMap, Kernel

# Up to so many rows, packing the centres costs more than the kernel does, and so it is kept.
_FEW_ROWS = 8


@dataclass(frozen=True)
class LinearLatent:
    """``coef @ (x - centre)``. Centring first keeps the digits of features such as timestamps."""

    centre: Array
    coef: Array  # (scores, features)

    def __call__(self, X: Any) -> Array:
        if issparse(X):
            return np.ascontiguousarray((X @ self.coef.T - self.coef @ self.centre).T)
        return core.multiply(core.Features(X, self.centre), self.coef, threads())


@dataclass(frozen=True)
class KernelLatent(Caching):
    """``coef @ k(centres, inputs(x))``, never holding the kernel matrix."""

    kernel: Kernel
    inputs: InputMap
    centres: Array
    coef: Array  # (scores, centres)

    def __call__(self, X: Array) -> Array:
        if len(X) > _FEW_ROWS:
            features = self.kernel.features(X, self.centres, self.inputs)
        else:
            features = self._packed.with_rows(X if self.inputs.is_native else self.inputs(X))
        return core.multiply(features, self.coef, threads())

    @cached_property
    def _packed(self) -> core.Features:
        """The centres as the core reads them."""
        return self.kernel.features(
            np.zeros((1, len(self.inputs.shift))), self.centres, self.inputs
        )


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


Latent = LinearLatent | KernelLatent


@dataclass(frozen=True)
class LatentBlend:
    """A weighted mean of single latent scores, which is a single latent score again."""

    members: tuple[LinearLatent | KernelLatent | TreeLatent, ...]
    weights: Array

    def __call__(self, X: Any) -> Array:
        pairs = zip(self.weights, self.members, strict=True)
        return np.sum([weight * member(X) for weight, member in pairs], axis=0)
