"""The covariance of an estimate: from the model, or from the variance between independent units."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import fdtri, fdtridfd

from .._backend.linalg import is_definite
from .._backend.memory import require_memory
from .._data.parameters import random_generator
from .._typing import Array
from .cuts import CutModel
from .likelihood import Likelihood
from .units import Resampler, Units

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
    doubts: Any = None

    def groups(self, slopes: Array) -> tuple[Array, Array]:
        """Satterthwaite's count of the groups behind joint tests, and their degrees of freedom.

        The rows of each matrix in `slopes` are one test's quantities, uncorrelated and of one size.
        The degrees are lowered until they also make up for the shortfall. So errors stay those of
        maximum likelihood, and 5% tests in a balanced linear model are the analysis of variance's.
        """

        def form(matrix: Array) -> Array:
            own = slopes[..., : len(matrix)]
            return (np.tensordot(own, matrix, 1) * own).sum(axis=(-2, -1))

        variance, tested = form(self.matrix).clip(1e-300), slopes.shape[-2]
        shortfall, *parts = (form(each) / variance for each in self.doubts)
        count = 2 / np.maximum(sum(part**2 for part in parts), 1e-9)
        kept = np.clip(1 - shortfall, np.minimum(1 / count, 1), 1)
        found = fdtridfd(tested, 0.95, fdtri(tested, np.maximum(count * kept, 1), 0.95) / kept)
        return count, np.where(found > _AS_NORMAL, np.inf, found)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`information` includes `filler`, which stands in along flat or closed directions.

    `bread` is its inverse, and has zeros for parameters on a boundary.
    """

    model: CutModel
    likelihood: Likelihood
    point: Array
    information: Array
    filler: Array
    bread: Array

    def influence(self, grouping: Units) -> Array:
        """To first order, how far the estimate moves when one unit of each group is left out."""
        require_memory(
            3 * 8.0 * len(grouping.copies) * len(self.point),
            f"a sandwich of {len(self.point):,} parameters over {grouping}",
            "pass covariance='model', or clusters",
        )
        if np.array_equal(grouping.codes, np.arange(len(grouping.copies))):  # nothing to add up
            scores = self.likelihood.scores(self.model, self.point) * grouping.weights[:, None]
        else:
            scores = self.likelihood.scores(self.model, self.point, grouping.sums())
        return scores @ self.bread

    def decided(self, grouping: Units, matrix: Array) -> Array:
        """The model's covariance along the directions that one unit decides.

        Such a unit is fitted exactly, so their covariance in the sandwich `matrix` is 0.
        """
        model, found = self.model, np.zeros_like(matrix)
        free = np.ix_(*[self.bread.diagonal() > 0] * 2)
        lowered = matrix - _LITTLE * self.design_effect(matrix) * self.bread
        if is_definite(lowered[free], 0.0):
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

    def refit(self, weights: Array) -> Array:
        """For a `Resampler`: by native steps, where they apply."""
        linear = self.likelihood.newton(self.model)
        if linear is None or self.filler.any():
            return np.array([self._move(row) for row in weights])
        return linear.refits(self.point, weights) - self.point

    def _move(self, weights: Array) -> Array:
        rows = np.flatnonzero(weights)
        model, likelihood = self.model.take(rows), self.likelihood.take(rows, weights[rows])
        found = likelihood.maximise(model, self.point)
        # Under separation, or with a column left empty, the information all but vanishes.
        left = likelihood.hessian(model, found.point) + self.filler - _LOST * self.information
        pinned = np.pad(likelihood.pinned(found.point), (model.size, 0))
        free = (self.bread.diagonal() > 0) & ~pinned
        finite = found.is_near and is_definite(left[np.ix_(free, free)], 0.0)
        move = found.point - self.point
        return move - self.bread @ (self.filler @ move) if finite else move + np.nan


def meat(likelihood: Likelihood, model: CutModel, point: Array, units: Units) -> Array:
    """The variance of the units' gradients, which is the middle of the sandwich."""
    linear = likelihood.linear(model)
    if linear is None or units.strata is not None or len(units.copies) < model.rows:
        return units.sandwich(likelihood.scores(model, point, units.sums()))
    return linear.meat(point, units)


def estimate_errors(request: Request, estimate: Estimate) -> Errors:
    from_model = Errors("model", estimate.bread, np.inf, "model-based (observed information)")
    kind, ways, model = request.kind, request.groupings[:2], estimate.model
    if kind == "model" or (kind == "auto" and request.prefers_model):
        return from_model
    fewest = min(ways, key=lambda grouping: grouping.df)
    # With no more rows than slopes, the fit passes through every row.
    if fewest.df < 2 or fewest.count <= model.rows <= model.location.shape[1] + 1:
        reason = f"{fewest} are too few to show their own spread"
        if kind == "auto" and request.are_votes and request.is_plain:
            return from_model._replace(notes=(f"{reason}, so votes are taken as independent",))
        remedy = "use covariance='model'" if request.is_plain else "leave out clusters and strata"
        note = f"there are no errors: {reason}; for independent votes {remedy}"
        return Errors(kind, estimate.bread + np.nan, np.inf, "none", (note,))
    if kind == "robust" and len(ways) == 1 and fewest.count >= _MANY:
        middle = meat(estimate.likelihood, model, estimate.point, fewest)
        matrix = estimate.bread @ middle @ estimate.bread
        if not estimate.decided(fewest, matrix).any():
            return Errors(kind, matrix, float(fewest.df), f"robust (sandwich) over {fewest}")
    return _between_units(request, estimate, fewest)


