"""What a model says of its variables: average marginal effects, and marginal means."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtr, stdtrit
from scipy.stats import studentized_range

from ..._data import check_parameters, warn
from ..._data.messages import listing
from ..._data.parameters import FRACTION, one_of
from ..._typing import Array
from ..fitted import Fitted
from .extension import Extension
from .grid import reference_grid
from .predictions import Quantity, interval, rows_of

# A factor with more levels than this costs a pass over the data for each, or has over 1,200 pairs.
MOST_LEVELS = 50
# The step of a central difference, in deviations of the column. Its error is about the square.
_STEP = 1e-4


def output_labels(fitted: Fitted, kind: str) -> pd.Index | None:
    classes = fitted.sample.response.classes
    return pd.Index(classes.tolist(), name="class") if kind in ("shares", "cumulative") else None


def _index(rows: pd.Index, labels: pd.Index | None) -> pd.Index:
    if labels is None:
        return rows
    frame = rows.repeat(len(labels)).to_frame(index=False)
    outputs = np.tile(labels.to_numpy(), len(rows))
    return pd.MultiIndex.from_arrays(
        [*(c for _, c in frame.items()), outputs], names=[*rows.names, "class"]
    )


def variables_of(fitted: Fitted, names: Any) -> list[str]:
    """The columns that are named: directly, by a term such as "log(x)", or as "a:b" or "a * b"."""
    known = fitted.design.variables
    reads = fitted.design.terms | {name: [name] for name in known}
    if isinstance(names, str):
        names = [names] if names in reads else re.split(r"\s*[:*]\s*", names)
    names = [column for name in names for column in reads.get(name, [name])]
    if unknown := [name for name in names if name not in known]:
        raise ValueError(
            f"{unknown[0]!r} is not a column of the model; name some of {listing(known)}"
        )
    return names


def marginal_effects(
    fitted: Fitted, extension: Extension, names: Any, kind: str, level: float, random: str
) -> pd.DataFrame:
    levels = fitted.design.levels
    if names is None:
        names = fitted.design.variables
        if many := [name for name in names if len(levels.get(name, ())) > MOST_LEVELS]:
            warn(f"{listing(many)} have over {MOST_LEVELS} levels and are left out unless named")
            names = [name for name in names if name not in many]
    found = {
        label: change
        for name in variables_of(fitted, names)
        for label, change in _changes(fitted, extension, name, kind, random)
    }
    values = np.array([change.values for change in found.values()]).ravel()
    slopes = np.array([change.slopes for change in found.values()]).reshape(-1, len(fitted.point))
    if unknown := [term for term, change in found.items() if np.isnan(change.values).any()]:
        warn(
            f"the effects {listing(unknown, 4)} are NaN, since the data never changes that column "
            "alone; compare nested factors with marginal_means"
        )
    se = np.where(np.isnan(values), np.nan, fitted.standard_errors(slopes))
    columns = interval(fitted, "latent", values, se, level)
    columns["p"] = fitted.p_value(values / np.where(se > 0, se, np.nan))
    index = _index(pd.Index(list(found), name="term"), output_labels(fitted, kind))
    return pd.DataFrame(columns, index)


def _changes(
    fitted: Fitted, extension: Extension, name: str, kind: str, random: str
) -> Iterator[tuple[str, Quantity]]:
    """The mean change from the first level to each other one, or the mean slope."""
    frame, sizes = fitted.sample.frame, fitted.sample.sizes

    def mean(values: Any, divisor: Array | float = 1.0) -> Any:
        changed = frame.copy(deep=False)
        changed[name] = values
        sums = csr_array((sizes / sizes.sum() / divisor)[None])
        return rows_of(fitted, extension, changed, random).quantity(kind, sums)

    levels, column = fitted.design.levels.get(name), frame[name]
    if levels is None:
        if column.dtype.kind in "mM":
            raise TypeError(f"{name!r} holds dates, which have no slope; name the other columns")
        # Staying inside the data keeps splines and logarithms defined.
        step = _STEP * column.std()
        low, high = ((column + side).clip(column.min(), column.max()) for side in (-step, step))
        width = (high - low).to_numpy() if step > 0 else np.nan
        below, above = mean(low, width), mean(high, width)
        yield name, Quantity(above[0] - below[0], above[1] - below[1])
        return
    cells = (mean(_repeated(column, levels, at)) for at in range(len(levels)))
    base = next(cells)
    for value, cell in zip(levels[1:], cells, strict=True):
        yield f"{name}: {value} - {levels[0]}", Quantity(cell[0] - base[0], cell[1] - base[1])


def _repeated(column: pd.Series, levels: pd.Index, at: int) -> Any:
    return pd.Series(levels[at], column.index, column.dtype)


class MarginalMeans(pd.DataFrame):
    """A frame of marginal means, whose `pairs` compares them."""

    _metadata: ClassVar[list[str]] = ["_compared", "_covariance", "_df"]

    @property
    def _constructor(self) -> type:
        return pd.DataFrame  # a slice no longer matches the covariance

    def pairs(self, adjust: str = "tukey", level: float = 0.95) -> pd.DataFrame:
        """The difference between each two means, within each class and each level of `by`.

        Parameters
        ----------
        adjust : {"tukey", "none"}, default="tukey"
            Whether p-values and intervals allow for all the pairs of a set.
        level : float, default=0.95

        Returns
        -------
        DataFrame
            With the columns estimate, se, lower, upper, statistic and p.

        Examples
        --------
        >>> import popm
        >>> soup = popm.datasets.load_soup(as_frame=True).frame
        >>> fit = popm.clm("SURENESS ~ PROD + SOUPTYPE", soup)
        >>> fit.marginal_means("SOUPTYPE").pairs().index[0]
        'Canned - Dry-mix'
        """
        check_parameters(
            {"adjust": adjust, "level": level}, adjust=one_of("tukey", "none"), level=FRACTION
        )
        keys = self.index.to_frame(index=False)
        names = [" ".join(map(str, key)) for key in keys.iloc[:, : self._compared].to_numpy(object)]
        rest = keys.iloc[:, self._compared :]
        sets: dict[tuple[Any, ...], list[int]] = {}
        for row, key in enumerate(rest.to_numpy(object)):
            sets.setdefault(tuple(key), []).append(row)
        count = len(self) // len(sets)
        if not 2 <= count <= MOST_LEVELS:
            raise ValueError(
                f"pairs needs 2 to {MOST_LEVELS} means, but there are {count:,}; choose the values "
                "to compare with at={'column': [...]}"
            )
        first, second = np.array([p for rows in sets.values() for p in combinations(rows, 2)]).T
        means, matrix = self["estimate"].to_numpy(), self._covariance
        values = means[first] - means[second]
        se = np.sqrt(abs(matrix[first, first] + matrix[second, second] - 2 * matrix[first, second]))
        statistic = values / np.where(se > 0, se, np.nan)
        p, quantile = 2 * stdtr(self._df, -abs(statistic)), stdtrit(self._df, (1 + level) / 2)
        if adjust == "tukey" and count > 2:
            tukey = studentized_range(count, self._df)
            # Its integral is good to 1e-11 at best, and Bonferroni's bound is close down there.
            p = np.clip(tukey.sf(abs(statistic) * 2**0.5), p, p * math.comb(count, 2))
            quantile = tukey.ppf(level) / 2**0.5
        index = pd.Index(
            [f"{names[a]} - {names[b]}" for a, b in zip(first, second, strict=True)],
            name="contrast",
        )
        if rest.shape[1]:
            index = pd.MultiIndex.from_arrays([index, *(c for _, c in rest.iloc[first].items())])
        bounds = {"lower": values - quantile * se, "upper": values + quantile * se}
        columns = {"estimate": values, "se": se, **bounds, "statistic": statistic, "p": p}
        table = pd.DataFrame(columns, index).rename_axis(columns=self.columns.name)
        table.attrs = self.attrs
        return table


def marginal_means(
    fitted: Fitted,
    extension: Extension,
    names: list[str],
    by: list[str],
    at: Mapping[str, Any],
    kind: str,
    weights: str,
    level: float,
    random: str,
) -> MarginalMeans:
    shown = [*names, *by]
    cells, grid, sums = reference_grid(fitted, extension.columns, shown, at, weights)
    means, slopes = rows_of(fitted, extension, grid, random).quantity(kind, sums)
    means[sums.sum(axis=1) == 0] = np.nan
    values, slopes = means.ravel(), np.reshape(slopes, (means.size, -1))
    if kind == "latent":  # measured from the mean threshold, so that no level is a reference
        first = fitted.model.basis.mean(axis=0)
        origin = np.pad(first, (0, len(fitted.point) - len(first)))
        origin = fitted.design.reported(np.eye(len(origin))).T @ origin
        values, slopes = values - origin @ fitted.point, slopes - origin
    if np.isnan(values).any():
        warn(
            "some means are NaN, since they need combinations of levels that the data never has; "
            "drop the interaction, or choose levels with at={...}"
        )
    se = np.where(np.isnan(values), np.nan, fitted.standard_errors(slopes))
    index = pd.MultiIndex.from_frame(cells) if len(shown) > 1 else pd.Index(cells[shown[0]])
    table = MarginalMeans(
        interval(fitted, kind, values, se, level), _index(index, output_labels(fitted, kind))
    )
    table._compared, table._df = len(names), fitted.errors.df
    table._covariance = np.where(np.isnan(se), np.nan, fitted.covariance(slopes))
    return table
