"""Gram matrices and products with them, on each instruction set."""

import inspect
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import pairwise_kernels
from support import KERNELS, assert_close

from popm import kernels, reference
from popm._backend.native import core

# Each side of every vector width, panel, block of rows and tile.
SIZES = (0, 1, 2, 3, 4, 5, 7, 8, 9, 11, 12, 13, 23, 24, 25, 47, 48, 49, 239, 240, 241, 257, 481)
WIDTHS = (1, 2, 3, 7, 15, 16, 17, 63, 64, 65, 130)
SHAPES = [
    *zip(SIZES, SIZES[::-1], WIDTHS * 3, strict=False),
    *zip(SIZES, SIZES, WIDTHS[::-1] * 3, strict=False),
]
LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "Fortran float32": lambda X: np.asfortranarray(X, np.float32),
    "padded rows": lambda X: np.pad(X, [(0, 0), (0, 3)], constant_values=np.nan)[:, : X.shape[1]],
}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


@pytest.mark.parametrize("name", KERNELS)
def test_the_reference_matches_scikit_learn_and_the_native_signature(name):
    X, Z = normal(9, 4), normal(7, 4)
    settings = {"linear": {}, "polynomial": {"gamma": 0.3, "degree": 4, "coef0": 0.5}}
    settings = settings.get(name, {"gamma": 0.3})
    if name.startswith("matern"):
        expected = Matern(0.6**-0.5, nu=int(name[-2]) / 2)(X, Z)
    else:
        expected = pairwise_kernels(X, Z, name, **settings)
    for module in (reference, kernels):
        assert_close(getattr(module, name)(X, Z, n_threads=1, **settings), expected, 1e-12)
    plain, native = (inspect.signature(getattr(m, name)).parameters for m in (reference, kernels))
    assert [(p.name, p.kind, p.default) for p in plain.values()] == [
        (p.name, p.kind, p.default) for p in native.values()
    ]


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        *product(KERNELS, ["C", "Fortran float32"]),
        *product(["rbf"], ["Fortran", "float32", "padded rows"]),
    ],
)
def test_gram_matches_the_reference_on_ragged_sizes(isa, name, layout):
    for rows, centres, width in SHAPES:
        X, Z = LAYOUTS[layout](normal(rows, width)), LAYOUTS[layout](normal(centres, width, seed=1))
        gram, expected = getattr(kernels, name)(X, Z), getattr(reference, name)(X, Z)
        assert gram.dtype == expected.dtype == X.dtype
        within = 2e-7 if X.dtype == np.float32 else 1e-13
        assert_close(gram, expected, within * abs(expected).max(initial=1))


@pytest.mark.parametrize("name", KERNELS)
def test_gram_of_one_table_is_exactly_symmetric(isa, name):
    for rows, _, width in SHAPES[: len(SIZES)]:
        X = normal(rows, width)
        gram, expected = getattr(kernels, name)(X), getattr(reference, name)(X)
        assert_array_equal(gram, gram.T)
        assert_close(gram, expected, 1e-13 * abs(expected).max(initial=1))
        if name not in ("linear", "polynomial"):
            assert (gram.diagonal() == 1).all()


@pytest.mark.parametrize("degree", [1, 2, 3, 4, 5, 8, 13])
def test_polynomial_degrees(isa, degree):
    X = normal(14, 3)
    expected = (0.2 * X @ X.T + 2) ** degree
    assert_allclose(kernels.polynomial(X, gamma=0.2, degree=degree, coef0=2), expected, rtol=1e-13)


@pytest.mark.parametrize("width", [2, 16, 40, 200])
@pytest.mark.parametrize("offsets", [[1e8], [1e9], [1e8, -1e8, 0], [1e3, 2e3], [30, 0]], ids=str)
def test_far_off_clusters_keep_their_digits(isa, width, offsets):
    X = normal(70, width) + np.resize(offsets, (70, 1))
    Z = normal(50, width) + np.sort(np.resize(offsets, 50))[:, None]
    for other in (Z, X):
        squares = cdist(X, other, "sqeuclidean") / width  # by direct differences
        r = np.sqrt(6 * squares)
        assert_close(kernels.rbf(X, other), np.exp(-squares), 1e-12)
        assert_close(kernels.matern32(X, other), (1 + r) * np.exp(-r), 1e-12)


