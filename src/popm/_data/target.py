"""Checks of Y and of sample weights.

Reading a target takes three steps, so that a table in blocks is judged as a whole:
`read_part` for each block, `agree` on their summaries, then `encode` for each block.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse

from .._typing import Array, Table
from .frames import frame_columns, is_frame, library_of
from .labels import check_classes, declared_order, factorize, natural_order, ranks, read_labels
from .margins import weights_that_total
from .messages import DataWarning, listing, warn
from .names import check_names_of_classes
from .shares import (
    Totals,
    are_counts,
    arrange_columns,
    check_not_cumulative,
    check_rows,
    place_columns,
    read_shares,
)
from .tables import as_array, as_floats

Kind = Literal["labels", "counts", "shares"]

_EXTREME_WEIGHT = 1e150  # its square is still a float
_NO_MASS = 1e-200  # of the whole: a class this rare would underflow in the likelihood


@dataclass(frozen=True)
class Target:
    """`values` is int32 ranks, shape (n,), or shares that sum to 1, shape (n, K).

    `totals` is what each row of a table summed to as it was given: its votes, if `kind` is
    "counts". Percents are "shares", even when they are whole numbers.
    """

    values: Array
    classes: Array
    kind: Kind
    totals: Array | None

    def shares(self) -> Array:
        return as_shares(self.values, len(self.classes))


def as_shares(values: Array, count: int) -> Array:
    return values if values.ndim == 2 else np.eye(count)[values]


@dataclass(frozen=True)
class TargetSummary:
    """What one block says about the classes. Its size does not grow with the rows."""

    rows: int
    width: int = 1
    distinct: Array | None = None
    order: Array | None = None
    columns: list[Any] | None = None
    totals: Totals | None = None


@dataclass(frozen=True)
class TargetBlock:
    values: Array
    summary: TargetSummary
    totals: Array | None = None


def check_target_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) not in (1, 2) or 0 in shape[1:]:
        raise ValueError(f"{name} must be n labels or an (n, K) table, but has shape {shape}")


def read_part(Y: Table, name: str = "Y", offset: int = 0) -> TargetBlock:
    if Y is None:
        raise ValueError(f"this requires y to be passed, but the target y is None; pass {name}")
    if issparse(Y):
        raise TypeError(f"{name} is sparse; use {name}.toarray()")
    if not hasattr(Y, "shape") and not library_of(Y):
        Y = as_array(Y, name)
    shape: tuple[int, ...] = (
        Y.shape if hasattr(Y, "shape") else (len(Y),)
    )  # an Arrow column has none
    check_target_shape(shape, name)
    if len(shape) == 2 and shape[1] > 1:
        shares, totals, columns, ranges = read_shares(Y, name, offset)
        return TargetBlock(
            shares, TargetSummary(shape[0], shape[1], columns=columns, totals=ranges), totals
        )
    column = frame_columns(Y)[0] if is_frame(Y) else Y
    distinct, codes = factorize(read_labels(column, name, offset))
    return TargetBlock(
        codes, TargetSummary(len(codes), distinct=distinct, order=declared_order(column))
    )


def agree(
    summaries: list[TargetSummary], classes: Any, name: str = "Y", *, fitted: bool = False
) -> tuple[Array, Array | None]:
    """The classes of a whole target, and where its columns go."""
    given = classes if classes is None or fitted else check_classes(classes)
    filled = [summary for summary in summaries if summary.rows] or summaries
    first = filled[0]
    if first.totals is not None:
        tables = [summary.totals for summary in filled if summary.totals]
        arranged = arrange_columns(tables, first.columns, given, name, fitted)
        check_rows(tables, name)
        check_not_cumulative(tables, first.columns, name)
        return arranged
    if given is not None:
        return given, None
    if first.order is not None:
        if not all(np.array_equal(summary.order, first.order) for summary in filled[1:]):  # type: ignore[arg-type]
            raise ValueError(
                f"the blocks of {name} give their categories different orders; pass classes=[...]"
            )
        return check_declared(first.order, name), None
    seen = [summary.distinct for summary in filled if summary.distinct is not None]
    distinct = seen[0] if len(seen) == 1 else factorize(np.concatenate(seen))[0]
    return natural_order(distinct, sum(summary.rows for summary in filled), name), None


def check_declared(order: Array, name: str) -> Array:
    """The classes that a column's ordered categories stand for."""
    classes = check_classes(order)
    check_names_of_classes(classes.tolist(), name, declared=True)
    return classes


