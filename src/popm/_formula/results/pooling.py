"""`pool`: one result from fits to several imputations of a table."""

from collections.abc import Iterable
from itertools import compress
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import fdtrc, stdtr, stdtrit

from ..._data import check_parameters
from ..._data.parameters import FRACTION
from ..._mle.cuts import dense
from ..._typing import Array
from ..fitted import Fitted
from .comparisons import droppable
from .contrasts import of_parameters, with_interval
from .effects import as_probabilities
from .result import CumulativeLinkFit
from .summary import FitSummary, with_odds
from .tables import Tabulated

# Options of `clm` that leave the model and its errors' meaning as they are.
_INCIDENTAL = ("n_threads", "verbose", "random_state", "n_resamples", "classes", "missing")


def _barnard_rubin(lost: Array, count: int, df: float) -> Array:
    """Barnard and Rubin's (1999) degrees of freedom. Gaps cause the variance's share `lost`."""
    observed = (df + 1) / (df + 3) * df * (1 - lost)
    return (count - 1) * observed / (count - 1 + lost**2 * observed)


def _rubin(values: Array, se: Array, df: float, level: float, comparison: str) -> dict[str, Array]:
    """Rubin's rules, for a row of estimates from each imputation. Ratios are pooled in logs."""
    if comparison != "difference":
        values, se = np.log(values), se / values
    count, estimate = len(values), values.mean(axis=0)
    between = (1 + 1 / count) * values.var(axis=0, ddof=1)
    total = np.sqrt((se**2).mean(axis=0) + between)
    varying = np.where(total > 0, total, np.nan)
    lost = np.nan_to_num(between / varying**2)
    freedom, t = _barnard_rubin(lost, count, df), estimate / varying
    columns = with_interval(estimate, total, stdtrit(freedom, (1 + level) / 2), comparison)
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


class PooledFit(Tabulated):
    """What `pool` returns. Its attributes and methods are named as those of a single fit."""

    __maketables_default_stat_keys__: ClassVar = ["N", "imputations", "pseudo_r2", "concordance"]

    def __init__(self, fits: tuple[CumulativeLinkFit, ...]) -> None:
        self.fits, self._fitted, names = fits, fits[0]._fitted, _shared_names(fits[0])
        self.n_observations = round(np.mean([fit.n_observations for fit in fits]))
        # Those without gaps: the design's, or else as in R's mice the observations less parameters.
        self._df = float(np.mean([fit._fitted.errors.df for fit in fits]))
        if np.isinf(self._df):
            self._df = max(self.n_observations - len(names) - len(self._fitted.nuisance), 1.0)
        table = self._pooled([of_parameters(fit, 0.95).loc[names] for fit in fits], 0.95)
        self.parameters, self.parameter_se = table["estimate"], table["se"]
        location = table.loc[fits[0].coef.index]
        self.coef, self.coef_se = location["estimate"], location["se"]

    def __reduce__(self) -> tuple[Any, ...]:
        return pool, (self.fits,)

    def _pooled(
        self, tables: list[pd.DataFrame], level: float, comparison: str = "difference"
    ) -> pd.DataFrame:
        check_parameters({"level": level}, level=FRACTION)
        if not all(table.index.equals(tables[0].index) for table in tables):
            raise ValueError("the imputations give different rows; impute only values that occur")
        values, se = (np.array([table[name] for table in tables]) for name in ("estimate", "se"))
        return pd.DataFrame(_rubin(values, se, self._df, level, comparison), tables[0].index)

    def summary(self, level: float = 0.95) -> FitSummary:
        """As for one fit, with each estimate's df and fmi, its fraction of missing information."""
        summaries, tables = [fit.summary(level) for fit in self.fits], {}
        for part, first in summaries[0].tables.items():
            table = self._pooled([each.tables[part] for each in summaries], level)
            table = with_odds(table, part) if "odds_ratio" in first else table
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
            if own := [*compress(design.names, np.array(design.labels) == term)]:
                values = np.array([fit.parameters[own] for fit in self.fits])
                matrices = np.array([fit.covariance.loc[own, own] for fit in self.fits])
                statistic, df = _joint_test(values, matrices, self._df)
                rows[term] = len(own), df, statistic, fdtrc(len(own), df, statistic)
        columns = ["df", "denominator_df", "statistic", "p"]
        return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("term")

    def marginal_effects(self, *args: Any, level: float = 0.95, **options: Any) -> pd.DataFrame:
        """Each fit's `marginal_effects`, pooled. Ratios are pooled in logs."""
        tables = [fit.marginal_effects(*args, **options) for fit in self.fits]
        comparison = options.get("comparison", "difference")
        return self._pooled(tables, level, comparison).drop(columns="t")

    def win_probability(self, variable: str, *, level: float = 0.95, **options: Any) -> Any:
        """Each fit's `win_probability`, pooled as log odds."""
        tables = [fit.win_probability(variable, **options) for fit in self.fits]
        tables = [t.assign(estimate=t.win_odds, se=t.se / (1 - t.estimate) ** 2) for t in tables]
        return as_probabilities(self._pooled(tables, level, "ratio").drop(columns="t"))

    def __maketables_stat__(self, key: str) -> Any:
        if key in ("pseudo_r2", "concordance"):
            return float(np.mean([getattr(fit, key) for fit in self.fits]))
        return {"N": self.n_observations, "imputations": len(self.fits)}.get(key)


def _aspects(fit: CumulativeLinkFit) -> dict[str, Any]:
    sample, likelihood = fit._fitted.sample, fit._fitted.likelihood
    options = {name: value for name, value in sample.options.items() if name not in _INCIDENTAL}
    return {
        "responses": sample.response.columns,
        "classes": "continuous" if sample.response.continuous else fit.classes,
        "parameters": [*_shared_names(fit), *likelihood.nuisance_names],
        "reference levels": {k: v.tolist() for k, v in fit._fitted.design.levels.items()},
        "numbers of rows": len(sample.index),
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
