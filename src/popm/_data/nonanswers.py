"""Codes and labels that stand for no answer, and so have no place in an order."""

import re
from collections.abc import Sequence
from itertools import pairwise

# Survey codebooks use 7 to 9, repeated digits and 95 to 99, widened with nines to fit the field.
_WIDE_CODE = re.compile(r"([6-9])\1+|9+[5-9]")
# A code lies at least this many of the scale's widest steps beyond it. Doses that double or
# treble do not.
_STEPS_AWAY = 3
# Any number is a code if it lies this many lengths beyond a scale of so many even steps.
_LENGTHS_AWAY, _EVEN_STEPS = 5, 3
# It is no accident that a scale of single digits skips a step before its 8 or 9 in so many rows,
# or two steps in half as many.
_MANY_ROWS = 60
# A centred scale whose lowest classes are unused may run from -1 to this, but hardly further.
_LOPSIDED = 3

_NOT = r"(not?|un|non|(do|does|did|can|could|would|have|has) ?n ?o?t|can ?t|unable to|rather not)"
_NO_ANSWER = re.compile(
    rf"\b({_NOT} ?(know|answer(ed)?|appl(y|icable)|asked|assess(ed)?|available|choose|classified"
    r"|comment|data|determined|given|idea|judge|rat(e|ed|ing)|recall|recorded|remember|reply"
    r"|reported|respon(d|se)|say|specified|stated|tell|tested|vot(e|ed))"
    r"|dk|dkna|n a|na|nr|nan|null|inapplicable|refus(ed|al)|prefer ?not|declined? to|missing"
    r"|unknown|not known|skip(ped)?|omitted|blank|none given|abst(ain|ained|entions?)|invalid"
    r"|spoil(t|ed)|withdrawn|lost to follow|no basis"
    r"|keine angabe|wei(ss|ß) nicht|weet niet|ne sait pas|nsp|sans réponse|non so"
    r"|n(o|ão) sabe|no contesta|ns nc)\b"
)
# These can be the midpoint of a scale, but not its end.
_NO_ANSWER_AT_AN_END = re.compile(r"\b(not ?sure|unsure|no ?opinion|undecided)\b|^others?$")
# These can be the lowest class, but not the highest.
_NO_ANSWER_AT_THE_TOP = re.compile(
    rf"\b({_NOT}|never) ?(experience|heard|observed|seen|tried|used?)\b"
)


def words_of(name: object) -> str:
    """Lower-case words and numbers, with single spaces in place of all else."""
    return " ".join(re.findall(r"[^\W_]+", str(name).casefold()))


def no_answer_names(names: Sequence[str]) -> list[int]:
    """The places of class names such as "Don't know"."""
    words = list(map(words_of, names))
    found = {at for at, name in enumerate(words) if _NO_ANSWER.search(name)}
    signs = any(name.strip() in ("+", "++") for name in names)  # as in "-", "0", "+"
    marks = ("", "?", ".") if signs else ("", "?", ".", "-", "--")
    found |= {at for at, name in enumerate(names) if name.strip() in marks}
    rest = [at for at in range(len(names)) if at not in found]
    for places, pattern in (
        (rest[:1] + rest[-1:], _NO_ANSWER_AT_AN_END),
        (rest[-1:], _NO_ANSWER_AT_THE_TOP),
    ):
        for at in places:
            # "Not sure" is a class where others are "Fairly sure" and "Very sure".
            match = pattern.search(words[at])
            if match and sum(match[0][-4:] in name for name in words) < 2:
                found.add(at)
    return sorted(found) if len(found) < len(names) else []


def _is_wide_code(value: float) -> bool:
    return abs(value) > 50 and value % 1 == 0 and bool(_WIDE_CODE.fullmatch(f"{abs(value):.0f}"))


def could_be_code(value: float) -> bool:
    return value in (7, 8, 9) or (-9 <= value < 0 and value % 1 == 0) or _is_wide_code(value)


def no_answer_codes(values: Sequence[float], rows: int = _MANY_ROWS) -> list[float]:
    """Those of the sorted, distinct `values` that look like codes and stand apart from the rest."""
    if len(values) < 3:
        return []
    if _is_even(values):
        return [-1] if values[:2] == [-1, 0] and values[-1] > _LOPSIDED else []
    return _usual_codes(values, rows) or _far_values(values) or _codes_within(values)


def _is_even(values: Sequence[float]) -> bool:
    steps = [b - a for a, b in pairwise(values)]
    return max(steps) - min(steps) < 1e-9


def _is_centred(values: Sequence[float]) -> bool:
    return all(a == -b for a, b in zip(values, reversed(values), strict=True))


def _usual_codes(values: Sequence[float], rows: int) -> list[float]:
    count, low, high = len(values), 0, 0
    while low < count and values[low] < 0 and could_be_code(values[low]):
        low += 1
    while high < count and values[-1 - high] > 0 and could_be_code(values[-1 - high]):
        high += 1
    if _is_centred(values):
        return []
    # The narrowest scale first, so that 98 is found along with 99.
    for start in range(low, -1, -1):
        for stop in range(count - high, count + 1):
            below, scale, above = values[:start], values[start:stop], values[stop:]
            if (
                len(scale) > 1
                and (below or above)
                and (not below or _lie_below(below, scale))
                and (not above or _lie_above(above, scale, rows))
            ):
                return [*below, *above]
    return []


def _lie_below(codes: Sequence[float], scale: Sequence[float]) -> bool:
    steps = [b - a for a, b in pairwise(scale)]
    gap = scale[0] - codes[-1]
    if gap >= _STEPS_AWAY * max(steps):
        return True
    if max(steps) == 1:
        # Codes often start at -1. A centred scale with no 0 would reach about as far each way.
        lopsided = scale[-1] > (1 - codes[0] if scale[0] else _LOPSIDED * -codes[0])
        return scale[0] in (0, 1) and (lopsided or (scale[0] == 1 and codes[0] < -6))
    # Steps of 20 and doses start at 0 or above, so the commonest codes are off their grid.
    off_grid = gap not in steps and -codes[-1] not in scale and not -7 < codes[-1] < -1
    return off_grid and len(scale) > 2 and scale[0] >= 0 and scale[-1] > 9


def _lie_above(codes: Sequence[float], scale: Sequence[float], rows: int) -> bool:
    step, gap = max(b - a for a, b in pairwise(scale)), codes[0] - scale[-1]
    if _is_wide_code(codes[0]):
        return gap >= _STEPS_AWAY * step
    skips_eight = codes[0] == 9 and scale[0] in (0, 1)
    skips_more = codes[-1] > 7 and gap >= _STEPS_AWAY and scale[0] <= 1
    return step <= 1 and (skips_eight or skips_more) and rows * (gap - 1) >= _MANY_ROWS


def _far_values(values: Sequence[float]) -> list[float]:
    """The outermost values, such as 255 or -32768, if they are far from an even scale."""
    for start, stop in ((1, -1), (1, len(values)), (0, -1)):
        scale, far = values[start:stop], [*values[:start], *values[stop:]]
        if len(scale) > _EVEN_STEPS and _is_even(scale):
            reach = _LENGTHS_AWAY * (scale[-1] - scale[0])
            if not any(scale[0] - reach < value < scale[-1] + reach for value in far):
                return far
    return []


def _codes_within(values: Sequence[float]) -> list[float]:
    """Codes that fall between the even steps of a long scale, as 99 does in 0, 20, ... 100."""
    codes = [value for value in values[1:-1] if _is_wide_code(value)]
    scale = [value for value in values if value not in codes]
    return codes if len(scale) > _EVEN_STEPS and _is_even(scale) else []
