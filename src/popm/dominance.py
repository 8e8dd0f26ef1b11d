"""Stochastic dominance between rows of shares (the paper's Definitions 1 to 3).

Rows may be shares, percents or counts, lowest class first. Here a 1-D input is one such row, never
a column of labels.
"""

from typing import Any

import numpy as np

from ._backend.memory import require_memory
from ._data import check_features, check_parameters, check_target
from ._data.frames import column_labels, is_frame
from ._data.parameters import FLAG, NOT_NEGATIVE
from ._data.tables import as_array
from ._predictors.heads import cumulate
from ._typing import Array, Table
from .metrics._concordance import ROUNDING, compare_curves, curves_of, pair_blocks
from .metrics._inputs import check_same_classes

__all__ = ["dominates", "from_cumulative", "is_monotone", "pairwise_dominates", "to_cumulative"]

# How far a running sum of shares may stray, in float32 and in float64.
_SINGLE_ROUNDING, _DOUBLE_ROUNDING = 1e-6, 1e-9


def _as_table(Y: Table, name: str) -> tuple[Table, bool]:
    """A table of rows, and whether it was given as one bare row."""
    table = Y if is_frame(Y) else as_array(Y, name)
    single = len(table.shape) == 1
    if len(table.shape) not in (1, 2) or table.shape[-1] < 2:
        raise ValueError(
            f"{name} has shape {table.shape}; pass K shares or an (n, K) table, with K of 2 or more"
        )
    return (table[None] if single else table), single


def _read_both(Y1: Table, Y2: Table) -> tuple[Array, Array, bool]:
    """The curves of both, and whether each was one bare row. Frames are matched by column name."""
    (Y1, single1), (Y2, single2) = _as_table(Y1, "Y1"), _as_table(Y2, "Y2")
    if Y1.shape[1] != Y2.shape[1]:
        raise ValueError(
            f"Y1 has {Y1.shape[1]} classes but Y2 has {Y2.shape[1]}; give both the same classes"
        )
    first = check_target(Y1, name="Y1")
    second = check_target(Y2, first.classes if is_frame(Y1) else None, "Y2", fitted=True)
    check_same_classes(Y1=column_labels(Y1), Y2=column_labels(Y2))
    return curves_of(first.values), curves_of(second.values), single1 and single2


def to_cumulative(Y: Table) -> Array:
    """Cumulative shares (Definition 1), in the shape of Y. Each row ends in exactly 1.

    Examples
    --------
    >>> from popm.dominance import to_cumulative
    >>> to_cumulative([[2, 1, 1], [0, 25, 75]])
    array([[0.5 , 0.75, 1.  ],
           [0.  , 0.25, 1.  ]])
    """
    table, single = _as_table(Y, "Y")
    running = cumulate(check_target(table).values)
    return running[0] if single else running


def from_cumulative(cumulative: Table) -> Array:
    """Shares from all K cumulative shares or percents: rows that rise from 0 or more to 1 or 100.

    Examples
    --------
    >>> from popm.dominance import from_cumulative
    >>> from_cumulative([0.5, 0.75, 1.0])
    array([0.5 , 0.25, 0.25])
    """
    table, single = _as_table(cumulative, "cumulative")
    values = check_features(table, "cumulative")[0]
    slack = _SINGLE_ROUNDING if values.dtype == np.float32 else _DOUBLE_ROUNDING
    values = values / np.where(values[:, -1:] > 10, 100.0, 1.0)
    short = abs(values[:, -1] - 1) > _SINGLE_ROUNDING
    if short.any():
        raise ValueError(
            f"cumulative row {short.argmax()} does not end in 1 or 100; include the last "
            "class's column"
        )
    shares = np.diff(values, axis=1, prepend=0)
    if (shares < -slack).any():
        row, column = np.argwhere(shares < -slack)[0]
        raise ValueError(
            f"cumulative falls in row {row}, column {column}; each row must rise from 0 or more"
        )
    shares = shares.clip(0)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares[0] if single else shares


