"""Votes from a long table: one row a vote, or one row an item and class."""

from typing import Any

import numpy as np

from .._backend.memory import require_memory
from .._data import check_target
from .._data.frames import (
    column_labels,
    frame_columns,
    index_of,
    is_frame,
    library_of,
    require_in_memory,
    take_columns,
    take_rows,
    to_list,
)
from .._data.labels import caseless, factorize, tidy
from .._data.messages import show
from .._data.shares import check_columns_are_classes, find_row_of_totals, read_shares
from .._data.tables import as_array, as_floats
from .._typing import Array, Table
from ._votes import Votes, assemble, column_names, drops, missing


def from_long(
    table: Table,
    *,
    item: Any,
    label: Any,
    classes: Any = None,
    count: Any = None,
    features: Any = None,
    unmatched: str = "raise",
) -> Votes:
    """Count the votes of a long table, giving one row an item.

    Parameters
    ----------
    table : pandas, polars or Arrow frame
    item : column name, or a list of them
        What was voted on. Rows with the same item and label are added up.
    label : column name
        The class that was voted for.
    classes : list, optional
        The classes from lowest to highest. Needed unless the labels are numbers, an ordered pandas
        Categorical or a polars Enum.
    count : column name, optional
        How many votes a row stands for. By default one.
    features : list of column names, or a frame, optional
        Columns of `table` that are constant within an item; items then come in the order of their
        first row. Or a frame with one row an item, matched on the `item` columns (or a pandas index
        of that name); items then come in its order, and `X` has its other columns.
    unmatched : {"raise", "drop"}, default="raise"
        What to do with an item that has no votes, or has no row in a `features` frame.

    Returns
    -------
    Votes
        With pandas, the index of each table is the item.

    Examples
    --------
    >>> import pandas as pd
    >>> from popm.targets import from_long
    >>> table = pd.DataFrame({"wine": ["b", "a", "b"], "vote": ["poor", "good", "good"]})
    >>> from_long(table, item="wine", label="vote", classes=["poor", "good"]).Y.to_numpy()
    array([[0.5, 0.5],
           [0. , 1. ]])
    """
    drop = drops(unmatched)
    require_in_memory(table=table, features=features)
    if not is_frame(table):
        raise TypeError(
            f"table must be a pandas, polars or Arrow frame, not {type(table).__name__}"
        )
    item = column_names(table, item, "item")
    ranks, order = _read_labels(table, label, classes, item)
    codes, first = _group(table, item, "table")
    size = len(first) * len(order)
    require_memory(24.0 * size, "the table of counts", "check item and label")
    cells = np.bincount(codes * len(order) + ranks, _read_counts(table, count), size)
    counts = cells.reshape(len(first), len(order)).astype(np.float64)
    items = take_rows(take_columns(table, item), first)
    keys = _keys(items)
    if is_frame(features):
        X, rows = _join(features, table, item, keys, first, drop)
    else:
        X, rows = _constant(table, features, codes, first, keys), np.arange(len(first))
    voted = counts[rows].sum(axis=1) > 0
    if not (drop or voted.all()):
        at = rows[voted.argmin()]
        raise ValueError(
            f"the item {_named(keys[at])} (table row {first[at]}) has no votes, since all its "
            f"counts are 0; {_OR_DROP}"
        )
    rows = rows[voted]
    if count is not None and len(rows) and len(order) > 1:
        summary = [read_shares(counts[rows], "table")[-1]]
        if (row := find_row_of_totals(summary)) is not None:
            raise ValueError(
                f"the item {_named(keys[rows[row]])} (table row {first[rows[row]]}) has the counts "
                "of other items added up; drop it, or read that item apart if it is no total"
            )
        if classes is None:
            check_columns_are_classes(summary, order.tolist(), "Y")
    items = take_rows(items, rows)
    X = None if X is None else take_rows(X, np.flatnonzero(voted))
    if library_of(table) == "pandas":
        items = items.set_index(item, drop=False)
        X = None if X is None else X.set_axis(items.index)
    return assemble(table, counts[rows], order, X, items, index_of(items))


_OR_DROP = "correct it, or pass unmatched='drop' to leave such items out"


def _one_column(table: Table, name: Any, argument: str) -> tuple[Table, str]:
    names = column_names(table, name, argument)
    if names[1:]:
        raise ValueError(f"{argument} must name one column; got {names!r}")
    return table[names[0]], f"table column {show(names[0])}"


def _read_labels(table: Table, label: Any, classes: Any, item: list[Any]) -> tuple[Array, Array]:
    column, where = _one_column(table, label, "label")
    if column_names(table, label, "label")[0] in item:
        raise ValueError(f"{where} is both the label and part of item; remove it from item")
    target = check_target(column, classes, where)
    return target.values, target.classes


