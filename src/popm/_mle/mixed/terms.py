"""Random terms, and the order in which the core eliminates their effects.

A term adds ``slopes[i] @ factor @ u[codes[i]]`` to row i's latent score, where u is standard normal
and `factor` is lower triangular. Its slopes are orthonormal, so that a factor's entries are alike
in size whatever the columns' units and origins.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ..._typing import Array

INTERCEPT = "Intercept"
# The effects of more levels than this outgrow the level 2 cache, and those of so many rows fit it.
_CACHED = 2**15


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """`slopes` is the user's columns times `to_raw`, which so turns effects into the user's units.

    `effects` names the user's columns, and `labels` gives the formula's term for each.
    """

    group: str
    effects: tuple[str, ...]
    labels: tuple[str, ...]
    codes: Array
    levels: int
    slopes: Array
    to_raw: Array

    @property
    def width(self) -> int:
        return len(self.effects)

    @property
    def is_wide(self) -> bool:
        """Whether it has too many entries to take an evaluation, or a search, for each."""
        return self.width > 3

    @property
    def name(self) -> str:
        labels = list(dict.fromkeys(self.labels))
        return f"({' + '.join(labels if labels[0] == '1' else ['0', *labels])} | {self.group})"

    def keeping(self, kept: Array) -> "RandomTerm":
        """The term with the effects at the positions `kept` alone, which must rise."""
        raw = np.linalg.inv(self.to_raw)[:, kept]
        rotation, triangle = np.linalg.qr(raw)
        return replace(
            self,
            effects=tuple(self.effects[at] for at in kept),
            labels=tuple(self.labels[at] for at in kept),
            slopes=self.slopes @ rotation,
            to_raw=np.linalg.inv(triangle),
        )

    def leading(self, first: list[int]) -> "RandomTerm":
        """The same term, turned so that ``to_raw[first]`` is lower triangular and rises."""
        rotation, triangle = np.linalg.qr(self.to_raw[first].T, mode="complete")
        rotation[:, : len(first)] *= np.sign(triangle.diagonal())
        return self.turned(rotation)

    def turned(self, rotation: Array) -> "RandomTerm":
        """The same term, in which a factor F becomes ``rotation.T @ F``."""
        return replace(self, slopes=self.slopes @ rotation, to_raw=self.to_raw @ rotation)

    def factor_like(self, raw: Array) -> Array:
        """The factor that gives the user's effects the covariance ``raw @ raw.T``."""
        return triangular(np.linalg.solve(self.to_raw, raw))

    def covariance_products(self, probe: Array, alone: Any = 0.0) -> Iterator[Array]:
        """The rows' covariance is linear in the entries of ``factor @ factor.T``.

        For each in its lower triangle, this gives that derivative times `probe`, less the
        derivative's diagonal times `alone`.
        """
        columns = self.slopes.T
        sums = [np.bincount(self.codes, z * probe)[self.codes] - z * alone for z in columns]
        for j, k in zip(*np.tril_indices(self.width), strict=True):
            yield columns[j] * sums[k] + (columns[k] * sums[j] if j != k else 0.0)


def parents(fine: RandomTerm, coarse: RandomTerm) -> Array | None:
    """The level of `coarse` in which each level of `fine` lies, if they nest."""
    if fine is coarse:
        return np.arange(fine.levels)
    if fine.levels < coarse.levels:
        return None
    found = np.empty(fine.levels, dtype=coarse.codes.dtype)
    found[fine.codes] = coarse.codes
    return found if np.array_equal(found[fine.codes], coarse.codes) else None


def has_small_groups(terms: tuple[RandomTerm, ...]) -> bool:
    """Whether there is one grouping factor with one or two effects, as quadrature needs."""
    first, last = terms[0], terms[-1]
    is_narrow = sum(term.width for term in terms) <= 2
    return is_narrow and first.levels == last.levels and parents(first, last) is not None


def packed(factors: list[Array]) -> Array:
    """The factors' lower triangles, row by row, as they stand in a point."""
    return np.concatenate([factor[np.tril_indices(len(factor))] for factor in factors])


