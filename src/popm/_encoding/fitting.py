"""Fits an `Encoding` to a frame and its target, and cross-fits the training rows' effects."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from sklearn.utils.extmath import randomized_svd

from .._data.features import check_has_rows
from .._data.folds import deal, find_copies, group_codes, join_items
from .._data.target import check_lengths
from .._typing import Array, Table
from . import Encoding, Frame
from .columns import FEW_LEVELS, Column, are_whole, learn_column
from .effects import Crossed
from .layout import COMPONENTS, Output
from .screening import Chosen, choose_terms
from .terms import Term

# Thirty folds gain under 0.1% on these. A search, which encodes once a split, merges them in twos.
_FOLDS, _SEARCH_FOLDS = 10, 5
# The effects are adjusted for this many directions of the other features at most.
_COVARIATES = 64
# Standard deviations at which a covariate is cut off, so that no outlier steers the adjustment.
_FAR = 4.0


@dataclass(frozen=True)
class _CrossFit:
    """The effects' model on the distinct rows. Row i is distinct row `places[i]`, or -1 if none."""

    design: Crossed
    Y: Array
    variances: Array
    folds: Array
    places: Array

    def effects(self, held_out: Array, count: int) -> Array:
        """Of shape (terms, rows, components). No row's own fold, nor `held_out`, informs it."""
        held = np.isin(np.arange(len(self.Y)), self.places[held_out])
        design = self.design.without(np.flatnonzero(held)) if held.any() else self.design
        effects = np.zeros((len(design.sizes), *self.Y.shape))
        folds = np.where(held, -1, self.folds % count)
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            # From zero, as a start at the full fit would remember the fold's targets.
            solved = design.without(rows).solve(self.Y, self.variances)
            effects[:, rows] = solved.effects[design.levels[rows].T]
        return effects[:, self.places] * (self.places >= 0)[:, None]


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
        return self._cross_fit is not None

    def holding_out(self, test: Array) -> Array:
        """`matrix`, remade without the targets of the rows `test`, a mask or numbers."""
        if self._cross_fit is None:
            return self.matrix
        return self.encoding.apply(self.coded, list(self._cross_fit.effects(test, _SEARCH_FOLDS)))


def fit_encoding(
    frame: Frame,
    target: Array,
    weights: Array | None,
    groups: Table,
    seed: int,
) -> Encoded:
    """`target` is ranks or shares."""
    check_has_rows((len(frame), frame.width), "X")
    check_lengths(len(frame), len(target), "Y")
    weights = np.ones(len(frame)) if weights is None else weights
    used, rng = weights > 0, np.random.default_rng(seed)
    plain, coded = _plain(frame, used)
    units = None if groups is None else group_codes(groups, len(frame))
    copies = find_copies(coded, target, used, units)
    if sum(column.is_used for column in plain.columns) == 1:
        # A lone column is all that tells items apart, so its repeats are evidence, not copies.
        copies = np.arange(len(frame))
    if units is None:
        measured = np.flatnonzero([not are_whole(column) for column in coded.T])
        units = join_items(coded, copies, measured, max(len(c.levels) for c in plain.columns))

    # Copies count as one row, with their weights added.
    _, first, places = np.unique(copies[used], return_index=True, return_inverse=True)
    rows, mass = np.flatnonzero(used)[first], np.bincount(places, weights[used])
    mass = np.maximum(mass / mass.mean(), 1e-12)
    distinct = np.asfortranarray(coded[rows])
    X, Y = _covariates(plain.apply(distinct), mass), _components(target[rows], mass)
    chosen = choose_terms(plain.columns, distinct, X, Y, mass, rng)
    if chosen is None:
        encoding = _with_outputs(plain, plain.outputs)
        return Encoded(encoding, coded, encoding.apply(coded), units)

    every_place = np.full(len(frame), -1)
    every_place[used] = places
    folds = deal(units[rows], _FOLDS, rng)
    cross_fit = _CrossFit(chosen.design, Y, chosen.variances, folds, every_place)
    effects = cross_fit.effects(np.zeros(0, dtype=np.intp), _FOLDS)
    outputs = plain.outputs + _effect_outputs(chosen, effects)
    encoding = _with_outputs(replace(plain, terms=_terms(chosen, Y)), outputs)
    return Encoded(encoding, coded, encoding.apply(coded, list(effects)), units, cross_fit)


