"""The dominance order, and how often a prediction puts two ordered rows in their order."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._data import Target, check_features, check_same_order, check_target, check_weights
from .._data.frames import is_category
from .._data.partitions import in_memory
from .._data.tables import as_array
from .._data.target import check_lengths
from .._typing import Array, Table
from ._inputs import read_pair

ROUNDING = 1e-12
_PAIRS_AT_ONCE = 2**18


def curves_of(shares: Array) -> Array:
    """Cumulative shares without the final 1, one row a class."""
    return np.ascontiguousarray(shares[:, :-1].cumsum(axis=1).T)


def compare_curves(first: Array, second: Array, strict: bool, tol: float) -> Array:
    """Definition 2, on curves whose other axes broadcast."""
    never_above, somewhere_below = np.True_, np.bool_(not strict)
    for ours, theirs in zip(first, second, strict=True):
        never_above = never_above & (ours <= theirs + tol)
        if strict:
            somewhere_below = somewhere_below | (ours + tol < theirs)
    return np.asarray(never_above & somewhere_below)


def pair_blocks(
    first: Array, second: Array, strict: bool, tol: float = ROUNDING
) -> Iterator[tuple[slice, Array]]:
    """The table of all pairs, a few of its rows at a time."""
    step = max(_PAIRS_AT_ONCE // second.shape[1], 1)
    for start in range(0, first.shape[1], step):
        rows = slice(start, start + step)
        yield rows, compare_curves(first[:, rows, None], second, strict, tol)


def _rising_pairs(ranks: Array, weights: Array, low: int, high: int) -> float:
    """The weight of pairs whose later row has the higher rank, by halving the range of ranks."""
    if high - low < 2 or len(ranks) < 2:
        return 0.0
    middle = (low + high) // 2
    upper = ranks >= middle
    return (
        (np.cumsum(weights * ~upper)[upper] * weights[upper]).sum()
        + _rising_pairs(ranks[~upper], weights[~upper], low, middle)
        + _rising_pairs(ranks[upper], weights[upper], middle, high)
    )


def label_pairs(ranks: Array, scores: Array, weights: Array, count: int) -> tuple[float, float]:
    # Tied scores rise in one of these orders and fall in the other, so they count half.
    orders = np.lexsort((ranks, scores)), np.lexsort((-ranks, scores))
    agreeing = sum(_rising_pairs(ranks[order], weights[order], 0, count) for order in orders) / 2
    mass = np.bincount(ranks, weights, count)
    return agreeing, float(mass[1:] @ mass.cumsum()[:-1])


def _share_pairs(shares: Array, scores: Array, weights: Array) -> tuple[float, float]:
    curves = curves_of(shares)
    agreeing = total = 0.0
    for rows, above in pair_blocks(curves, curves, strict=True):
        for wins in (scores[rows, None] > scores, scores[rows, None] >= scores):
            agreeing += weights[rows] @ ((above & wins) @ weights) / 2
        total += weights[rows] @ (above @ weights)
    return agreeing, total


def expected_rank(shares: Array) -> Array:
    """It agrees with dominance wherever that decides."""
    return (shares * np.arange(shares.shape[1])).sum(axis=1)


def concordance(true: Target, scores: Array, weights: Array | None) -> float:
    weights = np.ones(len(scores)) if weights is None else weights / weights.max()
    if true.values.ndim == 1:
        agreeing, total = label_pairs(true.values, scores, weights, len(true.classes))
    else:
        agreeing, total = _share_pairs(true.values, scores, weights)
    if not total:
        raise ValueError(
            "the concordance index is undefined: no row of Y_true with weight strictly dominates "
            "another; use more rows, or another measure"
        )
    return min(float(agreeing / total), 1.0)


def concordance_index(
    Y_true: Table, Y_pred: Table, sample_weight: Table = None, *, classes: Any = None
) -> float:
    """The share of ordered pairs of rows that the prediction ranks rightly (section 2.2).

    A pair is ordered if one row's label is higher, or its shares strictly dominate the other's. A
    tied prediction counts half, so guessing gives 0.5 and the best is 1. The time grows as n log n
    for labels, and as n squared for shares.

    Parameters
    ----------
    Y_true : table of shape (n, K), or n labels
    Y_pred : n numbers, or table of shape (n, K)
        Scores that rise with the class, such as `predict_latent` gives; or shares, which are ranked
        by their mean class.
    sample_weight : array of shape (n,), optional
        A pair counts as the product of its rows' weights.
    classes : list, optional
        As for `maec`.

    Examples
    --------
    >>> from popm.metrics import concordance_index
    >>> concordance_index([1, 1, 2, 2], [0.1, 0.4, 0.3, 0.9])
    0.75
    """
    Y_true, Y_pred, sample_weight = in_memory(
        Y_true=Y_true, Y_pred=Y_pred, sample_weight=sample_weight
    )
    given = as_array(Y_pred, "Y_pred")
    if given.ndim == 2 and given.shape[1] > 1:
        true, predicted = read_pair(Y_true, Y_pred, classes)
        scores = expected_rank(predicted.values)
    else:
        if is_category(Y_pred):
            raise TypeError("Y_pred is a category; pass latent scores or shares")
        check_same_order(Y_true=Y_true, Y_pred=Y_pred)
        true = check_target(Y_true, classes, "Y_true")
        scores = check_features(given[:, None] if given.ndim == 1 else given, "Y_pred")[0][:, 0]
        check_lengths(len(true.values), len(scores), "Y_pred", "Y_true")
    return concordance(true, scores, check_weights(sample_weight, len(scores)))
