"""Dask collections as blocks of rows that stay paired. Dask is imported on use.

A merge or a shuffle leaves rows in another order each time it runs. So X and Y must come from one
run: their graphs are never optimised apart, and their blocks are always computed together.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from .._backend import native
from .._typing import Table
from .features import check_has_rows
from .frames import is_lazy
from .tables import realigned
from .target import check_lengths

# Dask's names for the tasks whose order of rows depends on timing.
_UNORDERED = re.compile(r"(diskshuffle|shuffle-transfer|hash-join-transfer).*")


def _run(function: Callable[..., Any], n_threads: int | None, *blocks: Any) -> Any:
    with native.fitting(n_threads or 1):  # Dask runs tasks side by side already
        return realigned(function)(*realigned(blocks))


def task(function: Callable[..., Any], *blocks: Any, n_threads: int | None = None) -> Any:
    """A delayed ``function(*blocks)``. Other arguments go in `function`, out of Dask's sight."""
    import dask

    return dask.delayed(_run, pure=False)(function, n_threads, *blocks)


def row_blocks(table: Table) -> list[Any]:
    """Delayed blocks of whole rows."""
    if not hasattr(table, "chunks"):
        return table.to_delayed(optimize_graph=False) if hasattr(table, "to_delayed") else [table]
    if max(table.numblocks[1:], default=1) > 1:
        table = table.rechunk(dict.fromkeys(range(1, table.ndim), -1))
    return list(table.to_delayed(optimize_graph=False).ravel())


def known_lengths(table: Table) -> list[int] | None:
    if hasattr(table, "chunks") and not np.isnan(table.chunks[0]).any():
        return list(table.chunks[0])
    return None


def _blocks_of(tables: Mapping[str, Table]) -> dict[str, list[Any]]:
    """The blocks of those tables that are lazy. All tables must share their shuffles."""
    blocks = {name: row_blocks(table) for name, table in tables.items() if is_lazy(table)}
    given = [name for name, table in tables.items() if table is not None and not np.isscalar(table)]
    for pair in pairwise(given):
        graphs = [blocks[name][0].__dask_graph__() if name in blocks else () for name in pair]
        tasks = [{key[0] for key in graph if isinstance(key, tuple)} for graph in graphs]
        ours, theirs = (set(filter(_UNORDERED.match, names)) for names in tasks)
        # A sort gives the rows an order again, which a table that was never shuffled may have too.
        is_sorted = any("sort" in name for name in tasks[0] | tasks[1])
        if ours != theirs and ((ours and theirs) or not is_sorted):
            raise ValueError(
                f"{pair[0]} and {pair[1]} do not come from the same merges or shuffles, so their "
                "rows may be in different orders; pass columns of one Dask frame, or persist that "
                "frame before taking arrays from it or computing a part"
            )
    return blocks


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


def row_labels(table: Table) -> Table:
    """A light table with the same index, if `table` is a Dask frame."""
    return table[[]] if is_lazy(table) and hasattr(table, "columns") else None


def _join(spans: list[slice], *blocks: Table) -> Table:
    pairs = zip(blocks, spans, strict=True)
    return concatenate_rows([getattr(block, "iloc", block)[span] for block, span in pairs])


def _cut(blocks: list[Any], lengths: list[int], bounds: list[int]) -> list[Any]:
    """The same rows, in blocks that start at `bounds`."""
    ends = np.cumsum(lengths)
    starts, cut = ends - lengths, []
    for low, high in pairwise(bounds):
        first, last = np.searchsorted(ends, low, "right"), np.searchsorted(starts, high)
        used = [i for i in range(first, last) if lengths[i]]
        spans = [slice(max(low - starts[i], 0), high - starts[i]) for i in used]
        cut.append(task(partial(_join, spans), *(blocks[i] for i in used)))
    return cut


def aligned(X: Table, **others: Table) -> tuple[list[tuple[Any, ...]], list[int]]:
    """Blocks of X with the same rows of the others, and where each starts. None is empty."""
    import dask

    tables = {"X": X, **others}
    blocks = _blocks_of(tables)
    lengths: dict[str, Any] = {name: known_lengths(tables[name]) for name in blocks}
    if None in lengths.values():
        # Counting the rows must not be a run of its own.
        kept = iter(dask.persist(*chain(*blocks.values())))
        blocks = {name: [next(kept) for _ in own] for name, own in blocks.items()}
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
            pieces = [_join([slice(*span)], table) for span in pairwise(bounds)]
            columns.append([dask.delayed(piece, pure=False, traverse=False) for piece in pieces])
    return list(zip(*columns, strict=True)), bounds[:-1]
