"""A fitted linear model joined again to its data, in coordinates that are safe to invert."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse import issparse

from .._backend.memory import require_memory
from .._data import read_features
from .._data.messages import listing
from .._data.rows import Block, LocalRows
from .._data.tables import for_core
from .._designs.scaling import standardizer
from .._estimators.linear import ProportionalOdds
from .._typing import Array, Table
from ._likelihood import Derivatives, Likelihood
from ._wrapped import Wrapped, unwrap

_COLLINEAR = 1e-13
_OTHER_DATA = (
    "X, Y and sample_weight are not the data that the model was fitted on: {}. Pass the same "
    "three as to fit, or fit the model again"
)


@dataclass(frozen=True)
class Fit:
    """Rows with weight and classes that are not empty. `point` is the estimate."""

    model: ProportionalOdds
    classes: Array
    names: list[str]
    kept: Array  # which of the caller's rows these are
    standard: Array  # the features, standardised
    scale: Array  # 1 / SD, or 0 for a constant
    basis: Array  # the directions of `standard` that the data tell apart
    null: Array  # the others
    likelihood: Likelihood
    point: Array
    at: Derivatives

    def flaw(self) -> str | None:
        """Why no error or test of this fit would mean anything."""
        if self.model.alpha > 0:
            return (
                f"the penalty (alpha={self.model.alpha:g}) shrinks the estimates towards 0 by an "
                "unknown amount; fit with alpha=0 for errors and tests"
            )
        if self.model._separated:
            return (
                "there is separation: some features split the classes exactly, so the best "
                "coefficients are infinite; drop those features, or merge classes"
            )
        if not self.model.converged_:
            return "the fit did not converge; raise max_iter"
        return None

    def to_user(self) -> tuple[Array, Array]:
        """The map from `point` to `coef_` and the thresholds, and which the data determine."""
        features, rank = self.basis.shape
        cuts = len(self.point) - rank
        jacobian = np.zeros((features + cuts, rank + cuts))
        jacobian[:features, 1 : rank + 1] = self.scale[:, None] * self.basis
        jacobian[features:, [0, *range(rank + 1, rank + cuts)]] = np.tri(cuts)
        origin = self.model._fitted()[0].latent.centre
        jacobian[features:] += origin @ jacobian[:features]
        free = (abs(self.null) > 1e-6).any(axis=1)
        offset = (origin * self.scale)[free]
        drifts = (abs(offset @ self.null[free]) > 1e-6 * (1 + abs(offset).sum())).any()
        return jacobian, np.append(~free & (self.scale > 0), np.full(cuts, not drifts))

    def is_votes(self) -> bool:
        """Whether the shares times the weights are whole numbers."""
        votes = self.likelihood.shares * self.likelihood.weights[:, None]
        return bool(np.allclose(votes, np.rint(votes), rtol=1e-9, atol=1e-6) and votes.max() > 0.5)

    def is_labels(self) -> bool:
        """Whether each row is one label, given a whole number of times."""
        return self.is_votes() and bool((self.likelihood.shares.max(axis=1) == 1).all())


def read_fit(model: Any, X: Table, Y: Table, sample_weight: Table) -> Fit:
    wrapped = unwrap(model)
    model = wrapped.estimator
    if not isinstance(model, ProportionalOdds):
        raise TypeError(
            f"model must be a ProportionalOdds, since {type(model).__name__} has no coefficient "
            "for each feature; DirichletIntervals and ConformalBands serve any estimator"
        )
    values, _ = read_features(wrapped.features(X), sparse=True, fitted=model)
    block = wrapped.observed(values, X, Y, sample_weight)
    (rows, features), classes = values.shape, len(wrapped.classes)
    require_memory(
        8.0 * (rows * (6 * features + 16 * classes) + 8 * (features + classes) ** 2),
        f"inference on {rows:,} rows of {features:,} features",
        "use fewer features, or merge equal rows into counts",
    )
    kept = block.full_weights() > 0
    block = block.take(np.flatnonzero(kept))
    fitted, present = model._fitted()
    weights = block.full_weights()
    mass = weights @ block.target / weights.sum()
    if (differ := (mass > 1e-200) != present).any():
        reason = f"the classes {listing(wrapped.classes[differ])} are empty in only one of them"
        raise ValueError(_OTHER_DATA.format(reason))

    dense = for_core(block.X.toarray() if issparse(block.X) else block.X)
    scale = standardizer(LocalRows(Block(dense, block.target, block.weights))).scale
    standard = (dense - fitted.latent.centre) * scale
    basis, null = _directions(standard, weights, scale > 0)
    ones = np.ones((len(standard), 1))
    first = np.hstack([ones, -standard @ basis])
    likelihood = Likelihood(fitted.head.link, first, ones, block.target[:, present], weights)
    coef = fitted.latent.coef[0] / np.where(scale > 0, scale, 1.0)
    point = np.concatenate([fitted.head.thresholds[:1], coef @ basis, fitted.head.gaps])
    for row in np.flatnonzero(kept)[likelihood.impossible(point)[:1]]:
        raise ValueError(
            f"Y row {row} has a share in a class that the model gives none, to within 1e-290; pass "
            "the data that it was fitted on, check that row, or use a link with heavier tails"
        )
    names = _names(wrapped, features)
    at = likelihood.derivatives(point)
    fit = Fit(
        model, wrapped.classes, names, kept, standard, scale, basis, null, likelihood, point, at
    )
    _check_optimum(fit, coef)
    return fit


def _directions(standard: Array, weights: Array, varies: Array) -> tuple[Array, Array]:
    axes = np.eye(len(varies))[:, varies]
    if not varies.any():
        return axes, axes
    centred = standard[:, varies] - np.average(standard[:, varies], axis=0, weights=weights)
    values, vectors = linalg.eigh((centred.T * weights) @ centred)
    flat = values <= _COLLINEAR * values[-1]
    return (axes @ vectors[:, ~flat] if flat.any() else axes), axes @ vectors[:, flat]


def _check_optimum(fit: Fit, coef: Array) -> None:
    """On its own data, and hardly on any other, a converged model has no gradient left."""
    model = fit.model
    if not (model.converged_ or model._separated):
        return
    penalty = model.alpha * (np.ones(len(coef)) if model.standardize else fit.scale**2)
    gradient, curvature = fit.at.gradient.copy(), abs(fit.at.information.diagonal())
    slopes = slice(1, fit.basis.shape[1] + 1)
    gradient[slopes] -= (penalty * coef) @ fit.basis
    curvature[slopes] += penalty @ fit.basis**2
    total = fit.likelihood.weights.sum()
    left = abs(gradient) / total / np.sqrt(np.maximum(curvature / total, 1))
    if left.max() > max(3 * model.tol, 1e-7 if model.converged_ else 1e-3):
        raise ValueError(_OTHER_DATA.format("its estimates are not the best for them"))


def _names(wrapped: Wrapped, count: int) -> list[str]:
    names = getattr(wrapped.estimator, "feature_names_in_", None)
    if names is None:
        for step in wrapped.steps:
            if not hasattr(step, "get_feature_names_out"):
                names = None
                break
            names = step.get_feature_names_out(names)
    return [f"x{at}" for at in range(count)] if names is None else [str(name) for name in names]
