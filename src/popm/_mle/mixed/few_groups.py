"""How far the errors of fixed effects can be trusted, when few groups decide the variances."""

import numpy as np

from ..._typing import Array
from ..information import DenseInformation
from .information import Examined


def variance_doubts(
    found: Examined, places: list[Array], information: Array, covariance: Array
) -> Array:
    """See `Errors.doubts`. They follow from how the model's covariance moves with the factors.

    `information` is the model's block. As in a linear mixed model, an estimate takes in each
    level's effects by the slopes of that level's modes. The shortfall is what one Newton step
    towards the restricted likelihood's maximum would add.
    """
    size, given_factors = len(information), DenseInformation(information).inverse()
    changes, entries = [], []
    for slopes, own in zip(found.mode_slopes, places, strict=True):
        spherical = slopes[:, :, :size] @ given_factors  # (levels, width, size)
        raw = np.linalg.pinv(np.tril(found.point[own])).T @ spherical
        for i, j in zip(*np.tril_indices(len(own)), strict=True):
            half = raw[:, i].T @ spherical[:, j]
            changes.append(half + half.T)
            entries.append(own[i, j])
    among = covariance[np.ix_(entries, entries)]
    step = among @ np.tensordot(changes, information) / 2
    variances, axes = np.linalg.eigh(among)
    return np.tensordot(np.vstack([step, (axes * np.sqrt(variances.clip(0))).T]), changes, 1)
