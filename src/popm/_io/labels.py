"""Single values, such as class names, with their types kept; and arrays of them."""

import math
import re
import sys
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from fractions import Fraction
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .._data.tables import is_from
from .._typing import Array
from .container import DTYPES, MOST_AXES
from .nodes import LARGEST_INTEGER, Node, Unsavable

MOST_NESTING = 8
_TIME_DTYPE = re.compile(r"(datetime|timedelta)64\[(Y|M|W|D|h|m|s|ms|us|ns)\]")
_ZONE = re.compile(r"[\w+-]+(/[\w+-]+){0,2}", re.ASCII)


def write_array(array: Array, depth: int = 0) -> Any:
    dtype = array.dtype
    if dtype.kind == "O" and array.ndim == 1:
        return {"objects": [write_label(item, depth + 1) for item in array]}
    if array.ndim <= MOST_AXES and dtype.name in DTYPES:
        return array
    native = array.astype(dtype.newbyteorder("="), order="C")
    if array.ndim <= MOST_AXES and _TIME_DTYPE.fullmatch(dtype.name):
        return {"times": [dtype.name, native.view(np.int64)]}
    if array.ndim < MOST_AXES and dtype.kind == "U":
        return {"texts": native[..., None].view(np.uint32)}
    raise Unsavable(f"{array.ndim}-D array of {dtype}")


def object_array(items: list[Any]) -> Array:
    return np.fromiter(items, dtype=object, count=len(items))  # np.array would unpack tuples


def _read_times(node: Node) -> Array:
    name, ticks = node.items(2)
    name.require(_TIME_DTYPE.fullmatch(name.text()), "name a unit of time")
    ticks.require(ticks.any_array().dtype == np.int64, "have dtype int64")
    return ticks.value.view(name.value)


def _read_texts(node: Node) -> Array:
    codes = node.any_array()
    fits = codes.dtype == np.uint32 and codes.ndim and 0 < codes.shape[-1] < 2**24
    node.require(fits and (codes <= sys.maxunicode).all(), "hold Unicode code points")
    return codes.view(f"U{codes.shape[-1]}")[..., 0]


ARRAY_READERS: dict[str, Callable[[Node], Array]] = {
    "objects": lambda node: object_array([read_label(item) for item in node.items()]),
    "times": _read_times,
    "texts": _read_texts,
}


def read_array(node: Node) -> Array:
    if type(node.value) is np.ndarray:
        return node.value
    tag, content = node.tagged(ARRAY_READERS)
    return ARRAY_READERS[tag](content)


def _write_zone(moment: datetime) -> str | float | None:
    if (offset := moment.utcoffset()) is None:
        return None
    name = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    return name if name and _ZONE.fullmatch(name) else offset.total_seconds()


def _read_zone(node: Node) -> tzinfo:
    if type(node.value) is not str:
        return timezone(timedelta(seconds=node.number()))
    node.require(_ZONE.fullmatch(node.value), "name a time zone")
    return ZoneInfo(node.value)


def _write_pandas(value: Any, depth: int) -> dict[str, Any]:
    if is_from(value, "pandas", "Interval"):
        ends = [write_label(end, depth + 1) for end in (value.left, value.right)]
        return {"pandas_interval": [*ends, value.closed]}
    if is_from(value, "pandas", "Timestamp"):
        return {"pandas_timestamp": [write_label(value.to_datetime64()), _write_zone(value)]}
    if is_from(value, "pandas", "Timedelta"):
        return {"pandas_timedelta": write_label(value.to_timedelta64())}
    if is_from(value, "pandas", "Period"):
        return {"pandas_period": [write_label(int(value.ordinal)), value.freqstr]}
    raise Unsavable(type(value).__name__)


