"""The core's integral over the random effects, as a function of a model's parameters."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ..._backend.memory import require_memory
from ..._backend.native import core, threads
from ..._typing import Array
from ..cuts import CutModel, Predictors
from .terms import RandomTerm, lay_out, parents

# In place of a number of nodes: Laplace's value with each dense block counted as its diagonal.
ROUGH = 0
# What the core keeps for each vote, and for each of a vote's effects.
_BYTES_A_VOTE, _BYTES_AN_EFFECT = 140, 80
# Inverting a dense block of size m takes about m**3 of these, and the rest of an evaluation about
# 5,000 for each vote.
_PRODUCTS_A_VOTE = 5000
# On groups of ten rows, this short rule has the fixed effects' Hessian to five digits. Below that
# many votes, any rule takes under a millisecond.
_FEW_NODES, _MANY_VOTES = 4, 2000
# A mode this near, in conditional deviations, leaves a gradient fit to be differenced.
_SETTLED = 1e-9


class Evaluation(NamedTuple):
    loss: float
    gradient: Array
    mode_error: float  # at most, in conditional deviations
    is_floored: bool  # some pivot is below the knee


class Votes(NamedTuple):
    """The classes that rows hold: one for a label, and each that is not empty for a table."""

    sources: Array
    labels: Array
    weights: Array


def votes_of(target: Array, weights: Array | None) -> Votes:
    if target.ndim == 1:
        sources, labels, votes = np.arange(len(target)), target, np.ones(len(target))
    else:
        sources, labels = np.nonzero(target)
        votes = target[sources, labels]
    return Votes(sources, labels, votes if weights is None else votes * weights[sources])


class Integral:
    """Holds the last mode and factor, from which the next evaluation starts. Not for two threads.

    The own parameters are the lower triangles of the terms' factors, row by row. A model's rows
    must be in the order `rows`, so that the core reads them in one sweep.
    """

    def __init__(
        self,
        link: str,
        target: Array,
        weights: Array | None,
        classes: int,
        terms: tuple[RandomTerm, ...],
        knee: float,
    ) -> None:
        layout = lay_out(terms)
        self.terms, self.rows = terms, layout.rows
        sources, labels, votes = votes_of(
            target[self.rows], None if weights is None else weights[self.rows]
        )
        rows = self.rows[sources]
        ordered = [terms[at] for at in layout.order]
        width, dense = sum(term.width for term in terms), layout.dense.astype(float)
        require_memory(
            8 * (dense @ dense) + len(votes) * (_BYTES_A_VOTE + _BYTES_AN_EFFECT * width),
            f"a fit of {' + '.join(term.name for term in terms)}, whose factor has a dense block "
            f"of {int(dense.max(initial=0)):,} crossed effects,",
            "drop a term or a slope, or fit fewer levels of the second largest crossed factor",
        )
        self.columns = layout.columns
        self._is_mostly_dense = bool((dense**3).sum() > _PRODUCTS_A_VOTE * len(votes))
        self._votes = len(votes)
        starts = np.cumsum([0, *(term.width for term in ordered)])
        places = [
            np.add(np.tril_indices(term.width), starts[layout.order.index(at)])
            for at, term in enumerate(terms)
        ]
        self._places, self._width = tuple(np.hstack(places)), width
        self._core = core.Marginal(
            link,
            np.hstack([self.columns[at].take(terms[at].codes[rows], 0) for at in layout.order]),
            layout.heads,
            np.hstack([term.slopes.take(rows, 0) for term in ordered]),
            sources.astype(np.int32),
            labels.astype(np.int32),
            votes,
            len(target),
            classes,
            knee,
        )
        self._rules: dict[int, tuple[Array, Array]] = {}
        self._last: tuple[tuple[CutModel, bytes, int], Evaluation] | None = None

    def evaluate(self, model: CutModel, point: Array, nodes: int) -> Evaluation:
        """The loss and its gradient, by quadrature on `nodes` points. One is Laplace's."""
        key = model, point.tobytes(), nodes
        if self._last is None or self._last[0] != key:
            self._last = None  # the core may be interrupted half way
            factor = np.zeros((self._width, self._width))
            factor[self._places] = point[model.size :]
            rule = *self._rule(max(nodes, 1)), nodes == ROUGH
            loss, error, is_floored, (*slope, by_factor) = self._core.evaluate(
                *model.predictors(point), factor, *rule, threads()
            )
            gradient = np.append(model.pull_back(Predictors(*slope)), by_factor[self._places])
            self._last = key, Evaluation(loss, gradient, error, is_floored)
        return self._last[1]

    def settled(self, model: CutModel, point: Array, nodes: int) -> Evaluation:
        """After a long move the mode is found loosely. A second search finds it to rounding."""
        if self.evaluate(model, point, nodes).mode_error > _SETTLED:
            self._last = None
        return self.evaluate(model, point, nodes)

    def cheaper(self, nodes: int) -> int:
        """The nodes of a likelihood that is near this one and much quicker, if there is one."""
        if nodes >= 2 * _FEW_NODES and self._votes > _MANY_VOTES:
            return _FEW_NODES
        return ROUGH if self._is_mostly_dense else nodes

    def _rule(self, count: int) -> tuple[Array, Array]:
        if count not in self._rules:
            nodes, weights = hermegauss(count)
            self._rules[count] = nodes, weights / weights.sum()
        return self._rules[count]

    def fixed_curvature(self, model: CutModel) -> Array:
        """At the last point: Gauss and Newton's Hessian in the model's parameters, u eliminated."""
        linear = CutModel(model.basis, model.nominal, model.location, model.scale)
        matrix = np.eye(model.size)
        for row in matrix:
            *slope, _ = self._core.curvature(*linear.predictors(row), threads())
            row[:] = model.pull_back(Predictors(*slope))
        return (matrix + matrix.T) / 2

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
        """At the last point: whether no vote has negative curvature, as the cauchit's can."""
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