def _with_outputs(encoding: Encoding, outputs: tuple[Output, ...]) -> Encoding:
    """Every model needs a column, so one of zeros stands in for none."""
    return replace(encoding, outputs=outputs or (Output("effect", ()),))


def _plain(frame: Frame, used: Array) -> tuple[Encoding, Array]:
    """The part of the encoding that needs no target."""
    names = [f"x{at}" for at in range(frame.width)] if frame.names is None else frame.names
    coded = np.empty((len(frame), frame.width), order="F")
    columns: list[Column] = []
    outputs: list[Output] = []
    gaps: dict[bytes, tuple[int, ...]] = {}
    for at, name in enumerate(names):
        column, coded[:, at] = learn_column(frame.values(at), name, frame.title(at), used)
        columns.append(column)
        seen, count = coded[:, at][used], len(column.levels)
        if column.low < column.high:
            outputs.append(Output("value", (at,)))
        if column.kind == "category" and count <= FEW_LEVELS:
            shares = np.bincount(seen.astype(np.intp), minlength=count) / len(seen)
            levels = range(count == 2, count)  # of two levels, one says it all
            outputs += [Output("level", (at,), level, float(shares[level])) for level in levels]
        if (missing := np.isnan(seen)).any():
            gaps[missing.tobytes()] = (*gaps.get(missing.tobytes(), ()), at)
    outputs += [Output("gaps", together) for together in gaps.values()]
    return Encoding(tuple(columns), frame.names is not None, (), tuple(outputs)), coded


def _covariates(matrix: Array, weights: Array) -> Array:
    """Standardised features, or their leading directions; and a column for the intercept."""
    X = matrix / (abs(matrix).max(axis=0) + 1e-300)  # so that no square overflows
    X -= weights @ X / len(X)
    X /= np.sqrt(np.einsum("i,ij,ij->j", weights, X, X) / len(X)) + 1e-15
    X = X.clip(-_FAR, _FAR, out=X)
    if min(X.shape) > _COVARIATES:
        vectors, values, _ = randomized_svd(X, _COVARIATES, n_iter=1, random_state=0)
        X = vectors * values
    # A tall constant is hardly penalised.
    return np.ascontiguousarray(np.column_stack([X, np.full(len(X), 100.0)]))


def _components(target: Array, weights: Array) -> Array:
    """The two leading principal components of the cumulative shares, with variance 1.

    The first rises with the classes, and the second with the share of the outer classes.
    """
    if target.ndim == 1:
        shares, mass = np.eye(target.max() + 1), np.bincount(target, weights)
    else:
        shares, mass = target, weights
    above = 1 - shares.cumsum(axis=1)
    above -= mass @ above / len(target)
    values, vectors = linalg.eigh((above.T * mass) @ above / len(target))
    Y = np.zeros((len(above), len(COMPONENTS)))
    ranks = np.arange(len(values))
    for at, slant in enumerate([np.ones(len(ranks)), ranks][: len(values)]):
        value, vector = values[-1 - at], vectors[:, -1 - at]
        if value > 1e-10 * values[-1] + 1e-24:
            slant = slant - at * np.average(ranks, weights=np.square(vectors[:, -1]))
            Y[:, at] = above @ vector * np.copysign(value**-0.5, slant @ vector)
    return Y[target] if target.ndim == 1 else Y


def _terms(chosen: Chosen, Y: Array) -> tuple[Term, ...]:
    effects = chosen.design.solve(Y, chosen.variances).effects
    parts = np.split(effects, chosen.design.sizes.cumsum()[:-1])
    return tuple(
        Term(grouping.factors, grouping.keys, part.copy(), variances.copy())
        for grouping, part, variances in zip(
            chosen.groupings, parts, chosen.variances[1:], strict=True
        )
    )


def _effect_outputs(chosen: Chosen, effects: Array) -> tuple[Output, ...]:
    """Each clear category, and all terms' total. Levels that never span two folds teach nothing."""
    outputs = []
    for at in range(len(COMPONENTS)):
        terms = np.flatnonzero(chosen.matters[:, at]).tolist()
        taught = [term for term in terms if effects[term, :, at].any()]
        own = [term for term in taught if chosen.stands_alone[term, at]]
        outputs += [Output("effect", (term,), at) for term in own]
        if taught and terms != own[:1]:
            outputs.append(Output("effect", tuple(terms), at))
    return tuple(outputs)
