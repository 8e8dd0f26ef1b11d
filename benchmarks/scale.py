"""Landmark fits at scale: `python -m benchmarks.scale [part ...] [--data FOLDER]`."""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sklearn.cluster import KMeans
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from popm import AutoMembership, KernelProportionalOdds, ProportionalOdds, kernels
from popm.datasets import make_paper_problem
from popm.metrics import maec

from . import problems
from .timing import duration, header, race, row, run_chosen

SETTINGS = {"alpha": 0.1, "gamma": 1 / 7, "n_components": 1000, "random_state": 0}
TABLES = ("gemas", "koniq", "goodbooks")


def _fit_in_own_process(model, rows):
    X, Y = make_paper_problem(rows, random_state=0)
    start = time.perf_counter()
    model.fit(X, Y)
    seconds = time.perf_counter() - start
    assert getattr(model, "converged_", True)
    error = -model.score(*make_paper_problem(20_000, random_state=1))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return duration(seconds), getattr(model, "n_iter_", ""), f"{peak:.2f} GiB", f"{error:.4f}"


def million():
    header("Model", "Rows", "Fit", "Iterations", "Peak process memory", "Test MAEC")
    kernel, auto = (
        KernelProportionalOdds(**SETTINGS),
        AutoMembership(scoring="maec", random_state=0),
    )
    for model, rows in ((kernel, 100_000), (kernel, 1_000_000), (auto, 1_000_000)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            cells = pool.submit(_fit_in_own_process, model, rows).result()
        row(type(model).__name__, f"{rows:,}", *cells)


def nystroem():
    X, Y = make_paper_problem(200_000, random_state=0)
    test_X, test_Y = make_paper_problem(20_000, random_state=1)
    features = Nystroem(gamma=SETTINGS["gamma"], n_components=1000, random_state=0)
    peer = make_pipeline(StandardScaler(), features, LogisticRegression(C=10, max_iter=1000))
    top_class = Y.argmax(axis=1)
    ours, theirs = race(
        lambda: KernelProportionalOdds(**SETTINGS).fit(X, Y), lambda: peer.fit(X, top_class)
    )
    header("200,000 rows, 1,000 landmarks", "Fit", "Test MAEC")
    row("popm", duration(ours.seconds), f"{-ours.answer.score(test_X, test_Y):.4f}")
    error = maec(test_Y, peer.predict_proba(test_X))
    row("Nystroem, LogisticRegression", duration(theirs.seconds), f"{error:.4f}")
    print(f"ratio {theirs.seconds / ours.seconds:.1f}x")


def _five_folds(fit_predict, X, Y):
    splits = KFold(5, shuffle=True, random_state=0).split(X)
    return np.mean(
        [maec(Y[test], fit_predict(X[train], Y[train], X[test])) for train, test in splits]
    )


def _ours(**settings):
    model = KernelProportionalOdds(random_state=0, **settings)
    return lambda X, Y, new: model.fit(X, Y).predict(new)


def auto(folder):
    header("Five-fold MAEC", "Rows", "Exact", '"auto"', "Ratio")
    for name in TABLES:
        X, Y = problems.real_table(folder, name)
        exact, chosen = (_five_folds(_ours(n_components=n), X, Y) for n in (None, "auto"))
        row(name, f"{len(X):,}", f"{exact:.4f}", f"{chosen:.4f}", f"{chosen / exact:.4f}")


def _on_centres(choose):
    """The same objective on other landmarks: a linear fit to their whitened kernel values."""

    def fit_predict(X, Y, new):
        centres = choose(X)
        values, vectors = np.linalg.eigh(kernels.rbf(centres))
        whiten = vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
        model = ProportionalOdds(alpha=0.1, standardize=False)
        model.fit(kernels.rbf(X, centres) @ whiten, Y)
        return model.predict(kernels.rbf(new, centres) @ whiten)

    return fit_predict


def landmarks(folder, count=300):
    header(f"Five-fold MAEC, {count} landmarks", "Pivoted Cholesky", "Uniform", "k-means")
    rng = np.random.default_rng(0)
    ways = (
        _ours(n_components=count),
        _on_centres(lambda X: rng.choice(X, count, replace=False)),
        _on_centres(lambda X: KMeans(count, random_state=0).fit(X).cluster_centers_),
    )
    tables = {name: problems.real_table(folder, name) for name in TABLES}
    for name, (X, Y) in (tables | {"paper": make_paper_problem(10_000, random_state=0)}).items():
        X = StandardScaler().fit_transform(X)
        row(name, *(f"{_five_folds(way, X, Y):.4f}" for way in ways))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--data", help="the folder of gemas.csv, koniq.csv and goodbooks.csv")
    arguments = parser.parse_args()
    parts = {"million": million, "nystroem": nystroem}
    if arguments.data:
        parts["auto"] = lambda: auto(arguments.data)
        parts["landmarks"] = lambda: landmarks(arguments.data)
    run_chosen(parts, arguments.parts)
