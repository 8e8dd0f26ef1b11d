"""An item's own votes, shrunk towards what a model predicts for it."""

import math
from typing import Any

import numpy as np

from .._data import check_parameters, check_same_order, check_target
from .._data.frames import frame_like, make_frame, require_in_memory
from .._data.messages import doubt
from .._data.parameters import FRACTION, NONE, NOT_NEGATIVE, Rule
from .._data.tables import as_floats
from .._data.target import check_lengths
from .._families.precision import estimate_precision
from .._typing import Array, Table
from ._named import class_values
from ._votes import MOST_PRECISION, beta_quantile
from ._wrapped import unwrap

_PRECISION = (
    NONE | NOT_NEGATIVE | Rule("np.inf", lambda value: value is not None and value == math.inf)
)
# With fewer rows than this, an estimate of s is often off by half.
_FEW_ROWS = 20


def posterior_shares(
    model: Any,
    X: Table,
    counts: Table,
    *,
    kind: str = "shares",
    scores: Any = None,
    level: float | None = None,
    precision: float | None = None,
) -> Any:
    """Each item's true shares, estimated from both its own votes and the model.

    The model's shares p count as s votes, so an item with n votes gets
    ``(s * p + counts) / (s + n)``. Rank items by this when some have few votes.

    Parameters
    ----------
    model : fitted estimator
        Any of popm's, alone or at the end of a pipeline or a search.
    X : table of shape (n, features)
    counts : table of shape (n, K)
        Votes, in whole numbers. An item with none gets the model's shares.
    kind, scores
        As for `predict_frame`. ``kind="expected"`` gives each item's mean score.
    level : float, optional
        Also return an interval that holds each true value with this probability. It takes p and s
        as known.
    precision : float, optional
        s. By default the model's `precision_`, which ``weighting="auto"`` sets. Without one it is
        estimated from `counts`, which a flexible model must then not have been fitted on.

    Returns
    -------
    table of shape (n, K), or with `level` three such: the estimate, the lower and the upper ends
        Frames if X is one. For ``kind="expected"`` they have one column.

    Examples
    --------
    >>> from popm.baselines import MeanMembership
    >>> from popm.inference import posterior_shares
    >>> model = MeanMembership().fit([[0], [1]], [[3, 1], [1, 3]])
    >>> posterior_shares(model, [[0], [0], [0]], [[0, 0], [0, 2], [0, 92]], precision=8)
    array([[0.5 , 0.5 ],
           [0.4 , 0.6 ],
           [0.04, 0.96]])
    """
    settings = {"level": level, "precision": precision}
    check_parameters(settings, level=NONE | FRACTION, precision=_PRECISION)
    wrapped = unwrap(model)
    values, columns = class_values(kind, scores, wrapped.classes.tolist())
    predicted = wrapped.shares(X)
    observed, totals = _read_counts(counts, wrapped.classes)
    check_lengths(len(predicted), len(totals), "counts")
    check_same_order(X=X, counts=counts)
    if precision is None:
        precision = getattr(wrapped.estimator, "precision_", None)
    if precision is None:
        precision = _estimate(observed, predicted, totals)
    strength = precision + totals[:, None]
    own = np.divide(totals[:, None], strength, out=np.zeros_like(strength), where=strength > 0)
    shares = predicted + own * (observed - predicted)
    if level is None:
        return frame_like(X, shares @ values, columns)
    if precision == math.inf:
        doubt(
            "the precision is infinite: the votes show no difference between items and the model, "
            "so the intervals have no width; give more votes, or a finite precision="
        )
    ends = (
        _quantile(shares, strength, values, tail) for tail in ((1 - level) / 2, (1 + level) / 2)
    )
    return tuple(frame_like(X, table, columns) for table in (shares @ values, *ends))


def _read_counts(counts: Table, classes: Array) -> tuple[Array, Array]:
    """Shares in the order of `classes`, and totals. A row with no votes has arbitrary shares."""
    require_in_memory(counts=counts)
    values, columns = as_floats(counts, "counts", "pass a column of votes for each class")
    if values.ndim != 2 or values.shape[1] < 2:
        raise ValueError(
            f"counts must have a column a class, but has shape {values.shape}; "
            "popm.targets.from_long counts labels by item"
        )
    totals = values.sum(axis=1, dtype=np.float64)
    filled = np.where(values.any(axis=1, keepdims=True), values, np.arange(values.shape[1]) == 0)
    table = make_frame("pandas" if columns else None, filled, columns)
    shares = check_target(table, classes, "counts", fitted=True).values
    # Shares times their totals, as `Votes` gives them, are whole but for rounding.
    fractional = ~np.isclose(values, values.round(), rtol=1e-9, atol=1e-9).all(axis=1)
    if fractional.any():
        raise ValueError(
            f"counts row {fractional.argmax()} is not whole numbers; pass the numbers of votes, "
            "not shares"
        )
    return shares, totals.round()


def _estimate(observed: Array, predicted: Array, totals: Array) -> float:
    telling = totals > 1
    remedy = "pass precision=, or a model fitted with weighting='auto' to more rows of counts"
    if not telling.any():
        raise ValueError(f"no row of counts has two votes to estimate the precision from; {remedy}")
    if telling.sum() < _FEW_ROWS:
        doubt(f"the precision is estimated from only {telling.sum()} rows of counts; {remedy}")
    return estimate_precision(observed[telling], predicted[telling], None, totals[telling])


def _quantile(shares: Array, strength: Array, values: Array, probability: float) -> Array:
    """Of ``draws @ values`` for Dirichlet draws, by the beta with its range, mean and variance.

    That is exact for a share or a sum of shares.
    """
    low, width = values.min(axis=0), np.ptp(values, axis=0)
    unit = (values - low) / np.where(width > 0, width, 1)
    mean = (shares @ unit).clip(0, 1)
    # The variance of one vote's value, as a share of the most that this mean allows.
    most = mean * (1 - mean)
    ratio = 1 - np.divide(shares @ (unit - unit**2), most, out=np.zeros_like(most), where=most > 0)
    precision = (strength + 1) / ratio.clip(1 / MOST_PRECISION, 1) - 1
    return low + width * beta_quantile(mean, precision.clip(1e-6, MOST_PRECISION), probability)
