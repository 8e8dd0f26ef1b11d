"""How much a row of counts weighs: once, once a vote, or by the information that it holds."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.folds import copies_and_units, deal
from .._data.rows import Block, Dataset
from .._data.target import as_shares
from .._families.precision import effective_votes, estimate_precision
from .._mle.noise.scatter import kept_scatter
from .._predictors.models import Model
from .._typing import Array
from .sample import local_block, sample_rows, training_part

Pilot = Callable[[Dataset], Model]
# s as if it were all the scatter, which weighs the rows; and sigma and s together, for posteriors.
Precisions = tuple[float | None, tuple[float, ...] | None]

# These many rows give s to about 1%. Left-out predictions cost a fit a fold, so take fewer: 3%.
_FITTED_ROWS, _LEFT_OUT_ROWS = 20_000, 3000
_FOLDS = 5
# Between counting rows and counting votes, so that the first pilot is never far off.
FIRST_GUESS = 10.0
# Weights and s depend on each other. Efficiency is flat in the weights, so a tenth is close enough.
_SETTLED, _MOST_ROUNDS = 0.1, 5


def information(block: Block, precision: float | None, mean: float = 1.0) -> Array:
    """The rows' weights times their effective votes, or as they are with no `precision`."""
    if precision is None:
        return block.full_weights()
    # A row of weight 0 may have no votes.
    totals = np.maximum(block.extras["totals"], 1)
    return block.full_weights() * effective_votes(totals, precision) / mean


def _total_information(block: Block, precision: float) -> tuple[float]:
    return (float(information(block, precision).sum()),)


def weighted_at(data: Dataset, precision: float | None) -> Dataset:
    """Rows of counts weighed by their effective votes. The total stays, and so does alpha."""
    if precision is None:
        return data
    mean = data.rows.sum(_total_information, precision)[0] / data.rows.extent.weight
    weighed = data.reweighted(information, precision, mean)
    # A class that a part of the rows lacks keeps its trace of mass.
    return replace(weighed, mass=np.where(weighed.mass > 0, weighed.mass, data.mass))


def precision_in_use(data: Dataset, weighting: str, precision: float | None) -> float | None:
    """The s that rows are weighed at, given this estimate of it. None if each counts once."""
    if weighting == "votes" and data.kind == "shares":
        raise ValueError(
            "weighting='votes' needs counts, but Y holds shares or percents. Pass the counts, or "
            "the numbers of votes as sample_weight with weighting='rows'"
        )
    if data.kind != "counts" or weighting == "rows":
        return None
    return math.inf if weighting == "votes" else precision or None


def weighted(data: Dataset, weighting: str, precision: float | None) -> Dataset:
    """The rows as a fit with this `weighting` and this estimate of s sees them."""
    return weighted_at(data, precision_in_use(data, weighting, precision))


def precisions(predicted: Array, seen: Block) -> Precisions:
    """From predictions of rows that were left out."""
    observed, totals = as_shares(seen.target, predicted.shape[1]), seen.extras.get("totals")
    if not (observed.max(axis=1) < 1 if totals is None else totals > 1).any():
        return None, None
    weights = seen.full_weights()
    scatter = kept_scatter(predicted, observed, totals, weights)
    return estimate_precision(observed, predicted, weights, totals), scatter


def _left_out(data: Dataset, sample: Block, folds: Array, pilot: Pilot, precomputed: bool) -> Array:
    predicted = np.empty((len(sample), len(data.mass)))
    for fold in np.unique(folds):
        model = pilot(training_part(data, sample, folds != fold, precomputed))
        predicted[folds == fold] = model.shares(sample.X[folds == fold])
    return predicted


def estimate(
    data: Dataset, pilot: Pilot, parameters: int | None, precomputed: bool = False
) -> Precisions:
    """Both are None where the rows cannot show them: labels, or too few rows with several votes.

    `pilot` fits some rows roughly. If it has few enough `parameters`, its errors on those rows
    serve; otherwise rows are left out in turn.
    """
    if data.kind == "labels":
        return None, None
    (rows, _), classes = data.rows.extent, len(data.mass)
    used = (parameters or math.inf) / (min(rows, _FITTED_ROWS) * (classes - 1))
    in_sample = used <= 0.25  # beyond that, degrees of freedom are too rough a correction
    sample = sample_rows(data, _FITTED_ROWS if in_sample else _LEFT_OUT_ROWS)
    given = sample.full_weights()
    totals, observed = sample.extras.get("totals"), as_shares(sample.target, classes)
    telling = observed.max(axis=1) < 1 if totals is None else totals > 1
    folds = None
    if not in_sample:
        folds = deal(copies_and_units(sample)[1], _FOLDS, np.random.default_rng(0))
    if telling.sum() < _FOLDS or (folds is not None and not folds.any()):
        return None, None
    precision = FIRST_GUESS
    for _ in range(_MOST_ROUNDS if in_sample else 2):
        part = weighted_at(data.part(sample), None if totals is None else precision)
        if folds is None:
            predicted = pilot(part).shares(sample.X)
        else:
            predicted = _left_out(data, local_block(part), folds, pilot, precomputed)
        inflation = 1 / (1 - used) if in_sample else 1.0
        before = precision
        precision = estimate_precision(observed, predicted, given, totals, inflation)
        if totals is None:
            break
        change = effective_votes(totals, precision) / effective_votes(totals, before)
        if change.max() < (1 + _SETTLED) * change.min():
            break
    fitted = ((parameters or 0) - classes + 2) / len(sample) if in_sample else 0.0
    return precision, kept_scatter(predicted, observed, totals, given, fitted)
