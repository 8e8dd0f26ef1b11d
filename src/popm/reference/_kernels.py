"""Gram matrices as `popm.kernels` defines them. `n_threads` limits numpy's BLAS.

Steps work in place, since a temporary the size of the result costs as much as the arithmetic.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

Array = NDArray[Any]


def _read(
    X: ArrayLike, Z: ArrayLike | None, gamma: float | None
) -> tuple[Array, Array, float, Any]:
    """Both sides in float64, gamma, and the type of the result."""
    rows = np.asarray(X)
    centres = rows if Z is None else np.asarray(Z)
    dtype = np.float32 if rows.dtype == centres.dtype == np.float32 else np.float64
    gamma = 1 / rows.shape[1] if gamma is None else gamma
    return rows.astype(np.float64), centres.astype(np.float64), gamma, dtype


def _inner_products(X: Array, Z: Array, n_threads: int | None) -> Array:
    with nullcontext() if n_threads is None else threadpool_limits(n_threads, user_api="blas"):
        return X @ Z.T


def _squared_distances(X: Array, Z: Array, scale: float, n_threads: int | None) -> Array:
    """``scale * |x - z|^2`` as one matrix product. Centring keeps it from cancelling."""
    centre = Z.mean(axis=0) if len(Z) else 0.0
    X, Z = X - centre, Z - centre
    left = np.column_stack([-2 * X, (X * X).sum(axis=1), np.ones(len(X))])
    right = np.column_stack([Z, np.ones(len(Z)), (Z * Z).sum(axis=1)])
    return _inner_products(scale * left, right, n_threads)


def _matern(squares: Array, factor: Callable[[Array], Array]) -> Array:
    """``factor(r) exp(-r)``, where r is the root of `squares`."""
    r = np.sqrt(np.abs(squares, out=squares), out=squares)
    gram = factor(r)
    gram *= np.exp(np.negative(r, out=r), out=r)
    return gram


def rbf(
    X: ArrayLike,
    Z: ArrayLike | None = None,
    *,
    gamma: float | None = None,
    n_threads: int | None = None,
) -> Array:
    """``exp(-gamma * |x - z|^2)``.

    Examples
    --------
    >>> rbf([[0.0]], [[1.0]], gamma=1.0).round(3)
    array([[0.368]])
    """
    X, Z, gamma, dtype = _read(X, Z, gamma)
    exponent = _squared_distances(X, Z, -gamma, n_threads)
    return np.exp(exponent, out=exponent).astype(dtype, copy=False)


def laplacian(
    X: ArrayLike,
    Z: ArrayLike | None = None,
    *,
    gamma: float | None = None,
    n_threads: int | None = None,
) -> Array:
    """``exp(-gamma * sum(|x - z|))``. It uses no BLAS, so it always runs on one thread.

    Examples
    --------
    >>> laplacian([[0.0, 0.0]], [[1.0, 1.0]], gamma=0.5).round(3)
    array([[0.368]])
    """
    X, Z, gamma, dtype = _read(X, Z, gamma)
    exponent = cdist(X, Z, "cityblock")
    exponent *= -gamma
    return np.exp(exponent, out=exponent).astype(dtype, copy=False)


def matern32(
    X: ArrayLike,
    Z: ArrayLike | None = None,
    *,
    gamma: float | None = None,
    n_threads: int | None = None,
) -> Array:
    """``(1 + r) exp(-r)`` with ``r = sqrt(6 gamma) |x - z|``.

    Examples
    --------
    >>> matern32([[0.0]], [[1.0]], gamma=1 / 6).round(3)
    array([[0.736]])
    """
    X, Z, gamma, dtype = _read(X, Z, gamma)
    gram = _matern(_squared_distances(X, Z, 6 * gamma, n_threads), lambda r: 1 + r)
    return gram.astype(dtype, copy=False)


def matern52(
    X: ArrayLike,
    Z: ArrayLike | None = None,
    *,
    gamma: float | None = None,
    n_threads: int | None = None,
) -> Array:
    """``(1 + r + r^2 / 3) exp(-r)`` with ``r = sqrt(10 gamma) |x - z|``.

    Examples
    --------
    >>> matern52([[0.0]], [[1.0]], gamma=0.1).round(3)
    array([[0.858]])
    """
    X, Z, gamma, dtype = _read(X, Z, gamma)
    gram = _matern(_squared_distances(X, Z, 10 * gamma, n_threads), lambda r: 1 + r * (1 + r / 3))
    return gram.astype(dtype, copy=False)


def linear(X: ArrayLike, Z: ArrayLike | None = None, *, n_threads: int | None = None) -> Array:
    """The inner product of x and z.

    Examples
    --------
    >>> linear([[1.0, 2.0]], [[3.0, 4.0]])
    array([[11.]])
    """
    X, Z, _, dtype = _read(X, Z, None)
    return _inner_products(X, Z, n_threads).astype(dtype, copy=False)


def polynomial(
    X: ArrayLike,
    Z: ArrayLike | None = None,
    *,
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
    n_threads: int | None = None,
) -> Array:
    """``(gamma * x.z + coef0) ** degree``.

    Examples
    --------
    >>> polynomial([[1.0]], [[2.0]], gamma=1.0, degree=2)
    array([[9.]])
    """
    X, Z, gamma, dtype = _read(X, Z, gamma)
    base = _inner_products(gamma * X, Z, n_threads)
    base += coef0
    gram = base.copy()
    for _ in range(degree - 1):  # far quicker than numpy's power
        gram *= base
    return gram.astype(dtype, copy=False)
