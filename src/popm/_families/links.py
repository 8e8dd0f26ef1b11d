"""The links. The core defines each one's distribution; here is what no hot loop needs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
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


def tails(link: str, z: Array) -> Array:
    """F(z), 1 - F(z), the density and its derivative, along a first axis."""
    rows = core.tails(link, np.ascontiguousarray(z, dtype=np.float64).ravel(), threads())
    return rows.reshape(4, *np.shape(z))


def density(link: str, z: Array) -> tuple[Array, Array]:
    """The density at z, and its derivative."""
    rows = tails(link, z)
    return rows[2], rows[3]
