"""Gives each column of a frame its encoder, and finds the rows that must share a fold."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from .._backend.side_by_side import side_by_side
from .._data.columns.column import settle
from .._data.columns.table import Frame
from .._data.columns.values import Numbers, Text, as_text
from .._data.folds import deal, find_copies, join_items
from .._data.rows import Block
from .._typing import Array
from .encoding import Encoder, Encoding
from .kinds import Category, Output, Unused, are_whole, encoder_of
from .prose import Cells, Prose, is_prose

_KEY_NAME = re.compile(r"(^|[\W_])(?i:id|uuid)$|[a-z]I[dD]$|^(?i:id)[\W_]|^(Unnamed: 0|index|)$")


def learn_columns(
    frame: Frame, known: Block, Y: Array, groups: Array | None, rng: np.random.Generator
) -> tuple[Encoding, Array, Array, Array]:
    """An encoding without terms, and each row's slots, number among the distinct rows, and unit.

    `known` has the target and the weights, and Y the target's leading components.
    """
    used, texts = known.full_weights() > 0, dict[int, Cells]()

    def learn(at: int, may_be_prose: bool = True) -> tuple[Any, Array]:
        name = f"x{at}" if frame.names is None else frame.names[at]
        values, title, is_key = frame.values(at), frame.title(at), bool(_KEY_NAME.search(name))
        if is_key and isinstance(values, Numbers) and are_whole(values.array):
            values = as_text(values)
        column = settle(values, name, title, used, labels=is_key)
        may_be_prose &= column.kind == "category" and not is_key
        if may_be_prose and isinstance(values, Text) and is_prose(values, used):
            texts[at] = Cells.of(values)
            return Unused(name, "text"), texts[at].places.astype(np.float64)
        return encoder_of(column, values, title, used)

    learnt = side_by_side(learn, range(frame.width), len(frame))
    encoders, told = [encoder for encoder, _ in learnt], [block for _, block in learnt]
    copies, units = _find_units(encoders, told, texts, known, groups)
    blocks, candidates = told.copy(), sorted(texts.items())
    for at, cells in candidates:
        shuffled = deal(units if groups is not None else cells.joining(units), len(frame), rng)
        if prose := Prose.learn(encoders[at].name, cells, Y, known.full_weights(), shuffled):
            encoders[at], blocks[at] = prose
            continue
        blocks[at] = np.zeros(len(frame))
        if not cells.are_sentences:  # such as people's names
            encoders[at], blocks[at] = learn(at, may_be_prose=False)
        told[at] = blocks[at]
        del texts[at]
    if len(texts) < len(candidates):  # copies may differ in a column that is dropped
        copies, units = _find_units(encoders, told, texts, known, groups)

    if len(frame) > 1 and all(each.kind in ("constant", "identifier") for each in encoders):
        found = ", ".join(f"{each.name!r} ({each.kind})" for each in encoders[:12])
        raise ValueError(
            f"X has nothing to learn from: {found}; add a column whose values differ between rows "
            "and say something about them"
        )
    coded, plain = np.vstack(blocks).T, Encoding(tuple(encoders), frame.names is not None, (), ())
    return with_outputs(plain, _outputs(plain, coded, used)), coded, copies, units


def with_outputs(encoding: Encoding, outputs: list[Output]) -> Encoding:
    """Every model needs a column, so a sum of no terms stands in for none."""
    kept = tuple(output for output in outputs if output.of)
    return replace(encoding, outputs=kept or (Output("effect", ()),))


def _find_units(
    encoders: list[Encoder], slots: list[Array], texts: dict[int, Cells], known: Block, groups: Any
) -> tuple[Array, Array]:
    """The rows' numbers among the distinct rows, and their units. Each column has one slot here."""
    rows = replace(known, X=np.array(slots).T)
    if texts or sum(not isinstance(encoder, Unused) for encoder in encoders) != 1:
        copies = find_copies(rows.X, rows.target, rows.full_weights() > 0, groups)
    else:  # a lone column is all that tells items apart, so its repeats are evidence
        copies = np.arange(len(rows))
    if groups is not None:
        return copies, groups
    levels = max([len(each.column.levels) for each in encoders if isinstance(each, Category)] + [0])
    units = join_items(rows, copies, np.flatnonzero([not are_whole(s) for s in slots]), levels)
    # Sentences tell items apart as measurements do, unless a category names those items.
    richest = max((texts[at] for at in sorted(texts)), key=lambda c: len(c.texts), default=None)
    return copies, richest.joining(units) if richest and len(richest.texts) > 2 * levels else units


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
