"""The core's integral over the random effects, as a function of a model's parameters."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from ..._backend.memory import require_memory
from ..._backend.native import core, threads
from ..._families.structures import Cumulative
from ..._typing import Array
from ..cuts import CutModel
from ..likelihood import Likelihood
from .approximation import Approximation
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


class Evaluation(NamedTuple):
    loss: float
    gradient: Array
    mode_error: float  # at most, in conditional deviations
    is_floored: bool  # some pivot is below the knee
    has_converged: bool  # the iterative block did not run out of steps


class Integral:
    """Holds the last mode and factor, from which the next evaluation starts. Not for two threads.

    A point ends with the lower triangles of the terms' factors, row by row. A model's rows must be
    in the order `rows`, so that the core reads them in one sweep.
    """

    def __init__(
        self, given: Likelihood, cuts: int, terms: tuple[RandomTerm, ...], knee: float
    ) -> None:
        layout, family = lay_out(terms), given.family
        self.terms, self.rows, self.columns = terms, layout.rows, layout.columns
        self._constant = given.constant
        is_native = type(family).rows is Cumulative.rows
        weights = None if given.weights is None else given.weights[self.rows]
        self._family = (CumulativeVotes if is_native else FamilyRows)(
            family, given.target[self.rows], weights, cuts
        )
        rows, partials = self.rows[self._family.sources], self._family.partials
        self._width, self._count = sum(term.width for term in terms), len(rows)
        self._dense, self._has_dense = layout.dense.astype(float), False
        a_row = _BYTES_A_ROW + _BYTES_AN_EFFECT * self._width + _BYTES_A_PARTIAL * partials
        self._name = f"a fit of {' + '.join(term.name for term in terms)}"
        require_memory(len(rows) * a_row, self._name, "drop a term or a slope, or fit fewer rows")
        ordered = [terms[at] for at in layout.order]
        starts = np.cumsum([0, *(term.width for term in ordered)])
        places = [
            np.add(np.tril_indices(term.width), starts[layout.order.index(at)])
            for at, term in enumerate(terms)
        ]
        self._places = tuple(np.hstack(places))
        self._core = core.Marginal(
            np.hstack([self.columns[at].take(terms[at].codes[rows], 0) for at in layout.order]),
            layout.heads,
            np.hstack([term.slopes.take(rows, 0) for term in ordered]),
            partials,
            not is_native,
            knee,
        )
        self.is_crossed = layout.heads < self._width
        self._last: tuple[tuple[CutModel, bytes, Approximation], Evaluation] | None = None

    def evaluate(self, model: CutModel, point: Array, rule: Approximation) -> Evaluation:
        key = model, point.tobytes(), rule
        if self._last is None or self._last[0] != key:
            self._last = None  # the core may be interrupted half way
            if not (rule.probes or rule.is_rough or self._has_dense):
                self._make_room()
            factor, first = np.zeros((self._width, self._width)), -len(self._places[0])
            factor[self._places] = point[first:]
            marginal = self._core
            loss, gradient, by_factor = self._family.evaluate(
                marginal, model, point[:first], factor, rule.for_core(self._width)
            )
            loss, gradient = loss + self._constant, np.append(gradient, by_factor.T[self._places])
            state = marginal.mode_error(), marginal.is_floored(), marginal.has_converged()
            self._last = key, Evaluation(loss, gradient, *state)
        return self._last[1]

    def _make_room(self) -> None:
        require_memory(
            8 * (self._dense @ self._dense),
            f"{self._name}, with a dense block of {self._dense.max(initial=0):,.0f} effects,",
            "drop a term or a slope, or fit fewer levels of the second largest crossed factor",
        )
        self._has_dense = True

    def settled(self, model: CutModel, point: Array, rule: Approximation) -> Evaluation:
        """After a long move the mode is found loosely. A second search finds it closely."""
        near = max(_SETTLED, rule._replace(is_rough=False).tolerances.mode)
        if self.evaluate(model, point, rule).mode_error > near:
            self._last = None
        return self.evaluate(model, point, rule)

    @property
    def is_dense_block_dear(self) -> bool:
        return bool(
            (self._dense**3).sum() > max(_DEAR * _PRODUCTS_A_ROW * self._count, _AFFORDABLE)
        )

    def cheaper(self, rule: Approximation) -> Approximation:
        """A likelihood that is near this one and much quicker, if there is one."""
        if rule.nodes**self._width >= 2 * _FEW_NODES**self._width and self._count > _MANY_ROWS:
            return Approximation(_FEW_NODES)
        is_mostly_dense = (self._dense**3).sum() > _PRODUCTS_A_ROW * self._count
        return rule.rough() if is_mostly_dense else rule

    def fixed_curvature(self, model: CutModel) -> Array:
        """At the last point: a cheap Hessian in the model's parameters, if the core has one."""
        if isinstance(self._family, CumulativeVotes):
            return self._family.curvature(self._core, model)
        return np.zeros((0, 0))

    def row_slopes(self, model: CutModel, point: Array) -> tuple[Array, Array, Array]:
        """At the last point: the data's rows, and their loss's two derivatives by their score."""
        (_, first, second), sources = self._core.row_terms(), self._family.sources
        if (log_scale := model.predictors(point).log_scale) is not None:
            precision = np.exp(-log_scale[sources])
            first, second = first * precision, second * precision**2
        return self.rows[sources], first, -second

    @property
    def mode(self) -> Array:
        """All spherical effects. Under the cauchit, the next mode depends on this one."""
        return self._core.mode()

    @mode.setter
    def mode(self, mode: Array) -> None:
        if not np.array_equal(mode, self.mode):
            self._last = None
            self._core.start_from(mode)

    def is_concave(self) -> bool:
        """At the last point: whether no row has negative curvature, as the cauchit's can."""
        return self._core.is_concave()

    def modes(self) -> list[Array]:
        """At the last point: each term's spherical effects, (levels, width)."""
        mode = self.mode
        return [mode[columns] for columns in self.columns]

    def covariances(self) -> dict[tuple[int, int], Array]:
        """At the last point: between each level's spherical effects and those that it lies in.

        The keys are pairs of terms, the finer first. Each term is also paired with itself.
        """
        terms, found = self.terms, {}
        by_size = sorted(range(len(terms)), key=lambda at: -terms[at].levels)
        for fine, coarse in combinations_with_replacement(by_size, 2):
            if (inside := parents(terms[fine], terms[coarse])) is not None:
                left, right = np.broadcast_arrays(
                    self.columns[fine][:, :, None], self.columns[coarse][inside, None, :]
                )
                values = self._core.covariances(left.ravel(), right.ravel(), threads())
                found[fine, coarse] = values.reshape(left.shape)
        return found
