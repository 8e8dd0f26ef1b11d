"""Which groupings of rows matter to the target, by score tests on the residuals."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy.sparse import csc_array

from .._typing import Array
from .columns import FEW_LEVELS, Column, are_whole
from .effects import Crossed, Variances, estimate_variances
from .terms import PARTS, Factor, row_keys

# The z scores that admit a term. A category has no other way into the model, so its bar is low.
# The others' bar is high, as hundreds may be tried.
_CATEGORY_BAR, _OTHER_BAR = 1.0, 4.0
# Below this, a category's effect joins the total alone: as a column it would be mostly noise.
_CLEAR_BAR = 3.0
# Further terms are admitted this many at a time. The second round sees what the first has left.
_ROUNDS = (3, 4)
# Pairs are formed among this many factors, and tested on at most this many rows.
_PAIRED, _PAIR_ROWS = 10, 50_000
# So many categories are paired with the halves and fifths of so many numbers, which lets a level's
# effect drift along them. Both scales together make steps that are nearly smooth.
_DRIFTING, _BANDED, _BANDS = 4, 20, (2, 5)
# A pair with fewer cells than this, over its larger factor's levels, is that factor again.
_LEAST_CELLS = 1.2
# Numbers that recur this often on average may stand for something else, as a site's latitude does.
_LEAST_REPEATS = 3
_FIRST_VARIANCE = 0.1


@dataclass(frozen=True)
class Grouping:
    """Each row's level of some factors, as its place among the rising `keys`."""

    factors: tuple[Factor, ...]
    keys: Array
    codes: Array

    @classmethod
    def of(cls, factors: tuple[Factor, ...], coded: Array) -> "Grouping":
        keys, codes = np.unique(row_keys([f(coded) for f in factors]), return_inverse=True)
        return cls(factors, keys, codes.astype(np.int32))


@dataclass(frozen=True)
class Chosen:
    """`matters[j, c]` says that grouping j shows an effect on component c of the target.

    `stands_alone[j, c]` says that it is a category, with an effect clear enough for an output.
    """

    groupings: list[Grouping]
    matters: Array
    stands_alone: Array
    design: Crossed
    variances: Array


class ScoreTest:
    """How much more the residuals of one level agree than those of simulated targets do."""

    def __init__(self, residuals: Array, weights: Array) -> None:
        """`residuals` has the shape (rows, 1 + draws, components), with the target's first."""
        scaled = residuals * weights[:, None, None]
        scaled /= np.sqrt(np.einsum("ijk,ijk->jk", scaled, scaled)) + 1e-150
        self._shape, flat = scaled.shape[1:], scaled.reshape(len(scaled), -1)
        self._table = np.column_stack([flat, flat**2, np.square(scaled[:, 0] ** 2), weights])

    def __call__(self, codes: Array) -> Array:
        """A z score for each component."""
        (targets, width), rows = self._shape, len(codes)
        marks = csc_array((np.ones(rows), codes, np.arange(rows + 1)), (codes.max() + 1, rows))
        cuts = np.cumsum([targets * width, targets * width, width])
        sums, squares, fourths, mass = np.hsplit(marks @ self._table, cuts)
        scale = 1 / np.maximum(mass[:, 0], 1e-100)
        agreement = (scale @ (sums**2 - squares)).reshape(targets, width)
        variance = 2 * scale**2 @ (squares[:, :width] ** 2 - fourths).clip(0)
        excess = agreement[0] - agreement[1:].mean(axis=0)
        return excess / np.sqrt(variance * targets / (targets - 1) + 1e-24)


def _may_be_levels(values: Array) -> bool:
    """Whole numbers are often codes or years. Others qualify by recurring."""
    filled = np.sort(values[~np.isnan(values)])
    steps = int(np.count_nonzero(filled[1:] > filled[:-1]))
    return are_whole(filled) or _LEAST_REPEATS * steps < len(filled)


def _singles(columns: tuple[Column, ...], coded: Array) -> list[Grouping]:
    """Each column, or part of a date, that could be levels."""
    factors = []
    for at, column in enumerate(columns):
        if column.kind == "date":
            factors += [Factor(at, part) for part in PARTS]
        elif column.is_used and _may_be_levels(coded[:, at]):
            factors.append(Factor(at))
    groupings = (Grouping.of((factor,), coded) for factor in factors)
    return [each for each in groupings if 1 < len(each.keys) < len(coded)]


