"""A fitted linear model joined again to its data, as a `Fit` that has errors and tests."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._backend.linalg import is_definite
from .._backend.memory import require_memory
from .._data import check_same_order, check_target, check_weights, read_features
from .._data.frames import require_in_memory
from .._data.labels import factorize, read_labels
from .._data.messages import listing, quietly
from .._data.rows import Block, Dataset, LocalRows
from .._data.tables import for_core
from .._data.target import check_lengths
from .._estimators.linear import ProportionalOdds
from .._estimators.linear_cv import ProportionalOddsCV
from .._families.structures import Cumulative
from .._mle.covariance import Request, meat
from .._mle.cuts import CutModel, dense
from .._mle.fit import Fit
from .._mle.likelihood import Likelihood
from .._mle.solver import Optimum
from .._mle.units import Units, look_like_a_surveys
from .._penalised.designs.scaling import standardizer
from .._selection.weighting import information, precision_in_use
from .._typing import Array, Table
from ._wrapped import Wrapped, unwrap

# Directions of the features whose variance is below this share of the largest are rounding.
_COLLINEAR = 1e-13
# Collinear features make the information singular too, so above this ratio of its eigenvalues
# there is no need to look for them.
_WELL_POSED = 1e-8
# The mean gradient that rounding, and a fit stopped by separation, may leave.
_ROUNDING_LEAVES, _SEPARATION_LEAVES = 1e-7, 1e-3
# Features whose means lie within this many deviations of 0 need no centred copy.
_NEAR_ZERO = 10.0
_OTHER_DATA = (
    "X, Y and sample_weight are not the data that the model was fitted on: {}. Pass the same "
    "three as to fit, or fit the model again"
)


@dataclass(frozen=True, eq=False)
class MatrixFit(Fit):
    """The model's columns are ``(X - origin) @ mixing``, and its thresholds are a sum of steps."""

    wrapped: Wrapped
    precision: float | None  # the s at which `weighting` counted the rows' votes, if it did
    scale: Array  # 1 / each feature's deviation, and 0 for a constant one
    origin: Array
    mixing: Array

    @cached_property
    def spanned(self) -> Array:
        """The model's columns, as combinations of the standardised features."""
        return self.mixing / np.where(self.scale > 0, self.scale, np.inf)[:, None]

    def reported(self, values: Array) -> Array:
        """`coef_`, and then the thresholds."""
        cuts = len(self.model.basis)
        slopes = self.mixing @ values[cuts:]
        return np.concatenate([slopes, values[:cuts].cumsum(axis=0) + self.origin @ slopes])

    def flaw(self) -> str | None:
        """Why no error or test of this fit would mean anything."""
        estimator = self.wrapped.estimator
        if alpha := _setting(estimator, "alpha"):
            return (
                f"the penalty (alpha={alpha:g}) shrinks the estimates towards 0 by an unknown "
                "amount; fit ProportionalOdds with alpha=0 for errors and tests"
            )
        if not (estimator.converged_ or estimator._separated):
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


