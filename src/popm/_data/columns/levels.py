"""Which spellings are one level. Spacing and Unicode form are settled before, by `spelling`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal

from .numbers import TRUTHS

# Among numbers or dates, these words are gaps. Among other words they are levels.
_GAP = re.compile(r"[-.?\u2013\u2014]{0,3}|#?n/?a|<na>|nan|nat|none|null", re.I)
_NUMERAL = re.compile(r"[-+]?\d+\.?\d*")
# Of two spellings that differ in case, one that is this many times rarer is a slip.
_USUAL = 20


def is_gap(word: str) -> bool:
    return bool(_GAP.fullmatch(word))


def folded(word: str) -> str:
    """Without its case and a final full stop."""
    return word.casefold().removesuffix(".") or word


def loosely(word: str) -> str:
    """What is left of a level when it has passed through another type."""
    word = word.casefold()
    if word in TRUTHS:
        return f"{TRUTHS[word]:g}"
    if _NUMERAL.fullmatch(word):
        digits = f"{Decimal(word):f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if word[10:11] == "t" and word[:4].isdecimal():  # ISO 8601's two ways to write a time
        word = f"{word[:10]} {word[11:]}"
    return "" if is_gap(word) else word.removesuffix(".000").removesuffix(" 00:00:00")


def _is_irregular(word: str) -> bool:
    return word not in (word.lower(), word.upper(), word.title(), word.capitalize())


def merge_cases(counts: Mapping[str, int]) -> tuple[list[str], list[str]]:
    """The sorted levels, each in its commonest case; and spellings that may or may not be one.

    Case is a slip in words and keys, such as Male and r17. It may be meant in one or two letters,
    as in the genotypes AA and Aa, and it is meant in codes that mix it freely.
    """
    if len({*map(folded, counts)}) == len(counts):
        return sorted(counts), []
    spellings = defaultdict(list)
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        spellings[folded(word)].append(word)
    several = [each for each in spellings.values() if len(each) > 1]
    if any(sum(map(_is_irregular, each)) > 1 for each in several):
        return sorted(counts), []
    unclear = [each for each in several if counts[each[0]] < _USUAL * counts[each[1]]]
    if any(len(each[0]) > 2 or not each[0].isalpha() for each in unclear):
        unclear = []
    levels = {each[0] for each in spellings.values()}.union(*unclear)
    return sorted(levels), unclear[0] if unclear else []
