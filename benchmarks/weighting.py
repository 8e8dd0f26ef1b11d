"""Errors of the coefficients under each `weighting`, where vote totals are very uneven.

python -m benchmarks.weighting [draws]
"""

import sys

import numpy as np
from scipy.special import expit

import popm

COEF, THRESHOLDS = np.array([1, -0.5, 0.3]), np.array([-1.5, 0, 1.5])
WEIGHTINGS = ("rows", "votes", "auto")


def simulate(precision, rows, rng):
    """Features, and counts whose totals run from 1 to thousands."""
    X = rng.normal(size=(rows, len(COEF)))
    shares = np.diff(expit(THRESHOLDS - (X @ COEF)[:, None]), prepend=0, append=1)
    if np.isfinite(precision):
        shares = np.array([rng.dirichlet(precision * row) for row in shares])
    return X, rng.multinomial(np.ceil(rng.lognormal(1.5, 2.2, rows)).astype(int), shares)


def study(precision, draws, rows=400):
    """Each weighting's root mean squared error, and the estimates of the precision."""
    rng, errors, estimates = np.random.default_rng(0), [], []
    for _ in range(draws):
        X, counts = simulate(precision, rows, rng)
        fits = [popm.ProportionalOdds(weighting=name).fit(X, counts) for name in WEIGHTINGS]
        errors.append([np.mean((fit.coef_ - COEF) ** 2) for fit in fits])
        estimates.append(fits[-1].precision_)
    return np.sqrt(np.mean(errors, axis=0)), np.array(estimates)


def main(draws=400):
    print("| s | rows | votes | auto | auto over the better | estimates of s: quartiles |")
    for precision in (2, 5, 30, np.inf):
        errors, estimates = study(precision, int(draws))
        quartiles = np.quantile(estimates, [0.25, 0.5, 0.75], method="nearest")
        cells = [precision, *(f"{error:.4f}" for error in errors)]
        cells += [f"{errors[2] / errors[:2].min():.3f}", ", ".join(f"{q:.4g}" for q in quartiles)]
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
