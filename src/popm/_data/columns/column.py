"""What a column holds, settled once at the fit as plain data, and new rows held to it."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import timezone, tzinfo
from functools import cached_property
from math import isnan

import numpy as np

from ..._typing import Array
from ..frames import as_pandas
from ..messages import listing, show
from ..tables import Caching
from .dates import ORDERS, are_dates, find_order, parse_date, parse_dates, zone_name
from .levels import folded, is_gap, loosely, merge_cases
from .numbers import BARE, FEW, HOURS, LONGEST, MINUTES, TRUTHS, find_reading, parse_number
from .values import Numbers, Text, Times, Values, as_text, spelling

KINDS = ("number", "boolean", "duration", "date", "ordered", "category")
UNSEEN = -1.0
# So many words, if they recur, are still few.
_SEVERAL = 12
# How many words are tried first, so that a million names are not all parsed.
_GLANCE = 100
# A duration as Python, pandas and ISO 8601 write it.
_DURATION = re.compile(r"-?\d+ days?,? \+?\d+:\d\d:[\d.]+|P(\d+D)?T[\d.HMS]+")
_DIGIT = re.compile(r"\d")
_CONVERSIONS = {"date": "pandas.to_datetime(..., format=)", "duration": "pandas.to_timedelta"}
_CONVERSIONS |= dict.fromkeys(("number", "boolean"), "pandas.to_numeric(..., errors='coerce')")
_CAST = "fit with the column cast by .astype('category'), or with C() around it in a formula"
_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64(0, "us")


@dataclass(frozen=True)
class Column(Caching):
    """`levels` are a category's words, or an ordered one's from lowest to highest.

    Text is read as numbers in one `unit` and with one `decimal` mark, or with none as Python reads
    them; and as dates in one `order` of day, month and year. Times are on the clocks of `zone`.
    Digits that came as text `may_be_codes`, and a word among them is then a new code, not a slip.
    """

    name: str
    kind: str
    levels: Array = field(default_factory=lambda: np.empty(0, dtype=object))
    unit: str | None = BARE
    decimal: str | None = None
    order: str | None = None
    zone: str | None = None
    may_be_codes: bool = False

    def check(self) -> None:
        if self.kind not in KINDS or self.decimal not in (None, ".", ","):
            raise ValueError(f"column {self.name!r} has an unknown kind or decimal mark")
        if self.order not in (None, *ORDERS):
            raise ValueError(f"the dates of column {self.name!r} have an unknown order")
        if self.levels.ndim != 1 or not all(isinstance(level, str) for level in self.levels):
            raise ValueError(f"the levels of column {self.name!r} must be words")

    @property
    def has_levels(self) -> bool:
        return self.kind in ("category", "ordered")

    @property
    def is_plain(self) -> bool:
        """Whether a number is read as it is."""
        is_number = self.kind in ("number", "boolean") and not self.may_be_codes
        return is_number and self.unit in (BARE, None)

    def read(self, values: Values, title: str) -> Array:
        """A float a row: the number, the days since 1970, or the level's place.

        NaN is a gap, or a level that an ordered category lacks. A category's gap is a level.
        """
        if self.has_levels:
            text = as_text(values)
            places = self.places(text, title)
            if self.kind == "ordered":
                places[places == UNSEEN] = np.nan
            return places[text.codes]
        if self.kind == "date":
            return (self.stamps(values, title, self.zone) - _EPOCH) / _DAY
        if isinstance(values, Times):
            values = self._only_gaps(values, title)
        if isinstance(values, Numbers):
            is_hours = values.kind == "duration" and self.unit in (HOURS, MINUTES)
            if values.kind == "duration" != self.kind and self.unit is not None and not is_hours:
                self._only_gaps(values, title)
            return values.array / 3600 if is_hours else values.array.astype(np.float64)
        numbers = np.array([*map(self._number, values.words)])
        if not self.may_be_codes:
            self._refuse_words(values, np.isnan(numbers), title)
        return numbers[values.codes]

    def _number(self, word: str) -> float:
        if self.kind != "duration" or not word:
            return parse_number(word, self.unit, self.decimal)
        if not _DURATION.fullmatch(word):
            seconds = 3600 * parse_number(word, HOURS, ".")
            return parse_number(word, BARE, ".") if isnan(seconds) else seconds
        import pandas as pd

        return float(pd.to_timedelta(word, errors="coerce").total_seconds())

    def stamps(self, values: Values, title: str, zone: str | tzinfo | None) -> Array:
        """The times as the clocks of `zone` show them."""
        if isinstance(values, Numbers):
            values = self._only_gaps(values, title)
        if isinstance(values, Times):
            stamps, in_utc = values.stamps, np.array(values.zone is not None)
        else:
            stamps, in_utc = parse_dates(values.words, self.order)
            self._refuse_words(values, np.isnat(stamps), title)
            stamps, in_utc = stamps[values.codes], in_utc[values.codes]
        if not in_utc.any():
            return stamps
        if zone is None:
            raise ValueError(
                f"{title} has a time zone or an offset, but had none in the fit; convert it to the "
                "zone that the fit's times were in, then drop the zone with .dt.tz_localize(None)"
            )
        local = as_pandas(stamps).dt.tz_localize("UTC").dt.tz_convert(zone).dt.tz_localize(None)
        return np.where(in_utc, local, stamps)

    def _only_gaps(self, values: Values, title: str) -> Text:
        """Refuse values of another type. A column of gaps alone has no type."""
        text = as_text(values)
        self._refuse_words(text, np.ones(len(text.labels), dtype=bool), title, TypeError)
        return text

    def _refuse_words(
        self, text: Text, unread: Array, title: str, error: type[Exception] = ValueError
    ) -> None:
        unread[unread] = [not is_gap(text.words[at]) for at in np.flatnonzero(unread)]
        if unread.any() and (rows := unread[text.codes]).any():
            row = int(rows.argmax())
            form = "" if self.unit in (BARE, None) else f" of the form {self.unit!r}"
            form += " with a decimal comma" if self.decimal == "," else ""
            form += f" in the order {self.order}" if self.order else ""
            raise error(
                f"{title} is taken as {self.kind}s{form}, but has "
                f"{show(text.words[text.codes[row]][:80])} in row {row}; correct such cells, or "
                f"make them gaps with {_CONVERSIONS[self.kind]}. If they are labels, {_CAST}"
            )

    @cached_property
    def _exact(self) -> dict[object, float]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def _alike(self) -> list[dict[str, float]]:
        """The places by each loose form of the levels. A form that two share finds neither."""
        tables: list[dict[str, float]] = [{}, {}]
        for table, form in zip(tables, (folded, loosely), strict=True):
            for place, level in enumerate(map(form, self.levels)):
                table[level] = UNSEEN if level in table else place
        return tables

    @cached_property
    def _has_gap_word(self) -> bool:
        return any(len(level) < 5 and is_gap(level) for level in self.levels)

    def _find(self, label: object) -> float:
        word = spelling(label)
        if word in self._exact:
            return self._exact[word]
        if not word and not self._has_gap_word:
            return UNSEEN
        (close, loose), key = self._alike, folded(word)
        return close[key] if key in close else loose.get(loosely(word), UNSEEN)

    def places(self, text: Text, title: str) -> Array:
        """The place among the levels of each of the labels."""
        exact = self._exact
        places = [exact[label] if label in exact else self._find(label) for label in text.labels]
        first = text.labels[0]
        if not isinstance(first, str | bytes) and max(places[:-1]) == UNSEEN:
            words = [level for level in self.levels[:_GLANCE] if not is_gap(level)]
            if not any(re.fullmatch(r"[-+\d.: ]+", loosely(word)) for word in words):
                raise TypeError(
                    f"{title} holds values such as {show(first)}, but in the fit it held "
                    f"{listing(words, 4)}; give it the same type"
                )
        return np.array(places, dtype=np.float64)


def settle(
    values: Values, name: str, title: str, used: Array | None = None, labels: bool = False
) -> Column:
    """What a column holds. Its levels are those of the `used` rows. `labels` are never parsed."""
    if isinstance(values, Numbers):
        return Column(name, values.kind)
    if isinstance(values, Times):
        return Column(name, "date", zone=zone_name(values.zone))
    if values.declared != "text" and not labels:
        _refuse_labelled_numbers(values, title)
    counts: Counter[str] = Counter()
    for word, count in zip(values.words, values.counts(used).tolist(), strict=True):
        if count or (values.declared == "ordered" and word):
            counts[word] += count
    if values.declared == "ordered":
        return Column(name, "ordered", np.array([*filter(None, counts)], dtype=object))
    if values.declared == "text" and not labels and (parsed := _parsed(counts, name, title)):
        return parsed
    levels, unclear = merge_cases(counts)
    if unclear and values.declared == "text":
        raise ValueError(
            f"{title} has {listing(unclear)}, which differ in case alone; give them one spelling "
            f"with .str.lower(). If they are different levels, {_CAST}"
        )
    return Column(name, "category", np.array(levels, dtype=object))


def _refuse_labelled_numbers(text: Text, title: str) -> None:
    """Stata's and SPSS's files make a category of a measurement if one value has a label."""
    words = [label for label in text.labels if isinstance(label, str) and label]
    numbers = sum(isinstance(label, int | float | np.number) for label in text.labels)
    if words and numbers > max(_SEVERAL, len(words)):
        raise ValueError(
            f"{title} holds {numbers} numbers beside {listing(words, 3)}; replace the words, and "
            "convert it with pandas.to_numeric. If all are labels, cast the column with "
            ".astype('string').astype('category')"
        )


def _parsed(counts: Counter[str], name: str, title: str) -> Column | None:
    """The rule for text that is numbers or dates. `Column.read` refuses the odd word among them."""
    words = sorted(word for word in counts if not is_gap(word))
    glance, recur = words[:: len(words) // _GLANCE + 1], counts.total() >= 2 * len(words)
    is_few = len(words) <= (_SEVERAL if recur else FEW)
    if not words:
        return None
    if all(word.lower() in TRUTHS for word in words):
        return Column(name, "boolean")
    if not any(_DIGIT.search(word, 0, LONGEST) for word in glance):
        return None
    if 2 * sum(bool(_DURATION.fullmatch(word)) for word in glance) > len(glance):
        return Column(name, "duration")
    if are_dates(glance):
        order, doubt = find_order(words)
        _refuse_doubt(title, "date", doubt)
        dates = [date for word in words if (date := parse_date(word, order))]
        # Of a zone's offsets, the lowest is its standard time.
        offsets = [offset for date in dates if (offset := date.utcoffset()) is not None]
        zone = str(timezone(min(offsets))) if offsets else None
        are_labels = is_few and len(dates) < len(words)
        return None if are_labels else Column(name, "date", order=order, zone=zone)
    if not (reading := find_reading(words, glance)):
        return None
    unit, decimal, doubt = reading
    if is_few and any(isnan(parse_number(word, unit, decimal)) for word in words):
        return None
    # A few doses, such as "10 mg" and "20 mg", name the arms of a trial.
    if len(words) <= FEW and recur and unit not in (HOURS, MINUTES) and unit != unit.upper():
        return None
    _refuse_doubt(title, "number", doubt)
    return Column(name, "number", unit=unit, decimal=decimal, may_be_codes=_may_be_codes(words))


def _refuse_doubt(title: str, kind: str, doubt: str | None) -> None:
    if doubt:
        raise ValueError(
            f"{title} holds {kind}s as text, but {doubt}; convert it, as with "
            f"{_CONVERSIONS[kind]}. If they are labels, {_CAST}"
        )


def _may_be_codes(words: list[str]) -> bool:
    """Codes are three digits or more, and either of one width or handed out in sequence."""
    if not all(word.isdecimal() for word in words) or max(map(len, words)) < 3:
        return False
    return len({*map(len, words)}) == 1 or 2 * len(words) > max(200, *map(int, words))
