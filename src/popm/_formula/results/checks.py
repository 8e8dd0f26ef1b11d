"""Checks of a fit: residuals, dispersion, and data drawn from it."""

import numpy as np

from ..._families.links import LINKS, quantile
from ..._typing import Array
from .predictions import PredictedRows


def surrogate_residuals(rows: PredictedRows, generator: np.random.Generator) -> Array:
    """Liu and Zhang's: a latent error drawn from between the cuts of each row's class.

    A row of counts or shares first draws one of its votes.
    """
    response, link, shares = rows.fitted.sample.response, rows.fitted.likelihood.link, rows.shares()
    ranks = response.target
    if ranks.ndim == 2:
        ranks = generator.multinomial(1, ranks / ranks.sum(axis=1, keepdims=True)).argmax(axis=1)
    place, own = np.arange(shares.shape[1]) - ranks[:, None], shares[np.arange(len(ranks)), ranks]
    within = generator.random(len(ranks))
    below = (shares * (place < 0)).sum(axis=1) + within * own
    above = (shares * (place > 0)).sum(axis=1) + (1 - within) * own
    return quantile(link, below, above) - LINKS[link].mean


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
    df = weights.sum() * (residuals.shape[1] - 1) - fitted.model.size
    return float(weights @ (residuals**2).sum(axis=1) / df) if df > 0 else np.nan


def draw_target(rows: PredictedRows, shift: Array | float, generator: np.random.Generator) -> Array:
    """A new (n, K) target for the fitted rows, whose latent scores move by `shift`."""
    fitted, model = rows.fitted, rows.model
    family, nuisance = fitted.likelihood.family, fitted.family_nuisance
    if noise := family.latent_sd(nuisance):
        shift = shift + generator.normal(0, noise, model.rows)
    at = model.predictors(fitted.point)
    shares = family.shares(at._replace(latent=at.latent + shift).cuts(), nuisance)
    shares /= shares.sum(axis=1, keepdims=True)
    return family.draw(shares, nuisance, fitted.likelihood.totals, generator)
