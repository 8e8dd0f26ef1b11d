"""Shares and scores of rows, or of averages of rows, with their derivatives in the parameters."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ..._families.links import density
from ..._mle.cuts import CutModel, Matrix, Predictors
from ..._predictors.heads import between
from ..._typing import Array
from ..fits.convergence import crossed_rows
from ..fits.fitting import Fitted
from .extension import Extension, RandomPart

KINDS = ("shares", "cumulative", "latent", "expected")
# Averages over a normal latent shift use the trapezoid rule on this many deviations either side.
# Its step is a share of the link's own scale, which Gauss-Hermite points are too sparse for once
# the shift is the wider; the error is then below 1e-6 for every link.
_REACH, _STEP = 6.0, 0.4
_MOST_NODES = 401


class Quantity(NamedTuple):
    values: Array  # (rows or groups, outputs)
    slopes: Array  # the same, by the parameters; empty unless asked for


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows to predict. `known` marks those that the fit determines."""

    fitted: Fitted
    model: CutModel
    known: Array
    shift: RandomPart | None
    spread_slopes: Array | None  # (n, own): how the shift's variance moves with own parameters

    def take(self, rows: slice) -> "Rows":
        parts: list[Any] = [part if part is None else part[rows] for part in self.shift or ()]
        shift = RandomPart(*parts) if parts else None
        slopes = None if self.spread_slopes is None else self.spread_slopes[rows]
        return Rows(self.fitted, self.model.take(rows), self.known[rows], shift, slopes)

    def predictors(self) -> Predictors:
        at = self.model.predictors(self.fitted.point)
        return at if self.shift is None else at._replace(latent=at.latent + self.shift.mean)

    def crossed(self) -> Array:
        thresholds = self.model.predictors(self.fitted.point).thresholds
        return np.broadcast_to(crossed_rows(thresholds), self.model.rows)

    def nodes(self) -> list[tuple[Predictors, float]]:
        """The predictors at each value of the latent shift, and its weight."""
        at = self.predictors()
        if self.shift is None or not self.shift.sd.any():
            return [(at, 1.0)]
        widest = (self.shift.sd[:, None] * at.precision()).max()
        count = min(2 * int(np.ceil(_REACH / _STEP * max(widest, 0.5))) + 1, _MOST_NODES)
        places = np.linspace(-_REACH, _REACH, count)
        weights = np.exp(-(places**2) / 2)
        return [
            (at._replace(latent=at.latent + place * self.shift.sd), weight)
            for place, weight in zip(places, weights / weights.sum(), strict=True)
        ]

    def shares(self) -> Array:
        """For the fitted classes. Where thresholds cross, the later one waits for the earlier."""
        link = self.fitted.likelihood.link
        parts = (
            weight * between(link, np.maximum.accumulate(at.cuts(), axis=1))
            for at, weight in self.nodes()
        )
        return sum(parts, np.zeros((self.model.rows, len(self.model.basis) + 1)))

    def quantity(self, kind: str, sums: Matrix = None, slopes: bool = True) -> Quantity:
        """For each row, or for each row of the sparse `sums`, which weigh and add the rows."""
        values = self._latent() if kind == "latent" else self.shares() @ outputs(self.fitted, kind)
        values = np.where(self.known[:, None], values, np.nan)
        values = values if sums is None else sums @ values
        if not slopes:
            return Quantity(values, np.empty(0))
        if kind == "latent":
            return Quantity(values, self._latent_slopes(sums)[:, None])
        by_cut = self._cumulative_slopes(sums)
        return Quantity(values, -np.diff(outputs(self.fitted, kind), axis=0).T @ by_cut)

    def sensitivity(self, kind: str) -> Array:
        """How fast each row's outputs rise with its latent score."""
        if kind == "latent":
            return np.ones((self.model.rows, 1))
        link, steps = self.fitted.likelihood.link, np.diff(outputs(self.fitted, kind), axis=0)
        rates = [
            weight * density(link, at.cuts())[0] * at.precision() for at, weight in self.nodes()
        ]
        return np.sum(rates, axis=0) @ steps

    def _latent(self) -> Array:
        """x @ location + offset, less the mean of the nominal effects, with nothing centred."""
        design, model, point = self.fitted.design, self.model, self.fitted.point
        steps = point[model.slices.thresholds].reshape(-1, model.basis.shape[1])[1:]
        nominal = (model.nominal + design.nominal_centre) @ steps @ model.basis.mean(axis=0)
        centre = design.location_centre @ point[model.slices.location]
        return (self.predictors().latent + centre - nominal)[:, None]

    def _latent_slopes(self, sums: Matrix) -> Array:
        design, model = self.fitted.design, self.model
        ones, cuts = np.ones(model.rows), len(model.basis)
        unscaled = replace(model, nominal=model.nominal + design.nominal_centre)
        at = Predictors(np.zeros((1, cuts)), ones, None)
        slopes = unscaled.scores(at, np.full((model.rows, cuts), -1 / cuts), sums)
        slopes[:, : model.basis.shape[1]] = 0.0
        slopes[:, model.slices.location] += np.outer(_add(sums, ones), design.location_centre)
        return self._with_shift(slopes, ones, 0 * ones, sums)

    def _cumulative_slopes(self, sums: Matrix) -> Array:
        """(groups, K - 1, parameters)."""
        model, link = self.model, self.fitted.likelihood.link
        at = self.predictors()
        rate, moment, bend = np.zeros((3, model.rows, len(model.basis)))
        for node, weight in self.nodes():
            cuts = node.cuts()
            height, tilt = density(link, cuts)
            rate, moment, bend = (
                rate + weight * height,
                moment + weight * height * cuts,
                bend + weight * tilt,
            )
        precision = np.broadcast_to(at.precision(), (model.rows, 1))[:, 0]
        blocks = []
        for cut, axis in enumerate(np.eye(len(model.basis))):
            by_cut = rate[:, cut] * precision
            by_scale = None if at.log_scale is None else -moment[:, cut]
            slopes = model.spread(Predictors(np.outer(by_cut, axis), -by_cut, by_scale), sums)
            # A normal average changes with its variance by half the second derivative.
            blocks.append(self._with_shift(slopes, -by_cut, bend[:, cut] * precision**2 / 2, sums))
        return np.stack(blocks, axis=1)

    def _with_shift(self, slopes: Array, by_mean: Array, by_variance: Array, sums: Matrix) -> Array:
        slopes = np.pad(slopes, ((0, 0), (0, len(self.fitted.point) - slopes.shape[1])))
        if self.spread_slopes is not None:
            slopes[:, self.model.size :] += _add(sums, by_variance[:, None] * self.spread_slopes)
        if self.shift is not None and self.shift.slopes is not None:
            slopes += _add(sums, by_mean[:, None] * self.shift.slopes)
        return slopes


