"""Dates that are kept as text, and the clocks of a time zone.

A date is its numbers and its month's name, whatever stands between them. Where those leave the
order of day, month and year open, one order holds for the whole column.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache

import numpy as np

from ..._typing import Array
from .numbers import LONGEST

ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_TIME = re.compile(
    r"t?(?<!\d)(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])\.?m\b\.?)?"
    r"(?: ?([a-z]{1,5})\b)?(?: ?([-+])([01]?\d):?([0-5]\d)?\b)?"
)
_PIECES = re.compile(r"\d+|[^\W\d_]+")
_QUARTER = re.compile(r"(\d{4})\W?q([1-4])|q([1-4])\W?(\d{4})")
_FOREIGN = re.compile(r"\d\d?\W{1,2}[^\W\d_]{3,10}\W{1,2}\d{4}")
# A year of two digits is of this century up to here. Above it, the century would be a guess.
_LATEST = 40
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_NOT_A_TIME = np.iinfo(np.int64).min


def _cut(word: str) -> tuple[str, re.Match[str] | None]:
    """A word without its time of day, and that time."""
    word = word.lower() if len(word) <= LONGEST else ""
    time = _TIME.search(word)
    return (word[: time.start()] + " " + word[time.end() :] if time else word).strip(), time


def _place(piece: str, names: str) -> int:
    return next((at for at, name in enumerate(names.split(), 1) if name.startswith(piece)), 0)


def _fields(text: str) -> tuple[list[str], int] | None:
    """The numbers, and the month if it is named. Short words, such as "of" or "th", are skipped."""
    if quarter := _QUARTER.fullmatch(text):
        return [quarter[1] or quarter[4]], 3 * int(quarter[2] or quarter[3]) - 2
    numbers, month = [], 0
    for at, piece in enumerate(_PIECES.findall(text)):
        if piece.isdecimal():
            numbers.append(piece)
        elif len(piece) > 2 and not month and (month := _place(piece, _MONTHS)):
            continue
        elif not (_place(piece, _WEEKDAYS) if len(piece) > 2 else at):
            return None
    # Numbers alone must lead, and a month with its year must be no decimal and no range.
    is_month = len(numbers) == 2 and re.fullmatch(r"\d{4}[-/]\d\d|\d\d?[-/]\d{4}", text)
    return (numbers, month) if month or is_month or len(numbers) == 3 else None


@lru_cache(2**16)
def _day(text: str, order: str | None, latest: int = _LATEST) -> datetime | None:
    if not (fields := _fields(text)) or not fields[0]:
        return None
    numbers, month = fields
    if len(numbers[0]) == 4:
        order = "ymd"
    elif month or len(numbers) == 2:
        order = "dmy" if len(numbers[-1]) == 4 or order == "mdy" else order
    letters = (order or "").replace("m", "") if month else order or ""
    if len(numbers) < len(letters) and max(map(len, numbers)) == 4:
        letters = letters.replace("d", "")
    if len(numbers) != len(letters):
        return None
    parts = dict(zip(letters, numbers, strict=True))
    year = int(parts["y"])
    if len(parts["y"]) == 2 and year <= latest:
        year += 2000
    with suppress(ValueError, OverflowError):
        day = datetime(year, int(parts.get("m", month)), int(parts.get("d", 1)))
        return day if 1000 <= year < 3000 else None
    return None


def parse_date(word: str, order: str | None) -> datetime | None:
    """A zone's abbreviation is skipped, as it names no one offset: the time stays on its clock."""
    if word[4:5] == "-" == word[7:8]:
        with suppress(ValueError):
            return datetime.fromisoformat(word)
    text, time = _cut(word)
    if not (day := _day(text, order)) or not time:
        return day
    hour, minute, second, half, name, sign, ahead, more = time.groups("")
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    stamp = day + timedelta(hours=hours, minutes=int(minute), seconds=float(second or 0))
    if sign or name in ("z", "utc", "gmt"):
        offset = timedelta(hours=int(ahead or 0), minutes=int(more or 0))
        return stamp.replace(tzinfo=timezone(-offset if sign == "-" else offset))
    return stamp


def parse_dates(words: list[str], order: str | None) -> tuple[Array, Array]:
    """The dates, with NaT for other words; and which had an offset, and are now in UTC."""
    stamps, in_utc = [], []
    for word in words:
        stamp = parse_date(word, order)
        offset = stamp.utcoffset() if stamp else None
        if stamp is None:
            stamps.append(_NOT_A_TIME)
        elif offset is None:
            stamps.append((stamp - _EPOCH) // _MICROSECOND)
        else:
            stamps.append((stamp.replace(tzinfo=None) - _EPOCH - offset) // _MICROSECOND)
        in_utc.append(offset is not None)
    return np.array(stamps, dtype=np.int64).view("datetime64[us]"), np.array(in_utc, dtype=bool)


def _is_like_a_date(word: str) -> bool:
    text = _cut(word)[0]
    dates = (_day(text, order, 99) for order in ORDERS)
    return bool(parse_date(word, None) or any(dates) or _FOREIGN.fullmatch(text))


def are_dates(words: list[str]) -> bool:
    """Whether most are, and they are not seasons such as 2009-10."""
    pairs = [re.fullmatch(r"(\d{4})[-/](\d\d)", word) for word in words]
    are_seasons = all(pair and (int(pair[1]) + 1 - int(pair[2])) % 100 == 0 for pair in pairs)
    return not are_seasons and 2 * sum(map(_is_like_a_date, words)) > len(words)


def find_order(words: list[str]) -> tuple[str | None, str | None]:
    """The order that reads most `words`, and a doubt if another reads as many differently."""
    texts = sorted({_cut(word)[0] for word in words if not parse_date(word, None)})
    readings = {order: [_day(text, order, 99) for text in texts] for order in ORDERS}
    counts = {order: sum(map(bool, days)) for order, days in readings.items()}
    best = [order for order in ORDERS if counts[order] == max(counts.values()) > 0]
    if len(best) > 1 and "ymd" in best:  # a table spans far fewer years than a month has days
        years = {order: len({day.year for day in readings[order] if day}) for order in best}
        best = [order for order in best if years[order] < 2 * min(years.values())]
    for at, text in enumerate(texts):
        if len({readings[order][at] for order in best}) > 1:
            return None, f"the order of day, month and year in {text!r} is unclear"
    return best[0] if best else None, None


def zone_name(zone: tzinfo | None) -> str | None:
    """A name by which pandas finds the zone again. dateutil's zones have none."""
    if zone is None or "dateutil" in type(zone).__module__:
        return "UTC" if zone else None
    offset = zone.utcoffset(None)
    return str(zone) if offset is None else str(timezone(offset))
