"""A fitted linear model joined again to its data, in coordinates that are safe to invert."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import issparse

from .._backend.memory import require_memory
from .._data import (
    check_parameters,
    check_same_order,
    check_target,
    check_weights,
    read_features,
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
from .._families.structures import Cumulative
from .._mle.covariance import Request, meat
from .._mle.cuts import CutModel
from .._mle.fit import Fit
from .._mle.likelihood import Likelihood
from .._mle.solver import Optimum
from .._penalised.designs.scaling import standardizer
from .._selection.weighting import precision_in_use
from .._typing import Array, Table
from ._sampling import are_votes, cluster_units, labels_of, row_units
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
# Features whose means lie within this many deviations of 0 need no centred copy.
_NEAR_ZERO = 10.0
_SPARSE_ROUNDING = 4 * np.finfo(np.float64).eps
_OTHER_DATA = (
    "X, Y and sample_weight are not the data that the model was fitted on: {}. Pass the same "
    "three as to fit, or fit the model again"
)


class WeightedRows(NamedTuple):
    """The rows that have weight. `block` has the weights of the likelihood."""

    block: Block
    kept: Array  # which of the caller's rows these are
    given: Array | None  # their `sample_weight`
    precision: float | None  # the s at which `weighting` counted their votes, if it did


@dataclass(frozen=True, eq=False)
class MatrixFit(Fit):
    """The model's columns are ``(X - origin) @ mixing``, and its thresholds are a sum of steps.

    The columns of `null` are the directions of the standardised features that the data leave open.
    """

    estimator: ProportionalOdds | ProportionalOddsCV
    classes: Array
    names: list[str]
    rows: WeightedRows
    scale: Array  # 1 / each feature's deviation, and 0 for a constant one
    origin: Array
    mixing: Array
    null: Array

    def mean_squares(self) -> Array:
        varies = self.scale > 0
        squares = ((self.mixing[varies] / self.scale[varies, None]) ** 2).sum(axis=0)
        return np.append((self.model.basis**2).mean(axis=0), squares)

    @property
    def separated(self) -> bool:
        return isinstance(self.estimator, ProportionalOdds) and self.estimator._separated

    def flaw(self) -> str | None:
        """Why no error or test of this fit would mean anything."""
        if alpha := _penalty(self.estimator)[0]:
            return (
                f"the penalty (alpha={alpha:g}) shrinks the estimates towards 0 by an unknown "
                "amount; fit ProportionalOdds with alpha=0 for errors and tests"
            )
        if not (self.estimator.converged_ or self.separated):
            return "the fit did not converge; raise max_iter or tol"
        return None

    def as_votes(self, setting: str) -> str:
        """How to get a result that takes every vote as independent."""
        steps = ["leave out clusters"] if self.request.groupings[0].noun == "clusters" else []
        if not self.request.are_votes:
            steps.append("pass each row's number of votes as sample_weight, to fit and here,")
        return f"if all votes are independent, {' and '.join([*steps, f'use {setting}'])}"

    def misjudged_votes(self) -> list[str]:
        """A note for results that rest on the likelihood alone, where the weights are no votes."""
        note = (
            "the likelihood takes each unit of weight for one independent vote, but these are not "
            "whole votes, so it misjudges their information; prefer 'auto'"
        )
        return [] if self.request.are_votes else [note]

    def reported(self, values: Array) -> Array:
        """`coef_`, and then the thresholds."""
        cuts = len(self.model.basis)
        slopes = self.mixing @ values[cuts:]
        return np.concatenate([slopes, values[:cuts].cumsum(axis=0) + self.origin @ slopes])

    def determined(self) -> Array:
        """Which reported parameters are no matter of choice among collinear features."""
        scale, origin, cuts = self.scale, self.origin, len(self.model.basis)
        free = (abs(self.null) > _INVOLVED).any(axis=1)
        offset = (origin * scale)[free]
        drifts = (abs(offset @ self.null[free]) > _INVOLVED * (1 + abs(offset).sum())).any()
        return np.append(~free & (scale > 0), np.full(cuts, not drifts))


def read_fit(
    model: Any,
    data: tuple[Table, Table, Table],
    clusters: Table,
    repeats: bool | None,
    wanted: tuple[str, int, Any],
) -> MatrixFit:
    """`data` is X, Y and sample_weight. `wanted` is how a `Request` for errors starts."""
    check_parameters({"repeats": repeats}, repeats=NONE | FLAG)
    wrapped = unwrap(model)
    model = wrapped.estimator
    if not isinstance(model, ProportionalOdds | ProportionalOddsCV):
        raise TypeError(
            f"model must be a ProportionalOdds: a {type(model).__name__} has no standard errors. "
            "DirichletIntervals and ConformalBands serve any estimator"
        )
    rows = _read_rows(wrapped, *data)
    request, block = _request(rows, data[0], clusters, repeats, wanted), rows.block
    fitted, scale = model._fitted()[0], standardizer(LocalRows(block)).scale
    likelihood = Likelihood(Cumulative(fitted.head.link), block.target, block.weights)
    centre, coef, head = fitted.latent.centre, fitted.latent.coef[0], fitted.head
    none, about = np.empty((len(block), 0)), (model, wrapped.classes, _names(wrapped, len(scale)))

    def joined(columns: Array, origin: Array, mixing: Array, null: Array, slopes: Array) -> Any:
        first = head.thresholds[0] + (centre - origin) @ coef
        point = np.concatenate([[first], head.gaps, slopes])
        cuts = CutModel(np.tri(len(head.thresholds)), none, columns, none)
        # One pass gives the loss, the information and the sandwich's meat, and is remembered.
        if request.kind == "robust" and request.is_plain:
            meat(likelihood, cuts, point, request.groupings[0])
        likelihood.hessian(cuts, point)
        optimum = Optimum(point, likelihood.evaluate(cuts, point)[0], True, 0, 0.0)
        return MatrixFit(
            cuts, likelihood, optimum, request, *about, rows, scale, origin, mixing, null
        )

    no_null = np.empty((len(scale), 0))
    if block.X.dtype == np.float64 and scale.all() and (abs(centre * scale) < _NEAR_ZERO).all():
        fit = joined(block.X, 0 * centre, np.eye(len(scale)), no_null, coef)
        # A penalty leaves no direction free.
        if _penalty(model)[0] or _is_well_posed(fit):
            return _checked(fit, centre)
    standard = (block.X - centre) * scale
    basis, null = np.eye(len(scale)), no_null
    if not _penalty(model)[0]:
        basis, null = _directions(standard, block.full_weights(), scale > 0)
    slopes = coef / np.where(scale > 0, scale, 1.0) @ basis
    return _checked(joined(standard @ basis, centre, scale[:, None] * basis, null, slopes), centre)


def _request(
    rows: WeightedRows,
    X: Table,
    clusters: Table,
    repeats: bool | None,
    wanted: tuple[str, int, Any],
) -> Request:
    block, kept, given, precision = rows
    if wanted[0] == "model" and repeats is False and given is not None and (given != 1).any():
        raise ValueError(
            "the likelihood alone takes each unit of weight for an independent vote, which "
            "repeats=False denies; leave covariance or method at its default"
        )
    is_label = labels_of(block.target) is not None
    if clusters is not None:
        units = cluster_units(clusters, X, kept, block.full_weights())
    else:
        is_confirmed = wanted[0] == "model" and is_label and are_votes(block.target, given)
        units = row_units(block, kept, given, True if is_confirmed else repeats)
    votes = (precision is not None and given is None) or are_votes(block.target, block.weights)
    is_plain = clusters is None and units.strata is None
    one_each = is_plain and is_label and bool((units.weights == 1).all())
    return Request(*wanted, (units,), is_plain, votes, one_each)


def _penalty(model: ProportionalOdds | ProportionalOddsCV) -> tuple[float, bool]:
    """alpha, and whether it is on standardised features."""
    if isinstance(model, ProportionalOddsCV):
        return model.alpha_, model.standardize_
    return model.alpha, model.standardize


def _read_rows(wrapped: Wrapped, X: Table, Y: Table, sample_weight: Table) -> WeightedRows:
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
        data: Any = Dataset.of(local, classes, None, target.kind)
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
    return WeightedRows(replace(block, X=dense), kept, given, precision)


def _is_well_posed(fit: MatrixFit) -> bool:
    places = np.append(0, np.arange(len(fit.model.basis), len(fit.point)))
    unit = np.append(1.0, fit.scale)
    information = fit.hessian[np.ix_(places, places)] * unit * unit[:, None]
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


def _checked(fit: MatrixFit, centre: Array) -> MatrixFit:
    """On its own data, and hardly on any other, a converged model has no gradient left."""
    model, (alpha, standardize), given = fit.estimator, _penalty(fit.estimator), fit.rows.given
    if not (model.converged_ or fit.separated):
        return fit
    total, slopes = fit.rows.block.full_weights().sum(), fit.model.slices.location
    alpha *= total / (len(fit.rows.block) if given is None else given.sum())
    deviations = 1 / np.where(fit.scale > 0, fit.scale, np.inf)
    penalty = alpha * (fit.mixing.T * (deviations**2 if standardize else 1.0)) @ fit.mixing
    gradient, hessian = fit.likelihood.evaluate(fit.model, fit.point)[1], fit.hessian.copy()
    gradient[slopes] += penalty @ fit.point[slopes]
    hessian[slopes, slopes] += penalty
    # The estimator's tolerance holds for centred and standardised features.
    change = np.eye(len(gradient))
    change[0, slopes] = (centre - fit.origin) @ fit.mixing
    sizes = np.sqrt(fit.mean_squares()[slopes])
    change[:, slopes] /= np.where(sizes > 0, sizes, 1.0)
    curvature = abs((change * (hessian @ change)).sum(axis=0))
    left = abs(gradient @ change) / total / np.sqrt(np.maximum(curvature / total, 1))
    allowed = max(3 * model.tol, _ROUNDING_LEAVES if model.converged_ else _SEPARATION_LEAVES)
    # Sparse features are centred only after their product, which rounds the latent score.
    allowed += _SPARSE_ROUNDING * abs(centre) @ abs(model.coef_)
    if not left.max() <= allowed:
        raise ValueError(_OTHER_DATA.format("its estimates are not the best for them"))
    if fit.separated and not alpha:  # the other estimates settle only on the way to infinity
        return replace(fit, optimum=fit.likelihood.maximise(fit.model, fit.point))
    return fit


def _names(wrapped: Wrapped, count: int) -> list[str]:
    names = getattr(wrapped.estimator, "feature_names_in_", None)
    if names is None:
        for step in wrapped.steps:
            if not hasattr(step, "get_feature_names_out"):
                names = None
                break
            names = step.get_feature_names_out(names)
    return [f"x{at}" for at in range(count)] if names is None else [str(name) for name in names]
