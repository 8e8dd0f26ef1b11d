"""The likelihood of the cuts: native and sparse alike, against scipy and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse import csr_array

from popm._backend import native
from popm._families.structures import Cumulative
from popm._formula.language.design import SPACINGS, threshold_basis
from popm._mle.cuts import CutModel
from popm._mle.likelihood import Likelihood

DISTRIBUTIONS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}


def problem(link, structure, classes, widths, labels, rows, seed=0):
    rng = np.random.default_rng(seed)
    basis, _ = threshold_basis(structure, np.arange(classes))
    nominal, location, scale = (rng.uniform(-1, 1, (rows, width)) for width in widths)
    model = CutModel(basis, nominal, np.asfortranarray(location), scale, rng.uniform(-1, 1, rows))
    target = rng.integers(classes, size=rows, dtype=np.int32)
    target = target if labels else rng.poisson(2.0, (rows, classes)) + np.eye(classes)[target]
    likelihood = Likelihood(Cumulative(link), target, rng.integers(0, 3, rows) * 0.7)
    point = likelihood.marginal(model) + rng.uniform(-0.01, 0.01, model.size)
    point[model.slices.location.start :] += 0.1
    return likelihood, model, point


def differences(function, point, step=1e-6):
    moves = step * np.eye(len(point))
    return np.array([function(point + move) - function(point - move) for move in moves]) / step / 2


@settings(max_examples=60)
@given(
    st.sampled_from(list(DISTRIBUTIONS)),
    st.sampled_from(SPACINGS),
    st.integers(3, 6),
    st.tuples(*[st.integers(0, 3)] * 3),
    st.booleans(),
    st.integers(150, 400),
)
def test_value_and_derivatives(link, structure, classes, widths, labels, rows):
    likelihood, model, point = problem(link, structure, classes, widths, labels, rows)
    thresholds, location, scale = (point[part] for part in model.slices)
    ones = np.column_stack([np.ones(rows), model.nominal])
    cuts = ones @ thresholds.reshape(ones.shape[1], -1) @ model.basis.T
    cuts -= (model.location @ location + model.offset)[:, None]
    cuts /= np.exp(model.scale @ scale)[:, None]
    below = np.pad(DISTRIBUTIONS[link].cdf(cuts), ((0, 0), (1, 0)))
    top = DISTRIBUTIONS[link].sf(cuts[:, -1:])
    votes = np.eye(classes)[likelihood.target] if labels else likelihood.target
    truth = -likelihood.weights @ (votes * np.log(np.hstack([np.diff(below), top]))).sum(axis=1)

    slopes = differences(lambda at: likelihood.evaluate(model, at)[0], point)
    bends = differences(lambda at: likelihood.evaluate(model, at)[1], point)
    for form in (model, replace(model, location=csr_array(model.location))):
        loss, gradient = likelihood.evaluate(form, point)
        assert loss == pytest.approx(truth, rel=1e-7)
        assert gradient == pytest.approx(slopes, abs=1e-7 * loss)
        assert likelihood.hessian(form, point) == pytest.approx(bends, abs=1e-6 * loss)
        summed = likelihood.weights @ likelihood.scores(form, point)
        assert summed == pytest.approx(gradient, abs=1e-10 * loss)


@pytest.mark.parametrize("labels", [True, False])
def test_native_refits_reach_the_solvers_maximum(labels, isa):
    likelihood, model, point = problem("probit", "flexible", 4, (1, 2, 2), labels, 400)
    top = likelihood.maximise(model, point).point
    weights = np.random.default_rng(1).poisson(1.0, (2, 400)).astype(float)
    for row, point in zip(weights, likelihood.newton(model).refits(top, weights), strict=True):
        found = replace(likelihood, weights=row).maximise(model, top)
        assert point == pytest.approx(found.point, abs=1e-5)


def test_the_same_bits_on_any_number_of_threads():
    likelihood, model, point = problem("logit", "flexible", 5, (1, 3, 2), True, 30_000)
    results = []
    for count in (1, 3):
        with native.fitting(count):
            results.append(likelihood.hessian(model, point))
    assert np.array_equal(*results)
