"""The three sets of terms of a model, without aliased columns, and the names of its parameters.

Inside a fit, location and nominal columns are centred, so that a year or a timestamp keeps the
information matrix well conditioned, and the powers of such a column are taken less their lower
powers. `reported` undoes both.
"""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._backend.memory import require_memory
from ..._data.messages import show
from ..._mle.cuts import CutModel, Matrix, dense, nearest_parameters
from ..._typing import Array
from .columns import count_rows
from .evaluation import Coding, Columns
from .parts import Part, learn_part
from .text import ModelTerm

SPACINGS = ("flexible", "symmetric", "equidistant")


class Formulas(NamedTuple):
    """The terms of each part."""

    location: list[ModelTerm]
    scale: list[ModelTerm]
    nominal: list[ModelTerm]


@dataclass(frozen=True, eq=False)
class FormulaDesign:
    basis: Array
    basis_names: list[str]
    nominal: Part
    location: Part
    scale: Part
    offset: str | None

    @property
    def parts(self) -> dict[str, Part]:
        return {"nominal": self.nominal, "location": self.location, "scale": self.scale}

    @property
    def aliased(self) -> dict[str, list[str]]:
        return {name: part.aliased for name, part in self.parts.items() if part.aliased}

    @cached_property
    def places(self) -> dict[str, slice]:
        """Of each part among the parameters, in the order of a summary."""
        count = len(self.basis_names)
        first = count * (1 + len(self.nominal.names))
        last = first + len(self.location.names)
        effects = {"location": slice(first, last), "scale": slice(last, len(self.names))}
        return effects | {"nominal": slice(count, first), "thresholds": slice(count)}

    @property
    def formulas(self) -> Formulas:
        return Formulas(**{name: part.terms.formula for name, part in self.parts.items()})

    @cached_property
    def variables(self) -> list[str]:
        """The data's columns that the terms read."""
        parts = (self.location, self.scale, self.nominal)
        return list(dict.fromkeys(name for part in parts for name in part.terms.columns))

    @property
    def columns(self) -> list[str]:
        return [*self.variables, *filter(None, [self.offset])]

    @cached_property
    def levels(self) -> dict[str, pd.Index]:
        return self.nominal.terms.levels | self.scale.terms.levels | self.location.terms.levels

    @cached_property
    def names(self) -> list[str]:
        nominal = [f"{cut}.{name}" for name in self.nominal.names for cut in self.basis_names]
        scale = [f"scale.{name}" for name in self.scale.names]
        return self.basis_names + nominal + self.location.names + scale

    @cached_property
    def labels(self) -> list[str]:
        """The term of each parameter."""
        nominal = [f"nominal: {name}" for name in self.nominal.labels for _ in self.basis_names]
        scale = [f"scale: {name}" for name in self.scale.labels]
        return ["thresholds"] * len(self.basis_names) + nominal + self.location.labels + scale

    def model(self, frame: pd.DataFrame) -> tuple[CutModel, Array]:
        """The model of new rows, and whether the fit determines each."""
        nominal, known = self.nominal.columns(frame, np.zeros((len(frame), 0)))
        nominal = dense(nominal)
        location, location_known = self.location.columns(frame, nominal)
        scale, scale_known = self.scale.columns(frame, nominal)
        model = CutModel(self.basis, nominal, location, scale, _offset(frame, self.offset))
        return model, known & location_known & scale_known

    def codings(self, name: str) -> list[Coding]:
        """The factors that read this column."""
        return [
            each for part in self.parts.values() for each in part.terms.codings if name in each.data
        ]

    def is_tied(self, name: str) -> bool:
        """Whether a change in this column can reach beyond the terms that read it."""
        return name in self.nominal.terms.columns or name in self.location.tied | self.scale.tied

    def changed(
        self, model: CutModel, frame: pd.DataFrame, name: str, values: pd.Series
    ) -> tuple[CutModel, Array]:
        """Like `model`, for the fitted rows with other `values` in one column."""
        if self.is_tied(name):
            other = frame.copy(deep=False)
            other[name] = values
            return self.model(other)
        columns = ChainMap({name: values}, frame)
        location = self.location.changed(model.location, columns, name)
        scale = self.scale.changed(model.scale, columns, name)
        offset = values.to_numpy(float) if name == self.offset else model.offset
        known = np.ones(len(frame), dtype=bool)
        return replace(model, location=location, scale=scale, offset=offset), known

    def exposed(self, model: CutModel, point: Array, at: int) -> tuple[CutModel, Array, int]:
        """The same fit in coordinates of which one is the reported parameter `at`, and that one."""
        location = model.slices.location
        if self.location.mixing is None or not location.start <= at < location.stop:
            return model, point, at
        row = self.reported(np.eye(model.size))[at, location]
        pivot = int(np.argmax(row**2 / self.location.mean_squares))
        change = np.eye(len(row))
        change[pivot] = -row / row[pivot]
        change[pivot, pivot] = 1 / row[pivot]
        point = point.copy()
        point[location.start + pivot] = row @ point[location]
        return replace(model, location=model.location @ change), point, location.start + pivot

    @cached_property
    def _rise(self) -> Array:
        """The parameters that raise every threshold by 1."""
        return nearest_parameters(self.basis, np.ones(len(self.basis)))

    def reported(self, values: Array) -> Array:
        """A point, or each column of a matrix, for columns that are not centred."""
        count, places, result = self.basis.shape[1], self.places["location"], values.copy()
        result[:count] += np.multiply.outer(self._rise, self.location.origin @ values[places])
        for start, centre in zip(
            range(count, places.start, count), self.nominal.origin, strict=True
        ):
            result[:count] -= centre * values[start : start + count]
        if (mixing := self.location.mixing) is not None:
            kept = self.location.kept
            result[places] = mixing[np.ix_(kept, kept)] @ values[places]
        return result


