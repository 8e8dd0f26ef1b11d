"""How much a fit explains. Random effects are averaged over, so these judge its terms alone."""

import numpy as np
import pandas as pd
from scipy.special import xlogy

from ..._families.family import class_mass
from ..._typing import Array
from ...metrics._concordance import label_pairs
from ..fitted import Fitted
from ..language.design import Formulas
from ..results.comparisons import compare, table
from ..results.predictions import PredictedRows


def observations(fitted: Fitted) -> int:
    """Those that the BIC counts. Weights count only if they are repeats."""
    likelihood = fitted.likelihood
    if fitted.sample.sampling.repeats and not fitted.sample.sampling.roles.is_survey:
        return round(likelihood.observations())
    return round(likelihood.family.observations(likelihood.totals).sum())


def _votes(fitted: Fitted) -> tuple[Array, Array, Array]:
    """The row, the class and the weight of each label, or of each cell that has votes."""
    target, weights = fitted.likelihood.target, fitted.likelihood.weights
    rows, ranks = np.nonzero(target) if target.ndim == 2 else (np.arange(len(target)), target)
    mass = target[rows, ranks] if target.ndim == 2 else np.ones(len(rows))
    return rows, ranks, mass if weights is None else mass * weights[rows]


def pseudo_r2(rows: PredictedRows) -> float:
    """McFadden's, from the log loss of the mean shares, so that it serves every family."""
    fitted = rows.fitted
    likelihood, loss = fitted.likelihood, -fitted.log_likelihood
    mass = class_mass(
        likelihood.target, likelihood.weights, int(fitted.sample.response.fitted.sum())
    )
    if len(fitted.nuisance):
        places, ranks, weights = _votes(fitted)
        loss = -float(weights @ np.log(rows.shares()[places, ranks]))
    return float(1 + loss / xlogy(mass, mass / mass.sum()).sum())


def concordance(rows: PredictedRows) -> float:
    """Among pairs of votes for different classes, the share that the fit puts in their order."""
    model, (places, ranks, weights) = rows.model, _votes(rows.fitted)
    scores = rows.predictors().latent
    if model.nominal.shape[1] or model.scale.shape[1]:
        shares = rows.shares()
        scores = shares @ np.arange(shares.shape[1])
    # Equal rows must tie, whatever the rounding.
    scores = np.round(scores / (np.ptp(scores) or 1.0), 11)
    agreeing, total = label_pairs(ranks, scores[places], weights, int(ranks.max()) + 1)
    return agreeing / total


def null_test(fitted: Fitted) -> pd.DataFrame:
    null = fitted.variant(Formulas([], [], []))
    return table({"all terms": (null, compare(null, fitted, fitted))}, fitted, "term")
