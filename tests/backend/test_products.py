"""The weighted Gram matrix, in both precisions."""

import numpy as np
import pytest

from popm._backend import native


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(1, 1), (7, 49), (300, 5), (700, 130)])
@pytest.mark.parametrize("rough", [False, True])
def test_weighted_products_on_each_instruction_set(rough, shape, order, isa):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=shape).astype(np.float32, order), rng.random(shape[0])
    (shift, scale), vectors = rng.random((2, shape[1])), rng.normal(size=(11, shape[1]))
    Z = (X - shift) * scale
    gram = Z.T * weights @ Z
    for given, expected in ((None, gram), (vectors, vectors @ gram)):
        found = native.core.weighted_gram(X, weights, 2, shift, scale, rough, given)
        assert abs(found - expected).max() < (1e-5 if rough else 1e-13) * abs(expected).max()
