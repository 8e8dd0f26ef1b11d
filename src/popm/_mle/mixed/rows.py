"""A family's rows, as the core's integral asks for them. See cpp/mixed/family.h."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._backend.native import core, threads
from ..._families.family import Family, votes_of
from ..._typing import Array
from ..cuts import CutModel, Predictors

# Five-point differences along the shift: their places, and their weights for two derivatives. At
# this step, their own error is about 1e-9 and that of rounding 1e-11.
_STEP = 0.01
_PLACES = _STEP * np.array([-2, -1, 0, 1, 2])
_WEIGHTS = np.array([[1, -8, 0, 8, -1], [-1, 16, -30, 16, -1]]) / [[12 * _STEP], [12 * _STEP**2]]


class FamilyRows:
    """Any family. Higher derivatives along the shift are differences of its gradient.

    `sources` gives the data's row for each of the core's.
    """

    def __init__(self, family: Family, target: Array, weights: Array | None, cuts: int) -> None:
        self._family, self._observed = family, (target, weights)
        self.sources = np.arange(len(target))
        self.partials = cuts + len(family.nuisance_names)

    def evaluate(
        self, marginal: Any, model: CutModel, point: Array, factor: Array, rule: tuple[Any, ...]
    ) -> tuple[float, Array, Array]:
        """The loss, and its derivatives by `point` and, transposed, by `factor`."""
        at, nuisance = model.predictors(point), point[model.size :]
        cuts = at.cuts()

        def slopes(shifts: Array) -> Array:
            """Lines of the value, its derivative by the shift, and its partials."""
            rows = self._family.rows(cuts + shifts[:, None], nuisance, *self._observed, 1)
            by_nuisance = rows.by_nuisance.T if nuisance.size else []
            return np.vstack([rows.value, rows.gradient.sum(axis=1), rows.gradient.T, *by_nuisance])

        def along(shifts: Array, order: int) -> Array:
            lines = np.zeros((4 + 3 * self.partials, len(shifts)))
            found = np.array([slopes(shifts + place) for place in (_PLACES if order > 1 else [0])])
            middle = found[len(found) // 2]
            lines[0], lines[1::3] = middle[0], middle[1:]
            if order > 1:
                lines[2::3], lines[3::3] = np.tensordot(_WEIGHTS, found[:, 1:], 1)
            return lines

        precisions = None if at.log_scale is None else np.exp(-at.log_scale)
        loss, by_factor, by_rows = marginal.evaluate(along, precisions, factor, rule, threads())
        if not np.isfinite(loss):
            return np.inf, np.zeros(len(point)), by_factor
        _, by_stretch, by_cuts, by_nuisance = np.split(by_rows, [1, 2, 2 + cuts.shape[1]])
        slope = at.chain(by_cuts.T)
        if slope.log_scale is not None:
            slope = slope._replace(log_scale=slope.log_scale - by_stretch[0])
        return loss, np.append(model.pull_back(slope), by_nuisance.sum(axis=1)), by_factor


class CumulativeVotes:
    """The cumulative family's votes, each between two cuts. The core computes these by itself."""

    partials = 1

    def __init__(self, family: Family, target: Array, weights: Array | None, cuts: int) -> None:
        self.sources, labels, votes = votes_of(target, weights)
        sources, above = self.sources.astype(np.int32), labels.astype(np.int32)
        self._core = core.IntervalFamily(
            family.link, sources, above - 1, above, votes, len(target), cuts
        )

    def evaluate(
        self, marginal: Any, model: CutModel, point: Array, factor: Array, rule: tuple[Any, ...]
    ) -> tuple[float, Array, Array]:
        at = model.predictors(point)
        loss, by_factor, slope = self._core.evaluate(marginal, *at, factor, rule, threads())
        return loss, model.pull_back(Predictors(*slope)), by_factor

    def curvature(self, marginal: Any, model: CutModel) -> Array:
        """At the last point: Gauss and Newton's Hessian in the model's parameters, u eliminated."""
        linear, matrix = replace(model, offset=None), np.eye(model.size)
        for row in matrix:
            slope = self._core.curvature(marginal, *linear.predictors(row), threads())
            row[:] = model.pull_back(Predictors(*slope))
        return (matrix + matrix.T) / 2
