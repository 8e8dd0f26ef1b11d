"""Fits a model with random terms, and judges whether its integral can be trusted."""

from dataclasses import replace
from typing import cast

import numpy as np

from ..._mle.cuts import CutModel
from ..._mle.mixed.refinement import (
    has_little_information,
    with_enough_nodes,
    with_enough_probes,
    with_quickest_block,
)
from ..._mle.mixed.start import link_spread
from ..._mle.mixed.terms import has_small_groups
from ..fitted import Fitted, Sample, fit_model
from ..language.design import FormulaDesign
from .identification import check_identified
from .likelihood import FormulaMixed
from .results import RandomEffects, random_effects

# Levelling off every precision below the prior's smooths the likelihood of groups with two modes.
# It is not the first choice, since it changes Laplace's value for ordinary groups too.
_PRIOR_PRECISION = 1.0
# Effects this many times the link's own spread can decide nearly every class by themselves.
_OVERWHELMING = 10.0
# Errors of quadrature, in the log likelihood or in standard errors.
_WORTH_SAYING, _TOO_ROUGH = 0.01, 1.0
# A diagonal entry of a factor, over the size of what follows it. See _pivoted.
_SMALL_PIVOT = 0.1


def fit_mixed(
    sample: Sample,
    design: FormulaDesign,
    model: CutModel,
    likelihood: FormulaMixed,
    is_auto: bool,
    verbose: bool,
) -> tuple[Fitted, RandomEffects]:
    """If `is_auto`, quadrature takes as many nodes as it needs."""
    check_identified(likelihood, model)
    likelihood = with_quickest_block(likelihood, model)
    fitted = _pivoted(fit_model(sample, design, model, likelihood, verbose), verbose)
    if has_two_modes := _has_two_modes(fitted):
        likelihood.release()
        likelihood = replace(likelihood, knee=_PRIOR_PRECISION)
        fitted = _pivoted(fit_model(sample, design, model, likelihood, verbose), verbose)
    likelihood, error = cast(FormulaMixed, fitted.likelihood), np.inf
    likelihood, optimum = with_enough_probes(likelihood, model, fitted.optimum, verbose)
    if is_auto and likelihood.quadrature > 1:
        likelihood, optimum, error = with_enough_nodes(likelihood, model, optimum, verbose)
    fitted = replace(fitted, likelihood=likelihood, optimum=optimum)
    remarks = _judged(fitted, error, has_two_modes)
    return fitted, random_effects(likelihood, model, fitted.point, fitted.errors.matrix, remarks)


def _judged(fitted: Fitted, error: float, has_two_modes: bool) -> list[str]:
    """Remarks on the approximation. A variance that it cannot tell from infinity is refused.

    `error` is quadrature's, or infinite where that is not known.
    """
    likelihood, remarks = cast(FormulaMixed, fitted.likelihood), []
    terms, is_laplace = likelihood.terms, likelihood.quadrature == 1
    small = has_little_information(likelihood, fitted.model, fitted.point)
    for term, factor, is_small in zip(
        terms, likelihood.factors(fitted.nuisance), small, strict=True
    ):
        is_huge = np.linalg.norm(factor) > _OVERWHELMING * link_spread(likelihood.link)
        if is_huge and is_small and (error > _TOO_ROUGH or not fitted.optimum.converged):
            raise ValueError(
                f"{term.name} leaves almost nothing to chance within a level, so the data set no "
                "bound on its variance; simplify the model, or fit one row a level"
            )
    can_have_nodes = has_small_groups(terms)
    if is_laplace and any(small):
        groups = dict.fromkeys(term.group for term, flag in zip(terms, small, strict=True) if flag)
        remedy = (
            "leave quadrature at 'auto'" if can_have_nodes else "no finer rule takes these terms"
        )
        remarks.append(
            f"the groups of {' and '.join(groups)} are too small for Laplace's approximation, "
            "which then tends to understate deviations, by up to a quarter at two rows a group; "
            + remedy
        )
    if is_laplace and has_two_modes:
        remedy = "leave quadrature at 'auto'" if can_have_nodes else "compare with another link"
        remarks.append(
            f"the {likelihood.link} gives some groups two modes, where Laplace's approximation is "
            f"rough; {remedy}"
        )
    if _WORTH_SAYING < error < np.inf:
        remarks.append(
            f"the longest rule of quadrature leaves an error of up to {error:.1g}, in the log "
            "likelihood or in standard errors"
        )
    if likelihood.probes:
        estimates, loss, _ = likelihood.search(fitted.model).examine(fitted.point).block_error
        remarks.append(
            f"the block of crossed effects is iterative. Its own error is about {estimates:.1g} of "
            f"a standard error in the estimates, and {loss:.1g} in the log likelihood"
        )
    return remarks


def _pivoted(fitted: Fitted, verbose: bool) -> Fitted:
    """A small entry on a factor's diagonal leaves those after it all but free to turn.

    Turned to its principal axes, a term has its smallest deviations last.
    """
    likelihood = cast(FormulaMixed, fitted.likelihood)
    factors = likelihood.factors(fitted.nuisance)
    if not any(
        factor[at, at] < _SMALL_PIVOT * np.linalg.norm(factor[at:, at:])
        for factor in factors
        for at in range(len(factor))
    ):
        return fitted
    likelihood, start = likelihood.on_principal_axes(fitted.model, fitted.point)
    optimum = likelihood.maximise(fitted.model, start, verbose=verbose)
    return replace(fitted, likelihood=likelihood, optimum=optimum)


def _has_two_modes(fitted: Fitted) -> bool:
    """Whether the fit ended on one of the steps or ridges that such groups give the likelihood."""
    search = cast(FormulaMixed, fitted.likelihood).search(fitted.model)
    if search.integral.is_concave():
        return False
    failed = not fitted.optimum.converged or bool(np.isnan(fitted.errors.matrix).any())
    return failed or search.integral.evaluate(search.model, fitted.point, search.rule).is_floored
