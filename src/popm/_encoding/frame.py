"""A table of any library as a list of columns, each of numbers, times or text."""

from collections import Counter
from dataclasses import dataclass
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
from scipy.sparse import issparse

from .._data.features import check_shape, feature_names
from .._data.frames import frame_columns, is_from, require_in_memory
from .._data.messages import listing, show
from .._data.tables import as_array
from .._typing import Array, Table

# What pandas infers for objects that are all numbers.
_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")


@dataclass(frozen=True)
class Text:
    """Row i holds ``words[codes[i]]``. A gap is the empty word, which comes last."""

    codes: Array
    words: Array
    # "text"; or "category" or "ordered", if the column's type says so.
    declared: str = "text"


@dataclass(frozen=True)
class Times:
    """Instants, in UTC if they have a time zone."""

    stamps: Array
    zone: str | None = None


# A bare array holds integers, or floats with NaN for a gap.
Values = Array | Text | Times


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
        return all(isinstance(c, np.ndarray) and np.isfinite(c).all() for c in columns)

    def title(self, at: int) -> str:
        return f"X column {at if self.names is None else show(self.names[at])}"

    def values(self, at: int) -> Values:
        column = self.columns[at]
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            return np.asarray(column)
        return _read(_as_pandas(column), self.title(at))


def read_frame(X: Table) -> Frame:
    require_in_memory(X=X)
    if issparse(X):
        raise TypeError("X is sparse, which needs no encoding; pass it as it is, or X.toarray()")
    if is_from(X, "pandas", "DataFrame"):  # narwhals refuses some of its names and types
        shape, labels, columns = X.shape, list(X.columns), frame_columns(X)
    elif hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
        import narwhals as nw

        labels = list(getattr(X, "column_names", X.columns))
        _check_distinct(labels)
        shape, columns = X.shape, [nw.from_native(c, series_only=True) for c in frame_columns(X)]
    else:
        array = as_array(X, "X")
        check_shape(array.shape, "X")
        shape, labels, columns = array.shape, None, list(array.T)
    check_shape(shape, "X")
    names = feature_names(labels)
    _check_distinct([] if names is None else names.tolist())
    return Frame(columns, names, shape[0])


def _check_distinct(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"X has more than one column named {listing(repeated)}; columns are matched by name, "
            "so rename or drop the others"
        )


def _as_pandas(column: Any) -> Any:
    """A pandas Series. polars' own conversion would need pyarrow."""
    import narwhals as nw
    import pandas as pd

    if not isinstance(column, nw.Series):
        return pd.Series(column, dtype=object if column.dtype == object else None, copy=False)
    dtype = column.dtype
    if dtype in (nw.Categorical, nw.Enum):
        if column.implementation.is_pyarrow():
            return column.to_native().to_pandas()  # narwhals would drop the order and the gaps
        order = dtype.categories if dtype == nw.Enum else None
        return pd.Series(pd.Categorical(column.to_numpy(), order, ordered=order is not None))
    if dtype == nw.Datetime and dtype.time_zone:
        naive = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.Series(naive).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    # numpy would round long integers with gaps to floats, and make a matrix of lists.
    if dtype.is_nested() or (dtype.is_integer() and column.null_count()):
        return pd.Series(column.to_list(), dtype=object)
    return _as_pandas(column.to_numpy())


def _read(series: Any, title: str) -> Values:
    import pandas as pd

    if isinstance(series.dtype, pd.ArrowDtype) and hasattr(series.dtype.pyarrow_dtype, "ordered"):
        series = series.array.__arrow_array__().to_pandas()
    if isinstance(series.dtype, pd.CategoricalDtype):
        declared = "ordered" if series.dtype.ordered else "category"
        return as_text(series.cat.codes.to_numpy(), series.cat.categories, declared)
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    kind = pd.api.types.infer_dtype(series)
    if kind == "complex":
        raise ValueError(f"Complex data not supported: {title} is complex; pass real numbers")
    if series.dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy()
    if series.dtype.kind == "m" or kind == "timedelta":
        return pd.to_timedelta(series).dt.total_seconds().to_numpy(float, na_value=np.nan)
    if series.dtype.kind == "M":
        zone = getattr(series.dt, "tz", None) if kind != "date" else None
        stamps = series.dt.tz_convert("UTC").dt.tz_localize(None) if zone else series
        # dateutil's zones have no name by which to find them again.
        name = zone and ("UTC" if "dateutil" in type(zone).__module__ else str(zone))
        return Times(stamps.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us")), name)
    if kind in _NUMERIC:
        numbers = (
            series.astype(object).where(series.notna(), np.nan)
            if series.dtype == object
            else series
        )
        numbers = numbers.to_numpy(float, na_value=np.nan)
        if kind != "integer" or not (abs(numbers) > 2**53).any():
            return numbers
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError):
        raise TypeError(
            f"{title} holds lists or other collections, but each argument must be a string or a "
            "number, or a date; spread it over several columns, or drop it"
        ) from None
    return as_text(codes, distinct)


def as_text(codes: Array, distinct: Any, declared: str = "text") -> Text:
    """`codes` are places in `distinct`, or -1 for a gap."""
    words = np.array([*map(spelling, distinct.tolist()), ""], dtype=object)
    return Text(np.where(codes < 0, len(words) - 1, codes.astype(np.intp)), words, declared)


def spelling(value: Any) -> str:
    """A value as a word, the same whatever type or library it came in."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return " ".join(normalize("NFKC", value).split())
    if isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0:
        return str(int(value))  # type: ignore[call-overload]
    return str(value)
