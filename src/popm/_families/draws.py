"""Dirichlet draws that stay valid at any precision."""

import numpy as np

from .._typing import Array


def draw_dirichlet(means: Array, precision: float, rng: np.random.Generator) -> Array:
    """One draw a row, made in logs: gamma variates of small shape underflow, leaving 0 / 0."""
    means = np.ascontiguousarray(means.T)
    scale = min(precision, 1.0)  # keeps the largest log finite at any precision
    # Gamma(a) is Gamma(a + 1) * exp(-Exponential / a).
    with np.errstate(all="ignore"):
        drop = rng.standard_exponential(means.shape) / (means * (precision / scale))
        logs = scale * np.log(rng.standard_gamma(precision * means + 1)) - drop
        logs[means == 0] = -np.inf
        draws = np.exp((logs - logs.max(axis=0)) / scale)
    return (draws / draws.sum(axis=0)).T
