"""The linear model against R, the reference and closed forms."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, sparse, stats
from sklearn.exceptions import ConvergenceWarning
from support import (
    DISTRIBUTIONS,
    LINKS,
    SHARED_DATA,
    assert_close,
    having,
    labelled,
    logistic_regression,
    make,
    problem,
)

from popm import ProportionalOdds, datasets, reference

CLM = json.loads((Path(__file__).parents[1] / "fixtures" / "clm_expected.json").read_text())


def table(name):
    X, Y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return np.log(X) if name == "pneumo" else X, Y, None if name == "wine" else Y.sum(axis=1)


def assert_matches(model, expected):
    assert model.converged_
    assert_close(model.coef_, expected["coef"], 1e-5)
    assert_close(model.thresholds_, expected["thresholds"], 1e-5)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog"])
@pytest.mark.parametrize("name", ["pneumo", "housing", "wine"])
def test_published_tables_match_clm(name, link):
    assert_matches(ProportionalOdds(link=link).fit(*table(name)), CLM[name][link])


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the Arctic lake table")
def test_arctic_lake_matches_clm():
    rows = np.loadtxt(SHARED_DATA / "arctic_lake.csv", delimiter=",", skiprows=1)
    expected = json.loads((SHARED_DATA / "clm_expected.json").read_text())["arctic_lake"]["logit"]
    assert_matches(ProportionalOdds().fit(np.log(rows[:, :1]), rows[:, 1:]), expected)


def test_the_reference_matches_clm():
    X, Y, weights = table("housing")
    fit, expected = reference.fit_linear(X, Y, sample_weight=weights), CLM["housing"]["logit"]
    assert_close(fit.coef, expected["coef"], 1e-5)
    assert_close(fit.thresholds, expected["thresholds"], 1e-5)
    assert_close(fit.objective, -expected["log_likelihood"])


def test_the_cauchit_fit_maximises_its_likelihood():
    X, Y, weights = table("housing")

    def loss(point):
        cumulative = stats.cauchy.cdf(point[6:] - X @ point[:6, None])
        return -(Y * np.log(np.diff(cumulative, prepend=0, append=1))).sum() / Y.sum()

    start = np.r_[np.zeros(6), -0.5, 0.5]
    best = optimize.minimize(loss, start, jac="3-point", options={"gtol": 1e-9}).x
    model = ProportionalOdds(link="cauchit").fit(X, Y, weights)
    assert_matches(model, {"coef": best[:6], "thresholds": best[6:]})


@pytest.mark.parametrize("link", LINKS)
def test_shares_from_the_model_itself_give_back_its_parameters(link):
    X = problem()[0] * [1, 10, 0.1] + [0, 30, -1]
    coef, thresholds = np.array([0.5, -0.03, 2]), np.array([-4, -3.2, -3, -2])
    cumulative = DISTRIBUTIONS[link].cdf(thresholds - X @ coef[:, None])
    Y = np.diff(cumulative, prepend=0, append=1)
    model = ProportionalOdds(link=link, tol=1e-9).fit(X, Y)
    assert_matches(model, {"coef": coef, "thresholds": thresholds})
    assert_close(model.predict_latent(X), X @ coef)
    assert_close(model.predict(X), Y, 1e-8)
    assert_close(model.predict_cumulative(X), Y.cumsum(axis=1), 1e-8)
    assert_close(model.predict_class(X), (cumulative < 0.5).sum(axis=1), 0)
    assert_close(model.predict_class(X, rule="mode"), Y.argmax(axis=1), 0)
    assert_close(model.score(X, Y), 0, 1e-8)


def test_two_classes_are_logistic_regression():
    X, ranks = labelled(100, classes=2)
    peer = logistic_regression(3, solver="newton-cholesky", tol=1e-12).fit(X, ranks)
    model = ProportionalOdds(alpha=3, standardize=False).fit(X, ranks)
    assert_matches(model, {"coef": peer.coef_[0], "thresholds": -peer.intercept_})


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("alpha", [0, 30])
@pytest.mark.parametrize(("rows", "data"), [(60, problem), (60, labelled), (9000, labelled)])
def test_fits_match_the_reference(rows, data, alpha, standardize, container):
    X, Y = data(rows, features=5, classes=4)
    X = np.maximum(X * [1, 2, 0.5, 1, 1] + [0, 0, 0, -1, 5], 0)
    weights = np.arange(rows) % 4 / 2
    settings = {"alpha": alpha, "standardize": standardize}
    expected = reference.fit_linear(X, Y, sample_weight=weights, tol=1e-10, **settings)
    model = ProportionalOdds(**settings).fit(container(X), Y, weights)
    assert_close(model.predict(container(X)), expected.predict(X))
    assert_close(model.predict_latent(container(X)), X @ expected.coef, 1e-4)


@pytest.mark.parametrize("rows", [900, 8000])  # preconditioned on all rows, and on a sample
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_many_correlated_features_match_the_reference(rows, dtype):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(rows, 67)) + 2 * rng.normal(size=(rows, 1)) + 10).astype(dtype)
    ranks = np.digitize(X[:, 0] - X[:, 66] + rng.logistic(size=rows), [-1, 0, 2])
    weights = np.arange(rows) % 3
    expected = reference.fit_linear(X, np.eye(4)[ranks], sample_weight=weights, tol=1e-10)
    assert_close(ProportionalOdds().fit(X, ranks, weights).predict(X), expected.predict(X))


def test_repeated_sparse_entries_are_summed_in_a_copy():
    X, Y = problem(10, features=1)
    halves = sparse.csr_array((np.repeat(X / 2, 2), np.zeros(20, int), 2 * np.arange(11)))
    assert_close(ProportionalOdds().fit(halves, Y).coef_, ProportionalOdds().fit(X, Y).coef_)
    assert halves.nnz == 20


def test_sparse_timestamps_keep_their_digits():
    X, Y = problem()
    X = np.rint(20 * X)
    moved = sparse.csr_array(X + np.array([1e9, 0, 0]))
    expected = ProportionalOdds().fit(X, Y).predict(X)
    assert_close(ProportionalOdds().fit(moved, Y).predict(moved), expected)


@pytest.mark.parametrize("name", having("tol"))
def test_running_out_of_iterations_is_reported(name):
    with pytest.warns(ConvergenceWarning, match="did not converge.*max_iter"):
        model = make(name, max_iter=1).fit(*problem())
    assert not model.converged_


@pytest.mark.parametrize("name", having("verbose"))
def test_only_verbose_fits_print(name, capsys):
    make(name).fit(*problem())
    assert capsys.readouterr() == ("", "")
    make(name, verbose=True).fit(*problem())
    assert capsys.readouterr().out.startswith("popm: ")


def test_progress_ends_with_the_objective(capsys):
    X, Y = problem()
    model = ProportionalOdds(alpha=2, verbose=True).fit(X, Y)
    last = re.search(r"stopped at iteration (\d+), objective ([\d.]+)", capsys.readouterr().out)
    assert int(last[1]) == model.n_iter_
    assert_close(float(last[2]), reference.fit_linear(X, Y, alpha=2).objective)
