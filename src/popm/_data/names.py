"""What the names of classes say against them: no answer, or an order other than they came in."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from string import ascii_lowercase
from typing import Any

from .messages import listing

_IDENTIFIER = re.compile(r"(\w+ )?id|item|index|unnamed \d+")
# A number or a fraction, any end of its range, and the words after it. A hyphen is a minus only
# at the start of a word.
_NUMBER = re.compile(
    r"((?:(?<![^\s_(\[<>=≤≥])-)?(?:\d*\.)?\d+(?:e-?\d+)?)(?:(?:/| in )([1-9]\d*))?"
    r"(?:\+|\s*(?:-|to)\s*(\d+)[\d.]*)?[ _-]?(?:(?:or|and|plus)\b|([^\W\d_]+(?: [^\W\d_]+)*))?"
)
_THOUSANDS = re.compile(r"(?<=\d)[,.' ](?=\d{3}(?!\d))")
_BELOW = re.compile(r"[<≤]|\b(under|below|less than|fewer than|up to)\b")

# Usual scales, lowest first. They order nothing: they show that "mild, moderate, severe" is no
# accident of the alphabet, and that "low, high, medium" is. Words joined by "/" are level.
_SCALES = (
    "none/no/absent/normal/healthy/never, minimal/trace, slight/light/mild/minor, "
    "medium/moderate/partial/present/some, heavy/major/marked/serious/severe/strong/sick, "
    "complete/critical/extreme/profound/total/very severe, dead/fatal",
    "awful/terrible/very bad/very poor, bad/poor, "
    "acceptable/adequate/average/fair/neutral/ok/okay/satisfactory, good, great/very good, "
    "best/excellent/outstanding/perfect/superb",
    "never, rarely/seldom, occasionally/sometimes, frequently/often/usually, very often, always",
    "strongly disagree, disagree/somewhat disagree, neither/neutral/undecided, "
    "agree/somewhat agree, strongly agree",
    "very dissatisfied, dissatisfied/unsatisfied, neither/neutral, satisfied, very satisfied",
    "very negative, neg/negative, mixed/neu/neutral, pos/positive, very positive",
    "very unlikely, unlikely, neutral/possible/unsure, likely/probable, very likely",
    "none, lowest/very low, base/bottom/low/lower, intermediate/med/medium/mid/middle/moderate, "
    "high/higher/upper, highest/top/very high",
    "tiny/xs, little/narrow/s/short/small, m/medium, big/l/large/long/tall/wide, bigger/huge/xl, "
    "biggest/xxl",
    "basic/beginner/junior/novice, intermediate/mid, advanced/proficient/senior, expert",
    "none, few/less, same/some, many/more/most, all",
    "decrease/down/worse, flat/same/stable/unchanged, better/improved/increase/up",
    "fail/false/no/reject, maybe/not sure/unsure, accept/pass/true/yes",
    "detractor, passive, promoter",
    "easy, medium/moderate/normal, difficult/hard",
    "freezing, cold, cool, mild, warm, hot",
    "early, on time, late",
    "elementary/primary, high school/secondary, college/tertiary/university",
    "a1, a2, b1, b2, c1, c2",
    "0/zero, i/one, ii/two, iii/three, iv/four, v/five, vi/six",
)
_STEPS = [
    {word: step for step, words in enumerate(scale.split(", ")) for word in words.split("/")}
    for scale in _SCALES
]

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
# Nor is it an accident that a label is skipped if so many rows have the one after it.
_MANY_CODED = 20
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


def _no_answer_names(names: Sequence[str]) -> list[int]:
    """The places of class names such as "Don't know"."""
    words = list(map(words_of, names))
    found = {at for at, name in enumerate(words) if _NO_ANSWER.search(name)}
    signs = any(name.strip() in ("+", "++") for name in names)  # as in "-", "0", "+"
    marks = ("", "?", ".") if signs else ("", "?", ".", "-", "--")
    found |= {at for at, name in enumerate(names) if name.strip() in marks}
    rest = [at for at in range(len(names)) if at not in found]
    ends = [(at, _NO_ANSWER_AT_AN_END) for at in rest[:1] + rest[-1:]]
    for at, pattern in ends + [(at, _NO_ANSWER_AT_THE_TOP) for at in rest[-1:]]:
        # "Not sure" is a class where others are "Fairly sure" and "Very sure".
        match = pattern.search(words[at])
        if match and sum(match[0][-4:] in name for name in words) < 2:
            found.add(at)
    return sorted(found) if len(found) < len(names) else []


def _is_wide_code(value: float) -> bool:
    return abs(value) > 50 and bool(_WIDE_CODE.fullmatch(f"{abs(value):.15g}"))


def _could_be_code(value: float) -> bool:
    return value in (7, 8, 9) or (-9 <= value < 0 and value % 1 == 0) or _is_wide_code(value)


def no_answer_codes(
    values: Sequence[float], rows: int = _MANY_ROWS, on_top: float = _MANY_CODED
) -> list[float]:
    """Those of the sorted, distinct `values` that look like codes and stand apart from the rest.

    `on_top` of the `rows` have the highest value.
    """
    if not 2 < len(values) <= _LONG or 0 <= values[0] == values[-1] - len(values) + 1:
        return []
    below = len(list(takewhile(lambda value: value < 0 and _could_be_code(value), values)))
    above = len(list(takewhile(lambda value: value > 0 and _could_be_code(value), values[::-1])))
    # The narrowest scale first, so that 98 is found along with 99.
    for start in range(max(below, 1), -1, -1):
        for stop in range(len(values) - max(above, 1), len(values) + 1):
            scale, codes = values[start:stop], [*values[:start], *values[stop:]]
            ends = values[:start][::-1], values[stop:]
            if len(scale) > 1 and all(_stand_apart(e, scale, rows, on_top) for e in ends if e):
                return codes
    return []


def _stand_apart(codes: Sequence[float], scale: Sequence[float], rows: int, on_top: float) -> bool:
    """Whether the values beyond one end of `scale`, nearest first, are no part of it."""
    steps = [b - a for a, b in pairwise(scale)]
    nearest, length = codes[0], scale[-1] - scale[0]
    gap, step = max(scale[0] - nearest, nearest - scale[-1]), max(steps)
    if len(steps) > 2 and step - min(steps) < 1e-9 and gap >= _LENGTHS_AWAY * length:
        return True
    if not all(map(_could_be_code, codes)):
        return False
    if len(scale) + len(codes) > _SHORT:
        is_full = length <= _LONG and (step == min(steps) or abs(nearest) > 990)
        return is_full and _is_wide_code(nearest) and gap > 2 * length
    if _is_wide_code(nearest):  # but a few rows of percents may well be 1, 2 and 77
        return gap >= _STEPS_AWAY * step and (len(scale) > 2 or step <= 1)
    if nearest > 0:
        is_far = gap >= (2 if nearest == 9 else _STEPS_AWAY) and codes[-1] > 7
        by_rows = is_far and rows * min(gap - 1, 2) >= _MANY_ROWS
        by_codes = gap >= 2 and len(scale) > 3 and on_top >= _MANY_CODED
        return step <= 1 and scale[0] <= 1 and (by_rows or by_codes)
    depth = -(nearest if scale[0] > 0 else codes[-1])
    lopsided = scale[0] >= 0 and scale[-1] + (scale[0] == step == 1) >= _LOPSIDED * depth
    apart = gap >= _STEPS_AWAY * step
    return nearest < scale[0] and (
        apart or lopsided if rows >= _MANY_ROWS / 2 else apart and depth > 6
    )


def _own_parts(names: Sequence[str]) -> list[str]:
    """Names without the words and numbers that they all start with, as "Q2_" or "votes "."""
    agreed = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    shared = re.match(r"(.*([\s_:]|\w-))?", "".join(letters[0] for letters in agreed))
    return [name[shared.end() if shared else 0 :] for name in names]


def _first_numbers(names: Sequence[str]) -> list[tuple[str, float]]:
    """The unit and the value of the first number in each name that has one."""
    found = []
    for name in names:
        text = name.casefold().replace("\N{MINUS SIGN}", "-")
        if match := _NUMBER.search(text):
            value = float(match[1]) / float(match[2] or 1) - 1e-9 * bool(_BELOW.search(text))
            shared = not match[3] or float(match[3]) >= value  # "1-5k", but not "500-1k"
            found.append(((match[4] or "").replace("s", "") if shared else "", value))
    return found


def numbers_rise(names: Sequence[str]) -> bool | None:
    """Whether the numbers in names rise, on any reading. None if they do not tell.

    Numbers in different units, as in "30 min" and "2 hours", are not compared, unless they count
    the names off, as in "1 poor" and "2 fair".
    """
    verdicts: set[bool | None] = set()
    # The shared start may hide the order, as in "Q2_1", or be needed for it, as in "1 in 10".
    for texts in (_own_parts(names), names, [_THOUSANDS.sub("", name) for name in names]):
        found = _first_numbers(texts)
        values = [value for _, value in found]
        if len(set(values)) < 2:
            continue
        counted = any(sorted(values) == [*range(low, low + len(names))] for low in (0, 1))
        groups = [[v for u, v in found if counted or u == unit] for unit, _ in found]
        units = {unit for unit, _ in found if unit}
        mirrored = len(values) > 3 and values == values[::-1]  # "minus 2" to "plus 2"
        rising = mirrored or all(group == sorted(group) for group in groups)
        verdicts.add(None if rising and len(units) > 1 and not counted else rising)
    return True if True in verdicts else False if verdicts == {False} else None


def _disorder(names: list[str], declared: bool) -> str | None:
    """An order that was `declared` is on purpose, unless it is that of the alphabet."""
    parts = [words_of(part).split() for part in _own_parts(names)]
    shared = all(own[1:] and own[-1] == parts[0][-1] for own in parts)  # as in "low risk"
    words = [" ".join(own[:-1] if shared else own) for own in parts]
    orders = [[steps[word] for word in words] for steps in _STEPS if steps.keys() >= set(words)]
    by_words = any(order == sorted(order) for order in orders) if orders else None
    rises = numbers_rise(names) if by_words is None else by_words
    if names in (sorted(names), sorted(names, key=str.casefold)) and not by_words:
        if rises:  # but a name with no number sorts last, wherever it belongs: "1-2", "3+", "None"
            misplaced = words[-1] in ("never", "no", "none", "zero")
        else:  # half of all honest pairs are in this order
            lettered = "".join(word.rpartition(" ")[2] for word in words) in ascii_lowercase
            misplaced = rises is False or (len(names) > 2 and not lettered)
        if misplaced:
            return "are in alphabetical order"
    if rises is False and not declared:
        return "have numbers that do not rise" if by_words is None else "have words out of order"
    return None


@lru_cache(maxsize=64)  # a search asks about the same names in every fit
def _judge(names: tuple[str, ...], declared: bool) -> tuple[list[int], str | None]:
    """The places of names that are no classes, or else none; and what is wrong."""
    parts = _own_parts(names)
    numbers = {found[0][1]: at for at, p in enumerate(parts) if (found := _first_numbers([p]))}
    bare = [number for number, at in numbers.items() if parts[at] == f"{number:g}"]
    if len(bare) == len(numbers) < len(names) - 1:  # a number among words
        codes = bare if all(map(_could_be_code, bare)) else []
    else:
        bands = any(len(re.findall(r"\d+", part)) > 1 for part in parts)
        codes = [] if bands else no_answer_codes(sorted(numbers))
    if strays := sorted({*_no_answer_names(parts), *(numbers[code] for code in codes)}):
        return strays, "seem to mean no answer"
    strays = [at for at, name in enumerate(names) if _IDENTIFIER.fullmatch(words_of(name))]
    if strays and not declared:
        return strays, "look like item numbers"
    return [], _disorder(list(names), declared) if names[1:] else None


def check_names_of_classes(classes: Sequence[Any], name: str, *, declared: bool = False) -> None:
    """Refuse columns, or `declared` categories, that seem not to be classes in order."""
    strays, problem = _judge(tuple(map(str, classes)), declared)
    noun = "categories" if declared else "columns"
    if strays:
        raise ValueError(
            f"{name} has the {noun} {listing(classes[at] for at in strays)}, which {problem}; drop "
            "them, or list every class in classes=[...] to rank them as classes"
        )
    sorts_as_text = all(isinstance(label, str) for label in classes)
    if problem and (sorts_as_text or not declared):
        raise ValueError(
            f"the {noun} of {name} {problem}, {listing(classes)}; reorder them, or pass "
            "classes=[lowest, ..., highest] to confirm or change that order"
        )
