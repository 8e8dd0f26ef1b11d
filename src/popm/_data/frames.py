"""Builds results in the caller's own frame library, which is imported only then."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .._typing import Array, Table
from .tables import is_from, is_lazy

_LIBRARIES = ("pandas", "polars")


def library_of(table: Table) -> str | None:
    """The library of a frame or a series. None for anything else."""
    return next((name for name in _LIBRARIES if is_from(table, name, "DataFrame", "Series")), None)


def any_library(preferred: str | None) -> str:
    library = preferred or next((name for name in _LIBRARIES if find_spec(name)), None)
    if library is None:
        raise ImportError("a frame needs pandas or polars; install one of them")
    return library


def index_of(table: Table) -> Any:
    return table.index if library_of(table) == "pandas" else None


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
        return import_module(library).DataFrame(values, index=index, columns=list(columns))
    return import_module(library).DataFrame(values, [str(c) for c in columns], orient="row")


def frame_like(table: Table, values: Array, columns: Any) -> Table:
    """One row of `values` for each row of `table`, in its library and with its index."""
    return make_frame(library_of(table), values, columns, index_of(table))


def take_rows(table: Table, rows: Array) -> Table:
    return table.iloc[rows] if library_of(table) == "pandas" else table[rows]
