"""The one likelihood, on cuts given row by row: log(F(upper) - F(lower)) and its derivatives."""

import numpy as np
from numpy.typing import ArrayLike

from .._backend.native import core, threads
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
