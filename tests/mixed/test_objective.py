"""The integral over random effects, against a dense one and against finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, linalg, stats
from support import DISTRIBUTIONS, LINKS, numeric_gradient

from popm._backend import native
from popm._families.structures import Cumulative
from popm._mle.cuts import CutModel
from popm._mle.mixed.likelihood import Mixed
from popm._mle.mixed.terms import RandomTerm, lay_out
from popm.reference import laplace

# Each term is a grouping and a number of effects.
KINDS = {
    "scalar": [("a", 1)],
    "slopes": [("a", 3)],
    "uncorrelated": [("a", 1), ("a", 1)],
    "nested": [("coarse", 1), ("fine", 2), ("a", 1)],
    "crossed": [("b", 1), ("a", 1)],
    "crossed slopes": [("a", 2), ("b", 2), ("c", 1)],
    "nested and crossed": [("a", 2), ("fine", 1), ("b", 1)],
    "components": [("a", 1), ("local", 2)],
}


def problem(kind, link, rows=90, levels=12, table=False, whole=True, quadrature=1, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.integers(levels, size=rows)
    groupings = {
        "a": a,
        "b": rng.integers(levels // 2, size=rows),
        "c": rng.integers(3, size=rows),
        "coarse": a // 4,
        "fine": 2 * a + rng.integers(2, size=rows),
        "local": 2 * (a // 4) + rng.integers(2, size=rows),
    }
    terms = []
    for name, width in KINDS[kind] if isinstance(kind, str) else kind:
        seen, codes = np.unique(groupings[name], return_inverse=True)
        names, slopes = tuple("xyz"[:width]), rng.normal(0.5, 0.5, (rows, width))
        terms.append(RandomTerm(name, names, names, codes, len(seen), slopes, np.eye(width)))
    target = rng.integers(4, size=rows).astype(np.int32)
    if table:
        target = np.eye(4)[target] + rng.poisson(0.5, (rows, 4)) * rng.random((rows, 1))
    nominal, scale = rng.random((2, rows, int(whole)))
    model = CutModel(
        np.eye(3), nominal, rng.normal(size=(rows, 2)), scale, rng.normal(0, 0.2, rows)
    )
    weights = rng.uniform(0.5, 1.5, rows) if whole else None
    likelihood = Mixed(Cumulative(link), target, weights, tuple(terms), quadrature)
    point = rng.uniform(-0.2, 0.2, model.size + len(likelihood.nuisance_names))
    point[:3] += [-1, 0, 1]
    point[model.size :] *= 3
    return likelihood, model, point


def dense_parts(likelihood, model, point):
    at, target = model.predictors(point), likelihood.target
    counts = np.eye(4)[target] if target.ndim == 1 else target
    if likelihood.weights is not None:
        counts = counts * likelihood.weights[:, None]
    blocks = [
        np.einsum("il,ik->ilk", np.eye(term.levels)[term.codes], term.slopes @ factor)
        for term, factor in zip(
            likelihood.terms, likelihood.factors(point[model.size :]), strict=True
        )
    ]
    effects = np.hstack([block.reshape(model.rows, -1) for block in blocks])
    return at.cuts(), counts, effects * at.precision()


def check_gradient(likelihood, model, point):
    expected = numeric_gradient(lambda at: likelihood.evaluate(model, at)[0], point)
    np.testing.assert_allclose(likelihood.evaluate(model, point)[1], expected, atol=2e-7, rtol=1e-7)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("kind", KINDS)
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


@pytest.mark.parametrize("link", LINKS)
def test_quadrature_converges_to_the_integral_and_has_the_exact_gradient(link):
    for nodes in (2, 3, 8):
        check_gradient(*problem("scalar", link, table=nodes > 2, quadrature=nodes))
    likelihood, model, point = problem("scalar", link, rows=40, levels=5, quadrature=40)
    cuts, counts, effects = dense_parts(likelihood, model, point)
    grid = np.linspace(-8, 8, 801)
    total = 0.0
    for column in effects.T:
        rows = column != 0
        below = DISTRIBUTIONS[link].cdf(cuts[rows] - grid[:, None, None] * column[rows, None])
        mass = (np.diff(below, prepend=0, append=1) ** counts[rows]).prod(axis=(1, 2))
        total += np.log(integrate.trapezoid(mass * stats.norm.pdf(grid), grid))
    assert -likelihood.evaluate(model, point)[0] == pytest.approx(total, abs=1e-8)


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
    ("kind", "nodes"), [("scalar", 5), ("nested and crossed", 1), ("components", 1)]
)
def test_any_number_of_threads_gives_the_same_bits(kind, nodes):
    answers = []
    for count in (1, 2, 5):
        likelihood, model, point = problem(kind, "logit", 20_000, 600, quadrature=nodes)
        with native.fitting(count):
            answers.append(np.append(*likelihood.evaluate(model, point)).tobytes())
    assert len(set(answers)) == 1


def test_nested_terms_need_no_dense_block_and_separate_studies_get_one_each():
    assert not lay_out(problem("nested", "logit")[0].terms).dense.size
    assert (
        lay_out(problem("components", "logit", rows=2000, levels=40)[0].terms).dense.tolist()
        == [4] * 10
    )
