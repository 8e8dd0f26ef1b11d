"""Held-out loss of the paper's model along a path of penalties.

One factorisation of the kernel serves every alpha and every fold, and each fit
starts from its neighbour's along the path.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from .._backend.linalg import times_rows
from .._backend.native import core, threads
from .._data.rows import Dataset
from .._data.target import as_shares
from .._families.cumulative import CumulativeLoss
from .._penalised.designs.kernel.landmarks import PoolDesign
from .._penalised.objective import Control, Objective, Solution
from .._solvers.hessian import Hessian
from .._typing import Array
from .scoring import RowLoss

# Training and test weights of the tuning rows.
SplitWeights = tuple[Array, Array]

# Held-out scores settle long before predictions reach the usual tolerance.
_CONTROL = Control(tol=3e-4, max_iter=100, on_average=True)
# Folds whose last Hessian is kept for the next fit: 100 MB at most.
_KEPT_HESSIANS = 20
_NO_HESSIAN = Hessian(*[np.zeros((0, 0))] * 4)
# A fit is short of landmarks once its degrees of freedom reach this share of their number.
_CROWDED = 1 / 3


def left_out_latent(
    design: PoolDesign, loss: CumulativeLoss, solution: Solution, hessian: Hessian, alpha: float
) -> Array:
    """Each row's latent score had it been left out, by one Newton step from the full fit."""
    block, parameters = design.pool, solution.parameters
    latent = times_rows(solution.coef, design.features)
    bound = loss.bind(block.target, block.weights, parameters)
    slopes = core.loss_of_latent(bound, latent, threads())[1][0]
    curvatures = loss.curvature(block.target, block.full_weights(), latent, parameters).rows
    # The thresholds' common shift is an unpenalised intercept; centring takes it out.
    total = hessian.inner[0, 0] + 1e-300
    mean = hessian.cross[0] / total
    factor = hessian.gram - total * np.outer(mean, mean)
    factor.ravel()[:: design.size + 1] += alpha + 1e-13 * hessian.gram.trace()  # for rounding
    if not core.cholesky(factor, threads()):
        raise ValueError("the fit met numbers too large to work with; rescale X")
    whitened = np.subtract(design.features.T, mean[:, None], order="C")
    core.solve_lower(factor, whitened, threads())
    variances = np.einsum("ji,ji->i", whitened, whitened) + 1 / total
    return latent + slopes * variances / np.maximum(1 - curvatures * variances, 1e-9)


class Path:
    """Fits at one gamma. With no splits it scores by approximate leave-one-out."""

    def __init__(
        self,
        design: PoolDesign,
        loss: CumulativeLoss,
        data: Dataset,
        splits: list[SplitWeights] | None,
        row_loss: RowLoss,
    ) -> None:
        self._row_loss = row_loss
        self._design, self._loss, self._splits = design, loss, splits
        self._truth = as_shares(design.pool.target, len(data.mass))
        designs = [design] if splits is None else [design.reweighted(w) for w, _ in splits]
        self._folds = [(part, data.part(part.pool)) for part in designs]
        self._known: dict[float, list[Solution]] = {}
        self._hessians: dict[int, Hessian] = {}

    def score(self, alpha: float) -> Array:
        """The mean and spread of the held-out loss, then each split's own."""
        nearest = min(self._known, key=lambda other: abs(np.log(other / alpha)), default=None)
        starts = [None] * len(self._folds) if nearest is None else self._known[nearest]
        self._known[alpha] = [self._fit(fold, alpha, start) for fold, start in enumerate(starts)]
        return self._score(self._known[alpha], alpha)

    def lacks_landmarks(self, alpha: float) -> bool:
        """Whether the fit uses so many degrees of freedom that more landmarks could change it."""
        if alpha not in self._known:
            self.score(alpha)
        design, fit = self._folds[0][0], self._known[alpha][0]
        values = linalg.eigvalsh(design.hessian(fit.coef, self._loss, fit.parameters).gram).clip(0)
        return bool((values / (values + alpha)).sum() > _CROWDED * design.size)

    def _fit(self, fold: int, alpha: float, start: Solution | None) -> Solution:
        design, data = self._folds[fold]
        objective = Objective(design, self._loss, alpha, data)
        solution = objective.solve(_CONTROL, start, self._hessians.get(fold))
        if fold < _KEPT_HESSIANS:
            self._hessians[fold] = solution.hessian
        return replace(solution, hessian=_NO_HESSIAN)  # one for each alpha and fold is too many

    def _errors(self, solution: Solution, latent: Array) -> Array:
        return self._row_loss(self._truth, self._loss.head(solution.parameters)(latent))

    def _score(self, solutions: list[Solution], alpha: float) -> Array:
        if self._splits is None:
            fit = solutions[0]
            hessian = self._hessians[0] = self._design.hessian(fit.coef, self._loss, fit.parameters)
            latent = left_out_latent(self._design, self._loss, fit, hessian, alpha)
            errors, weights = self._errors(fit, latent), self._design.pool.weights
            mean = np.average(errors, weights=weights)
            return np.array([mean, np.sqrt(np.average((errors - mean) ** 2, weights=weights))])
        each = [
            np.average(self._errors(fit, times_rows(fit.coef, self._design.features)), weights=test)
            for fit, (_, test) in zip(solutions, self._splits, strict=True)
        ]
        return np.array([np.mean(each), np.std(each), *each])
