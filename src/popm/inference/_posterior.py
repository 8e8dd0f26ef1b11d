"""An item's own votes, shrunk towards what a model predicts for it."""

import math
from typing import Any

import numpy as np

from .._data import check_parameters, check_same_order, check_target, warn
from .._data.frames import frame_like, make_frame, require_in_memory
from .._data.parameters import FRACTION, NONE, NOT_NEGATIVE, Rule
from .._data.tables import as_floats
from .._data.target import check_lengths
from .._mle.noise.scatter import estimate_scatter
from .._typing import Array, Table
from ._mixtures import Prior
from ._wrapped import Wrapped, class_values, unwrap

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

    Items differ from the model's shares p in two ways, as in the paper's equation 13. Noise moves
    an item's latent score, so a vote for one class says something of its neighbours. Around the
    moved shares h the item is Dirichlet, so that they count as s votes. An item with n votes gets
    the mean over the noise of ``(s * h + counts) / (s + n)``. Rank items by this when some have
    few votes.

    Both sources are estimated from the counts that `model` was fitted on, if it is a result of
    `clm` or has ``weighting="auto"``, and otherwise from `counts`. A flexible model that was fitted
    on those is then fitted five more times, so that no item's votes shape its own p.

    Parameters
    ----------
    model : fitted estimator, or result of `clm`
        Any of popm's, alone or at the end of a pipeline or a search.
    X : table of shape (n, features)
    counts : table of shape (n, K)
        Votes, in whole numbers. An item with none gets the model's shares.
    kind, scores
        As for `predict_frame`. ``kind="expected"`` gives each item's mean score.
    level : float, optional
        Also return an interval that holds each true value with this probability.
    precision : float, optional
        A value of s to use, with no latent noise: an item gets ``(s * p + counts) / (s + n)``.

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
    votes = _read_counts(counts, wrapped.classes)
    check_lengths(len(predicted), len(votes), "counts")
    check_same_order(X=X, counts=counts)
    if precision is None:
        prior = _prior(wrapped, X, predicted, votes)
    else:
        prior = Prior.around(predicted, 0.0, precision)
    if precision == math.inf and level is not None:
        warn(
            "precision=np.inf says that no item differs from the model, so intervals have no width"
        )
    tails = () if level is None else ((1 - level) / 2, (1 + level) / 2)
    low, width = values.min(axis=0), np.ptp(values, axis=0)
    tables = np.full((1 + len(tails), len(votes), len(low)), np.nan)
    for rows, posterior in prior.posteriors(votes):
        tables[0, rows] = posterior.mean() @ values
        if tails:
            betas = posterior.betas((values - low) / np.where(width > 0, width, 1))
            tables[1:, rows] = [low + width * betas.quantile(tail) for tail in tails]
    frames = tuple(frame_like(X, table, columns) for table in tables)
    return frames if tails else frames[0]


def _prior(wrapped: Wrapped, X: Table, predicted: Array, votes: Array) -> Prior:
    model, totals = wrapped.estimator, votes.sum(axis=1)
    if (scatter := getattr(model, "_scatter", None)) is not None:
        sd, precision = scatter
        if hasattr(model, "_noisy_cuts") and (own := model._noisy_cuts(X)):
            return Prior(predicted, precision, own[0], sd * own[1], model.link)
        return Prior.around(predicted, sd, precision)
    rows = np.flatnonzero((totals > 1) & ~np.isnan(predicted).any(axis=1))
    if len(rows) >= _FEW_ROWS:
        predicted = wrapped.left_out(predicted, X, votes)
        scatter = estimate_scatter(predicted[rows], votes[rows], True)
        return Prior.around(predicted, *scatter.widened())
    if (known := getattr(model, "precision_", None)) is not None and known < math.inf:
        return Prior.around(predicted, 0.0, known)
    raise ValueError(
        f"only {len(rows)} rows of counts have two votes or more, and {_FEW_ROWS} are needed to "
        "tell how far items differ from the model; pass precision=, or a model fitted to counts "
        "with weighting='auto'"
    )


def _read_counts(counts: Table, classes: Array) -> Array:
    """In the order of `classes`."""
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
    return (shares * totals[:, None]).round()
