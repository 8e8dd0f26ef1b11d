"""From a checked sample and a set of terms to an estimate with its errors."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import stdtr, stdtrit

from ..._data.messages import listing
from ..._mle.cuts import CutModel
from ..._mle.likelihood import Likelihood, Optimum
from ..._mle.multinomial import Multinomial
from ..._typing import Array
from ..language.design import Design, Formulas, learn_design
from ..sample.response import Response
from ..sample.sampling import Sampling
from .convergence import UNBOUNDED, Convergence, collapsed_scales, crossed_rows, flat_directions
from .covariance import Errors, Estimate, Request, estimate_errors
from .nesting import projection

# A quantity has no error once flat directions make up this many times the rest of its variance.
_SWAMPED = 1e4


@dataclass(frozen=True, eq=False)
class Sample:
    """What all models of one data set share. `index` labels the rows of `frame`."""

    frame: pd.DataFrame
    index: pd.Index
    response: Response
    sampling: Sampling
    request: Request
    prefers_model: bool

    @property
    def sizes(self) -> Array:
        """How much each row counts: its weight times its votes."""
        weights = self.sampling.weights
        return self.response.totals if weights is None else self.response.totals * weights


class Uncertainty(NamedTuple):
    """`flat` has a column for each direction with no finite maximum, which `errors` leaves out."""

    errors: Errors
    bread: Array
    flat: Array


@dataclass(frozen=True, eq=False)
class Fitted:
    sample: Sample
    design: Design
    model: CutModel
    likelihood: Likelihood
    optimum: Optimum

    @property
    def point(self) -> Array:
        return self.optimum.point

    @property
    def own(self) -> Array:
        return self.point[self.model.size :]

    @cached_property
    def uncertainty(self) -> Uncertainty:
        """Computed on first use, since a likelihood-ratio test needs none."""
        model, likelihood, sample = self.model, self.likelihood, self.sample
        information = likelihood.information(model, self.point)
        mean_size = float(np.mean(sample.sizes / likelihood.inflation(self.own)))
        if likelihood.own_names:  # with a group's own effect, more votes add little
            mean_size = min(mean_size, 1.0)
        squares = self.design.mean_squares
        flat, duals = flat_directions(model, squares, information / mean_size, self.point)
        filler = mean_size * duals @ duals.T
        information = information + filler
        bread = _inverse(information, ~np.pad(likelihood.pinned(self.point), (model.size, 0)))
        if np.isnan(bread).any():
            return Uncertainty(Errors("model", bread, np.inf, "none"), bread, flat)
        estimate = Estimate(model, likelihood, self.point, information, filler, bread)
        votes = sample.response.kind != "shares"
        errors = estimate_errors(
            sample.request, estimate, sample.sampling, sample.prefers_model, votes
        )
        return Uncertainty(errors, bread, flat)

    @property
    def errors(self) -> Errors:
        return self.uncertainty.errors

    def covariance(self, slopes: Array) -> Array:
        """Of quantities with these derivatives in the point, a row each."""
        flat = slopes @ self.uncertainty.flat
        return slopes @ self.errors.matrix @ slopes.T + UNBOUNDED * flat @ flat.T

    def standard_errors(self, slopes: Array) -> Array:
        """Like `covariance`. NaN for a quantity that runs off to infinity."""
        variance = np.einsum("...i,...i->...", slopes @ self.errors.matrix, slopes)
        flat = ((slopes @ self.uncertainty.flat) ** 2).sum(axis=-1)
        return np.where(UNBOUNDED * flat > _SWAMPED * variance, np.nan, np.sqrt(abs(variance)))

    def quantile(self, level: float) -> float:
        return float(stdtrit(self.errors.df, (1 + level) / 2))

    def p_value(self, statistic: Array) -> Array:
        return 2 * stdtr(self.errors.df, -abs(statistic))

    @cached_property
    def infinite(self) -> Array:
        """Which reported parameters have no finite estimate."""
        design, (_, bread, flat) = self.design, self.uncertainty
        infinite = np.zeros(len(self.point), dtype=bool)
        infinite[self.model.slices.scale] = collapsed_scales(self.model, self.point)
        if flat.size and not infinite.any():
            variance = np.nan_to_num(design.reported(design.reported(bread).T).diagonal())
            infinite = UNBOUNDED * (design.reported(flat) ** 2).sum(axis=1) > _SWAMPED * variance
        return infinite

    def convergence(self) -> Convergence:
        infinite, problems = self.infinite[: self.model.size], []
        terms = list(dict.fromkeys(np.array(self.design.labels)[infinite].tolist()))
        terms = [term for term in terms if term != "thresholds"] or terms
        if terms:
            names = np.array(self.design.names, dtype=object)[infinite]
            problems.append(
                f"there is separation in {listing(terms)}: the data set no bound on "
                f"{listing(names, 6)}, which therefore have no errors. Merge levels or classes, or "
                "drop the term; drop1 and profile intervals still work"
            )
        remedy = "put numbers in the scale inside center(), or " * bool(self.model.scale.shape[1])
        if not terms and not self.optimum.converged:
            problems.append(
                f"the fit stopped {self.optimum.error:.1g} standard errors short of a maximum; "
                f"{remedy}simplify the model"
            )
        elif np.isnan(self.uncertainty.bread).any():
            problems.append(
                "there are no errors, since the information matrix is not positive definite; "
                f"{remedy}simplify the model"
            )
        converged = not problems
        crossed = 0
        if self.model.nominal.size:
            crossed = int(crossed_rows(self.model.predictors(self.point).thresholds).sum())
        if crossed:
            problems.append(
                f"nominal effects make the thresholds cross in {crossed:,} rows, where a class is "
                "given a share of 0; merge rare classes, or try scale= instead"
            )
        iterations, error = self.optimum.iterations, self.optimum.error
        return Convergence(converged, iterations, error, tuple(terms), crossed, tuple(problems))

    def variant(self, formulas: Formulas) -> "Fitted":
        """The fit of other terms to the same rows, from the nearest point to this one."""
        old = self.design
        design, model = learn_design(
            formulas, self.sample.frame, old.basis, old.basis_names, old.offset
        )
        near = projection(self.model, model)[0] @ self.point[: self.model.size]
        start = np.append(near, self.own)
        if not np.isfinite(self.likelihood.evaluate(model, start)[0]):
            return fit_model(self.sample, design, model, self.likelihood)
        optimum = self.likelihood.maximise(model, start)
        return Fitted(self.sample, design, model, self.likelihood, optimum)


def fit_model(
    sample: Sample, design: Design, model: CutModel, likelihood: Likelihood, verbose: bool = False
) -> Fitted:
    plain = Multinomial(likelihood.link, likelihood.target, likelihood.weights)
    extended = type(likelihood) is not Multinomial
    optimum = plain.maximise(model, plain.marginal(model), verbose=verbose and not extended)
    if extended:
        optimum = likelihood.maximise(model, likelihood.start(model, optimum.point), None, verbose)
    return Fitted(sample, design, model, likelihood, optimum)


def _inverse(information: Array, free: Array) -> Array:
    """The inverse among the `free` parameters, and 0 elsewhere. NaN if there is none."""
    block = np.ix_(free, free)
    size = np.sqrt(abs(information.diagonal()[free]))
    result = np.zeros_like(information)
    with np.errstate(all="ignore"):
        factor, failed = linalg.lapack.dpotrf(information[block] / size / size[:, None])
    if failed or not np.isfinite(factor).all():
        return result + np.nan
    upper = linalg.lapack.dpotri(factor, overwrite_c=True)[0]
    result[block] = (upper + np.triu(upper, 1).T) / size / size[:, None]
    return result
