"""What lets a kernel model take wide or sparse features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from .._typing import Array
from .latent import LinearLatent

# Kernel values are made for this many rows at a time, so that they stay in the cache.
TILE = 128


@dataclass(frozen=True)
class Projection:
    """A few dense features from many: `layer` on the `columns` of X, or on all if None."""

    columns: Array | None
    layer: LinearLatent

    def __call__(self, X: Any) -> Array:
        return np.ascontiguousarray(self.layer(X if self.columns is None else X[:, self.columns]).T)


def sparse_matern(points: Any, others: Any, gamma: float) -> Array:
    """The Matérn 3/2 kernel between two sparse matrices' rows: (points, others)."""
    values = np.empty((points.shape[0], others.shape[0]))
    norms = (others * others).sum(axis=1)
    for start in range(0, len(values), TILE):
        tile = points[start : start + TILE]
        used = np.unique(tile.indices)
        r = (others[:, used] @ tile[:, used].toarray().T).T * -2 + norms
        r += (tile * tile).sum(axis=1)[:, None]
        r = np.sqrt(6 * gamma * r.clip(0, 1e6 / gamma))
        values[start : start + TILE] = (1 + r) * np.exp(-r)
    return values


@dataclass(frozen=True)
class SparseKernelLatent:
    """``coef @ k(centres, scale * x[columns])``, with the centres as a CSR matrix's arrays."""

    gamma: float
    columns: Array
    scale: Array
    values: Array
    indices: Array
    starts: Array
    coef: Array  # (scores, centres)

    def __call__(self, X: Any) -> Array:
        points = scaled_columns(X, self.columns, self.scale)
        shape = len(self.starts) - 1, len(self.columns)
        centres = csr_array((self.values, self.indices, self.starts), shape=shape)
        scores = np.empty((len(self.coef), X.shape[0]))
        for start in range(0, X.shape[0], TILE):
            values = sparse_matern(points[start : start + TILE], centres, self.gamma)
            scores[:, start : start + TILE] = np.einsum("sc,ic->si", self.coef, values)
        return scores


def scaled_columns(X: Any, columns: Array, scale: Array) -> Any:
    """Those columns of X, each times its `scale`, as a sparse matrix."""
    part = X[:, columns] if issparse(X) else csr_array(X[:, columns], dtype=np.float64)
    return csr_array((part.data * scale[part.indices], part.indices, part.indptr), shape=part.shape)
