"""Values of estimators' parameters: labels, collections, random generators and splitters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import model_selection as sk

from .._data import warn
from .._data.tables import is_from
from .container import MOST_HEADER_BYTES, dump
from .labels import (
    ARRAY_READERS,
    MOST_NESTING,
    pandas,
    read_array,
    read_integer,
    read_label,
    write_array,
    write_label,
)
from .nodes import Invalid, Node, Unsavable

_MOST_BYTES = MOST_HEADER_BYTES // 8
_FOLDS = ("n_splits", "shuffle", "random_state")
_REPEATS = ("n_splits", "n_repeats", "random_state")
_SHUFFLES = ("n_splits", "test_size", "train_size", "random_state")
SPLITTERS: dict[str, tuple[type, tuple[str, ...]]] = {
    "k_fold": (sk.KFold, _FOLDS),
    "group_k_fold": (sk.GroupKFold, _FOLDS),
    "stratified_k_fold": (sk.StratifiedKFold, _FOLDS),
    "stratified_group_k_fold": (sk.StratifiedGroupKFold, _FOLDS),
    "repeated_k_fold": (sk.RepeatedKFold, _REPEATS),
    "repeated_stratified_k_fold": (sk.RepeatedStratifiedKFold, _REPEATS),
    "shuffle": (sk.ShuffleSplit, _SHUFFLES),
    "group_shuffle": (sk.GroupShuffleSplit, _SHUFFLES),
    "stratified_shuffle": (sk.StratifiedShuffleSplit, _SHUFFLES),
    "leave_one_out": (sk.LeaveOneOut, ()),
    "leave_p_out": (sk.LeavePOut, ("p",)),
    "leave_one_group_out": (sk.LeaveOneGroupOut, ()),
    "leave_p_groups_out": (sk.LeavePGroupsOut, ("n_groups",)),
    "predefined": (sk.PredefinedSplit, ("test_fold",)),
    "time_series": (sk.TimeSeriesSplit, ("n_splits", "max_train_size", "test_size", "gap")),
}
_BIT_GENERATORS = {
    "MT19937": np.random.MT19937,
    "PCG64": np.random.PCG64,
    "PCG64DXSM": np.random.PCG64DXSM,
    "Philox": np.random.Philox,
    "SFC64": np.random.SFC64,
}
# numpy takes these on trust, and indexes its buffers with the first two.
_STATE_LIMITS = {"pos": 624, "buffer_pos": 4, "has_uint32": 1, "has_gauss": 1}


@dataclass(frozen=True, repr=False)
class NotSaved:
    """Stands for a setting that was left out. `fit` refuses it, where a default would mislead."""

    kind: str

    def __repr__(self) -> str:
        return f"<{self.kind}, not saved in the model file>"


def _write_state(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _write_state(part) for key, part in state.items()}
    return state if isinstance(state, np.ndarray) else write_label(state)


def _read_state(node: Node, like: Any, name: str = "") -> Any:
    """A generator's state, with the layout of the state `like`."""
    if isinstance(like, dict):
        fields = zip(like, node.record(*like), strict=True)
        return {key: _read_state(field, like[key], key) for key, field in fields}
    if isinstance(like, np.ndarray):
        return node.array(*like.shape, dtype=like.dtype.name)
    if name in _STATE_LIMITS:
        return node.integer(0, _STATE_LIMITS[name])
    return read_integer(node) if isinstance(like, int) else read_label(node)


def _bit_generator(state: Node) -> Any:
    return _BIT_GENERATORS[state["bit_generator"].text(*_BIT_GENERATORS)]()


def _read_generator(node: Node) -> np.random.Generator:
    bits = _bit_generator(node)
    bits.state = _read_state(node, bits.state)
    return np.random.Generator(bits)


def _read_random_state(node: Node) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(node))
    generator.set_state(_read_state(node, generator.get_state(legacy=False)))
    return generator


def _read_splitter(node: Node) -> Any:
    tag, content = node.tagged(SPLITTERS)
    kind, names = SPLITTERS[tag]
    fields = zip(names, content.record(*names), strict=True)
    # As anything but an array, test_fold could be a vast range, which the splitter would expand.
    return kind(**{n: f.any_array() if n == "test_fold" else read_setting(f) for n, f in fields})