def cut_names(classes: Array) -> list[str]:
    return [f"{lower}|{upper}" for lower, upper in pairwise(classes.tolist())]


def threshold_basis(structure: str, classes: Array) -> tuple[Array, list[str]]:
    """The thresholds that each parameter makes, (K - 1, T), and the parameters' names."""
    count = len(classes) - 1
    if structure == "flexible":
        return np.eye(count), cut_names(classes)
    if count < 2:
        raise ValueError(f"{structure} thresholds need at least 3 classes; use 'flexible'")
    if structure == "equidistant":
        return np.column_stack([np.ones(count), np.arange(count)]), ["threshold.1", "spacing"]
    # Each threshold's signed number of steps from the middle one, or from the middle two.
    place = np.arange(count) - (count - 1) / 2
    spacings = np.sign(place)[:, None] * (
        np.floor(abs(place))[:, None] == np.arange(1, (count + 1) // 2)
    )
    names = [f"spacing.{step + 1}" for step in range(spacings.shape[1])]
    if count % 2:
        return np.column_stack([np.ones(count), spacings]), ["central", *names]
    return np.column_stack([place < 0, place > 0, spacings]), ["central.1", "central.2", *names]


def learn_design(
    formulas: Formulas,
    data: Columns,
    basis: Array,
    names: list[str],
    offset: str | None,
    coordinates: Mapping[str, Any] | None = None,
) -> tuple[FormulaDesign, CutModel]:
    """As in R, a column that is also nominal is aliased in the location."""

    def learn(part: str, before: Array) -> tuple[Part, Matrix]:
        return learn_part(
            getattr(formulas, part), data, before, part, (coordinates or {}).get(part)
        )

    rows = count_rows(data)
    nominal, steps = learn("nominal", np.zeros((rows, 0)))
    require_memory(
        8.0 * rows * steps.shape[1],
        f"a model with {steps.shape[1]:,} nominal columns",
        "merge levels of the nominal factors",
    )
    steps = dense(steps)
    location, columns = learn("location", steps)
    # Only a location tells a group's scale from thresholds of its own.
    scale, scales = learn("scale", steps[:, :0] if location.names or offset else steps)
    model = CutModel(basis, steps, columns, scales, _offset(data, offset))
    require_memory(
        8.0 * (6 * model.size**2 + 8 * rows * len(basis)),
        f"a model with {model.size:,} parameters",
        "merge classes or levels",
    )
    return FormulaDesign(basis, names, nominal, location, scale, offset), model


def _offset(data: Columns, name: str | None) -> Array | None:
    return None if name is None else numbers(pd.Series(data[name], name=name), "offset")


def numbers(column: pd.Series, role: str) -> Array:
    numeric = column.dtype.kind in "biuf"
    bad = ~np.isfinite(column if numeric else pd.to_numeric(column.astype(str), errors="coerce"))
    if bad.any() or not numeric:
        at = bad.argmax()
        raise ValueError(
            f"{role}={column.name!r} must name a column of finite numbers, but row "
            f"{show(column.index[at])} holds {show(column.iloc[at])}; correct it, or convert the "
            "column with pd.to_numeric"
        )
    return column.to_numpy(float)
