"""What every design answers, and the parts that they share."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from .._backend.linalg import times_columns, times_rows
from .._backend.native import core, threads
from .._data.rows import Block
from .._families.base import Loss
from .._predictors.latent import Latent
from .._typing import Array

# A value, and its gradients by the coefficients and by the loss's parameters.
Evaluation = tuple[float, Array, Array]


class Hessian(NamedTuple):
    """A loss's `Curvature`, summed over rows against the design's leading coordinates.

    Any further coordinates are taken as uncoupled, with curvature `tail`.
    """

    gram: Array
    cross: Array
    inner: Array
    coupling: Array
    tail: Any = 0.0


class Design(ABC):
    """Coefficients have shape (functions, size), and the penalty is ``sum(penalty * coef**2)``."""

    size: int
    penalty: Any = 1.0

    @abstractmethod
    def evaluate(self, coef: Array, loss: Loss, parameters: Array, alpha: float) -> Evaluation:
        """The loss plus ``alpha / 2`` times the penalty."""

    @abstractmethod
    def hessian(self, coef: Array, loss: Loss, parameters: Array) -> Hessian:
        """An estimate that is good enough to precondition with."""

    @abstractmethod
    def reach(self, alpha: float) -> float:
        """How far a prediction can move per unit of preconditioned distance.

        `alpha` is per unit of weight.
        """

    @abstractmethod
    def latent(self, coef: Array, loss: Loss) -> Latent:
        """The fitted scores, for new rows."""

    def rebase(self, coef: Array, budget: int, slow: bool) -> Array:
        """Get ready for `budget` evaluations. A design that changes returns `coef` anew."""
        return coef

    def _penalised(self, loss: Evaluation, coef: Array, alpha: float) -> Evaluation:
        if not alpha:
            return loss
        pull = alpha * self.penalty * coef
        return loss[0] + float(pull.ravel().dot(coef.ravel())) / 2, loss[1] + pull, loss[2]


def mixed(loss: Loss, functions: Array) -> Array:
    """From one row a function to one row a latent score."""
    return functions if loss.mixing is None else loss.mixing @ functions


def unmixed(loss: Loss, gradient: Array) -> Array:
    """The transpose of `mixed`."""
    return gradient if loss.mixing is None else loss.mixing.T @ gradient


def evaluate_stored(
    block: Block, coef: Array, loss: Loss, parameters: Array, shift: Array | None = None
) -> Evaluation:
    """The fused pass over features that are held in `block.X`."""
    bound = loss.bind(block.target, block.weights, parameters)
    return core.loss_of_features(bound, core.Features(block.X, shift), coef, threads())


def hessian_of(
    features: Array, block: Block, latent: Array, loss: Loss, parameters: Array
) -> Hessian:
    """The Hessian on `block`, whose float64 `features` are given."""
    rows, cross, inner, coupling = loss.curvature(
        block.target, block.full_weights(), latent, parameters
    )
    gram = core.weighted_gram(features, rows, threads())
    return Hessian(gram, times_columns(cross, features), inner, coupling)


def hessian_at(
    features: Array, block: Block, coef: Array, loss: Loss, parameters: Array
) -> Hessian:
    return hessian_of(features, block, mixed(loss, times_rows(coef, features)), loss, parameters)


def kernel_reach(largest_diagonal: float, alpha: float) -> float:
    # The penalty alone bounds the change in g(x). A share moves at most a quarter as far, and the
    # error is spread over many directions, of which one row sees few.
    return max(15.0, float(np.sqrt(largest_diagonal / alpha)) / 8)
