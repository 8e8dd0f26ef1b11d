"""What the names of classes say against the order that they came in."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from math import gcd
from string import ascii_lowercase
from typing import Any, NamedTuple

from .messages import doubt, listing
from .nonanswers import could_be_code, no_answer_codes, no_answer_names, words_of
from .numerals import numbers_in, numbers_rise
from .scales import order_of_words

_IDENTIFIER = re.compile(r"(\w+ )?id|item|index|unnamed \d+")
_LONGEST_SCALE = 11  # points, as from 0 to 10


def _own_parts(names: Sequence[str]) -> list[str]:
    """Names without the words and numbers that they all start with, as "Q2_" or "votes "."""
    agreed = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    shared = re.match(r"(.*([\s_:]|\w-))?", "".join(letters[0] for letters in agreed))
    return [name[shared.end() if shared else 0 :] for name in names]


def _own_words(names: Sequence[str]) -> list[str]:
    """Plain words, also without a last one that they all have, as in "low risk"."""
    words = [words_of(part).split() for part in _own_parts(names)]
    shared = all(own[1:] and own[-1] == words[0][-1] for own in words)
    return [" ".join(own[:-1] if shared else own) for own in words]


def has_rising_numbers(names: Sequence[str]) -> bool | None:
    """None if the names have no numbers to tell by."""
    # The shared start may hide the order, as in "Q2_1", or be needed for it, as in "1 day".
    verdicts = {numbers_rise(_own_parts(names)), numbers_rise(names)} - {None}
    return any(verdicts) if verdicts else None


def _is_merely_alphabetical(names: Sequence[str]) -> bool:
    if list(names) not in (sorted(names), sorted(names, key=str.casefold)):
        return False
    parts, words = _own_parts(names), _own_words(names)
    if order_of_words(words) == "rising":
        return False
    if rises := has_rising_numbers(names):
        # A name with no number sorts last, wherever it belongs: "1-2", "3+", "None".
        return words[-1] in ("never", "no", "none", "zero")
    if rises is False:
        return True
    letters = "".join(part.split()[-1].casefold() for part in parts if part.strip())
    return letters not in ascii_lowercase


def _disorder(names: Sequence[str]) -> str | None:
    order = order_of_words(_own_words(names))
    if order == "mixed":  # words from best to worst are a usual way to ask, so they pass
        return "are not in the usual order of those words"
    if order is None and has_rising_numbers(names) is False:
        return "have numbers that do not rise"
    return None


def _strangers(names: Sequence[str]) -> list[int]:
    """The places of names that stand for no answer, in words or as codes."""
    parts = _own_parts(names)
    numbers = {found[0]: at for at, found in enumerate(map(numbers_in, parts)) if len(found) == 1}
    if len(numbers) == len(names):
        codes = no_answer_codes(sorted(numbers))
    else:  # bare numbers among words
        bare = [number for number, at in numbers.items() if parts[at] == f"{number:g}"]
        alone = len(bare) == sum(bool(numbers_in(part)) for part in parts) < len(parts) - 1
        codes = bare if alone and all(map(could_be_code, bare)) else []
    return sorted({*no_answer_names(parts), *(numbers[code] for code in codes)})


class _Findings(NamedTuple):
    strangers: list[int]
    identifiers: list[int]
    alphabetical: bool = False
    disorder: str | None = None


@lru_cache(maxsize=64)  # a search asks about the same names in every fit
def _judge(names: tuple[str, ...]) -> _Findings:
    strangers = _strangers(names)
    identifiers = [at for at, name in enumerate(names) if _IDENTIFIER.fullmatch(words_of(name))]
    rest = [name for at, name in enumerate(names) if at not in strangers + identifiers]
    if len(rest) < 2:
        return _Findings(strangers, identifiers)
    return _Findings(strangers, identifiers, _is_merely_alphabetical(rest), _disorder(rest))


def check_names_of_classes(classes: Sequence[Any], name: str, noun: str) -> None:
    """Warn of "columns" or "categories", as `noun` says, that seem not to be classes in order.

    Categories were put in order on purpose, unless that order is alphabetical.
    """
    found = _judge(tuple(map(str, classes)))
    if found.strangers:
        _warn_of_no_answer([classes[at] for at in found.strangers], name, noun)
    if found.identifiers and noun == "columns":
        doubt(
            f"{name} has the columns {listing(classes[at] for at in found.identifiers)}, which "
            "look like item numbers but are read as classes; drop them, or pass classes=[...] to "
            "keep them"
        )
    problem = found.disorder if noun == "columns" else None
    if found.alphabetical and all(isinstance(label, str) for label in classes):
        problem = "are in alphabetical order"
    if problem:
        doubt(
            f"the {noun} of {name} {problem}, {listing(classes)}, and are taken as lowest to "
            "highest; reorder them, or pass classes=[...] to confirm or change that order"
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


def _are_doses(labels: Sequence[float], gaps: list[int]) -> bool:
    """Whether steps widen all the way, or labels beyond five stars double or treble."""
    doses = [label for label in labels if label > 0]
    ratios = {round(b / a, 6) for a, b in pairwise(doses)}
    return (len(set(gaps)) > 2 and gaps == sorted(gaps)) or (
        len(doses) > 2 and doses[-1] > 5 and len(ratios) == 1
    )


def skipped_labels(labels: Sequence[float]) -> list[float]:
    """The steps of a regular scale that lie between sorted numeric labels and are not among them.

    Uneven scales, such as doses, have none.
    """
    hundredths = [round(100 * label) for label in labels]
    gaps = [b - a for a, b in pairwise(hundredths)]
    if not all(gaps) or not gaps or _are_doses(labels, gaps):
        return []
    step, span = gcd(*gaps), sum(gaps)
    if step % 100 == 0 and span <= (1000 if len(labels) == 2 else 600):
        step = 100  # 1, 3 and 5 are more likely stars than steps of 2
    if span // step >= max(_LONGEST_SCALE, 1.5 * len(labels)):
        return []
    missing = sorted(set(range(hundredths[0], hundredths[-1], step)) - set(hundredths))
    return [value / 100 if value % 100 else value // 100 for value in missing]
