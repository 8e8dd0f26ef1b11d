"""Three covariances of a linear model's estimate, with what a reader must know about each."""

import numpy as np
from scipy import linalg

from .._data import DataWarning, warn
from .._mle.resampling import Covariance, bootstrap
from .._typing import Array
from ._fit import Fit
from ._sampling import are_votes

# With fewer units than this, or than this many a parameter, errors that rest on their spread run
# low; benchmarks/coverage.py shows by how much.
_FEW, _FEW_A_PARAMETER = 30, 5
# A leverage of 1, to rounding.
_WHOLE = 1 - 1e-8
# Along a direction that one unit decides, the meat is only what the fit's tolerance leaves. So
# leverages are worked out only if some direction has less than this share of the usual meat.
_LITTLE_MEAT = 1e-3
# An eigenvalue below this share of the largest is rounding.
_SINGULAR = 1e-14


def inverse(matrix: Array, sizes: Array | None = None) -> Array | None:
    """None unless the matrix is positive definite beyond rounding.

    `sizes` is the diagonal of what it was computed from, if that is larger than its own.
    """
    scale = 1 / np.sqrt(np.maximum(abs(matrix.diagonal() if sizes is None else sizes), 1e-300))
    values, vectors = linalg.eigh(matrix * scale * scale[:, None])
    vectors = vectors * scale[:, None]
    return (vectors / values) @ vectors.T if values[0] > _SINGULAR * max(values[-1], 1) else None


def _counts_votes(fit: Fit) -> bool:
    """Whether the likelihood's weights are votes: whole ones, or those of `weighting`."""
    _, _, given, precision = fit.rows
    if precision is not None and given is None:
        return True
    return are_votes(fit.likelihood.target, fit.likelihood.weights)


def as_votes(fit: Fit, setting: str) -> str:
    """How to get a result that takes every vote as independent."""
    steps = ["leave out clusters"] * (fit.units.noun == "clusters")
    if not _counts_votes(fit):
        steps.append("pass each row's number of votes as sample_weight, to fit and here,")
    return f"if all votes are independent, {' and '.join([*steps, f'use {setting}'])}"


def misjudged_votes(fit: Fit, repeats: bool | None) -> list[str]:
    """A note for results that rest on the likelihood alone, where the weights are no votes."""
    given = fit.rows.given
    denied = repeats is False and given is not None and (given != 1).any()
    if _counts_votes(fit) and not denied:
        return []
    note = (
        "the likelihood takes each unit of weight for one independent vote, but these are not "
        "whole votes, so it misjudges their information; prefer 'robust'"
    )
    if denied:
        warn(f"repeats=False has no effect here: {note}", DataWarning)
    return [note]


def estimate(
    fit: Fit, kind: str, repeats: bool | None, resamples: int, generator: np.random.Generator
) -> Covariance:
    """The covariance of `fit.point`."""
    if flaw := fit.flaw():
        return Covariance(None, [flaw])
    bread = inverse(fit.at.information)
    if bread is None:
        flat = "features are nearly collinear, or nearly split the classes"
        return Covariance(None, [f"{flat}; drop some of them, or merge classes"])
    if kind == "model":
        return Covariance(bread, misjudged_votes(fit, repeats))
    # The scores sum to 0, and with no more rows than slopes the fit passes through every row.
    if fit.units.count <= max(fit.basis.shape[1] + 1, 2):
        remedy = as_votes(fit, "covariance='model'")
        return Covariance(None, [f"{fit.units} are too few to show their own spread; {remedy}"])
    notes = _cautions(fit)
    if kind == "robust":
        return Covariance(bread @ fit.at.meat @ bread, notes)
    refit = fit.likelihood.refitter(fit.point)
    matrix, failures = bootstrap(fit.units, refit, resamples, generator, rescaled=False)
    return Covariance(matrix, failures if matrix is None else notes + failures)


def _cautions(fit: Fit) -> list[str]:
    notes, units = [], fit.units
    if units.count < max(_FEW, _FEW_A_PARAMETER * len(fit.point)):
        notes.append(
            f"with only {units} for {len(fit.point)} parameters, errors tend to be too small"
        )
    if (row := _deciding_row(fit)) is not None:
        who = "the cluster of " * (units.noun == "clusters")
        notes.append(
            f"{who}row {row} alone decides a coefficient, whose error is therefore far too small"
        )
    return notes


def _deciding_row(fit: Fit) -> int | None:
    """A row of a unit with a leverage of 1, which is fitted exactly and so shows no spread."""
    units, first = fit.units, np.ix_(*[range(1 + fit.basis.shape[1])] * 2)
    ratios = linalg.eigvalsh(fit.at.meat[first], fit.at.information[first])
    if ratios[0] > _LITTLE_MEAT * max(ratios[-1], units.weights.mean()):
        return None
    frame = np.linalg.qr(np.column_stack([np.ones(len(units.codes)), fit.likelihood.standard]))[0]
    bound = np.bincount(units.codes, (frame**2).sum(axis=1))
    for unit in np.flatnonzero((bound > _WHOLE) & (units.copies == 1)):
        rows = units.codes == unit
        if np.linalg.norm(frame[rows], 2) > _WHOLE:
            return int(np.flatnonzero(fit.rows.kept)[rows.argmax()])
    return None
