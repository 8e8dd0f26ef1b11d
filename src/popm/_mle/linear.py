"""A dense model's loss and derivatives in one native pass, and Newton's method on them.

A row's cuts are ``cumsum(steps)``. The first step is ``a - columns @ b - offset``. Each later one
is ``c_k + nominal @ d_k``. Scale effects divide every step by ``exp(scale @ g)``. A point lists a,
b, then c_k and d_k for each k, then g; `CutModel.to_steps` leads there. Steps rather than cuts are
the coordinates because a narrow class would otherwise make the information singular to rounding.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._backend.native import core, threads
from .._data.tables import for_core
from .._families.family import Family
from .._families.structures import for_rows
from .._typing import Array
from .cuts import CutModel, dense
from .units import Units


@dataclass(frozen=True, eq=False)
class LinearPass:
    family: Family
    classes: int
    columns: Array
    nominal: Array
    scale: Array
    offset: Array | None
    target: Array
    weights: Array | None
    # The last point with a Hessian, and its sums. A fit's errors need them again.
    _last: list[tuple[bytes, Array, Units | None]] = field(default_factory=list, init=False)

    @classmethod
    def of(
        cls, model: CutModel, family: Family, target: Array, weights: Array | None
    ) -> "LinearPass":
        matrices = model.columns, model.nominal, dense(model.scale)
        return cls(family, len(model.basis) + 1, *matrices, model.offset, target, weights)

    @cached_property
    def _native(self) -> core.LinearModel:
        width, offset = self.columns.shape[1], self.offset
        return core.LinearModel(
            self.family.link,
            for_core(self.columns),
            np.zeros(width),
            np.ones(width),
            for_core(self.nominal),
            for_core(self.scale),
            None if offset is None else np.ascontiguousarray(offset),
            *for_rows(self.target, self.weights),
            self.classes,
            self.family.structure,
        )

    def _sums(self, point: Array, order: int) -> Array:
        for key, sums, _ in self._last:
            if key == point.tobytes():
                return sums
        sums = core.linear_derivatives(self._native, point, order, None, threads())
        if order == 2:
            self._last[:] = [(point.tobytes(), sums, None)]
        return sums

    def evaluate(self, point: Array) -> tuple[float, Array]:
        sums = self._sums(point, 1)
        return -float(sums[0]), -sums[1 : 1 + len(point)]

    def hessian(self, point: Array) -> Array:
        return self._sums(point, 2)[1 + len(point) :].reshape(-1, len(point))[: len(point)]

    def meat(self, point: Array, units: Units) -> Array:
        """The sum over units, which are rows or their repeats, of their gradient's square."""
        kept = [sums for key, sums, known in self._last if (key, known) == (point.tobytes(), units)]
        if kept:
            (sums,) = kept
        else:
            factors = 1 / units.copies[units.codes]
            sums = core.linear_derivatives(self._native, point, 2, factors, threads())
            self._last[:] = [(point.tobytes(), sums, units)]
        return sums[-(len(point) ** 2) :].reshape(len(point), -1)

    def approach(self, start: Array, enough: float) -> tuple[Array, int]:
        """Newton's steps, until one gains less than `enough`: the point, and their number."""
        return core.linear_newton(self._native, start, enough, threads())

    def least_losses(self, start: Array, weights: Array, enough: float, copies: int = 1) -> Array:
        """For each row of `weights`, (draws, n), even if only a point at infinity attains it.

        The columns may be known to be `copies` of their first rows.
        """
        weights = np.ascontiguousarray(weights, dtype=np.float64)
        found = core.linear_refits(self._native, start, None, enough, copies, weights, threads())
        return -found[:, 0]

    def refits(self, start: Array, weights: Array) -> Array:
        """The maximum for each row of `weights`, (draws, n).

        It is NaN where it is not finite and unique: an empty class, separation, or a column left
        constant.
        """
        weights = np.ascontiguousarray(weights, dtype=np.float64)
        found = core.linear_refits(self._native, start, self._reach, 0.0, 1, weights, threads())
        return found[:, 1:]

    @cached_property
    def _reach(self) -> Array:
        """The most that each coordinate moves any cut."""
        first, later, scale = (abs(m).max(axis=0) for m in (self.columns, self.nominal, self.scale))
        return np.concatenate([[1.0], first, np.tile([1.0, *later], self.classes - 2), scale])

    def take(self, rows: Array, target: Array) -> "LinearPass":
        """Those rows, with another target and no weights."""
        matrices = self.columns[rows], np.asfortranarray(self.nominal[rows]), self.scale[rows]
        offset = None if self.offset is None else self.offset[rows]
        return LinearPass(self.family, self.classes, *matrices, offset, target, None)

    def freed(self, nominal: Array, point: Array) -> tuple["LinearPass", Array]:
        """Of a model with parallel slopes: the one that frees `nominal`, and `point` in that."""
        split = 1 + self.columns.shape[1]
        later = np.zeros((self.classes - 2, 1 + nominal.shape[1]))
        later[:, 0] = point[split:]
        return replace(self, nominal=nominal), np.append(point[:split], later)
