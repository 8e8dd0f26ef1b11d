"""Losses as the objective sees them. A loss knows latent scores and targets, never features.

Besides the latent scores, each loss has a few unpenalised `parameters`: thresholds or offsets.
"""

from typing import NamedTuple, Protocol

from .._backend.native import core
from .._predictors.heads import Head
from .._typing import Array
from . import links


class Curvature(NamedTuple):
    """Weighted second derivatives on some rows, positive semi-definite by construction.

    With one score, `cross` and `inner` are exact blocks for the parameters. With several, row i's
    block is taken as ``rows[i]`` times one shared matrix, whose sum over rows is `coupling`.
    """

    rows: Array  # (n,)
    cross: Array  # (parameters or 1, n)
    inner: Array
    coupling: Array  # (scores, scores)


class Loss(Protocol):
    @property
    def mixing(self) -> Array | None:
        """Latent scores are ``mixing @`` functions that are all penalised alike. None for one."""

    @property
    def curvature_needs_target(self) -> bool: ...

    def start(self, mass: Array) -> Array:
        """The best parameters for latent scores of 0, from each class's total weight."""

    def bind(self, target: Array, weights: Array | None, parameters: Array) -> core.RowLoss: ...

    def curvature(
        self, target: Array, weights: Array, latent: Array, parameters: Array
    ) -> Curvature: ...

    def head(self, parameters: Array) -> Head: ...


def function_count(loss: Loss) -> int:
    return 1 if loss.mixing is None else loss.mixing.shape[1]


def marginal_thresholds(link: str, mass: Array) -> Array:
    shares = mass / mass.sum()
    return links.quantile(link, shares.cumsum()[:-1], shares[::-1].cumsum()[-2::-1])


def shared_curvature(rows: Array, coupling: Array) -> Curvature:
    return Curvature(rows, rows[None], rows.sum().reshape(1, 1), coupling)
