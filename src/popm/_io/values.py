"""Labels and single parameters with their types kept: version 1's codecs, which are frozen.

Every file ever saved depends on each entry here. A new type gets a new entry.
"""

import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from inspect import signature
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from sklearn import model_selection as sk

from .._typing import Array
from .container import DTYPES, MOST_AXES
from .nodes import LARGEST_INTEGER, Node, Unsavable

# By tag: a type or its name in pandas, how to write it, and how to read it.
Codecs = dict[str, tuple[Any, Callable[[Any], Any], Callable[[Node], Any]]]

_TIME_DTYPE = re.compile(r"(datetime|timedelta)64\[(Y|M|W|D|h|m|s|ms|us|ns)\]")
_ZONE = re.compile(r"[\w+-]+(/[\w+-]+){0,2}", re.ASCII)
SPLITTERS = {
    "k_fold": sk.KFold,
    "group_k_fold": sk.GroupKFold,
    "stratified_k_fold": sk.StratifiedKFold,
    "stratified_group_k_fold": sk.StratifiedGroupKFold,
    "repeated_k_fold": sk.RepeatedKFold,
    "repeated_stratified_k_fold": sk.RepeatedStratifiedKFold,
    "shuffle": sk.ShuffleSplit,
    "group_shuffle": sk.GroupShuffleSplit,
    "stratified_shuffle": sk.StratifiedShuffleSplit,
    "leave_one_out": sk.LeaveOneOut,
    "leave_p_out": sk.LeavePOut,
    "leave_one_group_out": sk.LeaveOneGroupOut,
    "leave_p_groups_out": sk.LeavePGroupsOut,
    "predefined": sk.PredefinedSplit,
    "time_series": sk.TimeSeriesSplit,
}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
# numpy takes these on trust, and indexes its buffers with the first two.
_STATE_LIMITS = {"pos": 624, "buffer_pos": 4, "has_uint32": 1, "has_gauss": 1}


@dataclass(frozen=True, repr=False)
class NotSaved:
    """Stands for a setting that was left out. `fit` refuses it, where a default would mislead."""

    kind: str

    def __repr__(self) -> str:
        return f"<{self.kind}, not saved in the model file>"


def _pandas() -> Any:
    return import_module("pandas")  # slow to import


def _write(value: Any, codecs: Codecs | None = None) -> Any:
    """A label, or with other `codecs` whatever they know."""
    kind = type(value)  # exact, since a subclass would come back as something else
    if value is None or kind in (bool, str):
        return value
    if (kind is int and abs(value) <= LARGEST_INTEGER) or (kind is float and math.isfinite(value)):
        return value
    if kind is time and value.tzinfo is not None:  # its text would lose the zone's name
        raise Unsavable("time with a zone")
    pandas_name = kind.__name__ if kind.__module__.startswith("pandas") else ""
    for tag, (known, write, _) in (codecs or _LABELS).items():
        is_numpy = known is np.generic and isinstance(value, known)
        if kind is known or is_numpy or (type(known) is str and pandas_name.endswith(known)):
            return {tag: write(value)}
    raise Unsavable(kind.__name__)


def _read(node: Node, kind: type | None = None, codecs: Codecs | None = None) -> Any:
    value, codecs = node.value, codecs or _LABELS
    if not (value is None or type(value) in (bool, int, float, str)):
        tag, content = node.tagged(codecs)
        with content.building("valid"):
            value = codecs[tag][2](content)
    node.require(kind in (None, type(value)), f"be of type {kind and kind.__name__}")
    return value


def _write_labels(*values: Any) -> list[Any]:
    return [_write(value) for value in values]


def _read_integers(node: Node, count: int) -> list[int]:
    return [_read(item, int) for item in node.items(count)]


def _write_array(array: Array) -> Any:
    dtype = array.dtype
    if dtype.kind == "O" and array.ndim == 1:
        return {"objects": _write_labels(*array)}
    if array.ndim <= MOST_AXES and dtype.name in DTYPES:
        return array
    native = array.astype(dtype.newbyteorder("="), order="C")
    if array.ndim <= MOST_AXES and _TIME_DTYPE.fullmatch(dtype.name):
        return {"times": [dtype.name, native.view(np.int64)]}
    if array.ndim < MOST_AXES and dtype.kind == "U":
        return {"texts": native[..., None].view(np.uint32)}
    raise Unsavable(f"{array.ndim}-D array of {dtype}")


def _read_array(node: Node, axes: int | None = None) -> Array:
    array = node.value
    if type(array) is not np.ndarray:
        tag, content = node.tagged(["objects", "times", "texts"])
        if tag == "objects":  # np.array would unpack tuples
            array = np.fromiter(map(_read, content.items()), object)
        elif tag == "times":
            name, ticks = content.items(2)
            name.require(_TIME_DTYPE.fullmatch(name.text()), "name a unit of time")
            array = ticks.array(*np.shape(ticks.value), dtype="int64").view(name.value)
        else:
            codes = content.array(*np.shape(content.value), dtype="uint32")
            fits = codes.ndim and 0 < codes.shape[-1] < 2**24 and (codes <= sys.maxunicode).all()
            content.require(fits, "hold Unicode code points")
            array = codes.view(f"U{codes.shape[-1]}")[..., 0]
    node.require(axes in (None, array.ndim), f"have {axes} axes")
    return array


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


def _write_datetime(value: datetime) -> list[Any]:
    moment = value if value.utcoffset() is None else value.astimezone(UTC)
    return [moment.replace(tzinfo=None).isoformat(), _write_zone(value)]


def _in_zone(moment: Any, node: Node) -> Any:
    zone = node.item(1, 2)
    return moment if zone.value is None else moment.replace(tzinfo=UTC).astimezone(_read_zone(zone))