def _read_index(node: Node) -> Any:
    values, name = node.items(2)
    items: Any
    if type(values.value) is list:  # pandas infers the dtype
        items, dtype = [read_label(item) for item in values.items()], None
    else:
        items = read_array(values)
        values.require(items.ndim == 1, "have one axis")
        dtype = items.dtype
    try:
        return pandas().Index(items, dtype=dtype, name=read_label(name), tupleize_cols=False)
    except ImportError:
        warn(f"{node.where} is loaded as a list, since pandas is not installed")
        return list(items)


def _write_index(index: Any) -> Any:
    plain = isinstance(index.dtype, np.dtype)
    values = write_array(index.to_numpy()) if plain else [write_label(item) for item in index]
    content = [values, write_label(index.name)]
    if _read_index(Node(content, "index")).dtype != index.dtype:
        raise Unsavable(type(index).__name__)
    return {"pandas_index": content}


def _write(value: Any, depth: int = 0) -> Any:
    kind = type(value)
    if kind in (list, tuple) and depth < MOST_NESTING:
        items = [_write(item, depth + 1) for item in value]
        return items if kind is list else {"tuple": items}
    if kind is np.ndarray:
        return write_array(value, depth)
    if kind is range:
        return {"range": [write_label(part) for part in (value.start, value.stop, value.step)]}
    if kind is np.random.Generator:
        return {"generator": _write_state(value.bit_generator.state)}
    if kind is np.random.RandomState:
        return {"random_state": _write_state(value.get_state(legacy=False))}
    if kind is NotSaved:
        return {"not_saved": value.kind}
    if is_from(value, "pandas", "Index") and value.nlevels == 1:
        return _write_index(value)
    for tag, (splitter, names) in SPLITTERS.items():
        if kind is splitter and depth == 0:
            given = vars(value) | getattr(value, "cvargs", {})  # where repeated folds keep theirs
            return {"splitter": {tag: {name: _write(given[name], 1) for name in names}}}
    return write_label(value, depth)


_READERS: dict[str, Callable[[Node], Any]] = {
    **ARRAY_READERS,
    "tuple": lambda node: tuple(map(read_setting, node.items())),
    "range": lambda node: range(*map(read_integer, node.items(3))),
    "generator": _read_generator,
    "random_state": _read_random_state,
    "not_saved": lambda node: NotSaved(node.text()),
    "pandas_index": _read_index,
    "splitter": _read_splitter,
}


def read_setting(node: Node) -> Any:
    if type(node.value) is np.ndarray:
        return node.value
    if type(node.value) is list:
        return [read_setting(item) for item in node.items()]
    if type(node.value) is not dict or node.value.keys().isdisjoint(_READERS):
        return read_label(node)
    tag, content = node.tagged(_READERS)
    with content.building("valid"):
        return _READERS[tag](content)


def _checked(value: Any) -> Any:
    written = _write(value)
    if len(dump(written)[0]) > _MOST_BYTES:
        raise Unsavable("large value")
    read_setting(Node(written, "setting"))
    return written


def left_out(name: str, value: Any, notes: list[str]) -> Any:
    kind = type(value).__name__
    notes.append(
        f"{name} is not saved, since a model file cannot hold this {kind}. Predictions are not "
        f"affected; to fit the loaded model again, first call set_params({name}=...)"
    )
    return {"not_saved": kind}


def write_setting(name: str, value: Any, notes: list[str]) -> Any:
    """Never fails: what cannot be kept as it is gets a note."""
    try:
        return _checked(value)
    except (Unsavable, Invalid):
        pass
    # Such as a Series. With no length it may be an iterator, which must not be used up.
    if hasattr(value, "__len__") and not isinstance(value, str | bytes | set | frozenset):
        try:
            written = _checked(list(value))
        except (TypeError, Invalid):
            return left_out(name, value, notes)
        notes.append(f"{name} is saved as a list of its items, not as a {type(value).__name__}")
        return written
    return left_out(name, value, notes)
