"""A fitted encoding: an encoder for each column, and how each output is made of their slots."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._backend.side_by_side import side_by_side
from .._data.columns.column import UNSEEN
from .._data.columns.table import Frame, read_frame
from .._data.features import check_positions
from .._data.messages import listing
from .._data.tables import Caching
from .._typing import Array, Table
from .kinds import Category, Output, Quantity, Unused
from .prose import SLOTS, Prose
from .terms import COMPONENTS, Term

Encoder = Quantity | Category | Prose | Unused
# Values made at a time, so that no step copies a large table.
_CHUNK = 2**18


@dataclass(frozen=True)
class Encoding(Caching):
    """`named` says that the columns' names came from the table."""

    columns: tuple[Encoder, ...]
    named: bool
    terms: tuple[Term, ...]
    outputs: tuple[Output, ...]

    def check(self) -> None:
        width = len(self.owners)
        fits = [0 <= factor.column < width for term in self.terms for factor in term.factors]
        fits += [len(self.outputs) > 0, *map(self._fits, self.outputs)]
        if not all(fits):
            raise ValueError("an encoding refers to a column, level or term that it lacks")

    def _fits(self, output: Output) -> bool:
        count = len(self.terms if output.kind == "effect" else self.owners)
        if not all(0 <= place < count for place in output.of) or output.at < 0:
            return False
        if output.kind == "effect":
            sizes = [self.terms[term].effects.shape[1] for term in output.of]
            return output.at < min([len(COMPONENTS), *sizes])
        if output.kind == "gaps" or len(output.of) != 1:
            return output.kind == "gaps" and bool(output.of)
        encoder = self._encoder(output.of[0])
        if output.kind == "level":
            return isinstance(encoder, Category) and output.at < len(encoder.column.levels)
        return output.kind == "value" and isinstance(encoder, Quantity | Prose)

    @cached_property
    def owners(self) -> list[int]:
        """For each slot, its original column."""
        return [at for at, encoder in enumerate(self.columns) for _ in range(encoder.width)]

    @cached_property
    def slots(self) -> list[int]:
        """For each original column, its first slot."""
        return np.cumsum([0, *(encoder.width for encoder in self.columns[:-1])]).tolist()

    @property
    def supervised(self) -> bool:
        """Whether any output was learned from the target."""
        return bool(self.terms) or any(isinstance(encoder, Prose) for encoder in self.columns)

    def _encoder(self, slot: int) -> Encoder:
        return self.columns[self.owners[slot]]

    def __call__(self, X: Table) -> Array:
        return self.apply(self.read(X))

    def read(self, X: Table) -> Array:
        """The slots of each row."""
        frame = X if isinstance(X, Frame) else read_frame(X, settled=True)
        coded, places = np.zeros((len(self.owners), len(frame))), self._places(frame)
        numbers = frame.numbers([places[at] for at in self._plain])
        if numbers is not None and not np.isinf(numbers).any():
            coded[list(self._plain.values())] = numbers
            places = {at: place for at, place in places.items() if at not in self._plain}

        def fill(at: int) -> None:
            block = self._used[at].read(frame.values(places[at]), frame.title(places[at]))
            coded[self.slots[at] : self.slots[at] + self._used[at].width] = block

        side_by_side(fill, places, len(frame))
        return coded.T

    @cached_property
    def _used(self) -> dict[int, Quantity | Category | Prose]:
        return {at: each for at, each in enumerate(self.columns) if not isinstance(each, Unused)}

    @cached_property
    def _plain(self) -> dict[int, int]:
        """The slots of columns that came as plain numbers, which records can give in one step."""
        columns = {at: each.column for at, each in self._used.items() if isinstance(each, Quantity)}
        return {at: self.slots[at] for at, column in columns.items() if column.is_plain}

    def _places(self, frame: Frame) -> dict[int, int]:
        """Where each column that is used lies in `frame`."""
        if self.named and frame.names is not None:
            names = [encoder.name for encoder in self._used.values()]
            return dict(zip(self._used, frame.places(names), strict=True))
        named = frame.names is not None
        check_positions("FrameEncoder", len(self.columns), frame.width, self.named, named)
        return {at: at for at in self._used}

    @cached_property
    def _maker(self) -> "_Maker":
        return _Maker(self)

    def apply(self, coded: Array, effects: list[Array] | None = None) -> Array:
        """The outputs. `effects`, one array for each term, stand in for what the terms give."""
        matrix = np.empty((len(self.outputs), len(coded)))
        step = _CHUNK // len(self.outputs) + 1

        def fill(rows: slice) -> None:
            terms = (term(coded[rows]) for term in self.terms)
            given = terms if effects is None else (each[:, rows] for each in effects)
            self._maker(coded[rows].T, list(given), matrix[:, rows])

        side_by_side(fill, (slice(at, at + step) for at in range(0, len(coded), step)), len(coded))
        return matrix.T

    def renamed(self, names: list[str]) -> "Encoding":
        """With names for the columns of an array. A frame's own names cannot be changed."""
        own = [encoder.name for encoder in self.columns]
        if self.named and names != own:
            raise ValueError(f"input_features is not equal to feature_names_in_, {listing(own)}")
        if len(names) != len(own):
            raise ValueError(f"input_features should have length equal to the columns', {len(own)}")
        return replace(self, columns=tuple(map(_renamed, self.columns, names)))

    @property
    def sources(self) -> tuple[tuple[int, ...], ...]:
        """For each output, the original columns behind it."""
        slots = (
            [factor.column for term in output.of for factor in self.terms[term].factors]
            if output.kind == "effect"
            else output.of
            for output in self.outputs
        )
        return tuple(tuple(sorted({self.owners[slot] for slot in each})) for each in slots)

    @property
    def names(self) -> list[str]:
        names: dict[str, None] = {}
        for name in map(self._name, self.outputs):
            while name in names:  # a column may already be called "price:missing"
                name += "'"
            names[name] = None
        return list(names)

    def _name(self, output: Output) -> str:
        if output.kind == "effect":
            factors = self.terms[output.of[0]].factors if len(output.of) == 1 else ()
            term = "*".join(self._encoder(each.column).name + each.suffix for each in factors)
            return f"{term or 'total'}:{COMPONENTS[output.at]}"
        slot, encoder = output.of[0], self._encoder(output.of[0])
        if isinstance(encoder, Prose):
            return f"{encoder.name}:{SLOTS[slot - self.slots[self.owners[slot]]]}"
        if isinstance(encoder, Category) and (level := encoder.column.levels[output.at]):
            return f"{encoder.name}={level}"
        return encoder.name if output.kind == "value" else f"{encoder.name}:missing"

    def describe(self) -> dict[str, str]:
        """What was done to each column, in words."""
        made = defaultdict(list)
        for name, sources in zip(self.names, self.sources, strict=True):
            for source in sources:
                made[source].append(name)
        words = {}
        for at, encoder in enumerate(self.columns):
            is_plain = encoder.kind in ("constant", "identifier")
            fate = "dropped" if is_plain else "dropped, as it shows no effect on held-out rows"
            fate = "gives " + ", ".join(made[at]) if made[at] else fate
            words[encoder.name] = f"{encoder.nature}; {fate}"
        return words


