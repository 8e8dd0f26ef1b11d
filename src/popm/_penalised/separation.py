"""Tells whether an unpenalised linear fit has run off towards infinite coefficients."""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.linalg.lapack import dposv

from .._backend.native import core, threads
from .._data.rows import Block
from .._families.base import Loss
from .._predictors.latent import LinearLatent
from .._typing import Array
from .designs.base import curvature_on
from .designs.linear import LinearDesign
from .objective import Control, Objective, Solution

# Curvature per unit of a direction's variance. An ordinary fit has about 0.1.
_FLAT = 1e-6
# A squared Wald statistic per row. It falls to 0 under separation; one stray row gives 1 / rows.
_NO_EVIDENCE = 1e-9
# A rise in the mean loss that is no more than the solver's own error.
_NO_RISE = 1e-10
# Keep the thresholds' block invertible where their curvature has underflowed.
_TINY, _JITTER = 1e-150, 1e-14
# A row with less curvature than this is predicted with near certainty. Without a full Hessian, a
# separated fit stops at up to a hundredth of it.
_CERTAIN = 1e-3
# After a refit from doubled coefficients, a score that differs by 1 plus this share of its size
# has not returned to the first fit's.
_STAYED = 0.01


def is_separated(objective: Objective, solution: Solution, control: Control) -> bool:
    """Whether the loss is flat in some direction, and going twice as far along it costs nothing.

    The second test tells separation from a steep but finite fit, or from an outlier in X.
    """
    design = solution.design
    assert isinstance(design, LinearDesign)
    if design.is_low_rank:
        return _stays_when_doubled(objective, design, solution, control)
    return design.size > 0 and _has_flat_direction(objective, design, solution)


def _has_flat_direction(objective: Objective, design: LinearDesign, solution: Solution) -> bool:
    coef, parameters = solution.coef, solution.parameters
    gram, cross, inner, *_ = solution.hessian
    # How the thresholds move with the coefficients, to stay optimal.
    _, follow, failed = dposv(inner, cross)
    if failed:
        size = (np.sqrt(inner.diagonal()) + _TINY)[:, None]
        scaled = inner / size / size.T + _JITTER * np.eye(len(size))
        follow = np.linalg.solve(scaled, cross / size) / size
    curvature = (gram - cross.T.dot(follow)) / objective.weight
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
    return bool(flat.any()) and objective.evaluate(moved)[0] <= solution.value + _NO_RISE


def _is_certain(block: Block, scores: Array, loss: Loss, parameters: Array) -> Array:
    """Never true of a row without weight."""
    return curvature_on(block, scores, loss, parameters).rows < _CERTAIN * block.full_weights()


def _certain(block: Block, latent: LinearLatent, loss: Loss, parameters: Array) -> tuple[int]:
    return (int(_is_certain(block, latent(block.X), loss, parameters).sum()),)


def _stayed(
    block: Block, latent: LinearLatent, loss: Loss, parameters: Array, other: LinearLatent
) -> tuple[int]:
    scores = latent(block.X)
    far = abs(other(block.X) - scores)[0] > 1 + _STAYED * abs(scores[0])
    return (int((far & _is_certain(block, scores, loss, parameters)).sum()),)


def _stays_when_doubled(
    objective: Objective, design: LinearDesign, solution: Solution, control: Control
) -> bool:
    """Fit again from twice as far out. The solver comes back, except along a flat direction."""
    fit = design.scores(solution.coef, objective.loss), objective.loss, solution.parameters
    if not design.rows.sum(_certain, *fit)[0]:
        return False
    doubled = replace(solution, coef=2 * solution.coef, parameters=2 * solution.parameters)
    again = objective.on(design).solve(replace(control, verbose=False), doubled, solution.hessian)
    if again.value > solution.value + _NO_RISE:
        return False
    return design.rows.sum(_stayed, *fit, design.scores(again.coef, objective.loss))[0] > 0
