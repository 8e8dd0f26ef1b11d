"""The levels and columns that random terms make of a frame, remembered for new data."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..._data.messages import listing
from ..._mle.cuts import dense
from ..._mle.mixed.terms import INTERCEPT, RandomTerm
from ..._typing import Array
from ..language.columns import Terms, learn_terms
from ..sample.frame import is_factor
from .syntax import Written

# A column that the others leave less than this part of is a combination of them.
_DEPENDENT = 1e-9
_EXACT_INTEGERS = 2**53
# Time grows with the fourth power of a term's effects. This many have 465 covariances.
_MOST_EFFECTS = 30


@dataclass(frozen=True, eq=False)
class Reader:
    """Finds a term's levels and columns in new rows. `effects` is None for an intercept alone."""

    levels: pd.Index
    effects: Terms | None
    kept: list[int]  # the term's own among the columns of `effects`

    def columns(self, frame: pd.DataFrame) -> Array:
        if self.effects is None:
            return np.ones((len(frame), 1))
        return dense(self.effects.matrix(frame))[:, self.kept]

    def codes(self, frame: pd.DataFrame) -> Array:
        """-1 for a level that the fit never saw."""
        levels = self.levels
        parts = [_like(frame[name], levels.unique(name)) for name in levels.names]
        return levels.get_indexer(pd.MultiIndex.from_arrays(parts) if parts[1:] else parts[0])


def _like(column: pd.Series, levels: pd.Index) -> pd.Index:
    """Numbers would match no text, and every row would pass for a new group."""
    values = pd.Index(np.asarray(column))
    if len(values) and (values.dtype.kind in "biuf") != (levels.dtype.kind in "biuf"):
        raise TypeError(
            f"the column {column.name!r} held {listing(levels, 3)} in the fit, but now holds "
            f"{listing(values.unique(), 3)}; give it the same type"
        )
    return values


def learn_random(written: Written, frame: pd.DataFrame) -> list[tuple[RandomTerm, Reader]]:
    """One term, or one for each column if they are uncorrelated."""
    codes, levels = _levels(frame, written.group)
    group = ":".join(written.group)
    if not any(term.degree for term in written.effects):
        ones = np.ones((len(frame), 1))
        term = RandomTerm(group, (INTERCEPT,), ("1",), codes, len(levels), ones, np.eye(1))
        return [(term, Reader(levels, None, [0]))]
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
    if useless := [
        *effects.empty,
        *(names[at] for at in np.flatnonzero(lost)),
        *names[len(lost) :],
    ]:
        raise ValueError(
            f"the random slope {useless[0]} of {group} is constant, or follows from the effects "
            "before it; drop it"
        )
    sizes = np.sign(triangle.diagonal()) * np.sqrt(len(frame))
    slopes, to_raw = slopes * sizes, np.linalg.inv(triangle) * sizes
    term = RandomTerm(group, names, labels, codes, len(levels), slopes, to_raw)
    if written.correlated:
        return [(term, Reader(levels, effects, list(range(term.width))))]
    term = replace(term, labels=tuple("1" if name == INTERCEPT else name for name in names))
    return [
        (term.keeping(np.array([at])), Reader(levels, effects, [at])) for at in range(len(names))
    ]


def _levels(frame: pd.DataFrame, names: tuple[str, ...]) -> tuple[Array, pd.Index]:
    """Each row's level, and the levels that occur, sorted."""
    parts = [_factor(frame[name]) for name in names]
    codes, levels = parts[0]
    for more, others in parts[1:]:
        codes = pd.factorize(codes * len(others) + more, sort=True)[0]
    if len(parts) > 1:
        rows = np.empty(codes.max() + 1, dtype=np.intp)
        rows[codes] = np.arange(len(codes))
        levels = pd.MultiIndex([part[1] for part in parts], [part[0][rows] for part in parts])
    return codes, levels.set_names(list(names))


def _factor(column: pd.Series) -> tuple[Array, pd.Index]:
    if column.dtype.kind == "f" and abs(column).max() >= _EXACT_INTEGERS:
        raise ValueError(
            f"the group {column.name!r} holds numbers too long for floating point, which merges "
            "neighbouring ones; read the column as text"
        )
    if not is_factor(column):
        return pd.factorize(column, sort=True)
    values = column.array
    if not np.bincount(values.codes, minlength=len(values.categories)).all():
        values = values.remove_unused_categories()
    return values.codes.astype(np.intp), values.categories
