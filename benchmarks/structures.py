"""When proportional odds is not enough: python -m benchmarks.structures [PART]

speed     sequential and adjacent models from the frame to the errors, beside VGAM
level     how often tests of proportional odds reject it on sparse tables where it holds
coverage  intervals of the models that R lacks
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax

import popm
from popm.inference import proportional_odds_test

from .timing import Timed, duration, header, race, row, run_chosen

# R reads the table and loads VGAM before its clock starts.
_R = """
suppressMessages(library(VGAM))
given <- commandArgs(TRUE); table <- read.csv(given[1]); table$y <- ordered(table$y)
family <- list(adjacent = acat(reverse = TRUE, parallel = TRUE),
               sequential = sratio(parallel = TRUE))[[given[2]]]
seconds <- system.time({
  fit <- vglm(y ~ ., family, table); se <- sqrt(diag(vcov(fit)))
})[["elapsed"]]
cat(sprintf("%.17g", c(seconds, -coef(fit)[-(1:4)], se[-(1:4)])))
"""
SPARSE = {
    "2% at the ends": [0.02, 0.3, 0.36, 0.3, 0.02],
    "2% inside": [0.4, 0.02, 0.3, 0.02, 0.26],
    "falling to 2%": [0.7, 0.1, 0.08, 0.06, 0.04, 0.02],
}


def shares_of(structure, cuts):
    if structure == "adjacent":
        return softmax(-np.pad(cuts, ((0, 0), (1, 0))).cumsum(axis=1), axis=1)
    above = expit(-cuts).cumprod(axis=1) if structure == "sequential" else expit(-cuts)
    return -np.diff(above, prepend=1, append=0)


def labels(rng, structure, thresholds, latent):
    shares = shares_of(structure, np.array(thresholds) - np.array(latent)[:, None])
    return rng.multinomial(1, shares).argmax(axis=1)


def speed():
    if not shutil.which("Rscript"):
        raise SystemExit("this part needs R, with the package VGAM")
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100_000, 20))).add_prefix("x")
    latent = table @ rng.normal(0, 0.15, 20)
    header("100,000 x 20, five classes", "popm", "VGAM", "Ratio", "Furthest apart")
    for structure in ("sequential", "adjacent"):
        table["y"] = labels(rng, structure, [-1, -0.4, 0.2, 0.8], latent)
        with tempfile.TemporaryDirectory() as folder:
            script, data = Path(folder, "fit.R"), Path(folder, "table.csv")
            script.write_text(_R)
            table.to_csv(data, index=False)
            done = subprocess.run(
                ["Rscript", script, data, structure], capture_output=True, check=True
            )
        seconds, *numbers = map(float, done.stdout.split())

        def in_popm(structure=structure):
            fit = popm.clm("y ~ .", table, structure=structure)
            return np.append(fit.coef, fit.coef_se)

        (ours,), theirs = race(in_popm), Timed(seconds, np.array(numbers))
        assert_allclose(ours.answer, theirs.answer, atol=1e-4)
        times, gap = map(duration, (ours.seconds, theirs.seconds)), ours.answer - theirs.answer
        row(structure, *times, f"{theirs.seconds / ours.seconds:.0f}x", f"{abs(gap).max():.0e}")


def sparse_table(rng, rows, shares):
    """Two arms, a rare flag and a number, each with an effect, and 40 sites without one."""
    table = pd.DataFrame({"arm": rng.random(rows) < 0.5, "flag": rng.random(rows) < 0.15})
    table = table.astype(float).assign(x=rng.normal(size=rows))
    latent = (table - table.mean()) @ [0.5, 0.3, 0.5]
    y = labels(rng, "cumulative", logit(np.cumsum(shares)[:-1]), latent)
    return table.assign(y=y, site=np.arange(rows) % 40, weight=rng.uniform(0.5, 2, rows))


def by_matrices(table):
    X = table[["arm", "flag", "x"]]
    model = popm.ProportionalOdds().fit(X, table.y)
    return proportional_odds_test(model, X, table.y, clusters=table.site).to_frame()


def level(trials=300):
    """Tables have 100, 200 and 300 rows in turn."""

    def by_formula(**options):
        return lambda table: popm.clm("y ~ arm + flag + x", table, **options).nominal_test()

    tests = {
        "independent": by_formula(),
        "clusters": by_matrices,
        "survey": by_formula(survey_weights="weight"),
    }
    header("Test", "Classes", "arm", "flag", "x", "overall", "No p")
    for name, test in tests.items():
        for classes, shares in SPARSE.items():
            rng = np.random.default_rng(0)
            tables = (sparse_table(rng, 100 * (1 + trial % 3), shares) for trial in range(trials))
            with warnings.catch_warnings(action="ignore"):  # empty classes, and separation
                p = np.array([test(table)["p"] for table in tables])
            rates = (f"{rate:.1%}" for rate in (p < 0.05).sum(axis=0) / (p >= 0).sum(axis=0))
            row(name, classes, *rates, f"{np.isnan(p).mean():.1%}")


def coverage(trials=600):
    """Of a slope of 1 on a flag, by the default interval or, with the penalty, the profile's."""
    cases = {
        "clusters": ({"clusters": "site"}, 400, 0.0),
        "survey": ({"survey_weights": "weight"}, 400, 0.0),
        "random intercept": ({}, 400, 0.7),
        "Firth, 30 rows": ({"penalty": "firth"}, 30, 0.0),
    }
    header("95% intervals cover", "cumulative", "sequential", "adjacent")
    for name, (options, rows, deviation) in cases.items():
        rates, formula = [], "y ~ arm + x" + (" + (1 | site)" if deviation else "")
        for structure in ("cumulative", "sequential", "adjacent"):
            rng, covered = np.random.default_rng(0), 0
            for _ in range(trials):
                table = sparse_table(rng, rows, [0.5, 0.5])
                latent = table.arm + table.x / 2 + rng.normal(0, deviation, 40)[table.site]
                table["y"] = labels(rng, structure, [-0.5, 0.5, 1.5], latent)
                with warnings.catch_warnings(action="ignore"):  # a class may be empty
                    fit = popm.clm(formula, table, structure=structure, **options)
                lower, upper = fit.confint("profile" if "penalty" in options else "wald").loc["arm"]
                covered += lower < 1 < upper
            rates.append(f"{covered / trials:.1%}")
        row(name, *rates)


if __name__ == "__main__":
    run_chosen({"speed": speed, "level": level, "coverage": coverage}, sys.argv[1:])
