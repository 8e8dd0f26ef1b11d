"""What the names of classes say against the order that they came in."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from math import gcd
from string import ascii_lowercase
from typing import Any

from .messages import doubt, listing
from .nonanswers import no_answer_codes, no_answer_names, words_of

# A hyphen is a minus only at the start of a word.
_NUMBER = re.compile(r"((?:(?<![^\s_(\[<>=≤≥])-)?(?:\d*\.)?\d+(?:e-?\d+)?)(?:/([1-9]\d*))?")
_THOUSANDS = re.compile(r"(?<=\d)[,.' ](?=\d{3}(?!\d))")
_BELOW = re.compile(r"[<≤]|\b(under|below|less than|fewer than|up to|lt)(?![a-z])")
_ABOVE = re.compile(r">|\b(over|above|more than|gt)(?![a-z])")
# Numbers in different units cannot be compared: "30 min" comes before "2 hours".
_UNIT = re.compile(
    r"(?<![a-z])(sec|min|hour|hr|day|night|week|wk|month|mo|year|yr|thousand|million|billion|bn"
    r"|[mkcµμun]?[gml]|[kmgt]b|[khdsb]|oz|lb|ft|inch|mile|cent|dollar)(?:ond|ute|ly|e)?s?(?![a-z])"
)
_IDENTIFIER = re.compile(r"(\w+ )?id|item|index|unnamed \d+")
_LONGEST_SCALE = 11  # points, as from 0 to 10
# Usual scales, lowest first. Some of their steps are in alphabetical order by luck.
_SCALES = [
    scale.split(",")
    for scale in (
        "absent,light,mild,minor,moderate,present,serious,severe,strong,very severe",
        "awful,bad,fair,good,great,very good",
        "never,occasionally,often,usually,very often",
        "never,rarely,seldom,sometimes,usually,very often",
        "disagree,dissatisfied,negative,neutral,positive,satisfied,very satisfied",
        "low,lower,medium,mid,middle,moderate,top,upper,very high",
        "basic,beginner,intermediate,proficient",
        "fail,false,merit,no,none,pass,some,true,yes",
        "cold,cool,early,hot,late",
        "i,ii,iii,iv,v,vi,vii,viii",
    )
]


def _own_parts(names: Sequence[str]) -> list[str]:
    """Names without the words and numbers that they all start with, as "Q2_" or "votes "."""
    agreed = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    shared = re.match(r"(.*([\s_:]|\w-))?", "".join(letters[0] for letters in agreed))
    return [name[shared.end() if shared else 0 :] for name in names]


def _numbers(name: str) -> list[float]:
    return [float(top) / float(bottom or 1) for top, bottom in _NUMBER.findall(name)]


def _readings(names: Sequence[str]) -> Iterator[list[tuple[str, tuple[float, int]]]]:
    """Ways to read the names with numbers, each as a unit and a place on the number line."""
    plain = [name.casefold().replace("\N{MINUS SIGN}", "-") for name in names]
    for texts in (plain, [_THOUSANDS.sub("", text) for text in plain]):
        for end in (0, -1):  # of a band such as "10-19"
            yield [
                (
                    " ".join(_UNIT.findall(text)),
                    (numbers[end], bool(_ABOVE.search(text)) - bool(_BELOW.search(text))),
                )
                for text in texts
                if (numbers := _numbers(text))
            ]


def _numbers_rise(names: Sequence[str]) -> bool | None:
    """Whether the numbers in names rise on any reading. None if they tell nothing."""
    verdict = None
    for reading in _readings(names):
        places = [place for _, place in reading]
        if len({number for number, _ in places}) < 2:
            continue
        units = ([place for u, place in reading if u == unit] for unit in dict(reading))
        if all(group == sorted(group) for group in units):
            return True
        if len(places) > 3 and places == places[::-1]:  # signs in words: "minus 2" to "plus 2"
            return True
        verdict = False
    return verdict


def has_rising_numbers(names: Sequence[str]) -> bool:
    return bool(_numbers_rise(_own_parts(names)))


def _is_merely_alphabetical(names: Sequence[str]) -> bool:
    if list(names) not in (sorted(names), sorted(names, key=str.casefold)):
        return False
    parts = _own_parts(names)
    if rises := _numbers_rise(parts):
        # A name with no number sorts last, wherever it belongs: "1-2", "3+", "None".
        return not _numbers(parts[-1]) and words_of(parts[-1]) in ("never", "no", "none", "zero")
    if rises is False:
        return True
    if "".join(part.split()[-1].casefold() for part in parts if part.strip()) in ascii_lowercase:
        return False
    return not any({words_of(part) for part in parts} <= set(scale) for scale in _SCALES)


def _strangers(names: Sequence[str]) -> list[int]:
    """The places of names that stand for no answer, in words or as codes."""
    parts = _own_parts(names)
    numbers = {found[0]: at for at, found in enumerate(map(_numbers, parts)) if len(found) == 1}
    codes = no_answer_codes(sorted(numbers)) if len(numbers) == len(names) else []
    return sorted({*no_answer_names(parts), *(numbers[code] for code in codes)})


@lru_cache(maxsize=64)  # a search asks about the same names in every fit
def _judge(names: tuple[str, ...]) -> tuple[list[int], list[int], bool, bool]:
    strangers = _strangers(names)
    identifiers = [at for at, name in enumerate(names) if _IDENTIFIER.fullmatch(words_of(name))]
    rest = [name for at, name in enumerate(names) if at not in strangers + identifiers]
    if len(rest) < 2:
        return strangers, identifiers, False, False
    disordered = _numbers_rise(_own_parts(rest)) is False
    return strangers, identifiers, _is_merely_alphabetical(rest), disordered


def check_names_of_classes(classes: Sequence[Any], name: str, noun: str) -> None:
    """Warn of "columns" or "categories", as `noun` says, that seem not to be classes in order.

    Categories were put in order on purpose, unless that order is alphabetical.
    """
    strangers, identifiers, alphabetical, disordered = _judge(tuple(map(str, classes)))
    if strangers:
        _warn_of_no_answer([classes[at] for at in strangers], name, noun)
    if identifiers and noun == "columns":
        doubt(
            f"{name} has the columns {listing(classes[at] for at in identifiers)}, which look like "
            "item numbers but are read as classes; drop them, or pass classes=[...] to keep them"
        )
    if alphabetical and all(isinstance(label, str) for label in classes):
        problem = "are in alphabetical order"
    elif disordered and noun == "columns":
        problem = "have numbers that do not rise"
    else:
        return
    doubt(
        f"the {noun} of {name} {problem}, {listing(classes)}, and are taken as lowest to highest; "
        "reorder them, or pass classes=[...] to confirm or change that order"
    )


def check_codes(labels: Sequence[float], rows: int, name: str) -> None:
    """Warn of codes for no answer among sorted numeric labels."""
    if codes := no_answer_codes(labels, rows):
        _warn_of_no_answer(codes, name, "labels")


def _warn_of_no_answer(labels: Sequence[Any], name: str, noun: str) -> None:
    doubt(
        f"{name} has the {noun} {listing(labels)}, which seem to mean no answer but are ranked as "
        f"classes; drop those {'columns' if noun == 'columns' else 'votes'}, or list every class "
        "in classes=[...] to keep them"
    )


def skipped_labels(labels: Sequence[float]) -> list[float]:
    """The steps of a regular scale that lie between sorted numeric labels and are not among them.

    Uneven scales, such as doses, have none.
    """
    hundredths = [round(100 * label) for label in labels]
    gaps = [b - a for a, b in pairwise(hundredths)]
    if not all(gaps) or not gaps or (len(set(gaps)) > 2 and gaps == sorted(gaps)):
        return []
    step, span = gcd(*gaps), sum(gaps)
    if step % 100 == 0 and span <= (1000 if len(labels) == 2 else 600):
        step = 100  # 1, 3 and 5 are more likely stars than steps of 2
    if span // step >= max(_LONGEST_SCALE, 1.5 * len(labels)):
        return []
    missing = sorted(set(range(hundredths[0], hundredths[-1], step)) - set(hundredths))
    return [value / 100 if value % 100 else value // 100 for value in missing]
