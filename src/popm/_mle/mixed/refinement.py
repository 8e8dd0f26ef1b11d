"""Judges an approximation's error, and so chooses its nodes and probes."""

from itertools import pairwise
from typing import TypeVar

import numpy as np

from ..._typing import Array
from ..cuts import CutModel
from ..solver import Optimum
from .approximation import Approximation
from .likelihood import Mixed
from .start import link_spread

# By the number of effects: the rules to try, and how near one must be to the next, both in the log
# likelihood and in standard errors.
_NODES = {1: (5, 7, 11, 15, 21, 31, 45, 67, 99), 2: (5, 7, 9, 13, 19, 27, 39)}
_NEAR = {1: 1e-4, 2: 1e-3}
FIRST_NODES = 5
# From one rule's maximum to a longer one's takes about five.
_MOST_STEPS = 40
# The iterative block's probes for each effect. The core works on this many at once.
_FIRST_PROBES = 16
# It takes four times the probes if its error is above this, in standard errors or in a variance.
_MOST_ERROR, _MOST_PROBES = 0.05, 256
# With the information of fewer exact latent scores than this for each effect, Laplace's
# approximation understates a deviation by over 3% or so. A rating is worth about 0.7 of one.
_LITTLE_INFORMATION = 3.5

_Mixed = TypeVar("_Mixed", bound=Mixed)


def has_little_information(likelihood: Mixed, model: CutModel, point: Array) -> list[bool]:
    """For each term: whether the levels that decide its variance are too small for Laplace."""
    search, found = likelihood.search(model), []
    search.examine(point)  # which leaves the core all but at this point
    sources, _, curvatures = search.integral.row_slopes(search.model, point)
    for term, factor in zip(likelihood.terms, likelihood.factors(point[model.size :]), strict=True):
        precisions = np.bincount(term.codes[sources], curvatures).clip(0) / term.width
        # Laplace's error falls with a level's precision, and levels count by Fisher's information.
        shrunk = precisions / (1 + (factor**2).sum() * precisions) ** 2
        typical = shrunk @ precisions / max(shrunk.sum(), 1e-300)
        found.append(bool(typical * link_spread(likelihood.link) ** 2 < _LITTLE_INFORMATION))
    return found


def with_quickest_block(likelihood: _Mixed, model: CutModel) -> _Mixed:
    is_dear = likelihood.search(model).integral.is_dense_block_dear
    return likelihood.using(probes=_FIRST_PROBES) if is_dear else likelihood


def with_enough_probes(
    likelihood: _Mixed, model: CutModel, optimum: Optimum, verbose: bool
) -> tuple[_Mixed, Optimum]:
    """Where no number of probes will do, the block is dense after all."""
    while likelihood.probes:
        error = likelihood.search(model).examine(optimum.point).block_error
        if max(error.estimates, error.variances) <= _MOST_ERROR:
            break
        can_improve = likelihood.probes < _MOST_PROBES and np.isfinite(error.loss)
        likelihood = likelihood.using(probes=4 * likelihood.probes if can_improve else 0)
        optimum = likelihood.maximise(model, optimum.point, verbose=verbose)
    return likelihood, optimum


def with_enough_nodes(
    likelihood: _Mixed, model: CutModel, optimum: Optimum, verbose: bool
) -> tuple[_Mixed, Optimum, float]:
    """Also gives the error that is left if the longest rule is not enough, and otherwise 0."""
    width = sum(term.width for term in likelihood.terms)
    while True:
        search = likelihood.search(model)
        axes, enough, error = search.axes(optimum.point), _NODES[width][-1], np.inf
        counts = [
            count
            for count in _NODES[width]
            if count >= min(likelihood.quadrature, _NODES[width][-2])
        ]
        found = ((count, search.evaluate(optimum.point, Approximation(count))) for count in counts)
        for (count, (loss, slope)), (_, (finer, finer_slope)) in pairwise(found):
            error = max(abs(finer - loss), float(np.linalg.norm((finer_slope - slope) @ axes)))
            if error < _NEAR[width]:
                enough, error = count, 0.0
                break
        if enough <= likelihood.quadrature:
            # Where a group has two modes the loss has steps, about as high as the rule's error.
            return (
                likelihood,
                optimum._replace(converged=optimum.converged or optimum.error**2 < error),
                error,
            )
        likelihood = likelihood.using(quadrature=enough)
        if likelihood.pinned(optimum.point).any():
            again = likelihood.maximise(model, optimum.point, verbose=verbose)
        else:
            held = np.zeros(len(optimum.point), dtype=bool)
            again = likelihood.search(model).advance(optimum.point, held, _MOST_STEPS, verbose)
        optimum = again._replace(iterations=optimum.iterations + again.iterations)
