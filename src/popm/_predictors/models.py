"""A latent score joined to a head, and blends of such models."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._typing import Array
from .heads import Head
from .latent import Latent, LatentBlend, TreeLatent
from .wide import Projection, SparseKernelLatent


class Model(Protocol):
    """Shares of the classes that were not empty, for validated features."""

    def shares(self, X: Any) -> Array: ...


@dataclass(frozen=True)
class LatentModel:
    latent: Latent | LatentBlend | SparseKernelLatent | TreeLatent
    head: Head
    projection: Projection | None = None

    def scores(self, X: Any) -> Array:
        scores = self.latent(X if self.projection is None else self.projection(X))
        if not np.isfinite(scores).all():
            row = int((~np.isfinite(scores)).any(axis=0).argmax())
            raise ValueError(f"X row {row} is so large that its latent score overflows; check it")
        return scores

    def shares(self, X: Any) -> Array:
        return self.head(self.scores(X))


@dataclass(frozen=True)
class Blend:
    """A weighted mean of models' shares."""

    members: tuple[LatentModel, ...]
    weights: Array

    def shares(self, X: Any) -> Array:
        pairs = zip(self.weights, self.members, strict=True)
        return np.sum([weight * member.shares(X) for weight, member in pairs], axis=0)
