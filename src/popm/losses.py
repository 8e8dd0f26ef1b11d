"""The likelihood and its gradient, for use in other optimisers."""

import numpy as np

from ._backend import native
from ._data import check_parameters, check_target, check_weights
from ._data.tables import as_floats, for_core
from ._data.target import check_lengths
from ._typing import Array, Table

__all__ = ["cumulative_logit"]


def _vector(values: Table, name: str) -> Array:
    array, _ = as_floats(values, name, "pass numbers")
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-D, but has shape {array.shape}")
    return np.require(array, np.float64, ["C", "A"])


def _has_share_beyond(cuts: Array, target: Array, weights: Array | None) -> bool:
    beyond = np.append(cuts == -np.inf, False) | np.append(False, cuts == np.inf)
    mass = beyond[target] if target.ndim == 1 else target[:, beyond].sum(axis=1)
    return bool(mass.any() if weights is None else mass[weights > 0].any())


def cumulative_logit(
    latent: Table,
    thresholds: Table,
    Y: Table,
    sample_weight: Table = None,
    *,
    n_threads: int | None = None,
) -> tuple[float, Array, Array]:
    """Negative log likelihood of the proportional odds model, summed over rows.

    Parameters
    ----------
    latent : array of shape (n,)
        Each row's score. Cumulative share k is ``sigmoid(thresholds[k] - latent)``.
    thresholds : array of shape (K - 1,)
        In rising order. They may be tied or infinite around classes that no row has.
    Y : array of shape (n, K) or (n,)
        Shares, percents or counts (each row is divided by its total), or ranks from 0 to K - 1.
    sample_weight : array of shape (n,), optional
    n_threads : int, optional

    Returns
    -------
    loss : float
    d_latent : array of shape (n,)
    d_thresholds : array of shape (K - 1,)

    Examples
    --------
    >>> from popm.losses import cumulative_logit
    >>> loss, d_latent, d_thresholds = cumulative_logit([0.0], [0.0], [[0.25, 0.75]])
    >>> round(loss, 4), d_latent, d_thresholds
    (0.6931, array([-0.25]), array([0.25]))
    """
    check_parameters({"n_threads": n_threads})
    latent, cuts = _vector(latent, "latent"), _vector(thresholds, "thresholds")
    if not len(cuts) or np.isnan(cuts).any() or (cuts[1:] < cuts[:-1]).any():
        raise ValueError(f"thresholds must be one or more numbers in rising order, not {cuts}")
    weights = check_weights(sample_weight, len(latent))

    def evaluate(target: Array) -> tuple[float, Array, Array, bool]:
        bound = native.core.RowLoss("cumulative_at_thresholds", "logit", target, weights, cuts, 0.0)
        with native.using(n_threads):
            return native.core.loss_of_latent(bound, latent[None], native.threads())

    # The core checks shares as it reads them, so the usual input needs no pass of its own.
    valid, target = False, Y
    if type(Y) is np.ndarray and Y.dtype == np.float64 and Y.shape == (len(latent), len(cuts) + 1):
        loss, d_latent, d_cuts, valid = evaluate(for_core(Y))
    if not valid:
        target = check_target(Y, np.arange(len(cuts) + 1), fitted=True).values
        check_lengths(len(latent), len(target), "Y", "latent")
        loss, d_latent, d_cuts, _ = evaluate(target)
    # The core takes infinity as a huge number, which a tiny share could hide.
    shut_out = np.isinf(cuts).any() and _has_share_beyond(cuts, target, weights)
    if shut_out or not loss < 1e280:
        if (bad := ~(abs(latent) < 1e250)).any():
            row = bad.argmax()
            raise ValueError(f"latent is NaN, infinite or too large in row {row}; check that row")
        raise ValueError("thresholds leave no room for a class that has a share in Y; part them")
    return loss, d_latent[0], d_cuts
