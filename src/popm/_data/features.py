"""Checks of X."""

import math
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, issparse

from .._backend.native import core, threads
from .._typing import Array, Table
from .messages import DataWarning, listing, warn
from .tables import as_floats, column_name, for_core

_ENCODERS = "popm.FrameEncoder in a pipeline or AutoMembership, fitted on a data frame in memory"
_REMEDY = f"convert it to plain numbers, or encode it with {_ENCODERS}"
# Rows that are scanned at once, so that no check copies a large table.
_SCAN_ROWS = 256
_ASYMMETRY = 1e-5  # of the largest entry: above float32's rounding


def read_features(
    X: Table, name: str = "X", *, sparse: bool = False, offset: int = 0, fitted: Any = None
) -> tuple[Any, Array | None]:
    """A finite matrix that the core can read, maybe with no rows, and its feature names.

    `offset` is the number of the first row in messages. `fitted` is an estimator to match.
    """
    if type(X) is np.ndarray or not issparse(X):
        values, columns = as_floats(X, name, _REMEDY, offset)
    elif sparse:
        values, columns = X, None
    else:
        raise TypeError(
            f"{name} is sparse, which only ProportionalOdds, ProportionalOddsCV and "
            f"AutoMembership take; use {name}.toarray()"
        )
    check_shape(values.shape, name)
    names = feature_names(columns)
    if fitted is not None:
        check_names(fitted, names, values.shape[1])
    if isinstance(values, np.ndarray):
        values = for_core(values)
        # A sum is not finite if any term is not, and needs no copy of X.
        is_finite = math.isfinite(sum(core.moments(values, None, None, threads())[0].tolist()))
    else:
        values = _canonical(values, name)
        is_finite = np.isfinite(values.data).all()
    if not is_finite:
        _check_finite(values, columns, name, offset)
    return values, names


def _canonical(X: Any, name: str) -> Any:
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} is complex; pass real numbers")
    values = csr_array(X, dtype=np.float64, copy=not getattr(X, "has_canonical_format", False))
    values.sum_duplicates()
    return values


def _check_finite(values: Any, columns: list[Any] | None, name: str, offset: int) -> None:
    fill = "as SimpleImputer does" if issparse(values) else f"with {_ENCODERS}"
    for start in range(0, values.shape[0], _SCAN_ROWS):
        cells = coo_array(values[start : start + _SCAN_ROWS])
        for at in np.flatnonzero(~np.isfinite(cells.data)):
            where = f"row {offset + start + cells.row[at]}, {column_name(columns, cells.col[at])}"
            is_gap = np.isnan(cells.data[at])
            remedy = f"fill its gaps {fill}" if is_gap and name == "X" else "correct it"
            found = "NaN" if is_gap else "an infinite value"
            raise ValueError(f"{name} has {found} in {where}; drop the row, or {remedy}")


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


def check_names(estimator: Any, names: Array | None, count: int) -> None:
    """Refuse features other than those that `estimator` was fitted on."""
    owner, fitted = type(estimator).__name__, getattr(estimator, "feature_names_in_", None)
    if fitted is not None and names is not None and list(fitted) != list(names):
        unseen, missing = sorted(set(names) - set(fitted)), sorted(set(fitted) - set(names))
        message = "The feature names should match those that were passed during fit.\n"
        groups = {"unseen at fit time": unseen, "seen at fit time, yet now missing": missing}
        for title, group in groups.items():
            if group:
                message += f"Feature names {title}:\n" + "".join(f"- {n}\n" for n in group[:5])
        if not unseen and not missing:
            message += "Feature names must be in the same order as they were in fit.\n"
        raise ValueError(f"{message}Give X the columns {listing(fitted)}.")
    check_positions(owner, estimator.n_features_in_, count, fitted is not None, names is not None)


def check_positions(owner: str, expected: int, count: int, was_named: bool, named: bool) -> None:
    """Without names on both sides, columns are matched by position, as in scikit-learn."""
    if count != expected:
        raise ValueError(
            f"X has {count} features, but {owner} is expecting {expected} features as input; pass "
            "the columns that it was fitted on"
        )
    if named != was_named:
        has, was = ("has", "without") if named else ("does not have valid", "with")
        message = f"X {has} feature names, but {owner} was fitted {was} feature names"
        warn(f"{message}; matching by position", DataWarning)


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
