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
    if structure == "cumulative":
        return np.diff(distribution.cdf(cuts), axis=1, prepend=0, append=1)
    if structure == "sequential":
        reach = np.pad(distribution.sf(cuts), ((0, 0), (1, 0)), constant_values=1).cumprod(axis=1)
        return -np.diff(reach, axis=1, append=0)
    return softmax(-np.pad(cuts, ((0, 0), (1, 0))).cumsum(axis=1), axis=1)


def _slopes(function: Callable[[Array], Any], point: Array) -> Array:
    """By the five-point rule, along a new first axis."""

    def change(move: Array) -> Any:
        return function(point + move) - function(point - move)

    moves = _STEP * np.eye(len(point))
    return np.array([8 * change(move) - change(2 * move) for move in moves]) / (12 * _STEP)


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

    The covariance inverts the observed information, or with `firth` the expected one.
    """
    columns = np.column_stack([np.ones(len(X))] + ([] if nominal is None else [nominal]))
    count = counts.shape[1] - 1
    first = count * columns.shape[1]

    def shares(point: Array) -> Array:
        cuts = columns @ point[:first].reshape(-1, count) - (X @ point[first:])[:, None]
        return _shares(structure, cuts, distribution)

    def log_likelihood(point: Array) -> float:
        return float((counts * np.log(np.maximum(shares(point), 1e-300))).sum())

    def expected(point: Array) -> Array:
        slopes, votes = _slopes(shares, point), counts.sum(axis=1, keepdims=True)
        return np.einsum("aik,bik->ab", slopes * votes / shares(point), slopes)

    def loss(point: Array) -> float:
        penalty = np.linalg.slogdet(expected(point))[1] / 2 if firth else 0.0
        return float(-log_likelihood(point) - penalty)

    start = np.zeros(first + X.shape[1])
    start[:count] = np.linspace(-1, 1, count)
    point = minimize(loss, start, jac=lambda at: _slopes(loss, at), tol=1e-7).x
    information = expected(point) if firth else _slopes(lambda at: _slopes(loss, at), point)
    return StructureFit(point, np.linalg.inv(information), log_likelihood(point))
