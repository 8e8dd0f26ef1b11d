"""The dominance order on cumulative curves, for `dominance` and the concordance index."""

from collections.abc import Iterator

import numpy as np

from .._typing import Array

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
