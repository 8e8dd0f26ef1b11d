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
from ..sample.frame import open_table, read_frame

# A grid of this many rows takes seconds, and some hundreds of megabytes.
_MOST_CELLS = 2_000_000


def reference_grid(
    fitted: Fitted, slopes: tuple[str, ...], shown: list[str], at: Mapping[str, Any], weights: str
) -> tuple[pd.DataFrame, pd.DataFrame, Matrix]:
    """The cells to report; the rows to average; and each cell's weights for those rows."""
    design, frame, sizes = fitted.design, fitted.sample.frame, fitted.sample.sizes
    levels, axes = design.levels, {}
    for name in dict.fromkeys([*design.variables, *filter(None, [design.offset]), *slopes]):
        if name in at:
            axes[name] = read_frame(open_table({name: np.atleast_1d(at[name])}), [name])
        elif name in levels:
            axes[name] = pd.DataFrame({name: pd.Series(levels[name]).astype(frame[name].dtype)})
        elif frame[name].dtype.kind in "iuf":
            axes[name] = pd.DataFrame({name: [np.average(frame[name], weights=sizes)]})
        else:
            axes[name] = frame[[name]].iloc[:1]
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
    if any(part.aliased for part in design.parts.values()):
        shares = shares * _nesting(fitted, grid, weights == "equal")
    rows = np.flatnonzero(shares)
    if not len(rows):
        raise ValueError("the data never has those levels together; choose others with at={...}")
    cell, shares = rows // each, shares[rows]
    shares = shares / np.bincount(cell, shares)[cell]
    sums = csr_array((shares, (cell, np.arange(len(rows)))), (len(cells), len(rows)))
    return cells, grid.iloc[rows].reset_index(drop=True), sums


def _nesting(fitted: Fitted, grid: pd.DataFrame, equal: bool) -> Array:
    """A factor on each row's weight, where each level of one column lies in one of another.

    It is 0 for a pair that cannot occur. With `equal`, each outer level weighs the same.
    """
    frame, levels, factor = fitted.sample.frame, fitted.design.levels, np.ones(len(grid))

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
    places = np.unravel_index(np.arange(math.prod(map(len, frames))), list(map(len, frames)))
    parts = [
        frame.iloc[rows].reset_index(drop=True) for frame, rows in zip(frames, places, strict=True)
    ]
    return pd.concat(parts, axis=1)
