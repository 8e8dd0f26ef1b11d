"""A continuous response: `python -m benchmarks.continuous [part ...]`. The peer is R's rms 8.1."""

import multiprocessing
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import expit

import popm

from .timing import Timed, duration, header, race, row, run_chosen

ORM = """
suppressMessages(library(rms)); size <- as.integer(commandArgs(TRUE))
table <- matrix(readBin(file("stdin", "rb"), "double", prod(size)), size[1])
X <- table[, -1]; colnames(X) <- paste0("x", seq_len(ncol(X)))
seconds <- system.time({fit <- orm.fit(X, table[, 1], compstats = FALSE)
variance <- infoMxop(fit$info.matrix, i = "x")})[["elapsed"]]
cat(sprintf("%.17g", c(seconds, tail(fit$coefficients, ncol(X)), sqrt(Matrix::diag(variance)))))
"""


def table(rows, features=20):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features))
    latent = X @ rng.normal(size=features) / features**0.5 + rng.logistic(size=rows)
    return pd.DataFrame(X, copy=False).add_prefix("x").assign(y=np.exp(latent / 2))


def ours(frame):
    fit = popm.clm("y ~ .", frame)
    return np.append(fit.coef, fit.coef_se)


def orm():
    frame = table(300_000)
    values = np.column_stack([frame.y.rank(), frame.drop(columns="y")])
    command = ["Rscript", "-e", ORM.strip().replace("\n", "; "), *map(str, values.shape)]

    def theirs():
        done = subprocess.run(command, input=values.tobytes("F"), capture_output=True, check=True)
        seconds, *found = map(float, done.stdout.split())
        return Timed(seconds, np.array(found))

    mine, peer = race(lambda: ours(frame), theirs)
    assert_allclose(mine.answer, peer.answer, atol=1e-5)
    header("Work", "popm", "orm.fit", "Ratio")
    times = duration(mine.seconds), duration(peer.seconds)
    row("300,000 distinct values x 20", *times, f"{peer.seconds / mine.seconds:.1f}x")


def _alone(rows):
    frame, seconds = table(rows), []
    for _ in range(3):
        start = time.perf_counter()
        ours(frame)
        seconds.append(time.perf_counter() - start)
    return np.median(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def growth():
    header("Rows", "Time", "Peak process memory")
    for rows in (300_000, 3_000_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, peak = pool.submit(_alone, rows).result()
        row(f"{rows:,}", duration(seconds), f"{peak:.2f} GiB")


def coverage(trials=1000, rows=400):
    """Of 95% intervals at x = 1, where log y is 0.3 (x + logistic noise)."""
    truth = {"slope": 1.0, "mean": np.exp(0.3) * 0.3 * np.pi / np.sin(0.3 * np.pi)}
    truth |= {"median": np.exp(0.3), "above 2": expit(1 - np.log(2) / 0.3)}
    header("Errors", *truth)
    for name, options in {
        "model-based": {},
        "100 clusters": {"clusters": "site"},
    }.items():
        rng, covered = np.random.default_rng(0), []
        for _ in range(trials):
            site = np.arange(rows) // (4 if options else 1)
            x, noise = rng.normal(size=rows)[site], rng.logistic(size=rows)[site]
            y = np.exp(0.3 * (x + noise + 1e-3 * rng.normal(size=rows)))
            fit = popm.clm("y ~ x", {"x": x, "y": y, "site": site}, **options)
            limits = [fit.confint().loc["x"]]
            for kind, more in (("expected", {}), ("quantile", {}), ("exceedance", {"above": 2})):
                limits.append(fit.predict({"x": 1.0}, kind, True, **more)[["lower", "upper"]])
            each = zip(map(np.ravel, limits), truth.values(), strict=True)
            covered.append([low <= value <= high for (low, high), value in each])
        row(name, *(f"{share:.1%}" for share in np.mean(covered, axis=0)))


if __name__ == "__main__":
    run_chosen({part.__name__: part for part in (orm, growth, coverage)}, sys.argv[1:])
