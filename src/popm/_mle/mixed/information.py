"""What a mixed model's errors need: its Hessian, by differences of the exact gradient."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ..._backend.memory import require_memory
from ..._typing import Array
from ..information import DenseInformation
from .integral import Approximation, Integral

# Two draws of probes will do if they move no estimate by this share of its standard error.
_MOST_DRAWS, _CLEARLY_SMALL = 6, 0.005


class BlockError(NamedTuple):
    """The iterative block's own."""

    estimates: float  # of the worst contrast, over its standard error
    loss: float
    variances: float  # relative, of the modes' variances; a hundredth of levels have more


class Examined(NamedTuple):
    """What holds at one point. The lists have an entry for each term's spherical effects."""

    point: Array
    information: Array
    modes: list[Array]  # (levels, width)
    mode_slopes: list[Array]  # (levels, width, parameters)
    covariances: dict[tuple[int, int], Array]  # see Integral.covariances
    block_error: BlockError


def examine(integral: Integral, point: Array, rule: Approximation, axes: Array) -> Examined:
    """Differences are taken along the columns of `axes`, in which the Hessian is near the identity.

    Along the parameters themselves, collinear columns would magnify their errors. The first axes
    move the model's parameters alone, on which the finer parts of the integral hardly depend. So
    a cheaper likelihood gives their block, if one difference of the true one confirms it.
    """
    size, step = integral.model.size, rule.tolerances.step
    effects = sum(term.levels * term.width for term in integral.terms)
    require_memory(
        3 * 8.0 * effects * len(point),
        f"a fit of {effects:,} random effects beside {size:,} fixed ones",
        "make a fixed factor with many levels a random term too",
    )
    top, modes = integral.settled(point, rule)[1], integral.modes()
    covariances, block_error = _redrawn(integral, point, rule, axes)
    whitened, moves = np.empty_like(axes), [np.empty((len(point), *mode.shape)) for mode in modes]

    def change(axis: Array, rule: Approximation, gradient: Array) -> Array:
        return (integral.evaluate(point + step * axis, rule)[1] - gradient) / step @ axes

    def fill(places: range, rule: Approximation, gradient: Array) -> None:
        for at in places:
            whitened[at] = change(axes[:, at], rule, gradient)
            for move, before, after in zip(moves, modes, integral.modes(), strict=True):
                move[at] = (after - before) / step

    fill(range(size, len(point)), rule, top)
    cheap, agrees = integral.cheaper(rule), False
    if cheap != rule and size > 2:
        true = change(axes[:, :size].sum(axis=1), rule, top)
        fill(range(size), cheap, integral.settled(point, cheap)[1])
        whitened[:size, size:] = whitened[size:, :size].T
        agrees = abs(whitened[:size].sum(axis=0) - true).max() < rule.tolerances.agreement
    if not agrees:
        fill(range(size), rule, top)
    whitened, inverse = (whitened + whitened.T) / 2, solve_triangular(axes, np.eye(len(point)))
    slopes = [np.tensordot(move, inverse, (0, 0)) for move in moves]
    error = block_error(whitened)
    return Examined(point, inverse.T @ whitened @ inverse, modes, slopes, covariances, error)


def _redrawn(
    integral: Integral, point: Array, rule: Approximation, axes: Array
) -> tuple[dict[tuple[int, int], Array], Callable[[Array], BlockError]]:
    """Evaluates the point with other draws of the probes.

    It gives the mean of their covariances, and the block's error for an information along `axes`.
    A change holds the errors of two draws, so on average it overstates by the root of 2.
    """
    (loss, gradient), draws = integral.evaluate(point, rule), [integral.covariances()]
    if not (rule.probes and integral.core.has_converged()):
        return draws[0], lambda _: BlockError(*[np.inf if rule.probes else 0.0] * 3)
    rises, slopes = [], []
    for seed in range(1, 1 + _MOST_DRAWS):
        other = integral.evaluate(point, rule._replace(seed=seed))
        rises.append(other[0] - loss)
        slopes.append((other[1] - gradient) @ axes)
        draws.append(integral.covariances())
        if seed == 2 and np.linalg.norm(slopes) < _CLEARLY_SMALL:
            break
    root, stacked = len(rises) ** 0.5, {key: np.array([d[key] for d in draws]) for key in draws[0]}
    variances = [stacked[at, at].trace(axis1=2, axis2=3) for at in range(len(integral.terms))]
    spread = max(np.quantile(v.std(axis=0) / v.mean(axis=0), 0.99) for v in variances)

    def error(information: Array) -> BlockError:
        frame = DenseInformation(information).coordinates()
        moves = [frame.pull_back(slope, 1.0) for slope in slopes]
        estimates = np.hypot(np.linalg.norm(moves, 2) / root, rule.tolerances.optimum)
        of_loss = np.hypot(np.linalg.norm(rises) / root, rule.tolerances.loss)
        return BlockError(estimates, of_loss, spread / root)

    return {key: each.mean(axis=0) for key, each in stacked.items()}, error


def variance_doubts(found: Examined, places: list[Array], hessian: Array, bread: Array) -> Array:
    """See `Errors.doubts`. They follow from how the model's covariance moves with the factors.

    As in a linear mixed model, an estimate takes in each level's effects by the slopes of that
    level's modes. The shortfall is what one Newton step towards the restricted likelihood's maximum
    would add. `hessian` is the model's block.
    """
    size, given_factors = len(hessian), DenseInformation(hessian).inverse()
    changes, entries = [], []
    for slopes, own in zip(found.mode_slopes, places, strict=True):
        spherical = slopes[:, :, :size] @ given_factors  # (levels, width, size)
        raw = np.linalg.pinv(np.tril(found.point[own])).T @ spherical
        for i, j in zip(*np.tril_indices(len(own)), strict=True):
            half = raw[:, i].T @ spherical[:, j]
            changes.append(half + half.T)
            entries.append(own[i, j])
    among = bread[np.ix_(entries, entries)]
    step = among @ np.tensordot(changes, hessian) / 2
    variances, axes = np.linalg.eigh(among)
    return np.tensordot(np.vstack([step, (axes * np.sqrt(variances.clip(0))).T]), changes, 1)
