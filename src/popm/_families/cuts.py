"""The one likelihood, on cuts given row by row: log(F(upper) - F(lower)) and its derivatives."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._backend.native import core, threads
from .._data.tables import for_core
from .._typing import Array


def log_mass(
    link: str, lower: ArrayLike, upper: ArrayLike, width: ArrayLike | None = None, order: int = 1
) -> Array:
    """The log of each class's share, and its derivatives up to `order`, along a new first axis.

    With s a shift of both cuts and u the upper cut alone, the rows are the value; s, u; ss, su,
    uu; sss, ssu, suu, uuu. An end class has an infinite cut. `width` keeps the digits of a narrow
    class. A class without room gets minus infinity, and derivatives of 0.
    """
    given = np.broadcast_arrays(lower, upper, *([] if width is None else [width]))
    low, high, *rest = (np.ascontiguousarray(part, dtype=np.float64).ravel() for part in given)
    terms = core.log_mass(link, low, high, rest[0] if rest else None, order, threads())
    return terms.reshape(len(terms), *given[0].shape)


class RowLikelihood(NamedTuple):
    """Each row's weighted log likelihood, and its derivatives by the row's m cuts."""

    value: Array  # (n,)
    gradient: Array  # (n, m)
    diagonal: Array  # (n, m): second derivatives by one cut
    beside: Array  # (n, m - 1): by a cut and the next; all others are 0
    crossed: Array  # (n,): a class with weight has no room, so the value is -inf and the rest 0


def row_likelihood(
    link: str, cuts: Array, target: Array | None = None, weights: Array | None = None
) -> RowLikelihood:
    """For (n, K - 1) cuts and int32 ranks, or (n, K) shares or counts, which are used as given.

    Without a target, each row has the two cuts of its own class.
    """
    if target is None:
        target = np.ones(len(cuts), dtype=np.int32)
    target = for_core(target) if target.ndim == 2 else np.ascontiguousarray(target)
    if weights is not None:
        weights = np.ascontiguousarray(weights, dtype=np.float64)
    out = core.row_likelihood(link, for_core(cuts), target, weights, threads())
    count = cuts.shape[1]
    gradient, diagonal, beside = np.split(out[1:].T, [count, 2 * count], axis=1)
    return RowLikelihood(out[0], gradient, diagonal, beside, out[0] == -np.inf)
