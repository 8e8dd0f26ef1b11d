"""Standard deviations and correlations of random effects, with their errors and intervals."""

from dataclasses import replace
from itertools import combinations
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._mle.cuts import CutModel
from ..._mle.fit import Fit
from ..._mle.information import DenseInformation
from ..._mle.mixed.likelihood import Mixed
from ..._mle.mixed.terms import RandomTerm, packed
from ..._mle.profile import profile_bounds
from ..._mle.solver import climb
from ..._typing import Array

# A correlation of 1 cannot be reached by a step of 0 errors, so a profile starts with this one.
_FIRST_STEP = 0.1
_DIFFERENCE = 1e-6


def moments(term: RandomTerm, factor: Array) -> tuple[Array, Array]:
    """The effects' deviations, and their correlations, which are NaN for one that does not vary."""
    rows = term.to_raw @ factor
    deviations = np.linalg.norm(rows, axis=1)
    # This way, a factor of rank 1 gives exactly 1 or -1.
    rows /= np.where(deviations > 0, deviations, np.nan)[:, None]
    return deviations, np.where(np.eye(term.width), 1.0, np.clip(rows @ rows.T, -1, 1))


def estimates(fit: Fit) -> pd.DataFrame:
    """A row for each deviation and correlation, with its `term` and its one or two `effects`.

    Errors are by the delta method, and NaN on a boundary.
    """
    likelihood, point, covariance = cast(Mixed, fit.likelihood), fit.point, fit.errors.matrix

    def values(point: Array) -> Array:
        each = map(moments, likelihood.terms, likelihood.factors(point))
        return np.concatenate([[*sd, *cor[np.triu_indices(len(sd), 1)]] for sd, cor in each])

    names, rows = [], []
    for at, term in enumerate(likelihood.terms):
        for count, kind in ((1, "sd"), (2, "cor")):
            for effects in combinations(range(term.width), count):
                shown = ", ".join(term.effects[effect] for effect in effects)
                names.append(f"{kind}({shown} | {term.group})")
                rows.append((at, list(effects)))
    table = pd.DataFrame(rows, names, ["term", "effects"]).assign(estimate=values(point))
    own = packed(likelihood.factors(np.arange(len(point))))
    steps = _DIFFERENCE * np.eye(len(point))[own]
    slopes = np.array([values(point + h) - values(point - h) for h in steps]) / (2 * _DIFFERENCE)
    variance = (np.nan_to_num(covariance[np.ix_(own, own)]) @ slopes * slopes).sum(axis=0)
    room = np.where(table["effects"].map(len) > 1, 1 - abs(table["estimate"]), table["estimate"])
    return table.assign(se=np.sqrt(np.where((room > 0) & (variance > 0), variance, np.nan)))


def wald_bounds(is_correlation: bool, value: float, error: float, level: float) -> Array:
    """On the scale of the logarithm, or of Fisher's z, so that they stay in range."""
    reach = ndtri((1 + level) / 2) * error * np.array([-1.0, 1.0])
    with np.errstate(all="ignore"):
        if is_correlation:
            return np.tanh(np.arctanh(value) + reach / (1 - value**2))
        return value * np.exp(reach / value)


def profile(row: Any, fit: Fit, level: float) -> tuple[float, float]:
    """Of a row of `estimates`. Its term is turned so that only a factor's first entries move it."""
    likelihood, model, point = cast(Mixed, fit.likelihood), fit.model, fit.point
    terms, factors = list(likelihood.terms), likelihood.factors(point)
    term, turned = terms[row.term], terms[row.term].leading(row.effects)
    terms[row.term], factors[row.term] = turned, turned.factor_like(term.to_raw @ factors[row.term])
    likelihood = replace(likelihood, terms=tuple(terms))
    point = likelihood.with_factors(point, factors)
    first = int(likelihood.factors(np.arange(len(point)))[row.term][0, 0])
    corner = turned.to_raw[row.effects, : len(row.effects)]
    top = likelihood.evaluate(model, point)[0]
    is_correlation, held = len(corner) > 1, np.arange(len(point)) == first

    def deviance(value: float) -> float:
        if is_correlation:
            return 2 * (_tied_loss(likelihood, model, point, first, corner, value) - top)
        start = np.where(held, value / corner[0, 0], point)
        return 2 * (likelihood.maximise(model, start, held).loss - top)

    unit, limits = (1.0, (-1.0, 1.0)) if is_correlation else (corner[0, 0], (0.0, np.inf))
    step = row.se if row.se < unit else _FIRST_STEP * unit
    return profile_bounds(deviance, row.estimate, step, level, limits)


def _tied_loss(
    likelihood: Mixed, model: CutModel, point: Array, first: int, corner: Array, correlation: float
) -> float:
    """The least loss with two effects held at a correlation.

    Three entries of a factor, from `first`, give way to the roots of the two deviations, which so
    cannot change sign. `corner` turns those entries into the user's units.
    """
    own, entries = [first, first + 1], slice(first, first + 3)
    units = np.linalg.norm(corner, axis=1)
    raw = np.array([[[1, 0], [0, 0]], [[0, 0], [correlation, np.sqrt(1 - correlation**2)]]])
    directions = np.linalg.solve(corner, raw * units[:, None])[:, [0, 1, 1], [0, 0, 1]].T

    def expand(point: Array) -> tuple[Array, Array]:
        """The whole point, and its derivatives."""
        slopes = np.delete(np.eye(len(point) + 1), first + 2, axis=1)
        slopes[entries, own] = 2 * directions * point[own]
        return np.r_[point[:first], directions @ point[own] ** 2, point[first + 2 :]], slopes

    def evaluate(point: Array) -> tuple[float, Array]:
        whole, slopes = expand(point)
        loss, gradient = likelihood.evaluate(model, whole)
        return loss, gradient @ slopes

    def information(point: Array) -> DenseInformation:
        (whole, slopes), search = expand(point), likelihood.search(model)
        bend = 2 * likelihood.evaluate(model, whole)[1][entries] @ directions
        matrix = slopes.T @ search.curvature(whole, search.rule) @ slopes
        matrix[own, own] += bend
        return DenseInformation(matrix)

    (a, b, c), start = point[entries], np.delete(point, first + 2)
    start[own] = np.sqrt(np.linalg.norm(corner @ [[a, 0], [b, c]], axis=1) / units)
    ordered = model if likelihood.keeps_order(model) else None
    return climb(evaluate, information, start, ordered=ordered).loss
