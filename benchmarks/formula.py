"""popm.clm against R's clm, and the coverage of its intervals: python -m benchmarks.formula [PART]

speed     from the frame to the standard errors, beside R
growth    time and peak memory at ten times the rows
small     the wine table in a loop, beside R
effects   all marginal effects, at ten times the columns
wins      the coverage of intervals for the win probability
coverage  intervals and tests on the strawberry design
"""

import shutil
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from pathlib import Path
from timeit import timeit

import numpy as np
import pandas as pd
from scipy.special import expit

import popm

from .timing import Timed, duration, header, race, row, run_chosen

ROWS = 100_000
TERMS = "y ~ product + region + group + x0 + x1 + x2 + x3"
FACTORS = {"product": 5, "region": 12, "group": 2}

# R reads the table and loads its packages before its clock starts. Its memory is what gc() saw.
_R = f"""
suppressMessages(library(ordinal))
table <- read.csv(commandArgs(TRUE), stringsAsFactors = TRUE); table$y <- ordered(table$y)
before <- sum(gc(reset = TRUE)[, 2])
seconds <- system.time({{
  fit <- clm({TERMS}, scale = ~group, data = table); se <- sqrt(diag(vcov(fit)))
}})[["elapsed"]]
cat(sprintf("%.17g", c(seconds, sum(gc()[, 6]) - before, coef(fit), se)))
"""


_R_LOOP = """
suppressMessages(library(ordinal))
run <- function() {
  fit <- clm(rating ~ temp + contact, data = wine); c(coef(fit), sqrt(diag(vcov(fit))))
}
for (warm in 1:20) found <- run()
cat(sprintf("%.17g", c(system.time(for (i in 1:200) run())[["elapsed"]] / 200, found)))
"""


def run_r(*arguments):
    done = subprocess.run(["Rscript", *arguments], capture_output=True, check=True)
    seconds, *numbers = map(float, done.stdout.split())
    return Timed(seconds, np.array(numbers))


def ratings(rows):
    """Five classes, three factors and four numbers: 20 location effects and one scale effect."""
    rng = np.random.default_rng(0)
    table, latent = pd.DataFrame(), np.zeros(rows)
    for name, count in FACTORS.items():
        codes = rng.integers(count, size=rows)
        table[name] = pd.Categorical.from_codes(codes, [f"level{at:02}" for at in range(count)])
        latent += rng.normal(0, 0.5, count)[codes]
    for at in range(4):
        table[f"x{at}"] = rng.normal(size=rows)
        latent += rng.normal(0, 0.5) * table[f"x{at}"].to_numpy()
    noise = rng.logistic(size=rows) * np.exp(0.3 * table["group"].cat.codes.to_numpy())
    return table.assign(y=1 + np.digitize(latent - latent.mean() + noise, [-2, -0.5, 0.5, 2]))


def fit(table):
    result = popm.clm(TERMS, table, scale="~group")
    return np.append(result.parameters, result.parameter_se)


def peak_mib(table):
    tracemalloc.start()
    fit(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def speed():
    if not shutil.which("Rscript"):
        raise SystemExit("this part needs R, with the package ordinal")
    table = ratings(ROWS)
    text = table.astype(dict.fromkeys(FACTORS, str))
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "fit.R"), Path(folder, "table.csv")
        script.write_text(_R)
        table.to_csv(data, index=False)
        runs = lambda: fit(table), lambda: fit(text), lambda: run_r(script, data)
        *ours, theirs = race(*runs, ours=2)
    header(f"{ROWS:,} rows", "Time", "R's over it", "Peak memory", "Furthest from R")
    row("R's `clm`", duration(theirs.seconds), "", f"{theirs.answer[0]:.0f} MiB", "")
    for name, timed, frame in zip(("categories", "text"), ours, (table, text), strict=True):
        gap = abs(timed.answer - theirs.answer[1:]).max()
        ratio, peak = theirs.seconds / timed.seconds, f"{peak_mib(frame):.0f} MiB"
        row(
            f"`popm.clm`, from {name}", duration(timed.seconds), f"{ratio:.0f}x", peak, f"{gap:.0e}"
        )


