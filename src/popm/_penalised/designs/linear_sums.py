"""The linear design's sums over one block of rows, dense or sparse. They may run on a worker."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from ..._data.rows import Block
from ..._families.base import Loss
from ..._predictors.kernel import InputMap
from ..._predictors.latent import LinearLatent
from ..._typing import Array
from . import dense, sparse
from .base import Evaluation, curvature_on

# Rows whose curvature, with a value for each threshold, is held at once.
_CHUNK = 2**15
# Products of rows with a sketch's vectors that are held at once: 32 MiB.
_MOST_PRODUCTS = 2**22


def algebra(X: Any) -> Any:
    return dense if isinstance(X, np.ndarray) else sparse


def evaluate(block: Block, *arguments: Any) -> Evaluation:
    return algebra(block.X).evaluate(block, *arguments)


def moments(block: Block, shift: Array) -> tuple[Array, ...]:
    return algebra(block.X).moments(block, shift)


def correlate(block: Block, latent: LinearLatent) -> tuple[Array]:
    values = latent(block.X) * block.full_weights()
    return (algebra(block.X).transposed(block.X, values, latent.centre)[0],)


def covariance(block: Block, inputs: InputMap) -> tuple[Array]:
    return (algebra(block.X).gram(block.X, block.full_weights(), inputs),)


def hessian(
    block: Block,
    inputs: InputMap,
    latent: LinearLatent,
    loss: Loss,
    parameters: Array,
    rough: bool,
    vectors: Array | None = None,
) -> tuple[Any, ...]:
    """The first four parts of a `Hessian`. `rough` allows float32.

    With `vectors`, the first is their product with `gram`, and a fifth is the diagonal of `gram`.
    """
    X, size = block.X, _CHUNK
    if vectors is not None and issparse(X):
        size = min(size, _MOST_PRODUCTS // (len(vectors) + 1))
    if len(block) > size:
        return block.sum_chunks(size, hessian, inputs, latent, loss, parameters, rough, vectors)
    rows, cross, inner, coupling = curvature_on(block, latent(X), loss, parameters)
    cross = algebra(X).transposed(X, np.ascontiguousarray(cross), inputs.shift) * inputs.scale
    parts = algebra(X).gram(X, rows, inputs, rough, vectors), cross, inner, coupling
    if vectors is None:
        return parts
    return *parts, moments(replace(block, weights=rows), inputs.shift)[1] * inputs.scale**2
