"""The paper's kernel model, tuning itself."""

from dataclasses import field
from typing import Any

import numpy as np

from .._data.parameters import random_generator
from .._data.rows import Block, Dataset
from .._families.cumulative import CumulativeLoss
from .._penalised.designs.kernel.gram import Space
from .._penalised.designs.kernel.landmarks import PoolDesign
from .._penalised.objective import Objective
from .._predictors.models import Model
from .._selection.auto.trainer import ROUGH
from .._selection.path import Grid, Path, Scores
from .._selection.sample import sample_rows
from .._selection.splits import count_units, make_splits, tuning_rows
from .kernel import OrderedKernelEstimator
from .state import State
from .tuned import TunedEstimator

# More rows than these hardly move the best alpha and gamma.
_TUNING_ROWS = 12_000
# On few landmarks, smooth fits rank as exact ones do. Fits with more freedom need many.
_FEW_LANDMARKS, _MANY_LANDMARKS = 288, 800
# They span the best values on real tables. Neighbours there differ by under 1% in held-out loss.
_ALPHAS, _GAMMAS = 10.0 ** np.arange(1, -3, -0.5), 3.0 ** np.arange(-3, 2)
_LEAST_ALPHA = 1e-7  # per unit of weight; below it, rounding shapes a fit
# Held-out scores settle long before predictions reach the usual tolerance.
_PATH_TOL = 3e-4
_WITHOUT_GAMMA = ("linear", "precomputed")


class KernelProportionalOddsCV(TunedEstimator, OrderedKernelEstimator):
    """`KernelProportionalOdds` with alpha and gamma chosen for the lowest held-out loss.

    The grid is scored on 288 landmarks and at most 12,000 rows. If the best setting lies on an
    edge, the search steps outwards; if it needs more landmarks, its neighbourhood is scored again
    on 800. The final fit uses all rows.

    Parameters
    ----------
    alphas : list of float, optional
        By default 8 values from 10 down to 0.003, times the mean weight of a distinct row.
    gammas : list of float, optional
        By default 5 values from 1/27 to 3, over the number of features. One value fixes gamma.
    cv : int, splitter or list of splits, optional
        By default, approximate leave-one-out, which needs no refits; or 5 folds if rows must stay
        together, as a group's do. A number of folds is shuffled, and keeps such rows together.
    scoring : {"auto", "maec", "log_loss", "rps"}, default="auto"
        As for `AutoMembership`. Held-out rows weigh as they do in the fit.
    kernel, degree, coef0, n_components, link, random_state, memory_budget_mb
        As for `KernelProportionalOdds`.
    weighting, classes, standardize, tol, max_iter, n_threads, verbose
        As for `ProportionalOdds`.

    Attributes
    ----------
    alpha_, gamma_ : float
        The chosen settings. `gamma_` is None for a kernel without one.
    scoring_, best_score_, cv_results_
        As for `ProportionalOddsCV`. Under leave-one-out, ``std_test_score`` is over rows.
    dual_coef_, support_, thresholds_, classes_, n_iter_, converged_, precision_
        As for `KernelProportionalOdds`.

    Examples
    --------
    >>> from popm import KernelProportionalOddsCV, datasets
    >>> X, Y = datasets.make_paper_problem(100, random_state=0)
    >>> model = KernelProportionalOddsCV().fit(X, Y)
    >>> bool(model.best_score_ == model.cv_results_["mean_test_score"].max())
    True
    """

    gammas: Any = None
    gamma_: float | None = field(init=False)

    def _gammas(self, space: Space, sample: Block) -> list[Any]:
        if self.kernel in _WITHOUT_GAMMA:
            return [None]
        if self.gammas is not None:
            return sorted({*map(float, self.gammas)})
        variance = space.inputs(sample.X).var(axis=0).sum()
        return (_GAMMAS / (sample.X.shape[1] if self.standardize else variance or 1.0)).tolist()

    def _pilot(self, data: Dataset) -> Model:
        """A rough fit in the middle of the grid."""
        space, sample = self._space(data, None), sample_rows(data, _TUNING_ROWS)
        alphas = _ALPHAS * sample.full_weights().mean() if self.alphas is None else self.alphas
        gammas = self._gammas(space, sample)
        space = space.with_gamma(gammas[len(gammas) // 2] or 1.0)
        design = PoolDesign(space, sample, _FEW_LANDMARKS, np.random.default_rng(0))
        loss, alpha = CumulativeLoss(self.link), float(np.median(alphas))
        objective = Objective(design, loss, alpha, data.part(sample))
        return objective.model(objective.solve(ROUGH))

    def _fit(self, data: Dataset) -> State:
        space, rows = self._space(data, None), tuning_rows(data, _TUNING_ROWS)
        # Tuning is seeded even by default, so that an exact model is repeatable.
        seed = int(random_generator(self.random_state or 0).integers(2**32))
        one_out = self.cv is None and count_units(rows) == len(rows)
        splits = None if one_out else make_splits(self.cv, data, rows, seed)
        final = self._sizing().landmarks(space, data.rows.extent.rows)
        many = min(final or _MANY_LANDMARKS, _MANY_LANDMARKS, len(rows))

        def path_at(gamma: float | None, closely: bool) -> Path:
            count = many if closely else min(many, _FEW_LANDMARKS)
            design = PoolDesign(space.with_gamma(gamma or 1.0), rows, count, random_generator(seed))
            return Path(design.reweighted, data, rows, splits, self._losses(), _PATH_TOL)

        scores, mean_weight = Scores("gamma", bool(self.verbose)), float(rows.full_weights().mean())
        alphas = _ALPHAS * mean_weight if self.alphas is None else self.alphas
        grid = Grid(path_at, _LEAST_ALPHA * mean_weight, scores)
        grid.search(list({*map(float, alphas)}), self._gammas(space, rows), many > _FEW_LANDMARKS)
        alpha, gamma = scores.best
        fitted = self._solve(data, space.with_gamma(gamma or 1.0), CumulativeLoss(self.link), alpha)
        return fitted | self._chosen(scores) | {"gamma_": gamma}
