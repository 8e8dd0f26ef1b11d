"""A parametric bootstrap of the likelihood ratio for nominal effects, where cells are sparse.

A chi-square needs several votes of each class at each level of a term. With fewer, the maximum
often lies on a boundary or at infinity, and the ratio's distribution must be simulated.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaincc

from ..._data.parameters import random_generator
from ..._typing import Array
from ..covariance import Request
from ..linear import LinearPass

# The sum of 1 / expected count over one class's cells, for each column, from which they are sparse.
# For two equal groups that is 8 votes a cell.
_SPARSE = 0.25
# A p-value that this many draws put above this needs no more.
_FIRST_DRAWS, _UNREMARKABLE = 100, 0.25
# Operations for one test, where a draw of n rows and p parameters counts n (1,000 + p²).
_BUDGET = 4e9
# A refit ends with a step that gains less than this.
_ENOUGH = 1e-3
# A draw that lacks a class is made again, at most this often, since the data has them all.
_REDRAWS = 5


class Start(NamedTuple):
    """A model, and the smaller model's maximum as a point in it."""

    linear: LinearPass
    point: Array


def affordable_draws(rows: int, parameters: int, request: Request) -> int:
    """0 if there would be too few."""
    most = int(_BUDGET / (rows * (1000 + parameters**2)))
    return min(most, max(request.resamples, _FIRST_DRAWS)) if most >= _FIRST_DRAWS else 0


def is_sparse(nominal: Array, expected: Array) -> bool:
    """For a factor, a row's leverage within a class is 1 over its cell's expected count."""
    columns, roots = np.column_stack([np.ones(len(nominal)), nominal]), np.sqrt(expected).T
    squares = (np.linalg.qr(columns * roots[:, :, None])[0] ** 2).sum(axis=2) ** 2
    return bool((squares / np.maximum(expected.T, 1e-12)).sum(1).max() > _SPARSE * nominal.shape[1])


def simulated_p_value(
    small: Start, large: Start, shares: Array, votes: Array, ratio: float, request: Request
) -> float:
    """Rows have these numbers of `votes`, and these `shares` under the smaller model.

    The p-value is the tail of a gamma distribution with the simulated ratios' mean and variance,
    as in Halekoh and Højsgaard's pbkrtest. So it is smooth, and has no floor of 1 / draws.
    """
    wide, classes = large.linear, shares.shape[1]
    # Equal rows are merged, which also makes the draws independent of the rows' order.
    offset = np.zeros(len(votes)) if wide.offset is None else wide.offset
    keys = np.column_stack([wide.columns, wide.scale, offset])
    _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    votes = np.rint(np.bincount(group.ravel(), votes)).astype(np.int64)
    shares = shares[first] / shares[first].sum(axis=1, keepdims=True)
    cells = np.tile(first, classes), np.arange(classes, dtype=np.int32).repeat(len(first))
    models = [Start(start.linear.take(*cells), start.point) for start in (small, large)]
    generator, ratios, p = random_generator(request.random_state), np.zeros(0), 0.0
    for _ in range(affordable_draws(len(keys), len(large.point), request) // _FIRST_DRAWS):
        drawn = _draw(generator, votes, shares).transpose(0, 2, 1).reshape(_FIRST_DRAWS, -1)
        losses = [linear.least_losses(point, drawn, _ENOUGH, classes) for linear, point in models]
        found = 2 * np.maximum(losses[0] - losses[1], 0.0)
        ratios = np.append(ratios, found[np.isfinite(found)])
        scale = ratios.var() / ratios.mean() if ratios.any() else np.nan
        p = float(gammaincc(ratios.sum() / max(len(ratios), 1) / scale, ratio / scale))
        if p > _UNREMARKABLE:
            break
    return p


def _draw(generator: np.random.Generator, votes: Array, shares: Array) -> Array:
    drawn = generator.multinomial(votes, shares, (_FIRST_DRAWS, len(votes)))
    for _ in range(_REDRAWS):
        again = np.flatnonzero(~drawn.any(axis=1).all(axis=1))
        drawn[again] = generator.multinomial(votes, shares, (len(again), len(votes)))
    return drawn
