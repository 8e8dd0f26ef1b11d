"""Marginal means, as in R's emmeans, and comparisons between them."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations, permutations
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtr, stdtrit
from scipy.stats import studentized_range

from ..._data import check_parameters
from ..._data.messages import listing
from ..._data.parameters import FRACTION, one_of
from ..._mle.cuts import Matrix
from ..._typing import Array
from ..fitted import Fitted
from ..sample.frame import open_table, read_new
from .contrasts import check_comparison, comparisons_of, linear_errors, on_scale, with_interval
from .effects import MOST_LEVELS, levels_of, variables_of, with_classes
from .estimates import Estimates
from .predictions import interval, warn_of_nan

# A grid of this many rows takes seconds, and some hundreds of megabytes.
_MOST_CELLS = 2_000_000


class MarginalMeans(pd.DataFrame):
    """A frame of marginal means, whose `pairs` compares them. Rows may be sorted or selected."""

    _metadata: ClassVar[list[str]] = ["_source"]
    # The means as they were made, with their covariance.
    _source: dict[str, Any] | None = None

    @property
    def _constructor(self) -> type:
        return MarginalMeans

    def _constructor_from_mgr(self, mgr: Any, axes: Any) -> "MarginalMeans":
        return self._from_mgr(mgr, axes)  # pandas 2.2.1 would warn of its own call

    def pairs(
        self,
        adjust: str = "tukey",
        level: float = 0.95,
        *,
        control: Any = None,
        comparison: str = "difference",
    ) -> pd.DataFrame:
        """Compare each two means, within each class and each level of `by`.

        Parameters
        ----------
        adjust : {"tukey", "holm", "none"}, default="tukey"
            How p-values and intervals allow for all the comparisons of a set. As in emmeans,
            Holm's intervals are Bonferroni's, and with a control "tukey" is Sidak's method.
        level : float, default=0.95
        control : a level, or a tuple of them for several variables, optional
            Compare each other mean with this one only.
        comparison : {"difference", "ratio", "odds_ratio"}, default="difference"
            Latent means have an odds ratio under the logit link, without scale effects.

        Returns
        -------
        DataFrame
            With the columns estimate, se, lower, upper, statistic and p.

        Examples
        --------
        >>> import popm
        >>> soup = popm.datasets.load_soup(as_frame=True).frame
        >>> means = popm.clm("SURENESS ~ PROD + SOUPTYPE", soup).marginal_means("SOUPTYPE")
        >>> odds = means.pairs("holm", control="Canned", comparison="odds_ratio")
        >>> odds["estimate"].round(2).to_dict()
        {'Dry-mix / Canned': 1.51, 'Self-made / Canned': 1.24}
        """
        adjustments = one_of("tukey", "holm", "none")
        check_parameters({"adjust": adjust, "level": level}, adjust=adjustments, level=FRACTION)
        source, places = self._places()
        check_comparison(comparison, source["comparisons"], source["kind"])
        keys = self.index.to_frame(index=False)
        compared, rest = keys.iloc[:, : source["compared"]], keys.iloc[:, source["compared"] :]
        cells = list(map(tuple, compared.to_numpy(object)))
        sets: dict[tuple[Any, ...], list[int]] = {}
        for row, key in enumerate(rest.to_numpy(object)):
            sets.setdefault(tuple(key), []).append(row)
        pairs = [_pairs(rows, cells, control) for rows in sets.values()]
        first, second = np.concatenate(pairs).T

        means, rates = on_scale(source["means"][places], source["kind"], comparison)
        matrix = source["covariance"][np.ix_(places, places)] * rates * rates[:, None]
        with np.errstate(invalid="ignore"):  # two infinite means
            values = means[first] - means[second]
        se = np.sqrt(abs(matrix[first, first] + matrix[second, second] - 2 * matrix[first, second]))
        statistic = values / np.where(se > 0, se, np.nan)
        method = "sidak" if adjust == "tukey" and control is not None else adjust
        df = source["df"]
        if np.ndim(df):
            cell, group = np.divmod(places, df.shape[2])
            df = df[cell[first], cell[second], group[first]]
        ends = np.cumsum([len(each) for each in pairs])[:-1]
        each_set = np.split(np.array(np.broadcast_arrays(abs(statistic), df)), ends, axis=1)
        p, quantiles = np.hstack([_adjusted(t, df, method, level) for t, df in each_set])

        names = [" ".join(map(str, cell)) for cell in cells]
        sign = "-" if comparison == "difference" else "/"
        labels = [f"{names[a]} {sign} {names[b]}" for a, b in zip(first, second, strict=True)]
        index = pd.Index(labels, name="contrast")
        if rest.shape[1]:
            index = pd.MultiIndex.from_arrays([index, *(c for _, c in rest.iloc[first].items())])
        columns = with_interval(values, se, quantiles, comparison)
        table = pd.DataFrame(columns | {"statistic": statistic, "p": p}, index)
        table.columns.name, table.attrs = self.columns.name, self.attrs
        return table

    def _places(self) -> tuple[dict[str, Any], Array]:
        """Where each row was among the means as they were made."""
        source = self._source
        if source and "estimate" in self and self.index.names == source["index"].names:
            places = source["index"].get_indexer(self.index)
            same = np.array_equal(self["estimate"], source["means"][places], equal_nan=True)
            if same and len(places) and places.min() >= 0:
                return source, places
        raise ValueError(
            "pairs needs the index and the estimates that marginal_means gave; call it before you "
            "change them"
        )


def _pairs(rows: list[int], cells: list[tuple[Any, ...]], control: Any) -> list[tuple[int, int]]:
    if len(rows) < 2 or (len(rows) > MOST_LEVELS and control is None):
        raise ValueError(
            f"pairs needs 2 to {MOST_LEVELS} means, but there are {len(rows):,}; choose the values "
            "to compare with at={'column': [...]}"
        )
    if control is None:
        return list(combinations(rows, 2))
    found = [row for row in rows if cells[row] in (control, (control,))]
    if not found:
        known = [cells[row] if cells[row][1:] else cells[row][0] for row in rows]
        raise ValueError(f"control must be one of {listing(known)}, not {control!r}")
    return [(row, found[0]) for row in rows if row != found[0]]


def _adjusted(statistics: Array, df: Array, method: str, level: float) -> Array:
    """For the sizes of one set's t statistics: a row of p-values, and a row of quantiles."""
    count, p, tail = len(statistics), 2 * stdtr(df, -statistics), 1 - level
    if method == "holm":
        order = np.argsort(p)
        p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(count, 0, -1)), 1)
        tail /= count
    elif method == "sidak":
        with np.errstate(divide="ignore"):
            p, tail = -np.expm1(count * np.log1p(-p)), 1 - level ** (1 / count)
    quantile = stdtrit(df, 1 - tail / 2)
    if method == "tukey" and count > 1:
        means = round((1 + (1 + 8 * count) ** 0.5) / 2)
        # Its integral is good to 1e-11 at best, and Bonferroni's bound is close down there.
        p = np.clip(studentized_range.sf(statistics * 2**0.5, means, df), p, p * count)
        # A quantile is slow to find, and its logarithm is nearly straight in 1 / df.
        knots = np.unique(np.linspace(1 / df.max(), 1 / df.min(), 4))
        found = [_tukey_quantile(level, means, 1 / knot if knot else np.inf) for knot in knots]
        quantile = np.exp(np.interp(1 / df, knots, np.log(found)))
    return np.array([p, quantile])


