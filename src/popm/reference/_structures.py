"""Cumulative, sequential and adjacent models, with Firth's penalty, by their definitions alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import softmax

from ._kernels import Array

# Of a central difference. The nested ones are then right to about six digits.
_STEP = 1e-3


class StructureFit(NamedTuple):
    """`parameters` lists the thresholds, those of each nominal column, and then the slopes."""

    parameters: Array
    covariance: Array
    log_likelihood: float


def _shares(structure: str, cuts: Array, distribution: Any) -> Array:
    before = [(0, 0)] * (cuts.ndim - 1) + [(1, 0)]
    if structure == "cumulative":
        return np.diff(distribution.cdf(cuts), prepend=0, append=1)
    if structure == "sequential":
        reach = np.pad(distribution.sf(cuts), before, constant_values=1).cumprod(axis=-1)
        return -np.diff(reach, append=0)
    return softmax(-np.pad(cuts, before).cumsum(axis=-1), axis=-1)


def _slopes(function: Callable[[Array], Array], points: Array) -> Array:
    """By the five-point rule, along a new first axis. `function` takes any stack of points."""
    moves = _STEP * np.eye(points.shape[-1]).reshape(points.shape[-1], *[1] * (points.ndim - 1), -1)
    near, far = (function(points + k * moves) - function(points - k * moves) for k in (1, 2))
    return (8 * near - far) / (12 * _STEP)


def fit_structure(
    X: Array,
    counts: Array,
    structure: str,
    *,
    nominal: Array | None = None,
    distribution: Any = stats.logistic,
    firth: bool = False,
) -> StructureFit:
    """Fit (n, K) counts, with the cuts ``thresholds + nominal @ effects - X @ slopes``.

    The covariance inverts the observed information, or the expected one with `firth` and for a
    sequential model.
    """
    columns = np.column_stack([np.ones(len(X))] + ([] if nominal is None else [nominal]))
    count = counts.shape[1] - 1
    first = count * columns.shape[1]

    def shares(points: Array) -> Array:
        thresholds = columns @ points[..., :first].reshape(*points.shape[:-1], -1, count)
        latent = points[..., first:] @ X.T
        return _shares(structure, thresholds - latent[..., None], distribution)

    def log_likelihood(points: Array) -> Array:
        return (counts * np.log(np.maximum(shares(points), 1e-300))).sum(axis=(-2, -1))

    def expected(points: Array) -> Array:
        slopes, votes = _slopes(shares, points), counts.sum(axis=1, keepdims=True)
        return np.einsum("a...ik,b...ik->...ab", slopes * votes / shares(points), slopes)

    def loss(points: Array) -> Array:
        penalty = np.linalg.slogdet(expected(points))[1] / 2 if firth else 0.0
        return -log_likelihood(points) - penalty

    start = np.zeros(first + X.shape[1])
    start[:count] = np.linspace(-1, 1, count)
    point = minimize(loss, start, jac=lambda at: _slopes(loss, at), tol=1e-6).x
    if firth or structure == "sequential":
        information = expected(point)
    else:
        information = _slopes(lambda at: np.moveaxis(_slopes(loss, at), 0, -1), point)
    return StructureFit(point, np.linalg.inv(information), float(log_likelihood(point)))