def triangular(root: Array) -> Array:
    """The lower triangular factor of ``root @ root.T``, with no negative diagonal entry."""
    factor = np.linalg.qr(root.T).R.T
    return factor * np.where(factor.diagonal() < 0, -1.0, 1.0) + 0.0


class Layout(NamedTuple):
    """See cpp/mixed/pattern.h."""

    order: list[int]  # of the terms: those eliminated sparsely, finest first, and then the rest
    heads: int  # a row's entries among the former
    rows: Array  # in the core's order
    columns: list[Array]  # for each term as given, (levels, width): each effect's place in u
    dense: Array  # the sizes of the dense blocks


def lay_out(terms: tuple[RandomTerm, ...]) -> Layout:
    """Eliminate the nested terms with most effects, which leaves least to be factored densely."""
    by_size = sorted(range(len(terms)), key=lambda at: -terms[at].levels)
    chains = [_chain(terms, by_size[start:]) for start in range(len(terms))]
    chain = max(chains, key=lambda chain: sum(terms[at].levels * terms[at].width for at in chain))
    rest = [at for at in by_size if at not in chain]
    root = terms[chain[-1]]
    # Levels of one size side by side make the lengths of the core's loops predictable.
    sizes = np.bincount(root.codes)
    by_rows = np.argsort(sizes, kind="stable")
    ranks = np.argsort(by_rows)
    # Building a sparse matrix is a counting sort.
    everyone = np.arange(len(root.codes))
    rows = csr_array((everyone, (ranks[root.codes], everyone))).indices
    blocks = [ranks[cast(Array, parents(terms[at], root))] for at in chain]
    parts = _components(sizes[by_rows], [terms[at] for at in rest], rows)
    blocks += [root.levels + part for part in parts]
    if rest and (crossed := terms[rest[0]]).levels > _CACHED:
        # Sorted by the crossed factor, a tile of rows meets its effects in one sweep.
        ends = sizes[by_rows].cumsum()
        for tile in np.split(rows, ends[np.diff(ends // _CACHED, prepend=0) > 0]):
            keys = crossed.codes[tile] * 2**16 // crossed.levels
            tile[:] = tile[np.argsort(keys.astype(np.uint16), kind="stable")]  # a radix sort
    order = chain + rest
    by_effect = [np.repeat(part, terms[at].width) for at, part in zip(order, blocks, strict=True)]
    block = np.concatenate(by_effect)
    places = np.empty(len(block), dtype=np.int32)
    places[np.argsort(block, kind="stable")] = np.arange(len(block))
    split = dict(zip(order, np.split(places, np.cumsum([*map(len, by_effect)])[:-1]), strict=True))
    columns = [split[at].reshape(term.levels, term.width) for at, term in enumerate(terms)]
    heads = sum(terms[at].width for at in chain)
    return Layout(order, heads, rows, columns, np.bincount(block)[root.levels :])


def _chain(terms: tuple[RandomTerm, ...], candidates: list[int]) -> list[int]:
    chain = candidates[:1]
    for at in candidates[1:]:
        if parents(terms[chain[-1]], terms[at]) is not None:
            chain.append(at)
    return chain


def _components(sizes: Array, rest: list[RandomTerm], rows: Array) -> list[Array]:
    """For each of `rest`, its levels' connected components.

    `rows` lists those of each root level in turn, `sizes` of them. Levels that share a root join.
    """
    if not rest:
        return []
    bounds = np.cumsum([len(sizes), *(term.levels for term in rest)])
    ends = np.column_stack([term.codes[rows] + bounds[at] for at, term in enumerate(rest)]).ravel()
    starts = np.r_[0, np.cumsum(np.pad(sizes, (0, bounds[-1] - len(sizes))))] * len(rest)
    parts = np.ones(len(ends)), ends.astype(np.int32), starts.astype(np.int32)
    graph = csr_array(parts, shape=(bounds[-1], bounds[-1]))
    return np.split(connected_components(graph, directed=False)[1], bounds[:-1])[1:]
