"""`family="dirichlet"`: reading the response for it, and reporting its precision."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._data import DataWarning, warn
from ..._mle.dirichlet import Dirichlet
from ..._typing import Array, Table
from ..fits.fitting import Fitted
from ..fits.profile import profile_bounds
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


def dirichlet_likelihood(link: str, response: Response, weights: Array | None) -> Dirichlet:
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
    return Dirichlet(link, target, weights, counts, zero_below)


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
        fitted = fit._fitted
        reach = fitted.quantile(level) * self.precision_se / self.precision
        # A reach of 1 is where Wald's interval for 1 / s would take in 0.
        unbounded = math.isinf(self.precision) or (fitted.likelihood.counts and reach > 1)
        if math.isinf(self.precision) and not fitted.likelihood.counts:
            bounds: Any = math.inf, math.inf
        elif unbounded or method == "profile":
            bounds = _profile(fitted, level)
        else:
            with np.errstate(over="ignore"):
                bounds = self.precision * np.exp([-reach, reach])
        return pd.DataFrame([bounds], ["precision"], ["lower", "upper"])


def _profile(fitted: Fitted, level: float) -> list[float]:
    """Errors that are not from the model rescale the deviance."""
    likelihood, point = fitted.likelihood, fitted.point
    assert isinstance(likelihood, Dirichlet)
    held = np.arange(len(point)) == len(point) - 1
    variance, inflation = fitted.uncertainty.bread[-1, -1], 1.0
    if variance > 0:
        widening = fitted.quantile(level) / ndtri((1 + level) / 2)
        inflation = fitted.errors.matrix[-1, -1] / variance * widening**2
    if not inflation > 0:
        return [math.nan, math.nan]

    def deviance(log_precision: float) -> float:
        found = likelihood.maximise(fitted.model, np.append(point[:-1], log_precision), held)
        return 2 * (found.loss - fitted.optimum.loss) / inflation

    # The first step is one standard error, but near the boundary that can be any size.
    step = math.sqrt(variance) if 0 < variance < 1 else 1.0
    limits = math.log(_LEAST_PRECISION), likelihood.infinite
    bounds = profile_bounds(deviance, point[-1], step, level, limits)
    return [likelihood.precision(np.array([bound])) for bound in bounds]


def _notes(likelihood: Dirichlet, precision: float) -> tuple[str, ...]:
    notes = []
    if likelihood.counts:
        if math.isinf(precision):
            notes.append("the rows scatter no more than independent votes do, so s is infinite")
        notes.append(
            "the log likelihood includes the multinomial coefficients, which family='multinomial' "
            "leaves out, so compare the two families by popm.anova, not by their aic"
        )
    elif math.isinf(precision):
        notes.append(
            "the shares lie on the model, so s is infinite. The errors and the log likelihood are "
            f"those of s = {math.exp(likelihood.infinite):.0e}"
        )
    if not likelihood.counts and (zeros := int((likelihood.target == 0).sum())):
        notes.append(
            f"shares of 0 ({zeros:,} of them) are taken as censored: somewhere below "
            f"{likelihood.zero_below:.3g}, half the smallest positive share"
        )
    return tuple(notes)


def dirichlet_extension(fitted: Fitted) -> DirichletExtension:
    likelihood = fitted.likelihood
    assert isinstance(likelihood, Dirichlet)
    precision = likelihood.precision(fitted.own)
    se = math.nan if math.isinf(precision) else precision * fitted.errors.matrix[-1, -1] ** 0.5
    title = "Dirichlet-multinomial counts" if likelihood.counts else "Dirichlet shares"
    return DirichletExtension(precision, float(se), title, _notes(likelihood, precision))
