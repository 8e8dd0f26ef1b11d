"""Random effects against their peers: python -m benchmarks.mixed FOLDER [PART ...] [--slow]

department  InstEval's department D12, beside clmm and glmmTMB
insteval    all of InstEval, beside glmmTMB; with --slow beside clmm too, for a quarter of an hour
quadrature  one random intercept, beside edi-kernels
book_crossing, popular_books, epinions
            two classes beside GPBoost, on one thread each; then all classes, with peak memory
growth      time and peak memory at one and at ten million rows
agreement   the iterative block against the dense one
wide        a random slope on a factor of 12 levels
recorded    both InstEval fits against clmm's recorded estimates, errors and deviations

FOLDER holds tables/insteval.csv, crossed/{book_crossing,epinions}.parquet, and
clmm's results in analysis/expected.json.
Times run from the frame to the standard errors.
"""

import argparse
import json
import multiprocessing
import resource
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import popm
from popm._mle.mixed.integral import Integral

from .timing import Timed, duration, header, race, row, run_chosen

TERMS = "service + (1 | student) + (1 | lecturer)"
CROSSED = "y ~ 1 + (1 | user) + (1 | item)"
# The lowest rating that counts as the upper of two classes.
GOOD = {"book_crossing": 7, "popular_books": 7, "epinions": 4}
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


def read(folder, name):
    """The popular books are those of Book-Crossing with ten ratings or more."""
    file = "book_crossing" if name == "popular_books" else name
    table = pd.read_parquet(folder / "crossed" / f"{file}.parquet")
    return table if file == name else table[table.groupby("item")["y"].transform("size") >= 10]


def _timed(work, load):
    small = ratings(2000, 1, user=50, item=40)[1]
    work(CROSSED, small.assign(y=small["y"] > 3))  # so that no import is timed
    data, start = load(), time.perf_counter()
    answer = work(*data)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return Timed(time.perf_counter() - start, answer), peak


def alone(work, load):
    """One run of work(*load()) in a process of its own, and the process's peak in GiB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_timed, work, load).result()


def _table(folder, name, two_classes):
    table = read(folder, name)
    return CROSSED, table.assign(y=table["y"] >= GOOD[name]) if two_classes else table


def _by_popm(formula, table, n_threads=1):
    """The log likelihood, the first threshold and its error, and the deviations."""
    found = popm.clm(formula, table, n_threads=n_threads)
    assert found.converged
    first = found.parameters.iloc[0], found.parameter_se.iloc[0]
    return np.array([found.log_likelihood, *first, *pd.concat(found.random_sd)])


def _by_gpboost(_, table):
    from gpboost import GPModel

    groups = np.column_stack([pd.factorize(table[name])[0] for name in ("user", "item")])
    model = GPModel(group_data=groups, likelihood="bernoulli_logit", num_parallel_threads=1)
    model.fit(y=table["y"].to_numpy(float), X=np.ones((len(table), 1)))
    intercept, error = np.ravel(model.get_coef(std_err=True))
    deviations = np.sqrt(np.ravel(model.get_cov_pars(std_err=False)))
    return np.array([-model.get_current_neg_log_likelihood(), -intercept, error, *deviations])


def _shown(timed):
    return Timed(timed.seconds, timed.answer[0])


def against_gpboost(folder, name):
    two, every = (partial(_table, folder, name, flag) for flag in (True, False))
    (ours, _), (ordinal, peak) = alone(_by_popm, two), alone(_by_popm, every)
    ratio = f"{ordinal.seconds / ours.seconds:.2f}x the time of two"
    work = f"{name}, all classes; peak {peak:.2f} GiB"
    row(work, duration(ordinal.seconds), "", "", ratio, f"{ordinal.answer[0]:.4f}", "")
    theirs = alone(_by_gpboost, two)[0]
    report(f"{name}, two classes", _shown(ours), "GPBoost", _shown(theirs))
    assert abs(ours.answer[3:] / theirs.answer[3:] - 1).max() < 0.03
    print("Threshold, its error, deviations:", *(t.answer[1:].round(4) for t in (ours, theirs)))


def growth():
    seconds = []
    for rows in (1_000_000, 10_000_000):
        levels = {"rater": rows // 20, "item": rows // 100}
        timed, peak = alone(partial(_by_popm, n_threads=None), partial(ratings, rows, 1, **levels))
        assert abs(timed.answer[3:] - 0.8).max() < 0.02
        seconds.append(timed.seconds)
        work = f"{rows:,} rows, {levels['rater']:,} x {levels['item']:,}; peak {peak:.2f} GiB"
        ratio = f"{timed.seconds / seconds[0]:.1f}x the smaller"
        row(work, duration(timed.seconds), "", "", ratio, f"{timed.answer[0]:.4f}", "")


def agreement(folder, insteval):
    """The largest gaps. Those of estimates, with the deviations, are in standard errors."""
    popular = read(folder, "popular_books")
    cases = {
        "InstEval": (f"y ~ {TERMS}", insteval),
        "InstEval, with departments": (f"y ~ {TERMS} + (1 | dept)", insteval),
        "InstEval, with slopes": (
            "y ~ service + (service | student) + (service | lecturer)",
            insteval,
        ),
        "Popular books, two classes": (CROSSED, popular.assign(y=popular["y"] >= 7)),
    }
    header(
        "Table",
        "Estimates",
        "Errors",
        "Deviations",
        "Variances of modes",
        "Log likelihood",
        "Stated",
    )
    for name, (formula, table) in cases.items():
        fits = []
        for is_iterative in (True, False):
            with patch.object(Integral, "is_dense_block_dear", is_iterative):
                fits.append(popm.clm(formula, table))
        ours, exact = (each.summary().to_frame().dropna(subset="se") for each in fits)
        ratios = (
            ours["se"] / exact["se"],
            np.divide(*(pd.concat(each.random_sd) for each in fits)),
            np.divide(
                *(np.concatenate([*each.conditional_variances.values()], None) for each in fits)
            ),
        )
        gap = (abs(ours["estimate"] - exact["estimate"]) / exact["se"]).max()
        loss = abs(fits[0].log_likelihood - fits[1].log_likelihood)
        stated = next(note for note in fits[0].summary().notes if "iterative" in note)
        shares = (f"{abs(ratio - 1).max():.2%}" for ratio in ratios)
        row(name, f"{gap:.4f}", *shares, f"{loss:.3f}", stated.partition("about ")[2])


def wide():
    table = ratings(20_000, 1, rater=50, item=12)[1]
    (timed,) = race(lambda: fit("y ~ x0 + C(item) + (C(item) | rater)", table), budget=1)
    row(
        "20,000 rows, 12 effects a rater",
        duration(timed.seconds),
        "",
        "",
        "",
        f"{timed.answer:.4f}",
        "",
    )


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
        **{name: partial(against_gpboost, given.folder, name) for name in GOOD},
        "growth": growth,
        "wide": wide,
        "agreement": lambda: agreement(given.folder, table),
        "recorded": lambda: recorded(given.folder, both),
    }
    columns = "Work", "popm", "Peer", "Its time", "Ratio", "Log likelihood", "The peer's"
    run_chosen(parts, given.parts, columns)


if __name__ == "__main__":
    main()
