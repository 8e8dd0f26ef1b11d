"""Labels that scikit-learn has replaced by their places in sorted order, before `fit` sees them.

`cross_val_predict` does so for probabilities, and most ensembles always. They fit a clone, and hand
it a plain array of whole numbers. A user's own ranks reach a clone in the very same form, so only X
can tell the two apart.
"""

import inspect
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, hstack, issparse
from sklearn.base import BaseEstimator
from sklearn.preprocessing import LabelEncoder

from .._data.frames import is_lazy, take_rows
from .._data.labels import check_classes, places_among
from .._data.messages import listing
from .._typing import Array, Table

_OWN_RANKS = "number y from lowest to highest, and leave out classes"
# Ranks must explain X better than places do, by more than in any of so many shuffles of the rows.
_SHUFFLES = 1000
# The rows that are looked at, and the commonest words of each column.
_MOST_ROWS, _MOST_WORDS = 2000, 100


def class_settings(estimator: Any) -> dict[str, Any]:
    """Each `classes` parameter of an estimator, or of those inside a pipeline or a search."""
    settings = estimator.get_params() if isinstance(estimator, BaseEstimator) else {}
    return {name: value for name, value in settings.items() if name.split("__")[-1] == "classes"}


def sorted_classes(order: Array) -> Array:
    try:
        return np.sort(order)
    except TypeError:
        raise TypeError(
            f"the classes {listing(order)} mix types, and scikit-learn must sort them; make them "
            "all words or all numbers"
        ) from None


class TakesRenumbered(BaseEstimator):
    """An estimator that scikit-learn's wrappers may hand renumbered labels."""

    # None for the user's own object. For a clone, whether its maker was seen to number words.
    _words_hidden = None

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        unordered = all(classes is None for classes in class_settings(self).values())
        copy._words_hidden = unordered and (self._words_hidden or _a_caller_numbered_words())
        return copy

    def _classes_in(self, classes: Any, X: Table, y: Table) -> Any:
        """`classes`, lowest first, in the terms of `y`."""
        plain = type(y) is np.ndarray and y.dtype == np.intp and y.ndim == 1 and len(y)
        if self._words_hidden is None or not plain or y.min() < 0 or is_lazy(X):
            return classes
        if classes is None:
            if self._words_hidden:
                raise ValueError(
                    "scikit-learn has numbered the words of y alphabetically, which hides their "
                    f"order; pass classes=[lowest, ..., highest] to {type(self).__name__}"
                )
            return None
        order, labels = check_classes(classes), np.unique(y)
        found = places_among(labels.tolist(), order)
        if labels[-1] >= len(order) or (found.min() >= 0 and labels[-1] < len(order) - 1):
            return classes
        places = np.searchsorted(sorted_classes(order), order)
        ranks = places.argsort()
        if found.min() >= 0 and (found.argsort() == ranks[labels].argsort()).all():
            return classes  # both readings put the labels in one order
        if found.min() >= 0 or labels[-1] < len(order) - 1:
            raise ValueError(
                f"y has the labels {listing(labels)}. If scikit-learn has numbered them, they do "
                f"not tell which of the classes {listing(order)} they are; list just the classes "
                f"that y has and stratify the folds, or {_OWN_RANKS}"
            )
        if _fit_better(X, y, ranks[y]):
            raise ValueError(
                f"y has the labels {listing(labels)}, which are not in classes {listing(order)} "
                f"and seem to be ranks; pass the classes themselves as y, or {_OWN_RANKS}"
            )
        return places

    def _may_be_places(self, order: Array, y: Table) -> bool:
        """Whether labels that are all classes could also be the places of other classes."""
        plain = type(y) is np.ndarray and y.dtype == np.intp and self._words_hidden is not None
        shifted = plain and sorted_classes(order).tolist() != list(range(len(order)))
        return bool(shifted and y.min() >= 0 and y.max() == len(order) - 1)


def _fit_better(X: Table, first: Array, second: Array) -> bool:
    """Whether `first` follows X better than `second` does, by a permutation test."""
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(len(first))[:_MOST_ROWS])
    features, pair = _as_features(X, rows), np.column_stack([first, second])[rows]
    pair = (pair - pair.mean(axis=0)) / (pair.std(axis=0) + 1e-12)
    variances = features.power(2).mean(axis=0) - features.mean(axis=0) ** 2 + 1e-12

    def lead(scores: Array) -> float:
        """Fourth powers let one strong feature show among many that are noise."""
        explained = (((features.T @ scores) ** 2 / variances[:, None]) ** 2).sum(axis=0)
        return explained[0] - explained[1]

    found = lead(pair)
    return found > 0 and all(lead(rng.permutation(pair)) < found for _ in range(_SHUFFLES))


def _as_features(X: Table, rows: Array) -> csr_array:
    """Any table as numbers: the ranks of numbers and their squares, and marks for words."""
    if issparse(X):
        return csr_array(X, dtype=float)[rows]
    import pandas as pd
    from sklearn.feature_extraction.text import CountVectorizer

    cells = np.asarray(take_rows(X if hasattr(X, "shape") else np.array(X, object), rows), object)
    table = pd.DataFrame(cells.reshape(len(rows), -1)).infer_objects()
    words = table.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz", "timedelta"])
    ranks = (table.drop(columns=words.columns).rank(pct=True) - 0.5).fillna(0).to_numpy(float)
    counter = CountVectorizer(token_pattern=r"\S+|^\s*$", binary=True, max_features=_MOST_WORDS)
    marks = [counter.fit_transform(map(str, column)) for _, column in words.items()]
    return csr_array(hstack([csr_array(ranks), csr_array(ranks**2), *marks]))


def _a_caller_numbered_words() -> bool:
    """Whether a wrapper that is at work holds words. It only ever leads to a refusal."""
    frame = inspect.currentframe()
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("sklearn.ensemble", "sklearn.model_selection")):
            for name, value in list(frame.f_locals.items()):
                numbers = isinstance(value, LabelEncoder) or (
                    name == "self" and "ensemble" in module
                )
                if numbers and np.asarray(vars(value).get("classes_", ())).dtype.kind in "OU":
                    return True
        frame = frame.f_back
    return False
