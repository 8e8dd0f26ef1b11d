"""Where a kernel design gets its kernel values: from a kernel function, or from the user."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...._backend.native import core, threads
from ...._data.rows import Block
from ...._predictors.kernel import InputMap, Kernel
from ...._predictors.latent import KernelLatent, Latent, LinearLatent
from ...._predictors.wide import TILE, SparseKernelLatent, scaled_columns, sparse_matern
from ...._typing import Array

_ALL = slice(None)


class Gram(ABC):
    """The kernel's values among a block's rows, each to within `rounding` of the largest."""

    diagonal: Array
    rounding = float(np.finfo(np.float64).eps)

    @abstractmethod
    def between(self, rows: Any, columns: Any = _ALL) -> Array: ...

    @abstractmethod
    def latent(self, index: Array, coef: Array) -> Any:
        """The function with coefficients `coef` on the rows `index`."""

    def packed(self) -> Array:
        """The lower triangle, row by row."""
        count = len(self.diagonal)
        packed = np.empty(count * (count + 1) // 2)
        for start in range(0, count, TILE):
            end = min(start + TILE, count)
            tile = self.between(slice(start, end), slice(end))
            lower = np.tri(end - start, end, start, dtype=bool)
            packed[start * (start + 1) // 2 : end * (end + 1) // 2] = tile[lower]
        return packed


class PointGram(Gram):
    """Under a kernel function."""

    def __init__(self, kernel: Kernel, inputs: InputMap, block: Block) -> None:
        self._kernel, self._inputs = kernel, inputs
        self._points = np.ascontiguousarray(inputs(block.X))
        self.diagonal = kernel.diagonal(self._points)
        if not self.diagonal.max() < 1e100:
            raise ValueError("the kernel overflows on X; rescale X, or lower gamma or degree")

    def between(self, rows: Any, columns: Any = _ALL) -> Array:
        return self._kernel.gram(self._points[rows], self._points[columns])

    def packed(self) -> Array:
        features = self._kernel.features(self._points, self._points)
        return core.tabulate(features, "packed", False, threads())

    def latent(self, index: Array, coef: Array) -> Latent:
        return KernelLatent(self._kernel, self._inputs, self._points[index], coef)


class GivenGram(Gram):
    """A block's part of a precomputed matrix, whose columns are all training rows."""

    def __init__(self, block: Block) -> None:
        self._values, self._columns = block.X, block.full_index()
        self.rounding = float(np.finfo(block.X.dtype).eps)
        self.diagonal = block.X[np.arange(len(block)), self._columns].astype(np.float64)

    def between(self, rows: Any, columns: Any = _ALL) -> Array:
        return np.ascontiguousarray(self._values[rows][:, self._columns[columns]], np.float64)

    def latent(self, index: Array, coef: Array) -> Latent:
        wide = np.zeros((len(coef), self._values.shape[1]))
        wide[:, self._columns[index]] = coef
        return LinearLatent(np.zeros(wide.shape[1]), wide)


class SparseGram(Gram):
    """A Matérn 3/2 kernel on the `columns` of sparse rows, each times its `scale`."""

    rounding = 1e-14  # distances come from norms and products, which cancel a few digits

    def __init__(self, block: Block, columns: Array, scale: Array, gamma: float) -> None:
        self._columns, self._scale, self._gamma = columns, scale, gamma
        self._points = scaled_columns(block.X, columns, scale)
        self.diagonal = np.ones(len(block))

    def between(self, rows: Any, columns: Any = _ALL) -> Array:
        return sparse_matern(self._points[rows], self._points[columns], self._gamma)

    def latent(self, index: Array, coef: Array) -> SparseKernelLatent:
        centres = self._points[index]
        arrays = centres.data, centres.indices, centres.indptr
        return SparseKernelLatent(self._gamma, self._columns, self._scale, *arrays, coef)


@dataclass(frozen=True)
class Space:
    """The space of functions to fit in. No kernel means that X is a precomputed matrix."""

    kernel: Kernel | None
    inputs: InputMap

    def gram(self, block: Block) -> Gram:
        return (
            GivenGram(block) if self.kernel is None else PointGram(self.kernel, self.inputs, block)
        )

    def with_gamma(self, gamma: float) -> "Space":
        return (
            self if self.kernel is None else replace(self, kernel=replace(self.kernel, gamma=gamma))
        )
