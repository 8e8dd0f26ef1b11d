"""Sparse rows for the linear design. Centring is done in the algebra, so X stays sparse."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._backend.native import core, threads
from .._data.rows import Block
from .._families.base import Loss
from .._predictors.kernel import InputMap
from .._predictors.latent import LinearLatent
from .._typing import Array
from .base import mixed


def _with_values(X: Any, values: Array) -> Any:
    return type(X)((values, X.indices, X.indptr), shape=X.shape)


def centre_full_columns(block: Block) -> tuple[Block, Array]:
    """Move columns that have no zeros towards 0, and say by how much.

    Only such a column can have a mean so far beyond its spread that the algebra would cancel.
    """
    X = block.X
    full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    moved = np.zeros(X.shape[1])
    if not full.any():
        return block, moved
    moved = full * (X[[int(block.full_weights().argmax())]].T @ np.ones(1))
    return replace(block, X=_with_values(X, X.data - moved[X.indices])), moved


class SparseFeatures:
    """The sparse twin of `DenseFeatures`."""

    @staticmethod
    def moments(block: Block, shift: Array) -> tuple[Array, ...]:
        X, weights = block.X, block.full_weights()
        centred = X.data - shift[X.indices]
        at_zero = weights.sum() - weights @ _with_values(X, np.ones_like(centred))
        at_zero[at_zero < 1e-13 * weights.sum()] = 0
        first = weights @ _with_values(X, centred) - at_zero * shift
        return first, weights @ _with_values(X, centred * centred) + at_zero * shift * shift

    @staticmethod
    def evaluate(
        block: Block, coef: Array, loss: Loss, parameters: Array, shift: Array
    ) -> tuple[Any, ...]:
        bound = loss.bind(block.target, block.weights, parameters)
        latent = LinearLatent(shift, coef)(block.X)
        value, d_latent, d_parameters, _ = core.loss_of_latent(bound, latent, threads())
        return value, _centred_product(d_latent, block.X, shift), d_parameters

    @staticmethod
    def correlate(block: Block, latent: LinearLatent) -> tuple[Any, ...]:
        return (
            _centred_product(latent(block.X) * block.full_weights(), block.X, latent.centre)[0],
        )

    @staticmethod
    def covariance(block: Block, inputs: InputMap) -> tuple[Any, ...]:
        return (_gram(block.X, block.full_weights(), inputs),)

    @staticmethod
    def hessian(
        block: Block, inputs: InputMap, coef: Array, loss: Loss, parameters: Array
    ) -> tuple[Any, ...]:
        latent = LinearLatent(inputs.shift, mixed(loss, coef) * inputs.scale)(block.X)
        rows, cross, inner, coupling = loss.curvature(
            block.target, block.full_weights(), latent, parameters
        )
        cross = _centred_product(cross, block.X, inputs.shift) * inputs.scale
        return _gram(block.X, rows, inputs), cross, inner, coupling


def _centred_product(values: Array, X: Any, shift: Array) -> Array:
    return values @ X - np.outer(values.sum(axis=1), shift)


def _gram(X: Any, weights: Array, inputs: InputMap) -> Array:
    entries = (X.T @ _with_values(X, X.data * np.repeat(weights, np.diff(X.indptr)))).tocoo()
    gram = np.zeros(entries.shape)
    gram[entries.row, entries.col] = entries.data
    half = np.outer(weights @ X - weights.sum() * inputs.shift / 2, inputs.shift)
    return (gram - half - half.T) * np.outer(inputs.scale, inputs.scale)
