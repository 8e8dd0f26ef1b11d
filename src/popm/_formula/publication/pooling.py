"""`pool`: one result from fits to several imputations of a table."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc, stdtr, stdtrit

from ..._data import check_parameters
from ..._data.parameters import FRACTION
from ..._mle.cuts import dense
from ..._typing import Array
from ..fitted import Fitted
from ..results.comparisons import droppable
from ..results.contrasts import contrast_columns
from ..results.result import CumulativeLinkFit
from ..results.summary import FitSummary
from .tables import Tabulated

# Options of `clm` that leave the model and its errors' meaning as they are.
_INCIDENTAL = ("n_threads", "verbose", "random_state", "n_resamples", "classes", "missing")


def _barnard_rubin(lost: Array, count: int, df: float) -> Array:
    """Barnard and Rubin's (1999) degrees of freedom. Gaps cause the variance's share `lost`."""
    observed = (df + 1) / (df + 3) * df * (1 - lost)
    return (count - 1) * observed / (count - 1 + lost**2 * observed)


def _rubin(values: Array, se: Array, df: float, level: float) -> dict[str, Array]:
    """Rubin's rules, for a row of estimates from each imputation."""
    count, estimate = len(values), values.mean(axis=0)
    between = (1 + 1 / count) * values.var(axis=0, ddof=1)
    total = np.sqrt((se**2).mean(axis=0) + between)
    varying = np.where(total > 0, total, np.nan)
    lost = np.nan_to_num(between / varying**2)
    freedom, t = _barnard_rubin(lost, count, df), estimate / varying
    columns = contrast_columns(estimate, total, stdtrit(freedom, (1 + level) / 2), "difference")
    fmi = lost + (1 - lost) * 2 / (freedom + 3)
    return columns | {"t": t, "df": freedom, "p": 2 * stdtr(freedom, -abs(t)), "fmi": fmi}


def _joint_test(values: Array, covariances: Array, df: float) -> tuple[float, float]:
    """Li, Raghunathan and Rubin's D1, and Reiter's (2007) degrees of freedom where they exist."""
    (count, size), mean, within = values.shape, values.mean(axis=0), covariances.mean(axis=0)
    scale = np.sqrt(within.diagonal())
    inverse = np.linalg.inv(within / scale / scale[:, None]) / scale / scale[:, None]
    rise = (1 + 1 / count) * np.sum(inverse * np.cov(values.T)) / size
    statistic, t = mean @ inverse @ mean / (1 + rise) / size, size * (count - 1)
    a, observed = rise * t / max(t - 2, 1), (df + 1) / (df + 3) * df
    first, second = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if t <= 4 or second <= 0:
        return statistic, float(_barnard_rubin(rise / (1 + rise), t + 1, df))
    terms = first / (1 + a) ** 2 + (8 * first / second + 4) / (1 + a)
    terms += 4 / first + 16 * first / second**2 + 8 / second
    return statistic, 4 + second / (1 + a**2 * terms / (t - 4))


def _shared_names(fit: CumulativeLinkFit) -> list[str]:
    """The thresholds of a continuous response lie between its values, so differ by imputation."""
    design = fit._fitted.design
    return design.names[len(design.basis_names) if fit._fitted.sample.response.continuous else 0 :]


