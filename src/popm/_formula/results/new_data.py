"""Predictions for the rows of a user's table."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..._data import warn
from ..._typing import Array, Table
from ..call import Call
from ..fitted import Fitted
from ..sample.frame import column_names, describe_gaps, find_gaps, keep_rows, open_table, read_new
from .distribution import exceedances, quantiles
from .extensions.base import Extension
from .predictions import crossed, interval, output_labels, rows_of, warn_of_nan


class Question(NamedTuple):
    """The arguments of `predict`, with `level` for its interval."""

    kind: str
    level: float | None
    random: str
    q: float | None = None
    above: Table = None


def predict_frame(
    fitted: Fitted,
    extension: Extension,
    call: Call,
    new: Table,
    asked: Question,
) -> Table:
    for name, kind in (("q", "quantile"), ("above", "exceedance")):
        if getattr(asked, name) is not None and asked.kind != kind:
            raise ValueError(f"{name} goes with kind={kind!r}, not {asked.kind!r}")
    if new is None:
        return _predict(fitted, extension, None, fitted.sample.index, asked)
    frame = _read_new(fitted, extension, call, new, asked.random)
    if not (gaps := find_gaps(frame)):
        return _predict(fitted, extension, _complete(frame), frame.index, asked)
    if call.options["missing"] != "drop":
        raise ValueError(
            f"new has gaps: {describe_gaps(gaps, frame.index)}; fill or drop them, or fit with "
            "missing='drop' to predict such rows as NaN"
        )
    rows = np.flatnonzero(~np.any([*gaps.values()], axis=0))
    # With no complete row, a fitted one gives the result its form.
    kept = frame.iloc[rows] if len(rows) else call.frame[frame.columns].iloc[:1]
    found = _predict(
        fitted, extension, _complete(kept), pd.Index(rows if len(rows) else [-1]), asked
    )
    return found.reindex(range(len(frame))).set_axis(frame.index)


def _complete(frame: pd.DataFrame) -> pd.DataFrame:
    return keep_rows(frame, np.ones(len(frame), dtype=bool), frame.columns)


def _predict(
    fitted: Fitted,
    extension: Extension,
    frame: pd.DataFrame | None,
    index: pd.Index,
    asked: Question,
) -> Table:
    kind, level, response = asked.kind, asked.level, fitted.sample.response
    rows = rows_of(fitted, extension, frame, asked.random)
    if not rows.known.all():
        cause = "they need aliased columns, as a combination of levels that the fit never saw does"
        warn_of_nan(fitted, f"{(~rows.known).sum():,} rows are predicted as NaN", cause)
    if (closed := crossed(fitted, rows.model) & rows.known).any():
        warn(f"the thresholds cross in {closed.sum():,} rows of this fit of 0.2.0; fit it again")
    if kind == "class":
        return response.labels(quantiles(rows, 0.5, None, False)["estimate"], index)
    if kind == "quantile":
        found = quantiles(rows, asked.q or 0.5, level, response.continuous)
        label = pd.Series if response.continuous else response.labels
        table = pd.DataFrame({name: label(part, index) for name, part in found.items()})
        return table if level else table["estimate"].rename(kind)
    labels: pd.Index | None
    if asked.above is None:
        labels, values = output_labels(fitted, kind), rows.quantity(kind, slopes=False).values
        se, degrees = rows.errors(kind) if level else (values, np.inf)
    else:
        labels, values, se, degrees = exceedances(rows, asked.above, bool(level))
    values = np.minimum(values, 1.0) if kind in ("cumulative", "exceedance") else values

    def labelled(values: Array) -> Table:
        if labels is None:
            return pd.Series(values[:, 0], index, name=kind)
        return pd.DataFrame(values, index, labels)

    if level is None:
        return labelled(values)
    se[~rows.known | closed] = np.nan
    parts = interval(fitted, kind, values, se, stdtrit(degrees, (1 + level) / 2))
    return pd.concat({name: labelled(part) for name, part in parts.items()}, axis=1)


def _read_new(
    fitted: Fitted, extension: Extension, call: Call, new: Table, random: str
) -> pd.DataFrame:
    design = fitted.design
    wanted = [*design.variables, *filter(None, [design.offset]), *extension.columns]
    table, groups = open_table(new, "new"), extension.groups if random == "known" else ()
    if absent := [name for name in groups if name not in column_names(table)]:
        raise ValueError(
            f"new has no column {absent[0]!r} to name each row's group; add it, or pass "
            "random='typical' or 'average'"
        )
    frame = read_new(table, [*wanted, *groups], call.frame, call.formats)
    if not len(frame):
        raise ValueError("new has no rows; pass some")
    return frame
