"""Crossed random intercepts beside covariates, by least squares.

Each column of the target is ``y = X b + Z u + e``. Z marks each row's level of each term. A row's
e has variance 1 / weight, and on that scale each term's u has a variance of its own, as has b.
b is eliminated exactly. u solves Henderson's mixed model equations by conjugate gradients, which
need no factor and so no limit on the levels.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._backend.native import core, threads
from .._typing import Array

# Of the first residual. It leaves errors of a few percent in effects that are uncertain by tens.
_TOLERANCE = 3e-3
_MOST_STEPS = 60
# Simulated targets for each real one stand in for REML's traces. On many rows, one is enough.
_DRAWS, MANY_ROWS = 3, 20_000
# Effects depend little on their variance, so one within a fifth of its limit is close enough.
_MOST_ROUNDS, _FEWER_ROUNDS, _SETTLED = 8, 3, 1.1
# Variances over the residual's. Above this range, conjugate gradients slow down and gain nothing.
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-8, 100.0


@dataclass(frozen=True)
class Crossed:
    """The design. Z's columns are the levels of all terms in one run; term j has `sizes[j]`.

    `levels` are the columns of each row's ones. `squares` and `vectors` are the eigenvalues and
    eigenvectors of X'WX, and `cross` is Z'WX along those vectors.
    """

    X: Array
    squares: Array
    vectors: Array
    weights: Array
    levels: Array
    sizes: Array
    Z: csr_array
    cross: Array

    @classmethod
    def of(cls, X: Array, weights: Array) -> "Crossed":
        """With no terms yet."""
        squares, vectors = np.linalg.eigh(X.T @ (X * weights[:, None]))
        levels, sizes = np.empty((len(X), 0), dtype=np.int32), np.empty(0, dtype=np.intp)
        cross = np.empty((0, X.shape[1]))
        return cls(X, squares.clip(0), vectors, weights, levels, sizes, _marks(levels, 0), cross)

    def with_terms(self, codes: list[Array]) -> "Crossed":
        """`codes` has, for each further term, the number of each row's level."""
        sizes = np.array([each.max() + 1 for each in codes], dtype=np.intp)
        added = np.column_stack(codes) + (sizes.cumsum() - sizes).astype(np.int32)
        cross = _marks(added, sizes.sum()).T @ (self.X * self.weights[:, None]) @ self.vectors
        levels = np.hstack([self.levels, added + len(self.cross)], dtype=np.int32)
        sizes, cross = np.append(self.sizes, sizes), np.vstack([self.cross, cross])
        return replace(self, levels=levels, sizes=sizes, Z=_marks(levels, len(cross)), cross=cross)

    def solve(self, Y: Array, variances: Array, start: Array | None = None) -> tuple[Array, Array]:
        """b and u. `variances` has a row for b and for each term, and a column for each of Y's."""
        inverse = 1 / (self.squares[:, None] + 1 / variances[0])
        weighted = self.weights[:, None] * Y
        slopes = self.vectors.T @ (self.X.T @ weighted)
        right = self.Z.T @ weighted - self.cross @ (inverse * slopes)
        folds, keeps = np.zeros(len(Y), dtype=np.int32), np.ones((1, Y.shape[1]))
        start = np.zeros(right.shape) if start is None else start
        effects = self._effects((folds, keeps, self.cross, inverse), variances[1:], right, start)
        return self.vectors @ (inverse * (slopes - self.cross.T @ effects)), effects

    def cross_fit(self, Y: Array, variances: Array, folds: Array, keeps: Array) -> Array:
        """Of shape (levels, fits, columns), for a Y that is clear of the covariates.

        ``keeps[i, j]`` says whether fit j sees fold i. Each starts from zero, as a start at the
        fit of all rows would remember the targets that it must not see.
        """
        (count, fits), width, size = keeps.shape, Y.shape[1], len(self.cross)
        by_fold = _marks(self.levels + (size * folds)[:, None], size * count).T
        sums = (by_fold @ (self.weights[:, None] * Y)).reshape(count, -1)
        right = (keeps.T @ sums).reshape(fits, size, width).transpose(1, 0, 2).reshape(size, -1)
        none = np.empty((size, 0)), np.empty((0, fits * width))
        system = folds, np.repeat(keeps, width, axis=1), *none
        effects = self._effects(system, np.tile(variances[1:], fits), right, np.zeros(right.shape))
        return effects.reshape(size, fits, width)

    def _effects(self, system: Any, variances: Array, right: Array, start: Array) -> Array:
        """`system` is the rows' folds, which folds each column keeps, `cross`, and its inverse."""
        sides = np.repeat(1 / variances, self.sizes, axis=0), np.ascontiguousarray(right), start
        arguments: Any = *system, *sides, _TOLERANCE, _MOST_STEPS, threads()
        return core.crossed_effects(self.levels, self.weights, *arguments)


