"""A scikit-learn classifier around any membership estimator."""

from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import DataConversionWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._data import check_parameters, check_weights, warn
from .._data.frames import is_lazy
from .._data.labels import check_classes, places_among
from .._data.messages import listing
from .._data.pairing import skips_blank_rows
from .._data.target import agree, check_lengths, read_part
from .._predictors.heads import cumulate
from .._selection.renumbered import TakesRenumbered, class_settings, sorted_classes
from .._typing import Array, Table
from ..metrics._losses import average
from ..metrics._scorers import read_scored
from .kernel import KernelProportionalOdds
from .state import Estimator, State


def weight_argument(estimator: Any) -> str:
    """The argument of `fit` by which weights reach the last step of any pipeline inside."""
    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{weight_argument(last)}"
    is_search = hasattr(estimator, "refit") and hasattr(estimator, "estimator")
    return weight_argument(estimator.estimator) if is_search else "sample_weight"


def _check_width(width: int) -> None:
    if width > 1:
        raise ValueError(
            f"y has {width} columns, but OrdinalClassifier takes one label a row; fit shares with "
            "a membership estimator, such as KernelProportionalOdds"
        )


def _labels(order: Array, rule: str, shares: Array) -> Array:
    if rule == "median":
        return order[(cumulate(shares) >= 0.5).argmax(axis=1)]
    columns = np.argsort(order)  # ties go as they do in predict_proba
    return order[columns[shares[:, columns].argmax(axis=1)]]


class OrdinalClassifier(ClassifierMixin, TakesRenumbered, Estimator):
    """A classifier for one ordered label a row, which scikit-learn's own scorers understand.

    Parameters
    ----------
    estimator : membership estimator, optional
        Or a pipeline or search around one. By default ``KernelProportionalOdds(random_state=0)``.
    classes : list, optional
        The classes from lowest to highest. Word labels need it, unless `estimator` has it or y is
        an ordered category. Ensembles and `cross_val_predict` hide that order, so give it there.
    rule : {"mode", "median"}, default="mode"
        Which class `predict` gives. The mode is right most often, and the median is nearest on
        average.

    Attributes
    ----------
    classes_ : array of shape (K,)
        Sorted, as scikit-learn assumes. The columns of `predict_proba` follow it.
    order_ : array of shape (K,)
        The classes from lowest to highest.
    estimator_ : estimator
        The fitted copy of `estimator`. Its columns follow `order_`.

    Examples
    --------
    >>> from popm import OrdinalClassifier
    >>> X, y = [[0], [1], [2]], ["low", "mid", "high"]
    >>> model = OrdinalClassifier(classes=y).fit(X, y)
    >>> model.predict([[2]]).tolist(), model.classes_.tolist()
    (['high'], ['high', 'low', 'mid'])
    """

    classes_: Array
    order_: Array
    estimator_: Any

    def __init__(self, estimator: Any = None, *, classes: Any = None, rule: str = "mode") -> None:
        self.estimator = estimator
        self.classes = classes
        self.rule = rule

    def _inner(self) -> Any:
        return KernelProportionalOdds(random_state=0) if self.estimator is None else self.estimator

    def _given_order(self, settings: dict[str, Any]) -> Array | None:
        orders = [check_classes(c) for c in (self.classes, *settings.values()) if c is not None]
        for other in orders[1:]:
            if other.tolist() != orders[0].tolist():
                raise ValueError(
                    f"classes is given as both {listing(orders[0])} and, in estimator, "
                    f"{listing(other)}; give it once"
                )
        return orders[0] if orders else None

    @skips_blank_rows
    def fit(self, X: Table, y: Table, sample_weight: Table = None) -> Self:
        """Fit a copy of `estimator` to n labels. If this fails, the classifier stays as it was."""
        check_parameters({"rule": self.rule})
        inner = self._inner()
        settings = class_settings(inner)
        if not settings or hasattr(inner, "predict_proba"):
            raise TypeError(
                f"estimator must be a membership estimator, such as ProportionalOdds(), or a "
                f"pipeline or search around one; got {inner!r}"
            )
        order = self._classes_in(self._given_order(settings), X, y)
        if is_lazy(y):  # reading it here would be a run of its own, maybe in another order
            _check_width(y.shape[1] if y.ndim > 1 else 1)
        else:
            summary = read_part(y, "y").summary
            _check_width(summary.width)
            order = agree([summary], order, "y")[0]
            sorted_classes(order)  # refused before the fit, not after it
            if np.asarray(y).ndim == 2:
                warn(
                    "A column-vector y was passed when a 1d array was expected; pass n labels",
                    DataConversionWarning,
                )
        classes = None if order is None else order.tolist()
        inner = clone(inner).set_params(**dict.fromkeys(settings, classes))
        weights = {} if sample_weight is None else {weight_argument(inner): sample_weight}
        inner.fit(X, y, **weights)
        order = inner.classes_ if order is None else order
        ambiguous = self._may_be_places(order, y)
        self._replace_fit({"estimator_": inner, "order_": order})
        if ambiguous:
            # scikit-learn then puts the columns by their labels, which is right on both readings.
            self.classes_ = np.unique(y)
        return self

    @classmethod
    def _derived(cls, fit: State) -> State:
        inner, names = fit["estimator_"], ("n_features_in_", "feature_names_in_")
        features = {name: getattr(inner, name) for name in names if hasattr(inner, name)}
        return {"classes_": sorted_classes(fit["order_"]), **features}

    def _shares(self, X: Table) -> Any:
        check_is_fitted(self)
        return self.estimator_.predict(X)

    def predict_proba(self, X: Table) -> Array:
        """Probabilities of shape (n, K), in the order of `classes_`."""
        return self._shares(X)[:, places_among(self.classes_.tolist(), self.order_)]

    def predict(self, X: Table) -> Array:
        """One label a row, chosen by `rule`."""
        check_parameters({"rule": self.rule})
        shares, order, rule = self._shares(X), self.order_, self.rule
        if is_lazy(shares):
            return shares.map_blocks(lambda s: _labels(order, rule, s), drop_axis=1, meta=order[:0])
        return _labels(order, rule, shares)

    @skips_blank_rows
    def score(self, X: Table, y: Table, sample_weight: Table = None) -> float:
        """Accuracy, as for any classifier. `popm.metrics.maec_scorer` also heeds the order."""
        # scikit-learn's own would take half stars for a continuous target.
        y, predicted, sample_weight = read_scored(X, y, self.predict(X), sample_weight)
        part = read_part(y, "y")
        _check_width(part.summary.width)
        check_lengths(len(predicted), len(part.values), "y")
        distinct = part.summary.distinct
        places = places_among(distinct.tolist(), self.order_)
        if places.max() < 0 and (distinct.dtype == object) != (self.order_.dtype == object):
            raise ValueError(
                f"y has the labels {listing(distinct)}, but the classes are "
                f"{listing(self.order_)}; pass labels like those given to fit"
            )
        right = (places[part.values] >= 0) & (self.order_[places[part.values]] == predicted)
        return average(right, check_weights(sample_weight, len(right)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(inner := self._inner(), BaseEstimator):
            takes = get_tags(inner).input_tags
            tags.input_tags.sparse, tags.input_tags.pairwise = takes.sparse, takes.pairwise
            first = inner[0] if isinstance(inner, Pipeline) else inner
            if isinstance(first, BaseEstimator):  # a pipeline does not pass these on
                takes = get_tags(first).input_tags
                tags.input_tags.allow_nan = takes.allow_nan
                tags.input_tags.categorical = takes.categorical
        return tags
