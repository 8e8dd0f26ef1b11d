"""What a change in one column does, averaged over the fitted rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit

from ..._data import warn
from ..._data.messages import listing
from ..._mle.cuts import Matrix
from ..._typing import Array
from ..fitted import Fitted
from ..language import steps
from .contrasts import check_comparison, comparisons_of, contrast_columns, on_scale, with_infinities
from .extensions.base import Extension
from .predictions import Estimand, PredictedRows, in_order, output_labels, rows_of, warn_of_nan

# A factor with more levels than this costs a pass over the data for each, or has over 1,200 pairs.
MOST_LEVELS = 50


def with_classes(rows: pd.Index, labels: pd.Index | None) -> pd.Index:
    """Each row, repeated for each label."""
    if labels is None:
        return rows
    frame = rows.repeat(len(labels)).to_frame(index=False)
    outputs = np.tile(labels.to_numpy(), len(rows))
    return pd.MultiIndex.from_arrays(
        [*(c for _, c in frame.items()), outputs], names=[*rows.names, "class"]
    )


def variables_of(fitted: Fitted, names: Any, others: Sequence[str] = ()) -> list[str]:
    """The columns that are named: directly, by a term such as "log(x)", or as "a:b" or "a * b".

    `others` are allowed too, beside those that the terms read.
    """
    known = list(dict.fromkeys([*fitted.design.variables, *others]))
    reads = fitted.design.terms | {name: [name] for name in known}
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
    if (
        isinstance(column.dtype, pd.CategoricalDtype)
        or column.isin(column.agg(["min", "max"])).all()
    ):
        return column.drop_duplicates().sort_values(ignore_index=True)
    return None


@dataclass(frozen=True, eq=False)
class Standardised:
    """Averages over the fitted rows, or within groups of them, with one column set to others."""

    fitted: Fitted
    extension: Extension
    random: str
    by: Sequence[str] = ()

    @cached_property
    def groups(self) -> tuple[pd.DataFrame, Array, Array]:
        """Their keys, each row's group, and its share of that."""
        frame, sizes = self.fitted.sample.frame, self.fitted.sample.sizes
        keys, codes = pd.DataFrame(index=[0]), np.zeros(len(frame), dtype=int)
        if self.by:
            grouped = frame.groupby(list(self.by), observed=True)
            keys, codes = grouped.size().index.to_frame(index=False), grouped.ngroup().to_numpy()
        if len(keys) > MOST_LEVELS:
            raise ValueError(
                f"by={list(self.by)} makes {len(keys):,} groups, and {MOST_LEVELS} is the most; "
                "for values of a number, use marginal_means with at={...}"
            )
        return keys, codes, sizes / np.bincount(codes, sizes)[codes]

    @cached_property
    def _rows(self) -> PredictedRows:
        return rows_of(self.fitted, self.extension, None, self.random)

    def sums(self, divisor: Array | float = 1.0) -> Matrix:
        _, codes, shares = self.groups
        return csr_array((shares / divisor, (codes, np.arange(len(codes)))))

    def _changed(self, name: str, values: Any) -> PredictedRows:
        fitted, frame = self.fitted, self.fitted.sample.frame
        values = pd.Series(values, copy=False)
        model, known = fitted.design.changed(fitted.model, frame, name, values)
        rows = self._rows
        if name in (*self.extension.columns, *self.extension.groups):
            other = frame.copy(deep=False)
            other[name] = values
            rows = rows_of(fitted, self.extension, other, self.random, (model, known))
        return replace(rows, model=model, known=known & in_order(fitted, model))

    def mean(self, name: str, values: Any, kind: str) -> Estimand:
        return self._changed(name, values).quantity(kind, self.sums())

    def at_levels(self, name: str, levels: pd.Series) -> Iterator[PredictedRows]:
        for at in range(len(levels)):
            yield self._changed(name, levels.array.take(np.full(self.fitted.model.rows, at)))

    def slope(self, name: str, low: Array, high: Array, kind: str) -> Estimand:
        known, sums = self._rows.known, self.sums(high - low)
        if self.fitted.design.is_tied(name):  # so short a step would hide that others must follow
            frame = self.fitted.sample.frame
            moved = (frame[name] + frame[name].std() / 10).clip(upper=frame[name].max())
            known = self.fitted.design.changed(self.fitted.model, frame, name, moved)[1]
        below, above = (
            replace(self._changed(name, side), known=known).quantity(kind, sums)
            for side in (low, high)
        )
        return Estimand(above.values - below.values, above.slopes - below.slopes)


