"""The tables and R's results that the tests of `clm` share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from popm import datasets

HERE = Path(__file__).parent
# From R's ordinal 2022.11-16, emmeans and sandwich. record.R makes the second.
EXPECTED = json.loads((HERE / "fixtures" / "formula_expected.json").read_text())
RECORDED = json.loads((HERE / "formula" / "recorded.json").read_text())
CONTRASTS = json.loads((HERE / "formula" / "contrasts.json").read_text())


def extended(table):
    """With columns for a number, an offset, repeats and clusters."""
    row = np.arange(len(table))
    return table.assign(x=np.sin(row), shift=np.cos(row) / 2, times=1 + row % 3, batch=row % 40)


SOUP, WINE, STRAWBERRY, ELECTION = (
    extended(getattr(datasets, f"load_{name}")(as_frame=True).frame)
    for name in ("soup", "wine", "strawberry", "election")
)
# As in record_contrasts.R.
SOUP_PLUS = SOUP.assign(
    t=1 * (SOUP.index % 7 == 0), f=SOUP.index % 3 == 0, count=np.maximum(SOUP.index % 11 - 4, 0)
)


def simulated(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "z": rng.uniform(1, 5, rows),
            "g": rng.choice(["a", "b", "c"], rows),
            "k": rng.integers(1, 4, rows),
        }
    )
    latent = table.x + (table.g == "b") + rng.logistic(size=rows)
    return table.assign(y=np.digitize(latent, [-1, 0, 1.5]) + 1)


def assert_same_fit(fit, other, within=1e-6):
    np.testing.assert_allclose(fit.parameters, other.parameters, atol=within)
    np.testing.assert_allclose(fit.parameter_se, other.parameter_se, atol=within)
