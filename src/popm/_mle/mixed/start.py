"""A first guess at a mixed model, from the fit without its random effects."""

import numpy as np

from ..._families.links import quantile
from ..._typing import Array
from ..cuts import CutModel
from .approximation import Approximation
from .integral import Integral

# A deviation of 0 is a stationary point, which the solver would never leave. So a guess is at
# least where a typical level's data have this much of the prior's precision.
_LEAST_PRECISION = 0.1
# A score says little of an effect that is several times the link's own deviation.
_LARGEST_GUESS = 2.0
_NORMAL_QUARTILES = 1.349


def link_spread(link: str) -> float:
    """The deviation of a normal distribution with the same distance between its quartiles."""
    quartiles = quantile(link, np.array([0.25, 0.75]), np.array([0.75, 0.25]))
    return float(quartiles[1] - quartiles[0]) / _NORMAL_QUARTILES


def first_guess(link: str, integral: Integral, model: CutModel, plain: Array) -> Array:
    """`plain` holds the model's and the family's parameters. The model is in the core's order."""
    terms = integral.terms
    zeros = np.zeros(sum(term.width * (term.width + 1) // 2 for term in terms))
    integral.evaluate(model, np.append(plain, zeros), Approximation().rough())
    sources, scores, curvatures = integral.row_slopes(model, plain)
    curvatures = np.maximum(curvatures, 0)
    spread, factors = link_spread(link), []
    for term in terms:
        codes, variances = term.codes[sources], []
        for column in term.slopes[sources].T:
            score = np.bincount(codes, scores * column)
            variances.append(_variance(score, np.bincount(codes, curvatures * column**2)))
        factors.append(np.diag(np.minimum(np.sqrt(variances), _LARGEST_GUESS * spread)))
    # Effects that are left out flatten the link, and so shrink the other parameters.
    growth = np.sqrt(1 + sum((factor**2).sum() for factor in factors) / spread**2)
    point = np.concatenate([plain, *(f[np.tril_indices(len(f))] * growth for f in factors)])
    point[: model.slices.location.stop] *= growth
    return point


def _variance(scores: Array, curvatures: Array) -> float:
    """Fisher scoring, as if each level's score were normal with the variance w + variance w**2."""
    least = variance = _LEAST_PRECISION / max(curvatures.mean(), 1e-3)
    excess = scores**2 - curvatures
    for _ in range(4):
        weights = 1 / (1 + variance * curvatures) ** 2
        variance = max(least, weights @ excess / (weights @ curvatures**2 + 1e-300))
    return float(variance)
