"""The three sets of terms of a model, without aliased columns, and the names of its parameters.

Inside a fit, location and nominal columns are centred, so that a year or a timestamp keeps the
information matrix well conditioned, and the powers of such a column are taken less their lower
powers. `reported` undoes both.
"""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from ..._backend.memory import require_memory
from ..._data.messages import show
from ..._mle.cuts import CutModel, Matrix, dense
from ..._typing import Array
from .aliasing import find_aliasing, remainders
from .columns import Terms, learn_terms
from .evaluation import Coding, Columns
from .text import ModelTerm, columns_in, label

# How far, over its size, a new row's aliased column may lie from what the others imply.
_ESTIMABLE = 1e-4
# A column is far from 0 if its mean is this many deviations away.
_FAR = 10.0


class Formulas(NamedTuple):
    """The terms of each part."""

    location: list[ModelTerm]
    scale: list[ModelTerm]
    nominal: list[ModelTerm]


@dataclass(frozen=True, eq=False)
class Patched:
    """A matrix with other columns at `places`. It has the products that averages need."""

    base: Matrix
    places: Array
    columns: Matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    def __matmul__(self, vector: Array) -> Array:
        rest = vector.copy()
        rest[self.places] = 0.0
        return self.base @ rest + self.columns @ vector[self.places]

    def __rmatmul__(self, sums: Matrix) -> Array:
        sums = sums if issparse(self.base) else dense(sums)
        result = dense(sums @ self.base)
        result[:, self.places] = dense(sums @ self.columns)
        return result


@dataclass(frozen=True, eq=False)
class Part:
    """The fitted columns are those `kept` of ``(the terms' columns - centre) @ mixing``.

    `implied` gives the aliased ones from 1, the nominal columns and the kept ones.
    """

    terms: Terms
    centre: Array
    mixing: Array | None
    kept: Array
    implied: Array
    sizes: Array  # of all columns: the deviation, or what rounding leaves of a constant
    mean_squares: Array  # of the kept columns, as they are fitted

    @cached_property
    def names(self) -> list[str]:
        return list(compress(self.terms.names, self.kept))

    @cached_property
    def labels(self) -> list[str]:
        return list(compress(self.terms.labels, self.kept))

    @property
    def aliased(self) -> list[str]:
        return [*compress(self.terms.names, ~self.kept), *self.terms.empty]

    @cached_property
    def tied(self) -> set[str]:
        """The data's columns that cannot change without a thought for other terms."""
        shares = abs(self.implied[len(self.implied) - len(self.names) :])
        shares = np.nan_to_num(shares) * np.sqrt(self.mean_squares)[:, None]
        tied = ~self.kept | (self.mixing is not None)
        tied[self.kept] |= (shares > 1e-7 * shares.max(axis=0, initial=0.0)).any(axis=1)
        labels = set(compress(self.terms.labels, tied))
        return set(columns_in(term for term in self.terms.formula if label(term) in labels))

    def columns(self, frame: pd.DataFrame, nominal: Array) -> tuple[Matrix, Array]:
        """For new rows: the kept columns, and whether the fit determines each row."""
        matrix = _mixed(_shifted(self.terms.matrix(frame), self.centre), self.mixing)
        if self.kept.all():
            return matrix, np.ones(len(frame), dtype=bool)
        kept, aliased = matrix[:, self.kept], dense(matrix[:, ~self.kept])
        first = len(self.implied) - kept.shape[1]
        implied = self.implied[0] + nominal[:, : first - 1] @ self.implied[1:first]
        implied += kept @ self.implied[first:]
        size = abs(aliased) + self.sizes[~self.kept]
        return kept, ~(abs(implied - aliased) > _ESTIMABLE * size).any(axis=1)

    def changed(self, matrix: Matrix, columns: Columns, name: str) -> Matrix:
        """`matrix`, with only those columns built again that read `name`, which is not `tied`."""
        if name not in self.terms.dtypes:
            return matrix
        places, block = self.terms.changed(columns, name)
        return Patched(matrix, self.kept.cumsum()[places] - 1, _shifted(block, self.centre[places]))


