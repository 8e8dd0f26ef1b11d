"""Predictions for the rows of a user's table."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..._data import warn
from ..._data.labels import class_array, places_among
from ..._data.messages import listing, quietly, show
from ..._typing import Array, Table
from ..sample import frame as frames
from .estimates import Estimates
from .predictions import KINDS, PredictedRows, crossed, interval, output_labels, warn_of_nan
from .scatter import has_own_noise

# From a threshold's place for each row, to the row's share up to there.
Curve = Callable[[Array], Array]


def predict(
    self: Estimates,
    new: Table = None,
    kind: str = "shares",
    interval: bool | float | None = None,
    *,
    q: float | None = None,
    above: Table = None,
    random: str = "known",
) -> Table:
    """Predict from raw columns.

    Parameters
    ----------
    new : table or dict, optional
        By default the fitted rows.
    kind : {"shares", "cumulative", "exceedance", "latent", "expected", "quantile", "class"}
        "expected" is the mean label if labels are numbers, and else the mean of 1 to K.
        "exceedance" is the share above each class, and "class" is the median class.
    interval : float or True, optional
        The level of a confidence interval. True is 0.95.
    q : float, optional
        For "quantile", which is a class, or a value of a continuous response. By default 0.5.
    above : label, number or list, optional
        For "exceedance": what is to be exceeded, if not each class.
    random : {"known", "typical", "average"}, default="known"

    Returns
    -------
    DataFrame or Series
        With `interval`, a frame whose (outer) columns are estimate, se, lower and upper. A
        quantile has no se.
    """
    level = 0.95 if interval is True else interval or None
    kinds = (*KINDS, "quantile") if level else (*KINDS, "quantile", "class")
    with self._working(kinds, kind=kind, interval=interval, q=q, random=random):
        for name, value, own in (("q", q, "quantile"), ("above", above, "exceedance")):
            if value is not None and kind != own:
                raise ValueError(f"{name} goes with kind={own!r}, not {kind!r}")
        rows, index = _read(self, new, random)
        if kind == "class":
            ranks = _quantile(rows, 0.5, _curve(rows), None)
            table = self._fitted.sample.response.labels(ranks, index)
        elif kind == "quantile":
            table = _quantiles(rows, index, q or 0.5, level)
        else:
            table = _quantities(rows, index, kind, above, level)
    return self._marked(table, random)


def noisy_cuts(self: Estimates, new: Table) -> tuple[Array, Array] | None:
    """For `posterior_shares`: the rows' cuts, and the size of a unit of noise among them."""
    if not has_own_noise(self._fitted):
        return None
    with quietly():
        rows = _read(self, new, "known")[0]
    at, gaps = rows.predictors(), np.where(rows.known, 0.0, np.nan)
    return at.cuts() + gaps[:, None], np.ravel(at.precision()) + gaps


def _read(fit: Estimates, new: Table, random: str) -> tuple[PredictedRows, pd.Index]:
    fitted, sample = fit._fitted, fit._fitted.sample
    if new is None:
        return fit._rows(random), sample.index
    table = frames.open_table(new, "new")
    groups = sample.groups if random == "known" else ()
    if absent := [name for name in groups if name not in frames.column_names(table)]:
        raise ValueError(
            f"new has no column {absent[0]!r} to name each row's group; add it, or pass "
            "random='typical' or 'average'"
        )
    wanted = [*fitted.design.columns, *sample.slopes, *groups]
    columns = frames.read_new(table, wanted, sample.columns, sample.formats)
    index, gaps = frames.row_labels(table), frames.find_gaps(columns)
    if not len(index):
        raise ValueError("new has no rows; pass some")
    if gaps and sample.options["missing"] != "drop":
        raise ValueError(
            f"new has gaps: {frames.describe_gaps(gaps, index)}; fill or drop them, or fit with "
            "missing='drop' to predict such rows as NaN"
        )
    # A complete row, or else a fitted one, stands in for each that has gaps.
    complete = ~frames.in_any(gaps, len(index))
    places = np.where(complete, np.arange(len(index)), complete.argmax())
    source = columns if complete.any() else sample.columns
    frame = pd.DataFrame(frames.keep_rows(source, places, source), range(len(index)), copy=False)
    rows = fit._rows(random, frame)
    if unknown := np.count_nonzero(complete & ~rows.known):
        cause = "they need aliased columns, as a combination of levels that the fit never saw does"
        warn_of_nan(fitted, f"{unknown:,} rows are predicted as NaN", cause)
    if closed := np.count_nonzero(crossed(fitted, rows.model) & rows.known):
        warn(f"the thresholds cross in {closed:,} rows of this fit of 0.2.0; fit it again")
    return replace(rows, known=rows.known & complete), index


