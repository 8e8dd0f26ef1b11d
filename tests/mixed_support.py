"""Simulated ratings, and a dense model of them that shares nothing with `clm`."""

import numpy as np
import pandas as pd
from support import DISTRIBUTIONS, numeric_gradient

from popm._families.structures import Cumulative
from popm._mle.cuts import CutModel
from popm._mle.mixed.likelihood import Mixed
from popm._mle.mixed.terms import RandomTerm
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


# Each term is a grouping and a number of effects.
KINDS = {
    "scalar": [("a", 1)],
    "slopes": [("a", 3)],
    "uncorrelated": [("a", 1), ("a", 1)],
    "nested": [("coarse", 1), ("fine", 2), ("a", 1)],
    "crossed": [("b", 1), ("a", 1)],
    "crossed slopes": [("a", 2), ("b", 2), ("c", 1)],
    "nested and crossed": [("a", 2), ("fine", 1), ("b", 1)],
    "components": [("a", 1), ("local", 2)],
}


def problem(kind, link, rows=90, levels=12, table=False, whole=True, quadrature=1, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.integers(levels, size=rows)
    groupings = {
        "a": a,
        "b": rng.integers(levels // 2, size=rows),
        "c": rng.integers(3, size=rows),
        "coarse": a // 4,
        "fine": 2 * a + rng.integers(2, size=rows),
        "local": 2 * (a // 4) + rng.integers(2, size=rows),
    }
    terms = []
    for name, width in KINDS[kind] if isinstance(kind, str) else kind:
        seen, codes = np.unique(groupings[name], return_inverse=True)
        names, slopes = tuple("vwxyz"[:width]), rng.normal(0.5, 0.5, (rows, width))
        terms.append(RandomTerm(name, names, names, codes, len(seen), slopes, np.eye(width)))
    target = rng.integers(4, size=rows).astype(np.int32)
    if table:
        target = np.eye(4)[target] + rng.poisson(0.5, (rows, 4)) * rng.random((rows, 1))
    nominal, scale = rng.random((2, rows, int(whole)))
    model = CutModel(
        np.eye(3), nominal, rng.normal(size=(rows, 2)), scale, rng.normal(0, 0.2, rows)
    )
    weights = rng.uniform(0.5, 1.5, rows) if whole else None
    likelihood = Mixed(Cumulative(link), target, weights, tuple(terms), quadrature)
    point = rng.uniform(-0.2, 0.2, model.size + len(likelihood.nuisance_names))
    point[:3] += [-1, 0, 1]
    point[model.size :] *= 3
    return likelihood, model, point


def dense_parts(likelihood, model, point):
    at, target = model.predictors(point), likelihood.target
    counts = np.eye(4)[target] if target.ndim == 1 else target
    if likelihood.weights is not None:
        counts = counts * likelihood.weights[:, None]
    blocks = [
        np.einsum("il,ik->ilk", np.eye(term.levels)[term.codes], term.slopes @ factor)
        for term, factor in zip(
            likelihood.terms, likelihood.factors(point[model.size :]), strict=True
        )
    ]
    effects = np.hstack([block.reshape(model.rows, -1) for block in blocks])
    return at.cuts(), counts, effects * at.precision()


def check_gradient(likelihood, model, point):
    likelihood.evaluate(model, point)  # from far away the mode is found only loosely
    expected = numeric_gradient(lambda at: likelihood.evaluate(model, at)[0], point)
    np.testing.assert_allclose(likelihood.evaluate(model, point)[1], expected, atol=2e-7, rtol=1e-7)
