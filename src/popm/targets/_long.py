"""Votes from a long table: one row a vote, or one row an item and class."""

from typing import Any

import numpy as np

from .._backend.memory import require_memory
from .._data import check_parameters, check_target, frames
from .._data.labels import caseless, tidy
from .._data.margins import check_columns, row_of_totals
from .._data.messages import show
from .._data.pairing import skips_blank_rows
from .._data.shares import read_shares
from .._data.tables import as_floats
from .._typing import Array, Table
from ._votes import Votes, assemble, column_names

_OR_DROP = "correct it, or pass unmatched='drop' to leave such items out"


@skips_blank_rows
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
    check_parameters({"unmatched": unmatched})
    frames.require_in_memory(table=table, features=features)
    if not frames.is_frame(table):
        kind = type(table).__name__
        raise TypeError(f"table must be a pandas, polars or Arrow frame, not {kind}")
    item, drop = column_names(table, item, "item"), unmatched == "drop"
    column, where = _one_column(table, label, "label")
    if column_names(table, label, "label")[0] in item:
        raise ValueError(f"{where} is both the label and part of item; remove it from item")
    target, items = check_target(column, classes, where), _Items(table, item, "table")
    shape = len(items.first), len(target.classes)
    require_memory(24.0 * shape[0] * shape[1], "the table of counts", "check item and label")
    counts = np.zeros(shape)
    np.add.at(counts, (items.codes, target.values), _read_counts(table, count))
    if frames.is_frame(features):
        X, rows = _join(features, table, item, items, drop)
    else:
        X, rows = _constant(table, features, items), np.arange(len(counts))
    voted = counts[rows].any(axis=1)
    if not (drop or voted.all()):
        empty = items.title(rows[voted.argmin()])
        raise ValueError(f"{empty} has no votes, since all its counts are 0; {_OR_DROP}")
    rows = rows[voted]
    if count is not None and len(rows) and shape[1] > 1:
        sketch = read_shares(counts[rows], "table")[-1]
        if (row := row_of_totals(sketch)) is not None:
            raise ValueError(
                f"{items.title(rows[row])} has the counts of other items added up; drop it, or "
                "read that item apart if it is no total"
            )
        if classes is None:
            check_columns(sketch, target.classes.tolist(), "Y")
    kept = frames.take_rows(items.table, rows)
    X = None if X is None else frames.take_rows(X, np.flatnonzero(voted))
    if frames.library_of(table) == "pandas":
        kept = kept.set_index(item, drop=False)
        X = None if X is None else X.set_axis(kept.index)
    return assemble(table, counts[rows], target.classes, X, kept, frames.index_of(kept))


def _one_column(table: Table, name: Any, argument: str) -> tuple[Table, str]:
    names = column_names(table, name, argument)
    if names[1:]:
        raise ValueError(f"{argument} must name one column; got {names!r}")
    return table[names[0]], f"table column {show(names[0])}"


def _read_counts(table: Table, count: Any) -> Array | float:
    if count is None:
        return 1.0
    column, where = _one_column(table, count, "count")
    counts = as_floats(column, where, "convert it to plain numbers")[0].astype(np.float64)
    if (bad := ~np.isfinite(counts) | (counts < 0)).any():
        raise ValueError(
            f"{where} has {counts[bad][0]:g} in row {bad.argmax()}; a count must be finite and not "
            "negative, so correct it (0 for no votes) or drop the row"
        )
    return counts


def _codes(column: Table) -> tuple[Array, Any]:
    """Each row's place among the distinct values, or -1 for a gap; and those, if words."""
    codes, distinct = frames.as_pandas(column).factorize()
    if distinct.dtype.kind not in "OU":
        return codes, ()
    tidied = [None if word == "" else word for word in map(tidy, distinct)]
    merged, distinct = frames.as_pandas([*tidied, None]).factorize()  # stray spaces do not count
    return merged[codes], distinct


