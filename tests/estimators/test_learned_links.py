"""`LearnedLinks` on bent links, which its checks among all estimators seldom reach."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import allowing, assert_close, assert_valid_shares, gram, standardised

import popm
from popm import KernelProportionalOdds, LearnedLinks, ProportionalOdds, plots, reference
from popm.dominance import is_monotone
from popm.metrics import maec

CENTRES, COEF = np.array([-2.0, 0.0, 2.0]), np.array([2.0, -1.0, 0.0])


def logistic(u):
    return expit(CENTRES - u)


def steps(u):
    return (expit(4 * (CENTRES - 1.5 - u)) + expit(4 * (CENTRES + 1.5 - u))) / 2


def floors(u):
    """A fifth of the votes are cast at random."""
    return 0.8 * expit(3 * (CENTRES - u)) + 0.2 * np.array([0.25, 0.5, 0.75])


def draw(links, rows, votes=100, seed=0):
    """Features, counts, and the true shares."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 3))
    true = np.diff(links(X @ COEF[:, None]), prepend=0, append=1)
    return X, rng.multinomial(votes, true), true


X, Y, _ = draw(steps, 200)
NEW, _, TRUE = draw(steps, 300, seed=1)
WEIGHTS = np.arange(200) % 4


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (Y, {}),
        (Y, {"standardize": False, "alpha": 3.0}),
        (draw(floors, 200, 1)[1].argmax(axis=1), {}),
        (Y, {"kernel": "matern52", "gamma": 0.05}),
    ],
)
def test_the_fit_is_the_references(target, options):
    expected = reference.fit_learned_links(
        X, target, smoothing=1.0, sample_weight=WEIGHTS, **options
    )
    model = LearnedLinks(smoothing=1.0, **options).fit(X, target, WEIGHTS)
    # The reference takes its first curves from the rows themselves, and not from bins.
    assert_close(model.predict(NEW), expected.predict(NEW), 5e-4)


@pytest.mark.parametrize("links", [steps, floors])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "linear"},
        {"kernel": "rbf", "gamma": 0.02},
        {"kernel": "rbf", "gamma": 0.02, "n_components": 15, "random_state": 0},
    ],
    ids=["linear", "exact", "landmarks"],
)
def test_bent_links_are_found(links, options):
    (X, Y, _), (new, _, true) = draw(links, 400), draw(links, 500, seed=1)
    model, fixed = LearnedLinks(**options).fit(X, Y), KernelProportionalOdds(**options).fit(X, Y)
    assert model.converged_
    assert maec(true, model.predict(new)) < 0.3 * maec(true, fixed.predict(new))
    assert is_monotone(model, np.vstack([new, 1e3 * new, 1e100 * new]))


def test_a_linear_score_has_the_true_direction_in_few_steps():
    X, Y, _ = draw(steps, 6000)
    model = LearnedLinks().fit(X, Y)
    assert_close(model.coef_ / model.coef_[0], COEF / COEF[0], 0.003)
    assert_close(model.predict_latent(NEW), NEW @ model.coef_, 1e-12)
    assert model.n_iter_ < 25


def test_many_labels_show_bends():
    X, Y, _ = draw(floors, 3000, 1)
    new, _, true = draw(floors, 500, seed=1)
    learned, fixed = (m.fit(X, Y.argmax(axis=1)) for m in (LearnedLinks(), ProportionalOdds()))
    assert maec(true, learned.predict(new)) < 0.5 * maec(true, fixed.predict(new))


@pytest.mark.parametrize(("rows", "votes"), [(15, 100), (300, 1), (300, 100), (300, 100_000)])
def test_logistic_links_are_kept(rows, votes):
    kept = 0
    for seed in range(20):
        X, Y, _ = draw(logistic, rows, votes, seed)
        model = LearnedLinks().fit(X, Y)
        if model.smoothing_ == math.inf:
            kept += 1
            assert_close(
                model.predict(NEW), ProportionalOdds(alpha=0.1).fit(X, Y).predict(NEW), 1e-4
            )
    assert kept >= 18


def test_heavy_rows_of_counts_are_no_evidence_of_bends():
    for seed in range(5):
        X, Y, _ = draw(logistic, 300, 50, seed)
        assert LearnedLinks().fit(X, Y, Y.sum(axis=1)).smoothing_ == math.inf


@pytest.mark.parametrize("votes", [1, 2])
def test_rows_that_agree_by_chance_each_count(votes):
    doses = np.linspace(-5, 5, 8)[:, None]
    true = np.diff(floors(doses), prepend=0, append=1)
    Y = np.random.default_rng(0).multinomial(votes, true.repeat(300, axis=0))
    models = LearnedLinks(), ProportionalOdds()
    learned, fixed = (model.fit(doses.repeat(300, axis=0), Y).predict(doses) for model in models)
    assert maec(true, learned) < 0.4 * maec(true, fixed)


@pytest.mark.parametrize("copies", [1, 3])
def test_a_score_that_overfits_makes_no_bends(copies):
    X, Y, _ = (np.repeat(a, copies, axis=0) for a in draw(logistic, 200, 1))
    options = {"kernel": "laplacian", "gamma": 2.0, "alpha": 0.3}
    model = LearnedLinks(**options).fit(X, Y)
    assert model.smoothing_ == math.inf
    assert_close(model.predict(NEW), KernelProportionalOdds(**options).fit(X, Y).predict(NEW), 1e-4)


