"""What `clm` returns, and what can be asked of it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._backend import native
from ..._data import check_parameters
from ..._data.parameters import FLAG, FRACTION, NONE, integer, one_of, random_generator
from ..._mle.profile import profile_interval
from ..._typing import Table
from ..publication import statistics
from ..publication.tables import Tabulated, as_text
from . import checks, comparisons, effects, means
from .contrasts import hypothesis_table
from .estimates import Estimates
from .new_data import Question, predict_frame
from .predictions import KINDS, PredictedRows, rows_of
from .summary import FitSummary, summarise

_RANDOM = ("known", "typical", "average")


class CumulativeLinkFit(Estimates, Tabulated):
    """A fitted cumulative link model. It prints as its summary, and pickles with its data.

    With random effects, `random` on a method says which groups it speaks of: "known" uses each
    group's fitted effect and treats an unseen level as a new group, "typical" sets the effects to
    0, and "average" averages over new groups. The result's ``attrs["random"]`` records it.

    Attributes
    ----------
    coef, coef_se : Series
        The location effects. A positive one moves shares to higher classes.
    scale, scale_se, nominal, nominal_se, thresholds, threshold_se : Series
    parameters, parameter_se : Series
        All of those in R's order, with structured thresholds as their own parameters.
    covariance : DataFrame
        Of `parameters`.
    log_likelihood, aic, bic : float
    n_observations : int
    pseudo_r2, concordance : float
        McFadden's, and the share of pairs in different classes that the fit puts in their order.
    dispersion : float
        Pearson's statistic over its degrees of freedom. Well above 1, votes scatter more than
        the model allows.
    converged : bool
    convergence : Convergence
        Names the terms with separation, and counts the rows whose thresholds cross.
    aliased : dict
        The columns that were dropped from the location, the scale or the nominal effects.
    dropped : Index
        The rows that were dropped for gaps.
    random_sd, random_correlation, random_effects, conditional_variances : dict
        With random effects, by grouping term.
    icc : Series
        With random effects, each grouping term's share of the latent variance.
    precision, precision_se : float
        With the Dirichlet family.
    latent_sd, latent_sd_se : float
        With latent noise.
    formula, link, classes

    Examples
    --------
    >>> import popm
    >>> fit = popm.clm("rating ~ temp + contact", popm.datasets.load_wine(as_frame=True).frame)
    >>> fit.predict({"temp": "warm", "contact": "no"}).round(2).to_numpy()
    array([[0.02, 0.2 , 0.5 , 0.2 , 0.08]])
    """

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()

    def _working(self, kinds: Sequence[str] = KINDS, **given: Any) -> AbstractContextManager[None]:
        """Checks a method's arguments, and gives the context for its work."""
        check_parameters(
            given,
            kind=one_of(*kinds),
            level=FRACTION,
            q=NONE | FRACTION,
            interval=NONE | FLAG | FRACTION,
            method=one_of("wald", "profile"),
            random=one_of(*_RANDOM),
            weights=one_of("equal", "proportional"),
            n=NONE | integer(1),
        )
        return native.fitting(self._threads)

    def _rows(self, random: str) -> PredictedRows:
        return rows_of(self._fitted, self._extension, None, random)

    def _marked(self, result: Table, random: str) -> Table:
        if self._extension.has_random_effects:
            result.attrs["random"] = random
            if isinstance(result, pd.DataFrame) and result.columns.names[0] is None:
                result.columns = result.columns.set_names(
                    f"{random} groups", level=0 if result.columns.nlevels > 1 else None
                )
        return result

    @cached_property
    def dispersion(self) -> float:
        with self._working():
            return checks.dispersion(self._rows("known"))

    @property
    def n_observations(self) -> int:
        return statistics.observations(self._fitted)

    @cached_property
    def pseudo_r2(self) -> float:
        with self._working():
            return statistics.pseudo_r2(self._rows("average"))

    @cached_property
    def concordance(self) -> float:
        with self._working():
            return statistics.concordance(self._rows("average"))

    def __maketables_stat__(self, key: str) -> Any:
        if key == "null_p":
            p = self.null_test()["p"].iloc[0]
            return as_text("< 0.001") if p < 0.001 else p
        names = {"N": "n_observations", "ll": "log_likelihood"}
        is_known = key in (*names, "aic", "bic", "pseudo_r2", "concordance")
        return getattr(self, names.get(key, key)) if is_known else None

    def summary(self, level: float = 0.95) -> FitSummary:
        """The estimates with errors, intervals and tests, and how the rows were counted.

        Returns
        -------
        Summary
            It prints as text, shows in a notebook, and has ``to_frame()`` and ``to_html()``.
        """
        with self._working(level=level):
            return summarise(self, level)

    def confint(self, method: str = "wald", level: float = 0.95) -> pd.DataFrame:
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
        fitted, values = self._fitted, self.parameters
        first = self._model.slices.location.start
        with self._working(method=method, level=level):
            if method == "wald":
                quantile = fitted.quantile(level, fitted.parameter_slopes())
                reach = quantile * self.parameter_se.to_numpy()
                table = pd.DataFrame({"lower": values - reach, "upper": values + reach})
                table = pd.concat([table.iloc[first:], table.iloc[:first]])
            else:
                bounds = [
                    profile_interval(*fitted.exposing(at), level)
                    for at in range(first, len(values))
                ]
                table = pd.DataFrame(bounds, values.index[first:], ["lower", "upper"], dtype=float)
            more = self._extension.intervals(self, method, level)
        return table if more is None else pd.concat([table, more])

    def test(self, *hypotheses: str, level: float = 0.95) -> pd.DataFrame:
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
        with self._working(level=level):
            return hypothesis_table(self._fitted, hypotheses, level)

    def drop1(self) -> pd.DataFrame:
        """Test each term that no interaction contains, by fitting the model without it.

        The test is the likelihood ratio if the errors are model-based, and otherwise Rao and
        Scott's F, which allows for clusters, weights and extra spread.

        Returns
        -------
        DataFrame
            A row a term: df, the log_likelihood and aic without it, statistic and p.
        """
        with self._working():
            return comparisons.drop_terms(self._fitted)

    def null_test(self) -> pd.DataFrame:
        """Test all terms together, against the thresholds and any random effects. See `drop1`."""
        with self._working():
            return statistics.null_test(self._fitted)

    def nominal_test(self) -> pd.DataFrame:
        """Test for each term whether one effect serves all thresholds. See `drop1`."""
        with self._working():
            return comparisons.add_terms(self._fitted, "nominal")

    def scale_test(self) -> pd.DataFrame:
        """Test for each term whether it changes the latent spread. See `drop1`."""
        with self._working():
            return comparisons.add_terms(self._fitted, "scale")

    def predict(
        self,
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
            asked = Question(kind, level, random, q, above)
            result = predict_frame(self._fitted, self._extension, self._call, new, asked)
        return self._marked(result, random)

    def marginal_effects(
        self,
        variables: str | Sequence[str] | None = None,
        kind: str = "shares",
        *,
        by: str | Sequence[str] = (),
        comparison: str = "difference",
        level: float = 0.95,
        random: str = "average",
    ) -> pd.DataFrame:
        """The effect of each variable, through all its terms, averaged over the fitted rows.

        A factor, or a column of two values, has a change from its first level to each other.
        A number has a slope, or across a step the change for one unit, marked "+1".

        Parameters
        ----------
        variables : str or list, optional
            Columns of the data. By default all that the model reads.
        kind : {"shares", "cumulative", "exceedance", "latent", "expected"}, default="shares"
        by : str or list, optional
            Columns within whose levels the rows are averaged.
        comparison : {"difference", "ratio", "odds_ratio"}, default="difference"
            Of the two averages. A number then has the ratio for one unit.
        level : float, default=0.95
        random : {"known", "typical", "average"}, default="average"

        Returns
        -------
        DataFrame
            With the columns estimate, se, lower, upper and p, by term and class.
        """
        fitted = self._fitted
        others = [name for name in self._frame if name not in fitted.sample.response.columns]
        by = effects.variables_of(fitted, by, others)
        with self._working(kind=kind, level=level, random=random):
            averages = effects.Standardised(fitted, self._extension, random, by)
            table = effects.marginal_effects(averages, variables, kind, comparison, level)
        return self._marked(table, random)

    def win_probability(
        self, variable: str, *, level: float = 0.95, random: str = "average"
    ) -> pd.DataFrame:
        """The chance that a row at each level is in a higher class than one at the first level.

        Ties count half. It is Mann and Whitney's probability, adjusted for the other terms by
        averaging each level's shares over all the fitted rows.

        Parameters
        ----------
        variable : str
            A factor, or a column of two values.
        level : float, default=0.95
        random : {"known", "typical", "average"}, default="average"

        Returns
        -------
        DataFrame
            A row a level: estimate, se, lower, upper, p against one half, and win_odds between
            odds_lower and odds_upper.

        Examples
        --------
        >>> import popm
        >>> fit = popm.clm("rating ~ temp + contact", popm.datasets.load_wine(as_frame=True).frame)
        >>> fit.win_probability("temp")["estimate"].round(2).to_dict()
        {'warm': 0.8}
        """
        with self._working(level=level, random=random):
            averages = effects.Standardised(self._fitted, self._extension, random)
            return self._marked(effects.win_probability(averages, variable, level), random)

    def marginal_means(
        self,
        variables: str | Sequence[str],
        kind: str = "latent",
        *,
        by: str | Sequence[str] = (),
        at: Mapping[str, Any] | None = None,
        weights: str = "equal",
        level: float = 0.95,
        random: str = "average",
    ) -> means.MarginalMeans:
        """Means at each level, averaged over the other factors, with numbers at their means.

        A column of two values counts as a factor.

        Parameters
        ----------
        variables : str or list
            The columns whose levels ``pairs()`` compares.
        kind : {"latent", "shares", "cumulative", "exceedance", "expected"}, default="latent"
            Here the latent score is measured from the mean threshold, as in R's emmeans.
        by : str or list, optional
            Columns within whose levels the comparisons are made.
        at : dict, optional
            Values to use for some columns, such as ``{"dose": [1, 2, 4]}``.
        weights : {"equal", "proportional"}, default="equal"
            Whether the other factors' combinations count alike, or as often as in the data.
        level : float, default=0.95
        random : {"typical", "average"}, default="average"

        Returns
        -------
        DataFrame
            With the columns estimate, se, lower and upper, and a method ``pairs()``.
        """
        if random == "known":
            raise ValueError("marginal means belong to no group; use random='typical' or 'average'")
        fitted, at = self._fitted, at or {}
        others = *filter(None, [fitted.design.offset]), *self._extension.columns
        names, by, _ = (effects.variables_of(fitted, each, others) for each in (variables, by, at))
        if not names or len({*names, *by}) < len(names) + len(by):
            raise ValueError("name at least one column in variables, and each column only once")
        with self._working(kind=kind, weights=weights, level=level, random=random):
            table = means.marginal_means(
                fitted, self._extension, names, by, at, kind, weights, level, random
            )
        return self._marked(table, random)

    def residuals(
        self, kind: str = "surrogate", *, random_state: Any = 0, random: str = "known"
    ) -> Table:
        """Residuals of the fitted rows.

        Parameters
        ----------
        kind : {"surrogate", "pearson"}, default="surrogate"
            A surrogate residual is one random draw a row. If the model is right they follow the
            link's distribution, centred, whatever the columns. Pearson's have a column a class.
        random_state : int or generator, default=0
        random : {"known", "typical", "average"}, default="known"

        Returns
        -------
        Series or DataFrame
        """
        fitted, kinds = self._fitted, ("surrogate", "pearson")
        with self._working(kinds, kind=kind, random_state=random_state, random=random):
            if kind == "surrogate":
                values = checks.surrogate_residuals(
                    self._rows(random), random_generator(random_state)
                )
                return self._marked(pd.Series(values, fitted.sample.index, name=kind), random)
            values = checks.pearson_residuals(self._rows(random), fitted.inflation())
        table = pd.DataFrame(
            fitted.sample.response.widen(values), fitted.sample.index, self.classes
        )
        return self._marked(table, random)

    def simulate(
        self, n: int | None = None, *, random_state: Any = None, random: str = "average"
    ) -> Table:
        """Draw a new response for the fitted rows: a label a row, or counts with the same totals.

        Parameters
        ----------
        n : int, optional
            The number of draws, which then are the (outer) columns 0 to n - 1.
        random_state : int or generator, optional
        random : {"known", "typical", "average"}, default="average"
            "average" draws new effects for the groups.

        Returns
        -------
        Series or DataFrame
        """
        fitted, response = self._fitted, self._fitted.sample.response
        if (
            response.kind == "shares" and self._likelihood.family.name == "multinomial"
        ) or not np.allclose(response.totals % 1, 0):
            raise ValueError(
                "rows of shares have no number of votes to draw; fit counts, or family='dirichlet'"
            )
        with self._working(n=n, random_state=random_state, random=random):
            generator, rows, draws = random_generator(random_state), self._rows("typical"), []
            for _ in range(n or 1):
                shift = self._extension.draw_latent(fitted.nuisance, generator, random)
                drawn = rows.draw(shift, generator)
                draws.append(response.labelled(drawn, fitted.sample.index))
        return self._marked(
            draws[0] if n is None else pd.concat(draws, axis=1, keys=range(n)), random
        )
