"""A checksum of a flexible model's training targets, by which inference knows those rows again.

It does not depend on their order, and says nothing of their features.
"""

import numpy as np

from .._typing import Array

# Only the least hashes are kept, as in Broder's sketch. They are a random sample of the targets.
_KEPT = 1000
# Fewer rows cannot be dealt into folds, and fewer unique targets may all match by chance.
_FEWEST = 10
# Knuth's, for a polynomial hash modulo 2**64.
_MULTIPLIER = 6364136223846793005


def _hashes(shares: Array) -> tuple[Array, Array]:
    """The distinct ones in rising order, and how often each occurs."""
    factors = np.full(shares.shape[1], _MULTIPLIER, np.int64).cumprod()
    return np.unique(np.rint(shares * 2**30).astype(np.int64) @ factors, return_counts=True)


def checksum(target: Array, weights: Array | None, present: Array) -> Array | None:
    """Of a target that has the `present` classes only. Labels get none."""
    if weights is not None:
        target = target[weights > 0]
    if target.ndim == 1 or len(target) < _FEWEST:
        return None
    shares = np.zeros((len(target), len(present)))
    shares[:, present] = target
    return np.array(_hashes(shares))[:, :_KEPT].copy()


def was_fitted_on(seen: Array | None, target: Array) -> bool:
    """Whether these counts or shares hold all the rows of a `checksum`. Refuses a part of them."""
    if seen is None:
        return False
    (theirs, fitted), (ours, given) = seen, _hashes(target / target.sum(axis=1, keepdims=True))
    _, there, here = np.intersect1d(theirs, ours, return_indices=True)
    common, sampled = np.minimum(fitted[there], given[here]).sum(), given[ours <= theirs[-1]].sum()
    unique = np.count_nonzero(fitted == 1)
    if common == fitted.sum():  # where votes are few, any far larger table holds them too
        return bool(unique >= _FEWEST or sampled <= 2 * common)
    # New rows would bring new targets as often as a training row's is unique (Good and Turing).
    if common == sampled and sampled * unique >= _FEWEST * fitted.sum():
        raise ValueError(
            "these are some of the rows that this flexible model was fitted on, where its errors "
            "are too small; pass all of those rows, or rows that were held out"
        )
    return False
