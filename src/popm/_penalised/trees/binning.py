"""The features that trees split on: each column's bins, and a few linear scores.

A tree cuts along one axis at a time, so it needs many steps to follow a trend in several columns.
A linear model's scores give it those directions as axes.
"""

import numpy as np
from scipy import linalg
from scipy.special import logit

from ..._backend.native import core, threads
from ..._predictors.latent import Binning
from ..._typing import Array

_SCORES = 3
# The linear model sees at most so many rows, and of a wide table the most telling columns.
_MOST_ROWS, _MOST_COLUMNS = 20_000, 400
_EDGE_ROWS = 5000
_RIDGES = np.logspace(-1, 5, 13)


def plain_binning(X: Array) -> Binning:
    edges, starts = core.tree_edges(X, threads())
    return Binning(edges, starts, np.zeros((len(edges) + X.shape[1], 0), np.float32))


def learn_binning(X: Array, above: Array, weights: Array, free: Array, trained: Array) -> Binning:
    """With as many scores for each row of the mask `trained`, learned from those rows alone.

    They predict `above` from the columns marked `free`.
    """
    plain = plain_binning(X)
    sizes, rows = np.diff(plain.starts) + 1, np.flatnonzero(weights)
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    if np.count_nonzero(free & (sizes > 1)) < 2 or trained[:, rows].sum(axis=1).min() < 4:
        return plain
    bins, weights = plain(X[rows]), weights[rows] / weights[rows].mean()
    ranks = [_logit_ranks(*pair, weights) for pair in zip(bins, sizes, strict=True)]
    Z = np.array([own.take(column) for own, column in zip(ranks, bins, strict=True)])
    coef = np.hstack([_directions(Z, above[rows], weights * own[rows], free) for own in trained])
    terms = np.concatenate(ranks)[:, None] * np.repeat(coef, sizes, axis=0)
    scores = plain_binning(Z[:, :: len(rows) // _EDGE_ROWS + 1].T @ coef)
    starts = np.append(plain.starts, plain.starts[-1] + scores.starts[1:])
    return Binning(np.append(plain.edges, scores.edges), starts, terms)


def _logit_ranks(bins: Array, size: int, weights: Array) -> Array:
    """For each bin, the logit of its mid-rank, standardised. No outlier can then steer a score."""
    mass = np.bincount(bins, weights, size)
    ranks = logit((mass.cumsum() - mass / 2 + 0.5) / (mass.sum() + 1))
    ranks -= np.average(ranks, weights=mass)
    spread = np.sqrt(np.average(np.square(ranks), weights=mass))
    return (ranks / spread if spread > 1e-6 else 0 * ranks).astype(np.float32)


def _directions(Z: Array, Y: Array, weights: Array, free: Array) -> Array:
    """Reduced-rank ridge regression (Mukherjee and Zhu 2011) of Y on the rows of Z.

    Generalised cross-validation chooses the ridge.
    """
    roots = np.sqrt(weights)
    Y = (Y - weights @ Y / weights.sum()) * roots[:, None]
    cross = (Z @ (Y * roots[:, None])).astype(np.float64)
    kept = np.flatnonzero(free)
    kept = kept[np.argsort(-np.square(cross[kept]).sum(axis=1), kind="stable")[:_MOST_COLUMNS]]
    used = Z[kept] * roots
    values, vectors = linalg.eigh((used @ used.T).astype(np.float64))
    values, cross = values.clip(0), vectors.T @ cross[kept]
    inverses = 1 / (values + _RIDGES[:, None])
    explained = (2 * inverses - values * inverses**2) @ np.square(cross).sum(axis=1)
    residual = (np.square(Y, dtype=np.float64).sum() - explained).clip(0)
    freedom = (np.count_nonzero(weights) - 1 - inverses @ values).clip(1e-3)
    slopes = inverses[np.argmin(residual / freedom**2), :, None] * cross
    directions = linalg.svd(np.sqrt(values)[:, None] * slopes, full_matrices=False)[2][:_SCORES]
    coef = np.zeros((len(Z), len(directions)), np.float32)
    coef[kept] = vectors @ slopes @ directions.T
    return coef
