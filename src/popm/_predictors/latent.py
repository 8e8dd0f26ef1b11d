"""Latent scores from features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._backend.native import core, threads
from .._typing import Array
from .kernel import InputMap, Kernel
from .trees import TreeLatent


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
class KernelLatent:
    """``coef @ k(centres, inputs(x))``, never holding the kernel matrix."""

    kernel: Kernel
    inputs: InputMap
    centres: Array
    coef: Array  # (scores, centres)

    def __call__(self, X: Array) -> Array:
        features = self.kernel.features(X, self.centres, self.inputs)
        return core.multiply(features, self.coef, threads())


Latent = LinearLatent | KernelLatent


@dataclass(frozen=True)
class LatentBlend:
    """A weighted mean of single latent scores, which is a single latent score again."""

    members: tuple[LinearLatent | KernelLatent | TreeLatent, ...]
    weights: Array

    def __call__(self, X: Any) -> Array:
        pairs = zip(self.weights, self.members, strict=True)
        return np.sum([weight * member(X) for weight, member in pairs], axis=0)
