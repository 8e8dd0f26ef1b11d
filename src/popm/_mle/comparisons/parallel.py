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
from .ratio import Test, simulated_test
from .simulation import Simulation, affordable_batches

# A refit ends with a step that gains less than this.
_ENOUGH = 1e-5
# An eigenvalue below this share of the largest is rounding.
_SINGULAR = 1e-14


def parallel_tests(fit: Fit, directions: list[Array], robust: bool) -> list[Test]:
    """By the score test if `robust`, and else by the likelihood ratio. Statistics are chi-squares.

    On sparse cells both give way to the simulated ratio. A score test's sandwich would there rest
    on a few votes, and reject most true models.
    """
    simulations = [_simulation(fit, direction) for direction in directions]
    scores = _score_tests(fit, directions) if robust else []
    model, likelihood, tests = fit.model, fit.likelihood, []
    if any(simulations) or not robust:
        model = replace(model, location=np.asfortranarray(model.location))  # quicker to read often
    linear = LinearPass.of(model, likelihood.family, likelihood.target, likelihood.weights)
    weights = np.ones(model.rows) if likelihood.weights is None else likelihood.weights
    for place, (direction, simulation) in enumerate(zip(directions, simulations, strict=True)):
        if robust and not simulation:
            tests.append(scores[place])
            continue
        used = np.flatnonzero(direction.any(axis=1))
        columns = model.location[:, used] @ direction[used]
        large, start = linear.freed(columns, fit.point @ model.to_steps)
        (loss,) = large.least_losses(start, weights[None], _ENOUGH * min(weights.mean(), 1))
        df, ratio = len(start) - len(fit.point), max(2 * (fit.optimum.loss - loss), 0.0)
        test = Test(df, ratio, float(chdtrc(df, ratio)))
        if simulation:
            test = simulated_test(simulation, df, ratio, robust)
        tests.append(test._replace(statistic=df * test.statistic) if robust else test)
    return tests


def _simulation(fit: Fit, direction: Array) -> Simulation | None:
    model, size = fit.model, fit.model.size + direction.shape[1] * (len(fit.model.basis) - 1)
    if not affordable_batches(model.rows, size, fit.request):
        return None
    rest = model.location @ linalg.null_space(direction.T)
    large = replace(model, nominal=model.location @ direction, location=rest)
    return Simulation.if_sparse(fit, large)


def _score_tests(fit: Fit, directions: list[Array]) -> list[Test]:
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
