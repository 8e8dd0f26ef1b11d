"""Checks of Y and of sample weights.

Reading a target takes three steps, so that a table in blocks is judged as a whole:
`read_part` for each block, `agree` on their summaries, then `encode` for each block.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.sparse import issparse

from .._typing import Array, Table
from .frames import frame_columns, is_frame, is_plain, library_of
from .labels import check_classes, declared_order, factorize, natural_order, ranks, read_labels
from .margins import Sketch, check_rows, weights_that_total
from .messages import DataWarning, listing, warn
from .names import check_names_of_classes
from .shares import are_counts, arrange_columns, place_columns, read_shares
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


class TargetSummary(NamedTuple):
    """What one block says about the classes. Its size does not grow with the rows.

    Labels give those that are `distinct`, their `counts`, and any declared `order`. A table gives
    its `columns` and a `sketch`.
    """

    rows: int
    width: int = 1
    distinct: Any = None
    counts: Any = None
    order: Array | None = None
    columns: list[Any] | None = None
    sketch: Sketch | None = None


class TargetBlock(NamedTuple):
    values: Array
    summary: TargetSummary
    totals: Array | None = None


def check_target_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) not in (1, 2) or 0 in shape[1:]:
        raise ValueError(f"{name} must be n labels or an (n, K) table, but has shape {shape}")


def read_part(Y: Table, name: str = "Y", offset: int = 0) -> TargetBlock:
    if Y is None:
        raise ValueError(f"this requires y to be passed, but the target y is None; pass {name}")
    if type(Y) is not np.ndarray and issparse(Y):
        raise TypeError(f"{name} is sparse; use {name}.toarray()")
    if not hasattr(Y, "shape") and not library_of(Y):
        Y = as_array(Y, name)
    shape: Any = Y.shape if hasattr(Y, "shape") else (len(Y),)  # an Arrow column has none
    check_target_shape(shape, name)
    if shape[1:] > (1,):
        shares, totals, columns, sketch = read_shares(Y, name, offset)
        summary = TargetSummary(shape[0], shape[1], columns=columns, sketch=sketch)
        return TargetBlock(shares, summary, totals)
    column = frame_columns(Y)[0] if shape[1:] and is_frame(Y) else Y
    if is_plain(getattr(column, "dtype", None)):
        column = getattr(column, "values", column)  # a Series is slow to ask for its parts
    distinct, codes = factorize(read_labels(column, name, offset))
    summary = TargetSummary(len(codes), 1, distinct, np.bincount(codes), declared_order(column))
    return TargetBlock(codes, summary)


def agree(
    summaries: list[TargetSummary], classes: Any, name: str = "Y", *, fitted: bool = False
) -> tuple[Array, Array | None, Kind]:
    """The classes of a whole target, where its columns go, and its kind."""
    given = classes if classes is None or fitted else check_classes(classes)
    first, *others = [summary for summary in summaries if summary.rows] or summaries
    if first.sketch:
        table = sum((other.sketch for other in others if other.sketch), first.sketch)
        given, places = arrange_columns(table, first.columns, given, name, fitted)
        check_rows(table, first.columns, name)
        return given, places, "counts" if are_counts(table) else "shares"
    if given is not None:
        return given, None, "labels"
    if first.order is not None:
        if not all(np.array_equal(other.order, first.order) for other in others):  # type: ignore[arg-type]
            raise ValueError(
                f"the blocks of {name} give their categories different orders; pass classes=[...]"
            )
        return check_declared(first.order, name), None, "labels"
    distinct, counts = first.distinct, first.counts
    for other in others:
        distinct, codes = factorize(np.append(distinct, other.distinct))
        counts = np.bincount(codes, np.append(counts, other.counts)).astype(int)
    return natural_order(distinct, counts, name), None, "labels"


def check_declared(order: Array, name: str) -> Array:
    """The classes that a column's ordered categories stand for."""
    classes = check_classes(order)
    check_names_of_classes(classes.tolist(), name, declared=True)
    return classes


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
    classes, places, kind = agree([part.summary], classes, name, fitted=fitted)
    return Target(encode(part, classes, places, name), classes, kind, part.totals)


def check_lengths(rows: int, other: int, name: str, against: str = "X") -> None:
    if rows != other:
        raise ValueError(
            f"inconsistent numbers of samples: {against} has {rows} rows but {name} has {other}; "
            "give one of each for every row"
        )


def read_weights(weights: Table, rows: int, offset: int = 0) -> Array:
    values, _ = as_floats(weights, "sample_weight", "pass one number a row", offset)
    if values.ndim == 0:
        values = np.full(rows, values)
    if values.ndim > 1:
        raise ValueError(f"sample_weight must be one number a row, not {values.shape[1]}")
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
