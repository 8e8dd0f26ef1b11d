"""The three sets of terms of a model, without aliased columns, and the names of its parameters.

Inside a fit, location and nominal columns are centred, so that a year or a timestamp keeps the
information matrix well conditioned. Only the thresholds differ for it, and `reported` undoes that.
"""

from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from ..._backend.memory import require_memory
from ..._data.messages import show
from ..._mle.cuts import CutModel, Matrix, dense
from ..._typing import Array
from .aliasing import independent
from .columns import Terms, label, learn_terms
from .text import columns_in

# How far, in its own units, a new row's aliased column may lie from what the others imply.
_ESTIMABLE = 1e-5


class Formulas(NamedTuple):
    """formulaic's terms for each part."""

    location: list[Any]
    scale: list[Any]
    nominal: list[Any]


@dataclass(frozen=True, eq=False)
class Part:
    """`implied` gives the aliased columns from 1, the nominal columns and the kept ones."""

    terms: Terms
    centre: Array
    kept: Array
    implied: Array
    mean_squares: Array  # of the kept columns, as they are fitted

    @property
    def names(self) -> list[str]:
        return list(compress(self.terms.names, self.kept))

    @property
    def labels(self) -> list[str]:
        return list(compress(self.terms.labels, self.kept))

    @property
    def aliased(self) -> list[str]:
        return [*compress(self.terms.names, ~self.kept), *self.terms.empty]

    def columns(self, frame: pd.DataFrame, nominal: Array) -> tuple[Matrix, Array]:
        """For new rows: the kept columns, and whether the fit determines each row."""
        matrix = _shifted(self.terms.matrix(frame), self.centre)
        if self.kept.all():
            return matrix, np.ones(len(frame), dtype=bool)
        kept, aliased = matrix[:, self.kept], dense(matrix[:, ~self.kept])
        first = 1 + nominal.shape[1]
        implied = self.implied[0] + nominal @ self.implied[1:first] + kept @ self.implied[first:]
        size = 1 + abs(aliased) + abs(self.centre[~self.kept])
        return kept, (abs(implied - aliased) <= _ESTIMABLE * size).all(axis=1)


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
    def formulas(self) -> Formulas:
        return Formulas(**{name: part.terms.formula for name, part in self.parts.items()})

    @property
    def variables(self) -> list[str]:
        """The data's columns that the terms read."""
        parts = (self.location, self.scale, self.nominal)
        return list(dict.fromkeys(name for part in parts for name in part.terms.columns))

    @property
    def terms(self) -> dict[str, list[str]]:
        """The data's columns that each term reads."""
        return {label(term): columns_in([term]) for part in self.formulas for term in part}

    @property
    def levels(self) -> dict[str, pd.Index]:
        return self.nominal.terms.levels | self.scale.terms.levels | self.location.terms.levels

    @property
    def names(self) -> list[str]:
        nominal = [f"{cut}.{name}" for name in self.nominal.names for cut in self.basis_names]
        scale = [f"scale.{name}" for name in self.scale.names]
        return self.basis_names + nominal + self.location.names + scale

    @property
    def labels(self) -> list[str]:
        """The term of each parameter."""
        nominal = [f"nominal: {name}" for name in self.nominal.labels for _ in self.basis_names]
        scale = [f"scale: {name}" for name in self.scale.labels]
        return ["thresholds"] * len(self.basis_names) + nominal + self.location.labels + scale

    @property
    def location_centre(self) -> Array:
        return self.location.centre[self.location.kept]

    @property
    def nominal_centre(self) -> Array:
        return self.nominal.centre[self.nominal.kept]

    @property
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
        return result


def learn_design(
    formulas: Formulas, frame: pd.DataFrame, basis: Array, names: list[str], offset: str | None
) -> tuple[Design, CutModel]:
    """As in R, a column that is also nominal is aliased in the location and in the scale."""
    nominal, steps = _learn_part(formulas.nominal, frame, np.zeros((len(frame), 0)), True)
    require_memory(
        8.0 * len(frame) * steps.shape[1],
        f"a model with {steps.shape[1]:,} nominal columns",
        "merge levels of the nominal factors",
    )
    steps = dense(steps)
    location, columns = _learn_part(formulas.location, frame, steps, True)
    scale, scales = _learn_part(formulas.scale, frame, steps, False)
    model = CutModel(basis, steps, columns, scales, _offset(frame, offset))
    require_memory(
        8.0 * (6 * model.size**2 + 8 * len(frame) * len(basis)),
        f"a model with {model.size:,} parameters",
        "merge classes or levels",
    )
    return Design(basis, names, nominal, location, scale, offset), model


def _learn_part(
    formula: list[Any], frame: pd.DataFrame, nominal: Array, centred: bool
) -> tuple[Part, Matrix]:
    terms, matrix = learn_terms(formula, frame)
    ones = np.ones(len(frame))
    mean = matrix.T @ ones / len(frame)
    centre = mean if centred else np.zeros(len(mean))
    if issparse(matrix):  # a column with zeros is well enough conditioned as it is
        centre = centre * (np.bincount(matrix.indices, minlength=len(mean)) == len(frame))
    matrix = _shifted(matrix, centre) if centred else matrix
    before = np.column_stack([ones, nominal])
    cross, own = matrix.T @ before, dense(matrix.T @ matrix)
    # All that centring leaves of a constant is rounding.
    constant = own.diagonal() <= len(frame) * (1e-13 * centre) ** 2
    own[constant], own[:, constant], cross[constant] = 0.0, 0.0, 0.0
    kept, implied = independent(np.block([[before.T @ before, cross.T], [cross, own]]))
    kept = kept[before.shape[1] :]
    part = Part(terms, centre, kept, implied, own.diagonal()[kept] / len(frame))
    return part, matrix if kept.all() else matrix[:, kept]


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
