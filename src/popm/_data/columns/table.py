"""A table of any library, or records, as a list of columns."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import NoneType
from typing import Any

import numpy as np
from scipy.sparse import issparse

from ..._typing import Array, Table
from ..features import check_shape, feature_names
from ..frames import frame_columns, is_from, require_in_memory
from ..messages import listing, show
from ..tables import as_array
from .column import Column
from .values import Numbers, Values, read_values

_PLAIN = {float, int, bool, NoneType}
# Up to this many rows, a pandas frame is quicker to read as objects than as a Series a column.
_FEW_ROWS = 8


@dataclass(frozen=True)
class Frame:
    """Columns as their library holds them. `values` reads one, so unused ones cost nothing."""

    columns: list[Any]
    names: Array | None
    rows: int

    def __len__(self) -> int:
        return self.rows

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def is_plain(self) -> bool:
        """Whether it holds finite numbers alone."""
        columns = map(self.values, range(self.width))
        return all(isinstance(c, Numbers) and np.isfinite(c.array).all() for c in columns)

    def title(self, at: int) -> str:
        return f"X column {at if self.names is None else show(self.names[at])}"

    def values(self, at: int) -> Values:
        return read_values(self.columns[at], self.title(at))

    def places(self, names: Iterable[str]) -> list[int]:
        """Where the columns of a fit lie."""
        places = {name: at for at, name in enumerate(np.asarray(self.names).tolist())}
        if missing := [name for name in names if name not in places]:
            raise ValueError(
                f"X lacks the columns {listing(missing)}, which were seen in fit; it has "
                f"{listing(places)}. For a gap, give the column with None in it"
            )
        return [places[name] for name in names]

    def numbers(self, places: list[int]) -> Array | None:
        """These columns, a row each, in one step, if they are lists of plain numbers and gaps."""
        columns = [self.columns[at] for at in places]
        if {*map(type, columns)} != {list}:
            return None
        cells = [cell for column in columns for cell in column]
        if not {*map(type, cells)} <= _PLAIN:
            return None
        return np.array(cells, dtype=np.float64).reshape(len(places), self.rows)


def is_records(X: Table) -> bool:
    """Whether X is a dict, a list of dicts or a dict of columns."""
    if isinstance(X, list | tuple):
        return len(X) > 0 and isinstance(X[0], Mapping)
    return isinstance(X, Mapping) and not issparse(X)


def read_frame(X: Table, settled: bool = False) -> Frame:
    """With `settled`, the columns' types are known from a fit, and only their values matter."""
    if is_records(X):
        labels, columns, rows = _from_records(X)
        shape = rows, len(labels)
    elif is_from(X, "pandas", "DataFrame"):  # narwhals refuses some of its names and types
        shape, labels = X.shape, X.columns.tolist()
        is_short = settled and 0 < shape[0] <= _FEW_ROWS
        columns = X.to_numpy(object).T.tolist() if is_short else frame_columns(X)
    elif issparse(X):
        raise TypeError("X is sparse, which needs no encoding; pass it as it is, or X.toarray()")
    elif hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
        shape, labels = X.shape, list(getattr(X, "column_names", X.columns))
        columns = frame_columns(X) if len({*labels}) == len(labels) else []
    else:
        require_in_memory(X=X)
        array = as_array(X, "X")
        shape, labels, columns = array.shape, None, list(np.atleast_1d(array).T)
    check_shape(shape, "X")
    names = feature_names(labels)
    if names is not None and len({*names}) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(
            f"X has more than one column named {listing(repeated)}; columns are matched by name, "
            "so rename or drop the others"
        )
    return Frame(columns, names, shape[0])


def records_in_order(X: Any, names: Array | None) -> Array:
    """Records as an array with these columns, for a model that was fitted on numbers alone."""
    frame = read_frame(X)
    if names is None or frame.names is None:
        raise TypeError("X holds records, which are matched by name; fit on a frame with names")
    order = frame.places(names)
    numbers = frame.numbers(order)
    if numbers is None:
        read = (Column(names[0], "number").read(frame.values(at), frame.title(at)) for at in order)
        numbers = np.array([*read])
    if not np.isfinite(numbers).all():
        column, row = np.argwhere(~np.isfinite(numbers))[0]
        raise ValueError(f"{frame.title(order[column])} needs a finite number in row {row}")
    return np.ascontiguousarray(numbers.T)


def _from_records(X: Any) -> tuple[list[Any], list[Any], int]:
    """The names, the columns and the number of rows. A key that a record lacks is a gap."""
    if not isinstance(X, Mapping):
        for row, record in enumerate(X):
            if not isinstance(record, Mapping):
                raise TypeError(f"X is a list of dicts, but has {show(record)} in row {row}")
        names = [*{name: None for record in X for name in record}]
        return names, [[record.get(name) for record in X] for name in names], len(X)
    if any(isinstance(cell, str | bytes) or not hasattr(cell, "__len__") for cell in X.values()):
        return [*X], [[value] for value in X.values()], 1
    lengths = {len(column): name for name, column in X.items()}
    if len(lengths) > 1:
        found = " and ".join(f"{name!r} has {rows:,} rows" for rows, name in lengths.items())
        raise ValueError(f"the columns of X differ in length: {found}")
    if any(isinstance(column, Mapping) for column in X.values()):  # as DataFrame.to_dict gives
        rows = [*{row: None for column in X.values() for row in column}]
        return [*X], [[column.get(row) for row in rows] for column in X.values()], len(rows)
    return [*X], [*X.values()], next(iter(lengths), 0)
