"""Frames and series of any library, through narwhals.

pandas is also met directly, for what narwhals leaves out: an index, and repeated column names. It
is imported on use, since a fit of arrays needs none.
"""

import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._typing import Array, Table


def is_from(value: Any, library: str, *names: str) -> bool:
    """Whether `value` is of one of a library's classes. The library is not imported."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, n) for n in names))


def is_lazy(value: Any) -> bool:
    return hasattr(value, "__dask_graph__")


def _is_pandas(table: Table) -> bool:
    return hasattr(table, "iloc") and is_from(table, "pandas", "DataFrame", "Series")


def _wrap(value: Any) -> Any:
    """A narwhals frame or series in memory, or None for anything else."""
    if value is None or isinstance(value, np.ndarray | list | tuple | float | int):
        return None
    if is_from(value, "pyarrow", "Array"):
        value = sys.modules["pyarrow"].chunked_array([value])
    elif is_from(value, "pyarrow", "RecordBatch"):
        value = sys.modules["pyarrow"].table(value)
    wrapped = nw.from_native(value, eager_only=True, allow_series=True, pass_through=True)
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def column_labels(table: Table) -> list[Any] | None:
    """A frame's column names. None for anything else."""
    if _is_pandas(table):
        return table.columns.tolist() if table.ndim == 2 else None
    return getattr(_wrap(table), "columns", None)


def is_frame(value: Any) -> bool:
    return column_labels(value) is not None


def frame_columns(frame: Table) -> list[Any]:
    if _is_pandas(frame):
        return [column for _, column in frame.items()]
    return [column.to_native() for column in _wrap(frame).iter_columns()]


def library_of(table: Table) -> str | None:
    """The library of a frame or a series. None for anything else."""
    if _is_pandas(table):
        return "pandas"
    wrapped = _wrap(table)
    return None if wrapped is None else wrapped.implementation.value


def index_of(table: Table) -> Any:
    return table.index if _is_pandas(table) else None


def is_plain(dtype: Any) -> bool:
    """Whether this is one of numpy's own types of real numbers."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def as_pandas(column: Any) -> Any:
    """A list, an array or a series as a pandas Series. polars' own conversion needs pyarrow."""
    import pandas as pd

    if isinstance(column, pd.Series):
        is_dictionary = hasattr(getattr(column.dtype, "pyarrow_dtype", None), "ordered")
        return as_pandas(column.array.__arrow_array__()) if is_dictionary else column
    if isinstance(column, list):
        column = np.fromiter(column, object, len(column))
    if (series := _wrap(column)) is None:
        return pd.Series(column, dtype=object if column.dtype == object else None, copy=False)
    dtype = series.dtype
    if series.implementation.is_pyarrow() and dtype == nw.Categorical:
        made = column.to_pandas()  # narwhals would drop the order and the gaps
        # An unordered dictionary lists its levels as they happened to come.
        return made if made.cat.ordered else made.cat.set_categories(sorted(made.cat.categories))
    if dtype in (nw.Categorical, nw.Enum):
        order = dtype.categories if dtype == nw.Enum else None
        return pd.Series(pd.Categorical(series.to_numpy(), order, ordered=order is not None))
    if dtype == nw.Datetime and dtype.time_zone:
        naive = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.Series(naive).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    # numpy would round long integers with gaps to floats, and make a matrix of lists.
    is_lossy = dtype.is_nested() or (dtype.is_integer() and series.null_count())
    return as_pandas(series.to_list() if is_lossy else series.to_numpy())


def typed_series(column: Table) -> Any:
    """As a pandas Series, if it may hold gaps or categories that numpy would lose. Else None."""
    if isinstance(column, np.ndarray) or is_plain(getattr(column, "dtype", None)):
        return None
    is_series = library_of(column) and not is_frame(column)
    is_typed = is_series or is_from(column, "pandas", "Categorical", "CategoricalIndex")
    return as_pandas(column) if is_typed else None


def is_category(column: Table) -> bool:
    return hasattr(typed_series(column), "cat")


def require_in_memory(**tables: Table) -> None:
    for name, table in tables.items():
        if is_lazy(table):
            raise TypeError(f"{name} must be in memory here; pass {name}.compute()")
        if is_from(table, "polars", "LazyFrame"):
            raise TypeError(f"{name} must be in memory here; pass {name}.collect()")


def make_frame(library: str | None, values: Array, columns: Any, index: Any = None) -> Table:
    """`values` with named columns, or as they are without a library."""
    if library is None:
        return values
    if library == "pandas":
        import pandas

        return pandas.DataFrame(values, index=index, columns=list(columns))
    return nw.from_numpy(values, list(map(str, columns)), backend=library).to_native()


def with_row_names(frame: Table, name: str, labels: list[str]) -> Table:
    """A frame with `labels` as its index, or as its first column where there is no index."""
    if _is_pandas(frame):
        return frame.set_axis(labels).rename_axis(name)
    wrapped = _wrap(frame)
    column = nw.new_series(name, labels, backend=wrapped.implementation)
    return wrapped.select(column, nw.all()).to_native()


def with_constant(frame: Table, name: Any, value: Any) -> Table:
    """A copy of `frame` with `value` throughout one column. Categories stay categories."""
    wrapped = _wrap(frame)
    column = wrapped.get_column(name)
    if column.dtype in (nw.Categorical, nw.Enum) and (found := (column == value).arg_true()).len():
        return wrapped.with_columns(column[np.full(len(column), found[0])]).to_native()
    return wrapped.with_columns(nw.lit(value).alias(name)).to_native()


def frame_like(table: Table, values: Array, columns: Any) -> Table:
    """One row of `values` for each row of `table`, in its library and with its index."""
    return make_frame(library_of(table), values, columns, index_of(table))


def take_rows(table: Table, rows: Array) -> Table:
    if _is_pandas(table):
        return table.iloc[rows]
    if isinstance(table, list | tuple):
        return [table[row] for row in rows]
    wrapped = _wrap(table)
    return table[rows] if wrapped is None else wrapped[rows].to_native()


def take_columns(frame: Table, names: list[Any]) -> Table:
    return frame[names] if _is_pandas(frame) else _wrap(frame)[:, names].to_native()


def to_list(column: Table) -> list[Any]:
    return _wrap(column).to_list()
