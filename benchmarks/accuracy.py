"""Accuracy against peers on the same folds: `python -m benchmarks.accuracy FOLDER [part ...]`."""

import argparse
import json
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from sklearn.model_selection import GridSearchCV, KFold
from threadpoolctl import threadpool_limits

import popm
from popm.baselines import MeanMembership, MembershipForest
from popm.datasets import make_paper_problem
from popm.metrics import maec

from . import problems, tables
from .peers import regressors
from .timing import duration, header, race, row, run_chosen

AUTO = partial(popm.AutoMembership, random_state=0)
PEERS = {
    "LightGBM": regressors.lightgbm,
    "CatBoost": regressors.catboost,
    "Forest": regressors.forest,
    "Kernel ridge": regressors.kernel_ridge,
}
OURS = {
    "ProportionalOdds": popm.ProportionalOdds,
    "KernelProportionalOdds": popm.KernelProportionalOdds,
    "KernelProportionalOddsCV": partial(popm.KernelProportionalOddsCV, scoring="maec"),
    "AutoMembership": partial(AUTO, scoring="maec"),
}


def folds(make, X, Y):
    """Each fold's MAEC, and the median time of a fit."""
    errors, times = [], []
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        start = time.perf_counter()
        model = make().fit(X[train], Y[train])
        times.append(time.perf_counter() - start)
        errors.append(maec(Y[test], model.predict(X[test])))
    return np.array(errors), np.median(times)


def on_one_thread(run):
    """What `run` returns, and its CPU seconds."""
    with threadpool_limits(1):
        start = time.process_time()
        return run(), time.process_time() - start


def run_peer(peer, split, cache):
    """A peer's error and seconds. They are read from the file `cache`, if that exists."""
    if cache and cache.exists():
        return json.loads(cache.read_text())
    cumulative = split.shares.cumsum(axis=1)[:, :-1].clip(0, 1)
    predicted, seconds = on_one_thread(
        partial(peer, split.X, cumulative, split.X_test, split.has_labels)
    )
    result = split.error(regressors.as_shares(predicted)), seconds
    if cache:
        cache.parent.mkdir(parents=True, exist_ok=True)
        cache.write_text(json.dumps(result))
    return result


def run_auto(split):
    """The error and the seconds. Like the peers, the model is told the measure."""
    model = AUTO(n_threads=1, scoring="rps" if split.has_labels else "maec")
    predicted, seconds = on_one_thread(lambda: model.fit(split.X, split.Y).predict(split.X_test))
    return split.error(predicted), seconds


def real(folder, names, seed, cache):
    header(
        "Error (seconds)", *PEERS, "AutoMembership", "Over the best", "CatBoost's time over ours"
    )
    ratios = []
    for name in names:
        split = tables.split(folder, name, seed)
        peers = {
            title: run_peer(peer, split, cache and cache / f"{name}-{seed}-{peer.__name__}.json")
            for title, peer in PEERS.items()
        }
        error, seconds = run_auto(split)
        best = min(peer_error for peer_error, _ in peers.values())
        ratios.append((error / best, peers["CatBoost"][1] / seconds))
        cells = (f"{e:.4f} ({s:.1f})" for e, s in (*peers.values(), (error, seconds)))
        row(name, *cells, *(f"{ratio:.3f}" for ratio in ratios[-1]))
    row("geometric mean", *[""] * (len(PEERS) + 1), *(f"{ratio:.3f}" for ratio in gmean(ratios)))


def small(folder):
    models = {
        "AutoMembership": partial(AUTO, scoring="maec"),
        "ProportionalOdds": popm.ProportionalOdds,
        "MembershipForest": partial(MembershipForest, random_state=0),
        "MeanMembership": MeanMembership,
    }
    header("MAEC ± standard error", *models)
    for name in ("pneumo", "housing", "arctic_lake", "strawberry"):
        errors = [folds(make, *problems.real_table(folder, name))[0] for make in models.values()]
        row(name, *(f"{e.mean():.4f} ± {e.std(ddof=1) / np.sqrt(len(e)):.4f}" for e in errors))


def paper(draws=10):
    header(f"The paper's problem, 200 rows, {draws} draws", "Median test MAEC", "Fit")
    for name, make in OURS.items():
        errors, start = [], time.perf_counter()
        for seed in range(draws):
            X, Y = make_paper_problem(1200, random_state=seed)
            errors.append(-make().fit(X[:200], Y[:200]).score(X[200:], Y[200:]))
        row(name, f"{np.median(errors):.3f}", duration((time.perf_counter() - start) / draws))


def tuning(folder):
    header("2,000 rows, 5 x 8 grid", "Ours", "GridSearchCV", "Ratio", "Our MAEC", "Its MAEC")
    data = {name: problems.real_table(folder, name) for name in ("koniq", "goodbooks")}
    for name, (X, Y) in (data | {"paper": make_paper_problem(10_000, random_state=0)}).items():
        order = np.random.default_rng(0).permutation(len(X))
        train, test = order[:2000], order[2000:]
        alphas, gammas = np.logspace(1, -2.5, 8), 3.0 ** np.arange(-3, 2) / X.shape[1]
        ours = popm.KernelProportionalOddsCV(alphas=alphas, gammas=gammas, scoring="maec")
        peer = GridSearchCV(popm.KernelProportionalOdds(), {"alpha": alphas, "gamma": gammas}, cv=5)
        (mine,) = race(partial(ours.fit, X[train], Y[train]), rounds=3)
        start = time.perf_counter()
        peer.fit(X[train], Y[train])
        theirs = time.perf_counter() - start
        errors = (f"{-model.score(X[test], Y[test]):.4f}" for model in (ours, peer))
        row(
            name, duration(mine.seconds), duration(theirs), f"{theirs / mine.seconds:.1f}x", *errors
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds the tables as CSV: features, then y_<class> columns")
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--tables", nargs="+", choices=tables.NAMES, default=tables.NAMES)
    parser.add_argument("--seed", type=int, default=0, help="of the real tables' split")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results")
    args = parser.parse_args()
    parts = {"real": partial(real, args.folder, args.tables, args.seed, args.cache)}
    parts |= {part.__name__: partial(part, args.folder) for part in (small, tuning)}
    run_chosen(parts | {"paper": paper}, args.parts)
