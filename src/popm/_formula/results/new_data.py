"""Predictions for the rows of a user's table."""

import numpy as np
import pandas as pd

from ..._data import warn
from ..._typing import Array, Table
from ..fitted import Fitted
from ..sample.frame import column_names, describe_gaps, find_gaps, open_table, read_frame
from .extension import Extension
from .predictions import PredictedRows, interval, output_labels, rows_of

# Derivatives are held for this many numbers at a time.
_BLOCK = 2**21


def predict_frame(
    fitted: Fitted, extension: Extension, new: Table, kind: str, level: float | None, random: str
) -> Table:
    frame, index = None, fitted.sample.index
    if new is not None:
        frame = _read_new(fitted, extension, new, random)
        frame, index = frame.reset_index(drop=True), frame.index
    rows = rows_of(fitted, extension, frame, random)
    crossed = rows.crossed() & (kind != "latent")
    if new is not None and crossed.any():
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
    se = np.where((rows.known & ~crossed)[:, None], _errors(rows, kind), np.nan)
    parts = interval(fitted, kind, values, se, level)
    return pd.concat({name: labelled(part) for name, part in parts.items()}, axis=1)


def _read_new(fitted: Fitted, extension: Extension, new: Table, random: str) -> pd.DataFrame:
    design = fitted.design
    wanted = [*design.variables, *filter(None, [design.offset]), *extension.columns]
    table, groups = open_table(new, "new"), extension.groups if random == "known" else ()
    if absent := [name for name in groups if name not in column_names(table)]:
        raise ValueError(
            f"new has no column {absent[0]!r} to name each row's group; add it, or pass "
            "random='typical' or 'average'"
        )
    frame = read_frame(table, [*wanted, *groups])
    if not len(frame):
        raise ValueError("new has no rows; pass some")
    if gaps := find_gaps(frame):
        raise ValueError(f"new has gaps: {describe_gaps(gaps, frame.index)}; fill or drop them")
    return frame


def _errors(rows: PredictedRows, kind: str) -> Array:
    fitted, blocks = rows.fitted, []
    step = max(1, _BLOCK // (len(fitted.point) * len(fitted.sample.response.classes)))
    for first in range(0, rows.model.rows, step):
        part = rows.take(slice(first, first + step))
        se = fitted.standard_errors(part.quantity(kind).slopes)
        if part.shift is not None:
            se = np.hypot(se, part.sensitivity(kind) * np.sqrt(part.shift.mean_variance)[:, None])
        blocks.append(se)
    return np.vstack(blocks)
