"""Predictions as frames."""

from typing import Any

import numpy as np

from .._data import check_parameters
from .._data.frames import index_of, library_of, make_frame
from .._data.labels import class_scores
from .._data.messages import listing
from .._data.parameters import one_of
from .._data.tables import as_floats
from .._predictors.heads import cumulate
from .._typing import Array, Table
from ._wrapped import unwrap

_KINDS = one_of("shares", "cumulative", "exceedance", "expected")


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
    check_parameters({"kind": kind}, kind=_KINDS)
    if kind == "expected":
        return _scores(scores, classes)[:, None], ["expected"]
    if scores is not None:
        raise ValueError(f"scores has no effect with kind={kind!r}; pass kind='expected'")
    above = np.tri(len(classes), k=-1)
    matrices = {"shares": np.eye(len(classes)), "cumulative": 1 - above, "exceedance": above}
    return matrices[kind], classes


def _scores(scores: Any, classes: list[Any]) -> Array:
    if scores is None:
        return class_scores(classes)
    values = as_floats(scores, "scores", "give each class a number")[0]
    if values.shape != (len(classes),) or not np.isfinite(values).all():
        raise ValueError(f"scores must list a finite number for each of {listing(classes)}")
    return values
