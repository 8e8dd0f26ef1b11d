"""KernelGeneralizedOdds against the numpy reference, and what its options are for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from popm import KernelGeneralizedOdds, KernelProportionalOdds, kernels, reference
from popm._predictors.kernel import Kernel
from popm.datasets import make_paper_problem
from popm.dominance import pairwise_dominates


def spreading(rows, seed=0, features=3, precision=200):
    """The first feature moves the curve and the second stretches it, so curves cross."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, features))
    cumulative = expit(np.array([-1.5, 0, 1.5]) * np.exp(X[:, [1]]) - X[:, [0]])
    Y = rng.gamma(precision * np.diff(cumulative, prepend=0, append=1))
    return X, Y / Y.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("rows", [40, 260])
@pytest.mark.parametrize("deviation", [0.0, 0.3, 5.0])
@pytest.mark.parametrize("loss", ["log", "maec"])
def test_it_equals_the_reference(rows, deviation, loss):
    X, Y = spreading(rows)
    weights = np.random.default_rng(1).uniform(0.5, 2, rows)
    settings = {"alpha": 0.5, "deviation": deviation, "loss": loss, "kernel": "matern32"}
    model = KernelGeneralizedOdds(**settings).fit(X, Y, weights)
    expected = reference.fit_generalized(X, Y, sample_weight=weights, tol=1e-11, **settings)
    new = spreading(50, seed=2)[0]
    assert model.converged_
    assert_allclose(model.predict(new), expected.predict(new), atol=1e-6)


def test_attributes_give_the_model_and_the_shared_score():
    X, Y = spreading(60)
    model = KernelGeneralizedOdds(alpha=0.2, deviation=2.0, standardize=False).fit(X, Y)
    K = kernels.rbf(X)
    cumulative = expit(model.thresholds_ - K @ model.dual_coef_.T)
    assert_allclose(model.predict_cumulative(X)[:, :-1], np.sort(cumulative), atol=1e-12)
    # At the optimum, g is the kernel times the summed residuals, over alpha.
    residuals = (cumulative - Y.cumsum(axis=1)[:, :-1]).sum(axis=1)
    assert_allclose(model.predict_latent(X), K @ residuals / 0.2, atol=1e-4)


def test_with_two_classes_it_is_the_papers_model_at_a_lighter_penalty():
    X, Y = spreading(80)
    Y = np.column_stack([Y[:, 0], 1 - Y[:, 0]])
    general = KernelGeneralizedOdds(alpha=0.3, deviation=2.0).fit(X, Y)
    expected = KernelProportionalOdds(alpha=0.1).fit(X, Y)
    assert_allclose(general.predict(X), expected.predict(X), atol=1e-6)


def test_deviations_let_curves_cross_and_that_pays():
    (X, Y), test = spreading(300), spreading(500, seed=1)
    one, several = (KernelGeneralizedOdds(deviation=d).fit(X, Y) for d in (0, 1))
    assert -several.score(*test) < -0.6 * one.score(*test)
    for model, is_chain in ((one, True), (several, False)):
        dominates = pairwise_dominates(model.predict(X[:50]))
        assert (dominates | dominates.T).all() == is_chain


def test_log_loss_gives_the_mean_and_maec_loss_the_median():
    Y = np.array([[0.2, 0.8]] * 7 + [[0.9, 0.1]] * 3)
    X = np.zeros((10, 1))
    mean, median = (KernelGeneralizedOdds(loss=loss).fit(X, Y) for loss in ("log", "maec"))
    assert mean.predict(X)[0, 0] == pytest.approx(0.41, abs=1e-6)
    assert median.predict(X)[0, 0] == pytest.approx(0.2, abs=0.02)  # the smoothing


@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_metric_finds_the_features_that_matter(metric, kernel):
    (X, Y), test = spreading(250, features=8), spreading(500, seed=1, features=8)
    plain = KernelGeneralizedOdds(kernel=kernel).fit(X, Y)
    model = KernelGeneralizedOdds(kernel=kernel, metric=metric).fit(X, Y)
    assert_allclose(plain.feature_relevances_, 1 / 8)
    assert model.feature_relevances_.sum() == pytest.approx(1)
    assert model.feature_relevances_[:2].sum() > 0.8
    assert model.score(*test) > plain.score(*test)


def test_a_full_metric_finds_directions_that_no_single_feature_gives():
    X, Y = make_paper_problem(700, random_state=0)
    errors = {
        metric: -KernelGeneralizedOdds(alpha=0.01, metric=metric, kernel="matern32")
        .fit(X[:200], Y[:200])
        .score(X[200:], Y[200:])
        for metric in ("diagonal", "full")
    }
    assert errors["full"] < 0.6 * errors["diagonal"]


@pytest.mark.parametrize("name", ["rbf", "laplacian", "matern32", "matern52", "poly", "linear"])
def test_input_gradients_match_finite_differences(name):
    rng = np.random.default_rng(0)
    points, centres, coef = (
        rng.normal(size=(5, 3)),
        rng.normal(size=(9, 3)),
        rng.normal(size=(2, 9)),
    )
    kernel = Kernel.named(name, 3, 0.4)
    slopes = [
        coef @ (kernel.gram(points + h, centres) - kernel.gram(points - h, centres)).T / 2e-6
        for h in 1e-6 * np.eye(3)
    ]
    assert_allclose(kernel.gradients(points, centres, coef), np.stack(slopes, axis=-1), atol=1e-7)


def test_landmarks_agree_whether_stored_or_recomputed():
    X, Y = spreading(4500)
    settings = {"n_components": 30, "metric": "full", "loss": "maec", "random_state": 0}
    stored, recomputed = (
        KernelGeneralizedOdds(memory_budget_mb=budget, **settings).fit(X, Y) for budget in (512, 0)
    )
    assert_allclose(stored.predict(X), recomputed.predict(X), atol=1e-6)


def test_a_precomputed_kernel_has_no_metric():
    X, Y = spreading(20)
    with pytest.raises(ValueError, match="no metric to learn"):
        KernelGeneralizedOdds(kernel="precomputed", metric="full").fit(kernels.rbf(X), Y)