def write_label(value: Any, depth: int = 0) -> Any:
    kind = type(value)  # exact, since a subclass would come back as something else
    if depth > MOST_NESTING:
        raise Unsavable("deeply nested value")
    if value is None or kind in (bool, str):
        return value
    if kind is int:
        return value if abs(value) <= LARGEST_INTEGER else {"integer": f"{value:x}"}
    if kind is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if kind is tuple:
        return {"tuple": [write_label(item, depth + 1) for item in value]}
    if isinstance(value, np.generic):
        return {"numpy": write_array(np.array(value))}
    if kind is bytes:
        return {"bytes": value.hex()}
    if kind is Decimal:
        return {"decimal": str(value)}
    if kind is Fraction:
        return {"fraction": [write_label(part) for part in value.as_integer_ratio()]}
    if kind is datetime:
        moment = value if value.utcoffset() is None else value.astimezone(UTC)
        return {"datetime": [moment.replace(tzinfo=None).isoformat(), _write_zone(value)]}
    if kind is date:
        return {"date": value.isoformat()}
    if kind is time and value.tzinfo is None:
        return {"time": value.isoformat()}
    if kind is timedelta:
        return {"duration": [value.days, value.seconds, value.microseconds]}
    return _write_pandas(value, depth)


def read_integer(node: Node) -> int:
    value = read_label(node)
    node.require(type(value) is int, "be an integer")
    return value


def _read_long_integer(node: Node) -> int:
    node.require(len(node.text()) <= 256, "have at most 256 digits")
    return int(node.value, 16)


def _read_numpy(node: Node) -> Any:
    array = read_array(node)
    node.require(array.ndim == 0, "have no axes")
    return array[()]


def _read_datetime(node: Node) -> datetime:
    text, zone = node.items(2)
    moment = datetime.fromisoformat(text.text())
    return moment if zone.value is None else moment.replace(tzinfo=UTC).astimezone(_read_zone(zone))


def pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise ImportError("this model's classes are pandas objects; install pandas") from None
    return pandas


def _read_interval(node: Node) -> Any:
    left, right, closed = node.items(3)
    return pandas().Interval(read_label(left), read_label(right), closed.text())


def _read_ticks(node: Node, kind: type) -> Any:
    value = read_label(node)
    node.require(type(value) is kind, f"be a {kind.__name__}")
    return value


def _read_timestamp(node: Node) -> Any:
    ticks, zone = node.items(2)
    moment = pandas().Timestamp(_read_ticks(ticks, np.datetime64))
    return moment if zone.value is None else moment.tz_localize(UTC).tz_convert(_read_zone(zone))


def _read_period(node: Node) -> Any:
    ordinal, frequency = node.items(2)
    frequency.require(len(frequency.text()) <= 32, "be short")
    return pandas().Period(ordinal=read_integer(ordinal), freq=frequency.value)


_READERS: dict[str, Callable[[Node], Any]] = {
    "integer": _read_long_integer,
    "float": lambda node: float(node.text("inf", "-inf", "nan")),
    "tuple": lambda node: tuple(map(read_label, node.items())),
    "numpy": _read_numpy,
    "bytes": lambda node: bytes.fromhex(node.text()),
    "decimal": lambda node: Decimal(node.text()),
    "fraction": lambda node: Fraction(*map(read_integer, node.items(2))),
    "datetime": _read_datetime,
    "date": lambda node: date.fromisoformat(node.text()),
    "time": lambda node: time.fromisoformat(node.text()),
    "duration": lambda node: timedelta(*map(read_integer, node.items(3))),
    "pandas_interval": _read_interval,
    "pandas_timestamp": _read_timestamp,
    "pandas_timedelta": lambda node: pandas().Timedelta(_read_ticks(node, np.timedelta64)),
    "pandas_period": _read_period,
}


def read_label(node: Node) -> Any:
    if node.value is None or type(node.value) in (bool, int, float, str):
        return node.value
    tag, content = node.tagged(_READERS)
    with content.building("valid"):
        return _READERS[tag](content)
