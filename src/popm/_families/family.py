"""A family: the distribution of a row's target, given the row's K - 1 cuts.

Fits, errors, tests, random effects, predictions and checks know a family through this class alone.
A new one needs `shares`, `rows` and `marginal_cuts`. A target is int32 ranks, (n,), or counts or
shares, (n, K). `nuisance` holds the family's own parameters of scatter, such as a precision.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._typing import Array

# The step of a central difference in a cut. Its error is about the square.
_STEP = 1e-5


class RowDerivatives(NamedTuple):
    """Each row's weighted log likelihood, and its derivatives by m cuts and q nuisance parameters.

    A row that the cuts make impossible has the value minus infinity.
    """

    value: Array  # (n,)
    gradient: Array  # (n, m)
    # Second derivatives: bands[d] is (n, m - d), by cuts that are d apart. Later bands are 0.
    bands: tuple[Array, ...] = ()
    by_nuisance: Any = None  # (n, q)
    by_nuisance_and_cut: Any = None  # (q, n, m)
    by_nuisance_twice: Any = None  # (q, q), summed over the rows


class Limit(NamedTuple):
    """The simpler `family` that remains once the nuisance parameter at `place` reaches `value`."""

    name: str
    place: int
    value: float
    family: "Family"


@dataclass(frozen=True)
class Family:
    """The defaults are those of independent votes, with no nuisance parameters."""

    link: str

    name: ClassVar[str] = "multinomial"
    structure: ClassVar[str]
    # What an odds ratio compares, under the logit. It follows "the odds of".
    odds: ClassVar[str]
    nuisance_names: ClassVar[tuple[str, ...]] = ()
    # Whether a row's cuts must rise for its shares to be positive.
    needs_order: ClassVar[bool] = False
    # Whether model-based errors come from the expected information, not the observed.
    uses_expected_information: ClassVar[bool] = False

    def shares(self, cuts: Array) -> Array:
        """The mean share of each class, (n, K)."""
        raise NotImplementedError

    def rows(
        self, cuts: Array, nuisance: Array, target: Array, weights: Array | None, order: int = 2
    ) -> RowDerivatives:
        """With an `order` of 1, the second derivatives may be left out."""
        raise NotImplementedError

    def marginal_cuts(self, mass: Array) -> Array:
        """The cuts whose shares are in proportion to `mass`."""
        raise NotImplementedError

    def cumulative_slopes(self, cuts: Array) -> Array:
        """[i, k, j] is the derivative of row i's share up to class k by its cut j.

        Where each depends on its own cut alone, that diagonal will do, as (n, K - 1).
        """
        steps = _STEP * np.eye(cuts.shape[1])
        changes = [self.shares(cuts + step) - self.shares(cuts - step) for step in steps]
        return np.stack(changes, axis=2)[:, :-1].cumsum(axis=1) / (2 * _STEP)

    def has_linear_pass(self, has_scale: bool) -> bool:
        """Whether the core's one pass over a dense model (`_mle/linear.py`) serves it."""
        return False

    def latent_sd(self, nuisance: Array) -> float:
        """Of normal noise on each row's latent score, over which predictions average `shares`."""
        return 0.0

    def constant(self, target: Array, weights: Array | None) -> float:
        """The part of the log likelihood that depends on the target alone, if `rows` omits it."""
        return 0.0

    def start(self, cuts: Array, target: Array, weights: Array | None) -> Array:
        """A guess at the nuisance parameters, from the cuts that `plain` fits."""
        return np.zeros(len(self.nuisance_names))

    def plain(self) -> "Family":
        """The family without nuisance parameters whose fit starts this one's."""
        return self

    def limits(self) -> tuple[Limit, ...]:
        """The boundaries on which the maximum may lie, and against which `drop1` tests."""
        return ()

    def pinned(self, nuisance: Array) -> Array:
        """Which nuisance parameters lie on a boundary, and so have no Wald error."""
        return np.zeros(len(nuisance), dtype=bool)

    def draw(
        self, shares: Array, nuisance: Array, totals: Array, generator: np.random.Generator
    ) -> Array:
        """A new target, (n, K), for rows with these mean shares and numbers of votes."""
        return generator.multinomial(np.rint(totals).astype(np.int64), shares)

    def inflation(self, nuisance: Array, totals: Array) -> Array | float:
        """Each row's variance, over that of independent votes."""
        return 1.0

    def observations(self, totals: Array) -> Array:
        """How many independent observations each row holds, for the BIC."""
        return totals


def totals_of(target: Array) -> Array:
    """Each row's number of votes, before its weight."""
    return np.ones(len(target)) if target.ndim == 1 else target @ np.ones(target.shape[1])


def weighted_sum(values: Array, weights: Array | None) -> float:
    return float(values.sum() if weights is None else weights @ values)


def class_mass(target: Array, weights: Array | None, classes: int) -> Array:
    if target.ndim == 1:
        return np.bincount(target, weights, minlength=classes).astype(float)
    return target.sum(axis=0) if weights is None else weights @ target


def votes_of(target: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """The row, class and weight of each label, or of each cell of a table that is not empty."""
    if target.ndim == 1:
        sources, labels, votes = np.arange(len(target)), target, np.ones(len(target))
    else:
        sources, labels = np.nonzero(target)
        votes = target[sources, labels]
    return sources, labels, votes if weights is None else votes * weights[sources]