@dataclass(frozen=True, eq=False)
class Design:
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
    def coordinates(self) -> dict[str, tuple[Array, Array | None]]:
        return {name: (part.centre, part.mixing) for name, part in self.parts.items()}

    @property
    def formulas(self) -> Formulas:
        return Formulas(**{name: part.terms.formula for name, part in self.parts.items()})

    @cached_property
    def variables(self) -> list[str]:
        """The data's columns that the terms read."""
        parts = (self.location, self.scale, self.nominal)
        return list(dict.fromkeys(name for part in parts for name in part.terms.columns))

    @cached_property
    def terms(self) -> dict[str, list[str]]:
        """The data's columns that each term reads."""
        return {label(term): columns_in([term]) for part in self.formulas for term in part}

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

    @cached_property
    def location_centre(self) -> Array:
        part = self.location
        return (part.centre if part.mixing is None else part.centre @ part.mixing)[part.kept]

    @cached_property
    def nominal_centre(self) -> Array:
        return self.nominal.centre[self.nominal.kept]

    @cached_property
    def mean_squares(self) -> Array:
        """Of the change that each parameter makes to the cuts, or to the log scale."""
        steps = np.kron(np.append(1.0, self.nominal.mean_squares), (self.basis**2).mean(axis=0))
        return np.concatenate([steps, self.location.mean_squares, self.scale.mean_squares])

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
        return [coding for part in self.parts.values() for coding in part.terms.codings(name)]

    def is_tied(self, name: str) -> bool:
        """Whether a change in this column can reach beyond the terms that read it."""
        return name in self.nominal.terms.dtypes or name in self.location.tied | self.scale.tied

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

    def reported(self, values: Array) -> Array:
        """A point, or each column of a matrix, for columns that are not centred."""
        count = self.basis.shape[1]
        first = count * (1 + len(self.nominal_centre))
        shift = np.linalg.lstsq(self.basis, np.ones(len(self.basis)), rcond=None)[0]
        moves = np.hstack(
            [-np.kron(self.nominal_centre, np.eye(count)), np.outer(shift, self.location_centre)]
        )
        result = values.copy()
        result[:count] += moves @ values[count : first + len(self.location_centre)]
        if (mixing := self.location.mixing) is not None:
            kept, places = self.location.kept, slice(first, first + len(self.location_centre))
            result[places] = mixing[np.ix_(kept, kept)] @ values[places]
        return result


def learn_design(
    formulas: Formulas,
    frame: pd.DataFrame,
    basis: Array,
    names: list[str],
    offset: str | None,
    coordinates: Mapping[str, Any] | None = None,
) -> tuple[Design, CutModel]:
    """As in R, a column that is also nominal is aliased in the location.

    `coordinates` are those of a stored fit, whose point has no meaning in others.
    """
    nominal, steps = _learn_part(
        formulas.nominal, frame, np.zeros((len(frame), 0)), "nominal", coordinates
    )
    require_memory(
        8.0 * len(frame) * steps.shape[1],
        f"a model with {steps.shape[1]:,} nominal columns",
        "merge levels of the nominal factors",
    )
    steps = dense(steps)
    location, columns = _learn_part(formulas.location, frame, steps, "location", coordinates)
    # Only a location tells a group's scale from thresholds of its own.
    spanning = steps[:, :0] if location.names or offset else steps
    scale, scales = _learn_part(formulas.scale, frame, spanning, "scale", coordinates)
    model = CutModel(basis, steps, columns, scales, _offset(frame, offset))
    require_memory(
        8.0 * (6 * model.size**2 + 8 * len(frame) * len(basis)),
        f"a model with {model.size:,} parameters",
        "merge classes or levels",
    )
    return Design(basis, names, nominal, location, scale, offset), model


