"""Designs and the objective, directly: their derivatives, and that using them changes nothing."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from support import assert_close, problem

from popm._backend import native
from popm._data.rows import read_dataset
from popm._families.cumulative import CumulativeLoss
from popm._families.per_threshold import ThresholdLoss
from popm._families.softmax import SoftmaxLoss
from popm._penalised.designs.kernel.choice import Sizing
from popm._penalised.designs.kernel.gram import Space
from popm._penalised.designs.linear import LinearDesign
from popm._penalised.designs.scaling import standardizer
from popm._penalised.objective import Control, Objective
from popm._penalised.start import cold_start
from popm._predictors.kernel import Kernel

LOSSES = {
    "cumulative": CumulativeLoss("probit"),
    "by threshold": ThresholdLoss(3, 0.5),
    "softmax": SoftmaxLoss(4),
}
# Rows and features, then for a kernel its landmarks and memory budget.
DESIGNS = {
    "linear": (60, 3),
    "sparse": (60, 3),
    "low rank": (100, 420),
    "factored": (40, 3, None, 512),
    "exact": (260, 3, None, 512),
    "pool": (260, 3, 12, 512),
    "stored landmarks": (4100, 3, 12, 512),
    "recomputed landmarks": (4100, 3, 12, 0),
}
CONTROL = Control(1e-6, 1000)


@pytest.fixture(autouse=True)
def _fitting():
    with native.fitting(1):
        yield


def objective_of(name, loss):
    rows, features, *sizing = DESIGNS[name]
    X, Y = problem(rows, features, classes=4)
    X = sparse.csr_array(X * (X > 0)) if name == "sparse" else X
    data = read_dataset(X, Y, 1 + np.arange(rows) % 2, None, True)
    if sizing:
        space = Space(Kernel.named("matern32", features), standardizer(data.rows))
        design = Sizing(*sizing, 0).design(space, data.rows, 0.3)
    else:
        design = LinearDesign(data.rows, standardize=True, unpenalised=False)
    return Objective(design, LOSSES[loss], 0.3, data)


def early(objective):
    """A point that is neither the start nor the optimum, with its objective and Hessian."""
    fit = objective.solve(replace(CONTROL, max_iter=1))
    return objective.on(fit.design), np.append(fit.coef, fit.parameters), fit.hessian


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", DESIGNS)
def test_slopes_in_the_solvers_coordinates_match_differences(name, loss):
    objective, point, hessian = early(objective_of(name, loss))
    choices = [objective.coordinates(hessian, 3)]
    if loss != "cumulative" and name != "low rank":
        choices.append(objective.coordinates_by_score(point, hessian, 3))
    for coordinates in choices:
        slope = coordinates.pull_back(objective.evaluate(point)[1], 1.0)
        way = np.random.default_rng(0).normal(size=len(slope))
        up, down = (objective.evaluate(coordinates.step(way, h, point))[0] for h in (1e-6, -1e-6))
        assert (up - down) / 2e-6 == pytest.approx(slope @ way, rel=1e-4, abs=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", DESIGNS)
def test_using_a_design_and_an_objective_changes_neither(name, loss):
    objective = objective_of(name, loss)
    objective.loss.mixing  # noqa: B018 (cached on first use)
    before = pickle.dumps(objective)
    first = objective.solve(CONTROL)
    coef = np.zeros((objective.functions, objective.design.size))
    hessian = objective.design.hessian(coef, objective.loss, first.parameters)
    objective.design.refined(coef, hessian, True)
    assert pickle.dumps(objective) == before
    assert first.converged
    assert_close(objective.solve(CONTROL).coef, first.coef, 0)


def test_an_exact_design_gives_the_same_evaluation_any_number_of_times():
    objective, point, _ = early(objective_of("exact", "cumulative"))
    value, gradient = objective.evaluate(point)
    for _ in range(200):
        again = objective.evaluate(point)
        assert again[0] == value
        assert np.array_equal(again[1], gradient)


def test_refining_a_design_keeps_the_functions():
    objective, point, hessian = early(objective_of("exact", "by threshold"))
    coef, parameters = objective.unpack(point)
    design, refined = objective.design.refined(coef, hessian, True)
    assert design.size > objective.design.size
    value = objective.on(design).evaluate(np.append(refined, parameters))[0]
    assert value == pytest.approx(objective.evaluate(point)[0], rel=1e-10)


def test_the_newton_start_is_near_the_optimum_and_has_the_true_hessian():
    objective = objective_of("linear", "cumulative")
    start = cold_start(objective.design, objective.loss, 0.3, objective.data, 99)
    point, hessian, steps, at = start
    assert_close(np.r_[at], np.r_[objective.evaluate(point)], 1e-13)
    best = objective.solve(CONTROL)
    assert 0 < steps < best.iterations + 1
    assert_close(point, np.append(best.coef, best.parameters), 1e-3)
    moves = 1e-6 * np.eye(len(point))
    rises = [objective.evaluate(point + h)[1] - objective.evaluate(point - h)[1] for h in moves]
    whole = np.block(
        [[hessian.gram + 0.3 * np.eye(3), -hessian.cross.T], [-hessian.cross, hessian.inner]]
    )
    assert_close(whole / objective.weight, np.array(rises) / 2e-6, 1e-3)


def test_a_pilot_on_the_pool_leads_to_the_same_optimum(monkeypatch):
    monkeypatch.setitem(DESIGNS, "many rows", (21_000, 3, 12, 512))
    objective = objective_of("many rows", "cumulative")
    assert objective.design.pilot()[1] < 0.2
    piloted = objective.solve(CONTROL)
    monkeypatch.setattr(type(objective.design), "pilot", lambda _: None)
    assert_close(piloted.coef, objective.solve(CONTROL).coef, 1e-5)


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_hessian_from_more_rows_than_the_pool_is_theirs(loss, by_row, monkeypatch):
    if by_row:
        monkeypatch.setattr("popm._penalised.designs.kernel.landmarks._MAGNIFIED", np.inf)
    monkeypatch.setattr("popm._penalised.designs.kernel.landmarks._AMPLE_ROWS_A_LANDMARK", 10**6)
    monkeypatch.setitem(DESIGNS, "many rows", (21_000, 3, 12, 0))
    objective = objective_of("many rows", loss)
    design, block = objective.design, objective.data.rows.block
    best = objective.solve(CONTROL)
    latent = design.latent(best.coef, objective.loss)
    values = latent.kernel.gram(block.X, latent.centres, latent.inputs)
    features = values @ np.linalg.inv(design.features[design.cholesky.pivots]).T
    whole = objective.loss.curvature(block.target, block.weights, latent(block.X), best.parameters)
    hessian = design.hessian(best.coef, objective.loss, best.parameters)
    assert best.converged
    assert_close(hessian.gram, features.T * whole.rows @ features)
    assert_close(hessian.cross, whole.cross @ features)
    assert_close(hessian.inner, whole.inner)


@pytest.mark.parametrize("made_for", [1e-3, np.inf])
@pytest.mark.parametrize("gamma", [3.0, 0.1, 1e-3])
def test_rounding_in_that_hessian_does_not_stop_a_fit(gamma, made_for, monkeypatch):
    monkeypatch.setattr("popm._penalised.designs.kernel.landmarks._AMPLE_ROWS_A_LANDMARK", 10**6)
    data = read_dataset(*problem(30_000, 3, classes=4), None, None, True)
    space = Space(Kernel.named("rbf", 3, gamma), standardizer(data.rows))
    designs = (Sizing(100, budget, 0).design(space, data.rows, made_for) for budget in (0, 512))
    recomputed, stored = (
        Objective(design, LOSSES["cumulative"], 1e-3, data).solve(CONTROL) for design in designs
    )
    assert recomputed.converged
    assert_close(recomputed.parameters, stored.parameters, 1e-4)
