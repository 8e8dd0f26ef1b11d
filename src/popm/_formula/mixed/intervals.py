"""Standard deviations and correlations of random effects, with their intervals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..._mle.cuts import CutModel
from ..._mle.likelihood import Likelihood
from ..._mle.mixed.likelihood import Mixed
from ..._mle.mixed.terms import packed
from ..._mle.profile import profile_bounds
from ..._typing import Array

# A correlation of 1 cannot be reached by a step of 0 errors, so a profile starts with this one.
_FIRST_STEP = 0.1


class Component(NamedTuple):
    """The deviation of one of a term's effects, or the correlation of two."""

    term: int
    effects: tuple[int, ...]

    @property
    def deviations(self) -> list["Component"]:
        return [Component(self.term, (at,)) for at in self.effects]

    def name(self, likelihood: Mixed) -> str:
        term = likelihood.terms[self.term]
        effects = ", ".join(term.effects[at] for at in self.effects)
        return f"{'cor' if self.effects[1:] else 'sd'}({effects} | {term.group})"

    def value(self, likelihood: Mixed, own: Array) -> float:
        """NaN for the correlation with an effect that does not vary."""
        raw = likelihood.terms[self.term].to_raw @ likelihood.factors(own)[self.term]
        rows = raw[list(self.effects)]
        sizes = np.linalg.norm(rows, axis=1)
        if len(rows) == 1:
            return float(sizes[0])
        if not sizes.all():
            return np.nan
        first, second = rows / sizes[:, None]  # this way, a factor of rank 1 gives exactly 1 or -1
        return float(np.clip(first @ second, -1, 1))

    def error(self, likelihood: Mixed, own: Array, covariance: Array) -> float:
        """By the delta method. NaN on a boundary."""
        value = self.value(likelihood, own)
        if not (1 - abs(value) if self.effects[1:] else value) > 0:
            return np.nan
        steps = 1e-6 * np.eye(len(own))
        slope = [self.value(likelihood, own + h) - self.value(likelihood, own - h) for h in steps]
        variance = slope @ np.nan_to_num(covariance) @ slope / 4e-12
        return float(np.sqrt(variance)) if variance > 0 else np.nan


def components(likelihood: Mixed) -> list[Component]:
    return [
        Component(at, effects)
        for at, term in enumerate(likelihood.terms)
        for count in (1, 2)
        for effects in combinations(range(term.width), count)
    ]


def wald_bounds(part: Component, value: float, error: float, level: float) -> Array:
    """On the scale of the logarithm, or of Fisher's z, so that they stay in range."""
    reach = ndtri((1 + level) / 2) * error * np.array([-1.0, 1.0])
    with np.errstate(all="ignore"):
        if part.effects[1:]:
            return np.tanh(np.arctanh(value) + reach / (1 - value**2))
        return value * np.exp(reach / value)


def profile(
    part: Component, likelihood: Mixed, model: CutModel, point: Array, error: float, level: float
) -> tuple[float, float]:
    """The term is turned so that `part` depends on the first entries of its factor alone."""
    own, term = point[model.size :], likelihood.terms[part.term]
    value, turned = part.value(likelihood, own), term.leading(list(part.effects))
    factors = likelihood.factors(own)
    factors[part.term] = turned.factor_like(term.to_raw @ factors[part.term])
    terms = [turned if other is term else other for other in likelihood.terms]
    likelihood = replace(likelihood, terms=tuple(terms))
    point = likelihood.with_factors(point, factors)
    first = int(likelihood.factors(model.size + np.arange(len(own)))[part.term][0, 0])
    corner = turned.to_raw[list(part.effects), : len(part.effects)]
    top = likelihood.evaluate(model, point)[0]

    def at_deviation(deviation: float) -> float:
        start, held = point.copy(), np.arange(len(point)) == first
        start[first] = deviation / corner[0, 0]
        return likelihood.maximise(model, start, held).loss

    def at_correlation(correlation: float) -> float:
        tied = _Correlated(likelihood.family, likelihood.target, likelihood.weights, likelihood,
                           first, corner, correlation)  # fmt: skip
        return tied.maximise(model, tied.start(model, point)).loss

    def deviance(loss: Callable[[float], float]) -> Callable[[float], float]:
        return lambda held: 2 * (loss(held) - top)

    if not part.effects[1:]:
        step = error if error < corner[0, 0] else _FIRST_STEP * corner[0, 0]
        return profile_bounds(deviance(at_deviation), value, step, level, (0.0, np.inf))
    step = error if error < 1 else _FIRST_STEP
    return profile_bounds(deviance(at_correlation), value, step, level, (-1.0, 1.0))


@dataclass(frozen=True, eq=False)
class _Correlated(Likelihood):
    """`whole`, with two effects held at a correlation.

    Three entries of a factor, from `first`, give way to the roots of the two deviations, which so
    cannot change sign. `corner` turns those entries into the user's units.
    """

    whole: Mixed
    first: int
    corner: Array
    correlation: float

    def _directions(self) -> Array:
        """The three entries for each deviation alone, in units like the entries' own."""
        rest = np.sqrt(1 - self.correlation**2)
        sizes = np.linalg.norm(self.corner, axis=1)
        raw = np.array([[[1, 0], [0, 0]], [[0, 0], [self.correlation, rest]]]) * sizes[:, None]
        return np.array([packed([np.linalg.solve(self.corner, each)]) for each in raw]).T

    def _expand(self, point: Array) -> tuple[Array, Array]:
        """The whole point, and its derivatives."""
        first, directions = self.first, self._directions()
        roots = point[first : first + 2]
        slopes = np.delete(np.eye(len(point) + 1), first + 2, axis=1)
        slopes[first : first + 3, first : first + 2] = 2 * directions * roots
        return np.concatenate([point[:first], directions @ roots**2, point[first + 2 :]]), slopes

    def start(self, model: CutModel, fixed: Array) -> Array:
        first, (a, b, c) = self.first, fixed[self.first : self.first + 3]
        sizes = np.linalg.norm(self.corner @ [[a, 0], [b, c]], axis=1)
        roots = np.sqrt(sizes / np.linalg.norm(self.corner, axis=1))
        return np.concatenate([fixed[:first], roots, fixed[first + 3 :]])

    def evaluate(self, model: CutModel, point: Array) -> tuple[float, Array]:
        whole, slopes = self._expand(point)
        loss, gradient = self.whole.evaluate(model, whole)
        return loss, gradient @ slopes

    def hessian(self, model: CutModel, point: Array) -> Array:
        whole, slopes = self._expand(point)
        own = np.arange(self.first, self.first + 2)
        gradient = self.whole.evaluate(model, whole)[1][self.first : self.first + 3]
        matrix = slopes.T @ self.whole.curvature(model, whole) @ slopes
        matrix[own, own] += 2 * gradient @ self._directions()
        return matrix