def _between_units(request: Request, estimate: Estimate, fewest: Units) -> Errors:
    kind, ways, size = request.kind, request.groupings[:2], len(estimate.point)
    influences = [estimate.influence(grouping) for grouping in request.groupings]
    few = fewest.strata is None and any(map(_are_few, ways, influences))
    each = 1e6 + estimate.model.rows * (100.0 + min(size, 200)) + size**3 / 30
    cost = each * sum(request.resamples if kind == "bootstrap" else len(way.copies) for way in ways)
    if kind == "auto":
        kind = "jackknife" if few and cost < _AUTO_BUDGET else "robust"
    if kind != "robust" and cost > _BUDGET:
        raise ValueError(
            f"the {kind} over {fewest} would take about {cost / 3.6e12:,.0f} hours; use "
            "covariance='robust'"
        )

    parts, notes = list(map(Units.sandwich, request.groupings, influences)), []
    decided = sum(map(estimate.decided, ways, parts))
    resampler, wording = Resampler(estimate.refit), "robust (sandwich) over"
    if kind == "bootstrap":
        wording = f"bootstrap, {request.resamples:,} resamples of"
        generator = random_generator(request.random_state)
        parts[: len(ways)] = [
            resampler.bootstrap(way, request.resamples, generator) for way in ways
        ]
    elif kind == "jackknife":
        wording = "jackknife over"
        for at, way in enumerate(ways):
            parts[at] = resampler.jackknife(way, influences[at], np.arange(len(way.copies)))
    elif few and request.kind == "auto":
        # The sandwich is too small through the units that weigh most, so those are refitted.
        for at, way in enumerate(ways):
            weight = (influences[at] ** 2 / parts[at].diagonal().clip(1e-300)).max(axis=1)
            heaviest = np.argsort(-weight)[: max(int(_AUTO_BUDGET / 10 / each), 1)]
            parts[at] = resampler.jackknife(way, influences[at], heaviest)
        rows = max(estimate.model.rows, fewest.count)
        slopes = estimate.model.size - estimate.model.basis.shape[1]
        factor = (rows - 1) / max(rows - 1 - slopes, 1) * fewest.count / fewest.df
        parts, wording = [factor * part for part in parts], f"{factor:.3f} times the {wording}"
        notes.append("refits are dear, so only the units that weigh most were left out in turn")
    elif few:
        notes.append("few units decide some coefficients, so the sandwich tends to be too small")
    if not np.isfinite(parts).all():
        note = "there are no errors: a refit did not converge; use covariance='robust'"
        return Errors(kind, estimate.bread + np.nan, np.inf, "none", (note,))
    matrix = parts[0] if len(ways) == 1 else _two_way(parts, estimate.bread)
    if resampler.lost:
        notes.append(
            f"{resampler.lost:,} of the refits had no finite estimate (an empty class, separation "
            "or a constant feature), so the units that they left out kept a tenth of their weight"
        )
    if np.any(decided):
        matrix = matrix + estimate.design_effect(matrix) * decided
        notes.append(f"one of the {fewest} alone decides a coefficient, whose error is pooled")
    if size > fewest.df:
        notes.append(f"{fewest} cannot support a joint test of over {fewest.df} parameters")
    wording += f" {' and '.join(map(str, ways))}"
    return Errors(kind, matrix, float(fewest.df), wording, tuple(notes))


def _two_way(parts: list[Array], bread: Array) -> Array:
    """Cameron, Gelbach and Miller's sum, with any negative variance raised to 0."""
    matrix, free = parts[0] + parts[1] - parts[2], np.ix_(*[bread.diagonal() > 0] * 2)
    values, vectors = linalg.eigh(matrix[free], bread[free])
    axes = bread[free] @ vectors
    matrix[free] = (axes * values.clip(0)) @ axes.T
    return matrix


def _are_few(grouping: Units, influence: Array) -> bool:
    if grouping.count < max(_FEW, _FEW_A_PARAMETER * influence.shape[1]):
        return True
    # Satterthwaite's count, which is the number of units if their influences are normal.
    square = influence * influence
    variance, peaks = grouping.copies @ square, grouping.copies @ (square * square)
    return bool((3 * variance**2 < _FEW_EFFECTIVE * peaks).any())
