"""Votes from a wide table: one row an item, one column a rater."""

import re
from numbers import Real
from statistics import median_low
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._data import check_parameters, check_same_order, frames
from .._data.labels import check_classes, check_gaps_are_no_class, declared_order, meaning
from .._data.messages import listing
from .._data.names import words_of
from .._data.tables import as_array, column_name, missing
from .._data.target import TargetBlock, agree, check_declared, check_lengths, encode, read_part
from .._typing import Array, Table
from ._votes import Votes, assemble, column_names

_IDENTIFIER = re.compile(r".*\b(id|item|index|unnamed)\b.*|case|no|nr|number|row|sample|subject")
# On so few items a rater's votes may well count up, or all differ from the others'.
_FEW_ITEMS = 5
# No rater's votes all lie this many widths of the scale away from the others'.
_SCALES_AWAY = 3


def from_raters(
    table: Table,
    *,
    raters: Any = None,
    classes: Any = None,
    features: Any = None,
    unmatched: str = "raise",
) -> Votes:
    """Count the labels in each row of a table with one column a rater.

    Parameters
    ----------
    table : frame or 2-D array
        NaN, None and blank text are gaps, where a rater gave no vote.
    raters : list of column names, optional
        By default, every column that is not one of `features`.
    classes : list, optional
        As for `from_long`.
    features : list of column names, or a table, optional
        Columns of `table`, or a table whose rows match those of `table` by position.
    unmatched : {"raise", "drop"}, default="raise"
        What to do with a row that nobody rated.

    Returns
    -------
    Votes
        Rows keep their order, and their pandas index.

    Examples
    --------
    >>> from popm.targets import from_raters
    >>> table = [["mild", "severe", "mild", "mild"], [None, "severe", "", "severe"]]
    >>> from_raters(table, classes=["mild", "severe"]).Y
    array([[0.75, 0.25],
           [0.  , 1.  ]])
    """
    check_parameters({"unmatched": unmatched})
    frames.require_in_memory(table=table, features=features)
    columns, X = _split(table, raters, features)
    counts, order = _count(columns, None if classes is None else check_classes(classes), raters)
    voted = counts.any(axis=1)
    if unmatched == "raise" and not voted.all():
        raise ValueError(
            f"table row {voted.argmin()} has no votes; correct it, or pass unmatched='drop' to "
            "leave such rows out"
        )
    rows, index = np.flatnonzero(voted), frames.index_of(table)
    X = None if X is None else frames.take_rows(X, rows)
    return assemble(table, counts[rows], order, X, rows, None if index is None else index[rows])


def _split(table: Table, raters: Any, features: Any) -> tuple[dict[str, Table], Table]:
    """The raters' columns, by their names in messages, and the features."""
    named = features is not None and not issparse(features) and np.ndim(features) < 2
    if frames.is_frame(table):
        taken = column_names(table, features, "features") if named else []
        rest = [name for name in frames.column_labels(table) or () if name not in taken]
        names = column_names(table, rest if raters is None else raters, "raters")
        columns = {column_name(names, at): table[name] for at, name in enumerate(names)}
        X = frames.take_columns(table, taken) if named else features
    else:
        if named or raters is not None:
            raise TypeError("columns can be named only in a frame; pass just the raters as table")
        values = as_array(table, "table")
        if values.ndim != 2 or not values.shape[1]:
            raise ValueError(f"table must have one column a rater, but has shape {values.shape}")
        columns = {column_name(None, at): column for at, column in enumerate(values.T)}
        X = features
    if X is not None:
        X = X.tocsr() if issparse(X) else X if frames.library_of(X) else as_array(X, "features")
        check_lengths(len(table), X.shape[0], "features", "table")
        check_same_order(table=table, features=X)
    return {f"table {where}": column for where, column in columns.items()}, X


def _count(columns: dict[str, Table], classes: Array | None, raters: Any) -> tuple[Array, Array]:
    if classes is None:
        classes = _declared(columns)
    parts: dict[str, tuple[TargetBlock, Array]] = {}
    for where, column in columns.items():
        labels = as_array(column, where)
        gaps = missing(labels)
        if gaps.all():
            continue
        # A gap borrows the vote before it, so that messages still name the right row.
        labels = labels[np.maximum.accumulate(np.where(gaps, 0, np.arange(len(gaps))))]
        start = int(gaps.argmin())
        part = read_part(labels[start:], where, start)
        votes = np.bincount(part.values[~gaps[start:]])
        parts[where] = part._replace(summary=part.summary._replace(counts=votes)), gaps
    if not parts:
        raise ValueError("table has no votes at all; check raters")
    summaries = [part.summary for part, _ in parts.values()]
    if classes is None and raters is None:
        _check_raters({where: part for where, (part, _) in parts.items()})
    if classes is not None and any(gaps.any() for _, gaps in parts.values()):
        seen = [label for summary in summaries for label in summary.distinct]
        check_gaps_are_no_class(classes, seen, "table")
    order = agree(summaries, classes, "table")[0]
    counts = np.zeros((len(gaps), len(order)))
    for where, (part, gaps) in parts.items():
        start = int(gaps.argmin())
        counts[~gaps, encode(part, order, None, where, start)[~gaps[start:]]] += 1
    return counts, order


def _declared(columns: dict[str, Table]) -> Array | None:
    """The order that the columns carry, if any do."""
    first = None
    for where, column in columns.items():
        if (order := declared_order(column)) is None:
            continue
        if first is not None and order.tolist() != first.tolist():
            raise ValueError(
                f"{where} orders its classes {listing(order)}, but an earlier column has "
                f"{listing(first)}; pass classes=[lowest, ..., highest]"
            )
        first = order
    return None if first is None else check_declared(first, "table")


def _check_raters(parts: dict[str, TargetBlock]) -> None:
    """Refuse a column that is not votes, such as an item's name or number."""
    values = {where: list(map(meaning, part.summary.distinct)) for where, part in parts.items()}
    worded = [where for where in parts if not all(isinstance(v, Real) for v in values[where])]
    if 2 * len(worded) > len(parts) or len(parts) < 2:
        return  # words have no order, which is refused in its turn
    for where in worded:
        word = next(value for value in values[where] if not isinstance(value, Real))
        raise ValueError(
            f"{where} holds text ({word!r}), but other columns hold numbers; correct it, or leave "
            "it out with raters=[...]"
        )
    votes = {where: np.array(values[where], float)[parts[where].values] for where in parts}
    usual = median_low(map(len, values.values()))
    for where, own in votes.items():
        others = [key for key in parts if key != where]
        others = [key for key in others if len(values[key]) <= usual] or others
        if _is_no_rater(where, own, np.concatenate([votes[key] for key in others])):
            raise ValueError(
                f"{where} has values from {own.min():g} to {own.max():g}, and looks like an item "
                "number or a feature; name the raters with raters=[...]"
            )


def _is_no_rater(where: str, own: Array, others: Array) -> bool:
    count, low, high = len(np.unique(own)), others.min(), others.max()
    if count == len(own) > 2 and _IDENTIFIER.fullmatch(words_of(where.split(" ", 2)[2])):
        return True
    if len(own) > _FEW_ITEMS and (np.diff(own) == 1).all():
        return True
    if max(own.min() - high, low - own.max()) > _SCALES_AWAY * max(high - low, 3):
        return True
    unused = own[~np.isin(own, others)]
    return len(np.unique(unused)) > 2 and len(unused) > max(0.6 * len(own), 3 * _FEW_ITEMS)
