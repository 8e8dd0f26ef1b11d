"""A fitted encoding: which output columns there are, and how each is made."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from .._data.messages import listing, warn
from .._typing import Array, Table
from .columns import UNSEEN, Column
from .frame import Frame, read_frame
from .terms import Term

COMPONENTS = ("effect", "spread")


@dataclass(frozen=True)
class Output:
    """One output column.

    - "value": the column in `of`, with its median for a gap.
    - "level": 1 where that column has level number `at`. An unseen level gets `share`.
    - "gaps": the share of the columns in `of` that have a gap.
    - "effect": the sum of the terms in `of`, for component `at` of the target.
    """

    kind: str
    of: tuple[int, ...]
    at: int = 0
    share: float = 0.0


@dataclass(frozen=True)
class Encoding:
    """`named` says that the columns' names came from the table."""

    columns: tuple[Column, ...]
    named: bool
    terms: tuple[Term, ...]
    outputs: tuple[Output, ...]

    def check(self) -> None:
        width = len(self.columns)
        fits = [0 <= factor.column < width for term in self.terms for factor in term.factors]
        fits += [len(self.outputs) > 0, *map(self._fits, self.outputs)]
        if not all(fits):
            raise ValueError("an encoding refers to a column, level or term that it lacks")

    def _fits(self, output: Output) -> bool:
        count = len(self.terms if output.kind == "effect" else self.columns)
        if not all(0 <= place < count for place in output.of) or output.at < 0:
            return False
        if output.kind == "effect":
            sizes = [len(self.terms[term].variances) for term in output.of]
            return output.at < min([len(COMPONENTS), *sizes])
        if output.kind == "level" and len(output.of) == 1:
            return output.at < len(self.columns[output.of[0]].levels)
        return (
            len(output.of) == 1
            if output.kind == "value"
            else output.kind == "gaps" and bool(output.of)
        )

    def __call__(self, X: Table) -> Array:
        return self.apply(self.read(X))

    def read(self, X: Table) -> Array:
        """One float for each row and original column, as `Column.read` gives them."""
        frame = X if isinstance(X, Frame) else read_frame(X)
        coded = np.zeros((len(frame), len(self.columns)), order="F")
        for at, place in self._places(frame).items():
            coded[:, at] = self.columns[at].read(frame.values(place), frame.title(place))
        return coded

    def _places(self, frame: Frame) -> dict[int, int]:
        """Where each column that is used lies in `frame`."""
        used = {at: column.name for at, column in enumerate(self.columns) if column.is_used}
        if self.named and frame.names is not None:
            places = {name: place for place, name in enumerate(frame.names)}
            if missing := [name for name in used.values() if name not in places]:
                raise ValueError(
                    f"X lacks the columns {listing(missing)}, which were seen in fit; it has "
                    f"{listing(frame.names)}"
                )
            return {at: places[name] for at, name in used.items()}
        if frame.width != len(self.columns):
            raise ValueError(
                f"X has {frame.width} features, but FrameEncoder is expecting {len(self.columns)} "
                "features as input; pass the columns that it was fitted on"
            )
        if self.named:
            warn("X does not have valid feature names, but the fit had; matching by position")
        elif frame.names is not None:
            warn("X has feature names, but the fit had none; matching by position")
        return {at: at for at in used}

    def apply(self, coded: Array, effects: list[Array] | None = None) -> Array:
        """The outputs. `effects`, one array for each term, stand in for the fitted ones."""
        effects = [term(coded) for term in self.terms] if effects is None else effects
        matrix = np.zeros((len(coded), len(self.outputs)), order="F")
        for output, out in zip(self.outputs, matrix.T, strict=True):
            if output.kind == "effect":
                out[:] = sum(effects[term][:, output.at] for term in output.of)
            elif output.kind == "gaps":
                out[:] = np.isnan(coded[:, output.of]).mean(axis=1)
            elif output.kind == "level":
                levels = coded[:, output.of[0]]
                out[:] = np.where(levels == UNSEEN, output.share, levels == output.at)
            else:
                values = coded[:, output.of[0]]
                out[:] = np.where(np.isnan(values), self.columns[output.of[0]].fill, values)
        return matrix

    def renamed(self, names: list[str]) -> "Encoding":
        """With names for the columns of an array. A frame's own names cannot be changed."""
        own = [column.name for column in self.columns]
        if self.named and names != own:
            raise ValueError(f"input_features is not equal to feature_names_in_, {listing(own)}")
        if len(names) != len(own):
            raise ValueError(f"input_features should have length equal to the columns', {len(own)}")
        columns = (replace(c, name=name) for c, name in zip(self.columns, names, strict=True))
        return replace(self, columns=tuple(columns))

    @property
    def sources(self) -> tuple[tuple[int, ...], ...]:
        """For each output, the original columns behind it."""
        return tuple(
            tuple(sorted({f.column for term in output.of for f in self.terms[term].factors}))
            if output.kind == "effect"
            else output.of
            for output in self.outputs
        )

    @property
    def names(self) -> list[str]:
        names, seen = [], Counter[str]()
        for name in map(self._name, self.outputs):
            while seen[name]:  # a column may already be called "price:missing"
                name += "'"
            seen[name] += 1
            names.append(name)
        return names

    def _name(self, output: Output) -> str:
        if output.kind == "effect":
            term = self._title(self.terms[output.of[0]]) if len(output.of) == 1 else "total"
            return f"{term}:{COMPONENTS[output.at]}"
        column = self.columns[output.of[0]]
        if output.kind == "level":
            return (
                f"{column.name}={column.levels[output.at]}"
                if column.levels[output.at]
                else f"{column.name}:missing"
            )
        return f"{column.name}:missing" if output.kind == "gaps" else column.name

    def _title(self, term: Term) -> str:
        return "*".join(self.columns[f.column].name + f.suffix for f in term.factors)

    def describe(self) -> dict[str, str]:
        """What was done to each column, in words."""
        made: list[list[str]] = [[] for _ in self.columns]
        for name, sources in zip(self.names, self.sources, strict=True):
            for source in sources:
                made[source].append(name)
        return {
            column.name: f"{_nature(column)}; {_fate(column, names)}"
            for column, names in zip(self.columns, made, strict=True)
        }


def _fate(column: Column, outputs: list[str]) -> str:
    if outputs:
        return "gives " + ", ".join(outputs)
    return "dropped, as it shows no effect on held-out rows" if column.is_used else "dropped"


def _nature(column: Column) -> str:
    if column.kind == "number":
        return f"number, {column.fill:g} for a gap"
    if column.kind == "date":
        return f"date, as days since 1970, {np.datetime64(int(column.fill), 'D')} for a gap"
    if column.kind == "ordered":
        return f"ordered category, as its rank in {listing(column.levels)}"
    if column.kind == "category":
        return f"category of {len(column.levels):,} levels"
    return column.kind
