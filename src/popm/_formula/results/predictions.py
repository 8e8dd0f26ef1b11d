"""Shares and scores of rows, or of averages of rows, with their derivatives in the parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ..._data import warn
from ..._mle import order
from ..._mle.cuts import CutModel, Matrix, Predictors
from ..._typing import Array
from ..fitted import Fitted
from ..mixed.effects import RandomEffects, RandomPart

KINDS = ("shares", "cumulative", "exceedance", "latent", "expected")
# Averages over a normal latent shift use the trapezoid rule on this many deviations either side.
# Its step is a share of the link's own scale, which Gauss-Hermite points are too sparse for once
# the shift is the wider; the error is then below 1e-6 for every link.
_REACH, _STEP = 6.0, 0.4
_MOST_NODES = 401
# The step of a central difference in a nuisance parameter.
_NUDGE = 1e-4
# Derivatives are held for this many numbers at a time.
_BLOCK = 2**21


class Estimand(NamedTuple):
    values: Array  # (rows or groups, outputs)
    slopes: Array  # the same, by the parameters; empty unless asked for


@dataclass(frozen=True, eq=False)
class PredictedRows:
    """Rows to predict. `known` marks those that the fit determines."""

    fitted: Fitted
    model: CutModel
    known: Array
    shift: RandomPart
    variance_slopes: Array  # of the shift by the nuisance parameters; no columns if it has none

    def take(self, rows: slice) -> "PredictedRows":
        parts: list[Any] = [part if part is None else part[rows] for part in self.shift]
        shift, slopes = RandomPart(*parts), self.variance_slopes[rows]
        return PredictedRows(self.fitted, self.model.take(rows), self.known[rows], shift, slopes)

    def predictors(self) -> Predictors:
        at = self.model.predictors(self.fitted.point)
        return at._replace(latent=at.latent + self.shift.mean)

    def nodes(self) -> Iterator[tuple[Predictors, float, float]]:
        """The predictors at each latent shift, that shift in deviations, and its weight."""
        at = self.predictors()
        if not self.shift.sd.any():
            yield at, 0.0, 1.0
            return
        widest = (self.shift.sd[:, None] * at.precision()).max()
        count = min(2 * int(np.ceil(_REACH / _STEP * max(widest, 0.5))) + 1, _MOST_NODES)
        places = np.linspace(-_REACH, _REACH, count)
        weights = np.exp(-(places**2) / 2)
        for place, weight in zip(places, weights / weights.sum(), strict=True):
            yield at._replace(latent=at.latent + place * self.shift.sd), place, weight

    def shares(self) -> Array:
        """For the fitted classes."""
        family = self.fitted.likelihood.family
        parts = (weight * family.shares(at.cuts()) for at, _, weight in self.nodes())
        return sum(parts, np.zeros((self.model.rows, len(self.model.basis) + 1)))

    def quantity(self, kind: str, sums: Matrix = None, slopes: bool = True) -> Estimand:
        """For each row, or for each row of the sparse `sums`, which weigh and add the rows."""
        values = self._latent() if kind == "latent" else self.shares() @ outputs(self.fitted, kind)
        values = np.where(self.known[:, None], values, np.nan)
        values = _add(sums, values)
        if not slopes:
            return Estimand(values, np.empty(0))
        if kind == "latent":
            return Estimand(values, self._latent_slopes(sums)[:, None])
        by_cut = self._cumulative_slopes(sums)
        return Estimand(values, -np.diff(outputs(self.fitted, kind), axis=0).T @ by_cut)

    def scored(self, scores: Array, sums: Matrix = None, slopes: bool = True) -> Estimand:
        """The mean of these scores of the classes."""
        values, by_class = self.quantity("shares", sums, slopes)
        return Estimand(values @ scores[:, None], scores[None] @ by_class if slopes else by_class)

    def errors(self, kind: str) -> tuple[Array, Any]:
        """Of each row's outputs, with their degrees of freedom."""
        fitted, blocks = self.fitted, []
        outputs = 1 if kind == "latent" else len(fitted.sample.response.classes)
        step = max(1, _BLOCK // (len(fitted.point) * outputs))
        for first in range(0, self.model.rows, step):
            part = self.take(slice(first, first + step))
            slopes = part.quantity(kind).slopes
            se = fitted.standard_errors(slopes)
            if part.shift.mean_variance.any():
                doubt = np.sqrt(part.shift.mean_variance)[:, None]
                se = np.hypot(se, part.sensitivity(kind) * doubt)
            blocks.append(np.broadcast_arrays(se, fitted.degrees(slopes)))
        return tuple(np.concatenate(blocks, axis=1))

    def cumulative_at(self, places: Array, with_errors: bool) -> tuple[Any, ...]:
        """The shares up to some thresholds, (1 or n, m), with errors and degrees of freedom."""
        parts = self._cumulative, *(self._cumulative_errors if with_errors else (0.0, np.inf))
        columns = np.flatnonzero(self.fitted.sample.response.fitted)[places]
        return tuple(np.take_along_axis(part, columns, 1) for part in np.broadcast_arrays(*parts))

    @cached_property
    def _cumulative(self) -> Array:
        return self.quantity("cumulative", slopes=False).values

    @cached_property
    def _cumulative_errors(self) -> tuple[Array, Any]:
        return self.errors("cumulative")

    def around(self, ranks: Array) -> tuple[Array, Array, Array]:
        """Each row's shares below, in and above one of the fitted classes."""
        shares = self.shares()
        place = np.arange(shares.shape[1]) - ranks[:, None]
        return tuple((shares * side).sum(axis=1) for side in (place < 0, place == 0, place > 0))

    def draw(self, shift: Array | float, generator: np.random.Generator) -> Array:
        """A new target for the fitted rows, whose latent scores move by `shift`."""
        fitted, model = self.fitted, self.model
        family, nuisance = fitted.likelihood.family, fitted.family_nuisance
        if noise := family.latent_sd(nuisance):
            shift = shift + generator.normal(0, noise, model.rows)
        at = model.predictors(fitted.point)
        shares = family.shares(at._replace(latent=at.latent + shift).cuts())
        shares /= shares.sum(axis=1, keepdims=True)
        return family.draw(shares, nuisance, fitted.likelihood.totals, generator)

    def sensitivity(self, kind: str) -> Array:
        """How fast each row's outputs rise with its latent score."""
        if kind == "latent":
            return np.ones((self.model.rows, 1))
        by_cut = self._mean_slopes()[0]
        rates = by_cut if by_cut.ndim == 2 else by_cut.sum(axis=2)
        return rates * self.predictors().precision() @ np.diff(outputs(self.fitted, kind), axis=0)

    def _latent(self) -> Array:
        """x @ location + offset, less the mean of the nominal effects, with nothing centred."""
        design, model, point = self.fitted.design, self.model, self.fitted.point
        steps = point[model.slices.thresholds].reshape(-1, model.basis.shape[1])[1:]
        nominal = (model.nominal + design.nominal.origin) @ steps @ model.basis.mean(axis=0)
        centre = design.location.origin @ point[model.slices.location]
        return (self.predictors().latent + centre - nominal)[:, None]

    def _latent_slopes(self, sums: Matrix) -> Array:
        design, model = self.fitted.design, self.model
        ones, cuts = np.ones(model.rows), len(model.basis)
        unscaled = replace(model, nominal=model.nominal + design.nominal.origin)
        at = Predictors(np.zeros((1, cuts)), ones, None)
        slopes = unscaled.scores(at, np.full((model.rows, cuts), -1 / cuts), sums)
        slopes[:, : model.basis.shape[1]] = 0.0
        slopes[:, model.slices.location] += np.outer(_add(sums, ones), design.location.origin)
        return self._with_shift(slopes, ones, 0 * ones, sums)

    def _mean_slopes(self) -> tuple[Array, Array, Array]:
        """Of the cumulative shares, averaged over the shift.

        They are the derivatives by the cuts, by the log scale, and by the deviation of the shift.
        """
        family = self.fitted.likelihood.family
        totals: Any = 0.0, 0.0, 0.0
        for at, place, weight in self.nodes():
            cuts = at.cuts()
            by_cut = weight * family.cumulative_slopes(cuts)
            if by_cut.ndim == 2:
                along, stretch = by_cut, by_cut * cuts
            else:
                along, stretch = by_cut.sum(axis=2), np.einsum("ikj,ij->ik", by_cut, cuts)
            parts = by_cut, -stretch, -place * along * at.precision()
            totals = [total + part for total, part in zip(totals, parts, strict=True)]
        return tuple(totals)

    def _cumulative_slopes(self, sums: Matrix) -> Array:
        """(groups, K - 1, parameters)."""
        model, at = self.model, self.predictors()
        by_cut, by_scale, by_sd = self._mean_slopes()
        sd = np.where(self.shift.sd > 0, self.shift.sd, np.inf)
        blocks = []
        for cut, axis in enumerate(np.eye(len(model.basis))):
            row = np.outer(by_cut[:, cut], axis) if by_cut.ndim == 2 else by_cut[:, cut]
            slope = at._replace(thresholds=row * at.precision())
            slope = slope._replace(latent=-slope.thresholds @ np.ones(len(axis)))
            if at.log_scale is not None:
                slope = slope._replace(log_scale=by_scale[:, cut])
            slopes = model.pull_back_rows(slope, sums)
            blocks.append(self._with_shift(slopes, slope.latent, by_sd[:, cut] / (2 * sd), sums))
        return np.stack(blocks, axis=1)

    def _with_shift(self, slopes: Array, by_mean: Array, by_variance: Array, sums: Matrix) -> Array:
        slopes = np.pad(slopes, ((0, 0), (0, len(self.fitted.point) - slopes.shape[1])))
        if self.variance_slopes.size:
            slopes[:, self.model.size :] += _add(sums, by_variance[:, None] * self.variance_slopes)
        if self.shift.slopes is not None:
            slopes += _add(sums, by_mean[:, None] * self.shift.slopes)
        return slopes


def _add(sums: Matrix, values: Array) -> Array:
    return values if sums is None else sums @ values


def crossed(fitted: Fitted, model: CutModel) -> Array:
    """The rows whose thresholds are out of order, in a family that cannot have that."""
    if not fitted.likelihood.keeps_order(model):
        return np.zeros(model.rows, dtype=bool)
    return order.widths(model, fitted.point).min(axis=1) < 0


def in_order(fitted: Fitted, model: CutModel) -> Array:
    """Only a stored fit of 0.2.0 can cross on its own rows, and it predicts as it did."""
    return ~crossed(fitted, model) | crossed(fitted, fitted.model).any()


def warn_of_nan(fitted: Fitted, statement: str, if_aliased: str) -> None:
    """The causes are crossed thresholds and aliased columns. Those that the model has are named."""
    causes = []
    if fitted.likelihood.keeps_order(fitted.model):
        causes.append(
            "nominal effects make the thresholds cross there, which structure='sequential' avoids"
        )
    if not causes or fitted.design.aliased:
        causes.append(if_aliased)
    warn(f"{statement}, since {', or '.join(causes)}")


def rows_of(
    fitted: Fitted,
    effects: RandomEffects | None,
    frame: pd.DataFrame | None,
    random: str,
    built: tuple[CutModel, Array] | None = None,
) -> PredictedRows:
    """The rows of `frame`, which has no gaps, or the fitted ones. Their model may be `built`."""
    model, known = built or (fitted.model, np.ones(fitted.model.rows, dtype=bool))
    if frame is not None and not built:
        model, known = fitted.design.model(frame)
        known = known & in_order(fitted, model)

    def shift_at(nuisance: Array) -> RandomPart:
        """That of the random effects, with the family's own noise."""
        shift = RandomPart(*np.zeros((3, model.rows)))
        if effects and random != "typical":
            shift = effects.random_part(frame, nuisance, random)
        noise = fitted.likelihood.family.latent_sd(nuisance[: len(fitted.family_nuisance)])
        return shift._replace(sd=np.hypot(shift.sd, noise)) if noise else shift

    at, slopes = fitted.nuisance, np.empty((model.rows, 0))
    if (shift := shift_at(at)).sd.any():
        steps = _NUDGE * np.eye(len(at))
        changes = [shift_at(at + step).sd ** 2 - shift_at(at - step).sd ** 2 for step in steps]
        slopes = np.column_stack(changes) / (2 * _NUDGE)
    return PredictedRows(fitted, model, known, shift, slopes)


def outputs(fitted: Fitted, kind: str) -> Array:
    """What the share of each fitted class adds to each output."""
    response = fitted.sample.response
    count = len(response.classes)
    if kind == "expected":
        return response.scores[response.fitted, None]
    if kind == "exceedance":
        return np.tri(count, k=-1)[response.fitted]
    return (np.eye(count) if kind == "shares" else np.tri(count).T)[response.fitted]


def output_labels(fitted: Fitted, kind: str) -> pd.Index | None:
    classes = fitted.sample.response.classes
    return None if kind in ("latent", "expected") else pd.Index(classes.tolist(), name="class")


def interval(
    fitted: Fitted, kind: str, values: Array, se: Array, quantile: Any
) -> dict[str, Array]:
    """Wald intervals. A quantity with bounds gets one on its logit, which stays inside them."""
    reach = quantile * se
    lower, upper = values - reach, values + reach
    if kind == "expected" and fitted.sample.response.continuous:  # far from its bounds
        lower, upper = np.clip([lower, upper], *fitted.sample.response.scores[[0, -1]])
    elif kind != "latent":
        scores = fitted.sample.response.scores
        low, span = (scores.min(), np.ptp(scores)) if kind == "expected" else (0.0, 1.0)
        share = np.clip((values - low) / span, 0, 1)
        with np.errstate(all="ignore"):
            half = np.where((share > 0) & (share < 1), reach / span / (share * (1 - share)), 0 * se)
        lower, upper = (low + span * expit(logit(share) + side * half) for side in (-1, 1))
    return {"estimate": values, "se": se, "lower": lower, "upper": upper}
