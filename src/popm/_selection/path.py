"""Held-out loss along a path of penalties, on folds or by leave-one-out; and grids of paths."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy import linalg
from scipy.stats import rankdata

from .._backend.linalg import times_rows
from .._backend.native import core, threads
from .._data.rows import Block, Dataset
from .._data.target import as_shares
from .._families.cumulative import CumulativeLoss
from .._penalised.designs.base import Design
from .._penalised.designs.kernel.landmarks import PoolDesign
from .._penalised.objective import Control, Objective, Solution
from .._solvers.hessian import Hessian
from .._typing import Array
from .scoring import DIGITS, RowLoss
from .splits import Split

# Folds whose last Hessian is kept for the next fit: 100 MB at most.
_KEPT_HESSIANS = 20
_NO_HESSIAN = Hessian(*[np.zeros((0, 0))] * 4)
# Each at least doubles alpha or gamma, so this covers any grid that is within a factor of 4,000.
_MOST_WIDENINGS = 12
# A gain below this share of the score is no reason to widen the grid further.
_PLATEAU = 1e-5
# A fit is short of landmarks once its degrees of freedom reach this share of their number.
_CROWDED = 1 / 3


def left_out_latent(
    design: PoolDesign, loss: CumulativeLoss, solution: Solution, hessian: Hessian, alpha: float
) -> Array:
    """Each row's latent score had it been left out, by one Newton step from the full fit.

    This is the approximate leave-one-out of Rahnama Rad and Maleki (2020).
    """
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
    """Fits on each split, each of which starts from the last. No splits means leave-one-out.

    `design_for` gives the design on the tuning `rows` under a fold's weights. Weights of 0 leave a
    row out, so that all folds share one X.
    """

    def __init__(
        self,
        design_for: Callable[[Array], Design],
        data: Dataset,
        rows: Block,
        splits: list[Split] | None,
        losses: tuple[CumulativeLoss, RowLoss],
        tol: float,
    ) -> None:
        self._rows, self._splits, (self._loss, self._row_loss) = rows, splits, losses
        self._control = Control(tol, max_iter=100, on_average=True)
        self._truth = as_shares(rows.target, len(data.mass))
        trains = [np.arange(len(rows))] if splits is None else [split.train for split in splits]
        weights = [np.bincount(at, minlength=len(rows)) * rows.full_weights() for at in trains]
        self._folds = [(design_for(w), data.part(replace(rows, weights=w))) for w in weights]
        self._last: dict[int, Solution] = {}

    def fit(self, fold: int, alpha: float) -> Solution:
        design, data = self._folds[fold]
        if (start := self._last.get(fold)) is not None:
            design = start.design
        hessian = start.hessian if start and fold < _KEPT_HESSIANS else None
        fit = Objective(design, self._loss, alpha, data).solve(self._control, start, hessian)
        self._last[fold] = fit if fold < _KEPT_HESSIANS else replace(fit, hessian=_NO_HESSIAN)
        return fit

    def score(self, alpha: float) -> Array:
        """The mean and the standard deviation of the held-out loss, then each split's own."""
        if self._splits is None:
            return self._leave_one_out(alpha)
        each = [self._held_out(self.fit(at, alpha), s.test) for at, s in enumerate(self._splits)]
        return np.array([np.mean(each), np.std(each), *each])

    def _held_out(self, fit: Solution, test: Array) -> float:
        if isinstance(fit.design, PoolDesign):  # it has every row's kernel values already
            latent = times_rows(fit.coef, fit.design.features[test])
        else:
            latent = fit.design.latent(fit.coef, self._loss)(self._rows.X[test])
        errors = self._row_loss(self._truth[test], self._loss.head(fit.parameters)(latent))
        return float(np.average(errors, weights=self._rows.full_weights()[test]))

    def _leave_one_out(self, alpha: float) -> Array:
        fit, weights = self.fit(0, alpha), self._rows.weights
        assert isinstance(fit.design, PoolDesign)
        hessian = fit.design.hessian(fit.coef, self._loss, fit.parameters)
        self._last[0] = replace(fit, hessian=hessian)
        latent = left_out_latent(fit.design, self._loss, fit, hessian, alpha)
        errors = self._row_loss(self._truth, self._loss.head(fit.parameters)(latent))
        mean = np.average(errors, weights=weights)
        return np.array([mean, np.sqrt(np.average((errors - mean) ** 2, weights=weights))])


