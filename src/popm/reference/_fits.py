"""Fits by scipy's L-BFGS-B, with no preconditioner.

Large products go through scipy's BLAS, which L-BFGS-B uses too: numpy's would fight it for cores.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.blas import dgemm, dgemv, dtrmv
from scipy.optimize import minimize
from scipy.special import expit, logit

from . import _kernels
from ._kernels import Array
from ._losses import Evaluation, ordered_loss, smooth_maec_loss, threshold_log_loss, weighted_shares


@dataclass(frozen=True)
class ReferenceFit:
    """Cumulative shares ``sigmoid(thresholds - features(X) @ coef)``, sorted in each row."""

    features: Callable[[ArrayLike], Array]
    coef: Array
    thresholds: Array
    objective: float
    n_iter: int

    def predict(self, X: ArrayLike) -> Array:
        """Shares of shape (n, K)."""
        latent = self.features(X) @ self.coef
        cumulative = expit(self.thresholds - (latent if latent.ndim == 2 else latent[:, None]))
        return np.diff(np.sort(cumulative, axis=1), axis=1, prepend=0, append=1)


def _standardizer(X: Array, mass: Array, standardize: bool) -> tuple[Array, Array]:
    """Weighted means, and the inverse of population deviations: 0 for a constant feature."""
    if not standardize:
        return np.zeros(X.shape[1]), np.ones(X.shape[1])
    weights = mass.sum(axis=0) / mass.sum()
    mean = weights @ X
    deviation = np.sqrt(weights @ (X - mean) ** 2)
    return mean, 1 / np.where(deviation > 1e-13 * abs(mean), deviation, np.inf)


def _marginal_thresholds(mass: Array) -> Array:
    return logit(mass.sum(axis=1).cumsum()[:-1] / mass.sum())


def _minimize(
    evaluate: Callable[[Array, Array], Evaluation],
    coef: Array,
    parameters: Array,
    alpha: float,
    weight: float,
    tol: float,
    max_iter: int,
) -> tuple[Array, Array, float, int]:
    """Minimise the loss plus ``alpha / 2 * |coef|^2``, to slopes of `tol` per unit of weight."""

    def unpack(point: Array) -> tuple[Array, Array]:
        return point[: coef.size].reshape(coef.shape), point[coef.size :]

    def objective(point: Array) -> tuple[float, Array]:
        at, rest = unpack(point)
        loss, d_coef, d_parameters = evaluate(at, rest)
        gradient = np.append(d_coef + alpha * at, d_parameters)
        return (loss + alpha / 2 * (at * at).sum()) / weight, gradient / weight

    options = {"gtol": tol, "ftol": 0, "maxiter": max_iter, "maxfun": 2 * max_iter + 50}
    end = minimize(
        objective, np.append(coef, parameters), jac=True, method="L-BFGS-B", options=options
    )
    return *unpack(end.x), end.fun * weight, end.nit


def _fit_ordered(
    Z: Array, mass: Array, alpha: float, tol: float, max_iter: int, is_triangular: bool = False
) -> tuple[Array, Array, float, int]:
    """Thresholds stay in order because the unknowns are the first, then the logs of the gaps."""
    Z = np.asfortranarray(Z)
    times = partial(dtrmv, Z, lower=1) if is_triangular else partial(dgemv, 1.0, Z)

    def thresholds(free: Array) -> Array:
        return np.append(free[0], np.exp(free[1:])).cumsum()

    def evaluate(coef: Array, free: Array) -> Evaluation:
        loss, d_latent, d_thresholds = ordered_loss(times(coef), thresholds(free), mass)
        d_free = d_thresholds[::-1].cumsum()[::-1] * np.append(1, np.exp(free[1:]))
        return loss, times(d_latent, trans=1), d_free

    start = _marginal_thresholds(mass)
    free = np.append(start[0], np.log(np.diff(start)))
    coef, free, value, n_iter = _minimize(
        evaluate, np.zeros(Z.shape[1]), free, alpha, mass.sum(), tol, max_iter
    )
    return coef, thresholds(free), value, n_iter


def fit_linear(
    X: ArrayLike,
    Y: ArrayLike,
    *,
    alpha: float = 0.0,
    sample_weight: ArrayLike | None = None,
    standardize: bool = True,
    tol: float = 1e-8,
    max_iter: int = 10_000,
) -> ReferenceFit:
    """Fit the model of `popm.ProportionalOdds`.

    Parameters
    ----------
    X, Y, alpha, sample_weight, standardize
        As for the estimator.
    tol : float, default=1e-8
        Stop once no entry of the gradient, per unit of weight, is larger.
    max_iter : int, default=10000

    Returns
    -------
    fit
        With ``predict(X)``, ``coef`` and ``thresholds`` in the units of X, the penalised sum
        ``objective``, and ``n_iter``.

    Examples
    --------
    >>> fit = fit_linear([[0.0], [1.0], [2.0]], [[8, 1, 1], [3, 4, 3], [1, 1, 8]])
    >>> fit.predict([[1.0]]).round(2)
    array([[0.35, 0.31, 0.35]])
    """
    X, mass = np.asarray(X, dtype=np.float64), weighted_shares(Y, sample_weight)
    mean, scale = _standardizer(X, mass, standardize)
    coef, thresholds, value, n_iter = _fit_ordered((X - mean) * scale, mass, alpha, tol, max_iter)
    return ReferenceFit(np.asarray, coef * scale, thresholds + mean @ (coef * scale), value, n_iter)


def _kernel_features(
    X: ArrayLike, mass: Array, standardize: bool, kernel: str, gamma: float | None, **settings: Any
) -> tuple[Callable[[ArrayLike], Array], Array]:
    """Kernel values against the training rows, and the lower Cholesky factor of their own."""
    X = np.asarray(X, dtype=np.float64)
    mean, scale = _standardizer(X, mass, standardize)
    centres = (X - mean) * scale
    if kernel != "polynomial":
        settings = {}
    if kernel != "linear":
        settings["gamma"] = gamma

    def features(rows: ArrayLike) -> Array:
        return getattr(_kernels, kernel)((np.asarray(rows) - mean) * scale, centres, **settings)

    gram = features(X)
    # Gram matrices of ordinary data are singular but for this jitter.
    gram.flat[:: len(gram) + 1] += 1e-14 * (gram.trace() or 1.0)
    return features, cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)


def fit_kernel(
    X: ArrayLike,
    Y: ArrayLike,
    *,
    alpha: float,
    gamma: float | None = None,
    kernel: str = "rbf",
    degree: int = 3,
    coef0: float = 1.0,
    sample_weight: ArrayLike | None = None,
    standardize: bool = True,
    tol: float = 1e-8,
    max_iter: int = 10_000,
) -> ReferenceFit:
    """Fit the exact model of `popm.KernelProportionalOdds`.

    With ``K = L L'``, the latent score is ``L b`` and its squared norm is ``|b|^2``. Parameters are
    those of the estimator and of `fit_linear`. In the result, ``coef`` has one entry a row of X.

    Examples
    --------
    >>> X, Y = [[0.0], [1.0], [2.0]], [[8, 1, 1], [1, 1, 8], [8, 1, 1]]
    >>> fit_kernel(X, Y, alpha=0.1).predict(X).argmax(axis=1)
    array([0, 2, 0])
    """
    mass = weighted_shares(Y, sample_weight)
    features, L = _kernel_features(X, mass, standardize, kernel, gamma, degree=degree, coef0=coef0)
    coef, thresholds, value, n_iter = _fit_ordered(L, mass, alpha, tol, max_iter, True)
    dual = solve_triangular(L, coef, lower=True, trans=1)
    return ReferenceFit(features, dual, thresholds, value, n_iter)


def fit_generalized(
    X: ArrayLike,
    Y: ArrayLike,
    *,
    alpha: float,
    deviation: float,
    loss: str = "log",
    gamma: float | None = None,
    kernel: str = "rbf",
    degree: int = 3,
    coef0: float = 1.0,
    sample_weight: ArrayLike | None = None,
    standardize: bool = True,
    tol: float = 1e-8,
    max_iter: int = 10_000,
) -> ReferenceFit:
    """Fit the exact model of `popm.KernelGeneralizedOdds`.

    Cumulative share k is ``sigmoid(thresholds[k] - g - d_k)``. The penalty on g is `alpha`, and on
    each d_k ``alpha / deviation``. `loss` is "log", or "maec", which starts from the log fit.
    Otherwise as `fit_kernel`; ``coef`` has a column for each ``g + d_k``.

    Examples
    --------
    >>> X, Y = [[0.0], [1.0], [2.0]], [[8, 1, 1], [1, 8, 1], [1, 1, 8]]
    >>> fit_generalized(X, Y, alpha=0.1, deviation=1.0).predict(X).argmax(axis=1)
    array([0, 1, 2])
    """
    stages = {"log": [threshold_log_loss], "maec": [threshold_log_loss, smooth_maec_loss]}[loss]
    mass = weighted_shares(Y, sample_weight)
    weights, below = mass.sum(axis=0), weighted_shares(Y, None).cumsum(axis=0)[:-1]
    features, L = _kernel_features(X, mass, standardize, kernel, gamma, degree=degree, coef0=coef0)
    # Column 0 of the unknowns is g. Column k is d_k / sqrt(deviation), so all take one penalty.
    root = np.sqrt(deviation)

    def scores(coef: Array) -> Array:
        return coef[:, :1] + root * coef[:, 1:]

    def evaluate(stage: Callable[..., Evaluation], coef: Array, thresholds: Array) -> Evaluation:
        latent = dgemm(1.0, L, scores(coef)).T
        value, d_latent, d_thresholds = stage(latent, thresholds, below, weights)
        d_scores = dgemm(1.0, L, d_latent.T, trans_a=1)
        return value, np.column_stack([d_scores.sum(axis=1), root * d_scores]), d_thresholds

    coef, thresholds, n_iter = np.zeros((len(L), len(mass))), _marginal_thresholds(mass), 0
    for stage in stages:
        coef, thresholds, value, steps = _minimize(
            partial(evaluate, stage), coef, thresholds, alpha, mass.sum(), tol, max_iter
        )
        n_iter += steps
    dual = solve_triangular(L, scores(coef), lower=True, trans=1)
    return ReferenceFit(features, dual, thresholds, value, n_iter)
