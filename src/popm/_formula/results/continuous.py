"""Predictions of a continuous response, in time proportional to the rows plus the thresholds.

A sum over all thresholds is a smooth function of a row's latent score. So it is worked out on a
grid of scores, and interpolated.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import barycentric_interpolate
from scipy.sparse import csr_array

from ..._families.links import quantile, tails
from ..._mle.cuts import Matrix, dense
from ..._typing import Array
from .predictions import Estimand, PredictedRows

# Lagrange's polynomials on this many points, this far apart, are within 1e-7 for the logit.
_STENCIL, _STEP = 8, 0.125
_MOST_CELLS = 30_000_000


def _interpolation(scores: Array) -> tuple[Array, csr_array]:
    """Some scores, and the matrix that takes a smooth function from those to all."""
    cells, offsets = np.floor(scores / _STEP), np.arange(_STENCIL) - (_STENCIL // 2 - 1)
    used, cell = np.unique(cells, return_inverse=True)
    grid, places = np.unique(used[:, None] + offsets, return_inverse=True)
    if len(scores) <= len(grid):
        grid, places, weights = scores / _STEP, np.arange(len(scores)), np.ones((len(scores), 1))
    else:
        places = places.reshape(-1, _STENCIL)[cell]
        weights = barycentric_interpolate(offsets, np.eye(_STENCIL), scores / _STEP - cells)
    starts = np.arange(0, weights.size + 1, weights.shape[1])
    return grid * _STEP, csr_array((weights.ravel(), places.ravel(), starts))


class ContinuousRows(PredictedRows):
    """Slopes are by the point and then by each threshold, as measured from the middle one."""

    @cached_property
    def _scores(self) -> Array:
        """The latent scores less the middle threshold."""
        return self.predictors().latent - self.fitted.point[0]

    @cached_property
    def _columns(self) -> Array:
        """The derivatives of those by the point."""
        return np.column_stack([np.full(self.model.rows, -1.0), dense(self.model.location)])

    def _tails(self, grid: Array) -> Iterator[Array]:
        for score in grid:
            yield tails(self.fitted.likelihood.link, self.fitted.profiled - score)

    def shares(self) -> Array:
        self._require_table()
        cuts = self.fitted.profiled - self._scores[:, None]
        return self.fitted.likelihood.family.shares(cuts)

    def _require_table(self) -> None:
        rows, values = self.model.rows, len(self.fitted.profiled) + 1
        if rows * values > _MOST_CELLS:
            raise ValueError(
                f"a table of {rows:,} rows by {values:,} values of the response is over the limit "
                f"of {_MOST_CELLS:,} cells; predict 'expected', 'quantile', or 'exceedance' with "
                "above=[...]"
            )

    def quantity(self, kind: str, sums: Matrix = None, slopes: bool = True) -> Estimand:
        if kind == "latent":
            return super().quantity(kind, sums, slopes)
        if kind == "expected":
            return self.scored(self.fitted.sample.response.scores, sums, slopes)
        if slopes:
            raise ValueError(
                f"a continuous response has no effects or means of kind={kind!r}, since there "
                "would be one for each value; use kind='expected' or 'latent'"
            )
        if sums is None:
            shares = np.where(self.known[:, None], self.shares(), np.nan)
        else:
            grid, spread = _interpolation(self._scores)
            each = zip((sums @ spread).toarray().T, self._tails(grid), strict=True)
            below = sum(np.outer(weights, at[0]) for weights, at in each)
            shares = np.diff(below, prepend=0, append=sums.sum(axis=1)[:, None])
        if kind == "exceedance":
            shares = np.pad(shares[:, :0:-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
        return Estimand(shares.cumsum(axis=1) if kind == "cumulative" else shares, np.empty(0))

    def scored(self, scores: Array, sums: Matrix = None, slopes: bool = True) -> Estimand:
        (grid, spread), gaps = _interpolation(self._scores), np.diff(scores)
        weights = (sums @ spread).toarray() if slopes else np.empty((0, len(grid)))
        means, rates = np.empty((2, len(grid)))
        by_threshold = np.zeros((len(weights), len(gaps)))
        for node, (_, above, density, _) in enumerate(self._tails(grid)):
            means[node], rates[node] = scores[0] + above @ gaps, density @ gaps
            by_threshold -= weights[:, node, None] * density
        values = np.where(self.known, spread @ means, np.nan)[:, None]
        values = values if sums is None else sums @ values
        if not slopes:
            return Estimand(values, np.empty(0))
        by_point = self.model.scores(self.predictors(), -(spread @ rates)[:, None], sums)
        return Estimand(values, np.hstack([by_point, by_threshold * gaps])[:, None])

    def errors(self, kind: str) -> tuple[Array, Any]:
        if kind == "latent":
            return super().errors(kind)
        if kind == "expected":
            return self._errors_of_means()[:, None], self.fitted.degrees()
        self._require_table()
        if kind != "shares":
            places = np.arange(len(self.fitted.profiled))[None]
            _, se, degrees = self.cumulative_at(places, True)
            return np.pad(se, ((0, 0), (0, 1))), degrees
        raise ValueError(
            "the share of a single value of a continuous response has no interval; predict "
            "'exceedance', 'quantile' or 'expected'"
        )

    def _errors_of_means(self) -> Array:
        (grid, spread), errors = _interpolation(self._scores), self.fitted.threshold_errors
        gaps, found = np.diff(self.fitted.sample.response.scores), []
        for at in self._tails(grid):
            slopes = -(at[2] * gaps)[None]
            found.append(
                [-slopes.sum(), errors.among(slopes)[0, 0], *slopes[0] @ errors.with_point]
            )
        rate, own, *shared = (spread @ np.array(found)).T
        variance = own + 2 * rate * np.einsum("ij,ji->i", self._columns, np.array(shared))
        return np.sqrt(abs(variance + (rate * self._score_errors) ** 2))

    @cached_property
    def _score_errors(self) -> Array:
        return self.fitted.standard_errors(self._columns)

    def cumulative_at(self, places: Array, with_errors: bool) -> tuple[Array, Array, Any]:
        cuts = self.fitted.profiled[places] - self._scores[:, None]
        below, _, density, _ = tails(self.fitted.likelihood.link, cuts)
        if not with_errors:
            return below, np.zeros_like(below), np.inf
        errors = self.fitted.threshold_errors
        shared = (errors.with_point[places] @ self._columns[:, :, None])[:, :, 0]
        variance = errors.variances[places] - 2 * shared + self._score_errors[:, None] ** 2
        return below, density * np.sqrt(abs(variance)), self.fitted.degrees()

    def around(self, ranks: Array) -> tuple[Array, Array, Array]:
        edges = np.pad(self.fitted.profiled, 1, constant_values=(-np.inf, np.inf))
        lower, upper = (
            tails(self.fitted.likelihood.link, edges[ranks + side] - self._scores)
            for side in (0, 1)
        )
        return lower[0], np.minimum(upper[0] - lower[0], lower[1] - upper[1]), upper[1]

    def draw(self, shift: Array | float, generator: np.random.Generator) -> Array:
        chance = generator.random(self.model.rows)
        noise = quantile(self.fitted.likelihood.link, chance, 1 - chance)
        return np.searchsorted(self.fitted.profiled, self._scores + noise)
