"""The likelihood with random effects integrated out, by Laplace's method or by quadrature."""

import threading
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..._typing import Array
from ..cuts import CutModel
from ..likelihood import Likelihood
from ..solver import Optimum
from .integral import Approximation, Integral
from .search import PeakSearch
from .terms import RandomTerm, packed

# With this many levels for each fixed parameter, intervals would widen by under 1%.
_MANY_LEVELS = 100
_MOST_TURNS, _STEPS_A_TURN = 20, 15
# A deviation of 0 has no slope by which to leave it.
_LEAST_DEVIATION = 1e-3


@dataclass(frozen=True, eq=False)
class Mixed(Likelihood):
    """After the family's nuisance parameters come the lower triangles of the terms' factors.

    They are unbounded: a variance of 0 and a correlation of 1 are zeros on a factor's diagonal, and
    the sign of a column changes nothing.

    For `quadrature` and `probes`, see `Approximation`. An effect's precision given the data is at
    least the prior's 1, unless rows can have negative curvature, as under the cauchit. Below `knee`
    it is levelled off, or Laplace's value would have a pole where a mode vanishes.
    """

    terms: tuple[RandomTerm, ...]
    quadrature: int
    probes: int = field(default=0, kw_only=True)
    knee: float = field(default=0.1, kw_only=True)
    # Each thread's own search.
    _kept: threading.local = field(default_factory=threading.local, init=False, repr=False)

    @property
    def nuisance_names(self) -> tuple[str, ...]:
        return self.family.nuisance_names + tuple(
            f"sd{term.name}" if term.labels == ("1",) else f"factor{term.name}[{i}, {j}]"
            for term in self.terms
            for i, j in zip(*np.tril_indices(term.width), strict=True)
        )

    @property
    def bounded(self) -> int:
        return super().bounded + sum(term.width for term in self.terms)

    def factors(self, values: Array) -> list[Array]:
        """From a point, or from its nuisance parameters."""
        factors = []
        for term in reversed(self.terms):
            factor, places = np.zeros((term.width,) * 2, values.dtype), np.tril_indices(term.width)
            values, factor[places] = np.split(values, [-len(places[0])])
            factors.append(factor)
        return factors[::-1]

    def with_factors(self, values: Array, factors: list[Array]) -> Array:
        """A point or its nuisance parameters, with other factors in place of this one's."""
        count = len(self.nuisance_names) - len(self.family.nuisance_names)
        return np.append(values[:-count], packed(factors) if factors else [])

    def search(self, model: CutModel) -> PeakSearch:
        last: PeakSearch | None = getattr(self._kept, "search", None)
        if last is None:
            integral = Integral(self, model, self.terms, self.knee)
        elif (integral := last.integral).given is model:
            return last
        else:
            integral.use(model)
        places = self.factors(np.arange(model.size + len(self.nuisance_names)))
        rule = Approximation(self.quadrature, self.probes if integral.is_crossed else 0)
        self._kept.search = PeakSearch(integral, rule, places, self.keeps_order(model))
        return self._kept.search

    def using(self, model: CutModel, rule: Approximation) -> Self:
        """The same likelihood by another approximation. It takes over this one's search."""
        other = replace(self, quadrature=rule.nodes, probes=rule.probes)
        other._kept.search = replace(self.search(model), rule=rule, examined=None)
        self.release()
        return other

    def release(self) -> None:
        """Free the factor, which may be large. It is made again if it is needed."""
        self._kept.search = None

    def evaluate(self, model: CutModel, point: Array) -> tuple[float, Array]:
        search = self.search(model)
        return search.integral.evaluate(point, search.rule)

    def hessian(self, model: CutModel, point: Array) -> Array:
        return self.search(model).examine(point).information

    def start(self, model: CutModel, fixed: Array) -> Array:
        plain = super().start(model, fixed) if self.family.nuisance_names else fixed
        return self.search(model).first_guess(self.link, plain)

    def climb(self, model: CutModel, point: Array, held: Array, verbose: bool) -> Optimum:
        """A wide term is mostly singular at the maximum, which is slow to reach on other axes than
        its principal ones. So it is turned to them every few steps."""
        if packed(self.factors(held)).any() or not any(term.is_wide for term in self.terms):
            return self.search(model).maximise(point, held, verbose)
        turned, iterations = self, 0
        for _ in range(_MOST_TURNS):
            turned, point = turned.on_principal_axes(point)
            found = turned.search(model).advance(point, held, _STEPS_A_TURN, verbose)
            point, iterations = found.point, iterations + found.iterations
            if found.converged:
                break
        each = zip(self.terms, turned.terms, turned.factors(point), strict=True)
        factors = [term.factor_like(other.to_raw @ factor) for term, other, factor in each]
        return found._replace(point=self.with_factors(point, factors), iterations=iterations)

    def on_principal_axes(self, point: Array) -> tuple[Self, Array]:
        """With diagonal factors, whose smallest entries come last, and are kept off 0."""
        axes, deviations, _ = zip(*map(np.linalg.svd, self.factors(point)), strict=True)
        terms = tuple(map(RandomTerm.turned, self.terms, axes))
        factors = [np.diag(each.clip(_LEAST_DEVIATION)) for each in deviations]
        self.release()
        return replace(self, terms=terms), self.with_factors(point, factors)

    def has_few_groups(self, model: CutModel) -> bool:
        return min(term.levels for term in self.terms) <= _MANY_LEVELS * model.size

    def pinned(self, point: Array) -> Array:
        nuisance = point[len(point) - len(self.nuisance_names) :]
        zeros = [(factor == 0) & (factor.diagonal() == 0) for factor in self.factors(nuisance)]
        of_family = self.family.pinned(nuisance[: len(self.family.nuisance_names)])
        return np.append(of_family, packed(zeros))

    def reductions(self, nuisance: Array) -> dict[str, tuple[Likelihood, Array]]:
        """Each term without one of its slopes, or without itself if it has nothing else."""
        factors, found = self.factors(nuisance), super().reductions(nuisance)
        for at, term in enumerate(self.terms):
            for label in _removable(term.labels):
                terms, starts = list(self.terms), list(factors)
                kept = np.flatnonzero(np.array(term.labels) != label)
                if len(kept):
                    terms[at] = term.keeping(kept)
                    starts[at] = terms[at].factor_like((term.to_raw @ factors[at])[kept])
                else:
                    del terms[at], starts[at]
                without = Likelihood(self.family, self.target, self.weights)
                smaller = replace(self, terms=tuple(terms)) if terms else without
                name = f"{label} in {term.name}" if len(kept) else term.name
                found[name] = smaller, self.with_factors(nuisance, starts)
        return found


def _removable(labels: tuple[str, ...]) -> list[str]:
    """Those that lie in no other. The intercept lies in all."""
    parts = {label: set(label.split(":")) - {"1"} for label in labels}
    return [label for label in parts if not any(parts[label] < other for other in parts.values())]
