"""The cumulative link likelihood of one latent score."""

import math
from dataclasses import dataclass
from itertools import pairwise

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
        # There are few thresholds, so a loop is quicker than numpy's calls.
        thresholds = marginal_thresholds(self.link, mass).tolist()
        free = thresholds[:1]
        for k, (low, high) in enumerate(pairwise(thresholds), 1):
            if (gap := high - low) < 1e-6:  # the difference has lost its digits
                gap = mass[k] / mass.sum() / links.tails(self.link, high)[2]
            free.append(gap + math.log(-math.expm1(-gap)))
        return np.array(free)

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
