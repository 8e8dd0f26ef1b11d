"""Measures that are a mean over rows. Lower is better."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import xlogy

from .._data import check_parameters, check_weights
from .._data.parameters import FLAG
from .._data.partitions import in_memory
from .._typing import Array, Table
from ._inputs import read_pair

# From true and predicted shares to one loss a row.
RowLoss = Callable[[Array, Array], Array]


def _cumulative_errors(true: Array, predicted: Array) -> Array:
    return (true - predicted)[:, :-1].cumsum(axis=1)


def maec_rows(true: Array, predicted: Array) -> Array:
    return np.einsum("ik->i", abs(_cumulative_errors(true, predicted)))


def ranked_probability_rows(true: Array, predicted: Array) -> Array:
    return np.einsum("ik->i", _cumulative_errors(true, predicted) ** 2)


def squared_rows(true: Array, predicted: Array) -> Array:
    return np.einsum("ik->i", (true - predicted) ** 2)


def log_rows(true: Array, predicted: Array) -> Array:
    return 0.0 - np.einsum("ik->i", xlogy(true, predicted))


def average(values: Array, weights: Array | None) -> float:
    if weights is None:
        return float(values.mean())
    used = weights > 0  # an ignored row may have an infinite loss
    return float(np.average(values[used], weights=weights[used]))


def _measure(
    loss: RowLoss, Y_true: Table, Y_pred: Table, sample_weight: Table, classes: Any, per_row: bool
) -> Any:
    check_parameters({"per_row": per_row}, per_row=FLAG)
    if per_row and sample_weight is not None:
        raise ValueError("sample_weight applies to the mean only; leave it out with per_row=True")
    Y_true, Y_pred, sample_weight = in_memory(
        Y_true=Y_true, Y_pred=Y_pred, sample_weight=sample_weight
    )
    counts_steps = loss in (maec_rows, ranked_probability_rows)
    true, predicted = read_pair(Y_true, Y_pred, classes, counts_steps=counts_steps)
    values = loss(true.shares(), predicted.shares())
    return values if per_row else average(values, check_weights(sample_weight, len(values)))


def maec(
    Y_true: Table,
    Y_pred: Table,
    sample_weight: Table = None,
    *,
    classes: Any = None,
    per_row: bool = False,
) -> Any:
    """Mean absolute error of cumulative shares, summed over classes (section 4.2).

    It is how far shares must move, counted in classes, to turn the prediction into the truth. It is
    not divided by K.

    Parameters
    ----------
    Y_true, Y_pred : table of shape (n, K), or n labels
        Shares, percents or counts, lowest class first; each row is divided by its total. Negative
        shares are refused. Two frames with the same column names are matched by name.
    sample_weight : array of shape (n,), optional
    classes : list, optional
        The classes from lowest to highest. Labels need it when they are words of unknown order, or
        leave a class out. It also says what unnamed columns of `Y_pred` stand for.
    per_row : bool, default=False
        Return each row's value instead of the mean.

    Returns
    -------
    float, or array of shape (n,)

    Examples
    --------
    >>> from popm.metrics import maec
    >>> maec([[1, 0, 0]], [[0.5, 0.25, 0.25]])
    0.75
    >>> maec([1, 3], [[0, 0, 1], [0, 0, 1]], classes=[1, 2, 3], per_row=True)
    array([2., 0.])
    """
    return _measure(maec_rows, Y_true, Y_pred, sample_weight, classes, per_row)


def ranked_probability_score(
    Y_true: Table,
    Y_pred: Table,
    sample_weight: Table = None,
    *,
    classes: Any = None,
    per_row: bool = False,
) -> Any:
    """Mean squared error of cumulative shares, summed over classes and not divided by K - 1.

    Parameters and result are as for `maec`.

    Examples
    --------
    >>> from popm.metrics import ranked_probability_score
    >>> ranked_probability_score([[1, 0, 0]], [[0.5, 0.25, 0.25]])
    0.3125
    """
    return _measure(ranked_probability_rows, Y_true, Y_pred, sample_weight, classes, per_row)


def squared_loss(
    Y_true: Table,
    Y_pred: Table,
    sample_weight: Table = None,
    *,
    classes: Any = None,
    per_row: bool = False,
) -> Any:
    """Mean squared error of shares, summed over classes (section 3).

    It ignores the order of the classes. Parameters and result are as for `maec`.

    Examples
    --------
    >>> from popm.metrics import squared_loss
    >>> squared_loss([[1, 0, 0]], [[0.5, 0.25, 0.25]])
    0.375
    """
    return _measure(squared_rows, Y_true, Y_pred, sample_weight, classes, per_row)


def soft_log_loss(
    Y_true: Table,
    Y_pred: Table,
    sample_weight: Table = None,
    *,
    classes: Any = None,
    per_row: bool = False,
) -> Any:
    """Mean of ``-sum(true * log(predicted))``: the loss that the paper's models minimise.

    Nothing is clipped, so it is infinite if a class with a true share is predicted as exactly 0.
    Parameters and result are as for `maec`.

    Examples
    --------
    >>> from popm.metrics import soft_log_loss
    >>> round(soft_log_loss([[1, 0, 0]], [[0.5, 0.25, 0.25]]), 4)
    0.6931
    """
    return _measure(log_rows, Y_true, Y_pred, sample_weight, classes, per_row)
