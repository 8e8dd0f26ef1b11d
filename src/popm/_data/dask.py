"""Dask arrays and data frames as training rows, and lazy prediction. Dask is imported on use.

Blocks are validated once and stay on the workers. Each round of a fit sends the coefficients out
and adds the blocks' sums up in a tree. Every block keeps its recipe, so Dask can remake the
blocks of a worker that is lost.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np
from scipy.sparse import issparse

from .._typing import Array, Table
from . import read_features
from .features import check_shape, feature_names
from .frames import is_lazy, take_rows
from .partitions import (
    aligned,
    as_dask_array,
    check_indexes,
    concatenate_rows,
    in_memory,
    index_differences,
    known_lengths,
    no_rows,
    row_blocks,
    run,
    task,
)
from .rows import Block, Dataset, Extent, extent_of, read_extras, sample_block, with_weights
from .rows import read_dataset as read_in_memory
from .tables import realigned
from .target import (
    agree,
    check_target_shape,
    check_total_weight,
    check_weights_shape,
    encode,
    kind_of,
    read_part,
    read_weights,
)

_FAN_IN = 8  # sums that one task adds up


def _apply(function: Callable[..., Any], args: tuple[Any, ...], arrays: tuple[Any, ...]) -> Any:
    return function(Block(*arrays), *args)


def _mapped(block: Block, function: Callable[..., Block], *args: Any) -> tuple[Any, ...]:
    block = function(block, *args)
    return block.X, block.target, block.weights, None, dict(block.extras)


def _add(*terms: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(sum(column[1:], column[0]) for column in zip(*terms, strict=True))


def _client() -> Any:
    try:
        from distributed import default_client

        return default_client()
    except (ImportError, ValueError):
        return None


class DaskRows:
    """`Rows` over persisted blocks, none of them empty.

    Each is kept as a tuple of arrays, which Dask can size. It would take a `Block` for a few bytes,
    move it between workers freely, and never spill it.
    """

    def __init__(
        self, blocks: list[Any], starts: list[int], extents: list[Extent], n_features: int
    ) -> None:
        self._blocks, self._starts, self._extents = blocks, starts, extents
        self.n_features = n_features
        self.extent = Extent(*_add(*extents))
        client = _client()
        self.holders = max(len(client.nthreads()), 1) if client else 1

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> tuple[Any, ...]:
        terms = self._each(function, args)
        while len(terms) > 1:
            terms = [task(_add, *terms[at : at + _FAN_IN]) for at in range(0, len(terms), _FAN_IN)]
        return realigned(terms[0].compute())

    def map(self, function: Callable[..., Block], *args: Any) -> "DaskRows":
        import dask

        blocks = list(dask.persist(*self._each(_mapped, (function, *args))))
        return DaskRows(blocks, self._starts, self._extents, self.n_features)

    def reweighted(self, function: Callable[..., Array], *args: Any) -> "DaskRows":
        blocks = self.map(with_weights, function, *args)._blocks
        return DaskRows(blocks, self._starts, _extents(blocks), self.n_features)

    def _each(self, function: Callable[..., Any], args: tuple[Any, ...]) -> list[Any]:
        # The block is each task's only dependency, so the task goes to the worker that holds it.
        bound = partial(_apply, function, args)
        return [task(bound, block) for block in self._blocks]

    def sample(self, size: int) -> Block:
        import dask

        befores = accumulate(self._extents, lambda a, b: Extent(*_add(a, b)), initial=Extent(0, 0))
        parts = dask.compute(
            *(
                task(partial(_apply, sample_block, (size, before, self.extent)), block)
                for block, before in zip(self._blocks, befores, strict=False)
            )
        )
        return Block(
            np.concatenate([part.X for part in parts]),
            np.concatenate([part.target for part in parts]),
            np.concatenate([part.full_weights() for part in parts]),
            np.concatenate([p.index + at for p, at in zip(parts, self._starts, strict=True)]),
            {name: np.concatenate([p.extras[name] for p in parts]) for name in parts[0].extras},
        )


@dataclass(frozen=True)
class DaskTable:
    """Rows on Dask. The `frames` of a raw table are kept apart, so that they can stay on disk."""

    data: Dataset
    frames: list[Any]
    frame_bytes: int

    def _split(self, index: Array, values: Array) -> Iterator[tuple[int, Array, Array]]:
        """For each block: its start, its own numbers for the rows `index`, and their `values`."""
        starts = cast(DaskRows, self.data.rows)._starts
        for start, (low, high) in zip(
            starts, pairwise(index.searchsorted([*starts, np.inf])), strict=True
        ):
            yield start, index[low:high] - start, values[low:high]

    def take(self, index: Array) -> Table:
        """These rows of the raw frame, in memory."""
        import dask

        pieces = zip(self._split(index, index), self.frames, strict=True)
        taken = [task(partial(take_rows, rows=rows), frame) for (_, rows, _), frame in pieces]
        return concatenate_rows(list(dask.compute(*taken)))

    def encoded(self, encode: Callable[[Table], Array], index: Array, known: Array) -> Dataset:
        """With `encode` of each frame, except that the rows `index` take those of `known`."""
        import dask

        rows = cast(DaskRows, self.data.rows)
        shared = dask.delayed(encode, pure=False, traverse=False).persist()
        pieces = zip(self._split(index, known), self.frames, rows._blocks, strict=True)
        # Each is sent by itself, since together they would make a graph as large as `known`.
        blocks = [
            task(partial(_or_fault, _encoded, *piece), shared, frame, block).persist()
            for piece, frame, block in pieces
        ]
        encoded = DaskRows(blocks, rows._starts, _extents(blocks), known.shape[1])
        return replace(self.data, rows=encoded)


def _encoded(start: int, rows: Array, known: Array, encode: Any, frame: Table, arrays: Any) -> Any:
    try:
        X = np.ascontiguousarray(encode(frame))
    except (ValueError, TypeError) as error:
        raise type(error)(f"in the block that starts at row {start}: {error}") from None
    X[rows] = known
    return X, *arrays[1:]


def _or_fault(function: Callable[..., Any], *args: Any) -> Any:
    """Bad input as a value, so that the first block's is raised whichever ends first."""
    try:
        return function(*args)
    except (ValueError, TypeError) as error:
        return error


