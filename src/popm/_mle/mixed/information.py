"""The Hessian of a mixed model's likelihood, by differences of its exact gradient."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ..._backend.memory import require_memory
from ..._typing import Array
from ..cuts import CutModel
from ..information import whitening
from .integral import Integral

# The gradient is right to about 1e-10 standard errors, and third derivatives are below 1. So a
# difference over this many errors is right to about five digits.
_STEP = 2e-5
# How far a cheaper likelihood's Hessian may be from the true one. Errors then have four digits.
_AGREEMENT = 1e-4


class Examined(NamedTuple):
    """What holds at one point. The lists have an entry for each term's spherical effects."""

    point: Array
    information: Array
    modes: list[Array]  # (levels, width)
    mode_slopes: list[Array]  # (levels, width, parameters)
    covariances: dict[tuple[int, int], Array]  # see Integral.covariances


def examine(
    integral: Integral, model: CutModel, point: Array, nodes: int, guide: Array
) -> Examined:
    """Differences are taken along axes in which `guide`, a rough Hessian, is the identity.

    Along the parameters themselves, collinear columns would magnify their errors. The first axes
    move the model's parameters alone, on which the finer parts of the integral hardly depend. So
    a cheaper likelihood gives their block, if one difference of the true one confirms it.
    """
    size, own = model.size, np.arange(model.size, len(point))
    effects = sum(columns.size for columns in integral.columns)
    require_memory(
        3 * 8.0 * effects * len(point),
        f"a fit of {effects:,} random effects beside {size:,} fixed ones",
        "make a fixed factor with many levels a random term too",
    )
    guide = guide.copy()
    guide[own, own] = abs(guide[own, own]) + 1.0  # a flat profile must not make a step long
    frame = whitening(guide)
    inverse = frame.factor.T * frame.size  # from a move to its coordinates
    axes = solve_triangular(inverse, np.eye(len(point)))
    gradient = integral.settled(model, point, nodes).gradient
    modes, covariances = integral.modes(), integral.covariances()
    whitened = np.empty_like(axes)
    moves = [np.empty((len(point), *mode.shape)) for mode in modes]

    def change(axis: Array, nodes: int, gradient: Array) -> Array:
        moved = integral.evaluate(model, point + _STEP * axis, nodes).gradient
        return (moved - gradient) / _STEP @ axes

    def fill(places: range, nodes: int, gradient: Array) -> None:
        for at in places:
            whitened[at] = change(axes[:, at], nodes, gradient)
            for move, before, after in zip(moves, modes, integral.modes(), strict=True):
                move[at] = (after - before) / _STEP

    fill(range(size, len(point)), nodes, gradient)
    cheap = integral.cheaper(nodes)
    if cheap != nodes:
        true = change(axes[:, :size].sum(axis=1), nodes, gradient)
        fill(range(size), cheap, integral.settled(model, point, cheap).gradient)
        whitened[:size, size:] = whitened[size:, :size].T
        if not abs(whitened[:size].sum(axis=0) - true).max() < _AGREEMENT:
            cheap = nodes
    if cheap == nodes:
        fill(range(size), nodes, gradient)
    information = inverse.T @ ((whitened + whitened.T) / 2) @ inverse
    slopes = [np.tensordot(move, inverse, (0, 0)) for move in moves]
    return Examined(point, information, modes, slopes, covariances)
