"""A likelihood of the cuts, and its maximum. Every value is a loss: minus the log likelihood."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.special import chdtrc

from .._backend.linalg import solve_lower, solve_upper
from .._backend.native import core, threads
from .._solvers.lbfgs import minimize
from .._typing import Array
from .cuts import CutModel, Matrix

# The distance left to the optimum, in standard errors.
TOLERANCE = 1e-6
# An ordinary fit takes about ten iterations, and one that separates about a hundred.
MAX_ITER = 1000
# Curvature below this, in a matrix of unit diagonal, is rounding.
_FLAT = 1e-13


class Optimum(NamedTuple):
    point: Array
    loss: float
    converged: bool
    iterations: int
    error: float  # the distance left, in standard errors


@dataclass(frozen=True, eq=False)
class Likelihood:
    """`target` is int32 ranks, (n,), or counts or shares, (n, K). `weights` multiply rows' losses.

    A likelihood's own parameters, if it has any, follow the model's in a point.
    """

    link: str
    target: Array
    weights: Array | None
    family = "multinomial"

    @property
    def own_names(self) -> tuple[str, ...]:
        return ()

    def evaluate(self, model: CutModel, point: Array) -> tuple[float, Array]:
        """The loss, which may be infinite, and its gradient."""
        raise NotImplementedError

    def information(self, model: CutModel, point: Array) -> Array:
        """The Hessian of the loss."""
        raise NotImplementedError

    def curvature(self, model: CutModel, point: Array) -> Array:
        """A stand-in for the Hessian that is good enough to precondition with."""
        return self.information(model, point)

    def scores(self, model: CutModel, point: Array, sums: Matrix = None) -> Array | None:
        """Each row's gradient for a weight of 1, or the sparse `sums` times those.

        None where the loss is no sum over rows.
        """
        return None

    def refitter(self, model: CutModel, point: Array) -> Callable[[Array], Array] | None:
        """From weights, (draws, n), to how far each moves the maximum, where the core can tell."""
        return None

    def start(self, model: CutModel, fixed: Array) -> Array:
        """A whole point, from the multinomial optimum."""
        return fixed

    def pinned(self, point: Array) -> Array:
        """Which of the own parameters lie on a boundary, and so have no Wald error."""
        return np.zeros(len(self.own_names), dtype=bool)

    def totals(self) -> Array:
        """Each row's number of votes, before its weight."""
        return np.ones(len(self.target)) if self.target.ndim == 1 else self.target.sum(axis=1)

    def draw(self, shares: Array, own: Array, generator: np.random.Generator) -> Array:
        """A new target, (n, K), for rows with these expected shares."""
        return generator.multinomial(np.rint(self.totals()).astype(np.int64), shares)

    def inflation(self, own: Array) -> Array | float:
        """Each row's variance, over that of independent votes."""
        return 1.0

    def observations(self) -> float:
        """How many are independent, for the BIC."""
        return float(np.sum(self.totals() * (1.0 if self.weights is None else self.weights)))

    def nest(self, smaller: "Likelihood") -> float:
        """What to add to the loss of a special case of this likelihood, to compare the two."""
        if smaller.family != self.family:
            raise ValueError(
                f"a {smaller.family} fit is not a special case of this {self.family} fit, so no "
                "test compares them; fit both with the same family"
            )
        return 0.0

    def p_value(self, statistic: float, df: int, smaller: "Likelihood") -> float:
        """Of a likelihood ratio against a model nested in this one."""
        return float(chdtrc(df, statistic))

    def reductions(self, own: Array) -> dict[str, tuple["Likelihood", Array]]:
        """Simpler likelihoods to test this one against, by name, each with its own start."""
        return {}

    def take(self, rows: Array, weights: Array | None) -> Self:
        """The likelihood of some rows, with new weights. Only for a sum over rows."""
        return replace(self, target=self.target[rows], weights=weights)

    def maximise(
        self, model: CutModel, point: Array, held: Array | None = None, verbose: bool = False
    ) -> Optimum:
        """Climb from `point` by L-BFGS-B, leaving alone the coordinates that `held` marks."""
        free = np.arange(len(point)) if held is None else np.flatnonzero(~held)
        # Standard errors mean little where the weights do not add up to one observation.
        total = 1.0 if self.weights is None else min(1.0, float(self.weights.sum()))
        problem = _Problem(self, model, point, free)
        with np.errstate(over="ignore", invalid="ignore"):
            found = minimize(
                problem,
                point[free],
                tolerance=TOLERANCE * total**0.5,
                max_iter=MAX_ITER,
                report=_progress if verbose else None,
            )
        whole = problem.whole(found.point)
        return Optimum(whole, found.value, found.converged, found.iterations, found.error)


def _progress(iteration: int, loss: float, error: float) -> None:
    print(f"iteration {iteration}: log likelihood {-loss:.6f}, {error:.1e} errors to go")


@dataclass
class _Problem:
    likelihood: Likelihood
    model: CutModel
    origin: Array
    free: Array
    may_flatten: bool = False

    def whole(self, point: Array) -> Array:
        whole = self.origin.copy()
        whole[self.free] = point
        return whole

    def evaluate(self, point: Array) -> tuple[float, Array]:
        loss, gradient = self.likelihood.evaluate(self.model, self.whole(point))
        return loss, gradient[self.free]

    def prepare(self, point: Array, budget: int, slow: bool) -> tuple[Array, "Whitening"]:
        matrix = self.likelihood.curvature(self.model, self.whole(point))
        if len(self.free) < len(matrix):
            matrix = matrix[np.ix_(self.free, self.free)]
        return point, whitening(matrix)


@dataclass(frozen=True)
class Whitening:
    """Coordinates that whiten a Hessian. `factor` is its Cholesky factor, scaled by 1 / `size`."""

    factor: Array
    size: Array

    def step(self, u: Array, scale: float, origin: Array) -> Array:
        return origin + scale * solve_upper(self.factor, u) / self.size

    def pull_back(self, gradient: Array, scale: float) -> Array:
        return scale * solve_lower(self.factor, gradient / self.size)


def whitening(matrix: Array) -> Whitening:
    """Far from the optimum a Hessian may bend the wrong way; then its size alone is kept."""
    size = np.sqrt(abs(matrix.diagonal()))
    size[size == 0] = 1.0
    factor = matrix / size / size[:, None]
    if not np.isfinite(factor).all():
        raise ValueError("the fit met numbers too large to work with; rescale the columns")
    factor.flat[:: len(size) + 1] += _FLAT
    if not core.cholesky(factor, threads()):
        values, vectors = linalg.eigh(matrix / size / size[:, None])
        # A step along an axis that bends the wrong way is kept short.
        values = np.where(values < -_FLAT, np.maximum(-values, 0.01), np.maximum(values, 1e-10))
        factor = np.linalg.cholesky((vectors * values) @ vectors.T)
    return Whitening(factor, size)
