"""The speed table's work, against another version: `python -m benchmarks.versions FOLDER`.

FOLDER holds that version's built `popm`. Each version runs in a process of its own, in turn.
"""

import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np

from . import problems

ROUNDS = 25


@cache
def workloads():
    import popm

    from .speed import SETTINGS, paper

    work, rng = {}, np.random.default_rng(0)
    for features in (7, 32, 128):
        X, Z = rng.normal(size=(2, 4000, features))
        work[f"RBF Gram, {features} features"] = partial(popm.kernels.rbf, X, Z)
        work[f"RBF Gram, {features} features, symmetric"] = partial(popm.kernels.rbf, X)
    work["Likelihood"] = partial(popm.losses.cumulative_logit, *problems.latent_shares(10**6, 5))
    for rows, features in ((100_000, 20), (200, 5)):
        table = problems.linear_labels(rows, features, 5)
        work[f"Linear fit, {rows:,} x {features}"] = partial(popm.ProportionalOdds().fit, *table)
    new = paper(100_000, seed=1)[0]
    for rows in (20, 2000, 4000):
        model = popm.KernelProportionalOdds(n_components=None, **SETTINGS)
        work[f"Exact kernel fit, {rows:,} rows"] = partial(model.fit, *paper(rows))
        if rows != 2000:
            work[f"Kernel predict, one row, {rows:,} centres"] = partial(model.predict, new[:1])
    work["Kernel predict, 100,000 rows"] = partial(model.predict, new)
    return work


def names():
    return list(workloads())


def measure(name):
    """The mean time of calls for 30 ms, and a few numbers of the answer."""
    run, calls, start = workloads()[name], 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < 0.03:
        answer = None  # frees a large result before the next is made
        answer, calls = run(), calls + 1
    numbers = answer[1] if isinstance(answer, tuple) else getattr(answer, "thresholds_", answer)
    return elapsed / calls, numbers.ravel()[:20].copy()


def main(folder):
    from .timing import duration, header, row

    context = multiprocessing.get_context("spawn")
    path = os.path.abspath(folder)
    with (
        ProcessPoolExecutor(1, context) as ours,
        ProcessPoolExecutor(1, context, look_first_in, (path,)) as theirs,
    ):
        header("Work", "This version", "The other", "Ratio")
        for name in ours.submit(names).result():
            runs = [
                [side.submit(measure, name).result() for side in (ours, theirs)]
                for _ in range(ROUNDS)
            ]
            np.testing.assert_allclose(runs[-1][0][1], runs[-1][1][1], atol=1e-4)
            new, old = (statistics.median(run[side][0] for run in runs) for side in (0, 1))
            row(name, duration(new), duration(old), f"{old / new:.2f}x")


def look_first_in(folder):
    sys.path.insert(0, folder)
    import popm

    assert popm.__file__.startswith(folder), f"{folder} holds no popm"


if __name__ == "__main__":
    main(*sys.argv[1:])