def _add(sums: Matrix, values: Array) -> Array:
    return values if sums is None else sums @ values


def rows_of(fitted: Fitted, extension: Extension, frame: pd.DataFrame | None, random: str) -> Rows:
    """The rows of `frame`, which has no gaps, or the fitted ones."""
    model, known = fitted.model, np.ones(fitted.model.rows, dtype=bool)
    if frame is not None:
        model, known = fitted.design.model(frame)
    shift, slopes = extension.random_part(frame, fitted.own, random), None
    if shift is not None and shift.sd.any():

        def variance(own: Array) -> Array:
            return extension.random_part(frame, own, random).sd ** 2  # type: ignore[union-attr]

        steps = 1e-4 * np.eye(len(fitted.own))
        changes = [variance(fitted.own + step) - variance(fitted.own - step) for step in steps]
        slopes = np.column_stack(changes) / 2e-4
    return Rows(fitted, model, known, shift, slopes)


def outputs(fitted: Fitted, kind: str) -> Array:
    """What the share of each fitted class adds to each output."""
    response = fitted.sample.response
    count = len(response.classes)
    if kind == "expected":
        return response.scores[response.fitted, None]
    return (np.eye(count) if kind == "shares" else np.tri(count).T)[response.fitted]


def interval(fitted: Fitted, kind: str, values: Array, se: Array, level: float) -> dict[str, Array]:
    """Wald intervals. A quantity with bounds gets one on its logit, which stays inside them."""
    reach = fitted.quantile(level) * se
    lower, upper = values - reach, values + reach
    if kind != "latent":
        scores = fitted.sample.response.scores
        low, span = (scores.min(), np.ptp(scores)) if kind == "expected" else (0.0, 1.0)
        share = np.clip((values - low) / span, 0, 1)
        with np.errstate(all="ignore"):
            half = np.where((share > 0) & (share < 1), reach / span / (share * (1 - share)), 0 * se)
        lower, upper = (low + span * expit(logit(share) + side * half) for side in (-1, 1))
    return {"estimate": values, "se": se, "lower": lower, "upper": upper}
