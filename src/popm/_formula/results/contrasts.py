"""Wald's tests and intervals for contrasts: differences, ratios and linear hypotheses."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import chdtrc, fdtrc, logit

from ..._data.messages import listing
from ..._typing import Array
from ..fitted import Fitted
from ..language.library import constraints

COMPARISONS = ("difference", "ratio", "odds_ratio")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?"


def comparisons_of(fitted: Fitted, kind: str) -> tuple[str, ...]:
    """Those that mean something for this kind of quantity."""
    if kind == "latent":
        is_log_odds = fitted.likelihood.family.link == "logit" and not fitted.design.scale.names
        return ("difference", "odds_ratio") if is_log_odds else ("difference",)
    if kind == "expected":
        return COMPARISONS[: 2 if fitted.sample.response.scores.min() >= 0 else 1]
    return COMPARISONS


def check_comparison(comparison: str, allowed: Sequence[str], kind: str) -> None:
    if comparison not in allowed:
        raise ValueError(
            f"comparison must be one of {listing(allowed)} for kind={kind!r} in this model, not "
            f"{comparison!r}; kind='exceedance' allows {listing(COMPARISONS)}"
        )


def on_scale(values: Array, kind: str, comparison: str) -> tuple[Array, Array]:
    """The values on the scale where the comparison is a difference, and their rates of change.

    A share that is always 0 or 1, such as that above the top class, has no ratio and gets NaN.
    """
    if comparison == "difference" or kind == "latent":
        return values, np.ones_like(values)
    if comparison == "ratio":
        values = np.where(values > 0, values, np.nan)
        return np.log(values), 1 / values
    values = np.where((values > 0) & (values < 1 - 1e-14), values, np.nan)
    return logit(values), 1 / (values * (1 - values))


def with_infinities(fitted: Fitted, values: Array, se: Array) -> Array:
    """For linear quantities. One with no error in a fit that has them runs off under separation."""
    runs_off = np.isnan(se) & ~np.isnan(values) & np.isfinite(fitted.errors.matrix).all()
    return np.where(runs_off, np.copysign(np.inf, values), values)


def contrast_columns(
    values: Array, se: Array, quantile: Array | float, comparison: str
) -> dict[str, Any]:
    """A ratio has its interval on the log scale."""
    lower, upper = values - quantile * se, values + quantile * se
    if comparison != "difference":
        with np.errstate(over="ignore"):
            values, lower, upper = np.exp([values, lower, upper])
        se = se * values
    return {"estimate": values, "se": se, "lower": lower, "upper": upper}


def hypothesis_table(fitted: Fitted, hypotheses: Sequence[str], level: float) -> pd.DataFrame:
    if not hypotheses or not all(isinstance(each, str) for each in hypotheses):
        raise TypeError(
            "pass one or more hypotheses as text, such as '`arm[T.b]` - `arm[T.c]` = 0'"
        )
    size = fitted.model.size
    texts, matrix, targets = _read(hypotheses, fitted.design.names)
    slopes = matrix @ fitted.reported(np.eye(size, len(fitted.point)))
    values, se = slopes @ fitted.point - targets, fitted.standard_errors(slopes)
    if not fitted.uncertainty.flat.size:  # a scale may still have run off
        se[matrix[:, fitted.infinite[:size]].any(axis=1)] = np.nan
    values = with_infinities(fitted, values, se)
    columns = contrast_columns(values, se, fitted.quantile(level, slopes), "difference")
    columns |= {"statistic": values / se, "df": 1, "p": fitted.p_value(values / se, slopes)}
    table = pd.DataFrame(columns, pd.Index(texts, name="hypothesis"))
    rows = _independent_rows(matrix, targets)
    statistic, p, count, df = np.nan, np.nan, len(rows), np.min(fitted.degrees(slopes))
    if np.isfinite(se).all() and count <= df:
        scaled = slopes[rows] / se[rows, None]
        z = values[rows] / se[rows]
        weighted = np.linalg.lstsq(fitted.covariance(scaled), z, rcond=None)[0]
        statistic = float(z @ weighted) / count
        p = chdtrc(count, statistic * count) if np.isinf(df) else fdtrc(count, df, statistic)
    joint = pd.DataFrame({"statistic": statistic, "df": count, "p": p}, ["joint"])
    return pd.concat([table, joint]).rename_axis("hypothesis")


def _read(hypotheses: Sequence[str], names: list[str]) -> tuple[list[str], Array, Array]:
    """The text of each equation A x = b, and A and b. formulaic sees only codes for the names."""
    places = {name: place for place, name in enumerate(names)}
    bare = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    token = re.compile(
        rf"`([^`]*)`|({bare})(?![\w.\[:])|({_NUMBER})(?!\w)|(==?)|(\w[^\s,=]*)|.", re.DOTALL
    )
    texts: list[str] = []
    equations: list[str] = []
    used: dict[int, str] = {}
    for hypothesis in hypotheses:
        texts, equations = [*texts, ""], [*equations, ""]
        for found in token.finditer(hypothesis):
            name, piece = found[1] or found[2] or found[5], found[0]
            if piece == ",":
                texts, equations = [*texts, ""], [*equations, ""]
                continue
            if name and name not in places:
                close = get_close_matches(name, names, 4, 0.4) or names
                raise ValueError(f"the fit has no parameter {name!r}; it has {listing(close)}")
            if name:
                piece = used.setdefault(places[name], f"v{len(used)}")
            elif found[3] or found[4]:
                piece = np.format_float_positional(float(piece), trim="0") if found[3] else "="
            texts[-1] += name or found[0]
            equations[-1] += piece
    matrix, targets = np.zeros((len(texts), len(names))), np.zeros(len(texts))
    for row, (text, equation) in enumerate(zip(texts, equations, strict=True)):
        read = constraints(equation, list(used.values())) if used else None
        if read is None or len(read[1]) != 1 or not read[0].any():
            raise ValueError(
                f"{text.strip()!r} is no linear equation in the parameters; write one like "
                "'`a` - 2 * `b` = 0', with the names of fit.parameters in backticks"
            )
        matrix[row, list(used)], targets[row] = read[0][0], read[1][0]
    return [text.strip() for text in texts], matrix, targets


def _independent_rows(matrix: Array, targets: Array) -> Array:
    """The hypotheses that do not follow from the others."""
    size = np.linalg.norm(matrix, axis=1, keepdims=True)
    rank = np.linalg.matrix_rank(matrix / size)
    if np.linalg.matrix_rank(np.column_stack([matrix, targets]) / size) > rank:
        raise ValueError("the hypotheses contradict each other; test them one at a time")
    return linalg.qr((matrix / size).T, mode="r", pivoting=True)[1][:rank]
