"""The bundled tables and the simulators."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import stats
from scipy.special import expit
from support import assert_close, assert_valid_shares, peak_bytes

from popm import datasets
from popm.datasets import make_paper_problem, simulate_ordinal, simulate_unordered

LINKS = [stats.norm(-1).sf, stats.norm(1).sf]
LINE = np.linspace(-3, 3, 7)[:, None]


def first(X):
    return X[:, 0]


@pytest.mark.parametrize(
    ("load", "shape", "totals", "author"),
    [
        (datasets.load_pneumo, (8, 1), {"normal": 289, "mild": 38, "severe": 44}, "Ashford"),
        (datasets.load_housing, (24, 6), {"Low": 567, "Medium": 446, "High": 668}, "Madsen"),
        (datasets.load_wine, (72, 2), {1: 5, 2: 22, 3: 26, 4: 12, 5: 7}, "Randall"),
        (datasets.load_strawberry, (48, 8), {"C1": 116, "C2": 155, "C3": 202}, "Jansen"),
        (
            datasets.load_streptomycin,
            (107, 4),
            {1: 18, 2: 12, 3: 17, 4: 5, 5: 23, 6: 32},
            "Council",
        ),
        (
            datasets.load_soup,
            (1847, 7),
            {1: 228, 2: 260, 3: 115, 4: 98, 5: 277, 6: 869},
            "Unilever",
        ),
        (
            datasets.load_election,
            (2231, 7),
            {"not": 607, "notvery": 315, "somewhat": 714, "very": 595},
            "Fournier",
        ),
    ],
)
def test_tables_have_their_published_totals_and_credit(load, shape, totals, author):
    table = load()
    votes = table.target if table.target.ndim == 2 else table.target[:, None] == table.classes
    counts = votes.sum(axis=0)
    assert table.data.shape == shape
    assert list(zip(table.classes, counts, strict=True)) == list(totals.items())
    assert author in table.DESCR
    X, Y = load(return_X_y=True, as_frame=True)
    assert list(X.columns) == table.feature_names
    assert Y.ndim == 1 or list(Y.columns) == table.classes
    assert_array_equal(X, table.data)
    assert_array_equal(Y, table.target)


def test_each_judge_tasted_eight_wines():
    assert np.bincount(datasets.load_wine().groups).tolist() == [0] + [8] * 9


@pytest.mark.parametrize(
    ("load", "factor", "level", "groups", "target"),
    [
        (datasets.load_wine, "temp", "warm", "judge", "rating"),
        (datasets.load_soup, "PROD", "Test", "RESP", "SURENESS"),
        (datasets.load_election, "urban", "urban", "province", "importance"),
        (datasets.load_strawberry, "male", "P2", "plot", ["C1", "C2", "C3"]),
    ],
)
def test_the_frame_has_the_text_behind_the_arrays(load, factor, level, groups, target):
    table = load(as_frame=True)
    assert_array_equal(table.frame[factor] == level, table.data[f"{factor}_{level}"])
    assert_array_equal(table.frame[target], table.target)
    assert (table.frame.groupby(table.groups)[groups].nunique() == 1).all()


@pytest.mark.parametrize("precision", [0.7, 5, 100])
def test_unordered_shares_are_dirichlet(precision):
    mean = np.array([0.2, 0.5, 0.3])
    Y = simulate_unordered(np.tile(mean, (20_000, 1)), np.copy, precision=precision, random_state=0)
    assert_close(Y.mean(axis=0), mean, 0.01)
    assert_close(np.cov(Y.T) * (precision + 1), np.diag(mean) - np.outer(mean, mean), 0.01)
    for column, share in zip(Y.T, mean, strict=True):
        marginal = stats.beta(precision * share, precision * (1 - share))
        assert stats.kstest(column, marginal.cdf).pvalue > 1e-3


@given(st.floats(-320, 308), st.floats(0, 1e4), st.integers(0, 99))
def test_shares_stay_valid_when_they_underflow(exponent, reach, seed):
    links = [lambda u: expit(-1 - u), lambda u: expit(1 - u)]
    options = {"precision": 10.0**exponent, "random_state": seed, "return_true_shares": True}
    Y, true = simulate_ordinal(LINE * reach, first, links, **options)
    assert_valid_shares(Y)
    assert not Y[true == 0].any()


def test_a_vanishing_precision_draws_one_class_by_its_share():
    Y = simulate_unordered(np.tile([1, 3], (9999, 1)), np.copy, precision=1e-300, random_state=0)
    assert set(np.unique(Y)) == {0, 1}
    assert_close(Y.mean(axis=0), [0.25, 0.75], 0.015)


def test_latent_noise_widens_normal_links_as_theory_says():
    Y = simulate_ordinal(np.full((40_000, 1), 0.5), first, LINKS, latent_noise=2, random_state=0)
    assert_close(Y.mean(axis=0).cumsum()[:2], stats.norm([-1, 1], np.sqrt(5)).sf(0.5), 0.007)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"links": LINKS[::-1]}, r"links\[0\] crosses"),
        ({"links": [stats.norm(0, 3).sf, stats.norm(1).sf]}, r"links\[0\] crosses"),
        ({"links": [expit]}, r"links\[0\] rises"),
        ({"links": [lambda u: 0.1, lambda u: 0.5 + 0.1 * (abs(u - 0.5) < 0.1)]}, r"\[1\] rises"),
        ({"links": [np.negative]}, "not between 0 and 1"),
        ({"links": [lambda u: u * np.nan]}, "not between 0 and 1"),
        ({"links": [lambda u: u[:2]]}, "one value a score"),
        ({"links": []}, "links must be a list"),
        ({"latent": np.copy}, r"latent\(X\) has shape \(7, 1\)"),
        ({"latent": lambda X: np.where(X[:, 0] > 0, np.nan, 0)}, "nan in row 4"),
        ({"latent": [1, 2]}, "latent must be a function"),
        ({"latent_noise": -1}, "latent_noise must"),
        ({"precision": 0}, "precision must"),
    ],
)
def test_a_bad_ordinal_model_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        simulate_ordinal(LINE, **{"latent": first, "links": LINKS} | change)


def test_bad_mean_shares_are_refused():
    with pytest.raises(ValueError, match="negative share in row 1"):
        simulate_unordered([[1, 1], [2, -1]], np.copy)
    with pytest.raises(ValueError, match="K of 2 or more"):
        simulate_unordered(LINE, np.abs)


def test_paper_problem_follows_its_formula():
    X, Y, true = make_paper_problem(20_000, random_state=0, return_true_shares=True)
    x1, x2, x3, x4, x5, x6, x7 = X.T
    g = 9 * abs((x1 + x2 - x3 - x4) / (x5 + x6 - x7)) ** 0.5 - 1.2
    assert_close(true.cumsum(axis=1)[:, :3], expit([1.5, 3.5, 5.5] - g[:, None]), 1e-12)
    assert stats.kstest(X.ravel(), stats.uniform(1, 1).cdf).pvalue > 1e-3
    assert_close(((Y - true) ** 2).mean() * 101 / (true * (1 - true)).mean(), 1, 0.03)


def test_paper_problem_is_seeded():
    same, again, other = (make_paper_problem(5, random_state=seed)[1] for seed in (1, 1, 2))
    assert_array_equal(same, again)
    assert_array_equal(same, make_paper_problem(5, random_state=1, return_true_shares=True)[1])
    assert (same != other).all()


def test_paper_problem_holds_little_more_than_its_result():
    assert peak_bytes(lambda: make_paper_problem(300_000)) < 1.3 * 300_000 * 11 * 8
    with pytest.raises(ValueError, match="lower n_samples"):
        make_paper_problem(10**13)
