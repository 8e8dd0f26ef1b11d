"""Latent scores from features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._backend.native import core, threads
from .._data.tables import Caching
from .._typing import Array
from .kernel import InputMap, Kernel
from .trees import TreeLatent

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


Latent = LinearLatent | KernelLatent


@dataclass(frozen=True)
class LatentBlend:
    """A weighted mean of single latent scores, which is a single latent score again."""

    members: tuple[LinearLatent | KernelLatent | TreeLatent, ...]
    weights: Array

    def __call__(self, X: Any) -> Array:
        pairs = zip(self.weights, self.members, strict=True)
        return np.sum([weight * member(X) for weight, member in pairs], axis=0)