def kind_of(summaries: list[TargetSummary]) -> Kind:
    tables = [summary.totals for summary in summaries if summary.totals]
    if not tables:
        return "labels"
    return "counts" if are_counts(tables) else "shares"


def encode(
    part: TargetBlock, classes: Array, places: Array | None, name: str = "Y", offset: int = 0
) -> Array:
    if part.summary.distinct is None:
        return place_columns(part.values, places, len(classes))
    return ranks(part.summary.distinct, part.values, classes, name, offset)


def check_target(Y: Table, classes: Any = None, name: str = "Y", *, fitted: bool = False) -> Target:
    """Read labels or shares. `fitted` says that `classes` is a fitted model's `classes_`."""
    part = read_part(Y, name)
    if not part.summary.rows:
        raise ValueError(f"{name} has no rows: 0 sample(s); pass some")
    return target_of(part, classes, name, fitted=fitted)


def target_of(part: TargetBlock, classes: Any, name: str, *, fitted: bool = False) -> Target:
    """The target of a part that holds all the rows."""
    classes, places = agree([part.summary], classes, name, fitted=fitted)
    values = encode(part, classes, places, name)
    return Target(values, classes, kind_of([part.summary]), part.totals)


def check_lengths(rows: int, other: int, name: str, against: str = "X") -> None:
    if rows != other:
        raise ValueError(
            f"inconsistent numbers of samples: {against} has {rows} rows but {name} has {other}; "
            "give one of each for every row"
        )


def check_weights_shape(shape: tuple[int, ...]) -> None:
    if len(shape) > 1:
        raise ValueError(f"sample_weight must be one number a row, but has shape {shape}")


def read_weights(weights: Table, rows: int, offset: int = 0) -> Array:
    values, _ = as_floats(weights, "sample_weight", "pass one number a row", offset)
    if values.ndim == 0:
        values = np.full(rows, values)
    check_weights_shape(values.shape)
    check_lengths(rows, len(values), "sample_weight")
    if rows and not (values.min() >= 0 and values.max() < np.inf):
        row = int((~np.isfinite(values) | (values < 0)).argmax())
        kind = "negative" if values[row] < 0 else "NaN or infinite"
        raise ValueError(f"sample_weight is {kind} in row {row + offset}; use 0 to ignore a row")
    return np.require(values, np.float64, ["C", "A"])


def check_total_weight(total: float) -> None:
    if total == 0:
        raise ValueError("every sample_weight is zero; give some rows a positive weight")
    if not 1 / _EXTREME_WEIGHT < total < _EXTREME_WEIGHT:
        raise ValueError(f"sample_weight sums to {total:.3g}, too extreme to use; rescale it")


def check_weights(weights: Table, rows: int) -> Array | None:
    if weights is None:
        return None
    values = read_weights(weights, rows)
    with np.errstate(over="ignore"):
        check_total_weight(values.sum())
    return values


def check_counts_of_labels(target: Target, weights: Array | None, name: str) -> None:
    """Refuse totals among the weights of labels."""
    if weights is None or target.kind != "labels":
        return
    if (row := weights_that_total(target.values, weights)) is not None:
        raise ValueError(
            f"{name} in row {row} is the total of the other rows with that label, and every label "
            "has such a row; drop those rows, or split one in two to confirm that they are data"
        )


def check_mass(mass: Array, rows: int, classes: Array) -> Array:
    """Which classes have any weight. `rows` counts the rows with weight."""
    if rows < 2:
        raise ValueError(f"a fit needs at least 2 rows with weight, but there is {rows} sample")
    present = mass > _NO_MASS * mass.sum()
    if (count := np.count_nonzero(present)) < 2:
        raise ValueError(
            f"Y has only one class with any share, {listing(classes[present])}; a fit needs rows "
            "from at least two"
        )
    if count < len(present):
        warn(
            f"Y has empty classes, {listing(classes[~present])}: no row has a share in them. They "
            "keep their columns and are predicted as 0",
            DataWarning,
        )
    return present
