"""Checks of X."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from .._backend.native import core, threads
from .._typing import Array, Table
from .frames import index_of
from .messages import DataWarning, listing, warn
from .tables import as_floats, column_name, for_core

_ENCODERS = "popm.FrameEncoder in a pipeline or AutoMembership, fitted on a data frame in memory"
_REMEDY = f"convert it to plain numbers, or encode it with {_ENCODERS}"
# Rows that are scanned at once, so that no check copies a large table.
_SCAN_ROWS = 256
_JOIN = "join them into one frame, and pass its columns"
_ASYMMETRY = 1e-5  # of the largest entry: above float32's rounding


def read_features(
    X: Table, name: str = "X", *, sparse: bool = False, offset: int = 0, fitted: Any = None
) -> tuple[Any, Array | None]:
    """A finite matrix that the core can read, maybe with no rows, and its feature names.

    `offset` is the number of the first row in messages. `fitted` is an estimator to match.
    """
    if issparse(X):
        if not sparse:
            raise TypeError(
                f"{name} is sparse, which only ProportionalOdds, ProportionalOddsCV and "
                f"AutoMembership take; use {name}.toarray()"
            )
        values = _read_sparse(X, name)
        if fitted is not None:
            check_names(fitted, None, values.shape[1])
        return values, None
    values, columns = as_floats(X, name, _REMEDY, offset)
    check_shape(values.shape, name)
    names = feature_names(columns)
    if fitted is not None:
        check_names(fitted, names, values.shape[1])
    values = for_core(values)
    # A sum is not finite if any term is not, and needs no copy of X.
    sums = core.moments(values, None, None, threads())[0]
    if np.count_nonzero(np.isfinite(sums)) < len(sums):  # quicker than all() on few features
        for start in range(0, len(values), _SCAN_ROWS):
            bad = ~np.isfinite(values[start : start + _SCAN_ROWS])
            if bad.any():
                row, column = np.argwhere(bad)[0]
                where = f"row {start + row + offset}, {column_name(columns, column)}"
                fill = f"fill its gaps with {_ENCODERS}" if name == "X" else "correct it"
                raise _not_finite(name, values[start + row, column], where, fill)
    return values, names


def feature_names(columns: list[Any] | None) -> Array | None:
    """As in scikit-learn, only text counts as names."""
    if columns and any(isinstance(column, str) for column in columns):
        return np.array([str(column) for column in columns], dtype=object)
    return None


def check_features(X: Table, name: str = "X", *, sparse: bool = False) -> tuple[Any, Array | None]:
    """As `read_features`, with at least one row."""
    values, names = read_features(X, name, sparse=sparse)
    check_has_rows(values.shape, name)
    return values, names


def check_has_rows(shape: tuple[int, ...], name: str) -> None:
    if not shape[0]:
        raise ValueError(f"{name} has no rows: 0 sample(s) (shape={shape}); pass some")


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be a 2-D table of rows by features, but has shape {shape}. Reshape your "
            f"data with {name}.reshape(-1, 1) for one feature or {name}.reshape(1, -1) for one row"
        )
    if not shape[1]:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def _not_finite(name: str, value: float, where: str, fill: str) -> ValueError:
    if not np.isnan(value):
        return ValueError(f"{name} has an infinite value in {where}; drop the row or correct it")
    return ValueError(f"{name} has NaN in {where}; drop the row, or {fill}")


def _read_sparse(X: Any, name: str) -> Any:
    check_shape(X.shape, name)
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} is complex; pass real numbers")
    values = csr_array(X, dtype=np.float64)
    if not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    bad = ~np.isfinite(values.data)
    if bad.any():
        at = bad.argmax()
        row = np.searchsorted(values.indptr, at, side="right") - 1
        where = f"row {row}, column {values.indices[at]}"
        raise _not_finite(name, values.data[at], where, "fill its gaps, as SimpleImputer does")
    return values


def check_names(estimator: Any, names: Array | None, count: int) -> None:
    """Refuse features other than those that `estimator` was fitted on."""
    owner, fitted = type(estimator).__name__, getattr(estimator, "feature_names_in_", None)
    if fitted is not None and names is not None and list(fitted) != list(names):
        unseen, missing = sorted(set(names) - set(fitted)), sorted(set(fitted) - set(names))
        message = "The feature names should match those that were passed during fit.\n"
        for title, group in (("unseen at fit time", unseen), (_MISSING, missing)):
            if group:
                message += f"Feature names {title}:\n" + "".join(f"- {n}\n" for n in group[:5])
        if not unseen and not missing:
            message += "Feature names must be in the same order as they were in fit.\n"
        raise ValueError(f"{message}Give X the columns {listing(fitted)}.")
    if count != estimator.n_features_in_:
        raise ValueError(
            f"X has {count} features, but {owner} is expecting {estimator.n_features_in_} "
            "features as input; pass the columns that it was fitted on"
        )
    if (fitted is None) != (names is None):
        has, was = ("does not have valid", "with") if names is None else ("has", "without")
        warn(f"X {has} feature names, but {owner} was fitted {was} feature names", DataWarning)


_MISSING = "seen at fit time, yet now missing"


def check_kernel_matrix(K: Array) -> None:
    """Refuse a precomputed matrix that is not square and symmetric."""
    if K.shape[0] != K.shape[1]:
        raise ValueError(
            f"with kernel='precomputed', X must be the square kernel matrix of the training rows, "
            f"but has shape {K.shape}"
        )
    limit = _ASYMMETRY * max(abs(K.diagonal()).max(), abs(K[0]).max())
    for start in range(0, len(K), _SCAN_ROWS):
        end = start + _SCAN_ROWS
        bad = abs(K[start:end, :end] - K[:end, start:end].T) > limit
        if bad.any():
            row, column = np.argwhere(bad)[0]
            raise ValueError(
                f"with kernel='precomputed', X must be symmetric, but row {start + row}, column "
                f"{column} differs from its mirror image; pass the kernel matrix of the rows"
            )


def check_same_order(**tables: Table) -> None:
    """Refuse pandas inputs whose indexes pair the rows otherwise than their positions do."""
    indexed = [(name, index) for name in tables if (index := index_of(tables[name])) is not None]
    for (first, ours), (second, theirs) in combinations(indexed, 2):
        if _pair_otherwise(ours, theirs):
            can_align = theirs.is_unique and ours.isin(theirs).all()
            remedy = f"pass {second}.loc[{first}.index]" if can_align else _JOIN
            raise unpaired(first, second, remedy)


def _pair_otherwise(ours: Any, theirs: Any) -> bool:
    if len(ours) != len(theirs) or ours.nlevels != theirs.nlevels or ours.equals(theirs):
        return False
    shared = ours.isin(theirs)
    if ours.dtype.kind not in "iu":
        return bool(shared.any())
    # One table may have been numbered afresh, and then shares numbers by chance.
    same_ends = ours[[0, -1]].equals(theirs[[0, -1]])
    return bool(same_ends or (shared.all() and theirs.isin(ours).all()))


def unpaired(first: str, second: str, remedy: str = _JOIN) -> ValueError:
    return ValueError(
        f"{first} and {second} have the same index labels on different rows. To pair rows by "
        f"label, {remedy}; to pair them by position, use reset_index(drop=True) on both"
    )
