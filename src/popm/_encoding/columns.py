"""How one column becomes one float a row: its value, its time, or the number of its level."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._data.messages import doubt, listing, show
from .._typing import Array
from .frame import Text, Times, Values, as_text
from .parse import LIKE_A_DATE, are_gaps, is_day_first, loosely, parse_dates, parse_numbers

# Up to this many levels, a column each is cheap and loses nothing.
FEW_LEVELS = 12
UNSEEN = -1.0

KINDS = ("number", "date", "ordered", "category", "constant", "identifier")
# Text is numbers or dates if this share of its rows are. The rest are slips, such as "<5".
_MOSTLY = 0.9
# How many of the commonest words are tried first, so that a million names are not all parsed.
_GLANCE = 200
# Of two spellings that differ in case, one that is this many times rarer is a slip.
_USUAL = 20
_KEY_NAME = re.compile(
    r"(^|[\W_])(?i:id|uuid)$|[a-z](Id|ID)$|^(?i:id)[\W_]|^Unnamed: 0$|^index$|^$"
)


@dataclass(frozen=True)
class Column:
    """`levels` are a category's words, or an ordered one's from lowest to highest.

    `low` and `high` are the range in training, and stand in for infinities. `fill` is the median.
    Dates count days from 1970, on the clocks of `zone`. `decimal` and `day_first` say how text is
    read. Digits that came as text `may_be_codes`: a word or a far number is then a new level.
    """

    name: str
    kind: str
    levels: Array = field(default_factory=lambda: np.empty(0, dtype=object))
    fill: float = 0.0
    low: float = 0.0
    high: float = 0.0
    zone: str | None = None
    may_be_codes: bool = False
    decimal: str = "."
    day_first: bool | None = None

    def check(self) -> None:
        if self.kind not in KINDS or not self.low <= self.fill <= self.high:
            raise ValueError(f"column {self.name!r} has an unknown kind or a wrong range")
        if self.decimal not in (".", ","):
            raise ValueError(f"the decimal mark of column {self.name!r} must be a point or a comma")
        if self.levels.ndim != 1 or not all(isinstance(level, str) for level in self.levels):
            raise ValueError(f"the levels of column {self.name!r} must be words")

    @property
    def is_used(self) -> bool:
        return self.kind not in ("constant", "identifier")

    def read(self, values: Values, title: str) -> Array:
        """NaN is a gap, except in a category, where a gap is a level like any other."""
        if self.kind in ("category", "ordered"):
            text = _as_text(values)
            places = self._find(text)
            if isinstance(values, np.ndarray) and (places[:-1] == UNSEEN).all():
                self._report_codes(text, title)
            if self.kind == "ordered":
                places[places == UNSEEN] = np.nan
            return places[text.codes]
        if self.kind == "date":
            numbers = _days(values, self.zone, self.day_first)
        else:
            numbers = _numbers(values, self.decimal)
        if self.may_be_codes:
            span = self.high - self.low
            numbers[(numbers < self.low - span) | (numbers > self.high + span)] = np.nan
        else:
            _report_unread(values, numbers, self.kind, title)
        if (infinite := np.isinf(numbers)).any():
            doubt(
                f"{title} is infinite in row {infinite.argmax()}; such values count as the lowest "
                "or highest seen in fit. If they stand for gaps, replace them with NaN"
            )
            numbers[infinite] = numbers[infinite].clip(self.low, self.high)
        return numbers

    def _report_codes(self, numbers: Text, title: str) -> None:
        if numbers.words[0] and np.isnan(parse_numbers(self.levels)).all():
            doubt(
                f"{title} holds numbers, such as {numbers.words[0]}, but in fit it held "
                f"{listing(self.levels, 4)}, so all count as new levels; pass the words"
            )

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def _loose_places(self) -> dict[str, float]:
        places: dict[str, float] = {}
        for place, level in enumerate(map(loosely, self.levels)):
            places[level] = UNSEEN if level in places else place
        return places

    def _find(self, text: Text) -> Array:
        """The place of each of the words that some row has."""
        places = np.array([self._places.get(word, UNSEEN) for word in text.words], dtype=np.float64)
        unseen = (places == UNSEEN) & (np.bincount(text.codes, minlength=len(places)) > 0)
        places[unseen] = [self._loose_places.get(loosely(w), UNSEEN) for w in text.words[unseen]]
        return places


def _as_text(values: Values) -> Text:
    import pandas as pd

    if isinstance(values, Text):
        return values
    return as_text(*pd.factorize(values.stamps if isinstance(values, Times) else values))


def _numbers(values: Values, decimal: str) -> Array:
    if isinstance(values, Text):
        return parse_numbers(values.words, decimal)[values.codes]
    if isinstance(values, Times):
        return np.full(len(values.stamps), np.nan)
    return values.astype(np.float64)


def _days(values: Values, zone: str | None, day_first: bool | None = None) -> Array:
    import pandas as pd

    if isinstance(values, np.ndarray):
        return np.full(len(values), np.nan)
    if isinstance(values, Text):
        stamps, in_utc = (part[values.codes] for part in parse_dates(values.words, day_first))
    else:
        stamps, in_utc = values.stamps, np.array(values.zone is not None)
        zone = zone or values.zone
    if zone and in_utc.any():
        local = pd.DatetimeIndex(stamps, tz="UTC").tz_convert(zone).tz_localize(None)
        stamps = np.where(in_utc, local.to_numpy(), stamps)
    return (stamps - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _report_unread(values: Values, numbers: Array, kind: str, title: str) -> None:
    """Warn of words that could not be read as `kind`, and refuse a column of another type."""
    unread = np.isnan(numbers)
    if not unread.any() or (kind == "number" and isinstance(values, np.ndarray)):
        return
    text = _as_text(values)
    unread &= ~are_gaps(text.words)[text.codes]
    if unread.any():
        row = int(unread.argmax())
        problem = (
            f"{title} is taken as {kind}s, but has {show(text.words[text.codes[row]])} in row {row}"
        )
        if isinstance(values, Text):
            doubt(f"{problem}; such values count as gaps, {unread.sum():,} in all")
        else:
            raise TypeError(f"{problem}; give it the type that it had in fit")


def learn_column(values: Values, name: str, title: str, used: Array) -> tuple[Column, Array]:
    """The rule for a column, judged on the `used` rows, and what it reads there and elsewhere."""
    column = _rule(values, name, title, used)
    if not column.is_used:
        return column, np.zeros(len(used))
    coded = column.read(values, title)
    seen = coded[used]
    if (seen == seen[0]).all() or np.isnan(seen).all():
        return Column(name, "constant"), np.zeros(len(used))
    return column, coded


def _rule(values: Values, name: str, title: str, used: Array) -> Column:
    is_key = bool(_KEY_NAME.search(name))
    if isinstance(values, Times):
        return _ranged(name, "date", _days(values, values.zone)[used], zone=values.zone)
    if isinstance(values, np.ndarray):
        if is_key and are_whole(values):
            return _category(_as_text(values), name, used)
        return _ranged(name, "number", values[used].astype(np.float64))
    if values.declared == "ordered":
        levels = np.array([*dict.fromkeys(filter(None, values.words))], dtype=object)
        ranks = Column(name, "ordered", levels).read(values, title)
        return _ranged(name, "ordered", ranks[used], levels=levels)
    if values.declared == "text" and not is_key and (parsed := _parsed(values, name, title, used)):
        return parsed
    return _category(values, name, used)


def are_whole(numbers: Array) -> bool:
    return not (numbers > np.floor(numbers)).any() if numbers.dtype.kind == "f" else True


def _ranged(name: str, kind: str, numbers: Array, **more: object) -> Column:
    finite = numbers[np.isfinite(numbers)]
    if not len(finite):
        return Column(name, "constant")
    # The median is one of the values, as a mean of two huge ones could overflow.
    low, fill, high = np.quantile(finite, [0, 0.5, 1], method="lower").tolist()
    return Column(name, kind, fill=fill, low=low, high=high, **more)  # type: ignore[arg-type]


def _category(text: Text, name: str, used: Array) -> Column:
    counts = np.bincount(text.codes[used], minlength=len(text.words))
    if FEW_LEVELS < used.sum() == len({*text.words[counts > 0]} - {""}):
        return Column(name, "identifier")
    words, counts = text.words[counts > 0], counts[counts > 0]
    # A slip of case is no level of its own: it is read as the usual spelling.
    usual: Counter[str] = Counter()
    for word, count in zip(words[counts >= _USUAL], counts[counts >= _USUAL], strict=True):
        usual[word.casefold()] = max(usual[word.casefold()], count)
    levels = {w for w, n in zip(words, counts, strict=True) if _USUAL * n > usual[w.casefold()]}
    return Column(name, "category", np.array(sorted(levels), dtype=object))


def _parsed(text: Text, name: str, title: str, used: Array) -> Column | None:
    """The rule for text that is numbers or dates."""
    counts = np.bincount(text.codes[used], minlength=len(text.words))
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(counts))
    glance = shuffled[np.argsort(-counts[shuffled], kind="stable")[:_GLANCE]]
    glance = glance[~are_gaps(text.words[glance])]
    words, counts = text.words[glance], counts[glance]
    if not len(words):
        return None
    # Among few levels, "3+" beside "1" and "2" is a level and not a slip.
    is_few = len(words) <= FEW_LEVELS

    def mostly(holds: Array) -> bool:
        return bool(holds.all() if is_few else np.average(holds, weights=counts) >= _MOSTLY)

    # Among few levels, "1,2" is more likely two answers than one number.
    marks = ["."] if is_few else [".", ","]
    if any(mostly(~np.isnan(parse_numbers(words, mark))) for mark in marks):
        # A leading zero marks a code, as do more digits than a float keeps.
        if any(re.fullmatch(r"0\d+|\d{17,}", word) for word in words):
            return None
        readings = {mark: _numbers(text, mark)[used] for mark in marks}
        decimal = min(marks, key=lambda mark: np.isnan(readings[mark]).sum())
        numbers = readings[decimal]
        codes = _may_be_codes(text.words, numbers)
        return _ranged(name, "number", numbers, decimal=decimal, may_be_codes=codes)
    day_first = is_day_first(text.words)
    if mostly(~np.isnat(parse_dates(words, day_first)[0])):
        return _ranged(name, "date", _days(text, None, day_first)[used], day_first=day_first)
    if not is_few and mostly(np.array([bool(LIKE_A_DATE.fullmatch(word)) for word in words])):
        doubt(
            f"{title} looks like dates, such as {show(words[0])}, but their day, month or century "
            "is unclear, so it is taken as categories; convert it first, with "
            "pandas.to_datetime(..., format=)"
        )
    return None


def _may_be_codes(words: Array, numbers: Array) -> bool:
    """Codes are digits alone, and either of one width or handed out in sequence."""
    words = words[~are_gaps(words)]
    if not all(word.isdecimal() for word in words):
        return False
    return len({*map(len, words)}) == 1 or bool(2 * len(words) > np.nanmax(numbers))