def _quantities(
    rows: PredictedRows, index: pd.Index, kind: str, above: Table, level: float | None
) -> Table:
    if above is None:
        labels, values = output_labels(rows.fitted, kind), rows.quantity(kind, slopes=False).values
        se, degrees = rows.errors(kind) if level else (values, np.inf)
    else:
        labels = pd.Index(class_array(np.atleast_1d(above)).tolist(), name="above")
        values, se, degrees = _exceedances(rows, labels.to_numpy(), bool(level))
    values = np.minimum(values, 1.0) if kind in ("cumulative", "exceedance") else values

    def labelled(values: Array) -> Table:
        if labels is None:
            return pd.Series(values[:, 0], index, name=kind)
        return pd.DataFrame(values, index, labels)

    if level is None:
        return labelled(values)
    se[~rows.known | crossed(rows.fitted, rows.model)] = np.nan
    parts = interval(rows.fitted, kind, values, se, stdtrit(degrees, (1 + level) / 2))
    return pd.concat({name: labelled(part) for name, part in parts.items()}, axis=1)


def _exceedances(rows: PredictedRows, labels: Array, with_errors: bool) -> tuple[Array, Array, Any]:
    """Each row's share above each label, and the rest as `cumulative_at` gives it."""
    response = rows.fitted.sample.response
    are_numbers = object not in (response.classes.dtype, labels.dtype) and pd.notna(labels).all()
    if are_numbers and (np.diff(response.scores) > 0).all():
        counts = np.searchsorted(response.classes, labels, side="right")
    elif not (counts := places_among(labels.tolist(), response.classes) + 1).all():
        raise ValueError(
            f"above={show(labels[counts.argmin()])} is not one of the classes "
            f"{listing(response.classes)}; name some of those"
        )
    places, last = np.append(0, response.fitted.cumsum())[counts] - 1, len(response.present) - 1
    below, se, degrees = rows.cumulative_at(places.clip(0, last - 1)[None], with_errors)
    inside = (places >= 0) & (places < last)
    values = np.where(rows.known[:, None], np.where(inside, 1 - below, places < 0), np.nan)
    return values, se * inside, degrees


def _quantiles(rows: PredictedRows, index: pd.Index, q: float, level: float | None) -> Table:
    """Their limits invert those of the cumulative shares."""
    response, curves = rows.fitted.sample.response, {"estimate": _curve(rows)}
    if level:
        curves |= {"lower": _curve(rows, "upper", level), "upper": _curve(rows, "lower", level)}
    guide = curves["estimate"] if response.continuous else None
    label = pd.Series if response.continuous else response.labels
    found = {name: label(_quantile(rows, q, each, guide), index) for name, each in curves.items()}
    return pd.DataFrame(found) if level else found["estimate"].rename("quantile")


def _curve(rows: PredictedRows, limit: str = "", level: float = 0.0) -> Curve:
    """The estimate, or else its "lower" or "upper" `limit`."""
    last = int(rows.fitted.sample.response.fitted.sum()) - 1

    def share(places: Array) -> Array:
        values, se, degrees = rows.cumulative_at(places.clip(0, last - 1)[:, None], bool(limit))
        if limit:
            quantile = stdtrit(degrees, (1 + level) / 2)
            values = interval(rows.fitted, "cumulative", values, se, quantile)[limit]
        return np.where(places < 0, 0.0, np.where(places < last, values[:, 0], 1.0))

    return share


def _quantile(rows: PredictedRows, q: float, share: Curve, guide: Curve | None) -> Array:
    """The rank of the first class at which `share` reaches q, by bisection.

    With a `guide` it is a value, interpolated as in Liu, Shepherd, Li and Harrell (2017).
    """
    response = rows.fitted.sample.response
    low, high = np.full(rows.model.rows, -1), np.full(rows.model.rows, len(response.present) - 1)
    while (high - low > 1).any():
        middle = (low + high) // 2
        reached = share(middle) >= q
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    before, after = share(high - 1), share(high)
    known = rows.known & np.isfinite(before + after)
    if guide is None:
        return np.where(known, np.flatnonzero(response.fitted)[high], -1)
    low, high = (_knot(response.scores, guide, high + at) for at in (-1, 0))
    return np.where(known, low + (high - low) * (q - before) / (after - before), np.nan)


def _knot(values: Array, share: Curve, places: Array) -> Array:
    """The value at a threshold: the one below it at the bottom, and the one above at the top."""
    last = len(values) - 1
    first, top = share(np.zeros_like(places)), share(np.full_like(places, last - 1))
    with np.errstate(all="ignore"):
        weight = np.nan_to_num((share(places) - first) / (top - first), nan=0.5).clip(0, 1)
    below, above = values[places.clip(0, last)], values[(places + 1).clip(0, last)]
    return below + weight * (above - below)
