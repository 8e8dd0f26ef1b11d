"""The automatic search's parts: its walks and its design."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_close, newton, problem

from popm import reference
from popm._backend import native
from popm._data.rows import read_dataset
from popm._families.cumulative import CumulativeLoss
from popm._penalised.designs.kernel.gram import Space
from popm._penalised.designs.scaling import identity
from popm._penalised.objective import Control, Objective
from popm._predictors.kernel import Kernel
from popm._selection.auto.candidates import KernelCandidate
from popm._selection.auto.search import Search
from popm._selection.auto.trainer import SearchDesign


def search_on(loss):
    """A search in which each candidate scores `loss(candidate)`."""
    shares = lambda c: np.tile([np.exp(-loss(c) / 100), 0], (100, 1))  # noqa: E731
    fold, block = SimpleNamespace(rows=np.arange(100), predict=shares), np.eye(2)[[0] * 100]
    asked = SimpleNamespace(scoring="log_loss", block=SimpleNamespace(target=block))
    return Search(asked, [fold], np.ones(100), lambda *_: None)


@pytest.mark.parametrize(("alpha", "gamma"), [(1e-3, 0.1 / 3), (0.1, 0.3), (10, 8.1)])
def test_walks_reach_the_bottom_of_a_bowl(alpha, gamma):
    search = search_on(lambda c: 1 + np.log(c.alpha / alpha) ** 2 + np.log(c.gamma / gamma) ** 2)
    best = search.tune_gamma(KernelCandidate())
    assert (best.alpha, best.gamma) == pytest.approx((alpha, gamma))


def test_a_walk_ignores_noise_and_ends_at_the_edge_of_the_grid():
    start = KernelCandidate()
    assert search_on(lambda c: 1 + 1e-3 * np.log(c.alpha)).tune_alpha(start) == start
    assert search_on(lambda c: 100 * c.alpha).tune_alpha(start).alpha == 1e-6


def test_the_mean_curvature_changes_the_route_and_not_the_optimum():
    X, Y = problem(60)
    weights = np.random.default_rng(0).gamma(2.0, size=60)
    data = read_dataset(X, Y, weights, None, False)
    with native.fitting(1):
        design = SearchDesign(Space(Kernel("matern32", 0.3), identity(3)), data.rows.block, 60, 0)
        objective = Objective(design, CumulativeLoss(), 0.1, data)
        shares = objective.model(objective.solve(Control(1e-6, 500))).shares(X)
    K = reference.matern32(X, X, gamma=0.3)
    assert_close(shares, newton(K, Y, 0.1, weights)(K), 1e-5)
