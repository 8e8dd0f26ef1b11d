"""Where a kernel design gets its kernel values: from a kernel function, or from the user."""

from dataclasses import dataclass, replace

import numpy as np

from ...._backend.native import core, threads
from ...._data.rows import Block
from ...._predictors.kernel import InputMap, Kernel
from ...._predictors.latent import KernelLatent, Latent, LinearLatent
from ...._typing import Array


class PointGram:
    """The Gram matrix of a block's rows under a kernel function."""

    rounding = float(np.finfo(np.float64).eps)

    def __init__(self, kernel: Kernel, inputs: InputMap, block: Block) -> None:
        self._kernel, self._inputs = kernel, inputs
        self._points = np.ascontiguousarray(inputs(block.X))
        self.diagonal = kernel.diagonal(self._points)
        if not self.diagonal.max() < 1e100:
            raise ValueError("the kernel overflows on X; rescale X, or lower gamma or degree")

    def rows(self, index: Array) -> Array:
        return self._kernel.gram(self._points[index], self._points)

    def square(self, index: Array) -> Array:
        return self._kernel.gram(self._points[index], self._points[index])

    def packed(self) -> Array:
        features = self._kernel.features(self._points, self._points)
        return core.tabulate(features, "packed", False, threads())

    def latent(self, index: Array, coef: Array) -> Latent:
        """The function with coefficients `coef` on the rows `index`."""
        return KernelLatent(self._kernel, self._inputs, self._points[index], coef)


class GivenGram:
    """A block's part of a precomputed matrix, whose columns are all training rows."""

    def __init__(self, block: Block) -> None:
        self._values, self._columns = block.X, block.full_index()
        self.rounding = float(np.finfo(block.X.dtype).eps)
        self.diagonal = block.X[np.arange(len(block)), self._columns].astype(np.float64)

    def rows(self, index: Array) -> Array:
        return np.ascontiguousarray(self._values[np.ix_(index, self._columns)], dtype=np.float64)

    def square(self, index: Array) -> Array:
        return self._values[np.ix_(index, self._columns[index])].astype(np.float64)

    def packed(self) -> Array:
        count = len(self._columns)
        packed = np.empty(count * (count + 1) // 2)
        for row in range(count):
            start = row * (row + 1) // 2
            packed[start : start + row + 1] = self._values[row, self._columns[: row + 1]]
        return packed

    def latent(self, index: Array, coef: Array) -> Latent:
        wide = np.zeros((len(coef), self._values.shape[1]))
        wide[:, self._columns[index]] = coef
        return LinearLatent(np.zeros(wide.shape[1]), wide)


Gram = PointGram | GivenGram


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
