"""Dask arrays and data frames as training rows, and lazy prediction. Dask is imported on use.

Blocks are validated once and stay on the workers. Each round of a fit sends the coefficients out
and adds the blocks' sums up in a tree. Every block keeps its recipe, so Dask can remake the
blocks of a worker that is lost.
"""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, cast

import numpy as np
from scipy.sparse import issparse

from .._typing import Array, Table
from .features import check_shape, feature_names, read_features
from .frames import index_of, is_lazy, take_rows
from .pairing import unpaired, without_blank_rows
from .partitions import aligned, concatenate_rows, in_memory, known_lengths, row_blocks, task
from .rows import Block, Dataset, Extent, add_terms, block_of, extent_of, sample_block, with_weights
from .rows import read_dataset as read_in_memory
from .tables import realigned
from .target import agree, check_target_shape, check_total_weight, encode, read_part, read_weights

_FAN_IN = 8  # sums that one task adds up
_NAMES = ("X", "Y", "sample_weight", "groups")


def _apply(function: Callable[..., Any], args: tuple[Any, ...], block: Block) -> Any:
    return function(block, *args)


def _count_workers() -> int:
    try:
        from distributed import default_client

        return max(len(default_client().nthreads()), 1)
    except (ImportError, ValueError):
        return 1


def _or_fault(function: Callable[..., Any], *args: Any) -> Any:
    """Bad input as a value, so that the first block's is raised whichever ends first."""
    try:
        return args[-1] if isinstance(args[-1], Exception) else function(*args)
    except (ValueError, TypeError) as error:
        return error


def _inspect(describe: Callable[[Any], Any], blocks: Any) -> list[Any]:
    """`describe` of each block, unless one is a fault."""
    import dask

    results = dask.compute(*(task(partial(_or_fault, describe), block) for block in blocks))
    for result in results:
        if isinstance(result, Exception):
            raise result
    return list(results)


