"""Fits an `Encoding` to a frame and its target, and cross-fits the training rows' effects."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.columns import Frame
from .._data.features import check_has_rows
from .._data.folds import deal, group_codes
from .._data.target import check_lengths
from .._typing import Array, Table
from .covariates import components, covariates
from .effects import MANY_ROWS, Crossed
from .encoding import Encoding
from .kinds import Output
from .learning import Known, learn_columns, with_outputs
from .prose import Prose
from .screening import Chosen, choose_terms
from .terms import COMPONENTS, Term

# Thirty folds would gain under 0.1%. Large tables and searches take the fewer, which with the fit
# of all rows fill the native solver's lanes.
_FOLDS, _FEWER_FOLDS = 10, 7


@dataclass(frozen=True)
class _CrossFit:
    """The effects' model on the distinct rows. Row i is distinct row `places[i]`, or -1 if none.

    Y is clear of the covariates. A distinct row's fold is its number in `units`, modulo the folds.
    """

    design: Crossed
    Y: Array
    variances: Array
    units: Array
    places: Array

    def __call__(self, held_out: Array, count: int) -> tuple[Array, list[Array]]:
        """Each level's values without `held_out`, and each row's without its fold too."""
        folds = (self.units % count).astype(np.int32)
        folds[self.places[held_out][self.places[held_out] >= 0]] = count
        keeps, size = 1 - np.eye(count + 1), len(self.design.cross)
        keeps[count] = 0
        effects = self.design.cross_fit(self.Y, self.variances, folds, keeps)
        cells = self.design.levels.T * np.intp(count + 1) + folds
        counts = np.bincount(cells.ravel(), minlength=size * (count + 1)).reshape(size, -1) @ keeps
        table = np.stack([effects[:, :, 0], effects[:, :, 1], np.log1p(counts)])
        # A row that was not used has the last place, which holds zeros.
        flat = np.column_stack([table.reshape(3, -1), np.zeros(3)])
        rows = (np.append(each, -1).take(self.places) for each in cells)
        return table[:, :, count].T, [flat.take(each, axis=1) for each in rows]


@dataclass(frozen=True)
class Encoded:
    """An encoding with its training rows: as it reads them (`coded`), and cross-fitted (`matrix`).

    Rows with the same number in `units` are of one group or item, or copies, and must share a fold.
    """

    encoding: Encoding
    coded: Array
    matrix: Array
    units: Array
    _cross_fit: _CrossFit | None = None

    @property
    def supervised(self) -> bool:
        has_text = any(isinstance(encoder, Prose) for encoder in self.encoding.columns)
        return has_text or self._cross_fit is not None

    def holding_out(self, test: Array) -> Array:
        """`matrix`, with effects remade without the rows `test`, a mask or numbers."""
        if self._cross_fit is None:
            return self.matrix
        return self.encoding.apply(self.coded, self._cross_fit(test, _FEWER_FOLDS)[1])


def fit_encoding(
    frame: Frame,
    target: Array,
    weights: Array | None,
    groups: Table,
    seed: int,
    counts: bool = False,
) -> Encoded:
    """`target` is ranks or shares. With `counts`, the last outputs count the levels' rows."""
    check_has_rows((len(frame), frame.width), "X")
    check_lengths(len(frame), len(target), "Y")
    weights = np.ones(len(frame)) if weights is None else weights
    groups = None if groups is None else group_codes(groups, len(frame))
    known = Known(target, components(target, weights), weights, groups)
    used, rng = weights > 0, np.random.default_rng(seed)
    plain, coded, copies, units = learn_columns(frame, known, rng)

    # Copies count as one row, with their weights added.
    _, first, places = np.unique(copies[used], return_index=True, return_inverse=True)
    rows, mass = np.flatnonzero(used)[first], np.bincount(places, weights[used])
    mass = np.maximum(mass / mass.mean(), 1e-12)
    distinct, Y = coded.T.take(rows, axis=1).T, known.Y[rows, :2]
    design = Crossed.of(covariates(plain.apply(distinct), Y, mass), mass)
    chosen = choose_terms(plain, distinct, design, Y, rng)
    if chosen is None:
        return Encoded(plain, coded, plain.apply(coded), units)

    every_place = np.full(len(frame), -1)
    every_place[used] = places
    clear, shuffled = Y - design.X @ chosen.fitted.coef, deal(units[rows], len(rows), rng)
    cross_fit = _CrossFit(chosen.design, clear, chosen.fitted.variances, shuffled, every_place)
    folds = _FOLDS if len(rows) < MANY_ROWS else _FEWER_FOLDS
    levels, effects = cross_fit(np.zeros(0, dtype=np.intp), folds)
    if len(rows) < MANY_ROWS:  # the slopes then still depend on the variances
        levels[:, :2] = chosen.design.solve(Y, chosen.fitted.variances).effects
    outputs = [*plain.outputs, *_effect_outputs(chosen, effects, counts)]
    encoding = with_outputs(replace(plain, terms=_terms(chosen, levels)), outputs)
    return Encoded(encoding, coded, encoding.apply(coded, effects), units, cross_fit)


def _terms(chosen: Chosen, levels: Array) -> tuple[Term, ...]:
    parts = np.split(levels, chosen.design.sizes.cumsum()[:-1])
    return tuple(
        Term(grouping.factors, grouping.keys, part.copy())
        for grouping, part in zip(chosen.groupings, parts, strict=True)
    )


def _effect_outputs(chosen: Chosen, effects: list[Array], counts: bool) -> list[Output]:
    """Each clear category, and all terms' total. Levels that never span two folds teach nothing."""
    outputs = []
    for at in range(chosen.matters.shape[1]):
        terms = np.flatnonzero(chosen.matters[:, at]).tolist()
        taught = [term for term in terms if effects[term][at].any()]
        own = [term for term in taught if chosen.stands_alone[term, at]]
        outputs += [Output("effect", (term,), at) for term in own]
        if taught and terms != own[:1]:
            outputs.append(Output("effect", tuple(terms), at))
    count = COMPONENTS.index("count")
    counted = [term for term in range(chosen.categories * counts) if effects[term][count].any()]
    return outputs + [Output("effect", (term,), count) for term in counted]
