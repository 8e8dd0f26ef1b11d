"""Wald's tests and intervals: for parameters, linear hypotheses, differences and ratios."""

import re
from collections.abc import Sequence
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import chdtrc, fdtrc, logit

from ..._data.messages import listing
from ..._mle.profile import profile_interval
from ..._typing import Array
from ..fitted import Fitted
from ..language.library import constraints
from ..language.text import decode, encode
from .estimates import Estimates

COMPARISONS = ("difference", "ratio", "odds_ratio")
_NUMBER = r"(?<!\w)(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?(?!\w)"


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


def linear_errors(fitted: Fitted, values: Array, slopes: Array) -> tuple[Array, Array]:
    """A linear quantity with no error, in a fit that has them, runs off under separation."""
    se = fitted.standard_errors(slopes) + 0 * values
    runs_off = np.isnan(se) & ~np.isnan(values) & np.isfinite(fitted.errors.matrix).all()
    return np.where(runs_off, np.copysign(np.inf, values), values), se


def with_interval(
    values: Array, se: Array, quantile: Array | float, comparison: str = "difference"
) -> dict[str, Any]:
    """A ratio is given in logs, and has its interval on that scale."""
    lower, upper = values - quantile * se, values + quantile * se
    if comparison != "difference":
        with np.errstate(over="ignore"):
            values, lower, upper = np.exp([values, lower, upper])
        se = se * values
    return {"estimate": values, "se": se, "lower": lower, "upper": upper}


def wald(
    fitted: Fitted,
    values: Array,
    se: Array,
    slopes: Array | None,
    level: float,
    comparison: str = "difference",
) -> pd.DataFrame:
    """Estimates with their intervals, and tests against 0."""
    statistic = values / np.where(se > 0, se, np.nan)
    columns = with_interval(values, se, fitted.quantile(level, slopes), comparison)
    return pd.DataFrame(columns | {"statistic": statistic, "p": fitted.p_value(statistic, slopes)})


def of_parameters(fit: Estimates, level: float) -> pd.DataFrame:
    values, se = fit.parameters, fit.parameter_se.to_numpy()
    table = wald(fit._fitted, values.to_numpy(), se, fit._fitted.parameter_slopes(), level)
    return table.set_axis(values.index)


def confint(self: Estimates, method: str = "wald", level: float = 0.95) -> pd.DataFrame:
    """Intervals for the location and scale effects, and for any deviations or precision.

    Parameters
    ----------
    method : {"wald", "profile"}, default="wald"
        "profile" follows the likelihood, and is better in small samples. "wald" also gives
        intervals for thresholds and nominal effects.
    level : float, default=0.95

    Returns
    -------
    DataFrame
        With the columns lower and upper, indexed by name.
    """
    fitted, first = self._fitted, self._fitted.model.slices.location.start
    with self._working(method=method, level=level):
        table = of_parameters(self, level)[["lower", "upper"]]
        effects, thresholds = table.iloc[first:].copy(), table.iloc[:first]
        if method == "profile":
            thresholds = None
            for at in range(len(effects)):
                effects.iloc[at] = profile_interval(*fitted.exposing(first + at), level)
        others = (part.intervals(method, level) for part in self._scatter_parts)
        return pd.concat([effects, thresholds, *others])


def hypothesis_table(self: Estimates, *hypotheses: str, level: float = 0.95) -> pd.DataFrame:
    """Wald's tests of linear hypotheses, singly and then jointly.

    Parameters
    ----------
    *hypotheses : str
        Equations in the names of `parameters`, such as ``"`a` - 2 * `b` = 0"``.
    level : float, default=0.95

    Returns
    -------
    DataFrame
        A row a hypothesis, whose estimate is the left side less the right, with se, lower,
        upper, statistic, df and p. The last row, "joint", has an F statistic.

    Examples
    --------
    >>> import popm
    >>> fit = popm.clm("rating ~ temp + contact", popm.datasets.load_wine(as_frame=True).frame)
    >>> fit.test("`temp[T.warm]` = `contact[T.yes]`")["p"].round(2).tolist()
    [0.13, 0.13]
    """
    fitted, size = self._fitted, self._fitted.model.size
    texts, matrix, targets = _read(hypotheses, fitted.design.names)
    with self._working(level=level):
        slopes = matrix @ fitted.reported(np.eye(size, len(fitted.point)))
        values, se = linear_errors(fitted, slopes @ fitted.point - targets, slopes)
        if not fitted.uncertainty.flat.size:  # a scale may still have run off
            runs_off = matrix[:, fitted.infinite[:size]].any(axis=1)
            values[runs_off], se[runs_off] = np.copysign(np.inf, values[runs_off]), np.nan
        table = wald(fitted, values, se, slopes, level).set_axis(texts)
        table.insert(5, "df", 1)
        rows, df = _independent_rows(matrix, targets), np.min(fitted.degrees(slopes))
        statistic, p, count = np.nan, np.nan, len(rows)
        if np.isfinite(se).all() and count <= df:
            z, correlation = (
                values[rows] / se[rows],
                fitted.covariance(slopes[rows] / se[rows, None]),
            )
            statistic = float(z @ np.linalg.lstsq(correlation, z, rcond=None)[0]) / count
            p = chdtrc(count, statistic * count) if np.isinf(df) else fdtrc(count, df, statistic)
    joint = pd.DataFrame({"statistic": statistic, "df": count, "p": p}, ["joint"])
    return pd.concat([table, joint]).rename_axis("hypothesis")


def _read(hypotheses: Sequence[str], names: list[str]) -> tuple[list[str], Array, Array]:
    """The text of each equation A x = b, and A and b. formulaic sees only codes for the names."""
    if not hypotheses or not all(isinstance(each, str) for each in hypotheses):
        raise TypeError("pass one or more hypotheses as text, such as '`a` - `b` = 0'")

    def coded(found: re.Match[str]) -> str:
        name = found[1] or found[2] or found[3]
        if name and name not in names:
            close = get_close_matches(name, names, 4, 0.4) or names
            raise ValueError(f"the fit has no parameter {name!r}; it has {listing(close)}")
        return encode(name) if name else found[0]

    bare = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    token = rf"`([^`]*)`|({bare})(?![\w.\[:])|{_NUMBER}|(\w[^\s,=]*)"
    equations = re.sub(token, coded, ",".join(hypotheses)).split(",")
    texts, rows = [decode(equation).strip() for equation in equations], []
    for text, equation in zip(texts, equations, strict=True):
        plain = re.sub(_NUMBER, lambda number: f"{Decimal(number[0]):f}", equation)
        read = constraints(plain.replace("==", "="), [*map(encode, names)])
        if read is None or len(read[1]) != 1 or not read[0].any():
            raise ValueError(
                f"{text!r} is no linear equation in the parameters; write one like "
                "'`a` - 2 * `b` = 0', with the names of fit.parameters in backticks"
            )
        rows.append(np.append(*read))
    return texts, np.array(rows)[:, :-1], np.array(rows)[:, -1]


def _independent_rows(matrix: Array, targets: Array) -> Array:
    """The hypotheses that do not follow from the others."""
    size = np.linalg.norm(matrix, axis=1, keepdims=True)
    rank = np.linalg.matrix_rank(matrix / size)
    if np.linalg.matrix_rank(np.column_stack([matrix, targets]) / size) > rank:
        raise ValueError("the hypotheses contradict each other; test them one at a time")
    return linalg.qr((matrix / size).T, mode="r", pivoting=True)[1][:rank]
