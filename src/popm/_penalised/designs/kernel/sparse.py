"""The Gram matrix of sparse rows, which stay sparse."""

import numpy as np

from ...._data.rows import Block
from ...._predictors.wide import TILE, SparseKernelLatent, scaled_columns, sparse_matern
from ...._typing import Array


class SparseGram:
    """A Matérn 3/2 kernel on the `columns` of a block, each times its `scale`."""

    # Distances come from norms and products, which cancel a few digits.
    rounding = 1e-14

    def __init__(self, block: Block, columns: Array, scale: Array, gamma: float) -> None:
        self._columns, self._scale, self._gamma = columns, scale, gamma
        self._points = scaled_columns(block.X, columns, scale)
        self.diagonal = np.ones(len(block))

    def rows(self, index: Array) -> Array:
        return sparse_matern(self._points[index], self._points, self._gamma)

    def square(self, index: Array) -> Array:
        return sparse_matern(self._points[index], self._points[index], self._gamma)

    def packed(self) -> Array:
        count = len(self.diagonal)
        packed = np.empty(count * (count + 1) // 2)
        for start in range(0, count, TILE):
            end = min(start + TILE, count)
            tile = sparse_matern(self._points[start:end], self._points[:end], self._gamma)
            lower = np.tri(end - start, end, start, dtype=bool)
            packed[start * (start + 1) // 2 : end * (end + 1) // 2] = tile[lower]
        return packed

    def latent(self, index: Array, coef: Array) -> SparseKernelLatent:
        centres = self._points[index]
        arrays = centres.data, centres.indices, centres.indptr
        return SparseKernelLatent(self._gamma, self._columns, self._scale, *arrays, coef)
