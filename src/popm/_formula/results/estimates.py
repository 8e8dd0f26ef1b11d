"""A fit's estimates and figures, as labelled pandas objects."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from ..._backend import native
from ..._data import check_parameters
from ..._data.parameters import FLAG, FRACTION, NONE, integer, one_of
from ..._typing import Array, Table
from ..fitted import Convergence, Fitted
from ..language.design import cut_names
from ..mixed.effects import RandomEffects
from .continuous import ContinuousRows
from .predictions import KINDS, PredictedRows, rows_of
from .scatter import Sources

_RULES = {
    "level": FRACTION,
    "q": NONE | FRACTION,
    "interval": NONE | FLAG | FRACTION,
    "method": one_of("wald", "profile"),
    "random": one_of("known", "typical", "average"),
    "weights": one_of("equal", "proportional"),
    "n": NONE | integer(1),
}
# Kept for the next call, since making indexes is much of a small fit's time.
_index_of = lru_cache(maxsize=64)(pd.Index)


def _of_effects(name: str, term: str = "(1 | group)") -> property:
    def read(fit: "Estimates") -> Any:
        if fit._effects is None:
            raise AttributeError(f"{name} needs a fit with a term such as {term}")
        return getattr(fit._effects, name)

    return property(read)


def _of_sources(name: str, needs: str) -> property:
    row = name.removesuffix("_se").replace("_", " ")

    def read(fit: "Estimates") -> float:
        if fit._sources is None or row not in fit._sources.table.index:
            raise AttributeError(f"{name} needs a fit with {needs}")
        return float(fit._sources.table.loc[row, "se" if name.endswith("_se") else "estimate"])

    return property(read)


def _part_of(whole: str, part: str) -> property:
    def read(fit: "Estimates") -> pd.Series:
        design = fit._fitted.design
        values = getattr(fit, whole).iloc[design.places[part]]
        return values.set_axis(design.scale.names) if part == "scale" else values

    return property(read)


@dataclass(frozen=True, repr=False, eq=False)
class Estimates:
    """The attributes of `CumulativeLinkFit`, which lists them, and what its methods share."""

    _fitted: Fitted
    _effects: RandomEffects | None
    _sources: Sources | None
    convergence: Convergence
    _notes: Sequence[str]

    formula = property(attrgetter("_fitted.sample.wording"))
    dropped = property(attrgetter("_fitted.sample.dropped"))
    aliased = property(attrgetter("_fitted.design.aliased"))
    link = property(attrgetter("_fitted.likelihood.link"))
    log_likelihood = property(attrgetter("_fitted.log_likelihood"))
    aic = property(attrgetter("_fitted.aic"))
    bic = property(attrgetter("_fitted.bic"))
    converged = property(attrgetter("convergence.converged"))
    coef = _part_of("parameters", "location")
    coef_se = _part_of("parameter_se", "location")
    scale = _part_of("parameters", "scale")
    scale_se = _part_of("parameter_se", "scale")
    nominal = _part_of("parameters", "nominal")
    nominal_se = _part_of("parameter_se", "nominal")
    random_sd = _of_effects("random_sd")
    random_correlation = _of_effects("random_correlation", "(1 + x | group)")
    random_effects = _of_effects("random_effects")
    conditional_variances = _of_effects("conditional_variances")
    icc = _of_effects("icc")
    precision = _of_sources("precision", "family='dirichlet'")
    precision_se = _of_sources("precision_se", "family='dirichlet'")
    latent_sd = _of_sources("latent_sd", "latent_noise=True")
    latent_sd_se = _of_sources("latent_sd_se", "latent_noise=True")

    @property
    def classes(self) -> list[Any]:
        return self._fitted.sample.response.classes.tolist()

    @property
    def parameters(self) -> pd.Series:
        fitted, size = self._fitted, self._fitted.model.size
        values = self._unbounded(fitted.reported(fitted.point)[:size], fitted.infinite[:size])
        return pd.Series(values, self._names.view(), name="estimate", copy=False)

    @property
    def parameter_se(self) -> pd.Series:
        se = np.sqrt(abs(self._covariance.diagonal()))
        return pd.Series(se, self._names.view(), name="se", copy=False)

    @property
    def covariance(self) -> pd.DataFrame:
        names = self._fitted.design.names
        return pd.DataFrame(self._covariance, names, names, copy=True)

    @property
    def thresholds(self) -> pd.Series:
        fitted, basis = self._fitted, self._fitted.model.basis
        values = basis @ fitted.reported(fitted.point)[: basis.shape[1]]
        values = self._unbounded(values, abs(basis) @ fitted.infinite[: basis.shape[1]] > 0)
        if fitted.sample.response.profiled:
            values = values + fitted.profiled
        return pd.Series(values, cut_names(fitted.sample.response.present), name="estimate")

    @property
    def threshold_se(self) -> pd.Series:
        fitted, basis = self._fitted, self._fitted.model.basis
        # A parameter with no error spoils only the thresholds that it moves.
        moved = [(step[step != 0], np.flatnonzero(step)) for step in basis]
        variances = [step @ self._covariance[np.ix_(at, at)] @ step for step, at in moved]
        if fitted.sample.response.profiled:
            errors = fitted.threshold_errors
            variances = variances + 2 * fitted.reported(errors.with_point.T)[0] + errors.variances
        names = cut_names(fitted.sample.response.present)
        return pd.Series(np.sqrt(np.abs(variances)), names, name="se")

    @property
    def _scatter_parts(self) -> list[RandomEffects | Sources]:
        """Those that it has. Each adds a table, notes and intervals to those of the parameters."""
        return [part for part in (self._effects, self._sources) if part is not None]

    @property
    def _names(self) -> pd.Index:
        return _index_of(tuple(self._fitted.design.names))

    @cached_property
    def _covariance(self) -> Array:
        fitted, size = self._fitted, self._fitted.model.size
        matrix = fitted.reported(fitted.reported(fitted.errors.matrix[:size, :size]).T)
        infinite = fitted.infinite[:size]
        matrix[infinite], matrix[:, infinite] = np.nan, np.nan
        return matrix

    def _unbounded(self, values: Array, infinite: Array) -> Array:
        """A result of 0.2.0 showed where its search had stopped, and still does."""
        if self._fitted.sample.options.get("keeps_last_point"):
            return values
        return np.where(infinite, np.copysign(np.inf, values), values)

    def _working(self, kinds: Sequence[str] = KINDS, **given: Any) -> AbstractContextManager[None]:
        """Checks a method's arguments, and gives the context for its work."""
        check_parameters(given, kind=one_of(*kinds), **_RULES)
        return native.fitting(self._fitted.sample.options["n_threads"])

    def _rows(self, random: str, frame: pd.DataFrame | None = None) -> PredictedRows:
        rows = rows_of(self._fitted, self._effects, frame, random)
        return ContinuousRows(**vars(rows)) if self._fitted.sample.response.profiled else rows

    def _marked(self, result: Table, random: str) -> Table:
        """With random effects, a result says which groups it speaks of."""
        if self._fitted.sample.random:
            result.attrs["random"] = random
            if isinstance(result, pd.DataFrame) and result.columns.names[0] is None:
                result.columns.names = [f"{random} groups", *result.columns.names[1:]]
        return result