def marginal_effects(
    means: Standardised, names: Any, kind: str, comparison: str, level: float
) -> pd.DataFrame:
    fitted = means.fitted
    check_comparison(comparison, comparisons_of(fitted, kind), kind)
    if names is None:
        names, levels = fitted.design.variables, fitted.design.levels
        if many := [name for name in names if len(levels.get(name, ())) > MOST_LEVELS]:
            warn(f"{listing(many)} have over {MOST_LEVELS} levels and are left out unless named")
        names = [name for name in names if name not in many]

    def compared(before: Estimand, after: Estimand) -> Estimand:
        (low, falls), (high, rises) = (
            on_scale(q.values, kind, comparison) for q in (before, after)
        )
        slopes = rises[..., None] * after.slopes - falls[..., None] * before.slopes
        return Estimand(high - low, slopes)

    found = {
        label: change
        for name in variables_of(fitted, names)
        for label, change in _changes(means, name, kind, compared, comparison == "difference")
    }
    if unknown := [term for term, each in found.items() if np.isnan(each.values).all(axis=1).any()]:
        cause = "the data never changes that column alone; for nested factors use marginal_means"
        warn_of_nan(fitted, f"the effects {listing(unknown, 4)} are NaN", cause)
    values = np.array([change.values for change in found.values()]).ravel()
    rows = [row for change in found.values() for group in change.slopes for row in group]
    slopes = np.array(rows) if rows else np.empty((0, len(fitted.point)))
    se = np.where(np.isnan(values), np.nan, fitted.standard_errors(slopes))
    values = with_infinities(fitted, values, se) if kind == "latent" else values
    columns = contrast_columns(values, se, fitted.quantile(level, slopes), comparison)
    columns["p"] = fitted.p_value(values / np.where(se > 0, se, np.nan), slopes)
    index = pd.Index(list(found), name="term")
    if means.by:
        index = pd.MultiIndex.from_frame(index.to_frame().merge(means.groups[0], how="cross"))
    return pd.DataFrame(columns, with_classes(index, output_labels(fitted, kind)))


def _changes(
    means: Standardised,
    name: str,
    kind: str,
    compared: Callable[[Estimand, Estimand], Estimand],
    slope: bool,
) -> Iterator[tuple[str, Estimand]]:
    """From the first level to each other one; or the `slope`; or else the change for one unit."""
    frame, codings = means.fitted.sample.frame, means.fitted.design.codings(name)
    if (levels := levels_of(means.fitted, name)) is not None:
        cells = (rows.quantity(kind, means.sums()) for rows in means.at_levels(name, levels))
        first, shown = next(cells), levels.tolist()
        for value, cell in zip(shown[1:], cells, strict=True):
            yield f"{name}: {value} - {shown[0]}", compared(first, cell)
    elif slope and (sides := steps.around(codings, frame, name)):
        yield name, means.slope(name, *sides, kind)
    else:
        before, after = (means.mean(name, x, kind) for x in steps.one_unit(codings, frame, name))
        unit = " day" if frame[name].dtype.kind in "mM" else ""
        yield f"{name}: +1{unit}", compared(before, after)


def win_probability(means: Standardised, variable: str, level: float) -> pd.DataFrame:
    """Mann and Whitney's probability, between two standardised distributions of the classes."""
    fitted = means.fitted
    name, *others = variables_of(fitted, variable)
    levels = levels_of(fitted, name)
    if others or levels is None or len(levels) < 2:
        raise ValueError(
            f"{variable!r} must be one factor, or a column of two values; for doses, fit C({name})"
        )
    sums = means.sums()

    def against(rows: PredictedRows, others: PredictedRows) -> Estimand:
        """Each class is scored by the share of the others that it beats, with half of its ties."""
        shares = others.quantity("shares", sums, slopes=False).values[0]
        return rows.scored(shares.cumsum() - shares / 2, sums)

    cells = means.at_levels(name, levels)
    first = next(cells)
    pairs = [(against(cell, first), against(first, cell)) for cell in cells]
    values = np.array([won.values[0, 0] for won, _ in pairs])
    slopes = np.array([won.slopes[0, 0] - lost.slopes[0, 0] for won, lost in pairs])
    if np.isnan(values).any():
        warn_of_nan(fitted, "some probabilities are NaN", f"the data never changes {name!r} alone")
    se = fitted.standard_errors(slopes) + 0 * values
    log_odds, rate = on_scale(values, "shares", "odds_ratio")
    reach = fitted.quantile(level, slopes) * se * rate
    lower, upper = log_odds - reach, log_odds + reach
    columns = {"estimate": values, "se": se, "lower": expit(lower), "upper": expit(upper)}
    columns["p"] = fitted.p_value(log_odds / (se * rate), slopes)
    columns |= zip(
        ("win_odds", "odds_lower", "odds_upper"), np.exp([log_odds, lower, upper]), strict=True
    )
    return pd.DataFrame(columns, pd.Index(levels[1:].tolist(), name=f"{name}, against {levels[0]}"))
