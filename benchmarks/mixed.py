"""Random effects against R and edi-kernels: python -m benchmarks.mixed FOLDER [PART ...] [--slow]

department  InstEval's department D12, beside clmm and glmmTMB
insteval    all of InstEval, beside glmmTMB; with --slow beside clmm too, for a quarter of an hour
quadrature  one random intercept, beside edi-kernels
growth      time and peak memory at ten times the rows and raters
recorded    both InstEval fits against clmm's recorded estimates, errors and deviations

FOLDER holds tables/insteval.csv, and clmm's results in analysis/expected.json.
Times run from the frame to the standard errors.
"""

import argparse
import json
import multiprocessing
import resource
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import popm

from .timing import Timed, duration, race, row, run_chosen

TERMS = "service + (1 | student) + (1 | lecturer)"
# R reads the table and loads the package before its clock starts. Both fits include the Hessian.
_R = """
suppressMessages(library({package})); d <- read.csv(commandArgs(TRUE), stringsAsFactors = TRUE)
seconds <- system.time({{ fit <- {call}; vcov(fit) }})[["elapsed"]]
cat(sprintf("%.17g", c(seconds, logLik(fit))))
"""
CLMM = _R.format(package="ordinal", call=f"clmm(ordered(y) ~ {TERMS}, d)")
GLMMTMB = _R.format(package="glmmTMB", call=f"glmmTMB(I(y > 3) ~ {TERMS}, d, binomial)")


def in_r(script, table):
    """One run, since these take seconds to minutes."""
    with tempfile.TemporaryDirectory() as folder:
        code, data = Path(folder, "fit.R"), Path(folder, "table.csv")
        code.write_text(script)
        table.to_csv(data, index=False)
        done = subprocess.run(["Rscript", code, data], stdout=subprocess.PIPE, check=True)
    return Timed(*map(float, done.stdout.split()))


def fit(formula, table, **settings):
    result = popm.clm(formula, table, **settings)
    assert result.converged
    assert result.coef_se.notna().all()
    return result.log_likelihood


def report(work, ours, peer, theirs):
    times = duration(ours.seconds), peer, duration(theirs.seconds)
    ratio = f"{theirs.seconds / ours.seconds:,.1f}x"
    row(work, *times, ratio, f"{ours.answer:.4f}", f"{theirs.answer:.4f}")


def against_r(work, table, with_clmm):
    """This release of glmmTMB has no ordinal family, so both sides fit the two top classes."""
    binary = table.assign(y=table["y"] > 3)
    runs = (lambda data=data: fit(f"y ~ {TERMS}", data) for data in (table, binary))
    ordinal, two_classes = race(*runs, ours=2, budget=3, rounds=9)
    if with_clmm:
        report(work, ordinal, "`clmm`", in_r(CLMM, table))
    else:
        row(work, duration(ordinal.seconds), "", "", "", f"{ordinal.answer:.4f}", "")
    report(f"{work}, as two classes", two_classes, "glmmTMB", in_r(GLMMTMB, table))


def recorded(folder, tables):
    cases = json.loads((folder / "analysis" / "expected.json").read_text())["mixed"]
    for name, table in tables.items():
        ours, theirs = popm.clm(f"y ~ {TERMS}", table), cases[name]
        found = [*ours.parameters, *ours.parameter_se, *pd.concat(ours.random_sd)]
        expected = [value for key in ("estimate", "se", "sd") for value in theirs[key].values()]
        gain = ours.log_likelihood - theirs["log_likelihood"]
        gap = abs(np.subtract(found, expected)).max()
        print(f"\n{name}: log likelihood {gain:+.1e} over clmm's, other figures within {gap:.0e}")


def ratings(rows, features, **levels):
    """Five classes. Each row has a random level of each factor, whose deviation is 0.8."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, features))).add_prefix("x")
    latent = table.to_numpy() @ np.linspace(0.5, -0.5, features) + rng.logistic(size=rows)
    for name, count in levels.items():
        table[name] = codes = rng.integers(count, size=rows)
        latent += rng.normal(0, 0.8, count)[codes]
    formula = "y ~ " + " + ".join(f"(1 | {name})" if name in levels else name for name in table)
    return formula, table.assign(y=1 + np.digitize(latent, [-2, -0.7, 0.7, 2]))


def quadrature():
    """The peer's 20 nodes are fixed, and seven adaptive ones come nearer to the integral."""
    from edi_kernels import fast_ordinal_clmm

    formula, table = ratings(50_000, 5, group=5000)
    X = np.asfortranarray(table.iloc[:, :5])
    y, groups = table["y"].to_numpy(np.int32), table["group"].to_numpy(np.int32) + 1
    counts = 7, 20
    *ours, theirs = race(
        *(lambda count=count: fit(formula, table, quadrature=count) for count in counts),
        lambda: -fast_ordinal_clmm(X, y, groups, 5, 0)["neg_loglik"],
        ours=2,
        budget=5,
    )
    for count, timed in zip(counts, ours, strict=True):
        report(f"50,000 rows, 5,000 groups, {count} nodes", timed, "edi-kernels", theirs)


def _crossed(rows):
    formula, table = ratings(rows, 1, rater=rows // 20, item=2000)
    (timed,) = race(lambda: fit(formula, table), budget=1)
    return timed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def growth():
    """Each size has a process of its own, whose peak includes Python and the table."""
    found = {}
    for rows in (100_000, 1_000_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            timed, peak = pool.submit(_crossed, rows).result()
        found[rows] = timed.seconds
        work = f"{rows:,} rows, {rows // 20:,} raters, 2,000 items; peak {peak:.2f} GiB"
        ratio = f"{timed.seconds / found[100_000]:.1f}x the smaller"
        row(work, duration(timed.seconds), "", "", ratio, f"{timed.answer:.4f}", "")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--slow", action="store_true")
    given = parser.parse_args()
    table = pd.read_csv(given.folder / "tables" / "insteval.csv")
    department = table[table["dept"] == "D12"]
    both = {"insteval_department": department, "insteval": table}
    parts = {
        "department": lambda: against_r("InstEval, D12", department, True),
        "insteval": lambda: against_r("InstEval", table, given.slow),
        "quadrature": quadrature,
        "growth": growth,
        "recorded": lambda: recorded(given.folder, both),
    }
    columns = "Work", "popm", "Peer", "Its time", "Ratio", "Log likelihood", "The peer's"
    run_chosen(parts, given.parts, columns)


if __name__ == "__main__":
    main()
