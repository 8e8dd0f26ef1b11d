"""Brings what was observed and what was predicted to the same classes."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._data import Target, check_same_order
from .._data.labels import check_classes
from .._data.messages import doubt, listing
from .._data.names import has_rising_numbers, skipped_labels
from .._data.shares import arrange_columns
from .._data.target import (
    Summary,
    agree,
    as_shares,
    check_declared,
    check_lengths,
    read_part,
    target_of,
)
from .._typing import Array, Table

# Another order of the columns is suspected if it cuts the squared error to this share, or to the
# second share by so many standard errors, which noisy labels need. On a few rows of real tables, a
# weak model's error often halves by chance.
_CLEAR_GAIN, _SMALL_GAIN, _STANDARD_ERRORS = 0.25, 0.9, 6
# The rows needed for each of those, and the most that are tried.
_FEWEST_ROWS, _ROWS_FOR_ERRORS, _MOST_ROWS = 4, 15, 2000


def _names(summary: Summary) -> list[Any] | None:
    """The classes that an argument names, in its own order."""
    if summary.order is not None:
        return summary.order.tolist()
    return None if summary.columns == list(range(summary.width)) else summary.columns


def check_same_classes(**orders: list[Any] | None) -> None:
    """Warn if two arguments order the same classes differently, and not just in reverse."""
    (name, first), (other, second) = orders.items()
    ours, theirs = (list(map(str, order or ())) for order in (first, second))
    if (
        set(ours) == set(theirs)
        and ours not in (theirs, theirs[::-1])
        and not has_rising_numbers(ours)
    ):
        doubt(
            f"{name} has its classes in the order {listing(ours)}, but {other} has "
            f"{listing(theirs)}; they are matched by name, in the order of {name}. Put both in one "
            "order, or pass classes=[...]"
        )


def _shared_classes(summaries: dict[str, Summary]) -> Array:
    """The classes that the two arguments imply between them."""
    for name, summary in summaries.items():
        if summary.order is not None:
            return check_declared(summary.order, name)
    tables = {name: summary for name, summary in summaries.items() if summary.distinct is None}
    if not tables:
        return agree(list(summaries.values()), None, "Y_true with Y_pred")[0]
    name = max(tables, key=lambda name: (bool(_names(tables[name])), tables[name].width))
    table = tables[name]
    if len(tables) == 2 or _names(table):
        return arrange_columns(table.columns, table.width, None, name, fitted=False)[0]
    (other,) = summaries.keys() - tables.keys()
    labels = summaries[other].distinct
    assert labels is not None
    if len(labels) != table.width:
        raise ValueError(
            f"{other} has the labels {listing(labels)}, and which of the {table.width} columns of "
            f"{name} they stand for is unknown; pass classes=[...], such as the model's classes_"
        )
    return agree([summaries[other]], None, other)[0]


def _check_columns_match(named: Target, plain: Array, name: str, other: str) -> None:
    """Warn if the unnamed columns of `other` fit far better with the classes in another order."""
    rows = slice(None, None, -(-len(plain) // _MOST_ROWS))
    shares, plain = as_shares(named.values[rows], len(named.classes)), plain[rows]
    if len(shares) < _FEWEST_ROWS:
        return
    order = linear_sum_assignment(plain.T @ shares, maximize=True)[1]
    given, best = (((table - plain) ** 2).sum(axis=1) for table in (shares, shares[:, order]))
    gain = given - best
    sure = gain.mean() * np.sqrt(len(gain)) > _STANDARD_ERRORS * gain.std()
    sure &= len(gain) >= _ROWS_FOR_ERRORS
    if best.sum() < (_SMALL_GAIN if sure else _CLEAR_GAIN) * given.sum():
        doubt(
            f"{name} has the classes {listing(named.classes)}, but the unnamed columns of {other} "
            f"fit far better as {listing(named.classes[order])}; they are matched by position. "
            f"Pass classes=[...] in the order of {other}'s columns, such as the model's classes_, "
            "or name those columns"
        )


def _check_no_class_is_skipped(labels: Array) -> None:
    if skipped := skipped_labels(labels.tolist()):
        doubt(
            f"neither Y_true nor Y_pred has the labels {listing(skipped)}, so distances are "
            f"counted in steps of {listing(labels)} alone; pass classes=[...] with the whole scale"
        )


def read_pair(
    Y_true: Table, Y_pred: Table, classes: Any, *, counts_steps: bool = False
) -> tuple[Target, Target]:
    """Both on the same classes. With `counts_steps`, a class that neither has would matter."""
    check_same_order(Y_true=Y_true, Y_pred=Y_pred)
    parts = {"Y_true": read_part(Y_true, "Y_true"), "Y_pred": read_part(Y_pred, "Y_pred")}
    first, second = (part.summary for part in parts.values())
    check_lengths(first.rows, second.rows, "Y_pred", "Y_true")
    if not first.rows:
        raise ValueError("Y_true has no rows: 0 sample(s); pass some")
    implied = classes is None
    order = (
        _shared_classes({"Y_true": first, "Y_pred": second}) if implied else check_classes(classes)
    )
    true, predicted = (target_of(part, order, name, fitted=implied) for name, part in parts.items())
    if not implied:
        return true, predicted
    if _names(first) and _names(second):
        if (first.order is None) == (second.order is None):  # else the declared order holds
            check_same_classes(Y_true=_names(first), Y_pred=_names(second))
    elif _names(first):
        if predicted.kind != "labels":
            _check_columns_match(true, predicted.values, "Y_true", "Y_pred")
    elif _names(second):
        if true.kind != "labels":
            _check_columns_match(predicted, true.values, "Y_pred", "Y_true")
    elif counts_steps and true.kind == predicted.kind == "labels":
        _check_no_class_is_skipped(order)
    return true, predicted
