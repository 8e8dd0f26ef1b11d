"""The random effects of a fit: their modes and spread, and what they add to a row's score."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ..._families.links import LINKS
from ..._mle.mixed.likelihood import Mixed
from ..._mle.mixed.terms import parents
from ..._typing import Array, Table
from ..fitted import Fitted
from .intervals import estimates, moments, profile, wald_bounds
from .terms import FrameTerm


class RandomPart(NamedTuple):
    """Each row's latent shift, which is normal with this mean and deviation."""

    mean: Array
    sd: Array
    mean_variance: Array  # of the estimate of `mean`, given the parameters
    slopes: Array | None = None  # (n, parameters): how `mean` moves with the point


class Modes(NamedTuple):
    """One term's effects given the data, in the units of its orthonormal slopes."""

    values: Array  # (levels, width)
    covariances: Array  # (levels, width, width)
    slopes: Array  # (levels, width, parameters): the values' derivatives in the point


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """`nested[a, b]` holds the covariances of term a's effects with those of b that they lie in."""

    fitted: Fitted
    modes: list[Modes]
    nested: dict[tuple[int, int], Array]
    remarks: list[str]

    @classmethod
    def of(cls, fitted: Fitted, remarks: list[str]) -> Self:
        likelihood = cast(Mixed, fitted.likelihood)
        search, factors = likelihood.search(fitted.model), likelihood.factors(fitted.point)
        found, modes = search.examine(fitted.point), []
        nested = {
            (fine, coarse): factors[fine] @ spherical @ factors[coarse].T
            for (fine, coarse), spherical in found.covariances.items()
        }
        for at, (mode, places) in enumerate(zip(found.modes, search.places, strict=True)):
            slopes = factors[at] @ found.mode_slopes[at]
            for i, j in zip(*np.tril_indices(len(places)), strict=True):
                slopes[:, i, places[i, j]] += mode[:, j]
            modes.append(Modes(mode @ factors[at].T + 0.0, nested.pop((at, at)), slopes))
        return cls(fitted, modes, nested, remarks)

    def stored(self) -> dict[str, Any]:
        """What a pickle must hold beyond the point and its errors, as plain data."""
        settled = "quadrature", "probes", "knee"
        return {
            "integration": {name: getattr(self.likelihood, name) for name in settled},
            "axes": [term.to_raw for term in self.terms],
            "modes": [modes._asdict() for modes in self.modes],
            "nested": self.nested,
            "remarks": self.remarks,
        }

    @classmethod
    def restored(cls, fitted: Fitted, stored: dict[str, Any]) -> Self:
        """The point holds each term's factor along the axes on which the search ended."""
        likelihood = cast(Mixed, fitted.likelihood)
        terms = tuple(
            replace(term.turned(np.linalg.solve(term.to_raw, axes)), to_raw=axes)
            for term, axes in zip(likelihood.terms, stored["axes"], strict=True)
        )
        # Replacing `fitted` itself would lose the stored errors.
        vars(fitted)["likelihood"] = replace(likelihood, terms=terms, **stored["integration"])
        modes = [Modes(**each) for each in stored["modes"]]
        return cls(fitted, modes, stored["nested"], stored["remarks"])

    @property
    def likelihood(self) -> Mixed:
        return cast(Mixed, self.fitted.likelihood)

    @property
    def terms(self) -> tuple[FrameTerm, ...]:
        return cast(tuple[FrameTerm, ...], self.likelihood.terms)

    @property
    def factors(self) -> list[Array]:
        return self.likelihood.factors(self.fitted.point)

    @property
    def title(self) -> str:
        likelihood, method = self.likelihood, "Laplace's approximation"
        if likelihood.quadrature > 1:
            counts = [str(likelihood.quadrature)] * sum(term.width for term in likelihood.terms)
            method = f"quadrature on {' x '.join(counts)} points"
        elif likelihood.probes:
            method += ", with an iterative block"
        return f"random effects by {method}"

    @property
    def notes(self) -> list[str]:
        notes = self.remarks.copy()
        for term, factor in zip(self.terms, self.factors, strict=True):
            if not factor.any():
                notes.append(f"{term.name} is on the boundary: its variance is estimated as 0")
            elif not factor.diagonal().all():
                tie = "a correlation of 1 or -1" if term.width == 2 else "a singular covariance"
                notes.append(f"{term.name} is on the boundary: its effects have {tie}")
        return notes

    def _by_group(self, parts: Iterable[Any]) -> dict[str, list[Any]]:
        """Terms of one group are shown together."""
        groups: dict[str, list[Any]] = {}
        for term, part in zip(self.terms, parts, strict=True):
            groups.setdefault(term.group, []).append(part)
        return groups

    def _tables(self, values: Callable[[Array, Modes], Array]) -> dict[str, Table]:
        tables = (
            pd.DataFrame(values(term.to_raw, modes), term.index, list(term.effects))
            for term, modes in zip(self.terms, self.modes, strict=True)
        )
        return {group: pd.concat(each, axis=1) for group, each in self._by_group(tables).items()}

    @property
    def random_effects(self) -> dict[str, Table]:
        return self._tables(lambda to_raw, modes: modes.values @ to_raw.T)

    @property
    def conditional_variances(self) -> dict[str, Table]:
        return self._tables(lambda to_raw, modes: (to_raw @ modes.covariances * to_raw).sum(axis=2))

    @property
    def random_sd(self) -> dict[str, pd.Series]:
        each = zip(self.terms, self.factors, strict=True)
        parts = (pd.Series(moments(term, factor)[0], list(term.effects)) for term, factor in each)
        return {group: pd.concat(found) for group, found in self._by_group(parts).items()}

    @property
    def random_correlation(self) -> dict[str, Table]:
        blocks = self._by_group(each[1] for each in map(moments, self.terms, self.factors))
        return {
            group: pd.DataFrame(block_diag(*blocks[group]), deviations.index, deviations.index)
            for group, deviations in self.random_sd.items()
        }

    @property
    def icc(self) -> pd.Series:
        """Orthonormal slopes make a factor's squares add up to the mean variance of a row."""
        squares = self._by_group((f**2).sum() for f in self.factors)
        variances = pd.Series({group: sum(each) for group, each in squares.items()})
        log_scale = self.fitted.model.predictors(self.fitted.point).log_scale
        stretch = 1.0 if log_scale is None else np.exp(2 * log_scale).mean()
        return variances / (variances.sum() + LINKS[self.likelihood.link].variance * stretch)

    def block(self) -> tuple[str, Table]:
        levels = {term.group: term.levels for term in self.terms}
        counts = ", ".join(f"{count:,} of {group}" for group, count in levels.items())
        return f"Random effects (levels: {counts})", estimates(self.fitted)[["estimate", "se"]]

    def intervals(self, method: str, level: float) -> Table:
        table = estimates(self.fitted)
        bounds: dict[tuple[int, ...], Any] = {}
        for row in table.itertuples():
            key, is_correlation = (row.term, *row.effects), len(row.effects) > 1
            if method == "wald":
                bounds[key] = wald_bounds(is_correlation, row.estimate, row.se, level)
            elif is_correlation and any(bounds[row.term, at][0] == 0 for at in row.effects):
                bounds[key] = -1.0, 1.0  # an effect that may be absent has any correlation
            else:
                bounds[key] = profile(row, self.fitted, level)
        return pd.DataFrame(np.array([*bounds.values()]), table.index, ["lower", "upper"])

    def random_part(self, frame: Table | None, own: Array, random: str) -> RandomPart:
        """For "known" or "average" groups of the rows of `frame`, or of the fitted rows.

        Effects of crossed terms count as independent, given the data and the parameters.
        """
        rows = self.fitted.model.rows if frame is None else len(frame)
        mean, variance, doubt = np.zeros((3, rows))
        slopes = np.zeros((rows, len(self.fitted.point))) if random == "known" else None
        seen, factors = [], self.likelihood.factors(own)
        for term, factor, modes in zip(self.terms, factors, self.modes, strict=True):
            z = term.slopes if frame is None else term.slopes_in(frame)
            prior = ((z @ factor) ** 2).sum(axis=1)
            if slopes is None:
                variance += prior
                continue
            codes = term.codes if frame is None else term.codes_in(frame)
            variance += prior * (codes < 0)
            seen.append((codes, z := z * (codes >= 0)[:, None]))
            mean += np.einsum("ij,ij->i", z, modes.values[codes])
            doubt += np.einsum("ij,ijk,ik->i", z, modes.covariances[codes], z)
            slopes += np.einsum("ij,ijp->ip", z, modes.slopes[codes])
        for (fine, coarse), covariances in self.nested.items() if seen else ():
            (codes, z), (outer, other) = seen[fine], seen[coarse]
            inside = parents(self.terms[fine], self.terms[coarse])
            assert inside is not None
            together = np.einsum("ij,ijk,ik->i", z, covariances[codes], other)
            doubt += 2 * together * (outer == inside[codes])
        return RandomPart(mean, np.sqrt(variance), np.maximum(doubt, 0.0), slopes)

    def draw(self, generator: np.random.Generator) -> Array:
        """Each fitted row's shift by new effects of its groups."""
        shift = np.zeros(self.fitted.model.rows)
        for term, factor in zip(self.terms, self.factors, strict=True):
            effects = generator.standard_normal((term.levels, term.width)) @ factor.T
            shift += np.einsum("ij,ij->i", term.slopes, effects[term.codes])
        return shift
