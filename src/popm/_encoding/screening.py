"""Which groupings of rows matter to the target, by score tests on the residuals."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice, product

import numpy as np

from .._typing import Array
from .effects import Crossed, Variances, agreement, estimate_variances
from .encoding import Encoding
from .kinds import FEW_LEVELS, Category, Quantity, are_whole
from .sites import find_site
from .terms import PARTS, Factor, Grouping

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
# Whole numbers that seldom recur are codes if they lie no further apart than this, on average.
_MOST_STEP = 5
_FIRST_VARIANCE = 0.1


@dataclass(frozen=True)
class Chosen:
    """`matters[j, c]` says that grouping j shows an effect on component c of the target.

    `stands_alone[j, c]` says that it is a category, with an effect clear enough for an output.
    """

    groupings: list[Grouping]
    matters: Array
    stands_alone: Array
    categories: int  # which are the first groupings
    design: Crossed
    fitted: Variances
    site: Grouping | None
    is_named: bool  # whether a category names the sites


def _singles(encoding: Encoding, coded: Array) -> Iterator[Grouping]:
    """Each column, or part of a date, that could be levels. Whole numbers are often codes."""
    for slot, encoder in zip(encoding.slots, encoding.columns, strict=True):
        if not isinstance(encoder, Category | Quantity):
            continue
        is_date, values = encoder.column.kind == "date", coded[:, slot]
        for part in PARTS if is_date else PARTS[:1]:
            single = Grouping.of((Factor(slot, part),), coded)
            recur = _LEAST_REPEATS * (len(single.keys) - 1) < np.count_nonzero(values == values)
            are_codes = are_whole(values) and not _are_scattered(encoder, len(single.keys))
            if 1 < len(single.keys) < len(coded) and (is_date or recur or are_codes):
                yield single


def _are_scattered(encoder: Category | Quantity, levels: int) -> bool:
    """Whether whole numbers lie too far apart for codes, as coordinates in metres do."""
    return isinstance(encoder, Quantity) and encoder.high - encoder.low > _MOST_STEP * levels


def _bands(encoding: Encoding, coded: Array) -> Iterator[Grouping]:
    """Numbers and dates cut at their quantiles. Those with few values are levels already."""
    for slot, encoder in zip(encoding.slots, encoding.columns, strict=True):
        if isinstance(encoder, Quantity):
            values = np.sort(coded[:, slot][~np.isnan(coded[:, slot])])
            if np.count_nonzero(values[1:] > values[:-1]) > max(_BANDS):
                for count in _BANDS:
                    edges = values[np.arange(1, count) * (len(values) - 1) // count]
                    yield Grouping.of((Factor(slot, edges=tuple(edges.tolist())),), coded)


class _Pairs:
    """Pairs of groupings, with their codes on a sample of the rows."""

    def __init__(self, pairs: list[tuple[Grouping, Grouping]], rows: Array) -> None:
        members = [*dict.fromkeys(each for pair in pairs for each in pair)]
        places = {each: at for at, each in enumerate(members)}
        self._factors, self._rows = [a.factors + b.factors for a, b in pairs], rows
        self._tested = np.array([[places[a], places[b]] for a, b in pairs], np.intp).reshape(-1, 2)
        self._codes = np.array([each.codes.take(rows) for each in members], dtype=np.int32)
        self._codes = self._codes.reshape(len(members), len(rows))
        levels = np.array([np.count_nonzero(np.bincount(each)) for each in self._codes])
        self._least = _LEAST_CELLS * levels[self._tested].max(axis=1, initial=0)

    def scores(self, residuals: Array, weights: Array) -> dict[tuple[Factor, ...], Array]:
        rows = self._rows
        found = agreement(residuals.take(rows, axis=0), weights[rows], self._codes, self._tested)
        return {
            self._factors[at]: found[at, :2] for at in np.flatnonzero(found[:, 2] > self._least)
        }


def choose_terms(
    encoding: Encoding, coded: Array, design: Crossed, Y: Array, rng: np.random.Generator
) -> Chosen | None:
    """Categories of many levels first; then other groupings that explain what those have left."""

    def refit(added: list[Grouping]) -> tuple[Crossed, Variances]:
        larger = design.with_terms([each.codes for each in added])
        start = np.vstack([fitted.variances, np.full((len(added), 2), _FIRST_VARIANCE)])
        return larger, estimate_variances(larger, Y, start, rng)

    def single_scores() -> dict[tuple[Factor, ...], Array]:
        tested = np.c_[: len(singles), : len(singles)]
        found = agreement(fitted.residuals, design.weights, codes, tested)
        return {each.factors: z[:2] for each, z in zip(singles, found, strict=True)}

    def is_category(single: Grouping) -> bool:
        return isinstance(encoding.columns[encoding.owners[single.factors[0].column]], Category)

    def is_measured(single: Grouping) -> bool:
        slot = single.factors[0].column
        is_number = encoding.columns[encoding.owners[slot]].kind == "number"
        return is_number and not are_whole(coded[:, slot])

    if not (singles := list(_singles(encoding, coded))):
        return None
    fitted = estimate_variances(design, Y, np.full((1, 2), _FIRST_VARIANCE), rng)
    measured = [*filter(is_measured, singles)]
    site, coordinates = find_site(measured, coded, fitted.residuals, design.weights)
    levels = max([len(each.keys) for each in singles if is_category(each)], default=0)
    is_named = site is not None and 2 * levels >= len(site.keys)
    singles = [each for each in singles if each not in coordinates]
    codes = np.array([each.codes for each in singles], np.int32).reshape(len(singles), len(Y))
    first = single_scores()
    many = [each for each in singles if is_category(each) and len(each.keys) > FEW_LEVELS]
    kept = [each for each in many if first[each.factors].max() > _CATEGORY_BAR]
    matters = {each.factors: first[each.factors] > _CATEGORY_BAR for each in kept}
    clear = [first[each.factors] > _CLEAR_BAR for each in kept]
    if categories := len(kept):
        design, fitted = refit(kept)

    ranked = sorted(singles, key=lambda each: (not is_category(each), -first[each.factors].max()))
    candidates = list(combinations(ranked[:_PAIRED], 2))
    if drifting := [each for each in ranked if each.factors in matters][:_DRIFTING]:
        candidates += product(drifting, islice(_bands(encoding, coded), _BANDED * len(_BANDS)))
    pairs = _Pairs(candidates, np.sort(rng.permutation(len(Y))[:_PAIR_ROWS]))
    binary = {each.factors for each in singles if len(each.keys) == 2}
    for most in _ROUNDS:
        scores = single_scores() | pairs.scores(fitted.residuals, design.weights)
        passed = [each for each, z in scores.items() if z.max() > _OTHER_BAR]
        passed = [each for each in passed if each not in matters and each not in binary]
        if not passed:
            break
        best = sorted(passed, key=lambda factors: -scores[factors].max())[:most]
        matters |= {factors: scores[factors] > _OTHER_BAR for factors in best}
        clear += [np.zeros(2, dtype=bool)] * len(best)
        kept += [Grouping.of(factors, coded) for factors in best]
        design, fitted = refit(kept[-len(best) :])
    if not kept and not site:
        return None
    shown, alone = np.reshape([*matters.values()], (-1, 2)), np.reshape(clear, (-1, 2))
    return Chosen(kept, shown, alone, categories, design, fitted, site, is_named)
