"""The features that trees split on: each column's bins, and a few linear scores.

A tree cuts along one axis at a time, so it needs many steps to follow a trend in several columns.
A linear model's scores give it those directions as axes.
"""

import numpy as np
from scipy import linalg
from scipy.special import logit

from ..._backend.native import core, threads
from ..._predictors.trees import Binning
from ..._typing import Array

_SCORES = 3
# The linear model sees at most so many rows, and of a wide table the most telling columns.
_MOST_ROWS, _MOST_COLUMNS = 30_000, 400
_RIDGES = np.logspace(-1, 5, 13)


def learn_binning(X: Array, above: Array, weights: Array, free: Array) -> Binning:
    """The scores predict `above` from the columns marked `free`, on the rows with weight."""
    edges, starts = core.tree_edges(X, threads())
    sizes = np.diff(starts) + 1
    plain = Binning(edges, starts, np.zeros((sizes.sum(), 0), np.float32))
    rows = np.flatnonzero(weights)
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    if np.count_nonzero(free & (sizes > 1)) < 2 or len(rows) < 4:
        return plain
    bins, weights = plain(X[rows]), weights[rows] / weights[rows].mean()
    ranks = [_logit_ranks(*pair, weights) for pair in zip(bins, sizes, strict=True)]
    Z = np.array([own.take(column) for own, column in zip(ranks, bins, strict=True)])
    centred = above[rows] - weights @ above[rows] / len(rows)
    coef = _leading_directions(Z * np.sqrt(weights), centred * np.sqrt(weights)[:, None], free)
    terms = np.concatenate(ranks)[:, None] * np.repeat(coef, sizes, axis=0)
    more_edges, more_starts = core.tree_edges(Z.T @ coef, threads())
    starts = np.append(starts, starts[-1] + more_starts[1:])
    return Binning(np.append(edges, more_edges), starts, terms)


def _logit_ranks(bins: Array, size: int, weights: Array) -> Array:
    """For each bin, the logit of its mid-rank, standardised. No outlier can then steer a score."""
    mass = np.bincount(bins, weights, size)
    ranks = logit((mass.cumsum() - mass / 2 + 0.5) / (mass.sum() + 1))
    ranks -= np.average(ranks, weights=mass)
    spread = np.sqrt(np.average(np.square(ranks), weights=mass))
    return (ranks / spread if spread > 1e-6 else 0 * ranks).astype(np.float32)


def _leading_directions(Z: Array, Y: Array, free: Array) -> Array:
    """Reduced-rank ridge regression (Mukherjee and Zhu 2011) of Y on the rows of Z.

    Generalised cross-validation chooses the ridge.
    """
    cross = (Z @ Y).astype(np.float64)
    kept = np.flatnonzero(free)
    kept = kept[np.argsort(-np.square(cross[kept]).sum(axis=1), kind="stable")[:_MOST_COLUMNS]]
    used = Z[kept]
    values, vectors = linalg.eigh((used @ used.T).astype(np.float64))
    values, cross = values.clip(0), vectors.T @ cross[kept]
    inverses = 1 / (values + _RIDGES[:, None])
    explained = (2 * inverses - values * inverses**2) @ np.square(cross).sum(axis=1)
    residual = (np.square(Y, dtype=np.float64).sum() - explained).clip(0)
    freedom = (len(Y) - 1 - inverses @ values).clip(1e-3)
    slopes = inverses[np.argmin(residual / freedom**2), :, None] * cross
    directions = linalg.svd(np.sqrt(values)[:, None] * slopes, full_matrices=False)[2][:_SCORES]
    coef = np.zeros((len(Z), len(directions)), np.float32)
    coef[kept] = vectors @ slopes @ directions.T
    return coef