def _read(
    start: int, raw: bool, names: list[str], X: Table, Y: Table, weights: Table, *tables: Table
) -> Any:
    named = dict(zip(names, tables, strict=True))
    differences = index_differences(X, Y=Y, sample_weight=weights, **named)
    values = np.empty((len(X), 0)) if raw else read_features(X, offset=start)[0]
    size = int(X.memory_usage(deep=True).sum()) if raw else 0
    part = read_part(Y, "Y", start)
    weights = None if weights is None else read_weights(weights, len(values), start)
    return values, part, weights, read_extras(named, len(values)), size, differences


def _encode(classes: Array, places: Array | None, counts: bool, start: int, read: Any) -> Any:
    values, part, weights, extras, *_ = read
    extras = extras | {"totals": part.totals} if counts else extras
    return values, encode(part, classes, places, "Y", start), weights, None, extras


def _inspect(describe: Callable[[Any], Any], blocks: list[Any]) -> list[Any]:
    """`describe` of each block, unless one is a fault."""
    import dask

    def safely(block: Any) -> Any:
        return block if isinstance(block, Exception) else describe(block)

    results = dask.compute(*(task(safely, block) for block in blocks))
    for result in results:
        if isinstance(result, Exception):
            raise result
    return list(results)


def _extents(blocks: list[Any]) -> list[Extent]:
    return _inspect(partial(_apply, extent_of, ()), blocks)


def _shape(table: Table) -> tuple[Any, ...]:
    """With NaN for a number of rows that is not known yet."""
    if is_lazy(table) and not hasattr(table, "chunks"):
        return (np.nan, *table.shape[1:])
    return getattr(table, "shape", (np.nan,))


def describe(X: Table) -> tuple[Array | None, int]:
    """The feature names and the number of features, with nothing computed."""
    check_shape(_shape(X), "X")
    if hasattr(X, "columns"):
        return feature_names(list(X.columns)), len(X.columns)
    if issparse(no_rows(X)):
        raise TypeError("X has sparse blocks, but on Dask they must be dense; use X.compute()")
    if np.isnan(X.shape[1]):
        raise ValueError("the number of columns of X is unknown; call X.compute_chunk_sizes()")
    return None, X.shape[1]


def read_dataset(
    X: Table, Y: Table, sample_weight: Table, classes: Any, sparse: bool, **tables: Table
) -> Dataset:
    if not is_lazy(X):
        Y, sample_weight, *rest = in_memory(Y=Y, sample_weight=sample_weight, **tables)
        tables = dict(zip(tables, rest, strict=True))
        return read_in_memory(X, Y, sample_weight, classes, sparse, **tables)
    return read_partitions(X, Y, sample_weight, classes, False, **tables).data


def read_partitions(
    X: Table, Y: Table, sample_weight: Table, classes: Any, raw: bool, **tables: Table
) -> DaskTable:
    """With `raw`, the frame X is not read as numbers, and the rows have no features yet."""
    import dask

    names, n_features = describe(X)
    check_target_shape(_shape(Y), "Y")
    check_weights_shape(_shape(sample_weight))
    parts, starts = aligned(X, Y=Y, sample_weight=sample_weight, **tables)
    read = [
        task(partial(_or_fault, _read, at, raw, list(tables)), *part)
        for at, part in zip(starts, parts, strict=True)
    ]
    read = list(dask.persist(*read))
    frames = [part[0] for part in parts] if raw else []
    del parts  # the caller's other blocks may go, now that they are read
    reports = _inspect(lambda block: (block[1].summary, *block[-2:]), read)
    summaries, sizes, differences = map(list, zip(*reports, strict=True))
    check_indexes(differences)
    classes, places = agree(summaries, classes)
    kind = kind_of(summaries)
    blocks = [
        task(partial(_or_fault, _encode, classes, places, kind == "counts", at), r)
        for at, r in zip(starts, read, strict=True)
    ]
    blocks = list(dask.persist(*blocks))
    rows = DaskRows(blocks, starts, _extents(blocks), n_features)
    check_total_weight(rows.extent.weight)
    return DaskTable(Dataset.of(rows, classes, names, kind), frames, sum(sizes))


def _predict_block(
    function: Callable[[Any], Array], start: int | None, index: int, X: Table
) -> Array:
    try:
        return function(read_features(X, offset=start or 0)[0])
    except (ValueError, TypeError) as error:
        if start is not None:
            raise
        raise type(error)(f"in block {index}, counting rows from its start: {error}") from None


def predict(function: Callable[[Any], Array], X: Table, n_threads: int | None) -> Any:
    """A Dask array of `function` on each block. Nothing is computed yet."""
    import dask

    blocks = row_blocks(X)
    lengths: list[Any] = known_lengths(X) or [np.nan] * len(blocks)
    meta = function(np.zeros((0, describe(X)[1])))
    shared = dask.delayed(partial(_predict_block, function), pure=False, traverse=False)
    results = []
    starts = accumulate(lengths, initial=0)
    for index, (block, start) in enumerate(zip(blocks, starts, strict=False)):
        first = None if np.isnan(start) else int(start)
        results.append(dask.delayed(run, pure=False)(shared, n_threads, first, index, block))
    return as_dask_array(results, lengths, meta.shape[1:], meta)