def _read_counts(table: Table, count: Any) -> Array | None:
    if count is None:
        return None
    column, where = _one_column(table, count, "count")
    counts = as_floats(column, where, "convert it to plain numbers")[0].astype(np.float64)
    bad = ~np.isfinite(counts) | (counts < 0)
    if bad.any():
        row = bad.argmax()
        raise ValueError(
            f"{where} has {counts[row]:g} in row {row}; a count must be finite and not negative, "
            "so correct it (0 for no votes) or drop the row"
        )
    return counts


def _codes(column: Table) -> tuple[Array, Array]:
    """The distinct values, and each row's place among them: -1 where the value is missing."""
    values = as_array(column, "table")
    known = ~missing(values)
    codes = np.full(len(values), -1, dtype=np.int64)
    values = values[known]
    if values.dtype.kind in "mM":
        distinct, codes[known] = np.unique(values, return_inverse=True)
    else:
        distinct, codes[known] = factorize(values)
    if distinct.dtype == object:  # a stray space makes no new item
        distinct, merged = factorize(np.fromiter(map(tidy, distinct), object, len(distinct)))
        codes[known] = merged[codes[known]]
    return distinct, codes


def _group(table: Table, item: list[Any], owner: str) -> tuple[Array, Array]:
    """Each row's item, numbered in order of appearance, and each item's first row."""
    combined = np.zeros(len(table), dtype=np.int64)
    for name in item:
        distinct, codes = _codes(table[name])
        where = f"{owner} column {show(name)}"
        if (codes < 0).any():
            raise ValueError(f"{where} has no item in row {codes.argmin()}; fill or drop that row")
        _check_cases(distinct, codes, where)
        merged = combined * len(distinct) + codes
        _, first, combined = np.unique(merged, return_index=True, return_inverse=True)
    return first.argsort().argsort()[combined], np.sort(first)


def _check_cases(distinct: Array, codes: Array, where: str) -> None:
    seen: dict[str, int] = {}
    for place, value in enumerate(distinct if distinct.dtype == object else ()):
        if (other := seen.setdefault(str(value).casefold(), place)) != place:
            raise ValueError(
                f"{where} has both {show(distinct[other])} and {show(value)} (row "
                f"{(codes == place).argmax()}); spell them alike, or else number the items"
            )


def _keys(items: Table) -> list[tuple[Any, ...]]:
    return list(zip(*(map(tidy, to_list(c)) for c in frame_columns(items)), strict=True))


def _named(key: tuple[Any, ...]) -> str:
    return repr(key if key[1:] else key[0])


def _constant(table: Table, features: Any, codes: Array, first: Array, keys: list[Any]) -> Table:
    """The feature columns, from each item's first row."""
    if features is None:
        return None
    if np.ndim(features) > 1:
        raise TypeError("features must be column names, or a frame that has the item columns")
    names = column_names(table, features, "features")
    for name in names:
        values = _codes(table[name])[1]
        differs = values != values[first[codes]]
        if differs.any():
            row = differs.argmax()
            raise ValueError(
                f"the feature {show(name)} differs between table rows {first[codes[row]]} and "
                f"{row}, both of the item {_named(keys[codes[row]])}; correct it, or add the "
                "column to item"
            )
    return take_rows(take_columns(table, names), first)


def _join(
    features: Table, table: Table, item: list[Any], keys: list[Any], first: Array, drop: bool
) -> tuple[Table, Array]:
    """The rows of `features` that have votes, without the item columns, and the item of each."""
    if library_of(features) != library_of(table):
        raise TypeError(f"features must be a {library_of(table)} frame, as table is; convert it")
    if (index := index_of(features)) is not None:
        levels = [name for name in item if name in index.names and name not in features.columns]
        features = features.reset_index(levels) if levels else features
    column_names(features, item, "item", "features")
    if not len(features):
        raise ValueError("features has no rows; give it one row an item")
    own = _keys(take_columns(features, item))
    codes, firsts = _group(features, item, "features")
    repeated = firsts[codes] != np.arange(len(codes))
    if repeated.any():
        row = repeated.argmax()
        raise ValueError(
            f"features has the item {_named(own[row])} in both rows {firsts[codes[row]]} and "
            f"{row}; keep one row an item"
        )
    places = {key: place for place, key in enumerate(keys)}
    rows = np.array([places.get(key, -1) for key in own])
    near = {tuple(map(caseless, own[row])): own[row] for row in np.flatnonzero(rows < 0)}
    for place in np.setdiff1d(np.arange(len(keys)), rows):
        twin = near.get(tuple(map(caseless, keys[place])))
        if twin or not drop:
            raise ValueError(
                f"the item {_named(keys[place])} (table row {first[place]}) has no row in "
                "features; " + (f"did you mean {_named(twin)}?" if twin else _OR_DROP)
            )
    if not drop and (rows < 0).any():
        row = rows.argmin()
        raise ValueError(
            f"the item {_named(own[row])} (features row {row}) has no votes in table; {_OR_DROP}"
        )
    others = [name for name in column_labels(features) or () if name not in item]
    return take_rows(take_columns(features, others), np.flatnonzero(rows >= 0)), rows[rows >= 0]
