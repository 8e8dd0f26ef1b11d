"""The Hessian of a mixed model's likelihood, by differences of its exact gradient."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from ..._backend.memory import require_memory
from ..._typing import Array
from ..cuts import CutModel
from ..information import whitening
from .approximation import Approximation, Tolerances
from .integral import Integral
from .terms import RandomTerm

# Other draws of the iterative block's probes, which show its error. Two will do if they move no
# estimate by as much as this share of its standard error.
_MOST_REDRAWS, _CLEARLY_SMALL = 6, 0.005


class Examined(NamedTuple):
    """What holds at one point. The lists have an entry for each term's spherical effects."""

    point: Array
    information: Array
    modes: list[Array]  # (levels, width)
    mode_slopes: list[Array]  # (levels, width, parameters)
    covariances: dict[tuple[int, int], Array]  # see Integral.covariances
    # The iterative block's own error: in any estimate, over its standard error; and in the loss.
    noise: tuple[float, float]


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
    modes, covariances = integral.modes(), integral.covariances()
    redrawn: list[Array] = []
    for draw in range(1, 1 + _MOST_REDRAWS) if rule.probes else ():
        if draw == 3 and np.linalg.norm(np.array(redrawn)[:, 1:]) < _CLEARLY_SMALL:
            break
        other = integral.evaluate(model, point, rule._replace(seed=draw))
        redrawn.append(np.append(other.loss - top.loss, (other.gradient - top.gradient) @ axes))
        for key, found in integral.covariances().items():  # their running mean
            covariances[key] += (found - covariances[key]) / (draw + 1)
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
    noise = _noise(np.array(redrawn), whitened, rule.tolerances) if rule.probes else (0.0, 0.0)
    noise = noise if top.has_converged else (np.inf, np.inf)
    return Examined(point, inverse.T @ whitened @ inverse, modes, slopes, covariances, noise)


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
    return curved + (variances - squares).sum(axis=0)[np.ix_(rows, rows)] * (
        columns == columns[:, None]
    )


def _noise(redrawn: Array, information: Array, tolerances: Tolerances) -> tuple[float, float]:
    """Root mean squares of how far other draws move the worst contrast, and the loss.

    They take in the errors of both draws, so on average they overstate by the root of 2. The
    search's own tolerances are added.
    """
    frame = whitening(information)
    moves = [frame.pull_back(change, 1.0) for change in redrawn[:, 1:]]
    sizes = np.array([np.linalg.norm(moves, 2), np.linalg.norm(redrawn[:, 0])]) / len(moves) ** 0.5
    return tuple(np.hypot(sizes, [tolerances.optimum, tolerances.loss]).tolist())
