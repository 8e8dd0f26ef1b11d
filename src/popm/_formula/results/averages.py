"""The methods of a result that average over rows or levels."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import pandas as pd

from ..._backend import native
from ..._data import check_parameters
from ..._data.parameters import FLAG, FRACTION, NONE, integer, one_of
from ..._typing import Table
from . import effects, means
from .estimates import Estimates
from .predictions import KINDS

_RANDOM = ("known", "typical", "average")


class Averages(Estimates):
    """The effects and means of `CumulativeLinkFit`."""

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

    def _marked(self, result: Table, random: str) -> Table:
        if self._extension.has_random_effects:
            result.attrs["random"] = random
            if isinstance(result, pd.DataFrame) and result.columns.names[0] is None:
                result.columns = result.columns.set_names(
                    f"{random} groups", level=0 if result.columns.nlevels > 1 else None
                )
        return result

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
