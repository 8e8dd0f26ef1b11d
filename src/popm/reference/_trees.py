"""Boosted trees without bins, samples or histograms: every cut is tried on every row."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from ._kernels import Array
from ._losses import weighted_shares

# The conditions on the way to a leaf: a column, a cut, and whether the value must be above it.
Path = list[tuple[int, float, bool]]


def _reaches(X: Array, path: Path) -> Array:
    rows = np.ones(len(X), dtype=bool)
    for column, cut, above in path:
        rows &= (X[:, column] > cut) == above
    return rows


def _leaves(X: Array, worth: Callable[[Array], float], most: int) -> list[Path]:
    """Split the leaf that gains most, until there are `most` or no split gains."""
    cuts = [
        (j, cut) for j, x in enumerate(X.T) for cut in np.convolve(np.unique(x), [0.5, 0.5])[1:-1]
    ]

    def best_split(path: Path) -> tuple[float, int, float]:
        rows = _reaches(X, path)
        sides = (worth(rows & (X[:, j] > cut)) + worth(rows & (X[:, j] <= cut)) for j, cut in cuts)
        gains = np.fromiter(sides, float) - worth(rows)
        column, cut = cuts[gains.argmax()]
        return float(gains.max()), column, cut

    paths: list[Path] = [[]]
    while len(paths) < most:
        splits = [best_split(path) for path in paths]
        at = int(np.argmax([gain for gain, _, _ in splits]))
        gain, column, cut = splits[at]
        if gain <= 0:
            break
        paths[at : at + 1] = [[*paths[at], (column, cut, above)] for above in (False, True)]
    return paths


def _worth(
    g: Array, h: Array, usual: Array, ridge: float, deviation: float, least: float, rows: Array
) -> float:
    """What a step in the level gains on these rows, and one in all contrasts of the thresholds."""
    pull, hessian = g[rows].sum(axis=0), h[rows].sum()
    level = pull.sum() ** 2
    contrasts = usual.sum() * (pull**2 / usual).sum() - level
    worth = level / (hessian + ridge) + contrasts * deviation / (hessian * deviation + ridge)
    return float(worth) if hessian >= least else -np.inf


def fit_trees(
    X: ArrayLike,
    Y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    rounds: int = 10,
    rate: float = 0.1,
    leaves: int = 8,
    ridge: float = 10.0,
    deviation: float = 1.0,
) -> Callable[[ArrayLike], Array]:
    """One bag of `BoostedOdds`, as a function from rows to shares. `deviation` must be above 0.

    The compiled trees try two contrasts a round, so they agree with these up to four classes.

    Examples
    --------
    >>> predict = fit_trees([[0], [1], [2], [3]], [0, 0, 1, 1], rounds=50, ridge=1)
    >>> predict([[0], [3]]).round(1)
    array([[1., 0.],
           [0., 1.]])
    """
    X, mass = np.asarray(X, dtype=float), weighted_shares(Y, sample_weight).T
    weights, above = mass.sum(axis=1, keepdims=True), mass[:, :0:-1].cumsum(axis=1)[:, ::-1]
    start = logit(above.sum(axis=0) / weights.sum())
    steps: list[tuple[Path, Array]] = []

    def shares_above(rows: Array) -> Array:
        moves = (np.outer(_reaches(rows, path), step) for path, step in steps)
        return expit(sum(moves, np.tile(start, (len(rows), 1))))

    count, usual = len(start), expit(start) * expit(-start)
    for _ in range(rounds):
        p = shares_above(X)
        g, h = weights * p - above, weights * p * (1 - p)
        a_row = h.sum() / len(X)
        noise = np.square(g.sum(axis=1)).mean() / a_row / weights.mean()
        penalty = ridge * a_row * np.sqrt(noise)
        worth = partial(_worth, g, h, usual, penalty, deviation, min(5, ridge / 8) * a_row)
        # A step is a common shift plus deviations, each with a normal prior.
        prior = np.linalg.inv((1 + deviation * count * np.eye(count)) / penalty)
        for path in _leaves(X, worth, leaves):
            rows = _reaches(X, path)
            step = np.linalg.solve(np.diag(h[rows].sum(axis=0)) + prior, -g[rows].sum(axis=0))
            steps.append((path, rate * step.clip(-4, 4)))
        usual = h.sum(axis=0)

    def predict(rows: ArrayLike) -> Array:
        below = np.sort(1 - shares_above(np.asarray(rows, dtype=float)), axis=1)
        return np.diff(below, axis=1, prepend=0, append=1)

    return predict
