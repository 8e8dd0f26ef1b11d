"""What a kernel sees in place of the features, learned from the data.

That is a metric, ranks or warped features; or a few dense features in place of many or sparse ones.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse import issparse
from sklearn.utils.extmath import randomized_svd

from ..._backend.linalg import times_columns
from ..._backend.native import core, threads
from ..._data.rows import Block, LocalRows
from ..._penalised.designs.scaling import identity, standardizer
from ..._predictors.heads import OrderedHead, SortedHead
from ..._predictors.kernel import InputMap
from ..._predictors.latent import KernelLatent, LinearLatent
from ..._predictors.models import LatentModel
from ..._predictors.wide import Projection, scaled_columns
from ..._typing import Array

# Rows on which gradients are averaged: enough to put a relevance within a few percent.
METRIC_ROWS = 1500
# Knots of the map to ranks, which is then right to within 1% of the distinct values.
_KNOTS = 128
# Pieces of each warped feature: as many as resolve a sharp step, but fewer when there are many
# features, so that all together have about `_ALL_PIECES`.
_MOST_PIECES, _FEWEST_PIECES, _ALL_PIECES = 24, 4, 400
# A piece keeps this share of the mean length, since a feature may act there through others.
_LEAST_LENGTH = 0.3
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


def _gradient_products(model: LatentModel, points: Array, weights: Array, full: bool) -> Array:
    """Summed outer products (or squares) of the fitted cumulative shares' input gradients."""
    latent = model.latent
    assert isinstance(latent, KernelLatent)
    assert isinstance(model.head, OrderedHead | SortedHead)
    total = np.zeros((points.shape[1],) * (2 if full else 1))
    for start in range(0, len(points), 256):
        part = points[start : start + 256]
        scores = latent.coef @ latent.kernel.gram(part, latent.centres).T
        squares = (
            0.5 / np.cosh(np.clip(model.head.thresholds[:, None] - scores, -99, 99) / 2)
        ) ** 4
        if len(scores) == 1:
            squares = squares.sum(axis=0, keepdims=True)
        factors = np.sqrt(squares * weights[start : start + 256])
        gradients = latent.kernel.gradients(part, latent.centres, latent.coef) * factors[:, :, None]
        flat = gradients.reshape(-1, points.shape[1])
        total += flat.T @ flat if full else np.einsum("ij,ij->j", flat, flat)
    return total


def learn_metric(model: LatentModel, sample: Block, full: bool) -> InputMap:
    """The model's inputs, stretched along the directions in which its predictions change.

    This is a step of the recursive feature machine (Radhakrishnan and others, 2024).
    The total variance stays, so gamma keeps its meaning.
    """
    assert isinstance(model.latent, KernelLatent)
    inputs, weights = model.latent.inputs, sample.full_weights()
    points = inputs(sample.X)
    products = _gradient_products(model, points, weights, full)
    if full:
        values, vectors = linalg.eigh(products)
        root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    else:
        root = np.sqrt(products)
    centred = points - np.average(points, axis=0, weights=weights)
    before = weights @ np.square(centred).sum(axis=1)
    after = weights @ np.square(centred @ root if full else centred * root).sum(axis=1)
    if not after > 1e-30 * before:  # a constant fit says nothing about directions
        return inputs
    root *= np.sqrt(before / after)
    if inputs.matrix is None:
        return replace(inputs, matrix=root) if full else replace(inputs, scale=inputs.scale * root)
    return replace(inputs, matrix=inputs.matrix @ root if full else inputs.matrix * root)


def relevances(inputs: InputMap, plain: InputMap) -> Array:
    """Each feature's share of the squared distance under `inputs`, relative to `plain`."""
    stretch = np.square(inputs.scale / np.where(plain.scale > 0, plain.scale, 1.0))
    if inputs.matrix is not None:
        stretch *= np.square(inputs.matrix).sum(axis=1)
    return stretch / (stretch.sum() or 1.0)


def rank_inputs(block: Block) -> InputMap:
    """Each feature replaced by its standardised mid-rank, which tames skew and outliers."""
    weights, count = block.full_weights(), block.X.shape[1]
    knots = np.empty((count, 2, _KNOTS))
    for feature, column in enumerate(block.X.T):
        values, places = np.unique(column, return_inverse=True)
        mass = np.bincount(places, weights) / weights.sum()
        kept = np.linspace(0, len(values) - 1, _KNOTS).round().astype(np.intp)
        knots[feature] = values[kept], (mass.cumsum() - mass / 2)[kept]
    return _standardized_after(knots, block)


def warped_inputs(block: Block) -> InputMap:
    """Each feature stretched where an additive fit changes fast along it, then standardised.

    The map is monotone. It lets one kernel width serve both sharp steps and long flat stretches.
    """
    weights, count = block.full_weights() / block.full_weights().mean(), block.X.shape[1]
    pieces = min(max(_ALL_PIECES // count, _FEWEST_PIECES), _MOST_PIECES)
    places = np.linspace(0, len(block) - 1, pieces + 1).round().astype(np.intp)
    edges = np.sort(block.X, axis=0)[places].T.astype(np.float64)
    widths = np.diff(edges)
    feature, piece = np.nonzero(widths)
    ramps = ((block.X[:, feature] - edges[feature, piece]) / widths[feature, piece]).clip(0, 1)
    ramps = np.subtract(ramps, weights @ ramps / len(block), order="C")
    # The penalty suits signal and noise of equal size, with the signal spread over all ramps.
    gram = core.weighted_gram(ramps, weights, threads()) + len(feature) * np.eye(len(feature))
    targets = times_columns(block.target.cumsum(axis=1)[:, :-1].T * weights, ramps).T
    rises = np.linalg.norm(linalg.solve(gram, targets, assume_a="pos"), axis=1)
    mean = np.bincount(feature, rises)[feature] / np.bincount(feature)[feature]
    lengths = np.zeros(edges.shape)
    lengths[feature, piece + 1] = rises / (mean + 1e-12) + _LEAST_LENGTH
    return _standardized_after(np.stack([edges, lengths.cumsum(axis=1)], axis=1), block)


def _standardized_after(knots: Array, block: Block) -> InputMap:
    bent = replace(identity(len(knots)), knots=knots)(block.X)
    return replace(standardizer(LocalRows(replace(block, X=bent))), knots=knots)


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
