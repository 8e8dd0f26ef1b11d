"""Data, estimators and independent answers that several test files use."""

import os
import subprocess
import sys
import textwrap
import tracemalloc
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression

import popm
import popm.baselines
from popm import reference

DISTRIBUTIONS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}
LINKS = tuple(DISTRIBUTIONS)
KERNELS = ("rbf", "laplacian", "matern32", "matern52", "linear", "polynomial")
SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# Settings that keep fits quick and repeatable, for each estimator that has them.
_QUICK = {"random_state": 0, "alphas": [0.1, 1.0], "gammas": [0.3], "n_estimators": 5}


def skip_on_oldest_sklearn(reason):
    if sklearn.__version__.startswith("1.6."):
        pytest.skip(f"scikit-learn 1.6 {reason}")


def logistic_regression(alpha, **settings):
    """scikit-learn's, which takes `alpha` from 1.10 and its inverse before."""
    peer = LogisticRegression(**settings)
    return peer.set_params(**{"alpha": alpha} if "alpha" in peer.get_params() else {"C": 1 / alpha})


def _discover():
    found = {}
    for module in (popm, popm.baselines):
        for name in module.__all__:
            kind = getattr(module, name)
            if hasattr(kind, "predict"):
                settings = {key: _QUICK[key] for key in kind().get_params() if key in _QUICK}
                found[name] = kind(**settings)
    found["landmarks"] = popm.KernelProportionalOdds(n_components=8, random_state=0)
    return found


ESTIMATORS = _discover()
MEMBERSHIP = [name for name, model in ESTIMATORS.items() if not is_classifier(model)]


def make(name, **settings):
    return clone(ESTIMATORS[name]).set_params(**settings)


def having(parameter):
    """The names of the estimators that take `parameter`."""
    return [name for name, model in ESTIMATORS.items() if parameter in model.get_params()]


def problem(rows=40, features=3, classes=3, seed=0):
    """Features, and noisy shares that depend on them both linearly and not."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    latent = X @ rng.normal(size=features) / np.sqrt(features) + np.sin(2 * X[:, 0])
    cuts = np.linspace(-2, 2, classes + 1)[1:-1]
    Y = np.diff(expit(cuts - latent[:, None]), prepend=0, append=1)
    Y *= rng.gamma(4.0, size=Y.shape)
    return X, Y / Y.sum(axis=1, keepdims=True)


def labelled(rows=40, features=3, classes=3, seed=0):
    """Features and one rank a row. Classes are about equal in size, and overlap."""
    X, Y = problem(rows, features, classes, seed)
    noisy = Y @ np.linspace(0, 1, classes) + np.random.default_rng(seed + 1).normal(0, 0.3, rows)
    return X, noisy.argsort().argsort() * classes // rows


def order_of(model):
    """A fitted model's classes, lowest first."""
    return list(model.order_ if is_classifier(model) else model.classes_)


def shares_of(model, X):
    """Predicted shares, lowest class first, from a classifier too."""
    if not is_classifier(model):
        return model.predict(X)
    return model.predict_proba(X)[:, [list(model.classes_).index(c) for c in model.order_]]


def assert_close(actual, expected, within=1e-6):
    assert np.shape(actual) == np.shape(expected)
    assert_allclose(actual, expected, rtol=0, atol=within, equal_nan=False)


def assert_valid_shares(shares):
    assert (shares >= 0).all()
    assert_close(shares.sum(axis=1), np.ones(len(shares)), 1e-12)


def numeric_gradient(function, point, step=1e-5):
    """Central differences of a scalar function."""
    point = np.asarray(point, dtype=float)
    steps = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + move) - function(point - move)) / (2 * step) for move in steps]
    return np.reshape(slopes, point.shape)


def standardised(rows, X, weights=None):
    """`rows` in units of the weighted means and population deviations of X."""
    mean = np.average(X, axis=0, weights=weights)
    return (rows - mean) / np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))


def gram(kernel, X, Z, gamma=None):
    return getattr(reference, kernel)(X, Z, **{"gamma": gamma} if gamma else {})


def newton(K, Y, alpha, weights=None):
    """Solve the kernel model by damped Newton steps on its dual coefficients and thresholds.

    Returns the function from kernel values to shares.
    """
    rows = len(K)
    mass = Y if weights is None else Y * weights[:, None]
    gaps = np.diff(np.eye(Y.shape[1] - 1), axis=0)

    def evaluate(point):
        dual, cuts = point[:rows], point[rows:]
        if (np.diff(cuts) <= 0).any():
            return np.inf, None
        loss, d_latent, d_cuts = reference.cumulative_logit(K @ dual, cuts, Y, weights)
        return loss + alpha / 2 * dual @ K @ dual, np.append(d_latent + alpha * dual, d_cuts)

    point = np.append(np.zeros(rows), np.linspace(-1, 1, Y.shape[1] - 1))
    for _ in range(100):
        (value, residual), cuts = evaluate(point), point[rows:]
        z = cuts - K @ point[:rows, None]
        bend = (mass[:, :-1] + mass[:, 1:]) * expit(z) * expit(-z)
        narrowing = mass[:, 1:-1].sum(axis=0) / (2 * np.sinh(np.diff(cuts) / 2)) ** 2
        jacobian = [
            [bend.sum(axis=1)[:, None] * K + alpha * np.eye(rows), -bend],
            [-bend.T @ K, np.diag(bend.sum(axis=0)) + gaps.T * narrowing @ gaps],
        ]
        step = np.linalg.solve(np.block(jacobian), -residual)
        if abs(np.append(K @ step[:rows], step[rows:])).max() < 1e-6:
            dual, cuts = np.split(point + step, [rows])  # this last step squares the error
            return lambda values: np.diff(expit(cuts - values @ dual[:, None]), prepend=0, append=1)
        while evaluate(point + step)[0] > value * (1 + 1e-7):
            step /= 2
        point = point + step
    raise AssertionError("Newton's method did not converge")


def refused(pattern):
    return pytest.raises(ValueError, match=pattern)


@contextmanager
def one_warning(pattern):
    """Expect just one warning, which points at the test's own line."""
    with pytest.warns(UserWarning, match=pattern) as caught:
        yield
    assert len(caught) == 1, [str(warning.message) for warning in caught]
    assert Path(caught[0].filename).name.startswith("test_")


@contextmanager
def allowing(pattern):
    """Let warnings that match through. Any other is still an error."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f".*({pattern})")
        yield


def peak_bytes(work):
    """The most memory that `work()` holds at once in Python objects and numpy arrays."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(code, **environment):
    """Run `code` in a new interpreter, which can import this module."""
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
