"""Normal noise on each row's latent score, around which another family scatters (equation 13)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend.memory import require_memory
from .._backend.native import core, threads
from .._data.tables import for_core
from .._typing import Array
from .dirichlet import Dirichlet
from .family import Family, Limit
from .structures import Cumulative

# Far below this log s, the core's s * p underflows. Only a wild trial step goes there.
_LEAST_LOG_PRECISION = -40.0


@dataclass(frozen=True)
class LatentNoise(Cumulative):
    """`inner` is a Dirichlet, or else independent votes. Its nuisance follows the noise's sigma.

    The likelihood is even in sigma, so the solver needs no bound at 0.
    """

    inner: Cumulative

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def nuisance_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return "latent sd", *self.inner.nuisance_names

    @property
    def dirichlet(self) -> Dirichlet:
        """`inner`, or the Dirichlet of which it is the limit."""
        return self.inner if isinstance(self.inner, Dirichlet) else Dirichlet(self.link, True, 0.0)

    def latent_sd(self, nuisance: Array) -> float:
        return abs(float(nuisance[0]))

    def integral(self, cuts: Array, nuisance: Array, target: Array, units: Any = 1.0) -> Any:
        """The core's rows. A scale divides the noise as it does the cuts: `units` is 1 over it."""
        inner, log_precision = self.dirichlet, math.inf
        if len(nuisance) > 1:
            log_precision = np.clip(nuisance[1], _LEAST_LOG_PRECISION, inner.infinite)
        rows = for_core(cuts), np.full(len(cuts), nuisance[0]) * units, for_core(target)
        return core.NoisyRows(self.link, *rows, log_precision, inner.counts, inner.zero_below)

    def derivatives(
        self,
        cuts: Array,
        nuisance: Array,
        target: Array,
        weights: Array | None,
        order: int,
        units: Any = 1.0,
    ) -> tuple[Array, Array, Array]:
        """Each row's log likelihood, its gradient and its Hessian, by the cuts and the nuisance.

        They stand in for `rows`, which holds too little for a scale that also divides the noise.
        """
        count = cuts.shape[1]
        if order > 1:
            need = 8.0 * len(cuts) * (count + 2) ** 2
            require_memory(need, f"latent noise with {count + 1} classes", "merge some classes")
        rows = self.integral(cuts, nuisance, target, units)
        value, gradient, hessian = rows.likelihood(order > 1, threads())
        if len(nuisance) > 1 and not _LEAST_LOG_PRECISION <= nuisance[1] <= self.dirichlet.infinite:
            value[:] = -math.inf
        if np.ndim(units):
            gradient[:, count] *= units
            for line in (hessian[:, count], hessian[:, :, count]):
                line *= units[: len(line), None]
        if weights is not None:  # a row of weight 0 counts for nothing, even if it is impossible
            value = np.where(weights > 0, value, 0.0) * weights
            gradient *= weights[:, None]
            hessian *= weights[: len(hessian), None, None]
        size = count + len(nuisance)
        return value, gradient[:, :size], hessian[:, :size, :size]

    def constant(self, target: Array, weights: Array | None) -> float:
        return self.inner.constant(target, weights)

    def plain(self) -> Family:
        return Cumulative(self.link)

    def limits(self) -> tuple[Limit, ...]:
        inner = (
            Limit(limit.name, limit.place + 1, limit.value, LatentNoise(self.link, limit.family))  # type: ignore[arg-type]
            for limit in self.inner.limits()
        )
        return Limit("latent sd", 0, 0.0, self.inner), *inner

    def pinned(self, nuisance: Array) -> Array:
        return np.append(nuisance[0] == 0, self.inner.pinned(nuisance[1:]))

    def draw(
        self, shares: Array, nuisance: Array, totals: Array, generator: np.random.Generator
    ) -> Array:
        return self.inner.draw(shares, nuisance[1:], totals, generator)

    def inflation(self, nuisance: Array, totals: Array) -> Array | float:
        return self.inner.inflation(nuisance[1:], totals)

    def observations(self, totals: Array) -> Array:
        return np.ones(len(totals))
