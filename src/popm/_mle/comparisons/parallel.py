"""Tests of parallel slopes for each column in turn, which need no fit with errors of their own.

They take a dense fit with location effects alone, whose thresholds' parameters are the first and
the steps. Each of `directions`, (columns, tested), combines the columns whose slopes are freed.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.special import chdtrc

from ..._typing import Array
from ..covariance import meat
from ..fit import Fit
from ..linear import LinearPass
from .ratio import SimulatedTest, Test
from .simulation import Start, affordable_draws, is_sparse, simulated_p_value

# A refit ends with a step that gains less than this.
_ENOUGH = 1e-5
# An eigenvalue below this share of the largest is rounding.
_SINGULAR = 1e-14


def ratio_tests(fit: Fit, directions: list[Array]) -> list[Test]:
    model, likelihood = fit.model, fit.likelihood
    model = replace(model, location=np.asfortranarray(model.location))  # quicker to read often
    linear = LinearPass.of(model, likelihood.family, likelihood.target, likelihood.weights)
    weights = np.ones(model.rows) if likelihood.weights is None else likelihood.weights
    small, tests = Start(linear, fit.point @ model.to_steps), []
    for direction in directions:
        used = np.flatnonzero(direction.any(axis=1))
        large = Start(*linear.freed(model.location[:, used] @ direction[used], small.point))
        (loss,) = large.linear.least_losses(large.point, weights[None], _ENOUGH)
        df, ratio = len(large.point) - len(small.point), max(2 * (fit.optimum.loss - loss), 0.0)
        test = Test(df, ratio, float(chdtrc(df, ratio)))
        if fit.request.are_votes and affordable_draws(model.rows, len(large.point), fit.request):
            shares = likelihood.family.shares(model.predictors(fit.point).cuts(), fit.nuisance)
            if is_sparse(large.linear.nominal, shares * weights[:, None]):
                p = simulated_p_value(small, large, shares, weights, ratio, fit.request)
                test = SimulatedTest(df, ratio, p)
        tests.append(test)
    return tests


def score_tests(fit: Fit, directions: list[Array]) -> list[Test]:
    """Boos's generalised score test. The model that frees every slope holds all that they need."""
    model, count = fit.model, len(fit.model.basis)
    wide = replace(model, nominal=model.location, location=model.nominal)
    places = np.arange(wide.size).reshape(-1, count)
    old = np.append(places[0], places[1:, 0])
    point = np.zeros(wide.size)
    point[old] = np.append(fit.point[:count], -fit.point[count:])
    outer = meat(fit.likelihood, wide, point, fit.request.groupings[0])
    hessian, gradient = fit.likelihood.hessian(wide, point), fit.likelihood.evaluate(wide, point)[1]
    bread, tests = _inverse(hessian[np.ix_(old, old)]), []
    for direction in directions:
        new = np.zeros((wide.size, direction.shape[1] * (count - 1)))
        new[places[1:, 1:].ravel()] = np.kron(direction, np.eye(count - 1))
        # Take out of the scores what fitting the other parameters has already absorbed.
        efficient = new.copy()
        efficient[old] = -bread @ hessian[old] @ new
        total, sizes = gradient @ efficient, ((outer @ new) * new).sum(axis=0)
        statistic = float(total @ _inverse(efficient.T @ outer @ efficient, sizes) @ total)
        tests.append(Test(len(total), statistic, float(chdtrc(len(total), statistic))))
    return tests


def _inverse(matrix: Array, sizes: Array | None = None) -> Array:
    """NaN unless the matrix is positive definite beyond rounding.

    `sizes` is the diagonal of what it was computed from, if that is larger than its own.
    """
    if not np.isfinite(matrix).all():
        return matrix + np.nan
    scale = 1 / np.sqrt(np.maximum(abs(matrix.diagonal() if sizes is None else sizes), 1e-300))
    values, vectors = linalg.eigh(matrix * scale * scale[:, None])
    vectors = vectors * scale[:, None]
    is_definite = values[0] > _SINGULAR * max(values[-1], 1)
    return (vectors / values) @ vectors.T if is_definite else matrix + np.nan
