"""The combinations of values that marginal means average over, as in R's emmeans."""

import math
from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ..._mle.cuts import Matrix
from ..._typing import Array
from ..fitted import Fitted
from ..sample.frame import open_table, read_new
from .effects import levels_of

# A grid of this many rows takes seconds, and some hundreds of megabytes.
_MOST_CELLS = 2_000_000


def reference_grid(
    fitted: Fitted,
    read: list[str],
    shown: list[str],
    at: Mapping[str, Any],
    weights: str,
    kind: str,
) -> tuple[pd.DataFrame, pd.DataFrame, Matrix]:
    """The cells to report; the rows to average; and each cell's weights for those rows."""
    design, frame, sizes = fitted.design, fitted.sample.frame, fitted.sample.sizes
    levels, axes = {}, {}
    for name in dict.fromkeys(read):
        values = None if name == design.offset and name not in shown else levels_of(fitted, name)
        if name in at:
            given = open_table({name: np.atleast_1d(at[name])})
            axes[name] = pd.DataFrame(read_new(given, [name], frame, {}))
        elif values is None:
            axes[name] = pd.DataFrame({name: [_mean(frame[name], sizes)]})
        elif kind == "latent" and weights == "equal" and _is_linear(fitted, name, shown):
            axes[name] = pd.DataFrame({name: [values.mean()]})  # which halves the grid
        else:
            axes[name] = values.to_frame()
        if values is not None and (name in design.levels or len(axes[name]) > 1):
            levels[name] = pd.Index(values)
    observed = [name for name in levels if name not in shown and name not in at]
    observed = observed if weights == "proportional" else []
    others = [axis for name, axis in axes.items() if name not in shown + observed]
    shares = np.ones(1)
    if observed:
        seen = pd.Series(sizes).groupby([frame[name] for name in observed], observed=True).sum()
        others, shares = [seen.index.to_frame(index=False), *others], seen.to_numpy()
    size = math.prod(map(len, [*others, *(axes[name] for name in shown)]))
    if size > _MOST_CELLS:
        raise ValueError(
            f"the means would average over {size:,} combinations of levels; pass "
            "weights='proportional', or fix some factors with at={...}"
        )
    cells = _product([axes[name] for name in shown])
    grid, each = _product([cells, *others]), size // len(cells)
    shares = np.tile(np.repeat(shares, each // len(shares)), len(cells))
    if design.aliased:
        shares = shares * _nesting(frame, levels, grid, weights == "equal")
    rows = np.flatnonzero(shares)
    if not len(rows):
        raise ValueError("the data never has those levels together; choose others with at={...}")
    cell, shares = rows // each, shares[rows]
    shares = shares / np.bincount(cell, shares)[cell]
    sums = csr_array((shares, (cell, np.arange(len(rows)))), (len(cells), len(rows)))
    return cells, grid.iloc[rows].reset_index(drop=True), sums


def _mean(column: pd.Series, sizes: Array) -> Any:
    if column.dtype.kind not in "mM":
        return np.average(column, weights=sizes)
    seconds = np.average((column - column.min()).dt.total_seconds(), weights=sizes)
    return column.min() + pd.Timedelta(seconds=round(seconds))


def _is_linear(fitted: Fitted, name: str, shown: list[str]) -> bool:
    """Whether the latent score is a straight line in a column of numbers that is averaged over."""
    design = fitted.design
    is_plain = all(coding.expression.is_column for coding in design.codings(name))
    is_number = fitted.sample.frame[name].dtype.kind in "iuf"
    return is_plain and is_number and name not in shown and not design.is_tied(name)


def _nesting(
    frame: pd.DataFrame, levels: dict[str, pd.Index], grid: pd.DataFrame, equal: bool
) -> Array:
    """A factor on each row's weight, where each level of one column lies in one of another.

    It is 0 for a pair that cannot occur. With `equal`, each outer level weighs the same.
    """
    factor = np.ones(len(grid))

    def codes(table: pd.DataFrame, name: str) -> Array:
        return levels[name].get_indexer(table[name])

    for inner, outer in permutations(levels, 2):
        parents = np.empty(len(levels[inner]), dtype=int)
        parents[codes(frame, inner)] = codes(frame, outer)
        if np.array_equal(parents[codes(frame, inner)], codes(frame, outer)):
            own, given = codes(grid, inner), codes(grid, outer)
            # An unseen level stays, to be refused by name.
            factor *= (parents[own] == given) | (own < 0) | (given < 0)
            factor /= np.bincount(parents)[parents[own]] if equal else 1
    return factor


def _product(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Every combination of the frames' rows, the last varying fastest."""
    size = stride = math.prod(map(len, frames))
    columns: dict[str, Any] = {}
    for frame in frames:
        stride //= len(frame)
        rows = np.arange(size) // stride % len(frame)
        columns |= {name: column.array.take(rows) for name, column in frame.items()}
    return pd.DataFrame(columns, copy=False)
