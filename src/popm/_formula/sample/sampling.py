"""How the rows were sampled: their weights, and the units that are independent."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._data.messages import show
from ..._data.target import check_total_weight
from ..._mle.units import Units, look_like_a_surveys
from ..._typing import Array
from ..language.design import numbers


class Roles(NamedTuple):
    """The columns that describe the sample."""

    weights: str | None
    survey_weights: str | None
    strata: str | None
    clusters: tuple[str, ...]

    @property
    def columns(self) -> list[str]:
        return [name for name in (*self[:3], *self.clusters) if name is not None]

    @property
    def is_survey(self) -> bool:
        return self.survey_weights is not None or self.strata is not None


@dataclass(frozen=True, eq=False)
class Sampling:
    """Two-way clusters have three groupings: each way, and then their cells."""

    roles: Roles
    weights: Array | None
    groupings: tuple[Units, ...]
    # Whether the weights, if any, are whole repeats.
    repeats: bool

    @property
    def is_plain(self) -> bool:
        """Whether each repeat of a row is an independent unit."""
        return self.repeats and not self.roles.clusters and not self.roles.is_survey


def read_weights(frame: pd.DataFrame, roles: Roles) -> Array | None:
    """The product of repeats and survey weights, for rows without gaps."""
    product = None
    for role in ("weights", "survey_weights"):
        if (name := getattr(roles, role)) is not None:
            values = numbers(frame, name, role)
            if (values < 0).any():
                row = show(frame.index[(values < 0).argmax()])
                raise ValueError(f"{role}={name!r} is negative in row {row}; 0 ignores a row")
            product = values if product is None else product * values
    if product is not None:
        check_total_weight(product.sum())
    return product


def check_repeats(frame: pd.DataFrame, response: list[str], target: Array, roles: Roles) -> None:
    """Refuse whole weights that would count as repeats, but look like a survey's."""
    if roles.weights is None or roles.clusters or roles.is_survey:
        return
    weights = numbers(frame, roles.weights, "weights")
    others = [name for name in frame if name not in (*response, roles.weights)]

    def patterns() -> Array:
        return _codes(frame, others) if others else np.zeros(len(frame), dtype=int)

    labels = target if target.ndim == 1 else None
    if (weights == np.rint(weights)).all() and look_like_a_surveys(weights, labels, patterns):
        raise ValueError(
            f"weights={roles.weights!r} holds large whole numbers. As repeats they make "
            f"{weights.sum():,.0f} independent rows, and far too small errors if they are a "
            f"survey's weights. Pass survey_weights={roles.weights!r} instead, or add "
            "covariance='model' if each row was seen that often"
        )


def read_sampling(whole: pd.DataFrame, used: Array, roles: Roles) -> Sampling:
    """For the `used` rows. The others still belong to a survey's design, as a domain's do."""
    frame = whole if used.all() else whole[used]
    weights = read_weights(frame, roles)
    copies = np.ones(len(frame))
    if roles.weights is not None:
        copies = numbers(frame, roles.weights, "weights")
    repeats = bool((copies == np.rint(copies)).all())
    if roles.survey_weights is not None and weights is not None:
        # Their unit is arbitrary, so they are made to add up to the size of the sample.
        weights = weights * (copies.sum() / weights.sum())
    total = np.ones(len(frame)) if weights is None else weights
    if roles.is_survey:
        groupings = [_survey(whole, used, roles, total, copies if repeats else None)]
    elif roles.clusters:
        ways = [[name] for name in roles.clusters] + [list(roles.clusters)] * len(
            roles.clusters[1:]
        )
        groupings = [_clusters(_codes(frame, way), total, way) for way in ways]
    elif repeats and roles.weights is not None:
        groupings = [Units(np.arange(len(frame)), copies, total / copies, "repeats of rows")]
    else:
        groupings = [Units(np.arange(len(frame)), np.ones(len(frame)), total, "rows")]
    return Sampling(roles, weights, tuple(groupings), repeats)


def _codes(frame: pd.DataFrame, names: list[str]) -> Array:
    return frame.groupby(names, observed=True).ngroup().to_numpy()


def _clusters(codes: Array, weights: Array, names: list[str]) -> Units:
    return Units(codes, np.ones(codes.max() + 1), weights, f"clusters of {':'.join(names)}")


def _survey(
    whole: pd.DataFrame, used: Array, roles: Roles, weights: Array, repeats: Array | None
) -> Units:
    if len(roles.clusters) > 1:
        raise ValueError("a survey takes one column of clusters: its primary sampling units")
    layer = [] if roles.strata is None else [roles.strata]
    placed = whole[[*layer, *roles.clusters]].notna().all(axis=1).to_numpy()
    frame, used = whole[placed], used[placed]
    # Surveys often number their clusters from 1 in every stratum.
    codes = _codes(frame, [*layer, *roles.clusters]) if roles.clusters else np.arange(len(frame))
    strata, copies = np.zeros(codes.max() + 1, dtype=int), np.ones(codes.max() + 1)
    if layer:
        strata[codes] = _codes(frame, layer)
    if repeats is not None and not roles.clusters:
        copies[used], weights = repeats, weights / repeats
    # A stratum that the domain does not reach adds nothing to the variance.
    reached = np.isin(strata, strata[codes[used]])
    lonely = ((np.bincount(strata, copies)[strata] < 2) & reached)[codes]
    if layer and lonely.any():
        raise ValueError(
            f"the stratum {show(frame[layer[0]].iloc[lonely.argmax()])} of {layer[0]!r} has only "
            "one unit, so its variance is unknown; merge it with a similar stratum"
        )
    noun = f"clusters of {roles.clusters[0]}" if roles.clusters else "rows"
    strata = np.unique(strata[reached], return_inverse=True)[1]
    return Units((reached.cumsum() - 1)[codes[used]], copies[reached], weights, noun, strata)
