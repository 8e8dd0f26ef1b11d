"""The integral over random effects, against a dense one and against finite differences."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mixed_support import KINDS, check_gradient, dense_parts, problem
from scipy import linalg
from support import LINKS

from popm._backend import native
from popm._mle.mixed.terms import lay_out
from popm.reference import laplace


@pytest.mark.parametrize(
    ("kind", "link"), [*zip(KINDS, cycle(LINKS)), *(("nested and crossed", link) for link in LINKS)]
)
def test_laplace_agrees_with_the_dense_one_and_has_the_exact_gradient(kind, link):
    for table, whole in ((False, False), (True, True)):
        likelihood, model, point = problem(kind, link, table=table, whole=whole)
        expected = laplace(*dense_parts(likelihood, model, point), link)[0]
        assert -likelihood.evaluate(model, point)[0] == pytest.approx(expected, abs=1e-8)
        check_gradient(likelihood, model, point)


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "b", "c", "coarse", "fine", "local"]), st.integers(1, 3)),
        min_size=1,
        max_size=4,
    ),
    st.integers(2, 60),
    st.integers(0, 1000),
)
def test_any_set_of_terms_has_the_dense_modes_and_variances(kind, rows, seed):
    likelihood, model, point = problem(kind, "logit", rows=rows, seed=seed)
    value, mode, covariance = laplace(*dense_parts(likelihood, model, point))
    assert -likelihood.evaluate(model, point)[0] == pytest.approx(value, abs=1e-8)
    integral = likelihood.search(model).integral
    np.testing.assert_allclose(np.concatenate(integral.modes(), axis=None), mode, atol=1e-4)
    found = integral.covariances()
    blocks = linalg.block_diag(*(block for at in range(len(kind)) for block in found[at, at]))
    np.testing.assert_allclose(blocks[blocks != 0], covariance[blocks != 0], atol=1e-4)
    assert (blocks.diagonal() > 0).all()


def test_a_dense_block_of_several_strips_and_rows_of_several_runs():
    likelihood, model, point = problem("crossed", "probit", rows=2100, levels=400, whole=False)
    assert lay_out(likelihood.terms).dense.max() > 192
    expected = laplace(*dense_parts(likelihood, model, point), "probit")[0]
    assert -likelihood.evaluate(model, point)[0] == pytest.approx(expected, abs=1e-7)
    check_gradient(likelihood, model, point)


@pytest.mark.parametrize("kind", ["scalar", "crossed slopes"])
def test_the_information_is_the_hessian_of_the_dense_value(kind):
    likelihood, model, point = problem(kind, "logit")
    information = likelihood.hessian(model, point)
    for move in 1e-3 * np.random.default_rng(0).normal(size=(3, len(point))):
        low, middle, high = (
            laplace(*dense_parts(likelihood, model, point + side * move))[0] for side in (-1, 0, 1)
        )
        assert move @ information @ move == pytest.approx(2 * middle - low - high, rel=1e-4)


@pytest.mark.parametrize(
    ("kind", "nodes", "probes"),
    [
        ("uncorrelated", 5, 0),
        ("nested and crossed", 1, 0),
        ("components", 1, 0),
        ("crossed slopes", 1, 8),
    ],
)
def test_any_number_of_threads_gives_the_same_bits(kind, nodes, probes):
    answers = []
    for count in (1, 2, 5):
        likelihood, model, point = problem(kind, "logit", 20_000, 600)
        likelihood = replace(likelihood, quadrature=nodes, probes=probes)
        with native.fitting(count):
            answers.append(np.append(*likelihood.evaluate(model, point)).tobytes())
    assert len(set(answers)) == 1


def test_nested_terms_need_no_dense_block_and_separate_studies_get_one_each():
    assert not lay_out(problem("nested", "logit")[0].terms).dense.size
    assert (
        lay_out(problem("components", "logit", rows=2000, levels=40)[0].terms).dense.tolist()
        == [4] * 10
    )