def read_fit(
    model: Any,
    data: tuple[Table, Table, Table],
    clusters: Table,
    repeats: bool | None,
    wanted: tuple[str, int, Any],
) -> MatrixFit:
    """`data` is X, Y and sample_weight. `wanted` is how a `Request` for errors starts."""
    wrapped = unwrap(model)
    if not isinstance(model := wrapped.estimator, ProportionalOdds | ProportionalOddsCV):
        raise TypeError(
            f"model must be a ProportionalOdds: a {type(model).__name__} has no standard errors. "
            "DirichletIntervals and ConformalBands serve any estimator"
        )
    given, precision = _read_rows(wrapped, *data, clusters)
    # A fit scales the weights of `weighting` to a mean of 1. Errors need them as numbers of votes.
    block = given if precision is None else replace(given, weights=information(given, precision))
    request = _request(block, given.weights, repeats, wanted)
    latent, head = model._fitted()[0].latent, model._fitted()[0].head
    likelihood = Likelihood(Cumulative(head.link), block.target, block.weights)
    centre, coef, scale = latent.centre, latent.coef[0], standardizer(LocalRows(block)).scale

    def joined(columns: Array, origin: Array, mixing: Array, slopes: Array) -> MatrixFit:
        first, none = head.thresholds[0] + (centre - origin) @ coef, np.empty((len(block), 0))
        point = np.concatenate([[first], head.gaps, slopes])
        cuts = CutModel(np.tri(len(head.thresholds)), none, columns, none)
        # One pass gives the loss, the information and the sandwich's meat, and is remembered.
        if request.kind == "robust" and request.is_plain:
            meat(likelihood, cuts, point, request.groupings[0])
        likelihood.hessian(cuts, point)
        optimum = Optimum(point, likelihood.evaluate(cuts, point)[0], True, 0, 0.0)
        about = wrapped, precision, scale, origin, mixing
        return MatrixFit(cuts, likelihood, optimum, request, *about)

    alpha, basis, fit = _setting(model, "alpha"), np.eye(len(scale)), None
    if block.X.dtype == np.float64 and scale.all() and (abs(centre * scale) < _NEAR_ZERO).all():
        fit = joined(block.X, 0 * centre, basis, coef)
    if fit is None or not (alpha or _is_well_posed(fit)):
        standard = (block.X - centre) * scale
        if not alpha:  # a penalty leaves no direction free
            basis = _spanning(standard, block.full_weights())
        slopes = coef / np.where(scale > 0, scale, 1.0) @ basis
        fit = joined(standard @ basis, centre, scale[:, None] * basis, slopes)
    is_separated = getattr(model, "_separated", False)
    if model.converged_ or is_separated:
        _check_gradient(fit, alpha / given.full_weights().sum())
    if is_separated:  # the other estimates settle only on the way to infinity
        return replace(fit, optimum=likelihood.maximise(fit.model, fit.point))
    return fit


def _setting(model: Any, name: str) -> Any:
    """As it was tuned, or else as it was given."""
    return getattr(model, f"{name}_" if isinstance(model, ProportionalOddsCV) else name)


def _read_rows(
    wrapped: Wrapped, X: Table, Y: Table, sample_weight: Table, clusters: Table
) -> tuple[Block, float | None]:
    """The rows that have weight, dense; and the s at which `weighting` counts their votes."""
    model, classes = wrapped.estimator, wrapped.classes
    values, _ = read_features(wrapped.features(X), sparse=True, fitted=model)
    require_in_memory(Y=Y, sample_weight=sample_weight, clusters=clusters)
    (rows, width), target = values.shape, check_target(Y, classes, fitted=True)
    check_lengths(rows, len(target.values), "Y")
    extras = {} if target.totals is None else {"totals": target.totals}
    if clusters is not None:
        if not (shape := np.shape(clusters)) or shape[1:] not in ((), (1,)):
            raise ValueError(
                f"clusters must hold one label a row, such as table['judge'], but has shape {shape}"
            )
        check_lengths(rows, shape[0], "clusters")
        extras["clusters"] = read_labels(clusters, "clusters")
    block = Block(values, target.values, check_weights(sample_weight, rows), extras=extras)
    check_same_order(X=X, Y=Y, sample_weight=sample_weight, clusters=clusters)
    cells = rows * (width * issparse(values) + 2 * len(classes)) + 12 * (width + len(classes)) ** 2
    work = f"inference on {rows:,} rows of {width:,} features"
    require_memory(8.0 * cells, work, "use fewer features")
    with quietly():  # the fit has said all that there is to say of empty classes and weights
        data = Dataset.of(LocalRows(block), classes, None, target.kind)
    if (differ := data.present != model._present).any():
        reason = f"the classes {listing(classes[differ])} are empty in only one of them"
        raise ValueError(_OTHER_DATA.format(reason))
    block = data.rows.sample(rows)
    precision = precision_in_use(data, model.weighting, model.precision_)
    return replace(block, X=for_core(dense(block.X))), precision


def _is_broken(values: Array) -> Array:
    return abs(values - np.rint(values)) > 1e-6 + 1e-9 * values


