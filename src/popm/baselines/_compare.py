"""Scores several estimators on the same folds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from .._data import check_parameters, check_same_order, check_weights
from .._data.frames import library_of, require_in_memory, take_rows
from .._data.parameters import NONE, Rule, integer
from .._data.target import agree, check_lengths, read_part
from .._estimators.classifier import weight_argument
from .._selection.renumbered import class_settings
from .._typing import Array, Table
from ..metrics import maec_scorer
from ..metrics._scorers import Scorer

_RULES = {
    "estimators": Rule(
        "a dict from names to estimators",
        lambda v: isinstance(v, Mapping) and len(v) > 0 and all(hasattr(v[k], "fit") for k in v),
    ),
    "random_state": NONE | integer(0),
    "scoring": Rule(
        "a scorer, such as popm.metrics.maec_scorer, or the name of one of scikit-learn's",
        lambda v: (
            isinstance(v, str) or (callable(v) and (isinstance(v, Scorer) or not _is_measure(v)))
        ),
    ),
}


def _is_measure(function: Any) -> bool:
    return getattr(function, "__module__", "").startswith("popm.metrics")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. It prints as a table.

    Attributes
    ----------
    names : list of str
    scores : array of shape (estimators, folds)
        Losses: lower is better.
    measure : str
        What the scores are.
    fit_times : array of shape (estimators, folds)
        In seconds.
    """

    names: list[str]
    scores: Array
    measure: str
    fit_times: Array

    def __repr__(self) -> str:
        width = max(map(len, self.names))
        lines = [
            f"{self.measure} on {self.scores.shape[1]} test sets (lower is better)",
            f"{'':{width}}  {'median':>8}  {'mean':>8}  {'SD':>8}  {'fit (s)':>8}",
        ]
        for name, scores, times in zip(self.names, self.scores, self.fit_times, strict=True):
            sd = scores.std(ddof=1) if len(scores) > 1 and np.isfinite(scores).all() else np.nan
            lines.append(
                f"{name:{width}}  {np.median(scores):8.4f}  {scores.mean():8.4f}  {sd:8.4f}  "
                f"{times.mean():8.3f}"
            )
        return "\n".join(lines)


def _as_loss(scoring: Any) -> tuple[str, float]:
    """The loss's name, and what a score is taken from to give it."""
    if isinstance(scoring, Scorer):
        return (scoring.measure, 0.0) if scoring.loss else (f"1 - {scoring.measure}", 1.0)
    name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")
    return (name.removeprefix("neg_") if name.startswith("neg_") else f"minus {name}"), 0.0


def _folds(cv: Any, X: Table, Y: Table, groups: Table, random_state: int | None) -> list[Any]:
    if isinstance(cv, Integral):
        shuffled = KFold(cv, shuffle=True, random_state=random_state)
        cv = shuffled if groups is None else GroupKFold(cv, shuffle=True, random_state=random_state)
    folds = list(check_cv(cv).split(X, Y, groups))
    if not folds:
        raise ValueError("cv gave no folds; pass a number, a splitter or (train, test) pairs")
    return folds


def _with_classes(estimator: Any, order: Callable[[], list[Any]]) -> Any:
    """A copy that knows every class, so that a fold which lacks one is scored like the rest."""
    estimator, settings = clone(estimator), class_settings(estimator)
    if not settings or any(value is not None for value in settings.values()):
        return estimator
    return estimator.set_params(**dict.fromkeys(settings, order()))


def _take(table: Table, rows: Array) -> Table:
    return take_rows(table, np.asarray(rows)) if library_of(table) else _safe_indexing(table, rows)


def _run_fold(
    where: str, estimator: Any, scorer: Any, tables: tuple[Table, ...], fold: Any
) -> tuple[float, float]:
    X, Y, weights, groups = tables

    def take(rows: Array, weight_name: str) -> tuple[Table, Table, dict[str, Array]]:
        features = _take(X, rows)
        if get_tags(estimator).input_tags.pairwise:
            features = np.asarray(features)[:, train]
        weighting = {} if weights is None else {weight_name: weights[rows]}
        return features, _take(Y, rows), weighting

    train, test = fold
    try:
        features, target, weighting = take(train, weight_argument(estimator))
        if groups is not None and has_fit_parameter(estimator, "groups"):
            weighting["groups"] = _take(groups, train)
        start = perf_counter()
        model = clone(estimator).fit(features, target, **weighting)
        seconds = perf_counter() - start
        features, target, weighting = take(test, "sample_weight")
        return scorer(model, features, target, **weighting), seconds
    except Exception as error:
        error.add_note(f"This came from {where}. Rows are counted within the fold.")
        raise


def compare(
    estimators: Mapping[str, Any],
    X: Table,
    Y: Table,
    *,
    cv: Any = 5,
    scoring: Any = maec_scorer,
    sample_weight: Table = None,
    groups: Table = None,
    classes: Any = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Cross-validate copies of several estimators, all on the same folds.

    Parameters
    ----------
    estimators : dict
        From names to anything that `scoring` can score, pipelines and searches included.
    X, Y
        As for `fit`, in memory.
    cv : int, splitter, or iterable of (train, test) rows, default=5
        A number means that many shuffled folds.
    scoring : scorer or str, default=popm.metrics.maec_scorer
        Scores are reported as losses: negated, or taken from 1 for the concordance index.
    sample_weight : array of shape (n,), optional
        Used both to fit and to score. A pipeline gives it to its last step.
    groups : array of shape (n,), optional
        For the splitter, and for each estimator whose `fit` takes them. If `cv` is a
        number, each group is kept within one fold.
    classes : list, optional
        The classes from lowest to highest, for each estimator that has none of its own.
    random_state : int or None, default=0
        Seeds the folds if `cv` is a number. The estimators keep their own seeds.
    n_jobs : int, optional
        How many fits to run at once, as in scikit-learn.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from popm import ProportionalOdds
    >>> from popm.baselines import MeanMembership, compare
    >>> from popm.datasets import load_housing
    >>> X, Y = load_housing(return_X_y=True)
    >>> result = compare({"linear": ProportionalOdds(), "mean": MeanMembership()}, X, Y)
    >>> result.names[result.scores.mean(axis=1).argmin()]
    'linear'
    """
    check_parameters(locals(), **_RULES)
    require_in_memory(X=X, Y=Y, sample_weight=sample_weight, groups=groups)
    summary = read_part(Y).summary
    check_lengths(X.shape[0] if hasattr(X, "shape") else len(X), summary.rows, "Y")
    weights = check_weights(sample_weight, summary.rows)
    check_same_order(X=X, Y=Y, sample_weight=sample_weight, groups=groups)
    X, Y, groups = indexable(X, Y, groups)
    folds, scorer = _folds(cv, X, Y, groups, random_state), get_scorer(scoring)
    order = cache(lambda: agree([summary], classes)[0].tolist())  # any doubt is raised once
    prepared = {name: _with_classes(model, order) for name, model in estimators.items()}
    tables = X, Y, weights, groups
    results = Parallel(n_jobs=n_jobs)(
        delayed(_run_fold)(f"{name!r} on fold {number}", model, scorer, tables, fold)
        for name, model in prepared.items()
        for number, fold in enumerate(folds)
    )
    scores, seconds = np.array(results, dtype=float).T.reshape(2, len(prepared), len(folds))
    measure, best = _as_loss(scoring)
    return Comparison([str(name) for name in prepared], best - scores, measure, seconds)