@dataclass(frozen=True, repr=False, eq=False)
class PooledFit(Tabulated):
    """What `pool` returns. Its attributes and methods are named as those of a single fit."""

    fits: tuple[CumulativeLinkFit, ...]

    @cached_property
    def _estimates(self) -> pd.DataFrame:
        tables = (fit.parameters.to_frame().assign(se=fit.parameter_se) for fit in self.fits)
        return self._pooled([table.loc[_shared_names(self.fits[0])] for table in tables], 0.95)

    parameters = property(lambda self: self._estimates["estimate"])
    parameter_se = property(lambda self: self._estimates["se"])
    coef = property(lambda self: self.parameters[self.fits[0].coef.index])
    coef_se = property(lambda self: self.parameter_se[self.fits[0].coef.index])

    @property
    def _fitted(self) -> Fitted:
        return self.fits[0]._fitted

    @cached_property
    def _df(self) -> float:
        """Without gaps: the design's, or else as in R's mice the observations less parameters."""
        df = float(np.mean([fit._fitted.errors.df for fit in self.fits]))
        parameters = len(_shared_names(self.fits[0])) + len(self._fitted.nuisance)
        return df if df < np.inf else max(self.n_observations - parameters, 1.0)

    @property
    def n_observations(self) -> int:
        return round(np.mean([fit.n_observations for fit in self.fits]))

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()

    def _pooled(self, tables: list[pd.DataFrame], level: float, logs: bool = False) -> pd.DataFrame:
        check_parameters({"level": level}, level=FRACTION)
        if not all(table.index.equals(tables[0].index) for table in tables):
            raise ValueError("the imputations give different rows; impute only values that occur")
        values, se = (np.array([table[name] for table in tables]) for name in ("estimate", "se"))
        if logs:
            values, se = np.log(values), se / values
        table = pd.DataFrame(_rubin(values, se, self._df, level), tables[0].index)
        if logs:
            table[["estimate", "lower", "upper"]] = np.exp(table[["estimate", "lower", "upper"]])
            table["se"] *= table["estimate"]
        return table

    def summary(self, level: float = 0.95) -> FitSummary:
        """As for one fit, with each estimate's df and fmi, its fraction of missing information."""
        summaries, tables = [fit.summary(level) for fit in self.fits], {}
        for part, first in summaries[0].tables.items():
            table = self._pooled([each.tables[part] for each in summaries], level)
            if "odds_ratio" in first:
                ends = ["upper", "lower"] if part == "nominal" else ["lower", "upper"]
                logs = table[["estimate", *ends]] * (-1 if part == "nominal" else 1)
                table[["odds_ratio", "or_lower", "or_upper"]] = np.exp(logs.to_numpy())
            unasked = [name for name in ("lower", "upper", "p") if name not in first]
            tables[part] = table.drop(columns=unasked + ["t"] * ("p" in unasked))
        rule = f"Rubin's rules over {len(self.fits)} imputations. Intervals: {100 * level:g}%"
        heading = *summaries[0].heading[:3], f"Errors in each: {self._fitted.errors.wording}", rule
        return FitSummary(heading, tables, (), summaries[0]._unprinted)

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Intervals on each estimate's own degrees of freedom, in the columns lower and upper."""
        return self.summary(level).to_frame()[["lower", "upper"]].dropna().rename_axis(None)

    def drop1(self) -> pd.DataFrame:
        """A pooled Wald test of each term that no interaction contains: mice's `D1`.

        Returns
        -------
        DataFrame
            A row a term: df, denominator_df, the F statistic and p.
        """
        design, rows = self._fitted.design, {}
        for term in droppable(design.formulas):
            if own := [
                n for n, label in zip(design.names, design.labels, strict=True) if label == term
            ]:
                values = np.array([fit.parameters[own] for fit in self.fits])
                matrices = np.array([fit.covariance.loc[own, own] for fit in self.fits])
                statistic, df = _joint_test(values, matrices, self._df)
                rows[term] = len(own), df, statistic, fdtrc(len(own), df, statistic)
        columns = ["df", "denominator_df", "statistic", "p"]
        return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("term")

    def marginal_effects(self, *args: Any, level: float = 0.95, **options: Any) -> pd.DataFrame:
        """Each fit's `marginal_effects`, pooled. Ratios are pooled in logs."""
        tables = [fit.marginal_effects(*args, **options) for fit in self.fits]
        logs = options.get("comparison", "difference") != "difference"
        return self._pooled(tables, level, logs).drop(columns="t")

    def win_probability(self, variable: str, *, level: float = 0.95, **options: Any) -> Any:
        """Each fit's `win_probability`, pooled as log odds."""
        tables = [fit.win_probability(variable, **options) for fit in self.fits]
        tables = [t.assign(estimate=t.win_odds, se=t.se / (1 - t.estimate) ** 2) for t in tables]
        table = self._pooled(tables, level, logs=True).drop(columns="t")
        ends = ["estimate", "lower", "upper"]
        table[["win_odds", "odds_lower", "odds_upper"]] = table[ends].to_numpy()
        table[ends] /= 1 + table[ends]
        return table.assign(se=table["se"] * (1 - table["estimate"]) ** 2)

    def __maketables_stat__(self, key: str) -> Any:
        if key in ("pseudo_r2", "concordance"):
            return float(np.mean([getattr(fit, key) for fit in self.fits]))
        return {"N": self.n_observations, "imputations": len(self.fits)}.get(key)

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "imputations", "pseudo_r2", "concordance"]


