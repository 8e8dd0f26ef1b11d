"""A fitted linear model joined again to its data, in coordinates that are safe to invert."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import issparse

from .._backend.memory import require_memory
from .._data import (
    DataWarning,
    check_parameters,
    check_same_order,
    check_target,
    check_weights,
    read_features,
    warn,
)
from .._data.frames import require_in_memory
from .._data.messages import listing, quietly
from .._data.parameters import FLAG, NONE
from .._data.rows import Block, Dataset, LocalRows
from .._data.tables import for_core
from .._data.target import check_lengths
from .._estimators.linear import ProportionalOdds
from .._estimators.linear_cv import ProportionalOddsCV
from .._families.precision import effective_votes
from .._mle.newton import Derivatives, LinearLikelihood
from .._mle.units import Units
from .._penalised.designs.scaling import standardizer
from .._selection.weighting import precision_in_use
from .._typing import Array, Table
from ._sampling import are_labels, cluster_units, derivatives, doubt_about_repeats, row_units
from ._wrapped import Wrapped, unwrap

# Directions of the features whose variance is below this share of the largest are rounding.
_COLLINEAR = 1e-13
# Collinear features make the information singular too, so above this ratio of its eigenvalues
# there is no need to look for them.
_WELL_POSED = 1e-8
# A direction has a part in a feature if its entry for that feature is above this.
_INVOLVED = 1e-6
# The mean gradient that rounding, and a fit stopped by separation, may leave.
_ROUNDING_LEAVES, _SEPARATION_LEAVES = 1e-7, 1e-3
_SPARSE_ROUNDING = 4 * np.finfo(np.float64).eps
_OTHER_DATA = (
    "X, Y and sample_weight are not the data that the model was fitted on: {}. Pass the same "
    "three as to fit, or fit the model again"
)


class Rows(NamedTuple):
    """The rows that have weight. `block` has the weights of the likelihood."""

    block: Block
    kept: Array  # which of the caller's rows these are
    given: Array | None  # their `sample_weight`
    precision: float | None  # the s at which `weighting` counted their votes, if it did


@dataclass(frozen=True)
class Fit:
    """Rows with weight and classes that are not empty. `point` is the estimate."""

    model: ProportionalOdds | ProportionalOddsCV
    classes: Array
    names: list[str]
    rows: Rows
    features: LinearLikelihood  # with every feature. A constant one has a scale of 0
    basis: Array  # the directions of the standardised features that the data tell apart
    null: Array  # the others
    likelihood: LinearLikelihood  # with the features along `basis`
    units: Units
    point: Array
    at: Derivatives

    @property
    def separated(self) -> bool:
        return isinstance(self.model, ProportionalOdds) and self.model._separated

    def flaw(self) -> str | None:
        """Why no error or test of this fit would mean anything."""
        if alpha := _penalty(self.model)[0]:
            return (
                f"the penalty (alpha={alpha:g}) shrinks the estimates towards 0 by an unknown "
                "amount; fit ProportionalOdds with alpha=0 for errors and tests"
            )
        if self.separated:
            return (
                "there is separation: some features split the classes exactly, so the best "
                "coefficients are infinite; drop those features, or merge classes"
            )
        if not self.model.converged_:
            return "the fit did not converge; raise max_iter or tol"
        return None

    def to_user(self) -> tuple[Array, Array]:
        """The map from `point` to `coef_` and the thresholds, and which the data determine."""
        features, rank = self.basis.shape
        cuts, scale, origin = len(self.point) - rank, self.features.scale, self.features.centre
        jacobian = np.zeros((features + cuts, rank + cuts))
        jacobian[:features, 1 : rank + 1] = scale[:, None] * self.basis
        jacobian[features:, [0, *range(rank + 1, rank + cuts)]] = np.tri(cuts)
        jacobian[features:] += origin @ jacobian[:features]
        free = (abs(self.null) > _INVOLVED).any(axis=1)
        offset = (origin * scale)[free]
        drifts = (abs(offset @ self.null[free]) > _INVOLVED * (1 + abs(offset).sum())).any()
        return jacobian, np.append(~free & (scale > 0), np.full(cuts, not drifts))


def read_fit(
    model: Any, X: Table, Y: Table, sample_weight: Table, clusters: Table, repeats: bool | None
) -> Fit:
    check_parameters({"repeats": repeats}, repeats=NONE | FLAG)
    wrapped = unwrap(model)
    model = wrapped.estimator
    if not isinstance(model, ProportionalOdds | ProportionalOddsCV):
        raise TypeError(
            f"model must be a ProportionalOdds: a {type(model).__name__} has no standard errors. "
            "DirichletIntervals and ConformalBands serve any estimator"
        )
    rows = _read_rows(wrapped, X, Y, sample_weight)
    block, kept, given, _ = rows
    fitted, present = model._fitted()
    scale, weights = standardizer(LocalRows(block)).scale, block.full_weights()
    features = LinearLikelihood(
        fitted.head.link,
        block.X,
        fitted.latent.centre,
        scale,
        block.target,
        int(present.sum()),
        weights,
        np.empty((len(block), 0)),
    )
    unsaid = clusters is None and repeats is None
    guessed = unsaid and given is not None and are_labels(block.target, given)
    if clusters is None:
        units = row_units(kept, weights, given if repeats or guessed else None)
    else:
        units = cluster_units(clusters, X, kept, weights)

    coef = fitted.latent.coef[0] / np.where(scale > 0, scale, 1.0)
    likelihood, basis, null = features, np.eye(len(scale)), np.empty((len(scale), 0))
    point = np.concatenate([fitted.head.thresholds[:1], coef, fitted.head.gaps])
    at = derivatives(likelihood, point, units)
    # A penalty leaves no direction free.
    slopes = at.information[: 1 + len(scale), : 1 + len(scale)]
    if not _penalty(model)[0] and not _is_well_posed(slopes):
        basis, null = _directions(features.standard, weights, scale > 0)
        likelihood = features.standardised(basis)
        point = np.concatenate([point[:1], coef @ basis, fitted.head.gaps])
        at = derivatives(likelihood, point, units)
    names = _names(wrapped, len(scale))
    fit = Fit(
        model, wrapped.classes, names, rows, features, basis, null, likelihood, units, point, at
    )
    _check_optimum(fit, coef)
    if guessed and (doubt := doubt_about_repeats(block.X, block.target, units.copies)):
        warn(doubt, DataWarning)
    return fit


def _penalty(model: ProportionalOdds | ProportionalOddsCV) -> tuple[float, bool]:
    """alpha, and whether it is on standardised features."""
    if isinstance(model, ProportionalOddsCV):
        return model.alpha_, model.standardize_
    return model.alpha, model.standardize


def _read_rows(wrapped: Wrapped, X: Table, Y: Table, sample_weight: Table) -> Rows:
    """Dense, and weighted in the same proportions as the fit saw them.

    A fit scales the weights of `weighting` to a mean of 1. Here they stay numbers of votes, which
    is what the model-based errors and the likelihood ratio need.
    """
    model, classes = wrapped.estimator, wrapped.classes
    values, _ = read_features(wrapped.features(X), sparse=True, fitted=model)
    require_in_memory(Y=Y, sample_weight=sample_weight)
    (rows, width), target = values.shape, check_target(Y, classes, fitted=True)
    check_lengths(rows, len(target.values), "Y")
    weights = check_weights(sample_weight, rows)
    check_same_order(X=X, Y=Y, sample_weight=sample_weight)
    require_memory(
        8.0
        * (rows * (width * issparse(values) + 2 * len(classes)) + 12 * (width + len(classes)) ** 2),
        f"inference on {rows:,} rows of {width:,} features",
        "use fewer features",
    )
    extras = {} if target.totals is None else {"totals": target.totals}
    local = LocalRows(Block(values, target.values, weights, extras=extras))
    with quietly():  # the fit has said all that there is to say of empty classes and weights
        data: Any = Dataset.of(local, classes, None, target.kind, weights is not None)
    if (differ := data.present != model._present).any():
        reason = f"the classes {listing(classes[differ])} are empty in only one of them"
        raise ValueError(_OTHER_DATA.format(reason))
    block = data.rows.block
    kept = block.full_weights() > 0
    if not kept.all():
        block = block.take(kept)
    given, precision = block.weights, precision_in_use(data, model.weighting, model.precision_)
    if precision is not None:
        votes = effective_votes(block.extras["totals"], precision)
        block = replace(block, weights=block.full_weights() * votes)
    dense = for_core(block.X.toarray() if issparse(block.X) else block.X)
    return Rows(replace(block, X=dense), kept, given, precision)


def _is_well_posed(information: Array) -> bool:
    if not np.isfinite(information).all():
        return False
    values = np.linalg.eigvalsh(information)
    return bool(values[0] > _WELL_POSED * values[-1])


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
    model, (alpha, standardize), given = fit.model, _penalty(fit.model), fit.rows.given
    if not (model.converged_ or fit.separated):
        return
    total = fit.likelihood.weights.sum()
    alpha *= total / (len(fit.rows.block) if given is None else given.sum())
    penalty = alpha * (np.ones(len(coef)) if standardize else fit.features.scale**2)
    gradient, curvature = fit.at.gradient.copy(), abs(fit.at.information.diagonal())
    slopes = slice(1, fit.basis.shape[1] + 1)
    gradient[slopes] -= (penalty * coef) @ fit.basis
    curvature[slopes] += penalty @ fit.basis**2
    left = abs(gradient) / total / np.sqrt(np.maximum(curvature / total, 1))
    allowed = max(3 * model.tol, _ROUNDING_LEAVES if model.converged_ else _SEPARATION_LEAVES)
    # Sparse features are centred only after their product, which rounds the latent score.
    allowed += _SPARSE_ROUNDING * abs(fit.features.centre * fit.features.scale) @ abs(coef)
    if not left.max() <= allowed:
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
