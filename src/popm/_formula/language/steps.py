"""The two values of a column between which each row's effect is measured."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd

from ..._typing import Array
from .evaluation import Coding

# The first step of a central difference, in deviations of the column.
_STEP = 1e-5
# A step is short enough if one ten times as long gives the same slope to this tolerance.
_AGREES = 1e-4
_SHRINK, _MOST_SHRINKS = 30.0, 12
# Jumps are sought in this many rows, each within one of these bands of the column's values.
_PROBES, _BANDS, _HALVINGS = 1024, 32, 50

# For some fitted rows and the column's values there: the values of its factors, (fields, rows).
Factors = Callable[[Array, Array], Array]


def around(codings: list[Coding], frame: pd.DataFrame, name: str) -> tuple[Array, Array] | None:
    """Close values either side of each row's. None if the factors that read it have no slope."""
    computed = [coding for coding in codings if not coding.expression.is_column]
    if frame[name].dtype.kind in "mM" or any(coding.levels is not None for coding in computed):
        return None
    x = frame[name].to_numpy(float)
    steps, rows = np.full(len(x), _STEP * x.std()), np.arange(len(x))

    def sides(rows: Array, steps: Array) -> tuple[Array, Array]:
        # Staying inside the data keeps splines and logarithms defined.
        return np.maximum(x[rows] - steps, x.min()), np.minimum(x[rows] + steps, x.max())

    if not computed:
        return sides(rows, steps)
    factors = _factors(computed, frame, name)
    if _jumps(factors, x):
        return None

    def slopes(rows: Array, steps: Array) -> Array:
        low, high = sides(rows, steps)
        return (factors(rows, high) - factors(rows, low)) / (high - low)

    typical = None
    for _ in range(_MOST_SHRINKS):
        with np.errstate(all="ignore"):
            fine, coarse = slopes(rows, steps[rows]), slopes(rows, 10 * steps[rows])
            typical = (
                np.nan_to_num(abs(fine), posinf=0).mean(axis=1) if typical is None else typical
            )
            agrees = abs(fine - coarse) <= _AGREES * (abs(fine) + typical[:, None])
        rows = rows[~agrees.all(axis=0)]
        if not len(rows):
            return sides(np.arange(len(x)), steps)
        steps[rows] /= _SHRINK
    return None


def one_unit(codings: list[Coding], frame: pd.DataFrame, name: str) -> tuple[pd.Series, pd.Series]:
    """Each row's value and one more: a day more for a date. Less, if a term ends with the data."""
    column = frame[name]
    unit = pd.Timedelta(days=1) if column.dtype.kind in "mM" else 1
    computed = [coding for coding in codings if not coding.expression.is_column]
    if column.max() - column.min() < 2 * unit:
        term = f" in {computed[0].label}" if computed else ""
        raise ValueError(
            f"{name!r} has no slope{term}, or none to take a ratio of, and one unit is most of its "
            f"range; compare values with marginal_means({name!r}, at={{{name!r}: [...]}}).pairs()"
        )
    high = column + unit
    with suppress(ValueError):
        if np.isfinite(_factors(computed, frame, name)(np.arange(len(frame)), high)).all():
            return column, high
    high = high.clip(upper=column.max())
    return high - unit, high


def _factors(codings: list[Coding], frame: pd.DataFrame, name: str) -> Factors:
    others = {other for coding in codings for other in coding.expression.columns} - {name}

    def factors(rows: Array, values: Array) -> Array:
        columns = {other: frame[other].iloc[rows].reset_index(drop=True) for other in others}
        columns[name] = pd.Series(values)
        return np.vstack([np.zeros((0, len(rows))), *(each.values(columns) for each in codings)])

    return factors


def _jumps(factors: Factors, x: Array) -> bool:
    """By bisection towards the larger change, which vanishes unless it is a jump."""
    rows = np.linspace(0, len(x) - 1, _PROBES).astype(int)
    edges, band = np.quantile(x, np.linspace(0, 1, _BANDS + 1)), np.arange(_PROBES) % _BANDS
    low, high = edges[band], edges[band + 1]
    below, above = factors(rows, low), factors(rows, high)
    size = np.fmax.reduce(abs(above - below), axis=1, keepdims=True) + np.finfo(float).tiny
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        inner = factors(rows, middle)
        left = (abs(inner - below) / size).max(axis=0) > (abs(above - inner) / size).max(axis=0)
        high, above = np.where(left, middle, high), np.where(left, inner, above)
        low, below = np.where(left, low, middle), np.where(left, below, inner)
    return bool((abs(above - below) > 1e-6 * size).any())
