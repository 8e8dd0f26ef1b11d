"""Learned links on scipy's B-splines, with dense matrices and no bins."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline
from scipy.linalg import block_diag, solve_triangular
from scipy.special import expit

from ._fits import _fit_ordered, _kernel_features, _minimize, _standardizer
from ._kernels import Array
from ._losses import Evaluation, threshold_log_loss, weighted_shares


@dataclass(frozen=True)
class Splines:
    """Cubic B-splines on even knots from `low` to `high`, which go straight on beyond them."""

    low: float
    high: float
    intervals: int

    @property
    def step(self) -> float:
        return (self.high - self.low) / self.intervals

    def __call__(self, scores: Array) -> tuple[Array, Array]:
        """Their values and their slopes, one column a score."""
        knots = self.low + self.step * np.arange(-3, self.intervals + 4)
        basis = BSpline(knots, np.eye(self.intervals + 3), 3)
        inside = scores.clip(self.low, self.high)
        slopes = basis(inside, 1).T
        return basis(inside).T + (scores - inside) * slopes, slopes


@dataclass(frozen=True)
class LinksFit:
    """Cumulative shares ``sigmoid(curves @ splines(features(X) @ coef))``, sorted in each row."""

    features: Callable[[ArrayLike], Array]
    coef: Array
    splines: Splines
    curves: Array
    n_iter: int

    def predict(self, X: ArrayLike) -> Array:
        """Shares of shape (n, K)."""
        cuts = self.curves @ self.splines(self.features(X) @ self.coef)[0]
        return np.diff(expit(np.sort(cuts.T, axis=1)), axis=1, prepend=0, append=1)


def _splines(scores: Array, weights: Array, thresholds: Array) -> Splines:
    """Over the scores, to three deviations from their mean and to 8 past the thresholds."""
    near = scores.clip(thresholds[0] - 8, thresholds[-1] + 8)
    mean = np.average(near, weights=weights)
    reach = 3 * np.sqrt(np.cov(near, aweights=weights, ddof=0))
    intervals = int(np.clip(96 // len(thresholds), 4, 16))
    return Splines(max(near.min(), mean - reach), min(near.max(), mean + reach), intervals)


def _prior_factor(count: int, slopes: int) -> Array:
    """The Cholesky factor of the log slopes' correlation, across curves and along them."""
    places = np.arange(slopes) / slopes
    along = np.exp(-4 * abs(places[:, None] - places))
    return np.linalg.cholesky(np.kron((1 + np.eye(count)) / 2, along))


def _held_moves(curves: Array, basis: Array, weights: Array) -> Array:
    """The information, projected on sliding and on stretching the curves along the score."""
    cuts = curves @ basis
    information = block_diag(*((basis * v) @ basis.T for v in weights * expit(cuts) * expit(-cuts)))
    slide = np.gradient(curves, axis=1)
    moves = np.array([slide.ravel(), (slide * np.arange(curves.shape[1])).ravel()])
    felt = moves @ information
    return felt.T @ np.linalg.solve(felt @ moves.T, felt)


def fit_learned_links(
    X: ArrayLike,
    Y: ArrayLike,
    *,
    smoothing: float,
    alpha: float = 0.1,
    kernel: str = "linear",
    sample_weight: ArrayLike | None = None,
    standardize: bool = True,
    tol: float = 1e-8,
    max_iter: int = 10_000,
    **settings: Any,
) -> LinksFit:
    """Fit the exact model of `popm.LearnedLinks`, at a given finite `smoothing`.

    It fits logistic links, then curves for that score, and then both together, with the curves
    held against sliding and stretching. `settings` are the kernel's gamma, degree and coef0. Other
    parameters are those of the estimator and of `fit_linear`.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 50)
    >>> low = 0.2 + 0.6 / (1 + np.exp(4 * x))
    >>> fit = fit_learned_links(x[:, None], np.column_stack([low, 1 - low]), smoothing=1e-3)
    >>> fit.predict([[-2.0]]).round(1)
    array([[0.8, 0.2]])
    """
    X, mass = np.asarray(X, dtype=np.float64), weighted_shares(Y, sample_weight)
    weights, below = mass.sum(axis=0), weighted_shares(Y, None).cumsum(axis=0)[:-1]
    features: Callable[[ArrayLike], Array]
    if kernel == "linear":
        mean, scale = _standardizer(X, mass, True)
        scale = scale if standardize else np.ones(len(scale))

        def features(rows: ArrayLike) -> Array:
            return (np.asarray(rows) - mean) * scale

        Z = features(X)
    else:
        gamma = settings.pop("gamma", None)
        features, Z = _kernel_features(X, mass, standardize, kernel, gamma, **settings)
    coef, thresholds, _, n_iter = _fit_ordered(Z, mass, alpha, tol, max_iter)
    scores, count = Z @ coef, len(thresholds)
    splines = _splines(scores, weights, thresholds)
    factor, size = _prior_factor(count, splines.intervals + 2), splines.intervals + 3
    origin, held = np.zeros(count * size), np.zeros((count * size,) * 2)

    def expand(free: Array) -> tuple[Array, Array]:
        """The unknowns are each curve's mean coefficient, then standard normal bends."""
        falls = splines.step * np.exp(factor @ free[count:]).reshape(count, -1)
        curves = -np.cumsum(np.column_stack([np.zeros(count), falls]), axis=1)
        return curves - curves.mean(axis=1, keepdims=True) + free[:count, None], falls

    def evaluate(coef: Array, free: Array) -> Evaluation:
        (curves, falls), bends = expand(free), free[count:]
        basis, slopes = splines(Z @ coef if coef.size else scores)
        loss, d_cuts, _ = threshold_log_loss(-curves @ basis, np.zeros(count), below, weights)
        moved = curves.ravel() - origin
        loss += float(moved @ held @ moved + smoothing * bends @ bends) / 2
        d_curves = -d_cuts @ basis.T + (held @ moved).reshape(curves.shape)
        d_falls = (d_curves - d_curves.mean(axis=1, keepdims=True)).cumsum(axis=1)[:, :-1]
        d_bends = factor.T @ (d_falls * falls).ravel() + smoothing * bends
        d_coef = -(d_cuts * (curves @ slopes)).sum(axis=0) @ Z if coef.size else coef
        return loss, d_coef, np.append(d_curves.sum(axis=1), d_bends)

    free = np.append(thresholds - (splines.low + splines.high) / 2, np.zeros(len(factor)))
    free, _, alone = _minimize(evaluate, np.zeros(0), free, 0, mass.sum(), tol, max_iter)[1:]
    first = expand(free)[0]
    origin, held = first.ravel(), _held_moves(first, splines(scores)[0], weights)
    coef, free, _, jointly = _minimize(evaluate, coef, free, alpha, mass.sum(), tol, max_iter)
    if kernel != "linear":
        coef = solve_triangular(Z, coef, lower=True, trans=1)
    return LinksFit(features, coef, splines, expand(free)[0], n_iter + alone + jointly)
