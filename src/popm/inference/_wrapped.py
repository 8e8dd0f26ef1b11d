"""The predictions of an estimator, alone or inside a pipeline, a search or a classifier."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from .._data import check_parameters, check_same_order, check_target, check_weights
from .._data.folds import deal
from .._data.frames import index_of, library_of, make_frame, require_in_memory
from .._data.labels import class_scores
from .._data.messages import listing, quietly
from .._data.parameters import one_of
from .._data.rows import Block
from .._data.tables import as_floats
from .._data.target import check_lengths
from .._predictors.heads import cumulate
from .._selection.seen import was_fitted_on
from .._typing import Array, Table

_FOLDS = 5


class Wrapped(NamedTuple):
    estimator: Any
    classes: Array  # lowest first
    steps: list[Any]  # the transformers before the estimator

    def features(self, X: Table) -> Table:
        require_in_memory(X=X)
        for step in self.steps:
            X = step.transform(X)
        return X

    def feature_names(self) -> list[str]:
        """As the estimator knows them, or else as the transformers name their outputs."""
        names = getattr(self.estimator, "feature_names_in_", None)
        if names is None and all(hasattr(step, "get_feature_names_out") for step in self.steps):
            for step in self.steps:
                names = step.get_feature_names_out(names)
        if names is None:
            return [f"x{at}" for at in range(self.estimator.n_features_in_)]
        return list(map(str, names))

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

    def left_out(self, shares: Array, X: Table, Y: Array, weights: Array | None = None) -> Array:
        """The predicted `shares`, or if a flexible model was fitted on Y, those of other folds.

        Such a model has learned each row's own votes, so its errors on them are far too small.
        """
        parts, voted = [*self.steps, self.estimator], Y.sum(axis=1) > 0
        if not any(was_fitted_on(getattr(part, "_seen", None), Y[voted]) for part in parts):
            return shares
        model = Pipeline([(f"step{at}", clone(part)) for at, part in enumerate(parts)])
        unseeded = (name for name, value in model.get_params().items() if value is None)
        model.set_params(**{name: 0 for name in unseeded if name.endswith("random_state")})
        # A row without votes takes no part in a fit, but needs a target all the same.
        Y, params = np.where(voted[:, None], Y, Y[voted][0]), {}
        for name, step in model.steps:
            if (weights is not None or not voted.all()) and has_fit_parameter(
                step, "sample_weight"
            ):
                params[f"{name}__sample_weight"] = voted * (1.0 if weights is None else weights)
        copies = np.unique(np.hstack([Y, shares.round(9)]), axis=0, return_inverse=True)[1].ravel()
        folds = PredefinedSplit(deal(copies, _FOLDS, np.random.default_rng(0)))
        with quietly():
            found = cross_val_predict(model, X, Y, cv=folds, params=params)
        return np.where(voted[:, None], found, shares)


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


def predict_frame(model: Any, X: Table, kind: str = "shares", *, scores: Any = None) -> Table:
    """Predict into a frame, with the classes as columns.

    Parameters
    ----------
    model : fitted estimator
        Any of popm's, alone or at the end of a pipeline or a search.
    X : table
    kind : {"shares", "cumulative", "exceedance", "expected"}, default="shares"
        The share in each class; in it or below; strictly above it; or the mean of `scores` under
        the shares, as one column called "expected".
    scores : list of K numbers, optional
        Each class's value for "expected". By default the classes if they are numbers, else 1 to K.

    Returns
    -------
    frame
        In the library of `X`, or else pandas, with the index of `X` if it has one.

    Examples
    --------
    >>> from popm import ProportionalOdds
    >>> from popm.inference import predict_frame
    >>> X, Y = [[0.0], [1.0], [2.0]], [[8, 1, 1], [3, 4, 3], [1, 1, 8]]
    >>> model = ProportionalOdds(classes=["low", "mid", "high"]).fit(X, Y)
    >>> predict_frame(model, [[1.0]], "exceedance").round(2)
        low   mid  high
    0  0.65  0.35   0.0
    """
    wrapped = unwrap(model)
    values, columns = class_values(kind, scores, wrapped.classes.tolist())
    shares = wrapped.shares(X)
    table = cumulate(shares) if kind == "cumulative" else shares @ values
    table = table.clip(max=1) if kind == "exceedance" else table
    return make_frame(library_of(X) or "pandas", table, columns, index_of(X))


def class_values(kind: str, scores: Any, classes: list[Any]) -> tuple[Array, list[Any]]:
    """The matrix that turns shares into this `kind` of result, and the result's columns."""
    above = np.tri(len(classes), k=-1)
    matrices = {"shares": np.eye(len(classes)), "cumulative": 1 - above, "exceedance": above}
    check_parameters({"kind": kind}, kind=one_of(*matrices, "expected"))
    if kind != "expected":
        if scores is not None:
            raise ValueError(f"scores has no effect with kind={kind!r}; pass kind='expected'")
        return matrices[kind], classes
    given = class_scores(classes) if scores is None else scores
    values = as_floats(given, "scores", "give each class a number")[0]
    if values.shape != (len(classes),) or not np.isfinite(values).all():
        raise ValueError(f"scores must list a finite number for each of {listing(classes)}")
    return values[:, None], ["expected"]
