"""Large raw frames and wide sparse tables: `python -m benchmarks.frames FOLDER [part ...]`."""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import rel_entr
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder

from popm import AutoMembership, FrameEncoder, ProportionalOdds, ProportionalOddsCV
from popm.metrics import ranked_probability_score

from . import tables
from .timing import duration, header, row, run_chosen

TEST_ROWS = 50_000


def _alone(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _peak():
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB"


def ratings(rows):
    """Five-star ratings, by a user for every 10 rows and of an item for every 100."""
    rng, size = np.random.default_rng(0), rows + TEST_ROWS
    X = pd.DataFrame({"price": rng.normal(size=size)})
    latent = X["price"].to_numpy() / 2 + rng.logistic(size=size)
    for name, count in {"user": rows // 10, "item": rows // 100, "shop": 5}.items():
        levels = rng.integers(0, count, size)
        X[name] = pd.Series([f"{name}{level}" for level in range(count)]).array.take(levels)
        latent += rng.normal(size=count)[levels]
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 1000, size), "D")
    X.loc[rng.random(size) < 0.1, "price"] = np.nan
    return X, np.digitize(latent, [-3, -1, 1, 3])


def _encode(name, rows):
    X, y = ratings(rows)
    if name == "FrameEncoder":
        encoder = FrameEncoder()
    else:  # it takes the text alone, and the price joins it below
        encoder = TargetEncoder(target_type="continuous", cv=10)
        X, price = X[["user", "item", "shop"]], X["price"].fillna(0).to_numpy()
    start = time.perf_counter()
    train = encoder.fit_transform(X[:rows], y[:rows])
    middle = time.perf_counter()
    test = encoder.transform(X[rows:])
    times, peak = map(duration, (middle - start, time.perf_counter() - middle)), _peak()
    if name != "FrameEncoder":
        train, test = np.column_stack([train, price[:rows]]), np.column_stack([test, price[rows:]])
    predicted = ProportionalOdds(alpha=1.0).fit(train, y[:rows]).predict(test)
    return *times, peak, f"{ranked_probability_score(y[rows:], predicted):.4f}"


def large():
    header("Encoder", "Rows", "Fit", f"Transform {TEST_ROWS:,}", "Peak memory", "RPS, linear model")
    runs = ("FrameEncoder", 10**5), ("FrameEncoder", 10**6), ("TargetEncoder", 10**6)
    for name, rows in runs:
        row(name, f"{rows:,}", *_alone(_encode, name, rows))


def _movies(model, folder):
    with np.load(tables.find(folder, "ldl_movie.npz")) as table:
        X, Y = csr_array(table["X"]), table["Y"]
    train, test = next(KFold(10, shuffle=True, random_state=0).split(Y))
    start = time.perf_counter()
    predicted = model.fit(X[train], Y[train]).predict(X[test])
    seconds = time.perf_counter() - start
    return f"{rel_entr(Y[test], predicted).sum(axis=1).mean():.4f}", duration(seconds), _peak()


def sparse(folder):
    header("ldl_movie", "Kullback-Leibler divergence", "Fit and predict", "Peak memory")
    auto = partial(AutoMembership, random_state=0)
    for model in (ProportionalOddsCV(), auto(), auto(scoring="log_loss")):
        row(model, *_alone(_movies, model, folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds ldl_movie.npz, with the arrays X and Y")
    parser.add_argument("parts", nargs="*")
    args = parser.parse_args()
    run_chosen({"large": large, "sparse": partial(sparse, args.folder)}, args.parts)
