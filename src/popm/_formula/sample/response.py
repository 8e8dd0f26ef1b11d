"""The left side of a formula: its classes, and how its rows count."""

from dataclasses import dataclass
from typing import Any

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
from .frame import Arrays, is_factor

# Numbers with more distinct values than this are a continuous response, however often they recur.
_LONG_SCALE = 200
# Up to this many rows times values, such a scale keeps all its thresholds among the parameters.
_MOST_CELLS = 1e7
# The options under which the thresholds' information is tridiagonal, as profiling needs.
_TRIDIAGONAL = {"scale": None, "nominal": None, "thresholds": "flexible", "structure": "cumulative"}
# With zeros and no share under this, they are fractions of a few votes, not rounded amounts.
_COARSE = 0.04
# A share found as 1 minus the others can miss 0 by an amount in this range. Real shares that small
# come with others that are nearly as small, so with some under `_CLEAR`.
_RESIDUES, _CLEAR = (1e-18, 1e-15), 1e-6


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
    def present(self) -> Array:
        return self.classes[self.fitted]

    @property
    def one_vote_a_row(self) -> bool:
        table = self.target
        return table.ndim == 1 or bool(((table.max(axis=1) == 1) & (table.sum(axis=1) == 1)).all())

    @property
    def totals(self) -> Array:
        return self.target.sum(axis=1) if self.kind == "counts" else np.ones(len(self.target))

    def for_dirichlet(self) -> Array:
        """The density would take a rounding error of 1e-16 at its word, and find too small an s."""
        shares = self.target
        small = shares[(shares > 0) & (shares < _CLEAR)]
        are_residues = small.size and small.min() > _RESIDUES[0] and small.max() < _RESIDUES[1]
        is_cleaned = are_residues and self.kind == "shares"
        return np.where(shares < _CLEAR, 0.0, shares) if is_cleaned else shares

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
        name = self.columns[0] if self.kind == "labels" else "class"
        if self.classes.dtype != object:
            return pd.Series(self.classes[ranks], index, name=name).where(ranks >= 0)
        return pd.Series(pd.Categorical.from_codes(ranks, self.classes, True), index, name=name)

    def labelled(self, target: Array, index: pd.Index) -> Table:
        """Ranks or an (n, K) table, over the fitted classes, in the form that the data had."""
        if self.kind == "labels":
            ranks = target if target.ndim == 1 else target.argmax(axis=1)
            return self.labels(np.flatnonzero(self.fitted)[ranks], index)
        return pd.DataFrame(self.widen(target), index, self.classes.tolist())


def check_gaps(labels: pd.Series, classes: Table) -> None:
    """Before rows with gaps are dropped: refuse gaps that were a class in the file."""
    order = declared_order(labels) if classes is None else check_classes(classes)
    if order is not None:
        check_gaps_are_no_class(order, labels.unique(), f"the response {labels.name!r}")


def read_response(
    columns: Arrays,
    options: dict[str, Any],
    weights: Array | None,
    has_random: bool,
    is_complete: bool,
) -> Response:
    """`is_complete` says that `columns` has all of the user's rows, whose numbers then hold."""
    classes, counts, (first, *others) = options["classes"], options["counts"], columns
    target, is_labels = pd.DataFrame(columns) if others else columns[first], not others
    if is_labels and counts:
        raise ValueError(
            "counts=True needs a column for each class, as in 'low + mid + high ~ x'; for "
            "labels with a column of counts, pass weights='that column'"
        )
    if is_labels and classes is None and (found := _continuous(first, target, options, has_random)):
        return found
    name = f"the response {first!r}" if is_labels else "the response"
    name += "" if is_complete else " (counting only the rows used)"
    read = check_target(target, classes, name)
    kind, values = "labels" if is_labels else "shares", read.values
    if is_labels:
        check_counts_of_labels(read, weights, f"the weight of {name}")
    elif read.kind == "counts" if counts is None else counts:
        kind, values = "counts", values * np.asarray(read.totals)[:, None]
        whole = np.rint(values)
        values = whole if np.allclose(values, whole, rtol=1e-12, atol=1e-9) else values
    mass = class_mass(values, weights, len(read.classes))
    # Structured thresholds pass through a class that no row has.
    if options["thresholds"] != "flexible" and (mass > 0).sum() > 2:
        fitted = np.ones(len(mass), dtype=bool)
    else:
        fitted = check_mass(mass, max(len(values), 2), read.classes)
    if not fitted.all():
        ranks = fitted.cumsum(dtype=np.int32) - 1
        values = ranks[values] if is_labels else np.ascontiguousarray(values[:, fitted])
    return Response([*columns], read.classes, fitted, kind, values, class_scores(read.classes))


def _continuous(
    label: str, column: Any, options: dict[str, Any], has_random: bool
) -> Response | None:
    """None unless the column is a measurement."""
    if is_factor(column) and not column.ordered:
        numbers = pd.to_numeric(column.categories.to_numpy(object), errors="coerce")
        if np.isfinite(numbers).all():
            column = numbers[column.codes]
    if column.dtype.kind not in "iuf":
        return None
    name = f"the response {label!r}"
    values, ranks = factorize(read_labels(column, name))
    count, is_measured = len(values), looks_continuous(values, len(column))
    if count < 2 or not (is_measured or count > _LONG_SCALE):
        return None
    if options["penalty"]:
        raise ValueError(
            "penalty='firth' cannot go with a continuous response, whose many thresholds would "
            "shrink the slopes too; cut the response into classes"
        )
    obstacles = [
        f"{key}={options[key]!r}" for key in _TRIDIAGONAL if options[key] != _TRIDIAGONAL[key]
    ]
    obstacle = obstacles[0] if obstacles else "random effects" if has_random else None
    if obstacle and count > MOST_CLASSES:
        raise ValueError(
            f"{name} has {count:,} distinct values, and with {obstacle} the limit is "
            f"{MOST_CLASSES:,}; round the response, or leave that out"
        )
    is_large = is_measured or count > MOST_CLASSES or count * len(column) > _MOST_CELLS
    profiled = count > _LONG_SCALE and is_large and not obstacle
    fitted, scores = np.ones(count, dtype=bool), values.astype(float)
    return Response([label], values, fitted, "labels", ranks, scores, True, profiled)


def is_spread(target: Array) -> bool:
    return target.ndim == 2 and bool(((target > 0).sum(axis=1) > 1).any())


def check_scatter(response: Response, is_dirichlet: bool, has_noise: bool) -> None:
    """Refuses a response whose scatter would be misjudged."""
    if has_noise and not is_dirichlet and (response.kind != "counts" or response.one_vote_a_row):
        raise ValueError(
            "latent_noise needs several votes a row, or shares with family='dirichlet'; with one "
            "label a row, the noise is part of the link"
        )
    if not is_dirichlet:
        return
    if not is_spread(target := response.for_dirichlet()):
        raise ValueError(
            "family='dirichlet' needs rows of counts or shares that spread over the classes, but "
            "each row here is in one class, which says nothing of the precision; use "
            "family='multinomial'"
        )
    least = target[target > 0].min()
    if response.kind == "shares" and not target.all() and least > _COARSE:
        raise ValueError(
            f"the response has shares of 0, but none between 0 and {least:.3g}, which no "
            "Dirichlet gives. If they are fractions of votes, pass the counts; otherwise use "
            "family='multinomial', whose robust errors allow zeros"
        )
