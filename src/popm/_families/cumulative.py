"""The cumulative link likelihood of one latent score."""

from dataclasses import dataclass

import numpy as np

from .._backend.native import core, threads
from .._predictors.heads import OrderedHead
from .._typing import Array
from . import links
from .base import Curvature, marginal_thresholds


@dataclass(frozen=True)
class CumulativeLoss:
    """The paper's likelihood. Parameters are the first threshold, then gaps before softplus."""

    link: str = "logit"
    mixing = None
    curvature_needs_target = False

    def start(self, mass: Array) -> Array:
        free = marginal_thresholds(self.link, mass)
        gaps = free[1:] - free[:-1]
        narrow = gaps < 1e-6
        if np.count_nonzero(narrow):  # the difference has lost its digits
            by_density = mass[1:-1] / mass.sum() / links.tails(self.link, free[1:])[2]
            gaps = np.where(narrow, by_density, gaps)
        free[1:] = gaps + np.log(-np.expm1(-gaps))
        return free

    def bind(self, target: Array, weights: Array | None, parameters: Array) -> core.RowLoss:
        return core.RowLoss("cumulative", self.link, target, weights, parameters, 0.0)

    def curvature(
        self, target: Array, weights: Array, latent: Array, parameters: Array
    ) -> Curvature:
        # Fisher's, which needs no target: a sample of rows then serves rare classes too.
        cross, inner = core.information(self.link, parameters, latent[0], weights, threads())
        return Curvature(cross[0], cross, inner, inner[:1, :1])

    def head(self, parameters: Array) -> OrderedHead:
        return OrderedHead(self.link, *core.ordered_thresholds(parameters))
