"""The solver's rounds, on functions whose minimum is known."""

import math

import numpy as np
import pytest
from support import assert_close

from popm._solvers.lbfgs import Round, minimize


class Scaled:
    def __init__(self, scales):
        self.scales = scales

    def step(self, u, scale, origin):
        return origin + scale * self.scales * u

    def pull_back(self, gradient, scale):
        return scale * self.scales * gradient


class Bowl:
    """Least at 1. Its coordinates ignore the curvatures until it has been called slow."""

    may_flatten = False

    def __init__(self, curvatures, height=0.0):
        self.curvatures, self.height, self.told = np.asarray(curvatures), height, []

    def evaluate(self, point):
        slope = self.curvatures * (point - 1)
        return self.height + slope @ (point - 1) / 2, slope

    def prepare(self, point, budget, slow):
        self.told.append(slow)
        return point, Scaled(self.curvatures**-0.5 if any(self.told) else 1.0)


def round_on(problem, start, scales=1.0):
    return Round(problem, Scaled(scales), start, problem.evaluate(start))


def test_true_coordinates_give_the_distance_and_reach_the_minimum_in_one_step():
    bowl = Bowl([1.0, 100.0, 1e4])
    now = round_on(bowl, np.zeros(3), bowl.curvatures**-0.5)
    assert now.error == pytest.approx(math.sqrt(bowl.curvatures.sum()))
    now.run(lambda now: True)
    assert (now.evaluations, now.iterations) == (1, 1)
    assert now.has_held()
    assert_close(now.point, np.ones(3), 1e-12)


def test_a_round_keeps_its_best_point_when_a_step_overshoots():
    now = round_on(Bowl([10.0]), np.zeros(1))
    now.run(lambda now: True)
    assert (now.evaluations, now.iterations, now.point[0]) == (1, 0, 0)
    assert now.evaluations_to(1e-6) == math.inf


def test_the_error_allows_for_less_curvature_than_the_coordinates_assume():
    now = round_on(Bowl([0.01]), np.zeros(1))
    now.run(lambda now: True)
    assert now.flatness == pytest.approx(0.01)
    assert now.error == pytest.approx(0.1 * (1 - now.point[0]))
    assert not now.has_held()


def test_slopes_lead_on_where_values_are_all_rounding():
    end = minimize(Bowl([1.0, 3.0], height=1e6), np.zeros(2), tolerance=1e-12, max_iter=50)
    assert end.converged
    assert_close(end.point, np.ones(2), 1e-11)


def test_a_step_that_overflows_is_taken_back():
    class Walled(Bowl):
        def evaluate(self, point):
            return (math.nan, point * math.nan) if point[0] > 2 else super().evaluate(point)

    end = minimize(Walled([50.0]), np.zeros(1), tolerance=1e-9, max_iter=50)
    assert end.converged
    assert_close(end.point, [1], 1e-9)


@pytest.mark.parametrize(
    ("patience", "told"), [(math.inf, [False, False, True]), (20, [False, True])]
)
def test_slow_rounds_ask_for_better_coordinates(patience, told):
    bowl = Bowl(np.geomspace(1e-4, 1, 200))
    end = minimize(bowl, np.zeros(200), tolerance=1e-10, max_iter=1000, patience=patience)
    assert bowl.told == told
    assert end.converged
    assert_close(end.point, np.ones(200), 1e-8)


@pytest.mark.parametrize(("limit", "most"), [({"max_iter": 5}, 5), ({"deadline": 0.0}, 1)])
def test_a_fit_that_is_cut_short_has_not_converged(limit, most):
    bowl = Bowl(np.geomspace(1e-4, 1, 200))
    end = minimize(bowl, np.zeros(200), tolerance=1e-10, **{"max_iter": 1000} | limit)
    assert (end.converged, end.iterations) == (False, most)
