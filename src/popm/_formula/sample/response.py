"""The left side of a formula: its classes, and how its rows count."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._data import check_target
from ..._data.labels import (
    MOST_CLASSES,
    check_classes,
    check_gaps_are_no_class,
    class_scores,
    declared_order,
    factorize,
    looks_continuous,
    read_labels,
)
from ..._data.target import check_counts_of_labels, check_mass
from ..._families.family import class_mass
from ..._typing import Array, Table

# Numbers with more distinct values than this are a continuous response, however often they recur.
_LONG_SCALE = 200
# Up to this many rows times values, such a scale keeps all its thresholds among the parameters.
_MOST_CELLS = 1e7


@dataclass(frozen=True, eq=False)
class Response:
    """`target` is ranks, counts or shares, over the classes that `fitted` marks.

    The classes of a `continuous` response are its distinct values. If they are many, all their
    thresholds but one are `profiled` out of the likelihood.
    """

    columns: list[str]
    classes: Array
    fitted: Array
    kind: str  # "labels", "counts" or "shares"
    target: Array
    scores: Array  # what each class adds to the expected score
    continuous: bool = False
    profiled: bool = False

    @property
    def one_vote_a_row(self) -> bool:
        table = self.target
        return table.ndim == 1 or bool(((table.max(axis=1) == 1) & (table.sum(axis=1) == 1)).all())

    @property
    def totals(self) -> Array:
        return self.target.sum(axis=1) if self.kind == "counts" else np.ones(len(self.target))

    def table(self) -> Array:
        """The target as (n, K), for labels too."""
        return self.target if self.target.ndim == 2 else np.eye(self.fitted.sum())[self.target]

    def widen(self, values: Array) -> Array:
        """`values` for the fitted classes, with columns of 0 for the empty ones."""
        wide = np.zeros((len(values), len(self.classes)), dtype=values.dtype)
        wide[:, self.fitted] = values
        return wide

    def labels(self, ranks: Array, index: pd.Index) -> pd.Series:
        """Numbers as they are, and words as an ordered category. A rank of -1 is a gap."""
        if self.continuous:
            values = pd.Series(self.classes[ranks], index, name=self.columns[0])
            return values.where(ranks >= 0)
        labels = pd.Series(pd.Categorical.from_codes(ranks, self.classes, ordered=True), index)
        if self.classes.dtype != object and ranks.min() >= 0:
            labels = labels.astype(self.classes.dtype)
        return labels.rename(self.columns[0] if self.kind == "labels" else "class")

    def labelled(self, target: Array, index: pd.Index) -> Table:
        """Ranks or an (n, K) table, over the fitted classes, in the form that the data had."""
        if self.kind == "labels":
            ranks = target if target.ndim == 1 else target.argmax(axis=1)
            return self.labels(np.flatnonzero(self.fitted)[ranks], index)
        return pd.DataFrame(self.widen(target), index, self.classes.tolist())


def check_gaps(labels: pd.Series, classes: Table) -> None:
    """Before rows with gaps are dropped: refuse gaps that were a class in the file."""
    order = declared_order(labels) if classes is None else check_classes(classes)
    if order is not None and labels.hasnans:
        check_gaps_are_no_class(order, labels.unique(), f"the response {labels.name!r}")


def read_continuous(column: pd.Series, obstacle: str | None) -> Response | None:
    """None unless the column is a measurement. `obstacle` is an option that bars profiling."""
    if isinstance(column.dtype, pd.CategoricalDtype) and not column.dtype.ordered:
        numbers = pd.to_numeric(column.cat.categories.to_numpy(object), errors="coerce")
        if np.isfinite(numbers).all():
            column = pd.Series(numbers[column.cat.codes], name=column.name)
    if column.dtype.kind not in "iuf":
        return None
    name = f"the response {column.name!r}"
    values, ranks = factorize(read_labels(column, name))
    count, is_measured = len(values), looks_continuous(values, len(column))
    if count < 2 or not (is_measured or count > _LONG_SCALE):
        return None
    if obstacle and count > MOST_CLASSES:
        raise ValueError(
            f"{name} has {count:,} distinct values, and with {obstacle} the limit is "
            f"{MOST_CLASSES:,}; round the response, or leave that out"
        )
    is_large = is_measured or count > MOST_CLASSES or count * len(column) > _MOST_CELLS
    profiled = count > _LONG_SCALE and is_large and not obstacle
    fitted, scores = np.ones(count, dtype=bool), values.astype(float)
    return Response([column.name], values, fitted, "labels", ranks, scores, True, profiled)


def read_response(
    frame: pd.DataFrame,
    columns: list[str],
    classes: Table,
    counts: bool | None,
    weights: Array | None,
    keep_empty: bool,
    complete: bool,
) -> Response:
    """With `keep_empty`, a class that no row has keeps its thresholds.

    `complete` says that the frame has all of the user's rows, whose numbers then hold for both.
    """
    name = "the response" + f" {columns[0]!r}" * (len(columns) == 1)
    name += "" if complete else " (counting only the rows used)"
    if len(columns) == 1:
        if counts:
            raise ValueError(
                "counts=True needs a column for each class, as in 'low + mid + high ~ x'; for "
                "labels with a column of counts, pass weights='that column'"
            )
        read = check_target(frame[columns[0]], classes, name)
        check_counts_of_labels(read, weights, f"the weight of {name}")
        kind, target = "labels", read.values
    else:
        read = check_target(frame[columns], classes, name)
        kind, target = "shares", read.values
        if read.kind == "counts" if counts is None else counts:
            kind, target = "counts", target * np.asarray(read.totals)[:, None]
            whole = np.rint(target)
            target = whole if np.allclose(target, whole, rtol=1e-12, atol=1e-9) else target
    scores = class_scores(read.classes)
    mass = class_mass(target, weights, len(read.classes))
    if keep_empty and (mass > 0).sum() > 2:
        return Response(columns, read.classes, np.ones(len(mass), dtype=bool), kind, target, scores)
    fitted = check_mass(mass, max(len(target), 2), read.classes)
    if not fitted.all():
        ranks = fitted.cumsum(dtype=np.int32) - 1
        target = ranks[target] if target.ndim == 1 else np.ascontiguousarray(target[:, fitted])
    return Response(columns, read.classes, fitted, kind, target, scores)
