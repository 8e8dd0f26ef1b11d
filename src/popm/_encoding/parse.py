"""Numbers and dates that are kept as text."""

import re
from contextlib import suppress
from decimal import Decimal

import numpy as np

from .._typing import Array

# Among numbers or dates, these words are gaps. Among other words they are levels.
_GAPS = {"", "-", "--", ".", "?", "na", "n/a", "#n/a", "nan", "nat", "<na>", "none", "null"}
_TRUTHS = {"false": "0", "true": "1"}
_NUMERAL = re.compile(r"[-+]?\d+\.?\d*")
_CLOCK = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
# "-$1,234.50", "45%" and the like, by their decimal mark.
_AMOUNTS = {
    mark: re.compile(
        rf"([-+]?)[$€£¥]? ?([-+]?)(\d+|[1-9]\d{{0,2}}(?:[{other} '\xa0]\d{{3}})+)"
        rf"(?:[{mark}](\d+))?\s?[%€]?"
    )
    for mark, other in (".,", ",.")
}
_YEAR_FIRST = re.compile(r"\d{4}[-/]\d\d?([-/]\d\d?([T ].*)?)?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d{4}( .*)?")
_NAMED_MONTH = re.compile(r"(\d\d?[- ][A-Za-z]{3,9}[- ]|[A-Za-z]{3,9} \d\d?, )\d{4}( .*)?")
# Dates of any kind, with those whose century or order of day and month would be a guess.
LIKE_A_DATE = re.compile(r"\d\d?([-/. ])(\d\d?|[A-Za-z]{3,9})\1(\d\d|\d{4})( .*)?")


def are_gaps(words: Array) -> Array:
    return np.array([word.lower() in _GAPS for word in words], dtype=bool)


def _number(word: str, decimal: str) -> float:
    if decimal == "." and "_" not in word:  # Python reads 40_57 as 4057
        with suppress(ValueError):
            return float(_TRUTHS.get(word.lower(), word))
    if amount := _AMOUNTS[decimal].fullmatch(word):
        before, after, whole, fraction = amount.groups("")
        return float((before or after) + re.sub(r"\D", "", whole) + "." + fraction)
    if clock := _CLOCK.fullmatch(word):
        hours, minutes, seconds = map(float, clock.groups("0"))
        return hours + minutes / 60 + seconds / 3600
    return np.nan


def parse_numbers(words: Array, decimal: str = ".") -> Array:
    """NaN for a word that is no number. A time of day is its hours."""
    return np.array([_number(word, decimal) for word in words], dtype=np.float64)


def is_day_first(words: Array) -> bool | None:
    """Whether dates such as 03/04/2020 start with the day. None unless the others settle it."""
    dates = [date for date in map(_YEAR_LAST.fullmatch, words) if date]
    first, second = (any(int(date[part]) > 12 for date in dates) for part in (1, 2))
    return None if first == second else first


def parse_dates(words: Array, day_first: bool | None = None) -> tuple[Array, Array]:
    """The dates, with NaT for other words; and which had an offset, and are now in UTC."""
    import pandas as pd

    def read(pattern: re.Pattern[str], form: str) -> Array:
        dates = [word if pattern.fullmatch(word) else "" for word in words]
        swap = bool(day_first) and form == "mixed"
        stamps = pd.to_datetime(dates, format=form, dayfirst=swap, utc=True, errors="coerce")
        return stamps.tz_localize(None).to_numpy("datetime64[us]")

    stamps = read(_YEAR_FIRST, "ISO8601")
    for pattern in [_NAMED_MONTH] + [_YEAR_LAST] * (day_first is not None):
        stamps = np.where(np.isnat(stamps), read(pattern, "mixed"), stamps)
    has_offset = pd.Series(words, dtype=object).str.contains(r":\d\d.*[-+Z]").to_numpy(bool)
    return stamps, has_offset


def loosely(word: str) -> str:
    """What is left of a level when it has passed through another type or a careless hand."""
    word = _TRUTHS.get(word.casefold(), word.casefold())
    if _NUMERAL.fullmatch(word):
        digits = f"{Decimal(word):f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "" if word in _GAPS else word.removesuffix(" 00:00:00")
