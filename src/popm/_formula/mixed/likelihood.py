"""From random terms as written to their likelihood."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._families.family import Family
from ..._mle.mixed.likelihood import Mixed
from ..._typing import Array
from .identification import check_response, check_terms
from .syntax import Written
from .terms import Reader, learn_random

# The outermost weight of a longer rule would underflow.
_MOST_NODES = 100


@dataclass(frozen=True, eq=False)
class FormulaMixed(Mixed):
    """Also remembers how each term reads a frame."""

    readers: tuple[Reader, ...]


def mixed_likelihood(
    written: list[Written],
    frame: pd.DataFrame,
    family: Family,
    target: Array,
    weights: Array | None,
    quadrature: int,
) -> FormulaMixed:
    terms, readers = zip(*(t for term in written for t in learn_random(term, frame)), strict=True)
    if quadrature > _MOST_NODES:
        raise ValueError(f"quadrature must be at most {_MOST_NODES}, not {quadrature}")
    if quadrature > 1 and sum(term.width for term in terms) > 1:
        raise ValueError(
            f"quadrature={quadrature} needs one random term with one effect, such as (1 | rater), "
            f"not {' + '.join(term.name for term in terms)}; pass quadrature=1 for Laplace's method"
        )
    likelihood = FormulaMixed(family, target, weights, terms, quadrature, readers)
    votes = likelihood.totals * (1.0 if weights is None else weights)
    # Repeats of one label say nothing of a row's own effect but that it is large.
    check_terms(terms, (votes > 1 + 1e-9) & np.full(len(target), target.ndim == 2))
    check_response(terms, target)
    return likelihood
