"""Held-out loss of the linear model along a path of penalties, on dense or sparse rows."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.model_selection import check_cv

from .._data.rows import Block, Dataset, LocalRows
from .._data.target import as_shares
from .._encoding.copies import deal, find_copies, group_codes, join_items
from .._families.base import Loss
from .._penalised.designs.linear import LinearDesign
from .._penalised.linear import fit_linear
from .._penalised.objective import Control, Solution
from .._typing import Array
from .scoring import RowLoss

# Training and test weights of the tuning rows.
Split = tuple[Array, Array]

_FOLDS = 5
# Held-out scores settle long before predictions reach the usual tolerance.
_CONTROL = Control(tol=1e-3, max_iter=100, on_average=True)
# Penalties per unit of weight, on standardised features. Rounding rules below the least.
_LEAST_ALPHA = 1e-9
# A step that changes the loss by less than this share of it is level.
_LEVEL = 1e-5
# The path ends after this many steps without a gain.
_PATIENCE = 2


class Trial(NamedTuple):
    standardize: bool
    alpha: float
    losses: Array  # one for each split

    @property
    def rank(self) -> tuple[float, bool, float]:
        """Lower is better. A tie goes to the model that is free of units, then to the smoother."""
        return round(float(self.losses.mean()), 10), not self.standardize, -self.alpha


def make_splits(cv: Any, data: Dataset, sample: Block) -> list[Split]:
    """The splits of `sample`. A number of folds keeps groups and copies together."""
    weights, groups = sample.full_weights(), sample.extras.get("groups")
    if cv is None or isinstance(cv, int | np.integer):
        if groups is None:
            units = find_copies(sample.X, sample.target, weights > 0)
            if isinstance(sample.X, np.ndarray):
                units = join_items(sample.X, units, np.arange(sample.X.shape[1]))
        else:
            units = group_codes(groups, len(sample))
        folds = deal(units, int(cv or _FOLDS), np.random.default_rng(0))
        if not folds.any():
            raise ValueError("cross-validation needs at least 2 groups, but there is 1")
        return [(weights * (folds != f), weights * (folds == f)) for f in np.unique(folds)]
    if not isinstance(data.rows, LocalRows):
        raise TypeError("a splitter needs X in memory; give cv a number of folds for Dask input")
    block, splits = data.rows.block, []
    labels = block.target if block.target.ndim == 1 else block.target.argmax(axis=1)
    for split in check_cv(cv).split(block.X, labels, block.extras.get("groups")):
        times = (np.bincount(np.arange(len(block))[rows], minlength=len(block)) for rows in split)
        train, test = (count[sample.index] * weights for count in times)
        if train.any() and test.any():
            splits.append((train, test))
    if not splits:
        raise ValueError("cv gave no split with weight on both sides; use another splitter")
    return splits


class LinearPath:
    """Scores penalties on each split. Each fit starts from the last, and shares its design."""

    def __init__(
        self,
        data: Dataset,
        sample: Block,
        splits: list[Split],
        loss: Loss,
        row_loss: RowLoss,
        standardize: bool,
    ) -> None:
        self._data, self._sample, self._splits = data, sample, splits
        self._loss, self._row_loss, self._standardize = loss, row_loss, standardize
        # Weights of 0 leave a fold out, so that all folds share one X.
        self._folds = [data.part(replace(sample, weights=train)) for train, _ in splits]
        self._last: list[Solution | None] = [None] * len(splits)

    def _held_out(self, fold: int, alpha: float) -> float:
        model, self._last[fold] = fit_linear(
            self._folds[fold],
            self._loss,
            alpha,
            _CONTROL,
            standardize=self._standardize,
            start=self._last[fold],
        )
        weights = self._splits[fold][1]
        test = self._sample.take(np.flatnonzero(weights))
        losses = self._row_loss(as_shares(test.target, len(self._data.mass)), model.shares(test.X))
        return float(np.average(losses, weights=weights[weights > 0]))

    def _trial(self, alpha: float) -> Trial:
        losses = [self._held_out(fold, alpha) for fold in range(len(self._folds))]
        return Trial(self._standardize, float(alpha), np.array(losses))

    def run(self, alphas: Iterable[float] | None, report: Callable[[Trial], None]) -> list[Trial]:
        """Score `alphas`, or else walk down from a penalty that leaves nearly the mean."""
        trials: list[Trial] = []
        best, stale = np.inf, 0
        for alpha in self._ladder() if alphas is None else sorted({*alphas}, reverse=True):
            trials.append(self._trial(alpha))
            report(trials[-1])
            loss = trials[-1].losses.mean()
            # Under a heavy penalty the path is level before it falls, so wait for a change.
            has_moved = abs(loss - trials[0].losses.mean()) > 10 * _LEVEL * loss
            stale = 0 if loss < best * (1 - _LEVEL) else stale + has_moved
            best = min(best, loss)
            if alphas is None and stale == _PATIENCE:
                break
        return trials

    def _ladder(self) -> Array:
        rows = LocalRows(self._sample)
        scale = LinearDesign(rows, standardize=True, unpenalised=False).inputs.scale
        variances = scale[scale > 0] ** -2.0
        unit = 1.0 if self._standardize or not len(variances) else variances.mean()
        # The loss curves by about a third for each unit of weight, and by up to p times that along
        # the leading direction of p correlated features.
        top, bottom = (
            rows.extent.weight * unit * np.array([np.sqrt(len(variances) + 1), _LEAST_ALPHA])
        )
        return 10 ** (np.arange(np.ceil(2 * np.log10(top)) + 1, 2 * np.log10(bottom), -1) / 2)


def results(trials: list[Trial]) -> dict[str, Any]:
    """The scores in the form of `GridSearchCV.cv_results_`."""
    scores = -np.array([trial.losses for trial in trials])
    means = scores.mean(axis=1)
    return {
        "params": [{"alpha": t.alpha, "standardize": t.standardize} for t in trials],
        "param_alpha": np.array([trial.alpha for trial in trials]),
        "param_standardize": np.array([trial.standardize for trial in trials]),
        **{f"split{fold}_test_score": column.copy() for fold, column in enumerate(scores.T)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": rankdata(-means.round(10), method="min").astype(np.int32),
    }