def _renamed(encoder: Encoder, name: str) -> Encoder:
    if isinstance(encoder, Prose | Unused):
        return replace(encoder, name=name)
    return replace(encoder, column=replace(encoder.column, name=name))


class _Maker:
    """Makes all outputs of one kind in one step, so that one record costs few calls of numpy."""

    def __init__(self, encoding: Encoding) -> None:
        def of_kind(kind: str) -> tuple[Array, list[Output]]:
            places = [at for at, output in enumerate(encoding.outputs) if output.kind == kind]
            return np.array(places, dtype=np.intp), [encoding.outputs[at] for at in places]

        def slots(outputs: list[Output]) -> Array:
            return np.array([slot for output in outputs for slot in output.of], dtype=np.intp)

        self.values, values = of_kind("value")
        self.levels, levels = of_kind("level")
        self.gaps, gaps = of_kind("gaps")
        self.effects = list(zip(*of_kind("effect"), strict=True))
        self.value_slots, self.level_slots, self.gap_slots = map(slots, (values, levels, gaps))
        fills = [getattr(encoding._encoder(slot), "fill", 0.0) for slot in self.value_slots]
        self.fills = np.array(fills)[:, None]
        self.marked = np.array([output.at for output in levels], dtype=np.float64)[:, None]
        self.shares = np.array([output.share for output in levels])[:, None]
        self.gap_sizes = np.array([len(output.of) for output in gaps], dtype=np.intp)
        self.gap_firsts = self.gap_sizes.cumsum() - self.gap_sizes

    def __call__(self, slots: Array, effects: list[Array], out: Array) -> None:
        """Each array has the rows along its last axis."""
        values, levels = slots[self.value_slots], slots[self.level_slots]
        out[self.values] = np.where(np.isnan(values), self.fills, values)
        out[self.levels] = np.where(levels == UNSEEN, self.shares, levels == self.marked)
        if len(self.gaps):
            gaps = np.add.reduceat(np.isnan(slots[self.gap_slots]), self.gap_firsts, dtype=np.intp)
            out[self.gaps] = gaps / self.gap_sizes[:, None]
        for place, output in self.effects:
            out[place] = sum([effects[term][output.at] for term in output.of])
