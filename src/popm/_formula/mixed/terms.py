"""The levels and columns that random terms make of a frame, remembered for new data."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from ..._mle.cuts import dense
from ..._mle.likelihood import Likelihood
from ..._mle.mixed.likelihood import Mixed
from ..._mle.mixed.refinement import FIRST_NODES
from ..._mle.mixed.terms import INTERCEPT, RandomTerm, has_small_groups
from ..._typing import Array
from ..language.columns import Terms, learn_terms
from ..language.text import Written

# A column that the others leave less than this part of is a combination of them.
_DEPENDENT = 1e-9
# Time grows with the fourth power of a term's effects. This many have 465 covariances.
_MOST_EFFECTS = 30
# The outermost weight of a longer rule would underflow.
_MOST_NODES = 100


@dataclass(frozen=True, eq=False)
class FrameTerm(RandomTerm):
    """Also finds its levels and columns in new rows. `source` is None for an intercept alone."""

    index: pd.Index
    source: Terms | None

    def slopes_in(self, frame: pd.DataFrame) -> Array:
        if self.source is None:
            return np.ones((len(frame), 1)) @ self.to_raw
        own = [self.source.names.index(name) for name in self.effects]
        return dense(self.source.matrix(frame))[:, own] @ self.to_raw

    def codes_in(self, frame: pd.DataFrame) -> Array:
        """-1 for a level that the fit never saw."""
        parts = [pd.Index(np.asarray(frame[name])) for name in self.index.names]
        return self.index.get_indexer(pd.MultiIndex.from_arrays(parts) if parts[1:] else parts[0])


def mixed_likelihood(
    written: list[Written], frame: pd.DataFrame, plain: Likelihood, quadrature: int | str
) -> Mixed:
    terms = tuple(term for each in written for term in _learn_random(each, frame))
    if isinstance(quadrature, str):
        quadrature = FIRST_NODES if has_small_groups(terms) else 1
    if quadrature > _MOST_NODES:
        raise ValueError(f"quadrature must be at most {_MOST_NODES}, not {quadrature}")
    if quadrature > 1 and not has_small_groups(terms):
        raise ValueError(
            f"quadrature={quadrature} needs one grouping factor with one or two effects, such as "
            f"(1 + x | rater), not {' + '.join(term.name for term in terms)}; leave it at 'auto'"
        )
    return Mixed(plain.family, plain.target, plain.weights, terms, quadrature)


def _learn_random(written: Written, frame: pd.DataFrame) -> list[RandomTerm]:
    """One term, or one for each column if they are uncorrelated."""
    codes, levels = _levels(frame, written.group)
    group, count = ":".join(written.group), len(levels)
    if not any(term.degree for term in written.effects):
        ones = np.ones((len(frame), 1))
        return [FrameTerm(group, (INTERCEPT,), ("1",), codes, count, ones, np.eye(1), levels, None)]
    effects, matrix = learn_terms(written.effects, frame, intercept=True)
    if matrix.shape[1] > _MOST_EFFECTS:
        widest = max(effects.labels, key=effects.labels.count)
        raise ValueError(
            f"the random slopes on {widest} give each level of {group} {matrix.shape[1]:,} "
            f"effects, and at most {_MOST_EFFECTS} can be fitted; for a factor, give its levels "
            f"one variance with (1 | {group}) + (1 | {group}:that factor)"
        )
    slopes, triangle = np.linalg.qr(raw := dense(matrix))
    lost = abs(triangle.diagonal()) <= _DEPENDENT * np.linalg.norm(raw, axis=0)[: len(triangle)]
    names, labels = tuple(effects.names), tuple(effects.labels)
    useless = [*effects.empty, *compress(names, lost), *names[len(lost) :]]
    if useless:
        raise ValueError(
            f"the random slope {useless[0]} of {group} is constant, or follows from the effects "
            "before it; drop it"
        )
    sizes = np.sign(triangle.diagonal()) * np.sqrt(len(frame))
    slopes, to_raw = slopes * sizes, np.linalg.inv(triangle) * sizes
    term = FrameTerm(group, names, labels, codes, count, slopes, to_raw, levels, effects)
    if written.correlated:
        return [term]
    term = replace(term, labels=tuple("1" if name == INTERCEPT else name for name in names))
    return [term.keeping(np.array([at])) for at in range(len(names))]


def _levels(frame: pd.DataFrame, names: tuple[str, ...]) -> tuple[Array, pd.Index]:
    """Each row's level, and the levels that occur, sorted."""
    each, found = zip(*(pd.factorize(frame[name], sort=True) for name in names), strict=True)
    codes, levels = each[0], [pd.Index(np.asarray(part)) for part in found]
    if len(names) == 1:
        return codes, levels[0].rename(names[0])
    for more, others in zip(each[1:], levels[1:], strict=True):
        codes = pd.factorize(codes * len(others) + more, sort=True)[0]
    rows = np.unique(codes, return_index=True)[1]
    return codes, pd.MultiIndex(levels, [part[rows] for part in each], names=names)
