"""Firth's penalty: half the log determinant of the expected information, Jeffreys's prior.

It falls without bound wherever shares tend to 0 or 1, so estimates stay finite under separation.
"""

from dataclasses import dataclass, field

import numpy as np

from .._families.family import class_mass
from .._typing import Array
from .cuts import CutModel, Predictors
from .information import DenseInformation
from .likelihood import Likelihood
from .solver import Optimum

# The step of a central difference in a cut, or in a narrow class this share of its width.
_STEP = 1e-4
# Slopes shrink by about the share of all votes that the prior takes from cumulative classes. This
# share is allowed, and so are the votes of a scale of seven classes.
_MOST_TAKEN, _ALWAYS_TAKEN = 0.1, 2.5


@dataclass(frozen=True, eq=False)
class Firth(Likelihood):
    """For a model without scale effects, whose cuts are linear in its parameters.

    The information is that of the parameters of `widest`, by default the model's own. A test holds
    a smaller model to the larger one's penalty, as Heinze and Schemper do.
    """

    widest: CutModel | None = field(default=None, kw_only=True)

    def plain(self) -> Likelihood:
        return Likelihood(self.family, self.target, self.weights)

    def _expected_bands(self, cuts: Array) -> list[Array]:
        """The information in each row's cuts: the observed one, for a target at its mean."""
        shares = self.family.shares(cuts)
        return [-band for band in self.family.rows(cuts, np.zeros(0), shares, self.votes).bands]

    def _expected(self, model: CutModel, at: Predictors) -> DenseInformation:
        cuts = at.cuts()
        at = at._replace(thresholds=model.thresholds(np.zeros(model.size)))
        return DenseInformation(model.hessian(at, cuts, tuple(self._expected_bands(cuts))))

    def hessian(self, model: CutModel, point: Array) -> Array:
        """The expected information, which gives the errors, as in R's brglm2."""
        return self._expected(model, model.predictors(point)).matrix

    def penalty(self, model: CutModel, point: Array) -> float:
        return -self._expected(self.widest or model, model.predictors(point)).log_determinant() / 2

    def evaluate(self, model: CutModel, point: Array) -> tuple[float, Array]:
        loss, gradient = super().evaluate(model, point)
        widest, at = self.widest or model, model.predictors(point)
        information = self._expected(widest, at)
        if not np.isfinite(loss := loss - information.log_determinant() / 2):
            return np.inf, np.zeros(len(point))
        # The log determinant changes by the trace of the inverse times the information's change.
        cuts = at.cuts()
        slopes = np.stack([widest.scores(at, axis + 0 * cuts) for axis in np.eye(cuts.shape[1])], 1)
        covariances = slopes @ information.inverse() @ slopes.transpose(0, 2, 1)  # of a row's cuts
        by_cut, step = np.zeros_like(cuts), np.full((len(cuts), 1), _STEP)
        if self.family.needs_order:
            step *= np.diff(cuts).min(axis=1, keepdims=True, initial=1.0)
        for cut, axis in enumerate(np.eye(cuts.shape[1])):
            up, down = (self._expected_bands(cuts + side * step * axis) for side in (1, -1))
            for apart, change in enumerate(map(np.subtract, up, down)):
                trace = (covariances.diagonal(apart, 1, 2) * change).sum(axis=1)
                by_cut[:, cut] += 2 * trace if apart else trace
        return loss, gradient - model.pull_back(at.chain(by_cut / (2 * step))) / 2

    def newton(self, model: CutModel) -> None:
        return None

    def fit(self, model: CutModel, verbose: bool = False) -> Optimum:
        # Between two cuts, the prior takes half a vote from the class.
        mass = class_mass(self.target, self.weights, len(model.basis) + 1)
        inner = mass[1:-1] if self.family.needs_order and model.has_free_thresholds else mass[:0]
        if (inner <= 0.5).any() or len(inner) / 2 > max(_MOST_TAKEN * mass.sum(), _ALWAYS_TAKEN):
            raise ValueError(
                "penalty='firth' takes half a vote from each middle class of a cumulative model, "
                "and these have too few; merge classes, or use structure='sequential' or 'adjacent'"
            )
        return self.maximise(model, self.marginal(model), None, verbose)
