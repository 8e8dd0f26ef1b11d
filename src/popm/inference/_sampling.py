"""Which rows of a matrix are independent units, from `sample_weight`, `clusters` and `repeats`."""

import numpy as np

from .._data import check_same_order
from .._data.frames import require_in_memory
from .._data.labels import factorize, read_labels
from .._data.target import check_lengths
from .._mle.newton import Derivatives, LinearLikelihood
from .._mle.units import Units
from .._typing import Array, Table

# From this ratio of the two readings' variances, the errors differ by a factor of two.
_MATTERS = 4.0
# Counts that were rounded may share a factor up to this. A larger one is a survey's weight.
_ROUNDED_TO = 10


def derivatives(likelihood: LinearLikelihood, point: Array, units: Units) -> Derivatives:
    """With the meat of these units."""
    if len(units.copies) < len(units.codes):
        return likelihood.derivatives(point, clusters=units.codes)
    return likelihood.derivatives(point, copies=units.copies[units.codes])


def _are_broken(values: Array) -> Array:
    return abs(values - np.rint(values)) > 1e-6 + 1e-9 * values


def are_votes(target: Array, weights: Array) -> bool:
    """Whether the shares times the weights are whole numbers."""
    votes = weights if target.ndim == 1 else target * weights[:, None]
    return not _are_broken(votes).any() and bool(votes.max() > 0.5)


def are_labels(target: Array, weights: Array) -> bool:
    """Whether each row is one label, given a whole number of times."""
    return (target.ndim == 1 or bool((target.max(axis=1) == 1).all())) and are_votes(
        target, weights
    )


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


def row_units(kept: Array, weights: Array, repeats: Array | None) -> Units:
    """Each row is one unit, or as many as `repeats` says."""
    rows = np.arange(len(weights))
    if repeats is None or (repeats == 1).all():
        return Units(rows, np.ones(len(weights)), weights, "rows")
    if (broken := _are_broken(repeats)).any():
        raise ValueError(
            "with repeats=True sample_weight must count repeats, but row "
            f"{np.flatnonzero(kept)[broken.argmax()]} is not a whole number; pass repeats=False"
        )
    return Units(rows, repeats, weights / repeats, "repeats of rows")


def doubt_about_repeats(X: Array, target: Array, weights: Array) -> str | None:
    """For labels with whole weights: a warning, if they may be a survey's and that matters."""
    ratio = float(weights @ weights / weights.sum())
    if ratio < _MATTERS or _is_frequency_table(X, target, weights):
        return None
    return (
        f"sample_weight holds whole numbers, so it is read as repeats: {weights.sum():,.0f} "
        f"independent answers. If it holds survey weights, the errors are about {ratio**0.5:.2g} "
        "times too small, and so are the p-values; pass repeats=False, and leave covariance or "
        "method at its default. If they are repeats, pass repeats=True"
    )


def _is_frequency_table(X: Array, target: Array, weights: Array) -> bool:
    """Such a table lists each label equally often, most often once, for the same features."""
    labels = target if target.ndim == 1 else target.argmax(axis=1)
    keys = (X * np.random.default_rng(0).random(X.shape[1])).sum(axis=1)  # quicker than whole rows
    patterns = np.unique(keys, return_inverse=True)[1]
    classes = int(labels.max()) + 1
    cells, listed = np.unique(patterns * classes + labels, return_counts=True)
    several = np.bincount(cells // classes)[patterns] > 1
    factor = np.gcd.reduce(np.rint(np.minimum(weights, 2.0**62)).astype(np.int64))
    # Rows with a count of 0 may be left out, so the odd cell is listed less often.
    even = np.mean(listed == listed.max()) > 0.75
    return bool(even and weights[several].sum() > weights.sum() / 2 and factor <= _ROUNDED_TO)
