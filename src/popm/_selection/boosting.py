"""What boosting needs decided: the rows to hold out, their weights, and the features' signs."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from .._data.folds import copies_and_units, deal
from .._data.messages import listing
from .._data.parameters import NONE, Rule
from .._data.rows import Block
from .._encoding.fitting import Encoded, with_outputs
from .._encoding.kinds import Quantity
from .._penalised.trees.boosting import Boosted
from .._typing import Array, Table
from .weighting import Precisions, precisions

_FOLDS = 8
# With fewer units there is nothing to validate on.
_FEWEST_UNITS, _MANY_UNITS = 4, 20_000
# Up to so many rows, so many bags. More of them add less on more rows.
_BAGS = (500_000, 4), (np.inf, 2)
# Held-out rows that give the precision to about 2%.
_PRECISION_ROWS = 5000


def _are_signs(values: Any) -> bool:
    listed = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.ndim)
    signs = values.values() if isinstance(values, Mapping) else values if listed else [None]
    return all(isinstance(sign, Real) and sign in (-1, 0, 1) for sign in signs)


MONOTONIC_CST = NONE | Rule("a dict or a list of -1, 0 and 1", _are_signs)


def column_signs(monotonic_cst: Any, names: Array | None, width: int, X: Table = None) -> Array:
    """The sign of each column of X, from a list, or a dict by name or, in an array, by position."""
    if not isinstance(monotonic_cst, Mapping):
        signs = np.zeros(width) if monotonic_cst is None else np.array(monotonic_cst)
        if len(signs) != width:
            raise ValueError(
                f"monotonic_cst has {len(signs)} signs, but X has {width} columns; give one for "
                "each, or a dict by name"
            )
        return signs.astype(np.int8)
    known = list(getattr(X, "columns", range(width))) if names is None else names.tolist()
    if unknown := [name for name in monotonic_cst if name not in known]:
        raise ValueError(
            f"monotonic_cst names {listing(unknown)}, but the columns of X are {listing(known)}"
        )
    return np.array([monotonic_cst.get(name, 0) for name in known], dtype=np.int8)


def constrained(encoded: Encoded, signs: Array) -> tuple[Encoded, Array]:
    """The encoding without the effects of signed columns, and the sign of each of its outputs.

    An effect may take any shape along its columns. A total of effects keeps its other terms.
    """
    encoding = encoded.encoding
    for at in np.flatnonzero(signs).tolist():
        if (column := encoding.columns[at]).kind not in ("number", "date", "ordered", "constant"):
            raise ValueError(
                f"monotonic_cst names {column.name!r}, but that column ({column.kind}) has no "
                "order; make it a number or an ordered Categorical"
            )
        if isinstance(column, Quantity) and column.column.may_be_codes:
            raise ValueError(
                f"monotonic_cst names {column.name!r}, whose digits came as text and may be codes; "
                "cast it to numbers, as with pd.to_numeric"
            )
    by_slot = signs[encoding.owners]

    def is_free(term: int) -> bool:
        return not any(by_slot[factor.column] for factor in encoding.terms[term].factors)

    outputs = [
        replace(each, of=tuple(filter(is_free, each.of))) if each.kind == "effect" else each
        for each in encoding.outputs
    ]
    if tuple(outputs) != encoding.outputs:
        encoded = replace(encoded, encoding=with_outputs(encoding, [*dict.fromkeys(outputs)]))
        encoded = replace(encoded, matrix=encoded.holding_out(np.zeros(len(encoded.coded), bool)))
    # A gap has no place in a column's order, so its flag is free.
    own = [by_slot[each.of[0]] if each.kind == "value" else 0 for each in encoded.encoding.outputs]
    return encoded, np.array(own, dtype=np.int8)


def mixed_features(encoded: Encoded | None, width: int) -> Array:
    """Which of the `width` features are effects of several columns."""
    if encoded is None:
        return np.zeros(width, dtype=bool)
    pairs = zip(encoded.encoding.outputs, encoded.encoding.sources, strict=True)
    return np.array([output.kind == "effect" and len(sources) > 1 for output, sources in pairs])


def _merged(block: Block, rng: np.random.Generator) -> tuple[Block, Array]:
    """The rows with copies as one, and their units. They are shuffled, as trees sample runs."""
    copies, units = copies_and_units(block)
    mass = np.bincount(copies, block.full_weights())
    rows, kept = np.zeros(len(mass), dtype=np.intp), rng.permutation(np.flatnonzero(mass))
    rows[copies] = np.arange(len(block))
    return replace(block.take(rows[kept]), weights=mass[kept]), units[rows[kept]]


def bagged_rows(block: Block, seed: int) -> tuple[Block, Array]:
    """The rows to boost on, and for each bag a mask of those that it holds out."""
    rng, units = np.random.default_rng(seed), block.extras.get("units")
    # Among many rows a few copies hardly matter, and the search for them takes one thread long.
    if units is None or np.count_nonzero(np.bincount(units)) < max(_MANY_UNITS, 0.9 * len(block)):
        block, units = _merged(block, rng)
    folds = deal(units, _FOLDS, rng)
    count = folds.max() + 1
    if count < 2 and "groups" in block.extras:
        raise ValueError("groups holds one group only, so none can be held out; leave it out")
    if count < _FEWEST_UNITS and "groups" not in block.extras:
        folds[:] = -1
    bags = min(count, next(bags for most, bags in _BAGS if len(block) <= most))
    return block, folds == np.arange(bags)[:, None]


def held_out_precisions(block: Block, held_out: Array, boosted: Boosted) -> Precisions:
    """From each bag's errors on rows that it held out."""
    step = int(held_out.sum()) // _PRECISION_ROWS + 1
    parts = [np.flatnonzero(held)[::step] for held in held_out]
    seen = block.take(np.concatenate(parts))
    if seen.target.ndim == 1 or not len(seen):
        return None, None
    shares = [bag.shares(block.X[rows]) for bag, rows in zip(boosted.bags, parts, strict=True)]
    return precisions(np.concatenate(shares), seen)
