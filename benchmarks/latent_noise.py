"""Latent noise with the Dirichlet: recovery, coverage, tests, posteriors and speed.

python -m benchmarks.latent_noise recovery|coverage|levels|posterior|speed [data folder]
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import logistic

import popm
from popm.inference import posterior_shares
from popm.metrics import maec

from .timing import header, row
from .votes import thinned

COEF, CUTS = np.array([1, -0.5, 0.3]), (-2, -0.7, 0.7, 2)
FORMULA, CLASSES = "a + b + c + d + e ~ x + y + z", list("abcde")
CASES = [(None, 0.6, 100), (None, 1.3, 20), (200, 0.6, 100), (10, 1.0, 10), ("uneven", 0.6, 30)]
ABSENT = 1e15  # a precision that stands for infinity


def simulate(rows, votes, sd, precision, rng):
    """Shares, or with `votes` counts."""
    X, links = rng.normal(size=(rows, 3)), [logistic(cut).sf for cut in CUTS]
    Y = popm.datasets.simulate_ordinal(
        X, lambda X: X @ COEF, links, latent_noise=sd, precision=precision, random_state=rng
    )
    if votes == "uneven":
        votes = np.ceil(rng.lognormal(1.5, 2.2, rows)).astype(int)
    Y = Y if votes is None else rng.multinomial(votes, Y)
    return pd.DataFrame(np.hstack([X, Y]), columns=[*"xyz", *CLASSES])


def fit(frame, formula=FORMULA, noise=True):
    return popm.clm(formula, frame, family="dirichlet", latent_noise=noise, n_threads=1)


def recovery(draws=20):
    header("Votes", "sd", "s", "Slopes", "sd", "s")
    for case in CASES:
        rng, truth = np.random.default_rng(0), [*COEF, *case[1:]]
        fits = [fit(simulate(3000, *case, rng)) for _ in range(draws)]
        errors = np.array([[*f.coef, f.latent_sd, f.precision] for f in fits]) / truth - 1
        parts = errors[:, :3], errors[:, 3], errors[:, 4]
        row(*case, *(f"{abs(e).mean():.1%} (bias {e.mean():+.1%})" for e in parts))


def coverage(draws=1000):
    header("Votes", "sd", "s", "Thresholds and slopes", "sd", "s", "Failed")
    for case in CASES:
        rng, truth, covered, failed = np.random.default_rng(0), [*COEF, *CUTS, *case[1:]], [], 0
        for _ in range(draws):
            found = fit(simulate(300, *case, rng))
            lower, upper = found.confint().to_numpy().T
            covered.append((lower <= truth) & (truth <= upper))
            failed += not found.converged
        *rest, sd, s = np.mean(covered, axis=0)
        row(*case, f"{min(rest):.1%} to {max(rest):.1%}", f"{sd:.1%}", f"{s:.1%}", failed)


def levels(draws=500):
    header("Absent", "Rejected at 5%")
    for name, case in (("latent sd", (0, 30)), ("precision", (0.6, ABSENT))):
        rng = np.random.default_rng(0)
        tables = (fit(simulate(300, 30, *case, rng)).drop1() for _ in range(draws))
        row(name, f"{np.mean([table['p'].get(name, 1) < 0.05 for table in tables]):.1%}")


def posterior(folder, splits=10):
    """800 rows fit with all their votes, and the others get three each."""
    tables = {name: pd.read_csv(Path(folder, f"{name}.csv")) for name in ("koniq", "goodbooks")}
    for precision in (10, 100):
        rng = np.random.default_rng(0)
        tables[f"no noise, s = {precision}"] = simulate(10_000, 10_000, 0, precision, rng)
    header("Data", "Model", "Dirichlet alone", "Both sources", "Ratio")
    for name, table in tables.items():
        features, classes, errors = list(table.columns[:-5]), list(table.columns[-5:]), {}
        formula = f"{' + '.join(classes)} ~ {' + '.join(f'I({x})' for x in features)}"
        for rng in map(np.random.default_rng, range(splits)):
            order = rng.permutation(len(table))
            train, new = table.iloc[order[:800]], table.iloc[order[800:]]
            full = new[classes].to_numpy().astype(int)
            counts, X = thinned(full, np.full(len(new), 3), rng), new[features]
            linear = popm.ProportionalOdds(weighting="auto").fit(train[features], train[classes])
            alone = fit(train, formula, noise=False)
            for label, old, precision, model in (
                ("ProportionalOdds", linear, linear.precision_, linear),
                ("clm", alone, alone.precision, fit(train, formula)),
            ):
                found = posterior_shares(old, X, counts, precision=precision)
                both = posterior_shares(model, X, counts)
                errors.setdefault(label, []).append(
                    [maec(full, s.to_numpy()) for s in (found, both)]
                )
        for label, pairs in errors.items():
            before, after = np.mean(pairs, axis=0)
            row(name, label, f"{before:.4f}", f"{after:.4f}", f"{after / before:.3f}")


def speed():
    header("Votes", "sd", "s", "Dirichlet", "With latent noise", "Ratio")
    on_boundaries = (200, 0, 100), (200, 0.6, ABSENT), (10**6, 0.6, ABSENT), (200, 0, ABSENT)
    for case in (CASES[0], CASES[2], (3, 0.6, 100), *on_boundaries):
        frame, best = simulate(10_000, *case, np.random.default_rng(0)), [np.inf, np.inf]
        for noise in (False, True) * 3:
            start = time.perf_counter()
            fit(frame, noise=noise).parameter_se  # noqa: B018
            best[noise] = min(best[noise], time.perf_counter() - start)
        row(*case, *(f"{1e3 * each:.0f} ms" for each in best), f"{best[1] / best[0]:.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", popm.DataWarning)
    globals()[sys.argv[1]](*sys.argv[2:])
