"""Sparse rows for the linear design. Centring is done in the algebra, so X stays sparse."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..._backend.native import core, threads
from ..._data.rows import Block
from ..._families.base import Loss
from ..._predictors.kernel import InputMap
from ..._predictors.latent import LinearLatent
from ..._typing import Array
from .base import Evaluation

# A column with zeros in more of the weight than this has a mean within ten standard deviations
# of 0, so few digits cancel. Fuller columns, such as timestamps, are centred beforehand.
_FEW_ZEROS = 0.01
# Rounding in a sum of weights, relative to their total.
_WEIGHT_NOISE = 1e-13


@dataclass(frozen=True)
class Compaction:
    """Which of `width` columns `compacted` has kept, and what it has subtracted from them."""

    width: int
    columns: Array
    moved: Array

    def widened(self, values: Array) -> Array:
        """With 0 for each column that was left out, along the last axis."""
        wide = np.zeros((*values.shape[:-1], self.width))
        wide[..., self.columns] = values
        return wide

    def restored(self, latent: LinearLatent) -> LinearLatent:
        return LinearLatent(self.widened(latent.centre + self.moved), self.widened(latent.coef))


def compacted(block: Block) -> tuple[Block, Compaction]:
    """Without rows of weight 0 and empty columns, and with nearly full columns moved towards 0."""
    if block.weights is not None and not block.weights.all():
        block = block.take(np.flatnonzero(block.weights))
    X, weights, width = block.X, block.full_weights(), block.X.shape[1]
    used = np.zeros(width, dtype=bool)
    used[X.indices if X.nnz else 0] = True
    columns = np.flatnonzero(used)
    if len(columns) < width:
        places = np.empty(width, dtype=X.indices.dtype)
        places[columns] = np.arange(len(columns))
        X = csr_array((X.data, places[X.indices], X.indptr), shape=(len(block), len(columns)))
    filled = weights @ _with_values(X, np.ones(X.nnz))
    full, moved = filled > (1 - _FEW_ZEROS) * weights.sum(), np.zeros(len(columns))
    if full.any():
        moved[full] = (weights @ X)[full] / filled[full]
        X = X - csr_array(np.ones((len(block), 1))) @ csr_array(moved[None])
    return replace(block, X=X), Compaction(width, columns, moved)


def _with_values(X: Any, values: Array) -> Any:
    return type(X)((values, X.indices, X.indptr), shape=X.shape)


def moments(block: Block, shift: Array) -> tuple[Array, ...]:
    X, weights = block.X, block.full_weights()
    centred = X.data - shift[X.indices]
    at_zero = weights.sum() - weights @ _with_values(X, np.ones_like(centred))
    at_zero[at_zero < _WEIGHT_NOISE * weights.sum()] = 0
    first = weights @ _with_values(X, centred) - at_zero * shift
    return first, weights @ _with_values(X, centred * centred) + at_zero * shift * shift


def evaluate(block: Block, coef: Array, loss: Loss, parameters: Array, shift: Array) -> Evaluation:
    bound = loss.bind(block.target, block.weights, parameters)
    latent = LinearLatent(shift, coef)(block.X)
    value, d_latent, d_parameters, _ = core.loss_of_latent(bound, latent, threads())
    return value, transposed(block.X, d_latent, shift), d_parameters


def transposed(X: Any, values: Array, shift: Array) -> Array:
    return values @ X - np.outer(values.sum(axis=1), shift)


def gram(
    X: Any, weights: Array, inputs: InputMap, rough: bool = False, vectors: Array | None = None
) -> Array:
    if vectors is not None:
        values = LinearLatent(inputs.shift, vectors * inputs.scale)(X) * weights
        return np.multiply(transposed(X, values, inputs.shift), inputs.scale, order="C")
    products = (X.T @ _with_values(X, X.data * np.repeat(weights, np.diff(X.indptr)))).toarray("C")
    half = np.outer(weights @ X - weights.sum() * inputs.shift / 2, inputs.shift)
    products -= half
    products -= half.T
    products *= np.outer(inputs.scale, inputs.scale, out=half)
    return products
