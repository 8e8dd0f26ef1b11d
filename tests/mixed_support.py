"""Simulated ratings, and a dense model of them that shares nothing with `clm`."""

import numpy as np
import pandas as pd
from support import DISTRIBUTIONS

from popm.reference import laplace


def ratings(rows=240, raters=16, rater=1.0, slope=0.0, item=0.0, link="logit", seed=0):
    """Three classes. `rater`, `slope` and `item` are deviations."""
    rng = np.random.default_rng(seed)
    g, h, x = np.arange(rows) % raters, rng.integers(6, size=rows), rng.normal(size=rows)
    latent = 0.8 * x + rng.normal(0, rater, raters)[g] + rng.normal(0, slope, raters)[g] * x
    latent += rng.normal(0, item, 6)[h] + DISTRIBUTIONS[link].rvs(size=rows, random_state=rng)
    y, f = np.digitize(latent, [-0.8, 0.8]), rng.choice(list("abc"), rows)
    return pd.DataFrame({"y": y, "x": x, "f": f, "g": g, "h": h})


def indicators(column):
    return pd.get_dummies(column).to_numpy(float)


def slope_columns(table, deviations, correlation):
    """The columns of (1 + x | g), level by level, for standard normal effects."""
    factor = np.array([[1, 0], [correlation, np.sqrt(1 - correlation**2)]])
    rows = np.column_stack([np.ones(len(table)), table["x"]]) * np.asarray(deviations) @ factor
    return np.einsum("il,ik->ilk", indicators(table["g"]), rows).reshape(len(table), -1)


def dense(table, parameters, effects, link="logit"):
    """Laplace's value, mode and covariance for y ~ x, given the thresholds and the slope."""
    *thresholds, slope = parameters
    cuts = np.array(thresholds) - slope * table[["x"]].to_numpy()
    return laplace(cuts, indicators(table["y"]), effects, link)
