"""What random effects add to the result of `clm`."""

from dataclasses import dataclass, field
from itertools import permutations
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._families.links import LINKS
from ..._mle.cuts import CutModel
from ..._mle.mixed.terms import parents
from ..._typing import Array, Table
from ..results.extensions.base import Extension, RandomPart
from .intervals import Component, components, profile, wald_bounds
from .likelihood import FormulaMixed

# What the search settles about the likelihood.
_SETTLED = ("quadrature", "probes", "knee")


class Modes(NamedTuple):
    """One term's effects given the data, in the units of its orthonormal slopes."""

    values: Array  # (levels, width)
    covariances: Array  # (levels, width, width)
    slopes: Array  # (levels, width, parameters): the values' derivatives in the point


@dataclass(frozen=True, eq=False)
class RandomEffects(Extension):
    """`nested[a, b]` holds the covariances of term a's effects with those of b that they lie in."""

    likelihood: FormulaMixed
    model: CutModel
    point: Array
    covariance: Array
    modes: list[Modes]
    nested: dict[tuple[int, int], Array]
    remarks: list[str]
    of_family: Extension = field(default_factory=Extension)

    has_random_effects = True
    precision = property(attrgetter("of_family.precision"))
    precision_se = property(attrgetter("of_family.precision_se"))

    @property
    def title(self) -> str:  # type: ignore[override]
        likelihood, method = self.likelihood, "Laplace's approximation"
        if likelihood.quadrature > 1:
            counts = [str(likelihood.quadrature)] * sum(term.width for term in likelihood.terms)
            method = f"quadrature on {' x '.join(counts)} points"
        elif likelihood.probes:
            method += ", with an iterative block"
        return ", ".join(filter(None, [self.of_family.title, f"random effects by {method}"]))

    @property
    def groups(self) -> tuple[str, ...]:  # type: ignore[override]
        names = [name for reader in self.likelihood.readers for name in reader.levels.names]
        return tuple(dict.fromkeys(names))

    @property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        slopes = [reader.effects for reader in self.likelihood.readers if reader.effects]
        return tuple(dict.fromkeys(name for effects in slopes for name in effects.columns))

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        notes = [*self.of_family.notes, *self.remarks]
        for term, factor in zip(self.likelihood.terms, self._factors, strict=True):
            if not factor.any():
                notes.append(f"{term.name} is on the boundary: its variance is estimated as 0")
            elif not factor.diagonal().all():
                tie = "a correlation of 1 or -1" if term.width == 2 else "a singular covariance"
                notes.append(f"{term.name} is on the boundary: its effects have {tie}")
        return tuple(notes)

    @property
    def _own(self) -> Array:
        return self.point[self.model.size :]

    @property
    def _factors(self) -> list[Array]:
        return self.likelihood.factors(self._own)

    def _by_group(self, parts: list[Any], axis: int) -> dict[str, Any]:
        """Terms of one group are shown together."""
        groups: dict[str, list[Any]] = {}
        for term, part in zip(self.likelihood.terms, parts, strict=True):
            groups.setdefault(term.group, []).append(part)
        return {group: pd.concat(found, axis=axis) for group, found in groups.items()}

    def _tables(self, values: list[Array]) -> dict[str, Table]:
        each = zip(values, self.likelihood.readers, self.likelihood.terms, strict=True)
        return self._by_group([pd.DataFrame(v, r.levels, list(t.effects)) for v, r, t in each], 1)

    @property
    def random_sd(self) -> dict[str, pd.Series]:
        each = zip(self.likelihood.terms, self._factors, strict=True)
        parts = [pd.Series(np.linalg.norm(t.to_raw @ f, axis=1), list(t.effects)) for t, f in each]
        return self._by_group(parts, 0)

    @property
    def random_correlation(self) -> dict[str, Table]:
        tables = {
            group: pd.DataFrame(np.eye(len(deviations)), deviations.index, deviations.index)
            for group, deviations in self.random_sd.items()
        }
        for part in components(self.likelihood):
            term = self.likelihood.terms[part.term]
            for i, j in permutations([term.effects[at] for at in part.effects], 2):
                tables[term.group].loc[i, j] = part.value(self.likelihood, self._own)
        return tables

    @property
    def random_effects(self) -> dict[str, Table]:
        each = zip(self.likelihood.terms, self.modes, strict=True)
        return self._tables([modes.values @ term.to_raw.T for term, modes in each])

    @property
    def conditional_variances(self) -> dict[str, Table]:
        each = zip(self.likelihood.terms, self.modes, strict=True)
        return self._tables([((t.to_raw @ m.covariances) * t.to_raw).sum(axis=2) for t, m in each])

    @property
    def icc(self) -> pd.Series:
        """Orthonormal slopes make a factor's squares add up to the mean variance of a row."""
        groups = [term.group for term in self.likelihood.terms]
        variances = pd.Series([(factor**2).sum() for factor in self._factors], groups)
        log_scale = self.model.predictors(self.point).log_scale
        stretch = 1.0 if log_scale is None else np.exp(2 * log_scale).mean()
        noise = LINKS[self.likelihood.link].variance * stretch
        return variances.groupby(level=0, sort=False).sum() / (variances.sum() + noise)

    def _estimate(self, part: Component) -> tuple[float, float]:
        size = self.model.size
        error = part.error(self.likelihood, self._own, self.covariance[size:, size:])
        return part.value(self.likelihood, self._own), error

    def stored(self) -> dict[str, Any]:
        likelihood = self.likelihood
        return {
            "integration": {name: getattr(likelihood, name) for name in _SETTLED},
            "axes": [term.to_raw for term in likelihood.terms],
            "modes": [modes._asdict() for modes in self.modes],
            "nested": self.nested,
            "remarks": self.remarks,
        }

    def blocks(self, fit: Any) -> list[tuple[str, Table]]:
        rows = {
            part.name(self.likelihood): self._estimate(part) for part in components(self.likelihood)
        }
        levels = {term.group: term.levels for term in self.likelihood.terms}
        counts = ", ".join(f"{count:,} of {group}" for group, count in levels.items())
        table = pd.DataFrame(list(rows.values()), list(rows), ["estimate", "se"])
        return [(f"Random effects (levels: {counts})", table), *self.of_family.blocks(fit)]

    def intervals(self, fit: Any, method: str, level: float) -> Table:
        bounds: dict[Component, Any] = {}
        for part in components(self.likelihood):
            value, error = self._estimate(part)
            if method == "wald":
                bounds[part] = wald_bounds(part, value, error, level)
            elif part.effects[1:] and any(bounds[one][0] == 0 for one in part.deviations):
                bounds[part] = -1.0, 1.0  # an effect that may be absent has any correlation
            else:
                bounds[part] = profile(part, self.likelihood, self.model, self.point, error, level)
        names = [part.name(self.likelihood) for part in bounds]
        table = pd.DataFrame(np.array([*bounds.values()]), names, ["lower", "upper"])
        return pd.concat([table, self.of_family.intervals(fit, method, level)])

    def random_part(self, frame: Table | None, own: Array, random: str) -> RandomPart | None:
        """Effects of crossed terms count as independent, given the data and the parameters."""
        if random == "typical":
            return None
        rows = self.model.rows if frame is None else len(frame)
        mean, variance, doubt = np.zeros((3, rows))
        slopes = np.zeros((rows, len(self.point))) if random == "known" else None
        seen = []
        for at, factor in enumerate(self.likelihood.factors(own)):
            term, reader = self.likelihood.terms[at], self.likelihood.readers[at]
            z = term.slopes if frame is None else reader.columns(frame) @ term.to_raw
            prior = ((z @ factor) ** 2).sum(axis=1)
            if slopes is None:
                variance += prior
                continue
            codes = term.codes if frame is None else reader.codes(frame)
            variance += prior * (codes < 0)
            seen.append((codes, z := z * (codes >= 0)[:, None]))
            mean += np.einsum("ij,ij->i", z, self.modes[at].values[codes])
            doubt += np.einsum("ij,ijk,ik->i", z, self.modes[at].covariances[codes], z)
            slopes += np.einsum("ij,ijp->ip", z, self.modes[at].slopes[codes])
        for (fine, coarse), covariances in self.nested.items() if seen else ():
            (codes, z), (outer, other) = seen[fine], seen[coarse]
            inside = parents(self.likelihood.terms[fine], self.likelihood.terms[coarse])
            assert inside is not None
            together = np.einsum("ij,ijk,ik->i", z, covariances[codes], other)
            doubt += 2 * together * (outer == inside[codes])
        return RandomPart(mean, np.sqrt(variance), np.maximum(doubt, 0.0), slopes)

    def draw_latent(self, own: Array, generator: np.random.Generator, random: str) -> Array | float:
        if random != "average":
            part = self.random_part(None, own, random)
            return 0.0 if part is None else part.mean
        shift = np.zeros(self.model.rows)
        for term, factor in zip(self.likelihood.terms, self.likelihood.factors(own), strict=True):
            effects = generator.standard_normal((term.levels, term.width)) @ factor.T
            shift += np.einsum("ij,ij->i", term.slopes, effects[term.codes])
        return shift


def random_effects(
    likelihood: FormulaMixed, model: CutModel, point: Array, covariance: Array, remarks: list[str]
) -> RandomEffects:
    search, factors = likelihood.search(model), likelihood.factors(point[model.size :])
    found = search.examine(point)
    nested = {
        (fine, coarse): factors[fine] @ spherical @ factors[coarse].T
        for (fine, coarse), spherical in found.covariances.items()
    }
    modes = []
    for at, (mode, places) in enumerate(zip(found.modes, search.places, strict=True)):
        slopes = factors[at] @ found.mode_slopes[at]
        for i, j in zip(*np.tril_indices(len(places)), strict=True):
            slopes[:, i, places[i, j]] += mode[:, j]
        modes.append(Modes(mode @ factors[at].T + 0.0, nested.pop((at, at)), slopes))
    likelihood.release()
    return RandomEffects(likelihood, model, point, covariance, modes, nested, remarks)
