"""The covariance of an estimate: from the model, or from the spread between independent units."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from .._backend.memory import require_memory
from .._backend.native import core, threads
from .._data.parameters import random_generator
from .._designs.cuts import CutModel
from .._optimize.likelihood import Likelihood
from .._typing import Array
from .sampling import Grouping, Sampling

KINDS = ("auto", "model", "robust", "jackknife", "bootstrap")
# Units are few below this many, or this many a parameter. At either limit the plain sandwich's
# variance is about 7% too small.
_FEW, _FEW_A_PARAMETER = 100, 15
# They are also few if some coefficient rests on about this many, however many there are in all.
_FEW_EFFECTIVE = 20
# Operations that refits may take, where one of n rows and p parameters counts 100 n + n p + p³/30
# and a million more. A billion takes about a second.
_AUTO_BUDGET, _BUDGET = 1e10, 3e12
# A refit with less than this share of the information in some direction has no finite maximum.
_LOST = 1e-7


class Request(NamedTuple):
    kind: str
    resamples: int
    random_state: Any


class Errors(NamedTuple):
    """`df` is infinite for normal theory. `matrix` is NaN where no errors exist."""

    kind: str
    matrix: Array
    df: float
    wording: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Estimate:
    """`information` includes `filler`, which stands in along directions that are flat.

    `bread` is its inverse, and has zeros for parameters on a boundary.
    """

    model: CutModel
    likelihood: Likelihood
    point: Array
    information: Array
    filler: Array
    bread: Array

    @property
    def refit_cost(self) -> float:
        size = len(self.point)
        return 1e6 + self.model.rows * (100.0 + min(size, 200)) + size**3 / 30

    def influence(self, grouping: Grouping) -> Array:
        """To first order, how far the estimate moves when one unit of each group is left out."""
        require_memory(
            3 * 8.0 * len(grouping.copies) * len(self.point),
            f"a sandwich of {len(self.point):,} parameters over {grouping}",
            "pass covariance='model', or clusters",
        )
        return self.likelihood.scores(self.model, self.point, grouping.sums()) @ self.bread

    def refit(self, weights: Array) -> Array | None:
        """The move to the maximum under other weights. None if that is not finite and unique."""
        rows = np.flatnonzero(weights)
        model, likelihood = self.model.take(rows), self.likelihood.take(rows, weights[rows])
        found = likelihood.maximise(model, self.point)
        # Under separation, or with a column left empty, the information all but vanishes.
        left = likelihood.information(model, found.point) + self.filler - _LOST * self.information
        free = (self.bread.diagonal() > 0) & ~np.pad(
            likelihood.pinned(found.point), (model.size, 0)
        )
        finite = found.converged and core.cholesky(left[np.ix_(free, free)], threads())
        move = found.point - self.point
        return move - self.bread @ (self.filler @ move) if finite else None


def estimate_errors(
    request: Request, estimate: Estimate, sampling: Sampling, prefers_model: bool, votes: bool
) -> Errors:
    """`votes` says that the model's own errors can stand in where there are too few units."""
    from_model = Errors("model", estimate.bread, np.inf, "model-based (observed information)")
    kind, ways = request.kind, sampling.groupings[:2]
    if kind == "model" or (kind == "auto" and prefers_model):
        return from_model
    slopes = estimate.model.size - estimate.model.basis.shape[1]
    fewest = min(ways, key=lambda grouping: grouping.df)
    # With no more rows than slopes, the fit passes through every row.
    saturated = fewest.count <= estimate.model.rows <= estimate.model.location.shape[1] + 1
    if fewest.df < 2 or saturated:
        reason = f"{fewest} are too few to show their own spread"
        if kind == "auto" and votes and sampling.is_plain:
            return from_model._replace(notes=(f"{reason}, so votes are taken as independent",))
        note = f"there are no errors: {reason}; for independent votes use covariance='model'"
        return Errors(kind, np.full_like(estimate.bread, np.nan), np.inf, "none", (note,))

    influences = [estimate.influence(grouping) for grouping in sampling.groupings]
    few = any(map(_are_few, ways, influences))
    cost = estimate.refit_cost * sum(len(grouping.copies) for grouping in ways)
    if kind == "auto":
        refits = few and not sampling.roles.is_survey and cost < _AUTO_BUDGET
        kind = "jackknife" if refits else "robust"
    cost = estimate.refit_cost * request.resamples * len(ways) if kind == "bootstrap" else cost
    if kind != "robust" and cost > _BUDGET:
        raise ValueError(
            f"the {kind} over {fewest} would take about {cost / 3.6e12:,.0f} hours; use "
            "covariance='robust'"
        )

    notes: list[str] = []
    parts = list(map(_sandwich, sampling.groupings, influences))
    units = " and ".join(map(str, ways))
    wording = f"robust (sandwich) over {units}"
    if kind == "jackknife":
        wording = f"jackknife over {units}"
        parts[:2] = (
            _jackknife(estimate, *way, notes) for way in zip(ways, influences, strict=False)
        )
    elif kind == "bootstrap":
        wording = f"bootstrap, {request.resamples:,} resamples of {units}"
        generator = random_generator(request.random_state)
        parts[:2] = (_bootstrap(estimate, way, request.resamples, generator, notes) for way in ways)
    elif few and not sampling.roles.is_survey:
        notes.append("few units decide some coefficients, so the sandwich tends to be too small")
        if request.kind == "auto":
            rows = max(estimate.model.rows, fewest.count)
            factor = fewest.count / fewest.df * (rows - 1) / max(rows - 1 - slopes, 1)
            parts, wording = [factor * part for part in parts], f"{wording}, times {factor:.3f}"
    matrix = parts[0] if len(parts) == 1 else _two_way(*parts, estimate.bread)
    if len(estimate.point) > fewest.df:
        notes.append(f"{fewest} cannot support a joint test of over {fewest.df} parameters")
    return Errors(kind, matrix, float(fewest.df), wording, tuple(dict.fromkeys(notes)))


