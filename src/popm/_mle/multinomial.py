"""The likelihood of independent votes, for any model of the cuts."""

from collections.abc import Callable

import numpy as np

from .._data.tables import for_core
from .._families.base import marginal_thresholds
from .._families.cuts import RowLikelihood, row_likelihood
from .._typing import Array
from .cuts import CutModel, Matrix, Predictors
from .likelihood import Likelihood
from .newton import LinearLikelihood


class Multinomial(Likelihood):
    """Dense columns take one native pass. Sparse ones meet each row's derivatives in scipy."""

    def _linear(self, model: CutModel) -> LinearLikelihood:
        width = model.columns.shape[1]
        return LinearLikelihood(
            self.link,
            for_core(model.columns),
            np.zeros(width),
            np.ones(width),
            for_core(self.target) if self.target.ndim == 2 else np.ascontiguousarray(self.target),
            len(model.basis) + 1,
            np.ones(model.rows) if self.weights is None else np.ascontiguousarray(self.weights),
            for_core(model.nominal),
            None if model.offset is None else np.ascontiguousarray(model.offset),
            for_core(model.scale),
        )

    def _rows(self, at: Predictors) -> RowLikelihood:
        return row_likelihood(self.link, at.cuts(), self.target, self.weights)

    def evaluate(self, model: CutModel, point: Array) -> tuple[float, Array]:
        if model.is_dense:
            value, gradient = self._linear(model).gradient(point @ model.to_steps)
            return -value, -model.to_steps @ gradient
        at = model.predictors(point)
        rows = self._rows(at)
        return -float(rows.value.sum()), -model.pull_back(at.chain(rows.gradient))

    def information(self, model: CutModel, point: Array) -> Array:
        if model.is_dense:
            change = model.to_steps
            return change @ self._linear(model).derivatives(point @ change).information @ change.T
        at = model.predictors(point)
        rows = self._rows(at)
        return -model.information(at, rows.gradient, rows.diagonal, rows.beside)

    def scores(self, model: CutModel, point: Array, sums: Matrix = None) -> Array:
        at = model.predictors(point)
        return -model.scores(at, row_likelihood(self.link, at.cuts(), self.target).gradient, sums)

    def refitter(self, model: CutModel, point: Array) -> Callable[[Array], Array] | None:
        if not model.is_dense or len(model.basis) > model.basis.shape[1]:
            return None
        refit = self._linear(model).refitter(point @ model.to_steps)
        back = np.linalg.inv(model.to_steps)
        return lambda weights: refit(weights) @ back - point

    def marginal(self, model: CutModel) -> Array:
        """A point with no effects, whose thresholds fit the classes' totals."""
        mass = class_mass(self.target, self.weights, len(model.basis) + 1)
        # Structured thresholds allow an empty class, which still needs room between its cuts.
        thresholds = marginal_thresholds(self.link, np.where(mass > 0, mass, mass.sum() / 100))
        if model.offset is not None:
            thresholds = thresholds + model.offset.mean()
        point = np.zeros(model.size)
        point[: model.basis.shape[1]] = np.linalg.lstsq(model.basis, thresholds, rcond=None)[0]
        return point


def class_mass(target: Array, weights: Array | None, classes: int) -> Array:
    if target.ndim == 1:
        return np.bincount(target, weights, minlength=classes).astype(float)
    return target.sum(axis=0) if weights is None else weights @ target