@pytest.mark.parametrize("width", [2, 20])
@pytest.mark.parametrize("name", KERNELS[:4])
def test_distances_that_overflow_give_zero(isa, name, width):
    X = np.array([[-1e300], [0], [1e300], [1e200], [1e155]]) * np.ones(width)
    assert_array_equal(getattr(kernels, name)(X), np.eye(5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.rbf([[1.0, 2.0]], [[1.0]]), "X has 2 features but Z has 1"),
        (lambda: kernels.rbf([[1.0]], [[0.0], [np.nan]]), "Z has NaN in row 1"),
        (lambda: kernels.rbf([1.0, 2.0]), "X must be a 2-D table"),
        (lambda: kernels.rbf([[1.0]], gamma=-1), "gamma must be"),
        (lambda: kernels.rbf([[1.0]], n_threads=0), "n_threads must be"),
        (lambda: kernels.polynomial([[1e200]]), "overflows"),
        (lambda: kernels.linear(np.float32([[1e30]])), "overflows"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_products_and_moments_of_plain_features(isa, layout):
    for (rows, width, _), scores in zip(
        [*SHAPES, (2100, 9, 0)], [1, 2, 3, 4, 5] * 10, strict=False
    ):
        X, weights = LAYOUTS[layout](normal(rows, width)), abs(normal(rows))
        coef, values = normal(scores, width, seed=1), normal(scores, rows, seed=2)
        for shift in (None, normal(width)):
            features, plain = (
                core.Features(X, shift),
                X - (np.zeros(width) if shift is None else shift),
            )
            assert_close(core.multiply(features, coef, 2), coef @ plain.T, 1e-11)
            assert_close(core.multiply_transposed(features, values, 2), values @ plain, 1e-11)
            expected = [weights @ plain, weights @ plain**2]
            assert_close(core.moments(X, shift, weights, 2), expected, 1e-10)
        assert_close(core.moments(X, shift, None, 2)[0], plain.sum(axis=0), 1e-9)


@pytest.mark.parametrize("layout", ["C", "Fortran float32"])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "matern52", "polynomial"])
def test_fused_kernel_products(isa, name, layout):
    for (rows, centres, width), scores in zip(SHAPES, [1, 2, 3, 4, 5] * 10, strict=False):
        X, Z = LAYOUTS[layout](normal(rows, width)), normal(centres, width, seed=1)
        shift, scale = normal(width) / 3, 1 / (1 + abs(normal(width, seed=1)))
        features = core.Features(X, shift, scale, Z, name, 1 / width, 1.0, 3)
        gram = getattr(reference, name)((X - shift) * scale, Z)
        coef, values = normal(scores, centres, seed=2), normal(scores, rows, seed=3)
        assert_close(core.multiply(features, coef, 2), coef @ gram.T, 1e-10)
        assert_close(core.multiply_transposed(features, values, 2), values @ gram, 1e-10)


def test_packed_gram_and_its_product(isa):
    for rows, scores in product((*SIZES, 700), (1, 2, 5)):
        X, vectors = normal(rows, 3), normal(scores, rows, seed=1)
        gram = reference.rbf(X, gamma=0.5)
        features = core.Features(X, None, None, X, "rbf", 0.5, 0.0, 1)
        packed = core.tabulate(features, "packed", False, 2)
        assert_close(packed, gram[np.tril_indices(rows)], 1e-13)
        assert_close(core.multiply_packed(packed, vectors, 2), vectors @ gram, 1e-11)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("rows", "width"), [(0, 3), (3, 0), (1, 1), (1, 5), (5, 1), (700, 330)])
def test_linear_algebra_matches_numpy(rows, width, order):
    X, weights = np.asarray(normal(rows, width), order=order), abs(normal(rows))
    gram = core.weighted_gram(X, weights, 2)
    assert_close(gram, X.T * weights @ X, 1e-10)

    B, out = np.asarray(normal(width, 7), order=order), np.ones((rows, 7))
    core.matrix_product(2.0, X, B, -3.0, out, 2)
    assert_close(out, 2 * X @ B - 3, 1e-11)

    factor, solved = gram + np.eye(width), np.array(X.T, order="C")
    assert core.cholesky(factor, 2)
    assert_close(np.tril(factor), np.linalg.cholesky(gram + np.eye(width)), 1e-10)
    core.solve_lower(factor, solved, 2)
    assert_close(np.tril(factor) @ solved, X.T, 1e-11)
    assert not width or not core.cholesky(gram - 1e6 * np.eye(width), 2)