@lru_cache
def _tukey_quantile(level: float, means: int, df: float) -> float:
    return float(studentized_range.ppf(level, means, df)) / 2**0.5


def _degrees_of_pairs(fitted: Fitted, slopes: Array, count: int) -> Array:
    """(count, count, sets), or one number where all quantities share it."""
    shared = fitted.degrees(slopes)
    if np.ndim(shared) == 0 or count > MOST_LEVELS:
        return np.min(shared)
    slopes = slopes.reshape(count, -1, slopes.shape[1])
    return fitted.degrees(slopes[:, None] - slopes)


def marginal_means(
    self: Estimates,
    variables: str | Sequence[str],
    kind: str = "latent",
    *,
    by: str | Sequence[str] = (),
    at: Mapping[str, Any] | None = None,
    weights: str = "equal",
    level: float = 0.95,
    random: str = "average",
) -> MarginalMeans:
    """Means at each level, averaged over the other factors, with numbers at their means.

    A column of two values counts as a factor.

    Parameters
    ----------
    variables : str or list
        The columns whose levels ``pairs()`` compares.
    kind : {"latent", "shares", "cumulative", "exceedance", "expected"}, default="latent"
        Here the latent score is measured from the mean threshold, as in R's emmeans.
    by : str or list, optional
        Columns within whose levels the comparisons are made.
    at : dict, optional
        Values to use for some columns, such as ``{"dose": [1, 2, 4]}``.
    weights : {"equal", "proportional"}, default="equal"
        Whether the other factors' combinations count alike, or as often as in the data.
    level : float, default=0.95
    random : {"typical", "average"}, default="average"

    Returns
    -------
    DataFrame
        With the columns estimate, se, lower and upper, and a method ``pairs()``.
    """
    if random == "known":
        raise ValueError("marginal means belong to no group; use random='typical' or 'average'")
    fitted, at = self._fitted, at or {}
    read = [*fitted.design.columns, *fitted.sample.slopes]
    names, by, _ = (variables_of(fitted, each, read) for each in (variables, by, at))
    if not names or len({*names, *by}) < len(names) + len(by):
        raise ValueError("name at least one column in variables, and each column only once")
    with self._working(kind=kind, weights=weights, level=level, random=random):
        cells, grid, sums = _grid(fitted, read, [*names, *by], at, weights, kind)
        means, slopes = self._rows(random, grid).quantity(kind, sums)
    means[sums.sum(axis=1) == 0] = np.nan
    values, slopes = means.ravel(), np.reshape(slopes, (means.size, -1))
    if kind == "latent":  # measured from the mean threshold, so that no level is a reference
        basis = fitted.model.basis
        origin = basis.mean(axis=0) @ fitted.reported(np.eye(len(fitted.point)))[: basis.shape[1]]
        values, slopes = values - origin @ fitted.point, slopes - origin
    if np.isnan(values).any():
        cause = "they need levels that the data never combines; drop the interaction, or use at="
        warn_of_nan(fitted, "some means are NaN", cause)
    linear, se = linear_errors(fitted, values, slopes)
    values, index = linear if kind == "latent" else values, with_classes(fitted, cells, kind)
    table = MarginalMeans(interval(fitted, kind, values, se, fitted.quantile(level, slopes)), index)
    table._source = {
        "index": index,
        "means": values.copy(),
        "covariance": np.where(np.isnan(se), np.nan, fitted.covariance(slopes)),
        "df": _degrees_of_pairs(fitted, slopes, len(cells.drop_duplicates(names))),
        "compared": len(names),
        "kind": kind,
        "comparisons": comparisons_of(fitted, kind),
    }
    return self._marked(table, random)


def _grid(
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
            axes[name] = pd.DataFrame(read_new(given, [name], fitted.sample.columns, {}))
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
