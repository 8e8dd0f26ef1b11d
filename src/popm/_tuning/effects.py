"""Crossed random intercepts beside covariates, by least squares.

Each column of the target is ``y = X b + Z u + e``. Z marks each row's level of each term. A row's
e has variance 1 / weight, and on that scale each term's u has a variance of its own, as has b.
b is eliminated exactly. u is found by conjugate gradients, which need no factor and so no limit
on the levels.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array

from .._typing import Array

# Relative to the first residual. Effects are uncertain by tens of percent.
_TOLERANCE = 3e-3
_MOST_STEPS = 60
# Simulated targets for each real one. They stand in for the traces that REML needs.
DRAWS = 3
_ROUNDS = 8
# Variances over the residual's. Above this range, conjugate gradients slow down and gain nothing.
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-8, 100.0


class Solved(NamedTuple):
    coef: Array
    effects: Array


@dataclass(frozen=True)
class Crossed:
    """The design. `codes` numbers the levels of all terms in one run, of which term j has sizes[j].

    `gram` is X'WX, `cross` is Z'WX and `mass` is Z'W1.
    """

    X: Array
    Z: csr_array
    sizes: Array
    weights: Array
    gram: Array
    cross: Array
    mass: Array

    @classmethod
    def of(cls, X: Array, codes: list[Array], weights: Array) -> "Crossed":
        sizes = np.array([each.max() + 1 for each in codes], dtype=np.intp)
        levels = np.array(codes, dtype=np.int32).reshape(len(codes), len(X)).T + (
            sizes.cumsum() - sizes
        ).astype(np.int32)
        starts = np.arange(len(X) + 1, dtype=np.int32) * len(codes)
        Z = csr_array((np.ones(levels.size), levels.ravel(), starts), (len(X), sizes.sum()))
        weighted = X * weights[:, None]
        return cls(X, Z, sizes, weights, X.T @ weighted, Z.T @ weighted, Z.T @ weights)

    def without(self, rows: Array) -> "Crossed":
        """The same, with no weight on the rows of these numbers."""
        X, Z, lost = self.X[rows], self.Z[rows], self.weights[rows]
        weights, weighted = self.weights.copy(), X * lost[:, None]
        weights[rows] = 0
        gram, cross = self.gram - X.T @ weighted, self.cross - Z.T @ weighted
        return Crossed(self.X, self.Z, self.sizes, weights, gram, cross, self.Z.T @ weights)

    def by_term(self, effects: Array, rows: Array) -> Array:
        """These rows' effects, of shape (terms, rows, columns)."""
        return effects[self.Z.indices.reshape(len(self.X), -1)[rows].T]

    def residuals(self, Y: Array, solved: Solved) -> Array:
        return Y - self.X @ solved.coef - self.Z @ solved.effects

    def solve(self, Y: Array, variances: Array, start: Array | None = None) -> Solved:
        """`variances` has a row for b, then one for each term, and a column for each of Y's."""
        values, vectors = linalg.eigh(self.gram)
        inverse = 1 / (values.clip(0)[:, None] + 1 / variances[0])
        cross, weights, Z, Zt = self.cross @ vectors, self.weights[:, None], self.Z, self.Z.T
        penalty = np.repeat(1 / variances[1:], self.sizes, axis=0)
        slopes = vectors.T @ (self.X.T @ (weights * Y))
        diagonal = (self.mass[:, None] - np.square(cross) @ inverse).clip(0) + penalty

        def times(u: Array) -> Array:
            return Zt @ (weights * (Z @ u)) + penalty * u - cross @ (inverse * (cross.T @ u))

        right = Zt @ (weights * Y) - cross @ (inverse * slopes)
        effects = _conjugate_gradients(times, diagonal, right, start)
        # Rounding in `without` leaves a trace of the held-out rows in a level that has no other.
        effects[self.mass == 0] = 0
        return Solved(vectors @ (inverse * (slopes - cross.T @ effects)), effects)


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)


def _conjugate_gradients(times, diagonal: Array, right: Array, start: Array | None) -> Array:  # type: ignore[no-untyped-def]
    """Solves for each column of `right` by itself."""
    goal = _TOLERANCE**2 * _dots(right, right / diagonal)
    solution = np.zeros_like(right) if start is None else start.copy()
    residual = right if start is None else right - times(start)
    direction = residual / diagonal
    size = _dots(residual, direction)
    for _ in range(_MOST_STEPS):
        if (size <= goal).all():
            break
        image = times(direction)
        step = size / (_dots(direction, image) + 1e-300)
        solution += step * direction
        residual = residual - step * image
        scaled = residual / diagonal
        size, before = _dots(residual, scaled), size
        direction = scaled + size / (before + 1e-300) * direction
    return solution


class Variances(NamedTuple):
    """As `Crossed.solve` takes them; and the residuals, of the target and then of each draw."""

    variances: Array
    residuals: Array


def estimate_variances(
    design: Crossed, Y: Array, start: Array, rng: np.random.Generator
) -> Variances:
    """REML, by simulation: each variance is scaled until the target's fitted effects are as large
    as those of targets drawn from the model."""
    rows, width = Y.shape
    sizes = np.append(design.X.shape[1], design.sizes)
    firsts = sizes.cumsum() - sizes
    signs = rng.choice([-1.0, 1.0], (sizes.sum() + rows, DRAWS * width))
    noise = signs[-rows:] / np.sqrt(design.weights)[:, None]
    variances, effects = start, None
    for _ in range(_ROUNDS):
        drawn = signs[:-rows] * np.repeat(np.tile(np.sqrt(variances), DRAWS), sizes, axis=0)
        targets = np.hstack(
            [Y, design.X @ drawn[: sizes[0]] + design.Z @ drawn[sizes[0] :] + noise]
        )
        solved = design.solve(targets, np.tile(variances, DRAWS + 1), effects)
        residuals, effects = design.residuals(targets, solved), solved.effects
        squares = np.add.reduceat(np.square(np.vstack(solved)), firsts)
        squares = (squares / (design.weights @ np.square(residuals) + 1e-300)).reshape(
            len(sizes), -1, width
        )
        ratios = squares[:, 0] / (squares[:, 1:].mean(axis=1) + 1e-300)
        variances = (variances * ratios).clip(_LEAST_VARIANCE, _MOST_VARIANCE)
    return Variances(variances, residuals.reshape(rows, DRAWS + 1, width))
