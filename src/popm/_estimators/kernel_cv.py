"""The paper's kernel model, tuning itself."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .._data.parameters import Rule, random_generator
from .._data.rows import Block, Dataset, LocalRows
from .._families.cumulative import CumulativeLoss
from .._penalised.designs.kernel.gram import Space
from .._penalised.designs.kernel.landmarks import PoolDesign
from .._penalised.objective import Objective
from .._predictors.models import Model
from .._selection.auto.trainer import ROUGH
from .._selection.grid import Grid
from .._selection.path import Path, SplitWeights
from .._selection.sample import distinct_rows, merged, tuning_rows
from .._selection.scoring import ROW_LOSSES, SCORING, choose_scoring
from .._selection.splits import no_split, run_splitter
from .._typing import Table
from .base import also_y
from .kernel import OrderedKernelEstimator
from .state import State

# More rows than these hardly move the best alpha and gamma.
_TUNING_ROWS = 12_000
# The first rank smooth settings as an exact fit does. The second serve fits too rich for them.
_FEW_LANDMARKS, _MANY_LANDMARKS = 288, 800
# They span the best values on real tables. Neighbours there differ by under 1% in held-out loss.
_ALPHAS, _GAMMAS = 10.0 ** np.arange(1, -3, -0.5), 3.0 ** np.arange(-3, 2)
_LEAST_ALPHA = 1e-7  # per unit of weight; rounding rules below it
_WITHOUT_GAMMA = ("linear", "precomputed")


class KernelProportionalOddsCV(OrderedKernelEstimator):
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
        By default, approximate leave-one-out, which needs no refits. Use a splitter if rows are
        grouped or ordered in time.
    scoring : {"auto", "maec", "log_loss", "rps"}, default="auto"
        What to minimise. "auto" is the ranked probability score for labels and rows of up to 10
        votes, and otherwise MAEC. Held-out rows weigh as they do in the fit.
    kernel, degree, coef0, n_components, link, random_state, memory_budget_mb
        As for `KernelProportionalOdds`.
    weighting, classes, standardize, tol, max_iter, n_threads, verbose
        As for `ProportionalOdds`.

    Attributes
    ----------
    alpha_, gamma_ : float
        The chosen settings. `gamma_` is None for a kernel without one.
    best_score_ : float
        Minus their held-out loss.
    scoring_ : str
        The score that was minimised.
    cv_results_ : dict of arrays
        As in ``GridSearchCV``. Under leave-one-out, ``std_test_score`` is over rows.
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

    alphas: Any
    gammas: Any
    cv: Any
    scoring: str
    scoring_: str
    alpha_: float
    best_score_: float
    gamma_: float | None
    cv_results_: dict[str, Any]
    _rules: ClassVar[dict[str, Rule]] = {"scoring": SCORING}

    def __init__(
        self,
        *,
        alphas: Any = None,
        gammas: Any = None,
        cv: Any = None,
        scoring: str = "auto",
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 1.0,
        n_components: int | str | None = "auto",
        link: str = "logit",
        random_state: Any = None,
        memory_budget_mb: float = 512,
        weighting: str = "rows",
        classes: Any = None,
        standardize: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    @also_y
    def fit(self, X: Table, Y: Table, sample_weight: Table = None, groups: Table = None) -> Self:
        """Tune, then fit as `KernelProportionalOdds.fit` does. `groups` goes to the splitter."""
        return self._fit_by(partial(self._tune, groups=groups), X, Y, sample_weight)

    def _splits(self, data: Dataset, sample: Block, groups: Table) -> list[SplitWeights] | None:
        if self.cv is None:
            if groups is not None:
                raise ValueError("groups needs a splitter that uses it, such as cv=GroupKFold()")
            return None
        splits, X = [], data.rows.block.X if isinstance(data.rows, LocalRows) else None
        for times in run_splitter(self.cv, data, X, groups):
            train, test = (count[sample.index] * sample.full_weights() for count in times)
            if train.any() and test.any():
                splits.append((train, test))
        if not splits:
            raise no_split()
        return splits

    def _gammas(self, space: Space, sample: Block) -> Any:
        if self.kernel in _WITHOUT_GAMMA:
            return [1.0]
        if self.gammas is not None:
            return self.gammas
        spread = space.inputs(sample.X).var(axis=0).sum()
        return _GAMMAS / (sample.X.shape[1] if self.standardize else spread or 1.0)

    def _pilot(self, data: Dataset) -> Model:
        """A rough fit in the middle of the grid."""
        space, sample = self._space(data, None), tuning_rows(data, _TUNING_ROWS)
        alphas = _ALPHAS * sample.full_weights().mean() if self.alphas is None else self.alphas
        space = space.with_gamma(float(np.median(self._gammas(space, sample))))
        design = PoolDesign(space, sample, _FEW_LANDMARKS, np.random.default_rng(0))
        loss, alpha = CumulativeLoss(self.link), float(np.median(alphas))
        objective = Objective(design, loss, alpha, data.part(sample))
        return objective.model(objective.solve(ROUGH))

    def _tune(self, data: Dataset, groups: Table) -> State:
        scoring = choose_scoring(self.scoring, data)
        space, sample = self._space(data, None), tuning_rows(data, _TUNING_ROWS)
        final = self._sizing().landmarks(space, data.rows.extent.rows)
        distinct = sample if space.kernel is None else merged(sample, len(data.mass))
        splits = self._splits(data, sample, groups)
        # A row's own copies would leak into its leave-one-out score. If equal features can have
        # other targets, though, such rows are observations of their own.
        copies = len(distinct) < len(sample) and len(distinct_rows(distinct.X)[0]) == len(distinct)
        if splits is None and copies:
            sample = distinct
        has_gamma = self.kernel not in _WITHOUT_GAMMA
        mean_weight = float(distinct.full_weights().mean())
        alphas = _ALPHAS * mean_weight if self.alphas is None else self.alphas
        gammas = self._gammas(space, sample)
        many = min(final or _MANY_LANDMARKS, _MANY_LANDMARKS, len(sample))
        # Landmarks for tuning are seeded even by default, so that an exact model is repeatable.
        seed = random_generator(self.random_state or 0).integers(2**32)

        def path_at(gamma: float, closely: bool) -> Path:
            count = many if closely else min(many, _FEW_LANDMARKS)
            design = PoolDesign(space.with_gamma(gamma), sample, count, random_generator(seed))
            return Path(design, CumulativeLoss(self.link), data, splits, ROW_LOSSES[scoring])

        grid = Grid(path_at, _LEAST_ALPHA * mean_weight, bool(self.verbose))
        grid.search(list({*map(float, alphas)}), list({*map(float, gammas)}), many > _FEW_LANDMARKS)
        (alpha, gamma), results = grid.best, grid.results(has_gamma)
        return self._fit_at(data, space.with_gamma(gamma), alpha) | {
            "scoring_": scoring,
            "alpha_": alpha,
            "gamma_": gamma if has_gamma else None,
            "best_score_": float(results["mean_test_score"].max()),
            "cv_results_": results,
        }
