"""A fit's estimates and figures, as labelled pandas objects."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._mle.cuts import CutModel
from ..._mle.likelihood import Likelihood
from ..._typing import Array, Table
from ..call import Call
from ..fitted import Convergence, Fitted
from ..language.thresholds import cut_names
from ..sample.frame import index_of
from .extensions.base import Extension
from .extensions.dirichlet import has_own_noise, scatter_of
from .new_data import _read_new
from .predictions import rows_of


def _of_extension(name: str, needs: str) -> property:
    def read(fit: "Estimates") -> Any:
        if not hasattr(fit._extension, name):
            raise AttributeError(f"{name} needs a fit with {needs}")
        return getattr(fit._extension, name)

    return property(read)


@dataclass(frozen=True, repr=False, eq=False)
class Estimates:
    """The attributes of `CumulativeLinkFit`, which lists them."""

    _call: Call
    convergence: Convergence
    _fitted: Fitted
    _extension: Extension
    _notes: tuple[str, ...]

    random_sd = _of_extension("random_sd", "a term such as (1 | group)")
    random_correlation = _of_extension("random_correlation", "a term such as (1 + x | group)")
    random_effects = _of_extension("random_effects", "a term such as (1 | group)")
    conditional_variances = _of_extension("conditional_variances", "a term such as (1 | group)")
    icc = _of_extension("icc", "a term such as (1 | group)")
    precision = _of_extension("precision", "family='dirichlet'")
    precision_se = _of_extension("precision_se", "family='dirichlet'")
    latent_sd = _of_extension("latent_sd", "latent_noise=True")
    latent_sd_se = _of_extension("latent_sd_se", "latent_noise=True")

    @property
    def formula(self) -> str:
        return self._call.wording

    @property
    def dropped(self) -> pd.Index:
        return self._call.dropped

    @property
    def _threads(self) -> int | None:
        return self._call.options["n_threads"]

    @property
    def _model(self) -> CutModel:
        return self._fitted.model

    @property
    def _likelihood(self) -> Likelihood:
        return self._fitted.likelihood

    @property
    def _point(self) -> Array:
        return self._fitted.point

    @property
    def _matrix(self) -> Array:
        return self._fitted.errors.matrix

    @property
    def _frame(self) -> pd.DataFrame:
        return self._fitted.sample.frame

    @cached_property
    def _scatter(self) -> tuple[float, float] | None:
        return scatter_of(self._fitted, self._extension)

    def _noisy_cuts(self, new: Table) -> tuple[Array, Array] | None:
        """For `posterior_shares`: the rows' cuts, and the size of a unit of noise among them."""
        if not has_own_noise(self._fitted):
            return None
        frame = _read_new(self._fitted, self._extension, self._call, new, "known")
        complete = frame.notna().all(axis=1).to_numpy()
        rows = rows_of(self._fitted, self._extension, frame[complete], "known")
        at = rows.predictors()
        found = np.full((len(frame), len(self.classes)), np.nan)
        found[complete, :-1], found[complete, -1:] = at.cuts(), at.precision()
        found[np.flatnonzero(complete)[~rows.known]] = np.nan
        return found[:, :-1], found[:, -1]

    @cached_property
    def _covariance(self) -> Array:
        design, size = self._fitted.design, self._model.size
        matrix = design.reported(design.reported(self._matrix[:size, :size]).T)
        infinite = self._fitted.infinite[:size]
        matrix[infinite], matrix[:, infinite] = np.nan, np.nan
        return matrix

    @cached_property
    def _names(self) -> pd.Index:
        return index_of(tuple(self._fitted.design.names))

    def _unbounded(self, values: Array, infinite: Array) -> Array:
        """A result of 0.2.0 showed where its search had stopped, and still does."""
        if self._call.options.get("keeps_last_point"):
            return values
        return np.where(infinite, np.copysign(np.inf, values), values)

    @property
    def parameters(self) -> pd.Series:
        values = self._fitted.reported(self._point)[: self._model.size]
        values = self._unbounded(values, self._fitted.infinite[: len(values)])
        return pd.Series(values, self._names.view(), name="estimate")

    @property
    def parameter_se(self) -> pd.Series:
        return pd.Series(np.sqrt(abs(self._covariance.diagonal())), self._names.view(), name="se")

    @property
    def covariance(self) -> pd.DataFrame:
        names = self._fitted.design.names
        return pd.DataFrame(self._covariance, names, names, copy=True)

    @property
    def coef(self) -> pd.Series:
        return self.parameters.iloc[self._model.slices.location]

    @property
    def coef_se(self) -> pd.Series:
        return self.parameter_se.iloc[self._model.slices.location]

    @property
    def scale(self) -> pd.Series:
        return self._scale(self.parameters)

    @property
    def scale_se(self) -> pd.Series:
        return self._scale(self.parameter_se)

    def _scale(self, values: pd.Series) -> pd.Series:
        return values.iloc[self._model.slices.scale].set_axis(self._fitted.design.scale.names)

    @property
    def nominal(self) -> pd.Series:
        return self._nominal(self.parameters)

    @property
    def nominal_se(self) -> pd.Series:
        return self._nominal(self.parameter_se)

    def _nominal(self, values: pd.Series) -> pd.Series:
        return values.iloc[self._model.basis.shape[1] : self._model.slices.thresholds.stop]

    @property
    def thresholds(self) -> pd.Series:
        basis = self._model.basis
        values = basis @ self._fitted.reported(self._point)[: basis.shape[1]]
        infinite = abs(basis) @ self._fitted.infinite[: basis.shape[1]] > 0
        values = self._unbounded(values, infinite)
        if self._fitted.sample.response.profiled:
            values = values + self._fitted.profiled
        return pd.Series(values, self._cut_names(), name="estimate")

    @property
    def threshold_se(self) -> pd.Series:
        if self._fitted.sample.response.profiled:
            return pd.Series(self._profiled_errors(), self._cut_names(), name="se")
        basis = self._model.basis
        block = self._covariance[: basis.shape[1], : basis.shape[1]]
        variance = [
            step[step != 0] @ block[np.ix_(step != 0, step != 0)] @ step[step != 0]
            for step in basis
        ]
        return pd.Series(np.sqrt(np.abs(variance)), self._cut_names(), name="se")

    def _profiled_errors(self) -> Array:
        errors = self._fitted.threshold_errors
        shared = self._fitted.reported(errors.with_point.T)[0]
        return np.sqrt(abs(self._covariance[0, 0] + 2 * shared + errors.variances))

    def _cut_names(self) -> list[str]:
        response = self._fitted.sample.response
        return cut_names(response.classes[response.fitted])

    @property
    def aliased(self) -> dict[str, list[str]]:
        parts = self._fitted.design.parts.items()
        return {name: part.aliased for name, part in parts if part.aliased}

    @property
    def classes(self) -> list[Any]:
        return self._fitted.sample.response.classes.tolist()

    @property
    def link(self) -> str:
        return self._likelihood.link

    @property
    def converged(self) -> bool:
        return self.convergence.converged

    @property
    def log_likelihood(self) -> float:
        return self._fitted.log_likelihood

    @property
    def aic(self) -> float:
        return 2 * (self._fitted.parameter_count - self.log_likelihood)

    @property
    def bic(self) -> float:
        observations = self._likelihood.observations()
        return float(self._fitted.parameter_count * np.log(observations) - 2 * self.log_likelihood)
