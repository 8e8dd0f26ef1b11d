"""Dask collections as blocks of rows that stay paired. Dask is imported on use.

A merge or a shuffle leaves rows in another order each time it runs. So X and Y must come from one
run: their graphs are never optimised apart, and their blocks are always computed together.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._backend import native
from .._typing import Table
from .features import check_has_rows, unpaired
from .frames import index_of, is_lazy
from .tables import realigned
from .target import check_lengths

# Dask's names for the tasks whose order of rows depends on timing.
_UNORDERED = re.compile(r"(diskshuffle|shuffle-transfer|hash-join-transfer).*")


def run(function: Callable[..., Any], n_threads: int | None, *blocks: Any) -> Any:
    with native.fitting(n_threads or 1):  # Dask runs tasks side by side already
        return realigned(function)(*realigned(blocks))


def task(function: Callable[..., Any], *blocks: Any) -> Any:
    """A delayed ``function(*blocks)``. Other arguments go in `function`, out of Dask's sight."""
    import dask

    return dask.delayed(run, pure=False)(function, None, *blocks)


def row_blocks(table: Table) -> list[Any]:
    """Delayed blocks of whole rows."""
    if not hasattr(table, "to_delayed"):
        return [table]
    if not hasattr(table, "chunks"):
        return list(table.to_delayed(optimize_graph=False))
    table = (
        table.rechunk(dict.fromkeys(range(1, table.ndim), -1))
        if max(table.numblocks[1:], default=1) > 1
        else table
    )
    return list(table.to_delayed(optimize_graph=False).ravel())


def known_lengths(table: Table) -> list[int] | None:
    if hasattr(table, "chunks") and not np.isnan(table.chunks[0]).any():
        return list(table.chunks[0])
    return None


def _blocks_of(tables: Mapping[str, Table]) -> dict[str, list[Any]]:
    """The blocks of those tables that are lazy."""
    blocks = {name: row_blocks(table) for name, table in tables.items() if is_lazy(table)}
    given = [name for name, table in tables.items() if table is not None and not np.isscalar(table)]
    if len(given) > 1:
        _check_one_source({name: _task_names(blocks.get(name)) for name in given})
    return blocks


def _task_names(blocks: list[Any] | None) -> set[str]:
    return (
        {key[0] for key in blocks[0].__dask_graph__() if isinstance(key, tuple)}
        if blocks
        else set()
    )


def _check_one_source(tasks: dict[str, set[str]]) -> None:
    """Refuse unless all tables, given by the names of their tasks, share their shuffles."""
    for pair in pairwise(tasks):
        ours, theirs = (set(filter(_UNORDERED.match, tasks[name])) for name in pair)
        # A sort gives the rows an order again, which a table that was never shuffled may have too.
        is_sorted = any("sort" in task for name in pair for task in tasks[name])
        if ours != theirs and ((ours and theirs) or not is_sorted):
            raise ValueError(
                f"{pair[0]} and {pair[1]} do not come from the same merges or shuffles, so their "
                "rows may be in different orders; pass columns of one Dask frame, or persist that "
                "frame before taking arrays from it or computing a part"
            )


def _persist(blocks: dict[str, list[Any]]) -> dict[str, list[Any]]:
    import dask

    kept = iter(dask.persist(*(block for own in blocks.values() for block in own)))
    return {name: [next(kept) for _ in own] for name, own in blocks.items()}


def _slice(table: Table, start: int, stop: int) -> Table:
    return table.iloc[start:stop] if hasattr(table, "iloc") else table[start:stop]


def concatenate_rows(pieces: list[Table]) -> Table:
    if len(pieces) == 1:
        return pieces[0]
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces)
    import pandas

    joined = pandas.concat(pieces)  # which forgets categories that differ between the pieces
    if joined.ndim == 1:
        return joined
    kinds = pieces[0].dtypes.items()
    return joined.astype({name: "category" for name, kind in kinds if kind.name == "category"})


def in_memory(**tables: Table) -> tuple[Table, ...]:
    """The tables, with any that are lazy computed in one run."""
    if not any(map(is_lazy, tables.values())):
        return tuple(tables.values())
    import dask

    (computed,) = dask.compute(_blocks_of(tables))
    return tuple(
        concatenate_rows(computed[name]) if name in computed else tables[name] for name in tables
    )


