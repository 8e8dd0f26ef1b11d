"""Seeded problems, and the real tables."""

from pathlib import Path

import numpy as np
from scipy.special import expit


def latent_shares(rows, classes, seed=0):
    """Latent scores, thresholds and shares for the likelihood."""
    rng = np.random.default_rng(seed)
    shares = rng.random((rows, classes))
    shares /= shares.sum(axis=1, keepdims=True)
    return 2 * rng.normal(size=rows), np.linspace(-2, 2, classes - 1), shares


def linear_labels(rows, features, classes, seed=0):
    """Normal features, and labels from a true linear model whose latent score has variance 2."""
    rng = np.random.default_rng(seed)
    X, coef = rng.normal(size=(rows, features)), rng.normal(size=features)
    noisy = X @ coef * np.sqrt(2 / (coef @ coef)) + rng.logistic(size=rows)
    return X, np.searchsorted(np.quantile(noisy, np.arange(1, classes) / classes), noisy)


def embeddings(rows, features, classes, spectrum, seed=0):
    """Correlated float32 features, and labels from a true linear model.

    With "factors", 64 common factors hold four fifths of the variance. With "power law", the k-th
    principal component has variance 1 / k, so no low rank holds most of it.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, features), np.float32)
    if spectrum == "factors":
        loadings = rng.standard_normal((64, features), np.float32) / 8
        X = rng.standard_normal((rows, 64), np.float32) @ loadings + X / 2
    else:
        variances = 1 / np.arange(1, features + 1)
        axes = np.linalg.qr(rng.standard_normal((features, features)))[0]
        X = X @ (np.sqrt(variances / variances.mean())[:, None] * axes).astype(np.float32)
    latent = X @ rng.standard_normal(features, np.float32)
    noisy = 2 * latent / latent.std() + rng.logistic(size=rows)
    return X, np.searchsorted(np.quantile(noisy, np.arange(1, classes) / classes), noisy)


def smooth_shares(rows, features, classes, seed=0):
    """Normal features, and noisy shares from a curved latent score."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    latent = 2 * np.sin(X.sum(axis=1) / np.sqrt(features)) + X[:, 0] ** 2 / 2
    cumulative = expit(np.linspace(-2, 3, classes - 1) - latent[:, None])
    draws = rng.gamma(50 * np.diff(cumulative, prepend=0, append=1) + 1e-3)
    return X, draws / draws.sum(axis=1, keepdims=True)


def real_table(folder, name):
    """Features, and the y_ columns as shares."""
    path = Path(folder) / f"{name}.csv"
    with path.open() as file:
        is_target = np.array([column.startswith("y_") for column in file.readline().split(",")])
        values = np.loadtxt(file, delimiter=",")
    Y = values[:, is_target]
    return np.ascontiguousarray(values[:, ~is_target]), Y / Y.sum(axis=1, keepdims=True)
