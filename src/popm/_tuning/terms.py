"""Which groupings of rows matter to the target, by score tests on the residuals."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from .._data.encoding.columns import FEW_LEVELS, Column, are_whole
from .._data.encoding.terms import PARTS, Factor, row_keys
from .._typing import Array
from .effects import Crossed, Variances, estimate_variances

# The z scores that admit a term. A category has no other way into the model, so its bar is low.
# The others' bar is high, as many are tried.
_CATEGORY_BAR, _OTHER_BAR = 1.0, 4.0
_MOST_OTHERS = 6
# Pairs are formed among this many factors, and tested on at most this many rows.
_PAIRED, _PAIR_ROWS = 10, 50_000
_FIRST_VARIANCE = 0.1


@dataclass(frozen=True)
class Grouping:
    """Each row's level of some factors, as its place among the rising `keys`."""

    factors: tuple[Factor, ...]
    keys: Array
    codes: Array

    @classmethod
    def of(cls, factors: tuple[Factor, ...], coded: Array) -> "Grouping":
        return cls(factors, *np.unique(row_keys([f(coded) for f in factors]), return_inverse=True))


@dataclass(frozen=True)
class Chosen:
    """`matters[j, c]` says that grouping j shows an effect on component c of the target."""

    groupings: list[Grouping]
    matters: Array
    design: Crossed
    variances: Array
    categories: int


def z_scores(codes: Array, residuals: Array, weights: Array) -> Array:
    """For each component, how much more the residuals of one level agree than the draws' do."""
    count = codes.max() + 1

    def sums(values: Array) -> Array:
        return np.bincount(codes, values, count)

    scale = 1 / np.maximum(sums(weights), 1e-300)
    scores = []
    for component in (residuals * weights[:, None, None]).T:
        squares = np.square(component)
        agreement = (
            np.square([sums(each) for each in component]) @ scale - squares @ scale[codes]
        ) / (squares.sum(axis=1) + 1e-300)
        squares = squares[0] / (squares[0].sum() + 1e-300)
        variance = 2 * np.square(scale) @ (np.square(sums(squares)) - sums(np.square(squares)))
        excess = agreement[0] - agreement[1:].mean()
        scores.append(excess / np.sqrt(variance * (1 + 1 / (len(agreement) - 1)) + 1e-24))
    return np.array(scores)


def _factors(columns: tuple[Column, ...], coded: Array) -> list[Grouping]:
    """All that could be levels. Whole numbers can: they are often codes, or years."""
    factors = []
    for at, column in enumerate(columns):
        if column.kind == "date":
            factors += [Factor(at, part) for part in PARTS]
        elif column.is_used and are_whole(coded[:, at]):
            factors.append(Factor(at))
    groupings = (Grouping.of((factor,), coded) for factor in factors)
    return [each for each in groupings if 1 < len(each.keys) < len(coded)]


def _fit(
    groupings: list[Grouping],
    X: Array,
    Y: Array,
    weights: Array,
    rng: np.random.Generator,
    before: Variances | None = None,
) -> tuple[Crossed, Variances]:
    design = Crossed.of(X, [each.codes for each in groupings], weights)
    start = np.full((len(groupings) + 1, Y.shape[1]), _FIRST_VARIANCE)
    if before is not None:
        start[: len(before.variances)] = before.variances
    return design, estimate_variances(design, Y, start, rng)


def choose_terms(
    columns: tuple[Column, ...],
    coded: Array,
    X: Array,
    Y: Array,
    weights: Array,
    rng: np.random.Generator,
) -> Chosen | None:
    singles = _factors(columns, coded)
    if not singles:
        return None
    design, fit = _fit([], X, Y, weights, rng)
    many = [
        g
        for g in singles
        if columns[g.factors[0].column].kind == "category" and len(g.keys) > FEW_LEVELS
    ]
    first = {g.factors: z_scores(g.codes, fit.residuals, weights) for g in singles}
    kept = [g for g in many if first[g.factors].max() > _CATEGORY_BAR]
    matters = [first[g.factors] > _CATEGORY_BAR for g in kept]
    if kept:
        design, fit = _fit(kept, X, Y, weights, rng, fit)
    taken = {g.factors for g in kept}
    others = [g for g in singles if g.factors not in taken and len(g.keys) > 2]
    scored = [(z_scores(g.codes, fit.residuals, weights), g.factors) for g in others]
    paired = sorted(
        singles,
        key=lambda g: (columns[g.factors[0].column].kind != "category", -first[g.factors].max()),
    )[:_PAIRED]
    rows = rng.permutation(len(Y))[:_PAIR_ROWS]
    residuals = np.asfortranarray(fit.residuals[rows])
    for a, b in combinations(paired, 2):
        cells, codes = np.unique(a.codes[rows] * len(b.keys) + b.codes[rows], return_inverse=True)
        if len(cells) > 1.2 * max(len(np.unique(g.codes[rows])) for g in (a, b)):
            scored.append((z_scores(codes, residuals, weights[rows]), a.factors + b.factors))
    scored = sorted((s for s in scored if s[0].max() > _OTHER_BAR), key=lambda s: -s[0].max())[
        :_MOST_OTHERS
    ]
    if scored:
        kept += [Grouping.of(factors, coded) for _, factors in scored]
        matters += [z > _OTHER_BAR for z, _ in scored]
        design, fit = _fit(kept, X, Y, weights, rng, fit)
    return Chosen(kept, np.array(matters), design, fit.variances, len(taken)) if kept else None
