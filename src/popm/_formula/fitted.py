"""A fit whose rows and parameters have names."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from .._data.messages import listing
from .._mle.continuous.errors import ThresholdErrors
from .._mle.continuous.likelihood import Continuous
from .._mle.cuts import CutModel
from .._mle.fit import Fit
from .._typing import Array
from .language.design import FormulaDesign, Formulas, learn_design
from .sample.sampling import Sample


@dataclass(frozen=True, eq=False)
class Convergence:
    """How a fit ended. It prints as a few sentences.

    `error` is the distance left to the maximum, in standard errors. `separated` names the terms
    with no finite estimate. `crossed` counts the rows whose thresholds are out of order, which
    only a stored fit of an earlier version can have.
    """

    converged: bool
    iterations: int
    error: float
    separated: tuple[str, ...]
    crossed: int
    problems: tuple[str, ...]

    def __repr__(self) -> str:
        state = "Converged" if self.converged else "Did not converge"
        lines = [f"{state}: {self.iterations} iterations, {self.error:.0e} standard errors to go."]
        return "\n".join(lines + [f"Note: {problem}." for problem in self.problems])


@dataclass(frozen=True, eq=False)
class Fitted(Fit):
    sample: Sample
    design: FormulaDesign

    def reported(self, values: Array) -> Array:
        return self.design.reported(values)

    @property
    def parameter_count(self) -> int:
        return len(self.point) + self.likelihood.profiled

    @property
    def aic(self) -> float:
        return 2 * (self.parameter_count - self.log_likelihood)

    @property
    def bic(self) -> float:
        penalty = self.parameter_count * np.log(self.likelihood.observations())
        return float(penalty - 2 * self.log_likelihood)

    @cached_property
    def profiled(self) -> Array:
        """The thresholds of a continuous response, as measured from the middle one."""
        assert isinstance(self.likelihood, Continuous)
        return self.likelihood.settled(self.model, self.point).thresholds

    @cached_property
    def threshold_errors(self) -> ThresholdErrors:
        return ThresholdErrors(self)

    def covariance(self, slopes: Array) -> Array:
        """Derivatives by the `profiled` thresholds may follow those by the point."""
        matrix = super().covariance(slopes[:, : len(self.point)])
        if slopes.shape[1] == len(self.point):
            return matrix
        return matrix + self.threshold_errors.added(slopes)

    def standard_errors(self, slopes: Array) -> Array:
        errors = super().standard_errors(slopes[..., : len(self.point)])
        if slopes.shape[-1] == len(self.point):
            return errors
        return np.sqrt(abs(errors**2 + self.threshold_errors.added(slopes).diagonal()))

    def variant(self, formulas: Formulas) -> Self:
        """The fit of other terms to the same rows."""
        old = self.design
        design, model = learn_design(
            formulas, self.sample.columns, old.basis, old.basis_names, old.offset
        )
        if _far_scales(design, model) and not old.scale.names and old.offset is None:
            # The maximum is then the same for a centred scale, where the search can reach it.
            model = replace(model, scale=model.scale - model.scale.mean(axis=0))
        return replace(self.refit(model), design=design)

    def exposing(self, at: int) -> tuple[Fit, int]:
        """The same fit, with a coordinate that is the reported parameter `at`, and its place."""
        model, point, place = self.design.exposed(self.model, self.point, at)
        if model is self.model:
            return self, at
        return Fit(model, self.likelihood, self.optimum._replace(point=point), self.request), place

    def _remedy(self) -> str:
        """For separation. Firth's penalty is offered to the models that take it."""
        if self.nuisance.size or self.likelihood.profiled or self.design.scale.names:
            return "Merge"
        structure = (
            " with structure='sequential'" if self.likelihood.keeps_order(self.model) else ""
        )
        return f"Pass penalty='firth'{structure} for finite ones, merge"

    def convergence(self) -> Convergence:
        infinite, problems = self.infinite[: self.model.size], []
        terms = list(dict.fromkeys(np.array(self.design.labels)[infinite].tolist()))
        terms = [term for term in terms if term != "thresholds"] or terms
        if terms:
            names = np.array(self.design.names, dtype=object)[infinite]
            problems.append(
                f"there is separation in {listing(terms)}: the data set no bound on "
                f"{listing(names, 6)}, whose estimates are infinite. {self._remedy()} levels or "
                "classes, or drop the term; drop1 and profile intervals still work"
            )
        has_errors = not np.isnan(self.uncertainty.bread).any()
        far = _far_scales(self.design, self.model)
        if far and (terms or not has_errors or not self.optimum.is_near):
            raise ValueError(
                f"the scale columns {listing(far)} lie so far from 0 that the "
                "search cannot reach the maximum; put their numbers inside center()"
            )
        if not terms and not (self.optimum.is_near and has_errors):
            raise ValueError(
                "the search found no single maximum of the likelihood; simplify the model, or "
                "merge rare levels or classes"
            )
        if not has_errors:
            problems.append("the other estimates have no errors either; simplify the model")
        iterations, error = self.optimum.iterations, self.optimum.error
        return Convergence(not problems, iterations, error, tuple(terms), 0, tuple(problems))


def _far_scales(design: FormulaDesign, model: CutModel) -> list[str]:
    """The scale columns whose mean makes up nearly all of their size, as a year's does."""
    means = model.scale.sum(axis=0) / model.rows
    return [*compress(design.scale.names, means**2 > 0.95 * design.scale.mean_squares)]