def _request(
    block: Block, given: Array | None, repeats: bool | None, wanted: tuple[str, int, Any]
) -> Request:
    """Which rows are independent units. `given` is their `sample_weight`."""
    target, weights, is_model = block.target, block.full_weights(), wanted[0] == "model"
    has_labels = target.ndim == 1 or np.count_nonzero(target) == len(target)
    units = Units(np.arange(len(block)), np.ones(len(block)), weights, "rows")
    if "clusters" in block.extras:
        distinct, codes = factorize(block.extras["clusters"])
        units = Units(codes, np.ones(len(distinct)), weights, "clusters")
    elif given is not None and (given != 1).any():
        if is_model and repeats is False:
            raise ValueError(
                "the likelihood alone takes each unit of weight for an independent vote, which "
                "repeats=False denies; leave covariance or method at its default"
            )
        broken = _is_broken(given) | (given < 0.5)
        if repeats and broken.any():
            raise ValueError(
                "with repeats=True sample_weight must count repeats, but row "
                f"{block.full_index()[broken.argmax()]} is not a whole number; pass repeats=False"
            )
        if repeats is False and has_labels:  # a survey of one stratum
            units = replace(units, strata=np.zeros(len(block), dtype=int))
        elif repeats or (has_labels and not broken.any()):
            if not (repeats or is_model):
                _check_repeats(block, given)
            units = Units(units.codes, given, weights / given, "repeats of rows")
    is_plain = units.noun != "clusters" and units.strata is None
    if given is None and (has_labels or block.weights is not None):
        are_votes = True  # labels, or rows that `weighting` has made into votes
    else:
        votes = weights if has_labels else target * weights[:, None]
        are_votes = not _is_broken(votes).any() and bool(votes.max() > 0.5)
    one_each = is_plain and has_labels and bool((units.weights == 1).all())
    return Request(*wanted, (units,), is_plain, are_votes, one_each)


def _check_repeats(block: Block, given: Array) -> None:
    def patterns() -> Array:
        return np.unique(block.X, axis=0, return_inverse=True)[1].ravel()

    labels = block.target if block.target.ndim == 1 else block.target.argmax(axis=1)
    if look_like_a_surveys(given, labels, patterns):
        raise ValueError(
            f"sample_weight holds large whole numbers. As repeats they make {given.sum():,.0f} "
            "independent answers, and far too small errors if they are a survey's weights. Pass "
            "repeats=False for a survey, or repeats=True if each row was seen that often"
        )


def _is_well_posed(fit: MatrixFit) -> bool:
    places = np.append(0, np.arange(len(fit.model.basis), len(fit.point)))
    unit = np.append(1.0, fit.scale)
    matrix = fit.hessian[places][:, places] * unit * unit[:, None]
    return is_definite(matrix, _WELL_POSED * matrix.trace())


def _spanning(standard: Array, weights: Array) -> Array:
    """Orthonormal directions in which the features vary: their own axes, if those will do."""
    axes = np.eye(standard.shape[1])[:, standard.any(axis=0)]
    centred = (standard - np.average(standard, axis=0, weights=weights)) @ axes
    values, vectors = np.linalg.eigh((centred.T * weights) @ centred)
    varies = values > _COLLINEAR * values.max(initial=0)
    return axes if varies.all() else axes @ vectors[:, varies]


def _check_gradient(fit: MatrixFit, alpha: float) -> None:
    """On its own data, and hardly on any other, a converged model has no gradient left.

    `alpha` is the penalty for each unit of weight.
    """
    model, slopes = fit.wrapped.estimator, fit.model.slices.location
    total, centre = fit.likelihood.votes.sum(), model._model.latent.centre
    gradient = fit.likelihood.evaluate(fit.model, fit.point)[1] / total
    curvature = fit.hessian.diagonal() / total
    if alpha:
        penalised = fit.spanned if _setting(model, "standardize") else fit.mixing
        gradient[slopes] += alpha * penalised.T @ (penalised @ fit.point[slopes])
        curvature[slopes] += alpha * (penalised**2).sum(axis=0)
    # The estimator's tolerance holds for centred and standardised features.
    sizes = np.ones(len(gradient))
    sizes[slopes] = np.sqrt((fit.spanned**2).sum(axis=0)) + abs((centre - fit.origin) @ fit.mixing)
    limits = np.maximum(sizes, np.sqrt(abs(curvature)))
    allowed = max(3 * model.tol, _ROUNDING_LEAVES if model.converged_ else _SEPARATION_LEAVES)
    # Sparse features are centred only after their product, which rounds the latent score.
    allowed += 4 * np.finfo(float).eps * abs(centre) @ abs(model.coef_)
    if not (abs(gradient) <= allowed * limits).all():
        raise ValueError(_OTHER_DATA.format("its estimates are not the best for them"))
