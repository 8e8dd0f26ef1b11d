"""The real tables of the accuracy benchmark, as their users hold them, and the split of each."""

from dataclasses import dataclass, replace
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

# The large tables: the columns that are split by in the same way, and those then dropped.
LARGE = {
    "tornadoes": (["date"], ["date"]),
    "dam_hazard": ([], []),
    "utd_grades": ([], []),
    "brazil_crashes": ([], []),
    "africa_soil": (["LONWGS84", "LATWGS84"], ["SOURCEID"]),
    "diabetes_readmission": (["patient_nbr"], ["patient_nbr"]),
    "tract_ages": ([], []),
    "insteval": ([], []),
}


@dataclass
class Split:
    """`Y` is labels or counts, as the table has it. `shares` is the same, for the peers."""

    X: pd.DataFrame
    Y: pd.DataFrame | pd.Series
    shares: np.ndarray
    X_test: pd.DataFrame
    shares_test: np.ndarray
    units: np.ndarray

    @property
    def has_labels(self):
        return self.Y.ndim == 1

    def error(self, predicted):
        return (ranked_probability_score if self.has_labels else maec)(self.shares_test, predicted)


def find(folder, file):
    for path in sorted(Path(folder).rglob(file)):
        return path
    raise SystemExit(f"{file} is not under {folder}")


def read(folder, name):
    path = find(folder, f"{name}.[cp]*")
    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)


def divide(table, by, chance, most_train, most_test, seed):
    """Rows that agree in the columns `by` are tested together, with this `chance`."""
    Y = table["y"] if "y" in table else table.filter(regex="^y_")
    X = table.drop(columns="y" if Y.ndim == 1 else Y.columns)
    counts = (pd.get_dummies(Y) if Y.ndim == 1 else Y).to_numpy(float)
    shares = counts / counts.sum(axis=1, keepdims=True)
    unit = X.groupby(by, dropna=False).ngroup().to_numpy() if by else np.arange(len(X))
    rng = np.random.default_rng(seed)
    tested, order = rng.random(unit.max() + 1)[unit] < chance, rng.permutation(len(X))
    train, test = order[~tested[order]][:most_train], order[tested[order]][:most_test]
    return Split(
        X.iloc[train], Y.iloc[train], shares[train], X.iloc[test], shares[test], unit[train]
    )


def split(folder, name, seed=0):
    most = 30_000 if name == "insteval" else 6000
    return divide(read(folder, name), UNITS.get(name), 0.4, most, 10_000, seed)


def large_split(folder, name, seed=0):
    by, dropped = LARGE[name]
    whole = divide(read(folder, name), by, 0.25, 100_000, 25_000, seed)
    return replace(
        whole, X=whole.X.drop(columns=dropped), X_test=whole.X_test.drop(columns=dropped)
    )
