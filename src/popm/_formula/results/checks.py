"""Checks of a fit: residuals and dispersion."""

import numpy as np

from ..._families.links import LINKS, quantile
from ..._typing import Array
from .predictions import PredictedRows


def surrogate_residuals(rows: PredictedRows, generator: np.random.Generator) -> Array:
    """Liu and Zhang's: a latent error drawn from between the cuts of each row's class.

    A row of counts or shares first draws one of its votes.
    """
    ranks, link = rows.fitted.sample.response.target, rows.fitted.likelihood.link
    if ranks.ndim == 2:
        ranks = generator.multinomial(1, ranks / ranks.sum(axis=1, keepdims=True)).argmax(axis=1)
    (below, own, above), within = rows.around(ranks), generator.random(len(ranks))
    return quantile(link, below + within * own, above + (1 - within) * own) - LINKS[link].mean


def pearson_residuals(rows: PredictedRows, inflation: Array | float = 1.0) -> Array:
    """(observed - expected) / sqrt(expected), for each row and fitted class."""
    response = rows.fitted.sample.response
    shares, totals, inflation = (
        rows.shares(),
        response.totals[:, None],
        np.reshape(inflation, (-1, 1)),
    )
    observed, expected = response.table(), shares * totals
    family, nuisance = rows.fitted.likelihood.family, rows.fitted.family_nuisance
    with np.errstate(divide="ignore", invalid="ignore"):
        if family.latent_sd(nuisance):  # the law of total variance, over the noise
            moved = ((family.shares(at.cuts(), nuisance), weight) for at, _, weight in rows.nodes())
            between = sum(weight * (each - shares) ** 2 for each, weight in moved)
            inflation = inflation + (totals - inflation) * between / (shares * (1 - shares))
        residuals = (observed - expected) / np.sqrt(expected * inflation)
    return np.where(observed == expected, 0.0, residuals)


def dispersion(rows: PredictedRows) -> float:
    """Pearson's statistic over its degrees of freedom."""
    fitted = rows.fitted
    residuals = pearson_residuals(rows, fitted.inflation())
    weights = fitted.sample.sizes / fitted.sample.response.totals
    df = weights.sum() * (residuals.shape[1] - 1) - fitted.model.size - fitted.likelihood.profiled
    return float(weights @ (residuals**2).sum(axis=1) / df) if df > 0 else np.nan
