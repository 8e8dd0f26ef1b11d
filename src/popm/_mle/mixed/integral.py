"""The core's integral over the random effects, as a function of a model's parameters."""

from dataclasses import replace
from functools import cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ..._backend.memory import require_memory
from ..._backend.native import core, threads
from ..._families.structures import Cumulative
from ..._typing import Array
from ..cuts import CutModel
from ..likelihood import Likelihood
from .rows import CumulativeVotes, FamilyRows
from .terms import RandomTerm, lay_out, parents

# What the core keeps for each of its rows, and for each of a row's effects and partials.
_BYTES_A_ROW, _BYTES_AN_EFFECT, _BYTES_A_PARTIAL = 110, 90, 40
# Inverting a dense block of size m takes about m**3 products, and the rest of an evaluation about
# this many for each row.
_PRODUCTS_A_ROW = 5000
# The dense block is exact, so it is kept until it takes this many times the rest, and more than
# about a second a fit.
_DEAR, _AFFORDABLE = 5, 2e9
# On groups of ten rows, this short rule has the fixed effects' Hessian to five digits. Below that
# many rows, any rule takes under a millisecond.
_FEW_NODES, _MANY_ROWS = 4, 2000
# A mode this near, in conditional deviations, leaves a gradient fit to be differenced.
_SETTLED = 1e-9


class Tolerances(NamedTuple):
    optimum: float  # the distance left to it, in standard errors
    loss: float  # differences below this are noise
    mode: float  # the distance left to it, in conditional deviations; 0 leaves it to the core
    step: float  # of a difference of the gradient, in standard errors
    agreement: float  # of a cheaper likelihood's Hessian, if it is to stand in


# The gradient is right to about 1e-10 standard errors, and third derivatives are below 1. So its
# differences are right to about five digits, and errors have four.
_EXACT = Tolerances(optimum=1e-5, loss=1e-9, mode=0.0, step=2e-5, agreement=1e-4)
# The iterative block's own error is about a hundredth of a standard error. These stay below that.
_ITERATIVE = Tolerances(optimum=3e-3, loss=2e-3, mode=1e-6, step=1e-2, agreement=5e-3)
# Enough for a start.
_ROUGH = Tolerances(optimum=0.1, loss=0.0, mode=0.0, step=0.0, agreement=0.0)


class Approximation(NamedTuple):
    """Quadrature on `nodes` points for each effect; 1 is Laplace's approximation.

    The block of crossed effects is dense, or iterative with this many `probes` for each effect,
    drawn from `seed`. If `is_rough`, it counts as its diagonal.
    """

    nodes: int = 1
    probes: int = 0
    seed: int = 0
    is_rough: bool = False

    @property
    def tolerances(self) -> Tolerances:
        return _ROUGH if self.is_rough else _ITERATIVE if self.probes else _EXACT

    @property
    def slack(self) -> float:
        return (_ITERATIVE if self.probes else _EXACT).mode

    def for_core(self, width: int) -> tuple[Any, ...]:
        method = "diagonal" if self.is_rough else "iterative" if self.probes else "dense"
        return *_product_rule(self.nodes, width), method, self.probes, self.seed, self.slack


@cache
def _product_rule(count: int, width: int) -> tuple[Array, Array]:
    """Gauss and Hermite's nodes in each of `width` directions, without the one at 0."""
    if count == 1:
        return np.zeros((0, width)), np.zeros(0)
    nodes, weights = hermegauss(count)
    places = np.indices((count,) * width).reshape(width, -1).T
    places = places[(2 * places + 1 != count).any(axis=1)]
    return np.ascontiguousarray(nodes[places]), (weights / weights.sum())[places].prod(axis=1)


