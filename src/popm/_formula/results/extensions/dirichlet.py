"""The Dirichlet family and latent noise: reading the response for them, and reporting them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...._data import DataWarning, warn
from ...._families.dirichlet import Dirichlet
from ...._families.latent_noise import LatentNoise
from ...._families.structures import Cumulative
from ...._mle.likelihood import Likelihood
from ...._mle.noise.likelihood import NoisyLikelihood, ScatterLikelihood
from ...._mle.noise.scatter import estimate_scatter, link_width
from ...._mle.profile import profile_interval
from ...._typing import Array, Table
from ...fitted import Fitted
from ...sample.response import Response
from ..predictions import rows_of
from .base import Extension

# With zeros and no share under this, they are fractions of a few votes, not rounded amounts.
_COARSE = 0.04
# A profile goes as far as these, where nearly every row has all its votes in one class.
_LEAST_PRECISION, _MOST_SD = 1e-8, 25.0
# With two sources of scatter, the likelihood is too skewed for Wald's interval beyond this reach.
_NEAR = 0.3
_CONFOUNDED = (
    "these rows can hardly tell latent noise from the Dirichlet's scatter, so only the two "
    "together are well estimated; see confint(). More classes or more votes would tell them apart"
)
# A share found as 1 minus the others can miss 0 by an amount in this range. Real shares that small
# come with others that are nearly as small, so with some under `_CLEAR`.
_RESIDUES, _CLEAR = (1e-18, 1e-15), 1e-6


def _without_residues(shares: Array) -> Array:
    """The density would take a rounding error of 1e-16 at its word, and find far too small an s."""
    small = shares[(shares > 0) & (shares < _CLEAR)]
    are_residues = small.size and small.min() > _RESIDUES[0] and small.max() < _RESIDUES[1]
    return np.where(shares < _CLEAR, 0.0, shares) if are_residues else shares


def _is_spread(target: Array) -> bool:
    return target.ndim == 2 and bool(((target > 0).sum(axis=1) > 1).any())


def dirichlet_likelihood(link: str, response: Response, weights: Array | None) -> Likelihood:
    target = _without_residues(response.target) if response.kind == "shares" else response.target
    if not _is_spread(target):
        raise ValueError(
            "family='dirichlet' needs rows of counts or shares that spread over the classes, but "
            "each row here is in one class, which says nothing of the precision; use "
            "family='multinomial'"
        )
    return ScatterLikelihood(Dirichlet.of(link, target, response.kind == "counts"), target, weights)


def check_scatter(response: Response, is_dirichlet: bool, has_noise: bool) -> None:
    """Refuses a response whose scatter would be misjudged."""
    if has_noise and not is_dirichlet and (response.kind != "counts" or response.one_vote_a_row):
        raise ValueError(
            "latent_noise needs several votes a row, or shares with family='dirichlet'; with one "
            "label a row, the noise is part of the link"
        )
    if is_dirichlet and response.kind == "shares":
        target = _without_residues(response.target)
        if not target.all() and _COARSE < (least := target[target > 0].min()) < 1:
            raise ValueError(
                f"the response has shares of 0, but none between 0 and {least:.3g}, which no "
                "Dirichlet gives. If they are fractions of votes, pass the counts; otherwise use "
                "family='multinomial', whose robust errors allow zeros"
            )


def with_noise(likelihood: Likelihood) -> Likelihood:
    inner = likelihood.family
    assert isinstance(inner, Cumulative)
    return NoisyLikelihood(LatentNoise(inner.link, inner), likelihood.target, likelihood.weights)


@dataclass(frozen=True)
class ScatterExtension(Extension):
    """`table` has the estimate and the error of the latent sd, of the precision, or of both."""

    table: pd.DataFrame
    title: str = ""
    notes: tuple[str, ...] = ()

    def __getattr__(self, name: str) -> float:
        row = name.removesuffix("_se").replace("_", " ")
        if name == "table" or row not in self.table.index:
            raise AttributeError(name)
        return float(self.table.loc[row, "se" if name.endswith("_se") else "estimate"])

    def blocks(self, fit: Any) -> list[tuple[str, Table]]:
        return [("Scatter" if "latent sd" in self.table.index else "Precision", self.table)]

    def intervals(self, fit: Any, method: str, level: float) -> Table:
        """Wald's is on logs, so cannot reach a boundary. Near one, the profile serves."""
        fitted, family, rows = fit._fitted, _dirichlet_of(fit._fitted), []
        for place, (name, estimate, se) in enumerate(self.table.itertuples(), fitted.model.size):
            # A reach of 1 is where Wald's interval for sigma or for 1 / s would take in 0.
            reach = fitted.quantile(level) * se / estimate if se > 0 else math.inf
            if name == "precision" and math.isinf(estimate) and not family.counts:
                bounds: Any = math.inf, math.inf
            elif method == "wald" and reach < (_NEAR if len(self.table) > 1 else 1):
                bounds = estimate * np.exp([-reach, reach])
            elif name == "precision":
                limits = math.log(_LEAST_PRECISION), family.infinite
                found = profile_interval(fitted, place, level, limits)
                bounds = [family.precision([bound]) for bound in found]
            else:
                low, high = profile_interval(fitted, place, level, (0.0, _MOST_SD))
                bounds = low, math.inf if high == _MOST_SD else high
            rows.append(bounds)
        return pd.DataFrame(rows, self.table.index, ["lower", "upper"])