def _marks(levels: Array, size: int) -> csr_array:
    rows, terms = levels.shape
    starts = np.arange(rows + 1, dtype=np.int32 if levels.size < 2**31 else np.int64) * terms
    return csr_array((np.ones(levels.size), levels.ravel(), starts), (rows, size))


@dataclass(frozen=True)
class CrossFit:
    """The effects' model on the distinct rows. Row i is distinct row `places[i]`, or -1 if none.

    Y is clear of the covariates. A distinct row's fold is its number in `units`, modulo the folds.
    One that is `hidden` informs the fit, but gets the values of an unseen level.
    """

    design: Crossed
    Y: Array
    variances: Array
    units: Array
    places: Array
    hidden: Array | bool = False

    def __call__(self, count: int, held_out: Array | None = None) -> tuple[Array, list[Array]]:
        """Each level's values without the rows `held_out`, and each row's without its fold too.

        The rows' have an array for each term, of the shape that a `Term` gives.
        """
        folds = (self.units % count).astype(np.int32)
        if held_out is not None:
            folds[self.places[held_out][self.places[held_out] >= 0]] = count
        keeps, size = 1 - np.eye(count + 1), len(self.design.cross)
        keeps[count] = 0
        effects = self.design.cross_fit(self.Y, self.variances, folds, keeps)
        cells = self.design.levels.T * np.intp(count + 1) + folds
        counts = np.bincount(cells.ravel(), minlength=size * (count + 1)).reshape(size, -1) @ keeps
        table = np.stack([effects[:, :, 0], effects[:, :, 1], np.log1p(counts)])
        # The last place holds zeros.
        flat = np.column_stack([table.reshape(3, -1), np.zeros(3)])
        rows = (np.append(np.where(self.hidden, -1, each), -1).take(self.places) for each in cells)
        return table[:, :, count].T, [flat.take(each, axis=1) for each in rows]


class Variances(NamedTuple):
    """`variances` as `Crossed.solve` takes them, and the `coef` of the last round.

    `residuals` has the shape (rows, 1 + draws, columns): the target's, and then each draw's.
    """

    variances: Array
    coef: Array
    residuals: Array


def estimate_variances(
    design: Crossed, Y: Array, start: Array, rng: np.random.Generator
) -> Variances:
    """REML by simulation (García-Cortés and others, 1992), with MacKay's fixed-point updates.

    Each variance is scaled until the target's fitted effects, against its residuals, are as large
    as those of targets that are drawn from the model.
    """
    rows, width = Y.shape
    draws, rounds = (_DRAWS, _MOST_ROUNDS) if rows < MANY_ROWS else (1, _FEWER_ROUNDS)
    sizes = np.append(design.X.shape[1], design.sizes)
    firsts = sizes.cumsum() - sizes
    signs = rng.choice([-1.0, 1.0], (sizes.sum() + rows, draws * width))
    signs, noise = signs[:-rows], signs[-rows:] / np.sqrt(design.weights)[:, None]
    variances, effects = start, None
    for _ in range(rounds):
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
    return Variances(variances, coef[:, :width], residuals.reshape(rows, draws + 1, width))


def agreement(residuals: Array, weights: Array, codes: Array, tested: Array) -> Array:
    """How much more the residuals of one cell agree than those of simulated targets do.

    `residuals` has the shape (rows, 1 + draws, 2), with the target's first. Each row of `tested`
    names two rows of `codes`, and gets a z score for each component, then its number of cells.
    """
    scaled = residuals * weights[:, None, None]
    scaled /= np.sqrt(np.einsum("ijk,ijk->jk", scaled, scaled)) + 1e-150
    return core.level_agreement(scaled, weights, codes, tested.astype(np.int32), threads())