def _aspects(fit: CumulativeLinkFit) -> dict[str, Any]:
    options = {name: value for name, value in fit._call.options.items() if name not in _INCIDENTAL}
    return {
        "responses": fit._fitted.sample.response.columns,
        "classes": "continuous" if fit._fitted.sample.response.continuous else fit.classes,
        "parameters": [*_shared_names(fit), *fit._likelihood.nuisance_names],
        "reference levels": {k: v.tolist() for k, v in fit._fitted.design.levels.items()},
        "numbers of rows": len(fit._frame),
    } | {f"{name}=": value for name, value in options.items()}


def pool(fits: Iterable[CumulativeLinkFit]) -> PooledFit:
    """Combine fits of one model to several imputations of a table, by Rubin's rules.

    Parameters
    ----------
    fits : list of results of `clm`
        Two or more. Impute with another library, and let it see the response.

    Returns
    -------
    PooledFit
        It has `coef`, `coef_se`, `parameters`, `parameter_se`, `summary()`, `confint()`, `drop1()`,
        `marginal_effects()` and `win_probability()`, on Barnard and Rubin's degrees of freedom.

    Examples
    --------
    >>> import popm
    >>> wine = popm.datasets.load_wine(as_frame=True).frame
    >>> tables = [wine.assign(rating=[guess, *wine.rating[1:]]) for guess in (1, 2, 3)]
    >>> popm.pool([popm.clm("rating ~ temp", table) for table in tables]).coef.round(1).to_dict()
    {'temp[T.warm]': 2.3}
    """
    fits = tuple(fits) if isinstance(fits, Iterable) else ()
    if len(fits) < 2 or not all(isinstance(fit, CumulativeLinkFit) for fit in fits):
        raise TypeError("pool takes a list of two or more results of clm, one for each imputation")
    first = _aspects(fits[0])
    for place, fit in enumerate(fits):
        for aspect, value in _aspects(fit).items():
            if str(value) != str(first[aspect]):
                raise ValueError(
                    f"fits 0 and {place} are different models: their {aspect} are "
                    f"{str(first[aspect])[:200]} and {str(value)[:200]}. Make the same call of clm "
                    "on each imputed table"
                )
        if not fit.converged:
            raise ValueError(f"fit {place} cannot be pooled, since {fit.convergence.problems[0]}")
        _require_same_coding(fits[0]._fitted, fit._fitted, place)
    return PooledFit(fits)


def _require_same_coding(first: Fitted, other: Fitted, place: int) -> None:
    """A spline's knots or a column's mean, learned from imputed values, change the estimand."""
    frame = other.sample.frame
    for one, own in zip(first.design.parts.values(), other.design.parts.values(), strict=True):
        if own.names:
            differs = dense(abs(one.terms.matrix(frame) - own.terms.matrix(frame)).max(axis=0))
            if (differs := np.ravel(differs) > 1e-8 * own.sizes).any():
                raise ValueError(
                    f"the term {own.terms.labels[differs.argmax()]} is learned from imputed "
                    f"values, so it means something else in fits 0 and {place}; give it fixed "
                    "numbers, as in I(x - 50) or bs(x, knots=[50], lower_bound=0, upper_bound=100)"
                )