def growth():
    tables = ratings(ROWS), ratings(10 * ROWS)
    times = race(*(lambda table=table: fit(table) for table in tables), ours=2, budget=4)
    header("Rows", "Time", "Peak memory")
    for table, timed in zip(tables, times, strict=True):
        row(f"{len(table):,}", duration(timed.seconds), f"{peak_mib(table):.0f} MiB")


def small():
    wine = popm.datasets.load_wine(as_frame=True).frame

    def ours():
        result = popm.clm("rating ~ temp + contact", wine)
        return np.append(result.parameters, result.parameter_se)

    def loop():
        return Timed(timeit(ours, number=200) / 200, ours())

    # Not `race`, which would start R once for each call of a batch.
    rounds = [(loop(), run_r("-e", _R_LOOP)) for _ in range(11)]
    mine, theirs = (
        sorted(side, key=lambda each: each.seconds)[5] for side in zip(*rounds, strict=True)
    )
    header("72 rows", "Time", "R's `clm`", "R's over it", "Furthest from R")
    ratio, gap = theirs.seconds / mine.seconds, abs(mine.answer - theirs.answer).max()
    times = duration(mine.seconds), duration(theirs.seconds)
    row("`popm.clm`", *times, f"{ratio:.1f}x", f"{gap:.0e}")


def effects():
    header("Rows", "Columns", "All marginal effects")
    for rows in (600, 20_000):
        for width in (10, 100):
            table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, width)))
            fitted = popm.clm("y ~ .", table.add_prefix("x").assign(y=ratings(rows)["y"]))
            (timed,) = race(fitted.marginal_effects, budget=2)
            row(f"{rows:,}", width, duration(timed.seconds))


def wins(trials=2000):
    """Two arms, five classes, and a prognosis of deviation 1.5. The truth is the population's."""
    rng, cuts = np.random.default_rng(0), np.array([-2, -0.5, 0.5, 2.5])
    places, weights = np.polynomial.hermite_e.hermegauss(60)

    def shares(effect):
        below = weights @ expit(cuts - 1.5 * places[:, None] - effect) / weights.sum()
        return np.diff(below, prepend=0, append=1)

    header("Patients", "True win probability", "95% intervals cover")
    for size in (100, 1000):
        for effect in (0.0, 0.7, 2.0):
            truth, covered = shares(effect) @ (shares(0).cumsum() - shares(0) / 2), 0
            for _ in range(trials):
                arm, x = np.arange(size) % 2, rng.normal(size=size)
                y = np.digitize(effect * arm + 1.5 * x + rng.logistic(size=size), cuts)
                trial = popm.clm("y ~ arm + x", {"y": y, "arm": arm, "x": x})
                found = trial.win_probability("arm").iloc[0]
                covered += found["lower"] <= truth <= found["upper"]
            row(f"{size:,}", f"{truth:.3f}", f"{covered / trials:.1%}")


def coverage(trials=400):
    """Each plot has a normal effect of its own. The treatments and the blocks have none."""
    plots, classes = popm.datasets.load_strawberry(as_frame=True).frame, ["C1", "C2", "C3"]
    totals, rng = plots[classes].sum(axis=1), np.random.default_rng(0)
    header("Deviation of plots", "Errors", "95% intervals cover", "5% tests by term reject")
    for deviation in (0.0, 0.7, 1.2):
        results = {kind: ([], []) for kind in ("auto", "robust", "model")}
        for _ in range(trials):
            below = expit([-1.3, 0.3] - rng.normal(0, deviation, (len(plots), 1)))
            plots[classes] = rng.multinomial(totals, np.diff(below, prepend=0, append=1))
            for kind, (covered, rejected) in results.items():
                with warnings.catch_warnings(action="ignore"):  # a rare trial separates
                    trial = popm.clm("C1 + C2 + C3 ~ block + male * female", plots, covariance=kind)
                    rejected.extend(trial.drop1()["p"] < 0.05)
                covered.extend(trial.confint().loc[trial.coef.index].prod(axis=1) < 0)
        for kind, shares in results.items():
            row(deviation, f'`"{kind}"`', *(f"{np.mean(share):.1%}" for share in shares))


PARTS = speed, growth, small, effects, wins, coverage

if __name__ == "__main__":
    run_chosen({part.__name__: part for part in PARTS}, sys.argv[1:])
