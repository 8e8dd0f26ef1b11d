"""The likelihood with random effects integrated out, by Laplace's method or by quadrature."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import chdtrc

from ..._data.messages import warn
from ..._typing import Array
from ..cuts import CutModel
from ..information import DenseInformation
from ..likelihood import Likelihood
from ..solver import Optimum
from .integral import Integral, votes_of
from .search import Search
from .start import first_guess
from .terms import RandomTerm


class _Workspace(threading.local):
    """Each thread's own search. A pickle or a copy starts without one."""

    integral: Integral | None = None
    model: CutModel | None = None
    search: Search | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


@dataclass(frozen=True, eq=False)
class Mixed(Likelihood):
    """The own parameters are the lower triangles of the terms' factors, row by row.

    They are unbounded: a variance of 0 and a correlation of 1 are zeros on a factor's diagonal.

    An effect's precision given the data is at least the prior's 1, except under the cauchit. Below
    `knee` it is levelled off, or Laplace's value would have a pole where a mode vanishes.
    """

    terms: tuple[RandomTerm, ...]
    quadrature: int
    knee: float = field(default=0.1, kw_only=True)
    _kept: _Workspace = field(default_factory=_Workspace, init=False, repr=False)

    @property
    def nuisance_names(self) -> tuple[str, ...]:
        return tuple(
            f"sd{term.name}" if term.labels == ("1",) else f"factor{term.name}[{i}, {j}]"
            for term in self.terms
            for i, j in zip(*np.tril_indices(term.width), strict=True)
        )

    def factors(self, own: Array) -> list[Array]:
        factors, first = [], 0
        for term in self.terms:
            places = np.tril_indices(term.width)
            factors.append(np.zeros((term.width, term.width), dtype=own.dtype))
            factors[-1][places] = own[first : first + len(places[0])]
            first += len(places[0])
        return factors

    def search(self, model: CutModel) -> Search:
        kept = self._kept
        if kept.integral is None:
            classes = len(model.basis) + 1
            kept.integral = Integral(
                self.link, self.target, self.weights, classes, self.terms, self.knee
            )
        if kept.search is None or kept.model is not model:
            places = self.factors(model.size + np.arange(len(self.nuisance_names)))
            ordered = _reordered(model, kept.integral.rows)
            kept.model, kept.search = model, Search(kept.integral, ordered, self.quadrature, places)
        return kept.search

    def release(self) -> None:
        """Free the factor, which may be large. It is made again if it is needed."""
        self._kept.integral = self._kept.model = self._kept.search = None

    def evaluate(self, model: CutModel, point: Array) -> tuple[float, Array]:
        return self.search(model).evaluate(point, self.quadrature)

    def hessian(self, model: CutModel, point: Array) -> Array:
        return self.search(model).examine(point).information

    def information(self, model: CutModel, point: Array) -> DenseInformation:
        return DenseInformation(self.curvature(model, point))

    def curvature(self, model: CutModel, point: Array) -> Array:
        return self.search(model).curvature(point, self.quadrature)

    def start(self, model: CutModel, fixed: Array) -> Array:
        self.search(model)  # a problem that is too large is refused before anything else is done
        votes = votes_of(self.target, self.weights)
        return first_guess(self.link, votes, self.terms, model, fixed)

    def maximise(
        self, model: CutModel, point: Array, held: Array | None = None, verbose: bool = False
    ) -> Optimum:
        return self.search(model).maximise(point, held, verbose)

    def pinned(self, point: Array) -> Array:
        own = point[len(point) - len(self.nuisance_names) :]
        return packed([(factor == 0) & (factor.diagonal() == 0) for factor in self.factors(own)])

    def p_value(self, statistic: float, df: int, smaller: Likelihood) -> float:
        """A variance of 0 is on the boundary, so half of the time it takes no degree of freedom.

        That is exact for one added effect (Stram and Lee), and an upper bound for more.
        """
        terms: tuple[RandomTerm, ...] = ()
        if isinstance(smaller, Mixed):
            terms = smaller.terms
            if smaller.quadrature != self.quadrature:
                raise ValueError(
                    f"the fits have quadrature={smaller.quadrature} and {self.quadrature}, so "
                    "their likelihoods do not compare; refit them with the same number"
                )
        groups = [sorted(term.group.split(":")) for term in self.terms]
        if strange := [term.name for term in terms if sorted(term.group.split(":")) not in groups]:
            warn(f"only the smaller fit has {strange[0]}; unless they nest, compare them by AIC")
        plain = super().p_value(statistic, df, smaller)
        if statistic <= 0 or sum(t.width for t in self.terms) <= sum(t.width for t in terms):
            return plain
        return (plain + (float(chdtrc(df - 1, statistic)) if df > 1 else 0.0)) / 2

    def reductions(self, own: Array) -> dict[str, tuple[Likelihood, Array]]:
        """Each term without one of its slopes, or without itself if it has nothing else."""
        factors, found = self.factors(own), {}
        for at, term in enumerate(self.terms):
            for label in _removable(term.labels):
                terms, starts = list(self.terms), list(factors)
                kept = np.flatnonzero(np.array(term.labels) != label)
                if len(kept):
                    terms[at] = term.keeping(kept)
                    starts[at] = terms[at].factor_like((term.to_raw @ factors[at])[kept])
                else:
                    del terms[at], starts[at]
                smaller: Likelihood = Likelihood(self.family, self.target, self.weights)
                if terms:
                    smaller = replace(self, terms=tuple(terms))
                name = f"{label} in {term.name}" if len(kept) else term.name
                found[name] = smaller, packed(starts) if terms else np.zeros(0)
        return found


def packed(factors: list[Array]) -> Array:
    return np.concatenate([factor[np.tril_indices(len(factor))] for factor in factors])


def _reordered(model: CutModel, rows: Array) -> CutModel:
    """Products with a few long columns are several times quicker if those are contiguous."""
    model = model.take(rows)
    if issparse(model.location):
        return model
    return replace(model, location=np.asfortranarray(model.location))


def _removable(labels: tuple[str, ...]) -> list[str]:
    """Those that lie in no other. The intercept lies in all."""
    parts = {label: set(label.split(":")) - {"1"} for label in labels}
    return [label for label in parts if not any(parts[label] < other for other in parts.values())]
