"""Adaptive quadrature against plain integrals, and the default that chooses its nodes."""

import numpy as np
import pytest
from mixed_support import check_gradient, dense_parts, problem, ratings
from scipy import stats
from support import DISTRIBUTIONS, LINKS, assert_close

from popm import anova, clm

PAIRS = ratings(1200, 600, rater=1.5).assign(y=lambda table: table["y"] > 0)
SLOPES = ratings(600, 100, rater=1.2, slope=1.0, item=0.5)


def notes(fit):
    return " ".join(fit.summary().notes)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("kind", [[("a", 1)], [("a", 2)], "uncorrelated"])
def test_quadrature_converges_to_the_integral_and_has_the_exact_gradient(kind, link):
    for nodes in (2, 5):
        check_gradient(*problem(kind, link, rows=40, table=nodes > 2, quadrature=nodes))
    likelihood, model, point = problem(kind, link, rows=15, levels=3, quadrature=40)
    cuts, counts, effects = dense_parts(likelihood, model, point)
    axis, total = np.linspace(-7, 7, 57), 0.0
    for level in range(3):
        rows = likelihood.terms[0].codes == level
        own = effects[rows][:, effects[rows].any(axis=0)]
        grid = np.stack(np.meshgrid(*[axis] * own.shape[1]), axis=-1).reshape(-1, own.shape[1])
        below = DISTRIBUTIONS[link].cdf(cuts[rows] - (grid @ own.T)[:, :, None])
        mass = (np.diff(below, prepend=0, append=1) ** counts[rows]).prod(axis=(1, 2))
        total += np.log(mass @ (stats.norm.pdf(grid) / 4).prod(axis=1))
    assert -likelihood.evaluate(model, point)[0] == pytest.approx(total, abs=1e-7)


@pytest.mark.parametrize(
    ("terms", "table", "most", "within"),
    [("(1 | g)", PAIRS, 100, 2e-4), ("(x | g)", SLOPES, 25, 2e-3), ("(x || g)", SLOPES, 25, 2e-3)],
)
def test_the_default_takes_enough_nodes(terms, table, most, within):
    auto, exact = (clm(f"y ~ x + {terms}", table, quadrature=rule) for rule in ("auto", most))
    assert "random effects by quadrature on" in str(auto)
    assert not notes(auto)
    assert_close(auto.log_likelihood, exact.log_likelihood, within)
    assert_close(auto.random_sd["g"], exact.random_sd["g"], within)
    assert_close(auto.parameter_se, exact.parameter_se, within)


def test_with_two_rows_a_group_the_default_finds_the_deviation_that_laplace_shrinks():
    auto, laplace = (clm("y ~ x + (1 | g)", PAIRS, quadrature=rule) for rule in ("auto", 1))
    lower, upper = auto.confint().loc["sd(Intercept | g)"]
    assert laplace.random_sd["g"].iloc[0] < 0.85 * auto.random_sd["g"].iloc[0]
    assert lower < 1.5 < upper
    assert "groups of g are too small for Laplace" in notes(laplace)


def test_where_only_laplace_is_possible_the_summary_names_the_small_groups_alone():
    assert "groups of g are too small" in notes(clm("y ~ x + (1 | g) + (1 | h)", PAIRS))
    assert "too small" not in notes(clm("y ~ x + (1 | g) + (1 | h)", ratings(item=0.5)))


def test_tests_bring_fits_to_one_approximation():
    terms = "(1 | g)", "(x | g)", "(x | g) + (1 | h)"
    auto, laplace = (
        [clm(f"y ~ x + {t}", SLOPES, quadrature=q) for t in terms] for q in ("auto", 1)
    )
    assert_close(anova(*auto)["statistic"][1:], anova(*laplace)["statistic"][1:], 1e-6)
    exact = 2 * (auto[1].log_likelihood - auto[0].log_likelihood)
    assert abs(exact - anova(*laplace)["statistic"].iloc[1]) > 0.1
    for small, large in ((auto[0], auto[1]), (laplace[0], auto[1]), (auto[0], laplace[1])):
        assert_close(anova(small, large)["statistic"].iloc[1], exact, 0.01)
    assert_close(auto[1].drop1()["statistic"].iloc[1], exact, 0.01)
    assert_close(auto[2].drop1()["statistic"], laplace[2].drop1()["statistic"], 1e-6)
