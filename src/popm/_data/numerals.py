"""The numbers in class names, such as "10-19", "$5k+", "2 weeks" or "five stars"."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# A hyphen is a minus only at the start of a word. Letters after the number may be its unit.
_NUMBER = re.compile(
    r"((?:(?<![^\s_(\[<>=≤≥])-)?(?:\d*\.)?\d+(?:e-?\d+)?)(?:/([1-9]\d*))?\+?([ _-]?)([a-zμ]*)"
)
_THOUSANDS = re.compile(r"(?<=\d)[,.' ](?=\d{3}(?!\d))")
_RATIO = re.compile(r"(?<=\d)(:| in )(?=\d)")
_BELOW = re.compile(r"[<≤]|\b(under|below|less than|fewer than|up to|lt)(?![a-z])")
_ABOVE = re.compile(r">|\b(over|above|more than|gt)(?![a-z])")
# "2 a month" is less than "1 a week", so numbers of different periods are not compared.
_PERIOD = re.compile(
    r"(?:\b(?:an?|per|each)[ _]|/)(hour|day|night|week|month|year)|(dai|week|month|year)ly"
)

# What each unit measures, and its size. A lone "m" could be four things, so it is none of these.
_SIZES: dict[str, dict[str, float]] = {
    "": {"k thousand": 1e3, "mn million": 1e6, "bn billion": 1e9, "st nd rd th": 1},
    "days": {
        "sec second": 1 / 86_400,
        "min minute": 1 / 1440,
        "h hr hour": 1 / 24,
        "d day night": 1,
        "w wk week": 7,
        "mo month": 365 / 12,
        "y yr year": 365,
    },
    "grams": {"mcg ug μg": 1e-6, "mg": 1e-3, "g": 1, "oz": 28.35, "lb": 453.6, "kg": 1e3},
    "metres": {"mm": 1e-3, "cm": 1e-2, "inch": 0.0254, "ft": 0.3048, "km": 1e3, "mile": 1609},
    "litres": {"ml": 1e-3, "cl": 1e-2, "l": 1},
    "bytes": {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    "dollars": {"cent": 0.01, "dollar": 1},
    "m": {"m": 1},
}
_UNITS = {
    spelling: (measure, size)
    for measure, sizes in _SIZES.items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}
_SPELLED = [
    {word: number for number, word in enumerate(words.split(), first)}
    for first, words in (
        (0, "zero one two three four five six seven eight nine ten"),
        (1, "first second third fourth fifth sixth seventh eighth ninth tenth"),
        (1, "i ii iii iv v vi vii viii ix x xi xii"),
    )
]


class Quantity(NamedTuple):
    """Only quantities of one `measure` can be compared."""

    measure: str
    value: float


def numbers_in(name: str) -> list[float]:
    return [float(top) / float(bottom or 1) for top, bottom, _, _ in _NUMBER.findall(name)]


def _ends(text: str) -> tuple[Quantity, Quantity] | None:
    """The first and the last number of a name, which for a band are its ends."""
    found = _NUMBER.findall(text)
    if not found:
        return None
    period = "".join(map("".join, _PERIOD.findall(text)))
    numbers, units = numbers_in(text), []
    for _, _, space, letters in (found[0], found[-1]):
        known = _UNITS.get(letters) or _UNITS.get(letters.removesuffix("s"))
        # Letters that touch the number, as in "50c", are a unit even if not a known one.
        units.append(known or ((letters, 1) if 0 < len(letters) < 3 and not space else None))
    last = units[1] or ("", 1)
    first = units[0] or (last if numbers[0] <= numbers[-1] else ("", 1))  # "1-5k", but "500-1k"
    return (
        Quantity(first[0] + period, numbers[0] * first[1]),
        Quantity(last[0] + period, numbers[-1] * last[1]),
    )


def _in_digits(texts: list[str]) -> list[str]:
    """Names as digits, if they are all spelled numbers, Roman numerals or rows of stars."""
    words = [re.findall(r"[a-z]+", text) for text in texts]
    for numerals in _SPELLED:
        found = [[numerals[word] for word in own if word in numerals] for own in words]
        if all(found) and not any(map(numbers_in, texts)):
            return [str(own[0]) for own in found]
    stars = [len(re.findall(r"[*★⭐]", text)) for text in texts]
    return list(map(str, stars)) if all(stars) and len(set(stars)) > 1 else texts


def _readings(names: Sequence[str]) -> Iterator[list[tuple[str, tuple[float, int]]]]:
    """Ways to read the names that have numbers, each as a measure and a place on its line."""
    plain = _in_digits([name.casefold().replace("\N{MINUS SIGN}", "-") for name in names])
    grouped, ratios = (
        [pattern.sub(by, text) for text in plain]
        for pattern, by in ((_THOUSANDS, ""), (_RATIO, "/"))
    )
    for texts in (plain, grouped, ratios):
        bands = [
            (ends, bool(_ABOVE.search(text)) - bool(_BELOW.search(text)))
            for text in texts
            if (ends := _ends(text))
        ]
        for end in (0, 1):
            yield [(ends[end].measure, (ends[end].value, side)) for ends, side in bands]


def numbers_rise(names: Sequence[str]) -> bool | None:
    """Whether the numbers in names rise on any reading. None if they tell nothing."""
    verdict = None
    for reading in _readings(names):
        places = [place for _, place in reading]
        if len({number for number, _ in places}) < 2:
            continue
        groups = ([place for m, place in reading if m == measure] for measure in dict(reading))
        if all(group == sorted(group) for group in groups):
            return True
        if len(places) > 3 and places == places[::-1]:  # signs in words: "minus 2" to "plus 2"
            return True
        verdict = False
    return verdict
