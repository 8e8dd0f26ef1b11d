"""Fits an `Encoding` to a frame and its target: each column's encoder, then the levels' effects.

The training rows' own effects are cross-fitted.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backend.side_by_side import side_by_side
from .._data.columns.column import settle
from .._data.columns.table import Frame
from .._data.columns.values import Numbers, Text, as_text
from .._data.features import check_has_rows
from .._data.folds import deal, find_copies, group_codes, join_items
from .._data.rows import Block
from .._data.target import check_lengths
from .._typing import Array, Table
from .covariates import components, covariates
from .effects import MANY_ROWS, Crossed, CrossFit, estimate_variances
from .encoding import Encoder, Encoding
from .kinds import Category, Output, Unused, are_whole, encoder_of
from .prose import Cells, Prose, is_prose
from .screening import choose_terms
from .sites import HIDDEN, site_units
from .terms import Term

# Thirty folds would gain under 0.1%. Large tables and searches take the fewer, which with the fit
# of all rows fill the native solver's lanes.
_FOLDS, _FEWER_FOLDS = 10, 7
_KEY_NAME = re.compile(r"(^|[\W_])(?i:id|uuid)$|[a-z]I[dD]$|^(?i:id)[\W_]|^(Unnamed: 0|index|)$")


@dataclass(frozen=True)
class Encoded:
    """An encoding with its training rows: as it reads them (`coded`), and cross-fitted (`matrix`).

    Rows with the same number in `units` are of one group, item or site, or copies, and must share
    a fold.
    """

    encoding: Encoding
    coded: Array
    matrix: Array
    units: Array
    _cross_fits: tuple[CrossFit, ...] = ()

    def holding_out(self, test: Array) -> Array:
        """`matrix`, with the levels' effects remade without the rows `test`, a mask or numbers."""
        if not self._cross_fits:
            return self.matrix
        effects = [each for fit in self._cross_fits for each in fit(_FEWER_FOLDS, test)[1]]
        return self.encoding.apply(self.coded, effects)


def fit_encoding(
    frame: Frame,
    target: Array,
    weights: Array | None,
    groups: Table,
    seed: int,
    counts: bool = False,
) -> Encoded:
    """`target` is ranks or shares. With `counts`, outputs also count each category's rows."""
    check_has_rows((len(frame), frame.width), "X")
    check_lengths(len(frame), len(target), "Y")
    weights = np.ones(len(frame)) if weights is None else weights
    groups = None if groups is None else group_codes(groups, len(frame))
    used, Y, rng = weights > 0, components(target, weights), np.random.default_rng(seed)
    known = Block(None, target, weights)
    plain, coded, copies, units = _learn_columns(frame, known, Y, groups, rng)

    # Copies count as one row, with their weights added.
    places = np.full(len(frame), -1)
    _, first, places[used] = np.unique(copies[used], return_index=True, return_inverse=True)
    rows, mass = np.flatnonzero(used)[first], np.bincount(places[used], weights[used])
    mass = np.maximum(mass / mass.mean(), 1e-12)
    distinct, Y = coded.T.take(rows, axis=1).T, Y[rows, :2]
    design = Crossed.of(covariates(plain.apply(distinct), Y, mass), mass)
    if not (chosen := choose_terms(plain, distinct, design, Y, rng)):
        return Encoded(plain, coded, plain.apply(coded), units)

    within = units[rows]
    if chosen.site and groups is None:
        units = site_units(chosen.site, coded, units, chosen.is_named)
    clear, variances = Y - design.X @ chosen.fitted.coef, chosen.fitted.variances
    folds, outputs = _FOLDS if len(rows) < MANY_ROWS else _FEWER_FOLDS, list(plain.outputs)
    fits, terms, effects = list[CrossFit](), list[Term](), list[Array]()
    if chosen.groupings:
        shuffled = deal(units[rows], len(rows), rng)
        fits.append(CrossFit(chosen.design, clear, variances, shuffled, places))
        levels, effects = fits[0](folds)
        if len(rows) < MANY_ROWS:  # the slopes then still depend on the variances
            levels[:, :2] = chosen.design.solve(Y, variances)[1]
        parts = np.split(levels, chosen.design.sizes.cumsum()[:-1])
        pairs = zip(chosen.groupings, parts, strict=True)
        terms += [Term(each.factors, each.keys, part.copy()) for each, part in pairs]
        outputs += chosen.outputs(effects, counts)
    if (site := chosen.site) and not chosen.is_named:
        # The sites' effects on what the other terms have left, in folds of the smaller units.
        left = clear - sum(each[:2, rows].T for each in effects)
        design = Crossed.of(np.zeros((len(rows), 1)), mass).with_terms([site.codes])
        variances = estimate_variances(design, left, np.ones((2, 2)), rng).variances
        hidden = groups is None and (rng.random(len(site.keys)) < HIDDEN)[site.codes]
        fits.append(CrossFit(design, left, variances, deal(within, len(rows), rng), places, hidden))
        levels, (own,) = fits[-1](folds)
        outputs += [Output("effect", (len(terms),), at) for at in range(3) if own[at].any()]
        terms.append(Term(site.factors, site.keys, levels.copy()))
        effects.append(own)
    encoding = with_outputs(replace(plain, terms=tuple(terms)), outputs)
    return Encoded(encoding, coded, encoding.apply(coded, effects), units, tuple(fits))


def _learn_columns(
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