def _dirichlet_of(fitted: Fitted) -> Any:
    family = fitted.likelihood.family
    inner = family.inner if isinstance(family, LatentNoise) else family
    return inner if isinstance(inner, Dirichlet) else None


def _notes(family: Dirichlet, target: Array, precision: float, has_noise: bool) -> list[str]:
    notes, apart = [], "but for the latent noise, " if has_noise else ""
    if family.counts:
        if math.isinf(precision):
            notes.append(
                f"{apart}the rows scatter no more than independent votes do, so s is infinite"
            )
        notes.append(
            "the log likelihood includes the multinomial coefficients, which family='multinomial' "
            "leaves out, so compare the two families by popm.anova, not by their aic"
        )
    elif math.isinf(precision):
        notes.append(
            f"{apart}the shares lie on the model, so s is infinite. The errors and the log "
            f"likelihood are those of s = {math.exp(family.infinite):.0e}"
        )
    if not family.counts and (zeros := int((target == 0).sum())):
        notes.append(
            f"shares of 0 ({zeros:,} of them) are taken as censored: somewhere below "
            f"{family.zero_below:.3g}, half the smallest positive share"
        )
    return notes


def scatter_extension(fitted: Fitted) -> ScatterExtension:
    likelihood, nuisance, family = fitted.likelihood, fitted.family_nuisance, _dirichlet_of(fitted)
    pinned = likelihood.family.pinned(nuisance)
    variances = fitted.errors.matrix.diagonal()[fitted.model.size :][: len(nuisance)]
    se = np.where(pinned, np.nan, np.sqrt(abs(variances)))
    rows, titles, notes = {}, [], []
    if has_noise := isinstance(likelihood, NoisyLikelihood):
        rows["latent sd"] = nuisance[0], se[0]
        titles.append("latent noise")
        if family and not pinned.all() and likelihood.is_confounded(fitted.model, fitted.point):
            notes.append(_CONFOUNDED)
            warn(_CONFOUNDED, DataWarning)
        elif pinned[0]:
            notes.append("the rows show no latent noise, so its sd is 0")
    if family:
        precision = family.precision(nuisance)
        rows["precision"] = precision, precision * se[-1]
        titles.insert(0, "Dirichlet-multinomial counts" if family.counts else "Dirichlet shares")
        notes += _notes(family, likelihood.target, precision, has_noise)
    table = pd.DataFrame(rows, ["estimate", "se"]).T
    return ScatterExtension(table, " with ".join(titles), tuple(notes))


def scatter_of(fitted: Fitted, extension: Extension) -> tuple[float, float] | None:
    """Sigma and s for `posterior_shares`, with their errors allowed for. None for labels."""
    likelihood, model, kind = fitted.likelihood, fitted.model, fitted.sample.response.kind
    target = likelihood.target
    if not _is_spread(target) or (kind == "shares" and not _dirichlet_of(fitted)):
        return None
    means = rows_of(fitted, extension, None, "known").shares()
    slopes = (model.size - model.basis.shape[1] + 1) / model.rows
    found = estimate_scatter(means, target, kind == "counts", likelihood.weights, slopes)
    if not has_own_noise(fitted):
        return found.widened()
    unit, precision = link_width(likelihood.link), getattr(extension, "precision", math.inf)
    sd, precision = found._replace(sd=fitted.nuisance[0] / unit, precision=precision).widened()
    return unit * sd, precision


def has_own_noise(fitted: Fitted) -> bool:
    """Whether the fit's cuts and noise give the shares of all classes."""
    has_all = len(fitted.model.basis) + 1 == len(fitted.sample.response.classes)
    return has_all and isinstance(fitted.likelihood, NoisyLikelihood)