def _are_few(grouping: Grouping, influence: Array) -> bool:
    if grouping.count < max(_FEW, _FEW_A_PARAMETER * influence.shape[1]):
        return True
    # Satterthwaite's count, which is the number of units if their influences are normal.
    square = influence * influence
    spread, peaks = grouping.copies @ square, grouping.copies @ (square * square)
    return bool((3 * spread**2 < _FEW_EFFECTIVE * peaks).any())


def _outer(values: Array, weights: Array) -> Array:
    return (values.T * weights) @ values


def _sandwich(grouping: Grouping, influence: Array) -> Array:
    if grouping.strata is None:
        return _outer(influence, grouping.copies)
    _, sizes = grouping.layers()
    return _outer(grouping.centred(influence), grouping.copies * sizes / (sizes - 1))


def _jackknife(estimate: Estimate, grouping: Grouping, influence: Array, notes: list[str]) -> Array:
    """Leaves out each unit in turn. In a survey, the rest of its stratum makes up for it."""
    strata, sizes = grouping.layers()
    moves = np.empty_like(influence)
    for group, size in enumerate(sizes):
        copies = grouping.copies.copy()
        copies[group] -= 1
        if grouping.strata is not None:
            copies[strata == strata[group]] *= size / (size - 1)
        move = estimate.refit(grouping.row_weights(copies))
        moves[group] = influence[group] if move is None else move
        if move is None:
            notes.append(
                f"one of the {grouping} alone keeps some estimate finite or decides it, so that "
                "estimate's error is too small"
            )
    return _outer(grouping.centred(moves), grouping.copies * (sizes - 1) / sizes)


def _bootstrap(
    estimate: Estimate,
    grouping: Grouping,
    resamples: int,
    generator: np.random.Generator,
    notes: list[str],
) -> Array:
    """Draws one unit fewer than each stratum has, as Rao and Wu do, which removes the bias."""
    strata, _ = grouping.layers()
    members = [np.flatnonzero(strata == stratum) for stratum in range(strata.max() + 1)]
    moves = []
    for _ in range(resamples):
        copies = np.empty(len(strata))
        for groups in members:
            size = round(grouping.copies[groups].sum())
            drawn = generator.multinomial(size - 1, grouping.copies[groups] / size)
            copies[groups] = drawn * size / (size - 1)
        if (move := estimate.refit(grouping.row_weights(copies))) is not None:
            moves.append(move)
    failed = f"{resamples - len(moves):,} of {resamples:,} resamples had no finite estimate"
    if len(moves) < max(resamples / 2, 2):
        notes.append(f"there are no errors: {failed}; use covariance='jackknife'")
        return np.full_like(estimate.bread, np.nan)
    if len(moves) < resamples:
        notes.append(f"{failed} and were left out, which can make errors too small")
    return np.atleast_2d(np.cov(moves, rowvar=False))


def _two_way(first: Array, second: Array, cells: Array, bread: Array) -> Array:
    """Cameron, Gelbach and Miller's sum, with any negative variance raised to 0."""
    free = np.ix_(*[bread.diagonal() > 0] * 2)
    matrix = first + second - cells
    if np.isfinite(matrix).all():
        values, vectors = linalg.eigh(matrix[free], bread[free])
        matrix[free] = _outer(vectors.T @ bread[free], np.maximum(values, 0))
    return matrix
