"""Numbers and dates that are kept as text."""

import re
from contextlib import suppress
from decimal import Decimal

import numpy as np

from ..._typing import Array

# Among numbers or dates, these words are gaps. Among other words they are levels.
_GAPS = {"", "-", "--", ".", "?", "na", "n/a", "#n/a", "nan", "nat", "<na>", "none", "null"}
_TRUTHS = {"false": "0", "true": "1"}
_ISO_DATE = re.compile(r"\d{4}[-/]\d\d?([-/]\d\d?([T ].*)?)?")
_NUMERAL = re.compile(r"[-+]?\d+\.?\d*")

# What cannot be read without knowing the writer's conventions, and the call that is told them.
FORMATS = {
    "numbers": (
        re.compile(r"[-+]?[$€£¥]? ?[-+]?(\d+|\d{1,3}([,. '\xa0]\d{3})+)([.,]\d+)? ?[%€]?"),
        "pandas.read_csv(..., thousands=, decimal=) or pandas.to_numeric",
    ),
    "dates": (
        re.compile(r"(\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]|[A-Za-z]{3,9} \d\d?, )\d{2,4}( .*)?"),
        "pandas.to_datetime(..., format=)",
    ),
}


def are_gaps(words: Array) -> Array:
    return np.array([word.lower() in _GAPS for word in words], dtype=bool)


def _number(word: str) -> float:
    if "_" not in word:  # Python reads 40_57 as 4057
        with suppress(ValueError):
            return float(_TRUTHS.get(word.lower(), word))
    return np.nan


def parse_numbers(words: Array) -> Array:
    """NaN for a word that is no number."""
    return np.array([_number(word) for word in words], dtype=np.float64)


def parse_dates(words: Array) -> tuple[Array, Array]:
    """Year-first dates, with NaT for other words; and which had an offset, and are now in UTC."""
    import pandas as pd

    dates = pd.Series([word if _ISO_DATE.fullmatch(word) else "" for word in words], dtype=object)
    stamps = pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce")
    has_offset = dates.str.contains(r":\d\d.*[-+Z]").to_numpy(bool)
    return stamps.dt.tz_localize(None).to_numpy("datetime64[us]"), has_offset


def loosely(word: str) -> str:
    """What is left of a level when it has passed through another type or a careless hand."""
    word = _TRUTHS.get(word.casefold(), word.casefold())
    if _NUMERAL.fullmatch(word):
        digits = f"{Decimal(word):f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "" if word in _GAPS else word.removesuffix(" 00:00:00")
