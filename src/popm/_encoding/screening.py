"""Which groupings of rows matter to the target, by score tests on the residuals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, combinations, islice, product
from typing import Any

import numpy as np

from .._backend.side_by_side import side_by_side
from .._typing import Array
from .effects import Crossed, Variances, agreement, estimate_variances
from .encoding import Encoding
from .kinds import FEW_LEVELS, Category, Output, Quantity, are_whole
from .sites import find_site
from .terms import COMPONENTS, PARTS, Factor, Grouping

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
    """`scores[j, c]` is grouping j's z score on component c of the target, or 0 if too low."""

    groupings: list[Grouping]
    scores: Array
    categories: int  # which are the first groupings
    design: Crossed
    fitted: Variances
    site: Grouping | None
    is_named: bool  # whether a category names the sites

    def outputs(self, effects: list[Array], counts: bool) -> Iterator[Output]:
        """Each clear category, and all terms' total. Levels that span no folds teach nothing."""
        for at, scores in enumerate(self.scores.T):
            terms = np.flatnonzero(scores).tolist()
            taught = [term for term in terms if effects[term][at].any()]
            own = [term for term in taught if term < self.categories and scores[term] > _CLEAR_BAR]
            yield from (Output("effect", (term,), at) for term in own)
            if taught and terms != own[:1]:
                yield Output("effect", tuple(terms), at)
        at, counted = COMPONENTS.index("count"), range(self.categories if counts else 0)
        yield from (Output("effect", (term,), at) for term in counted if effects[term][at].any())


def _as_levels(coded: Array, encoder: Any, factor: Factor) -> Grouping | None:
    """A column, or part of a date, if it could be levels."""
    single, values = Grouping.of((factor,), coded), coded[:, factor.column]
    levels = len(single.keys)
    recur = _LEAST_REPEATS * (levels - 1) < np.count_nonzero(values == values)
    # Whole numbers are often codes, unless they lie far apart, as coordinates in metres do.
    is_scattered = (
        isinstance(encoder, Quantity) and encoder.high - encoder.low > _MOST_STEP * levels
    )
    could_be = encoder.kind == "date" or recur or (are_whole(values) and not is_scattered)
    return single if could_be and 1 < levels < len(coded) else None


def _bands(encoders: dict[int, Any], coded: Array) -> Iterator[tuple[Factor]]:
    """Numbers and dates cut at their quantiles. Those with few values are levels already."""
    for slot, encoder in encoders.items():
        if isinstance(encoder, Quantity):
            values = np.sort(coded[:, slot][~np.isnan(coded[:, slot])])
            if np.count_nonzero(values[1:] > values[:-1]) > max(_BANDS):
                for count in _BANDS:
                    edges = values[np.arange(1, count) * (len(values) - 1) // count]
                    yield (Factor(slot, edges=tuple(edges.tolist())),)


class _Tests:
    """Score tests of the cells of pairs, on some `rows`. A grouping with itself is a single."""

    def __init__(self, pairs: list[tuple[Grouping, Grouping]], rows: Array, weights: Array) -> None:
        places = {each: at for at, each in enumerate(dict.fromkeys(chain(*pairs)))}
        self._rows, self._weights = rows, weights[rows]
        self._factors = [a.factors if a is b else a.factors + b.factors for a, b in pairs]
        self._tested = np.array([[places[a], places[b]] for a, b in pairs], np.intp).reshape(-1, 2)
        codes = [each.codes.take(rows) for each in places]
        self._codes = np.array(codes, dtype=np.int32).reshape(len(places), len(rows))
        levels = np.array([np.count_nonzero(np.bincount(each)) for each in codes])[self._tested]
        self._least = _LEAST_CELLS * levels.max(axis=1) * [a is not b for a, b in pairs]

    def __call__(self, residuals: Array) -> dict[tuple[Factor, ...], Array]:
        residuals = residuals.take(self._rows, axis=0)
        found = agreement(residuals, self._weights, self._codes, self._tested)
        return {self._factors[i]: found[i, :2] for i in np.flatnonzero(found[:, 2] > self._least)}


def choose_terms(
    encoding: Encoding, coded: Array, design: Crossed, Y: Array, rng: np.random.Generator
) -> Chosen | None:
    """Categories of many levels first; then other groupings that explain what those have left."""
    encoders = dict(zip(encoding.slots, encoding.columns, strict=True))

    def refit(added: list[Grouping]) -> tuple[Crossed, Variances]:
        larger = design.with_terms([each.codes for each in added])
        start = np.vstack([fitted.variances, np.full((len(added), 2), _FIRST_VARIANCE)])
        return larger, estimate_variances(larger, Y, start, rng)

    def kind(single: Grouping) -> str:
        return encoders[single.factors[0].column].kind

    factors = [
        Factor(slot, part)
        for slot, encoder in encoders.items()
        for part in (PARTS if encoder.kind == "date" else PARTS[:1])
        if isinstance(encoder, Category | Quantity)
    ]
    found = side_by_side(lambda f: _as_levels(coded, encoders[f.column], f), factors, len(Y))
    if not (singles := list(filter(None, found))):
        return None
    fitted = estimate_variances(design, Y, np.full((1, 2), _FIRST_VARIANCE), rng)
    numbers = [each for each in singles if kind(each) == "number"]
    site, coordinates = find_site(numbers, coded, fitted.residuals, design.weights)
    singles = [each for each in singles if each not in coordinates]
    many = [each for each in singles if kind(each) == "category" and len(each.keys) > FEW_LEVELS]
    is_named = site is not None and any(2 * len(each.keys) >= len(site.keys) for each in many)
    test_singles = _Tests([(each, each) for each in singles], np.arange(len(Y)), design.weights)
    first = test_singles(fitted.residuals)
    kept = [each for each in many if first[each.factors].max() > _CATEGORY_BAR]
    admitted = {each.factors: _above(first[each.factors], _CATEGORY_BAR) for each in kept}
    if categories := len(kept):
        design, fitted = refit(kept)

    ranked = sorted(singles, key=lambda each: (kind(each) != "category", -max(first[each.factors])))
    pairs = list(combinations(ranked[:_PAIRED], 2))
    if drifting := [each for each in ranked if each in kept][:_DRIFTING]:
        bands = islice(_bands(encoders, coded), _BANDED * len(_BANDS))
        pairs += product(drifting, side_by_side(partial(Grouping.of, coded=coded), bands, len(Y)))
    test_pairs = _Tests(pairs, np.sort(rng.permutation(len(Y))[:_PAIR_ROWS]), design.weights)
    binary = {each.factors for each in singles if len(each.keys) == 2}
    for most in _ROUNDS:
        scores = test_singles(fitted.residuals) | test_pairs(fitted.residuals)
        new = [each for each in scores if each not in admitted and each not in binary]
        best = sorted(new, key=lambda factors: -scores[factors].max())[:most]
        if not (best := [factors for factors in best if scores[factors].max() > _OTHER_BAR]):
            break
        admitted |= {factors: _above(scores[factors], _OTHER_BAR) for factors in best}
        kept += [Grouping.of(factors, coded) for factors in best]
        design, fitted = refit(kept[-len(best) :])
    shown = np.reshape([*admitted.values()], (-1, 2))
    return Chosen(kept, shown, categories, design, fitted, site, is_named) if kept or site else None


def _above(scores: Array, bar: float) -> Array:
    return np.where(scores > bar, scores, 0)
