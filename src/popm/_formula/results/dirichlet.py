"""`family="dirichlet"`: reading the response for it, and reporting its precision."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._data import DataWarning, warn
from ..._families.dirichlet import Dirichlet
from ..._mle.likelihood import Likelihood
from ..._mle.profile import profile_interval
from ..._typing import Array, Table
from ..fitted import Fitted
from ..sample.response import Response
from .extension import Extension

# Above this limit for zeros, the shares look like fractions of a few votes, not rounded amounts.
_COARSE = 0.02
# The profile takes s down to this, where nearly every row has all its votes in one class.
_LEAST_PRECISION = 1e-8
# A share found as 1 minus the others can miss 0 by an amount in this range. Real shares that small
# come with others that are nearly as small, so with some under `_CLEAR`.
_RESIDUES, _CLEAR = (1e-18, 1e-15), 1e-6


def _without_residues(shares: Array) -> Array:
    """The density would take a rounding error of 1e-16 at its word, and find far too small an s."""
    small = shares[(shares > 0) & (shares < _CLEAR)]
    are_residues = small.size and small.min() > _RESIDUES[0] and small.max() < _RESIDUES[1]
    return np.where(shares < _CLEAR, 0.0, shares) if are_residues else shares


def dirichlet_likelihood(link: str, response: Response, weights: Array | None) -> Likelihood:
    counts = response.kind == "counts"
    target = _without_residues(response.target) if response.kind == "shares" else response.target
    if target.ndim == 1 or not ((target > 0).sum(axis=1) > 1).any():
        raise ValueError(
            "family='dirichlet' needs rows of counts or shares that spread over the classes, but "
            "each row here is in one class, which says nothing of the precision; use "
            "family='multinomial'"
        )
    # Shares that were rounded to a unit read 0 below half of it.
    zero_below = max(float(target[target > 0].min()) / 2, math.ulp(0.0))
    if not counts and zero_below > _COARSE and not target.all():
        warn(
            f"the response has shares of 0, but none between 0 and {2 * zero_below:.3g}, so the "
            "Dirichlet fits it only roughly. If they are fractions of votes, pass the counts; "
            "otherwise use family='multinomial', whose robust errors allow zeros",
            DataWarning,
        )
    return Likelihood(Dirichlet(link, counts, zero_below), target, weights)


@dataclass(frozen=True)
class DirichletExtension(Extension):
    precision: float
    precision_se: float
    title: str = ""
    notes: tuple[str, ...] = ()

    def blocks(self, fit: Any) -> list[tuple[str, Table]]:
        table = pd.DataFrame({"estimate": self.precision, "se": self.precision_se}, ["precision"])
        return [("Precision", table)]

    def intervals(self, fit: Any, method: str, level: float) -> Table:
        """Wald's is symmetric in log s, so cannot reach infinity. Near it, the profile's serves."""
        fitted, family = fit._fitted, fit._fitted.likelihood.family
        reach = fitted.quantile(level) * self.precision_se / self.precision
        # A reach of 1 is where Wald's interval for 1 / s would take in 0.
        unbounded = math.isinf(self.precision) or (family.counts and reach > 1)
        if math.isinf(self.precision) and not family.counts:
            bounds: Any = math.inf, math.inf
        elif unbounded or method == "profile":
            limits = math.log(_LEAST_PRECISION), family.infinite
            found = profile_interval(fitted, fitted.model.size, level, limits)
            bounds = [family.precision([bound]) for bound in found]
        else:
            with np.errstate(over="ignore"):
                bounds = self.precision * np.exp([-reach, reach])
        return pd.DataFrame([bounds], ["precision"], ["lower", "upper"])


def _notes(family: Dirichlet, target: Array, precision: float) -> tuple[str, ...]:
    notes = []
    if family.counts:
        if math.isinf(precision):
            notes.append("the rows scatter no more than independent votes do, so s is infinite")
        notes.append(
            "the log likelihood includes the multinomial coefficients, which family='multinomial' "
            "leaves out, so compare the two families by popm.anova, not by their aic"
        )
    elif math.isinf(precision):
        notes.append(
            "the shares lie on the model, so s is infinite. The errors and the log likelihood are "
            f"those of s = {math.exp(family.infinite):.0e}"
        )
    if not family.counts and (zeros := int((target == 0).sum())):
        notes.append(
            f"shares of 0 ({zeros:,} of them) are taken as censored: somewhere below "
            f"{family.zero_below:.3g}, half the smallest positive share"
        )
    return tuple(notes)


def dirichlet_extension(fitted: Fitted) -> DirichletExtension:
    family, place = fitted.likelihood.family, fitted.model.size
    variance, target = fitted.errors.matrix[place, place], fitted.likelihood.target
    assert isinstance(family, Dirichlet)
    precision = family.precision(fitted.family_nuisance)
    se = math.nan if math.isinf(precision) else precision * variance**0.5
    title = "Dirichlet-multinomial counts" if family.counts else "Dirichlet shares"
    return DirichletExtension(precision, float(se), title, _notes(family, target, precision))
