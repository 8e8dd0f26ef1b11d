"""Input maps that are learned from the data: a metric, and ranks."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from .._data.rows import Block, LocalRows
from .._designs.scaling import standardizer
from .._predictors.heads import SoftmaxHead
from .._predictors.kernel import InputMap
from .._predictors.latent import KernelLatent
from .._predictors.models import LatentModel
from .._typing import Array

METRIC_ROWS = 1500
_KNOTS = 128


def _gradient_products(model: LatentModel, points: Array, weights: Array, full: bool) -> Array:
    """Summed outer products (or squares) of the fitted cumulative shares' input gradients."""
    latent = model.latent
    assert isinstance(latent, KernelLatent)
    assert not isinstance(model.head, SoftmaxHead)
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
    ranks = InputMap(np.zeros(count), np.ones(count), knots=knots)
    return replace(standardizer(LocalRows(replace(block, X=ranks(block.X)))), knots=knots)
