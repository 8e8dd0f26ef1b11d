"""Training rows, in one block here or in many on a cluster. Designs see only `Rows`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._typing import Array, Table
from . import check_features, check_same_order, check_target, check_weights
from .tables import as_array
from .target import Kind, check_counts_of_labels, check_lengths, check_mass

# A sample's offsets step by this, so that no period in the order of the rows lines up with them.
_GOLDEN_RATIO = 0.6180339887498949
_TRACE = 1e-9  # of all the mass: enough to keep a class's thresholds finite


def add_terms(*terms: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(sum(column[1:], column[0]) for column in zip(*terms, strict=True))


@dataclass(frozen=True)
class Block:
    """Validated rows. A sample of rows also has their numbers, `index`, in the whole.

    `extras` holds named arrays with one entry a row, such as "totals", the votes of each row of
    counts. They follow their rows through `take`, `dataclasses.replace`, samples and Dask.
    """

    X: Any
    target: Array
    weights: Array | None = None
    index: Array | None = None
    extras: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.target)

    def __sizeof__(self) -> int:
        """Dask would take a block for a few bytes, move it freely, and never spill it."""
        from dask.sizeof import sizeof

        return sizeof((self.X, self.target, self.weights, dict(self.extras)))

    def full_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    def full_index(self) -> Array:
        return np.arange(len(self)) if self.index is None else self.index

    def take(self, rows: Any) -> "Block":
        weights = None if self.weights is None else self.weights[rows]
        extras = {name: values[rows] for name, values in self.extras.items()}
        return Block(self.X[rows], self.target[rows], weights, extras=extras)

    def sum_chunks(self, size: int, function: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
        """Add up ``function(chunk, *args)``, term by term, over chunks of `size` rows."""
        chunks = (self.take(slice(at, at + size)) for at in range(0, len(self) or 1, size))
        return reduce(add_terms, (function(chunk, *args) for chunk in chunks))


class Extent(NamedTuple):
    """The number of rows with weight, and their total weight."""

    rows: int
    weight: float


def extent_of(block: Block) -> Extent:
    if block.weights is None:
        return Extent(len(block), float(len(block)))
    return Extent(int(np.count_nonzero(block.weights)), float(block.weights.sum()))


class Rows(Protocol):
    n_features: int
    extent: Extent
    # How many machines or processes share the rows, each with a memory budget of its own.
    holders: int

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> tuple[Any, ...]:
        """Add up ``function(block, *args)`` over the blocks, term by term."""

    def map(self, function: Callable[..., Block], *args: Any) -> "Rows":
        """Keep ``function(block, *args)`` for each block. The rows and weights must stay."""

    def reweighted(self, function: Callable[..., Array], *args: Any) -> "Rows":
        """The same rows, with ``function(block, *args)`` as each block's weights."""

    def sample(self, size: int) -> Block:
        """About `size` rows with weight, or all of them, weighted to stand for the whole."""


def sample_block(block: Block, size: int, before: Extent, whole: Extent) -> Block:
    """One block's part of a sample. The sample does not depend on how rows fall into blocks.

    Rows are laid along a line, with lengths half by weight and half equal, and one is drawn from
    each of `size` equal stretches. So both heavy rows and the many light ones are seen.
    """
    weights = block.weights
    if size >= whole.rows:
        if weights is None or weights.all():
            return replace(block, index=np.arange(len(block)))
        index = np.flatnonzero(weights)
        return replace(block.take(index), index=index)
    steps = np.arange(size)
    marks = (steps + ((steps + 1) * _GOLDEN_RATIO) % 1) / size
    if weights is None:
        hits = (marks * whole.rows).astype(np.intp) - before.rows
    else:
        lengths = (weights / whole.weight + (weights > 0) / whole.rows) / 2
        start = (before.weight / whole.weight + before.rows / whole.rows) / 2
        hits = np.searchsorted(np.append(start, start + lengths.cumsum()), marks, side="right") - 1
    index, counts = np.unique(hits[(hits >= 0) & (hits < len(block))], return_counts=True)
    each = whole.rows if weights is None else weights[index] / lengths[index]
    return replace(block.take(index), weights=counts * each / size, index=index)


