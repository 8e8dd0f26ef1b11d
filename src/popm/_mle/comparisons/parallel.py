"""Tests of parallel slopes for each column in turn, which need no fit with errors of their own.

They take a dense fit with location effects alone, whose thresholds' parameters are the first and
the steps. Each of `directions`, (columns, tested), combines the columns whose slopes are freed.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.special import chdtrc

from ..._backend.linalg import is_definite
from ..._typing import Array
from ..covariance import meat
from ..fit import Fit
from ..information import DenseInformation
from ..linear import LinearPass
from .ratio import Test, simulated_test
from .simulation import Simulation, affordable_batches

# A refit ends with a step that gains less than this.
_ENOUGH = 1e-5
# An eigenvalue below this, for each of a unit diagonal's entries, is rounding.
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
    first, gaps = np.split(fit.point @ model.to_steps, [1 + model.location.shape[1]])
    weights = np.ones(model.rows) if likelihood.weights is None else likelihood.weights
    for place, (direction, simulation) in enumerate(zip(directions, simulations, strict=True)):
        if robust and not simulation:
            tests.append(scores[place])
            continue
        used = np.flatnonzero(direction.any(axis=1))
        columns = model.location[:, used] @ direction[used]
        large = LinearPass(model, likelihood.family, likelihood.target, likelihood.weights, columns)
        start = np.append(first, np.outer(gaps, np.eye(1, 1 + columns.shape[1])))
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
    bread, tests = DenseInformation(hessian[np.ix_(old, old)]).inverse(), []
    for direction in directions:
        new = np.zeros((wide.size, direction.shape[1] * (count - 1)))
        new[places[1:, 1:].ravel()] = np.kron(direction, np.eye(count - 1))
        # Take out of the scores what fitting the other parameters has already absorbed.
        efficient = new.copy()
        efficient[old] = -bread @ hessian[old] @ new
        # Rounding is relative to the scores as they were before.
        efficient /= np.sqrt(((outer @ new) * new).sum(axis=0).clip(1e-300))
        total, variance, statistic = gradient @ efficient, efficient.T @ outer @ efficient, np.nan
        if np.isfinite(variance).all() and is_definite(variance, _SINGULAR * len(total)):
            statistic = float(total @ np.linalg.solve(variance, total))
        tests.append(Test(len(total), statistic, float(chdtrc(len(total), statistic))))
    return tests
