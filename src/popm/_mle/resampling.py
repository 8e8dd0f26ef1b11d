"""An estimate's covariance from the variance between units.

`influence` has a row for each group: to first order, how far the estimate moves when one of the
group's units is left out. A `Refit` gives the estimate, or its move, for each row of weights,
(draws, n), and NaN where there is no finite maximum.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._typing import Array
from .units import Units

Refit = Callable[[Array], Array]

# Weights made at a time, 16 MiB of them.
_DRAWN = 2**21


class Covariance(NamedTuple):
    """Where `matrix` is None, the one note says why."""

    matrix: Array | None
    notes: list[str]


def _outer(values: Array, weights: Array) -> Array:
    return (values.T * weights) @ values


def _batches(units: Units, draws: int) -> Iterator[Array]:
    size = max(_DRAWN // max(len(units.codes), len(units.copies)), 1)
    return (np.arange(first, min(first + size, draws)) for first in range(0, draws, size))


def sandwich(units: Units, influence: Array) -> Array:
    """With no correction for few units (HC0), unless they lie in a survey's strata."""
    if units.strata is None:
        return _outer(influence, units.copies)
    _, sizes = units.layers()
    return _outer(units.centred(influence), units.copies * sizes / (sizes - 1))


def jackknife(units: Units, influence: Array, refit: Refit) -> Covariance:
    """Leaves out each unit in turn. In a survey, the rest of its stratum makes up for it."""
    strata, sizes = units.layers()
    moves = np.empty_like(influence)
    for groups in _batches(units, len(sizes)):
        copies = units.copies - (groups[:, None] == np.arange(len(sizes)))
        if units.strata is not None:
            copies *= np.where(strata[groups, None] == strata, sizes / (sizes - 1), 1.0)
        moves[groups] = refit(units.row_weights(copies))
    # Where a refit has no finite maximum, its first Newton step stands in.
    lost = np.isnan(moves[:, 0])
    moves[lost] = influence[lost]
    return Covariance(_outer(units.centred(moves), units.copies * (sizes - 1) / sizes), [])


def bootstrap(
    units: Units, refit: Refit, resamples: int, generator: np.random.Generator
) -> Covariance:
    """Draws units with replacement, within each stratum.

    It draws one fewer than there are, as Rao and Wu do, which removes the bias.
    """
    strata, _ = units.layers()
    members = [np.flatnonzero(strata == stratum) for stratum in range(strata.max() + 1)]
    estimates = []
    for draws in _batches(units, resamples):
        copies = np.empty((len(draws), len(strata)))
        for groups in members:
            size = round(units.copies[groups].sum())
            chances = units.copies[groups] / units.copies[groups].sum()
            drawn = generator.multinomial(size - 1, chances, len(draws))
            copies[:, groups] = drawn * (size / (size - 1))
        found = refit(units.row_weights(copies))
        estimates.append(found[~np.isnan(found[:, 0])])
    finite = np.vstack(estimates)
    failed = (
        f"{resamples - len(finite):,} of {resamples:,} resamples had no finite estimate (an empty "
        "class, separation or a constant feature)"
    )
    if len(finite) < max(resamples / 2, 2):
        return Covariance(None, [f"{failed}; use covariance='robust'"])
    note = f"{failed} and were left out, which can make errors too small"
    matrix = np.atleast_2d(np.cov(finite, rowvar=False))
    return Covariance(matrix, [note] if len(finite) < resamples else [])


def two_way(first: Array, second: Array, cells: Array, bread: Array) -> Array:
    """Cameron, Gelbach and Miller's sum, with any negative variance raised to 0."""
    free = np.ix_(*[bread.diagonal() > 0] * 2)
    matrix = first + second - cells
    if np.isfinite(matrix).all():
        values, vectors = linalg.eigh(matrix[free], bread[free])
        matrix[free] = _outer(vectors.T @ bread[free], np.maximum(values, 0))
    return matrix
