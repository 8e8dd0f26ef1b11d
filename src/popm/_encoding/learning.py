"""Gives each column of a frame its encoder, and finds the rows that must share a fold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.columns import Column, Frame, Text
from .._data.folds import deal, find_copies, join_items
from .._typing import Array
from .encoding import Encoder, Encoding
from .kinds import Category, Output, Quantity, Unused, are_whole, is_key, settle_feature
from .prose import Cells, Prose, is_prose


class Known(NamedTuple):
    """The target as given, its leading components, the rows' weights, and the user's groups."""

    target: Array
    Y: Array
    weights: Array
    groups: Array | None


class Learnt(NamedTuple):
    """An encoding without terms, and each row's slots, number among the distinct rows, and unit."""

    encoding: Encoding
    coded: Array
    copies: Array
    units: Array


def learn_columns(frame: Frame, known: Known, rng: np.random.Generator) -> Learnt:
    names = [f"x{at}" for at in range(frame.width)] if frame.names is None else frame.names
    used, encoders, blocks = known.weights > 0, list[Encoder](), list[Array]()
    texts: dict[int, tuple[Column, Text, Cells]] = {}
    for at, name in enumerate(names):
        values, title = frame.values(at), frame.title(at)
        column = settle_feature(values, name, title, used)
        may_be_prose = column.kind == "category" and not is_key(name)
        if may_be_prose and isinstance(values, Text) and is_prose(values, used):
            texts[at] = column, values, Cells.of(values)
            encoders.append(Unused(name, "text"))
            blocks.append(texts[at][2].places.astype(np.float64))
        else:
            encoder, block = _first_taker(column, column.read(values, title), title, used)
            encoders.append(encoder)
            blocks.append(block)

    cells, told = {at: each[2] for at, each in texts.items()}, blocks.copy()
    copies, units = _find_units(encoders, told, cells, known)
    for at, (column, text, own) in texts.items():
        together = units if known.groups is not None else own.joining(units)
        shuffled = deal(together, len(frame), rng)
        if learnt := Prose.learn(column.name, own, known.Y, known.weights, shuffled):
            encoders[at], blocks[at] = learnt
            continue
        blocks[at] = np.zeros(len(frame))
        if not own.are_sentences:  # such as people's names
            coded = column.read(text, frame.title(at))
            encoders[at], blocks[at] = _first_taker(column, coded, frame.title(at), used)
        told[at] = blocks[at]
        del cells[at]
    if len(cells) < len(texts):  # copies may differ in a column that is dropped
        copies, units = _find_units(encoders, told, cells, known)

    if len(frame) > 1:
        _refuse_nothing(encoders)
    coded, plain = np.vstack(blocks).T, Encoding(tuple(encoders), frame.names is not None, (), ())
    return Learnt(with_outputs(plain, _outputs(plain, coded, used)), coded, copies, units)


def with_outputs(encoding: Encoding, outputs: list[Output]) -> Encoding:
    """Every model needs a column, so a sum of no terms stands in for none."""
    kept = tuple(output for output in outputs if output.of)
    return replace(encoding, outputs=kept or (Output("effect", ()),))


def _first_taker(column: Column, coded: Array, title: str, used: Array) -> tuple[Encoder, Array]:
    for kind in (Quantity, Category):
        if encoder := kind.learn(column, coded, title, used):
            return encoder, coded
    is_identifier = column.kind == "category" and len(column.levels) > 1
    return Unused(column.name, "identifier" if is_identifier else "constant"), np.zeros(len(used))


def _refuse_nothing(encoders: list[Encoder]) -> None:
    if all(each.kind in ("constant", "identifier") for each in encoders):
        found = ", ".join(f"{each.name!r} ({each.kind})" for each in encoders[:12])
        raise ValueError(
            f"X has nothing to learn from: {found}; add a column whose values differ between rows "
            "and say something about them"
        )


def _find_units(
    encoders: list[Encoder], blocks: list[Array], cells: dict[int, Cells], known: Known
) -> tuple[Array, Array]:
    """The rows' numbers among the distinct rows, and their units. `blocks` have one slot each."""
    coded = np.array(blocks).T
    copies = find_copies(coded, known.target, known.weights > 0, known.groups)
    if not cells and sum(not isinstance(encoder, Unused) for encoder in encoders) == 1:
        # A lone column is all that tells items apart, so its repeats are evidence, not copies.
        copies = np.arange(len(coded))
    if known.groups is not None:
        return copies, known.groups
    levels = max([len(each.column.levels) for each in encoders if isinstance(each, Category)] + [0])
    measured = np.flatnonzero([not are_whole(block) for block in blocks])
    units = join_items(coded, copies, measured, levels, known.target)
    # Sentences tell items apart as measurements do, unless a category names those items.
    richest = max(cells.values(), key=lambda each: len(each.texts), default=None)
    if richest and len(richest.texts) > 2 * levels:
        units = richest.joining(units)
    return copies, units


def _outputs(plain: Encoding, coded: Array, used: Array) -> list[Output]:
    """Each encoder's own, then a flag for each set of columns whose gaps are in the same rows."""
    outputs: list[Output] = []
    gaps: dict[bytes, tuple[int, ...]] = {}
    for slot, encoder in zip(plain.slots, plain.columns, strict=True):
        seen = coded[:, slot][used]
        outputs += encoder.outputs(slot, seen)
        if (missing := np.isnan(seen)).any():
            gaps[missing.tobytes()] = (*gaps.get(missing.tobytes(), ()), slot)
    return outputs + [Output("gaps", together) for together in gaps.values()]
