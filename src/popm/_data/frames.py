"""Frames and series of any library, through narwhals, which is imported on first use.

pandas is also met directly, for what narwhals leaves out: an index, and repeated column names.
"""

import sys
from typing import Any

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


def _narwhals() -> Any:
    import narwhals.stable.v2

    return narwhals.stable.v2


def _wrap(value: Any) -> Any:
    """A narwhals frame or series in memory, or None for anything else."""
    if value is None or isinstance(value, np.ndarray | list | tuple | float | int):
        return None
    if is_from(value, "pandas", "Categorical", "CategoricalIndex"):
        value = sys.modules["pandas"].Series(value)
    elif is_from(value, "pyarrow", "Array"):
        value = sys.modules["pyarrow"].chunked_array([value])
    elif is_from(value, "pyarrow", "RecordBatch"):
        value = sys.modules["pyarrow"].table(value)
    nw = _narwhals()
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
    wrapped = None if is_from(table, "pandas", "Categorical", "Index") else _wrap(table)
    return None if wrapped is None else wrapped.implementation.value


def index_of(table: Table) -> Any:
    return table.index if _is_pandas(table) else None


def is_plain(dtype: Any) -> bool:
    """Whether this is one of numpy's own types of real numbers."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _wrap_series(column: Table) -> Any:
    """A narwhals series, unless numpy can read the column as it is."""
    dtype = getattr(column, "dtype", None)
    if is_plain(dtype):
        return None
    if hasattr(dtype, "pyarrow_dtype") and _is_pandas(column):
        column = sys.modules["pyarrow"].array(column)  # pandas hides a dictionary's categories
    return None if is_frame(column) else _wrap(column)


def is_category(column: Table) -> bool:
    series = _wrap_series(column)
    return series is not None and series.dtype in (_narwhals().Categorical, _narwhals().Enum)


def ordered_categories(column: Table) -> list[Any] | None:
    """Those of an ordered pandas Categorical, a polars Enum or an ordered Arrow dictionary."""
    series = _wrap_series(column)
    if series is None:
        return None
    if series.dtype == _narwhals().Enum:
        return list(series.dtype.categories)
    if series.implementation.is_pyarrow() and _narwhals().is_ordered_categorical(series):
        return series.cat.get_categories().to_list()
    return None


def with_gaps(column: Table) -> Array | None:
    """A series with missing values, as objects and None. None for anything else."""
    series = _wrap_series(column)
    if series is None or not series.null_count():
        return None
    # numpy's own conversion would fill a gap in an Arrow dictionary with one of its categories.
    values = np.fromiter(series.to_list(), object, len(series))
    values[series.is_null().to_numpy()] = None
    return values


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
    return _narwhals().from_numpy(values, list(map(str, columns)), backend=library).to_native()


def make_series(library: str | None, values: Array, name: str, index: Any = None) -> Table:
    return values if library is None else make_frame(library, values[:, None], [name], index)[name]


def with_row_names(frame: Table, name: str, labels: list[str]) -> Table:
    """A frame with `labels` as its index, or as its first column where there is no index."""
    if _is_pandas(frame):
        return frame.set_axis(labels).rename_axis(name)
    nw, wrapped = _narwhals(), _wrap(frame)
    column = nw.new_series(name, labels, backend=wrapped.implementation)
    return wrapped.select(column, nw.all()).to_native()


def with_constant(frame: Table, name: Any, value: Any) -> Table:
    """A copy of `frame` with `value` throughout one column. Categories stay categories."""
    nw, wrapped = _narwhals(), _wrap(frame)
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
    wrapped = _wrap(table)
    return table[rows] if wrapped is None else wrapped[rows].to_native()


def take_columns(frame: Table, names: list[Any]) -> Table:
    return frame[names] if _is_pandas(frame) else _wrap(frame)[:, names].to_native()


def to_list(column: Table) -> list[Any]:
    return _wrap(column).to_list()
