"""From random terms as written to their likelihood."""

from dataclasses import dataclass

import pandas as pd

from ..._mle.likelihood import Likelihood
from ..._mle.mixed.likelihood import Mixed
from ..._mle.mixed.refinement import FIRST_NODES
from ..._mle.mixed.terms import has_small_groups
from .syntax import Written
from .terms import Reader, learn_random

# The outermost weight of a longer rule would underflow.
_MOST_NODES = 100


@dataclass(frozen=True, eq=False)
class FormulaMixed(Mixed):
    """Also remembers how each term reads a frame."""

    readers: tuple[Reader, ...]


def mixed_likelihood(
    written: list[Written], frame: pd.DataFrame, plain: Likelihood, quadrature: int | str
) -> FormulaMixed:
    terms, readers = zip(*(t for term in written for t in learn_random(term, frame)), strict=True)
    if isinstance(quadrature, str):
        quadrature = FIRST_NODES if has_small_groups(terms) else 1
    if quadrature > _MOST_NODES:
        raise ValueError(f"quadrature must be at most {_MOST_NODES}, not {quadrature}")
    if quadrature > 1 and not has_small_groups(terms):
        raise ValueError(
            f"quadrature={quadrature} needs one grouping factor with one or two effects, such as "
            f"(1 + x | rater), not {' + '.join(term.name for term in terms)}; leave it at 'auto'"
        )
    return FormulaMixed(plain.family, plain.target, plain.weights, terms, quadrature, readers)
