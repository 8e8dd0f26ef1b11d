"""Numbers that are kept as text: with a sign, separators and a unit, or as on a clock.

A unit is whatever stands around the digits, written with # in their place: "$#", "#kg" or "#".
"""

import re
from collections import Counter
from contextlib import suppress
from math import isnan, nan
from operator import itemgetter
from typing import NamedTuple
from unicodedata import category

BARE, HOURS, MINUTES = "#", "h:mm", "mm:ss"
TRUTHS = {"false": 0.0, "true": 1.0}
# No number or date is longer, and the limit keeps the time of every pattern linear.
LONGEST = 64
# So few words are levels if any is no number, as "3+" beside "1" and "2".
FEW = 5

# A unit may end in a digit, as m2 does.
_AMOUNT = re.compile(
    r"(\D*?)([.,]?\d(?:[\d.,'\u2019 ]*\d)?(?:[eE][-+]?\d+)?)(\D*|\D*[^\W\d]\d)",
)
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:{pairs}[{other} '\u2019]\d{{3}})+)(?:[{mark}](\d+))?([eE].*)?"
    )
    for mark, other, pairs in ((".", ",", r"(?:,\d\d)*"), (",", ".", ""))
}
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d))?(\.\d+)?(?: ?([ap])\.?m\.?)?", re.I)
_KEY = re.compile(r"[^\W\d_][\w.-]*\d[\w.-]*|\d+[A-Z][\dA-Z]*")
# An abbreviation before a whole number: a currency, as in "USD 120", or a key, as in "lot 120".
_TAGGED = re.compile(r"([^\W\d_]{1,3}\.? |[A-Z]{3})-?([1-9]\d*|0)(?:[.,' ]\d+)*")
_CODE = re.compile(r"0\d+|\d{17,}")
_CHOICES = re.compile(r"[1-9]\d?(,[1-9]\d?)*")
_COMPOUND = re.compile(r"(\d[\d.,]* ?([^\W\d_]{1,8}|['\"]) ?){2,3}")
# Measurements come in few units. With more, these are labels that start with a number.
_MOST_UNITS = 6
# More than a table's bands, such as "18 to 24 years".
_MOST_BANDS = 30


def _split(word: str) -> tuple[float, str, str] | None:
    """The sign, the digits and the unit."""
    found = len(word) <= LONGEST and _AMOUNT.fullmatch(word.replace("\N{MINUS SIGN}", "-"))
    if not found:
        return None
    before, digits, after = found.groups()
    before = before.replace("\N{EN DASH}", "-")
    sign = -1.0 if "-" in before else 1.0
    if "(" in before and ")" in after:  # as accountants write a loss
        sign, before, after = -1.0, before.replace("(", ""), after.replace(")", "")
    after = after.strip().lower()
    after = after.removesuffix("s") if len(after) > 3 else after  # "1 day" and "2 days"
    return sign, digits, f"{before.strip('-+ ')}#{after}"


def _value(digits: str, decimal: str) -> float:
    if not (found := _DIGITS[decimal].fullmatch(digits)):
        return nan
    whole, fraction, exponent = found.groups("")
    return float("".join(filter(str.isdecimal, whole)) + "." + fraction + exponent)


def _on_clock(word: str, unit: str | None) -> float:
    """In hours. `unit` says what two parts stand for."""
    if not (found := _CLOCK.fullmatch(word)):
        return nan
    first, second, third, fraction, half = found.groups("")
    if unit == MINUTES and not third:
        first, second, third = "0", first, second
    hours = int(first) % 12 + 12 * (half.lower() == "p") if half else int(first)
    return hours + int(second) / 60 + float((third or "0") + fraction) / 3600


def parse_number(word: str, unit: str | None, decimal: str | None) -> float:
    """NaN for a word of another form. A `unit` of None takes a clock, any currency or percent."""
    if decimal != "," and "_" not in word and unit in (BARE, None):  # Python reads 40_57 as 4057
        with suppress(ValueError):
            return float(TRUTHS.get(word.lower(), word))
    if unit in (HOURS, MINUTES) or (unit is None and ":" in word):
        return _on_clock(word, unit)
    if not (amount := _split(word)) or (decimal is None and "," in word):
        return nan
    sign, digits, own = amount
    value = sign * _value(digits, decimal or ".")
    if unit is None:
        return value if all(mark in "#%" or category(mark) == "Sc" for mark in own) else nan
    return value if own == unit or (own == BARE and value == 0) else nan


def _unit_of(word: str) -> str | None:
    """Letters before whole digits make a key, such as R17 or "shop 12". A limit is no unit."""
    _, digits, unit = _split(word) or (1, "?", "")
    signs, before = {*map(category, unit)}, unit.rpartition("#")[0]
    if "Sm" in signs or (isnan(_value(digits, ".")) and isnan(_value(digits, ","))):
        return None
    return unit if not before or "Sc" in signs or (" " in word and not digits.isdecimal()) else None


