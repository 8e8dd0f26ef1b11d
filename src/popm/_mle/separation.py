"""Directions in which a likelihood has no maximum, since the data set no bound on them."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from .._backend.linalg import is_definite
from .._typing import Array
from .comparisons.nesting import overlap
from .cuts import CutModel, dense

# The curvature of a direction that moves the cuts by 1 (root mean square), below which it is flat.
# That is a standard error of 100 on the latent scale.
_FLAT = 1e-4
# A squared Wald statistic. It falls to 0 under separation, whereas an outlier in a column makes
# its direction look flat but leaves the evidence for it.
_NO_EVIDENCE = 1e-5
# A log ratio of latent spreads, 20,000 to 1, which is on its way to 0 or infinity.
_COLLAPSED = 10.0
# The share of a column's distinct values left out at each end, since an outlier is no collapse.
_TRIMMED = 0.05


def flat_directions(
    model: CutModel, information: Array, point: Array, rises: Callable[[Array], bool]
) -> tuple[Array, Array]:
    """Directions in which the likelihood has no maximum, and what must be added to invert it.

    `information` is for rows of mean weight 1. The second result has a column for each
    direction too, and its outer product is the addition. `rises` says whether a move of the point
    raises the loss.
    """
    size = model.size
    none = np.zeros((len(point), 0))
    unit = np.sqrt(model.mean_squares())[:, None]
    curvature = information[:size, :size] / unit / unit.T
    # No eigenvalue of `gram` exceeds its trace, so most fits are cleared without reading a row.
    if is_definite(curvature, _FLAT * size):
        return none, none
    gram = overlap(model, model) / unit / unit.T
    if is_definite(curvature - _FLAT * gram, 0.0):
        return none, none
    gram.flat[:: size + 1] += 1e-13
    values, vectors = linalg.eigh(curvature, gram, subset_by_value=(-_FLAT, _FLAT))
    duals = gram @ vectors * unit
    distances = point[:size] @ duals
    flat = abs(values) * distances**2 < _NO_EVIDENCE
    nuisance = ((0, len(point) - size), (0, 0))
    vectors, duals = np.pad(vectors / unit, nuisance), np.pad(duals, nuisance)
    # A heavy tail runs off so far that its curvature is rounding. Twice as far is then no worse.
    if not flat.all() and not rises(vectors @ distances):
        flat[:] = True
    for place in np.flatnonzero(~flat):
        flat[place] = not rises(vectors[:, place] * distances[place])
    return vectors[:, flat], duals[:, flat]


def collapsed_scales(model: CutModel, point: Array) -> Array:
    """Which scale effects have run off, as they do for a level that keeps to one middle class."""
    spans = dense(model.scale.max(axis=0) - model.scale.min(axis=0)).ravel()
    sizes = abs(point[model.slices.scale])
    for column in np.flatnonzero(sizes * spans > _COLLAPSED):
        values = np.unique(dense(model.scale[:, [column]]))
        end = int(_TRIMMED * len(values))
        spans[column] = values[~end] - values[end]
    return sizes * spans > _COLLAPSED
