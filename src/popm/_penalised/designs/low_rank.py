"""A wide Hessian as F'F plus a diagonal, where F has few rows (Nyström's approximation)."""

import numpy as np
from scipy.linalg import pinvh
from scipy.linalg.lapack import dpstrf

from ..._backend.linalg import product
from ..._backend.native import core, threads
from ..._solvers.hessian import Hessian
from ..._typing import Array

# The share of a matrix's largest entry below which sums of products are rounding.
_FLOAT32_NOISE, _FLOAT64_NOISE = 1e-5, 1e-11


def _whitened(vectors: Array, products: Array, cutoff: float) -> Array:
    """``inv(L) vectors``, where ``L L'`` is `products` without its dependent rows."""
    if not (largest := products.diagonal().max(initial=0)) > 0:
        return vectors[:0]
    upper, order, rank, _ = dpstrf(products, tol=cutoff * largest)
    kept = vectors[order[:rank] - 1]
    core.solve_lower(np.ascontiguousarray(upper[:rank, :rank].T), kept, threads())
    return kept


def basis_of(probes: Array) -> Array:
    """Orthonormal rows with the span of `probes`."""
    square = core.weighted_gram(probes.T, np.ones(probes.shape[1]), threads())
    return _whitened(probes, square, _FLOAT64_NOISE)


def sketched(basis: Array, sums: tuple[Array, ...], rough: bool) -> Hessian:
    """From the `sums` of `linear_sums.hessian` for `basis`.

    F'F equals the Schur complement on `basis`, and is less elsewhere. The diagonal is what is left.
    """
    images, cross, inner, coupling, squares = sums
    noise = _FLOAT32_NOISE if rough else _FLOAT64_NOISE
    size = np.sqrt(inner.diagonal() + np.finfo(float).tiny)[:, None]
    follow = pinvh(inner / size / size.T, rtol=_FLOAT64_NOISE) @ (cross / size) / size
    images -= (basis @ cross.T) @ follow
    factor = _whitened(images, product(basis, images.T), noise)
    left = squares - np.einsum("kj,kj->j", cross, follow) - np.einsum("kj,kj->j", factor, factor)
    diagonal = np.maximum(left, noise * squares)
    return Hessian(np.zeros((0, 0)), cross, inner, coupling, diagonal, factor)
