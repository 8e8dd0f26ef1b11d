"""What every design answers, and the parts that they share.

A design turns coefficients into latent scores on the training rows. It never changes once built.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from ..._data.rows import Block
from ..._families.base import Curvature, Loss
from ..._predictors.latent import Latent
from ..._solvers.hessian import Coordinates, Hessian
from ..._typing import Array

# A value, and its gradients by the coefficients and by the loss's parameters.
Evaluation = tuple[float, Array, Array]
# Up to this many rows, a Hessian of a few columns costs less than the Python around it.
FEW_ROWS = 3000
# From this many columns, a Hessian is worth making in float32.
ROUGH_FROM = 100


class FewRows(NamedTuple):
    """Dense rows, all or a sample, whose scores are ``coef @ ((block.X - shift) * scale).T``."""

    block: Block
    shift: Array
    scale: Array
    is_sample: bool


class Design(ABC):
    """Coefficients have shape (functions, size), and the penalty is ``sum(penalty * coef**2)``."""

    size: int
    penalty: Any = 1.0
    # If the first round suggests that a fit needs more evaluations than this, it counts as slow.
    patience: float = math.inf
    # Evaluations to make with the pilot's Hessian, before one of the design's own.
    opening: int = 0
    # Whether rounding has cost the design functions that the data could fit.
    lost_to_rounding: bool = False

    @abstractmethod
    def evaluate(self, coef: Array, loss: Loss, parameters: Array, alpha: float) -> Evaluation:
        """The loss plus ``alpha / 2`` times the penalty."""

    @abstractmethod
    def hessian(self, coef: Array, loss: Loss, parameters: Array) -> Hessian:
        """An estimate that is good enough to precondition with."""

    @abstractmethod
    def sensitivity(self, alpha: float) -> float:
        """The most that a predicted share moves per unit of preconditioned distance.

        `alpha` is per unit of weight.
        """

    @abstractmethod
    def latent(self, coef: Array, loss: Loss) -> Latent:
        """The fitted scores, for new rows."""

    def refined(self, coef: Array, hessian: Hessian, slow: bool) -> tuple["Design", Array]:
        """The design for the solver's next round, and the same functions in its terms.

        It may spend more on its Hessian, going by the last one and by whether that round was slow.
        """
        return self, coef

    def from_pilot(self, coef: Array) -> Array:
        """The pilot's functions, in this design's terms."""
        return coef

    def pilot(self) -> "tuple[Design, float] | None":
        """A cheaper design to fit first, and its share of the rows, if that saves time."""
        return None

    def few_rows(self) -> FewRows | None:
        """Rows on which a Hessian costs next to nothing, if the design has any."""
        return None

    def dimension(self, budget: int) -> int:
        """How many variables the solver has for each function in `budget` evaluations."""
        return self.size

    def coordinates(
        self, whitened: Coordinates, hessian: Hessian, alpha: float, room: tuple[int, int]
    ) -> Coordinates:
        """From a map onto those variables to one onto coefficients. Parameters pass through.

        `room` is the number of functions and the budget.
        """
        return whitened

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


def curvature_on(block: Block, latent: Array, loss: Loss, parameters: Array) -> Curvature:
    return loss.curvature(block.target, block.full_weights(), latent, parameters)


def linear_sensitivity(size: int) -> float:
    """For `size` coefficients that the data determine. The promise of `tol` rests on this.

    A typical row's score moves by the root of size / curvature, where curvature is about 0.1 to
    0.3, and a share moves a quarter as far: under ``sqrt(size)``. Twice that covers rows far from
    the centre, and the constant covers the thresholds.
    """
    return 6 + 2 * math.sqrt(size)
