"""Tells whether an unpenalised linear fit has run off towards infinite coefficients."""

import numpy as np
from scipy import linalg

from .._backend.native import core, threads
from .._designs.linear import LinearDesign
from .objective import Objective, Solution

# Curvature per unit of a direction's variance. An ordinary fit has about 0.1.
_FLAT = 1e-6
# A squared Wald statistic per row. It falls to 0 under separation; one stray row gives 1 / rows.
_NO_EVIDENCE = 1e-9


def is_separated(objective: Objective, design: LinearDesign, solution: Solution) -> bool:
    """Whether the loss is flat in some direction, and going twice as far along it costs nothing.

    The second test tells separation from a steep but finite fit, or from an outlier in X.
    """
    coef, parameters = solution.coef, solution.parameters
    if design.is_wide:
        curvature = design.column_curvature(coef, objective.loss, parameters)[0]
        return bool((curvature[design.inputs.scale > 0] < _FLAT * objective.weight).any())
    if not design.size:
        return False
    gram, cross, inner, *_ = solution.hessian
    # How the thresholds move with the coefficients, to stay optimal.
    size = np.sqrt(inner.diagonal()) + 1e-150
    follow = (
        np.linalg.solve(
            inner / np.outer(size, size) + 1e-14 * np.eye(len(size)), cross / size[:, None]
        )
        / size[:, None]
    )
    curvature = (gram - cross.T @ follow) / objective.weight
    if core.cholesky(curvature - _FLAT * design.covariance, threads()):
        return False
    values, vectors = linalg.eigh(curvature, design.covariance)
    flat = values < _FLAT
    parts = (coef @ design.covariance @ vectors[:, flat])[0]
    if (values[flat] * parts**2 < _NO_EVIDENCE).any():
        return True
    # Heavy tails run so far that the curvature is all rounding, so try the step itself.
    further = vectors[:, flat] @ parts
    moved = np.concatenate([coef[0] + further, parameters + follow @ further])
    return bool(flat.any()) and objective.evaluate(moved)[0] <= solution.value + 1e-10
