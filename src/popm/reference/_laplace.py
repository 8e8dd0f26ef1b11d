"""Laplace's approximation to a cumulative model with random effects, with dense matrices."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats

from ._kernels import Array

# Each link's distribution, and the derivative of its log density.
_LINKS = {
    "logit": (stats.logistic, lambda z: -np.tanh(z / 2)),
    "probit": (stats.norm, lambda z: -z),
    "cloglog": (stats.gumbel_l, lambda z: 1 - np.exp(z)),
    "loglog": (stats.gumbel_r, lambda z: np.exp(-z) - 1),
    "cauchit": (stats.cauchy, lambda z: -2 * z / (1 + z**2)),
}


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
    >>> from popm import reference
    >>> value, mode, _ = reference.laplace([[0.0], [0.0]], [[3, 1], [1, 3]], [[1, 0], [0, 1]])
    >>> round(value, 3), mode.round(3)
    (-5.705, array([-0.505,  0.505]))
    """
    cuts, counts, effects = (np.asarray(part, dtype=np.float64) for part in (cuts, counts, effects))
    distribution, score = _LINKS[link]
    identity = np.eye(effects.shape[1])

    def by_class(values: Array, first: float, last: float) -> Array:
        return np.diff(values, prepend=first, append=last)

    def joint(u: Array) -> tuple[float, Array, Array]:
        z = cuts - (effects @ u)[:, None]
        below = by_class(distribution.cdf(z), 0, 1)
        above = -by_class(distribution.sf(z), 1, 0)
        shares = np.where(np.pad(z, ((0, 0), (1, 0))) > 0, above, below)  # the one that is exact
        shares = np.where(counts > 0, np.maximum(shares, 1e-300), 1.0)
        density = distribution.pdf(z)
        slope = by_class(density, 0, 0) / shares
        bend = slope**2 - by_class(density * score(z), 0, 0) / shares
        loss = u @ u / 2 - (counts * np.log(shares)).sum()
        gradient = u + effects.T @ (counts * slope).sum(axis=1)
        return loss, gradient, identity + effects.T * (counts * bend).sum(axis=1) @ effects

    mode = optimize.minimize(
        lambda u: joint(u)[:2],
        np.zeros(len(identity)),
        jac=True,
        hess=lambda u: joint(u)[2],
        method="trust-exact",
    ).x
    for _ in range(3):  # Newton's steps, to the last digits
        _, gradient, hessian = joint(mode)
        mode = mode - np.linalg.solve(hessian, gradient)
    loss, _, hessian = joint(mode)
    return float(-loss - np.linalg.slogdet(hessian)[1] / 2), mode, np.linalg.inv(hessian)
