"""Learned links against logistic ones: their errors, and what they cost.

python -m benchmarks.links simulated
python -m benchmarks.links tables FOLDER
python -m benchmarks.links cost FOLDER
"""

import math
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

import popm
from popm.datasets import simulate_ordinal
from popm.experiments._run import PROBLEMS
from popm.metrics import maec, ranked_probability_score

from .tables import NAMES, find, split
from .timing import duration, header, race, row

LINKS = ("logistic", "plateau", "steps")
TESTED, KERNEL_ROWS = 1000, 1500


def pair(kernel, **options):
    """The logistic model and the one with learned links, at the same settings."""
    learned = popm.LearnedLinks(kernel=kernel, random_state=0, **options)
    if kernel == "linear":
        return popm.ProportionalOdds(alpha=learned.alpha), learned
    return popm.KernelProportionalOdds(kernel=kernel, random_state=0, **options), learned


def simulate(links, rows, seed, labels=False):
    """The score is linear in 7 features, and shares have a precision of 100."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(1, 2, (rows, 7))
    Y = simulate_ordinal(X, *PROBLEMS[links], random_state=rng)
    return X, rng.multinomial(1, Y) if labels else Y


def compared(links, rows, kernel, labels, draws):
    errors, learned = [], 0
    for seed in range(draws):
        X, Y = simulate(links, rows + TESTED, seed, labels)
        fits = [model.fit(X[:rows], Y[:rows]) for model in pair(kernel, gamma=0.02)]
        measure = ranked_probability_score if labels else maec
        errors.append([measure(Y[rows:], fit.predict(X[rows:])) for fit in fits])
        learned += fits[1].smoothing_ < math.inf
    before, after = np.mean(errors, axis=0)
    return f"{before:.3f}, {after:.3f}: {after / before:.3f} ({learned} of {draws})"


def simulated():
    """Each cell has the two mean test errors, their ratio, and how often curves were learned."""
    header("Score", "Target", "Rows", *LINKS)
    for kernel, labels, rows, draws in [
        ("linear", False, 20, 100),
        ("linear", False, 100, 100),
        ("linear", False, 1000, 100),
        ("linear", True, 300, 100),
        ("linear", True, 3000, 30),
        ("matern52", False, 100, 30),
        ("matern52", False, 1000, 10),
        ("matern52", True, 300, 30),
    ]:
        cells = [compared(links, rows, kernel, labels, draws) for links in LINKS]
        row(kernel, "labels" if labels else "shares", rows, *cells)


def encoded(folder, name):
    table = split(folder, name)
    encoder = popm.FrameEncoder()
    return table, encoder.fit_transform(table.X, table.Y), encoder.transform(table.X_test)


def tables(folder):
    """Test errors at the defaults, on the accuracy benchmark's split of each table."""
    header("Table", "Measure", "Linear, logistic", "Learned over it", "Matérn, logistic", "Learned")
    for name in NAMES:
        (table, X, X_test), cells = encoded(folder, name), []
        for kernel, rows in (("linear", None), ("matern52", KERNEL_ROWS)):
            fits = [model.fit(X[:rows], table.Y[:rows]) for model in pair(kernel)]
            before, after = (table.error(fit.predict(X_test)) for fit in fits)
            kept = fits[1].smoothing_ == math.inf
            cells += [f"{before:.4f}", "kept" if kept else f"{after / before:.3f}"]
        row(name, "RPS" if table.has_labels else "MAEC", *cells)
    koniq, folds = pd.read_csv(find(folder, "koniq.csv")), KFold(3, shuffle=True, random_state=0)
    X, Y = koniq.filter(regex="^(?!y_)"), koniq.filter(regex="^y_")
    before, after = (-cross_val_score(model, X, Y, cv=folds).mean() for model in pair("linear"))
    print(f"\nAll of koniq as it comes, linear, three-fold MAEC: {before:.4f}, learned {after:.4f}")


def cost(folder):
    real = {}
    for name in ("koniq", "goodbooks", "uiuc_grades"):
        table, X, _ = encoded(folder, name)
        real[name] = np.asarray(X), table.Y.to_numpy()
    header("Data", "Rows", "Score", "Logistic", "Learned", "Ratio")
    for name, rows, kernel, landmarks in [
        ("logistic", 1000, "linear", None),
        *(("steps", rows, "linear", None) for rows in (200, 1000, 100_000)),
        *((name, 6000, "linear", None) for name in real),
        ("steps", 1000, "matern52", None),
        ("koniq", 2000, "matern52", None),
        ("steps", 10_000, "matern52", 200),
    ]:
        X, Y = (values[:rows] for values in real.get(name) or simulate(name, rows, 0))
        models = pair(kernel, n_components=landmarks)
        before, after = race(*(partial(clone(m).fit, X, Y) for m in models), ours=2, rounds=5)
        score = f"{kernel}, {landmarks} landmarks" if landmarks else kernel
        times = duration(before.seconds), duration(after.seconds)
        row(name, f"{len(X):,}", score, *times, f"{after.seconds / before.seconds:.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", popm.DataWarning)
    {"simulated": simulated, "tables": tables, "cost": cost}[sys.argv[1]](*sys.argv[2:])
