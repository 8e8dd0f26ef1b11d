"""Finds combinations of features that are constant on the training rows."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from ..._backend.linalg import is_definite
from ..._data.rows import Rows
from ..._predictors.kernel import InputMap
from ..._predictors.latent import LinearLatent
from ..._typing import Array
from .linear_sums import correlate

# An eigenvalue of the correlation matrix below this, relative to the largest, is rounding.
_COLLINEAR = 1e-13
# Passes over the rows that the probe may take: about as many as a slow fit.
_PROBE_STEPS = 200
# The probe has a standard normal part in each null direction, whose square is next to never less.
_LEAST_PART = 1e-10


def null_space(correlation: Array) -> Array:
    """Orthonormal columns."""
    if is_definite(correlation, len(correlation) * _COLLINEAR):
        return correlation[:, :0]
    values, vectors = linalg.eigh(correlation)
    return vectors[:, values <= _COLLINEAR * values[-1]]


def finds_null_vector(rows: Rows, inputs: InputMap) -> bool:
    """Whether conjugate gradients leave part of a random vector that the features ignore."""
    size = rows.n_features

    def times_correlation(vector: Array) -> Array:
        latent = LinearLatent(inputs.shift, (vector * inputs.scale)[None])
        return rows.sum(correlate, latent)[0] * inputs.scale / rows.extent.weight

    probe = np.random.default_rng(0).standard_normal(size) * (inputs.scale > 0)
    operator = LinearOperator((size, size), times_correlation, dtype=np.float64)
    left = probe - cg(operator, times_correlation(probe), rtol=1e-12, maxiter=_PROBE_STEPS)[0]
    square = left @ left
    return bool(square > _LEAST_PART and left @ times_correlation(left) < _COLLINEAR * square)