class Scores(dict[tuple[float, Any], Array]):
    """What `Path.score` gave, by alpha and one other setting, which has this `name`."""

    def __init__(self, name: str, verbose: bool) -> None:
        self._name, self._verbose = name, verbose

    def add(self, path: Path, alpha: float, other: Any) -> float:
        self[alpha, other] = score = path.score(alpha)
        if self._verbose:
            settings = f"alpha {alpha:.3g}, {self._name} {other}"
            print(f"popm: held-out loss {score[0]:.5f} for {settings}", flush=True)
        return float(score[0])

    @property
    def best(self) -> tuple[float, Any]:
        """A tie goes to the heavier penalty, and then to the setting that was scored first."""
        return min(self, key=lambda at: (round(self[at][0], DIGITS), -at[0]))

    def results(self) -> dict[str, Any]:
        """In the form of `GridSearchCV.cv_results_`."""
        points = sorted(self)
        table = np.array([self[point] for point in points])
        others = [np.nan if other is None else other for _, other in points]
        return {
            "params": [{"alpha": alpha, self._name: other} for alpha, other in points],
            "param_alpha": np.array([alpha for alpha, _ in points]),
            f"param_{self._name}": np.array(others),
            **{f"split{fold}_test_score": -column for fold, column in enumerate(table.T[2:])},
            "mean_test_score": -table[:, 0],
            "std_test_score": table[:, 1],
            "rank_test_score": rankdata(table[:, 0].round(DIGITS), method="min").astype(np.int32),
        }


class Grid:
    """`path_at(gamma, closely)` gives the fits at one gamma, on few landmarks or on many."""

    def __init__(
        self, path_at: Callable[[Any, bool], Path], least_alpha: float, scores: Scores
    ) -> None:
        self._path_at, self._least_alpha, self._scores = path_at, least_alpha, scores
        self._paths: dict[tuple[float, bool], Path] = {}

    def _path(self, gamma: float, closely: bool) -> Path:
        path = self._paths.pop((gamma, closely), None)
        self._paths = dict(list(self._paths.items())[-1:])  # few at a time, for memory's sake
        return self._paths.setdefault((gamma, closely), path or self._path_at(gamma, closely))

    def _lacks_landmarks(self, alpha: float, gamma: float) -> bool:
        """Whether the fit uses so many degrees of freedom that more landmarks could change it."""
        values = linalg.eigvalsh(self._path(gamma, False).fit(0, alpha).hessian.gram).clip(0)
        return bool((values / (values + alpha)).sum() > _CROWDED * len(values))

    def _add(self, alphas: list[float], gamma: float, closely: bool) -> None:
        for alpha in sorted(alphas, reverse=True):
            self._scores.add(self._path(gamma, closely), alpha, gamma)

    def search(self, alphas: list[float], gammas: list[float], can_look_closer: bool) -> None:
        alphas, gammas = sorted(alphas), sorted(gammas)
        for gamma in gammas:
            self._add(alphas, gamma, closely=False)
        self._widen(alphas, gammas, closely=False)
        if can_look_closer and self._lacks_landmarks(*self._scores.best):
            self._climb(alphas, gammas)
            self._widen(alphas, gammas, closely=True)

    def _climb(self, alphas: list[float], gammas: list[float]) -> None:
        """Score the best point's neighbours on many landmarks, until none is new."""
        seen: set[tuple[float, float]] = set()
        while True:
            alpha, gamma = self._scores.best
            near = product(_around(gammas, gamma), _around(alphas, alpha)[::-1])
            if not (unseen := [(a, g) for g, a in near if (a, g) not in seen]):
                return
            for alpha, gamma in unseen:
                self._add([alpha], gamma, closely=True)
            seen.update(unseen)

    def _widen(self, alphas: list[float], gammas: list[float], closely: bool) -> None:
        """Extend the two lists outwards while the best lies on an edge and that pays."""
        for _ in range(_MOST_WIDENINGS):
            (alpha, gamma), before = self._scores.best, self._scores[self._scores.best][0]
            further = _beyond(sorted(a for a, g in self._scores if g == gamma), alpha)
            if further is not None and further >= self._least_alpha:
                self._add([further], gamma, closely)
                alphas[:] = sorted({*alphas, further})
            if (further := _beyond(gammas, gamma)) is not None:
                self._add(_around(alphas, alpha) if closely else alphas, further, closely)
                gammas[:] = sorted([*gammas, further])
            if before - self._scores[self._scores.best][0] <= _PLATEAU * before:
                break


def _beyond(grid: list[float], best: float) -> float | None:
    """The next value outwards, if `best` is at an end of a rising grid of two or more."""
    if len(grid) < 2 or best not in (grid[0], grid[-1]):
        return None
    if best == grid[0]:
        return best / min(max(grid[1] / best, 2.0), 100.0)
    return best * min(max(best / grid[-2], 2.0), 100.0)


def _around(grid: list[float], value: float) -> list[float]:
    at = grid.index(value)
    return grid[max(at - 1, 0) : at + 2]