def persisted(**tables: Table) -> tuple[Table, ...]:
    """The tables, with any that are lazy kept from one run, for code that reads them apart."""
    if sum(map(is_lazy, tables.values())) < 2:
        return tuple(tables.values())
    kept = _persist(_blocks_of(tables))
    return tuple(
        _like(tables[name], kept[name]) if name in kept else tables[name] for name in tables
    )


def _like(table: Table, blocks: list[Any]) -> Table:
    if hasattr(table, "chunks"):
        return as_dask_array(blocks, table.chunks[0], table.shape[1:], no_rows(table))
    import dask.dataframe

    return dask.dataframe.from_delayed(blocks, meta=no_rows(table), verify_meta=False)


def no_rows(table: Table) -> Table:
    """An empty block of a Dask array or frame, with nothing computed."""
    if hasattr(table, "chunks"):
        from dask.array.utils import meta_from_array

        return meta_from_array(table)
    from dask.dataframe.utils import make_meta

    return make_meta(table)


def as_dask_array(blocks: list[Any], lengths: Any, shape: tuple[int, ...], meta: Any) -> Any:
    """Delayed blocks of rows, each row of `shape`, as one array."""
    import dask.array

    pieces = [
        dask.array.from_delayed(block, (length, *shape), meta=meta)
        for block, length in zip(blocks, lengths, strict=True)
    ]
    return dask.array.concatenate(pieces, allow_unknown_chunksizes=True)


def row_labels(table: Table) -> Table:
    """A light table with the same index, if `table` is a Dask frame."""
    return table[[]] if is_lazy(table) and hasattr(table, "columns") else None


def _join(ranges: list[tuple[int, int]], *blocks: Table) -> Table:
    return concatenate_rows(
        [_slice(block, *span) for block, span in zip(blocks, ranges, strict=True)]
    )


def _cut(blocks: list[Any], lengths: list[int], bounds: list[int]) -> list[Any]:
    """The same rows, in blocks that start at `bounds`."""
    ends = np.cumsum(lengths)
    starts, cut = ends - lengths, []
    for low, high in pairwise(bounds):
        first, last = np.searchsorted(ends, low, "right"), np.searchsorted(starts, high)
        used = [i for i in range(first, last) if lengths[i]]
        ranges = [(max(low - starts[i], 0), high - starts[i]) for i in used]
        cut.append(task(partial(_join, ranges), *(blocks[i] for i in used)))
    return cut


def aligned(X: Table, **others: Table) -> tuple[list[tuple[Any, ...]], list[int]]:
    """Blocks of X with the same rows of the others, and where each starts. None is empty."""
    import dask

    tables = {"X": X, **others}
    blocks = _blocks_of(tables)
    lengths: dict[str, Any] = {name: known_lengths(tables[name]) for name in blocks}
    if None in lengths.values():
        blocks = _persist(blocks)  # or else counting the rows would be a run of its own
        (lengths,) = dask.compute({name: [task(len, b) for b in blocks[name]] for name in blocks})
    bounds = sorted({0, *accumulate(lengths["X"])})
    check_has_rows((bounds[-1], X.shape[1]), "X")
    columns = [[block for block, length in zip(blocks["X"], lengths["X"], strict=True) if length]]
    for name, table in others.items():
        if name in blocks:
            check_lengths(bounds[-1], sum(lengths[name]), name)
            columns.append(_cut(blocks[name], lengths[name], bounds))
        elif table is None or np.isscalar(table):
            columns.append([table] * (len(bounds) - 1))
        else:
            check_lengths(bounds[-1], len(table), name)
            pieces = [_slice(table, *span) for span in pairwise(bounds)]
            columns.append([dask.delayed(piece, pure=False, traverse=False) for piece in pieces])
    return list(zip(*columns, strict=True)), bounds[:-1]


def index_differences(X: Table, **others: Table) -> dict[str, int]:
    """For each block whose index is not that of X, a checksum of its labels less those of X.

    Over a whole table these cancel if the labels are the same.
    """
    differences, first = {}, index_of(X)
    for name, table in others.items():
        index = index_of(table)
        if first is not None and index is not None and not index.equals(first):
            from pandas.util import hash_pandas_object

            ours, theirs = (int(hash_pandas_object(i).to_numpy().sum()) for i in (first, index))
            differences[name] = theirs - ours
    return differences


def check_indexes(differences: list[dict[str, int]]) -> None:
    """Refuse as for local frames, given `index_differences` of each block."""
    for name in dict.fromkeys(name for block in differences for name in block):
        if sum(block.get(name, 0) for block in differences) % 2**64 == 0:
            raise unpaired("X", name)
