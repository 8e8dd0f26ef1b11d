"""The real tables of the accuracy benchmark, as their users hold them, and the split of each."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from popm.metrics import maec, ranked_probability_score

NAMES = (
    "uiuc_grades",
    "nyc_math",
    "wish_ratings",
    "word_complexity",
    "county_age",
    "soil_saopaulo",
    "gemas",
    "koniq",
    "goodbooks",
    "insteval",
    "eucalyptus",
    "winequality_red",
)
# Rows that agree in these columns are all trained on, or all tested.
UNITS = {"nyc_math": ["school"], "soil_saopaulo": ["easting", "northing"]}


@dataclass
class Split:
    """`Y` is labels or counts, as the table has it. `shares` is the same, for the peers."""

    X: pd.DataFrame
    Y: pd.DataFrame | pd.Series
    shares: np.ndarray
    X_test: pd.DataFrame
    shares_test: np.ndarray

    @property
    def has_labels(self):
        return self.Y.ndim == 1

    def error(self, predicted):
        return (ranked_probability_score if self.has_labels else maec)(self.shares_test, predicted)


def find(folder, file):
    for path in (Path(folder) / file, Path(folder) / "tables" / file):
        if path.exists():
            return path
    raise SystemExit(f"{file} is neither in {folder} nor in its folder tables")


def split(folder, name, seed=0):
    table = pd.read_csv(find(folder, f"{name}.csv"))
    Y = table["y"] if "y" in table else table.filter(regex="^y_")
    X = table.drop(columns="y" if Y.ndim == 1 else Y.columns)
    counts = (pd.get_dummies(Y) if Y.ndim == 1 else Y).to_numpy(float)
    shares = counts / counts.sum(axis=1, keepdims=True)
    unit = X.groupby(UNITS[name]).ngroup().to_numpy() if name in UNITS else np.arange(len(X))
    rng = np.random.default_rng(seed)
    tested, order = rng.random(unit.max() + 1)[unit] < 0.4, rng.permutation(len(X))
    train = order[~tested[order]][: 30_000 if name == "insteval" else 6000]
    test = order[tested[order]][:10_000]
    return Split(X.iloc[train], Y.iloc[train], shares[train], X.iloc[test], shares[test])
