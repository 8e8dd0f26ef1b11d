"""What a change in one column does, averaged over the fitted rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ..._data import warn
from ..._data.messages import listing
from ..fitted import Fitted
from ..language import steps
from ..language.text import columns_in, label
from ..sample.frame import is_factor
from .contrasts import check_comparison, comparisons_of, linear_errors, on_scale, wald
from .estimates import Estimates
from .predictions import Estimand, PredictedRows, in_order, output_labels, rows_of, warn_of_nan

# A factor with more levels than this costs a pass over the data for each, or has over 1,200 pairs.
MOST_LEVELS = 50


def marginal_effects(
    self: Estimates,
    variables: str | Sequence[str] | None = None,
    kind: str = "shares",
    *,
    by: str | Sequence[str] = (),
    comparison: str = "difference",
    level: float = 0.95,
    random: str = "average",
) -> pd.DataFrame:
    """The effect of each variable, through all its terms, averaged over the fitted rows.

    A factor, or a column of two values, has a change from its first level to each other.
    A number has a slope, or across a step the change for one unit, marked "+1".

    Parameters
    ----------
    variables : str or list, optional
        Columns of the data. By default all that the model reads.
    kind : {"shares", "cumulative", "exceedance", "latent", "expected"}, default="shares"
    by : str or list, optional
        Columns within whose levels the rows are averaged.
    comparison : {"difference", "ratio", "odds_ratio"}, default="difference"
        Of the two averages. A number then has the ratio for one unit.
    level : float, default=0.95
    random : {"known", "typical", "average"}, default="average"

    Returns
    -------
    DataFrame
        With the columns estimate, se, lower, upper and p, by term and class.
    """
    fitted, sample = self._fitted, self._fitted.sample
    by = variables_of(fitted, by, sample.frame.columns.drop(sample.response.columns))
    if variables is None:
        variables, levels = fitted.design.variables, fitted.design.levels
        if many := [name for name in variables if len(levels.get(name, ())) > MOST_LEVELS]:
            warn(f"{listing(many)} have over {MOST_LEVELS} levels and are left out unless named")
        variables = [name for name in variables if name not in many]
    with self._working(kind=kind, level=level, random=random):
        check_comparison(comparison, comparisons_of(fitted, kind), kind)
        means, found = _Standardised(self, random, by), {}
        for name in variables_of(fitted, variables):
            for term, before, after in means.changes(name, kind, comparison == "difference"):
                low, falls = on_scale(before.values, kind, comparison)
                high, rises = on_scale(after.values, kind, comparison)
                slopes = rises[..., None] * after.slopes - falls[..., None] * before.slopes
                found[term] = Estimand(high - low, slopes)
        if unknown := [term for term in found if np.isnan(found[term].values).all(axis=1).any()]:
            cause = (
                "the data never changes that column alone; for nested factors use marginal_means"
            )
            warn_of_nan(fitted, f"the effects {listing(unknown, 4)} are NaN", cause)
        values = np.array([change.values for change in found.values()]).ravel()
        rows = [row for change in found.values() for group in change.slopes for row in group]
        slopes = np.array(rows) if rows else np.empty((0, len(fitted.point)))
        linear, se = linear_errors(fitted, values, slopes)
        table = wald(fitted, linear if kind == "latent" else values, se, slopes, level, comparison)
    keys = pd.DataFrame({"term": pd.Index(list(found))}).merge(means.keys, how="cross")
    table = table.drop(columns="statistic").set_axis(with_classes(fitted, keys, kind))
    return self._marked(table, random)


def win_probability(
    self: Estimates, variable: str, *, level: float = 0.95, random: str = "average"
) -> pd.DataFrame:
    """The chance that a row at each level is in a higher class than one at the first level.

    Ties count half. It is Mann and Whitney's probability, adjusted for the other terms by
    averaging each level's shares over all the fitted rows.

    Parameters
    ----------
    variable : str
        A factor, or a column of two values.
    level : float, default=0.95
    random : {"known", "typical", "average"}, default="average"

    Returns
    -------
    DataFrame
        A row a level: estimate, se, lower, upper, p against one half, and win_odds between
        odds_lower and odds_upper.

    Examples
    --------
    >>> import popm
    >>> fit = popm.clm("rating ~ temp + contact", popm.datasets.load_wine(as_frame=True).frame)
    >>> fit.win_probability("temp")["estimate"].round(2).to_dict()
    {'warm': 0.8}
    """
    fitted = self._fitted
    name, *others = variables_of(fitted, variable)
    levels = levels_of(fitted, name)
    if others or levels is None or len(levels) < 2:
        raise ValueError(
            f"{variable!r} must be one factor, or a column of two values; for doses, fit C({name})"
        )

    def against(rows: PredictedRows, others: PredictedRows) -> Estimand:
        """Each class is scored by the share of the others that it beats, with half of its ties."""
        shares = others.quantity("shares", means.sums, slopes=False).values[0]
        return rows.scored(shares.cumsum() - shares / 2, means.sums)

    with self._working(level=level, random=random):
        means = _Standardised(self, random, [])
        cells = means.at_levels(name, levels)
        first = next(cells)
        pairs = [(against(cell, first), against(first, cell)) for cell in cells]
        values = np.array([won.values[0, 0] for won, _ in pairs])
        slopes = np.array([won.slopes[0, 0] - lost.slopes[0, 0] for won, lost in pairs])
        log_odds, rate = on_scale(values, "shares", "odds_ratio")
        se = fitted.standard_errors(slopes) * rate
        odds = wald(fitted, log_odds, se, slopes, level, "odds_ratio").drop(columns="statistic")
    if np.isnan(values).any():
        warn_of_nan(fitted, "some probabilities are NaN", f"the data never changes {name!r} alone")
    index = pd.Index(levels[1:].tolist(), name=f"{name}, against {levels[0]}")
    return self._marked(as_probabilities(odds).assign(estimate=values).set_axis(index), random)


def as_probabilities(odds: pd.DataFrame) -> pd.DataFrame:
    """From a table of win odds, which move to further columns."""
    table = odds.assign(
        win_odds=odds["estimate"], odds_lower=odds["lower"], odds_upper=odds["upper"]
    )
    table[["estimate", "lower", "upper"]] = 1 / (1 + 1 / odds[["estimate", "lower", "upper"]])
    return table.assign(se=odds["se"] / (1 + odds["estimate"]) ** 2)


def with_classes(fitted: Fitted, keys: pd.DataFrame, kind: str) -> pd.Index:
    """An index of the keys, each repeated for each output of this kind."""
    levels, labels = [column for _, column in keys.items()], output_labels(fitted, kind)
    if labels is not None:
        levels = [column.repeat(len(labels)) for column in levels]
        levels.append(labels[np.tile(np.arange(len(labels)), len(keys))])
    return pd.MultiIndex.from_arrays(levels) if levels[1:] else pd.Index(levels[0])


def variables_of(fitted: Fitted, names: Any, others: Sequence[str] = ()) -> list[str]:
    """The columns that are named: directly, by a term such as "log(x)", or as "a:b" or "a * b".

    `others` are allowed too, beside those that the terms read.
    """
    known = list(dict.fromkeys([*fitted.design.variables, *others]))
    reads = {label(term): columns_in([term]) for part in fitted.design.formulas for term in part}
    reads |= {name: [name] for name in known}
    if isinstance(names, str):
        names = [names] if names in reads else re.split(r"\s*[:*]\s*", names)
    names = [column for name in names for column in reads.get(name, [name])]
    if unknown := [name for name in names if name not in known]:
        raise ValueError(
            f"{unknown[0]!r} is not a column of the model; name some of {listing(known)}"
        )
    return names


def levels_of(fitted: Fitted, name: str) -> pd.Series | None:
    """The values of a factor, or of a column that has two at most, in the column's type."""
    column, levels = fitted.sample.frame[name], fitted.design.levels.get(name)
    if levels is not None:
        return pd.Series(levels, dtype=column.dtype, name=name)
    if is_factor(column) or column.isin(column.agg(["min", "max"])).all():
        return column.drop_duplicates().sort_values(ignore_index=True)
    return None


