"""How well a model fits its rows: residuals, simulations and figures of merit."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from ..._data.parameters import random_generator
from ..._families.family import votes_of
from ..._families.links import LINKS, quantile
from ..._typing import Array, Table
from ...metrics._concordance import label_pairs
from .estimates import Estimates
from .predictions import PredictedRows


def residuals(
    self: Estimates, kind: str = "surrogate", *, random_state: Any = 0, random: str = "known"
) -> Table:
    """Residuals of the fitted rows.

    Parameters
    ----------
    kind : {"surrogate", "pearson"}, default="surrogate"
        A surrogate residual is one random draw a row. If the model is right they follow the
        link's distribution, centred, whatever the columns. Pearson's have a column a class.
    random_state : int or generator, default=0
    random : {"known", "typical", "average"}, default="known"
    """
    sample = self._fitted.sample
    with self._working(
        ("surrogate", "pearson"), kind=kind, random_state=random_state, random=random
    ):
        if kind == "surrogate":
            values = _surrogates(self._rows(random), random_generator(random_state))
            return self._marked(pd.Series(values, sample.index, name=kind), random)
        values = sample.response.widen(_pearson(self._rows(random)))
    return self._marked(pd.DataFrame(values, sample.index, self.classes), random)


def _surrogates(rows: PredictedRows, generator: np.random.Generator) -> Array:
    """Liu and Zhang's: a latent error drawn from between the cuts of each row's class.

    A row of counts or shares first draws one of its votes.
    """
    ranks, link = rows.fitted.sample.response.target, rows.fitted.likelihood.link
    if ranks.ndim == 2:
        ranks = generator.multinomial(1, ranks / ranks.sum(axis=1, keepdims=True)).argmax(axis=1)
    (below, own, above), within = rows.around(ranks), generator.random(len(ranks))
    return quantile(link, below + within * own, above + (1 - within) * own) - LINKS[link].mean


def _pearson(rows: PredictedRows) -> Array:
    """(observed - expected) / sqrt(expected), for each row and fitted class."""
    fitted, response, shares = rows.fitted, rows.fitted.sample.response, rows.shares()
    totals, inflation = response.totals[:, None], np.reshape(fitted.inflation(), (-1, 1))
    observed, expected = response.table(), shares * totals
    family, nuisance = fitted.likelihood.family, fitted.family_nuisance
    with np.errstate(divide="ignore", invalid="ignore"):
        if family.latent_sd(nuisance):  # the law of total variance, over the noise
            moved = ((family.shares(at.cuts()), weight) for at, _, weight in rows.nodes())
            between = sum(weight * (each - shares) ** 2 for each, weight in moved)
            inflation = inflation + (totals - inflation) * between / (shares * (1 - shares))
        residuals = (observed - expected) / np.sqrt(expected * inflation)
    return np.where(observed == expected, 0.0, residuals)


def simulate(
    self: Estimates, n: int | None = None, *, random_state: Any = None, random: str = "average"
) -> Table:
    """Draw a new response for the fitted rows: a label a row, or counts with the same totals.

    Parameters
    ----------
    n : int, optional
        The number of draws, which then are the (outer) columns 0 to n - 1.
    random_state : int or generator, optional
    random : {"known", "typical", "average"}, default="average"
        "average" draws new effects for the groups.
    """
    sample = self._fitted.sample
    if sample.has_bare_shares or not np.allclose(sample.response.totals % 1, 0):
        raise ValueError(
            "rows of shares have no number of votes to draw; fit counts, or family='dirichlet'"
        )
    with self._working(n=n, random_state=random_state, random=random):
        generator, rows, draws = random_generator(random_state), self._rows(random), []
        new_groups = self._effects if random == "average" else None
        for _ in range(n or 1):
            shift = new_groups.draw(generator) if new_groups else rows.shift.mean
            draws.append(sample.response.labelled(rows.draw(shift, generator), sample.index))
    return self._marked(draws[0] if n is None else pd.concat(draws, axis=1, keys=range(n)), random)


def dispersion(self: Estimates) -> float:
    """Pearson's statistic over its degrees of freedom."""
    fitted = self._fitted
    with self._working():
        squares = _pearson(self._rows("known")) ** 2
    weights = fitted.sample.sizes / fitted.sample.response.totals
    df = weights.sum() * (squares.shape[1] - 1) - fitted.model.size - fitted.likelihood.profiled
    return float(weights @ squares.sum(axis=1) / df) if df > 0 else np.nan


def n_observations(self: Estimates) -> int:
    """Those that the BIC counts. Weights count only if they are repeats."""
    likelihood = self._fitted.likelihood
    if self._fitted.sample.counts_in_full:
        return round(likelihood.observations())
    return round(likelihood.family.observations(likelihood.totals).sum())


def pseudo_r2(self: Estimates) -> float:
    """McFadden's, from the log loss of the mean shares, so that it serves every family."""
    likelihood, loss = self._fitted.likelihood, -self.log_likelihood
    rows, ranks, weights = votes_of(likelihood.target, likelihood.weights)
    if len(self._fitted.nuisance):
        with self._working():
            loss = -float(weights @ np.log(self._rows("average").shares()[rows, ranks]))
    mass = np.bincount(ranks, weights)
    return float(1 + loss / xlogy(mass, mass / mass.sum()).sum())


def concordance(self: Estimates) -> float:
    """Among pairs of votes for different classes, the share that the terms put in their order."""
    model, likelihood = self._fitted.model, self._fitted.likelihood
    rows, ranks, weights = votes_of(likelihood.target, likelihood.weights)
    with self._working():
        scores = model.predictors(self._fitted.point).latent
        if model.nominal.shape[1] or model.scale.shape[1]:
            scores = self._rows("average").shares() @ np.arange(len(model.basis) + 1)
        # Equal rows must tie, whatever the rounding.
        scores = np.round(scores / (np.ptp(scores) or 1.0), 11)
        agreeing, total = label_pairs(ranks, scores[rows], weights, int(ranks.max()) + 1)
    return agreeing / total
