"""Gram matrices, computed by the native core.

Each function takes ``X`` of shape (n, p) and ``Z`` of shape (m, p), and returns the (n, m) matrix
of kernel values. ``Z=None`` means ``X``, and then the result is exactly symmetric. ``gamma=None``
is 1/p. If all inputs are float32 the result is too; the arithmetic is always in float64.
"""

from typing import Any

import numpy as np

from ._backend import native
from ._backend.memory import require_memory
from ._data import check_parameters, read_features
from ._predictors.kernel import Kernel
from ._typing import Array, Table

__all__ = ["laplacian", "linear", "matern32", "matern52", "polynomial", "rbf"]


def _gram(name: str, X: Table, Z: Table, n_threads: int | None, **settings: Any) -> Array:
    check_parameters(settings | {"n_threads": n_threads})
    with native.using(n_threads):
        rows, _ = read_features(X)
        centres = rows if Z is None or Z is X else read_features(Z, "Z")[0]
        width = rows.shape[1]
        if centres.shape[1] != width:
            raise ValueError(f"X has {width} features but Z has {centres.shape[1]}; match them")
        single = rows.dtype == centres.dtype == np.float32
        require_memory(
            len(rows) * len(centres) * (4 if single else 8),
            f"a Gram matrix of {len(rows):,} by {len(centres):,}",
            "compute it in blocks of rows",
        )
        kernel = Kernel.named(name, width, **settings)
        layout = "symmetric" if centres is rows else "full"
        if kernel.profile == "polynomial":
            largest = max(kernel.diagonal(side).max(initial=0) for side in (rows, centres))
            if not largest < np.finfo(np.float32 if single else np.float64).max:
                raise ValueError(f"the {name} kernel overflows on these inputs; rescale them")
        features = kernel.features(rows, centres)
        return native.core.tabulate(features, layout, single, native.threads())


def rbf(
    X: Table, Z: Table = None, *, gamma: float | None = None, n_threads: int | None = None
) -> Array:
    """The Gaussian kernel, ``exp(-gamma * |x - z|^2)``.

    Examples
    --------
    >>> from popm import kernels
    >>> kernels.rbf([[0.0], [1.0]], gamma=1.0).round(3)
    array([[1.   , 0.368],
           [0.368, 1.   ]])
    """
    return _gram("rbf", X, Z, n_threads, gamma=gamma)


def laplacian(
    X: Table, Z: Table = None, *, gamma: float | None = None, n_threads: int | None = None
) -> Array:
    """``exp(-gamma * sum(|x - z|))``, on the L1 distance as in scikit-learn.

    Examples
    --------
    >>> from popm import kernels
    >>> kernels.laplacian([[0.0, 0.0]], [[1.0, 1.0]], gamma=0.5).round(3)
    array([[0.368]])
    """
    return _gram("laplacian", X, Z, n_threads, gamma=gamma)


def matern32(
    X: Table, Z: Table = None, *, gamma: float | None = None, n_threads: int | None = None
) -> Array:
    """Matérn 3/2: ``(1 + r) exp(-r)`` with ``r = sqrt(6 gamma) |x - z|``.

    The length scale is ``1 / sqrt(2 gamma)``, that of `rbf` at the same gamma.

    Examples
    --------
    >>> from popm import kernels
    >>> kernels.matern32([[0.0]], [[1.0]], gamma=1 / 6).round(3)
    array([[0.736]])
    """
    return _gram("matern32", X, Z, n_threads, gamma=gamma)


def matern52(
    X: Table, Z: Table = None, *, gamma: float | None = None, n_threads: int | None = None
) -> Array:
    """Matérn 5/2: ``(1 + r + r^2 / 3) exp(-r)`` with ``r = sqrt(10 gamma) |x - z|``.

    The length scale is ``1 / sqrt(2 gamma)``, that of `rbf` at the same gamma.

    Examples
    --------
    >>> from popm import kernels
    >>> kernels.matern52([[0.0]], [[1.0]], gamma=0.1).round(3)
    array([[0.858]])
    """
    return _gram("matern52", X, Z, n_threads, gamma=gamma)


def linear(X: Table, Z: Table = None, *, n_threads: int | None = None) -> Array:
    """The inner product of x and z.

    Examples
    --------
    >>> from popm import kernels
    >>> kernels.linear([[1.0, 2.0]], [[3.0, 4.0]])
    array([[11.]])
    """
    return _gram("linear", X, Z, n_threads)


def polynomial(
    X: Table,
    Z: Table = None,
    *,
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
    n_threads: int | None = None,
) -> Array:
    """``(gamma * x.z + coef0) ** degree``.

    Examples
    --------
    >>> from popm import kernels
    >>> kernels.polynomial([[1.0]], [[2.0]], gamma=1.0, degree=2)
    array([[9.]])
    """
    return _gram("polynomial", X, Z, n_threads, gamma=gamma, degree=degree, coef0=coef0)
