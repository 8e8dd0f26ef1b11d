"""The paper's kernel model, tuning itself."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.model_selection import check_cv

from .._data.parameters import random_generator
from .._data.rows import Block, Dataset, LocalRows
from .._designs.kernel.landmarks import PoolDesign
from .._families.cumulative import CumulativeLoss
from .._tuning.grid import Grid
from .._tuning.path import Path, Split
from .._tuning.sample import distinct_rows, merged, tuning_rows
from .._typing import Table
from .base import also_y
from .kernel import OrderedKernelEstimator

_TUNING_ROWS = 12_000
_FEW_LANDMARKS, _MANY_LANDMARKS = 288, 800
_ALPHAS = 10.0 ** np.arange(1, -3, -0.5)
_LEAST_ALPHA = 1e-7  # per unit of weight; rounding rules below it
_GAMMAS = 3.0 ** np.arange(-3, 2)


class KernelProportionalOddsCV(OrderedKernelEstimator):
    """`KernelProportionalOdds` with alpha and gamma chosen for the lowest held-out MAEC.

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
    kernel, degree, coef0, n_components, link, random_state, memory_budget_mb
        As for `KernelProportionalOdds`.
    classes, standardize, tol, max_iter, n_threads, verbose
        As for `ProportionalOdds`.

    Attributes
    ----------
    alpha_, gamma_ : float
        The chosen settings. `gamma_` is None for a kernel without one.
    best_score_ : float
        Minus their held-out MAEC.
    cv_results_ : dict of arrays
        As in ``GridSearchCV``. Under leave-one-out, ``std_test_score`` is over rows.
    dual_coef_, support_, thresholds_, classes_, n_iter_, converged_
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
    alpha_: float
    best_score_: float
    gamma_: float | None
    cv_results_: dict[str, Any]

    def __init__(
        self,
        *,
        alphas: Any = None,
        gammas: Any = None,
        cv: Any = None,
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 1.0,
        n_components: int | str | None = "auto",
        link: str = "logit",
        random_state: Any = None,
        memory_budget_mb: float = 512,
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

    def _splits(self, data: Dataset, sample: Block, groups: Table) -> list[Split] | None:
        if self.cv is None:
            if groups is not None:
                raise ValueError("groups needs a splitter that uses it, such as cv=GroupKFold()")
            return None
        if not isinstance(data.rows, LocalRows):
            raise TypeError("a splitter needs X in memory; leave cv=None for Dask input")
        block, splits = data.rows.block, []
        labels = block.target if block.target.ndim == 1 else block.target.argmax(axis=1)
        for split in check_cv(self.cv).split(block.X, labels, groups):
            times = [
                np.bincount(np.arange(len(block))[rows], minlength=len(block)) for rows in split
            ]
            train, test = (count[sample.index] * sample.full_weights() for count in times)
            if train.any() and test.any():
                splits.append((train, test))
        if not splits:
            raise ValueError("cv gave no split with weight on both sides; use another splitter")
        return splits

    def _tune(self, data: Dataset, groups: Table) -> dict[str, Any]:
        space, sample = self._space(data, None), tuning_rows(data, _TUNING_ROWS)
        final = self._sizing().landmarks(space, data.rows.extent.rows)
        distinct = sample if space.kernel is None else merged(sample, len(data.mass))
        splits = self._splits(data, sample, groups)
        # A row's own copies would leak into its leave-one-out score. If equal features can have
        # other targets, though, such rows are observations of their own.
        copies = len(distinct) < len(sample) and len(distinct_rows(distinct.X)[0]) == len(distinct)
        if splits is None and copies:
            sample = distinct
        has_gamma = self.kernel not in ("linear", "precomputed")
        mean_weight = float(distinct.full_weights().mean())
        alphas = _ALPHAS * mean_weight if self.alphas is None else self.alphas
        gammas = self.gammas if has_gamma else [1.0]
        if gammas is None:
            spread = space.inputs(sample.X).var(axis=0).sum()
            gammas = _GAMMAS / (data.rows.n_features if self.standardize else spread or 1.0)
        many = min(final or _MANY_LANDMARKS, _MANY_LANDMARKS, len(sample))
        # Landmarks for tuning are seeded even by default, so that an exact model is repeatable.
        seed = random_generator(self.random_state or 0).integers(2**32)

        def path_at(gamma: float, closely: bool) -> Path:
            count = many if closely else min(many, _FEW_LANDMARKS)
            design = PoolDesign(space.with_gamma(gamma), sample, count, random_generator(seed))
            return Path(design, CumulativeLoss(self.link), data, splits)

        grid = Grid(path_at, _LEAST_ALPHA * mean_weight, bool(self.verbose))
        grid.search(list({*map(float, alphas)}), list({*map(float, gammas)}), many > _FEW_LANDMARKS)
        (alpha, gamma), results = grid.best, grid.results(has_gamma)
        return self._fit_at(data, space.with_gamma(gamma), alpha) | {
            "alpha_": alpha,
            "gamma_": gamma if has_gamma else None,
            "best_score_": float(results["mean_test_score"].max()),
            "cv_results_": results,
        }
