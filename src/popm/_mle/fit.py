"""A maximum of a likelihood, with its errors and its neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.special import stdtr, stdtrit

from .._typing import Array
from . import order
from .comparisons.nesting import projection
from .covariance import Errors, Estimate, Request, estimate_errors
from .cuts import CutModel
from .firth import Firth
from .information import DenseInformation
from .likelihood import Likelihood
from .mixed.information import variance_doubts
from .mixed.likelihood import Mixed
from .separation import collapsed_scales, flat_directions
from .solver import Optimum

# The variance given to a flat direction, so that whatever depends on it shows no precision.
_UNBOUNDED = 1e12
# A quantity has no error once flat directions make up this many times the rest of its variance.
_SWAMPED = 1e4
# A rise of the loss below this is the solver's own error.
_NO_RISE = 1e-6


class Uncertainty(NamedTuple):
    """`flat` has a column for each direction with no finite maximum, which `errors` leaves out.

    `bread` is the inverse of the information, with no variance across a boundary.
    """

    errors: Errors
    bread: Array
    flat: Array


@dataclass(frozen=True, eq=False)
class Fit:
    model: CutModel
    likelihood: Likelihood
    optimum: Optimum
    request: Request

    @property
    def point(self) -> Array:
        return self.optimum.point

    @property
    def nuisance(self) -> Array:
        """The family's parameters, and then those of any random effects."""
        return self.point[self.model.size :]

    @property
    def family_nuisance(self) -> Array:
        return self.nuisance[: len(self.likelihood.family.nuisance_names)]

    @cached_property
    def log_likelihood(self) -> float:
        """Without any penalty."""
        return self.likelihood.penalty(self.model, self.point) - self.optimum.loss

    def inflation(self) -> Array | float:
        """Each row's variance, over that of independent votes."""
        return self.likelihood.family.inflation(self.family_nuisance, self.likelihood.totals)

    def reported(self, values: Array) -> Array:
        """A point, or each column of a matrix, in the parameters that the user sees."""
        return values

    @cached_property
    def hessian(self) -> Array:
        return self.likelihood.hessian(self.model, self.point)

    @cached_property
    def boundary(self) -> Array:
        """The derivatives of the classes' widths that are 0 at the maximum, a row each."""
        if self.likelihood.keeps_order(self.model):
            return order.boundary(self.model, self.point)
        return np.zeros((0, len(self.point)))

    @cached_property
    def uncertainty(self) -> Uncertainty:
        """Computed on first use, since a likelihood-ratio test needs none."""
        model, likelihood, hessian = self.model, self.likelihood, self.hessian
        mean_size = float((likelihood.votes / self.inflation()).sum()) / model.rows
        if likelihood.nuisance_names:  # with a group's own effect, more votes add little
            mean_size = min(mean_size, 1.0)
        closed = self.boundary.T @ self.boundary  # a direction that a boundary stops is not flat

        def rises(move: Array) -> bool:
            loss = likelihood.evaluate(model, self.point + move)[0]
            return not loss <= self.optimum.loss + _NO_RISE * mean_size

        curvature = hessian / mean_size + closed
        flat, duals = flat_directions(model, curvature, self.point, rises)
        filler = mean_size * (closed + duals @ duals.T)
        hessian = hessian + filler
        bread = self._inverse(hessian)
        if np.isnan(bread).any():
            return Uncertainty(Errors("model", bread, np.inf, "none"), bread, flat)
        estimate = Estimate(model, likelihood, self.point, hessian, filler, bread)
        errors = estimate_errors(self.request, estimate)
        if isinstance(likelihood, Mixed) and likelihood.has_few_groups(model):
            search, fixed = likelihood.search(model), hessian[: model.size, : model.size]
            doubts = variance_doubts(search.examine(self.point), search.places, fixed, bread)
            errors = errors._replace(doubts=doubts)
        by_family = likelihood.family.uses_expected_information and not self.nuisance.size
        if errors.kind == "model" and (by_family or isinstance(likelihood, Firth)):
            expected = likelihood.at_mean(model, self.point).hessian(model, self.point)
            wording = "model-based (expected information)"
            errors = errors._replace(matrix=self._inverse(expected + filler), wording=wording)
        return Uncertainty(errors, bread, flat)

    def _inverse(self, hessian: Array) -> Array:
        """Along the boundaries on which the maximum lies. NaN if there is none."""
        free = np.append(np.ones(self.model.size, dtype=bool), ~self.likelihood.pinned(self.point))
        if free.all() and not len(self.boundary):
            return DenseInformation(hessian).inverse()
        information, result = DenseInformation(hessian).among(free), np.zeros_like(hessian)
        if len(self.boundary):
            size = np.sqrt(abs(information.matrix.diagonal()))
            along = linalg.null_space(self.boundary[:, free] / size, 1e-9) / size[:, None]
            inverse = along @ DenseInformation(along.T @ information.matrix @ along).solve(along.T)
        else:
            inverse = information.inverse()
        result[np.ix_(free, free)] = inverse
        return result + np.nan if np.isnan(inverse).any() else result

    @property
    def errors(self) -> Errors:
        return self.uncertainty.errors

    def covariance(self, slopes: Array) -> Array:
        """Of quantities with these derivatives in the point, a row each: the delta method."""
        flat = slopes @ self.uncertainty.flat
        return slopes @ self.errors.matrix @ slopes.T + _UNBOUNDED * flat @ flat.T

    def standard_errors(self, slopes: Array) -> Array:
        """Like `covariance`. NaN for a quantity that runs off to infinity."""
        variance = np.einsum("...i,...i->...", slopes @ self.errors.matrix, slopes)
        flat = ((slopes @ self.uncertainty.flat) ** 2).sum(axis=-1)
        return np.where(_UNBOUNDED * flat > _SWAMPED * variance, np.nan, np.sqrt(abs(variance)))

    def degrees(self, slopes: Array | None = None) -> Any:
        """Of freedom, for all quantities or for each of those with these derivatives."""
        if slopes is None or self.errors.doubts is None:
            return self.errors.df
        return self.errors.groups(slopes[..., None, :])[1]

    def parameter_slopes(self) -> Array | None:
        """Of the model's reported parameters, where `degrees` needs them."""
        if self.errors.doubts is None:
            return None
        return self.reported(np.eye(len(self.point)))[: self.model.size]

    def quantile(self, level: float, slopes: Array | None = None) -> Any:
        return stdtrit(self.degrees(slopes), (1 + level) / 2)

    def p_value(self, statistic: Array, slopes: Array | None = None) -> Array:
        return 2 * stdtr(self.degrees(slopes), -abs(statistic))

    @cached_property
    def infinite(self) -> Array:
        """Which reported parameters have no finite estimate."""
        _, bread, flat = self.uncertainty
        infinite = np.zeros(len(self.reported(self.point)), dtype=bool)
        if self.model.scale.shape[1]:
            infinite[self.model.slices.scale] = collapsed_scales(self.model, self.point)
        if flat.size and not infinite.any():
            variance = np.nan_to_num(self.reported(self.reported(bread).T).diagonal())
            infinite = _UNBOUNDED * (self.reported(flat) ** 2).sum(axis=1) > _SWAMPED * variance
        return infinite

    def refit(self, model: CutModel) -> Self:
        """The fit of another model to the same rows, from its nearest point to this one."""
        near = projection(self.model, model)[0] @ self.point[: self.model.size]
        start, likelihood = np.append(near, self.nuisance), self.likelihood
        is_possible = np.isfinite(likelihood.evaluate(model, start)[0])
        optimum = likelihood.maximise(model, start) if is_possible else likelihood.fit(model)
        return replace(self, model=model, optimum=optimum)

    def reductions(self) -> dict[str, Self]:
        """The fits with one nuisance parameter or random effect fewer, by its name."""
        found, fixed = {}, self.point[: self.model.size]
        for name, (likelihood, nuisance) in self.likelihood.reductions(self.nuisance).items():
            optimum = likelihood.maximise(self.model, np.append(fixed, nuisance))
            found[name] = replace(self, likelihood=likelihood, optimum=optimum)
        return found
