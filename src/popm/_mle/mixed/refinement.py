"""Fits a mixed model by an approximation that is good enough, and says what error is left."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..._families.links import spread
from ..._typing import Array
from ..cuts import CutModel
from ..information import DenseInformation
from .integral import Approximation
from .likelihood import Mixed
from .terms import has_small_groups

# By the number of effects: the rules to try, and how near one must be to the next, both in the log
# likelihood and in standard errors.
_NODES = {1: (5, 7, 11, 15, 21, 31, 45, 67, 99), 2: (5, 7, 9, 13, 19, 27, 39)}
_NEAR = {1: 1e-4, 2: 1e-3}
FIRST_NODES = 5
# From one rule's maximum to a longer one's takes about five.
_MOST_STEPS = 40
# Errors of quadrature, in the log likelihood or in standard errors.
_WORTH_SAYING, _TOO_ROUGH = 0.01, 1.0
# The iterative block's probes for each effect. The core works on this many at once.
_FIRST_PROBES = 16
# It takes four times the probes if its error is above this, in standard errors or in a variance.
_MOST_ERROR, _MOST_PROBES = 0.05, 256
# With the information of fewer exact latent scores than this for each effect, Laplace's
# approximation understates a deviation by over 3% or so. A rating is worth about 0.7 of one.
_LITTLE_INFORMATION = 3.5
# Levelling off every precision below the prior's smooths the likelihood of groups with two modes.
# It is not the first choice, since it changes Laplace's value for ordinary groups too.
_PRIOR_PRECISION = 1.0
# Effects this many times the link's own spread can decide nearly every class by themselves.
_OVERWHELMING = 10.0
# A factor's diagonal entry below this share of those after it leaves them all but free to turn.
_SMALL_PIVOT = 0.1


class Refinement:
    """Ends with the `likelihood` to use, and its `optimum`. Quadrature may choose its own nodes."""

    def __init__(self, likelihood: Mixed, model: CutModel, chooses: bool, verbose: bool) -> None:
        self._model, self._verbose, self._error = model, verbose, np.inf
        if likelihood.search(model).integral.is_dense_block_dear:
            likelihood = likelihood.using(model, Approximation(probes=_FIRST_PROBES))
        self._fit(likelihood)
        self._has_two_modes = self._ended_between_modes()
        if self._has_two_modes:
            self.likelihood.release()
            self._fit(replace(likelihood, knee=_PRIOR_PRECISION))
        self._add_probes()
        if chooses and likelihood.quadrature > 1:
            self._add_nodes()

    def _fit(self, likelihood: Mixed) -> None:
        self.likelihood, self.optimum = likelihood, likelihood.fit(self._model, self._verbose)
        if any(
            abs(factor[at, at]) < _SMALL_PIVOT * np.linalg.norm(factor[at:, at:])
            for factor in likelihood.factors(self.optimum.point)
            for at in range(len(factor))
        ):
            self._maximise(*likelihood.on_principal_axes(self.optimum.point))

    def _maximise(self, likelihood: Mixed, start: Array) -> None:
        self.likelihood = likelihood
        self.optimum = likelihood.maximise(self._model, start, verbose=self._verbose)

    def _ended_between_modes(self) -> bool:
        """On one of the steps or ridges that groups with two modes give the likelihood."""
        search, point = self.likelihood.search(self._model), self.optimum.point
        if search.integral.core.is_concave():
            return False
        free = ~np.pad(self.likelihood.pinned(point), (self._model.size, 0))
        information = DenseInformation(search.examine(point).information).among(free)
        search.integral.evaluate(point, search.rule)
        has_failed = not self.optimum.converged or np.isnan(information.log_determinant())
        return bool(has_failed or search.integral.core.is_floored())

    def _add_probes(self) -> None:
        """Where no number of them will do, the block is dense after all."""
        while probes := self.likelihood.probes:
            error = self.likelihood.search(self._model).examine(self.optimum.point).block_error
            if max(error.estimates, error.variances) <= _MOST_ERROR:
                break
            can_improve = probes < _MOST_PROBES and np.isfinite(error.loss)
            rule = Approximation(probes=4 * probes if can_improve else 0)
            self._maximise(self.likelihood.using(self._model, rule), self.optimum.point)

    def _enough_nodes(self) -> tuple[int, float]:
        """And the error that is left if the longest rule is not enough, or else 0."""
        search, point = self.likelihood.search(self._model), self.optimum.point
        axes, width = search.axes(point), sum(term.width for term in self.likelihood.terms)
        counts = [n for n in _NODES[width] if n >= min(search.rule.nodes, _NODES[width][-2])]
        found = ((n, *search.integral.evaluate(point, Approximation(n))) for n in counts)
        for (count, loss, slope), (_, finer, finer_slope) in pairwise(found):
            error = max(abs(finer - loss), float(np.linalg.norm((finer_slope - slope) @ axes)))
            if error < _NEAR[width]:
                return count, 0.0
        return counts[-1], error

    def _add_nodes(self) -> None:
        model, (count, error) = self._model, self._enough_nodes()
        while count > self.likelihood.quadrature:
            likelihood, before = self.likelihood.using(model, Approximation(count)), self.optimum
            if likelihood.pinned(before.point).any():
                found = likelihood.maximise(model, before.point, verbose=self._verbose)
            else:
                held = np.zeros(len(before.point), dtype=bool)
                search = likelihood.search(model)
                found = search.advance(before.point, held, _MOST_STEPS, self._verbose)
            self.likelihood, self.optimum = likelihood, found.after(before.iterations)
            count, error = self._enough_nodes()
        # Where a group has two modes the loss has steps, about as high as the rule's error.
        converged = self.optimum.converged or self.optimum.error**2 < error
        self.optimum, self._error = self.optimum._replace(converged=converged), error

    def remarks(self) -> list[str]:
        """On the approximation. A variance that it cannot tell from infinity is refused."""
        likelihood, point, error = self.likelihood, self.optimum.point, self._error
        search, unit, small = likelihood.search(self._model), spread(likelihood.link), []
        block_error = search.examine(point).block_error  # this leaves the core all but at the point
        sources, _, curvatures = search.integral.row_slopes(point)
        for term, factor in zip(likelihood.terms, likelihood.factors(point), strict=True):
            precisions = np.bincount(term.codes[sources], curvatures).clip(0) / term.width
            # Laplace's error falls with a level's precision. Levels count by Fisher's information.
            shrunk = precisions / (1 + (factor**2).sum() * precisions) ** 2
            if not shrunk @ precisions / max(shrunk.sum(), 1e-300) * unit**2 < _LITTLE_INFORMATION:
                continue
            small.append(term.group)
            is_huge = np.linalg.norm(factor) > _OVERWHELMING * unit
            if is_huge and (error > _TOO_ROUGH or not self.optimum.converged):
                raise ValueError(
                    f"{term.name} leaves almost nothing to chance within a level, so the data set "
                    "no bound on its variance; simplify the model, or fit one row a level"
                )
        remarks, is_laplace = [], likelihood.quadrature == 1
        remedy = "leave quadrature at 'auto'" if has_small_groups(likelihood.terms) else ""
        if is_laplace and small:
            remarks.append(
                f"the groups of {' and '.join(dict.fromkeys(small))} are too small for Laplace's "
                "approximation, which then tends to understate deviations, by up to a quarter at "
                f"two rows a group; {remedy or 'no finer rule takes these terms'}"
            )
        if is_laplace and self._has_two_modes:
            remarks.append(
                f"the {likelihood.link} gives some groups two modes, where Laplace's approximation "
                f"is rough; {remedy or 'compare with another link'}"
            )
        if _WORTH_SAYING < error < np.inf:
            remarks.append(
                f"the longest rule of quadrature leaves an error of up to {error:.1g}, in the log "
                "likelihood or in standard errors"
            )
        if likelihood.probes:
            remarks.append(
                "the block of crossed effects is iterative. Its own error is about "
                f"{block_error.estimates:.1g} of a standard error in the estimates, and "
                f"{block_error.loss:.1g} in the log likelihood"
            )
        return remarks
