"""Crossed random intercepts beside covariates, by least squares.

Each column of the target is ``y = X b + Z u + e``. Z marks each row's level of each term. A row's
e has variance 1 / weight, and on that scale each term's u has a variance of its own, as has b.
b is eliminated exactly. u is found by conjugate gradients, which need no factor and so no limit
on the levels.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._backend.native import core, threads
from .._typing import Array

# Of the first residual. It leaves errors of a few percent in effects that are uncertain by tens.
_TOLERANCE = 3e-3
_MOST_STEPS = 60
# Simulated targets for each real one stand in for REML's traces. On many rows, one is enough.
_DRAWS, _MANY_ROWS = 3, 20_000
# Effects depend little on their variance, so one within a fifth of its limit is close enough.
_MOST_ROUNDS, _SETTLED = 8, 1.1
# Variances over the residual's. Above this range, conjugate gradients slow down and gain nothing.
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-8, 100.0


class Solved(NamedTuple):
    coef: Array
    effects: Array


@dataclass(frozen=True)
class Crossed:
    """The design. Z's columns are the levels of all terms in one run; term j has `sizes[j]`.

    `levels` are the columns of each row's ones, `gram` is X'WX and `cross` is Z'WX.
    """

    X: Array
    Z: csr_array
    levels: Array
    sizes: Array
    weights: Array
    gram: Array
    cross: Array

    @classmethod
    def of(cls, X: Array, codes: list[Array], weights: Array) -> "Crossed":
        """`codes` has, for each term, the number of each row's level."""
        sizes = np.array([each.max() + 1 for each in codes], dtype=np.intp)
        levels = np.empty((len(X), len(codes)), dtype=np.int32)
        for term, first in enumerate(sizes.cumsum() - sizes):
            levels[:, term] = codes[term] + first
        Z, weighted = _marks(levels, sizes.sum()), X * weights[:, None]
        return cls(X, Z, levels, sizes, weights, X.T @ weighted, Z.T @ weighted)

    def without(self, rows: Array) -> "Crossed":
        """The same, with no weight on the rows of these numbers."""
        X, weights = self.X[rows], self.weights.copy()
        weighted = X * weights[rows, None]
        weights[rows] = 0
        cross = self.cross - _marks(self.levels[rows], len(self.cross)).T @ weighted
        return replace(self, weights=weights, gram=self.gram - X.T @ weighted, cross=cross)

    def solve(self, Y: Array, variances: Array, start: Array | None = None) -> Solved:
        """`variances` has a row for b, then one for each term, and a column for each of Y's."""
        values, vectors = np.linalg.eigh(self.gram)
        inverse = 1 / (values.clip(0)[:, None] + 1 / variances[0])
        cross, weighted = self.cross @ vectors, self.weights[:, None] * Y
        slopes = vectors.T @ (self.X.T @ weighted)
        right = self.Z.T @ weighted - cross @ (inverse * slopes)
        effects = core.crossed_effects(
            self.levels,
            self.weights,
            cross,
            inverse,
            np.repeat(1 / variances[1:], self.sizes, axis=0),
            right,
            np.zeros_like(right) if start is None else start,
            _TOLERANCE,
            _MOST_STEPS,
            threads(),
        )
        # Rounding in `without` leaves a trace of the held-out rows in a level that has no other.
        effects[self.Z.T @ self.weights == 0] = 0
        return Solved(vectors @ (inverse * (slopes - cross.T @ effects)), effects)


def _marks(levels: Array, size: int) -> csr_array:
    rows, terms = levels.shape
    starts = np.arange(rows + 1, dtype=np.int32 if levels.size < 2**31 else np.int64) * terms
    return csr_array((np.ones(levels.size), levels.ravel(), starts), (rows, size))


class Variances(NamedTuple):
    """`variances` as `Crossed.solve` takes them.

    `residuals` has the shape (rows, 1 + draws, columns): the target's, and then each draw's.
    """

    variances: Array
    residuals: Array


def estimate_variances(
    design: Crossed, Y: Array, start: Array, rng: np.random.Generator
) -> Variances:
    """REML by simulation.

    Each variance is scaled until the target's fitted effects, against its residuals, are as large
    as those of targets that are drawn from the model.
    """
    rows, width = Y.shape
    draws = _DRAWS if rows < _MANY_ROWS else 1
    sizes = np.append(design.X.shape[1], design.sizes)
    firsts = sizes.cumsum() - sizes
    signs = rng.choice([-1.0, 1.0], (sizes.sum() + rows, draws * width))
    signs, noise = signs[:-rows], signs[-rows:] / np.sqrt(design.weights)[:, None]
    variances, effects = start, None
    for _ in range(_MOST_ROUNDS):
        drawn = signs * np.repeat(np.tile(np.sqrt(variances), draws), sizes, axis=0)
        simulated = design.X @ drawn[: sizes[0]] + design.Z @ drawn[sizes[0] :] + noise
        targets = np.hstack([Y, simulated])
        coef, effects = design.solve(targets, np.tile(variances, draws + 1), effects)
        residuals = targets - design.X @ coef - design.Z @ effects
        squares = np.add.reduceat(np.square(np.vstack([coef, effects])), firsts)
        squares /= design.weights @ np.square(residuals) + 1e-300
        expected = squares[:, width:].reshape(len(sizes), draws, width).mean(axis=1)
        before, scaled = variances, variances * squares[:, :width] / (expected + 1e-300)
        variances = scaled.clip(_LEAST_VARIANCE, _MOST_VARIANCE)
        if (variances < _SETTLED * before).all() and (before < _SETTLED * variances).all():
            break
    return Variances(variances, residuals.reshape(rows, draws + 1, width))
