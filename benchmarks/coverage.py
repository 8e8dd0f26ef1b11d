"""Do errors, tests and intervals keep their promises? Seeded simulations, then real data.

    python benchmarks/coverage.py [DATA_FOLDER]

The folder holds gemas.csv and koniq.csv: features, then y_<class> from lowest to highest. The exit
status is 1 if a figure misses its target. Lines without a target are for comparison.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from scipy.special import expit

from popm import KernelProportionalOdds, ProportionalOdds
from popm.baselines import MembershipForest
from popm.inference import ConformalBands, DirichletIntervals, proportional_odds_test, summarize

COEF = np.array([1.0, -0.5, 0.0])
THRESHOLDS = np.array([-1.0, 0.5, 2.0])
KINDS = (
    "shares, s = 20",
    "shares, s = 2",
    "counts weighted by totals",
    "labels",
    "clusters",
    "counts, weighting auto",
)


def features(rng, rows):
    return np.column_stack([rng.normal(size=rows), rng.random(rows) < 0.4, rng.random(rows)])


def mean_shares(X, tilt=0.0):
    """With `tilt`, the last feature's slope differs between thresholds."""
    cuts = THRESHOLDS - (X @ COEF)[:, None] + tilt * np.outer(X[:, 2], [-1, 0, 1])
    return np.diff(expit(cuts), prepend=0, append=1)


def dirichlet(rng, means, precision):
    draws = rng.standard_gamma(precision * means)
    return draws / draws.sum(axis=1, keepdims=True)


def draw(rng, kind, rows=500, tilt=0.0):
    """X, Y, weights and clusters. In each kind the model of the mean shares is true."""
    X = features(rng, rows)
    means = mean_shares(X, tilt)
    if kind.startswith("shares"):
        return X, dirichlet(rng, means, float(kind.split()[-1])), None, None
    if kind.startswith("counts"):
        totals = rng.integers(5, 60, rows)
        counts = rng.multinomial(totals, dirichlet(rng, means, 10))
        return X, counts, None if kind.endswith("auto") else totals, None
    # A judge's five ratings often reuse one random number, which ties them but keeps their means.
    clusters = np.arange(rows) // 5 if kind == "clusters" else None
    luck = rng.random(rows)
    if clusters is not None:
        luck = np.where(rng.random(rows) < 0.7, rng.random(rows)[clusters], luck)
    return X, (luck[:, None] > means.cumsum(axis=1)[:, :-1]).sum(axis=1), None, clusters


def errors_and_tests(runs):
    """Figures as (what, values in percent, target)."""
    truth = np.append(COEF, THRESHOLDS)
    for seed, kind in enumerate(KINDS):
        rng = np.random.default_rng(seed)
        covered, rejected = {"robust": [], "model": []}, []
        for _ in range(runs):
            X, Y, weights, clusters = draw(rng, kind)
            model = ProportionalOdds(weighting="auto" if kind.endswith("auto") else "rows")
            fit = model.fit(X, Y, weights), X, Y, weights
            for covariance, groups in (("robust", clusters), ("model", None)):
                summary = summarize(*fit, covariance, clusters=groups)
                lower, upper = np.vstack([summary.coef_interval, summary.threshold_interval]).T
                covered[covariance].append((lower <= truth) & (truth <= upper))
            test = proportional_odds_test(*fit, clusters=clusters)
            rejected.append(np.append(test.p_value, test.overall_p_value))
        yield f"95% robust intervals, {kind}", 100 * np.mean(covered["robust"], axis=0), (93, 97)
        yield f"95% model intervals, {kind}", 100 * np.mean(covered["model"], axis=0), None
        # A test that gave no answer is held against it.
        rate = 100 * np.mean(~(np.array(rejected) >= 0.05), axis=0)
        yield f"5% {test.method} test, {kind}", rate, (3, 7)


def power(runs):
    rng = np.random.default_rng(10)
    for kind in ("shares, s = 20", "labels"):
        rejected = []
        for _ in range(runs):
            X, Y, _, _ = draw(rng, kind, tilt=0.5)
            rejected.append(proportional_odds_test(ProportionalOdds().fit(X, Y), X, Y).p_value[2])
        yield f"power against unequal slopes, {kind}", 100 * np.mean(np.less(rejected, 0.05)), None


def precision(runs, rows=2000):
    rng = np.random.default_rng(20)
    for true in (2, 10, 100, 1000):
        errors, zeros = [], []
        for _ in range(runs):
            X = features(rng, rows)
            Y = dirichlet(rng, mean_shares(X), true).round(3)  # as published tables are
            errors.append(DirichletIntervals(ProportionalOdds().fit(X, Y), X, Y).precision / true)
            zeros.append(np.mean(Y == 0))
        what = f"error in s = {true}, {rows:,} rows, {np.mean(zeros):.0%} zeros"
        yield what, 100 * (np.array(errors) - 1), (-10, 10)


def real_data(folder, splits):
    models = {
        "linear": ProportionalOdds(alpha=1.0),
        "kernel": KernelProportionalOdds(n_components=300, random_state=0),
        "forest": MembershipForest(n_estimators=50, random_state=0),
    }
    for name in ("gemas", "koniq"):
        table = np.genfromtxt(folder / f"{name}.csv", delimiter=",", names=True)
        is_class = np.array([column.startswith("y_") for column in table.dtype.names])
        values = table.view((float, len(is_class)))
        X, Y = values[:, ~is_class], values[:, is_class]
        Y = Y / Y.sum(axis=1, keepdims=True)
        for label, model in models.items():
            results = []
            for seed in range(splits):
                order = np.random.default_rng(seed).permutation(len(X))
                train, held, test = np.split(order, [len(X) // 2, 3 * len(X) // 4])
                held_out = model.fit(X[train], Y[train]), X[held], Y[held]
                lower, upper = ConformalBands(*held_out).interval(X[test])
                curves = Y[test].cumsum(axis=1)
                inside = ((lower <= curves) & (curves <= upper))[:, :-1].all(axis=1)
                low, high = DirichletIntervals(*held_out).interval(X[test])
                shares_inside = (low <= Y[test]) & (Y[test] <= high)
                results.append(
                    [inside.mean(), (upper - lower)[:, :-1].mean(), shares_inside.mean()]
                )
            cover, width, by_share = 100 * np.transpose(results)
            yield f"90% conformal bands, {name}, {label}: mean of splits", cover.mean(), (88, 93)
            yield "    single splits", cover, None
            yield "    mean width", width.mean(), None
            yield "    90% Dirichlet intervals, each share", by_share.mean(), None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--runs", type=int, default=2000, help="data sets in each simulation")
    parser.add_argument("--splits", type=int, default=20, help="splits of each real data set")
    options = parser.parse_args()
    fewer = max(options.runs // 20, 1)
    studies = [errors_and_tests(options.runs), power(5 * fewer), precision(fewer)]
    if options.data:
        studies.append(real_data(options.data, options.splits))
    print("In percent. A range runs over parameters, features or repeats.")
    missed = False
    for what, values, target in (figure for study in studies for figure in study):
        low, high = np.min(values), np.max(values)
        figure = f"{low:.1f}" + (f" to {high:.1f}" if np.size(values) > 1 else "")
        verdict = ""
        if target:
            met = target[0] <= low and high <= target[1]
            verdict = f"{'within' if met else 'MISSES'} {target[0]} to {target[1]}"
            missed |= not met
        print(f"{what:58}{figure:>15}  {verdict}".rstrip(), flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