class Integral:
    """Holds the last mode and factor, from which the next evaluation starts. Not for two threads.

    A point ends with the lower triangles of the terms' factors, row by row.
    """

    def __init__(
        self, given: Likelihood, model: CutModel, terms: tuple[RandomTerm, ...], knee: float
    ) -> None:
        order, heads, self._rows, self._columns, dense = lay_out(terms)
        is_native = type(given.family).rows is Cumulative.rows
        weights = None if given.weights is None else given.weights[self._rows]
        observed = given.family, given.target[self._rows], weights, len(model.basis)
        self.family = CumulativeVotes(*observed) if is_native else FamilyRows(*observed)
        rows, partials = self._rows[self.family.sources], self.family.partials
        self.terms, self._constant, self._count = terms, given.constant, len(rows)
        self._width = sum(term.width for term in terms)
        self.is_crossed, self._dense = heads < self._width, dense.astype(float)
        self._block_cost = (self._dense**3).sum()
        a_row = _BYTES_A_ROW + _BYTES_AN_EFFECT * self._width + _BYTES_A_PARTIAL * partials
        self._name = f"a fit of {' + '.join(term.name for term in terms)}"
        require_memory(len(rows) * a_row, self._name, "drop a term or a slope, or fit fewer rows")
        starts = np.cumsum([0, *(terms[at].width for at in order)])[np.argsort(order)]
        places = [np.tril_indices(term.width) + at for term, at in zip(terms, starts, strict=True)]
        self._places, self._has_room = tuple(np.hstack(places)), False
        columns = np.hstack([self._columns[at].take(terms[at].codes[rows], 0) for at in order])
        slopes = np.hstack([terms[at].slopes.take(rows, 0) for at in order])
        self.core = core.Marginal(columns, heads, slopes, partials, not is_native, knee)
        self.use(model)

    def use(self, model: CutModel) -> None:
        """Puts its rows in the core's order. Products with contiguous columns are far quicker."""
        self.given, self.model = model, model.take(self._rows)
        if model.is_dense:
            self.model = replace(self.model, location=np.asfortranarray(self.model.location))
        self._last: tuple[bytes, Approximation, float, Array] | None = None

    def evaluate(self, point: Array, rule: Approximation) -> tuple[float, Array]:
        if self._last is not None and self._last[:2] == (point.tobytes(), rule):
            return self._last[2:]
        self._last = None  # the core may be interrupted half way
        if not (rule.probes or rule.is_rough or self._has_room):
            require_memory(
                8 * (self._dense @ self._dense),
                f"{self._name}, with a dense block of {self._dense.max(initial=0):,.0f} effects,",
                "drop a term or a slope, or fit fewer levels of the second largest crossed factor",
            )
            self._has_room = True
        factor, first = np.zeros((self._width, self._width)), -len(self._places[0])
        factor[self._places] = point[first:]
        loss, gradient, by_factor = self.family.evaluate(
            self.core, self.model, point[:first], factor, rule.for_core(self._width)
        )
        gradient = np.append(gradient, by_factor.T[self._places])
        self._last = point.tobytes(), rule, loss + self._constant, gradient
        return self._last[2:]

    def settled(self, point: Array, rule: Approximation) -> tuple[float, Array]:
        """After a long move the mode is found loosely. A second search finds it closely."""
        self.evaluate(point, rule)
        if self.core.mode_error() > max(_SETTLED, rule.slack):
            self._last = None
        return self.evaluate(point, rule)

    def start_from(self, mode: Array) -> None:
        """Under the cauchit, the mode that is found depends on where its search starts."""
        if not np.array_equal(mode, self.core.mode()):
            self._last = None
            self.core.start_from(mode)

    @property
    def is_dense_block_dear(self) -> bool:
        return bool(self._block_cost > max(_DEAR * _PRODUCTS_A_ROW * self._count, _AFFORDABLE))

    def cheaper(self, rule: Approximation) -> Approximation:
        """A likelihood that is near this one and much quicker, if there is one."""
        if rule.nodes**self._width >= 2 * _FEW_NODES**self._width and self._count > _MANY_ROWS:
            return Approximation(_FEW_NODES)
        is_mostly_dense = self._block_cost > _PRODUCTS_A_ROW * self._count
        return rule._replace(is_rough=True) if is_mostly_dense else rule

    def row_slopes(self, point: Array) -> tuple[Array, Array, Array]:
        """At the last point: the data's rows, and their loss's two derivatives by their score."""
        (_, first, second), sources = self.core.row_terms(), self.family.sources
        if (log_scale := self.model.predictors(point).log_scale) is not None:
            precision = np.exp(-log_scale[sources])
            first, second = first * precision, second * precision**2
        return self._rows[sources], first, -second

    def modes(self) -> list[Array]:
        """At the last point: each term's spherical effects, (levels, width)."""
        mode = self.core.mode()
        return [mode[columns] for columns in self._columns]

    def covariances(self) -> dict[tuple[int, int], Array]:
        """At the last point: between each level's spherical effects and those that it lies in.

        The keys are pairs of terms, the finer first. Each term is also paired with itself.
        """
        terms, found = self.terms, {}
        by_size = sorted(range(len(terms)), key=lambda at: -terms[at].levels)
        for fine, coarse in combinations_with_replacement(by_size, 2):
            if (inside := parents(terms[fine], terms[coarse])) is not None:
                left, right = np.broadcast_arrays(
                    self._columns[fine][:, :, None], self._columns[coarse][inside, None, :]
                )
                values = self.core.covariances(left.ravel(), right.ravel(), threads())
                found[fine, coarse] = values.reshape(left.shape)
        return found
