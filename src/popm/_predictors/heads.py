"""Heads: the last step of a model, from latent scores to shares."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from .._backend.native import core, threads
from .._typing import Array


def tails(link: str, z: Array) -> tuple[Array, Array]:
    """F(z) and 1 - F(z), each to full relative accuracy."""
    both = core.tails(link, np.ascontiguousarray(z, dtype=np.float64).ravel(), threads())
    return both[0].reshape(np.shape(z)), both[1].reshape(np.shape(z))


def between(link: str, z: Array) -> Array:
    """The mass below, between and above rising cuts: (n, K - 1) cuts give (n, K) shares."""
    lower, upper = tails(link, z)
    inner = np.where(lower[:, 1:] < upper[:, :-1], np.diff(lower), -np.diff(upper))
    return np.concatenate([lower[:, :1], np.maximum(inner, 0), upper[:, -1:]], axis=1)


@dataclass(frozen=True)
class OrderedHead:
    """One latent score against ordered thresholds. `gaps` keeps narrow classes' digits."""

    link: str
    thresholds: Array
    gaps: Array

    def __call__(self, latent: Array) -> Array:
        return core.shares(self.link, self.thresholds, self.gaps, latent[0], threads())


@dataclass(frozen=True)
class SortedHead:
    """A latent score per threshold. Sorting each curve makes it valid and cannot raise MAEC."""

    thresholds: Array

    def __call__(self, latent: Array) -> Array:
        return between("logit", np.sort(self.thresholds - latent.T, axis=1))


@dataclass(frozen=True)
class SoftmaxHead:
    """A latent score per class, with no order among them."""

    offsets: Array

    def __call__(self, latent: Array) -> Array:
        return np.ascontiguousarray(softmax(latent.T - self.offsets, axis=1))


Head = OrderedHead | SortedHead | SoftmaxHead


def cumulate(shares: Array) -> Array:
    """Running sums that never pass 1, and are exactly 1 from the last class with a share."""
    running = np.cumsum(shares, axis=1)
    return running / running[:, -1:]


def with_empty_classes(thresholds: Array, present: Array) -> Array:
    """Thresholds for all classes: tied around an empty one, infinite beyond the last."""
    return np.concatenate([[-np.inf], thresholds, [np.inf]])[np.cumsum(present)[:-1]]
