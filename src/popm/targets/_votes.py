"""What both readers of votes share: their result, and the reading of columns and labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.frames import column_labels, library_of, make_frame
from .._data.labels import near_match
from .._data.messages import listing, show
from .._typing import Array, Table


@dataclass(frozen=True, eq=False)
class Votes:
    """Votes with one row an item. All tables have the same rows, in the input's library.

    Attributes
    ----------
    X : table or None
        The features, if any were asked for.
    Y : table of shape (items, K)
        Shares that sum to 1, lowest class first.
    totals : column of shape (items,)
        The number of votes. Pass it as `sample_weight` to make each vote count.
    classes : list
        The classes, lowest first.
    items : table or array
        What each row is: its item columns from `from_long`, its row number from `from_raters`.
    counts : table of shape (items, K)
        The votes themselves, as ``weighting="auto"`` and `posterior_shares` need them.

    Examples
    --------
    >>> from popm.targets import from_raters
    >>> from_raters([[1, 2], [2, None]], classes=[1, 2]).totals
    array([2., 1.])
    """

    X: Table
    Y: Table
    totals: Table
    classes: list[Any]
    items: Table
    counts: Table = None


def assemble(
    source: Table, counts: Array, classes: Array, X: Table, items: Table, index: Any
) -> Votes:
    library = library_of(source)
    if not len(counts):
        raise ValueError("no row is left that has votes; check the labels and the items")
    totals, names = counts.sum(axis=1, keepdims=True), classes.tolist()
    Y, table = (make_frame(library, values, names, index) for values in (counts / totals, counts))
    column = make_frame(library, totals, ["total"], index)["total"] if library else totals[:, 0]
    return Votes(X, Y, column, names, items, table)


def column_names(table: Table, names: Any, argument: str, owner: str = "table") -> list[Any]:
    """One name or several, as a list of columns that `table` has exactly once."""
    listed = [names] if isinstance(names, str) or not np.iterable(names) else list(names)
    known = column_labels(table) or []
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"{argument} must name one or more columns, each once; got {listed!r}")
    for name in listed:
        if known.count(name) > 1:
            raise ValueError(f"{owner} has the column {show(name)} twice; rename one of them")
        if name not in known:
            hint = near_match(name, np.array(known, dtype=object))
            remedy = hint if hint.endswith("?") else "check the name, and how the file was read"
            raise ValueError(
                f"{argument} names {show(name)}, but {owner} has the columns {listing(known)}; "
                + remedy
            )
    return listed
