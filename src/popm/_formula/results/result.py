"""What `clm` returns, and what can be asked of it."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._data.parameters import random_generator
from ..._mle.profile import profile_interval
from ..._typing import Table
from ..publication import statistics
from ..publication.tables import Tabulated, as_text
from . import checks, comparisons
from .averages import Averages
from .contrasts import hypothesis_table
from .new_data import Question, predict_frame
from .predictions import KINDS, PredictedRows, rows_of
from .summary import FitSummary, summarise


class CumulativeLinkFit(Averages, Tabulated):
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

    def _rows(self, random: str) -> PredictedRows:
        return rows_of(self._fitted, self._extension, None, random)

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
