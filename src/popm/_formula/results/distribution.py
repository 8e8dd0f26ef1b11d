"""Points of each row's distribution: its quantiles, and its share above a value."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..._data.labels import class_array, places_among
from ..._data.messages import listing, show
from ..._typing import Array, Table
from ..sample.response import Response
from .predictions import PredictedRows, interval

# From a threshold's place for each row, to the row's share up to there.
Curve = Callable[[Array], Array]


def quantiles(
    rows: PredictedRows, q: float, level: float | None, interpolated: bool
) -> dict[str, Array]:
    """Ranks, with limits that invert those of the cumulative shares.

    Or values, `interpolated` as in Liu, Shepherd, Li and Harrell (2017).
    """
    response = rows.fitted.sample.response
    last = int(response.fitted.sum()) - 1

    def curve(side: str) -> Curve:
        def share(places: Array) -> Array:
            within = places.clip(0, last - 1)[:, None]
            values, se, degrees = rows.cumulative_at(within, side != "estimate")
            if level and side != "estimate":
                reach = stdtrit(degrees, (1 + level) / 2)
                values = interval(rows.fitted, "cumulative", values, se, reach)[side]
            return np.where(places < 0, 0.0, np.where(places < last, values[:, 0], 1.0))

        return share

    found = {}
    sides = {"estimate": "estimate"} | ({"lower": "upper", "upper": "lower"} if level else {})
    for name, side in sides.items():
        ranks = _first_to_reach(curve(side), q, rows.model.rows, last)
        before, after = curve(side)(ranks - 1), curve(side)(ranks)
        known = rows.known & np.isfinite(before + after)
        if interpolated:
            low, high = (_knot(response.scores, curve("estimate"), ranks + at) for at in (-1, 0))
            found[name] = np.where(
                known, low + (high - low) * (q - before) / (after - before), np.nan
            )
        else:
            found[name] = np.where(known, np.flatnonzero(response.fitted)[ranks], -1)
    return found


def _first_to_reach(share: Curve, q: float, rows: int, last: int) -> Array:
    low, high = np.full(rows, -1), np.full(rows, last)
    while (high - low > 1).any():
        middle = (low + high) // 2
        reached = share(middle) >= q
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return high


def _knot(values: Array, share: Curve, places: Array) -> Array:
    """The value at a threshold: the one below it at the bottom, and the one above at the top."""
    last = len(values) - 1
    first, top = share(np.zeros_like(places)), share(np.full_like(places, last - 1))
    with np.errstate(all="ignore"):
        weight = np.nan_to_num((share(places) - first) / (top - first), nan=0.5).clip(0, 1)
    below, above = values[places.clip(0, last)], values[(places + 1).clip(0, last)]
    return below + weight * (above - below)


def exceedances(
    rows: PredictedRows, above: Table, with_errors: bool
) -> tuple[pd.Index, Array, Array, Any]:
    """The labels in `above`, each row's share beyond each, and as `cumulative_at`."""
    response, labels = rows.fitted.sample.response, class_array(np.atleast_1d(above))
    places = np.append(0, response.fitted.cumsum())[_count_up_to(response, labels)] - 1
    last = int(response.fitted.sum()) - 1
    below, se, degrees = rows.cumulative_at(places.clip(0, last - 1)[None], with_errors)
    inside = (places >= 0) & (places < last)
    values = np.where(rows.known[:, None], np.where(inside, 1 - below, places < 0), np.nan)
    return pd.Index(labels.tolist(), name="above"), values, se * inside, degrees


def _count_up_to(response: Response, labels: Array) -> Array:
    """How many classes are no higher than each label."""
    if response.classes.dtype != object and labels.dtype != object:
        rising = (np.diff(response.scores) > 0).all()
        if rising and not np.isnan(labels.astype(float)).any():
            return np.searchsorted(response.classes, labels, side="right")
    places = places_among(labels.tolist(), response.classes)
    if (places < 0).any():
        raise ValueError(
            f"above={show(labels[places.argmin()])} is not one of the classes "
            f"{listing(response.classes)}; name some of those"
        )
    return places + 1
