"""The covariance of an estimate: from the model, or from the variance between independent units."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import stdtridf, stdtrit

from .._backend.memory import require_memory
from .._backend.native import core, threads
from .._data.parameters import random_generator
from .._typing import Array
from .cuts import CutModel
from .likelihood import Likelihood
from .resampling import Refit, bootstrap, jackknife, sandwich, two_way
from .units import Units

KINDS = ("auto", "model", "robust", "jackknife", "bootstrap")
# Units are few below this many, or this many a parameter. At either limit the plain sandwich's
# variance is about 7% too small.
_FEW, _FEW_A_PARAMETER = 100, 15
# They are also few if some coefficient rests on about this many, however many there are in all.
_FEW_EFFECTIVE = 20
# Operations that refits may take, where one of n rows and p parameters counts 100 n + n p + p³/30
# and a million more. A billion takes about a second.
_AUTO_BUDGET, _BUDGET = 1e10, 3e12
# From this many units, a sandwich that was asked for by name is given without a look at each.
_MANY = 20_000
# A direction with less than this share of the usual variance may rest on one unit.
_LITTLE = 1e-3
# A refit with less than this share of the information in some direction has no finite maximum.
_LOST = 1e-7

# Degrees of freedom from which a quantile is the normal one to four digits.
_AS_NORMAL = 1e4


class Request(NamedTuple):
    """Which errors are wanted, and how the rows were sampled."""

    kind: str
    resamples: int
    random_state: Any
    groupings: tuple[Units, ...]  # of two-way clusters: each way, and then their cells
    is_plain: bool  # whether each repeat of a row is an independent unit
    are_votes: bool  # whether the model's errors can stand in where there are too few units
    prefers_model: bool  # whether the likelihood describes all the scatter that there is


class Errors(NamedTuple):
    """`df` is infinite for normal theory. `matrix` is NaN where no errors exist.

    With few groups, `doubts` holds matrices over the model's parameters. A quantity's slopes give
    a quadratic form in each: first how far its variance falls short, and then parts whose squares
    add up to the variance of that variance.
    """

    kind: str
    matrix: Array
    df: float
    wording: str
    notes: tuple[str, ...] = ()
    doubts: Array | None = None

    def degrees(self, slopes: Array) -> Any:
        """Satterthwaite's degrees of freedom, lowered until they also make up for the shortfall.

        So errors stay those of maximum likelihood, and 95% intervals in a balanced linear model
        are exactly the analysis of variance's.
        """
        if self.doubts is None:
            return self.df
        fixed = slopes[..., : self.doubts.shape[1]]
        variance = ((slopes @ self.matrix) * slopes).sum(axis=-1).clip(1e-300)
        shortfall, *parts = (
            ((fixed @ each) * fixed).sum(axis=-1) / variance for each in self.doubts
        )
        count = 2 / np.maximum(sum(part**2 for part in parts), 1e-9)
        kept = np.clip(1 - shortfall, np.minimum(1 / count, 1), 1)
        found = stdtridf(0.975, stdtrit(np.maximum(count * kept, 1), 0.975) / np.sqrt(kept))
        return np.where(found > _AS_NORMAL, np.inf, found)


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

    def influence(self, grouping: Units) -> Array:
        """To first order, how far the estimate moves when one unit of each group is left out."""
        require_memory(
            3 * 8.0 * len(grouping.copies) * len(self.point),
            f"a sandwich of {len(self.point):,} parameters over {grouping}",
            "pass covariance='model', or clusters",
        )
        return self.likelihood.scores(self.model, self.point, grouping.sums()) @ self.bread

    def decided(self, grouping: Units, matrix: Array) -> Array:
        """The model's covariance along the directions that one unit decides.

        Such a unit is fitted exactly, so their covariance in the sandwich `matrix` is 0.
        """
        model, found = self.model, np.zeros_like(matrix)
        free = np.ix_(*[self.bread.diagonal() > 0] * 2)
        lowered = matrix - _LITTLE * self.design_effect(matrix) * self.bread
        if core.cholesky(np.ascontiguousarray(lowered[free]), threads()):
            return found
        columns = np.column_stack([np.ones(model.rows), model.columns])
        leverages = np.bincount(grouping.codes, (np.linalg.qr(columns)[0] ** 2).sum(axis=1))
        for unit in np.flatnonzero(leverages > 1 - _LOST):
            if grouping.copies[unit] == 1:
                rows, weights = np.flatnonzero(grouping.codes == unit), self.likelihood.weights
                alone = self.likelihood.take(rows, None if weights is None else weights[rows])
                own = alone.hessian(model.take(rows), self.point)[free]
                parts, axes = linalg.eigh(own, self.information[free])
                axes = axes[:, abs(parts - 1) < _LOST]
                found[free] += axes @ axes.T
        return found

    def design_effect(self, matrix: Array) -> float:
        """The mean ratio of a covariance to the model's."""
        return float(np.vdot(matrix, self.information) / np.vdot(self.bread, self.information))

    def refitter(self) -> Refit:
        """Gives the moves to the maxima under other weights: by native steps, where they apply."""
        native = None if self.filler.any() else self.likelihood.refitter(self.model, self.point)
        return native or (lambda weights: np.array([self._move(row) for row in weights]))

    def _move(self, weights: Array) -> Array:
        rows = np.flatnonzero(weights)
        model, likelihood = self.model.take(rows), self.likelihood.take(rows, weights[rows])
        found = likelihood.maximise(model, self.point)
        # Under separation, or with a column left empty, the information all but vanishes.
        left = likelihood.hessian(model, found.point) + self.filler - _LOST * self.information
        free = (self.bread.diagonal() > 0) & ~np.pad(
            likelihood.pinned(found.point), (model.size, 0)
        )
        finite = found.converged and core.cholesky(left[np.ix_(free, free)], threads())
        move = found.point - self.point
        return move - self.bread @ (self.filler @ move) if finite else move + np.nan


