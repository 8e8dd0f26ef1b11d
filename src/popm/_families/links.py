"""Link distributions. The core computes the tails; the rest is not on any hot path."""

import numpy as np
from scipy import special

from .._predictors.heads import tails
from .._typing import Array


def quantile(link: str, lower: Array, upper: Array) -> Array:
    """The z whose tails are `lower` and `upper`. The smaller of the two holds the digits."""
    if link == "logit":
        return np.log(lower / upper)
    if link == "loglog":
        return -quantile("cloglog", upper, lower)
    small = np.minimum(lower, upper)
    if link == "cloglog":
        return np.log(-np.where(lower < upper, np.log1p(-small), np.log(upper)))
    depth = -special.ndtri(small) if link == "probit" else 1 / np.tan(np.pi * small)
    return np.where(lower < upper, -depth, depth)


def density(link: str, z: Array) -> tuple[Array, Array]:
    """The density at z, and its derivative."""
    if link == "loglog":
        value, slope = density("cloglog", -z)
        return value, -slope
    if link == "logit":
        lower, upper = tails(link, z)
        return lower * upper, lower * upper * (upper - lower)
    if link == "cloglog":
        z = np.minimum(z, 30.0)  # the density is 0 long before
        value = np.exp(z - np.exp(z))
        return value, -value * np.expm1(z)
    z = np.clip(z, -1e100, 1e100)
    if link == "probit":
        value = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        return value, -z * value
    value = 1 / (np.pi * (1 + z * z))
    return value, -2 * np.pi * z * value * value