def _bands(columns: tuple[Column, ...], coded: Array) -> Iterator[Factor]:
    """Numbers and dates cut at their quantiles. Those with few values are levels already."""
    for at, column in enumerate(columns):
        values = coded[:, at][~np.isnan(coded[:, at])]
        if column.low < column.high and len(np.unique(values)) > max(_BANDS) + 1:
            for count in _BANDS:
                edges = np.quantile(values, np.arange(1, count) / count, method="lower")
                yield Factor(at, edges=tuple(edges.tolist()))


def _pairs(
    candidates: list[tuple[Grouping, Grouping]], rows: Array
) -> Iterator[tuple[tuple[Factor, ...], Array]]:
    """Each pair's factors, and the cells of these rows."""
    sampled = {each.factors: each.codes[rows] for pair in candidates for each in pair}
    levels = {factors: np.count_nonzero(np.bincount(codes)) for factors, codes in sampled.items()}
    for a, b in candidates:
        codes = sampled[a.factors] * np.int64(len(b.keys)) + sampled[b.factors]
        if len(a.keys) * len(b.keys) <= 8 * len(rows):  # counting is quicker than sorting
            codes = (np.bincount(codes) > 0).cumsum()[codes] - 1
        else:
            codes = np.unique(codes, return_inverse=True)[1]
        if codes.max() + 1 > _LEAST_CELLS * max(levels[a.factors], levels[b.factors]):
            yield a.factors + b.factors, codes


def choose_terms(
    columns: tuple[Column, ...],
    coded: Array,
    X: Array,
    Y: Array,
    weights: Array,
    rng: np.random.Generator,
) -> Chosen | None:
    """Categories of many levels first; then other groupings that explain what those have left."""

    def fit(groupings: list[Grouping], before: Variances | None) -> tuple[Crossed, Variances]:
        design = Crossed.of(X, [each.codes for each in groupings], weights)
        start = np.full((len(groupings) + 1, Y.shape[1]), _FIRST_VARIANCE)
        if before is not None:
            start[: len(before.variances)] = before.variances
        return design, estimate_variances(design, Y, start, rng)

    def is_category(single: Grouping) -> bool:
        return columns[single.factors[0].column].kind == "category"

    singles = _singles(columns, coded)
    if not singles:
        return None
    design, fitted = fit([], None)
    test = ScoreTest(fitted.residuals, weights)
    first = {each.factors: test(each.codes) for each in singles}
    many = [each for each in singles if is_category(each) and len(each.keys) > FEW_LEVELS]
    kept = [each for each in many if first[each.factors].max() > _CATEGORY_BAR]
    matters = {each.factors: first[each.factors] > _CATEGORY_BAR for each in kept}
    clear = [first[each.factors] > _CLEAR_BAR for each in kept]
    if kept:
        design, fitted = fit(kept, fitted)

    ranked = sorted(singles, key=lambda each: (not is_category(each), -first[each.factors].max()))
    pairs = list(combinations(ranked[:_PAIRED], 2))
    if drifting := [each for each in ranked if each.factors in matters][:_DRIFTING]:
        factors = list(_bands(columns, coded))[: _BANDED * len(_BANDS)]
        bands = [Grouping.of((factor,), coded) for factor in factors]
        pairs += product(drifting, bands)
    rows = rng.permutation(len(Y))[:_PAIR_ROWS]
    for most in _ROUNDS:
        test = ScoreTest(fitted.residuals, weights)
        others = (each for each in singles if each.factors not in matters and len(each.keys) > 2)
        scores = {each.factors: test(each.codes) for each in others}
        test = ScoreTest(fitted.residuals[rows], weights[rows])
        scores |= {pair: test(codes) for pair, codes in _pairs(pairs, rows) if pair not in matters}
        passed = [factors for factors, z in scores.items() if z.max() > _OTHER_BAR]
        if not passed:
            break
        for best in sorted(passed, key=lambda factors: -scores[factors].max())[:most]:
            kept.append(Grouping.of(best, coded))
            matters[best] = scores[best] > _OTHER_BAR
            clear.append(np.zeros_like(matters[best]))
        design, fitted = fit(kept, fitted)
    if not kept:
        return None
    return Chosen(kept, np.array([*matters.values()]), np.array(clear), design, fitted.variances)
