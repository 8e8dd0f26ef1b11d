"""The likelihoods of `clm` by their definitions alone, with dense matrices and plain integrals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats
from scipy.special import gammaln, logsumexp, softmax, xlogy

from ._kernels import Array

# Each link's distribution, and the derivative of its log density.
_LINKS = {
    "logit": (stats.logistic, lambda z: -np.tanh(z / 2)),
    "probit": (stats.norm, lambda z: -z),
    "cloglog": (stats.gumbel_l, lambda z: 1 - np.exp(z)),
    "loglog": (stats.gumbel_r, lambda z: np.exp(-z) - 1),
    "cauchit": (stats.cauchy, lambda z: -2 * z / (1 + z**2)),
}
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
# Of a central difference. The nested ones are then right to about six digits.
_STEP = 1e-3


def _shares(structure: str, cuts: Array, distribution: Any) -> Array:
    padded = np.insert(cuts, 0, 0.0, axis=-1)
    if structure == "adjacent":
        return softmax(-padded.cumsum(axis=-1), axis=-1)
    if structure == "sequential":
        return -np.diff(distribution.sf(cuts).cumprod(axis=-1), prepend=1, append=0)
    below = np.diff(distribution.cdf(cuts), prepend=0, append=1)
    above = -np.diff(distribution.sf(cuts), prepend=1, append=0)
    return np.where(padded > 0, above, below)  # the one that keeps its digits


def laplace(
    cuts: ArrayLike, counts: ArrayLike, effects: ArrayLike, link: str = "logit"
) -> tuple[float, Array, Array]:
    """The log likelihood of a mixed model by Laplace's approximation, for any link.

    Row i falls in class k or below with the probability ``F(cuts[i, k] - effects[i] @ u)``, where
    u is standard normal.

    Parameters
    ----------
    cuts : array of shape (n, K - 1)
    counts : array of shape (n, K)
    effects : array of shape (n, q)
        The random effects' columns, times a factor of their covariance.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}, default="logit"

    Returns
    -------
    log_likelihood : float
    mode : array of shape (q,)
        Of u, given the counts.
    covariance : array of shape (q, q)
        Of u, given the counts.

    Examples
    --------
    >>> value, mode, _ = laplace([[0.0], [0.0]], [[3, 1], [1, 3]], [[1, 0], [0, 1]])
    >>> round(value, 3), mode.round(3)
    (-5.705, array([-0.505,  0.505]))
    """
    cuts, counts, effects = (np.asarray(part, dtype=np.float64) for part in (cuts, counts, effects))
    distribution, score = _LINKS[link]
    identity = np.eye(effects.shape[1])

    def joint(u: Array) -> tuple[float, Array, Array]:
        z = cuts - (effects @ u)[:, None]
        shares = np.where(counts > 0, _shares("cumulative", z, distribution).clip(1e-300), 1.0)
        density = distribution.pdf(z)
        slope = np.diff(density, prepend=0, append=0) / shares
        bend = slope**2 - np.diff(density * score(z), prepend=0, append=0) / shares
        loss = u @ u / 2 - (counts * np.log(shares)).sum()
        gradient = u + effects.T @ (counts * slope).sum(axis=1)
        return loss, gradient, identity + effects.T * (counts * bend).sum(axis=1) @ effects

    search = {"jac": True, "hess": lambda u: joint(u)[2], "method": "trust-exact"}
    mode = optimize.minimize(lambda u: joint(u)[:2], np.zeros(len(identity)), **search).x
    for _ in range(3):  # Newton's steps, to the last digits
        _, gradient, hessian = joint(mode)
        mode = mode - np.linalg.solve(hessian, gradient)
    loss, _, hessian = joint(mode)
    return float(-loss - np.linalg.slogdet(hessian)[1] / 2), mode, np.linalg.inv(hessian)


def latent_noise_likelihood(
    cuts: ArrayLike, target: ArrayLike, sd: float, precision: float, link: str = "logit"
) -> float:
    """The log likelihood of one row that is Dirichlet around ``F(cuts - sd * z)``, for a normal z.

    Parameters
    ----------
    cuts : array of shape (K - 1,)
    target : array of shape (K,)
        Counts if they are integers, and otherwise positive shares.
    sd, precision : float
        For counts, `precision` may be infinite.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}, default="logit"

    Examples
    --------
    >>> round(latent_noise_likelihood([0.0], [1, 0], sd=2.0, precision=10.0), 4)
    -0.6931
    """
    cuts, y, distribution = np.asarray(cuts), np.asarray(target), _LINKS[link][0]

    def log_integrand(z: Array) -> Array:
        shares = _shares("cumulative", cuts - sd * z[:, None], distribution).clip(1e-300)
        a = precision * shares
        if y.dtype.kind == "f":
            given = gammaln(precision) + (xlogy(a - 1, y) - gammaln(a)).sum(axis=1)
        elif precision == np.inf:
            given = xlogy(y, shares).sum(axis=1)
        else:
            given = (gammaln(a + y) - gammaln(a)).sum(axis=1)
            given += gammaln(precision) - gammaln(precision + y.sum())
        return given - (z**2 + np.log(2 * np.pi)) / 2

    # A scan finds where the mass lies, and closes in while that takes up little of it.
    low, high = -60.0, 60.0
    with np.errstate(over="ignore"):
        while True:
            z = np.linspace(low, high, 1201)
            heights = log_integrand(z)
            first, last = np.flatnonzero(heights > heights.max() - 40)[[0, -1]]
            low, high = z[max(first - 1, 0)], z[min(last + 1, len(z) - 1)]
            if last - first > 100:
                break
        edges, width = np.linspace(low, high, 200, endpoint=False, retstep=True)
        heights = log_integrand((edges[:, None] + width * (_NODES + 1) / 2).ravel())
    coefficient = 0.0 if y.dtype.kind == "f" else gammaln(y.sum() + 1) - gammaln(y + 1).sum()
    return float(coefficient + logsumexp(heights, b=np.tile(_WEIGHTS * width / 2, len(edges))))


class StructureFit(NamedTuple):
    """`parameters` lists the thresholds, those of each nominal column, and then the slopes."""

    parameters: Array
    covariance: Array
    log_likelihood: float


def _slopes(function: Callable[[Array], Array], points: Array) -> Array:
    """By the five-point rule, along a new first axis. `function` takes any stack of points."""
    moves = _STEP * np.eye(points.shape[-1]).reshape(points.shape[-1], *[1] * (points.ndim - 1), -1)
    near, far = (function(points + k * moves) - function(points - k * moves) for k in (1, 2))
    return (8 * near - far) / (12 * _STEP)


def fit_structure(
    X: Array,
    counts: Array,
    structure: str,
    *,
    nominal: Array | None = None,
    distribution: Any = stats.logistic,
    firth: bool = False,
) -> StructureFit:
    """Fit (n, K) counts, with the cuts ``thresholds + nominal @ effects - X @ slopes``.

    The covariance inverts the observed information, or the expected one with `firth` and for a
    sequential model.

    Examples
    --------
    >>> fit_structure(np.eye(2)[:, 1:], np.array([[3, 1], [1, 3]]), "adjacent").parameters.round(2)
    array([1.1, 2.2])
    """
    columns = np.column_stack([np.ones(len(X))] + ([] if nominal is None else [nominal]))
    count = counts.shape[1] - 1
    first = count * columns.shape[1]

    def shares(points: Array) -> Array:
        thresholds = columns @ points[..., :first].reshape(*points.shape[:-1], -1, count)
        latent = points[..., first:] @ X.T
        return _shares(structure, thresholds - latent[..., None], distribution)

    def log_likelihood(points: Array) -> Array:
        return (counts * np.log(np.maximum(shares(points), 1e-300))).sum(axis=(-2, -1))

    def expected(points: Array) -> Array:
        slopes, votes = _slopes(shares, points), counts.sum(axis=1, keepdims=True)
        return np.einsum("a...ik,b...ik->...ab", slopes * votes / shares(points), slopes)

    def loss(points: Array) -> Array:
        penalty = np.linalg.slogdet(expected(points))[1] / 2 if firth else 0.0
        return -log_likelihood(points) - penalty

    start = np.zeros(first + X.shape[1])
    start[:count] = np.linspace(-1, 1, count)
    point = optimize.minimize(loss, start, jac=lambda at: _slopes(loss, at), tol=1e-6).x
    if firth or structure == "sequential":
        information = expected(point)
    else:
        information = _slopes(lambda at: np.moveaxis(_slopes(loss, at), 0, -1), point)
    return StructureFit(point, np.linalg.inv(information), float(log_likelihood(point)))
