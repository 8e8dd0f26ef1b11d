"""The independent units of a sample, which the sandwich adds up and the bootstrap draws."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from .._data import check_parameters, check_same_order
from .._data.frames import require_in_memory
from .._data.labels import factorize, read_labels
from .._data.parameters import FLAG, NONE
from .._data.target import check_lengths
from .._typing import Array, Table
from ._fit import Fit


@dataclass(frozen=True)
class Units:
    """Row i belongs to group `codes[i]`, and group g stands for `copies[g]` independent units."""

    codes: Array
    copies: Array
    weights: Array  # of each row, within one unit
    noun: str

    @property
    def count(self) -> float:
        return float(self.copies.sum())

    def __str__(self) -> str:
        return f"{self.count:,.0f} {self.noun}"

    def meat(self, scores: Array) -> Array:
        """The sum over units of the outer product of their weighted scores."""
        totals = csr_array((self.weights, (self.codes, np.arange(len(self.codes))))) @ scores
        return (totals.T * self.copies) @ totals

    def resample(self, generator: np.random.Generator) -> Array:
        """Row weights for as many units, drawn with replacement."""
        drawn = generator.multinomial(round(self.count), self.copies / self.count)
        return drawn[self.codes] * self.weights


def read_units(fit: Fit, X: Table, clusters: Table, repeats: bool | None) -> Units:
    check_parameters({"repeats": repeats}, repeats=NONE | FLAG)
    weights = fit.likelihood.weights
    rows, ones = np.arange(len(weights)), np.ones(len(weights))
    if clusters is not None:
        require_in_memory(clusters=clusters)
        shape = np.shape(clusters)
        if not shape or shape[1:] not in ((), (1,)):
            raise ValueError(
                f"clusters must hold one label a row, such as table['judge'], but has shape {shape}"
            )
        check_lengths(len(fit.kept), shape[0], "clusters")
        check_same_order(X=X, clusters=clusters)
        labels = read_labels(clusters, "clusters")[fit.kept]
        distinct, codes = factorize(labels)
        return Units(codes, np.ones(len(distinct)), weights, "clusters")
    if repeats is None:
        repeats = fit.is_labels()
    if not repeats or (weights == 1).all():
        return Units(rows, ones, weights, "rows")
    for row in np.flatnonzero(fit.kept)[abs(weights - np.rint(weights)) > 1e-6][:1]:
        raise ValueError(
            f"with repeats=True sample_weight must count repeats, but row {row} is not a whole "
            "number; pass repeats=False"
        )
    return Units(rows, weights, ones, "repeats of rows")
