"""How much a fitted model's predictions lean on each of the user's columns."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from ..._predictors.models import Model
from ..._typing import Array
from .inputs import screened
from .problem import WIDE, Problem, stored_as

# Pairs of rows that tell how often a column differs.
_PAIRS = 2000
# Predictions for all columns together, and the range for each. A few percent of a fit's time.
_PREDICTIONS, _FEWEST, _MOST = 3000, 10, 300
# With fewer seconds left than this, each column gets the fewest.
_HURRY = 0.2
# Values in a batch of changed rows: 8 MB.
_BATCH = 2**20


def _with_values(X: Any, columns: Array, values: Array) -> Any:
    """X, with one value of each row replaced."""
    at = np.arange(len(columns)), columns
    if issparse(X):
        return X + csr_array((values - np.ravel(X[at]), at), shape=X.shape)
    X[at] = values
    return X


def _worth_measuring(problem: Problem, model: Model, rows: Array) -> Array:
    """All columns, or of a wide table those that correlate most with the predictions."""
    encoded, block = problem.encoded, problem.block.take(rows)
    width = block.X.shape[1] if encoded is None else encoded.coded.shape[1]
    if width <= WIDE:
        return np.arange(width)
    columns = screened(replace(block, target=model.shares(block.X)), WIDE).columns
    assert columns is not None
    if encoded is None:
        return columns
    sources = encoded.encoding.sources
    originals = [source for column in columns for source in sources[column]]
    return np.flatnonzero(np.isin(encoded.encoding.owners, originals))


def importances(problem: Problem, model: Model) -> Array:
    """Each column's share of the change in cumulative shares when one column is shuffled."""
    block, encoded = problem.block, problem.encoded
    rng, weights = np.random.default_rng(problem.seed), block.full_weights()
    rows, partners = rng.choice(len(block), (2, _PAIRS), p=weights / weights.sum())
    table = block.X if encoded is None else encoded.coded[block.full_index()]
    columns = _worth_measuring(problem, model, np.unique(rows[:_MOST]))
    values = stored_as(table[:, columns], False)
    own, other = values[rows], values[partners]
    # Only pairs that differ are predicted, so that rare values are measured as well as others.
    differs = (own != other) & ~(np.isnan(own) & np.isnan(other))
    predictions = _PREDICTIONS if problem.clock.left() > _HURRY else 0
    each = min(max(predictions // max(len(columns), 1), _FEWEST), _MOST)
    pair, place = np.nonzero(differs & (differs.cumsum(axis=0) <= each))

    def cumulative(X: Any) -> Array:
        X = X if encoded is None else stored_as(encoded.encoding.apply(X), problem.sparse)
        return model.shares(X).cumsum(axis=1)

    changes = np.zeros(len(pair))
    step = _PAIRS if issparse(table) else max(_BATCH // table.shape[1], 1)
    for start in range(0, len(pair), step):
        at = pair[start : start + step], place[start : start + step]
        before, places = np.unique(rows[at[0]], return_inverse=True)
        changed = _with_values(table[rows[at[0]]], columns[at[1]], other[at])
        moved = cumulative(changed) - cumulative(table[before])[places]
        changes[start : start + step] = abs(moved).sum(axis=1)
    counts = np.maximum(np.bincount(place, minlength=len(columns)), 1)
    shares = np.zeros(table.shape[1])
    shares[columns] = np.bincount(place, changes, len(columns)) / counts * differs.mean(axis=0)
    shares = shares if encoded is None else np.bincount(encoded.encoding.owners, shares)
    return shares / (shares.sum() or 1.0)
