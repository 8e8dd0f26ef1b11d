"""Codes and labels that stand for no answer, and so have no place in an order."""

import re
from collections.abc import Sequence
from itertools import pairwise

# Survey codebooks use 7 to 9, repeated digits and 95 to 99, widened with nines to fit the field.
_WIDE_CODE = re.compile(r"([6-9])\1+|9+[5-9]")
# A code lies at least this many of the scale's widest steps beyond it. Doses that double or
# treble do not.
_STEPS_AWAY = 3
# From so many rows, it is no accident that a scale of single digits has a gap before its 8 or 9:
# a gap of several steps, and a gap of one.
_SOME_ROWS, _MANY_ROWS = 30, 100

_NO_ANSWER = re.compile(
    r"\b(do(es)? ?n ?o?t ?know|dk|dkna|n a|na|nan|null|not ?applicable|does ?n ?o?t apply"
    r"|inapplicable|no ?(answer|reply|data)|non? ?response|refus(ed|al)|prefer ?not|rather not"
    r"|declined? to|can ?n?o? ?t (say|choose|tell|remember)|missing|unknown|skipped|blank"
    r"|un(answered|rated)|not ?(answered|asked|available|given|rated|recorded|reported|stated)"
    r"|keine angabe|wei(ss|ß) nicht|ne sait pas|nsp|no sabe|no contesta|ns nc)\b"
)
# These can be the midpoint of a scale, but not its end.
_NO_ANSWER_AT_AN_END = re.compile(r"\b(not ?sure|unsure|no ?opinion|undecided)\b|^others?$")


def words_of(name: object) -> str:
    """Lower-case words and numbers, with single spaces in place of all else."""
    return " ".join(re.findall(r"[^\W_]+", str(name).casefold()))


def no_answer_names(names: Sequence[str]) -> list[int]:
    """The places of class names such as "Don't know"."""
    words = list(map(words_of, names))
    found = {at for at, name in enumerate(words) if _NO_ANSWER.search(name)}
    found |= {at for at, name in enumerate(names) if name.strip() in ("", "?", ".")}
    rest = [at for at in range(len(names)) if at not in found]
    if sum("sure" in name for name in words) < 2:  # else it is a scale of sureness
        found |= {at for at in rest[:1] + rest[-1:] if _NO_ANSWER_AT_AN_END.search(words[at])}
    return sorted(found) if len(found) < len(names) else []


def _is_wide_code(value: float) -> bool:
    return abs(value) > 50 and value % 1 == 0 and bool(_WIDE_CODE.fullmatch(f"{abs(value):.0f}"))


def _could_be_code(value: float) -> bool:
    return value in (7, 8, 9) or (-9 <= value < 0 and value % 1 == 0) or _is_wide_code(value)


def no_answer_codes(values: Sequence[float], rows: int = _SOME_ROWS) -> list[float]:
    """Those of the sorted, distinct `values` that look like codes and stand apart from the rest."""
    count, low, high = len(values), 0, 0
    while low < count and values[low] < 0 and _could_be_code(values[low]):
        low += 1
    while high < count and values[-1 - high] > 0 and _could_be_code(values[-1 - high]):
        high += 1
    if not (low or high) or all(a == -b for a, b in zip(values, reversed(values), strict=True)):
        return []
    # The narrowest scale first, so that 98 is found along with 99.
    for start in range(low, -1, -1):
        for stop in range(count - high, count + 1):
            below, scale, above = values[:start], values[start:stop], values[stop:]
            if len(scale) > 1 and (below or above) and _stand_apart(below, scale, above, rows):
                return [*below, *above]
    return []


def _stand_apart(
    below: Sequence[float], scale: Sequence[float], above: Sequence[float], rows: int
) -> bool:
    step = max(b - a for a, b in pairwise(scale))
    if below:
        # Codes often start at -1. A centred scale with no 0 would reach about as far each way.
        skips_zero = step == 1 == scale[0] and (scale[-1] > 1 - below[0] or below[0] < -6)
        if not (skips_zero or scale[0] - below[-1] >= _STEPS_AWAY * step):
            return False
    if not above:
        return True
    gap = above[0] - scale[-1]
    if _is_wide_code(above[0]):
        return gap >= _STEPS_AWAY * step
    skips_eight = above[0] == 9 and gap == 2 and scale[0] in (0, 1) and rows >= _MANY_ROWS
    skips_more = above[-1] > 7 and gap >= _STEPS_AWAY and scale[0] <= 1 and rows >= _SOME_ROWS
    return step <= 1 and (skips_eight or skips_more)
