"""The links: their quantiles and moments, and the core's tails and shares."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from .._backend.native import core, threads
from .._typing import Array


class Link(NamedTuple):
    """`quantile` takes both tails, since the smaller of the two holds the digits."""

    quantile: Callable[[Array, Array], Array]
    mean: float  # or the median, where there is none
    variance: float  # NaN where there is none


def _symmetric(lower_quantile: Callable[[Array], Array]) -> Callable[[Array, Array], Array]:
    def both(lower: Array, upper: Array) -> Array:
        z = lower_quantile(np.minimum(lower, upper))
        return np.where(lower < upper, z, -z)

    return both


def _gumbel(lower: Array, upper: Array) -> Array:
    return np.log(-np.where(lower < upper, np.log1p(-np.minimum(lower, upper)), np.log(upper)))


LINKS = {
    "logit": Link(lambda lower, upper: np.log(lower / upper), 0.0, math.pi**2 / 3),
    "probit": Link(_symmetric(ndtri), 0.0, 1.0),
    "cloglog": Link(_gumbel, -np.euler_gamma, math.pi**2 / 6),
    "loglog": Link(lambda lower, upper: -_gumbel(upper, lower), np.euler_gamma, math.pi**2 / 6),
    "cauchit": Link(_symmetric(lambda tail: -1 / np.tan(np.pi * tail)), 0.0, math.nan),
}


def quantile(link: str, lower: Array, upper: Array) -> Array:
    """The z whose tails are `lower` and `upper`."""
    return LINKS[link].quantile(lower, upper)


def spread(link: str) -> float:
    """The deviation of a normal distribution with the same distance between its quartiles."""
    lower, upper = quantile(link, np.array([0.25, 0.75]), np.array([0.75, 0.25]))
    return float(upper - lower) / 1.349


def link_width(link: str) -> float:
    """Its spread, over the logit's."""
    return spread(link) / spread("logit")


def tails(link: str, z: ArrayLike) -> Array:
    """F(z), 1 - F(z), the density and its derivative, along a first axis."""
    rows = core.tails(link, np.ascontiguousarray(z, dtype=np.float64).ravel(), threads())
    return rows.reshape(4, *np.shape(z))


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
