"""Reaches the membership estimator inside a pipeline, a search or an OrdinalClassifier."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._data import check_same_order, check_target, check_weights
from .._data.frames import require_in_memory
from .._data.rows import Block
from .._data.target import check_lengths
from .._typing import Array, Table


class Wrapped(NamedTuple):
    estimator: Any
    classes: Array  # lowest first
    steps: list[Any]  # the transformers before the estimator

    def features(self, X: Table) -> Table:
        require_in_memory(X=X)
        for step in self.steps:
            X = step.transform(X)
        return X

    def shares(self, X: Table, **options: Any) -> Array:
        shares = np.asarray(self.estimator.predict(self.features(X), **options), order="C")
        if shares.shape[1:] != (len(self.classes),):
            raise TypeError(
                f"model must predict a share for each class, but {type(self.estimator).__name__} "
                f"gave shape {shares.shape}; pass one of popm's estimators"
            )
        return shares

    def observed(self, values: Any, X: Table, Y: Table, sample_weight: Table = None) -> Block:
        """`values`, which has a row for each of X, beside the shares and the weights.

        Counts also give their totals, as in a fit.
        """
        require_in_memory(Y=Y, sample_weight=sample_weight)
        target = check_target(Y, self.classes, fitted=True)
        shares, totals = target.shares(), target.totals if target.kind == "counts" else None
        check_lengths(values.shape[0], len(shares), "Y")
        weights = check_weights(sample_weight, len(shares))
        check_same_order(X=X, Y=Y, sample_weight=sample_weight)
        return Block(values, shares, weights, extras={} if totals is None else {"totals": totals})


def unwrap(model: Any) -> Wrapped:
    if hasattr(model, "marginal_effects"):  # a result of clm, whose layer lies above this one
        return Wrapped(model, np.array(model.classes), [])
    steps: list[Any] = []
    order = None
    while True:
        if isinstance(model, Pipeline):
            steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
            model = model[-1]
            continue
        if isinstance(model, type) or not hasattr(model, "fit"):
            raise TypeError(f"model must be a fitted popm estimator, not {type(model).__name__}")
        check_is_fitted(model)
        if hasattr(model, "order_"):
            order, model = model.order_, model.estimator_
        elif hasattr(model, "best_estimator_") and not hasattr(model, "predict_cumulative"):
            model = model.best_estimator_
        elif hasattr(model, "classes_"):
            return Wrapped(model, model.classes_ if order is None else order, steps)
        else:
            raise TypeError(
                f"model must be one of popm's estimators, but {type(model).__name__} has no "
                "classes_; if it is a search, fit it with refit=True"
            )
