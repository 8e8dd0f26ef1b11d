"""Fits a model with random terms, and judges whether its integral can be trusted."""

from dataclasses import replace
from typing import cast

import numpy as np

from ..._data.messages import warn
from ..._mle.cuts import CutModel
from ..._mle.mixed.likelihood import packed
from ..._mle.mixed.start import link_spread
from ..fitted import Fitted, Sample, fit_model
from ..language.design import Design
from .identification import check_against_fixed, slopes_between_levels
from .likelihood import FormulaMixed
from .results import RandomEffects, random_effects

# A knee this high smooths most ridges away. It is not the first choice, since it changes Laplace's
# value for ordinary groups too.
_PRIOR_PRECISION = 1.0
# Effects this many times the link's own spread decide nearly every class by themselves.
_OVERWHELMING = 10.0
# A diagonal entry of a factor, over the size of what follows it. See _pivoted.
_SMALL_PIVOT = 0.1


def fit_mixed(
    sample: Sample, design: Design, model: CutModel, likelihood: FormulaMixed, verbose: bool
) -> tuple[Fitted, RandomEffects]:
    check_against_fixed(likelihood.terms, model)
    fitted, notes = _pivoted(fit_model(sample, design, model, likelihood, verbose), verbose), []
    if _has_two_modes(fitted):
        likelihood.release()
        likelihood = replace(likelihood, knee=_PRIOR_PRECISION)
        fitted = _pivoted(fit_model(sample, design, model, likelihood, verbose), verbose)
        if likelihood.quadrature == 1:
            remedy = (
                "pass quadrature=25" if len(fitted.nuisance) == 1 else "compare with another link"
            )
            notes.append(
                f"the {likelihood.link} gives some groups two modes, where Laplace's approximation "
                f"is rough; {remedy}"
            )
    likelihood = cast(FormulaMixed, fitted.likelihood)
    for term, factor in zip(likelihood.terms, likelihood.factors(fitted.nuisance), strict=True):
        doubts = slopes_between_levels(term)
        is_huge = np.linalg.norm(factor) > _OVERWHELMING * link_spread(likelihood.link)
        if is_huge and sample.response.one_vote_a_row:
            doubts.append(
                f"{term.name} leaves almost nothing to chance within a level, so its variance may "
                "have no finite estimate; simplify the model, or fit one row a level"
            )
        for doubt in doubts:
            warn(doubt)
        notes += doubts
    return fitted, random_effects(likelihood, model, fitted.point, fitted.errors.matrix, notes)


def _pivoted(fitted: Fitted, verbose: bool) -> Fitted:
    """A small entry on a factor's diagonal leaves those after it all but free to turn.

    Turned to its principal axes, a term has its smallest deviations last.
    """
    likelihood, size = cast(FormulaMixed, fitted.likelihood), fitted.model.size
    factors = likelihood.factors(fitted.nuisance)
    if not any(
        factor[at, at] < _SMALL_PIVOT * np.linalg.norm(factor[at:, at:])
        for factor in factors
        for at in range(len(factor))
    ):
        return fitted
    axes, deviations, _ = zip(*map(np.linalg.svd, factors), strict=True)
    terms = tuple(term.turned(turn) for term, turn in zip(likelihood.terms, axes, strict=True))
    likelihood.release()
    likelihood = replace(likelihood, terms=terms)
    start = np.append(fitted.point[:size], packed([*map(np.diag, deviations)]))
    optimum = likelihood.maximise(fitted.model, start, verbose=verbose)
    return replace(fitted, likelihood=likelihood, optimum=optimum)


def _has_two_modes(fitted: Fitted) -> bool:
    """Whether the fit ended on one of the steps or ridges that such groups give the likelihood."""
    search = cast(FormulaMixed, fitted.likelihood).search(fitted.model)
    if search.integral.is_concave():
        return False
    failed = not fitted.optimum.converged or bool(np.isnan(fitted.errors.matrix).any())
    return failed or search.integral.evaluate(search.model, fitted.point, search.nodes).is_floored
