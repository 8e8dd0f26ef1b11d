"""The Hessian of a mixed model's likelihood, by differences of its exact gradient."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from ..._backend.memory import require_memory
from ..._typing import Array
from ..cuts import CutModel
from .approximation import Approximation
from .integral import Integral
from .redraws import BlockError, Redraws
from .terms import RandomTerm


class Examined(NamedTuple):
    """What holds at one point. The lists have an entry for each term's spherical effects."""

    point: Array
    information: Array
    modes: list[Array]  # (levels, width)
    mode_slopes: list[Array]  # (levels, width, parameters)
    covariances: dict[tuple[int, int], Array]  # see Integral.covariances
    block_error: BlockError


def examine(
    integral: Integral, model: CutModel, point: Array, rule: Approximation, axes: Array
) -> Examined:
    """Differences are taken along the columns of `axes`, in which the Hessian is near the identity.

    Along the parameters themselves, collinear columns would magnify their errors. The first axes
    move the model's parameters alone, on which the finer parts of the integral hardly depend. So
    a cheaper likelihood gives their block, if one difference of the true one confirms it.
    """
    size, step = model.size, rule.tolerances.step
    effects = sum(columns.size for columns in integral.columns)
    require_memory(
        3 * 8.0 * effects * len(point),
        f"a fit of {effects:,} random effects beside {size:,} fixed ones",
        "make a fixed factor with many levels a random term too",
    )
    top = integral.settled(model, point, rule)
    modes, redraws = integral.modes(), Redraws(integral, model, point, rule, axes)
    whitened = np.empty_like(axes)
    moves = [np.empty((len(point), *mode.shape)) for mode in modes]

    def change(axis: Array, rule: Approximation, gradient: Array) -> Array:
        moved = integral.evaluate(model, point + step * axis, rule).gradient
        return (moved - gradient) / step @ axes

    def fill(places: range, rule: Approximation, gradient: Array) -> None:
        for at in places:
            whitened[at] = change(axes[:, at], rule, gradient)
            for move, before, after in zip(moves, modes, integral.modes(), strict=True):
                move[at] = (after - before) / step

    fill(range(size, len(point)), rule, top.gradient)
    cheap = integral.cheaper(rule) if size > 2 else rule
    if cheap != rule:
        true = change(axes[:, :size].sum(axis=1), rule, top.gradient)
        fill(range(size), cheap, integral.settled(model, point, cheap).gradient)
        whitened[:size, size:] = whitened[size:, :size].T
        if not abs(whitened[:size].sum(axis=0) - true).max() < rule.tolerances.agreement:
            cheap = rule
    if cheap == rule:
        fill(range(size), rule, top.gradient)
    whitened = (whitened + whitened.T) / 2
    inverse = solve_triangular(axes, np.eye(len(point)))
    slopes = [np.tensordot(move, inverse, (0, 0)) for move in moves]
    information = inverse.T @ whitened @ inverse
    return Examined(
        point, information, modes, slopes, redraws.covariances(), redraws.error(whitened)
    )


def factor_curvature(
    term: RandomTerm, factor: Array, sources: Array, slopes: Array, curvatures: Array
) -> Array:
    """The Hessian in a factor's entries if rows were normal, and the other effects known.

    See `Integral.row_slopes`. With a level's score s, whose marginal variance is V, the loss has
    the gradient (V - s s') / 2 in the covariance.
    """
    z, width = term.slopes[sources], term.width
    levels = csr_array((np.ones(len(z)), (term.codes[sources], np.arange(len(z)))))
    scores, weighted = levels @ (z * slopes[:, None]), z * curvatures.clip(0)[:, None]
    precisions = np.stack([levels @ (weighted * column[:, None]) for column in z.T], axis=1)
    variances = np.linalg.solve(np.eye(width) + precisions @ (factor @ factor.T), precisions)
    squares = scores[:, :, None] * scores[:, None]
    rows, columns = np.tril_indices(width)
    changes = np.eye(width)[rows, :, None] * factor.T[columns, None]  # of the covariance
    changes = changes + changes.transpose(0, 2, 1)
    both = np.tensordot(squares - variances / 2, variances, (0, 0))
    curved = np.tensordot(np.tensordot(changes, both, ([1, 2], [1, 2])), changes, ([1, 2], [1, 2]))
    by_covariance = (variances - squares).sum(axis=0)[np.ix_(rows, rows)]
    return curved + by_covariance * (columns == columns[:, None])
