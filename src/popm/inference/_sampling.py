"""Which rows of a matrix are independent units, from `sample_weight`, `clusters` and `repeats`."""

import numpy as np

from .._data import check_same_order
from .._data.frames import require_in_memory
from .._data.labels import factorize, read_labels
from .._data.rows import Block
from .._data.target import check_lengths
from .._mle.units import Units, look_like_a_surveys
from .._typing import Array, Table


def _are_broken(values: Array) -> Array:
    return abs(values - np.rint(values)) > 1e-6 + 1e-9 * values


def are_votes(target: Array, weights: Array | None) -> bool:
    """Whether the shares times the weights are whole numbers."""
    if weights is None:
        return target.ndim == 1 or not _are_broken(target).any()
    votes = weights if target.ndim == 1 else target * weights[:, None]
    return not _are_broken(votes).any() and bool(votes.max() > 0.5)


def labels_of(target: Array) -> Array | None:
    """None unless each row is in one class."""
    if target.ndim == 1:
        return target
    return target.argmax(axis=1) if (target.max(axis=1) == 1).all() else None


def cluster_units(clusters: Table, X: Table, kept: Array, weights: Array) -> Units:
    require_in_memory(clusters=clusters)
    shape = np.shape(clusters)
    if not shape or shape[1:] not in ((), (1,)):
        raise ValueError(
            f"clusters must hold one label a row, such as table['judge'], but has shape {shape}"
        )
    check_lengths(len(kept), shape[0], "clusters")
    check_same_order(X=X, clusters=clusters)
    distinct, codes = factorize(read_labels(clusters, "clusters")[kept])
    return Units(codes, np.ones(len(distinct)), weights, "clusters")


def row_units(block: Block, kept: Array, given: Array | None, repeats: bool | None) -> Units:
    """Each row is one unit, or as many as its `given` weight if those are repeats."""
    rows, weights = np.arange(len(block)), block.full_weights()
    units = Units(rows, np.ones(len(rows)), weights, "rows")
    if given is None or (given == 1).all():
        return units
    labels, broken = labels_of(block.target), _are_broken(given)
    if repeats is False and labels is not None:  # a survey of one stratum
        return Units(rows, units.copies, weights, "rows", np.zeros(len(rows), dtype=int))
    if repeats is False or (repeats is None and (labels is None or not are_votes(rows, given))):
        return units
    if broken.any():
        raise ValueError(
            "with repeats=True sample_weight must count repeats, but row "
            f"{np.flatnonzero(kept)[broken.argmax()]} is not a whole number; pass repeats=False"
        )

    def patterns() -> Array:
        return np.unique(block.X, axis=0, return_inverse=True)[1].ravel()

    if repeats is None and look_like_a_surveys(given, labels, patterns):
        raise ValueError(
            f"sample_weight holds large whole numbers. As repeats they make {given.sum():,.0f} "
            "independent answers, and far too small errors if they are a survey's weights. Pass "
            "repeats=False for a survey, or repeats=True if each row was seen that often"
        )
    return Units(rows, given, weights / given, "repeats of rows")