class _Items:
    """`codes` numbers each row's item, in order of appearance. `first` is each item's first row."""

    def __init__(self, table: Table, item: list[Any], owner: str) -> None:
        self.owner, self.codes = owner, np.zeros(len(table), dtype=np.int64)
        for name in item:
            (codes, words), where = _codes(table[name]), f"{owner} column {show(name)}"
            if (codes < 0).any():
                raise ValueError(
                    f"{where} has no item in row {codes.argmin()}; fill or drop that row"
                )
            seen: dict[str, int] = {}
            for place, word in enumerate(words):
                if (other := seen.setdefault(str(word).casefold(), place)) != place:
                    raise ValueError(
                        f"{where} has both {show(words[other])} and {show(word)} (row "
                        f"{(codes == place).argmax()}); spell them alike, or else number the items"
                    )
            self.codes = _codes(self.codes * len(table) + codes)[0]
        self.first = np.unique(self.codes, return_index=True)[1]
        self.table = frames.take_rows(frames.take_columns(table, item), self.first)
        columns = (map(tidy, frames.to_list(self.table[name])) for name in item)
        self.keys = list(zip(*columns, strict=True))

    def name(self, at: Any) -> str:
        return repr(self.keys[at] if self.keys[at][1:] else self.keys[at][0])

    def title(self, at: Any) -> str:
        return f"the item {self.name(at)} ({self.owner} row {self.first[at]})"


def _constant(table: Table, features: Any, items: _Items) -> Table:
    """The feature columns, from each item's first row."""
    if features is None:
        return None
    if np.ndim(features) > 1:
        raise TypeError("features must be column names, or a frame that has the item columns")
    names, firsts = column_names(table, features, "features"), items.first[items.codes]
    for name in names:
        values = _codes(table[name])[0]
        for row in np.flatnonzero(values != values[firsts]):
            raise ValueError(
                f"the feature {show(name)} differs between table rows {firsts[row]} and {row}, "
                f"both of the item {items.name(items.codes[row])}; correct it, or add the column "
                "to item"
            )
    return frames.take_rows(frames.take_columns(table, names), items.first)


def _join(
    features: Table, table: Table, item: list[Any], items: _Items, drop: bool
) -> tuple[Table, Array]:
    """The rows of `features` that have votes, without the item columns, and the item of each."""
    if frames.library_of(features) != (library := frames.library_of(table)):
        raise TypeError(f"features must be a {library} frame, as table is; convert it")
    if (index := frames.index_of(features)) is not None:
        levels = [name for name in item if name in index.names and name not in features.columns]
        features = features.reset_index(levels) if levels else features
    column_names(features, item, "item", "features")
    if not len(features):
        raise ValueError("features has no rows; give it one row an item")
    own = _Items(features, item, "features")
    for row in np.flatnonzero(own.codes != np.arange(len(features))):
        raise ValueError(
            f"features has the item {own.name(own.codes[row])} in both rows {own.codes[row]} and "
            f"{row}; keep one row an item"
        )
    places = {key: place for place, key in enumerate(items.keys)}
    rows = np.array([places.get(key, -1) for key in own.keys])
    near = {tuple(map(caseless, own.keys[at])): own.name(at) for at in np.flatnonzero(rows < 0)}
    for place in np.setdiff1d(np.arange(len(places)), rows):
        if (twin := near.get(tuple(map(caseless, items.keys[place])))) or not drop:
            remedy = f"did you mean {twin}?" if twin else _OR_DROP
            raise ValueError(f"{items.title(place)} has no row in features; {remedy}")
    if not drop and (rows < 0).any():
        raise ValueError(f"{own.title(rows.argmin())} has no votes in table; {_OR_DROP}")
    others = [name for name in frames.column_labels(features) or () if name not in item]
    matched = np.flatnonzero(rows >= 0)
    return frames.take_rows(frames.take_columns(features, others), matched), rows[matched]
