"""Brings what was observed and what was predicted to the same classes."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._data import Target, check_same_order
from .._data.labels import check_classes, class_scores
from .._data.messages import listing
from .._data.names import numbers_rise
from .._data.target import (
    TargetSummary,
    agree,
    as_shares,
    check_declared,
    check_lengths,
    read_part,
    target_of,
)
from .._typing import Array, Table

# Another order of the columns is taken for the right one if it cuts the squared error to this
# share, by so many standard errors. It takes some rows to tell, and more than the most are no help.
_GAIN, _STANDARD_ERRORS = 0.9, 6
_FEWEST_ROWS, _MOST_ROWS = 25, 2000
_LONGEST_SCALE = 11  # points, as from 0 to 10


def _names(summary: TargetSummary) -> list[Any] | None:
    """The classes that an argument names, in its own order."""
    if summary.order is not None:
        return summary.order.tolist()
    return None if summary.columns == list(range(summary.width)) else summary.columns


def check_same_classes(**orders: list[Any] | None) -> None:
    """Refuse two arguments that order the same classes differently, and not just in reverse."""
    (name, first), (other, second) = orders.items()
    ours, theirs = (list(map(str, order or ())) for order in (first, second))
    if set(ours) == set(theirs) and ours not in (theirs, theirs[::-1]) and not numbers_rise(ours):
        raise ValueError(
            f"{name} has its classes in the order {listing(ours)}, but {other} has "
            f"{listing(theirs)}; put both in one order, lowest first"
        )


def _shared_classes(summaries: dict[str, TargetSummary]) -> Array:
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
        return agree([table], None, name)[0]
    (other,) = summaries.keys() - tables.keys()
    labels: Any = summaries[other].distinct
    if len(labels) != table.width:
        raise ValueError(
            f"{other} has the labels {listing(labels)}, and which of the {table.width} columns of "
            f"{name} they stand for is unknown; pass classes=[...], such as the model's classes_"
        )
    return agree([summaries[other]], None, other)[0]


def _check_columns_match(named: Target, plain: Array, name: str, other: str) -> None:
    """Refuse unnamed columns of `other` that fit far better with the classes in another order."""
    rows = slice(None, None, -(-len(plain) // _MOST_ROWS))
    shares, plain = as_shares(named.values[rows], len(named.classes)), plain[rows]
    if len(shares) < _FEWEST_ROWS or plain.ndim == 1:
        return
    order = linear_sum_assignment(plain.T @ shares, maximize=True)[1]
    given, best = (((table - plain) ** 2).sum(axis=1) for table in (shares, shares[:, order]))
    gain = given - best
    sure = gain.mean() * np.sqrt(len(gain)) > _STANDARD_ERRORS * gain.std()
    if sure and best.sum() < _GAIN * given.sum():
        raise ValueError(
            f"{name} has the classes {listing(named.classes)}, but the unnamed columns of {other} "
            f"fit far better as {listing(named.classes[order])}; pass classes=[...] in the order "
            f"of {other}'s columns, such as the model's classes_, or name those columns"
        )


def _check_no_class_is_skipped(labels: Array) -> None:
    """Refuse a short scale with a step that neither side has, since distances depend on it."""
    hundredths = np.rint(100 * class_scores(labels)).astype(np.int64)
    span, step = np.ptp(hundredths), max(np.gcd.reduce(np.diff(hundredths)), 1)
    if step % 100 == 0 and span < 100 * _LONGEST_SCALE:
        step = 100  # 1, 3 and 5 are more likely stars than steps of 2
    if len(labels) <= span // step < _LONGEST_SCALE:
        skipped = np.setdiff1d(np.arange(hundredths[0], hundredths[-1], step), hundredths) / 100
        raise ValueError(
            f"neither Y_true nor Y_pred has the labels [{', '.join(f'{k:g}' for k in skipped)}], "
            f"and distances depend on whether those are classes; pass classes=[...] with the whole "
            "scale"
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
    implied, summaries = classes is None, {"Y_true": first, "Y_pred": second}
    order = _shared_classes(summaries) if implied else check_classes(classes)
    true, predicted = (target_of(part, order, name, fitted=implied) for name, part in parts.items())
    if not implied:
        return true, predicted
    if _names(first) and _names(second):
        if (first.order is None) == (second.order is None):  # else the declared order holds
            check_same_classes(Y_true=_names(first), Y_pred=_names(second))
    elif _names(first):
        _check_columns_match(true, predicted.values, "Y_true", "Y_pred")
    elif _names(second):
        _check_columns_match(predicted, true.values, "Y_pred", "Y_true")
    elif counts_steps and true.kind == predicted.kind == "labels":
        _check_no_class_is_skipped(order)
    return true, predicted