def meat(likelihood: Likelihood, model: CutModel, point: Array, units: Units) -> Array:
    """The variance of the units' gradients, which is the middle of the sandwich."""
    linear = likelihood.linear(model)
    if linear is None or units.strata is not None or len(units.copies) < model.rows:
        return sandwich(units, likelihood.scores(model, point, units.sums()))
    change = model.to_steps
    return change @ linear.meat(point @ change, units) @ change.T


def estimate_errors(request: Request, estimate: Estimate) -> Errors:
    from_model = Errors("model", estimate.bread, np.inf, "model-based (observed information)")
    kind, ways = request.kind, request.groupings[:2]
    if kind == "model" or (kind == "auto" and request.prefers_model):
        return from_model
    slopes = estimate.model.size - estimate.model.basis.shape[1]
    fewest = min(ways, key=lambda grouping: grouping.df)
    # With no more rows than slopes, the fit passes through every row.
    saturated = fewest.count <= estimate.model.rows <= estimate.model.location.shape[1] + 1
    if fewest.df < 2 or saturated:
        reason = f"{fewest} are too few to show their own spread"
        if kind == "auto" and request.are_votes and request.is_plain:
            return from_model._replace(notes=(f"{reason}, so votes are taken as independent",))
        remedy = "use covariance='model'" if request.is_plain else "leave out clusters and strata"
        note = f"there are no errors: {reason}; for independent votes {remedy}"
        return Errors(kind, np.full_like(estimate.bread, np.nan), np.inf, "none", (note,))

    units = " and ".join(map(str, ways))
    wording = f"robust (sandwich) over {units}"
    if kind == "robust" and len(ways) == 1 and fewest.count >= _MANY:
        middle = meat(estimate.likelihood, estimate.model, estimate.point, fewest)
        return Errors(kind, estimate.bread @ middle @ estimate.bread, float(fewest.df), wording)
    influences = [estimate.influence(grouping) for grouping in request.groupings]
    few = any(map(_are_few, ways, influences))
    cost = estimate.refit_cost * sum(len(grouping.copies) for grouping in ways)
    if kind == "auto":
        refits = few and fewest.strata is None and cost < _AUTO_BUDGET
        kind = "jackknife" if refits else "robust"
    cost = estimate.refit_cost * request.resamples * len(ways) if kind == "bootstrap" else cost
    if kind != "robust" and cost > _BUDGET:
        raise ValueError(
            f"the {kind} over {fewest} would take about {cost / 3.6e12:,.0f} hours; use "
            "covariance='robust'"
        )

    notes: list[str] = []
    parts = list(map(sandwich, request.groupings, influences))
    decided = sum(map(estimate.decided, ways, parts))
    if kind != "robust":
        refit = estimate.refitter()
        if kind == "jackknife":
            wording = f"jackknife over {units}"
            found = [jackknife(*way, refit) for way in zip(ways, influences, strict=False)]
        else:
            wording = f"bootstrap, {request.resamples:,} resamples of {units}"
            draws = request.resamples, random_generator(request.random_state)
            found = [bootstrap(way, refit, *draws) for way in ways]
        for at, (part, remarks) in enumerate(found):
            parts[at] = np.full_like(estimate.bread, np.nan) if part is None else part
            notes += [f"there are no errors: {remarks[0]}"] if part is None else remarks
    elif few and fewest.strata is None:
        notes.append("few units decide some coefficients, so the sandwich tends to be too small")
        if request.kind == "auto":
            rows = max(estimate.model.rows, fewest.count)
            factor = fewest.count / fewest.df * (rows - 1) / max(rows - 1 - slopes, 1)
            parts, wording = [factor * part for part in parts], f"{wording}, times {factor:.3f}"
    matrix = parts[0] if len(parts) == 1 else two_way(parts[0], parts[1], parts[2], estimate.bread)
    if np.any(decided) and request.kind == "auto":
        matrix = matrix + estimate.design_effect(matrix) * decided
        notes.append(f"one of the {fewest} alone decides a coefficient, whose error is pooled")
    elif np.any(decided):
        notes.append(
            f"one of the {fewest} alone decides a coefficient, whose error is therefore far too "
            "small; covariance='auto' allows for that"
        )
    if len(estimate.point) > fewest.df:
        notes.append(f"{fewest} cannot support a joint test of over {fewest.df} parameters")
    return Errors(kind, matrix, float(fewest.df), wording, tuple(dict.fromkeys(notes)))


def _are_few(grouping: Units, influence: Array) -> bool:
    if grouping.count < max(_FEW, _FEW_A_PARAMETER * influence.shape[1]):
        return True
    # Satterthwaite's count, which is the number of units if their influences are normal.
    square = influence * influence
    variance, peaks = grouping.copies @ square, grouping.copies @ (square * square)
    return bool((3 * variance**2 < _FEW_EFFECTIVE * peaks).any())