def _learn_part(
    formula: list[ModelTerm],
    frame: pd.DataFrame,
    nominal: Array,
    part: str,
    coordinates: Mapping[str, Any] | None,
) -> tuple[Part, Matrix]:
    terms, matrix = learn_terms(formula, frame)
    if not terms.names:
        none = np.zeros(0)
        return Part(terms, none, None, none > 0, np.zeros((1, 0)), none, none), dense(matrix)
    before = np.column_stack([np.ones(len(frame)), nominal])
    centre = matrix.T @ before[:, 0] / len(frame)
    if issparse(matrix):  # a column with zeros is well enough conditioned as it is
        centre *= np.bincount(matrix.indices, minlength=len(centre)) == len(frame)
    centre, mixing = coordinates[part] if coordinates else (centre * (part != "scale"), None)
    matrix = _mixed(_shifted(matrix, centre), mixing)
    found = find_aliasing(matrix, before, abs(centre))
    sizes = np.sqrt(found.squares / len(frame)) + 1e-6 * abs(centre)
    without = np.array(
        [name in each.term.without for each in terms.products for name in each.names]
    )
    if (forced := without & found.kept).any():
        found = find_aliasing(matrix, before, np.where(without, np.inf, abs(centre)))
        found.implied[:, forced[~found.kept]] = np.nan
    if not found.kept.all() and not coordinates:
        doubtful = ~found.kept & ~without & (found.squares > 0) & _far_from_zero(terms, frame)
        if doubtful.any() and (other := remainders(matrix, before, centre, found, doubtful)):
            matrix, centre, mixing, found = other
            if part != "location" or nominal.size:
                raise ValueError(
                    f"{terms.names[(doubtful & found.kept).argmax()]} reads a column so far from 0 "
                    "that it nearly follows from the terms before it; put that column inside "
                    "center(), or write its powers with poly()"
                )
    kept, implied, squares = found
    learnt = Part(terms, centre, mixing, kept, implied, sizes, squares[kept] / len(frame))
    return learnt, matrix if kept.all() else matrix[:, kept]


def _far_from_zero(terms: Terms, frame: pd.DataFrame) -> Array:
    """Which columns are computed from one like a year. The data's own may hold rounding errors."""
    far = {
        name
        for name in terms.columns
        if name not in terms.levels and frame[name].dtype.kind in "iuf"
        if abs(frame[name].mean()) > _FAR * frame[name].std() > 0
    }
    return np.array(
        [
            bool(far.intersection(columns_in([each.term]))) and label(each.term) not in far
            for each in terms.products
            for _ in each.names
        ]
    )


def _mixed(matrix: Matrix, mixing: Array | None) -> Matrix:
    if mixing is None:
        return matrix
    return matrix @ (csr_array(mixing) if issparse(matrix) else mixing)


def _shifted(matrix: Matrix, centre: Array) -> Matrix:
    """`matrix` less `centre`, in place where that can be."""
    if not issparse(matrix):
        matrix -= centre
    elif centre.any():
        full = np.bincount(matrix.indices, minlength=len(centre)) == matrix.shape[0]
        if not full[centre != 0].all():  # only new rows can have a zero there
            return matrix - type(matrix)(np.ones((matrix.shape[0], 1))) @ type(matrix)([centre])
        matrix.data -= centre[matrix.indices]
    return matrix


def _offset(frame: pd.DataFrame, name: str | None) -> Array | None:
    return None if name is None else numbers(frame, name, "offset")


def numbers(frame: pd.DataFrame, name: str, role: str) -> Array:
    column = frame[name]
    numeric = column.dtype.kind in "biuf"
    bad = ~np.isfinite(column if numeric else pd.to_numeric(column.astype(str), errors="coerce"))
    if bad.any() or not numeric:
        at = bad.argmax()
        raise ValueError(
            f"{role}={name!r} must name a column of finite numbers, but row "
            f"{show(frame.index[at])} holds {show(column.iloc[at])}; correct it, or convert the "
            "column with pd.to_numeric"
        )
    return column.to_numpy(float)