def test_more_smoothing_leads_to_logistic_links():
    fixed = ProportionalOdds(alpha=0.1).fit(X, Y).predict(NEW)
    fits = [LearnedLinks(smoothing=value).fit(X, Y) for value in (0.01, 10, 1e3, math.inf)]
    distances = [maec(fixed, fit.predict(NEW)) for fit in fits]
    assert distances == sorted(distances, reverse=True)
    assert distances[-1] < 1e-4


def test_the_chosen_smoothing_gives_the_same_fit_again():
    model = LearnedLinks().fit(X, Y)
    again = LearnedLinks(smoothing=model.smoothing_).fit(X, Y)
    assert_array_equal(again.predict(NEW), model.predict(NEW))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_weights_are_repeats(kernel):
    model = LearnedLinks(kernel=kernel, gamma=0.02, tol=1e-7)
    expected = model.fit(X.repeat(WEIGHTS, axis=0), Y.repeat(WEIGHTS, axis=0)).predict(NEW)
    assert model.smoothing_ < math.inf
    assert_close(model.fit(X, Y, WEIGHTS).predict(NEW), expected)


def test_a_precomputed_kernel_gives_the_named_ones_fit():
    rows, new = standardised(X, X), standardised(NEW, X)
    named = LearnedLinks(kernel="rbf", gamma=0.02).fit(X, Y)
    given = LearnedLinks(kernel="precomputed").fit(gram("rbf", rows, rows, 0.02), Y)
    assert given.smoothing_ < math.inf
    assert_close(given.predict(gram("rbf", new, rows, 0.02)), named.predict(NEW), 3e-4)
    latent = gram("rbf", new, rows[named.support_], 0.02) @ named.dual_coef_
    assert_close(named.predict_latent(NEW), latent)


def test_rows_weigh_by_their_votes_when_asked():
    X, Y, _ = draw(steps, 600, np.where(np.arange(600) % 4, 1, 1000))
    rows, auto = (LearnedLinks(weighting=name).fit(X, Y) for name in ("rows", "auto"))
    assert auto.precision_ > 300
    assert maec(TRUE, auto.predict(NEW)) < 0.4 * maec(TRUE, rows.predict(NEW))


def test_dask_and_threads_change_nothing():
    da = pytest.importorskip("dask.array")
    X, Y, _ = draw(steps, 9000)
    one, two = (LearnedLinks(n_threads=count).fit(X, Y).predict(NEW) for count in (1, 2))
    assert_array_equal(one, two)
    lazy = LearnedLinks().fit(*(da.from_array(a, chunks=(4000, -1)) for a in (X, Y)))
    assert_close(lazy.predict(NEW), one, 1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_curves_survive_a_model_file(kernel, tmp_path):
    model = LearnedLinks(kernel=kernel, gamma=0.02).fit(X, Y)
    popm.save(model, tmp_path / "links.popm")
    loaded = popm.load(tmp_path / "links.popm")
    assert loaded.smoothing_ == model.smoothing_ < math.inf
    assert_array_equal(loaded.predict(NEW), model.predict(NEW))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_plotted_curves_are_the_predictions(kernel):
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    model = make_pipeline(StandardScaler(with_mean=False), LearnedLinks(kernel=kernel, gamma=0.02))
    plots.link_curves(model.fit(X + 5, Y), X + 5, Y, ax=ax)
    latent = model[-1].predict_latent(model[0].transform(X + 5))
    drawn = [np.interp(latent, *line.get_data()) for line in ax.lines[1::2]]
    assert_close(np.transpose(drawn), model.predict(X + 5).cumsum(axis=1)[:, :-1], 2e-3)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 1000),
    rows=st.integers(4, 60),
    classes=st.integers(2, 7),
    kernel=st.sampled_from(["linear", "rbf"]),
    smoothing=st.sampled_from(["auto", 0.1, 10.0]),
    votes=st.sampled_from([1, 5, 1000]),
)
def test_any_data_gives_valid_shares_in_order(seed, rows, classes, kernel, smoothing, votes):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, (rows, 2)).round(rng.integers(3))
    # Shares that rise and fall in any way along the first feature.
    waves = np.exp(3 * np.sin(X[:, :1] * rng.normal(size=classes) + rng.normal(size=classes)))
    Y = rng.multinomial(votes, waves / waves.sum(axis=1, keepdims=True))
    Y[[0, 1], [0, -1]] += 1
    with allowing("empty classes"):
        model = LearnedLinks(kernel=kernel, smoothing=smoothing).fit(X, Y)
    far = rng.normal(size=(100, 2)) * 10 ** rng.uniform(-1, 12, (100, 1))
    assert_valid_shares(model.predict(far))
    assert is_monotone(model, far)


def test_limits_are_kept_and_named():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert LearnedLinks(max_iter=9).fit(X, Y).n_iter_ == 9
    with pytest.raises(ValueError, match="at most 200 classes"):
        LearnedLinks().fit(X, np.random.default_rng(0).dirichlet(np.ones(201), 200))
    for value in (0, -1.0, math.nan, "high"):
        with pytest.raises(ValueError, match="smoothing must be"):
            LearnedLinks(smoothing=value).fit(X, Y)
