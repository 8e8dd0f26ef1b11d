"""How often the checks of a table of counts give a false alarm, and how often they find a fault.

python -m benchmarks.target_checks [folder of tables with y_<class> columns]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from popm.dominance import to_cumulative

SIZES, DRAWS = (4, 10, 30, 300), 500
FORMS = {
    "honest": lambda counts: counts,
    "a column of totals": lambda counts: np.c_[counts, counts.sum(axis=1)],
    "a row of totals": lambda counts: np.r_[counts, [counts.sum(axis=0)]],
    "cumulative": lambda counts: counts.cumsum(axis=1),
    "cumulative from the top": lambda counts: counts[:, ::-1].cumsum(axis=1)[:, ::-1],
}


def simulate(rows, rng):
    """3 to 7 classes of any shape, a weak or a strong effect, and 5 to 4,000 votes a row."""
    cuts = logit(rng.dirichlet(np.full(rng.integers(3, 8), 2)).cumsum()[:-1])
    latent = rng.choice([0.2, 0.5, 1]) * rng.normal(size=(rows, 1))
    votes = rng.choice([10, 40, 200, 2000])
    shares = np.diff(expit(cuts - latent), prepend=0, append=1)
    return rng.multinomial(rng.integers(votes // 2, 2 * votes, rows), shares)


def is_doubted(Y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            to_cumulative(Y)
        except ValueError:
            return True
    return bool(caught)


def rates(draw):
    """The percent of tables that get a warning, by form and number of rows."""
    rng, found = np.random.default_rng(0), {}
    for rows in SIZES:
        tables = [draw(rows, rng) for _ in range(DRAWS)]
        found[rows] = {
            name: 100 * np.mean([is_doubted(form(counts)) for counts in tables])
            for name, form in FORMS.items()
        }
    return pd.DataFrame(found).round(1)


def main(folder=None):
    print("Simulated\n", rates(simulate))
    if folder is None:
        return
    paths = sorted(Path(folder).rglob("*.csv"))
    tables = [pd.read_csv(path, usecols=lambda name: name[:2] == "y_").to_numpy() for path in paths]
    tables = [table for table in tables if table.size and len(table) >= max(SIZES)]

    def draw(rows, rng):
        return rng.choice(tables[rng.integers(len(tables))], rows, replace=False)

    print(f"Rows drawn from {len(tables)} real tables\n", rates(draw))


if __name__ == "__main__":
    main(*sys.argv[1:])