def _are_choices(words: list[str]) -> bool:
    """Whether "2,5" is two ticked boxes: no box is ticked twice, and the same boxes come first."""
    if not all(map(_CHOICES.fullmatch, words)):
        return False
    picks = [[*map(int, word.split(","))] for word in words]
    firsts, others = {pick[0] for pick in picks}, {box for pick in picks for box in pick[1:]}
    if len(others) < 2 or any(len({*pick}) < len(pick) for pick in picks):
        return False
    are_rising = max(others) < 10 and all(pick == sorted(pick) for pick in picks)
    return are_rising or 2 * len(others & firsts) > len(others)


class Reading(NamedTuple):
    """How words are read as numbers. `doubt` says why that is a guess."""

    unit: str = BARE
    decimal: str = "."
    doubt: str | None = None


def find_reading(words: list[str], glance: list[str]) -> Reading | None:
    """None unless most of the distinct `words` are numbers. `glance` is a sample of them."""
    if 2 * sum(bool(_CLOCK.fullmatch(word)) for word in glance) > len(glance):
        return _clock_reading(words)
    units = Counter(filter(None, map(_unit_of, glance)))
    if 2 * units.total() <= len(glance):
        return _tagged_reading(words) or _compound_reading(glance)
    unit, count = units.most_common(1)[0]
    if 2 * count <= len(glance) and len(units) > _MOST_UNITS:
        return None
    # A leading zero marks a code, as do more digits than a float keeps.
    if any(map(_CODE.fullmatch, words)) or _are_choices(words):
        return None
    strays = {".": [word for word in words if isnan(parse_number(word, unit, "."))]}
    if strays["."]:
        strays[","] = [word for word in words if isnan(parse_number(word, unit, ","))]
    decimal = min(strays, key=lambda mark: len(strays[mark]))
    keys = sum(len(word) <= LONGEST and bool(_KEY.fullmatch(word)) for word in strays[decimal])
    if keys > max(1, len(strays[decimal]) / 2):  # codes such as 250.83 and V27
        return None
    return Reading(unit, decimal, None if strays[decimal] else _doubt_mark(words, unit))


def _doubt_mark(words: list[str], unit: str) -> str | None:
    """Where each word can be read with either mark, and the usual reading is no likelier."""
    marked = [word for word in words if "." in word or "," in word]
    if not marked or any(isnan(parse_number(w, unit, mark)) for w in marked for mark in ".,"):
        return None
    sizes = [abs(parse_number(word, unit, ".")) for word in words]
    if "," in marked[0]:
        is_unclear = unit == BARE and len(marked) == len(words) and max(sizes) < 10_000
    else:  # 950 beside 1.250
        is_unclear = len(marked) < len(words) and max(sizes) >= 100
    return f"the mark in {marked[0]!r} may be for decimals or thousands" if is_unclear else None


def _clock_reading(words: list[str]) -> Reading:
    clocks = [found for word in words if (found := _CLOCK.fullmatch(word))]
    short = [found for found in clocks if not found[3]]
    if any(int(found[1]) > 24 or found[4] for found in short):
        return Reading(MINUTES)
    if 0 < len(short) < len(clocks):
        return Reading(HOURS, doubt=f"{short[0][0]!r} may be in hours or in minutes")
    return Reading(HOURS)


def _tagged_reading(words: list[str]) -> Reading | None:
    """Keys have many tags, are counted off from 1, or are joined to a tag and of one width."""
    found = [match for word in words if (match := _TAGGED.fullmatch(word[:LONGEST]))]
    tag, count = max(Counter(m[1] for m in found).items(), key=itemgetter(1), default=("", 0))
    if count <= max(FEW, len(words) / 2):
        return None
    numbers = [int(match[2]) for match in found]
    are_counted = min(numbers) <= 1 and max(numbers) < 2 * len(numbers)
    if are_counted or (tag.isalpha() and len({len(match[0]) for match in found}) == 1):
        return None
    remedy = f"for amounts, take off the tag with .str.replace({tag!r}, '')"
    return Reading(doubt=f"{found[0][0]!r} may be an amount or a key; {remedy}")


def _compound_reading(glance: list[str]) -> Reading | None:
    found = [word for word in glance if len(word) <= LONGEST and _COMPOUND.fullmatch(word)]
    units = {unit for word in found for unit in re.findall(r"[^\d\s.,]+", word)}
    if len(found) > max(_MOST_BANDS, len(glance) / 2) and len(units) <= _MOST_UNITS:
        return Reading(doubt=f"{found[0]!r} is in several units")
    return None
