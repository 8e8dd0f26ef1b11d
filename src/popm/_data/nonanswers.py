"""Codes and labels that stand for no answer, and so have no place in an order."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile

# Survey codebooks use 7 to 9, repeated digits and 95 to 99, widened with nines to fit the field.
_WIDE_CODE = re.compile(r"([6-9])\1+|9+[5-9]")
# The most labels of a short scale with its codes, and of one from 0 to 100. More are measurements.
_SHORT, _LONG = 16, 110
# A code lies this many of the scale's widest steps beyond it. Doses that double or treble do not.
_STEPS_AWAY = 3
# Any number is a code if it lies this many lengths beyond a scale of more than three even steps.
_LENGTHS_AWAY = 5
# In so many rows it is no accident that a scale skips the labels before its 8 or 9.
_MANY_ROWS = 60
# A scale that reaches this many times as far above 0 as below is not centred on it.
_LOPSIDED = 4

_NOT = r"(not?|un|non|(do|does|did|can|could|would|have|has) ?n ?o?t|can ?t|unable to|rather not)"
_NO_ANSWER = re.compile(
    rf"\b({_NOT} ?(know|answer(ed)?|appl(y|icable)|asked|assess(ed)?|available|choose|classified"
    r"|comment|data|determined|given|idea|judge|rat(e|ed|ing)|recall|recorded|remember|reply"
    r"|reported|respon(d|se)|say|specified|stated|tell|tested|vot(e|ed))"
    r"|dk|dkna|n a|na|nr|nan|null|inapplicable|refus(ed|al)|prefer ?not|declined? to|missing"
    r"|unknown|not known|skip(ped)?|omitted|blank|none given|abst(ain|ained|entions?)|invalid"
    r"|spoil(t|ed)|withdrawn|lost to follow|no basis)\b"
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
    if not 2 < len(values) <= _LONG:
        return []
    below = len(list(takewhile(lambda value: value < 0 and could_be_code(value), values)))
    above = len(list(takewhile(lambda value: value > 0 and could_be_code(value), values[::-1])))
    # The narrowest scale first, so that 98 is found along with 99.
    for start in range(max(below, 1), -1, -1):
        for stop in range(len(values) - max(above, 1), len(values) + 1):
            scale, codes = values[start:stop], [*values[:start], *values[stop:]]
            ends = values[:start][::-1], values[stop:]
            if len(scale) > 1 and all(_stand_apart(end, scale, rows) for end in ends if end):
                return codes
    return []


def _stand_apart(codes: Sequence[float], scale: Sequence[float], rows: int) -> bool:
    """Whether the values beyond one end of `scale`, nearest first, are no part of it."""
    steps = [b - a for a, b in pairwise(scale)]
    nearest, length = codes[0], scale[-1] - scale[0]
    gap, step = max(scale[0] - nearest, nearest - scale[-1]), max(steps)
    if len(steps) > 2 and step - min(steps) < 1e-9 and gap >= _LENGTHS_AWAY * length:
        return True
    if not all(map(could_be_code, codes)):
        return False
    if len(scale) + len(codes) > _SHORT:
        is_full = length <= _LONG and (step == min(steps) or abs(nearest) > 990)
        return is_full and _is_wide_code(nearest) and gap > 2 * length
    if _is_wide_code(nearest):  # but a few rows of percents may well be 1, 2 and 77
        return gap >= _STEPS_AWAY * step and (len(scale) > 2 or step <= 1)
    if nearest > 0:
        skips = gap >= (2 if nearest == 9 else _STEPS_AWAY) and codes[-1] > 7 and scale[0] <= 1
        return skips and step <= 1 and rows * (gap - 1) >= _MANY_ROWS and rows >= _MANY_ROWS / 2
    depth = -(nearest if scale[0] > 0 else codes[-1])
    lopsided = scale[0] >= 0 and scale[-1] + (scale[0] == step == 1) >= _LOPSIDED * depth
    apart = gap >= _STEPS_AWAY * step
    return nearest < scale[0] and (
        apart or lopsided if rows >= _MANY_ROWS / 2 else apart and depth > 6
    )
