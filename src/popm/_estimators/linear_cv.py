"""The linear model, tuning itself."""

from dataclasses import field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from .._data.parameters import FLAG, Rule, one_of
from .._data.rows import Block, Dataset, LocalRows
from .._families.cumulative import CumulativeLoss
from .._penalised.designs.linear import LinearDesign
from .._penalised.designs.outliers import check_far_values
from .._penalised.objective import Control, Objective
from .._predictors.models import Model
from .._selection.auto.problem import WIDE
from .._selection.path import Path, Scores
from .._selection.splits import make_splits, tuning_rows
from .._typing import Array
from .linear import LinearEstimator
from .state import State
from .tuned import TunedEstimator

_TUNING_ROWS = 50_000
# Held-out scores settle long before predictions reach the usual tolerance.
_ROUGH = Control(tol=1e-3, max_iter=100, on_average=True)
# Per unit of weight, on standardised features. Below it, rounding shapes a fit.
_LEAST_ALPHA = 1e-9
# A change below this share of the loss is none, and the walk ends after so many steps without gain.
_LEVEL, _PATIENCE = 1e-5, 2


def _share_a_unit(X: Any) -> bool:
    """Whether the columns look like words, indicators, spectra or embeddings."""
    return X.shape[1] > WIDE or 2 * (X != 0).sum() < X.shape[0] * X.shape[1]


def _design(rows: Block, standardize: bool, weights: Array | None) -> LinearDesign:
    weighted = LocalRows(replace(rows, weights=weights))
    return LinearDesign(weighted, standardize=standardize, unpenalised=False)


def _walk(scores: Scores, path: Path, rows: Block, standardize: bool) -> None:
    """Score penalties in half decades, down from one that leaves nearly the mean."""
    scale = _design(rows, True, rows.weights).inputs.scale
    variances = scale[scale > 0] ** -2.0
    unit = rows.full_weights().sum() * (1 if standardize or not scale.any() else variances.mean())
    # The loss curves by about a third for each unit of weight, and by more along the leading
    # direction of correlated features.
    top, bottom = 2 * np.log10(unit * np.array([np.sqrt(len(variances) + 1), _LEAST_ALPHA]))
    first, best, stale = 0.0, np.inf, 0
    for step in np.arange(np.ceil(top) + 1, bottom, -1):
        loss = scores.add(path, float(10 ** (step / 2)), standardize)
        first = first or loss
        # Under a heavy penalty the path is level before it falls, so wait for a change.
        has_moved = abs(loss - first) > 10 * _LEVEL * loss
        stale = 0 if loss < best * (1 - _LEVEL) else stale + has_moved
        best = min(best, loss)
        if stale == _PATIENCE:
            break


class ProportionalOddsCV(TunedEstimator, LinearEstimator):
    """`ProportionalOdds` with `alpha` and `standardize` chosen by cross-validation.

    It suits wide or sparse features: words, spectra, embeddings. Penalties are tried from heavy to
    light, each fit starting from the last, on at most 50,000 rows. The final fit uses all rows.

    Parameters
    ----------
    alphas : list of float, optional
        By default, steps of a factor of about 3 down from a penalty that leaves nearly the mean,
        until two in a row gain nothing.
    standardize : bool or "auto", default="auto"
        Standardising frees rare columns from the penalty, which suits features in different units
        and harms counts of words. "auto" standardises, but tries both where X has over 200 columns
        or is mostly zeros.
    scoring : {"auto", "maec", "log_loss", "rps"}, default="auto"
        What to minimise. "auto" is "rps", the ranked probability score, which rewards mean shares.
    cv : int, splitter or list of splits, optional
        By default 5. A number of folds is shuffled, and keeps groups and copies of a row together.
    link, weighting, classes, tol, max_iter, n_threads, verbose
        As for `ProportionalOdds`.

    Attributes
    ----------
    alpha_ : float
    standardize_ : bool
        The chosen settings.
    scoring_ : str
    best_score_ : float
        Minus their held-out loss.
    cv_results_ : dict of arrays
        As in ``GridSearchCV``.
    coef_, thresholds_, classes_, precision_, n_iter_, converged_
        As for `ProportionalOdds`.

    Examples
    --------
    >>> from popm import ProportionalOddsCV, datasets
    >>> X, Y = datasets.load_housing(return_X_y=True)
    >>> model = ProportionalOddsCV().fit(X, Y)
    >>> model.scoring_, bool(model.best_score_ == model.cv_results_["mean_test_score"].max())
    ('rps', True)
    """

    standardize: bool | str = "auto"
    standardize_: bool = field(init=False)
    _rules: ClassVar[dict[str, Rule]] = TunedEstimator._rules | {
        "standardize": FLAG | one_of("auto")
    }

    def _pilot(self, data: Dataset) -> Model:
        # Each of p standardised coefficients is expected to explain 1 / p of a unit of variance.
        rows, weight = data.rows.extent
        design = LinearDesign(data.rows, standardize=True, unpenalised=False)
        alpha = data.rows.n_features * weight / rows
        objective = Objective(design, CumulativeLoss(self.link), alpha, data)
        return objective.model(objective.solve(_ROUGH))

    def _scalings(self, X: Any) -> tuple[bool, ...]:
        if self.standardize != "auto":
            return (bool(self.standardize),)
        return (True, False) if _share_a_unit(X) else (True,)

    def _fit(self, data: Dataset) -> State:
        rows, scores = tuning_rows(data, _TUNING_ROWS), Scores("standardize", bool(self.verbose))
        splits = make_splits(self.cv, data, rows, seed=0)
        for standardize in self._scalings(rows.X):
            design_for = partial(_design, rows, standardize)
            path = Path(design_for, data, rows, splits, self._losses(), _ROUGH.tol)
            if self.alphas is None:
                _walk(scores, path, rows, standardize)
            else:
                for alpha in sorted({*map(float, self.alphas)}, reverse=True):
                    scores.add(path, alpha, standardize)
            del path
        alpha, standardize = scores.best
        design = LinearDesign(data.rows, standardize=standardize, unpenalised=False)
        if self.standardize:
            check_far_values(data.rows, design.scale, data.feature_names)
        objective = Objective(design, CumulativeLoss(self.link), alpha, data)
        solution = objective.solve(self._control())
        fitted = {"_model": objective.model(solution), "standardize_": standardize}
        return self._report(solution) | self._chosen(scores) | fitted
