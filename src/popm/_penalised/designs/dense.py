"""Dense rows for the linear design, read in place. `sparse.py` has the same for sparse rows."""

from ..._backend.native import core, threads
from ..._data.rows import Block
from ..._families.base import Loss
from ..._predictors.kernel import InputMap
from ..._typing import Array
from .base import Evaluation


def moments(block: Block, shift: Array) -> tuple[Array, ...]:
    """Weighted sums of X - shift, and of its square."""
    return tuple(core.moments(block.X, shift, block.weights, threads()))


def evaluate(
    block: Block, coef: Array, loss: Loss, parameters: Array, shift: Array | None = None
) -> Evaluation:
    """The scores, the loss and its gradient, in one pass."""
    bound = loss.bind(block.target, block.weights, parameters)
    return core.loss_of_features(bound, core.Features(block.X, shift), coef, threads())


def transposed(X: Array, values: Array, shift: Array) -> Array:
    """``values @ (X - shift)``."""
    return core.multiply_transposed(core.Features(X, shift), values, threads())


def gram(
    X: Array, weights: Array, inputs: InputMap, rough: bool = False, vectors: Array | None = None
) -> Array:
    """The weighted products of the standardised features, or `vectors` times them.

    `rough` allows float32.
    """
    return core.weighted_gram(X, weights, threads(), inputs.shift, inputs.scale, rough, vectors)
