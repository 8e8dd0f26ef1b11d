"""How often an honest table is refused, and how often a misread one is.

python -m benchmarks.target_checks FOLDER [samples of each table]

The folder holds CSV or Parquet tables with y_<class> columns of counts, or labels in y. A sample
has 4 to 20 rows, or 40 to 150 for "longer": half are drawn at random, and half are neighbours in
the file. `KNOWN_FAULTS` are taken out of the features first.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from popm._data import check_target
from popm._data.rows import Block, LocalRows
from popm._penalised.designs.outliers import check_far_values
from popm._penalised.designs.scaling import standardizer
from popm.targets import from_raters

FAULTS = {
    "total column": lambda counts: np.c_[counts, counts.sum(axis=1)],
    "total row": lambda counts: np.r_[counts, [counts.sum(axis=0)]],
    "cumulative": lambda counts: counts.cumsum(axis=1),
}
# A code for "missing", and a tree's diameter that a spreadsheet made a date.
KNOWN_FAULTS = [-999, 42085]


def check_features(X):
    rows = LocalRows(Block(X, np.zeros(len(X))))
    check_far_values(rows, standardizer(rows).scale)


def check_panel(counts):
    """Three raters, who vote as the row's voters did."""
    curves = counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True)
    draws = np.random.default_rng(int(counts.sum())).random((len(counts), 3, 1))
    from_raters((draws > curves[:, None]).sum(axis=2) + 1)


def refused(check, samples):
    """In 1,000."""
    count = 0
    for sample in samples:
        try:
            check(sample)
        except ValueError:
            count += 1
    return 1000 * count / len(samples)


def draw(rows, rng, fewest=4, most=20):
    size = rng.integers(fewest, min(most, rows) + 1)
    if rng.random() < 0.5:
        return rng.choice(rows, size, replace=False)
    return rng.integers(rows - size + 1) + np.arange(size)


def measure(table, draws):
    target = table.filter(regex="^y(_|$)")
    if target.empty or target.select_dtypes("number").empty:
        return None
    check_target(target)  # its names, and all its rows
    X = table.drop(columns=target.columns).select_dtypes("number").astype(float)
    X = X.replace(KNOWN_FAULTS, np.nan)
    X, Y = np.ascontiguousarray(X.fillna(X.median()).fillna(0)), target.to_numpy()
    rng = np.random.default_rng(0)
    picks = [draw(len(Y), rng) for _ in range(draws)]
    samples = [Y[rows] for rows in picks]
    found = {"honest": refused(check_target, samples)}
    if X.size:
        found["honest X"] = refused(check_features, [X[rows] for rows in picks])
        found["whole X"] = refused(check_features, [X])
    if len(Y) >= 40:
        longer = [draw(len(Y), rng, 40, 150) for _ in range(draws)]
        found["longer"] = refused(check_target, [Y[rows] for rows in longer])
        if X.size:
            found["longer X"] = refused(check_features, [X[rows] for rows in longer])
    if Y.shape[1] > 1:
        found["honest raters"] = refused(check_panel, samples[: draws // 4])
        for name, spoil in FAULTS.items():
            found[name] = refused(check_target, [spoil(each) for each in samples[: draws // 20]])
    return found


def main(folder, draws=4000):
    found = {}
    for path in sorted(Path(folder).rglob("*")):
        read = {".csv": pd.read_csv, ".parquet": pd.read_parquet}.get(path.suffix)
        if read and (rates := measure(read(path), int(draws))):
            found[path.stem] = rates
    rates = pd.DataFrame(found).T
    print(
        "Refusals in 1,000\n",
        pd.concat([rates, rates.mean().to_frame("mean").T]).round(2).to_string(),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
