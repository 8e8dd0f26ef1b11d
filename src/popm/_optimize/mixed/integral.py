"""The core's integral over the random effects, as a function of a model's parameters."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ..._backend.memory import require_memory
from ..._backend.native import core, threads
from ..._designs.cuts import CutModel, Predictors
from ..._designs.random import RandomTerm, lay_out
from ..._typing import Array

# What the core keeps for each vote, and for each of a vote's effects.
_BYTES_A_VOTE, _BYTES_AN_EFFECT = 140, 80
# Inverting a dense block of size m takes about m**3 of these, and the rest of an evaluation about
# 5,000 for each vote.
_PRODUCTS_A_VOTE = 5000


class Votes(NamedTuple):
    """The classes that rows hold: one for a label, and each that is not empty for a table."""

    sources: Array
    labels: Array
    weights: Array


def votes_of(target: Array, weights: Array | None, rows: Array) -> Votes:
    if target.ndim == 1:
        sources, labels, votes = rows, target[rows], np.ones(len(rows))
    else:
        places, labels = np.nonzero(target[rows])
        sources = rows[places]
        votes = target[sources, labels]
    return Votes(sources, labels, votes if weights is None else votes * weights[sources])


class Integral:
    """Holds the last mode and factor, from which the next evaluation starts. Not for two threads.

    The own parameters are the lower triangles of the terms' factors, row by row.
    """

    def __init__(
        self,
        link: str,
        target: Array,
        weights: Array | None,
        classes: int,
        terms: tuple[RandomTerm, ...],
    ) -> None:
        layout = lay_out(terms)
        sources, labels, votes = votes_of(target, weights, layout.rows)
        ordered = [terms[at] for at in layout.order]
        width, dense = sum(term.width for term in terms), layout.dense.astype(float)
        require_memory(
            8 * (dense @ dense) + len(votes) * (_BYTES_A_VOTE + _BYTES_AN_EFFECT * width),
            f"a fit of {' + '.join(term.name for term in terms)}, whose factor has a dense block "
            f"of {int(dense.max(initial=0)):,} crossed effects,",
            "drop a term or a slope, or fit fewer levels of the second largest crossed factor",
        )
        self.columns = layout.columns
        self.is_mostly_dense = bool((dense**3).sum() > _PRODUCTS_A_VOTE * len(votes))
        starts = np.cumsum([0, *(term.width for term in ordered)])
        places = [
            np.add(np.tril_indices(term.width), starts[layout.order.index(at)])
            for at, term in enumerate(terms)
        ]
        self._places, self._width = tuple(np.hstack(places)), width
        self._core = core.Marginal(
            link,
            np.hstack([self.columns[at].take(terms[at].codes[sources], 0) for at in layout.order]),
            layout.heads,
            np.hstack([term.slopes.take(sources, 0) for term in ordered]),
            sources.astype(np.int32),
            labels.astype(np.int32),
            votes,
            len(target),
            classes,
        )
        self._rules: dict[int, tuple[Array, Array]] = {}
        self._last: tuple[tuple[CutModel, bytes, int], float, Array] | None = None

    def evaluate(self, model: CutModel, point: Array, nodes: int) -> tuple[float, Array]:
        """The loss and its gradient, by quadrature on `nodes` points. One is Laplace's.

        0 is a rough version of Laplace's, in which a dense block counts as its diagonal.
        """
        key = model, point.tobytes(), nodes
        if self._last is None or self._last[0] != key:
            self._last = None  # the core may be interrupted half way
            factor = np.zeros((self._width, self._width))
            factor[self._places] = point[model.size :]
            loss, (*slope, by_factor) = self._core.evaluate(
                *model.predictors(point), factor, *self._rule(max(nodes, 1)), nodes == 0, threads()
            )
            gradient = np.append(model.pull_back(Predictors(*slope)), by_factor[self._places])
            self._last = key, loss, gradient
        return self._last[1:]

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

    def modes(self) -> list[Array]:
        """At the last point: each term's spherical effects, (levels, width)."""
        mode = self._core.mode()
        return [mode[columns] for columns in self.columns]

    def covariances(self, left: Array, right: Array) -> Array:
        """At the last point: between the effects in each row of `left` and of `right`."""
        pairs = np.broadcast_arrays(left[:, :, None], right[:, None, :])
        return self._core.covariances(*(part.ravel() for part in pairs)).reshape(pairs[0].shape)
