"""The ways to integrate the random effects out, and how closely each can be worked with."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ..._typing import Array


class Tolerances(NamedTuple):
    optimum: float  # the distance left to it, in standard errors
    loss: float  # differences below this are noise
    mode: float  # the distance left to it, in conditional deviations; 0 leaves it to the core
    step: float  # of a difference of the gradient, in standard errors
    agreement: float  # of a cheaper likelihood's Hessian, if it is to stand in


# The gradient is right to about 1e-10 standard errors, and third derivatives are below 1. So its
# differences are right to about five digits, and errors have four.
_EXACT = Tolerances(optimum=1e-5, loss=1e-9, mode=0.0, step=2e-5, agreement=1e-4)
# The iterative block's own error is about a hundredth of a standard error. These stay below that.
_ITERATIVE = Tolerances(optimum=3e-3, loss=2e-3, mode=1e-6, step=1e-2, agreement=5e-3)
# Enough for a start.
_ROUGH = Tolerances(optimum=0.1, loss=0.0, mode=0.0, step=0.0, agreement=0.0)


class Approximation(NamedTuple):
    """Quadrature on `nodes` points for each effect; 1 is Laplace's approximation.

    The block of crossed effects is dense, or iterative with this many `probes` for each effect,
    drawn from `seed`. If `is_rough`, it counts as its diagonal.
    """

    nodes: int = 1
    probes: int = 0
    seed: int = 0
    is_rough: bool = False

    @property
    def tolerances(self) -> Tolerances:
        return _ROUGH if self.is_rough else _ITERATIVE if self.probes else _EXACT

    def rough(self) -> "Approximation":
        return self._replace(is_rough=True)

    def for_core(self, width: int) -> tuple[Any, ...]:
        method = "diagonal" if self.is_rough else "iterative" if self.probes else "dense"
        slack = (_ITERATIVE if self.probes else _EXACT).mode
        return *_product_rule(self.nodes, width), method, self.probes, self.seed, slack


@cache
def _product_rule(count: int, width: int) -> tuple[Array, Array]:
    """Gauss and Hermite's nodes in each of `width` directions, without the one at 0."""
    if count == 1:
        return np.zeros((0, width)), np.zeros(0)
    nodes, weights = hermegauss(count)
    places = np.indices((count,) * width).reshape(width, -1).T
    places = places[(2 * places + 1 != count).any(axis=1)]
    return np.ascontiguousarray(nodes[places]), (weights / weights.sum())[places].prod(axis=1)
