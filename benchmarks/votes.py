"""Intervals and posterior shares where vote totals are very uneven.

python -m benchmarks.votes [folder with goodbooks.csv]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import spearmanr

import popm
from benchmarks.weighting import COEF, THRESHOLDS
from popm.baselines import MembershipForest
from popm.inference import ConformalBands, DirichletIntervals, posterior_shares
from popm.metrics import maec

LEVEL = 0.9
RANGES = {"1-2": 2, "3-9": 9, "10-99": 99, "100-999": 999, "1,000+": np.inf}


def uneven_totals(rows, rng):
    return np.ceil(rng.lognormal(1.5, 2.2, rows)).astype(int)


def simulate(sd, precision, rows, rng):
    """Features, each row's true shares, and its votes."""
    X = rng.normal(size=(rows, len(COEF)))
    scores = X @ COEF + rng.normal(0, sd, rows)
    shares = np.diff(expit(THRESHOLDS - scores[:, None]), prepend=0, append=1)
    if np.isfinite(precision):
        shares = rng.standard_gamma(precision * shares)
        shares /= shares.sum(axis=1, keepdims=True)
    return X, shares, rng.multinomial(uneven_totals(rows, rng), shares)


def within(values, ends):
    return (ends[0] - 1e-12 <= values) & (values <= ends[1] + 1e-12)


def covered(X, truth, counts, rows):
    """Whether each method covers each new row, after `rows` to fit and as many to calibrate."""
    fit, held, new = slice(rows), slice(rows, 2 * rows), slice(2 * rows, None)
    model = popm.ProportionalOdds(weighting="auto").fit(X[fit], counts[fit])
    spread, bands = (
        kind(model, X[held], counts[held]) for kind in (DirichletIntervals, ConformalBands)
    )
    X, votes = X[new], counts[new].sum(axis=1)
    seen, found = counts[new] / votes[:, None], {}
    for label, given in (("", None), (", votes=", votes)):
        found["Dirichlet" + label] = within(seen, spread.interval(X, LEVEL, votes=given)).mean(
            axis=1
        )
        found["conformal" + label] = within(
            seen.cumsum(axis=1), bands.interval(X, LEVEL, votes=given)
        ).all(axis=1)
    ends = posterior_shares(model, X, counts[new], level=LEVEL)[1:]
    found["posterior"] = within(truth[new], ends).mean(axis=1)
    return pd.DataFrame(found).set_axis(pd.cut(votes, [0, *RANGES.values()], labels=list(RANGES)))


def coverage(draw, repeats, rows=1000):
    """Percent covered, by method and number of votes."""
    rng = np.random.default_rng(0)
    table = pd.concat([covered(*draw(rng), rows) for _ in range(repeats)])
    by_votes = table.astype(float).groupby(level=0, observed=True).mean().T
    return 100 * by_votes.rename(columns=str).assign(all=table.mean())


def training_rows(draws=3, rows=400):
    """Percent of true shares covered, where a flexible model is handed the rows that it learned."""
    models = {
        "kernel": popm.KernelProportionalOdds(alpha=0.01),
        "forest": MembershipForest(n_estimators=30, min_samples_leaf=1, random_state=0),
        "trees": popm.BoostedOdds(weighting="rows", random_state=0),
    }
    rng, found = np.random.default_rng(0), []
    for _ in range(draws):
        X, truth, counts = simulate(0.5, 50, 2 * rows, rng)
        for name, model in models.items():
            fit = model.fit(X[:rows], counts[:rows]), X[:rows], counts[:rows]
            own = within(truth[:rows], posterior_shares(*fit, level=LEVEL)[1:])
            ends = DirichletIntervals(*fit).interval(X[rows:], LEVEL, votes=np.inf)
            found.append((name, own.mean(), within(truth[rows:], ends).mean()))
    return 100 * pd.DataFrame(found, columns=["", "posterior", "Dirichlet"]).groupby("").mean()


def thinned(full, totals, rng):
    """Some of each book's votes, drawn without replacement."""
    return np.array(
        [
            rng.multivariate_hypergeometric(row, min(n, row.sum()))
            for row, n in zip(full, totals, strict=True)
        ]
    )


def three_votes(X, full, model, rng):
    """MAEC against all the votes, and the rank correlation of mean stars."""
    counts, stars = thinned(full, np.full(len(X), 3), rng), np.arange(1, 6)
    model.fit(X, counts)
    estimates = {
        "raw": counts / 3,
        "model": model.predict(X),
        "posterior": posterior_shares(model, X, counts),
    }
    true = full @ stars / full.sum(axis=1)
    return {
        (measure, name): value
        for name, shares in estimates.items()
        for measure, value in (
            ("MAEC", maec(full, shares)),
            ("ranks", spearmanr(true, shares @ stars)[0]),
        )
    }


def main(folder=None):
    for case in ((0, 5), (0, 30), (0, np.inf), (1, 100), (0.5, np.inf)):
        print("\nSimulated, sigma = {}, s = {}".format(*case))
        print(coverage(lambda rng, case=case: simulate(*case, 3000, rng), 10).round(1))
    print("\nFlexible models, given their training rows")
    print(training_rows().round(1))
    if folder is None:
        return
    books = pd.read_csv(Path(folder) / "goodbooks.csv").to_numpy()
    X, full = books[:, :-5], books[:, -5:].astype(int)

    def draw(rng):
        order = rng.permutation(len(X))
        truth = full[order] / full[order].sum(axis=1, keepdims=True)
        return X[order], truth, thinned(full[order], uneven_totals(len(X), rng), rng)

    print("\ngoodbooks, thinned to uneven totals")
    print(coverage(draw, 10).round(1))
    model = popm.ProportionalOdds(weighting="auto")
    runs = [three_votes(X, full, model, np.random.default_rng(seed)) for seed in range(10)]
    print("\ngoodbooks, thinned to 3 votes a book")
    print(pd.DataFrame(runs).agg(["mean", "min", "max"]).T.round(4))


if __name__ == "__main__":
    main(*sys.argv[1:])
