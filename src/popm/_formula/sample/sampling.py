"""All that a fit depends on: its terms, its rows, and how those were sampled."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._data.messages import show
from ..._mle.covariance import Request
from ..._mle.units import Units
from ..._typing import Array
from ..language.design import Formulas
from ..language.text import Written, columns_in
from .frame import Arrays, Formats
from .response import Response


class Roles(NamedTuple):
    """The columns that describe the sample."""

    weights: str | None
    survey_weights: str | None
    strata: str | None
    clusters: tuple[str, ...]

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Roles":
        clusters = options["clusters"]
        grouped = (clusters,) if isinstance(clusters, str) else tuple(clusters or ())
        return cls(options["weights"], options["survey_weights"], options["strata"], grouped)

    @property
    def columns(self) -> list[str]:
        return [name for name in (*self[:3], *self.clusters) if name is not None]

    @property
    def is_survey(self) -> bool:
        return self.survey_weights is not None or self.strata is not None


@dataclass(frozen=True, eq=False)
class Sample:
    """What was read of a call of `clm`. A pickle stores each field.

    `columns` has the rows that are fitted, and `index` their labels. `population` has the columns
    of the `roles` for all rows, of which `used` marks the fitted ones.
    """

    wording: str
    options: dict[str, Any]
    formulas: Formulas
    random: list[Written]
    response: Response
    columns: Arrays
    index: pd.Index
    population: Arrays
    used: Array
    dropped: pd.Index
    formats: Formats = field(default_factory=dict)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.columns, copy=False)

    @cached_property
    def roles(self) -> Roles:
        return Roles.of(self.options)

    @cached_property
    def groups(self) -> list[str]:
        """The columns that name the levels of random terms."""
        return list(dict.fromkeys(name for term in self.random for name in term.group))

    @cached_property
    def slopes(self) -> list[str]:
        """The columns that random slopes read."""
        return columns_in(each for term in self.random for each in term.effects)

    @cached_property
    def copies(self) -> Array:
        """How often each row was seen."""
        name = self.roles.weights
        return np.ones(len(self.index)) if name is None else self.columns[name].astype(float)

    @cached_property
    def repeats(self) -> bool:
        return bool((self.copies % 1 == 0).all())

    @cached_property
    def weights(self) -> Array | None:
        """The unit of survey weights is arbitrary, so they add up to the size of the sample."""
        if self.roles.survey_weights is None:
            return None if self.roles.weights is None else self.copies
        weights = self.copies * self.columns[self.roles.survey_weights]
        return weights * (self.copies.sum() / weights.sum())

    @property
    def sizes(self) -> Array:
        """How much each row counts: its weight times its votes."""
        return self.response.totals * (1.0 if self.weights is None else self.weights)

    @property
    def counts_in_full(self) -> bool:
        """Whether the weights, if any, count observations."""
        return self.repeats and not self.roles.is_survey

    @property
    def has_bare_shares(self) -> bool:
        """Whether the rows are shares whose scatter the family does not describe."""
        return self.response.kind == "shares" and self.options["family"] == "multinomial"

    @property
    def has_scatter(self) -> bool:
        return self.options["family"] == "dirichlet" or self.options["latent_noise"]

    @cached_property
    def request(self) -> Request:
        options, is_plain = self.options, self.counts_in_full and not self.roles.clusters
        is_modelled = is_plain and (self.has_scatter or self.response.one_vote_a_row)
        wanted = options["covariance"], options["n_resamples"], options["random_state"]
        are_votes, prefers_model = self.response.kind != "shares", is_modelled or bool(self.random)
        return Request(*wanted, self._groupings(), is_plain, are_votes, prefers_model)

    def _groupings(self) -> tuple[Units, ...]:
        """The independent units. Two-way clusters have three sets: each way, then their cells."""
        roles, rows = self.roles, np.arange(len(self.index))
        weights = np.ones(len(rows)) if self.weights is None else self.weights
        if roles.is_survey:
            return (self._survey(weights),)
        if roles.clusters:
            ways = dict.fromkeys([*((name,) for name in roles.clusters), roles.clusters])
            codes = {":".join(way): group_codes(self.frame, [*way]) for way in ways}
            return tuple(
                Units(each, np.ones(each.max() + 1), weights, f"clusters of {name}")
                for name, each in codes.items()
            )
        if self.repeats and roles.weights is not None:
            return (Units(rows, self.copies, weights / self.copies, "repeats of rows"),)
        return (Units(rows, np.ones(len(rows)), weights, "rows"),)

    def _survey(self, weights: Array) -> Units:
        """Rows that are not fitted still belong to the design, as those outside a domain do."""
        clusters, layer = self.roles.clusters, [*filter(None, [self.roles.strata])]
        whole = pd.DataFrame(self.population)
        placed = whole[[*layer, *clusters]].notna().all(axis=1).to_numpy()
        frame, used = whole[placed], self.used[placed]
        # Surveys often number their clusters from 1 in every stratum.
        codes = group_codes(frame, [*layer, *clusters]) if clusters else np.arange(len(frame))
        strata, copies = np.zeros(codes.max() + 1, dtype=int), np.ones(codes.max() + 1)
        strata[codes] = group_codes(frame, layer)
        if self.repeats and not clusters:
            copies[used], weights = self.copies, weights / self.copies
        # A stratum that the domain does not reach adds nothing to the variance.
        reached = np.isin(strata, strata[codes[used]])
        lonely = ((np.bincount(strata, copies)[strata] < 2) & reached)[codes]
        if layer and lonely.any():
            raise ValueError(
                f"the stratum {show(frame[layer[0]].iloc[lonely.argmax()])} of {layer[0]!r} has "
                "only one unit, so its variance is unknown; merge it with a similar stratum"
            )
        noun = f"clusters of {clusters[0]}" if clusters else "rows"
        strata = np.unique(strata[reached], return_inverse=True)[1]
        return Units((reached.cumsum() - 1)[codes[used]], copies[reached], weights, noun, strata)


def group_codes(frame: pd.DataFrame, names: list[str]) -> Array:
    if not names:
        return np.zeros(len(frame), dtype=int)
    return frame.groupby(names, observed=True).ngroup().to_numpy()