_LABELS: Codecs = {
    "integer": (int, "{:x}".format, lambda n: int(n.text(longest=256), 16)),
    "float": (float, repr, lambda n: float(n.text("inf", "-inf", "nan"))),
    "tuple": (tuple, lambda v: _write_labels(*v), lambda n: tuple(map(_read, n.items()))),
    "numpy": (np.generic, lambda v: _write_array(np.array(v)), lambda n: _read_array(n, 0)[()]),
    "bytes": (bytes, bytes.hex, lambda n: bytes.fromhex(n.text())),
    "decimal": (Decimal, str, lambda n: Decimal(n.text())),
    "fraction": (
        Fraction,
        lambda v: _write_labels(*v.as_integer_ratio()),
        lambda n: Fraction(*_read_integers(n, 2)),
    ),
    "datetime": (
        datetime,
        _write_datetime,
        lambda n: _in_zone(datetime.fromisoformat(n.item(0, 2).text()), n),
    ),
    "date": (date, date.isoformat, lambda n: date.fromisoformat(n.text())),
    "time": (time, time.isoformat, lambda n: time.fromisoformat(n.text())),
    "duration": (
        timedelta,
        lambda v: [v.days, v.seconds, v.microseconds],
        lambda n: timedelta(*_read_integers(n, 3)),
    ),
    "pandas_interval": (
        "Interval",
        lambda v: _write_labels(v.left, v.right, v.closed),
        lambda n: _pandas().Interval(*map(_read, n.items(3))),
    ),
    "pandas_timestamp": (
        "Timestamp",
        lambda v: [_write(v.to_datetime64()), _write_zone(v)],
        lambda n: _in_zone(_pandas().Timestamp(_read(n.item(0, 2), np.datetime64)), n),
    ),
    "pandas_timedelta": (
        "Timedelta",
        lambda v: _write(v.to_timedelta64()),
        lambda n: _pandas().Timedelta(_read(n, np.timedelta64)),
    ),
    "pandas_period": (
        "Period",
        lambda v: _write_labels(int(v.ordinal), v.freqstr),
        lambda n: _pandas().Period(
            ordinal=_read(n.item(0, 2), int), freq=n.item(1, 2).text(longest=32)
        ),
    ),
}


def _write_state(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _write_state(part) for key, part in state.items()}
    return write_setting(state)


def _read_state(node: Node, like: Any, name: str = "") -> Any:
    """A generator's state, with the layout of the state `like`."""
    if isinstance(like, dict):
        fields = zip(like, node.record(*like), strict=True)
        return {key: _read_state(field, like[key], key) for key, field in fields}
    if isinstance(like, np.ndarray):
        return node.array(*like.shape, dtype=like.dtype.name)
    if name in _STATE_LIMITS:
        return node.integer(0, _STATE_LIMITS[name])
    return _read(node, type(like))


def _read_generator(node: Node, kind: type) -> Any:
    bits = getattr(np.random, node["bit_generator"].text(*_BIT_GENERATORS))()
    generator = kind(bits)
    if kind is np.random.Generator:
        bits.state = _read_state(node, bits.state)
    else:
        generator.set_state(_read_state(node, generator.get_state(legacy=False)))
    return generator


def _read_splitter(node: Node) -> Any:
    tag, content = node.tagged(SPLITTERS)
    # As anything but an array, test_fold could be a vast range, which the splitter would expand.
    if tag == "predefined":
        content["test_fold"].require(type(content["test_fold"].value) is np.ndarray, "be an array")
    return SPLITTERS[tag](**{name: read_setting(f) for name, f in content.fields().items()})


def _read_index(node: Node) -> Any:
    values, name = node.items(2)
    inferred = type(values.value) is list
    items: Any = list(map(_read, values.items())) if inferred else _read_array(values, 1)
    dtype = None if inferred else items.dtype
    return _pandas().Index(items, dtype=dtype, name=_read(name), tupleize_cols=False)


def _write_index(index: Any) -> Any:
    plain = isinstance(index.dtype, np.dtype)
    values = _write_array(index.to_numpy()) if plain else _write_labels(*index)
    content = [values, _write(index.name)]
    if index.nlevels > 1 or _read_index(Node(content, "index")).dtype != index.dtype:
        raise Unsavable(type(index).__name__)
    return content


_SETTINGS: Codecs = _LABELS | {
    "range": (
        range,
        lambda v: _write_labels(v.start, v.stop, v.step),
        lambda n: range(*_read_integers(n, 3)),
    ),
    "generator": (
        np.random.Generator,
        lambda v: _write_state(v.bit_generator.state),
        lambda n: _read_generator(n, np.random.Generator),
    ),
    "random_state": (
        np.random.RandomState,
        lambda v: _write_state(v.get_state(legacy=False)),
        lambda n: _read_generator(n, np.random.RandomState),
    ),
    "not_saved": (NotSaved, lambda v: v.kind, lambda n: NotSaved(n.text())),
    "pandas_index": ("Index", _write_index, _read_index),
    "splitter": (None, repr, _read_splitter),
}


def write_setting(value: Any) -> Any:
    """A label, an array, or another parameter that is no collection of parameters."""
    if type(value) is np.ndarray:
        return _write_array(value)
    for tag, splitter in SPLITTERS.items():
        if type(value) is splitter:
            given = vars(value) | getattr(value, "cvargs", {})  # where repeated folds keep theirs
            names = signature(splitter).parameters
            return {"splitter": {tag: {name: write_setting(given[name]) for name in names}}}
    return _write(value, _SETTINGS)


def read_setting(node: Node) -> Any:
    is_array = type(node.value) is np.ndarray or node.tag in ("objects", "times", "texts")
    return _read_array(node) if is_array else _read(node, codecs=_SETTINGS)