class DaskRows:
    """`Rows` over persisted blocks, none of them empty. `starts` are their first rows' numbers."""

    def __init__(self, blocks: Any, starts: list[int], width: int, extents: Any = None) -> None:
        import dask

        self.blocks, self.starts, self.n_features = list(dask.persist(*blocks)), starts, width
        self._extents: list[Extent] = extents or _inspect(extent_of, self.blocks)
        self.extent, self.holders = Extent(*add_terms(*self._extents)), _count_workers()

    def _each(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        # The block is each task's only dependency, so the task goes to the worker that holds it.
        return [task(partial(_apply, function, args), block) for block in self.blocks]

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> tuple[Any, ...]:
        terms = self._each(function, *args)
        while len(terms) > 1:
            terms = [
                task(add_terms, *terms[at : at + _FAN_IN]) for at in range(0, len(terms), _FAN_IN)
            ]
        return realigned(terms[0].compute())

    def map(self, function: Callable[..., Block], *args: Any) -> "DaskRows":
        return DaskRows(self._each(function, *args), self.starts, self.n_features, self._extents)

    def reweighted(self, function: Callable[..., Array], *args: Any) -> "DaskRows":
        return DaskRows(self._each(with_weights, function, *args), self.starts, self.n_features)

    def sample(self, size: int) -> Block:
        import dask

        befores = accumulate(
            self._extents, lambda a, b: Extent(*add_terms(a, b)), initial=Extent(0, 0)
        )
        draws = (partial(_apply, sample_block, (size, before, self.extent)) for before in befores)
        parts = dask.compute(*map(task, draws, self.blocks))
        return Block(
            np.concatenate([part.X for part in parts]),
            np.concatenate([part.target for part in parts]),
            np.concatenate([part.full_weights() for part in parts]),
            np.concatenate([p.index + at for p, at in zip(parts, self.starts, strict=True)]),
            {name: np.concatenate([p.extras[name] for p in parts]) for name in parts[0].extras},
        )


@dataclass(frozen=True)
class DaskTable:
    """Rows on Dask. The `frames` of a raw table are kept apart, so that they can stay on disk."""

    data: Dataset
    frames: list[Any]
    frame_bytes: int

    def _split(self, index: Array, values: Array) -> Iterator[tuple[Any, int, Array, Array]]:
        """For each frame: its start, its own numbers for the rows `index`, and their `values`."""
        starts = cast(DaskRows, self.data.rows).starts
        cuts = index.searchsorted([*starts, np.inf])
        for frame, start, low, high in zip(self.frames, starts, cuts[:-1], cuts[1:], strict=True):
            yield frame, start, index[low:high] - start, values[low:high]

    def take(self, index: Array) -> Table:
        """These rows of the raw frame, in memory."""
        import dask

        pieces = self._split(index, index)
        taken = [task(partial(take_rows, rows=rows), frame) for frame, _, rows, _ in pieces]
        return concatenate_rows(list(dask.compute(*taken)))

    def encoded(self, encode: Callable[[Table], Array], index: Array, known: Array) -> Dataset:
        """With `encode` of each frame, except that the rows `index` take those of `known`."""
        import dask

        rows = cast(DaskRows, self.data.rows)
        shared = dask.delayed(encode, pure=False, traverse=False).persist()
        # Each is sent by itself, since together they would make a graph as large as `known`.
        blocks = [
            task(partial(_or_fault, _encoded, *piece), shared, frame, block).persist()
            for (frame, *piece), block in zip(self._split(index, known), rows.blocks, strict=True)
        ]
        return replace(self.data, rows=DaskRows(blocks, rows.starts, known.shape[1]))


def _encoded(start: int, rows: Array, known: Array, encode: Any, frame: Table, block: Block) -> Any:
    try:
        X = np.ascontiguousarray(encode(frame))
    except (ValueError, TypeError) as error:
        raise type(error)(f"in the block that starts at row {start}: {error}") from None
    X[rows] = known
    return replace(block, X=X)


def _index_differences(tables: dict[str, Table]) -> Iterator[tuple[str, int]]:
    """For each index that is not that of X, a checksum of its labels less that of X's.

    Over all blocks these cancel, if the labels are the same.
    """
    first = index_of(tables["X"])
    for name, table in tables.items():
        if first is not None and index_of(table) is not None and not table.index.equals(first):
            from pandas.util import hash_pandas_object

            ours, theirs = (hash_pandas_object(i).to_numpy().sum() for i in (first, table.index))
            yield name, int(theirs) - int(ours)


def _read(start: int, raw: bool, *given: Table) -> tuple[Any, ...]:
    """The block's tables, its target, and the facts that are judged across blocks."""
    tables, kept = without_blank_rows(dict(zip(_NAMES, given, strict=True)))
    X, Y, weights, groups = tables.values()
    values = np.empty((len(X), 0)) if raw else read_features(X, offset=start)[0]
    part = read_part(Y, "Y", start)
    weights = None if weights is None else read_weights(weights, len(X), start)
    size = int(X.memory_usage(deep=True).sum()) if raw else 0
    facts = part.summary, size, dict(_index_differences(tables)), kept
    return (values, weights, groups), part, facts


def _with_target(classes: Array, places: Array | None, kind: str, start: int, read: Any) -> Block:
    (X, weights, groups), part, _ = read
    target = encode(part, classes, places, "Y", start)
    return block_of(X, target, weights, groups, part.totals if kind == "counts" else None)


def _shape(table: Table) -> tuple[Any, ...]:
    """With NaN for a number of rows that is not known yet."""
    if is_lazy(table) and not hasattr(table, "chunks"):
        return (np.nan, *table.shape[1:])
    return getattr(table, "shape", (np.nan,))


def describe(X: Table) -> tuple[Array | None, int]:
    """The feature names and the number of features, with nothing computed."""
    from dask.array.utils import meta_from_array

    check_shape(_shape(X), "X")
    if hasattr(X, "columns"):
        return feature_names(list(X.columns)), len(X.columns)
    if issparse(meta_from_array(X)):
        raise TypeError("X has sparse blocks, but on Dask they must be dense; use X.compute()")
    if np.isnan(X.shape[1]):
        raise ValueError("the number of columns of X is unknown; call X.compute_chunk_sizes()")
    return None, X.shape[1]


def read_dataset(
    X: Table, Y: Table, weights: Table, classes: Any, sparse: bool, groups: Table = None
) -> Dataset:
    """Check the arguments of a fit, which may be here or on Dask."""
    if is_lazy(X):
        return read_partitions(X, Y, weights, classes, False, groups).data
    Y, weights, groups = in_memory(Y=Y, sample_weight=weights, groups=groups)
    return read_in_memory(X, Y, weights, classes, sparse, groups)


def read_partitions(
    X: Table, Y: Table, weights: Table, classes: Any, raw: bool, groups: Table = None
) -> DaskTable:
    """With `raw`, the frame X is not read as numbers, and the rows have no features yet."""
    import dask

    names, n_features = describe(X)
    check_target_shape(_shape(Y), "Y")
    parts, starts = aligned(X, Y=Y, sample_weight=weights, groups=groups)
    readers = [partial(_or_fault, _read, start, raw) for start in starts]
    read = dask.persist(*(task(each, *part) for each, part in zip(readers, parts, strict=True)))
    frames = [part[0] for part in parts] if raw else []
    del parts  # the caller's other blocks may go, now that they are read
    summaries, sizes, differences, kept = zip(*_inspect(lambda each: each[2], read), strict=True)
    for at, frame in enumerate(frames):
        if kept[at] is not None:
            frames[at] = task(partial(take_rows, rows=kept[at].nonzero()[0]), frame)
    for name in _NAMES:
        own = [block[name] for block in differences if name in block]
        if own and sum(own) % 2**64 == 0:
            raise unpaired("X", name)
    classes, places, kind = agree(list(summaries), classes)
    encoders = (partial(_or_fault, _with_target, classes, places, kind, at) for at in starts)
    rows = DaskRows(map(task, encoders, read), starts, n_features)
    check_total_weight(rows.extent.weight)
    return DaskTable(Dataset.of(rows, classes, names, kind), frames, sum(sizes))


def _predict_block(pickled: bytes, start: float, index: int, X: Table) -> Array:
    function, encode = pickle.loads(pickled)
    is_placed = not (encode or np.isnan(start))
    try:
        offset = int(start) if is_placed else 0
        return function(encode(X) if encode else read_features(X, offset=offset)[0])
    except (ValueError, TypeError) as error:
        if is_placed:
            raise
        raise type(error)(f"in block {index}, counting rows from its start: {error}") from None


def predict(function: Any, X: Table, n_threads: int | None, encode: Any = None) -> Any:
    """A Dask array of `function` on each block, after any `encode`. Nothing is computed yet."""
    import cloudpickle
    import dask.array

    empty = np.zeros((0, describe(X)[1]))
    if encode and hasattr(X, "columns"):
        from dask.dataframe.utils import make_meta

        empty = make_meta(X)
    meta, blocks = function(encode(empty) if encode else empty), row_blocks(X)
    lengths: list[Any] = known_lengths(X) or [np.nan] * len(blocks)
    # As bytes, since Dask's own transport may leave the model's arrays unaligned.
    shared = dask.delayed(cloudpickle.dumps((function, encode), protocol=4), pure=False)
    pieces, start = [], 0
    for index, (block, length) in enumerate(zip(blocks, lengths, strict=True)):
        result = task(_predict_block, shared, start, index, block, n_threads=n_threads)
        pieces.append(dask.array.from_delayed(result, (length, *meta.shape[1:]), meta=meta))
        start += length
    return dask.array.concatenate(pieces, allow_unknown_chunksizes=True)
