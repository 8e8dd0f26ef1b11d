"""A column of any library as numbers, times or text. No text is interpreted here."""

from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from numbers import Real
from types import NoneType
from typing import Any

import numpy as np

from ..._typing import Array
from ..frames import as_pandas, is_plain
from ..labels import tidy

# What pandas infers for objects that are all numbers.
_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
# Above this, floats merge neighbouring whole numbers.
EXACT_INTEGERS = 2**53
# Up to this many rows, Python numbers words faster than pandas does.
_FEW_ROWS = 200


@dataclass(frozen=True)
class Numbers:
    """Integers, booleans, or floats with NaN for a gap. Durations are in seconds."""

    array: Array
    kind: str = "number"  # or "boolean" or "duration"


@dataclass(frozen=True)
class Times:
    """Instants, in UTC if they have a time zone."""

    stamps: Array
    zone: tzinfo | None = None


@dataclass(frozen=True)
class Text:
    """Row i holds ``labels[codes[i]]``. The last label is "", for the gaps, whose code is -1."""

    codes: Array
    labels: list[Any]
    declared: str = "text"  # or "category" or "ordered", if the column's type says so

    @cached_property
    def words(self) -> list[str]:
        return [*map(spelling, self.labels)]

    def counts(self, used: Array | None = None) -> Array:
        """How many rows have each label."""
        codes = self.codes if used is None else self.codes[used]
        counts = np.bincount(codes + 1, minlength=len(self.labels))
        return np.concatenate([counts[1:], counts[:1]])


Values = Numbers | Times | Text


def spelling(value: Any) -> str:
    """A value as a word, the same whatever type or library it came in."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return tidy(value)
    if isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0:
        return str(int(value))  # type: ignore[call-overload]
    return str(value)


def as_text(values: Values) -> Text:
    if isinstance(values, Text):
        return values
    return _factorized(as_pandas(values.stamps if isinstance(values, Times) else values.array))


def read_values(column: Any, title: str) -> Values:
    """`column` is a list, an array, or a series of pandas, polars or Arrow."""
    if is_plain(getattr(column, "dtype", None)):
        array = np.asarray(getattr(column, "values", column))
        return Numbers(array, "boolean" if array.dtype == bool else "number")
    plain = _from_list(column) if isinstance(column, list) else None
    return plain or _from_pandas(as_pandas(column), title)


def _from_list(cells: list[Any]) -> Values | None:
    """Plain words and floats, without the cost of a Series, which would dominate one record's."""
    types = set(map(type, cells))
    if types <= {float, NoneType}:
        return Numbers(np.array(cells, dtype=np.float64))
    if types == {bool}:
        return Numbers(np.array(cells), "boolean")
    if types == {int} and max(map(abs, cells)) < EXACT_INTEGERS:
        return Numbers(np.array(cells))
    return _from_words(cells) if types <= {str, NoneType} else None


def _from_words(cells: list[str | None]) -> Text:
    labels = [cell for cell in dict.fromkeys(cells) if cell is not None]
    places = dict(zip([None, *labels], range(-1, len(labels)), strict=True))
    return Text(np.fromiter(map(places.get, cells), np.intp, len(cells)), [*labels, ""])


def _from_pandas(series: Any, title: str) -> Values:
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        declared, array = "ordered" if series.dtype.ordered else "category", series.array
        return Text(array.codes.astype(np.intp), [*array.categories.tolist(), ""], declared)
    if isinstance(series.dtype, pd.StringDtype):
        if len(series) > _FEW_ROWS:
            return _factorized(series)
        return _from_words(series.array.to_numpy(object, na_value=None).tolist())
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    kind = pd.api.types.infer_dtype(series)
    if kind == "complex":
        raise ValueError(f"Complex data not supported: {title} is complex; pass real numbers")
    if series.dtype.kind == "m" or kind == "timedelta":
        seconds = pd.to_timedelta(series).dt.total_seconds()
        return Numbers(seconds.to_numpy(float, na_value=np.nan), "duration")
    if series.dtype.kind == "M":
        zone = getattr(series.dt, "tz", None) if kind != "date" else None
        stamps = series.dt.tz_convert("UTC").dt.tz_localize(None) if zone else series
        return Times(stamps.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us")), zone)
    if kind in _NUMERIC and (numbers := _numbers(series, kind)):
        return numbers
    try:
        return _factorized(series)
    except (TypeError, NotImplementedError):
        raise TypeError(
            f"{title} holds lists or other collections, but each argument must be a string or a "
            "number, or a date; spread it over several columns, or drop it"
        ) from None


def _numbers(series: Any, kind: str) -> Numbers | None:
    """None for whole numbers that floats would merge."""
    held, gaps = "boolean" if kind == "boolean" else "number", series.hasnans
    if kind in ("integer", "boolean") and not gaps:
        whole = np.array(series.tolist()) if series.dtype == object else series.to_numpy()
        if whole.dtype.kind in "biu":
            return Numbers(whole, held)
    if gaps and series.dtype == object:
        series = series.where(series.notna(), np.nan)
    floats = series.to_numpy(float, na_value=np.nan)
    if kind == "integer" and (abs(floats) >= EXACT_INTEGERS).any():
        return None
    return Numbers(floats, held)


def _factorized(series: Any) -> Text:
    codes, distinct = series.array.factorize()
    return Text(codes, [*distinct.tolist(), ""])
