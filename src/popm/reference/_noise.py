"""The paper's equation 13 with its latent noise integrated out, by Gauss-Legendre panels."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, logsumexp, xlogy

from ._kernels import Array
from ._laplace import _LINKS

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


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
    >>> from popm import reference
    >>> round(reference.latent_noise_likelihood([0.0], [1, 0], sd=2.0, precision=10.0), 4)
    -0.6931
    """
    y, distribution = np.asarray(target), _LINKS[link][0]

    def log_integrand(z: Array) -> Array:
        moved = np.asarray(cuts) - sd * z[:, None]
        below = np.diff(distribution.cdf(moved), prepend=0, append=1)
        above = -np.diff(distribution.sf(moved), prepend=1, append=0)
        shares = np.where(np.pad(moved, ((0, 0), (1, 0))) > 0, above, below).clip(1e-300)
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