def dominates(Y1: Table, Y2: Table, *, strict: bool = False, tol: float = ROUNDING) -> Any:
    """Whether each row of Y1 dominates the same row of Y2 (Definition 2).

    A row dominates another if none of its cumulative shares is larger: it leans to higher classes.

    Parameters
    ----------
    Y1, Y2 : table of shape (n, K), or one row
        One row is compared with every row of the other.
    strict : bool, default=False
        Also require that the rows differ (equation 11).
    tol : float, default=1e-12
        Cumulative shares this close count as equal.

    Returns
    -------
    bool array of shape (n,), or a bool for two bare rows

    Examples
    --------
    >>> from popm.dominance import dominates
    >>> dominates([[0, 1, 1], [1, 0, 1], [0, 1, 0]], [0, 1, 0])
    array([ True, False,  True])
    """
    check_parameters({"strict": strict, "tol": tol}, strict=FLAG, tol=NOT_NEGATIVE)
    first, second, single = _read_both(Y1, Y2)
    if len({first.shape[1], second.shape[1]} - {1}) > 1:
        raise ValueError(
            f"Y1 has {first.shape[1]} rows but Y2 has {second.shape[1]}; give both the same "
            "number, or use pairwise_dominates"
        )
    result = compare_curves(first, second, strict, tol)
    return bool(result[0]) if single else result


def pairwise_dominates(
    Y1: Table, Y2: Table = None, *, strict: bool = False, tol: float = ROUNDING
) -> Array:
    """A table whose entry (i, j) says whether row i of Y1 dominates row j of Y2.

    Y2 is Y1 by default. The options are those of `dominates`.

    Examples
    --------
    >>> from popm.dominance import pairwise_dominates
    >>> pairwise_dominates([[3, 1], [1, 3]], strict=True)
    array([[False, False],
           [ True, False]])
    """
    check_parameters({"strict": strict, "tol": tol}, strict=FLAG, tol=NOT_NEGATIVE)
    first, second, _ = _read_both(Y1, Y1 if Y2 is None else Y2)
    shape = first.shape[1], second.shape[1]
    work = f"a table of {shape[0]:,} by {shape[1]:,} pairs"
    require_memory(shape[0] * shape[1], work, "pass fewer rows of Y1 at a time")
    table = np.empty(shape, dtype=bool)
    for rows, block in pair_blocks(first, second, strict, tol):
        table[rows] = block
    return table


def is_monotone(model: Any, X: Table, *, tol: float = ROUNDING) -> bool:
    """Whether, on the rows of X, a higher latent score means a dominating prediction.

    This is Definition 3, except that predictions which are equal within `tol` may have different
    scores, as they do far out in the tails. For a model without `predict_latent` it is whether any
    score would do: whether every two predictions are ordered. The time grows as n log n.

    Parameters
    ----------
    model : fitted estimator whose `predict` gives shares
    X : table of shape (n, features)
    tol : float, default=1e-12
        As for `dominates`.

    Examples
    --------
    >>> from popm import ProportionalOdds
    >>> from popm.datasets import load_housing
    >>> from popm.dominance import is_monotone
    >>> X, Y = load_housing(return_X_y=True)
    >>> is_monotone(ProportionalOdds().fit(X, Y), X)
    True
    """
    check_parameters({"tol": tol}, tol=NOT_NEGATIVE)
    predicted = np.asarray(model.predict(X))
    if predicted.ndim != 2:
        raise TypeError(
            "model must predict shares, not labels; for an OrdinalClassifier pass its estimator_"
        )
    curves = curves_of(check_target(predicted, name="the prediction").values)
    has_latent = hasattr(model, "predict_latent")
    latent = np.asarray(model.predict_latent(X)) if has_latent else -curves.sum(axis=0)
    order = np.argsort(latent)
    curves, latent = curves[:, order], latent[order]
    # Each row against the lowest curves among all rows that score no higher, ties included.
    last_tie = np.searchsorted(latent, latent, side="right") - 1
    return bool((curves <= np.minimum.accumulate(curves, axis=1)[:, last_tie] + tol).all())
