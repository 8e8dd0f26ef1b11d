"""Scorers. They are not built on `make_scorer`, which drops a column when there are two classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from .._data import Target, check_same_order, check_target, check_weights
from .._data.labels import declared_order, ranks
from .._data.messages import listing
from .._data.partitions import in_memory, row_labels
from .._data.shares import place_columns
from .._data.target import check_declared, check_lengths
from .._typing import Array, Table
from . import _losses
from ._concordance import concordance, expected_rank
from ._inputs import read_pair


def _innermost(estimator: Any) -> Any:
    """What a pipeline or a search predicts with."""
    if hasattr(estimator, "best_estimator_"):
        return _innermost(estimator.best_estimator_)
    return _innermost(estimator.steps[-1][1]) if hasattr(estimator, "steps") else estimator


def _class_order(classifier: Any, Y: Table) -> Array:
    """A classifier's columns are sorted, which for words is not their order."""
    if (order := getattr(_innermost(classifier), "order_", None)) is not None:
        return order
    if (order := declared_order(Y)) is not None:
        return check_declared(order, "Y")
    if classifier.classes_.dtype.kind not in "biuf":
        raise ValueError(
            f"the order of the estimator's classes, {listing(classifier.classes_)}, is unknown; "
            "give Y as an ordered pandas Categorical or as numbers, or use OrdinalClassifier"
        )
    return np.sort(classifier.classes_)


def read_scored(X: Table, Y: Table, predicted: Table, sample_weight: Table) -> list[Table]:
    """The last three in memory, refused if their rows seem not to match those of X."""
    index, *tables = in_memory(
        X=row_labels(X), Y=Y, predictions=predicted, sample_weight=sample_weight
    )
    check_same_order(X=X if index is None else index, Y=tables[0], sample_weight=tables[2])
    return tables


def _read(estimator: Any, Y: Table, predicted: Table, is_classifier: bool) -> tuple[Target, Array]:
    """The target, and predicted shares with their columns in its order."""
    name = f"the prediction of {type(estimator).__name__}"
    if np.ndim(predicted) != 2 or np.shape(predicted)[1] < 2:
        raise ValueError(
            f"{name} has shape {np.shape(predicted)}; a scorer needs one share a class, from "
            "predict or predict_proba"
        )
    classes = getattr(estimator, "classes_", None)
    if classes is None:
        true, pair = read_pair(Y, predicted, None)
        return true, pair.values
    shares = check_target(predicted, classes, name, fitted=True).values
    if is_classifier:
        order = _class_order(estimator, Y)
        places = ranks(classes, np.arange(len(classes)), order, "the estimator's classes_")
        shares, classes = place_columns(shares, places, len(order)), order
    true = check_target(Y, classes, fitted=True)
    check_lengths(len(shares), len(true.values), "Y")
    return true, shares


@dataclass(frozen=True, repr=False)
class Scorer:
    """Minus the mean of `loss`, or the concordance index if there is none."""

    name: str
    measure: str
    loss: _losses.RowLoss | None

    def __call__(self, estimator: Any, X: Table, Y: Table, sample_weight: Table = None) -> float:
        is_classifier = hasattr(estimator, "predict_proba")
        predicted = estimator.predict_proba(X) if is_classifier else estimator.predict(X)
        Y, predicted, sample_weight = read_scored(X, Y, predicted, sample_weight)
        true, shares = _read(estimator, Y, predicted, is_classifier)
        weights = check_weights(sample_weight, len(shares))
        if self.loss is None:
            return concordance(true, expected_rank(shares), weights)
        return -_losses.average(self.loss(true.shares(), shares), weights)

    def __repr__(self) -> str:
        return f"{self.name}_scorer"

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """A weighted search over several scorers asks each one this, when routing is off."""
        return True


maec_scorer = Scorer("maec", "MAEC", _losses.maec_rows)
ranked_probability_scorer = Scorer(
    "ranked_probability", "ranked probability score", _losses.ranked_probability_rows
)
squared_loss_scorer = Scorer("squared_loss", "squared loss", _losses.squared_rows)
soft_log_loss_scorer = Scorer("soft_log_loss", "soft log loss", _losses.log_rows)
concordance_scorer = Scorer("concordance", "concordance index", None)
