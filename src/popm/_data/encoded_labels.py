"""Labels that scikit-learn has replaced by their places in sorted order, before `fit` sees them.

`cross_val_predict` does so for probabilities, and some ensembles always. Nothing in the arguments
tells those places from a user's own ranks, which must not be read in sorted order. So the calls
under way are looked at. If scikit-learn renames them, the labels are refused, not misread.
"""

import inspect
from typing import Any

import numpy as np

from .._typing import Array
from .messages import doubt, listing


def _callers() -> tuple[list[dict[str, Any]], bool]:
    """The variables of cross-validations for probabilities, and whether an ensemble is fitting."""
    validations, in_ensemble, frame = [], False, inspect.currentframe()
    while frame:
        module = frame.f_globals.get("__name__", "")
        in_ensemble |= module.startswith("sklearn.ensemble")
        predicts = module.startswith("sklearn.") and frame.f_code.co_name.endswith("_predict")
        if predicts and frame.f_locals.get("method", "predict") != "predict":
            validations.append(dict(frame.f_locals))
        frame = frame.f_back
    return validations, in_ensemble


def as_encoded(order: Array | None, labels: Array) -> Array | None:
    """The classes, lowest first, in the terms of the distinct `labels` that `fit` was given."""
    validations, in_ensemble = _callers() if labels.dtype.kind in "iu" else ([], False)
    if order is None:
        known = (getattr(call.get("le"), "classes_", labels) for call in validations)
        if any(words.dtype.kind in "OU" for words in known):
            doubt(
                "scikit-learn has numbered the labels of y in alphabetical order, which hides "
                "their own order; pass classes=[lowest, ..., highest] to OrdinalClassifier"
            )
        return None
    if validations:
        labels = np.unique(validations[0].get("y", labels))  # a fold may lack a rare class
    elif not in_ensemble or set(labels.tolist()) <= set(order.tolist()):
        return order
    if labels.min() < 0 or labels.max() != len(order) - 1:
        raise ValueError(
            f"scikit-learn has numbered the labels of y {listing(labels)}, which do not match the "
            f"classes {listing(order)}; list just the classes that y has"
        )
    return np.searchsorted(np.sort(order), order)
