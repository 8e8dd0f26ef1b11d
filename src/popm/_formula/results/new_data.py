"""Predictions for the rows of a user's table."""

import numpy as np
import pandas as pd

from ..._data import warn
from ..._typing import Array, Table
from ..call import Call
from ..fitted import Fitted
from ..sample.frame import column_names, describe_gaps, find_gaps, keep_rows, open_table, read_new
from .extension import Extension
from .predictions import PredictedRows, interval, output_labels, rows_of

# Derivatives are held for this many numbers at a time.
_BLOCK = 2**21


def predict_frame(
    fitted: Fitted,
    extension: Extension,
    call: Call,
    new: Table,
    kind: str,
    level: float | None,
    random: str,
) -> Table:
    asked = kind, level, random
    if new is None:
        return _predict(fitted, extension, None, fitted.sample.index, *asked)
    frame = _read_new(fitted, extension, call, new, random)
    if not (gaps := find_gaps(frame)):
        return _predict(fitted, extension, _complete(frame), frame.index, *asked)
    if call.options["missing"] != "drop":
        raise ValueError(
            f"new has gaps: {describe_gaps(gaps, frame.index)}; fill or drop them, or fit with "
            "missing='drop' to predict such rows as NaN"
        )
    rows = np.flatnonzero(~np.any([*gaps.values()], axis=0))
    # With no complete row, a fitted one gives the result its form.
    kept = frame.iloc[rows] if len(rows) else call.frame[frame.columns].iloc[:1]
    found = _predict(
        fitted, extension, _complete(kept), pd.Index(rows if len(rows) else [-1]), *asked
    )
    return found.reindex(range(len(frame))).set_axis(frame.index)


def _complete(frame: pd.DataFrame) -> pd.DataFrame:
    return keep_rows(frame, np.ones(len(frame), dtype=bool), frame.columns)


def _predict(
    fitted: Fitted,
    extension: Extension,
    frame: pd.DataFrame | None,
    index: pd.Index,
    kind: str,
    level: float | None,
    random: str,
) -> Table:
    rows = rows_of(fitted, extension, frame, random)
    crossed = rows.crossed() & (kind != "latent")
    if frame is not None and crossed.any():
        warn(
            f"the thresholds cross in {crossed.sum():,} rows, where the model's nominal effects do "
            "not hold; a class is given a share of 0 there, and no errors"
        )
    if not rows.known.all():
        warn(
            f"{(~rows.known).sum():,} rows are predicted as NaN: they depend on aliased columns, "
            "such as a combination of levels that the fit never saw"
        )
    values = rows.quantity("cumulative" if kind == "class" else kind, slopes=False).values
    if kind == "class":
        ranks = np.where(rows.known, (values >= 0.5).argmax(axis=1), -1)
        return fitted.sample.response.labels(ranks, index)
    values = np.minimum(values, 1.0) if kind in ("cumulative", "exceedance") else values
    labels = output_labels(fitted, kind)

    def labelled(values: Array) -> Table:
        if labels is None:
            return pd.Series(values[:, 0], index, name=kind)
        return pd.DataFrame(values, index, labels)

    if level is None:
        return labelled(values)
    se, quantiles = _errors(rows, kind, level)
    se[~rows.known | crossed] = np.nan
    parts = interval(fitted, kind, values, se, quantiles)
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
    for name in groups:
        if call.frame[name].dtype.kind == "i" and np.asarray(table[name]).dtype.kind == "O":
            raise TypeError(f"the column {name!r} held numbers in the fit; give it the same type")
    if not len(frame):
        raise ValueError("new has no rows; pass some")
    return frame


def _errors(rows: PredictedRows, kind: str, level: float) -> Array:
    """Standard errors, and the multiples of them that an interval spans."""
    fitted, blocks = rows.fitted, []
    step = max(1, _BLOCK // (len(fitted.point) * len(fitted.sample.response.classes)))
    for first in range(0, rows.model.rows, step):
        part = rows.take(slice(first, first + step))
        slopes = part.quantity(kind).slopes
        se = fitted.standard_errors(slopes)
        if part.shift is not None:
            se = np.hypot(se, part.sensitivity(kind) * np.sqrt(part.shift.mean_variance)[:, None])
        blocks.append(np.broadcast_arrays(se, fitted.quantile(level, slopes)))
    return np.concatenate(blocks, axis=1)
