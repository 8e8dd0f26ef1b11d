"""A few dense features in place of many or sparse ones, so that a kernel can afford them."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.extmath import randomized_svd

from ..._data.rows import Block, LocalRows
from ..._penalised.designs.scaling import standardizer
from ..._predictors.latent import LinearLatent
from ..._predictors.wide import Projection, scaled_columns
from ..._typing import Array

# As many as a learned metric can still weigh on a few hundred rows.
_SCREENED = 32
# The part of the weakest screened column's squared correlation that is put down to chance.
_CHANCE = 0.9
# Kernel values cost about as much as the solver's work on them at this many features.
_COMPONENTS = 96
# Components with less than this share of the first one's deviation are instrument noise.
_FAINT = 1e-3
# Rows that settle the leading components.
_COMPONENT_ROWS = 2000
# Sparse columns, the most varied first, that components are made of. Their loadings take 8 MB.
_COMPONENT_COLUMNS = 10_000
# More than the counts of a common word take in short texts.
_MANY_VALUES = 20


def _measurements(X: Any) -> Array:
    """The numbers of the columns of a sparse matrix that are mostly filled, with many values."""
    filled = np.flatnonzero(np.bincount(X.indices, minlength=X.shape[1]) > X.shape[0] / 2)
    values = np.sort(X[:, filled].toarray(), axis=0)
    return filled[np.count_nonzero(np.diff(values, axis=0), axis=0) >= _MANY_VALUES]


def sparse_columns(block: Block) -> tuple[Array, Array, Array]:
    """The columns with entries, a scale for each, and their variances once scaled.

    Standardising would blow up rare columns, so those are only brought into line with the rest.
    Measurements, such as a price among words, are standardised.
    """
    columns = np.unique(block.X.indices).astype(np.intp) if block.X.nnz else np.arange(1)
    part, weights = block.X[:, columns], block.full_weights() / block.full_weights().sum()
    largest = abs(part).max(axis=0).toarray().ravel()
    scale = 1 / np.maximum(largest, np.quantile(largest, 0.9, method="lower") or 1.0)
    part = scaled_columns(block.X, columns, scale)
    variances = np.maximum(weights @ (part * part) - (weights @ part) ** 2, 0)
    measured = _measurements(part)
    # Together they get no more variance than the other columns have.
    each = min((variances.sum() - variances[measured].sum()) / max(len(measured), 1), 1.0) or 1.0
    scale[measured] *= np.sqrt(each / part[:, measured].toarray().var(axis=0))
    variances[measured] = each
    return columns, scale, variances


def screened(block: Block, count: int = _SCREENED) -> Projection:
    """The columns that correlate most with the cumulative shares, scaled by how much.

    A dense column's distance from its mean is tried too, which shows a peak or a trough.
    """
    weights, cumulative = block.full_weights(), block.target.cumsum(axis=1)
    residuals = (cumulative - np.average(cumulative, axis=0, weights=weights)).T * weights
    if issparse(block.X):
        columns, scale, variances = sparse_columns(block)
        X, shift = block.X[:, columns], np.zeros(len(columns))
        scale = scale / np.sqrt(np.where(variances > 1e-12, variances, np.inf))
    else:
        inputs = standardizer(LocalRows(block))
        X, columns, shift, scale = block.X, np.arange(block.X.shape[1]), inputs.shift, inputs.scale
    strengths = np.linalg.norm((residuals @ X) * scale, axis=0)
    if issparse(X):  # a measurement can act in ways that no correlation shows
        strengths[_measurements(X)[: count // 2]] = np.inf
    else:
        distances = inputs(X)
        np.abs(distances, out=distances)
        deviations = np.sqrt(np.maximum(1 - (weights @ distances / weights.sum()) ** 2, _FAINT))
        strengths = np.maximum(
            strengths, np.linalg.norm(residuals @ distances, axis=0) / deviations
        )
    kept = np.sort(np.argsort(-strengths, kind="stable")[:count])
    scale = scale[kept]
    if not issparse(X) and strengths.any():
        # The weakest of these were kept by chance, and their distances would drown the others'.
        excess = strengths[kept] ** 2 - _CHANCE * strengths[kept].min() ** 2
        scale *= np.sqrt(excess / excess.mean())
    return Projection(columns[kept], LinearLatent(shift[kept], np.diag(scale)))


def components(block: Block) -> Projection:
    """Leading principal components, each divided by the root of its deviation.

    In spectra and other correlated features the faint components carry signal, which plain
    distances drown. Full whitening would raise their noise as much, so this goes half way.
    """
    sample, columns = LocalRows(block).sample(_COMPONENT_ROWS), None
    if issparse(block.X):
        columns, scale, variances = sparse_columns(block)
        kept = np.sort(np.argsort(-variances, kind="stable")[:_COMPONENT_COLUMNS])
        columns, scale, shift = columns[kept], scale[kept], np.zeros(len(kept))
        points = scaled_columns(sample.X, columns, scale)
    else:
        inputs = standardizer(LocalRows(block))
        points, shift, scale = inputs(sample.X), inputs.shift, inputs.scale
    count = min(_COMPONENTS, *points.shape)
    _, values, vectors = randomized_svd(points, count, n_iter=2, random_state=0)
    count = max(1, np.count_nonzero(values > _FAINT * values[0]))
    values = values[:count] if values[0] else np.ones(1)
    # The mean variance is 1, as that of standardised features is.
    lengths = np.sqrt(len(sample) / (values * values.mean()))
    coef = np.ascontiguousarray(vectors[:count] * lengths[:, None] * scale)
    return Projection(columns, LinearLatent(shift, coef))