def with_weights(block: Block, function: Callable[..., Array], *args: Any) -> Block:
    return replace(block, weights=function(block, *args))


class LocalRows:
    holders = 1

    def __init__(self, block: Block) -> None:
        self.block = block
        self.n_features: int = block.X.shape[1]
        self.extent = extent_of(block)

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> tuple[Any, ...]:
        return function(self.block, *args)

    def map(self, function: Callable[..., Block], *args: Any) -> "LocalRows":
        return LocalRows(function(self.block, *args))

    def reweighted(self, function: Callable[..., Array], *args: Any) -> "LocalRows":
        return self.map(with_weights, function, *args)

    def sample(self, size: int) -> Block:
        return sample_block(self.block, size, Extent(0, 0.0), self.extent)


def class_mass(block: Block, classes: int) -> tuple[Array]:
    if block.target.ndim == 1:
        return (np.bincount(block.target, block.weights, classes).astype(np.float64),)
    if block.weights is None:
        return (np.einsum("ik->k", block.target),)
    return (block.weights @ block.target,)


def _without_empty(block: Block, present: Array) -> Block:
    if block.target.ndim == 2:
        return replace(block, target=np.ascontiguousarray(block.target[:, present]))
    # A row of weight 0 may be in an empty class; any other class will do for it.
    ranks = np.maximum(present.cumsum() - 1, 0).astype(np.int32)
    return replace(block, target=ranks[block.target])


@dataclass(frozen=True)
class Dataset:
    """Rows ready to fit. Their targets, and `mass`, cover the `present` classes only.

    Where `kind` is "counts", each block has its rows' votes as ``extras["totals"]``. `whole`
    is the `DaskTable` if these rows are only a sample of one.
    """

    rows: Rows
    classes: Array
    present: Array
    mass: Array
    feature_names: Array | None = None
    kind: Kind = "shares"
    whole: Any = None

    @classmethod
    def of(cls, rows: Rows, classes: Array, feature_names: Array | None, kind: Kind) -> "Dataset":
        (mass,) = rows.sum(class_mass, len(classes))
        present = check_mass(mass, rows.extent.rows, classes)
        mass = mass[present]
        if len(mass) < len(present):
            rows = rows.map(_without_empty, present)
        return cls(rows, classes, present, mass, feature_names, kind)

    def reweighted(self, function: Callable[..., Array], *args: Any) -> "Dataset":
        """With ``function(block, *args)`` as weights, which must leave no class empty."""
        rows = self.rows.reweighted(function, *args)
        return replace(self, rows=rows, mass=rows.sum(class_mass, len(self.mass))[0])

    def part(self, block: Block) -> "Dataset":
        """Some of these rows, for tuning. A class that they lack keeps a trace of mass."""
        (mass,) = class_mass(block, len(self.mass))
        return replace(self, rows=LocalRows(block), mass=np.maximum(mass, _TRACE * mass.sum()))


def block_of(X: Any, target: Array, weights: Array | None, groups: Table, totals: Any) -> Block:
    """`totals` are the votes of each row of counts, or else None."""
    extras = {} if totals is None else {"totals": totals}
    if groups is not None:
        extras["groups"] = as_array(groups, "groups")
        check_lengths(len(target), len(extras["groups"]), "groups")
    return Block(X, target, weights, extras=extras)


def read_dataset(
    X: Table, Y: Table, sample_weight: Table, classes: Any, sparse: bool, groups: Table = None
) -> Dataset:
    """Check the arguments of a fit."""
    values, names = check_features(X, sparse=sparse)
    target = check_target(Y, classes)
    check_lengths(values.shape[0], len(target.values), "Y")
    weights = check_weights(sample_weight, values.shape[0])
    check_counts_of_labels(target, weights, "sample_weight")
    check_same_order(X=X, Y=Y, sample_weight=sample_weight, groups=groups)
    totals = target.totals if target.kind == "counts" else None
    rows = LocalRows(block_of(values, target.values, weights, groups, totals))
    return Dataset.of(rows, target.classes, names, target.kind)
