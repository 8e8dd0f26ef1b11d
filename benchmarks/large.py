"""The large tables, against boosters: `python -m benchmarks.large FOLDER [part ...]`."""

import argparse
import json
import resource
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit
from scipy.stats import gmean

import popm
from popm.metrics import ranked_probability_score

from . import tables
from .accuracy import on_one_thread
from .peers import boosters, regressors
from .timing import header, row, run_chosen

PEERS = {"LightGBM": boosters.lightgbm, "CatBoost": boosters.catboost}


def run_peer(peer, split, cache):
    """A peer's error and CPU seconds. They are read from the file `cache`, if that exists."""
    if cache and cache.exists():
        return json.loads(cache.read_text())
    cumulative = split.shares.cumsum(axis=1)[:, :-1].clip(0, 1)
    predicted, seconds = on_one_thread(partial(peer, split.X, cumulative, split.X_test))
    result = ranked_probability_score(split.shares_test, regressors.as_shares(predicted)), seconds
    if cache:
        cache.parent.mkdir(parents=True, exist_ok=True)
        cache.write_text(json.dumps(result))
    return result


def fit_and_predict(model, split, grouped):
    groups = split.units if grouped else None
    return model.fit(split.X, split.Y, groups=groups).predict(split.X_test)


def errors(args):
    """Ranked probability scores, with the CPU seconds to encode, fit and predict on one thread."""
    header("Error (seconds)", *args.peers, args.model, "Over the best", "Speed over the first")
    ratios = []
    for name in args.tables:
        split = tables.large_split(args.folder, name, args.seed)
        peers = [
            run_peer(
                PEERS[peer], split, args.cache and args.cache / f"{name}-{args.seed}-{peer}.json"
            )
            for peer in args.peers
        ]
        model = getattr(popm, args.model)(random_state=0, n_threads=1)
        grouped = name == "africa_soil" and not args.no_groups
        predicted, seconds = on_one_thread(partial(fit_and_predict, model, split, grouped))
        error = ranked_probability_score(split.shares_test, predicted)
        ratios.append((error / min(each for each, _ in peers), peers[0][1] / seconds))
        cells = (f"{e:.5f} ({s:.1f})" for e, s in (*peers, (error, seconds)))
        row(name, *cells, f"{ratios[-1][0]:.3f}", f"{ratios[-1][1]:.1f}x")
    error, speed = gmean(ratios)
    row("geometric mean", *[""] * (len(args.peers) + 1), f"{error:.3f}", f"{speed:.1f}x")


def threads(args):
    header("Seconds to encode, fit and predict", "One thread", "Two threads", "Gain")
    gains = []
    for name in args.tables:
        split, seconds, answers = tables.large_split(args.folder, name, args.seed), [], []
        for count in (1, 2):
            model = getattr(popm, args.model)(random_state=0, n_threads=count)
            start = time.perf_counter()
            answers.append(fit_and_predict(model, split, name == "africa_soil"))
            seconds.append(time.perf_counter() - start)
        assert np.array_equal(*answers)
        gains.append(seconds[0] / seconds[1])
        row(name, *(f"{each:.1f}" for each in seconds), f"{gains[-1]:.2f}x")
    row("geometric mean", "", "", f"{gmean(gains):.2f}x")


def scale(rounds=50):
    header(f"Rows of 20 features and 5 labels; {rounds} rounds", "CPU seconds", "Peak GB, with X")
    for rows in (10**5, 10**6, 10**7):
        rng = np.random.default_rng(0)
        X = rng.standard_normal((rows, 20), dtype=np.float32)
        latent = X[:, :5].sum(axis=1) / 2 + np.sin(2 * X[:, 5]) * X[:, 6] + (X[:, 7] > 1)
        y = (rng.random(rows)[:, None] > expit(np.arange(-1.5, 2) - latent[:, None])).sum(axis=1)
        model = popm.BoostedOdds(max_iter=rounds, random_state=0, n_threads=1)
        seconds = on_one_thread(partial(model.fit, X, y))[1]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        row(f"{rows:,}", f"{seconds:.1f}", f"{peak:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds the tables, at any depth")
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--model", choices=["BoostedOdds", "AutoMembership"], default="BoostedOdds")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--tables", nargs="+", choices=tables.LARGE, default=list(tables.LARGE))
    parser.add_argument("--seed", type=int, default=0, help="of the split")
    parser.add_argument("--no-groups", action="store_true", help="withhold africa_soil's sites")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results")
    args = parser.parse_args()
    parts = {part.__name__: partial(part, args) for part in (errors, threads)}
    run_chosen(parts | {"scale": scale}, args.parts)
