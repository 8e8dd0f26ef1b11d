"""A family's likelihood of the rows, and its maximum. Every value is a loss: minus its log."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from .._families.family import Family, Limit, RowDerivatives, class_mass, totals_of, weighted_sum
from .._typing import Array
from .cuts import CutModel, Matrix, Predictors, nearest_parameters
from .information import DenseInformation
from .linear import LinearPass
from .solver import TOLERANCE, Optimum, climb

# A maximum inside the boundaries must gain this much, which is more than the solver's own error.
_LEAST_GAIN = 1e-7
# With more parameters, a Newton step costs more than the solver's steps that it saves.
_MOST_FOR_NEWTON = 64
# After a Newton step that gains less than this, L-BFGS-B has little more to do than to confirm it.
_NEAR = 1e-9


@dataclass(frozen=True, eq=False)
class Likelihood:
    """`target` is int32 ranks, (n,), or counts or shares, (n, K). `weights` multiply rows' losses.

    A point lists the model's parameters, and then the nuisance parameters.
    """

    family: Family
    target: Array
    weights: Array | None
    # The last model's native pass.
    _last: list[LinearPass] = field(default_factory=list, init=False, repr=False)

    @property
    def link(self) -> str:
        return self.family.link

    @property
    def nuisance_names(self) -> tuple[str, ...]:
        return self.family.nuisance_names

    @property
    def profiled(self) -> int:
        """How many parameters are not in the point, since each evaluation maximises over them."""
        return 0

    @property
    def bounded(self) -> int:
        """How many parameters vanish only on a boundary, as a variance does."""
        return len(self.family.nuisance_names)

    @cached_property
    def totals(self) -> Array:
        """Each row's number of votes, before its weight."""
        return totals_of(self.target)

    @cached_property
    def votes(self) -> Array:
        return self.totals if self.weights is None else self.totals * self.weights

    @cached_property
    def constant(self) -> float:
        """The part of the loss that depends on the target alone."""
        return -self.family.constant(self.target, self.weights)

    def linear(self, model: CutModel) -> LinearPass | None:
        """Dense columns take one native pass. Others meet the rows' derivatives in numpy."""
        if not (model.is_dense and self.family.has_linear_pass(model.scale.shape[1] > 0)):
            return None
        for linear in self._last:
            if linear.model is model:
                return linear
        linear = LinearPass(model, self.family, self.target, self.weights)
        self._last[:] = [linear]
        return linear

    def _rows(
        self, model: CutModel, point: Array, weights: Array | None, order: int
    ) -> tuple[Predictors, RowDerivatives]:
        at = model.predictors(point)
        return at, self.family.rows(at.cuts(), point[model.size :], self.target, weights, order)

    def evaluate(self, model: CutModel, point: Array) -> tuple[float, Array]:
        """The loss, which may be infinite, and its gradient."""
        if linear := self.linear(model):
            loss, gradient = linear.evaluate(point)
            return self.constant + loss, gradient
        at, rows = self._rows(model, point, self.weights, 1)
        gradient = model.pull_back(at.chain(rows.gradient))
        if self.nuisance_names:
            gradient = np.append(gradient, rows.by_nuisance.sum(axis=0))
        return self.constant - float(rows.value.sum()), -gradient

    def hessian(self, model: CutModel, point: Array) -> Array:
        """Of the loss, as a dense matrix."""
        if linear := self.linear(model):
            return linear.hessian(point)
        at, rows = self._rows(model, point, self.weights, 2)
        matrix = model.hessian(at, rows.gradient, rows.bands)
        if self.nuisance_names:
            mixed = np.array([model.pull_back(at.chain(by)) for by in rows.by_nuisance_and_cut])
            matrix = np.block([[matrix, mixed.T], [mixed, rows.by_nuisance_twice]])
        return -matrix

    def information(self, model: CutModel, point: Array) -> DenseInformation:
        return DenseInformation(self.hessian(model, point))

    def scores(self, model: CutModel, point: Array, sums: Matrix = None) -> Array:
        """Each row's gradient for a weight of 1, or the sparse `sums` times those."""
        at, rows = self._rows(model, point, None, 1)
        scores = model.scores(at, rows.gradient, sums)
        if self.nuisance_names:
            by_nuisance = rows.by_nuisance if sums is None else sums @ rows.by_nuisance
            scores = np.hstack([scores, by_nuisance])
        return np.negative(scores, out=scores)

    def newton(self, model: CutModel) -> LinearPass | None:
        """The native pass, if its Newton steps lead to this likelihood's maximum."""
        return self.linear(model) if model.has_free_thresholds else None

    def at_mean(self, model: CutModel, point: Array) -> "Likelihood":
        """With the target at its mean, where the observed information is the expected one."""
        shares = self.family.shares(model.predictors(point).cuts())
        return Likelihood(self.family, shares, self.votes)

    def plain(self) -> "Likelihood":
        """The likelihood without nuisance parameters whose fit starts this one's."""
        if not self.nuisance_names:
            return self
        return Likelihood(self.family.plain(), self.target, self.weights)

    def marginal(self, model: CutModel) -> Array:
        """The model's parameters with no effects, and thresholds that fit the classes' totals."""
        mass = class_mass(self.target, self.weights, len(model.basis) + 1)
        # Structured thresholds allow an empty class, which still needs room between its cuts.
        thresholds = self.family.marginal_cuts(np.where(mass > 0, mass, mass.sum() / 100))
        if model.offset is not None:
            thresholds = thresholds + model.offset.mean()
        point, basis = np.zeros(model.size), model.basis
        point[: basis.shape[1]] = nearest_parameters(basis, thresholds)
        return point

    def start(self, model: CutModel, fixed: Array) -> Array:
        """A whole point, from the maximum of the `plain` likelihood."""
        cuts = model.predictors(fixed).cuts()
        return np.append(fixed, self.family.start(cuts, self.target, self.weights))

    def pinned(self, point: Array) -> Array:
        """Which nuisance parameters lie on a boundary, and so have no Wald error."""
        return self.family.pinned(point[len(point) - len(self.nuisance_names) :])

    def observations(self) -> float:
        """How many are independent, for the BIC."""
        return weighted_sum(self.family.observations(self.totals), self.weights)

    def take(self, rows: Array, weights: Array | None) -> Self:
        """The likelihood of some rows, with new weights. Only for a sum over rows."""
        return replace(self, target=self.target[rows], weights=weights)

    def fit(self, model: CutModel, verbose: bool = False) -> Optimum:
        """The maximum, from no guess at it."""
        plain = self.plain()
        if plain is not self:
            return self.maximise(model, self.start(model, plain.fit(model).point), None, verbose)
        start, steps, linear = self.marginal(model), 0, self.newton(model)
        if linear and model.size <= _MOST_FOR_NEWTON and not verbose:
            start, steps = linear.approach(start, _NEAR)
        return self.maximise(model, start, None, verbose).after(steps)

    def maximise(
        self, model: CutModel, point: Array, held: Array | None = None, verbose: bool = False
    ) -> Optimum:
        """Climb from `point`, leaving alone the coordinates that `held` marks.

        There may be one maximum inside the family's limits and another on each, so all are tried.
        """
        held, size = np.zeros(len(point), dtype=bool) if held is None else held, model.size
        limits = [limit for limit in self.family.limits() if not held[size + limit.place]]
        found = [self._at_limit(limit, model, point, held) for limit in limits]
        # A boundary has no slope to leave it by.
        own = slice(size, size + len(self.family.nuisance_names))
        if (self.family.pinned(point[own]) & ~held[own]).any():
            fixed = self.plain().maximise(model, point[:size], held[:size]).point
            point, held = np.where(held, point, self.start(model, fixed)), held.copy()
            held[own] |= self.family.pinned(point[own])
        inside = self.climb(model, point, held, verbose)
        best = min(found, key=lambda optimum: optimum.loss, default=inside)
        return inside if inside.loss <= best.loss - _LEAST_GAIN else best

    def climb(self, model: CutModel, point: Array, held: Array, verbose: bool) -> Optimum:
        """To the nearest maximum inside the family's limits."""
        # Standard errors mean little where the weights do not add up to one observation.
        total = 1.0 if self.weights is None else min(1.0, float(self.weights.sum()))
        return climb(
            partial(self.evaluate, model),
            partial(self.information, model),
            point,
            held,
            ordered=model if self.keeps_order(model) else None,
            tolerance=TOLERANCE * total**0.5,
            verbose=verbose,
        )

    def keeps_order(self, model: CutModel) -> bool:
        """Whether the maximum is sought under the constraint that thresholds do not cross."""
        return self.family.needs_order and model.nominal.shape[1] > 0 and len(model.basis) > 1

    def with_family(self, family: Family) -> "Likelihood":
        return replace(self, family=family)

    def _at_limit(self, limit: Limit, model: CutModel, point: Array, held: Array) -> Optimum:
        place, simpler = model.size + limit.place, self.with_family(limit.family)
        found = simpler.maximise(model, np.delete(point, place), np.delete(held, place))
        return found._replace(point=np.insert(found.point, place, limit.value))

    def reductions(self, nuisance: Array) -> dict[str, tuple["Likelihood", Array]]:
        """Simpler likelihoods to test this one against, by name, each with its nuisance."""
        return {
            limit.name: (self.with_family(limit.family), np.delete(nuisance, limit.place))
            for limit in self.family.limits()
            if not self.family.pinned(nuisance)[limit.place]
        }

    def penalty(self, model: CutModel, point: Array) -> float:
        """The part of the loss that is no log likelihood."""
        return 0.0

    def nest(self, smaller: "Likelihood") -> float:
        """What to add to the loss of a special case of this likelihood, to compare the two."""
        families, other = [self.family], smaller.family
        for family in families:
            kind = family.name, family.structure, family.nuisance_names
            if kind == (other.name, other.structure, other.nuisance_names):
                observed = smaller.target, smaller.weights
                return other.constant(*observed) - family.constant(*observed)
            families += [limit.family for limit in family.limits()]
        aspect = "structure" if other.structure != self.family.structure else "name"
        remedy = "compare their aic" if aspect == "structure" else "fit both with the same family"
        raise ValueError(
            f"a {getattr(other, aspect)} fit is not a special case of this "
            f"{getattr(self.family, aspect)} fit, so no test compares them; {remedy}"
        )
