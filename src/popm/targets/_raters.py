"""Votes from a wide table: one row an item, one column a rater."""

import re
from contextlib import nullcontext
from dataclasses import replace
from statistics import median_low
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._data import check_same_order
from .._data.frames import (
    column_labels,
    index_of,
    is_frame,
    library_of,
    require_in_memory,
    take_columns,
    take_rows,
)
from .._data.labels import check_classes, declared_order
from .._data.messages import doubt, listing, quietly
from .._data.nonanswers import words_of
from .._data.tables import as_array, as_floats, column_name
from .._data.target import Part, agree, check_declared, check_lengths, encode, read_part
from .._typing import Array, Table
from ._votes import Votes, assemble, column_names, drops, missing, refuse_text_for_numbers

_IDENTIFIER = re.compile(r".*\b(id|item|index|unnamed)\b.*|case|no|nr|number|row|sample|subject")
# With fewer items than this, a rater may well give each another label.
_FEW_ITEMS = 4
# No rater's votes all lie this many widths of the scale away from the others'.
_SCALES_AWAY = 3
# Where the others used each label this often, no rater casts most votes on three labels more.
_WELL_USED, _MOST = 4, 0.6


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
    drop = drops(unmatched)
    require_in_memory(table=table, features=features)
    columns, X = _split(table, raters, features)
    counts, order = _count(columns, None if classes is None else check_classes(classes))
    voted = counts.any(axis=1)
    if not (drop or voted.all()):
        raise ValueError(
            f"table row {voted.argmin()} has no votes; correct it, or pass unmatched='drop' to "
            "leave such rows out"
        )
    rows, index = np.flatnonzero(voted), index_of(table)
    X = None if X is None else take_rows(X, rows)
    return assemble(table, counts[rows], order, X, rows, None if index is None else index[rows])


def _split(table: Table, raters: Any, features: Any) -> tuple[dict[str, Table], Table]:
    """The raters' columns, by their names in messages, and the features."""
    named = features is not None and not issparse(features) and np.ndim(features) < 2
    if is_frame(table):
        taken = column_names(table, features, "features") if named else []
        rest = [name for name in column_labels(table) or () if name not in taken]
        names = column_names(table, rest if raters is None else raters, "raters")
        columns = {column_name(names, at): table[name] for at, name in enumerate(names)}
        X = take_columns(table, taken) if named else features
    else:
        if named or raters is not None:
            raise TypeError("columns can be named only in a frame; pass just the raters as table")
        values = as_array(table, "table")
        if values.ndim != 2 or not values.shape[1]:
            raise ValueError(f"table must have one column a rater, but has shape {values.shape}")
        columns = {column_name(None, at): column for at, column in enumerate(values.T)}
        X = features
    if X is not None and not library_of(X):
        X = X.tocsr() if issparse(X) else as_array(X, "features")
    if X is not None:
        check_lengths(len(table), X.shape[0], "features", "table")
        check_same_order(table=table, features=X)
    return {f"table {where}": column for where, column in columns.items()}, X


def _count(columns: dict[str, Table], classes: Array | None) -> tuple[Array, Array]:
    if classes is None:
        classes = _declared(columns)
    parts: dict[str, tuple[Part, Array]] = {}
    for where, column in columns.items():
        labels = as_array(column, where)
        gaps = missing(labels)
        if gaps.all():
            continue
        # A gap borrows the vote before it, so that messages still name the right row.
        labels = labels[np.maximum.accumulate(np.where(gaps, 0, np.arange(len(gaps))))]
        start = int(gaps.argmin())
        if classes is not None:
            refuse_text_for_numbers(np.where(gaps, np.array(None), labels), classes, where)
        part = read_part(labels[start:], where, start)
        parts[where] = replace(part, summary=replace(part.summary, rows=int((~gaps).sum()))), gaps
    if not parts:
        raise ValueError("table has no votes at all; check raters")
    sound = classes is not None or _check_raters({where: parts[where][0] for where in parts})
    with nullcontext() if sound else quietly():  # an item number is no code for no answer
        order = agree([part.summary for part, _ in parts.values()], classes, "table")[0]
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


def _check_raters(parts: dict[str, Part]) -> bool:
    """Warn of columns that are not votes, such as an item number, and say whether all is well."""
    labels = {where: np.asarray(part.summary.distinct) for where, part in parts.items()}
    if len({seen.dtype == object for seen in labels.values()}) > 1:
        texts = [where for where, seen in labels.items() if seen.dtype == object]
        if 2 * len(texts) > len(labels):
            where = next(where for where in labels if where not in texts)
            raise ValueError(
                f"{where} holds numbers, but most columns hold text; convert them alike, or name "
                "the raters with raters=[...]"
            )
        for where, seen in labels.items():
            remedy = "other columns hold numbers, so correct it or leave it out with raters=[...]"
            as_floats(seen[parts[where].values], where, remedy)
    if len(labels) < 2 or any(seen.dtype == object for seen in labels.values()):
        return True
    usual, sound = median_low(map(len, labels.values())), True
    for where, seen in labels.items():
        others = [key for key in labels if key != where]
        others = [key for key in others if len(labels[key]) <= usual] or others
        typical = np.unique(np.concatenate([labels[key] for key in others]).astype(float))
        if _is_no_rater(where, parts[where], typical, sum(parts[k].summary.rows for k in others)):
            doubt(
                f"{where} has values from {seen[0]} to {seen[-1]} and looks like an item number or "
                "a feature, but is counted as a rater; name the raters with raters=[...], or "
                "pass classes=[...] if these are votes"
            )
            sound = False
    return sound


def _is_no_rater(where: str, part: Part, typical: Array, cast: int) -> bool:
    """Whether a column is unlike the others, which `cast` so many votes on the labels `typical`."""
    seen = np.asarray(part.summary.distinct)
    low, high, votes = typical[0], typical[-1], seen[part.values]
    outside = ((votes < low) | (votes > high)).mean()
    each_once = len(seen) == part.summary.rows
    if each_once and len(seen) > 2 and _IDENTIFIER.fullmatch(words_of(where.split(" ", 2)[2])):
        return True
    each_once &= len(seen) >= _FEW_ITEMS
    if each_once and outside and (np.diff(votes) == 1).all():
        return True
    own = ~np.isin(seen, typical)
    if cast >= _WELL_USED * len(typical) and own.sum() > 2 and own[part.values].mean() > _MOST:
        return True
    varied = each_once or len(seen) > 2 * max(len(typical), 2)
    far = max(seen[0] - high, low - seen[-1]) > _SCALES_AWAY * max(high - low, 2)
    return far or (varied and outside > 0.5)
