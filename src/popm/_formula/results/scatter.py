"""What a result says of the Dirichlet's precision and of latent noise."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._data import DataWarning, warn
from ..._families.dirichlet import Dirichlet
from ..._families.latent_noise import LatentNoise
from ..._families.links import link_width
from ..._mle.noise.likelihood import NoisyLikelihood
from ..._mle.noise.scatter import estimate_scatter
from ..._mle.profile import profile_interval
from ..._typing import Array
from ..fitted import Fitted
from ..sample.response import is_spread
from .predictions import PredictedRows

# A profile goes as far as these, where nearly every row has all its votes in one class.
_LEAST_PRECISION, _MOST_SD = 1e-8, 25.0
# With two sources of scatter, the likelihood is too skewed for Wald's interval beyond this reach.
_NEAR = 0.3
_CONFOUNDED = (
    "these rows can hardly tell latent noise from the Dirichlet's scatter, so only the two "
    "together are well estimated; see confint(). More classes or more votes would tell them apart"
)


class Sources(NamedTuple):
    """`table` has the estimate and the error of the latent sd, of the precision, or of both."""

    fitted: Fitted
    table: pd.DataFrame
    title: str
    notes: list[str]

    def block(self) -> tuple[str, pd.DataFrame]:
        return "Scatter" if "latent sd" in self.table.index else "Precision", self.table

    def intervals(self, method: str, level: float) -> pd.DataFrame:
        """Wald's is on logs, so cannot reach a boundary. Near one, the profile serves."""
        fitted, family, rows = self.fitted, _dirichlet_of(self.fitted), []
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


def sources_of(fitted: Fitted) -> Sources:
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
    return Sources(fitted, pd.DataFrame(rows, ["estimate", "se"]).T, " with ".join(titles), notes)


def scatter_of(rows: PredictedRows) -> tuple[float, float] | None:
    """Sigma and s for `posterior_shares`, with their errors allowed for. None for labels."""
    fitted, model, kind = rows.fitted, rows.model, rows.fitted.sample.response.kind
    likelihood, family = fitted.likelihood, _dirichlet_of(fitted)
    if not is_spread(target := likelihood.target) or (kind == "shares" and not family):
        return None
    slopes = (model.size - model.basis.shape[1] + 1) / model.rows
    found = estimate_scatter(rows.shares(), target, kind == "counts", likelihood.weights, slopes)
    if not has_own_noise(fitted):
        return found.widened()
    unit = link_width(likelihood.link)
    precision = family.precision(fitted.nuisance) if family else math.inf
    sd, precision = found._replace(sd=fitted.nuisance[0] / unit, precision=precision).widened()
    return unit * sd, precision


def has_own_noise(fitted: Fitted) -> bool:
    """Whether the fit's cuts and noise give the shares of all classes."""
    has_all = len(fitted.model.basis) + 1 == len(fitted.sample.response.classes)
    return has_all and isinstance(fitted.likelihood, NoisyLikelihood)