class _Standardised:
    """Averages over the fitted rows, or within groups of them, with one column set to others.

    `keys` names the groups, and `sums` holds each row's share of its group.
    """

    def __init__(self, fit: Estimates, random: str, by: list[str]) -> None:
        self.fitted, self.effects, self.random = fit._fitted, fit._effects, random
        self.frame, sizes = self.fitted.sample.frame, self.fitted.sample.sizes
        self.keys, codes = pd.DataFrame(index=[0]), np.zeros(len(sizes), dtype=int)
        if by:
            grouped = self.frame.groupby(by, observed=True)
            self.keys, codes = (
                grouped.size().index.to_frame(index=False),
                grouped.ngroup().to_numpy(),
            )
        if len(self.keys) > MOST_LEVELS:
            raise ValueError(
                f"by={by} makes {len(self.keys):,} groups, and {MOST_LEVELS} is the most; "
                "for values of a number, use marginal_means with at={...}"
            )
        shares = sizes / np.bincount(codes, sizes)[codes]
        self.sums = csr_array((shares, (codes, np.arange(len(codes)))))
        self.rows = fit._rows(random)

    def changed(self, name: str, values: Any) -> PredictedRows:
        fitted, rows, values = self.fitted, self.rows, pd.Series(values, copy=False)
        model, known = fitted.design.changed(fitted.model, self.frame, name, values)
        if name in (*fitted.sample.slopes, *fitted.sample.groups):
            other = self.frame.copy(deep=False)
            other[name] = values
            rows = rows_of(fitted, self.effects, other, self.random, (model, known))
        return replace(rows, model=model, known=known & in_order(fitted, model))

    def at_levels(self, name: str, levels: pd.Series) -> Iterator[PredictedRows]:
        for at in range(len(levels)):
            yield self.changed(name, levels.array.take(np.full(len(self.frame), at)))

    def changes(
        self, name: str, kind: str, slope: bool
    ) -> Iterator[tuple[str, Estimand, Estimand]]:
        """From the first level to each other one; or for the `slope`; or else by one unit."""
        design, frame, x = self.fitted.design, self.frame, self.frame[name]
        if (levels := levels_of(self.fitted, name)) is not None:
            cells = (rows.quantity(kind, self.sums) for rows in self.at_levels(name, levels))
            first, shown = next(cells), levels.tolist()
            for value, cell in zip(shown[1:], cells, strict=True):
                yield f"{name}: {value} - {shown[0]}", first, cell
        elif slope and (sides := steps.around(design.codings(name), frame, name)):
            known, sums = self.rows.known, (self.sums / (sides[1] - sides[0])).tocsr()
            if design.is_tied(name):  # so short a step would hide that others must follow
                moved = (x + x.std() / 10).clip(upper=x.max())
                known = design.changed(self.fitted.model, frame, name, moved)[1]
            below, above = (replace(self.changed(name, side), known=known) for side in sides)
            yield name, below.quantity(kind, sums), above.quantity(kind, sums)
        else:
            units = steps.one_unit(design.codings(name), frame, name)
            before, after = (self.changed(name, side).quantity(kind, self.sums) for side in units)
            yield f"{name}: +1 day" if x.dtype.kind in "mM" else f"{name}: +1", before, after
