"""Fits an `Encoding` to a frame and its target, and cross-fits the training rows' effects."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.columns.table import Frame
from .._data.features import check_has_rows
from .._data.folds import deal, group_codes
from .._data.rows import Block
from .._data.target import check_lengths
from .._typing import Array, Table
from .covariates import components, covariates
from .effects import MANY_ROWS, Crossed, CrossFit, estimate_variances
from .encoding import Encoding
from .kinds import Output
from .learning import learn_columns, with_outputs
from .prose import Prose
from .screening import choose_terms
from .sites import HIDDEN, site_units
from .terms import Grouping, Term

# Thirty folds would gain under 0.1%. Large tables and searches take the fewer, which with the fit
# of all rows fill the native solver's lanes.
_FOLDS, _FEWER_FOLDS = 10, 7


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

    @property
    def supervised(self) -> bool:
        has_text = any(isinstance(encoder, Prose) for encoder in self.encoding.columns)
        return has_text or bool(self._cross_fits)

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
    plain, coded, copies, units = learn_columns(frame, Block(None, target, weights), Y, groups, rng)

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
        terms += map(Grouping.with_effects, chosen.groupings, parts)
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
        terms.append(site.with_effects(levels))
        effects.append(own)
    encoding = with_outputs(replace(plain, terms=tuple(terms)), outputs)
    return Encoded(encoding, coded, encoding.apply(coded, effects), units, tuple(fits))
