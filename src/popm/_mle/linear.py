"""A dense model's loss and derivatives in one native pass, and Newton's method on them.

A row's cuts are ``cumsum(steps)``. The first step is ``a - columns @ b - offset``. Each later one
is ``c_k + nominal @ d_k``. Scale effects divide every step by ``exp(scale @ g)``. The core takes
a, b, then c_k and d_k for each k, then g; `CutModel.to_steps` leads there. Steps, and not cuts, are
its coordinates because a narrow class would otherwise make the information singular to rounding.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._backend.native import core, threads
from .._data.tables import for_core
from .._families.family import Family
from .._families.structures import for_rows
from .._typing import Array
from .cuts import CutModel, dense
from .units import Units


@dataclass(eq=False)
class LinearPass:
    """For `least_losses`, combinations of a parallel model's columns may be `freed` as nominal."""

    model: CutModel
    family: Family
    target: Array
    weights: Array | None
    freed: Array | None = None
    # The last point with a Hessian, its sums, and the units of their meat. Errors need them again.
    _last: tuple[bytes, Array, Units | None] = (b"", np.zeros(0), None)

    @cached_property
    def _native(self) -> core.LinearModel:
        model, width = self.model, self.model.columns.shape[1]
        return core.LinearModel(
            self.family.link,
            for_core(model.columns),
            np.zeros(width),
            np.ones(width),
            for_core(model.nominal if self.freed is None else self.freed),
            for_core(dense(model.scale)),
            None if model.offset is None else np.ascontiguousarray(model.offset),
            *for_rows(self.target, self.weights),
            len(model.basis) + 1,
            self.family.structure,
        )

    def _sums(self, point: Array, order: int, units: Units | None = None) -> Array:
        key, sums, known = self._last
        if key != point.tobytes() or units not in (None, known):
            steps = point @ self.model.to_steps
            factors = None if units is None else 1 / units.copies[units.codes]
            sums = core.linear_derivatives(self._native, steps, order, factors, threads())
            if order == 2:
                self._last = point.tobytes(), sums, units
        return sums

    def _from_steps(self, entries: Array) -> Array:
        change = self.model.to_steps
        return change @ entries.reshape(change.shape[1], -1) @ change.T

    def evaluate(self, point: Array) -> tuple[float, Array]:
        sums = self._sums(point, 1)
        return -float(sums[0]), -self.model.to_steps @ sums[1 : 1 + self.model.to_steps.shape[1]]

    def hessian(self, point: Array) -> Array:
        size = self.model.to_steps.shape[1]
        return self._from_steps(self._sums(point, 2)[1 + size :][: size**2])

    def meat(self, point: Array, units: Units) -> Array:
        """The sum over units, which are rows or their repeats, of their gradient's square."""
        return self._from_steps(self._sums(point, 2, units)[-(self.model.to_steps.shape[1] ** 2) :])

    def approach(self, start: Array, enough: float) -> tuple[Array, int]:
        """Newton's steps, until one gains less than `enough`: the point, and their number."""
        change = self.model.to_steps
        near, count = core.linear_newton(self._native, start @ change, enough, threads())
        return np.linalg.solve(change.T, near), count

    def least_losses(self, steps: Array, weights: Array, enough: float, copies: int = 1) -> Array:
        """For each row of `weights`, (draws, n), even if only a point at infinity attains it.

        The columns may be known to be `copies` of their first rows.
        """
        weights = np.ascontiguousarray(weights, dtype=np.float64)
        found = core.linear_refits(self._native, steps, None, enough, copies, weights, threads())
        return -found[:, 0]

    def refits(self, start: Array, weights: Array) -> Array:
        """The maximum for each row of `weights`, (draws, n).

        It is NaN where it is not finite and unique: an empty class, separation, or a column left
        constant.
        """
        model, weights = self.model, np.ascontiguousarray(weights, dtype=np.float64)
        steps = start @ model.to_steps
        found = core.linear_refits(self._native, steps, self._reach, 0.0, 1, weights, threads())
        return found[:, 1:] @ np.linalg.inv(model.to_steps)

    @cached_property
    def _reach(self) -> Array:
        """The most that each step's coordinate moves any cut."""
        matrices = self.model.columns, self.model.nominal, self.model.scale
        first, later, scale = (abs(matrix).max(axis=0) for matrix in matrices)
        return np.r_[1.0, first, np.tile([1.0, *later], len(self.model.basis) - 1), scale]
