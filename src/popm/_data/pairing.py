"""Tables whose rows belong together: their indexes, and rows that are blank."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from itertools import combinations
from typing import Any, TypeVar, cast

import numpy as np

from .._typing import Array, Table
from .frames import index_of, is_lazy, take_rows
from .tables import as_array, missing
from .target import check_lengths

_JOIN = "join them into one frame, and pass its columns"
_Function = TypeVar("_Function", bound=Callable[..., Any])


def check_same_order(**tables: Table) -> None:
    """Refuse pandas inputs whose indexes pair the rows otherwise than their positions do."""
    indexed = [(name, table.index) for name, table in tables.items() if index_of(table) is not None]
    for (first, ours), (second, theirs) in combinations(indexed, 2):
        if _pair_otherwise(ours, theirs):
            can_align = theirs.is_unique and ours.isin(theirs).all()
            remedy = f"pass {second}.loc[{first}.index]" if can_align else _JOIN
            raise unpaired(first, second, remedy)


def _pair_otherwise(ours: Any, theirs: Any) -> bool:
    if len(ours) != len(theirs) or ours.nlevels != theirs.nlevels or ours.equals(theirs):
        return False
    shared = ours.isin(theirs)
    if ours.dtype.kind not in "iu":
        return bool(shared.any())
    # One table may have been numbered afresh, and then shares numbers by chance.
    same_ends = ours[[0, -1]].equals(theirs[[0, -1]])
    return bool(same_ends or (shared.all() and theirs.isin(ours).all()))


def unpaired(first: str, second: str, remedy: str = _JOIN) -> ValueError:
    return ValueError(
        f"{first} and {second} have the same index labels on different rows. To pair rows by "
        f"label, {remedy}; to pair them by position, use reset_index(drop=True) on both"
    )


def without_blank_rows(tables: dict[str, Any]) -> tuple[dict[str, Any], Array | None]:
    """The arguments without rows that are empty in both X and Y; and the rows kept, if not all."""
    names: list[str] = [name for name in ("Y", "y", "X", "table") if name in tables]
    blank = np.array(True)
    for name in names:
        cells = np.empty(0) if is_lazy(tables[name]) else as_array(tables[name], name)
        if not (cells.ndim and cells.size) or blank.shape not in ((), cells.shape[:1]):
            return tables, None
        blank = blank & missing(cells).reshape(len(cells), -1).all(axis=1)
        if blank.all() or not blank.any():
            return tables, None
    names += [name for name in ("sample_weight", "groups") if np.ndim(tables.get(name, 0))]
    for name in names:
        check_lengths(len(blank), len(tables[name]), name)
    return tables | {name: take_rows(tables[name], (~blank).nonzero()[0]) for name in names}, ~blank


def skips_blank_rows(function: _Function) -> _Function:
    """Call again without a spreadsheet's blank rows. They give NaN in a result that is an array.

    A gap in the target is refused at once, so only then are they looked for.
    """

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except ValueError:
            filled, kept = without_blank_rows(signature(function).bind(*args, **kwargs).arguments)
            if kept is None:
                raise
        try:
            result = function(**filled)
        except ValueError as error:
            error.add_note("Rows are counted without those that are blank.")
            raise
        if isinstance(result, np.ndarray):
            return np.where(kept[:, None], result[kept.cumsum() - 1], np.nan)
        return result

    return cast(_Function, call)
